//! The scheduler's filters, one file each under upstream's name. Every filter runs, so every reason is kept.

pub mod dynamic_resources;
mod node_affinity;
mod node_name;
mod nominated_pods;
pub mod taint_toleration;
mod volume_zone;

use super::{Candidate, Category, Check, ClusterState, Mode, NodeIndex, NodeSet, Origin, Profile, Rule, passing_all};
use crate::engine::model::{Node, Taint, Topic};

/// Who runs a filter. A pod that names its node meets only the kubelet's.
#[derive(PartialEq)]
enum RunBy {
    Kubelet,
    Scheduler,
}

type Filter = fn(&ClusterState, &Candidate) -> Vec<Check>;

macro_rules! filters {
    ($($name:ident: $by:ident,)*) => {
        $(pub mod $name;)*
        const FILTERS: &[(Filter, RunBy)] = &[$(($name::checks, RunBy::$by)),*];
    };
}

// The filters whose answer depends on more than the nodes.
filters! {
    node_ports: Kubelet,
    node_resources: Kubelet,
    volume_restrictions: Scheduler,
    node_volume_limits: Scheduler,
    volume_binding: Scheduler,
    pod_topology_spread: Scheduler,
    inter_pod_affinity: Scheduler,
}

/// The checks that need only the nodes.
pub fn checks(profile: &Profile, nodes: &NodeIndex) -> Vec<Check> {
    let mut checks: Vec<Check> = node_name::check(profile, nodes).into_iter().collect();
    if profile.mode == Mode::Static {
        return checks;
    }
    checks.extend(profile.refusal.iter().map(|refusal| Check::lasting(Rule::Admitted(refusal.clone()), nodes.none())));
    checks.extend(node_affinity::checks(profile, nodes));
    checks.extend(taint_toleration::checks(profile, nodes));
    if profile.own.node_name.is_none() {
        checks.extend(profile.volumes.iter().map(|reach| {
            let passing = volume_binding::in_reach(reach.affinity.as_deref(), nodes);
            Check::lasting(Rule::Volume(reach.clone()), passing.and(&volume_zone::in_zone(&reach.zones, nodes)))
        }));
    }
    if profile.mode == Mode::PerNode {
        // The DaemonSet controller knows only the template: the rest stops the pods that it makes.
        for check in &mut checks {
            check.lasting = match &check.rule {
                Rule::Label(_, origin) => {
                    matches!(origin, Origin::Workload | Origin::Operator)
                        || profile.added.iter().any(|added| added.origin == *origin && added.binds_daemon_sets)
                }
                rule => !matches!(rule, Rule::Admitted(_) | Rule::Volume(_)),
            };
        }
    }
    checks
}

fn for_now(state: &ClusterState, candidate: &Candidate) -> Vec<Check> {
    let applying = FILTERS.iter().filter(|(_, by)| *by == RunBy::Kubelet || candidate.profile.own.node_name.is_none());
    applying.flat_map(|(filter, _)| filter(state, candidate)).collect()
}

impl ClusterState<'_> {
    /// Every check that decides whether the candidate fits, the lasting ones first.
    pub fn fit(&self, candidate: &Candidate) -> Vec<Check> {
        self.cluster.log.note(Topic::Nodes);
        let mut all = checks(candidate.profile, self.nodes);
        all.extend(for_now(self, candidate));
        all.extend(nominated_pods::check(self, candidate, &all, for_now));
        if candidate.profile.own.node_name.is_none() {
            all.extend(dynamic_resources::checks(self, candidate, &all));
        }
        all
    }
}

impl Profile {
    pub fn eligible(&self, nodes: &NodeIndex) -> NodeSet {
        passing_all(nodes, checks(self, nodes).iter().filter(|check| check.lasting))
    }

    /// The nodes that it could use if none were cordoned, NotReady, joining or leaving, and no volume tied it down.
    pub fn reach(&self, nodes: &NodeIndex) -> NodeSet {
        let counts = |check: &&Check| match &check.rule {
            Rule::Taint(taint) => !taint.is_transient(),
            rule => rule.category() == Category::Labels,
        };
        passing_all(nodes, checks(self, nodes).iter().filter(counts))
    }

    /// The taints, a cordon included, that keep its next pod off a node.
    pub fn blockers(&self, node: &Node) -> Vec<Taint> {
        let all = node.taints.iter().cloned().chain(node.cordoned.then(Taint::cordon));
        all.filter(|taint| self.is_blocked_by(taint)).collect()
    }
}
