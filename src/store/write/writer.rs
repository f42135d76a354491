//! The one writer of a record. Each commit is one transaction, so the record is whole whenever the process dies.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail};
use jiff::Timestamp;
use tokio::sync::watch;
use tokio::task::spawn_blocking;

use super::commit::Commit;
use super::pruner::{PruneStep, Pruner};
use super::{pruner, resume};
use crate::engine::alerts::{Plan, Step};
use crate::engine::analysis::View;
use crate::engine::history::Gap;
use crate::engine::model::{Text, words};
use crate::engine::settings::{History, Receiver};
use crate::store::audit::AuditWrite;
use crate::store::db::file::{self, Database, DatabaseFile};
use crate::store::db::postgres::{LeaderElector, Postgres, store_digest, take_requests};
use crate::store::db::{Query, Source, Transaction, plain_cause, query};
use crate::store::outbox::{self, Notifier};
use crate::store::read::record::{Head, Record, timestamp};
use crate::store::seal::{Extent, SigningKey};

const STOPPED: &str = "Bayplan was not running";
const HANDED_OVER: &str = "Bayplan was not running, until another replica took over";
const MAX_SIZE_IN_MEMORY: u64 = 256 << 20;

pub struct Writer {
    pub(in crate::store) connection: Source,
    pub(in crate::store) key: SigningKey,
    record: Record,
    /// With SQLite, unless the database is in memory.
    file: Option<DatabaseFile>,
    /// With PostgreSQL.
    pub(in crate::store) elector: Option<LeaderElector>,
    /// Holds the record while this writer is the leader.
    leading: watch::Sender<Option<Record>>,
    pruner: Pruner,
    notifier: Notifier,
    /// The uid of `kube-system`.
    cluster: Option<String>,
    /// The cluster's name, until it is stored in the file.
    label: Option<Text>,
    /// How many causes the open gap names.
    gap_causes: usize,
}

/// The outcome of one round of leader election. `changed` is whether the record has changed.
#[derive(Debug, PartialEq)]
pub enum Leadership {
    Leading {
        /// The acknowledgements that standbys ask for: cause, user and note.
        requests: Vec<(String, Option<String>, Option<String>)>,
    },
    /// The record was read again, and the time since it was last complete is an open gap.
    Acquired,
    Following {
        changed: bool,
    },
}

impl Writer {
    /// With no path, the record is kept in memory. Whatever time has passed since the last run is an open gap.
    pub async fn open(path: Option<&Path>) -> Result<Self> {
        Self::open_with_key(path, None).await
    }

    /// The signing key is by default beside the file, and for a record in memory it is kept nowhere.
    pub async fn open_with_key(path: Option<&Path>, key: Option<&Path>) -> Result<Self> {
        match path {
            Some(path) => Self::open_file(path, key, file::CHECKED_AT_START).await,
            None => {
                let key = key.map_or_else(SigningKey::ephemeral, SigningKey::open)?;
                Self::on_sqlite(Database::in_memory().await?, key).await
            }
        }
    }

    /// A file of more than `checked_at_start` bytes is left to `remaining_check`.
    pub async fn open_file(path: &Path, key: Option<&Path>, checked_at_start: u64) -> Result<Self> {
        let database = Database::open(path, checked_at_start).await?;
        let key = SigningKey::open(key.unwrap_or(&file::default_key(path)?))?;
        Self::on_sqlite(database, key).await.map_err(|error| file::open_error(path, &error))
    }

    /// Writes nothing until `elect` has made it the leader. `url` is where its pages are. A database that does not
    /// answer is no error, and one that refuses the connection is.
    pub async fn open_shared(postgres: &Postgres, name: &Text, url: &str, key: Option<&Path>) -> Result<Self> {
        let usual = file::data_folder().map(|folder| folder.join("postgres.key"));
        let key = key.or(usual.as_deref()).context("there is no home folder for a key; pass --signing-key FILE")?;
        postgres.check_writable().await?;
        let mut writer = Self::new(postgres.reader(name), SigningKey::open(key)?);
        writer.elector = Some(LeaderElector::new(postgres, name, url, &writer.record)?);
        Ok(writer)
    }

    async fn on_sqlite(Database { connection, readers, file }: Database, key: SigningKey) -> Result<Self> {
        let mut writer = Self { connection, file, ..Self::new(readers, key) };
        writer.resume(STOPPED).await?;
        writer.leading.send_replace(Some(writer.record.clone()));
        Ok(writer)
    }

    fn new(readers: Source, key: SigningKey) -> Self {
        Self {
            connection: readers.clone(),
            key,
            record: Record::new(readers, Head::default()),
            file: None,
            elector: None,
            leading: watch::Sender::default(),
            pruner: Pruner::default(),
            notifier: Notifier::default(),
            cluster: None,
            label: None,
            gap_causes: 0,
        }
    }

    /// Reads the record again. `ending` is why it stops where it does.
    async fn resume(&mut self, ending: &str) -> Result<()> {
        let mut transaction = self.connection.begin().await?;
        resume::seal_if_upgraded(&mut transaction, &self.record.source, &self.key).await?;
        for number in self.elector.iter().flat_map(|elector| &elector.delivered).copied().collect::<Vec<_>>() {
            outbox::remove(&mut transaction, number).await?;
        }
        self.notifier.restore(&mut transaction).await?;
        let waiting = outbox::count(&mut transaction).await?;
        transaction.commit().await?;
        self.elector.iter_mut().for_each(|elector| elector.delivered.clear());

        let head = resume::read_checked_head(&mut self.record.source.begin().await?, ending, &self.key).await?;
        self.cluster = self.cluster.take().or_else(|| head.seal.terms.extent.cluster.clone());
        self.gap_causes = head.open_gap.iter().count();
        *self.record.head() = head;
        self.record.outbox.send_modify(|outbox| outbox.waiting = waiting);
        Ok(())
    }

    /// Checks a file that was too large to check at the start, on a connection of its own, and returns its fault.
    pub fn remaining_check(&self) -> impl Future<Output = Option<anyhow::Error>> + use<> {
        let path = self.file.as_ref().filter(|file| !file.is_checked).map(|file| file.path.clone());
        async move { file::find_corruption(&path?).await }
    }

    pub async fn close(mut self) -> Result<()> {
        self.leading.send_replace(None);
        if let Some(elector) = &mut self.elector {
            elector.release().await;
        }
        self.record.source.close().await;
        self.connection.close().await;
        Ok(())
    }

    pub fn record(&self) -> &Record {
        &self.record
    }

    /// What the next commit builds on.
    pub fn head(&self) -> Head {
        self.record.head().clone()
    }

    /// The last view that was recorded, if any, dated when it was last known to hold.
    pub fn restored(&self) -> Option<Arc<View>> {
        let head = self.record.head();
        head.alive.map(|_| head.view.clone())
    }

    pub fn label(&mut self, name: Option<Text>) {
        self.label = name;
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
        if let Some(LeaderElector { postgres, name, .. }) = &self.elector {
            bail!("the name {name:?} in {postgres} belongs to another cluster ({uids}); pass another --cluster-name");
        }
        bail!(
            "the database {} belongs to another cluster ({uids}); pass another --db, or move it away to start a new \
             history",
            self.file.as_ref().map_or(Path::new("in memory"), |file| &file.path).display()
        )
    }

    // Leader election

    /// Whether other processes may write the same record.
    pub fn is_shared(&self) -> bool {
        self.elector.is_some()
    }

    pub fn is_leader(&self) -> bool {
        self.leading.borrow().is_some()
    }

    /// Holds the record only while this process may send what is queued in it.
    pub fn leading(&self) -> watch::Receiver<Option<Record>> {
        self.leading.subscribe()
    }

    /// To be called about once a second. A replica that `has_view` takes over from a leader that has long had none.
    pub async fn elect(&mut self, has_view: bool) -> Result<Leadership> {
        if !self.is_leader() {
            let leadership = self.try_acquire(has_view).await;
            return self.note_failure(leadership);
        }
        let requests = take_requests(&self.connection).await;
        Ok(Leadership::Leading { requests: self.note_failure(requests)? })
    }

    /// Has the leader acknowledge a cause or, with no `note`, take its acknowledgement back.
    pub async fn ask_leader(&mut self, cause: &Text, by: Option<&str>, note: Option<&str>) -> Result<()> {
        self.elector.as_mut().context("the database is closed")?.ask_leader(cause, by, note).await
    }

    async fn try_acquire(&mut self, has_view: bool) -> Result<Leadership> {
        let elector = self.elector.as_mut().context("the database is closed")?;
        let Some(lease) = elector.try_acquire(self.cluster.as_deref(), has_view).await? else {
            let changed = elector.follower.step().await?.is_some_and(|(_, changed)| changed);
            elector.why_not_leading = Some(HANDED_OVER.to_owned());
            return Ok(Leadership::Following { changed });
        };
        let ending = elector.why_not_leading.clone().unwrap_or_else(|| STOPPED.to_owned());
        self.connection = lease.writing;
        self.resume(&ending).await?;
        self.elector.iter_mut().for_each(|elector| elector.why_not_leading = None);
        self.leading.send_replace(Some(self.record.through(lease.sending)));
        Ok(Leadership::Acquired)
    }

    /// With PostgreSQL any failure ends the leadership, and the record is read again before the next write.
    pub(in crate::store) fn step_down(&mut self, cause: &str) {
        let Some(elector) = &mut self.elector else { return };
        elector.why_not_leading.get_or_insert_with(|| cause.to_owned());
        elector.stop_renewing();
        self.leading.send_if_modified(|record| record.take().is_some());
    }

    // Commits

    /// Stores the commit of a view with the notifications that it calls for. A failure opens a gap.
    pub async fn apply(&mut self, commit: Commit) -> Result<()> {
        let (notifier, cluster, is_shared) = (self.notifier.clone(), self.cluster.clone(), self.is_shared());
        let label =
            self.label.as_ref().map(|name| query("INSERT OR REPLACE INTO label VALUES (1, ?)").bind(name.as_str()));
        let prepared = spawn_blocking(move || {
            let also = if is_shared { commit.observed.as_deref().map(store_digest).transpose()? } else { label };
            let step = Step { before: &commit.before.view, view: &commit.after.view, entries: &commit.entries };
            let plan = notifier.plan(step, &commit.after, cluster.as_deref(), timestamp(commit.time));
            anyhow::Ok((commit, plan, also))
        });
        let written = async {
            let (commit, plan, also) = prepared.await??;
            self.store(Some(commit), Some(plan), also).await?;
            self.report_trouble(None).await
        };
        let outcome = written.await;
        match outcome {
            Ok(()) => (self.gap_causes, self.label) = (0, None),
            // The write-ahead log may be what cannot grow.
            Err(_) => self.checkpoint_wal().await,
        }
        self.note_failure(outcome)
    }

    /// Stores all three in one transaction.
    async fn store(&mut self, mut commit: Option<Commit>, mut plan: Option<Plan>, also: Option<Query>) -> Result<()> {
        let changed_plan = plan.as_mut().filter(|plan| self.notifier.is_changed_by(plan));
        let mut waiting = None;
        if commit.is_some() || changed_plan.is_some() {
            let mut transaction = self.connection.begin().await?;
            if let Some(commit) = &mut commit {
                commit.apply(&mut transaction, self.cluster.as_deref(), &self.key).await?;
            }
            if let Some(plan) = changed_plan {
                let view = commit.as_ref().map_or_else(|| self.record.head().view.clone(), |it| it.after.view.clone());
                self.notifier.store(&mut transaction, plan, &view).await?;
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
            self.notifier.adopt(plan);
        }
        if let Some(waiting) = waiting {
            self.record.outbox.send_modify(|outbox| (outbox.version, outbox.waiting) = (outbox.version + 1, waiting));
        }
        Ok(())
    }

    /// Over a network, a commit that fails may yet have been made, so the writer then no longer knows the record.
    async fn finish(&mut self, transaction: Transaction) -> Result<()> {
        transaction.commit().await.inspect_err(|error| self.step_down(&write_failure(error)))
    }

    /// Unlike a view's commit, it queues no notification, and its failure opens no gap.
    pub async fn apply_acknowledgement(&mut self, commit: Commit) -> Result<()> {
        self.store(Some(commit), None, None).await
    }

    /// Returns whether any page may now differ. A failure loses nothing but this batch.
    pub async fn add_audit_write(&mut self, batch: &AuditWrite, now: Timestamp) -> Result<bool> {
        let mut head = self.head();
        let stored = async {
            let mut transaction = self.connection.begin().await?;
            let changed = batch.store(&mut transaction, &mut head, &self.key, now).await?;
            self.finish(transaction).await.map(|()| changed)
        };
        let changed = stored.await.map_err(|error| anyhow!(write_failure(&error)))?;
        *self.record.head() = head;
        Ok(changed)
    }

    /// Does one short piece of pruning, and returns whether there may be more to do at once. Ages are counted back
    /// from `settled`, the latest time that has surely come.
    pub async fn prune(&mut self, limits: &History, now: Timestamp, settled: Timestamp) -> Result<bool> {
        let ceiling = if self.file.is_some() || self.is_shared() { u64::MAX } else { MAX_SIZE_IN_MEMORY };
        let limits = History { max_size: limits.max_size.min(ceiling), ..*limits };
        let head = self.head();
        match self.pruner.step(&self.connection, head, &limits, now, settled.min(now)).await? {
            PruneStep::Idle { warning } => {
                self.record.head().retention_warning = warning;
                return Ok(false);
            }
            PruneStep::Deleted => {}
            PruneStep::Commit(commit) => {
                let summary = commit.entries.first().map(|entry| entry.summary.clone());
                self.store(Some(*commit), None, None).await?;
                summary.inspect(|summary| tracing::info!("{summary}"));
                self.checkpoint_wal().await;
            }
        }
        Ok(true)
    }

    /// The bytes that hold data.
    pub async fn size(&mut self) -> Result<u64> {
        pruner::size(&mut self.connection.begin_reading().await?).await
    }

    // Gaps

    /// Notes that the last view still held at `time`, so that a gap after a crash starts there. A failure opens a gap.
    pub async fn mark_alive(&mut self, time: Timestamp) -> Result<()> {
        let time = time.as_millisecond();
        if self.gap_causes > 0 || self.record.head().alive.is_none_or(|alive| time <= alive) {
            return Ok(());
        }
        let marked = self.write_heartbeat(|extent| extent.alive = Some(time)).await;
        self.note_failure(marked)?;
        self.record.head().alive = Some(time);
        self.checkpoint_wal().await;
        Ok(())
    }

    /// Opens a gap from when the record was last complete.
    pub async fn interrupt(&mut self, cause: &str) {
        // A gap that is already open may follow a start, and the database may yet prove to be another cluster's.
        if self.open_gap(cause) {
            let noted = self.write_heartbeat(|extent| extent.interruption = Some(cause.to_owned())).await;
            noted.inspect_err(|error| tracing::debug!(%error, "cannot note why the record stops")).ok();
        }
        let reported = self.report_trouble(Some(cause)).await;
        self.note_failure(reported).ok();
    }

    async fn report_trouble(&mut self, trouble: Option<&str>) -> Result<()> {
        let Some(elector) = &mut self.elector else { return Ok(()) };
        elector.report(trouble).await
    }

    async fn write_heartbeat(&mut self, change: impl FnOnce(&mut Extent)) -> Result<()> {
        let mut seal = self.record.seal();
        change(&mut Arc::make_mut(&mut seal).terms.extent);
        let mut transaction = self.connection.begin().await?;
        seal.write_heartbeat(&mut transaction, &self.key).await?;
        self.finish(transaction).await?;
        self.record.head().seal = seal;
        Ok(())
    }

    /// Returns whether the gap is new. A gap names only its first two causes.
    fn open_gap(&mut self, cause: &str) -> bool {
        let mut head = self.record.head();
        let Some(alive) = head.alive else { return false };
        match &mut head.open_gap {
            None => head.open_gap = Some(Gap { since: timestamp(alive), until: None, cause: cause.to_owned() }),
            Some(gap) if self.gap_causes == 1 && gap.cause != cause => gap.cause += &format!("; then {cause}"),
            Some(_) => return false,
        }
        self.gap_causes += 1;
        self.gap_causes == 1
    }

    fn note_failure<T>(&mut self, outcome: Result<T>) -> Result<T> {
        outcome.map_err(|error| {
            let cause = write_failure(&error);
            self.open_gap(&cause);
            self.step_down(&cause);
            anyhow!(cause)
        })
    }

    /// Moves SQLite's write-ahead log into the file, so that the next write starts the log over.
    async fn checkpoint_wal(&mut self) {
        let moved = self.connection.pragma("PRAGMA wal_checkpoint(PASSIVE)").await;
        moved.inspect_err(|error| tracing::debug!(%error, "cannot checkpoint the write-ahead log")).ok();
    }

    // Notifications

    /// The views come from a cluster, not from files, so unlisted nodes or pods count as a lost connection.
    pub fn expect_whole_views(&mut self) {
        self.notifier.is_live = true;
    }

    /// When the passing of time alone may next queue a notification.
    pub fn next_notification(&self) -> Option<Timestamp> {
        self.notifier.next()
    }

    /// Queues what is due if the last view still holds.
    pub async fn notify(&mut self, now: Timestamp) -> Result<()> {
        let (head, notifier, cluster) = (self.head(), self.notifier.clone(), self.cluster.clone());
        let plan = spawn_blocking(move || {
            notifier.plan(Step { before: &head.view, view: &head.view, entries: &[] }, &head, cluster.as_deref(), now)
        });
        self.store(None, Some(plan.await?), None).await
    }

    /// Queues what is due while there is no view.
    pub async fn notify_disconnected(&mut self, why: &str, receivers: &[Receiver], now: Timestamp) -> Result<()> {
        let plan = self.notifier.plan_disconnected(why, receivers, self.cluster.as_deref(), now);
        self.store(None, Some(plan), None).await
    }

    pub async fn queue_checkpoint(&mut self, checkpoint: &str, receivers: &[Receiver], now: Timestamp) -> Result<()> {
        let plan = self.notifier.plan_checkpoint(checkpoint, receivers, self.cluster.as_deref(), now);
        self.store(None, Some(plan), None).await
    }

    pub async fn mark_delivered(&mut self, number: i64) -> Result<()> {
        self.elector.iter_mut().for_each(|elector| elector.delivered.push(number));
        let mut transaction = self.connection.begin().await?;
        outbox::remove(&mut transaction, number).await?;
        let waiting = outbox::count(&mut transaction).await?;
        transaction.commit().await?;
        self.elector.iter_mut().for_each(|elector| _ = elector.delivered.pop());
        self.record.outbox.send_if_modified(|outbox| {
            outbox.waiting = waiting;
            false
        });
        Ok(())
    }

    /// Makes the database as good as full, or frees it again.
    #[cfg(test)]
    pub async fn set_full(&mut self, is_full: bool) {
        let limit = if is_full { "PRAGMA max_page_count = 1" } else { "PRAGMA max_page_count = 100000" };
        self.connection.pragma(limit).await.unwrap();
    }
}

fn write_failure(error: &anyhow::Error) -> String {
    format!("the database could not be written ({})", plain_cause(error))
}
