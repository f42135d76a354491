//! Reads every sealed row, in whatever order the database has them, and says which differs from its mark.

use std::collections::{BTreeSet, HashMap};

use anyhow::Result;
use futures::TryStreamExt;

use super::mark::{Cell, Kind, Mark};
use super::tables::{self, BY_POOL, HISTORY, IDS_PER_MILLISECOND, Table};
use super::terms::Terms;
use crate::engine::history::EntryType;
use crate::engine::model::words;
use crate::store::db::{Transaction, query};
use crate::store::schema::rows::profile_id;

/// The powers of two in the table `lengths`.
const LENGTHS: std::ops::RangeInclusive<u32> = 10..=50;

pub enum Side<'a> {
    /// There should be such a row.
    Sealed,
    /// There was such a pod movement, and it was pruned.
    Pruned,
    Found(&'a Table, &'a [Cell<'a>]),
}

/// Returns how many rows there are, and the first fault in those that no commit lists as they follow from others.
pub async fn read(
    connection: &mut Transaction,
    terms: &Terms,
    mut take: impl FnMut(Mark, Side),
) -> Result<(u64, Option<String>)> {
    let (mut count, mut profiles) = (0, BTreeSet::new());
    for table in tables::ALL {
        let mut rows = table.select("").stream(connection);
        while let Some(row) = rows.try_next().await? {
            let cells = tables::cells(&row);
            let (mut mark, end) = (table.mark(&cells), table.end_mark(&cells));
            let decisive = end.or(Some(mark).filter(|mark| mark.kind != Kind::Begun));
            if !terms.is_swept() && decisive.is_some_and(|mark| terms.has_pruned(&mark)) {
                continue;
            }
            let entry_type = cells.get(if mark.kind == Kind::Pool { 2 } else { 1 }).map(|cell| cell.text());
            let is_movement = matches!(mark.kind, Kind::Entry | Kind::Pool)
                && entry_type == Some(EntryType::PlacementChanged.as_str());
            if is_movement && terms.is_sweeping_movements_at(mark.time) {
                continue;
            }
            count += 1;
            if end.is_some_and(|end| length(mark.time, end.time) != Some(cells[6].number())) {
                mark.hash = Default::default();
            }
            if mark.kind == Kind::Begun && cells[2].text() == "profile" && !profiles.contains(cells[4].text()) {
                profiles.insert(cells[4].text().to_owned());
            }
            [mark].into_iter().chain(end).for_each(|mark| take(mark, Side::Found(table, &cells)));
            if table.name == HISTORY.name {
                for pool in serde_json::from_str::<Vec<String>>(cells[7].text()).unwrap_or_default() {
                    take(BY_POOL.mark(&[cells[0], Cell::Text(&pool), cells[1], cells[3]]), Side::Sealed);
                }
            }
        }
    }
    let lengths = query("SELECT longest FROM lengths ORDER BY longest LIMIT 99");
    let lengths: Vec<i64> = lengths.all(connection).await?;
    if lengths.into_iter().ne(LENGTHS.map(|power| 1 << power)) {
        return Ok((count, Some("the table `lengths`, by which past rows are found, was edited".to_owned())));
    }
    Ok((count, check_profiles(connection, terms, profiles).await?))
}

/// The column `longest` of an interval.
fn length(since: i64, until: i64) -> Option<i64> {
    let length = until.checked_sub(since).filter(|length| *length > 0)?;
    LENGTHS.map(|power| 1 << power).find(|longest| *longest >= length)
}

/// A profile's id is a hash of it, and the rows that name the id are sealed.
async fn check_profiles(
    connection: &mut Transaction,
    terms: &Terms,
    mut named: BTreeSet<String>,
) -> Result<Option<String>> {
    let mut rows = query("SELECT id, value FROM profiles").stream(connection);
    while let Some(row) = rows.try_next().await? {
        let (id, value): (String, String) = row.read()?;
        let is_named = named.remove(&id);
        if id != profile_id(&value) || !is_named && terms.is_swept() {
            return Ok(Some(format!("the constraints {id} in the table `profiles` were edited or inserted")));
        }
    }
    Ok(named.first().map(|id| format!("the constraints {id} are missing from the table `profiles`")))
}

/// Sets the marks of a short time against its rows. Each mark must come before its row.
#[derive(Default)]
pub struct Comparison {
    /// How many more such rows there should be and, for an entry, its id.
    expected: HashMap<Mark, (i64, i64)>,
    entries_at: HashMap<i64, i64>,
    /// The first row that has no mark, and what to call it.
    stray: Option<(Place, String)>,
}

/// The time, the kind and, for an entry, the id.
type Place = (i64, Kind, i64);

impl Comparison {
    pub fn take(&mut self, mark: Mark, side: Side) {
        let (mark, count) = mark.counted();
        let Side::Found(table, row) = side else {
            let (expected, id) = self.expected.entry(mark).or_default();
            *expected += if matches!(side, Side::Pruned) { 0 } else { count };
            if mark.kind == Kind::Entry {
                let earlier = self.entries_at.entry(mark.time).or_default();
                *id = mark.time.saturating_mul(IDS_PER_MILLISECOND).saturating_add(*earlier);
                *earlier += 1;
            }
            return;
        };
        match self.expected.get_mut(&mark) {
            Some((expected, _)) if *expected > 0 => *expected -= 1,
            _ => {
                let place = (mark.time, mark.kind, if mark.kind == Kind::Entry { row[0].number() } else { 0 });
                if self.stray.as_ref().is_none_or(|(first, _)| place < *first) {
                    self.stray = Some((place, name(table, mark, row)));
                }
            }
        }
    }

    pub fn first_difference(self) -> Option<String> {
        let unmet = self.expected.into_iter().filter(|(_, (count, _))| *count != 0);
        let missing = unmet.map(|(mark, (_, id))| (mark.time, mark.kind, id)).min();
        Some(match (self.stray, missing) {
            (Some((place, name)), Some(missing)) if place == missing => format!("{name} was edited"),
            (Some((place, name)), _) if missing.is_none_or(|missing| place < missing) => {
                format!("{name} was inserted, or moved there")
            }
            (_, missing) => {
                let (time, kind, id) = missing?;
                let id = if kind == Kind::Entry { format!(" {id}") } else { String::new() };
                format!("{}{id}{} was deleted, or moved", noun(kind), of_time(time))
            }
        })
    }
}

fn noun(kind: Kind) -> &'static str {
    match kind {
        Kind::Entry => "history entry",
        Kind::Begun => "a state row",
        Kind::Ended => "the end of a state row",
        Kind::Actor => "the actor of an entry",
        Kind::ExpectedWrite => "the expected write of an entry",
        Kind::AuditEvent => "an audit event",
        Kind::AuditMinute => "a minute of audit events",
        Kind::Tally => "a tally of findings",
        Kind::Acknowledgement => "an acknowledgement",
        Kind::Pool => "a pool of an entry",
        Kind::Evidence => "the evidence for an actor",
    }
}

fn of_time(time: i64) -> String {
    jiff::Timestamp::from_millisecond(time).map(|time| format!(" of {time}")).unwrap_or_default()
}

fn name(table: &Table, mark: Mark, row: &[Cell]) -> String {
    let show = |cell: &Cell| {
        if let Cell::Number(number) = cell { number.to_string() } else { words::one_line(cell.text(), 200) }
    };
    let (id, identifying) = match mark.kind {
        Kind::Entry => (format!(" {}", row[0].number()), &row[1..3]),
        Kind::Begun | Kind::Ended => (String::new(), &row[1..4]),
        Kind::AuditEvent => (String::new(), &row[1..2]),
        _ => (String::new(), &row[..1]),
    };
    let identifying: Vec<String> = identifying.iter().map(show).filter(|text| !text.is_empty()).collect();
    format!("{}{id}{} ({}, in the table `{}`)", noun(mark.kind), of_time(mark.time), identifying.join(" "), table.name)
}
