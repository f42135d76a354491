//! The analyzer and the recorder, on a paused clock.

mod analyzer;
mod recorder;

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use tokio::time::Instant;

use super::Status;
use super::clock::Clock;
use super::publish::Published;
use super::queue::{Message, Queue};

const START: Timestamp = Timestamp::constant(1_700_000_000, 0);
const SECOND: Duration = Duration::from_secs(1);
const HOUR: Duration = Duration::from_hours(1);
const YEARS: SignedDuration = SignedDuration::from_hours(5 * 365 * 24);

/// What the analyzer and the recorder share, with a system clock that can be set wrong.
struct Fixture {
    clock: Arc<Clock>,
    error: Arc<AtomicI64>,
    published: Arc<Published>,
    queue: Arc<Queue>,
}

impl Fixture {
    /// `recorded` is when the last run ended.
    fn new(recorded: Option<Timestamp>) -> Self {
        let (started, error) = (Instant::now(), Arc::<AtomicI64>::default());
        let seconds = error.clone();
        let read = move || {
            let error = SignedDuration::from_secs(seconds.load(Ordering::Relaxed));
            (START + started.elapsed() + error, started.elapsed())
        };
        let published = Published::new(Arc::default(), Status::default());
        Self { clock: Arc::new(Clock::new(read, recorded)), error, published, queue: Arc::default() }
    }

    fn set_clock_ahead(&self, error: SignedDuration) {
        self.error.store(error.as_secs(), Ordering::Relaxed);
    }
}

#[tokio::test(start_paused = true)]
async fn a_long_stop_holds_up_pruning_for_a_day_and_a_new_jump_for_another() {
    let fixture = Fixture::new(Some(START - YEARS));
    assert_eq!((fixture.clock.now().time, fixture.clock.settled()), (START, START - YEARS));
    tokio::time::advance(23 * HOUR).await;
    fixture.set_clock_ahead(YEARS);
    for _ in 0..24 {
        assert!(fixture.clock.settled() < START);
        tokio::time::advance(HOUR).await;
    }
    assert_eq!(fixture.clock.settled(), fixture.clock.system_time());
}

#[tokio::test(start_paused = true)]
async fn a_clock_that_was_behind_the_record_is_believed_as_soon_as_it_is_set() {
    let fixture = Fixture::new(Some(START + HOUR));
    fixture.set_clock_ahead(YEARS);
    assert_eq!(fixture.clock.now().time, START + YEARS);
}
