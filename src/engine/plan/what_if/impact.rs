//! Compares the view with that of the cluster as a proposal would leave it, in the simulator's example.

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};

use super::answer::Impact;
use crate::engine::analysis::{View, WhatIfInput, Workload};
use crate::engine::findings::Finding;
use crate::engine::history::changed_workloads;
use crate::engine::model::{Activity, Change, Cluster, Code, Key, Node, Pod, Requirement, Text};
use crate::engine::placement::proposal::Action;
use crate::engine::placement::{ClusterState, NodeIndex, NodeSet, Owners, Proposal, admit_pod};
use crate::engine::scheduler::unreachable;
use crate::engine::simulation::{Cause, Forecast, PodOutcome, PodResult, Simulator};

pub fn compare(
    view: &View,
    proposal: &Proposal,
    targets: &NodeSet,
    simulator: &Simulator,
    forecast: &Forecast,
) -> Impact {
    let mut impact = Impact::default();
    let has_edits = proposal.edits_nodes() || proposal.edits_workload() || proposal.add.is_some();
    if proposal.action == Some(Action::Roll) && !has_edits {
        return impact;
    }
    // Most workloads only lose a few of many nodes to a drain or an outage, and need not be evaluated again.
    let is_quick = matches!(proposal.action, Some(Action::Drain | Action::Outage)) && !has_edits;
    let subjects = is_quick.then(|| at_risk(view, targets, forecast));
    let mut cluster = simulator.cluster().clone();
    take_nodes(&mut cluster, proposal.action, view.nodes.names(targets));
    forecast.details.deleted.iter().for_each(|pod| _ = cluster.apply(Change::Delete(pod.key.clone())));
    for result in forecast.pods.iter().filter(|it| subjects.as_ref().is_none_or(|all| all.contains(&it.subject))) {
        move_pod(view, &mut cluster, result);
    }
    let after = view.what_if_view(&cluster, WhatIfInput { nodes: simulator.changed_nodes().map(|it| &**it), subjects });
    (impact.opened, impact.closed) = (only_in(&after, view), only_in(view, &after));
    // A finding that only changes severity is told once, as it would then be.
    let opened: FxHashSet<_> = impact.opened.iter().map(|it| (it.code, &it.subject, &it.cause)).collect();
    impact.closed.retain(|it| !opened.contains(&(it.code, &it.subject, &it.cause)));
    // Whether replicas end up together is up to the scheduler, and the answer itself tells of a drain that hangs.
    impact.opened.retain(|opened| ![Code::SinglePointOfFailure, Code::DrainBlocked].contains(&opened.code));
    impact.closed.retain(|closed| closed.code != Code::DrainBlocked);
    count_eligible(view, &after, proposal, &mut impact);
    impact.stranded.extend(stranded_pods(view, targets, &after, forecast));
    impact.stranded.sort();
    impact.stranded.dedup();
    impact
}

/// The workloads that could gain or lose a finding when the nodes go.
fn at_risk(view: &View, targets: &NodeSet, forecast: &Forecast) -> BTreeSet<Key> {
    let has_findings = |subject| view.workloads.get(subject).is_some_and(|known| !known.findings.is_empty());
    let moved = forecast.pods.iter().filter(|pod| pod.outcome() != PodOutcome::Runs || has_findings(&pod.subject));
    let confined = view.workloads.values().filter(|it| it.eligible.is_subset(targets) && !it.eligible.is_empty());
    moved.map(|pod| &pod.subject).chain(confined.map(|it| &it.subject)).cloned().collect()
}

fn take_nodes<'n>(cluster: &mut Cluster, action: Option<Action>, names: impl Iterator<Item = &'n Text>) {
    for name in names {
        let Some(mut node) = cluster.find::<Node>("", name).map(|node| Node::clone(node)) else { continue };
        let key = Key::node(name);
        match action {
            None | Some(Action::Roll) => continue,
            Some(Action::Drain) => node.cordoned = true,
            Some(Action::Outage) => {
                node.ready = false;
                node.taints.extend(["NoExecute", "NoSchedule"].map(unreachable));
                node.taints.sort();
                node.taints.dedup();
            }
            Some(Action::Remove) => {
                let pods: Vec<Key> = cluster.pods_on(name).iter().map(|pod| pod.key.clone()).collect();
                pods.into_iter().chain([key]).for_each(|key| _ = cluster.apply(Change::Delete(key)));
                continue;
            }
        }
        cluster.apply(Change::Apply(key, node.into()));
    }
}

/// A replacement keeps the old pod's name here.
fn move_pod(view: &View, cluster: &mut Cluster, result: &PodResult) {
    let key = result.pod.key.clone();
    match result.next.as_ref().filter(|_| result.outcome() != PodOutcome::Blocked) {
        Some(template) => {
            let (node, is_placed) = (result.to.clone(), result.to.is_some());
            let pod = Pod {
                key: key.clone(),
                owner: result.pod.owner.clone(),
                controlled: result.pod.controlled,
                meta: result.pod.meta.clone(),
                template: template.clone(),
                since: Some(view.time),
                running: is_placed,
                ready: is_placed,
                node,
                ..Pod::default()
            };
            cluster.apply(Change::Apply(key, pod.into()))
        }
        None => {
            (result.outcome() == PodOutcome::NotRecreated || matches!(result.cause, Cause::DaemonPodDeleted(_)))
                && cluster.apply(Change::Delete(key))
        }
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

fn count_eligible(view: &View, after: &View, proposal: &Proposal, impact: &mut Impact) {
    let (mut eligible, mut counts) = (FxHashMap::default(), FxHashMap::default());
    let is_edited = |key: &Text| proposal.labels.iter().any(|edit| edit.key() == key);
    let evaluated_again: FxHashMap<&Key, _> =
        (changed_workloads(view, after).into_iter()).filter_map(|(old, new)| Some((&old?.subject, new))).collect();
    for (subject, old) in view.workloads.iter().filter(|(_, old)| old.facts.activity != Activity::Finished) {
        let Some(Workload { profile, .. }) = evaluated_again.get(subject).copied().unwrap_or(Some(old)) else {
            continue;
        };
        let new = eligible.entry(profile).or_insert_with(|| profile.eligible(&after.nodes));
        let (mut before, mut now) =
            *counts.entry((&old.profile, profile)).or_insert_with(|| (old.eligible.len(), new.len()));
        if old.topology.iter().any(|(key, _)| is_edited(key)) {
            impact.topology_users.push(subject.clone());
            let keys = old.topology.iter().filter(|(_, is_needed)| *is_needed).map(|(key, _)| key);
            let labelled = |nodes: &NodeIndex, set: &NodeSet| {
                keys.clone().fold(set.clone(), |set, key| set.and(&nodes.matching(&Requirement::exists(key)))).len()
            };
            (before, now) = (labelled(&view.nodes, &old.eligible), labelled(&after.nodes, new));
        }
        impact.moved.extend((before != now).then(|| (subject.clone(), before, now)));
        impact.stranded.extend((before > 0 && now == 0).then(|| subject.clone()));
    }
}

/// The workloads that a look at their next pod misses: a replica has its own volumes, and a pod may have no template.
fn stranded_pods(view: &View, targets: &NodeSet, after: &View, forecast: &Forecast) -> Vec<Key> {
    let is_stranded = |result: &&PodResult| {
        (result.cause == Cause::NoController || matches!(&result.cause, Cause::Unschedulable(why) if why.is_lasting()))
            && result.pod.node.is_some()
    };
    let mut stranded: Vec<Key> =
        forecast.pods.iter().filter(is_stranded).map(|result| result.subject.clone()).collect();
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
