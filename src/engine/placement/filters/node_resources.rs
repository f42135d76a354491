//! NodeResourcesFit: requests and the pod count against what a node has left.

use std::sync::Arc;

use crate::engine::model::{Cluster, Node, Pod, Resources, Text};
use crate::engine::placement::devices::supplying_class;
use crate::engine::placement::{Candidate, Check, ClusterState, Rule};

const PODS: &str = "pods";

pub fn checks(state: &ClusterState, candidate: &Candidate) -> Vec<Check> {
    let requests = candidate.needs.requests.iter().filter(|(name, amount)| **amount > 0 && *name != PODS);
    let check = |(name, requested): (Text, i64)| {
        let mut free = free(state, &name);
        for pod in candidate.leave_out {
            adjust(state, Arc::make_mut(&mut free), pod.node.as_ref(), share(&pod.template.needs.requests, &name));
        }
        // The kubelet overlooks an extended resource that its node does not list.
        let is_direct = candidate.profile.own.node_name.is_some() && name.contains('/');
        let is_left_to_devices = is_from_devices(state.cluster, &name);
        let overlooks = |node: &Node| match node.allocatable.get(&name) {
            None => is_direct || is_left_to_devices,
            Some(listed) => *listed == 0 && is_left_to_devices,
        };
        let mut passing = state.nodes.all().with_at_least(&free, requested);
        if is_direct || is_left_to_devices {
            passing = passing.or(&state.nodes.filter(overlooks));
        }
        Check::for_now(Rule::Resource { name, requested, free }, passing)
    };
    requests.map(|(name, amount)| (name.clone(), *amount)).chain([(PODS.into(), 1)]).map(check).collect()
}

/// Whether a DeviceClass supplies this extended resource to the nodes that list none of it.
pub fn is_from_devices(cluster: &Cluster, resource: &Text) -> bool {
    supplying_class(cluster, resource).is_some()
}

pub fn share(requests: &Resources, resource: &str) -> i64 {
    if resource == PODS { 1 } else { requests.get(resource).copied().unwrap_or(0) }
}

fn adjust(state: &ClusterState, free: &mut [i64], node: Option<&Text>, amount: i64) {
    if let Some(slot) = node.and_then(|node| state.nodes.slot(node)) {
        free[slot] = free[slot].saturating_add(amount);
    }
}

/// What is left of a resource, by slot.
pub fn free(state: &ClusterState, resource: &Text) -> Arc<[i64]> {
    let held = |pod: &Pod| share(&state.admitted(pod).needs.requests, resource);
    state.memos.free.get(&state.cluster.log, resource, || {
        let mut free = state.nodes.allocatable(resource).to_vec();
        if state.nodes.is_sample() {
            for pod in state.nodes.nodes().iter().flat_map(|node| state.cluster.pods_on(&node.name)) {
                adjust(state, &mut free, pod.node.as_ref(), held(pod).saturating_neg());
            }
            return free.into();
        }
        let is_count = resource == PODS;
        for (node, pods, requested) in state.cluster.loads(resource) {
            adjust(state, &mut free, Some(node), if is_count { pods as i64 } else { requested }.saturating_neg());
        }
        for pod in state.cluster.unadmitted_pods() {
            adjust(state, &mut free, pod.node.as_ref(), share(&pod.template.needs.requests, resource) - held(pod));
        }
        free.into()
    })
}
