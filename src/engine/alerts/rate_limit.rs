//! Keeps many causes from becoming a storm of messages.

use jiff::{SignedDuration, Timestamp};

/// How many causes get a message of their own within `WINDOW`.
pub const MAX_SINGLE_MESSAGES: usize = 10;
const WINDOW: SignedDuration = SignedDuration::from_mins(1);
const SUMMARY_INTERVAL: SignedDuration = SignedDuration::from_secs(15);

#[derive(Clone, Debug, Default)]
pub struct RateLimit {
    single_messages: Vec<Timestamp>,
    last_summary: Option<Timestamp>,
}

pub enum Batching {
    Single,
    Summary,
    NotBefore(Timestamp),
}

impl RateLimit {
    /// How `count` notices may be sent now. More than `max_single` are always a summary.
    pub fn take(&mut self, count: usize, max_single: usize, now: Timestamp) -> Batching {
        let is_within = |length, time: &Timestamp| (SignedDuration::ZERO..length).contains(&now.duration_since(*time));
        if let Some(time) = self.last_summary.filter(|time| is_within(SUMMARY_INTERVAL, time)) {
            return Batching::NotBefore(time.saturating_add(SUMMARY_INTERVAL).unwrap_or(now));
        }
        self.single_messages.retain(|time| is_within(WINDOW, time));
        if count <= max_single && self.single_messages.len() + count <= MAX_SINGLE_MESSAGES {
            self.single_messages.extend(std::iter::repeat_n(now, count));
            return Batching::Single;
        }
        self.last_summary = Some(now);
        Batching::Summary
    }
}
