//! The task that owns the cluster's state: it applies changes, and analyses them in batches while the state is whole.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use jiff::{SignedDuration, Timestamp};
use rustc_hash::FxHashSet;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinError;
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::CancellationToken;

use super::clock::Clock;
use super::pace::Pace;
use super::published::Published;
use super::queue::{Message, Observation, Queue};
use super::turns;
use crate::engine::analysis::View;
use crate::engine::history::{self, Edit, Edits};
use crate::engine::model::{Change, Cluster, Key, Kind, Object, Text, kind_info, words};
use crate::engine::settings::Settings;
use crate::source::live::Event;
use crate::store::When;

/// A view is published once it is in the database, so that its history is there too; or after this long, if sooner.
const RECORDING_TIME: Duration = Duration::from_millis(300);
const FIRST_RECORDING_TIME: Duration = Duration::from_secs(2);
/// A watch that was heard from this lately is taken to be sound at shutdown.
const FRESH: SignedDuration = SignedDuration::from_secs(6);
/// How long to wait after an analysis that failed.
const RETRY: Duration = Duration::from_secs(2);

pub type Analyze = fn(&Cluster, &Arc<Settings>, Option<&View>, Timestamp) -> View;

pub struct Start {
    pub cluster: Cluster,
    pub previous: Option<Arc<View>>,
    /// The moment at which a snapshot was taken, and so is judged.
    pub frozen: Option<Timestamp>,
    pub analyze: Analyze,
}

pub struct Engine {
    cluster: Cluster,
    settings: watch::Receiver<Arc<Settings>>,
    previous: Option<Arc<View>>,
    frozen: Option<Timestamp>,
    analyze: Analyze,
    clock: Arc<Clock>,
    published: Arc<Published>,
    queue: Arc<Queue>,
    pace: Pace,
    evaluations: u64,
    is_synced: bool,
    is_lost: bool,
    /// When the source was last heard from, as the record counts time.
    contact: Timestamp,
    /// Since when there has been something to analyse.
    changed: Option<Instant>,
    node_changed: Option<Instant>,
    /// While analyses fail, when to try again.
    retry: Option<Instant>,
    /// The objects in this batch of which history should have every version.
    touched: FxHashSet<Key>,
    edits: Edits,
}

impl Engine {
    pub fn new(
        Start { cluster, previous, frozen, analyze }: Start,
        settings: watch::Receiver<Arc<Settings>>,
        clock: Arc<Clock>,
        published: Arc<Published>,
        queue: Arc<Queue>,
    ) -> Self {
        Self {
            cluster,
            settings,
            previous,
            frozen,
            analyze,
            contact: clock.now().time,
            clock,
            published,
            queue,
            pace: Pace::new(Instant::now()),
            evaluations: 0,
            is_synced: false,
            is_lost: false,
            changed: Some(Instant::now()),
            node_changed: None,
            retry: None,
            touched: FxHashSet::default(),
            edits: Edits::default(),
        }
    }

    pub async fn run(mut self, mut events: mpsc::Receiver<Event>, shutdown: CancellationToken) -> Result<()> {
        loop {
            let due = self.due();
            tokio::select! {
                            biased;
                            () = shutdown.cancelled() => break,
                            (number, view) = self.queue.recollection() => {
                                // The record leaves some workloads out and keeps others, so none of its results can be reused.
            self.previous = view.map(|view| Arc::new(history::as_restored(&view))).or(self.previous.take());
                                self.mark_changed();
                                self.queue.push(Message::Recalled(number));
                            }
                            () = sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => self.evaluate().await,
                            Ok(()) = self.settings.changed() => self.mark_changed(),
                            event = events.recv() => self.take(event.context("the source has stopped")?).await?,
                        }
        }
        self.flush().await;
        let now = self.now().time;
        if self.is_synced && self.changed.is_none() && now.duration_since(self.contact) < FRESH {
            self.queue.push(Message::Alive(now));
        }
        Ok(())
    }

    /// Time alone raises nothing while the state is stale.
    fn due(&self) -> Option<Instant> {
        let review = || {
            let review = self.previous.as_ref()?.next_review.filter(|_| self.frozen.is_none())?;
            let wait = Duration::try_from(review.duration_since(self.clock.system_time())).unwrap_or_default();
            Some(if wait.is_zero() { self.pace.rested() } else { self.pace.due(Instant::now().checked_add(wait)?) })
        };
        let of_change = self.changed.map(|changed| self.pace.due(changed));
        let of_node = self.node_changed.map(|changed| self.pace.due_promptly(changed));
        self.retry.or(of_change.into_iter().chain(of_node).min()).or_else(review).filter(|_| self.is_synced)
    }

    fn mark_changed(&mut self) {
        self.changed.get_or_insert_with(Instant::now);
    }

    async fn take(&mut self, event: Event) -> Result<()> {
        match event {
            Event::Identified(cluster) => {
                self.queue.identify(cluster.clone()).await?;
                self.published.report(|status| status.uid = Some(cluster));
            }
            Event::Changes(changes) => self.apply_all(changes.into_iter().map(|change| (change, None))).await,
            Event::Versioned(changes) => self.apply_all(changes.into_iter()).await,
            Event::Listing(progress) => {
                self.flush().await;
                self.is_synced = false;
                self.published.report(|status| {
                    status.listing = Some(progress);
                    status.disconnect_cause.take_if(|_| !status.ready);
                });
            }
            Event::Synced => {
                self.is_synced = true;
                self.hear(self.clock.system_time());
                if std::mem::take(&mut self.is_lost) {
                    self.mark_changed();
                }
                self.flush().await;
                self.published.report(|status| status.listing = None);
            }
            Event::Contact(time) => {
                self.hear(time);
                if self.is_synced && self.changed.is_none() {
                    self.queue.push(Message::Alive(self.contact));
                }
            }
            Event::Lost(cause) => {
                self.flush().await;
                (self.is_synced, self.is_lost) = (false, true);
                self.queue.push(Message::Lost(cause.clone()));
                self.published.disconnect(cause, self.evaluations);
            }
        }
        Ok(())
    }

    /// The time for the record. What it skips in following a jump of the clock is a gap.
    fn now(&mut self) -> When {
        let now = self.clock.now();
        if self.clock.take_jump() {
            self.queue.push(Message::Interrupted("the clock was set to another time".to_owned()));
            self.mark_changed();
        }
        now
    }

    /// `time` is by the system's clock.
    fn hear(&mut self, time: Timestamp) {
        let now = self.now();
        let age = now.system_time.duration_since(time).max(SignedDuration::ZERO);
        self.contact = now.time.checked_sub(age).unwrap_or(self.contact);
        self.published.count(|status| status.last_contact = Some(time));
    }

    async fn apply_all(&mut self, changes: impl ExactSizeIterator<Item = (Change, Option<Text>)>) {
        let count = changes.len() as u64;
        for (change, version) in changes {
            self.apply(change, version).await;
        }
        if self.is_synced && self.changed.is_some() {
            self.contact = self.now().time;
        }
        self.published.count(|status| status.events += count);
    }

    async fn apply(&mut self, change: Change, version: Option<Text>) {
        if self.is_synced && self.would_hide_a_version(&change) && self.pace.has_spare(Instant::now()) {
            self.flush().await;
        }
        if let Change::Apply(key, new) = &change {
            self.edits.note(key, || self.cluster.get(key), new, Edit { version, is_alone: self.is_synced });
        }
        let key = match &change {
            Change::Apply(key, _) | Change::Delete(key) if self.is_synced && is_edited_by_people(key) => {
                Some(key.clone())
            }
            _ => None,
        };
        if self.cluster.apply(change) {
            if key.as_ref().is_some_and(|key| key.is(Kind::Node)) {
                self.node_changed.get_or_insert_with(Instant::now);
            }
            self.touched.extend(key);
            self.mark_changed();
        }
    }

    /// A label that is set and reset within one batch would otherwise leave no trace.
    fn would_hide_a_version(&self, change: &Change) -> bool {
        match change {
            Change::Delete(key) => self.touched.contains(key),
            Change::Apply(key, new) if self.touched.contains(key) => match (self.cluster.get(key), new) {
                (Some(Object::Controller(old)), Object::Controller(new)) => old.template != new.template,
                (old, new) => old != Some(new),
            },
            _ => false,
        }
    }

    async fn flush(&mut self) {
        if self.is_synced && self.changed.is_some() && self.retry.is_none() {
            self.evaluate().await;
        }
    }

    async fn evaluate(&mut self) {
        let _turn = turns::ANALYSES.acquire().await;
        let (started, now) = (Instant::now(), self.now());
        let (cluster, settings) = (self.cluster.clone(), self.settings.borrow_and_update().clone());
        let (analyze, previous, time) = (self.analyze, self.previous.clone(), self.frozen.unwrap_or(now.system_time));
        let analysis = tokio::task::spawn_blocking(move || analyze(&cluster, &settings, previous.as_deref(), time));
        let view = match analysis.await {
            Ok(view) => Arc::new(view),
            Err(panic) => return self.fail(&panic, started.elapsed()),
        };
        let cost = started.elapsed();
        self.pace.spend(cost, Instant::now());
        (self.previous, self.changed, self.node_changed, self.retry) = (Some(view.clone()), None, None, None);
        self.touched.clear();
        self.evaluations += 1;
        self.published.count(|status| {
            status.evaluations += 1;
            status.evaluation_total += cost;
            status.last_evaluation = cost;
        });

        let (published, number) = (self.published.clone(), self.evaluations);
        let when = When { contact: self.contact.min(now.time), ..now };
        let edits = std::mem::take(&mut self.edits);
        self.queue.push(Message::Seen(Observation { view: view.clone(), number, when, edits }));
        tokio::spawn(async move {
            sleep(if number == 1 { FIRST_RECORDING_TIME } else { RECORDING_TIME }).await;
            published.publish(view, number);
        });
    }

    /// The last view stands, marked as stale, and the next analysis reuses none of its working.
    fn fail(&mut self, panic: &JoinError, cost: Duration) {
        self.mark_changed();
        if self.retry.replace(Instant::now() + RETRY.max(cost * 4)).is_none() {
            tracing::error!("the analysis failed: {}", words::one_line(&panic.to_string(), 500));
            self.previous = self.previous.take().map(|view| Arc::new(history::as_restored(&view)));
            self.queue.push(Message::Interrupted("Bayplan's analysis failed".to_owned()));
        }
        let cause = "the analysis failed, by a fault in Bayplan; it keeps trying, and its log says more";
        self.published.disconnect(cause.to_owned(), self.evaluations);
    }
}

fn is_edited_by_people(key: &Key) -> bool {
    kind_info(&key.kind).is_none_or(|info| !info.churning)
}
