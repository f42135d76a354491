//! When an open browser is sent its page again. The `ETag` says what it has.

use std::time::Duration;

use jiff::Timestamp;

/// How long a page's relative times may stand.
const SECONDS_FRESH: i64 = 10;
/// While only pods come and go, a page waits this many times as long as it took to draw, up to `MAX_PAUSE`.
const PAUSE_FACTOR: u32 = 1000;
const MAX_PAUSE: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct Version {
    notable: String,
    any: u64,
}

impl Version {
    /// `listed` counts the objects that a list in progress has read.
    pub fn new([notable, any]: [u64; 2], listed: usize, now: Timestamp) -> Self {
        Self { notable: format!("{notable}-{listed}-{}", now.as_second() / SECONDS_FRESH), any }
    }

    pub fn etag(&self, cost: Duration, now: Timestamp) -> String {
        let pause = (cost * PAUSE_FACTOR).min(MAX_PAUSE);
        format!("W/\"{}:{}:{}\"", self.notable, self.any, (now + pause).as_millisecond())
    }

    /// Whether a browser that has this `ETag` may keep its page.
    pub fn is_met_by(&self, etag: &str, now: Timestamp) -> bool {
        let parts: Vec<&str> = etag.trim_start_matches("W/").trim_matches('"').split(':').collect();
        let [notable, any, pause_end] = parts[..] else { return false };
        notable == self.notable
            && (any.parse() == Ok(self.any) || pause_end.parse().is_ok_and(|end| now.as_millisecond() < end))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_costly_page_waits_for_pod_changes_and_for_nothing_else() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let drawn = |cost| Version::new([1, 1], 0, at(0)).etag(Duration::from_millis(cost), at(0));
        let may_keep =
            |cost, versions, second| Version::new(versions, 0, at(second)).is_met_by(&drawn(cost), at(second));
        assert!(may_keep(1, [1, 1], 9) && !may_keep(1, [1, 1], 10));
        assert!(!may_keep(1, [1, 2], 1));
        assert!(may_keep(50, [1, 2], 2) && !may_keep(50, [1, 2], 3));
        assert!(!may_keep(50, [2, 2], 1));
    }
}
