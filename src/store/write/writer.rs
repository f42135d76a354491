//! The one writer. Each commit is one transaction, so the record is whole at any moment that the process may die.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, anyhow, bail};
use jiff::Timestamp;
use tokio::sync::watch;

use crate::engine::alerts::{Plan, Refusal, Step};
use crate::engine::analysis::View;
use crate::engine::history::{Edits, Gap};
use crate::engine::model::{Text, words};
use crate::store::db::file::Lock;
use crate::store::db::postgres::{Seat, store_digest};
use crate::store::db::{Query, Source, Transaction, plain_cause, query};
use crate::store::outbox;
use crate::store::outbox::notifying::{self, Notifying};
use crate::store::read::record::{Record, timestamp};
use crate::store::seal::{Extent, SigningKey};
use crate::store::write::commit::{Commit, When};
use crate::store::write::prune::Pruning;

pub struct Writer {
    pub(in crate::store) connection: Source,
    pub(in crate::store) record: Record,
    /// What couriers read, while it is this writer's turn.
    pub(in crate::store) turn: watch::Sender<Option<Record>>,
    pub(in crate::store) path: Option<PathBuf>,
    /// With PostgreSQL.
    pub(in crate::store) seat: Option<Seat>,
    pub(in crate::store) key: SigningKey,
    pub(in crate::store) pruning: Pruning,
    /// Since the last view that was written.
    pub(in crate::store) edits: Edits,
    pub(in crate::store) notifying: Notifying,
    pub(in crate::store) cluster: Option<String>,
    /// What a file is to be labelled with.
    pub(in crate::store) name: Option<Text>,
    /// How many causes the open gap names.
    pub(in crate::store) causes: usize,
    /// Whether the whole file was checked as it was opened.
    pub(in crate::store) is_checked: bool,
    pub(in crate::store) _lock: Option<Lock>,
}

impl Writer {
    /// Whether other processes may take turns with it.
    pub fn is_shared(&self) -> bool {
        self.seat.is_some()
    }

    pub fn is_writing(&self) -> bool {
        self.turn.borrow().is_some()
    }

    /// Holds a record only while this writer's process may send what is queued in it.
    pub fn turns(&self) -> watch::Receiver<Option<Record>> {
        self.turn.subscribe()
    }

    pub fn label(&mut self, name: Option<Text>) {
        self.name = name;
    }

    pub fn record(&self) -> &Record {
        &self.record
    }

    /// The last view that was recorded, if any, dated when it was last known to hold.
    pub fn restored(&self) -> Option<Arc<View>> {
        let head = self.record.head();
        head.alive.map(|_| head.view.clone())
    }

    /// Refuses a cluster other than the one that has been recorded so far.
    pub fn identify(&mut self, cluster: &str) -> Result<()> {
        self.cluster = Some(cluster.to_owned());
        self.check_identity()
    }

    /// Another process may have been the first to write.
    pub fn check_identity(&self) -> Result<()> {
        let seal = self.record.seal();
        let both = seal.terms.extent.cluster.as_ref().zip(self.cluster.as_ref());
        let Some((known, cluster)) = both.filter(|(known, cluster)| known != cluster) else { return Ok(()) };
        let uids = format!("kube-system uid {}, not {}", words::one_line(known, 80), words::one_line(cluster, 80));
        match &self.seat {
            Some(Seat { postgres, name, .. }) => {
                bail!(
                    "the name {name:?} in {postgres} belongs to another cluster ({uids}); pass another --cluster-name"
                )
            }
            None => bail!(
                "the database {} belongs to another cluster ({uids}); pass another --db, or move it away to start a \
                 new history",
                self.path.as_deref().unwrap_or(Path::new("in memory")).display()
            ),
        }
    }

    /// Notes the writes to the cluster that lie behind the next view.
    pub fn note_edits(&mut self, edits: Edits) {
        self.edits.append(edits);
    }

    /// Stores what differs from the last view, and ends any open gap. A failure opens one.
    pub async fn write(&mut self, view: Arc<View>, when: When) -> Result<()> {
        let head = self.record.head().clone();
        let (notifying, cluster) = (self.notifying.clone(), self.cluster.clone());
        let (is_shared, name) = (self.is_shared(), self.name.clone());
        let prepared = tokio::task::spawn_blocking(move || {
            let label = name.map(|name| query("INSERT OR REPLACE INTO label VALUES (1, ?)").bind(name.as_str()));
            let label = if is_shared { Some(store_digest(&view)?) } else { label };
            let commit = Commit::of_view(head, view, when);
            let step = Step { before: &commit.before.view, view: &commit.after.view, entries: &commit.entries };
            let plan = notifying.plan(step, &commit.after, cluster.as_deref(), timestamp(commit.time));
            anyhow::Ok((commit, plan, label))
        });
        let written = async {
            let (commit, plan, label) = prepared.await??;
            self.commit_with(Some(commit), Some(plan), label).await?;
            self.report_trouble(None).await
        };
        let outcome = written.await;
        match outcome {
            Ok(()) => (self.causes, self.edits, self.name) = Default::default(),
            // The log may be what cannot grow.
            Err(_) => self.flush_log().await,
        }
        self.note_failure(outcome)
    }

    pub(in crate::store) async fn commit(&mut self, commit: Option<Commit>, plan: Option<Plan>) -> Result<()> {
        self.commit_with(commit, plan, None).await
    }

    /// What must stand or fall with the history belongs in this transaction.
    async fn commit_with(
        &mut self,
        mut commit: Option<Commit>,
        mut plan: Option<Plan>,
        also: Option<Query>,
    ) -> Result<()> {
        let news = plan.as_mut().filter(|plan| self.notifying.is_changed_by(plan));
        let mut waiting = None;
        if commit.is_some() || news.is_some() {
            let mut transaction = self.connection.begin().await?;
            if let Some(commit) = &mut commit {
                commit.apply(&mut transaction, self.cluster.as_deref(), &self.edits, &self.key).await?;
            }
            if let Some(plan) = news {
                let view = commit.as_ref().map_or_else(|| self.record.head().view.clone(), |it| it.after.view.clone());
                notifying::trace(plan, &mut transaction, &view).await;
                outbox::write(&mut transaction, &self.notifying.log, plan).await?;
                waiting = Some(outbox::count(&mut transaction).await?);
            }
            if let Some(also) = also {
                also.execute(&mut transaction).await?;
            }
            self.finish(transaction).await?;
        }
        if let Some(commit) = commit {
            *self.record.head() = commit.after;
        }
        if let Some(plan) = plan {
            (self.notifying.log, self.notifying.next) = (plan.log.into(), plan.next);
        }
        if let Some(waiting) = waiting {
            self.record.outbox.send_modify(|outbox| (outbox.version, outbox.waiting) = (outbox.version + 1, waiting));
        }
        Ok(())
    }

    /// Over a network, a commit that fails may yet have been made, so the writer then no longer knows the record.
    pub(in crate::store) async fn finish(&mut self, transaction: Transaction) -> Result<()> {
        transaction.commit().await.inspect_err(|error| self.step_down(&unwritten(error)))
    }

    /// With no `note`, takes the cause's acknowledgement back.
    pub async fn acknowledge(
        &mut self,
        cause: &Text,
        by: Option<&str>,
        note: Option<&str>,
        now: Timestamp,
    ) -> Result<(), Refusal> {
        let head = self.record.head().clone();
        let commit = Commit::of_acknowledging(head, cause, by, note, now)?;
        let is_writing = self.is_writing();
        let outcome = match &mut self.seat {
            Some(seat) if !is_writing => seat.ask_writer(cause, by, note).await,
            _ => self.commit(commit, None).await,
        };
        outcome.map_err(|error| Refusal::NotRecorded(plain_cause(&error)))
    }

    /// Notes that the last view still held at `time`, so that a gap after a crash starts there. A failure opens a gap.
    pub async fn mark_alive(&mut self, time: Timestamp) -> Result<()> {
        let time = time.as_millisecond();
        if self.causes > 0 || self.record.head().alive.is_none_or(|alive| time <= alive) {
            return Ok(());
        }
        let marked = self.write_pulse(|extent| extent.alive = Some(time)).await;
        self.note_failure(marked)?;
        self.record.head().alive = Some(time);
        self.flush_log().await;
        Ok(())
    }

    /// Opens a gap from when the record was last complete.
    pub async fn interrupt(&mut self, cause: &str) {
        // A gap that is already open may follow a start, and the database may yet prove to be another cluster's.
        if self.open_gap(cause) {
            let noted = self.write_pulse(|extent| extent.interruption = Some(cause.to_owned())).await;
            noted.inspect_err(|error| tracing::debug!(%error, "cannot note why the record stops")).ok();
        }
        let reported = self.report_trouble(Some(cause)).await;
        self.note_failure(reported).ok();
    }

    async fn report_trouble(&mut self, trouble: Option<&str>) -> Result<()> {
        let Some(seat) = &mut self.seat else { return Ok(()) };
        seat.report(trouble).await
    }

    async fn write_pulse(&mut self, change: impl FnOnce(&mut Extent)) -> Result<()> {
        let mut seal = self.record.seal();
        change(&mut Arc::make_mut(&mut seal).terms.extent);
        let mut transaction = self.connection.begin().await?;
        seal.write_pulse(&mut transaction, &self.key).await?;
        self.finish(transaction).await?;
        self.record.head().seal = seal;
        Ok(())
    }

    /// Returns whether the gap is new. One that is open already names its first two causes.
    fn open_gap(&mut self, cause: &str) -> bool {
        let mut head = self.record.head();
        let Some(alive) = head.alive else { return false };
        match &mut head.open_gap {
            None => head.open_gap = Some(Gap { since: timestamp(alive), until: None, cause: cause.to_owned() }),
            Some(gap) if self.causes == 1 && gap.cause != cause => gap.cause += &format!("; then {cause}"),
            Some(_) => return false,
        }
        self.causes += 1;
        self.causes == 1
    }

    pub(in crate::store) fn note_failure<T>(&mut self, outcome: Result<T>) -> Result<T> {
        outcome.map_err(|error| {
            let cause = unwritten(&error);
            self.open_gap(&cause);
            self.step_down(&cause);
            anyhow!(cause)
        })
    }

    /// Moves the log into the file, so that the next write starts it over. This also syncs it to the disk.
    pub(in crate::store) async fn flush_log(&mut self) {
        let moved = self.connection.pragma("PRAGMA wal_checkpoint(PASSIVE)").await;
        moved.inspect_err(|error| tracing::debug!(%error, "cannot flush the log")).ok();
    }

    /// Makes the database as good as full, or gives it room again.
    #[cfg(test)]
    pub async fn set_full(&mut self, is_full: bool) {
        let limit = if is_full { "PRAGMA max_page_count = 1" } else { "PRAGMA max_page_count = 100000" };
        self.connection.pragma(limit).await.unwrap();
    }

    pub async fn close(mut self) -> Result<()> {
        self.turn.send_replace(None);
        if let Some(seat) = &mut self.seat {
            seat.leave().await;
        }
        self.record.source.close().await;
        self.connection.close().await;
        Ok(())
    }
}

pub fn unwritten(error: &anyhow::Error) -> String {
    format!("the database could not be written ({})", plain_cause(error))
}
