//! Capacity that is free, and that no workload which is eligible there can use.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::engine::analysis::View;
use crate::engine::model::{Cluster, Kind, Resources, Text};
use crate::engine::placement::filters::node_resources::{free, share};
use crate::engine::placement::{ClusterState, NodeSet, admit_needs};

/// By pool, the free CPU and memory of the schedulable nodes on which no eligible workload's next pod fits.
pub fn by_pool(view: &View, cluster: &Cluster) -> BTreeMap<Text, [i64; 2]> {
    let state = ClusterState::new(cluster, &view.nodes);
    // Workloads with the same constraints share their set of nodes, and only the smallest among them matter.
    let mut smallest: FxHashMap<*const NodeSet, (&NodeSet, Vec<Resources>)> = FxHashMap::default();
    for workload in view.workloads.values().filter(|workload| !workload.subject.is(Kind::DaemonSet)) {
        let Some(controller) = cluster.controller(&workload.subject) else { continue };
        let requests = admit_needs(&state, &workload.subject.namespace, &controller.template).requests;
        let (_, known) = smallest.entry(Arc::as_ptr(&workload.eligible)).or_insert((&workload.eligible, Vec::new()));
        if !known.iter().any(|other| is_within(other, &requests)) {
            known.retain(|other| !is_within(&requests, other));
            known.push(requests);
        }
    }
    let mut unusable = view.nodes.filter(|node| node.ready && !node.cordoned);
    for (eligible, requests) in smallest.values().flat_map(|(set, all)| all.iter().map(move |it| (*set, it))) {
        let names =
            requests.iter().filter(|(_, amount)| **amount > 0).map(|(name, _)| name.clone()).chain(["pods".into()]);
        let needs: Vec<_> = names.map(|name| (free(&state, &name), share(requests, &name))).collect();
        let open = unusable.clone().and(eligible);
        let fitting = open.iter().filter(|slot| needs.iter().all(|(free, amount)| free[*slot] >= *amount));
        unusable = unusable.minus(&view.nodes.set(fitting));
    }
    let (free, mut pools) =
        (["cpu", "memory"].map(|name| free(&state, &name.into())), BTreeMap::<Text, [i64; 2]>::new());
    for (slot, node) in view.nodes.slotted(&unusable) {
        let total = pools.entry(view.nodes.pool_of(&node.name).cloned().unwrap_or_default()).or_default();
        total.iter_mut().zip(&free).for_each(|(total, free)| *total = total.saturating_add(free[slot].max(0)));
    }
    pools
}

fn is_within(small: &Resources, large: &Resources) -> bool {
    small.iter().all(|(name, amount)| *amount <= large.get(name).copied().unwrap_or(0))
}
