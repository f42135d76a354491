//! Alertmanager keeps alerts only in memory, and a replica may miss a request, so all is said again and again.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;
use tokio::time::Instant;

use super::alertmanager::{LIFETIME, alert};
use super::links::Links;
use crate::engine::alerts::{Message, Notice};
use crate::engine::model::{Severity, Text};

const INTERVAL: Duration = Duration::from_secs(30);
/// When an alert's text has changed, or a replica is behind.
const SHORT_INTERVAL: Duration = Duration::from_secs(4);
const ENDS_REPEATED_FOR: SignedDuration = SignedDuration::from_mins(5);

#[derive(Default)]
pub struct Repeats {
    /// When, and at which version of the outbox.
    sent: Option<(Instant, u64)>,
    /// By the labels that tell alerts apart, with when each ended.
    ended: BTreeMap<(Text, Text, Severity), (Notice, Timestamp)>,
}

impl Repeats {
    pub fn is_due(&self, version: u64, is_lagging: bool) -> bool {
        self.sent.is_none_or(|(time, sent_version)| {
            time.elapsed() >= if is_lagging || version != sent_version { SHORT_INTERVAL } else { INTERVAL }
        })
    }

    /// Takes each message that has been delivered.
    pub fn note(&mut self, message: &Message) {
        for notice in &message.notices {
            let labels = (notice.cause.clone(), notice.code.clone(), notice.severity);
            match notice.is_firing() {
                true => self.ended.remove(&labels),
                false => self.ended.insert(labels, (notice.clone(), message.time)),
            };
        }
    }

    pub fn alerts(&self, firing: &[Notice], receiver: &str, links: &Links) -> Vec<Value> {
        let now = Timestamp::now();
        let all = self.ended.values().map(|(notice, time)| (notice, *time)).chain(firing.iter().map(|n| (n, now)));
        all.map(|(notice, time)| alert(notice, receiver, time, now, links)).collect()
    }

    /// An end is repeated until every replica has it, or its alert has lapsed.
    pub fn mark_sent(&mut self, version: u64, is_taken_by_all: bool) {
        self.sent = Some((Instant::now(), version));
        let (now, kept_for) = (Timestamp::now(), if is_taken_by_all { ENDS_REPEATED_FOR } else { LIFETIME });
        self.ended.retain(|_, (_, time)| now.duration_since(*time) < kept_for);
    }
}
