//! The task that owns the cluster's state. It applies changes as they arrive and takes snapshots of the state, which
//! are analyzed in order on another thread, so a slow analysis never holds up the source.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::future::OptionFuture;
use jiff::{SignedDuration, Timestamp};
use rustc_hash::FxHashSet;
use tokio::sync::{mpsc, watch};
use tokio::task::{JoinError, JoinHandle, spawn_blocking};
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use super::clock::Clock;
use super::publish::{MAX_LAG, Publisher};
use super::queue::{Message, Observation, Queue};
use super::throttle::{self, Throttle};
use crate::engine::analysis::View;
use crate::engine::history::{self, Edit, Edits};
use crate::engine::model::{Change, Cluster, Key, Kind, Object, Text, kind_info, words};
use crate::engine::settings::Settings;
use crate::service::cluster::When;
use crate::source::live::Event;

/// A watch that was heard from this recently is taken to be healthy at shutdown.
const RECENT_CONTACT: SignedDuration = SignedDuration::from_secs(6);
const RETRY_INTERVAL: Duration = Duration::from_secs(2);
/// While an analysis runs, an edit gets a snapshot of its own after this long, so that later changes do not redate it.
const MAX_EDIT_WAIT: Duration = Duration::from_secs(1);

/// Edits skip the pause between analyses, and so do changes of these kinds: they decide where other pods may go, and are seldom many.
const AWAITED: [Kind; 2] = [Kind::ResourceClaim, Kind::ResourceSlice];

pub type Analyze = fn(&Cluster, &Arc<Settings>, Option<&View>, Timestamp) -> View;

pub struct Start {
    pub cluster: Cluster,
    pub previous: Option<Arc<View>>,
    /// For saved files: the time at which they were taken, and so are analyzed.
    pub frozen: Option<Timestamp>,
    pub analyze: Analyze,
}

pub struct Analyzer {
    state: Start,
    settings: watch::Receiver<Arc<Settings>>,
    clock: Arc<Clock>,
    publisher: Publisher,
    queue: Arc<Queue>,
    throttle: Throttle,
    is_synced: bool,
    /// Nothing has been known of the cluster since the start or an outage, so history has a gap already.
    is_in_gap: bool,
    /// When the source was last heard from, as the record counts time.
    contact: Timestamp,
    batch: Option<Batch>,
    /// The writes to the cluster since the last snapshot.
    edits: Edits,
    waiting: VecDeque<Job>,
    running: Option<(Snapshot, JoinHandle<(View, Duration)>)>,
    /// While analyses fail, when to try again.
    retry: Option<Instant>,
}

/// The changes since the last snapshot.
struct Batch {
    first_change: Instant,
    last_change: (Instant, When),
    first_edit: Option<Instant>,
    /// The first change that someone may be waiting to see.
    first_awaited: Option<Instant>,
    /// The objects of which history should have every version.
    touched: FxHashSet<Key>,
}

struct Snapshot {
    cluster: Cluster,
    settings: Arc<Settings>,
    first_change: Instant,
    /// When its last change arrived.
    when: When,
    /// Its changes arrived too far apart for `when` to date them all.
    spans_gap: bool,
    edits: Edits,
    /// How often the connection had been lost by then.
    outages: u64,
}

/// Messages for the recorder wait behind the snapshots that came before them.
enum Job {
    Analyze(Box<Snapshot>),
    Forward(Message),
    Resume { number: u64, from: Option<Arc<View>> },
}

impl Analyzer {
    pub fn new(
        state: Start,
        settings: watch::Receiver<Arc<Settings>>,
        clock: Arc<Clock>,
        publisher: Publisher,
        queue: Arc<Queue>,
    ) -> Self {
        Self {
            state,
            settings,
            contact: clock.now().time,
            clock,
            publisher,
            queue,
            throttle: Throttle::new(Instant::now()),
            is_synced: false,
            is_in_gap: true,
            batch: None,
            edits: Edits::default(),
            waiting: VecDeque::new(),
            running: None,
            retry: None,
        }
    }

    pub async fn run(mut self, mut events: mpsc::Receiver<Event>, shutdown: CancellationToken) -> Result<()> {
        loop {
            self.start_next_job();
            let (due, oldest_change) = (self.snapshot_due(), self.oldest_change());
            let running = OptionFuture::from(self.running.as_mut().map(|(_, task)| task));
            tokio::select! {
                biased;
                () = shutdown.cancelled() => break,
                (number, from) = self.queue.resume_request() => {
                    from.iter().for_each(|view| self.publisher.restore(view.clone()));
                    self.waiting.push_back(Job::Resume { number, from });
                    self.mark_changed();
                }
                Some(outcome) = running => self.finish(outcome),
                () = self.publisher.step(oldest_change) => {}
                () = sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => self.take_due_snapshot(),
                Ok(()) = self.settings.changed() => { self.mark_changed(); }
                event = events.recv() => self.handle(event.context("the source has stopped")?).await?,
            }
        }
        self.flush();
        self.start_next_job();
        while let Some((_, task)) = &mut self.running {
            let outcome = task.await;
            self.finish(outcome);
            self.start_next_job();
        }
        let now = self.now().time;
        if self.is_synced && self.batch.is_none() && now.duration_since(self.contact) < RECENT_CONTACT {
            self.queue.push(Message::Alive(now));
        }
        Ok(())
    }

    async fn handle(&mut self, event: Event) -> Result<()> {
        match event {
            Event::Identified(uid) => {
                self.queue.identify(uid.clone()).await?;
                self.publisher.identify(uid);
            }
            Event::Changes(changes) => self.apply_all(changes.into_iter().map(|change| (change, None))),
            Event::Versioned(changes) => self.apply_all(changes.into_iter()),
            Event::Listing(progress) => {
                self.flush();
                self.is_synced = false;
                self.mark_changed();
                self.publisher.set_listing(Some(progress));
            }
            Event::Synced => {
                self.is_synced = true;
                self.note_contact(self.clock.system_time());
                if std::mem::take(&mut self.is_in_gap) {
                    self.batch = None;
                }
                self.mark_changed();
                self.flush();
                self.publisher.set_listing(None);
            }
            Event::Contact(time) => {
                self.note_contact(time);
                if self.is_synced && self.batch.is_none() {
                    self.waiting.push_back(Job::Forward(Message::Alive(self.contact)));
                }
            }
            Event::Lost(cause) => {
                self.flush();
                (self.is_synced, self.is_in_gap) = (false, true);
                self.waiting.push_back(Job::Forward(Message::Lost(cause.clone())));
                self.publisher.disconnect(cause);
            }
        }
        Ok(())
    }

    /// The time for the record. What it skips in following a jump of the clock is a gap.
    fn now(&mut self) -> When {
        let now = self.clock.now();
        if self.clock.take_jump() {
            self.waiting.push_back(Job::Forward(Message::Interrupted("the clock was set to another time".to_owned())));
            self.mark_changed_at(now);
        }
        now
    }

    /// `time` is by the system's clock.
    fn note_contact(&mut self, time: Timestamp) {
        let now = self.now();
        let age = now.system_time.duration_since(time).max(SignedDuration::ZERO);
        self.contact = now.time.checked_sub(age).unwrap_or(self.contact);
        self.publisher.status.count(|status| status.last_contact = Some(time));
    }

    fn mark_changed(&mut self) -> &mut Batch {
        let now = self.now();
        self.mark_changed_at(now)
    }

    fn mark_changed_at(&mut self, when: When) -> &mut Batch {
        let (now, (first_edit, first_awaited, touched)) = (Instant::now(), Default::default());
        let new = Batch { first_change: now, last_change: (now, when), first_edit, first_awaited, touched };
        let batch = self.batch.get_or_insert(new);
        batch.last_change = (now, when);
        batch
    }

    fn apply_all(&mut self, changes: impl ExactSizeIterator<Item = (Change, Option<Text>)>) {
        // Most changes are heartbeats, which need no reading of the clock.
        let (count, mut now) = (changes.len() as u64, None);
        changes.for_each(|(change, version)| self.apply(change, version, &mut now));
        self.publisher.status.count(|status| status.events += count);
    }

    fn apply(&mut self, change: Change, version: Option<Text>, now: &mut Option<When>) {
        let key = match &change {
            Change::Apply(key, _) | Change::Delete(key) if self.is_synced && is_edited_by_people(key) => {
                Some(key.clone())
            }
            _ => None,
        };
        let is_edit = key.is_some() && self.is_edit(&change);
        let is_awaited =
            is_edit || matches!(&change, Change::Apply(key, _) | Change::Delete(key) if key.is_any(&AWAITED));
        // A label that is set and reset within one batch would otherwise leave no trace.
        let is_touched = key.as_ref().zip(self.batch.as_ref()).is_some_and(|(key, batch)| batch.touched.contains(key));
        let is_keeping_up = || self.oldest_change().is_none_or(|oldest| oldest.elapsed() < MAX_EDIT_WAIT);
        if is_edit && is_touched && is_keeping_up() && self.throttle.can_queue(self.waiting.len(), Instant::now()) {
            self.flush();
        }
        if let Change::Apply(key, new) = &change {
            self.edits.note(key, || self.state.cluster.get(key), new, Edit { version, is_alone: self.is_synced });
        }
        if !self.state.cluster.apply(change) {
            return;
        }
        let now = *now.get_or_insert_with(|| self.now());
        if self.is_synced {
            self.contact = now.time;
        }
        let batch = self.mark_changed_at(now);
        let arrived = batch.last_change.0;
        batch.first_edit = batch.first_edit.or(is_edit.then_some(arrived));
        batch.first_awaited = batch.first_awaited.or(is_awaited.then_some(arrived));
        batch.touched.extend(key);
    }

    /// A change of a controller's status is no edit.
    fn is_edit(&self, change: &Change) -> bool {
        let Change::Apply(key, new) = change else { return true };
        match (self.state.cluster.get(key), new) {
            (Some(Object::Controller(old)), Object::Controller(new)) => old.template != new.template,
            (old, new) => old != Some(new),
        }
    }

    /// When the oldest change that has not been analyzed arrived. In an outage the view is stale already.
    fn oldest_change(&self) -> Option<Instant> {
        let running = self.running.as_ref().map(|(snapshot, _)| snapshot.first_change);
        running.or(self.batch.as_ref().filter(|_| !self.is_in_gap).map(|batch| batch.first_change))
    }

    /// Time alone raises no finding while the state is stale.
    fn snapshot_due(&self) -> Option<Instant> {
        let batch = self.batch.as_ref();
        if !self.is_synced || self.retry.is_some() && self.running.is_none() {
            return self.retry.filter(|_| self.is_synced);
        }
        if self.running.is_some() {
            let has_waiting_snapshot = self.waiting.iter().any(|job| matches!(job, Job::Analyze(_)));
            return batch?.first_edit.filter(|_| !has_waiting_snapshot).map(|edited| edited + MAX_EDIT_WAIT);
        }
        let Some(batch) = batch else {
            let review = self.state.previous.as_ref()?.next_review.filter(|_| self.state.frozen.is_none())?;
            let wait = Duration::try_from(review.duration_since(self.clock.system_time())).unwrap_or_default();
            let review = Instant::now().checked_add(wait)?;
            return Some(if wait.is_zero() { self.throttle.pause_end() } else { self.throttle.due(review) });
        };
        let awaited = batch.first_awaited.map(|changed| self.throttle.due_promptly(changed));
        awaited.into_iter().chain([self.throttle.due(batch.first_change)]).min()
    }

    fn take_due_snapshot(&mut self) {
        if self.batch.is_none() || self.retry.is_some() {
            self.batch = None;
            self.mark_changed();
        }
        self.take_snapshot();
    }

    fn flush(&mut self) {
        if self.is_synced && self.retry.is_none() {
            self.take_snapshot();
        }
    }

    fn take_snapshot(&mut self) {
        let Some(Batch { first_change, last_change: (last_change, when), .. }) = self.batch.take() else { return };
        self.waiting.push_back(Job::Analyze(Box::new(Snapshot {
            cluster: self.state.cluster.clone(),
            settings: self.settings.borrow_and_update().clone(),
            first_change,
            when: When { contact: self.contact.min(when.time), ..when },
            spans_gap: last_change - first_change > MAX_LAG,
            edits: std::mem::take(&mut self.edits),
            outages: self.publisher.outages,
        })));
    }

    fn start_next_job(&mut self) {
        while self.running.is_none()
            && let Some(job) = self.waiting.pop_front()
        {
            match job {
                Job::Forward(message) => self.queue.push(message),
                Job::Resume { number, from } => {
                    // The record leaves some workloads out and keeps others, so none of its results can be reused.
                    let from = from.map(|view| Arc::new(history::as_restored(&view)));
                    self.state.previous = from.or(self.state.previous.take());
                    self.queue.push(Message::Resumed(number));
                }
                Job::Analyze(snapshot) => {
                    let (cluster, settings) = (snapshot.cluster.clone(), snapshot.settings.clone());
                    let (analyze, previous) = (self.state.analyze, self.state.previous.clone());
                    let time = self.state.frozen.unwrap_or(snapshot.when.system_time);
                    let task = tokio::spawn(async move {
                        let (_permit, started) = (throttle::ANALYSES.acquire().await, Instant::now());
                        let view =
                            spawn_blocking(move || analyze(&cluster, &settings, previous.as_deref(), time)).await;
                        (view.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic())), started.elapsed())
                    });
                    self.running = Some((*snapshot, task));
                }
            }
        }
    }

    fn finish(&mut self, outcome: Result<(View, Duration), JoinError>) {
        let Some((snapshot, _)) = self.running.take() else { return };
        let (view, cost) = match outcome {
            Ok((view, cost)) => (Arc::new(view), cost),
            Err(panic) => return self.fail(snapshot, &panic),
        };
        self.throttle.spend(cost, Instant::now());
        (self.state.previous, self.retry) = (Some(view.clone()), None);
        self.publisher.status.count(|status| {
            status.evaluations += 1;
            status.evaluation_total += cost;
            status.last_evaluation = cost;
        });
        let Snapshot { first_change, when, spans_gap, edits, outages, .. } = snapshot;
        let recorded = self.publisher.publish_when_recorded(view.clone(), first_change, outages);
        let gap = spans_gap.then_some("Bayplan could not keep up with the changes in the cluster");
        self.queue.push(Message::Seen(Observation { view, when, edits, gap, recorded }));
    }

    /// The last view stands, marked as stale, and the next analysis reuses none of its results.
    fn fail(&mut self, Snapshot { mut edits, first_change, .. }: Snapshot, panic: &JoinError) {
        for job in std::mem::take(&mut self.waiting) {
            match job {
                Job::Analyze(later) => edits.append(later.edits),
                Job::Forward(Message::Alive(_)) => {}
                other => self.waiting.push_back(other),
            }
        }
        edits.append(std::mem::take(&mut self.edits));
        self.edits = edits;
        self.mark_changed();
        if self.retry.replace(Instant::now() + RETRY_INTERVAL.max(first_change.elapsed() * 4)).is_none() {
            tracing::error!("the analysis failed: {}", words::one_line(&panic.to_string(), 500));
            self.state.previous = self.state.previous.take().map(|view| Arc::new(history::as_restored(&view)));
            self.queue.push(Message::Interrupted("Bayplan's analysis failed".to_owned()));
        }
        let cause = "the analysis failed, by a fault in Bayplan; it keeps trying, and its log says more";
        self.publisher.disconnect(cause.to_owned());
    }
}

fn is_edited_by_people(key: &Key) -> bool {
    kind_info(&key.kind).is_none_or(|info| !info.churning)
}
