//! One small cluster with its own namespace and pools, and a random change to its manifests.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::support::objects::{merged, namespace, node, workload};

pub const URGENT: &str = "urgent";
pub const POOL: &str = "eks.amazonaws.com/nodegroup";
const ZONE: &str = "topology.kubernetes.io/zone";
const MAX_REPLICAS: usize = 12;

pub struct RandomChange {
    pub namespace: String,
    /// Nodes, volumes and a quota.
    pub surroundings: Vec<Value>,
    pub before: Vec<Value>,
    pub after: Vec<Value>,
    random: Rng,
}

impl RandomChange {
    pub fn new(seed: u64) -> Self {
        let name = format!("s{seed}");
        let (surroundings, random) = (vec![namespace(&name)], Rng::with_seed(seed));
        let mut change = Self { namespace: name, surroundings, before: Vec::new(), after: Vec::new(), random };
        let nodes = change.add_nodes();
        let (mut free, mut used) = (nodes * 3000, 0);
        for number in 0..change.random.usize(1..=3) {
            let (manifest, cpu) = change.workload(&format!("w{number}"), nodes);
            if cpu <= free {
                (free, used) = (free - cpu, used + cpu);
                change.before.push(manifest);
            }
        }
        if change.percent(20) {
            let hard = json!({"requests.cpu": format!("{}m", used + change.pick(&[0, 1000, 4000]))});
            let metadata = json!({"name": "quota", "namespace": change.namespace});
            let quota =
                json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": metadata, "spec": {"hard": hard}});
            change.surroundings.push(quota);
        }
        for mut manifest in change.before.clone() {
            (0..change.pick(&[0, 1, 1, 1, 2, 3])).for_each(|_| change.edit(&mut manifest));
            change.after.push(manifest);
        }
        if change.percent(25) {
            let (mut manifest, _) = change.workload("new", nodes);
            change.edit(&mut manifest);
            change.after.push(manifest);
        }
        change
    }

    fn percent(&mut self, chance: u8) -> bool {
        self.random.u8(..100) < chance
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())].clone()
    }

    fn pool(&self, letter: &str) -> String {
        format!("{}-{letter}", self.namespace)
    }

    /// The workloads start in pool a, whose number of nodes this returns. Pool b may be tainted, or in another zone.
    fn add_nodes(&mut self) -> usize {
        let (in_a, in_b) = (self.random.usize(2..=3), self.random.usize(1..=2));
        let (zone_of_b, is_tainted) = (self.pick(&["z1", "z1", "z2"]), self.percent(40));
        for (letter, count, zone) in [("a", in_a, "z1"), ("b", in_b, zone_of_b)] {
            for number in 0..count {
                let mut node =
                    node(&format!("{}{number}", self.pool(letter)), json!({POOL: self.pool(letter), ZONE: zone}));
                if letter == "b" && is_tainted {
                    node["spec"] = json!({"taints": [{"key": "dedicated", "effect": "NoSchedule"}]});
                }
                self.surroundings.push(node);
            }
        }
        in_a
    }

    /// With the millicores that all its pods request.
    fn workload(&mut self, name: &str, nodes: usize) -> (Value, usize) {
        let kind = self.pick(&["Deployment", "Deployment", "Deployment", "StatefulSet", "DaemonSet"]);
        let cpu = if kind == "DaemonSet" { 500 } else { self.pick(&[500, 1000, 1000]) };
        let probe = json!({"httpGet": {"port": 80}});
        let mut container = json!({
            "name": "main", "image": "example.com/app:1", "resources": {"requests": {"cpu": format!("{cpu}m")}},
            "env": [{"name": "NODE", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}}], "readinessProbe": probe,
        });
        let mut spec = json!({"nodeSelector": {POOL: self.pool("a")}});
        let selector = json!({"matchLabels": {"app": name}});
        let mut replicas = self.random.usize(1..=nodes);
        match self.random.u8(..10) {
            0 => container["ports"] = json!([{"containerPort": 80, "hostPort": 8000 + self.before.len()}]),
            1 => {
                let term = json!({"labelSelector": selector, "topologyKey": "kubernetes.io/hostname"});
                spec["affinity"] =
                    json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}});
            }
            _ => replicas = self.random.usize(1..=5),
        }
        spec["containers"] = json!([container]);
        let mut manifest = workload(kind, &self.namespace, name, spec);
        match kind {
            "DaemonSet" => return (manifest, cpu * nodes),
            "StatefulSet" if self.percent(60) => {
                manifest["spec"]["volumeClaimTemplates"] = json!([self.add_volumes(name)])
            }
            _ => {}
        }
        (merged(manifest, json!({"spec": {"replicas": replicas}})), cpu * replicas)
    }

    /// Gives each replica that the StatefulSet may come to have a bound volume in zone z1, and returns the template.
    fn add_volumes(&mut self, set: &str) -> Value {
        let wanted = json!({"accessModes": ["ReadWriteOnce"], "storageClassName": "", "resources": {"requests": {"storage": "1Gi"}}});
        for ordinal in 0..MAX_REPLICAS {
            let (claim, volume) = (format!("data-{set}-{ordinal}"), format!("{}-{set}-{ordinal}", self.namespace));
            let term = json!({"matchExpressions": [{"key": ZONE, "operator": "In", "values": ["z1"]}]});
            self.surroundings.push(json!({
                "apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": volume},
                "spec": {
                    "capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "local": {"path": "/data"},
                    "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
                },
            }));
            let annotations = json!({"pv.kubernetes.io/bind-completed": "yes"});
            self.surroundings.push(json!({
                "apiVersion": "v1", "kind": "PersistentVolumeClaim",
                "metadata": {"name": claim, "namespace": self.namespace, "annotations": annotations},
                "spec": merged(wanted.clone(), json!({"volumeName": volume})),
            }));
        }
        json!({"metadata": {"name": "data"}, "spec": wanted})
    }

    fn edit(&mut self, manifest: &mut Value) {
        let kind = manifest["kind"].clone();
        let (spec, tolerations) = (&mut manifest["spec"], json!([{"key": "dedicated", "operator": "Exists"}]));
        let pod = &mut spec["template"]["spec"];
        match self.random.u8(..12) {
            0..=2 if kind != "DaemonSet" => spec["replicas"] = json!(self.pick(&[0, 1, 2, 4, 6, MAX_REPLICAS])),
            0..=4 => pod["containers"][0]["resources"]["requests"]["cpu"] = json!(self.pick(&["250m", "2", "4", "5"])),
            5 | 6 if kind != "DaemonSet" => {
                pod["nodeSelector"][POOL] = json!(self.pool("b"));
                if self.percent(70) {
                    pod["tolerations"] = tolerations;
                }
            }
            7 => pod["tolerations"] = tolerations,
            8 => pod["priorityClassName"] = json!(URGENT),
            9 | 10 if kind != "StatefulSet" => {
                let rolling = |surge: Value, unavailable: Value| json!({"type": "RollingUpdate", "rollingUpdate": {"maxSurge": surge, "maxUnavailable": unavailable}});
                let strategies = [
                    rolling(1.into(), 0.into()),
                    rolling(0.into(), 1.into()),
                    json!({"type": "Recreate"}),
                    rolling("50%".into(), "50%".into()),
                ];
                pod["containers"][0]["image"] = json!("example.com/app:3");
                match kind == "Deployment" {
                    true => spec["strategy"] = self.pick(&strategies),
                    false => spec["updateStrategy"] = self.pick(&strategies[..2]),
                }
            }
            _ => {
                pod["containers"][0]["image"] = json!("example.com/app:2");
                spec.as_object_mut().unwrap().remove("replicas");
            }
        }
    }
}
