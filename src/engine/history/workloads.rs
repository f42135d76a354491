//! Entries for a workload: that it was added or removed, and its constraints, placement, policy results and install.

use std::collections::BTreeMap;

use jiff::SignedDuration;

use super::difference::{Step, is_unlisted};
use super::entry::{Dating, Entry, EntryType, written_by};
use super::field::{Field, FieldChange};
use super::last_known::{has_pods, is_intermediate_owner, is_watched};
use super::pairs::differing;
use crate::engine::analysis::{View, Workload};
use crate::engine::findings::Verdict;
use crate::engine::model::{Activity, Kind, Object, Requirement, Stage, Term, Text, Toleration, words};
use crate::engine::operands::Operand;
use crate::engine::placement::{Origin, Profile};

/// How many nodes one entry lists. The stored intervals have them all.
const MAX_NODES: usize = 100;
/// An object created this long before the previous view is not new, even if the two clocks differ a little.
const MAX_CREATION_DELAY: SignedDuration = SignedDuration::from_mins(5);

pub fn entries(step: Step, old: Option<&Workload>, new: Option<&Workload>) -> Vec<Entry> {
    let Some(workload) = new.or(old) else { return Vec::new() };
    let subject = &workload.subject;
    let mut entries = Vec::new();
    let mut add = |kind, summary: String, changes| {
        let entry = Entry::new(step.time, kind, Some(subject), format!("{subject}{summary}")).with_changes(changes);
        entries.push(match kind {
            EntryType::PlacementChanged => entry.in_pools(old.into_iter().chain(new).flat_map(occupied_pools)),
            _ => entry.in_pools(pools(step, old, new)),
        });
    };

    let constraints = constraint_changes(old, new);
    let existence = match (old, new) {
        (None, _) => addition(step, workload),
        (_, None) => removal(step, workload).map(|how| (EntryType::WorkloadRemoved, how.to_owned())),
        (Some(old), Some(new)) => {
            if let Some((before, after)) = old.facts.uid.non_empty().zip(new.facts.uid.non_empty())
                && before != after
            {
                let change = FieldChange::new(Field::Uid, Some(before), Some(after));
                add(EntryType::WorkloadAdded, " was deleted and recreated".to_owned(), vec![change]);
            }
            // A pod's spec differs from its owner's template by what admission adds, and that is no edit.
            if !constraints.is_empty() && old.facts.uid.is_empty() == new.facts.uid.is_empty() {
                let manager = constraints.iter().find_map(|change| change.manager.as_ref());
                let summary = format!(": {}{}", words::some(&constraints), written_by(manager));
                add(EntryType::ConstraintsChanged, summary, constraints.clone());
            }
            None
        }
    };
    // These two entries say where its pods are, so that needs no entry of its own.
    let tells_of_pods = matches!(existence, Some((EntryType::FirstSeen | EntryType::WorkloadRemoved, _)));
    if let Some((kind, how)) = existence {
        let pods = if tells_of_pods { pool_changes(old, new) } else { Vec::new() };
        add(kind, format!(" {how}"), [constraints, pods].concat());
    }
    if new.is_none() && still_exists(step, workload) {
        return entries;
    }
    if !tells_of_pods && let Some((summary, changes)) = placement(step, old, new) {
        add(EntryType::PlacementChanged, format!(" {summary}"), changes);
    }
    if let Some(new) = new {
        let verdicts = old.into_iter().flat_map(|old| &old.facts.verdicts);
        for (policy, before, after) in differing(verdicts, &new.facts.verdicts) {
            if old.is_some() || after != Some(&Verdict::Compliant) {
                let change = FieldChange::new(Field::other(format!("policy {policy}")), before, after);
                add(EntryType::VerdictChanged, format!(" {} policy {policy}", verdict_phrase(after)), vec![change]);
            }
        }
    }
    let [before, after] = [old, new].map(|side| side.and_then(|workload| workload.operand.as_ref()));
    if let Some((summary, changes)) = install(before, after) {
        add(EntryType::OperandChanged, format!(" {summary}"), changes);
    }
    entries
}

fn object<'a>(view: &'a View, workload: &Workload) -> Option<&'a Object> {
    view.cluster.as_ref()?.get(&workload.subject).filter(|object| !matches!(object, Object::FailedPod(_)))
}

/// Whether the view knows the workload only from the owner references of other objects.
fn is_inferred(view: &View, workload: &Workload) -> bool {
    workload.facts.uid.is_empty() && object(view, workload).is_none()
}

/// A workload that is new to the record need not be new to the cluster.
fn addition(step: Step, new: &Workload) -> Option<(EntryType, String)> {
    let created = object(step.after, new).and_then(Object::meta).and_then(|meta| meta.created);
    let is_old = created.is_some_and(|created| step.before.time.duration_since(created) > MAX_CREATION_DELAY);
    let was_unlisted = is_unlisted(step.before, &new.subject.kind);
    let had_owner = object(step.before, new).is_some_and(|object| match object {
        Object::Pod(pod) => pod.owner.is_some(),
        _ => is_intermediate_owner(&new.subject) && object.meta().is_some_and(|meta| meta.owner.is_some()),
    });
    let (kind, how) = match is_inferred(step.after, new) {
        _ if step.dating == Dating::FirstSeen => {
            (EntryType::FirstSeen, format!("first seen, {}", describe_placement(new)))
        }
        true if is_intermediate_owner(&new.subject) => return None,
        true => (EntryType::WorkloadAdded, "appeared in owner references; Bayplan does not read the object".to_owned()),
        false if had_owner => {
            (EntryType::FirstSeen, format!("lost its owner, and is now a workload, {}", describe_placement(new)))
        }
        false if is_old || was_unlisted => {
            let when = created.map(|created| format!("; it was created at {created:.0}")).unwrap_or_default();
            (EntryType::WorkloadAdded, format!("was found{when}"))
        }
        false => (EntryType::WorkloadAdded, "was added".to_owned()),
    };
    Some((kind, how))
}

/// How a workload left the record. `None` for one that only stood in for an object that could not be read.
fn removal(step: Step, old: &Workload) -> Option<&'static str> {
    let (subject, is_watched) = (&old.subject, is_watched(&old.subject, &step.after.settings));
    match is_inferred(step.before, old) {
        true if is_intermediate_owner(subject) || is_unlisted(step.after, &subject.kind) => None,
        // Its object arrives before its kind's list is complete, while the record still has the stand-in.
        _ if is_intermediate_owner(subject) && old.facts.uid.is_empty() && still_exists(step, old) => None,
        true if !is_watched => Some("no longer owns any pods; Bayplan does not read the object"),
        _ if !is_watched && still_exists(step, old) => {
            Some("is no longer watched, as the settings have no adapter for it")
        }
        _ if still_exists(step, old) => Some("still exists, but is no longer a workload of its own"),
        _ if subject.is(Kind::Pod) => Some("was removed or has finished"),
        _ => Some("was removed"),
    }
}

/// Whether a workload that left the record is still in the cluster, as a ReplicaSet is whose owner became known.
pub fn still_exists(step: Step, old: &Workload) -> bool {
    let [was_watched, is_watched] = [step.before, step.after].map(|view| is_watched(&old.subject, &view.settings));
    object(step.after, old).is_some() || was_watched && !is_watched
}

fn occupied_pools(workload: &Workload) -> impl Iterator<Item = &Text> {
    workload.pods_by_pool.iter().map(|(pool, _)| pool)
}

/// The pools that have its pods, on either side. While some pod has no node, also the pools that it is meant for.
pub fn pools<'a>(step: Step<'a>, old: Option<&'a Workload>, new: Option<&'a Workload>) -> Vec<&'a Text> {
    let is_edited = old.zip(new).is_some_and(|(old, new)| old.profile.own != new.profile.own);
    let mut pools = Vec::new();
    for (workload, view) in old.zip(Some(step.before)).into_iter().chain(new.zip(Some(step.after))) {
        pools.extend(occupied_pools(workload));
        let targeted = workload.operand.iter().flat_map(|operand| &operand.nodes);
        pools.extend(targeted.filter_map(|stage| view.nodes.pool_of(&stage.node)));
        if workload.pods_by_node.is_empty() || workload.facts.unbound > 0 || is_edited {
            let selected = workload.eligible.is_empty().then(|| workload.profile.selected(&view.nodes));
            let nodes = selected.as_ref().unwrap_or(&workload.eligible);
            // A selector that matches no node may still name its pool.
            let is_named =
                |name: &Text| nodes.is_empty() && workload.profile.requirements().any(|it| it.values.contains(name));
            let meant = view.nodes.pools().iter().filter(|(name, pool)| pool.nodes.intersects(nodes) || is_named(name));
            pools.extend(meant.map(|(name, _)| name));
        }
    }
    pools
}

fn constraint_changes(old: Option<&Workload>, new: Option<&Workload>) -> Vec<FieldChange> {
    if old.map(|old| &old.profile) == new.map(|new| &new.profile) {
        return Vec::new();
    }
    let [before, after] = [old, new].map(|side| side.map(|workload| fields(&workload.profile)).unwrap_or_default());
    // What admission adds is learnt from pods, so it only seems to change when the first pod comes or the last goes.
    let lacks_pods = old.zip(new).is_some_and(|(old, new)| !has_pods(old) || !has_pods(new));
    let change = |(field, before, after): (Field, Option<String>, Option<String>)| {
        let in_pod_spec = match &field {
            Field::NodeSelector(_) => "nodeSelector",
            Field::Other(name) => name,
            _ => "",
        };
        let manager = new.and_then(|new| new.writers.fields.get(in_pod_spec));
        FieldChange::new(field, before, after).written_by(manager)
    };
    differing(before, after)
        .filter(|(field, ..)| *field != Field::AddedByAdmission || !lacks_pods)
        .map(change)
        .collect()
}

fn fields(profile: &Profile) -> BTreeMap<Field, String> {
    let own = &profile.own;
    let plain = [
        ("nodeName", own.node_name.as_ref().map(Text::to_string)),
        ("affinity", own.affinity.as_deref().map(Term::describe_any)),
        ("tolerations", (!own.tolerations.is_empty()).then(|| sorted(&own.tolerations).join(", "))),
        ("runtimeClassName", own.runtime_class.as_ref().map(Text::to_string)),
        ("os", own.os.as_ref().map(Text::to_string)),
        ("hostNetwork", own.host_network.then(|| "true".to_owned())),
    ];
    let mut fields: BTreeMap<_, _> =
        plain.into_iter().filter_map(|(name, value)| Some((Field::other(name), value?))).collect();
    fields.extend(profile.refusal.as_ref().map(|refusal| (Field::Refusal, refusal.to_string())));
    fields.extend(own.node_selector.iter().map(|(key, value)| (Field::NodeSelector(key.clone()), value.to_string())));
    for added in &profile.added {
        let field = match &added.origin {
            Origin::Namespace(name) => Field::AddedByNamespace(name.clone()),
            Origin::RuntimeClass(name) => Field::AddedByRuntimeClass(name.clone()),
            Origin::Operator => Field::AddedByOperator,
            _ => Field::AddedByAdmission,
        };
        let wanted = Requirement::each_of(&added.node_selector).chain(added.requirements.iter().cloned());
        // The tolerations that admission adds differ from pod to pod.
        let tolerated = sorted(&added.tolerations).into_iter().filter(|_| field != Field::AddedByAdmission);
        for part in wanted.map(|wanted| wanted.to_string()).chain(tolerated.map(|taint| format!("tolerates {taint}"))) {
            let value = fields.entry(field.clone()).or_default();
            *value += if value.is_empty() { "" } else { ", " };
            *value += &part;
        }
    }
    for volume in &profile.volumes {
        fields.insert(Field::other(format!("volume {}", volume.claim)), volume.describe_nodes());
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
    let change =
        |(pool, before, after): (&Text, _, _)| FieldChange::new(Field::PodsInPool(pool.clone()), before, after);
    differing(before, after).map(change).collect()
}

/// History has an entry only when the set of nodes or pools changes. A comparison also has one for the counts.
fn placement(step: Step, old: Option<&Workload>, new: Option<&Workload>) -> Option<(String, Vec<FieldChange>)> {
    let [before, after] = [old, new].map(|side| counts(side.map_or(&[], |workload| &workload.pods_by_node)));
    let nodes: Vec<_> = differing(before, after).filter(|(_, a, b)| step.counts_pods || a.and(*b).is_none()).collect();
    let mut changes = pool_changes(old, new);
    let mut clauses = Vec::new();
    let names = |is_gained: bool| {
        let moves = nodes.iter().filter(|(_, before, after)| if is_gained { before } else { after }.is_none());
        Some(words::some(moves.map(|(node, ..)| node))).filter(|names| !names.is_empty())
    };
    clauses.extend(names(true).map(|names| format!("now has pods on {names}")));
    clauses.extend(names(false).map(|names| format!("no longer has pods on {names}")));
    if let Some((old, new)) = old.zip(new).filter(|_| step.counts_pods) {
        let (bound, pending) = ([old, new].map(Workload::bound_pods), [old, new].map(|it| it.facts.unbound as usize));
        for ([before, after], noun) in [(bound, "scheduled pod"), (pending, "Pending pod")] {
            clauses.extend((before != after).then(|| format!("went from {before} to {}", words::count(after, noun))));
        }
        if pending[0] != pending[1] {
            changes.push(FieldChange::new(Field::other("Pending pods"), Some(pending[0]), Some(pending[1])));
        }
        let [before, after] = [old, new].map(|workload| match workload.facts.activity {
            Activity::Active => "active",
            Activity::Finished => "finished",
            _ => "scaled to zero or suspended",
        });
        if before != after {
            clauses.push(format!("is {after}"));
            changes.push(FieldChange::new(Field::other("state"), Some(before), Some(after)));
        }
    }
    let place = new.map_or_else(|| "on no node".to_owned(), describe_placement);
    let summary = match words::all(clauses) {
        clauses if !clauses.is_empty() => format!("{clauses}; it is {place}"),
        _ if !nodes.is_empty() => format!("has its pods spread differently {place}"),
        _ if changes.iter().any(|pool| pool.before.is_none() || pool.after.is_none()) => format!("is now {place}"),
        _ => return None,
    };
    let on_node =
        |(node, before, after): (&Text, _, _)| FieldChange::new(Field::PodsOnNode(node.clone()), before, after);
    changes.extend(nodes.into_iter().take(MAX_NODES).map(on_node));
    Some((summary, changes))
}

fn describe_placement(workload: &Workload) -> String {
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

fn verdict_phrase(verdict: Option<&Verdict>) -> &'static str {
    match verdict {
        Some(Verdict::Compliant) => "complies with",
        Some(Verdict::NotPinned) => "is not pinned to the nodes of",
        Some(Verdict::PinnedByVolumes) => "is pinned only by its volumes to the nodes of",
        Some(Verdict::Nowhere) => "has no eligible node under",
        Some(Verdict::Outside) => "violates",
        Some(Verdict::Intruder) => "uses the nodes reserved by",
        None => "is no longer checked against",
    }
}

fn install(old: Option<&Operand>, new: Option<&Operand>) -> Option<(String, Vec<FieldChange>)> {
    let [before, after] = [old, new].map(|side| side.map(|operand| operand.phase));
    let [old_stages, new_stages] =
        [old, new].map(|side| side.into_iter().flat_map(|operand| &operand.nodes).map(|n| (&n.node, n.stage)));
    let stages: Vec<_> = differing(old_stages, new_stages).take(MAX_NODES).collect();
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
    let phase = (before != after).then(|| FieldChange::new(Field::other("phase"), before, after));
    let stages = stages
        .into_iter()
        .map(|(node, before, after)| FieldChange::new(Field::other(format!("stage on {node}")), before, after));
    Some((summary, phase.into_iter().chain(stages).collect()))
}
