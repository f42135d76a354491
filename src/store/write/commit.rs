//! One step of the record. It is worked out with no database at hand, and then applied in one transaction. Nothing
//! else adds to the history or to the stored state.

use std::sync::Arc;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};

use crate::engine::alerts::{self, Acknowledgement, Refusal};
use crate::engine::analysis::View;
use crate::engine::history::{self, Dating, Edits, Entry, EntryType, Gap, Witness};
use crate::engine::model::Text;
use crate::store::audit::actors;
use crate::store::db::{Transaction, query};
use crate::store::read::acknowledgements;
use crate::store::read::entries;
use crate::store::read::record::{Head, timestamp};
use crate::store::read::series::{self, Tally};
use crate::store::schema::rows::{self, Batch};
use crate::store::seal::{self, Extent, Marks, SigningKey};

/// When a view was seen.
#[derive(Clone, Copy, Debug)]
pub struct When {
    pub time: Timestamp,
    /// When it was last known to be true.
    pub contact: Timestamp,
    /// What the system's clock read, which is not `time` while a jump of that clock is in doubt.
    pub system_time: Timestamp,
}

impl When {
    /// Two readings of the time that differ by more than this disagree.
    pub const LEEWAY: SignedDuration = SignedDuration::from_mins(1);

    pub fn at(time: Timestamp) -> Self {
        Self { time, contact: time, system_time: time }
    }
}

pub struct Commit {
    pub time: i64,
    /// They get their ids as they are stored.
    pub entries: Vec<Entry>,
    pub before: Head,
    pub after: Head,
    /// `None` when the open causes are as they were.
    tally: Option<Tally>,
}

impl Commit {
    /// The step to a new view, which ends any open gap.
    pub fn of_view(before: Head, view: Arc<View>, when: When) -> Self {
        // Times only move forward, even if the clock does not.
        let floor = [before.latest.max(before.pruned).map(|taken| taken + 1), before.alive].into_iter().flatten();
        let time = floor.fold(when.time.as_millisecond().max(before.seal.time), i64::max);
        let date = timestamp(time);
        let (dating, alive) = match &before {
            Head { began: None, .. } => (Dating::FirstSeen, Some(time)),
            Head { open_gap: Some(_), .. } => (Dating::AfterGap, Some(time)),
            _ => (Dating::Observed, before.alive.max(Some(when.contact.as_millisecond()))),
        };
        let view = history::to_record(&before.view, view);
        let gap = before.open_gap.clone().map(|gap| Entry::of_gap(Gap { until: Some(date), ..gap }, date));
        let mut entries = history::entries(&before.view, &view, date, dating);
        entries.splice(..0, gap);
        let mut acknowledgements = before.acknowledgements.clone();
        for cause in alerts::outlived(&acknowledgements, &view, &entries) {
            entries.extend(acknowledgements.remove(&cause).map(|given| given.outlived_entry(&cause, date)));
        }
        if date.duration_since(when.system_time).abs() > When::LEEWAY {
            entries.iter_mut().for_each(|entry| entry.mention_clock(when.system_time));
        }
        let tally = series::changed_tally(&before.view, &view);
        let began = before.began.or(Some(time));
        let after = Head { view, began, latest: Some(time), alive, open_gap: None, acknowledgements, ..before.clone() };
        Self { time, entries, before, after, tally }
    }

    /// The step that moves the start of the record to `cutoff`.
    pub fn of_pruning(before: Head, cutoff: i64, now: i64, why: &str) -> Self {
        let time = now.max(before.seal.time);
        let summary = format!("History before {:.0} was pruned: {why}", timestamp(cutoff));
        let entries = vec![Entry::new(timestamp(time), EntryType::HistoryPruned, None, summary)];
        Self { time, entries, after: Head { pruned: Some(cutoff), ..before.clone() }, before, tally: None }
    }

    /// The step that changes only the terms of the seal.
    pub fn of_terms(before: Head, after: Head) -> Self {
        Self { time: before.seal.time, entries: Vec::new(), before, after, tally: None }
    }

    /// With no `note`, the step that takes an acknowledgement back; `None` if the cause has none.
    pub fn of_acknowledging(
        before: Head,
        cause: &Text,
        by: Option<&str>,
        note: Option<&str>,
        now: Timestamp,
    ) -> Result<Option<Self>, Refusal> {
        let time = before.seal.time.max(now.as_millisecond());
        let given = Acknowledgement::new(&before.view, cause, by, note.unwrap_or_default(), timestamp(time));
        let mut after = before.clone();
        let entry = match after.acknowledgements.remove(cause) {
            _ if note.is_some() => after.acknowledgements.entry(cause.clone()).or_insert(given?).given_entry(cause),
            Some(earlier) => earlier.withdrawn_entry(cause, by, timestamp(time)),
            None => return given.map(|_| None),
        };
        Ok(Some(Self { time, entries: vec![entry], before, after, tally: None }))
    }

    /// `edits` are the writes to the cluster since the last view.
    pub async fn apply(
        &mut self,
        transaction: &mut Transaction,
        cluster: Option<&str>,
        edits: &Edits,
        key: &SigningKey,
    ) -> Result<()> {
        let Self { time, entries, before, after, tally } = self;
        let mut marks = Marks::default();
        for batch in rows::changes(before.began.map(|_| &*before.view), &after.view, *time) {
            marks.append(write_rows(transaction, *time, batch?).await?);
        }
        // Marks of one kind are stored together.
        marks.list.sort_by_key(|mark| mark.kind);
        marks.append(entries::insert(transaction, *time, entries).await?);
        marks
            .list
            .extend(acknowledgements::write(transaction, &before.acknowledgements, &after.acknowledgements).await?);
        let previous = before.latest.map(timestamp);
        let clues =
            history::clues(entries, Some(Witness { before: &before.view, after: &after.view, edits, previous }));
        marks.list.extend(actors::add_clues(transaction, &clues).await?);
        if let Some(tally) = tally {
            marks.list.extend(series::write_tally(transaction, *time, *tally).await?);
        }

        let Head { began, latest, alive, pruned, .. } = *after;
        let seal = Arc::make_mut(&mut after.seal);
        if let Some(cutoff) = pruned.filter(|_| pruned != before.pruned) {
            seal::carry(seal, transaction, cutoff, *time).await?;
        }
        let interruption = seal.terms.extent.interruption.take().filter(|_| after.open_gap.is_some());
        seal.terms.extent = Extent { cluster: cluster.map(str::to_owned), began, latest, alive, interruption, pruned };
        seal.cost += marks.cost;
        seal.append(transaction, key, *time, marks.list).await
    }
}

async fn write_rows(connection: &mut Transaction, time: i64, batch: Batch) -> Result<Marks> {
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
