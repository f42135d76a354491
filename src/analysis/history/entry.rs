//! A history entry, as it is stored, served and exported.

use jiff::Timestamp;
use serde::{Deserialize, Serialize, Serializer};

use crate::model::{Code, Key, Severity, Text, named_enum};

named_enum! {
    /// What an entry records.
    pub enum EntryType {
        /// A node or workload that was there when the record began.
        FirstSeen = "first-seen",
        /// Also its arrival and removal.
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
        OperandChanged = "operand-changed",
        SettingsChanged = "settings-changed",
        /// A kind could no longer be read, or could be again.
        VisibilityChanged = "visibility-changed",
        WatchGap = "watch-gap",
        HistoryPruned = "history-pruned",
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
    pub dating: Dating,
    /// The pools that it touches, in order.
    pub pools: Vec<Text>,
    #[serde(flatten)]
    pub detail: Detail,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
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

/// One field's value before and after; `None` is absent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FieldChange {
    /// Such as `label disk`, `taint gpu:NoSchedule`, `cordoned`, `nodeSelector disk`, `pool general` or `phase`.
    pub field: String,
    pub before: Option<String>,
    pub after: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub manager: Option<Text>,
}

/// With the entry's subject, this names a finding.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FindingName {
    pub code: Code,
    pub severity: Severity,
    pub cause: Text,
}

/// A change that has an entry of its own at the same time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trigger {
    pub subject: Option<Key>,
    /// A clause: `label disk went from "ssd" to "hdd" on w1`.
    pub summary: String,
    pub manager: Option<Text>,
}

/// A time in which nothing was recorded.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Gap {
    pub since: Timestamp,
    /// `None` while it lasts.
    pub until: Option<Timestamp>,
    /// A clause: `Bayplan was not running`.
    pub cause: String,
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
