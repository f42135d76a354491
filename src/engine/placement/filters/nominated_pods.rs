//! The scheduler tries each node a second time, as if the pods nominated for it were already there.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use super::node_resources::share;
use crate::engine::model::{Change, Key, Needs, Pod};
use crate::engine::placement::{
    Candidate, Category, Check, ClusterState, Obstacle, Rule, Unschedulable, admit_needs, passing_all,
};

/// With one of the pods that resources are held for.
#[derive(Debug)]
struct HeldForNominee(Key);

/// `so_far` are the candidate's other checks, and `filters` makes those that depend on other pods.
pub fn check(
    state: &ClusterState,
    candidate: &Candidate,
    so_far: &[Check],
    filters: fn(&ClusterState, &Candidate) -> Vec<Check>,
) -> Option<Check> {
    let mut nominees: BTreeMap<usize, Vec<&Arc<Pod>>> = BTreeMap::new();
    let priority = |pod: &Pod| admit_needs(state, &pod.key.namespace, &pod.template).priority();
    let outranks = |pod: &&Arc<Pod>| candidate.counts(pod) && priority(pod) >= candidate.needs.priority();
    for pod in state.cluster.nominated_pods().filter(outranks).filter(|_| candidate.profile.own.node_name.is_none()) {
        pod.nominated
            .iter()
            .filter_map(|node| state.nodes.slot(node))
            .for_each(|slot| nominees.entry(slot).or_default().push(pod));
    }
    nominees.first_key_value()?;
    let open = passing_all(state.nodes, so_far);
    let can_repel = so_far.iter().any(|check| engages_pod_affinity(state, check));
    nominees.retain(|slot, pods| {
        let needs_only_resources =
            [candidate.needs].into_iter().chain(pods.iter().map(|pod| &*pod.template.needs)).all(is_plain);
        open.contains(*slot)
            && !if needs_only_resources {
                has_free_resources(so_far, *slot, pods)
            } else {
                fits_beside(state, candidate, *slot, pods, filters, can_repel)
            }
    });
    let example = nominees.values().flatten().map(|pod| &pod.key).min()?;
    let passing = state.nodes.outside(&state.nodes.set(nominees.keys().copied()));
    Some(Check::for_now(Rule::Other(Arc::new(HeldForNominee(example.clone()))), passing))
}

/// The scheduler skips that whole filter unless it has work before any nominated pod is added.
fn engages_pod_affinity(state: &ClusterState, check: &Check) -> bool {
    match check.rule {
        Rule::PodAffinity(_) | Rule::PodAntiAffinity(_) => true,
        Rule::Repelled(_) => !state.nodes.outside(&check.passing).is_empty(),
        _ => false,
    }
}

fn is_plain(needs: &Needs) -> bool {
    needs.ports.is_empty() && needs.anti_affinity.is_empty() && needs.spread.is_empty() && !needs.uses_storage()
}

fn has_free_resources(checks: &[Check], slot: usize, pods: &[&Arc<Pod>]) -> bool {
    checks.iter().all(|check| {
        let Rule::Resource { name, requested, free } = &check.rule else { return true };
        let left =
            pods.iter().fold(free[slot], |left, pod| left.saturating_sub(share(&pod.template.needs.requests, name)));
        // A node that passed without enough free does not count this resource at all.
        left >= *requested || free[slot] < *requested
    })
}

fn fits_beside(
    state: &ClusterState,
    candidate: &Candidate,
    slot: usize,
    pods: &[&Arc<Pod>],
    filters: fn(&ClusterState, &Candidate) -> Vec<Check>,
    can_repel: bool,
) -> bool {
    let mut cluster = state.cluster.clone();
    for pod in pods {
        let bound = Pod { node: pod.nominated.clone(), ..Pod::clone(pod) };
        cluster.apply(Change::Apply(pod.key.clone(), bound.into()));
    }
    let checks = filters(&ClusterState::new(&cluster, state.nodes), candidate);
    checks.iter().all(|check| check.passing.contains(slot) || !can_repel && matches!(check.rule, Rule::Repelled(_)))
}

impl fmt::Display for HeldForNominee {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "resources that are not held for a nominated pod, such as {}", self.0)
    }
}

impl Obstacle for HeldForNominee {
    fn category(&self) -> Category {
        Category::Resources
    }

    fn refusal(&self) -> String {
        "holds its free resources for a nominated pod".to_owned()
    }

    fn reason(&self) -> Unschedulable {
        Unschedulable::Nominated(self.0.clone())
    }
}
