//! The tables `outbox`, `announced` and `acknowledgements`.

use std::sync::Arc;

use jiff::Timestamp;

use super::convert::{Stored, enum_forms, forms};
use crate::engine::alerts;
use crate::engine::history::{self, Match};
use crate::engine::model::{Code, Key, Severity, Text};

forms! {
    struct Message for alerts::Message {
        time: Timestamp,
        standing: bool,
        notices: Vec<Notice>,
    }

    struct Notice for alerts::Notice {
        #[serde(rename = "type")]
        kind: NoticeType,
        cluster: Option<Text>,
        cause: Text,
        code: Text,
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
        acknowledged: Option<String>,
        remains: Option<String>,
    }

    struct Actor for history::Actor {
        user: String,
        acting_as: Option<String>,
        audit_id: String,
        matched: Match,
    }

    struct Track for alerts::Track {
        news_since: Option<Timestamp>,
        standing: bool,
        unread: Vec<Text>,
        told: Option<Notice>,
        told_at: Option<Timestamp>,
        ending: Option<Notice>,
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
    }
}

enum_forms! {
    enum NoticeType for alerts::NoticeType {
        Opened = "opened",
        Resolved = "resolved",
        Blind = "blind",
        Seeing = "seeing",
        Checkpoint = "checkpoint",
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
