//! Writes a cluster as saved objects: nodes of 4 CPUs in four pools and three zones, and workloads in one namespace.

use serde_json::{Value, json};

use crate::cluster::{POOL, ZONE};
use crate::support::objects::{self, merged};

const HOSTNAME: &str = "kubernetes.io/hostname";
/// This many pods of `REQUEST` fill a node.
pub const PODS_PER_NODE: usize = 10;
const REQUEST: &str = "400m";

pub struct Builder {
    pub nodes: usize,
    pub objects: Vec<Value>,
    placed: usize,
    /// Running pods go to every so many nodes.
    pub step: usize,
}

impl Builder {
    pub fn new(nodes: usize) -> Self {
        let labels = |at: usize| json!({POOL: format!("pool-{}", at % 4), ZONE: format!("zone-{}", at % 3)});
        let all = (0..nodes).map(|at| objects::node(&format!("node-{at}"), labels(at)));
        Self { nodes, objects: all.chain([objects::namespace("shop")]).collect(), placed: 0, step: 1 }
    }

    pub fn next_node(&self) -> usize {
        (self.placed * self.step + 1) % self.nodes
    }

    /// Running pods go round the nodes.
    pub fn pod(&mut self, name: &str, metadata: &Value, spec: &Value, is_running: bool) {
        let condition = |name, status| json!([{"type": name, "status": status, "reason": "Unschedulable", "lastTransitionTime": "2026-01-01T00:00:00Z"}]);
        let state = match is_running {
            true => {
                json!({"spec": {"nodeName": format!("node-{}", self.next_node())}, "status": {"phase": "Running", "conditions": condition("Ready", "True")}})
            }
            false => json!({"status": {"phase": "Pending", "conditions": condition("PodScheduled", "False")}}),
        };
        self.placed += usize::from(is_running);
        self.objects.push(merged(
            merged(objects::pod("shop", name, spec.clone()), state),
            json!({"metadata": merged(metadata.clone(), json!({"uid": name}))}),
        ));
    }

    pub fn deployment(&mut self, number: usize, spec: impl Fn(&Value) -> Value, running: usize, pending: usize) {
        let name = format!("app-{number}");
        let spec = merged(sized(), spec(&json!({"matchLabels": {"app": name}})));
        let owned_by = |kind| json!({"labels": {"app": name}, "ownerReferences": owner("apps/v1", kind, &name)});
        let replicas = json!({"spec": {"replicas": running + pending}});
        let of_kind = |kind| merged(objects::workload(kind, "shop", &name, spec.clone()), replicas.clone());
        self.objects.push(of_kind("Deployment"));
        self.objects.push(merged(of_kind("ReplicaSet"), json!({"metadata": owned_by("Deployment")})));
        (0..running + pending)
            .for_each(|at| self.pod(&format!("{name}-{at}"), &owned_by("ReplicaSet"), &spec, at < running));
    }

    /// A new image for as many workloads as there are nodes.
    pub fn manifests(&self) -> Vec<Value> {
        let mut changed: Vec<Value> =
            self.objects.iter().filter(|it| it["kind"] == "Deployment").take(self.nodes).cloned().collect();
        changed
            .iter_mut()
            .for_each(|it| it["spec"]["template"]["spec"]["containers"][0]["image"] = "example.com/app:2".into());
        changed.push(objects::deployment("shop", "new", sized()));
        changed
    }
}

fn sized() -> Value {
    json!({"containers": [{"name": "main", "image": "example.com/app:1", "resources": {"requests": {"cpu": REQUEST}}}]})
}

pub fn owner(api_version: &str, kind: &str, name: &str) -> Value {
    json!([{"apiVersion": api_version, "kind": kind, "name": name, "uid": name, "controller": true}])
}

pub fn anti_affinity(selector: &Value) -> Value {
    anti_affinity_by(HOSTNAME, selector)
}

pub fn anti_affinity_by(key: &str, selector: &Value) -> Value {
    let terms = json!([{"labelSelector": selector, "topologyKey": key}]);
    json!({"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}}})
}

pub fn zone_spread(selector: &Value) -> Value {
    let spread =
        json!({"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": selector});
    json!({"topologySpreadConstraints": [spread]})
}
