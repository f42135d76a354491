//! Someone's word that they are dealing with a cause. It lasts as long as the cause does.

use std::fmt;

use imbl::OrdMap;
use jiff::Timestamp;

use super::causes::{Cause, Events, by_cause};
use crate::engine::analysis::View;
use crate::engine::history::{Entry, EntryType, FindingName};
use crate::engine::model::{Code, Key, Severity, Text, words};

/// In characters.
pub const LONGEST_NOTE: usize = 500;

/// By cause.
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
}

#[derive(Debug, PartialEq)]
pub enum Refusal {
    NoSuchCause,
    NoteTooLong,
    NotRecorded(String),
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoSuchCause => f.write_str("no open finding has this cause; it may have resolved"),
            Self::NoteTooLong => write!(f, "the note is longer than {LONGEST_NOTE} characters"),
            Self::NotRecorded(cause) => write!(f, "it could not be recorded: {cause}"),
        }
    }
}

impl Acknowledgement {
    pub fn new(view: &View, cause: &str, by: Option<&str>, note: &str, time: Timestamp) -> Result<Self, Refusal> {
        let note = note.trim().replace("\r\n", "\n");
        if note.chars().count() > LONGEST_NOTE {
            return Err(Refusal::NoteTooLong);
        }
        let (_, Cause { lead, subjects }) =
            by_cause(view, |finding| finding.cause == cause).pop_first().ok_or(Refusal::NoSuchCause)?;
        Ok(Self {
            by: by.map(Text::from),
            note,
            time,
            subject: lead.subject.clone(),
            code: lead.code,
            severity: lead.severity,
            subject_count: subjects.len(),
            unread: view.not_checked(),
        })
    }

    /// `Acknowledged by alice: on it`.
    pub fn told(&self) -> String {
        let by = credit(self.by.as_deref());
        let colon = if self.note.is_empty() { "" } else { ": " };
        format!("Acknowledged{by}{colon}{}", words::one_line(&self.note, LONGEST_NOTE))
    }

    pub fn given_entry(&self, cause: &Text) -> Entry {
        self.entry(EntryType::Acknowledged, cause, &self.told(), self.time)
    }

    pub fn withdrawn_entry(&self, cause: &Text, by: Option<&str>, time: Timestamp) -> Entry {
        let told = format!("The acknowledgement was taken back{}", credit(by));
        self.entry(EntryType::AcknowledgementEnded, cause, &told, time)
    }

    pub fn outlived_entry(&self, cause: &Text, time: Timestamp) -> Entry {
        self.entry(EntryType::AcknowledgementEnded, cause, "The acknowledgement ended with its cause", time)
    }

    fn entry(&self, kind: EntryType, cause: &Text, told: &str, time: Timestamp) -> Entry {
        let mut entry = Entry::new(time, kind, Some(&self.subject), format!("{}: {told}", self.code));
        entry.detail.finding = Some(FindingName { code: self.code, severity: self.severity, cause: cause.clone() });
        entry
    }

    pub(super) fn is_outgrown_by(&self, cause: &Cause) -> bool {
        cause.severity() > self.severity || cause.subjects.len() > self.subject_count
    }
}

fn credit(by: Option<&str>) -> String {
    by.map(|by| format!(" by {}", words::one_line(by, 256))).unwrap_or_default()
}

/// The acknowledged causes that have ended by `view`. `entries` are those of the step that led to it.
pub fn outlived(acknowledgements: &Acknowledgements, view: &View, entries: &[Entry]) -> Vec<Text> {
    if acknowledgements.is_empty() {
        return Vec::new();
    }
    let open = by_cause(view, |finding| acknowledgements.contains_key(&finding.cause));
    let events = Events::new(view, entries);
    // History's word is enough: one that outlasted its cause would quiet its return.
    let ended = acknowledgements.iter().filter(|(cause, given)| {
        !open.contains_key(cause) && (events.is_resolved(cause) || !events.may_hide(cause, &given.unread))
    });
    ended.map(|(cause, _)| cause.clone()).collect()
}
