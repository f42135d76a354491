//! Joins audit events and entries, whichever comes first.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use jiff::Timestamp;

use crate::engine::history::{Actor, Attribution, AuditEvent, Edit, ExpectedWrite};
use crate::engine::model::Key;
use crate::store::db::{Query, Row, Transaction, query};
use crate::store::read::record::timestamp;
use crate::store::seal::tables::{ACTORS, AUDIT_EVENTS, EXPECTED_WRITES, IDS_PER_MILLISECOND, Table, cells};
use crate::store::seal::{Cell, Mark};

/// How long an event waits for its entry, in time that was recorded.
const MAX_WAIT: i64 = 3_600_000;
/// Past this many the oldest go, so that a flood cannot crowd the history out.
const MAX_WAITING: i64 = 100_000;
const BATCH_SIZE: usize = 500;

/// Stores the expected writes of new entries, and matches them with the audit events that came first. The record was
/// complete up to `alive` before these entries.
pub async fn add_expected_writes(
    transaction: &mut Transaction,
    writes: &[ExpectedWrite],
    alive: i64,
) -> Result<Vec<Mark>> {
    let mut marks = Vec::new();
    for writes in writes.chunks(BATCH_SIZE) {
        let objects: Vec<String> = writes.iter().map(|write| write.object.to_string()).collect();
        let rows: Vec<_> = writes.iter().zip(&objects).map(|(write, object)| write_row(write, object)).collect();
        marks.extend(EXPECTED_WRITES.insert(transaction, &rows).await?);
        let mut select = select_objects(&AUDIT_EVENTS, objects.iter().collect());
        select.push(" AND received >= ").push_bind(alive - MAX_WAIT);
        let rows = select.rows(transaction).await?;
        let revised = attribute(transaction, writes, &read(&AUDIT_EVENTS, &rows, event)?, &mut marks).await?;
        let attributed = writes.iter().zip(&objects).filter(|(write, _)| revised.contains(&write.entry));
        let attributed: BTreeSet<&str> = attributed.map(|(_, object)| object.as_str()).collect();
        marks.extend(evidence(&AUDIT_EVENTS, &rows, |row| attributed.contains(row[1].text())));
    }
    Ok(marks)
}

/// Names the actors of the entries from `earliest` on, and keeps the events that an entry after `alive` could be for.
pub async fn add_events(
    transaction: &mut Transaction,
    events: &[AuditEvent],
    [earliest, alive, now]: [i64; 3],
) -> Result<Vec<Mark>> {
    let mut marks = Vec::new();
    for events in events.chunks(BATCH_SIZE) {
        let objects: Vec<String> = events.iter().map(|event| event.object.to_string()).collect();
        let recent = events.iter().zip(&objects).filter(|(event, _)| event.time.as_millisecond() > alive - MAX_WAIT);
        let rows: Vec<_> = recent.map(|(event, object)| event_row(event, object, now)).collect();
        marks.extend(AUDIT_EVENTS.insert_new(transaction, &rows).await?);

        let times = || events.iter().map(|event| event.time.as_millisecond());
        let first = (times().min().unwrap_or(now) - Attribution::MAX_LATENESS.as_secs() * 1000).max(earliest);
        let mut select = select_objects(&EXPECTED_WRITES, objects.iter().collect());
        select.push(" AND entry >= ").push_bind(first.saturating_mul(IDS_PER_MILLISECOND));
        // Only a version or a uid can join an event to what was seen much later.
        select.push(" AND (verb IN ('create', 'delete') OR since <= ").push_bind(times().max()).push(" OR version IN ");
        select.push_list(events.iter().map(|event| event.version.as_deref().unwrap_or_default())).push(")");
        let rows = select.rows(transaction).await?;
        for rows in rows.chunks(BATCH_SIZE) {
            let revised = attribute(transaction, &read(&EXPECTED_WRITES, rows, write)?, events, &mut marks).await?;
            marks.extend(evidence(&EXPECTED_WRITES, rows, |row| revised.contains(&row[0].number())));
        }
    }
    let crowded = query("SELECT received FROM audit_events ORDER BY received DESC LIMIT 1 OFFSET $1");
    let crowded: Option<i64> = crowded.bind(MAX_WAITING).optional(transaction).await?;
    let oldest = crowded.unwrap_or_default().max(alive - MAX_WAIT);
    let expired = "(object, microseconds, audit_id) IN
        (SELECT object, microseconds, audit_id FROM audit_events WHERE received < $1 ORDER BY received LIMIT 10000)";
    marks.extend(AUDIT_EVENTS.remove(transaction, expired, Cell::Number(oldest)).await?.0);
    Ok(marks)
}

/// Returns the entries whose actor changed.
async fn attribute(
    transaction: &mut Transaction,
    writes: &[ExpectedWrite],
    events: &[AuditEvent],
    marks: &mut Vec<Mark>,
) -> Result<BTreeSet<i64>> {
    if events.is_empty() {
        return Ok(BTreeSet::new());
    }
    let mut select = ACTORS.select("WHERE entry IN ");
    select.push_list(writes.iter().map(|write| write.entry)).push(" ORDER BY revision");
    let rows = select.rows(transaction).await?;
    let known: BTreeMap<i64, (i64, Attribution)> = read(&ACTORS, &rows, revision)?.into_iter().collect();
    let mut by_object = BTreeMap::<&Key, Vec<&AuditEvent>>::new();
    events.iter().for_each(|event| by_object.entry(&event.object).or_default().push(event));

    let revise = |write: &ExpectedWrite| {
        let (number, old) = known.get(&write.entry).cloned().unzip();
        let new =
            by_object.get(&write.object)?.iter().fold(old.clone(), |so_far, it| Attribution::update(so_far, write, it));
        Some((write.entry, number.unwrap_or_default() + 1, new.filter(|new| Some(new) != old.as_ref())?))
    };
    let revised: Vec<_> = writes.iter().filter_map(revise).collect();
    marks.extend(ACTORS.insert(transaction, &revised.iter().map(actor_row).collect::<Vec<_>>()).await?);
    let entries: BTreeSet<i64> = revised.iter().map(|(entry, ..)| *entry).collect();
    marks.extend(evidence(&ACTORS, &rows, |row| entries.contains(&row[0].number())));
    Ok(entries)
}

/// An actor is only as true as the stored rows that it was named from, so the commit lists those for `verify`.
fn evidence(table: &Table, rows: &[Row], was_used: impl Fn(&[Cell]) -> bool) -> Vec<Mark> {
    rows.iter().map(cells).filter(|row| was_used(row)).map(|row| table.mark(&row).as_evidence()).collect()
}

fn select_objects(table: &Table, objects: BTreeSet<&String>) -> Query {
    let mut select = table.select("WHERE object IN ");
    select.push_list(objects.into_iter().map(String::as_str));
    select
}

fn read<T>(table: &Table, rows: &[Row], parse: fn(&[Cell]) -> Option<T>) -> Result<Vec<T>> {
    let all: Option<Vec<T>> = rows.iter().map(|row| parse(&cells(row))).collect();
    all.with_context(|| format!("a row of the table {} cannot be read", table.name))
}

fn optional<'a, T: From<&'a str>>(cell: Cell<'a>) -> Option<T> {
    (cell != Cell::Null).then(|| cell.text().into())
}

fn write_row<'a>(write: &'a ExpectedWrite, object: &'a str) -> [Cell<'a>; 7] {
    [
        Cell::Number(write.entry),
        Cell::Text(object),
        Cell::Text(write.verb.as_str()),
        Cell::Number(write.since.as_millisecond()),
        Cell::maybe(write.uid.as_deref()),
        Cell::maybe(write.edit.version.as_deref()),
        Cell::Number(write.edit.is_alone.into()),
    ]
}

fn write(row: &[Cell]) -> Option<ExpectedWrite> {
    let [entry, object, verb, since, uid, version, alone] = *row else { return None };
    Some(ExpectedWrite {
        entry: entry.number(),
        object: object.text().parse().ok()?,
        verb: verb.text().parse().ok()?,
        since: timestamp(since.number()),
        seen: timestamp(entry.number() / IDS_PER_MILLISECOND),
        uid: optional(uid),
        edit: Edit { version: optional(version), is_alone: alone.number() == 1 },
    })
}

fn event_row<'a>(event: &'a AuditEvent, object: &'a str, received: i64) -> [Cell<'a>; 9] {
    [
        Cell::Number(received),
        Cell::Text(object),
        Cell::Number(event.time.as_microsecond()),
        Cell::Text(&event.id),
        Cell::Text(&event.user),
        Cell::maybe(event.acting_as.as_deref()),
        Cell::Text(event.verb.as_str()),
        Cell::maybe(event.uid.as_deref()),
        Cell::maybe(event.version.as_deref()),
    ]
}

fn event(row: &[Cell]) -> Option<AuditEvent> {
    let [_, object, time, id, user, acting_as, verb, uid, version] = *row else { return None };
    Some(AuditEvent {
        id: id.text().to_owned(),
        time: Timestamp::from_microsecond(time.number()).ok()?,
        user: user.text().to_owned(),
        acting_as: optional(acting_as),
        verb: verb.text().parse().ok()?,
        object: object.text().parse().ok()?,
        uid: optional(uid),
        version: optional(version),
    })
}

fn actor_row((entry, revision, attribution): &(i64, i64, Attribution)) -> [Cell<'_>; 7] {
    let [entry, revision] = [*entry, *revision].map(Cell::Number);
    let Attribution::Known(Actor { user, acting_as, audit_id, matched }, time) = attribution else {
        return [entry, revision, Cell::Null, Cell::Null, Cell::Null, Cell::Null, Cell::Null];
    };
    let [user, audit_id, matched] = [user, audit_id, matched.as_str()].map(Cell::Text);
    [entry, revision, user, Cell::maybe(acting_as.as_deref()), audit_id, matched, Cell::Number(time.as_microsecond())]
}

fn revision(row: &[Cell]) -> Option<(i64, (i64, Attribution))> {
    let [entry, revision, user, acting_as, audit_id, matched, time] = *row else { return None };
    let attribution = match optional(user) {
        None => Attribution::Ambiguous,
        Some(user) => {
            let (acting_as, audit_id) = (optional(acting_as), audit_id.text().to_owned());
            let actor = Actor { user, acting_as, audit_id, matched: matched.text().parse().ok()? };
            Attribution::Known(actor, Timestamp::from_microsecond(time.number()).ok()?)
        }
    };
    Some((entry.number(), (revision.number(), attribution)))
}
