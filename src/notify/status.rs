//! How a receiver is doing, for pages and metrics.

use jiff::{SignedDuration, Timestamp};

use super::sender::Report;
use crate::engine::model::{Text, words};

const GIVEN_UP_SHOWN_FOR: SignedDuration = SignedDuration::from_hours(24);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ReceiverStatus {
    pub name: Text,
    /// `alertmanager`, `slack` or `webhook`.
    pub kind: &'static str,
    /// A clause with no secret in it.
    pub failure: Option<String>,
    pub failing_since: Option<Timestamp>,
    /// Messages in its queue.
    pub waiting: u64,
    /// Messages since the start.
    pub delivered: u64,
    /// Attempts since the start.
    pub failures: u64,
    /// Messages since the start that will never be delivered.
    pub dropped: u64,
    /// When the last of those was given up, and why.
    pub last_dropped: Option<(Timestamp, String)>,
}

impl ReceiverStatus {
    pub fn update(&mut self, report: &Report, now: Timestamp) {
        match report {
            Report::Delivered => self.delivered += 1,
            Report::GivenUp(why) => (self.dropped, self.last_dropped) = (self.dropped + 1, Some((now, why.clone()))),
            Report::Finished(_) => {}
            Report::Failed(cause) => {
                (self.failure, self.failures) = (Some(cause.clone()), self.failures + 1);
                self.failing_since.get_or_insert(now);
            }
            Report::Healthy => (self.failure, self.failing_since) = (None, None),
        }
    }

    /// Sentences for the top of each page.
    pub fn warnings(&self, now: Timestamp) -> impl Iterator<Item = String> {
        let Self { name, waiting, .. } = self;
        let failing = self
            .failure
            .iter()
            .map(move |why| format!("Notifications to {name} are failing: {why}. {waiting} waiting."));
        let recent = self.last_dropped.iter().filter(move |(time, _)| now.duration_since(*time) < GIVEN_UP_SHOWN_FOR);
        failing.chain(recent.map(move |(_, why)| {
            format!(
                "Bayplan gave up {} to {name}. The last time, {why}.",
                words::count(self.dropped as usize, "notification")
            )
        }))
    }
}
