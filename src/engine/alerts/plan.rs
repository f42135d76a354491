//! Decides what to queue for each receiver.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;

use super::acknowledgement::Acknowledgements;
use super::causes::{Cause, Causes, Events, by_cause};
use super::ledger::{Account, Ledger, Track};
use super::notice::{BLIND, Message, Notice, NoticeType};
use super::pace::{MOST_SINGLY, Pace, Turn};
use crate::engine::analysis::View;
use crate::engine::findings::Finding;
use crate::engine::history::{Actor, Entry, EntryType, Trigger};
use crate::engine::model::{Text, words};
use crate::engine::settings::{Channel, Receiver};

/// Of the causes that were there before the receiver, more than this many go as a summary.
const MOST_STANDING_SINGLY: usize = 3;
const MOST_IN_A_MESSAGE: usize = 500;

#[derive(Clone, Copy)]
pub struct Occasion<'a> {
    pub time: Timestamp,
    pub receivers: &'a [Receiver],
    pub acknowledgements: &'a Acknowledgements,
    pub cluster: Option<&'a str>,
    /// A clause: why Bayplan cannot see the cluster.
    pub blind: Option<&'a str>,
    /// `None` while out of contact: nothing opens or resolves then.
    pub step: Option<Step<'a>>,
}

/// When only time has passed, both views are the same and there are no entries.
#[derive(Clone, Copy)]
pub struct Step<'a> {
    pub before: &'a View,
    pub view: &'a View,
    pub entries: &'a [Entry],
}

#[derive(Default)]
pub struct Plan {
    pub ledger: Ledger,
    /// Each with its receiver's name, in the order of sending.
    pub messages: Vec<(Text, Message)>,
    /// When the passing of time alone calls for another plan.
    pub next: Option<Timestamp>,
    /// By cause, the finding that leads each one that these messages open.
    pub leads: BTreeMap<Text, Finding>,
}

impl Plan {
    pub fn new(ledger: &Ledger, occasion: Occasion) -> Self {
        let mut plan = Self { ledger: ledger.clone(), ..Self::default() };
        let step = occasion.step.filter(|_| !occasion.receivers.is_empty());
        let seen = step.map(|step| Seen {
            step,
            events: Events::new(step.view, step.entries),
            causes: by_cause(step.view, |_| true),
        });
        for receiver in occasion.receivers {
            let mut account = plan.ledger.0.remove(&receiver.name).unwrap_or_default();
            let mut planner = Planner { plan: &mut plan, occasion, receiver };
            planner.sight(&mut account.tracks);
            if let Some(seen) = &seen {
                let is_wanted = |finding: &Finding| {
                    finding.ignored.is_none()
                        && finding.severity >= receiver.min_severity
                        && receiver.covers(&finding.subject.namespace)
                };
                let open = by_cause(seen.step.view, is_wanted);
                planner.open(&mut account, seen, &open);
                planner.end(&mut account, seen, &open);
            }
            plan.ledger.0.insert(receiver.name.clone(), account);
        }
        plan
    }

    /// Names the changes, by cause, that history finds behind `leads`.
    pub fn credit(&mut self, triggers: &BTreeMap<Text, (Trigger, Option<Actor>)>) {
        for (receiver, message) in &mut self.messages {
            for notice in message.notices.iter_mut().filter(|notice| notice.kind == NoticeType::Opened) {
                let Some((trigger, actor)) = triggers.get(&notice.cause) else { continue };
                notice.credit(trigger);
                notice.actor.clone_from(actor);
                let account = self.ledger.0.get_mut(receiver);
                if let Some(track) = account.and_then(|account| account.tracks.get_mut(&notice.cause)) {
                    track.told = Some(Arc::new(notice.clone()));
                }
            }
        }
    }
}

/// What is worked out from a step once, for all receivers.
struct Seen<'a> {
    step: Step<'a>,
    events: Events<'a>,
    /// Whatever their namespace and severity, and ignored or not.
    causes: Causes<'a>,
}

struct Planner<'a> {
    plan: &'a mut Plan,
    occasion: Occasion<'a>,
    receiver: &'a Receiver,
}

impl Planner<'_> {
    fn sight(&mut self, tracks: &mut BTreeMap<Text, Track>) {
        let Some(why) = self.occasion.blind else {
            // Just after a start, it is not known yet.
            let track = self.occasion.step.and_then(|_| tracks.remove(&Text::from(BLIND)));
            return self.queue(track.and_then(|track| track.told).iter().map(|told| told.ended()).collect(), false);
        };
        let track = tracks.entry(BLIND.into()).or_default();
        if self.is_due(track, track.told.is_none()) {
            let summary = format!("Bayplan cannot see the cluster, so its silence means nothing: {why}.");
            let since = track.news_since.unwrap_or(self.occasion.time);
            let notice = self.tell(track, Notice::new(NoticeType::Blind, BLIND, BLIND, &summary, since));
            self.queue(vec![notice], false);
        }
    }

    fn open(&mut self, account: &mut Account, seen: &Seen, open: &Causes) {
        let is_new_receiver = seen.step.before.settings.notify.iter().all(|known| known.name != self.receiver.name);
        let mut due: Vec<(&Cause, bool)> = Vec::new();
        for (key, cause) in open {
            let new = || Track { standing: is_new_receiver, ..Track::default() };
            let track = account.tracks.entry(Text::clone(key)).or_insert_with(new);
            track.ending = None;
            track.unread.clone_from(&seen.events.unread);
            if self.is_due(track, self.is_news(track, cause, seen)) {
                due.push((cause, track.standing));
            } else if self.is_alertmanager() {
                self.refresh(track, cause);
            }
        }
        due.sort_by_key(|(cause, _)| std::cmp::Reverse((cause.severity(), cause.subjects.len())));
        let standing = due.iter().all(|(_, standing)| *standing);
        let most = if standing { MOST_STANDING_SINGLY } else { MOST_SINGLY };
        let Some(size) = self.message_size(&mut account.openings, due.len(), most) else { return };

        for batch in due.chunks(size) {
            let mut notices = Vec::new();
            for (cause, _) in batch {
                let key = &cause.lead.cause;
                let track = account.tracks.entry(key.clone()).or_default();
                let earlier = track.told.clone();
                let mut notice = self.describe(cause);
                notice.worsened = earlier.is_some() || notice.acknowledged.is_some() && !self.is_alertmanager();
                seen.events.trigger(EntryType::FindingOpened, key).inspect(|trigger| notice.credit(trigger));
                notices.push(self.tell(track, notice));
                // An alert is its labels, and the severity is one of them.
                notices.extend(earlier.filter(|_| self.is_alertmanager()).map(|earlier| earlier.ended()));
                self.plan.leads.insert(key.clone(), cause.lead.clone());
            }
            self.queue(notices, standing);
        }
    }

    fn is_news(&self, track: &Track, cause: &Cause, seen: &Seen) -> bool {
        let key = &cause.lead.cause;
        let is_graver = track.told.as_ref().is_none_or(|told| cause.severity() > told.severity);
        // Alertmanager has silences of its own.
        let Some(given) = self.occasion.acknowledgements.get(key).filter(|_| !self.is_alertmanager()) else {
            return is_graver;
        };
        // Said once, since whoever has it thinks that it is smaller than it is.
        let has_spread = track.told_at <= Some(given.time)
            && track.told.as_ref().is_some_and(|told| cause.subjects.len() > told.subject_count);
        (is_graver || has_spread) && seen.causes.get(key).is_some_and(|whole| given.is_outgrown_by(whole))
    }

    fn describe(&self, cause: &Cause) -> Notice {
        let acknowledged = self.occasion.acknowledgements.get(&cause.lead.cause).map(|given| given.told());
        Notice { acknowledged, ..cause.notice() }
    }

    /// Keeps an alert's text current, and its labels and start as they were.
    fn refresh(&self, track: &mut Track, cause: &Cause) {
        let Some(told) = &track.told else { return };
        let Notice { summary, subjects, subject_count, fix, command, acknowledged, .. } = self.describe(cause);
        let current = Notice { summary, subjects, subject_count, fix, command, acknowledged, ..Notice::clone(told) };
        track.told = Some(Arc::new(current));
    }

    fn end(&mut self, account: &mut Account, seen: &Seen, open: &Causes) {
        account.tracks.retain(|key, track| {
            if key == BLIND || open.contains_key(key) {
                return true;
            }
            track.news_since = None;
            let Some(told) = &track.told else { return false };
            if track.ending.is_none() && !seen.events.may_hide(key, &track.unread) {
                let mut ending = told.ended();
                ending.remains = seen.causes.get(key).map(|cause| self.why_not_wanted(cause.lead));
                seen.events.trigger(EntryType::FindingResolved, key).inspect(|trigger| ending.credit(trigger));
                track.ending = Some(Arc::new(ending));
            }
            true
        });
        let endings: Vec<Notice> =
            account.tracks.values().filter_map(|track| track.ending.as_deref()).cloned().collect();
        let Some(size) = self.message_size(&mut account.endings, endings.len(), MOST_SINGLY) else { return };
        account.tracks.retain(|_, track| track.ending.is_none());
        endings.chunks(size).for_each(|batch| self.queue(batch.to_vec(), false));
    }

    fn why_not_wanted(&self, lead: &Finding) -> String {
        match &lead.ignored {
            Some(rule) => {
                format!("It is still there, and an ignore rule hides it: {}", words::one_line(&rule.reason, 300))
            }
            None if lead.severity < self.receiver.min_severity => format!("It is still there, as {}.", lead.severity),
            None => "It is still there, in other namespaces or at a lower severity.".to_owned(),
        }
    }

    /// Whether news has lasted for `after`.
    fn is_due(&mut self, track: &mut Track, is_news: bool) -> bool {
        let now = self.occasion.time;
        track.news_since = is_news.then(|| track.news_since.unwrap_or(now).min(now));
        let Some(due) = track.news_since.and_then(|since| since.checked_add(self.receiver.after).ok()) else {
            return false;
        };
        if due > now {
            self.wake_at(due);
        }
        due <= now
    }

    /// How many of `count` notices go into one message. `None` if none go now.
    fn message_size(&mut self, pace: &mut Pace, count: usize, most_singly: usize) -> Option<usize> {
        // Alertmanager groups by itself.
        if count == 0 || self.is_alertmanager() {
            return Some(MOST_IN_A_MESSAGE);
        }
        match pace.take(count, most_singly, self.occasion.time) {
            Turn::Singly => Some(1),
            Turn::Together => Some(MOST_IN_A_MESSAGE),
            Turn::NotBefore(time) => {
                self.wake_at(time);
                None
            }
        }
    }

    fn tell(&self, track: &mut Track, notice: Notice) -> Notice {
        let notice = Notice { cluster: self.occasion.cluster.map(Text::from), ..notice };
        (track.told, track.told_at) = (Some(Arc::new(notice.clone())), Some(self.occasion.time));
        (track.news_since, track.standing) = (None, false);
        notice
    }

    fn queue(&mut self, notices: Vec<Notice>, standing: bool) {
        if !notices.is_empty() {
            let message = Message { time: self.occasion.time, standing, notices };
            self.plan.messages.push((self.receiver.name.clone(), message));
        }
    }

    fn wake_at(&mut self, time: Timestamp) {
        self.plan.next = Some(self.plan.next.map_or(time, |next| next.min(time)));
    }

    fn is_alertmanager(&self) -> bool {
        self.receiver.channel() == Channel::Alertmanager
    }
}
