//! A history entry, as it is served and exported.

use jiff::{SignedDuration, Timestamp};
use serde::{Serialize, Serializer};

use super::actor::Actor;
use super::field::FieldChange;
use crate::engine::model::{Code, Key, Severity, Text, named_enum, words};

/// Two readings of the time that differ by more than this disagree.
pub const CLOCK_LEEWAY: SignedDuration = SignedDuration::from_mins(1);

named_enum! {
    /// What an entry records.
    pub enum EntryType {
        /// A node or workload that existed before Bayplan first recorded it.
        FirstSeen = "first-seen",
        /// Also when a node is added or removed.
        NodeChanged = "node-changed",
        WorkloadAdded = "workload-added",
        WorkloadRemoved = "workload-removed",
        ConstraintsChanged = "constraints-changed",
        PlacementChanged = "placement-changed",
        VerdictChanged = "verdict-changed",
        FindingOpened = "finding-opened",
        /// Its severity changed, an ignore rule began or ceased to hide it, or it can no longer be checked.
        FindingChanged = "finding-changed",
        FindingResolved = "finding-resolved",
        /// Someone said that they are dealing with a cause.
        Acknowledged = "acknowledged",
        /// It was taken back, or its cause ended.
        AcknowledgementEnded = "acknowledgement-ended",
        OperandChanged = "operand-changed",
        SettingsChanged = "settings-changed",
        /// A kind could no longer be read, or could be again.
        VisibilityChanged = "visibility-changed",
        WatchGap = "watch-gap",
        HistoryPruned = "history-pruned",
    }
}

impl EntryType {
    /// The type as pages show it.
    pub fn label(self) -> &'static str {
        match self {
            Self::FirstSeen => "First seen",
            Self::NodeChanged => "Node changed",
            Self::WorkloadAdded => "Workload added",
            Self::WorkloadRemoved => "Workload removed",
            Self::ConstraintsChanged => "Constraints changed",
            Self::PlacementChanged => "Placement changed",
            Self::VerdictChanged => "Policy result changed",
            Self::FindingOpened => "Finding opened",
            Self::FindingChanged => "Finding changed",
            Self::FindingResolved => "Finding resolved",
            Self::Acknowledged => "Acknowledged",
            Self::AcknowledgementEnded => "Acknowledgement ended",
            Self::OperandChanged => "Operand changed",
            Self::SettingsChanged => "Settings changed",
            Self::VisibilityChanged => "Read access changed",
            Self::WatchGap => "Gap in the record",
            Self::HistoryPruned => "History pruned",
        }
    }

    /// Whether an audit event can name who caused such an entry.
    pub fn can_have_actor(self) -> bool {
        use EntryType::{
            ConstraintsChanged, FindingOpened, FindingResolved, NodeChanged, WorkloadAdded, WorkloadRemoved,
        };
        matches!(
            self,
            NodeChanged | WorkloadAdded | WorkloadRemoved | ConstraintsChanged | FindingOpened | FindingResolved
        )
    }
}

named_enum! {
    /// What an entry's time means.
    pub enum Dating {
        /// It happened then.
        Observed = "observed",
        /// It was already so when the record began.
        FirstSeen = "first-seen",
        /// It was noticed then, and happened while Bayplan could not see or record.
        AfterGap = "after-gap",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    /// Grows with time and is never reused; 0 until stored. A string in JSON, as it is too large for a double.
    #[serde(serialize_with = "as_string")]
    pub id: i64,
    pub time: Timestamp,
    #[serde(rename = "type")]
    pub kind: EntryType,
    /// `None`, and `""` in JSON, for an entry about the record itself.
    #[serde(serialize_with = "or_empty")]
    pub subject: Option<Key>,
    pub summary: String,
    /// The field manager that wrote the change.
    pub manager: Option<Text>,
    /// Who made the change, or for a finding its trigger. It may come later than the entry.
    pub actor: Option<Actor>,
    pub dating: Dating,
    /// The pools that it touches, in order.
    pub pools: Vec<Text>,
    #[serde(flatten)]
    pub detail: Detail,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Detail {
    pub changes: Vec<FieldChange>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub finding: Option<FindingName>,
    /// The change that opened or closed the finding.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trigger: Option<Trigger>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gap: Option<Gap>,
}

/// With the entry's subject, this names a finding.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct FindingName {
    pub code: Code,
    pub severity: Severity,
    pub cause: Text,
}

/// A change that has an entry of its own.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Trigger {
    pub subject: Option<Key>,
    /// A clause: `label disk went from "ssd" to "hdd" on w1`.
    pub summary: String,
    pub manager: Option<Text>,
}

/// A time in which nothing was recorded.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Gap {
    pub since: Timestamp,
    /// `None` while it lasts.
    pub until: Option<Timestamp>,
    /// A clause: `Bayplan was not running`.
    pub cause: String,
}

impl Entry {
    pub fn new(time: Timestamp, kind: EntryType, subject: Option<&Key>, summary: String) -> Self {
        let (subject, dating, detail) = (subject.cloned(), Dating::Observed, Detail::default());
        Self { id: 0, time, kind, subject, summary, manager: None, actor: None, dating, pools: Vec::new(), detail }
    }

    /// The entry for a gap, dated when it ended, or `now` while it lasts.
    pub fn of_gap(gap: Gap, now: Timestamp) -> Self {
        let Gap { since, until, cause } = &gap;
        let time = until.unwrap_or(now);
        let length = words::duration(time.duration_since(*since));
        let summary = match until {
            Some(until) => format!("Nothing was recorded for {length}, from {since:.0} to {until:.0}: {cause}"),
            None => format!("Nothing has been recorded for {length}, since {since:.0}: {cause}"),
        };
        let detail = Detail { gap: Some(gap), ..Detail::default() };
        Self { detail, ..Self::new(time, EntryType::WatchGap, None, summary) }
    }

    /// Says what the system's clock read, for an entry that is not dated by it.
    pub fn mention_clock(&mut self, reading: Timestamp) {
        self.summary += &format!(" (the clock read {reading:.0})");
    }

    /// Its manager becomes the first that wrote any of the changes.
    pub(super) fn with_changes(mut self, changes: Vec<FieldChange>) -> Self {
        self.manager = changes.iter().find_map(|change| change.manager.clone());
        self.detail.changes = changes;
        self
    }

    pub(super) fn in_pools<'a>(mut self, pools: impl IntoIterator<Item = &'a Text>) -> Self {
        self.pools.extend(pools.into_iter().cloned());
        self.pools.sort();
        self.pools.dedup();
        self
    }

    /// Says in the summary too what its time means, since that is all that some readers see.
    pub(super) fn date_as(&mut self, dating: Dating) {
        self.dating = dating;
        match dating {
            Dating::FirstSeen if self.kind != EntryType::FirstSeen => self.summary.push_str(" (first seen)"),
            Dating::AfterGap => self.summary.push_str(" (noticed after a gap)"),
            _ => {}
        }
    }
}

/// `, written by kubectl-label`, or nothing.
pub(super) fn written_by(manager: Option<&Text>) -> String {
    manager.map(|manager| format!(", written by {}", words::one_line(manager, 128))).unwrap_or_default()
}

fn as_string<S: Serializer>(id: &i64, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(id)
}

fn or_empty<S: Serializer>(subject: &Option<Key>, serializer: S) -> Result<S::Ok, S::Error> {
    match subject {
        Some(subject) => subject.serialize(serializer),
        None => serializer.serialize_str(""),
    }
}
