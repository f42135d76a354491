//! Makes a large cluster as the API server would store it. The same size always gives the same cluster.

mod surroundings;
mod workload;

use fastrand::Rng;
use serde_json::{Map, Value, json};

pub const PODS_PER_NODE: usize = 30;
pub const POOL: &str = "eks.amazonaws.com/nodegroup";
/// A label that only the first node has, and that one workload selects.
pub const RARE_LABEL: &str = "example.com/licensed";
const POOLS: usize = 20;
pub const ZONE: &str = "topology.kubernetes.io/zone";
const TIME: &str = "2026-01-01T00:00:00Z";
const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

pub fn node_name(number: usize) -> String {
    format!("ip-{number:05}.compute.internal")
}

fn zone_of(node: usize) -> String {
    format!("zone-{}", node / POOLS % 3)
}

/// A node that an autoscaler adds beyond the cluster's own.
pub fn extra_node(number: usize) -> Value {
    let mut made = Vec::new();
    let emit = |object: &Value| made.push(object.clone());
    Maker { random: Rng::with_seed(1), emit, nodes: 0, dealt: [0; POOLS] }.node(number);
    made.swap_remove(0)
}

fn is_tainted(pool: usize) -> bool {
    pool < 5
}

struct Maker<F> {
    random: Rng,
    emit: F,
    nodes: usize,
    /// How many pods each pool has been given, to deal them out in turn.
    dealt: [usize; POOLS],
}

pub fn generate(nodes: usize, emit: impl FnMut(&Value)) {
    generate_from(1, nodes, emit);
}

pub fn generate_from(seed: u64, nodes: usize, emit: impl FnMut(&Value)) {
    assert!(nodes >= 50, "the fixed workloads need 50 nodes");
    let mut maker = Maker { random: Rng::with_seed(seed), emit, nodes, dealt: [0; POOLS] };
    let namespaces = 1 + nodes / 10;
    maker.storage_class();
    (0..namespaces).for_each(|number| maker.namespace(number));
    (0..nodes).for_each(|number| maker.node(number));
    for name in ["network", "logs"] {
        let rules = json!({"nodeSelector": {"kubernetes.io/os": "linux"}, "tolerations": [{"operator": "Exists"}]});
        maker.workload("DaemonSet", "team-0", name, rules, &(0..nodes).map(Some).collect::<Vec<_>>());
    }
    let rules =
        json!({"nodeSelector": {RARE_LABEL: "true"}, "tolerations": [{"key": "dedicated", "operator": "Exists"}]});
    maker.workload("Deployment", "team-0", "licensed", rules, &[Some(0)]);
    maker.workload("StatefulSet", "team-0", "database", json!({}), &[7, 27, 47].map(Some));
    let mut left = nodes * (PODS_PER_NODE - 2) - 4;
    for number in 0.. {
        let kind = ["Deployment", "StatefulSet", "CronJob"]
            [[number % 10 == 3, number % 20 == 7].iter().position(|is| *is).map_or(0, |at| at + 1)];
        // Most workloads are small, and a few are large: about 16 pods on average.
        let size = if kind == "CronJob" { 1 } else { (100.0 * maker.random.f64().powi(5)) as usize + 1 };
        let (rules, hosts) = match number % 200 {
            199 => (json!({"nodeSelector": {POOL: "retired"}}), vec![None; size.min(3).min(left)]),
            _ => maker.placed(number, size.min(left)),
        };
        let namespace = format!("team-{}", maker.random.usize(..namespaces));
        maker.workload(kind, &namespace, &format!("service-{number}"), rules, &hosts);
        left -= hosts.len();
        if left == 0 {
            return;
        }
    }
}

/// Two more pods for each node, in Deployments of ten, which are too large for what any node has free.
pub fn generate_pending(nodes: usize, emit: impl FnMut(&Value)) {
    let mut maker = Maker { random: Rng::with_seed(2), emit, nodes, dealt: [0; POOLS] };
    for number in 0..nodes / 5 {
        let size = json!({"resources": {"requests": {"cpu": format!("{}m", 30_000 + number)}}});
        maker.workload("Deployment", &format!("team-{}", number / 2), &format!("large-{number}"), size, &[None; 10]);
    }
}

fn conditions(names: &[&str], status: &str) -> Vec<Value> {
    names.iter().map(|name| json!({"type": name, "status": status, "lastTransitionTime": TIME})).collect()
}

/// Every field of a value, in the notation of `managedFields`.
fn field_set(value: &Value) -> Value {
    let named = |item: &Value| {
        ["name", "type"]
            .into_iter()
            .find(|key| item[key].is_string())
            .map(|key| format!("k:{}", json!({key: item[key]})))
    };
    Value::Object(match value {
        Value::Object(fields) => fields.iter().map(|(key, inner)| (format!("f:{key}"), field_set(inner))).collect(),
        Value::Array(items) => items.iter().filter_map(|item| Some((named(item)?, field_set(item)))).collect(),
        _ => Map::new(),
    })
}

impl<F: FnMut(&Value)> Maker<F> {
    fn hex(&mut self, digits: usize) -> String {
        (0..digits).map(|_| self.random.digit(16)).collect()
    }

    /// Emits an object, and returns an owner reference to it.
    fn object(&mut self, api_version: &str, kind: &str, mut metadata: Value, spec: Value, status: Value) -> Value {
        let manager = |name: &str, fields: Value| json!({"manager": name, "operation": "Update", "apiVersion": api_version, "time": TIME, "fieldsType": "FieldsV1", "fieldsV1": field_set(&fields)});
        let written = json!({"metadata": {"labels": metadata["labels"]}, "spec": spec});
        metadata["managedFields"] =
            json!([manager("controller", written), manager("kubelet", json!({"status": status}))]);
        (metadata["uid"], metadata["creationTimestamp"]) = (self.hex(32).into(), TIME.into());
        let reference = json!([{"apiVersion": api_version, "kind": kind, "name": metadata["name"], "uid": metadata["uid"], "controller": true}]);
        (self.emit)(
            &json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec, "status": status}),
        );
        reference
    }

    fn node(&mut self, number: usize) {
        let (name, pool, zone) = (node_name(number), number % POOLS, zone_of(number));
        let mut labels = json!({POOL: format!("pool-{pool}"), ZONE: zone, "kubernetes.io/hostname": name, "kubernetes.io/os": "linux",
            "kubernetes.io/arch": "amd64", "node.kubernetes.io/instance-type": format!("m{}.8xlarge", pool % 4)});
        for extra in 0..19 {
            labels[format!("provider.example.com/fact-{extra}")] = format!("value-{}", pool % (extra + 1)).into();
        }
        if number == 0 {
            labels[RARE_LABEL] = "true".into();
        }
        let taints = is_tainted(pool)
            .then(|| json!([{"key": "dedicated", "value": format!("pool-{pool}"), "effect": "NoSchedule"}]));
        let room = json!({"cpu": "32", "memory": "128Gi", "pods": "110", "ephemeral-storage": "100Gi"});
        let images: Vec<Value> = (0..20)
            .map(|_| json!({"names": [format!("registry.example/app@sha256:{}", self.hex(64))], "sizeBytes": 1 << 27}))
            .collect();
        let conditions =
            [conditions(&["Ready"], "True"), conditions(&["MemoryPressure", "DiskPressure", "PIDPressure"], "False")]
                .concat();
        let status = json!({"allocatable": room, "capacity": room, "conditions": conditions, "images": images});
        self.object("v1", "Node", json!({"name": name, "labels": labels}), json!({"taints": taints}), status);
        self.csi_node(&name);
    }

    /// Constraints of the usual kinds, and nodes that meet them.
    fn placed(&mut self, number: usize, size: usize) -> (Value, Vec<Option<usize>>) {
        let pool = (0..POOLS).min_by_key(|pool| self.dealt[*pool]).unwrap();
        let (name, in_pool) = (format!("pool-{pool}"), (self.nodes - pool).div_ceil(POOLS));
        let own = json!({"matchLabels": {"app": format!("service-{number}")}});
        let either =
            json!({"key": POOL, "operator": "In", "values": [name, format!("pool-{}", self.random.usize(5..POOLS))]});
        let mut rules = match self.random.u8(..if is_tainted(pool) { 3 } else { 5 }) {
            0 => json!({"nodeSelector": {POOL: name}}),
            1 => {
                json!({"nodeSelector": {"kubernetes.io/os": "linux", "node.kubernetes.io/instance-type": format!("m{}.8xlarge", pool % 4)}})
            }
            2 => {
                json!({"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [{"matchExpressions": [either]}]}}}})
            }
            _ => json!({}),
        };
        if is_tainted(pool) {
            rules["tolerations"] = json!([{"key": "dedicated", "value": name, "effect": "NoSchedule"}]);
        }
        match self.random.u8(..20) {
            0..3 if size <= in_pool => {
                rules["affinity"]["podAntiAffinity"] =
                    json!({REQUIRED: [{"topologyKey": "kubernetes.io/hostname", "labelSelector": own}]})
            }
            3..7 => {
                rules["topologySpreadConstraints"] = json!([{"maxSkew": 2, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": own}])
            }
            _ => {}
        }
        self.dealt[pool] += size;
        (rules, (self.dealt[pool] - size..self.dealt[pool]).map(|turn| Some(pool + POOLS * (turn % in_pool))).collect())
    }
}
