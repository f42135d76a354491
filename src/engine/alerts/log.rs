//! What each receiver has been sent, and what is waiting for the receiver's `after` to pass.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;

use super::notice::Notice;
use super::rate_limit::RateLimit;
use crate::engine::model::{Key, Severity, Text};

/// By receiver. A receiver that has left the settings keeps its log, so its alerts are resolved if it returns.
#[derive(Clone, Debug, Default)]
pub struct NotificationLog(pub(super) BTreeMap<Text, ReceiverLog>);

#[derive(Clone, Debug, Default)]
pub(super) struct ReceiverLog {
    /// By cause, or for Alertmanager by `cause/namespace`.
    pub alerts: BTreeMap<Text, AlertState>,
    pub opened_limit: RateLimit,
    pub resolved_limit: RateLimit,
}

/// The state of one alert at one receiver.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct AlertState {
    /// Since when there has been something to send.
    pub pending_since: Option<Timestamp>,
    /// The cause was open before the receiver was added.
    pub is_initial: bool,
    /// The kinds that could not be read when the cause was last seen.
    pub unread: Vec<Text>,
    /// The last notice sent. For Alertmanager, which is sent alerts repeatedly, its text is kept current.
    pub sent: Option<Arc<Notice>>,
    pub sent_at: Option<Timestamp>,
    /// The severity that was sent for each namespace. A namespace is removed when it recovers.
    pub namespaces: BTreeMap<Text, Severity>,
    /// The resolution, while the rate limit holds it back.
    pub resolution: Option<Arc<Notice>>,
}

impl NotificationLog {
    /// Adds a stored alert. Format 2 stored no namespaces, so those of the notice's subjects count as sent.
    pub fn insert(&mut self, receiver: Text, key: Text, mut alert: AlertState) {
        if let Some(sent) = alert.sent.as_ref().filter(|_| alert.namespaces.is_empty()) {
            let subjects = sent.subjects.iter().filter_map(|subject| subject.parse::<Key>().ok());
            alert.namespaces = subjects.map(|subject| (subject.namespace.clone(), sent.severity)).collect();
        }
        self.0.entry(receiver).or_default().alerts.insert(key, alert);
    }

    fn get(&self, receiver: &Text, key: &Text) -> Option<&AlertState> {
        self.0.get(receiver)?.alerts.get(key)
    }

    fn alerts(&self) -> impl Iterator<Item = (&Text, &Text, &AlertState)> {
        self.0.iter().flat_map(|(name, log)| log.alerts.iter().map(move |(key, alert)| (name, key, alert)))
    }

    /// The receiver, the key and the current state, if any, of each alert that differs.
    pub fn changes_since<'a>(
        &'a self,
        earlier: &'a Self,
    ) -> impl Iterator<Item = (&'a Text, &'a Text, Option<&'a AlertState>)> {
        let removed = earlier.alerts().filter(|(receiver, key, _)| self.get(receiver, key).is_none());
        let changed = self.alerts().filter(|(receiver, key, alert)| earlier.get(receiver, key) != Some(alert));
        (removed.map(|(receiver, key, _)| (receiver, key, None)))
            .chain(changed.map(|(receiver, key, alert)| (receiver, key, Some(alert))))
    }
}
