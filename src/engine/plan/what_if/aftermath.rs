//! Compares the view with that of the cluster as a scenario would leave it, in the simulator's example.

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};

use super::answer::{Aftermath, Displaced};
use super::edits::{Edited, is_daemon};
use crate::engine::analysis::Supposition;
use crate::engine::analysis::{View, Workload};
use crate::engine::findings::Finding;
use crate::engine::history::changed_workloads;
use crate::engine::model::{Activity, Change, Cluster, Code, Key, Node, Pod, Requirement, Text};
use crate::engine::placement::scenario::Action;
use crate::engine::placement::{ClusterState, NodeIndex, NodeSet, Owners, Scenario, admit_pod};
use crate::engine::simulation::{Cause, Fate, Forecast, Hindrance, PodFate, unreachable};

pub fn compare(view: &View, scenario: &Scenario, targets: &NodeSet, edited: &Edited, forecast: &Forecast) -> Aftermath {
    let mut aftermath =
        Aftermath { evicted: evicted(view, scenario, targets, edited, forecast), ..Aftermath::default() };
    if scenario.action == Some(Action::Roll) && !scenario.edits_nodes() && !scenario.edits_workload() {
        return aftermath;
    }
    // Most workloads only lose a few of many nodes to a drain or an outage, and need not be judged again.
    let is_quick = matches!(scenario.action, Some(Action::Drain | Action::Outage))
        && !scenario.edits_nodes()
        && !scenario.edits_workload();
    let subjects = is_quick.then(|| at_risk(view, targets, forecast));
    let mut cluster = take_nodes(view, scenario, targets, edited);
    for fate in forecast.pods.iter().filter(|fate| subjects.as_ref().is_none_or(|all| all.contains(&fate.subject))) {
        befall(view, &mut cluster, fate);
    }
    let after = view.supposing(&cluster, Supposition { nodes: edited.nodes.as_deref(), subjects });
    (aftermath.opened, aftermath.closed) = (only_in(&after, view), only_in(view, &after));
    // A finding that only changes severity is told once, as it would then be.
    aftermath.closed.retain(|closed| !aftermath.opened.iter().any(|opened| opened.is_same(closed)));
    // Whether replicas end up together is up to the scheduler.
    aftermath.opened.retain(|opened| opened.code != Code::SinglePointOfFailure);
    count_eligible(view, &after, scenario, &mut aftermath);
    aftermath.stranded.extend(stranded_pods(view, targets, &after, forecast));
    aftermath.stranded.sort();
    aftermath.stranded.dedup();
    aftermath
}

fn evicted(
    view: &View,
    scenario: &Scenario,
    targets: &NodeSet,
    edited: &Edited,
    forecast: &Forecast,
) -> Vec<Displaced> {
    let owners = Owners { cluster: &edited.cluster, settings: &view.settings };
    let why = match scenario.action {
        None => {
            let tainted = edited.tainted_off.iter().zip(&edited.reasons);
            return tainted.map(|(pod, why)| Displaced::new(owners, pod, why.clone())).collect();
        }
        Some(Action::Remove) => {
            let pods = view.nodes.names(targets).flat_map(|node| edited.cluster.pods_on(node));
            let pods = pods.filter(|pod| !is_daemon(pod));
            return pods.map(|pod| Displaced::new(owners, pod, "its node is removed".to_owned())).collect();
        }
        Some(Action::Outage) => "its node falls silent",
        Some(Action::Drain | Action::Roll) => "its node is drained",
    };
    let gone = forecast.pods.iter().filter(|fate| fate.fate() != Fate::Blocked).filter_map(|fate| {
        let node = fate.pod.node.clone().filter(|node| view.nodes.slot(node).is_some_and(|at| targets.contains(at)))?;
        Some(Displaced { pod: fate.pod.key.clone(), workload: fate.subject.clone(), node, why: why.to_owned() })
    });
    gone.collect()
}

/// The workloads that could gain or lose a finding when the nodes go.
fn at_risk(view: &View, targets: &NodeSet, forecast: &Forecast) -> BTreeSet<Key> {
    let has_findings = |subject| view.workloads.get(subject).is_some_and(|known| !known.findings.is_empty());
    let moved = forecast.pods.iter().filter(|pod| pod.fate() != Fate::Moves || has_findings(&pod.subject));
    let confined = view.workloads.values().filter(|it| it.eligible.is_subset(targets) && !it.eligible.is_empty());
    moved.map(|pod| &pod.subject).chain(confined.map(|it| &it.subject)).cloned().collect()
}

fn take_nodes(view: &View, scenario: &Scenario, targets: &NodeSet, edited: &Edited) -> Cluster {
    let mut cluster = edited.cluster.clone();
    for node in edited.nodes.as_ref().unwrap_or(&view.nodes).members(targets) {
        let (key, mut node) = (Key::node(&node.name), Node::clone(node));
        match scenario.action {
            None | Some(Action::Roll) => continue,
            Some(Action::Drain) => node.cordoned = true,
            Some(Action::Outage) => {
                node.ready = false;
                node.taints.extend(["NoExecute", "NoSchedule"].map(unreachable));
                node.taints.sort();
                node.taints.dedup();
            }
            Some(Action::Remove) => {
                let pods = edited.cluster.pods_on(&node.name).iter().map(|pod| pod.key.clone());
                pods.chain([key]).for_each(|key| _ = cluster.apply(Change::Delete(key)));
                continue;
            }
        }
        cluster.apply(Change::Apply(key, node.into()));
    }
    cluster
}

/// A replacement keeps the old pod's name here.
fn befall(view: &View, cluster: &mut Cluster, fate: &PodFate) {
    let key = fate.pod.key.clone();
    match &fate.next {
        Some(template) => {
            let (node, is_placed) = (fate.to.clone(), fate.to.is_some());
            let pod = Pod {
                key: key.clone(),
                owner: fate.pod.owner.clone(),
                controlled: fate.pod.controlled,
                meta: fate.pod.meta.clone(),
                template: template.clone(),
                since: Some(view.time),
                running: is_placed,
                ready: is_placed,
                node,
                ..Pod::default()
            };
            cluster.apply(Change::Apply(key, pod.into()))
        }
        None => fate.fate() == Fate::Lost && cluster.apply(Change::Delete(key)),
    };
}

fn only_in(one: &View, other: &View) -> Vec<Finding> {
    let mut found = Vec::new();
    for (subject, workload) in one.workloads.iter().filter(|(_, workload)| !workload.findings.is_empty()) {
        let twins = other.workloads.get(subject).map_or(&[][..], |twin| &twin.findings);
        let has_twin = |own: &Finding| twins.iter().any(|twin| twin.is_same(own) && twin.severity == own.severity);
        found.extend(workload.findings.iter().filter(|own| own.ignored.is_none() && !has_twin(own)).cloned());
    }
    found.sort_by(|a, b| b.severity.cmp(&a.severity).then_with(|| a.cause.cmp(&b.cause)));
    found
}

fn count_eligible(view: &View, after: &View, scenario: &Scenario, aftermath: &mut Aftermath) {
    let (mut eligible, mut counts) = (FxHashMap::default(), FxHashMap::default());
    let is_edited = |key: &Text| scenario.labels.iter().any(|edit| edit.key() == key);
    let judged_again: FxHashMap<&Key, _> =
        (changed_workloads(view, after).into_iter()).filter_map(|(old, new)| Some((&old?.subject, new))).collect();
    for (subject, old) in view.workloads.iter().filter(|(_, old)| old.facts.activity != Activity::Finished) {
        let Some(Workload { profile, .. }) = judged_again.get(subject).copied().unwrap_or(Some(old)) else { continue };
        let new = eligible.entry(profile).or_insert_with(|| profile.eligible(&after.nodes));
        let (mut before, mut now) =
            *counts.entry((&old.profile, profile)).or_insert_with(|| (old.eligible.len(), new.len()));
        if old.topology.iter().any(|(key, _)| is_edited(key)) {
            aftermath.topology_users.push(subject.clone());
            let keys = old.topology.iter().filter(|(_, is_needed)| *is_needed).map(|(key, _)| key);
            let labelled = |nodes: &NodeIndex, set: &NodeSet| {
                keys.clone().fold(set.clone(), |set, key| set.and(&nodes.matching(&Requirement::exists(key)))).len()
            };
            (before, now) = (labelled(&view.nodes, &old.eligible), labelled(&after.nodes, new));
        }
        aftermath.moved.extend((before != now).then(|| (subject.clone(), before, now)));
        aftermath.stranded.extend((before > 0 && now == 0).then(|| subject.clone()));
    }
}

/// The workloads that a look at their next pod misses: a replica has its own volumes, and a pod may have no template.
fn stranded_pods(view: &View, targets: &NodeSet, after: &View, forecast: &Forecast) -> Vec<Key> {
    let is_stranded = |fate: &&PodFate| {
        matches!(fate.cause, Cause::Bare | Cause::NoNode(Hindrance::Ineligible | Hindrance::Volume { .. }))
            && fate.pod.node.is_some()
    };
    let mut stranded: Vec<Key> = forecast.pods.iter().filter(is_stranded).map(|fate| fate.subject.clone()).collect();
    let Some(cluster) = &view.cluster else { return stranded };
    let (state, owners) = (ClusterState::new(cluster, &view.nodes), Owners { cluster, settings: &view.settings });
    let pods = view.nodes.names(targets).flat_map(|node| cluster.pods_on(node));
    let remade: FxHashSet<&Key> = forecast.pods.iter().filter(|it| it.next.is_some()).map(|it| &it.pod.key).collect();
    for pod in pods.filter(|pod| !pod.template.needs.claims.is_empty() && !remade.contains(&pod.key)) {
        let profile = admit_pod(&state, pod);
        if profile.eligible(&after.nodes).is_empty() && !profile.eligible(&view.nodes).is_empty() {
            stranded.push(owners.workload_of_pod(pod));
        }
    }
    stranded
}
