//! One step of the record, which the writer applies in one transaction. Nothing else adds to the history or to the
//! stored state.

use std::sync::Arc;

use anyhow::Result;

use super::tables::{self, Tally};
use crate::engine::analysis::View;
use crate::engine::history::{self, Edits, Entry, StepContext};
use crate::store::audit::actors;
use crate::store::db::Transaction;
use crate::store::read::record::{Head, timestamp};
use crate::store::schema::rows;
use crate::store::seal::{self, Extent, Marks, Movements, SigningKey};

/// It must be applied while the record is still at `before`.
pub struct Commit {
    pub time: i64,
    /// They get their ids as they are stored.
    pub entries: Vec<Entry>,
    pub before: Head,
    pub after: Head,
    /// The view as it was seen. In `after`, the kinds that could not be read keep their last known objects.
    pub observed: Option<Arc<View>>,
    /// The writes to the cluster since the last view.
    pub edits: Edits,
    /// `None` when the open causes are as they were.
    pub tally: Option<Tally>,
}

impl Commit {
    pub fn new(time: i64, entries: Vec<Entry>, before: Head, after: Head) -> Self {
        let tally = tables::changed_tally(&before.view, &after.view);
        Self { time, entries, before, after, observed: None, edits: Edits::default(), tally }
    }

    pub(super) async fn apply(
        &mut self,
        transaction: &mut Transaction,
        cluster: Option<&str>,
        key: &SigningKey,
    ) -> Result<()> {
        let Self { time, entries, before, after, observed, edits, tally } = self;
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
        if observed.is_some() {
            seal.terms.movements.get_or_insert(Movements { since: *time, pruned: *time, swept: *time });
        }
        if let Some(cutoff) = pruned.filter(|_| pruned != before.pruned) {
            seal::carry(seal, transaction, cutoff, *time).await?;
        }
        let interruption = seal.terms.extent.interruption.take().filter(|_| after.open_gap.is_some());
        seal.terms.extent = Extent { cluster: cluster.map(str::to_owned), began, latest, alive, interruption, pruned };
        (seal.fingerprint, seal.cost) = (Some(fingerprint), seal.cost + marks.cost);
        seal.append(transaction, key, *time, marks.list).await
    }
}
