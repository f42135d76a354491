//! The task that writes: it takes the engine's messages in order, and in between it prunes and queues notifications.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use futures::FutureExt;
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep_until};

use super::checkpoints::Checkpoints;
use super::clock::Clock;
use super::published::Published;
use super::queue::{Acknowledging, Delivery, Errand, Message, Observation, Queue};
use crate::engine::alerts::{Acknowledgement, Refusal};
use crate::engine::analysis::View;
use crate::engine::history::Edits;
use crate::engine::settings::Settings;
use crate::store::{Audited, Commit, Record, When, Writer};

/// How often to try a failed write again, and to see whether there is something to prune.
const CHORES: Duration = Duration::from_secs(2);
/// The pause between two pieces of pruning.
const BREATH: Duration = Duration::from_millis(10);

pub struct Recorder {
    pub(super) writer: Writer,
    pub(super) clock: Arc<Clock>,
    pub(super) published: Arc<Published>,
    settings: watch::Receiver<Arc<Settings>>,
    /// Why there is no view.
    pub(super) blind: Option<String>,
    /// When to see again whether time has made a notification due.
    pub(super) review: Option<Instant>,
    /// The latest view of this run, while the source is in contact.
    pub(super) latest: Option<Arc<View>>,
    /// The writes to the cluster since the last view that was recorded.
    pub(super) edits: Edits,
    /// The number of the last view that came.
    number: u64,
    /// While writes fail, when to try again.
    pub(super) retry: Option<Instant>,
    /// Writing on would only spread the damage.
    is_damaged: bool,
    checkpoints: Checkpoints,
    /// How often the engine was asked to go on from the record, and the last that it did.
    pub(super) recalled: u64,
    heeded: u64,
}

impl Recorder {
    pub fn new(
        writer: Writer,
        clock: Arc<Clock>,
        published: Arc<Published>,
        settings: watch::Receiver<Arc<Settings>>,
    ) -> Self {
        Self {
            writer,
            clock,
            published,
            settings,
            blind: None,
            review: None,
            latest: None,
            edits: Edits::default(),
            number: 0,
            retry: None,
            is_damaged: false,
            checkpoints: Checkpoints::default(),
            recalled: 0,
            heeded: 0,
        }
    }

    pub async fn run(
        mut self,
        queue: Arc<Queue>,
        mut errands: mpsc::UnboundedReceiver<Errand>,
        mut deliveries: mpsc::Receiver<Delivery>,
    ) -> Result<()> {
        let (mut check, mut chores) = (pin!(self.writer.remaining_check().fuse()), Instant::now());
        let mut turn = chores;
        loop {
            tokio::select! {
                biased;
                () = sleep_until(turn), if self.writer.is_shared() => turn = self.take_turn(&queue).await?,
                Some(damage) = &mut check => self.stop_writing(&damage).await,
                () = sleep_until(chores) => {
                    let pause = if self.do_chores().await { BREATH } else { CHORES };
                    chores = Instant::now() + pause;
                }
                Some(errand) = errands.recv() => self.run_errand(errand).await,
                message = queue.next() => match message {
                    Message::Stop => {
                        self.checkpoints.log(self.writer.record());
                        return self.writer.close().await;
                    }
                    message => self.take(message).await,
                },
                // Late, so that nothing is sent on a view that a waiting one has overtaken.
                () = sleep_until(self.review.unwrap_or(chores)), if self.review.is_some() => self.notify().await,
                // Until the first view, the database may yet prove to be another cluster's.
                Some((audited, reply)) = deliveries.recv(), if self.number > 0 => {
                    _ = reply.send(self.add_audited(&audited).await);
                }
            }
        }
    }

    pub(super) async fn take(&mut self, message: Message) {
        match message {
            Message::Identified(cluster, reply) => _ = reply.send(self.writer.identify(&cluster)),
            Message::Recalled(number) => self.heeded = number,
            // A view that knows of the record is on its way.
            Message::Seen(Observation { number, .. }) if self.heeded < self.recalled => {
                (self.number, self.blind) = (number, None);
            }
            Message::Seen(Observation { view, number, .. }) if !self.writer.is_leader() => {
                (self.number, self.blind, self.latest) = (number, None, Some(view.clone()));
                self.published.publish(view, number);
            }
            Message::Alive(_) if !self.writer.is_leader() => {}
            Message::Seen(Observation { view, number, when, edits }) => {
                self.edits.append(edits);
                if number > std::mem::replace(&mut self.number, number) + 1 {
                    self.writer.interrupt("the database could not keep up").await;
                }
                self.blind = None;
                let is_first = self.latest.replace(view.clone()).is_none();
                if self.retry.is_none() && !self.is_damaged {
                    self.write(&view, when).await;
                }
                if is_first {
                    self.measure().await;
                }
                self.published.publish(view, number);
            }
            Message::Alive(time) => {
                let started = Instant::now();
                if let Err(error) = self.writer.mark_alive(time).await {
                    self.fail(&error, started);
                }
            }
            Message::Interrupted(cause) => self.interrupt(&cause, cause.clone()).await,
            Message::Lost(cause) => self.interrupt(&format!("Bayplan was out of contact ({cause})"), cause).await,
            Message::Stop => {}
        }
    }

    pub(super) async fn interrupt(&mut self, gap: &str, blind: String) {
        (self.latest, self.blind, self.review) = (None, Some(blind), Some(Instant::now()));
        if self.writer.is_leader() {
            self.writer.interrupt(gap).await;
        }
        self.published.announce();
    }

    async fn run_errand(&mut self, errand: Errand) {
        match errand {
            Errand::Delivered(_) if self.is_damaged => {}
            Errand::Delivered(number) => {
                // It is then sent again after a restart.
                if let Err(error) = self.writer.mark_delivered(number).await {
                    tracing::debug!(%error, "cannot note a delivery");
                }
            }
            Errand::Acknowledge(request, reply) => _ = reply.send(self.acknowledge(request).await),
        }
        self.published.announce();
    }

    async fn acknowledge(&mut self, request: Acknowledging) -> Result<Option<Acknowledgement>, Refusal> {
        if let Some(failure) = self.published.status().write_failure {
            return Err(Refusal::NotRecorded(failure));
        }
        let Acknowledging { cause, by, note } = request;
        self.writer.acknowledge(&cause, by.as_deref(), note.as_deref(), self.clock.now().time).await?;
        self.review = Some(Instant::now());
        Ok(self.writer.record().acknowledgements().get(&cause).cloned())
    }

    async fn add_audited(&mut self, audited: &Audited) -> Result<()> {
        if let Some(failure) = self.published.status().write_failure {
            return Err(anyhow!(failure));
        }
        ensure!(self.writer.is_leader(), "this replica stands by, and another writes the record");
        if self.writer.add_audited(audited, self.clock.now().time).await? {
            self.published.announce();
        }
        Ok(())
    }

    async fn notify(&mut self) {
        let (now, settings) = (self.clock.now().time, self.settings.borrow().clone());
        let outcome = match &self.blind {
            _ if self.is_damaged || !self.writer.is_leader() => return self.review = None,
            Some(why) => self.writer.notify_disconnected(why, &settings.notify, now).await,
            None if self.latest.is_some() && self.retry.is_none() => self.writer.notify(now).await,
            // The next view that is written sets it again.
            None => return self.review = None,
        };
        self.schedule_review();
        if let Err(error) = outcome {
            tracing::debug!(%error, "cannot queue notifications");
            self.published.count(|status| status.write_failures += 1);
            self.review = Some(Instant::now() + CHORES);
        }
    }

    fn schedule_review(&mut self) {
        let now = self.clock.now().time;
        let wait = self.writer.next_notification().map(|next| next.duration_since(now).try_into().unwrap_or_default());
        // With no view, nothing else tells of a receiver that is added to the settings.
        let wait = wait.into_iter().chain(self.blind.as_ref().map(|_| CHORES)).min();
        self.review = wait.map(|wait| Instant::now() + wait);
    }

    async fn write(&mut self, view: &Arc<View>, when: When) {
        let started = Instant::now();
        let (record, seen, edits) = (self.writer.record().clone(), view.clone(), self.edits.clone());
        let outcome = match tokio::task::spawn_blocking(move || Commit::of_view(&record, seen, when, edits)).await {
            Ok(commit) => self.writer.apply(commit).await,
            Err(panic) => {
                self.writer.interrupt("a change could not be recorded").await;
                Err(panic.into())
            }
        };
        if outcome.is_ok() {
            self.edits = Edits::default();
        }
        self.published.count(|status| status.recording_total += started.elapsed());
        match outcome {
            Ok(()) if self.retry.take().is_some() || self.published.status().write_failure.is_some() => {
                tracing::info!("history is being recorded again");
                self.published.report(|status| status.write_failure = None);
            }
            // A view that could not wait for this write was drawn without its history.
            Ok(()) if Arc::ptr_eq(&self.published.view(), view) => self.published.announce(),
            Ok(()) => {}
            Err(error) => self.fail(&error, started),
        }
        self.schedule_review();
    }

    async fn stop_writing(&mut self, damage: &anyhow::Error) {
        tracing::error!("history is not being recorded: {damage:#}");
        self.is_damaged = true;
        self.writer.interrupt("the database was found to be corrupt").await;
        self.published.report(|status| status.write_failure = Some(format!("{damage:#}")));
    }

    pub(super) fn fail(&mut self, error: &anyhow::Error, started: Instant) {
        // A large write that keeps failing should not take the processor from the live view.
        self.retry = Some(Instant::now() + (started.elapsed() * 3).min(5 * CHORES));
        if self.published.status().write_failure.is_none() {
            let advice = if self.writer.is_shared() { "" } else { "free some space, and " };
            tracing::error!("history is not being recorded: {error:#}; {advice}it resumes by itself");
        }
        self.published.count(|status| status.write_failures += 1);
        self.published.report(|status| status.write_failure = Some(format!("{error:#}")));
    }

    /// Returns whether there is more to do at once. Nothing is written before the cluster has been seen, and so known.
    pub(super) async fn do_chores(&mut self) -> bool {
        if !self.writer.is_leader() {
            return false;
        }
        self.measure().await;
        let Some(latest) = self.latest.clone().filter(|_| !self.is_damaged) else { return false };
        if self.retry.is_some_and(|retry| retry <= Instant::now()) {
            self.write(&latest, self.clock.now()).await;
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

    async fn measure(&mut self) {
        if let Ok(size) = self.writer.size().await {
            self.published.count(|status| status.database_bytes = size);
        }
    }
}
