//! Tells a server that hangs from one that is only busy.

use std::convert::Infallible;
use std::time::{Duration, Instant};

/// With the pause between two questions, this must fit in the 10 s within which a page shows a hang.
pub const SILENCE_TIMEOUT: Duration = Duration::from_secs(5);
/// Ticks are counted, not time, so that a pause of our own is not blamed on the server.
const TICK: Duration = Duration::from_millis(500);

/// Runs beside a question, and calls `tell` whenever the server stops answering every request, or answers again.
pub async fn listen<F: Future<Output = ()>>(last_heard: impl Fn() -> Instant, tell: impl Fn(bool) -> F) -> Infallible {
    let (mut heard, mut quiet, mut is_silent) = (last_heard(), Duration::ZERO, false);
    loop {
        tokio::time::sleep(TICK).await;
        let before = std::mem::replace(&mut heard, last_heard());
        quiet = if heard == before { quiet + TICK } else { Duration::ZERO };
        if is_silent != (quiet >= SILENCE_TIMEOUT) {
            is_silent = !is_silent;
            tell(is_silent).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use tokio::time::{Instant, timeout};

    use super::*;

    /// What is told in a minute in which data arrives at these seconds, and at which second.
    async fn told(arrivals: &[u64]) -> Vec<(u64, bool)> {
        let (start, told) = (Instant::now(), RefCell::new(Vec::new()));
        let latest = || arrivals.iter().rfind(|&&second| second <= start.elapsed().as_secs()).unwrap_or(&0);
        let last_heard = || start.into_std() + Duration::from_secs(*latest());
        let tell = async |is_silent| told.borrow_mut().push((start.elapsed().as_secs(), is_silent));
        timeout(Duration::from_secs(60), listen(last_heard, tell)).await.ok();
        told.into_inner()
    }

    #[tokio::test(start_paused = true)]
    async fn five_seconds_of_nothing_are_a_hang_and_a_trickle_is_not() {
        assert_eq!(told(&[]).await, [(5, true)]);
        assert_eq!(told(&[2, 30]).await, [(7, true), (30, false), (35, true)]);
        assert_eq!(told(&(0..60).step_by(4).collect::<Vec<_>>()).await, []);
    }
}
