//! One receiver's undelivered messages, and which to try next. A message that the receiver refuses is retried on a
//! schedule of its own, so it never delays another.

use std::cmp::Reverse;
use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use tokio::time::Instant;

use crate::engine::alerts::{Message, Notice};
use crate::engine::model::Text;

/// With waits that double from a second, the last attempt is made after 34 minutes.
pub const MAX_REFUSALS: u32 = 12;

pub struct Item {
    /// The row of the outbox. A message that was too large is several items with one number.
    pub number: i64,
    pub id: String,
    pub message: Message,
    /// Attempts that failed without a refusal.
    pub failures: u32,
    refusals: u32,
    retry_at: Instant,
}

impl Item {
    pub fn was_refused(&self) -> bool {
        self.refusals > 0
    }

    fn keys(&self) -> impl Iterator<Item = Text> {
        self.message.notices.iter().map(Notice::key)
    }
}

/// In the order of the outbox.
#[derive(Default)]
pub struct Backlog {
    pub items: VecDeque<Item>,
    /// The rows of the outbox that have no item left.
    pub finished: Vec<i64>,
}

impl Backlog {
    pub fn push(&mut self, number: i64, id: &str, parts: Vec<Message>) {
        for (part, message) in parts.into_iter().enumerate() {
            let id = if part == 0 { id.to_owned() } else { format!("{id}_{part}") };
            self.items.push_back(Item { number, id, message, failures: 0, refusals: 0, retry_at: Instant::now() });
        }
    }

    /// The oldest message that was never refused, or else the refused message that has been due for longest.
    pub fn next(&self) -> Option<usize> {
        let due = || self.items.iter().enumerate().filter(|(_, item)| item.retry_at <= Instant::now());
        let retry = || due().min_by_key(|(_, item)| item.retry_at).map(|(index, _)| index);
        self.items.iter().position(|item| !item.was_refused()).or_else(retry)
    }

    /// A message to try out of turn, to learn whether the receiver fails on every message or only on the oldest.
    pub fn probe(&self) -> Option<usize> {
        let mut earlier = BTreeSet::new();
        let waiting = self.items.iter().enumerate().filter(|(_, item)| !item.was_refused());
        let independent = waiting.filter(|(_, item)| {
            let is_independent = item.keys().all(|key| !earlier.contains(&key));
            earlier.extend(item.keys());
            is_independent
        });
        independent.skip(1).min_by_key(|(index, item)| (item.failures, Reverse(*index))).map(|(index, _)| index)
    }

    /// When the first refused message is due again.
    pub fn next_retry(&self) -> Option<Instant> {
        self.items.iter().filter(|item| item.was_refused()).map(|item| item.retry_at).min()
    }

    pub fn retry_now(&mut self) {
        self.items.iter_mut().for_each(|item| item.retry_at = Instant::now());
    }

    /// Returns whether the message was given up.
    pub fn refuse(&mut self, index: usize) -> bool {
        let item = &mut self.items[index];
        item.retry_at = Instant::now() + Duration::from_secs(1 << item.refusals);
        item.refusals += 1;
        let is_given_up = item.refusals >= MAX_REFUSALS;
        if is_given_up {
            self.remove(index);
        }
        is_given_up
    }

    /// Earlier notices about the same alerts would now arrive out of order, so they are given up too. Returns how
    /// many messages that leaves empty.
    pub fn mark_delivered(&mut self, index: usize) -> usize {
        let (keys, mut superseded): (BTreeSet<Text>, _) = (self.remove(index).keys().collect(), 0);
        for earlier in (0..index).rev() {
            let notices = &mut self.items[earlier].message.notices;
            notices.retain(|notice| !keys.contains(&notice.key()));
            if notices.is_empty() {
                self.remove(earlier);
                superseded += 1;
            }
        }
        superseded
    }

    pub fn remove(&mut self, index: usize) -> Item {
        let item = self.items.remove(index).expect("the index is of this backlog");
        let neighbours = [index.wrapping_sub(1), index].map(|index| self.items.get(index));
        if neighbours.into_iter().flatten().all(|other| other.number != item.number) {
            self.finished.push(item.number);
        }
        item
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::alerts::tests::notice;

    /// Each message is a list of causes.
    fn backlog(messages: &[&[&str]]) -> Backlog {
        let mut backlog = Backlog::default();
        for (number, causes) in (1..).zip(messages) {
            let notices = causes.iter().map(|cause| Notice { cause: (*cause).into(), ..notice() }).collect();
            backlog.push(number, "id", vec![Message { time: jiff::Timestamp::UNIX_EPOCH, is_initial: false, notices }]);
        }
        backlog
    }

    #[tokio::test(start_paused = true)]
    async fn a_refused_message_is_given_up_after_half_an_hour() {
        let (mut backlog, started) = (backlog(&[&["a"]]), Instant::now());
        while !backlog.refuse(backlog.next().unwrap()) {
            assert_eq!(backlog.next(), None);
            tokio::time::sleep_until(backlog.next_retry().unwrap()).await;
        }
        assert_eq!((started.elapsed().as_secs() / 60, backlog.finished, backlog.items.len()), (34, vec![1], 0));
    }

    #[tokio::test]
    async fn a_delivery_supersedes_only_the_refused_notices_about_its_causes() {
        let mut backlog = backlog(&[&["a", "b"], &["a"], &["a"]]);
        assert!(!backlog.refuse(0) && !backlog.refuse(1));
        assert_eq!(backlog.mark_delivered(backlog.next().unwrap()), 1);
        assert_eq!(backlog.finished, [3, 2]);
        assert_eq!(backlog.items[0].keys().collect::<Vec<_>>(), ["b"]);
    }

    #[tokio::test]
    async fn a_probe_never_overtakes_a_message_about_its_cause() {
        assert_eq!(backlog(&[&["a"], &["b"], &["c"], &["a"]]).probe(), Some(2));
        assert_eq!(backlog(&[&["a"], &["a", "b"], &["b"]]).probe(), None);
    }
}
