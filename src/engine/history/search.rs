//! The trigger of a finding that opened or ended later than the change behind it, from the entries before it.

use jiff::{SignedDuration, Timestamp};

use super::entry::{Dating, Entry, EntryType, Trigger};
use super::field::{Field, FieldChange, nodes_were};
use crate::engine::analysis::{View, Workload};
use crate::engine::findings::Finding;
use crate::engine::model::{Code, Key, Kind, Node, Taint, Text, words};
use crate::engine::placement::NodeIndex;

/// How long after a change its pods may become Pending: those of an unreachable node are evicted after five minutes.
const DISPLACEMENT_TIME: SignedDuration = SignedDuration::from_mins(6);
/// How long after an old pod has gone its replacement may be created.
const REPLACEMENT_TIME: SignedDuration = SignedDuration::from_secs(10);
const MAX_NODES: usize = 10;

/// Asks for one subject's entries at a time.
pub struct TriggerSearch<'a> {
    /// Earlier entries do not count.
    pub from: Option<Timestamp>,
    view: &'a View,
    finding: &'a Finding,
    opened: Entry,
    subjects: Vec<Key>,
    candidates: Vec<Entry>,
}

impl<'a> TriggerSearch<'a> {
    /// How many of a subject's latest entries to consider.
    pub const DEPTH: usize = 10;

    pub fn new(view: &'a View, finding: &'a Finding, opened: Entry) -> Self {
        let ineligible = view.workloads.get(&finding.subject).into_iter().flat_map(|workload| {
            let nodes = workload.pods_by_node.iter().map(|(node, _)| node);
            nodes.filter(move |node| !workload.may_use(view, node)).take(MAX_NODES).map(Key::node)
        });
        let (from, subjects) = match finding.code {
            _ if opened.detail.trigger.is_some() || opened.dating == Dating::FirstSeen => (None, Vec::new()),
            // It waits for the grace period. A drain may be waiting too, with pods still on the cordoned node.
            Code::Unschedulable => {
                let from = opened.time.checked_sub(view.settings.grace_period + DISPLACEMENT_TIME).ok();
                (from, ineligible.chain([finding.subject.clone()]).collect())
            }
            // Another finding may have stood in its place.
            Code::PlacementDrift => (None, ineligible.collect()),
            _ => (None, Vec::new()),
        };
        Self { from, view, finding, opened, subjects, candidates: Vec::new() }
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
        // What came before the cause was last resolved has been made up for.
        let is_last_end = |entry: &Entry| {
            entry.kind == EntryType::FindingResolved
                && entry.detail.finding.as_ref().is_some_and(|ended| ended.cause == self.finding.cause)
        };
        let mut since_last_end = self.candidates.iter().rev().take_while(|entry| !is_last_end(entry));
        let found = since_last_end.find_map(|candidate| match self.finding.code {
            Code::PlacementDrift => as_relabel(candidate, self.finding).zip(Some(candidate)),
            _ => self.as_displacement(candidate).zip(Some(candidate)),
        });
        if let Some((trigger, candidate)) = found.filter(|_| self.opened.detail.trigger.is_none()) {
            (self.opened.detail.trigger, self.opened.actor) = (Some(trigger), candidate.actor.clone());
        }
        self.opened
    }

    /// An entry as what may have left a pod with nowhere to go: an edit, or the removal, cordon or taint of a node
    /// that the workload's present constraints allowed until then.
    fn as_displacement(&self, entry: &Entry) -> Option<Trigger> {
        let workload = self.view.workloads.get(&self.finding.subject)?;
        if entry.kind == EntryType::ConstraintsChanged {
            return as_edit(entry).filter(|_| !self.was_rolled_out(workload, entry));
        }
        let node = entry.subject.as_ref().filter(|it| it.is(Kind::Node) && entry.kind == EntryType::NodeChanged)?;
        if workload.profile.reach(&NodeIndex::sample(vec![self.node_before(node, entry).into()])).is_empty() {
            return None;
        }
        if entry.detail.changes.iter().any(FieldChange::removes_node) {
            let summary = nodes_were(&[&node.name], "removed");
            return Some(Trigger { subject: Some(node.clone()), summary, manager: None });
        }
        on_node(entry, |change| match (&change.field, &change.after) {
            (Field::Taint(name), Some(value)) => workload.profile.is_blocked_by(&taint(name, value)),
            (Field::Cordoned, _) => change.is_set_to_true() && workload.profile.is_blocked_by(&Taint::cordon()),
            _ => false,
        })
    }

    /// The node with the labels and taints that it had just before this entry.
    fn node_before(&self, key: &Key, entry: &Entry) -> Node {
        let removed = || Node { name: key.name.clone(), ..Node::default() };
        let mut node = self.view.nodes.get(&key.name).map_or_else(removed, |node| Node::clone(node));
        let later = self.candidates.iter().rev().filter(|it| it.id >= entry.id && it.subject == entry.subject);
        for change in later.flat_map(|it| &it.detail.changes) {
            match (&change.field, &change.before) {
                (Field::Label(key), Some(value)) => _ = node.labels.insert(key.clone(), value.as_str().into()),
                (Field::Label(key), None) => _ = node.labels.remove(key),
                (Field::Taint(name), before) => {
                    node.taints.retain(|it| format!("{}:{}", it.key, it.effect) != name.as_str());
                    node.taints.extend(before.iter().map(|value| taint(name, value)));
                }
                _ => {}
            }
        }
        node
    }

    /// Whether the pods had all moved to where an edit sent them, well before one began to wait.
    fn was_rolled_out(&self, workload: &Workload, edit: &Entry) -> bool {
        let reach = workload.profile.reach(&self.view.nodes);
        let is_allowed = |node: &Text| self.view.nodes.slot(node).is_some_and(|slot| reach.contains(slot));
        let (mut has_arrived, mut has_left) = (false, false);
        for entry in self.candidates.iter().filter(|it| it.id > edit.id) {
            let is_early = self.finding.since.duration_since(entry.time) > REPLACEMENT_TIME;
            for change in &entry.detail.changes {
                match &change.field {
                    Field::PodsOnNode(node) if is_allowed(node) => has_arrived |= is_early && change.before.is_none(),
                    Field::PodsOnNode(_) => has_left = is_early,
                    _ => {}
                }
            }
        }
        has_arrived && has_left && workload.pods_by_node.iter().all(|(node, _)| is_allowed(node))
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
        (resolved.detail.trigger, resolved.actor) = (as_edit(&edit), edit.actor);
    }
    Some(resolved)
}

/// A node's entry as a change to a label that the finding depends on.
fn as_relabel(entry: &Entry, finding: &Finding) -> Option<Trigger> {
    let is_added = entry.detail.changes.iter().any(FieldChange::adds_node);
    on_node(entry, |change| !is_added && matches!(&change.field, Field::Label(key) if finding.keys.contains(key)))
}

fn as_edit(entry: &Entry) -> Option<Trigger> {
    let summary = words::some(&entry.detail.changes);
    Some(Trigger { subject: Some(entry.subject.clone()?), summary, manager: entry.manager.clone() })
}

/// `name` is `key:effect`.
fn taint(name: &str, value: &str) -> Taint {
    let (key, effect) = name.rsplit_once(':').unwrap_or((name, ""));
    Taint::new(key, value, effect)
}

fn on_node(entry: &Entry, is_wanted: impl Fn(&FieldChange) -> bool) -> Option<Trigger> {
    let (node, change) = (entry.subject.as_ref()?, entry.detail.changes.iter().find(|change| is_wanted(change))?);
    let summary = change.on_nodes(&[&node.name]);
    Some(Trigger { subject: Some(node.clone()), summary, manager: change.manager.clone() })
}
