//! What is said about one cause. It holds only text, as it may wait in the outbox across an upgrade.

use jiff::Timestamp;

use super::causes::cause_key;
use crate::engine::history::{Actor, Entry, Trigger};
use crate::engine::model::{Labels, Severity, Text, words};

/// The `cause` and `code` of the notices about Bayplan's own connection to the cluster.
pub(super) const DISCONNECTED: &str = "blind";
pub(super) const MAX_TEXT_CHARS: usize = 1200;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum NoticeType {
    Opened,
    Resolved,
    Disconnected,
    Reconnected,
    /// For webhooks only. Its `summary` is the signed checkpoint.
    Checkpoint,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Notice {
    pub kind: NoticeType,
    /// The uid of kube-system, if it was known when the cause was first sent.
    pub cluster: Option<Text>,
    pub cause: Text,
    pub code: Text,
    /// For Alertmanager, which has an alert for each namespace of a cause. Empty for cluster-scoped subjects.
    pub namespace: Option<Text>,
    /// For Alertmanager: see `alert_labels`.
    pub labels: Labels,
    pub severity: Severity,
    pub summary: String,
    /// The first is the one that `summary` and `fix` are about. There may be fewer than `subject_count`.
    pub subjects: Vec<String>,
    pub subject_count: usize,
    pub since: Timestamp,
    /// A clause: the change that opened the cause, or for `Resolved` the change that resolved it.
    pub change: Option<String>,
    /// The field manager that wrote `change`.
    pub manager: Option<Text>,
    /// Who made `change`, if its audit event had come by then.
    pub actor: Option<Actor>,
    pub fix: Option<String>,
    pub command: Option<String>,
    /// The cause was sent or acknowledged before, and has grown worse.
    pub worsened: bool,
    /// The first few namespaces that the cause has reached since the last notice.
    pub new_namespaces: Vec<Text>,
    /// A sentence: who has acknowledged the cause.
    pub acknowledged: Option<String>,
    /// For `Resolved`, a sentence: the cause is still there, and why it is no longer for this receiver.
    pub remains: Option<String>,
}

/// One request to one receiver. Chat and webhooks get several notices only as a summary, and then all of one type.
#[derive(Clone, Debug, PartialEq)]
pub struct Message {
    pub time: Timestamp,
    /// The causes were open before the receiver was added.
    pub is_initial: bool,
    pub notices: Vec<Notice>,
}

impl Message {
    pub fn checkpoint(text: &str, cluster: Option<&str>, time: Timestamp) -> Self {
        let (name, summary, cluster) = (NoticeType::Checkpoint.as_str(), text.to_owned(), cluster.map(Text::from));
        let notice = Notice { summary, cluster, ..Notice::new(NoticeType::Checkpoint, name, name, "", time) };
        Self { time, is_initial: false, notices: vec![Notice { severity: Severity::Info, ..notice }] }
    }
}

impl NoticeType {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Opened => "opened",
            Self::Resolved => "resolved",
            Self::Disconnected => "blind",
            Self::Reconnected => "seeing",
            Self::Checkpoint => "checkpoint",
        }
    }
}

impl Notice {
    /// An error with no subject.
    pub fn new(kind: NoticeType, cause: &str, code: &str, summary: &str, since: Timestamp) -> Self {
        Self {
            kind,
            cluster: None,
            cause: cause.into(),
            code: code.into(),
            namespace: None,
            labels: Labels::new(),
            severity: Severity::Error,
            summary: words::one_line(summary, MAX_TEXT_CHARS),
            subjects: Vec::new(),
            subject_count: 0,
            since,
            change: None,
            manager: None,
            actor: None,
            fix: None,
            command: None,
            worsened: false,
            new_namespaces: Vec::new(),
            acknowledged: None,
            remains: None,
        }
    }

    /// Notices with one key are about one alert, and the latest replaces the others.
    pub fn key(&self) -> Text {
        cause_key(&self.cause, self.namespace.as_deref())
    }

    pub fn is_about_findings(&self) -> bool {
        matches!(self.kind, NoticeType::Opened | NoticeType::Resolved)
    }

    pub fn is_firing(&self) -> bool {
        matches!(self.kind, NoticeType::Opened | NoticeType::Disconnected)
    }

    pub fn resolution(&self) -> Self {
        let (kind, summary) = match self.kind {
            NoticeType::Disconnected => (NoticeType::Reconnected, "Bayplan can read the cluster again."),
            _ => (NoticeType::Resolved, self.summary.as_str()),
        };
        Self {
            cluster: self.cluster.clone(),
            namespace: self.namespace.clone(),
            labels: self.labels.clone(),
            severity: self.severity,
            subjects: self.subjects.clone(),
            subject_count: self.subject_count,
            ..Self::new(kind, &self.cause, &self.code, summary, self.since)
        }
    }

    pub(super) fn set_change(&mut self, trigger: &Trigger) {
        self.change = Some(words::one_line(&trigger.summary, MAX_TEXT_CHARS));
        self.manager = trigger.manager.as_ref().map(|manager| words::one_line(manager, 128).into());
    }

    /// `entry` resolved the first subject's finding. With several subjects, another change may have ended the last.
    pub fn credit_resolution(&mut self, entry: Entry) {
        let Some(trigger) = &entry.detail.trigger else { return };
        if self.subject_count == 1 || self.change == Some(words::one_line(&trigger.summary, MAX_TEXT_CHARS)) {
            self.set_change(trigger);
            self.actor = entry.actor;
        }
    }

    pub fn change_with_author(&self) -> Option<String> {
        let writer = self.manager.as_ref().map(|manager| format!(", written by {manager}")).unwrap_or_default();
        let actor = self.actor.as_ref().map(|actor| format!(", made by {actor}")).unwrap_or_default();
        Some(format!("{}{writer}{actor}", self.change.as_ref()?))
    }
}
