//! When to analyze: soon after a change, and seldom enough under churn to take a small share of a core.

use std::sync::LazyLock;
use std::thread::available_parallelism;
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio::time::Instant;

/// Lets the rest of a burst arrive.
const DEBOUNCE: Duration = Duration::from_millis(10);
const MIN_PAUSE: Duration = Duration::from_millis(200);
const MAX_PAUSE: Duration = Duration::from_secs(1);
/// Between those, the pause is this many times the last analysis, since recording and redrawing follow each.
const PAUSE_FACTOR: u32 = 50;
/// Analyses that skip the pause may take one part in this many of the time.
const SHARE: u32 = 5;
/// How much unused time is saved up for them.
const BURST: Duration = Duration::from_secs(5);
const MAX_QUEUED_SNAPSHOTS: u32 = 256;

/// A fleet's clusters share these. Running all at once would end no sooner, and each thread would hold memory of its
/// own. There are more analyses than cores, so that a few large clusters do not keep a small one waiting.
pub static ANALYSES: LazyLock<Semaphore> = LazyLock::new(|| per_core(2));
pub static RESILIENCE: LazyLock<Semaphore> = LazyLock::new(|| per_core(1));

fn per_core(permits: usize) -> Semaphore {
    // A paused clock runs on while its test waits for another test's permit.
    let cores = if cfg!(test) { 1000 } else { available_parallelism().map_or(2, |cores| cores.get().clamp(2, 8)) };
    Semaphore::new(permits * cores)
}

pub struct Throttle {
    last_end: Instant,
    pause_end: Instant,
    /// When the analyses so far will have been paid for, plus `BURST`.
    paid: Instant,
    last_cost: Duration,
}

impl Throttle {
    pub fn new(now: Instant) -> Self {
        Self { last_end: now, pause_end: now, paid: now, last_cost: Duration::ZERO }
    }

    /// When a change that arrived at `changed` should be analyzed.
    pub fn due(&self, changed: Instant) -> Instant {
        self.pause_end.max(changed + DEBOUNCE)
    }

    /// The same for a rare change that someone is waiting to see: it ends the pause as soon as that can be afforded,
    /// and at the latest after half of `MAX_PAUSE`.
    pub fn due_promptly(&self, changed: Instant) -> Instant {
        let affordable = self.paid.checked_sub(BURST).unwrap_or(changed);
        (changed + DEBOUNCE).max(affordable.min(self.last_end + MAX_PAUSE / 2))
    }

    pub fn pause_end(&self) -> Instant {
        self.pause_end
    }

    /// Whether one more analysis that skips the pause can be afforded, behind `waiting` others.
    pub fn can_queue(&self, waiting: usize, now: Instant) -> bool {
        let waiting = u32::try_from(waiting).unwrap_or(u32::MAX);
        waiting < MAX_QUEUED_SNAPSHOTS && self.paid.max(now) + self.last_cost * SHARE * waiting <= now + BURST
    }

    pub fn spend(&mut self, cost: Duration, now: Instant) {
        self.last_end = now;
        self.paid = (self.paid.max(now) + cost * SHARE).min(now + 2 * BURST);
        (self.pause_end, self.last_cost) = (now + (cost * PAUSE_FACTOR).clamp(MIN_PAUSE, MAX_PAUSE), cost);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lone_change_is_taken_at_once_and_churn_within_its_share() {
        let start = Instant::now();
        let (mut throttle, mut now, cost) = (Throttle::new(start), start, Duration::from_millis(100));
        assert_eq!(throttle.due(now), now + DEBOUNCE);
        for _ in 0..1000 {
            let due = throttle.due(now);
            assert!(due - now <= MAX_PAUSE);
            now = due + cost;
            throttle.spend(cost, now);
        }
        assert!(cost * 1000 * SHARE < now - start + 2 * BURST);
        assert!(throttle.can_queue(0, now + BURST) && !throttle.can_queue(11, now + BURST));
    }
}
