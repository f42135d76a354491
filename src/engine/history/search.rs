//! The trigger of a finding that opened later than the change behind it, from the entries before it.

use jiff::{SignedDuration, Timestamp};

use super::entry::{Dating, Entry, EntryType, FieldChange, Trigger};
use crate::engine::analysis::View;
use crate::engine::findings::Finding;
use crate::engine::model::{Code, Key, Kind, words};

/// How long after a change its pods may begin to wait: a lost node's are evicted after five minutes.
const DISPLACEMENT_TIME: SignedDuration = SignedDuration::from_mins(6);
const MOST_NODES: usize = 10;

/// Asks for one subject's entries at a time.
pub struct TriggerSearch<'a> {
    /// Earlier entries do not count.
    pub from: Option<Timestamp>,
    finding: &'a Finding,
    opened: Entry,
    subjects: Vec<Key>,
    suspects: Vec<Entry>,
}

impl<'a> TriggerSearch<'a> {
    /// How many of a subject's latest entries to consider.
    pub const DEPTH: usize = 10;

    pub fn new(view: &View, finding: &'a Finding, opened: Entry) -> Self {
        let (from, subjects) = match (finding.code, view.workloads.get(&finding.subject)) {
            _ if opened.detail.trigger.is_some() || opened.dating == Dating::FirstSeen => (None, Vec::new()),
            // It waits for the grace period.
            (Code::Unschedulable, _) => {
                let from = opened.time.checked_sub(view.settings.grace_period + DISPLACEMENT_TIME).ok();
                (from, vec![finding.subject.clone()])
            }
            // Another finding may have stood in its place.
            (Code::PlacementDrift, Some(workload)) => {
                let nodes = workload.pods_by_node.iter().map(|(node, _)| node);
                let adrift = nodes.filter(|node| !workload.may_use(view, node));
                (None, adrift.take(MOST_NODES).map(Key::node).collect())
            }
            _ => (None, Vec::new()),
        };
        Self { from, finding, opened, subjects, suspects: Vec::new() }
    }

    pub fn next_subject(&mut self) -> Option<Key> {
        self.subjects.pop()
    }

    pub fn consider(&mut self, entries: Vec<Entry>) {
        let ended = entries.iter().flat_map(|entry| &entry.detail.changes).filter(|change| change.after.is_none());
        let left = ended.filter_map(|change| change.field.strip_prefix("pods on node "));
        self.subjects.extend(left.take(MOST_NODES).map(|node| Key::of(Kind::Node, "", node)));
        self.suspects.extend(entries);
    }

    /// The opening entry, with the latest suspect as its trigger if it had none.
    pub fn finish(mut self) -> Entry {
        self.suspects.sort_by_key(|suspect| suspect.id);
        let found = self.suspects.iter().rev().find_map(|suspect| match self.finding.code {
            Code::PlacementDrift => as_relabel(suspect, self.finding).zip(Some(suspect)),
            _ => as_displacement(suspect).zip(Some(suspect)),
        });
        if let Some((trigger, suspect)) = found.filter(|_| self.opened.detail.trigger.is_none()) {
            (self.opened.detail.trigger, self.opened.actor) = (Some(trigger), suspect.actor.clone());
        }
        self.opened
    }
}

/// A node's entry as a change to a label that the finding turns on.
fn as_relabel(entry: &Entry, finding: &Finding) -> Option<Trigger> {
    let has_joined = entry.detail.changes.iter().any(|change| change.field == "pool" && change.before.is_none());
    let is_named = |key: &str| finding.keys.iter().any(|named| named == key);
    let relabels = |change: &FieldChange| !has_joined && change.field.strip_prefix("label ").is_some_and(is_named);
    on_node(entry, relabels)
}

/// An entry as what may have left a pod with nowhere to go: an edit, or a node's removal, cordon or taint.
fn as_displacement(entry: &Entry) -> Option<Trigger> {
    let (subject, changes) = (entry.subject.as_ref()?, &entry.detail.changes);
    let repels = |change: &FieldChange| match change.after.as_deref() {
        Some(after) => change.field.starts_with("taint ") || change.field == "cordoned" && after == "true",
        None => false,
    };
    let (summary, manager) = match entry.kind {
        EntryType::ConstraintsChanged => (words::some(changes), entry.manager.clone()),
        EntryType::NodeChanged if changes.iter().any(|change| change.field == "pool" && change.after.is_none()) => {
            (format!("node {} was removed", subject.name), None)
        }
        EntryType::NodeChanged => return on_node(entry, repels),
        _ => return None,
    };
    Some(Trigger { subject: Some(subject.clone()), summary, manager })
}

fn on_node(entry: &Entry, is_wanted: impl Fn(&FieldChange) -> bool) -> Option<Trigger> {
    let (node, change) = (entry.subject.as_ref()?, entry.detail.changes.iter().find(|change| is_wanted(change))?);
    let summary = format!("{change} on {}", node.name);
    Some(Trigger { subject: Some(node.clone()), summary, manager: change.manager.clone() })
}
