//! The task that writes. It records the analyzer's views in order, and in between it prunes, queues notifications and,
//! with PostgreSQL, takes part in the election of the one replica that writes.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use futures::FutureExt;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::{Instant, sleep_until};

use super::audit::AuditRequest;
use super::checkpoints::Checkpoints;
use super::clock::{Clock, When};
use super::commits;
use super::publish::Published;
use super::queue::{Message, Observation, Queue};
use crate::engine::alerts::{Acknowledgement, Refusal};
use crate::engine::analysis::View;
use crate::engine::history::Edits;
use crate::engine::model::Text;
use crate::engine::settings::Settings;
use crate::notify::Peer;
use crate::store::{AuditWrite, Leadership, Record, Writer, plain_cause};

/// How often to retry a failed write, and to see whether there is something to prune.
const MAINTENANCE_INTERVAL: Duration = Duration::from_secs(2);
const PRUNE_STEP_INTERVAL: Duration = Duration::from_millis(10);
const ELECTION_INTERVAL: Duration = Duration::from_secs(1);

/// What the recorder does for others than the analyzer.
pub enum Command {
    RemoveFromOutbox(i64),
    Acknowledge {
        cause: Text,
        by: Option<String>,
        /// `None` withdraws the acknowledgement.
        note: Option<String>,
        reply: oneshot::Sender<Result<Option<Acknowledgement>, Refusal>>,
    },
}

pub struct Recorder {
    pub(super) writer: Writer,
    clock: Arc<Clock>,
    published: Arc<Published>,
    peer: Peer,
    settings: watch::Receiver<Arc<Settings>>,
    connection: Connection,
    /// Until the first view, the database may yet prove to be another cluster's.
    has_seen_cluster: bool,
    /// The writes to the cluster since the last view that was recorded.
    edits: Edits,
    /// When to see again whether time has made a notification due.
    notify_at: Option<Instant>,
    write_failure: Option<String>,
    /// While writes fail, when to try again.
    retry: Option<Instant>,
    /// Writing on would only spread the damage.
    is_damaged: bool,
    is_standby: bool,
    checkpoints: Checkpoints,
    /// Views are skipped until the analyzer has answered the last request to resume from the record.
    resumes_requested: u64,
    resumes_done: u64,
}

enum Connection {
    AwaitingView,
    Connected(Arc<View>),
    Disconnected { cause: String },
}

impl Recorder {
    pub fn new(
        writer: Writer,
        clock: Arc<Clock>,
        published: Arc<Published>,
        peer: Peer,
        settings: watch::Receiver<Arc<Settings>>,
    ) -> Self {
        Self {
            writer,
            clock,
            published,
            peer,
            settings,
            connection: Connection::AwaitingView,
            has_seen_cluster: false,
            edits: Edits::default(),
            notify_at: None,
            write_failure: None,
            retry: None,
            is_damaged: false,
            is_standby: false,
            checkpoints: Checkpoints::default(),
            resumes_requested: 0,
            resumes_done: 0,
        }
    }

    pub async fn run(
        mut self,
        queue: Arc<Queue>,
        mut commands: mpsc::UnboundedReceiver<Command>,
        mut audit_requests: mpsc::Receiver<AuditRequest>,
    ) -> Result<()> {
        let mut integrity_check = pin!(self.writer.remaining_check().fuse());
        let (mut maintenance, mut election) = (Instant::now(), Instant::now());
        loop {
            tokio::select! {
                biased;
                () = sleep_until(election), if self.writer.is_shared() => election = self.elect(&queue).await?,
                Some(damage) = &mut integrity_check => self.stop_writing(&damage).await,
                () = sleep_until(maintenance) => {
                    let pause = if self.maintain().await { PRUNE_STEP_INTERVAL } else { MAINTENANCE_INTERVAL };
                    maintenance = Instant::now() + pause;
                }
                Some(command) = commands.recv() => self.execute(command).await,
                message = queue.next() => match message {
                    Message::Stop => {
                        self.checkpoints.log(self.writer.record());
                        return self.writer.close().await;
                    }
                    message => self.handle(message).await,
                },
                // After the queue, so that nothing is sent about a view that a waiting view has overtaken.
                () = sleep_until(self.notify_at.unwrap_or(maintenance)), if self.notify_at.is_some() => self.notify().await,
                Some((write, reply)) = audit_requests.recv(), if self.has_seen_cluster => {
                    _ = reply.send(self.add_audit_write(&write).await);
                }
            }
        }
    }

    pub(super) async fn handle(&mut self, message: Message) {
        match message {
            Message::Identified(uid, reply) => _ = reply.send(self.writer.identify(&uid)),
            Message::Resumed(number) => self.resumes_done = number,
            Message::Seen(observation) => self.record(observation).await,
            Message::Alive(time) if self.writer.is_leader() => {
                let started = Instant::now();
                if let Err(error) = self.writer.mark_alive(time).await {
                    self.fail(&error, started);
                }
            }
            Message::Interrupted(cause) => self.interrupt(&cause, cause.clone()).await,
            Message::Lost(cause) => self.interrupt(&format!("Bayplan was out of contact ({cause})"), cause).await,
            Message::Alive(_) | Message::Stop => {}
        }
    }

    async fn record(&mut self, Observation { view, when, edits, gap, recorded }: Observation) {
        self.has_seen_cluster = true;
        if self.resumes_done < self.resumes_requested {
            self.connection = Connection::AwaitingView;
            return;
        }
        let earlier = std::mem::replace(&mut self.connection, Connection::Connected(view.clone()));
        if !self.writer.is_leader() {
            return;
        }
        self.edits.append(edits);
        if let Some(cause) = gap {
            self.writer.interrupt(cause).await;
        }
        if self.retry.is_none() && !self.is_damaged {
            self.write(view, when).await;
        }
        if !matches!(earlier, Connection::Connected(_)) {
            self.measure_size().await;
        }
        // A view that could not wait for this write was drawn without its history.
        if recorded.send(()).is_err() {
            self.published.announce();
        }
    }

    async fn write(&mut self, view: Arc<View>, when: When) {
        let (started, head, edits) = (Instant::now(), self.writer.head(), self.edits.clone());
        let outcome = match tokio::task::spawn_blocking(move || commits::of_view(head, view, when, edits)).await {
            Ok(commit) => self.writer.apply(commit).await,
            Err(panic) => {
                self.writer.interrupt("a change could not be recorded").await;
                Err(panic.into())
            }
        };
        self.published.count(|status| status.recording_total += started.elapsed());
        match outcome {
            Ok(()) => {
                if self.write_failure.is_some() {
                    tracing::info!("history is being recorded again");
                    self.set_write_failure(None);
                }
                (self.edits, self.retry) = Default::default();
            }
            Err(error) => self.fail(&error, started),
        }
        self.schedule_notify();
    }

    async fn interrupt(&mut self, gap: &str, cause: String) {
        (self.connection, self.notify_at) = (Connection::Disconnected { cause }, Some(Instant::now()));
        if self.writer.is_leader() {
            self.writer.interrupt(gap).await;
        }
        self.published.announce();
    }

    async fn execute(&mut self, command: Command) {
        match command {
            Command::RemoveFromOutbox(_) if self.is_damaged => {}
            Command::RemoveFromOutbox(number) => {
                // The message is then sent again after a restart.
                if let Err(error) = self.writer.mark_delivered(number).await {
                    tracing::debug!(%error, "cannot note a delivery");
                }
            }
            Command::Acknowledge { reply, .. } if reply.is_closed() => return,
            Command::Acknowledge { cause, by, note, reply } => {
                _ = reply.send(self.acknowledge(&cause, by.as_deref(), note.as_deref()).await);
            }
        }
        self.published.announce();
    }

    async fn acknowledge(
        &mut self,
        cause: &Text,
        by: Option<&str>,
        note: Option<&str>,
    ) -> Result<Option<Acknowledgement>, Refusal> {
        if let Some(failure) = &self.write_failure {
            return Err(Refusal::NotRecorded(failure.clone()));
        }
        self.write_acknowledgement(cause, by, note).await?;
        self.notify_at = Some(Instant::now());
        Ok(self.writer.record().acknowledgements().get(cause).cloned())
    }

    async fn write_acknowledgement(
        &mut self,
        cause: &Text,
        by: Option<&str>,
        note: Option<&str>,
    ) -> Result<(), Refusal> {
        let outcome = match commits::of_acknowledgement(self.writer.head(), cause, by, note, self.clock.now().time)? {
            _ if !self.writer.is_leader() => self.writer.ask_leader(cause, by, note).await,
            Some(commit) => self.writer.apply_acknowledgement(commit).await,
            None => Ok(()),
        };
        outcome.map_err(|error| Refusal::NotRecorded(plain_cause(&error)))
    }

    async fn add_audit_write(&mut self, write: &AuditWrite) -> Result<()> {
        if let Some(failure) = &self.write_failure {
            bail!("{failure}");
        }
        ensure!(self.writer.is_leader(), "this replica stands by, and another writes the record");
        if self.writer.add_audit_write(write, self.clock.now().time).await? {
            self.published.announce();
        }
        Ok(())
    }

    async fn notify(&mut self) {
        let (now, settings) = (self.clock.now().time, self.settings.borrow().clone());
        let outcome = match &self.connection {
            _ if self.is_damaged || !self.writer.is_leader() => return self.notify_at = None,
            Connection::Disconnected { cause } => self.writer.notify_disconnected(cause, &settings.notify, now).await,
            Connection::Connected(_) if self.retry.is_none() => self.writer.notify(now).await,
            // The next view that is written sets it again.
            _ => return self.notify_at = None,
        };
        self.schedule_notify();
        if let Err(error) = outcome {
            tracing::debug!(%error, "cannot queue notifications");
            self.published.count(|status| status.write_failures += 1);
            self.notify_at = Some(Instant::now() + MAINTENANCE_INTERVAL);
        }
    }

    fn schedule_notify(&mut self) {
        let now = self.clock.now().time;
        let wait = self.writer.next_notification().map(|next| next.duration_since(now).try_into().unwrap_or_default());
        // With no views coming, nothing else tells of a receiver that is added to the settings.
        let poll = matches!(self.connection, Connection::Disconnected { .. }).then_some(MAINTENANCE_INTERVAL);
        self.notify_at = wait.into_iter().chain(poll).min().map(|wait| Instant::now() + wait);
    }

    async fn stop_writing(&mut self, damage: &anyhow::Error) {
        tracing::error!("history is not being recorded: {damage:#}");
        self.is_damaged = true;
        self.writer.interrupt("the database was found to be corrupt").await;
        self.set_write_failure(Some(format!("{damage:#}")));
    }

    fn fail(&mut self, error: &anyhow::Error, started: Instant) {
        // A large write that keeps failing should not take the processor from the live view.
        self.retry = Some(Instant::now() + (started.elapsed() * 3).min(5 * MAINTENANCE_INTERVAL));
        if self.write_failure.is_none() {
            let advice = if self.writer.is_shared() { "" } else { "free some space, and " };
            tracing::error!("history is not being recorded: {error:#}; {advice}it resumes by itself");
        }
        self.published.count(|status| status.write_failures += 1);
        self.set_write_failure(Some(format!("{error:#}")));
    }

    fn set_write_failure(&mut self, failure: Option<String>) {
        self.peer.update(|context| context.cannot_record = failure.is_some());
        self.published.report(|status| status.write_failure.clone_from(&failure));
        self.write_failure = failure;
    }

    /// Returns whether there is more to do at once.
    pub(super) async fn maintain(&mut self) -> bool {
        if !self.writer.is_leader() {
            return false;
        }
        self.measure_size().await;
        let latest = match &self.connection {
            Connection::Connected(view) if !self.is_damaged => view.clone(),
            _ => return false,
        };
        if self.retry.is_some_and(|retry| retry <= Instant::now()) {
            self.write(latest.clone(), self.clock.now()).await;
        }
        if self.retry.is_none() {
            self.checkpoints.send_if_due(&mut self.writer, &latest.settings.notify, self.clock.now().time).await;
        }
        let shown = |record: &Record| (record.earliest(), record.retention_warning());
        let before = shown(self.writer.record());
        let pruned = self.writer.prune(&latest.settings.history, self.clock.now().time, self.clock.settled()).await;
        if shown(self.writer.record()) != before {
            self.published.announce();
        }
        pruned.unwrap_or_else(|error| {
            if self.retry.is_none() {
                tracing::warn!("cannot prune history: {error:#}");
                self.published.count(|status| status.write_failures += 1);
            }
            false
        })
    }

    async fn measure_size(&mut self) {
        if let Ok(size) = self.writer.size().await {
            self.published.count(|status| status.database_bytes = size);
        }
    }

    /// Returns when to do so again. Fails if the record proves to be another cluster's.
    async fn elect(&mut self, queue: &Queue) -> Result<Instant> {
        if let Some(retry) = self.retry.filter(|retry| *retry > Instant::now()) {
            return Ok(retry);
        }
        let (had_record, has_view) =
            (self.writer.restored().is_some(), matches!(self.connection, Connection::Connected(_)));
        let leadership = self.writer.elect(has_view).await;
        self.writer.check_identity()?;
        match leadership {
            Ok(Leadership::Leading { requests }) if requests.is_empty() => {}
            Ok(Leadership::Leading { requests }) => {
                for (cause, by, note) in requests {
                    // The standby that asked sees from the record whether it was done.
                    self.write_acknowledgement(&cause.as_str().into(), by.as_deref(), note.as_deref()).await.ok();
                }
                self.notify_at = Some(Instant::now());
                self.published.announce();
            }
            Ok(Leadership::Acquired) => {
                tracing::info!("this replica now writes the record");
                (self.edits, self.retry, self.is_standby) = Default::default();
                self.published.report(|status| status.stands_by = false);
                self.resume_from_record(queue);
                if let Connection::Disconnected { cause } = &self.connection {
                    let cause = cause.clone();
                    self.set_write_failure(None);
                    self.interrupt(&cause, cause.clone()).await;
                }
            }
            Ok(Leadership::Following { changed }) => {
                if !std::mem::replace(&mut self.is_standby, true) {
                    tracing::info!("another replica writes the record; this one stands by");
                }
                self.retry = None;
                self.set_write_failure(None);
                self.published.report(|status| (status.stands_by, status.receivers) = (true, Vec::new()));
                if !had_record && self.writer.restored().is_some() {
                    self.resume_from_record(queue);
                }
                if changed {
                    self.published.announce();
                }
            }
            Err(error) => self.fail(&error, Instant::now()),
        }
        Ok(Instant::now() + ELECTION_INTERVAL)
    }

    fn resume_from_record(&mut self, queue: &Queue) {
        let restored = self.writer.restored();
        restored.iter().for_each(|view| self.clock.go_on_from(view.time));
        if matches!(self.connection, Connection::Connected(_)) {
            self.connection = Connection::AwaitingView;
        }
        self.resumes_requested += 1;
        queue.request_resume(self.resumes_requested, restored);
    }
}
