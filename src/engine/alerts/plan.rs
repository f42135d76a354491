//! Decides what to queue for each receiver.

use std::cell::LazyCell;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;

use super::acknowledgement::{Acknowledgement, Acknowledgements};
use super::causes::{Cause, Causes, Events, by_cause, cause_key};
use super::log::{AlertState, NotificationLog, ReceiverLog};
use super::notice::{DISCONNECTED, Message, Notice, NoticeType};
use super::rate_limit::{Batching, MAX_SINGLE_MESSAGES, RateLimit};
use crate::engine::analysis::View;
use crate::engine::findings::{Finding, PodState};
use crate::engine::history::{Actor, Entry, EntryType, Trigger};
use crate::engine::model::{Labels, Severity, Text, words};
use crate::engine::settings::{Channel, Receiver};

/// A new receiver gets a summary if more causes than this are open already.
const MAX_INITIAL_MESSAGES: usize = 3;
const MAX_NOTICES_PER_MESSAGE: usize = 500;
const MAX_NEW_NAMESPACES: usize = 20;

#[derive(Clone, Copy)]
pub struct PlanInput<'a> {
    pub time: Timestamp,
    pub receivers: &'a [Receiver],
    pub acknowledgements: &'a Acknowledgements,
    pub cluster: Option<&'a str>,
    /// A clause: why Bayplan cannot read the cluster.
    pub disconnected: Option<&'a str>,
    /// `None` while disconnected: nothing opens or resolves then.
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
    pub log: NotificationLog,
    /// Each with its receiver's name, in the order of sending.
    pub messages: Vec<(Text, Message)>,
    /// When to plan again even if nothing changes.
    pub next: Option<Timestamp>,
    /// By cause, the finding that these messages describe.
    pub leads: BTreeMap<Text, Finding>,
}

impl Plan {
    pub fn new(log: &NotificationLog, input: PlanInput) -> Self {
        let mut plan = Self { log: log.clone(), ..Self::default() };
        let current = input.step.filter(|_| !input.receivers.is_empty()).map(|step| Current {
            step,
            events: Events::new(step.view, step.entries),
            causes: by_cause(step.view, |_| true),
        });
        for receiver in input.receivers {
            let mut log = plan.log.0.remove(&receiver.name).unwrap_or_default();
            let mut planner = Planner { plan: &mut plan, input, receiver };
            planner.plan_connection(&mut log.alerts);
            if let Some(current) = &current {
                let firing = planner.firing(current.step.view);
                planner.plan_opened(&mut log, current, &firing);
                planner.plan_resolved(&mut log, current, &firing);
            }
            plan.log.0.insert(receiver.name.clone(), log);
        }
        plan
    }

    /// Adds to the notices the changes, by cause, that history finds behind `leads`.
    pub fn credit(&mut self, triggers: &BTreeMap<Text, (Trigger, Option<Actor>)>) {
        for (receiver, message) in &mut self.messages {
            for notice in message.notices.iter_mut().filter(|notice| notice.kind == NoticeType::Opened) {
                let Some((trigger, actor)) = triggers.get(&notice.cause) else { continue };
                notice.set_change(trigger);
                notice.actor.clone_from(actor);
                if let Some(alert) = self.log.0.get_mut(receiver).and_then(|log| log.alerts.get_mut(&notice.key())) {
                    alert.sent = Some(Arc::new(notice.clone()));
                }
            }
        }
    }
}

/// The labels that Alertmanager routes on: the receiver's own, the namespace, and the severity in Prometheus' words.
/// They are stored with the notice, so that an alert is resolved under the labels that it fired with.
pub fn alert_labels(receiver: &Receiver, namespace: &str, severity: Severity) -> Labels {
    if receiver.channel() != Channel::Alertmanager {
        return Labels::new();
    }
    let severity = if severity == Severity::Error { "critical" } else { severity.as_str() };
    let own = [("severity", severity), ("namespace", namespace)].into_iter().filter(|(_, value)| !value.is_empty());
    receiver.labels.clone().into_iter().chain(own.map(|(name, value)| (name.into(), value.into()))).collect()
}

/// What is worked out from a step once, for all receivers.
struct Current<'a> {
    step: Step<'a>,
    events: Events<'a>,
    /// In every namespace and of every severity, ignored or not.
    causes: Causes<'a>,
}

/// By the key of the alert.
type Firing<'a> = BTreeMap<Text, Cause<'a>>;

/// The workloads that have a Pending pod, and a firing finding that explains it.
fn pending_subjects(view: &View, firing: &Firing) -> BTreeSet<String> {
    let explains = |finding: &&&Finding| {
        PodState::Pending.codes().contains(&finding.code)
            && view.workloads.get(&finding.subject).is_some_and(|it| it.account.count(PodState::Pending) > 0)
    };
    firing.values().flat_map(|cause| &cause.findings).filter(explains).map(|it| it.subject.to_string()).collect()
}

struct Planner<'a> {
    plan: &'a mut Plan,
    input: PlanInput<'a>,
    receiver: &'a Receiver,
}

impl Planner<'_> {
    fn plan_connection(&mut self, alerts: &mut BTreeMap<Text, AlertState>) {
        let Some(why) = self.input.disconnected else {
            // Just after a start there is no step, and the connection's state is not known yet.
            let alert = self.input.step.and_then(|_| alerts.remove(&Text::from(DISCONNECTED)));
            return self
                .queue(alert.and_then(|alert| alert.sent).iter().map(|sent| sent.resolution()).collect(), false);
        };
        let (alert, labels) = (alerts.entry(DISCONNECTED.into()).or_default(), self.labels("", Severity::Error));
        if self.is_due(alert, alert.sent.as_ref().is_none_or(|sent| sent.labels != labels)) {
            let summary = format!("Bayplan cannot read the cluster, so it cannot report new problems: {why}.");
            let since = alert.pending_since.unwrap_or(self.input.time);
            let notice = Notice::new(NoticeType::Disconnected, DISCONNECTED, DISCONNECTED, &summary, since);
            let notices = self.mark_sent(alert, Notice { labels, ..notice });
            self.queue(notices, false);
        }
    }

    /// The causes that the receiver covers. Alertmanager has an alert for each namespace of a cause.
    fn firing<'v>(&self, view: &'v View) -> Firing<'v> {
        let causes = by_cause(view, |finding| {
            finding.ignored.is_none()
                && finding.severity >= self.receiver.min_severity
                && self.receiver.covers(&finding.subject.namespace)
        });
        if !self.is_alertmanager() {
            return causes.into_iter().map(|(key, cause)| (key.clone(), cause)).collect();
        }
        let parts = causes.values().flat_map(Cause::by_namespace);
        parts.map(|(namespace, part)| (cause_key(&part.lead.cause, Some(namespace)), part)).collect()
    }

    fn plan_opened(&mut self, log: &mut ReceiverLog, current: &Current, firing: &Firing) {
        let is_new_receiver = current.step.before.settings.notify.iter().all(|known| known.name != self.receiver.name);
        let mut due = Vec::new();
        for (key, cause) in firing {
            let new = || AlertState { is_initial: is_new_receiver, ..AlertState::default() };
            let (alert, namespaces) = (log.alerts.entry(key.clone()).or_insert_with(new), cause.by_namespace());
            alert.resolution = None;
            alert.unread.clone_from(&current.events.unread);
            alert.namespaces.retain(|namespace, _| namespaces.contains_key(namespace));
            let lead = self.finding_to_send(alert, cause, &namespaces, current);
            if self.is_due(alert, lead.is_some()) {
                due.extend(lead.map(|lead| (key, cause, lead, alert.is_initial)));
            } else if self.is_alertmanager() {
                self.refresh(alert, cause);
            }
        }
        due.sort_by_key(|(_, cause, ..)| Reverse((cause.severity(), cause.subjects.len())));
        let is_initial = due.iter().all(|(.., is_initial)| *is_initial);
        let max_single = if is_initial { MAX_INITIAL_MESSAGES } else { MAX_SINGLE_MESSAGES };
        let Some(size) = self.message_size(&mut log.opened_limit, due.len(), max_single) else { return };

        for batch in due.chunks(size) {
            let mut notices = Vec::new();
            for &(key, cause, lead, _) in batch {
                let alert = log.alerts.entry(key.clone()).or_default();
                let mut notice = self.describe(cause, lead);
                notice.worsened = alert.sent.is_some() || notice.acknowledged.is_some() && !self.is_alertmanager();
                let severities = cause.by_namespace().into_iter().map(|(name, part)| (name.clone(), part.severity()));
                let earlier = std::mem::replace(&mut alert.namespaces, severities.collect());
                if alert.sent.is_some() {
                    let new = alert.namespaces.keys().filter(|name| !name.is_empty() && !earlier.contains_key(*name));
                    notice.new_namespaces = new.take(MAX_NEW_NAMESPACES).cloned().collect();
                }
                if let Some(trigger) = current.events.trigger(EntryType::FindingOpened, &lead.cause) {
                    notice.set_change(trigger);
                }
                notices.extend(self.mark_sent(alert, notice));
                self.plan.leads.insert(lead.cause.clone(), lead.clone());
            }
            self.queue(notices, is_initial);
        }
    }

    /// The finding to lead a notice with, if the cause has reached a namespace or a severity that was not sent.
    fn finding_to_send<'v>(
        &self,
        alert: &AlertState,
        cause: &Cause<'v>,
        namespaces: &Causes<'v>,
        current: &Current,
    ) -> Option<&'v Finding> {
        let sent_severity = |part: &Cause| alert.namespaces.get(&part.lead.subject.namespace).copied();
        let is_quieted = |part: &Cause| {
            let own = self.acknowledgement(&cause_key(&part.lead.cause, Some(&part.lead.subject.namespace)));
            own.is_some_and(|acknowledgement| !acknowledgement.is_outgrown_by(part))
        };
        let unsent =
            || namespaces.values().filter(|part| Some(part.severity()) > sent_severity(part) && !is_quieted(part));
        let rank = |lead: &&Finding| (Reverse(lead.severity), lead.since);
        let worst = unsent().map(|part| part.lead).min_by_key(rank);
        let Some(acknowledgement) = self.acknowledgement(&cause.lead.cause) else {
            let labels = |sent: &Notice| self.labels(&cause.lead.subject.namespace, sent.severity);
            let is_relabelled = alert.sent.as_ref().is_some_and(|sent| sent.labels != labels(sent));
            return worst.or(is_relabelled.then_some(cause.lead));
        };
        let uncovered = unsent().filter(|part| !acknowledgement.covers(part)).map(|part| part.lead).min_by_key(rank);
        // Sent once, since whoever acknowledged the cause thinks that it is smaller than it is.
        let has_spread = alert.sent_at <= Some(acknowledgement.time)
            && alert.sent.as_ref().is_some_and(|sent| cause.subjects.len() > sent.subject_count);
        let is_outgrown = current.causes.get(&cause.lead.cause).is_some_and(|all| acknowledgement.is_outgrown_by(all));
        uncovered.or(worst.or(has_spread.then_some(cause.lead)).filter(|_| is_outgrown))
    }

    /// An acknowledgement quiets only chat and webhooks: Alertmanager has silences of its own.
    fn acknowledgement(&self, key: &Text) -> Option<&Acknowledgement> {
        self.input.acknowledgements.get(key).filter(|_| !self.is_alertmanager())
    }

    fn describe(&self, cause: &Cause, lead: &Finding) -> Notice {
        Notice {
            acknowledged: Acknowledgement::of(self.input.acknowledgements, lead).map(Acknowledgement::told),
            namespace: self.is_alertmanager().then(|| lead.subject.namespace.clone()),
            labels: self.labels(&lead.subject.namespace, cause.severity()),
            ..cause.notice(lead)
        }
    }

    /// Keeps an alert's text current, and its labels and start as they were.
    fn refresh(&self, alert: &mut AlertState, cause: &Cause) {
        let Some(sent) = &alert.sent else { return };
        let Notice { summary, subjects, subject_count, fix, command, acknowledged, .. } =
            self.describe(cause, cause.lead);
        let current = Notice { summary, subjects, subject_count, fix, command, acknowledged, ..Notice::clone(sent) };
        alert.sent = Some(Arc::new(current));
    }

    fn plan_resolved(&mut self, log: &mut ReceiverLog, current: &Current, firing: &Firing) {
        let pending = LazyCell::new(|| pending_subjects(current.step.view, firing));
        log.alerts.retain(|key, alert| {
            if key == DISCONNECTED || firing.contains_key(key) {
                return true;
            }
            alert.pending_since = None;
            let Some(sent) = &alert.sent else { return false };
            let uncovered = current.causes.get(&sent.cause).map(|cause| self.why_not_covered(cause.lead));
            let was_pending = PodState::Pending.codes().iter().any(|code| code.as_str() == sent.code.as_str());
            let stuck = sent.subjects.iter().filter(|subject| was_pending && pending.contains(*subject)).count();
            // Only the cause has changed: every workload that the receiver was told of still has a Pending pod.
            let is_unhelped = stuck > 0 && stuck == sent.subjects.len() && uncovered.is_none();
            if alert.resolution.is_none() && !is_unhelped && !current.events.may_hide(&sent.cause, &alert.unread) {
                let mut resolution = sent.resolution();
                let others = || "Some of its workloads still have Pending pods, for another cause.".to_owned();
                resolution.remains = uncovered.or_else(|| (stuck > 0).then(others));
                if let Some(trigger) = current.events.trigger(EntryType::FindingResolved, &sent.cause) {
                    resolution.set_change(trigger);
                }
                alert.resolution = Some(Arc::new(resolution));
            }
            true
        });
        let resolved: Vec<Notice> =
            log.alerts.values().filter_map(|alert| alert.resolution.as_deref()).cloned().collect();
        let Some(size) = self.message_size(&mut log.resolved_limit, resolved.len(), MAX_SINGLE_MESSAGES) else {
            return;
        };
        log.alerts.retain(|_, alert| alert.resolution.is_none());
        resolved.chunks(size).for_each(|batch| self.queue(batch.to_vec(), false));
    }

    fn why_not_covered(&self, lead: &Finding) -> String {
        match &lead.ignored {
            Some(rule) => {
                format!("It is still there, and an ignore rule hides it: {}", words::one_line(&rule.reason, 300))
            }
            None if lead.severity < self.receiver.min_severity => format!("It is still there, as {}.", lead.severity),
            None => "It is still there, in other namespaces or at a lower severity.".to_owned(),
        }
    }

    /// Whether there has been something to send for the receiver's `after`.
    fn is_due(&mut self, alert: &mut AlertState, has_news: bool) -> bool {
        let now = self.input.time;
        alert.pending_since = has_news.then(|| alert.pending_since.unwrap_or(now).min(now));
        let Some(due) = alert.pending_since.and_then(|since| since.checked_add(self.receiver.after).ok()) else {
            return false;
        };
        if due > now {
            self.wake_at(due);
        }
        due <= now
    }

    /// How many of `count` notices go into one message. `None` if none may go now.
    fn message_size(&mut self, limit: &mut RateLimit, count: usize, max_single: usize) -> Option<usize> {
        // Alertmanager does its own grouping.
        if count == 0 || self.is_alertmanager() {
            return Some(MAX_NOTICES_PER_MESSAGE);
        }
        match limit.take(count, max_single, self.input.time) {
            Batching::Single => Some(1),
            Batching::Summary => Some(MAX_NOTICES_PER_MESSAGE),
            Batching::NotBefore(time) => {
                self.wake_at(time);
                None
            }
        }
    }

    /// Returns the notices to queue. An alert is its labels, so new labels also resolve the alert that they replace.
    fn mark_sent(&self, alert: &mut AlertState, notice: Notice) -> Vec<Notice> {
        let notice = Notice { cluster: self.input.cluster.map(Text::from), ..notice };
        let replaced = alert.sent.replace(Arc::new(notice.clone())).filter(|sent| sent.labels != notice.labels);
        (alert.sent_at, alert.pending_since, alert.is_initial) = (Some(self.input.time), None, false);
        let resolution = replaced.filter(|_| self.is_alertmanager()).map(|sent| sent.resolution());
        [notice].into_iter().chain(resolution).collect()
    }

    fn queue(&mut self, notices: Vec<Notice>, is_initial: bool) {
        if !notices.is_empty() {
            let message = Message { time: self.input.time, is_initial, notices };
            self.plan.messages.push((self.receiver.name.clone(), message));
        }
    }

    fn wake_at(&mut self, time: Timestamp) {
        self.plan.next = Some(self.plan.next.map_or(time, |next| next.min(time)));
    }

    fn labels(&self, namespace: &str, severity: Severity) -> Labels {
        alert_labels(self.receiver, namespace, severity)
    }

    fn is_alertmanager(&self) -> bool {
        self.receiver.channel() == Channel::Alertmanager
    }
}
