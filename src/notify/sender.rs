//! The task that sends one receiver's queue.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until};

use super::backlog::{Backlog, MAX_REFUSALS};
use super::client::Failure;
use super::destination::Destination;
use super::links::Links;
use super::payload;
use super::peers::Peer;
use super::repeats::Repeats;
use crate::engine::alerts::NoticeType;
use crate::engine::settings::{Channel, Receiver, Url};
use crate::store::Record;

const MAX_BACKOFF: Duration = Duration::from_secs(30);
const MAX_RETRY_AFTER: Duration = Duration::from_secs(3600);
/// Slack takes one message a second.
const SLACK_INTERVAL: Duration = Duration::from_secs(1);
/// With nothing to send, how often to read the secret files and to see whether Alertmanager's repeats are due.
const IDLE_INTERVAL: Duration = Duration::from_secs(5);
/// How long a standby context leaves a message to the context before it, which may have lesser rights or be failing.
const STANDBY_DELAY: SignedDuration = SignedDuration::from_secs(30);
const STANDBY_INTERVAL: Duration = Duration::from_millis(500);
const FAILURES_BEFORE_PROBE: u32 = 3;
const FETCH_SIZE: usize = 100;
const MAX_BACKLOG: usize = 10_000;
const MAX_ALERTS_PER_REQUEST: usize = 500;

pub enum Report {
    Delivered,
    /// A message will never be delivered, and why.
    GivenUp(String),
    /// This row of the outbox needs no more sending.
    Finished(i64),
    /// One attempt.
    Failed(String),
    /// No message that failed is still waiting.
    Healthy,
}

pub struct Sender {
    receiver: watch::Receiver<Receiver>,
    record: Record,
    links: Links,
    peer: Peer,
    report: Box<dyn Fn(Report) + Send + Sync>,
    backlog: Backlog,
    last_fetched: i64,
    last_refusal: String,
    /// The URLs that answered 410.
    gone: Option<(Vec<Url>, Failure)>,
    repeats: Repeats,
}

impl Sender {
    pub fn new(
        receiver: watch::Receiver<Receiver>,
        record: Record,
        links: Links,
        peer: Peer,
        report: impl Fn(Report) + Send + Sync + 'static,
    ) -> Self {
        let (report, (backlog, last_fetched, last_refusal, gone, repeats)) = (Box::new(report), Default::default());
        Self { receiver, record, links, peer, report, backlog, last_fetched, last_refusal, gone, repeats }
    }

    /// Runs until it is dropped.
    pub async fn run(mut self) {
        self.peer.wait_until_identified().await;
        let (mut failures, mut outbox) = (0, self.record.outbox());
        loop {
            let version = outbox.borrow_and_update().version;
            let receiver = self.receiver.borrow_and_update().clone();
            let outcome = self.step(&receiver, version).await;
            self.backlog.finished.drain(..).for_each(|number| (self.report)(Report::Finished(number)));
            let (wait, wakes_on_message) = match outcome {
                Ok(wait) => {
                    failures = 0;
                    if self.backlog.next_retry().is_none() && !self.repeats.is_lagging {
                        (self.report)(Report::Healthy);
                    }
                    (wait, true)
                }
                Err(failure) => {
                    let wait = (backoff(failures, &failure), failure.may_be_refusal());
                    (self.report)(Report::Failed(failure.cause));
                    failures += 1;
                    wait
                }
            };
            if wait.is_zero() {
                continue;
            }
            tokio::select! {
                () = sleep_until(Instant::now() + wait) => {}
                Ok(()) = outbox.changed(), if wakes_on_message => {}
                Ok(()) = self.receiver.changed() => self.backlog.retry_now(),
            }
        }
    }

    /// Tries the next message, and returns how long to wait before the next step.
    async fn step(&mut self, receiver: &Receiver, version: u64) -> Result<Duration, Failure> {
        let destination = Destination::read(receiver).await?;
        if let Some((_, failure)) = self.gone.as_ref().filter(|(urls, _)| *urls == destination.urls) {
            return Err(failure.clone());
        }
        let is_standby = self.peer.is_standby();
        self.repeats.set_standby(is_standby);
        let unreadable = |error| format!("its queue cannot be read: {error:#}");
        // Read before the queue is, so that a repeat is never older than a message that has been sent.
        let must_repeat = receiver.channel() == Channel::Alertmanager && self.repeats.is_due(version);
        let firing =
            if must_repeat { Some(self.record.firing(&receiver.name).await.map_err(unreadable)?) } else { None };
        self.fetch(receiver).await.map_err(unreadable)?;

        let next = self.backlog.next();
        if let Some(firing) = firing.filter(|_| next.is_none_or(|index| self.backlog.items[index].was_refused())) {
            let mut failure = None;
            for batch in self.repeats.alerts(firing, &receiver.name, &self.links).chunks(MAX_ALERTS_PER_REQUEST) {
                failure = match destination.send_alerts(batch).await {
                    // Alertmanager keeps the valid alerts of a request that it refuses.
                    Err(refusal) if refusal.is_refusal() => Some(refusal),
                    outcome => outcome?.or(failure),
                };
            }
            self.note_replicas(failure);
            self.repeats.mark_sent(version);
        }
        let Some(index) = next else {
            let retry = self.backlog.next_retry().map(|time| time.saturating_duration_since(Instant::now()));
            return Ok(retry.unwrap_or(IDLE_INTERVAL).min(IDLE_INTERVAL));
        };

        let message = &mut self.backlog.items[index].message;
        if receiver.channel() == Channel::Alertmanager {
            self.repeats.withdraw_on_standby(&mut message.notices);
        } else {
            message.notices.retain(|notice| notice.kind != NoticeType::Checkpoint || receiver.wants_checkpoints());
            self.peer.remove_duplicates(&receiver.name, message);
            let is_recent = Timestamp::now().duration_since(message.time).abs() < STANDBY_DELAY;
            if is_standby && is_recent && message.notices.iter().any(|notice| notice.is_about_findings()) {
                return Ok(STANDBY_INTERVAL);
            }
        }
        if message.notices.is_empty() {
            self.backlog.remove(index);
        } else {
            self.send_or_probe(index, receiver, &destination, is_standby).await?;
        }
        Ok(Duration::ZERO)
    }

    async fn fetch(&mut self, receiver: &Receiver) -> anyhow::Result<()> {
        while self.backlog.items.len() < MAX_BACKLOG {
            let page = self.record.queued(&receiver.name, self.last_fetched, FETCH_SIZE).await?;
            let is_last = page.len() < FETCH_SIZE;
            for queued in page {
                self.last_fetched = queued.number;
                let parts = payload::split(queued.message, receiver.channel(), &self.links);
                self.backlog.push(queued.number, &queued.id, parts);
            }
            if is_last {
                break;
            }
        }
        Ok(())
    }

    /// A 403 or a 500 can be about the message or about the receiver. If a later message is taken, it is the message.
    async fn send_or_probe(
        &mut self,
        index: usize,
        receiver: &Receiver,
        destination: &Destination,
        is_standby: bool,
    ) -> Result<(), Failure> {
        let Err(failure) = self.send(index, receiver, destination).await else { return Ok(()) };
        let is_suspect = failure.may_be_refusal() && self.backlog.items[index].failures >= FAILURES_BEFORE_PROBE;
        let Some(later) = self.backlog.probe().filter(|_| is_suspect && !is_standby) else { return Err(failure) };
        self.send(later, receiver, destination).await?;
        if let Some(oldest) = self.backlog.next() {
            self.refuse(oldest, failure);
        }
        Ok(())
    }

    /// A refusal is no failure of the receiver, so it gives `Ok`.
    async fn send(&mut self, index: usize, receiver: &Receiver, destination: &Destination) -> Result<(), Failure> {
        let item = &mut self.backlog.items[index];
        let outcome = destination.send(&item.id, &item.message, &self.links).await;
        // A refused first attempt is not followed by a pause, since good messages may be waiting behind it.
        let must_pause = receiver.channel() == Channel::Slack && (outcome.is_ok() || item.was_refused());
        match outcome {
            Ok(missed) => {
                match receiver.channel() {
                    Channel::Alertmanager => self.repeats.note(&item.message),
                    _ => self.peer.note_delivery(&receiver.name, &item.message),
                }
                (self.report)(Report::Delivered);
                for _ in 0..self.backlog.mark_delivered(index) {
                    let why = format!("{}, and a later message about the same cause was delivered", self.last_refusal);
                    (self.report)(Report::GivenUp(why));
                }
                self.note_replicas(missed);
            }
            Err(failure) if failure.is_refusal() || failure.may_be_refusal() && item.was_refused() => {
                self.refuse(index, failure);
            }
            Err(mut failure) => {
                item.failures += 1;
                if failure.status == Some(http::StatusCode::GONE) {
                    failure.cause += ", so nothing is sent until its URL changes";
                    self.gone = Some((destination.urls.clone(), failure.clone()));
                }
                return Err(failure);
            }
        }
        if must_pause {
            sleep(SLACK_INTERVAL).await;
        }
        Ok(())
    }

    fn refuse(&mut self, index: usize, failure: Failure) {
        self.last_refusal.clone_from(&failure.cause);
        (self.report)(Report::Failed(failure.cause));
        if self.backlog.refuse(index) {
            (self.report)(Report::GivenUp(format!("{} {MAX_REFUSALS} times", self.last_refusal)));
        }
    }

    fn note_replicas(&mut self, missed: Option<Failure>) {
        self.repeats.is_lagging = missed.is_some();
        missed.into_iter().for_each(|failure| (self.report)(Report::Failed(failure.cause)));
    }
}

fn backoff(earlier_failures: u32, failure: &Failure) -> Duration {
    let doubled = Duration::from_secs(2u64.saturating_pow(earlier_failures)).min(MAX_BACKOFF);
    doubled.max(failure.retry_after.unwrap_or_default().min(MAX_RETRY_AFTER))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waits_double_to_a_ceiling_and_obey_the_receiver_within_reason() {
        let seconds = |failures, asked: Option<u64>| {
            backoff(failures, &Failure { retry_after: asked.map(Duration::from_secs), ..Failure::default() }).as_secs()
        };
        assert_eq!([0, 1, 4, 5, 1000].map(|failures| seconds(failures, None)), [1, 2, 16, 30, 30]);
        assert_eq!([0, 90, u64::MAX].map(|asked| seconds(0, Some(asked))), [1, 90, 3600]);
    }
}
