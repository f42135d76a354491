//! Reads how long installs took out of an operand's phases.

use jiff::{SignedDuration, Timestamp};

use crate::engine::history::Gap;
use crate::engine::model::{Phase, words};
use crate::store::Span;

#[derive(Debug, PartialEq)]
pub struct Install {
    pub began: Timestamp,
    /// When it became ready.
    pub ended: Option<Timestamp>,
    /// Of its length, the time spent stalled or failed.
    stuck: SignedDuration,
}

/// Oldest first. One that was removed before it was ready is left out.
pub fn installs(phases: &[Span<Phase>], now: Timestamp) -> Vec<Install> {
    let mut installs = Vec::new();
    let mut open: Option<Install> = None;
    let mut previous: Option<&Span<Phase>> = None;
    for span in phases {
        // Between two spans that do not meet, the operand did not exist.
        let is_new = previous.is_none_or(|previous| previous.until != Some(span.since));
        if is_new || span.value == Phase::Uninstalling {
            open = None;
        }
        let is_stuck = matches!(span.value, Phase::Stalled | Phase::Failed);
        if matches!(span.value, Phase::Pending | Phase::Installing) || is_stuck && is_new {
            open.get_or_insert(Install { began: span.since, ended: None, stuck: SignedDuration::ZERO });
        }
        if let Some(install) = open.as_mut().filter(|_| is_stuck) {
            install.stuck += span.until.unwrap_or(now).duration_since(span.since);
        }
        if span.value == Phase::Ready {
            installs.extend(open.take().map(|install| Install { ended: Some(span.since), ..install }));
        }
        previous = Some(span);
    }
    installs.extend(open.filter(|_| previous.is_some_and(|last| last.until.is_none_or(|until| until > now))));
    installs
}

impl Install {
    pub fn length(&self, now: Timestamp) -> SignedDuration {
        self.ended.unwrap_or(now).duration_since(self.began)
    }

    /// Its length, and what makes that uncertain.
    pub fn describe(&self, now: Timestamp, record_began: Option<Timestamp>, gaps: &[Gap]) -> String {
        let at_least = if record_began.is_some_and(|began| began >= self.began) { "at least " } else { "" };
        let length = words::duration(self.length(now));
        let mut text = match self.ended {
            Some(_) => format!("Took {at_least}{length}"),
            None => format!("Unfinished after {at_least}{length}"),
        };
        if self.stuck.as_secs() > 0 {
            text += &format!(", {} of it stalled or failed", words::duration(self.stuck));
        }
        if gaps.iter().any(|gap| gap.since < self.ended.unwrap_or(now) && gap.until.is_none_or(|end| end >= self.began))
        {
            text += "; a gap in the record makes this inexact";
        }
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn time(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn told(phases: &[(Phase, i64, Option<i64>)]) -> Vec<String> {
        let span = |&(value, since, until): &(Phase, i64, Option<i64>)| Span {
            value,
            since: time(since),
            until: until.map(time),
        };
        let phases: Vec<_> = phases.iter().map(span).collect();
        installs(&phases, time(1000)).iter().map(|install| install.describe(time(1000), Some(time(0)), &[])).collect()
    }

    #[test]
    fn an_install_runs_from_its_first_phase_until_it_is_ready() {
        use Phase::*;
        let life =
            [(Stalled, 10, Some(70)), (Installing, 70, Some(100)), (Ready, 100, Some(400)), (Installing, 400, None)];
        assert_eq!(told(&life), ["Took 1m 30s, 1m of it stalled or failed", "Unfinished after 10m"]);
        assert_eq!(told(&[(Installing, 0, Some(20)), (Ready, 20, None)]), ["Took at least 20s"]);
        assert!(told(&[(Ready, 0, Some(20)), (Failed, 20, Some(30)), (Ready, 30, None)]).is_empty());
        assert_eq!(told(&[(Installing, 5, Some(20)), (Installing, 50, Some(60)), (Ready, 60, None)]), ["Took 10s"]);
    }
}
