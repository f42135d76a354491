//! Sums up the state of the connection and of each feed as one of: listing, synced, lost.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::event::{Event, Progress};
use crate::engine::model::Scope;

/// How long nodes or pods may go unwatched before the view counts as stale.
const TOLERANCE: Duration = Duration::from_secs(15);
/// The same for any other kind, which as a rule has become a hole long before.
const WIDER_TOLERANCE: Duration = Duration::from_secs(90);

/// A feed that is neither being watched nor known to be a hole.
struct Lag {
    since: Instant,
    is_vital: bool,
    /// The state is unfit to be shown until this feed has caught up.
    is_blocking: bool,
    trouble: Option<String>,
}

#[derive(Default, PartialEq)]
enum Reported {
    #[default]
    Nothing,
    Listing(Progress),
    Synced,
    Lost(String),
}

#[derive(Default)]
pub struct Status {
    feeds: usize,
    lagging: BTreeMap<Scope, Lag>,
    listed_objects: usize,
    outage: Option<String>,
    has_synced: bool,
    told: Reported,
}

impl Status {
    pub fn set_feed_count(&mut self, feeds: usize) {
        self.feeds = feeds;
    }

    pub fn set_outage(&mut self, reason: Option<String>) {
        self.outage = reason;
    }

    pub fn fall_behind(&mut self, scope: &Scope, is_vital: bool, trouble: Option<String>, now: Instant) {
        let new = Lag { since: now, is_vital, is_blocking: false, trouble: None };
        self.lagging.entry(scope.clone()).or_insert(new).trouble = trouble;
    }

    /// Holds the view back until this lagging feed has caught up.
    pub fn wait_for(&mut self, scope: &Scope) {
        if let Some(lag) = self.lagging.get_mut(scope) {
            lag.is_blocking = true;
        }
    }

    pub fn count_listed(&mut self, scope: &Scope, objects: usize) {
        self.listed_objects += objects;
        if let Some(lag) = self.lagging.get_mut(scope) {
            lag.trouble = None;
            lag.is_blocking |= lag.is_vital;
        }
    }

    pub fn settle(&mut self, scope: &Scope) {
        self.lagging.remove(scope);
    }

    pub fn is_up_to_date(&self) -> bool {
        self.told == Reported::Synced && self.lagging.values().all(|lag| !lag.is_vital)
    }

    /// What the service has yet to hear.
    pub fn news(&mut self, now: Instant) -> Option<Event> {
        let state = self.state(now).filter(|state| *state != self.told)?;
        let event = match &state {
            Reported::Nothing => return None,
            Reported::Listing(progress) => Event::Listing(progress.clone()),
            Reported::Lost(reason) => {
                tracing::warn!("{reason}");
                Event::Lost(reason.clone())
            }
            Reported::Synced => {
                if matches!(self.told, Reported::Lost(_)) {
                    tracing::info!("in touch with the cluster again");
                }
                (self.has_synced, self.listed_objects) = (true, 0);
                Event::Synced
            }
        };
        self.told = state;
        Some(event)
    }

    /// `None` while what was last told stands.
    fn state(&self, now: Instant) -> Option<Reported> {
        if let Some(reason) = self.outage.clone().or_else(|| self.overdue(now)) {
            return Some(Reported::Lost(reason));
        }
        if self.lagging.is_empty() {
            return Some(Reported::Synced);
        }
        let waiting_for = self.lagging.keys().map(|scope| scope.kind.clone()).collect();
        let listing = Reported::Listing(Progress { feeds: self.feeds, waiting_for, objects: self.listed_objects });
        match self.told {
            Reported::Synced => self.lagging.values().any(|lag| lag.is_blocking).then_some(listing),
            Reported::Lost(_) if self.has_synced => None,
            _ => Some(listing),
        }
    }

    fn overdue(&self, now: Instant) -> Option<String> {
        let tolerance = |lag: &Lag| if lag.is_vital { TOLERANCE } else { WIDER_TOLERANCE };
        let mut late = self.lagging.values().filter(|lag| now.duration_since(lag.since) > tolerance(lag));
        // A long first list is no fault; a long later one leaves the view stale.
        let catching_up = || self.has_synced.then(|| "catching up with the changes in the cluster".to_owned());
        late.clone().find_map(|lag| lag.trouble.clone()).or_else(|| late.next().and_then(|_| catching_up()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scope(kind: &str) -> Scope {
        Scope { kind: kind.into(), name: None }
    }

    fn synced(now: Instant) -> Status {
        let mut status = Status::default();
        assert!(matches!(status.news(now), Some(Event::Synced)));
        status
    }

    #[test]
    fn a_long_first_list_is_progress_and_a_long_later_one_is_staleness() {
        let (mut status, start) = (Status::default(), Instant::now());
        for round in 0..2 {
            status.fall_behind(&scope("Pod"), true, None, start);
            status.count_listed(&scope("Pod"), 500);
            assert!(matches!(status.news(start), Some(Event::Listing(Progress { objects: 500, .. }))));
            assert_eq!(matches!(status.news(start + 2 * TOLERANCE), Some(Event::Lost(_))), round == 1);
            status.settle(&scope("Pod"));
            assert!(matches!(status.news(start), Some(Event::Synced)));
        }
    }

    #[test]
    fn a_watch_that_is_reopened_at_once_is_no_news() {
        let now = Instant::now();
        let mut status = synced(now);
        status.fall_behind(&scope("Node"), true, Some("reset".to_owned()), now);
        assert!(status.news(now + TOLERANCE / 2).is_none() && !status.is_up_to_date());
        status.settle(&scope("Node"));
        assert!(status.news(now + TOLERANCE * 2).is_none() && status.is_up_to_date());
    }

    #[test]
    fn no_kind_stays_behind_unsaid() {
        let now = Instant::now();
        let mut status = synced(now);
        status.fall_behind(&scope("Job"), false, None, now);
        assert!(status.news(now + TOLERANCE * 2).is_none());
        assert!(matches!(status.news(now + WIDER_TOLERANCE * 2), Some(Event::Lost(_))));
    }

    #[test]
    fn an_outage_ends_only_when_every_feed_has_caught_up() {
        let now = Instant::now();
        let mut status = synced(now);
        status.fall_behind(&scope("Job"), false, None, now);
        status.set_outage(Some("refused".to_owned()));
        assert!(matches!(status.news(now), Some(Event::Lost(reason)) if reason == "refused"));
        status.set_outage(None);
        assert!(status.news(now).is_none());
        status.settle(&scope("Job"));
        assert!(matches!(status.news(now), Some(Event::Synced)));
    }
}
