//! One step of the record. It is built with no database at hand, and the writer then applies it in one transaction.
//! Nothing else adds to the history or to the stored state.

use std::sync::Arc;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};

use super::tables::{self, Tally};
use crate::engine::alerts::{self, Acknowledgement, Refusal};
use crate::engine::analysis::View;
use crate::engine::history::{self, Dating, Edits, Entry, EntryType, Gap, StepContext};
use crate::engine::model::Text;
use crate::store::audit::actors;
use crate::store::db::Transaction;
use crate::store::read::record::{Head, Record, timestamp};
use crate::store::schema::rows;
use crate::store::seal::{self, Extent, Marks, Movements, SigningKey};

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
    pub(super) time: i64,
    /// They get their ids as they are stored.
    pub(super) entries: Vec<Entry>,
    pub(super) before: Head,
    pub(super) after: Head,
    /// The view as it was seen. In `after`, the kinds that could not be read keep their last known objects.
    pub(super) observed: Option<Arc<View>>,
    /// The writes to the cluster since the last view.
    edits: Edits,
    /// `None` when the open causes are as they were.
    tally: Option<Tally>,
}

impl Commit {
    fn new(time: i64, entries: Vec<Entry>, before: Head, after: Head) -> Self {
        Self { time, entries, before, after, observed: None, edits: Edits::default(), tally: None }
    }

    /// The step to a new view, which ends any open gap. It must be applied before anything else is written.
    pub fn of_view(record: &Record, view: Arc<View>, when: When, edits: Edits) -> Self {
        let (before, observed) = (record.head().clone(), Some(view.clone()));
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
        let tally = tables::changed_tally(&before.view, &view);
        let began = before.began.or(Some(time));
        let mut after =
            Head { view, began, latest: Some(time), alive, open_gap: None, acknowledgements, ..before.clone() };
        let first_flagged = Movements { since: time, pruned: time, swept: time };
        Arc::make_mut(&mut after.seal).terms.movements.get_or_insert(first_flagged);
        Self { observed, edits, tally, ..Self::new(time, entries, before, after) }
    }

    /// The step that moves the start of the record to `cutoff`.
    pub(super) fn of_pruning(before: Head, cutoff: i64, now: Timestamp, why: &str) -> Self {
        let summary = format!("History before {:.0} was pruned: {why}", timestamp(cutoff));
        Self::of_cut(Head { pruned: Some(cutoff), ..before.clone() }, before, now, summary)
    }

    pub(super) fn of_pruning_movements(before: Head, cutoff: i64, now: Timestamp, why: &str) -> Self {
        let mut after = before.clone();
        Arc::make_mut(&mut after.seal).terms.movements.iter_mut().for_each(|movements| movements.pruned = cutoff);
        let summary = format!("Pod movements before {:.0} were pruned: {why}", timestamp(cutoff));
        Self::of_cut(after, before, now, summary)
    }

    fn of_cut(after: Head, before: Head, now: Timestamp, summary: String) -> Self {
        let time = now.as_millisecond().max(before.seal.time);
        Self::new(time, vec![Entry::new(timestamp(time), EntryType::HistoryPruned, None, summary)], before, after)
    }

    /// The step that changes only the terms of the seal.
    pub(super) fn of_terms(before: Head, after: Head) -> Self {
        Self::new(before.seal.time, Vec::new(), before, after)
    }

    /// With no `note`, the step that takes an acknowledgement back; `None` if the cause has none.
    pub(super) fn of_acknowledgement(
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
        Ok(Some(Self::new(time, vec![entry], before, after)))
    }

    pub(super) async fn apply(
        &mut self,
        transaction: &mut Transaction,
        cluster: Option<&str>,
        key: &SigningKey,
    ) -> Result<()> {
        let Self { time, entries, before, after, edits, tally, .. } = self;
        let (mut marks, mut fingerprint) = (Marks::default(), before.seal.fingerprint.clone().unwrap_or_default());
        for batch in rows::changes(before.began.map(|_| &*before.view), &after.view, *time) {
            let batch = batch?;
            fingerprint.toggle(key, batch.toggled.iter().copied());
            marks.append(tables::write_state(transaction, *time, batch).await?);
        }
        // Marks of one kind are stored together.
        marks.list.sort_by_key(|mark| mark.kind);
        marks.append(tables::insert_entries(transaction, *time, entries).await?);
        let acknowledged =
            tables::write_acknowledgements(transaction, &before.acknowledgements, &after.acknowledgements).await?;
        fingerprint.toggle(key, acknowledged.iter().map(|mark| mark.hash));
        marks.list.extend(acknowledged);
        let previous = before.latest.map(timestamp);
        let expected = history::expected_writes(
            entries,
            Some(StepContext { before: &before.view, after: &after.view, edits, previous }),
        );
        marks.list.extend(actors::add_expected_writes(transaction, &expected, before.alive.unwrap_or_default()).await?);
        if let Some(tally) = tally {
            marks.list.extend(tables::write_tally(transaction, *time, *tally).await?);
        }

        let Head { began, latest, alive, pruned, .. } = *after;
        let seal = Arc::make_mut(&mut after.seal);
        if let Some(cutoff) = pruned.filter(|_| pruned != before.pruned) {
            seal::carry(seal, transaction, cutoff, *time).await?;
        }
        let interruption = seal.terms.extent.interruption.take().filter(|_| after.open_gap.is_some());
        seal.terms.extent = Extent { cluster: cluster.map(str::to_owned), began, latest, alive, interruption, pruned };
        (seal.fingerprint, seal.cost) = (Some(fingerprint), seal.cost + marks.cost);
        seal.append(transaction, key, *time, marks.list).await
    }
}
