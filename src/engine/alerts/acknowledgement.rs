//! A user's note that they are dealing with a cause. An acknowledgement lasts as long as its cause does.

use std::fmt;

use imbl::OrdMap;
use jiff::Timestamp;

use super::causes::{Cause, Events, by_cause, cause_key};
use crate::engine::analysis::View;
use crate::engine::findings::Finding;
use crate::engine::history::{Entry, EntryType, FindingName};
use crate::engine::model::{Code, Key, Severity, Text, words};

/// In characters.
pub const MAX_NOTE_LENGTH: usize = 500;

/// By `cause_key`: an acknowledgement is of a whole cause, or of its findings in one namespace.
pub type Acknowledgements = OrdMap<Text, Acknowledgement>;

#[derive(Clone, Debug, PartialEq)]
pub struct Acknowledgement {
    /// `None` where nobody signs in.
    pub by: Option<Text>,
    pub note: String,
    pub time: Timestamp,
    /// The cause as it was then: its leading finding, how many subjects it had, and the kinds that could not be read.
    pub subject: Key,
    pub code: Code,
    pub severity: Severity,
    pub subject_count: usize,
    pub unread: Vec<Text>,
    /// The namespaces that had the cause then, in order.
    pub namespaces: Vec<Text>,
}

#[derive(Debug, PartialEq)]
pub enum Refusal {
    NoSuchCause,
    NoteTooLong,
    AlreadyAcknowledged { by: Option<Text>, yours: String },
    NotRecorded(String),
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoSuchCause => f.write_str("no open finding has this cause; it may have resolved"),
            Self::NoteTooLong => write!(f, "the note is longer than {MAX_NOTE_LENGTH} characters"),
            Self::AlreadyAcknowledged { by, yours } => write!(
                f,
                "{} has already acknowledged this cause. Read that note, and take it back if yours should replace it. Yours was “{}”",
                by.as_deref().unwrap_or("someone else"),
                words::one_line(yours, MAX_NOTE_LENGTH)
            ),
            Self::NotRecorded(cause) => write!(f, "it could not be recorded: {cause}"),
        }
    }
}

impl Acknowledgement {
    /// The acknowledgement of the finding's namespace, or else of its whole cause.
    pub fn of<'a>(all: &'a Acknowledgements, finding: &Finding) -> Option<&'a Self> {
        all.get(&cause_key(&finding.cause, Some(&finding.subject.namespace))).or_else(|| all.get(&finding.cause))
    }

    pub fn new(view: &View, key: &str, by: Option<&str>, note: &str, time: Timestamp) -> Result<Self, Refusal> {
        let note = note.trim().replace("\r\n", "\n");
        if note.chars().count() > MAX_NOTE_LENGTH {
            return Err(Refusal::NoteTooLong);
        }
        let (cause, namespace) = split_key(key);
        let is_named = |finding: &Finding| {
            finding.cause == cause && namespace.is_none_or(|namespace| finding.subject.namespace == namespace)
        };
        let (_, cause) = by_cause(view, is_named).pop_first().ok_or(Refusal::NoSuchCause)?;
        let Cause { lead, subjects, .. } = &cause;
        Ok(Self {
            by: by.map(Text::from),
            note,
            time,
            subject: lead.subject.clone(),
            code: lead.code,
            severity: lead.severity,
            subject_count: subjects.len(),
            unread: view.not_checked(),
            namespaces: cause.by_namespace().into_keys().cloned().collect(),
        })
    }

    /// `Acknowledged by alice: on it`.
    pub fn told(&self) -> String {
        let by = by_user(self.by.as_deref());
        let colon = if self.note.is_empty() { "" } else { ": " };
        format!("Acknowledged{by}{colon}{}", words::one_line(&self.note, MAX_NOTE_LENGTH))
    }

    pub fn given_entry(&self, key: &Text) -> Entry {
        self.entry(EntryType::Acknowledged, key, &self.told(), self.time)
    }

    pub fn withdrawn_entry(&self, key: &Text, by: Option<&str>, time: Timestamp) -> Entry {
        let told = format!("The acknowledgement was taken back{}", by_user(by));
        self.entry(EntryType::AcknowledgementEnded, key, &told, time)
    }

    pub fn outlived_entry(&self, key: &Text, time: Timestamp) -> Entry {
        self.entry(EntryType::AcknowledgementEnded, key, "The acknowledgement ended with its cause", time)
    }

    fn entry(&self, kind: EntryType, key: &Text, told: &str, time: Timestamp) -> Entry {
        let mut entry = Entry::new(time, kind, Some(&self.subject), format!("{}: {told}", self.code));
        entry.detail.finding =
            Some(FindingName { code: self.code, severity: self.severity, cause: split_key(key).0.into() });
        entry
    }

    /// Whether the cause's findings in one namespace were there to be acknowledged, and have been there ever since.
    pub(super) fn covers(&self, in_namespace: &Cause) -> bool {
        let namespace = &in_namespace.lead.subject.namespace;
        (*namespace == self.subject.namespace || self.namespaces.binary_search(namespace).is_ok())
            && in_namespace.findings.iter().any(|finding| finding.since <= self.time)
    }

    pub(super) fn is_outgrown_by(&self, cause: &Cause) -> bool {
        cause.severity() > self.severity || cause.subjects.len() > self.subject_count
    }
}

fn split_key(key: &str) -> (&str, Option<&str>) {
    key.split_once('/').map_or((key, None), |(cause, namespace)| (cause, Some(namespace)))
}

fn by_user(by: Option<&str>) -> String {
    by.map(|by| format!(" by {}", words::one_line(by, 256))).unwrap_or_default()
}

/// The keys of the acknowledgements whose findings are gone in `view`. `entries` are those of the step that led to it.
pub fn outlived(acknowledgements: &Acknowledgements, view: &View, entries: &[Entry]) -> Vec<Text> {
    if acknowledgements.is_empty() {
        return Vec::new();
    }
    let open = by_cause(view, |finding| Acknowledgement::of(acknowledgements, finding).is_some());
    let events = Events::new(view, entries);
    // A resolved entry is enough: an acknowledgement that outlasted its cause would silence the cause's return.
    let ended = acknowledgements.iter().filter(|(key, given)| {
        let (cause, namespace) = split_key(key);
        let is_named = |subject: &&Key| namespace.is_none_or(|namespace| subject.namespace == namespace);
        let is_open = open.get(&Text::from(cause)).is_some_and(|open| open.subjects.iter().any(is_named));
        !is_open && (events.is_resolved(cause) || !events.may_hide(cause, &given.unread))
    });
    ended.map(|(key, _)| key.clone()).collect()
}
