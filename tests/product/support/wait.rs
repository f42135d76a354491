//! Waiting on conditions, so that no test depends on how fast the machine is.

use std::fmt::Debug;
use std::time::{Duration, Instant};

const TIMEOUT: Duration = Duration::from_secs(120);

/// Polls until `probe` gives a value.
#[track_caller]
pub fn eventually<T>(what: &str, probe: impl FnMut() -> Option<T>) -> T {
    within(TIMEOUT, what, probe)
}

/// Polls until `probe` gives `expected`; a failure shows what it gave last.
#[track_caller]
pub fn eventually_eq<T: PartialEq<E> + Debug, E: Debug>(what: &str, expected: E, mut probe: impl FnMut() -> T) {
    let mut last = None;
    if poll(TIMEOUT, || (*last.insert(probe()) == expected).then_some(())).is_none() {
        panic!("gave up waiting for {what}: expected {expected:?}, last saw {last:?}");
    }
}

/// As [`eventually`], with a deadline of the caller's.
#[track_caller]
pub fn within<T>(limit: Duration, what: &str, probe: impl FnMut() -> Option<T>) -> T {
    match poll(limit, probe) {
        Some(value) => value,
        None => panic!("gave up waiting for {what} after {limit:?}"),
    }
}

fn poll<T>(limit: Duration, mut probe: impl FnMut() -> Option<T>) -> Option<T> {
    let start = Instant::now();
    loop {
        let last_try = start.elapsed() > limit;
        match probe() {
            None if !last_try => {}
            outcome => return outcome,
        }
        std::thread::sleep((start.elapsed() / 5).clamp(Duration::from_millis(10), Duration::from_millis(250)));
    }
}
