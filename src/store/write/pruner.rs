//! Retention and the size cap. A sealed commit first moves the cutoff; the rows before it are then deleted a few at a
//! time, between other writes; and a second commit says that they are gone. What still holds is never touched.

use std::sync::Arc;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};

use super::commit::Commit;
use crate::engine::history::{Entry, EntryType};
use crate::engine::model::{quantity, words};
use crate::engine::settings::History;
use crate::store::db::{Source, Transaction, query};
use crate::store::read::entries::first_id;
use crate::store::read::record::{Head, timestamp};
use crate::store::seal::tables::IDS_PER_MILLISECOND;
use crate::store::seal::{self, Movements, Terms};

const ROWS_PER_SWEEP: i64 = 2000;
const MAX_AGE_CHECK_INTERVAL: SignedDuration = SignedDuration::from_hours(1);
/// One pruned commit keeps a hash of its own for each so many bytes of the size cap.
const BYTES_PER_KEPT_HASH: u64 = 1024;
const PRUNE_AT_PERCENT: u64 = 90;
/// Of the cap, in rows other than pod movements.
const WARN_AT_PERCENT: u64 = 70;
/// One cut takes a pod movement for each so many bytes of the cap, which frees about a tenth of it.
const BYTES_PER_CUT_MOVEMENT: u64 = 5000;
const MAX_MOVEMENTS_PER_CUT: u64 = 100_000;

#[derive(Default)]
pub struct Pruner {
    /// The rest is forgotten when these change.
    limits: Option<History>,
    age_checked: Option<Timestamp>,
    /// The database's size when last estimated, and how much of that was not pod movements.
    estimate: Option<(u64, u64)>,
    /// The last cut of the whole history was for the size cap, not for age.
    has_cut_early: bool,
}

pub enum PruneStep {
    /// `warning` is set if the cap will take more than pod movements before the retention is up.
    Idle {
        warning: Option<String>,
    },
    Deleted,
    /// For the writer to store.
    Commit(Box<Commit>),
}

impl Pruner {
    pub async fn step(
        &mut self,
        connection: &Source,
        head: Head,
        limits: &History,
        now: Timestamp,
        settled: Timestamp,
    ) -> Result<PruneStep> {
        let Some(earliest) = head.earliest() else { return Ok(PruneStep::Idle { warning: None }) };
        if self.limits.as_ref() != Some(limits) {
            *self = Self { limits: Some(limits.clone()), ..Self::default() };
        }
        let movements = head.seal.terms.movements;
        if !head.seal.terms.is_swept() || movements.is_some_and(|it| it.swept != it.pruned) {
            return sweep(connection, head, limits).await;
        }
        let snapshot = &mut connection.begin_reading().await?;
        if let Some(cutoff) = self.cutoff_by_age(snapshot, earliest, settled, limits.retention).await? {
            self.has_cut_early = false;
            let why = format!("history.retention is {}", words::duration(limits.retention));
            return Ok(cut_history(head, cutoff, now, &why));
        }
        let size = size(snapshot).await?;
        if size > share(limits, PRUNE_AT_PERCENT) {
            let why = format!("the database neared its size cap of {}", cap(limits));
            if let Some(cutoff) = cutoff_of_movements(snapshot, movements, limits).await? {
                return Ok(cut_movements(head, cutoff, now, &why));
            }
            if let Some(cutoff) = cutoff_by_size(snapshot, earliest, [settled, now]).await? {
                self.has_cut_early = true;
                return Ok(cut_history(head, cutoff, now, &why));
            }
        }
        let age = settled.duration_since(timestamp(earliest));
        Ok(PruneStep::Idle { warning: self.warning(snapshot, movements, size, age, limits).await? })
    }

    async fn cutoff_by_age(
        &mut self,
        snapshot: &mut Transaction,
        earliest: i64,
        now: Timestamp,
        retention: SignedDuration,
    ) -> Result<Option<i64>> {
        let interval = MAX_AGE_CHECK_INTERVAL.min(retention / 20);
        if self.age_checked.is_some_and(|checked| now.duration_since(checked).abs() < interval) {
            return Ok(None);
        }
        self.age_checked = Some(now);
        let cutoff = now.as_millisecond().saturating_sub(i64::try_from(retention.as_millis()).unwrap_or(i64::MAX));
        Ok((cutoff > earliest && has_ended_by(snapshot, cutoff).await?).then_some(cutoff))
    }

    /// Assumes that the record goes on growing as fast as it has in its `age`.
    async fn warning(
        &mut self,
        snapshot: &mut Transaction,
        movements: Option<Movements>,
        size: u64,
        age: SignedDuration,
        limits: &History,
    ) -> Result<Option<String>> {
        let rest = match self.estimate {
            _ if size < share(limits, WARN_AT_PERCENT) => size,
            Some((estimated_at, rest)) if estimated_at.abs_diff(size) < share(limits, 1) => rest,
            _ => self.estimate.insert((size, size.saturating_sub(size_of_movements(snapshot, movements).await?))).1,
        };
        let growth = share(limits, PRUNE_AT_PERCENT) as f64 / rest.max(1) as f64;
        let lasts_long_enough = age.as_secs_f64() * growth >= limits.retention.as_secs_f64();
        let is_at_risk = self.has_cut_early || rest >= share(limits, WARN_AT_PERCENT) && !lasts_long_enough;
        Ok(is_at_risk.then(|| {
            format!(
                "The database is close to history.maxSize ({}). Node changes, findings and who made them {} pruned \
                 before the {} of history.retention are up. Raise history.maxSize to keep them.",
                cap(limits),
                if self.has_cut_early { "are being" } else { "will be" },
                words::duration(limits.retention)
            )
        }))
    }
}

/// Moves the start of the record to `cutoff`.
fn cut_history(before: Head, cutoff: i64, now: Timestamp, why: &str) -> PruneStep {
    let summary = format!("History before {:.0} was pruned: {why}", timestamp(cutoff));
    cut(Head { pruned: Some(cutoff), ..before.clone() }, before, now, summary)
}

fn cut_movements(before: Head, cutoff: i64, now: Timestamp, why: &str) -> PruneStep {
    let mut after = before.clone();
    Arc::make_mut(&mut after.seal).terms.movements.iter_mut().for_each(|movements| movements.pruned = cutoff);
    cut(after, before, now, format!("Pod movements before {:.0} were pruned: {why}", timestamp(cutoff)))
}

fn cut(after: Head, before: Head, now: Timestamp, summary: String) -> PruneStep {
    let time = now.as_millisecond().max(before.seal.time);
    let entry = Entry::new(timestamp(time), EntryType::HistoryPruned, None, summary);
    PruneStep::Commit(Commit::new(time, vec![entry], before, after).into())
}

fn share(limits: &History, percent: u64) -> u64 {
    limits.max_size / 100 * percent
}

fn cap(limits: &History) -> String {
    quantity::display("storage", i64::try_from(limits.max_size).unwrap_or(i64::MAX))
}

/// The bytes that hold data.
pub async fn size(connection: &mut Transaction) -> Result<u64> {
    let used = "SELECT (page_count - freelist_count) * page_size
        FROM pragma_page_count, pragma_freelist_count, pragma_page_size";
    query(connection.either(used, "SELECT greatest(bytes, 0) FROM record")).one(connection).await
}

/// Of up to `limit` of the oldest pod movements: their number, their bytes with keys and indexes, and the last id.
async fn oldest_movements(snapshot: &mut Transaction, movements: Movements, limit: u64) -> Result<(u64, u64, i64)> {
    let select = "SELECT count(*), CAST(coalesce(sum(bytes), 0) AS BIGINT), coalesce(max(id), 0) FROM (
        SELECT id, length(summary) + length(detail) + 2 * length(subject) + 120 AS bytes FROM history
        WHERE type = 'placement-changed' AND id >= ? ORDER BY id LIMIT ?
    ) AS oldest";
    query(select).bind(first_id(movements.pruned)).bind(i64::try_from(limit)?).one(snapshot).await
}

/// Estimated from the first thousand.
async fn size_of_movements(snapshot: &mut Transaction, movements: Option<Movements>) -> Result<u64> {
    let Some(movements) = movements else { return Ok(0) };
    let (sampled, bytes, _) = oldest_movements(snapshot, movements, 1000).await?;
    let count = query("SELECT count(*) FROM history WHERE type = 'placement-changed' AND id >= ?");
    Ok(count.bind(first_id(movements.pruned)).one::<u64>(snapshot).await? * bytes / sampled.max(1))
}

/// `None` once the movements are too few to be worth the entry and the commits that a cut adds.
async fn cutoff_of_movements(
    snapshot: &mut Transaction,
    movements: Option<Movements>,
    limits: &History,
) -> Result<Option<i64>> {
    let Some(movements) = movements else { return Ok(None) };
    let limit = (limits.max_size / BYTES_PER_CUT_MOVEMENT).clamp(1, MAX_MOVEMENTS_PER_CUT);
    let (count, bytes, last) = oldest_movements(snapshot, movements, limit).await?;
    let cutoff = last / IDS_PER_MILLISECOND + 1;
    Ok((count == limit || bytes > share(limits, 1)).then_some(cutoff))
}

/// Takes a tenth of the time up to the first of `ends` before which there is anything to prune.
async fn cutoff_by_size(snapshot: &mut Transaction, earliest: i64, ends: [Timestamp; 2]) -> Result<Option<i64>> {
    for end in ends.map(Timestamp::as_millisecond) {
        if end <= earliest || !has_ended_by(snapshot, end).await? {
            continue;
        }
        let mut cutoff = earliest;
        while cutoff == earliest || cutoff < end && !has_ended_by(snapshot, cutoff).await? {
            cutoff = end.min(cutoff + (end - cutoff) / 10 + 1);
        }
        return Ok(Some(cutoff));
    }
    Ok(None)
}

/// Whether there is anything to prune, other than the entries that pruning itself leaves.
async fn has_ended_by(connection: &mut Transaction, cutoff: i64) -> Result<bool> {
    let select = format!(
        "SELECT EXISTS (SELECT 1 FROM history {} WHERE id < ?2 AND type <> 'history-pruned') OR EXISTS (
            SELECT 1 FROM lengths CROSS JOIN past WHERE past.longest = lengths.longest AND since < ?1 AND until <= ?1
        )",
        connection.either("NOT INDEXED", "")
    );
    query(select).bind(cutoff).bind(first_id(cutoff)).one(connection).await
}

/// Deletes some of what is pruned, or frees some space. When neither is left, returns the commit that says so.
async fn sweep(connection: &Source, before: Head, limits: &History) -> Result<PruneStep> {
    let (mut transaction, terms) = (connection.begin().await?, &before.seal.terms);
    let max_hashes = i64::try_from(limits.max_size / BYTES_PER_KEPT_HASH)?;
    let has_deleted = delete_movements(&mut transaction, terms.movements).await?
        || !terms.is_swept()
            && (seal::sweep(&before.seal, &mut transaction, max_hashes).await?
                || delete_rows(&mut transaction, terms).await?)
        || transaction.is_sqlite() && shrink(&mut transaction).await?;
    transaction.commit().await?;
    if has_deleted {
        return Ok(PruneStep::Deleted);
    }
    let mut after = before.clone();
    let terms = &mut Arc::make_mut(&mut after.seal).terms;
    terms.swept = terms.extent.pruned;
    terms.movements.iter_mut().for_each(|movements| movements.swept = movements.pruned);
    Ok(PruneStep::Commit(Commit::new(before.seal.time, Vec::new(), before, after).into()))
}

async fn delete_movements(transaction: &mut Transaction, movements: Option<Movements>) -> Result<bool> {
    let Some(Movements { swept, pruned, .. }) = movements else { return Ok(false) };
    let delete = "DELETE FROM history WHERE id IN (
        SELECT id FROM history WHERE type = 'placement-changed' AND id >= ? AND id < ? ORDER BY id LIMIT ?
    )";
    Ok(query(delete).bind(first_id(swept)).bind(first_id(pruned)).bind(ROWS_PER_SWEEP).execute(transaction).await? > 0)
}

async fn delete_rows(transaction: &mut Transaction, terms: &Terms) -> Result<bool> {
    let Some(cutoff) = terms.extent.pruned else { return Ok(false) };
    let before = |table: &str, column: &str| {
        format!(
            "DELETE FROM {table} WHERE {column} IN (
                SELECT {column} FROM {table} WHERE {column} < ?1 ORDER BY {column} LIMIT ?2
            )"
        )
    };
    let intervals = "DELETE FROM past WHERE (longest, since, subject, part, item) IN (
        SELECT past.longest, since, subject, part, item FROM lengths CROSS JOIN past
        WHERE past.longest = lengths.longest AND since < ?1 AND until <= ?1 LIMIT ?2
    )";
    for (delete, bound) in [
        (before("history", "id"), first_id(cutoff)),
        (before("clues", "entry"), first_id(cutoff)),
        (before("actors", "entry"), first_id(cutoff)),
        (intervals.to_owned(), cutoff),
        (before("audit_events", "received"), cutoff),
        (before("audit_minutes", "minute"), cutoff),
        (before("tallies", "minute"), terms.first_tally.unwrap_or(i64::MIN)),
    ] {
        if query(delete).bind(bound).bind(ROWS_PER_SWEEP).execute(transaction).await? > 0 {
            return Ok(true);
        }
    }
    let profiles = "DELETE FROM profiles
        WHERE id NOT IN (SELECT value FROM present WHERE part = 'profile')
        AND NOT EXISTS (SELECT 1 FROM past WHERE part = 'profile' AND value = profiles.id)";
    query(profiles).execute(transaction).await?;
    Ok(false)
}

/// Gives some of SQLite's free pages back, and returns whether there are more.
async fn shrink(connection: &mut Transaction) -> Result<bool> {
    let before: i64 = query("PRAGMA freelist_count").one(connection).await?;
    query("PRAGMA incremental_vacuum(500)").execute(connection).await?;
    let after: i64 = query("PRAGMA freelist_count").one(connection).await?;
    Ok(0 < after && after < before)
}
