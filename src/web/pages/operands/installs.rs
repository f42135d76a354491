//! Reads how long installs took out of an operand's phases, and out of its stages on a node.

use jiff::{SignedDuration, Timestamp};

use crate::engine::history::Interruptions;
use crate::engine::model::{Phase, Stage, words};
use crate::store::Span;
use crate::web::pages::parts::exact;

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

    /// Its length, with bounds if it began or ended in a gap.
    pub fn describe(&self, now: Timestamp, interruptions: &Interruptions) -> String {
        let began = interruptions.bounds(self.began);
        let mut text = match self.ended {
            Some(ended) => format!("Took {}", began.length_until(interruptions.bounds(ended))),
            None => format!("Unfinished after {}", began.length_until(interruptions.bounds_of_now(now))),
        };
        let has_gap = !interruptions.of_placement(self.began, self.ended.unwrap_or(now)).is_empty();
        if self.stuck.as_secs() > 0 {
            let about = if has_gap { "about " } else { "" };
            text += &format!(", {about}{} of it stalled or failed", words::duration(self.stuck));
        }
        text
    }
}

/// When the latest install on a node began and finished, and how long it took. Empty where that does not apply.
pub fn on_node(stages: &[Span<Stage>], now: Timestamp, interruptions: &Interruptions) -> [String; 3] {
    let is_under_way = |span: &Span<Stage>| !matches!(span.value, Stage::Waiting | Stage::Done | Stage::Uninstalling);
    let done = stages.last().filter(|span| span.value == Stage::Done);
    let (mut began, mut next) = (None, done.map(|done| done.since));
    for span in stages.iter().rev().skip(done.is_some().into()) {
        if !is_under_way(span) || next.is_some_and(|next| span.until != Some(next)) {
            break;
        }
        (began, next) = (Some(interruptions.bounds(span.since)), Some(span.since));
    }
    let finished = done.map(|done| interruptions.bounds(done.since));
    let length = began.map(|began| match finished {
        Some(finished) => began.length_until(finished),
        None => format!("{} so far", began.length_until(interruptions.bounds_of_now(now))),
    });
    [began.map(|time| time.describe(exact)), finished.map(|time| time.describe(exact)), length]
        .map(Option::unwrap_or_default)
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
        installs(&phases, time(1000))
            .iter()
            .map(|install| install.describe(time(1000), &Interruptions::new(Some(time(0)), Vec::new(), [])))
            .collect()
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
