//! What is known of the write behind an entry. It is stored, as the audit event may come a month later.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use super::actor::Verb;
use super::edits::{Edit, Edits};
use super::entry::{Dating, Entry, EntryType};
use crate::engine::analysis::View;
use crate::engine::model::{Key, Kind, Text, words};

/// How long before its entry a write may have been made.
const DELAY: SignedDuration = SignedDuration::from_secs(10);
/// A deleted workload stays until its finalizers have run and its pods have stopped.
const DELETION_TIME: SignedDuration = SignedDuration::from_mins(10);

/// The entries that can have an actor.
pub const CREDITABLE: [EntryType; 6] = [
    EntryType::NodeChanged,
    EntryType::WorkloadAdded,
    EntryType::WorkloadRemoved,
    EntryType::ConstraintsChanged,
    EntryType::FindingOpened,
    EntryType::FindingResolved,
];

#[derive(Clone, Debug, PartialEq)]
pub struct Clue {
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
pub struct Witness<'a> {
    pub before: &'a View,
    pub after: &'a View,
    pub edits: &'a Edits,
    /// The time of the step before.
    pub previous: Option<Timestamp>,
}

/// `entries` are those of one step, with their ids. A finding's entry shares the clue of its trigger.
pub fn clues(entries: &[Entry], witness: Option<Witness>) -> Vec<Clue> {
    let gap = entries.iter().find_map(|entry| entry.detail.gap.as_ref()).map(|gap| gap.since);
    let gap = gap.map(|since| witness.and_then(|it| it.previous).map_or(since, |previous| previous.max(since)));
    let (mut all, mut by_subject) = (Vec::new(), BTreeMap::<&Key, Vec<(&Entry, Clue)>>::new());
    for entry in entries {
        let Some(trigger) = &entry.detail.trigger else {
            if let Some((subject, clue)) = entry.subject.as_ref().zip(clue(entry, witness, gap)) {
                all.push(clue.clone());
                by_subject.entry(subject).or_default().push((entry, clue));
            }
            continue;
        };
        let is_trigger = |cause: &Entry| {
            cause.kind == EntryType::NodeChanged
                || trigger.summary == words::some(&cause.detail.changes)
                || cause.summary.starts_with(&trigger.summary)
        };
        let causes = trigger.subject.as_ref().and_then(|subject| by_subject.get(subject));
        let cause = causes.into_iter().flatten().find(|(cause, _)| is_trigger(cause));
        all.extend(cause.map(|(_, clue)| Clue { entry: entry.id, ..clue.clone() }));
    }
    all
}

fn clue(entry: &Entry, witness: Option<Witness>, gap: Option<Timestamp>) -> Option<Clue> {
    let subject = entry.subject.as_ref().filter(|_| entry.dating != Dating::FirstSeen)?;
    let (object, verb) = match entry.kind {
        EntryType::NodeChanged => (subject.clone(), verb_on_node(entry)?),
        EntryType::WorkloadAdded => (subject.clone(), Verb::Create),
        EntryType::WorkloadRemoved => (subject.clone(), Verb::Delete),
        EntryType::ConstraintsChanged => (edited_object(entry, subject)?, Verb::Edit),
        _ => return None,
    };
    let noted = witness.and_then(|witness| witness.edits.get(&object)).filter(|_| verb != Verb::Delete).cloned();
    let is_watched = entry.dating == Dating::Observed;
    // Its pods changed, or the settings did, and nobody wrote to it.
    if noted.is_none() && witness.is_some() && is_watched && matches!(verb, Verb::Edit | Verb::Status) {
        return None;
    }
    let edit = noted.map(|edit| Edit { is_alone: edit.is_alone && is_watched, ..edit }).unwrap_or_default();
    let uid =
        witness.and_then(|witness| uid(if verb == Verb::Delete { witness.before } else { witness.after }, &object));
    let before = |length| entry.time.checked_sub(length).unwrap_or(entry.time);
    let since = match verb {
        Verb::Delete => before(DELETION_TIME).min(gap.unwrap_or(entry.time)),
        _ => gap.unwrap_or_else(|| before(DELAY)),
    };
    Some(Clue { entry: entry.id, object, verb, since, seen: entry.time, uid, edit })
}

fn verb_on_node(entry: &Entry) -> Option<Verb> {
    let verbs = entry.detail.changes.iter().filter_map(|change| match change.field.split(' ').next()? {
        "pool" if change.after.is_none() => Some(Verb::Delete),
        "pool" => change.before.is_none().then_some(Verb::Create),
        "uid" => Some(Verb::Create),
        "ready" | "allocatable" => Some(Verb::Status),
        _ => Some(Verb::Edit),
    });
    let verbs: Vec<Verb> = verbs.collect();
    [Verb::Delete, Verb::Create, Verb::Edit, Verb::Status].into_iter().find(|verb| verbs.contains(verb))
}

/// The workload itself, unless all that changed is what a namespace or RuntimeClass adds to it.
fn edited_object(entry: &Entry, subject: &Key) -> Option<Key> {
    let fields = || entry.detail.changes.iter().map(|change| change.field.as_str());
    if fields().any(|field| !field.starts_with("what ") && field != "refusal") {
        return Some(subject.clone());
    }
    let adder = fields().find_map(|field| match field.split(' ').collect::<Vec<_>>()[..] {
        ["what", "namespace", name, "adds"] => Some(Key::of(Kind::Namespace, "", name)),
        ["what", "RuntimeClass", name, "adds"] => Some(Key::of(Kind::RuntimeClass, "", name)),
        _ => None,
    });
    adder.or_else(|| fields().any(|field| field.contains("operator")).then(|| subject.clone()))
}

fn uid(view: &View, object: &Key) -> Option<Text> {
    match object.is(Kind::Node) {
        true => view.nodes.get(&object.name)?.uid.non_empty(),
        false => view.workloads.get(object)?.facts.uid.non_empty(),
    }
}
