//! PodTopologySpread: the `DoNotSchedule` constraints.

use std::collections::BTreeMap;

use crate::engine::model::{Requirement, Spread, Taint, Text};
use crate::engine::placement::{Candidate, Check, ClusterState, NodeIndex, NodeSet, Profile, Rule};

pub fn checks(state: &ClusterState, candidate: &Candidate) -> Vec<Check> {
    candidate.needs.spread.iter().map(|spread| check(state, candidate, spread)).collect()
}

/// The nodes whose domains and pods count for `spread`, which is one of `all`.
pub fn counted_nodes(nodes: &NodeIndex, profile: &Profile, all: &[Spread], spread: &Spread) -> NodeSet {
    let has_key = |spread: &Spread| nodes.matching(&Requirement::exists(&spread.topology_key));
    let mut counted = all.iter().fold(nodes.all(), |set, spread| set.and(&has_key(spread)));
    if spread.node_affinity_policy != "Ignore" {
        counted = counted.and(&profile.selected(nodes));
    }
    if spread.node_taints_policy == "Honor" {
        for (taint, tainted) in nodes.taints().iter().filter(|(taint, _)| profile.is_blocked_by(taint)) {
            counted = counted.minus(&match *taint == Taint::cordon() {
                // A cordon counts here only through its taint.
                true => nodes.filter(|node| !node.cordon_lacks_taint).and(tainted),
                false => tainted.clone(),
            });
        }
    }
    counted
}

fn check(state: &ClusterState, candidate: &Candidate, spread: &Spread) -> Check {
    let nodes = state.nodes;
    let counted = counted_nodes(nodes, candidate.profile, &candidate.needs.spread, spread);
    let key = &spread.topology_key;
    // Only the domains that have a pod, since there may be one for each node.
    let mut counts: BTreeMap<&Text, usize> = BTreeMap::new();
    if let Some(selector) = &spread.label_selector {
        // An empty selector counts no bound pod, yet it counts the nominated ones that are tried on a node.
        let siblings = match selector.is_empty() {
            true => state.cluster.nominated_pods().filter(|pod| pod.key.namespace == *candidate.namespace).collect(),
            false => state.cluster.pods_matching(Some(candidate.namespace), selector),
        };
        for (_, node) in state.placed(candidate, siblings.into_iter().filter(|pod| !pod.terminating)) {
            let is_counted = nodes.slot(&node.name).is_some_and(|slot| counted.contains(slot));
            node.labels.get(key).into_iter().filter(|_| is_counted).for_each(|it| *counts.entry(it).or_default() += 1);
        }
    }
    let values = nodes.labels().get(key).into_iter().flatten();
    let domains = values.filter(|(_, slots)| slots.iter().any(|at| counted.contains(*at))).map(|(value, _)| value);
    let min_domains = usize::try_from(spread.min_domains.unwrap_or(1)).unwrap_or(0);
    let has_enough_domains = domains.clone().take(min_domains).count() == min_domains;
    let without_pods = domains.clone().find(|value| !counts.contains_key(value)).map(|value| (value, 0));
    let with_fewest = || counts.iter().map(|(value, count)| (*value, *count)).min_by_key(|(_, count)| *count);
    let emptiest = without_pods.or_else(with_fewest).filter(|_| has_enough_domains);
    let itself = spread.label_selector.as_ref().is_some_and(|selector| selector.matches(candidate.labels));
    let most = emptiest.map_or(0, |(_, count)| count as i64) + i64::from(spread.max_skew) - i64::from(itself);
    let crowded = counts.iter().filter(|(_, count)| **count as i64 > most).map(|(value, _)| (key, *value));
    let labelled = if most < 0 { nodes.none() } else { nodes.matching(&Requirement::exists(key)) };
    let rule = Rule::Spread(spread.clone(), emptiest.map(|(value, count)| (value.clone(), count)));
    Check::for_now(rule, labelled.minus(&nodes.labelled(crowded)))
}
