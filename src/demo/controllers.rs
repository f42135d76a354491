//! The demo's controllers and scheduler: they make pods from templates, and bind each only where it fits.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Value, json};

use super::objects::{self, POOL};
use super::world::{World, digest, merged};
use crate::engine::model::{Controller, Key, Kind, Pod, Text};
use crate::engine::placement::{
    Candidate, Category, Check, ClusterState, Mode, NodeIndex, Profile, admit_pod, passing_all,
};

pub fn settle(world: &mut World) {
    let nodes = NodeIndex::new(world.cluster.nodes().cloned().collect(), &[], Vec::new());
    for kind in ["DaemonSet", "StatefulSet", "Deployment"] {
        let keys: Vec<Key> = world.cluster.of_kind(kind).map(|(key, _)| key.clone()).collect();
        for key in keys {
            if let Some(controller) = world.cluster.controller(&key).cloned() {
                reconcile(world, &nodes, &key, &controller);
            }
        }
    }
    let waiting: Vec<Arc<Pod>> = world.cluster.pods(None).filter(|pod| pod.is_waiting()).cloned().collect();
    for pod in waiting {
        schedule(world, &nodes, &pod);
    }
}

fn reconcile(world: &mut World, nodes: &NodeIndex, key: &Key, controller: &Controller) {
    let owner = if key.is(Kind::Deployment) { replica_set(world, key, controller) } else { key.clone() };
    let suffix = |seed: u64| format!("{}-{:05x}", owner.name, digest((&owner, seed)) & 0xf_ffff);
    let replicas = 0..controller.replicas.unwrap_or(0);
    let mut missing: BTreeMap<String, Option<&Text>> = match Kind::of(&key.kind) {
        Some(Kind::DaemonSet) => {
            let own = (*controller.template.constraints).clone();
            let eligible = Profile { own, mode: Mode::PerNode, ..Profile::default() }.eligible(nodes);
            let members = nodes.members(&eligible);
            members.map(|node| (suffix(digest(&node.name)), Some(&node.name))).collect()
        }
        Some(Kind::StatefulSet) => replicas.map(|ordinal| (format!("{}-{ordinal}", key.name), None)).collect(),
        _ => replicas.map(|number| (suffix(number.into()), None)).collect(),
    };
    for pod in world.cluster.pods_owned_by(&owner).to_vec() {
        let is_current = pod.template.constraints == controller.template.constraints;
        if !is_current || missing.remove(pod.key.name.as_str()).is_none() {
            world.delete(&pod.key);
        }
    }
    for (name, node) in missing {
        let mut pod = objects::pod(&owner, &name, world.get(key)["spec"]["template"].clone());
        if !controller.template.needs.claim_templates.is_empty() {
            pod["spec"]["volumes"] =
                json!([{"name": "data", "persistentVolumeClaim": {"claimName": format!("data-{name}")}}]);
        }
        world.create(match node {
            Some(node) => merged(pod, running_on(node)),
            None => pod,
        });
    }
}

/// The ReplicaSet of a Deployment's present constraints. Older ones go at once, with their pods.
fn replica_set(world: &mut World, key: &Key, controller: &Controller) -> Key {
    let name = format!("{}-{:08x}", key.name, digest((key, &*controller.template.constraints)) >> 32);
    let current = Key::new("ReplicaSet", &key.namespace, &name);
    let older: Vec<Key> = world.cluster.children(key).filter(|child| **child != current).cloned().collect();
    for set in older {
        for pod in world.cluster.pods_owned_by(&set).to_vec() {
            world.delete(&pod.key);
        }
        world.delete(&set);
    }
    if world.cluster.controller(&current).is_none_or(|set| set.replicas != controller.replicas) {
        let set = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "spec": world.get(key)["spec"]});
        world.create(merged(set, objects::owned_by(key, &name)));
    }
    current
}

pub fn running_on(node: &str) -> Value {
    json!({"spec": {"nodeName": node}, "status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}})
}

fn schedule(world: &mut World, nodes: &NodeIndex, pod: &Pod) {
    let state = ClusterState::new(&world.cluster, nodes);
    let profile = admit_pod(&state, pod);
    let (labels, needs) = (&*pod.template.labels, &*pod.template.needs);
    let candidate = Candidate { namespace: &pod.key.namespace, labels, profile: &profile, needs, leave_out: &[] };
    let checks = state.fit(&candidate);
    let preference = "/spec/affinity/nodeAffinity/preferredDuringSchedulingIgnoredDuringExecution/0/preference";
    let preferred = world.get(&pod.key).pointer(&format!("{preference}/matchExpressions/0/values/0"));
    let preferred = preferred.and_then(Value::as_str).unwrap_or("general");
    let fits = passing_all(nodes, &checks);
    let best = nodes.members(&fits).min_by_key(|node| {
        let siblings = world.cluster.pods_on(&node.name).iter().filter(|other| other.owner == pod.owner).count();
        // Some noise, as a real cluster is never evenly filled.
        let load = world.cluster.requested(&node.name, "cpu") + (digest(&node.name) % 2500) as i64;
        (node.labels.get(POOL).is_none_or(|pool| pool != preferred), siblings, load)
    });
    let patch = best.map_or_else(|| unschedulable(nodes, &checks), |node| running_on(&node.name));
    world.patch(&pod.key.to_string(), "kube-scheduler", patch);
}

/// The status that kube-scheduler writes, which gives each node's first refusal only.
fn unschedulable(nodes: &NodeIndex, checks: &[Check]) -> Value {
    let mut left = nodes.all();
    let mut reasons = Vec::new();
    for (category, reason) in [
        (Category::Taints, "node(s) had untolerated taint(s)"),
        (Category::Labels, "node(s) didn't match Pod's node affinity/selector"),
        (Category::Resources, "Insufficient cpu"),
        (Category::Storage, "node(s) didn't match PersistentVolume's node affinity"),
    ] {
        let before = left.len();
        left = left.and(&passing_all(nodes, checks.iter().filter(|check| check.rule.category() == category)));
        reasons.extend((left.len() < before).then(|| format!("{} {reason}", before - left.len())));
    }
    let message = format!("0/{} nodes are available: {}.", nodes.nodes().len(), reasons.join(", "));
    let condition = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": message});
    json!({"status": {"phase": "Pending", "conditions": [condition]}})
}
