//! Retention and the size cap. The start of the record moves first, in one step with the entry that says so; what lies
//! before it is then deleted a little at a time, between other writes. What still holds is never touched.

use anyhow::Result;
use jiff::SignedDuration;

use crate::engine::model::{quantity, words};
use crate::store::db::{Transaction, query};
use crate::store::read::entries;

const ROWS_AT_A_TIME: i64 = 2000;
const HOUR: i64 = 3_600_000;

/// Where the record should now begin, and why.
pub type Cut = (i64, String);

#[derive(Default)]
pub struct Pruning {
    retention_checked: Option<(i64, SignedDuration)>,
}

impl Pruning {
    pub async fn by_age(
        &mut self,
        connection: &mut Transaction,
        earliest: i64,
        now: i64,
        retention: SignedDuration,
    ) -> Result<Option<Cut>> {
        let kept = i64::try_from(retention.as_millis()).unwrap_or(i64::MAX);
        let is_due = |(checked, length): (i64, _)| length != retention || (now - checked).abs() >= HOUR.min(kept / 20);
        if !self.retention_checked.is_none_or(is_due) {
            return Ok(None);
        }
        self.retention_checked = Some((now, retention));
        let cutoff = now.saturating_sub(kept);
        let is_needed = cutoff > earliest && has_ended_by(connection, cutoff).await?;
        Ok(is_needed.then(|| (cutoff, format!("history.retention is {}", words::duration(retention)))))
    }
}

/// Takes a tenth of the time up to the first of `ends` before which there is anything to prune.
pub async fn by_size(connection: &mut Transaction, earliest: i64, ends: [i64; 2], cap: u64) -> Result<Option<Cut>> {
    if size(connection).await? <= cap / 10 * 9 {
        return Ok(None);
    }
    for end in ends {
        if end <= earliest || !has_ended_by(connection, end).await? {
            continue;
        }
        let mut cutoff = earliest;
        while cutoff == earliest || cutoff < end && !has_ended_by(connection, cutoff).await? {
            cutoff = end.min(cutoff + (end - cutoff) / 10 + 1);
        }
        let cap = quantity::display("storage", i64::try_from(cap).unwrap_or(i64::MAX));
        return Ok(Some((cutoff, format!("the database neared its size cap of {cap}"))));
    }
    Ok(None)
}

/// The bytes that hold data.
pub async fn size(connection: &mut Transaction) -> Result<u64> {
    let used = "SELECT (page_count - freelist_count) * page_size
        FROM pragma_page_count, pragma_freelist_count, pragma_page_size";
    query(connection.either(used, "SELECT greatest(bytes, 0) FROM record")).one(connection).await
}

/// Whether there is anything to prune, other than the entries that pruning itself leaves.
async fn has_ended_by(connection: &mut Transaction, cutoff: i64) -> Result<bool> {
    let select = format!(
        "SELECT EXISTS (SELECT 1 FROM history {} WHERE id < ?2 AND type <> 'history-pruned') OR EXISTS (
            SELECT 1 FROM lengths CROSS JOIN past WHERE past.longest = lengths.longest AND since < ?1 AND until <= ?1
        )",
        connection.either("NOT INDEXED", "")
    );
    query(select).bind(cutoff).bind(entries::first_id(cutoff)).one(connection).await
}

/// Deletes some of what ended by the cutoff, or gives some of the freed space back. Returns whether it did.
pub async fn sweep(connection: &mut Transaction, cutoff: i64, first_tally: Option<i64>) -> Result<bool> {
    let entries = "DELETE FROM history WHERE id IN (SELECT id FROM history WHERE id < ?1 ORDER BY id LIMIT ?2)";
    let intervals = "DELETE FROM past WHERE (longest, since, subject, part, item) IN (
        SELECT past.longest, since, subject, part, item FROM lengths CROSS JOIN past
        WHERE past.longest = lengths.longest AND since < ?1 AND until <= ?1 LIMIT ?2
    )";
    let tallies = "DELETE FROM tallies WHERE minute IN (SELECT minute FROM tallies WHERE minute < ?1 LIMIT ?2)";
    let clues = "DELETE FROM clues WHERE entry IN (SELECT entry FROM clues WHERE entry < ?1 LIMIT ?2)";
    let actors = "DELETE FROM actors WHERE entry IN (SELECT entry FROM actors WHERE entry < ?1 LIMIT ?2)";
    let events =
        "DELETE FROM audit_events WHERE received IN (SELECT received FROM audit_events WHERE received < ?1 LIMIT ?2)";
    let minutes =
        "DELETE FROM audit_minutes WHERE minute IN (SELECT minute FROM audit_minutes WHERE minute < ?1 LIMIT ?2)";
    let by_id = [entries, clues, actors].map(|delete| (delete, entries::first_id(cutoff)));
    let by_time = [intervals, events, minutes].map(|delete| (delete, cutoff));
    for (delete, bound) in by_id.into_iter().chain(by_time).chain(first_tally.map(|first| (tallies, first))) {
        let deleted = query(delete).bind(bound).bind(ROWS_AT_A_TIME).execute(connection).await?;
        if deleted > 0 {
            return Ok(true);
        }
    }
    if connection.is_sqlite() && shrink(connection).await? {
        return Ok(true);
    }
    let profiles = "DELETE FROM profiles
        WHERE id NOT IN (SELECT value FROM present WHERE part = 'profile')
        AND NOT EXISTS (SELECT 1 FROM past WHERE part = 'profile' AND value = profiles.id)";
    query(profiles).execute(connection).await?;
    Ok(false)
}

/// Returns whether there is more space to give back.
async fn shrink(connection: &mut Transaction) -> Result<bool> {
    let before: i64 = query("PRAGMA freelist_count").one(connection).await?;
    query("PRAGMA incremental_vacuum(500)").execute(connection).await?;
    let after: i64 = query("PRAGMA freelist_count").one(connection).await?;
    Ok(0 < after && after < before)
}
