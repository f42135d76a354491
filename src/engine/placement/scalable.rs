//! How Bayplan learns of pools that can grow, beside the objects that describe them.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::{NodeIndex, NodeSet};
use crate::engine::model::{
    Cluster, Event, EventReason, Labels, Node, Operator, PoolSource, Requirement, Resources, ScalablePool, label,
};
use crate::engine::settings::Settings;

/// How long an empty pool is believed to be still there.
const MEMORY: SignedDuration = SignedDuration::from_hours(30 * 24);

pub fn declared_pools(settings: &Settings) -> impl Iterator<Item = ScalablePool> {
    settings.pools.declared.iter().map(|pool| ScalablePool {
        name: pool.name.clone(),
        source: PoolSource::Declared,
        requirements: Requirement::each_of(&pool.labels).collect(),
        taints: pool.taints.clone(),
        size: pool.size.clone(),
        ..ScalablePool::default()
    })
}

/// The node, with the taints marked that its pool says it has only while it joins.
pub fn mark_startup_taints(node: &Arc<Node>, pools: &[ScalablePool]) -> Arc<Node> {
    let is_joining = !pools.is_empty() && !node.taints.is_empty() && !node.has_joined();
    let own = is_joining.then(|| node.labels.get(label::KARPENTER_POOL)).flatten();
    let Some(pool) = pools.iter().find(|pool| Some(&pool.name) == own) else { return node.clone() };
    let mut node = Node::clone(node);
    for taint in &mut node.taints {
        taint.listed_for_startup =
            pool.startup_taints.iter().any(|it| it.key == taint.key && it.effect == taint.effect);
    }
    node.into()
}

/// Updates the pools known to be autoscaled: those on whose nodes cluster-autoscaler has left its mark.
pub fn remember_autoscaled(
    known: &[ScalablePool],
    cluster: &Cluster,
    nodes: &NodeIndex,
    now: Timestamp,
) -> Vec<ScalablePool> {
    let removals = cluster.all::<Event>(None).filter(|(_, event)| event.reason == EventReason::ScaleDown);
    let marked = nodes.filter(|node| node.taints.iter().any(|taint| taint.key.ends_with("ClusterAutoscaler")));
    let marked = marked.or(&nodes.named(removals.map(|(_, event)| &event.about.name)));
    let mut all: Vec<ScalablePool> = Vec::new();
    for pool in nodes.pools().values().filter(|pool| !pool.nodes.is_empty()) {
        let before = known.iter().find(|known| known.name == pool.name);
        if before.is_some() || pool.nodes.intersects(&marked) {
            all.push(ScalablePool { name: pool.name.clone(), ..like(nodes, &pool.nodes, before) });
        }
    }
    for emptied in known.iter().filter(|known| nodes.pools().get(&known.name).is_none_or(|it| it.nodes.is_empty())) {
        let until = emptied.until.or_else(|| now.checked_add(MEMORY).ok());
        all.extend(until.is_some_and(|until| now < until).then(|| ScalablePool { until, ..emptied.clone() }));
    }
    all.sort_by(|a, b| a.name.cmp(&b.name));
    all
}

/// A pool of nodes like these, in any zone that it has been seen in.
fn like(nodes: &NodeIndex, set: &NodeSet, before: Option<&ScalablePool>) -> ScalablePool {
    let members: Vec<&Arc<Node>> = nodes.members(set).collect();
    let Some(first) = members.first() else { return ScalablePool::default() };
    let mut common: Labels = first.labels.clone();
    common.retain(|key, value| {
        key != label::HOSTNAME && !label::is_zone(key) && members.iter().all(|node| node.labels.get(key) == Some(value))
    });
    let earlier = before.iter().flat_map(|pool| &pool.requirements).filter(|it| it.key == label::ZONE);
    let present = members.iter().filter_map(|node| node.labels.get(label::ZONE));
    let mut values: Vec<_> = present.chain(earlier.flat_map(|it| &it.values)).cloned().collect();
    values.sort();
    values.dedup();
    let zones = (!values.is_empty()).then(|| Requirement { key: label::ZONE.into(), operator: Operator::In, values });
    let mut size = largest(nodes, set);
    // A device plugin reports its devices a little after the node has joined.
    before.iter().for_each(|pool| size.fill_from(&pool.size));
    ScalablePool {
        requirements: Requirement::each_of(&common).chain(zones).collect(),
        taints: first.taints.iter().filter(|taint| taint.blocks() && !taint.is_transient()).cloned().collect(),
        size,
        ..ScalablePool::default()
    }
}

/// The most of each resource that one of these nodes has.
pub(super) fn largest(nodes: &NodeIndex, set: &NodeSet) -> Resources {
    let mut size = Resources::new();
    for (name, amount) in nodes.members(set).flat_map(|node| &node.allocatable).filter(|(_, amount)| **amount > 0) {
        size.raise(name, *amount);
    }
    size
}
