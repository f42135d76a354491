//! The view at a recorded moment. Subjects that have not changed since are taken from memory, and only the rest is read.

use std::sync::Arc;

use anyhow::Result;
use jiff::Timestamp;
use tokio::task::{JoinHandle, spawn_blocking};

use crate::engine::analysis::View;
use crate::engine::history::Gap;
use crate::store::db::{Transaction, query};
use crate::store::read::view_builder::{Columns, ViewBuilder};

/// Rows are read in pieces, which bounds the memory that they take. This divides every length in `lengths`.
const SLICES: i64 = 16;
const SUBJECTS_PER_STATEMENT: usize = 1000;

/// Selects rows as one JSON array for each column: fetching them one by one, or grouped, takes several times as long.
macro_rules! in_columns {
    ($from:literal) => {
        concat!(
            "SELECT json_group_array(subject), json_group_array(part), json_group_array(item), '[' || coalesce(string_agg(
                CASE part WHEN 'profile' THEN coalesce((SELECT value FROM profiles WHERE id = held.value), 'null')
                ELSE held.value END, ','
            ), '') || ']' FROM ",
            $from
        )
    };
}

/// The cluster as it was recorded at a moment.
#[derive(Clone, Debug)]
pub struct Past {
    pub view: Arc<View>,
    pub coverage: Coverage,
}

/// Whether the record can vouch for a moment.
#[derive(Clone, Debug, PartialEq)]
pub enum Coverage {
    Recorded,
    /// The view is the last one before the gap.
    InGap(Gap),
    /// The view is empty. Holds when the record begins, if it has.
    BeforeRecord(Option<Timestamp>),
    /// The view is empty. Holds the earliest moment that is kept.
    Pruned(Timestamp),
    /// The view is the latest one.
    Future,
}

impl Coverage {
    /// `recorded`, `gap`, `before-record`, `pruned` or `future`.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Recorded => "recorded",
            Self::InGap(_) => "gap",
            Self::BeforeRecord(_) => "before-record",
            Self::Pruned(_) => "pruned",
            Self::Future => "future",
        }
    }

    /// A sentence for whoever asked, unless the moment was recorded.
    pub fn warning(&self) -> Option<String> {
        Some(match self {
            Self::Recorded => return None,
            Self::InGap(Gap { since, until, cause }) => {
                let end = until.map_or_else(|| "now".to_owned(), |until| format!("{until:.0}"));
                format!(
                    "This moment is in a gap in the record, from {since:.0} to {end}: {cause}. Shown is the last state known before it."
                )
            }
            Self::BeforeRecord(Some(began)) => format!("This moment is before the record, which begins at {began:.0}."),
            Self::BeforeRecord(None) => "This moment is before the record: nothing has been recorded yet.".to_owned(),
            Self::Pruned(kept) => {
                format!("This moment is before the record: history before {kept:.0} has been pruned.")
            }
            Self::Future => "This moment is in the future. Shown is the latest state known.".to_owned(),
        })
    }
}

/// The view at `at`, dated `time`. `present`, if given, is what the table of that name holds.
pub async fn read(connection: &mut Transaction, at: i64, time: Timestamp, present: Option<Arc<View>>) -> Result<View> {
    let ended = in_columns!(
        "lengths CROSS JOIN past AS held WHERE held.longest = lengths.longest
        AND since > ?1 - lengths.longest / ?2 * (?3 + 1) AND since <= ?1 - lengths.longest / ?2 * ?3 AND until > ?1"
    );
    let mut building = spawn_blocking(|| Ok(ViewBuilder::default()));
    for slice in 0..SLICES {
        let rows = query(ended).bind(at).bind(SLICES).bind(slice).one(connection).await?;
        building = add(building, rows).await?;
    }

    let newer = "SELECT json_group_array(subject) FROM (SELECT DISTINCT subject FROM present WHERE since > ?) AS newer";
    let known_since = if present.is_some() { at } else { i64::MIN };
    let newer: String = query(newer).bind(known_since).one(connection).await?;
    let builder = complete(connection, building.await??, &newer, at).await?;
    spawn_blocking(move || builder.finish(time, &present.unwrap_or_default())).await?
}

/// The present view, from the one that held at `latest`. Only PostgreSQL has the indexes for this.
pub async fn advance(connection: &mut Transaction, earlier: Arc<View>, latest: i64, time: Timestamp) -> Result<View> {
    let changed = "SELECT json_group_array(subject) FROM (
        SELECT subject FROM present WHERE since > ?1 UNION SELECT subject FROM past WHERE until > ?1
    ) AS changed";
    let changed: String = query(changed).bind(latest).one(connection).await?;
    let builder = complete(connection, ViewBuilder::default(), &changed, i64::MAX).await?;
    spawn_blocking(move || builder.finish(time, &earlier)).await?
}

/// Adds the rows that still hold, and did at `at`, of the subjects so far and of those in the JSON array `more`.
async fn complete(connection: &mut Transaction, mut builder: ViewBuilder, more: &str, at: i64) -> Result<ViewBuilder> {
    let changed = builder.expect(serde_json::from_str(more)?);
    let lasting =
        in_columns!("present AS held WHERE since <= ?1 AND subject IN (SELECT value ->> 0 FROM json_each(?2))");
    let mut building = spawn_blocking(|| Ok(builder));
    for subjects in changed.chunks(SUBJECTS_PER_STATEMENT) {
        let rows: Vec<_> = subjects.iter().map(|subject| [subject]).collect();
        let select = query(lasting).bind(at).bind(serde_json::to_string(&rows)?);
        building = add(building, select.one(connection).await?).await?;
    }
    building.await?
}

/// Adds rows in the background, while the next are fetched.
async fn add(building: JoinHandle<Result<ViewBuilder>>, rows: Columns) -> Result<JoinHandle<Result<ViewBuilder>>> {
    let mut builder = building.await??;
    Ok(spawn_blocking(move || builder.add(&rows).map(|()| builder)))
}
