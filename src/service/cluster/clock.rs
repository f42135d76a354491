//! The time by which the record is dated and pruned. Neither can be undone, so a jump of the system's clock is believed
//! only once it has stood for a while. Until then, time is counted on from before the jump.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use tokio::time::Instant;

use crate::engine::history::CLOCK_LEEWAY;

/// When a view was seen.
#[derive(Clone, Copy, Debug)]
pub struct When {
    pub time: Timestamp,
    /// When it was last known to be true.
    pub contact: Timestamp,
    /// What the system's clock read, which is not `time` while a jump of that clock is in doubt.
    pub system_time: Timestamp,
}

impl When {
    pub fn at(time: Timestamp) -> Self {
        Self { time, contact: time, system_time: time }
    }
}

/// How long a jump must stand before entries are dated by it, and before history is pruned by it.
const DATING_DELAY: Duration = Duration::from_hours(1);
const PRUNING_DELAY: Duration = Duration::from_hours(24);

/// The system's clock, and a count that never jumps.
type Reading = (Timestamp, Duration);

pub struct Clock {
    read: Box<dyn Fn() -> Reading + Send + Sync>,
    dating: Mutex<SteadyClock>,
    pruning: Mutex<SteadyClock>,
}

/// Follows the system's clock, except in its jumps.
#[derive(Default)]
struct SteadyClock {
    last: Reading,
    delay: Duration,
    /// A time that is known to have come, so that a jump to after it is a correction.
    reached: Timestamp,
    /// How far the system's clock is ahead, and since when.
    unconfirmed_jump: Option<(SignedDuration, Duration)>,
    has_jumped: bool,
}

/// The system's clock, as exact as the record is.
pub fn system_time() -> Timestamp {
    Timestamp::from_millisecond(Timestamp::now().as_millisecond()).unwrap_or_default()
}

/// Unlike an `Instant`, this goes on while the machine sleeps. Only Linux has it.
fn uptime() -> Option<Duration> {
    cfg_select! {
        target_os = "linux" => rustix::time::clock_gettime(rustix::time::ClockId::Boottime).try_into().ok(),
        _ => None,
    }
}

impl Clock {
    /// `recorded` is when the last run ended. A long stop looks like a jump, and holds up pruning as one does.
    pub fn of_system(recorded: Option<Timestamp>) -> Self {
        let (started, booted) = (Instant::now(), uptime());
        let read = move || {
            let count = uptime().zip(booted).map(|(uptime, booted)| uptime.saturating_sub(booted));
            (system_time(), count.unwrap_or_else(|| started.elapsed()))
        };
        let clock = Self::new(read, recorded);
        if booted.is_none() {
            // Waking from sleep would pass for a jump.
            lock(&clock.dating).delay = Duration::ZERO;
        }
        clock
    }

    pub fn new(read: impl Fn() -> Reading + Send + Sync + 'static, recorded: Option<Timestamp>) -> Self {
        let (time, count) = read();
        let reached = recorded.unwrap_or_default();
        let dating = SteadyClock { last: (time, count), delay: DATING_DELAY, reached, ..SteadyClock::default() };
        let last = (recorded.unwrap_or(time), count);
        let pruning = SteadyClock { last, delay: PRUNING_DELAY, ..SteadyClock::default() };
        Self { read: Box::new(read), dating: dating.into(), pruning: pruning.into() }
    }

    /// For a record that was read only after the start.
    pub fn go_on_from(&self, recorded: Timestamp) {
        lock(&self.dating).reached = recorded;
        lock(&self.pruning).last = (recorded, (self.read)().1);
    }

    pub fn system_time(&self) -> Timestamp {
        (self.read)().0
    }

    pub fn now(&self) -> When {
        let reading = (self.read)();
        When { system_time: reading.0, ..When::at(lock(&self.dating).advance(reading)) }
    }

    /// The latest time that has surely come.
    pub fn settled(&self) -> Timestamp {
        lock(&self.pruning).advance((self.read)())
    }

    /// Whether `now` has followed a jump since this was last asked.
    pub fn take_jump(&self) -> bool {
        std::mem::take(&mut lock(&self.dating).has_jumped)
    }
}

fn lock(steady: &Mutex<SteadyClock>) -> MutexGuard<'_, SteadyClock> {
    steady.lock().unwrap_or_else(PoisonError::into_inner)
}

impl SteadyClock {
    fn advance(&mut self, (system, count): Reading) -> Timestamp {
        let count = count.max(self.last.1);
        let counted = self.last.0.checked_add(count - self.last.1).unwrap_or(system);
        let lead = system.duration_since(counted);
        let is_same_jump = |(known, _): &(SignedDuration, Duration)| (lead - *known).abs() <= CLOCK_LEEWAY;
        let (first_lead, since) = self.unconfirmed_jump.take().filter(is_same_jump).unwrap_or((lead, count));
        if lead.abs() > CLOCK_LEEWAY {
            let is_correction = counted < self.reached && self.reached <= system;
            match is_correction || count - since >= self.delay {
                true => self.has_jumped = true,
                false => self.unconfirmed_jump = Some((first_lead, since)),
            }
        }
        self.last = (if self.unconfirmed_jump.is_some() { counted } else { system }, count);
        self.last.0
    }
}
