//! When a recorded change really happened. One that was noticed at the end of a gap has only bounds.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use super::entry::Gap;
use crate::engine::model::{Kind, Text, words};

/// The earliest and the latest time at which something can have happened.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bounds {
    /// `None` when it was already so as the record began.
    pub earliest: Option<Timestamp>,
    pub latest: Timestamp,
}

impl Bounds {
    /// The time from here to `end`: `6s`, `between 6s and 47s` or `at least 6s`.
    pub fn length_until(self, end: Self) -> String {
        let shortest = end.earliest.map_or(SignedDuration::ZERO, |end| end.duration_since(self.latest));
        let shortest = words::duration(shortest.max(SignedDuration::ZERO));
        let Some(longest) = self.earliest.map(|start| end.latest.duration_since(start)) else {
            return format!("at least {shortest}");
        };
        match words::duration(longest) {
            longest if longest == shortest => longest,
            longest => format!("between {shortest} and {longest}"),
        }
    }

    /// `format` words one time.
    pub fn describe(self, format: impl Fn(Timestamp) -> String) -> String {
        match self.earliest {
            None => format!("{} or earlier", format(self.latest)),
            Some(earliest) if earliest.as_second() == self.latest.as_second() => format(self.latest),
            Some(earliest) => format!("between {} and {}", format(earliest), format(self.latest)),
        }
    }
}

/// The times in which changes went unnoticed: gaps in the record, and times in which some kind could not be read.
#[derive(Clone, Debug, Default)]
pub struct Interruptions {
    /// In order of start, each with the kinds that could not be read; no kinds for a gap.
    periods: Vec<(Gap, Vec<Text>)>,
    /// By the time at which an interruption ended: since when Bayplan had been missing something without a break.
    starts: BTreeMap<Timestamp, Timestamp>,
    record_begins: Option<Timestamp>,
}

impl Interruptions {
    /// The same times, with each cause reworded.
    pub fn with_causes(mut self, reword: impl Fn(&str) -> String) -> Self {
        self.periods.iter_mut().for_each(|(gap, _)| gap.cause = reword(&gap.cause));
        self
    }

    /// `unlisted` has each time in which the same kinds could not be listed.
    pub fn new(
        record_begins: Option<Timestamp>,
        gaps: Vec<Gap>,
        unlisted: impl IntoIterator<Item = (Vec<Text>, Timestamp, Option<Timestamp>)>,
    ) -> Self {
        let unlisted = unlisted.into_iter().map(|(kinds, since, until)| {
            (Gap { since, until, cause: format!("Bayplan could not read {}", words::all(&kinds)) }, kinds)
        });
        let mut periods: Vec<_> = gaps.into_iter().map(|gap| (gap, Vec::new())).chain(unlisted).collect();
        periods.sort_by_key(|(gap, _)| gap.since);

        // When some kinds can be read again and others still cannot, the next period carries on from this one.
        let mut ended: Vec<_> =
            periods.iter().filter_map(|(gap, kinds)| Some((gap.until?, gap.since, kinds))).collect();
        ended.sort();
        let (mut starts, mut unread_since) = (BTreeMap::new(), BTreeMap::new());
        let lasting: BTreeMap<_, _> =
            periods.iter().filter(|it| !it.1.is_empty()).map(|it| (it.0.since, &it.1)).collect();
        for (until, since, kinds) in ended {
            let earliest = |time: Timestamp| starts.range(time..).next().map_or(time, |(_, start)| time.min(*start));
            let mut start = kinds.is_empty().then(|| earliest(since));
            for kind in kinds {
                let first = *unread_since.entry(kind).or_insert(since);
                if lasting.get(&until).is_none_or(|next| !next.contains(kind)) {
                    unread_since.remove(kind);
                    start = start.into_iter().chain([earliest(first)]).min();
                }
            }
            if let Some(start) = start {
                starts.entry(until).and_modify(|known: &mut Timestamp| *known = start.min(*known)).or_insert(start);
            }
        }
        Self { periods, starts, record_begins }
    }

    /// When a change that the record dates at `time` happened.
    pub fn bounds(&self, time: Timestamp) -> Bounds {
        let earliest = self.starts.get(&time).copied().unwrap_or(time);
        Bounds { earliest: Some(earliest).filter(|earliest| Some(*earliest) != self.record_begins), latest: time }
    }

    /// The end of something that the record still has at `now`: it may have ended in an interruption that lasts.
    pub fn bounds_of_now(&self, now: Timestamp) -> Bounds {
        let lasting = self.of_placement(now, now).into_iter().filter(|gap| gap.until.is_none_or(|until| now < until));
        Bounds { earliest: lasting.map(|gap| gap.since).chain([now]).min(), latest: now }
    }

    /// Those that overlap a range, oldest first.
    pub fn within(&self, from: Timestamp, to: Timestamp) -> Vec<Gap> {
        self.overlapping(from, to).map(|(gap, _)| gap.clone()).collect()
    }

    /// Of those, the ones that can hide where a workload ran or could run, or how far an install was.
    pub fn of_placement(&self, from: Timestamp, to: Timestamp) -> Vec<Gap> {
        use Kind::{Event, LimitRange, PodDisruptionBudget, PriorityClass, ResourceQuota, ServiceAccount};
        const UNRELATED: [Kind; 6] =
            [Event, LimitRange, PodDisruptionBudget, PriorityClass, ResourceQuota, ServiceAccount];
        let is_related = |kind: &Text| !UNRELATED.iter().any(|unrelated| kind == unrelated);
        let related = self.overlapping(from, to).filter(|(_, kinds)| kinds.is_empty() || kinds.iter().any(is_related));
        related.map(|(gap, _)| gap.clone()).collect()
    }

    fn overlapping(&self, from: Timestamp, to: Timestamp) -> impl Iterator<Item = &(Gap, Vec<Text>)> {
        self.periods.iter().filter(move |(gap, _)| gap.since <= to && gap.until.is_none_or(|until| from <= until))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn interruptions(gaps: &[(i64, Option<i64>)], unlisted: &[(&[&str], i64, Option<i64>)]) -> Interruptions {
        let gaps = gaps.iter().map(|(since, until)| Gap { since: at(*since), until: until.map(at), cause: "".into() });
        let kinds = |kinds: &[&str]| kinds.iter().map(|kind| Text::from(*kind)).collect();
        let unlisted = unlisted.iter().map(|(names, since, until)| (kinds(names), at(*since), until.map(at)));
        Interruptions::new(Some(at(0)), gaps.collect(), unlisted)
    }

    #[test]
    fn what_was_noticed_after_a_gap_has_bounds() {
        let known = interruptions(&[(10, Some(51)), (100, None)], &[]);
        let length = |since, until| known.bounds(at(since)).length_until(known.bounds(at(until)));
        assert_eq!([length(51, 57), length(5, 51)], ["between 6s and 47s", "between 5s and 46s"]);
        assert_eq!([length(0, 7), length(5, 57)], ["at least 7s", "52s"]);
        assert_eq!(known.bounds(at(90)).length_until(known.bounds_of_now(at(120))), "between 10s and 30s");
    }

    #[test]
    fn bounds_reach_back_through_a_restart_and_a_partial_return_of_rights() {
        let unlisted: [(&[&str], _, _); 4] = [
            (&["Event"], 5, Some(20)),
            (&["Deployment", "Event", "Pod"], 20, Some(30)),
            (&["Event", "Pod"], 30, Some(40)),
            (&["Event"], 40, None),
        ];
        let known = interruptions(&[(10, Some(20)), (50, Some(55))], &unlisted);
        let earliest = [20, 30, 40, 45, 55].map(|time| known.bounds(at(time)).earliest.unwrap().as_second());
        assert_eq!(earliest, [10, 10, 10, 45, 50]);
        assert_eq!(known.bounds_of_now(at(60)), Bounds { earliest: Some(at(60)), latest: at(60) });
    }
}
