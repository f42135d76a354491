//! The tables `outbox`, `announced` and `acknowledgements`.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;

use super::convert::{Stored, enum_forms, forms};
use crate::engine::alerts;
use crate::engine::history::{self, Match};
use crate::engine::model::{Code, Key, Labels, Severity, Text, is_default};

forms! {
    struct Message for alerts::Message {
        time: Timestamp,
        #[serde(rename = "standing")]
        is_initial: bool,
        notices: Vec<Notice>,
    }

    struct Notice for alerts::Notice {
        #[serde(rename = "type")]
        kind: NoticeType,
        cluster: Option<Text>,
        cause: Text,
        code: Text,
        #[serde(default, skip_serializing_if = "is_default")]
        namespace: Option<Text>,
        #[serde(default, skip_serializing_if = "is_default")]
        labels: Labels,
        severity: Severity,
        summary: String,
        subjects: Vec<String>,
        subject_count: usize,
        since: Timestamp,
        change: Option<String>,
        manager: Option<Text>,
        actor: Option<Actor>,
        fix: Option<String>,
        command: Option<String>,
        worsened: bool,
        #[serde(default, skip_serializing_if = "is_default")]
        new_namespaces: Vec<Text>,
        acknowledged: Option<String>,
        remains: Option<String>,
    }

    struct Actor for history::Actor {
        user: String,
        acting_as: Option<String>,
        audit_id: String,
        matched: Match,
    }

    struct AlertState for alerts::AlertState {
        #[serde(rename = "newsSince")]
        pending_since: Option<Timestamp>,
        #[serde(rename = "standing")]
        is_initial: bool,
        unread: Vec<Text>,
        #[serde(rename = "told")]
        sent: Option<Notice>,
        #[serde(rename = "toldAt")]
        sent_at: Option<Timestamp>,
        #[serde(default)]
        namespaces: BTreeMap<Text, Severity>,
        #[serde(rename = "ending")]
        resolution: Option<Notice>,
    }

    struct Acknowledgement for alerts::Acknowledgement {
        by: Option<Text>,
        note: String,
        time: Timestamp,
        subject: Key,
        code: Code,
        severity: Severity,
        subject_count: usize,
        unread: Vec<Text>,
        #[serde(default, skip_serializing_if = "is_default")]
        namespaces: Vec<Text>,
    }
}

enum_forms! {
    enum NoticeType for alerts::NoticeType {
        Opened = "opened",
        Resolved = "resolved",
        Disconnected = "blind",
        Reconnected = "seeing",
        Checkpoint = "checkpoint",
    }
}

impl Stored for BTreeMap<Text, Severity> {
    type Form = Self;

    fn to_form(&self) -> Self {
        self.clone()
    }

    fn from_form(form: Self) -> Self {
        form
    }
}

impl Stored for Arc<alerts::Notice> {
    type Form = Notice;

    fn to_form(&self) -> Notice {
        alerts::Notice::to_form(self)
    }

    fn from_form(form: Notice) -> Self {
        Self::new(Stored::from_form(form))
    }
}
