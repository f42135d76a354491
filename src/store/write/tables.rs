//! The statements with which a commit writes each table. Each returns the marks of what it wrote, for the seal.

use anyhow::Result;
use imbl::ordmap::DiffItem;
use rustc_hash::FxHashSet;

use crate::engine::alerts::Acknowledgements;
use crate::engine::analysis::View;
use crate::engine::history::{Entry, EntryType, changed_findings};
use crate::engine::model::Severity;
use crate::store::db::{Transaction, query};
use crate::store::read::entries::{first_id, last_id};
use crate::store::read::series::MINUTE;
use crate::store::schema::rows::{Batch, JsonArray};
use crate::store::schema::to_json;
use crate::store::seal::tables::{ACKNOWLEDGEMENTS, HISTORY, TALLIES, cells};
use crate::store::seal::{Cell, Mark, Marks};

pub async fn write_state(connection: &mut Transaction, time: i64, batch: Batch) -> Result<Marks> {
    let end = "INSERT INTO past (longest, since, subject, part, item, until, value)
        SELECT (SELECT min(longest) FROM lengths WHERE longest >= ?2 - since), since, subject, part, item, ?2, value
        FROM present WHERE (subject, part, item) IN (SELECT value ->> 0, value ->> 1, value ->> 2 FROM json_each(?1))";
    let remove = "DELETE FROM present
        WHERE (subject, part, item) IN (SELECT value ->> 0, value ->> 1, value ->> 2 FROM json_each(?1))";
    let begin = format!(
        "INSERT INTO present (subject, part, item, since, value)
        SELECT value ->> 0, value ->> 1, value ->> 2, ?2, value ->> 3 FROM json_each(?1) WHERE true
        ON CONFLICT {} DO UPDATE SET since = excluded.since, value = excluded.value",
        connection.either("", "(record_id, subject, part, item)")
    );
    let add_profiles = "INSERT INTO profiles (id, value) SELECT value ->> 0, value ->> 1 FROM json_each(?1) WHERE true
        ON CONFLICT DO NOTHING";

    if let Some(ended) = batch.ended.finish() {
        query(end).bind(&ended).bind(time).execute(connection).await?;
        query(remove).bind(ended).execute(connection).await?;
    }
    if let Some(begun) = batch.begun.finish() {
        query(begin).bind(begun).bind(time).execute(connection).await?;
    }
    if let Some(profiles) = batch.profiles.finish() {
        query(add_profiles).bind(profiles).execute(connection).await?;
    }
    Ok(batch.marks)
}

/// Stores entries at one time, after any that it has already, and gives them their ids.
pub async fn insert_entries(connection: &mut Transaction, time: i64, entries: &mut [Entry]) -> Result<Marks> {
    let mut marks = Marks::default();
    if entries.is_empty() {
        return Ok(marks);
    }
    let next = query("SELECT coalesce(max(id) + 1, ?1) FROM history WHERE id BETWEEN ?1 AND ?2");
    let next: i64 = next.bind(first_id(time)).bind(last_id(time)).one(connection).await?;
    let mut entries = (next..).zip(entries);
    loop {
        let mut rows = JsonArray::default();
        while !rows.is_full()
            && let Some((id, entry)) = entries.next()
        {
            entry.id = id;
            let Entry { kind, subject, summary, manager, dating, pools, detail, .. } = &*entry;
            let (namespace, subject) =
                subject.as_ref().map(|key| (key.namespace.clone(), key.to_string())).unwrap_or_default();
            let (pools, detail) = (serde_json::to_string(pools)?, to_json(detail)?);
            let row = [
                Cell::Number(id),
                Cell::Text(kind.as_str()),
                Cell::Text(&subject),
                Cell::Text(&namespace),
                Cell::Text(summary),
                Cell::maybe(manager.as_deref()),
                Cell::Text(dating.as_str()),
                Cell::Text(&pools),
                Cell::Text(&detail),
            ];
            marks.add(|| Mark { is_movement: *kind == EntryType::PlacementChanged, ..HISTORY.mark(&row) });
            rows.push(&row)?;
        }
        let Some(rows) = rows.finish() else { return Ok(marks) };
        let insert = "INSERT INTO history (id, type, subject, namespace, summary, manager, dating, pools, detail)
            SELECT CAST(value ->> 0 AS BIGINT), value ->> 1, value ->> 2, value ->> 3, value ->> 4, value ->> 5,
                value ->> 6, value ->> 7, value ->> 8
            FROM json_each(?)";
        query(insert).bind(rows).execute(connection).await?;
    }
}

pub async fn write_acknowledgements(
    transaction: &mut Transaction,
    old: &Acknowledgements,
    new: &Acknowledgements,
) -> Result<Vec<Mark>> {
    let (changes, mut marks): (Vec<_>, _) = (old.diff(new).collect(), Vec::new());
    for DiffItem::Add(cause, _) | DiffItem::Update { new: (cause, _), .. } | DiffItem::Remove(cause, _) in changes {
        marks.extend(ACKNOWLEDGEMENTS.remove(transaction, "cause = $1", Cell::Text(cause)).await?.0);
        if let Some(json) = new.get(cause).map(to_json).transpose()? {
            marks.extend(ACKNOWLEDGEMENTS.insert(transaction, &[[Cell::Text(cause), Cell::Text(&json)]]).await?);
        }
    }
    Ok(marks)
}

/// Open causes that are not ignored, each under its worst severity: errors, warnings and infos.
pub type Tally = [i64; 3];

/// The tally of `after`, if any finding differs from `before`.
pub fn changed_tally(before: &View, after: &View) -> Option<Tally> {
    changed_findings(before, after).next()?;
    let (mut tally, mut seen) = (Tally::default(), FxHashSet::default());
    for finding in after.totals().findings.iter().filter(|finding| seen.insert(&finding.cause)) {
        tally[match finding.severity {
            Severity::Error => 0,
            Severity::Warning => 1,
            Severity::Info => 2,
        }] += 1;
    }
    Some(tally)
}

/// The columns `most_…` hold the minute's worst moment.
pub async fn write_tally(transaction: &mut Transaction, time: i64, tally: Tally) -> Result<Vec<Mark>> {
    let minute = Cell::Number(time - time.rem_euclid(MINUTE));
    let (mut marks, earlier) = TALLIES.remove(transaction, "minute = $1", minute).await?;
    let earlier = earlier.iter().map(|row| [1, 2, 3].map(|column| cells(row)[column].number()));
    let [[a, b, c], [d, e, f]] = [earlier.fold(tally, Ord::max), tally].map(|counts| counts.map(Cell::Number));
    marks.extend(TALLIES.insert(transaction, &[[minute, a, b, c, d, e, f]]).await?);
    Ok(marks)
}
