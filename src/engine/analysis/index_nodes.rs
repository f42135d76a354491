//! Indexes the nodes, with the pools that could grow.

use std::sync::Arc;

use jiff::Timestamp;

use super::{ClusterWide, View};
use crate::engine::model::{Cluster, EventReason, Kind, Object, ScalablePool};
use crate::engine::placement::{NodeIndex, mark_startup_taints, remember_autoscaled};
use crate::engine::settings::Settings;

/// Whether a change to this object calls for indexing the nodes again.
pub fn bears_on_nodes(object: &Object) -> bool {
    match object {
        Object::Event(event) => event.reason == EventReason::ScaleDown,
        object => matches!(object, Object::Node(_) | Object::ScalablePool(_)),
    }
}

/// The nodes that are in `earlier` keep their slots.
pub fn index_nodes(
    cluster: &Cluster,
    settings: &Settings,
    previous: Option<&View>,
    earlier: &NodeIndex,
    now: Timestamp,
) -> (Arc<NodeIndex>, ClusterWide) {
    // Only a kind that a cluster may lack describes a pool, and the first object shows whether this one does.
    let optional = Kind::ALL.iter().filter(|kind| kind.info().version.is_none());
    let described = optional.flat_map(|kind| {
        cluster.of_kind(kind).map_while(|(_, object)| match object {
            Object::ScalablePool(pool) => Some(ScalablePool::clone(pool)),
            _ => None,
        })
    });
    let autoscaled = previous.map(|view| view.cluster_wide.autoscaled.clone()).unwrap_or_default();
    let mut cluster_wide = ClusterWide { not_checked: Vec::new(), node_pools: described.collect(), autoscaled };
    let all: Vec<_> = cluster.nodes().map(|node| mark_startup_taints(node, &cluster_wide.node_pools)).collect();
    let mut nodes = cluster_wide.index(earlier, all.clone(), settings);
    let autoscaled = remember_autoscaled(&cluster_wide.autoscaled, cluster, &nodes, now);
    if autoscaled != cluster_wide.autoscaled {
        cluster_wide.autoscaled = autoscaled;
        nodes = cluster_wide.index(earlier, all, settings);
    }
    (nodes.into(), cluster_wide)
}
