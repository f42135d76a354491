//! A what-if's answer: the verdict in one sentence, the remedies, and what the verdict rests on.

use super::scope::{alike, requirements};
use super::sizing::Sizing;
use crate::engine::analysis::View;
use crate::engine::findings::Finding;
use crate::engine::model::{Key, Kind, Pod, Text, Unread, label, provider, words};
use crate::engine::placement::proposal::Action;
use crate::engine::placement::{LabelEdit, NodeSet, Owners, Proposal};
use crate::engine::plan::remedies::{Advice, Remedy};
use crate::engine::simulation::{Cause, Forecast, Outcome, PodResult, Scenario, Step, Unknown};

#[derive(Debug)]
pub struct WhatIf {
    pub outcome: Outcome,
    pub summary: String,
    /// Each has been simulated, and gives a better outcome. The best come first.
    pub remedies: Vec<Remedy>,
    /// Sentences on which nodes are meant, and on what the verdict assumes.
    pub notes: Vec<String>,
    pub action: Option<Action>,
    pub edited_nodes: Vec<Text>,
    pub forecast: Forecast,
    pub sizing: Sizing,
    /// Pods that `kubectl drain` refuses without `--force`, and without `--delete-emptydir-data`.
    pub needs_force: Vec<Key>,
    pub needs_delete_emptydir_data: Vec<Key>,
    /// DaemonSet pods that their controller would delete.
    pub deleted: Vec<DeletedPod>,
    pub impact: Impact,
    /// The kinds that bear on the answer, and were not read in full.
    pub not_checked: Vec<Text>,
}

/// How the cluster would then differ.
#[derive(Debug, Default)]
pub struct Impact {
    pub opened: Vec<Finding>,
    pub closed: Vec<Finding>,
    /// Workloads that, or one of whose pods, would lose their last eligible node.
    pub stranded: Vec<Key>,
    /// Workloads whose number of eligible nodes would change, with the number before and after.
    pub moved: Vec<(Key, usize, usize)>,
    /// Workloads that use an edited label as a `topologyKey`.
    pub topology_users: Vec<Key>,
}

#[derive(Clone, Debug)]
pub struct DeletedPod {
    pub pod: Key,
    pub workload: Key,
    pub node: Text,
    pub why: String,
}

impl WhatIf {
    pub(super) fn new(
        view: &View,
        (proposal, scenario, targets): (&Proposal, &Scenario, &NodeSet),
        (forecast, sizing, advice): (Forecast, Sizing, Advice),
        impact: Impact,
    ) -> Self {
        let edited_nodes: Vec<Text> = view.nodes.names(targets).cloned().collect();
        let drained = |is_wanted: fn(&PodResult) -> bool| {
            let evicts = matches!(proposal.action, Some(Action::Drain | Action::Roll));
            let is_there = |node: &Text| view.nodes.slot(node).is_some_and(|slot| evicts && targets.contains(slot));
            let pods = forecast.pods.iter().filter(|it| it.pod.node.as_ref().is_some_and(is_there) && is_wanted(it));
            pods.map(|it| it.pod.key.clone()).collect()
        };
        let unread = |unknown: &Unknown| if let Unknown::Kind(kind) = unknown { Some(kind.clone()) } else { None };
        let mut answer = Self {
            outcome: forecast.outcome,
            summary: forecast.summary(&describe(proposal, &edited_nodes)),
            remedies: advice.remedies,
            notes: Vec::new(),
            action: proposal.action,
            needs_force: drained(|it| !it.pod.controlled || it.cause == Cause::NoController),
            needs_delete_emptydir_data: drained(|it| it.pod.template.needs.has_empty_dir),
            not_checked: forecast.not_modelled.iter().filter_map(unread).collect(),
            deleted: deleted_daemon_pods(view, proposal, &edited_nodes, &forecast),
            edited_nodes,
            forecast,
            sizing,
            impact,
        };
        let stranded = &answer.impact.stranded;
        if answer.outcome == Outcome::Safe && proposal.action.is_none() && !stranded.is_empty() {
            answer.outcome = Outcome::Uncertain;
            let stranded = words::some(stranded);
            answer.summary = format!("This change leaves {stranded} with no eligible node for the next pod.");
        }
        answer.notes = answer.notes(view, proposal, scenario.steps.first());
        answer.notes.extend(advice.obstacle);
        answer
    }

    fn notes(&self, view: &View, proposal: &Proposal, step: Option<&Step>) -> Vec<String> {
        let forecast = &self.forecast;
        let pods = |keys: &[Key]| words::some(keys.iter().map(|key| format!("{}/{}", key.namespace, key.name)));
        let flag = |flag: &str, keys: &[Key]| {
            (!keys.is_empty()).then(|| format!("The drain needs `{flag}` for {}, which this assumes.", pods(keys)))
        };
        let protected =
            forecast.pods.iter().filter(|it| it.pod.template.needs.annotations.contains_key(provider::DO_NOT_DISRUPT));
        let protected: Vec<Key> = protected.map(|it| it.pod.key.clone()).collect();
        let is_on = |key: &str| {
            self.edited_nodes.iter().filter_map(|it| view.nodes.get(it)).any(|it| it.labels.contains_key(key))
        };
        let is_blocked_roll = self.action == Some(Action::Roll) && self.outcome == Outcome::Blocked;
        let is_from_files = |kind: &Text| {
            view.cluster_wide.not_checked.iter().any(|it| it.kind == *kind && it.reason == Unread::NOT_SAVED)
        };
        let simulations = forecast.simulations.filter(|_| forecast.pods.len() > 1).map(|it| match it.failed {
            0 => {
                format!("No pod is left down in {} simulations with other orders of pods and choices of node.", it.run)
            }
            all if all == it.run && (1..all).contains(&it.blocked) => {
                format!(
                    "All {all} simulations fail, and {} of them never finish; the results shown are those of one.",
                    it.blocked
                )
            }
            all if all == it.run => format!("All {all} simulations fail; the results shown are those of one."),
            some => {
                format!("{some} of {} simulations fail. They look for the worst case, so these are not odds.", it.run)
            }
        });
        let notes = [
            (!self.edited_nodes.is_empty()).then(|| chosen(proposal, &self.edited_nodes)),
            match step {
                Some(Step::Roll { surge, max_unavailable, .. }) => Some(format!(
                    "The nodes are replaced {} at a time: maxSurge {surge}, maxUnavailable {max_unavailable}.",
                    surge + max_unavailable,
                )),
                Some(Step::Outage { .. }) => {
                    Some("By default an unreachable node's pods are replaced after about 6 minutes.".into())
                }
                _ => None,
            },
            (proposal.workloads.len() > 1).then(|| {
                format!(
                    "{} chosen: {}.",
                    words::count(proposal.workloads.len(), "workload"),
                    words::some(&proposal.workloads)
                )
            }),
            self.sizing.describe_loss_of_one().filter(|_| !forecast.pods.is_empty()),
            flag("--force", &self.needs_force),
            flag("--delete-emptydir-data", &self.needs_delete_emptydir_data),
            (self.action == Some(Action::Drain) && !protected.is_empty() && is_on(label::KARPENTER_POOL)).then(|| {
                format!(
                    "`kubectl drain` ignores {} on {}; Karpenter does not.",
                    provider::DO_NOT_DISRUPT,
                    pods(&protected)
                )
            }),
            (is_blocked_roll && is_on("cloud.google.com/gke-nodepool"))
                .then(|| "GKE waits an hour for each blocked node, and then evicts by force.".into()),
            self.not_checked.iter().any(is_from_files).then(|| {
                "The saved files lack kinds that bear on this. If the cluster has none, add `--assume-complete`.".into()
            }),
            simulations,
        ];
        let growth = forecast.growth.iter().map(ToString::to_string);
        let typos = proposal.labels.iter().chain(&proposal.select).filter_map(|edit| unknown_label(view, edit));
        typos.chain(notes.into_iter().flatten()).chain(forecast.assumptions()).chain(growth).collect()
    }
}

/// A label that no node has may be a typo.
fn unknown_label(view: &View, edit: &LabelEdit) -> Option<String> {
    let (LabelEdit::Set(key, value), labels) = (edit, view.nodes.labels()) else { return None };
    match labels.get(key) {
        None => Some(format!("No node has the label {key} today{}.", alike(key, labels.keys()))),
        Some(values) if values.contains_key(value) => None,
        Some(values) => Some(format!("No node has {key}={value} today{}.", alike(value, values.keys()))),
    }
}

fn deleted_daemon_pods(view: &View, proposal: &Proposal, nodes: &[Text], forecast: &Forecast) -> Vec<DeletedPod> {
    let Some(cluster) = &view.cluster else { return Vec::new() };
    let deleted = |pod: &Pod, why: &str| DeletedPod {
        pod: pod.key.clone(),
        workload: Owners { cluster, settings: &view.settings }.workload_of_pod(pod),
        node: pod.node.clone().unwrap_or_default(),
        why: why.to_owned(),
    };
    let unwanted = forecast.pods.iter().filter_map(|it| match &it.cause {
        Cause::DaemonPodDeleted(why) => Some(deleted(&it.pod, why)),
        _ => None,
    });
    let removed =
        nodes.iter().filter(|_| proposal.action == Some(Action::Remove)).flat_map(|node| cluster.pods_on(node));
    let removed = removed.filter(|pod| pod.owner.as_ref().is_some_and(|owner| owner.is(Kind::DaemonSet)));
    unwanted.chain(removed.map(|pod| deleted(pod, "its node is removed"))).collect()
}

/// Such as "Draining worker-1".
fn describe(proposal: &Proposal, nodes: &[Text]) -> String {
    let zones: Vec<&Text> =
        proposal.having.iter().filter(|(key, _)| label::is_zone(key)).map(|(_, zone)| zone).collect();
    let is_only = |count: usize| {
        count > 0
            && count == proposal.nodes.len() + proposal.pools.len() + proposal.having.len() + proposal.matching.len()
    };
    let what = match nodes {
        _ if is_only(proposal.pools.len()) => {
            format!("{} {}", words::agree(proposal.pools.len(), "pool", "pools"), words::some(&proposal.pools))
        }
        _ if is_only(zones.len()) => format!("{} {}", words::agree(zones.len(), "zone", "zones"), words::some(zones)),
        [_] | [_, _] => words::all(nodes),
        _ => words::count(nodes.len(), "node"),
    };
    match (proposal.action, &proposal.policy) {
        (Some(action), _) => action.describe(&what),
        (None, Some(policy)) => format!("Moving the workloads of policy {policy}"),
        (None, None) => "This change".to_owned(),
    }
}

fn chosen(proposal: &Proposal, nodes: &[Text]) -> String {
    let pools = words::agree(proposal.pools.len(), "pool", "pools");
    let ways = [
        (!proposal.nodes.is_empty()).then(|| "those named".to_owned()),
        (!proposal.pools.is_empty()).then(|| format!("all of {pools} {}", words::some(&proposal.pools))),
        (!requirements(proposal).is_empty()).then(|| format!("all that have {}", words::all(requirements(proposal)))),
    ];
    let ways: Vec<String> = ways.into_iter().flatten().collect();
    let union = (ways.len() > 1).then(|| format!(" That is the union of {}: either is enough.", words::all(ways)));
    format!("{} chosen: {}.{}", words::count(nodes.len(), "node"), words::some(nodes), union.unwrap_or_default())
}
