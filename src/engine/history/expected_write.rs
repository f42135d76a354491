//! The write to the API server that lies behind an entry. It is stored, as its audit event may come a month later.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use super::actor::Verb;
use super::edits::{Edit, Edits};
use super::entry::{Dating, Entry, EntryType};
use super::field::{Field, FieldChange};
use crate::engine::analysis::View;
use crate::engine::model::{Code, Key, Kind, Text};

/// How long before its entry a write may have been made.
const MAX_WATCH_DELAY: SignedDuration = SignedDuration::from_secs(10);
/// A deleted workload stays until its finalizers have run.
const MAX_DELETION_TIME: SignedDuration = SignedDuration::from_mins(10);

#[derive(Clone, Debug, PartialEq)]
pub struct ExpectedWrite {
    /// The id of the entry.
    pub entry: i64,
    pub object: Key,
    pub verb: Verb,
    /// The write was made between `since` and `seen`.
    pub since: Timestamp,
    pub seen: Timestamp,
    pub uid: Option<Text>,
    pub edit: Edit,
}

/// What only the running process knows of a step.
#[derive(Clone, Copy)]
pub struct StepContext<'a> {
    pub before: &'a View,
    pub after: &'a View,
    pub edits: &'a Edits,
    /// The time of the step before.
    pub previous: Option<Timestamp>,
}

/// `entries` are those of one step, with their ids. A finding's entry shares the write of its trigger.
pub fn expected_writes(entries: &[Entry], context: Option<StepContext>) -> Vec<ExpectedWrite> {
    let gap = entries.iter().find_map(|entry| entry.detail.gap.as_ref()).map(|gap| gap.since);
    let gap = gap.map(|since| context.and_then(|it| it.previous).map_or(since, |previous| previous.max(since)));
    let (mut writes, mut by_subject) = (Vec::new(), BTreeMap::<&Key, Vec<(&Entry, ExpectedWrite)>>::new());
    for entry in entries {
        if let Some(trigger) = &entry.detail.trigger {
            let candidates = trigger.subject.as_ref().and_then(|subject| by_subject.get(subject));
            let cause = candidates.into_iter().flatten().find(|(cause, _)| can_trigger(cause, entry));
            writes.extend(cause.map(|(_, write)| ExpectedWrite { entry: entry.id, ..write.clone() }));
        } else if let Some((subject, write)) = entry.subject.as_ref().zip(expected_write(entry, context, gap)) {
            writes.push(write.clone());
            by_subject.entry(subject).or_default().push((entry, write));
        }
    }
    writes
}

/// Whether `cause`, an entry of the trigger's subject, is the trigger. Pods that move can be a trigger too, and nobody
/// writes that: so it is for `placement-drift`, and for a recreated workload whose constraints are unchanged.
fn can_trigger(cause: &Entry, finding: &Entry) -> bool {
    let opens_drift = finding.kind == EntryType::FindingOpened
        && finding.detail.finding.as_ref().is_some_and(|finding| finding.code == Code::PlacementDrift);
    match cause.kind {
        EntryType::ConstraintsChanged => !opens_drift,
        EntryType::WorkloadAdded => cause.detail.changes.iter().all(|change| change.field != Field::Uid),
        _ => true,
    }
}

fn expected_write(entry: &Entry, context: Option<StepContext>, gap: Option<Timestamp>) -> Option<ExpectedWrite> {
    let subject = entry.subject.as_ref().filter(|_| entry.dating != Dating::FirstSeen)?;
    let (object, verb) = match entry.kind {
        EntryType::NodeChanged => (subject.clone(), verb_on_node(&entry.detail.changes)?),
        EntryType::WorkloadAdded => (subject.clone(), Verb::Create),
        EntryType::WorkloadRemoved => (subject.clone(), Verb::Delete),
        EntryType::ConstraintsChanged => (edited_object(&entry.detail.changes, subject)?, Verb::Edit),
        _ => return None,
    };
    let noted = context.and_then(|context| context.edits.get(&object)).filter(|_| verb != Verb::Delete).cloned();
    let is_watched = entry.dating == Dating::Observed;
    // Its pods changed, or the settings did, and nobody wrote to the object.
    if noted.is_none() && context.is_some() && is_watched && matches!(verb, Verb::Edit | Verb::Status) {
        return None;
    }
    let edit = noted.map(|edit| Edit { is_alone: edit.is_alone && is_watched, ..edit }).unwrap_or_default();
    let uid = context.and_then(|it| uid(if verb == Verb::Delete { it.before } else { it.after }, &object));
    let before = |length| entry.time.checked_sub(length).unwrap_or(entry.time);
    let since = match verb {
        Verb::Delete => before(MAX_DELETION_TIME).min(gap.unwrap_or(entry.time)),
        _ => gap.unwrap_or_else(|| before(MAX_WATCH_DELAY)),
    };
    Some(ExpectedWrite { entry: entry.id, object, verb, since, seen: entry.time, uid, edit })
}

fn verb_on_node(changes: &[FieldChange]) -> Option<Verb> {
    let verb = |change: &FieldChange| match change.field {
        _ if change.removes_node() => Some(Verb::Delete),
        Field::Pool => change.adds_node().then_some(Verb::Create),
        Field::Uid => Some(Verb::Create),
        Field::Ready | Field::Allocatable(_) => Some(Verb::Status),
        _ => Some(Verb::Edit),
    };
    let verbs: Vec<Verb> = changes.iter().filter_map(verb).collect();
    [Verb::Delete, Verb::Create, Verb::Edit, Verb::Status].into_iter().find(|verb| verbs.contains(verb))
}

/// The workload itself, unless all that changed is what a namespace or RuntimeClass adds to it.
fn edited_object(changes: &[FieldChange], subject: &Key) -> Option<Key> {
    let ranked = changes.iter().filter_map(|change| match &change.field {
        Field::Refusal | Field::AddedByAdmission => None,
        Field::AddedByNamespace(name) => Some((1, Key::of(Kind::Namespace, "", name))),
        Field::AddedByRuntimeClass(name) => Some((1, Key::of(Kind::RuntimeClass, "", name))),
        Field::AddedByOperator => Some((2, subject.clone())),
        _ => Some((0, subject.clone())),
    });
    ranked.min().map(|(_, object)| object)
}

fn uid(view: &View, object: &Key) -> Option<Text> {
    match object.is(Kind::Node) {
        true => view.nodes.get(&object.name)?.uid.non_empty(),
        false => view.workloads.get(object)?.facts.uid.non_empty(),
    }
}
