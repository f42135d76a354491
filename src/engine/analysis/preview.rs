//! Evaluates objects as if they were applied, for `check` and the webhook.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;

use super::evaluate::evaluate;
use super::index_nodes::{bears_on_nodes, index_nodes};
use super::{View, Workload};
use crate::engine::findings::{Analysis, Peer, Prediction, gather};
use crate::engine::model::{Change, Key, Object};
use crate::engine::placement::{ClusterState, NodeIndex};

#[derive(Debug, Default)]
pub struct Preview {
    /// The index that `eligible` refers to.
    pub nodes: Arc<NodeIndex>,
    pub workloads: Vec<Workload>,
}

/// Gives a workload for each object that has pod constraints, in order, at the cost of those objects alone, and then
/// one for each bystander among the `predictions`. Nodes, namespaces and the like among the objects count too.
pub fn preview(
    view: &View,
    objects: &[(Key, Object)],
    predictions: &BTreeMap<Key, Prediction>,
    with_fixes: bool,
    now: Timestamp,
) -> Preview {
    let mut cluster = view.cluster.clone().unwrap_or_default();
    let mut nodes = view.nodes.clone();
    let is_subject = |object: &Object| matches!(object, Object::Pod(_) | Object::Controller(_) | Object::Resource(_));
    for (key, object) in objects.iter().filter(|(_, object)| !is_subject(object)) {
        cluster.apply(Change::Apply(key.clone(), object.clone()));
    }
    if objects.iter().any(|(_, object)| bears_on_nodes(object)) {
        nodes = index_nodes(&cluster, &view.settings, Some(view), &view.nodes, now).0;
    }
    let analysis = Analysis::new(ClusterState::new(&cluster, &nodes), &view.settings, now);
    if with_fixes {
        let peers = view.workloads.values().filter_map(|workload| workload.as_peer());
        analysis
            .peers
            .get_or_init(|| peers.map(|peer| Peer { eligible: analysis.eligible(&peer.profile), ..peer }).collect());
    }
    let manifests = objects.iter().filter(|(_, object)| is_subject(object)).map(|(key, object)| (key, Some(object)));
    let other_workloads =
        predictions.iter().filter(|(_, it)| it.is_outside_manifests).map(|(key, _)| (key, cluster.get(key)));
    let workloads = manifests.chain(other_workloads).filter_map(|(key, object)| {
        let mut subject = gather(&analysis, key, object, true)?;
        let replaced = cluster.get(key).and_then(|old| gather(&analysis, key, Some(old), false));
        subject.had_nodes |= view.workloads.get(key).is_some_and(|known| known.facts.had_nodes);
        subject.prediction = predictions.get(key);
        subject.replaces = Some(replaced.map(|old| old.specs).unwrap_or_default());
        Some(evaluate(&analysis, &subject, &[], &[], None, &[]))
    });
    Preview { workloads: workloads.collect(), nodes: nodes.clone() }
}
