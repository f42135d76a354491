//! Judges objects as if they were applied, for `check` and the webhook.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::Timestamp;

use super::judging::judge;
use super::survey::{bears_on_nodes, survey};
use super::{View, Workload};
use crate::engine::findings::{Analysis, gather};
use crate::engine::model::{Change, Key, Object, Quota};
use crate::engine::placement::{ClusterState, NodeIndex};

#[derive(Debug, Default)]
pub struct Preview {
    /// The index that `eligible` refers to.
    pub nodes: Arc<NodeIndex>,
    pub workloads: Vec<Workload>,
}

/// Gives a workload for each object that has pod constraints, in order, at the cost of those objects alone. Nodes,
/// namespaces, RuntimeClasses and the like among the objects count too.
pub fn preview(view: &View, objects: &[(Key, Object)], now: Timestamp) -> Preview {
    judge_objects(view, objects, now, true)
}

pub fn preview_without_fixes(view: &View, objects: &[(Key, Object)], now: Timestamp) -> Preview {
    judge_objects(view, objects, now, false)
}

fn judge_objects(view: &View, objects: &[(Key, Object)], now: Timestamp, with_fixes: bool) -> Preview {
    let mut cluster = view.cluster.clone().unwrap_or_default();
    let mut nodes = view.nodes.clone();
    let is_subject = |object: &Object| matches!(object, Object::Pod(_) | Object::Controller(_) | Object::Resource(_));
    for (key, object) in objects.iter().filter(|(_, object)| !is_subject(object)) {
        let applied = match (object, cluster.get(key)) {
            // Applying a quota leaves its status alone.
            (Object::Quota(new), Some(Object::Quota(old))) => {
                Quota { used: old.used.clone(), ..Quota::clone(new) }.into()
            }
            _ => object.clone(),
        };
        cluster.apply(Change::Apply(key.clone(), applied));
    }
    if objects.iter().any(|(_, object)| bears_on_nodes(object)) {
        nodes = survey(&cluster, &view.settings, Some(view), &view.nodes, now).0;
    }
    let (charged, mut seen) = (RefCell::default(), BTreeSet::new());
    let analysis = Analysis::new(ClusterState::new(&cluster, &nodes), &view.settings, now);
    if with_fixes {
        let peers = view.workloads.values().filter_map(|workload| workload.as_peer());
        analysis.peers.get_or_init(|| {
            peers
                .map(|peer| crate::engine::findings::Peer { eligible: analysis.eligible(&peer.profile), ..peer })
                .collect()
        });
    }
    let workloads = objects.iter().filter(|(_, object)| is_subject(object)).filter_map(|(key, object)| {
        let mut subject = gather(&analysis, key, Some(object), true)?;
        let replaced = cluster.get(key).and_then(|old| gather(&analysis, key, Some(old), false));
        subject.had_nodes |= view.workloads.get(key).is_some_and(|known| known.facts.had_nodes);
        subject.charged = seen.insert(key).then_some(&charged);
        subject.replaces = Some(replaced.map(|old| old.specs).unwrap_or_default());
        Some(judge(&analysis, &subject, &[], &[], None, &[]))
    });
    Preview { workloads: workloads.collect(), nodes: nodes.clone() }
}
