//! Entries for a workload's arrival and removal, constraints, placement, policy verdicts and install state.

use std::collections::BTreeMap;

use super::entry::{Dating, Entry, EntryType, FieldChange, credit};
use super::pairs::differing;
use super::step::Step;
use crate::engine::analysis::Workload;
use crate::engine::findings::Verdict;
use crate::engine::model::{Requirement, Stage, Term, Text, Toleration, words};
use crate::engine::operands::Operand;
use crate::engine::placement::{Origin, Profile};

/// How many nodes one entry lists. The stored intervals have them all.
const MOST_NODES: usize = 100;

pub fn entries(step: Step, old: Option<&Workload>, new: Option<&Workload>) -> Vec<Entry> {
    let Some(workload) = new.or(old) else { return Vec::new() };
    let subject = &workload.subject;
    let mut entries = Vec::new();
    let mut add = |kind, summary, changes| {
        let entry = Entry::new(step.time, kind, Some(subject), summary);
        entries.push(entry.with_changes(changes).in_pools(pools(old, new)));
    };

    let constraints = constraint_changes(old, new);
    match (old, new) {
        (None, _) if step.dating == Dating::FirstSeen => {
            let changes = constraints.into_iter().chain(pool_changes(old, new)).collect();
            add(EntryType::FirstSeen, format!("{subject} first seen, {}", whereabouts(workload)), changes);
        }
        (None, _) => add(EntryType::WorkloadAdded, format!("{subject} was added"), constraints),
        (_, None) => {
            let changes = constraints.into_iter().chain(pool_changes(old, new)).collect();
            add(EntryType::WorkloadRemoved, format!("{subject} was removed"), changes);
        }
        (Some(old), Some(new)) => {
            if let Some((before, after)) = old.facts.uid.non_empty().zip(new.facts.uid.non_empty())
                && before != after
            {
                let change = FieldChange::new("uid".to_owned(), Some(before), Some(after));
                add(EntryType::WorkloadAdded, format!("{subject} was deleted and made again"), vec![change]);
            }
            if !constraints.is_empty() {
                let manager = constraints.iter().find_map(|change| change.manager.as_ref());
                let summary = format!("{subject}: {}{}", words::some(&constraints), credit(manager));
                add(EntryType::ConstraintsChanged, summary, constraints);
            }
        }
    }
    if let Some(new) = new {
        if let Some((summary, changes)) = placement(old, new).filter(|_| step.dating != Dating::FirstSeen) {
            add(EntryType::PlacementChanged, summary, changes);
        }
        let verdicts = old.into_iter().flat_map(|old| &old.facts.verdicts);
        for (policy, before, after) in differing(verdicts, &new.facts.verdicts) {
            if old.is_some() || after != Some(&Verdict::Compliant) {
                let summary = format!("{subject} {} policy {policy}", standing(after));
                add(
                    EntryType::VerdictChanged,
                    summary,
                    vec![FieldChange::new(format!("policy {policy}"), before, after)],
                );
            }
        }
    }
    let [before, after] = [old, new].map(|side| side.and_then(|workload| workload.operand.as_ref()));
    if let Some((summary, changes)) = install(before, after) {
        add(EntryType::OperandChanged, format!("{subject} {summary}"), changes);
    }
    entries
}

/// The pools that it runs on, on either side.
pub fn pools<'a>(old: Option<&'a Workload>, new: Option<&'a Workload>) -> impl Iterator<Item = &'a Text> {
    old.into_iter().chain(new).flat_map(|workload| &workload.pods_by_pool).map(|(pool, _)| pool)
}

fn constraint_changes(old: Option<&Workload>, new: Option<&Workload>) -> Vec<FieldChange> {
    if old.map(|old| &old.profile) == new.map(|new| &new.profile) {
        return Vec::new();
    }
    let [before, after] = [old, new].map(|side| side.map(|workload| fields(&workload.profile)).unwrap_or_default());
    let change = |(field, before, after): (String, Option<String>, Option<String>)| {
        let writer = new.zip(field.split(' ').next()).and_then(|(new, name)| new.writers.fields.get(name));
        FieldChange::new(field, before, after).written_by(writer)
    };
    differing(before, after).map(change).collect()
}

/// A profile as named values. A name's first word is the field of the pod spec, if it has one.
fn fields(profile: &Profile) -> BTreeMap<String, String> {
    let any_of = |terms: &Vec<Term>| terms.iter().map(Term::to_string).collect::<Vec<_>>().join(", or ");
    let own = &profile.own;
    let plain = [
        ("nodeName", own.node_name.as_ref().map(Text::to_string)),
        ("affinity", own.affinity.as_ref().map(any_of)),
        ("tolerations", (!own.tolerations.is_empty()).then(|| sorted(&own.tolerations).join(", "))),
        ("runtimeClassName", own.runtime_class.as_ref().map(Text::to_string)),
        ("os", own.os.as_ref().map(Text::to_string)),
        ("hostNetwork", own.host_network.then(|| "true".to_owned())),
        ("refusal", profile.refusal.as_ref().map(ToString::to_string)),
    ];
    let mut fields: BTreeMap<_, _> =
        plain.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))).collect();
    fields.extend(own.node_selector.iter().map(|(key, value)| (format!("nodeSelector {key}"), value.to_string())));
    for added in &profile.added {
        let wanted = Requirement::each_of(&added.node_selector).chain(added.requirements.iter().cloned());
        // The tolerations that admission adds are learnt from pods, and so come and go with them.
        let tolerated = sorted(&added.tolerations).into_iter().filter(|_| added.origin != Origin::Admission);
        for part in wanted.map(|wanted| wanted.to_string()).chain(tolerated.map(|taint| format!("tolerates {taint}"))) {
            let value = fields.entry(format!("what {} adds", added.origin)).or_default();
            *value += if value.is_empty() { "" } else { ", " };
            *value += &part;
        }
    }
    for volume in &profile.volumes {
        let reach = volume.affinity.iter().map(any_of).chain(volume.zones.iter().map(ToString::to_string));
        fields.insert(format!("volume {}", volume.claim), words::all(reach));
    }
    fields
}

fn sorted(tolerations: &[Toleration]) -> Vec<String> {
    let describe = |toleration: &Toleration| match toleration.toleration_seconds {
        Some(seconds) => format!("{toleration} for {seconds}s"),
        None => toleration.to_string(),
    };
    let mut all: Vec<String> = tolerations.iter().map(describe).collect();
    all.sort();
    all
}

fn counts(pairs: &[(Text, u32)]) -> impl Iterator<Item = (&Text, u32)> {
    pairs.iter().map(|(name, count)| (name, *count))
}

fn pool_changes(old: Option<&Workload>, new: Option<&Workload>) -> Vec<FieldChange> {
    let [before, after] = [old, new].map(|side| counts(side.map_or(&[], |workload| &workload.pods_by_pool)));
    let change = |(pool, before, after)| FieldChange::new(format!("pods in pool {pool}"), before, after);
    differing(before, after).map(change).collect()
}

/// Only when it enters or leaves a node or a pool: a count that moves on the same nodes is no news.
fn placement(old: Option<&Workload>, new: &Workload) -> Option<(String, Vec<FieldChange>)> {
    let before = counts(old.map_or(&[], |old| &old.pods_by_node));
    let nodes: Vec<_> = differing(before, counts(&new.pods_by_node)).filter(|(_, a, b)| a.and(*b).is_none()).collect();
    let mut changes = pool_changes(old, Some(new));
    if nodes.is_empty() && changes.iter().all(|pool| pool.before.is_some() && pool.after.is_some()) {
        return None;
    }
    let moves = [("entered", true), ("left", false)].into_iter().filter_map(|(verb, entered)| {
        let names = words::some(nodes.iter().filter(|(_, _, after)| after.is_some() == entered).map(|node| node.0));
        (!names.is_empty()).then(|| format!("{verb} {names}"))
    });
    let summary = match moves.collect::<Vec<_>>().join(", and ") {
        moves if moves.is_empty() => format!("{} is now {}", new.subject, whereabouts(new)),
        moves => format!("{} {moves}; it is now {}", new.subject, whereabouts(new)),
    };
    let listed = nodes.into_iter().take(MOST_NODES);
    changes.extend(listed.map(|(node, before, after)| FieldChange::new(format!("pods on node {node}"), before, after)));
    Some((summary, changes))
}

fn whereabouts(workload: &Workload) -> String {
    let pools = &workload.pods_by_pool;
    match workload.pods_by_node.len() {
        0 => "on no node".to_owned(),
        nodes if pools.is_empty() => format!("on {}", words::count(nodes, "node")),
        nodes => {
            let (noun, names) = (words::agree(pools.len(), "pool", "pools"), words::some(pools.iter().map(|p| &p.0)));
            format!("on {} in {noun} {names}", words::count(nodes, "node"))
        }
    }
}

fn standing(verdict: Option<&Verdict>) -> &'static str {
    match verdict {
        Some(Verdict::Compliant) => "complies with",
        Some(Verdict::Lucky) => "complies only by luck with",
        Some(Verdict::Held) => "is held by its volumes to the nodes of",
        Some(Verdict::Nowhere) => "has no node to use under",
        Some(Verdict::Outside) => "is outside",
        Some(Verdict::Intruder) => "intrudes on the nodes of",
        None => "is no longer judged by",
    }
}

fn install(old: Option<&Operand>, new: Option<&Operand>) -> Option<(String, Vec<FieldChange>)> {
    let [before, after] = [old, new].map(|side| side.map(|operand| operand.phase));
    let [old_stages, new_stages] =
        [old, new].map(|side| side.into_iter().flat_map(|operand| &operand.nodes).map(|n| (&n.node, n.stage)));
    let stages: Vec<_> = differing(old_stages, new_stages).take(MOST_NODES).collect();
    let summary = match (before, new) {
        (before, None) => format!("is gone; it was {}", before?),
        (None, Some(new)) => format!("is {}: {}", new.phase, new.reason),
        (Some(before), Some(new)) if before != new.phase => {
            format!("went from {before} to {}: {}", new.phase, new.reason)
        }
        _ if stages.is_empty() => return None,
        (_, Some(new)) => {
            let moves = stages
                .iter()
                .map(|(node, _, stage)| format!("{node} is {}", stage.map_or("no longer targeted", Stage::as_str)));
            let (done, targeted) = (new.count(Stage::Done), words::count(new.nodes.len(), "node"));
            format!("is {}, with {done} of {targeted} done: {}", new.phase, words::some(moves))
        }
    };
    let phase = (before != after).then(|| FieldChange::new("phase".to_owned(), before, after));
    let stages =
        stages.into_iter().map(|(node, before, after)| FieldChange::new(format!("stage on {node}"), before, after));
    Some((summary, phase.into_iter().chain(stages).collect()))
}
