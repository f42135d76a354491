//! NodeResourcesFit: requests and the pod count against what a node has left.

use std::sync::Arc;

use super::{Candidate, Site};
use crate::model::{Node, Resources, Text};
use crate::placement::{Check, Rule, admit_needs};

const PODS: &str = "pods";

pub fn checks(site: &Site, candidate: &Candidate) -> Vec<Check> {
    let requests = candidate.needs.requests.iter().filter(|(name, amount)| **amount > 0 && *name != PODS);
    let check = |(name, requested): (Text, i64)| {
        let mut free = free(site, &name);
        for pod in candidate.leave_out {
            adjust(site, &mut free, pod.node.as_ref(), share(&pod.template.needs.requests, &name));
        }
        // The kubelet overlooks an extended resource that its node does not list.
        let is_direct = candidate.profile.own.node_name.is_some() && name.contains('/');
        let has_room = |(position, node): &(usize, &Arc<Node>)| {
            free[*position] >= requested || is_direct && !node.allocatable.contains_key(&name)
        };
        let passing =
            site.nodes.set(site.nodes.nodes().iter().enumerate().filter(has_room).map(|(position, _)| position));
        Check::for_now(Rule::Resource { name, requested, free }, passing)
    };
    requests.map(|(name, amount)| (name.clone(), *amount)).chain([(PODS.into(), 1)]).map(check).collect()
}

fn share(requests: &Resources, resource: &str) -> i64 {
    if resource == PODS { 1 } else { requests.get(resource).copied().unwrap_or(0) }
}

fn adjust(site: &Site, free: &mut Arc<[i64]>, node: Option<&Text>, amount: i64) {
    if let Some(position) = node.and_then(|node| site.nodes.position(node)) {
        let left = &mut Arc::make_mut(free)[position];
        *left = left.saturating_add(amount);
    }
}

fn free(site: &Site, resource: &Text) -> Arc<[i64]> {
    let allocatable = |node: &Arc<Node>| node.allocatable.get(resource).copied().unwrap_or(0);
    let mut known = site.free.borrow_mut();
    let free = known.entry(resource.clone()).or_insert_with(|| {
        let mut free: Arc<[i64]> = site.nodes.nodes().iter().map(allocatable).collect();
        for (node, pods, requested) in site.cluster.loads(resource) {
            adjust(
                site,
                &mut free,
                Some(node),
                if resource == PODS { pods as i64 } else { requested }.saturating_neg(),
            );
        }
        for pod in site.cluster.unadmitted_pods() {
            let admitted = admit_needs(site, &pod.key.namespace, &pod.template).requests;
            adjust(
                site,
                &mut free,
                pod.node.as_ref(),
                share(&pod.template.needs.requests, resource) - share(&admitted, resource),
            );
        }
        free
    });
    free.clone()
}
