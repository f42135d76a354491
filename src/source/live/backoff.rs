//! How long to wait before trying again.

use std::time::Duration;

use super::failure::Failure;

const FIRST: Duration = Duration::from_millis(400);
const MAX_DELAY: Duration = Duration::from_secs(12);
/// A server that asks for more is mistaken, and must not leave us blind for that long.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(120);

#[derive(Default)]
pub struct Backoff {
    pub failures: u32,
}

impl Backoff {
    pub async fn wait(&mut self, failure: &Failure) {
        tokio::time::sleep(self.next(failure)).await;
    }

    /// Jittered, so that the feeds do not all come back at once.
    fn next(&mut self, failure: &Failure) -> Duration {
        let ceiling = FIRST.saturating_mul(2u32.saturating_pow(self.failures)).min(MAX_DELAY);
        self.failures = self.failures.saturating_add(1);
        let jitter = (ceiling / 2).mul_f64(fastrand::f64());
        match failure {
            Failure::Refused { retry_after: Some(asked), .. } => (*asked).clamp(ceiling / 2, MAX_RETRY_AFTER) + jitter,
            _ => ceiling / 2 + jitter,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waits_grow_to_a_ceiling() {
        let mut backoff = Backoff::default();
        let waits: Vec<_> = (0..100).map(|_| backoff.next(&Failure::Network(String::new()))).collect();
        assert!(waits[0] <= FIRST && waits[3] > FIRST);
        assert!(waits[5..].iter().all(|wait| (MAX_DELAY / 2..=MAX_DELAY).contains(wait)));
        assert_ne!(waits[98], waits[99]);
    }

    #[test]
    fn retry_after_is_honoured_within_reason() {
        let wait = |seconds| Backoff::default().next(&Failure::of_status(Some(429), b"slow down", Some(seconds)));
        assert!(wait(30) >= Duration::from_secs(30));
        assert!(wait(u64::MAX) <= MAX_RETRY_AFTER + FIRST);
    }
}
