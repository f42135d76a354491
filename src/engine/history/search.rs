//! The trigger of a finding that opened or ended later than the change behind it, from the entries before it.

use jiff::{SignedDuration, Timestamp};

use super::entry::{Dating, Entry, EntryType, Trigger};
use super::field::{Field, FieldChange, nodes_were};
use crate::engine::analysis::View;
use crate::engine::findings::Finding;
use crate::engine::model::{Code, Key, words};

/// How long after a change its pods may become Pending: those of an unreachable node are evicted after five minutes.
const DISPLACEMENT_TIME: SignedDuration = SignedDuration::from_mins(6);
const MAX_NODES: usize = 10;

/// Asks for one subject's entries at a time.
pub struct TriggerSearch<'a> {
    /// Earlier entries do not count.
    pub from: Option<Timestamp>,
    finding: &'a Finding,
    opened: Entry,
    subjects: Vec<Key>,
    candidates: Vec<Entry>,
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
                let ineligible = nodes.filter(|node| !workload.may_use(view, node));
                (None, ineligible.take(MAX_NODES).map(Key::node).collect())
            }
            _ => (None, Vec::new()),
        };
        Self { from, finding, opened, subjects, candidates: Vec::new() }
    }

    pub fn next_subject(&mut self) -> Option<Key> {
        self.subjects.pop()
    }

    pub fn consider(&mut self, entries: Vec<Entry>) {
        let ended = entries.iter().flat_map(|entry| &entry.detail.changes).filter(|change| change.after.is_none());
        let left = ended.filter_map(|change| match &change.field {
            Field::PodsOnNode(node) => Some(Key::node(node)),
            _ => None,
        });
        self.subjects.extend(left.take(MAX_NODES));
        self.candidates.extend(entries);
    }

    /// The opening entry, with the latest candidate as its trigger if it had none.
    pub fn finish(mut self) -> Entry {
        self.candidates.sort_by_key(|candidate| candidate.id);
        let found = self.candidates.iter().rev().find_map(|candidate| match self.finding.code {
            Code::PlacementDrift => as_relabel(candidate, self.finding).zip(Some(candidate)),
            _ => as_displacement(candidate).zip(Some(candidate)),
        });
        if let Some((trigger, candidate)) = found.filter(|_| self.opened.detail.trigger.is_none()) {
            (self.opened.detail.trigger, self.opened.actor) = (Some(trigger), candidate.actor.clone());
        }
        self.opened
    }
}

/// The entry that resolved a cause, among a subject's latest entries, newest first. A finding outlasts the edit that fixes
/// it until the old pods are replaced, so the last edit made while it was open is its trigger if it had none.
pub fn resolution(entries: Vec<Entry>, cause: &str) -> Option<Entry> {
    let is_of_cause = |entry: &Entry| entry.detail.finding.as_ref().is_some_and(|finding| finding.cause == cause);
    let mut entries = entries.into_iter();
    let mut resolved = entries.find(is_of_cause).filter(|entry| entry.kind == EntryType::FindingResolved)?;
    let edit = entries
        .take_while(|entry| !is_of_cause(entry) && resolved.time.duration_since(entry.time) <= DISPLACEMENT_TIME)
        .find(|entry| entry.kind == EntryType::ConstraintsChanged);
    if let Some(edit) = edit.filter(|_| resolved.detail.trigger.is_none()) {
        (resolved.detail.trigger, resolved.actor) = (as_displacement(&edit), edit.actor);
    }
    Some(resolved)
}

/// A node's entry as a change to a label that the finding depends on.
fn as_relabel(entry: &Entry, finding: &Finding) -> Option<Trigger> {
    let is_added = entry.detail.changes.iter().any(FieldChange::adds_node);
    on_node(entry, |change| !is_added && matches!(&change.field, Field::Label(key) if finding.keys.contains(key)))
}

/// An entry as what may have left a pod with nowhere to go: an edit, or a node's removal, cordon or taint.
fn as_displacement(entry: &Entry) -> Option<Trigger> {
    let (subject, changes) = (entry.subject.as_ref()?, &entry.detail.changes);
    let repels = |change: &FieldChange| match change.field {
        Field::Taint(_) => change.after.is_some(),
        Field::Cordoned => change.is_set_to_true(),
        _ => false,
    };
    let (summary, manager) = match entry.kind {
        EntryType::ConstraintsChanged => (words::some(changes), entry.manager.clone()),
        EntryType::NodeChanged if changes.iter().any(FieldChange::removes_node) => {
            (nodes_were(&[&subject.name], "removed"), None)
        }
        EntryType::NodeChanged => return on_node(entry, repels),
        _ => return None,
    };
    Some(Trigger { subject: Some(subject.clone()), summary, manager })
}

fn on_node(entry: &Entry, is_wanted: impl Fn(&FieldChange) -> bool) -> Option<Trigger> {
    let (node, change) = (entry.subject.as_ref()?, entry.detail.changes.iter().find(|change| is_wanted(change))?);
    let summary = change.on_nodes(&[&node.name]);
    Some(Trigger { subject: Some(node.clone()), summary, manager: change.manager.clone() })
}
