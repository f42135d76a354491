//! Clusters that are having a bad day, at any size.

use serde_json::{Value, json};

use crate::builder::{Builder, PODS_PER_NODE, anti_affinity, anti_affinity_by, owner, zone_spread};
use crate::cluster::{POOL, ZONE};
use crate::support::objects::merged;

type Shape = fn(&mut Builder);

pub const SHAPES: [(&str, Shape); 13] = [
    ("anti-affinity", full_with_anti_affinity),
    ("ci-pods", ci_pods),
    ("pending", full_with_pending_pods),
    ("pdbs", many_pdbs),
    ("spread", nearly_full_with_spread),
    ("jobs", many_jobs),
    ("zones", more_replicas_than_zones),
    ("full-pool", one_full_pool),
    ("priorities", full_of_low_priority),
    ("one-workload", one_workload),
    ("typos", selector_typos),
    ("volumes", zonal_volumes),
    ("autoscaled", autoscaled_and_full),
];

fn full_with_anti_affinity(builder: &mut Builder) {
    (0..builder.nodes * PODS_PER_NODE / 5)
        .for_each(|at| builder.deployment(at, anti_affinity, 5, usize::from(at % 3 == 0)));
}

/// Each has constraints of its own, and a quarter are Pending.
fn ci_pods(builder: &mut Builder) {
    builder.deployment(0, anti_affinity, 0, 1);
    for at in 0..builder.nodes * PODS_PER_NODE {
        let name = format!("build-{at}");
        let own = json!({
            "tolerations": [{"key": name, "operator": "Exists"}],
            "containers": [{"name": "main", "resources": {"requests": {"cpu": format!("{}m", 500 + at % 30)}}}],
        });
        let spec = merged(anti_affinity(&json!({"matchLabels": {"build": name}})), own);
        builder.pod(&name, &json!({"labels": {"build": name}}), &spec, at % 4 > 0);
    }
}

fn full_with_pending_pods(builder: &mut Builder) {
    (0..builder.nodes).for_each(|at| builder.deployment(at, |_| json!({}), PODS_PER_NODE, 3));
}

fn many_pdbs(builder: &mut Builder) {
    for at in 0..builder.nodes * 5 / 2 {
        builder.deployment(at, |_| json!({}), 2, 0);
        builder.objects.push(json!({
            "apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"namespace": "shop", "name": format!("app-{at}")},
            "spec": {"maxUnavailable": 1, "selector": {"matchLabels": {"app": format!("app-{at}")}}},
        }));
    }
}

fn nearly_full_with_spread(builder: &mut Builder) {
    let spec = |selector: &Value| merged(anti_affinity(selector), zone_spread(selector));
    (0..builder.nodes).for_each(|at| builder.deployment(at, spec, PODS_PER_NODE - 1, 0));
}

fn many_jobs(builder: &mut Builder) {
    builder.deployment(0, anti_affinity, 1, 0);
    let spec =
        json!({"restartPolicy": "Never", "containers": [{"name": "main", "resources": {"requests": {"cpu": "200m"}}}]});
    for name in (0..builder.nodes * PODS_PER_NODE).map(|at| format!("job-{at}")) {
        builder.objects.push(json!({
            "apiVersion": "batch/v1", "kind": "Job", "metadata": {"namespace": "shop", "name": name},
            "spec": {"template": {"metadata": {"labels": {"job-name": name}}, "spec": spec}}, "status": {"active": 1},
        }));
        let metadata = json!({"labels": {"job-name": name}, "ownerReferences": owner("batch/v1", "Job", &name)});
        builder.pod(&name, &metadata, &spec, true);
    }
}

/// Every node has free resources, and every workload a Pending pod.
fn more_replicas_than_zones(builder: &mut Builder) {
    (0..builder.nodes / 3 * 3).for_each(|at| builder.deployment(at, |selector| anti_affinity_by(ZONE, selector), 3, 1));
}

/// The other three pools are empty.
fn one_full_pool(builder: &mut Builder) {
    builder.step = 4;
    (0..builder.nodes / 2).for_each(|at| builder.deployment(at, |_| json!({"nodeSelector": {POOL: "pool-1"}}), 5, 2));
}

/// Whatever moves can preempt.
fn full_of_low_priority(builder: &mut Builder) {
    (0..builder.nodes * 2).for_each(|at| builder.deployment(at, |_| json!({"priority": at % 7}), 5, 0));
}

fn one_workload(builder: &mut Builder) {
    builder.deployment(0, |_| json!({}), builder.nodes * PODS_PER_NODE, builder.nodes * 3);
}

/// Half of the workloads select a value that no node has, each its own.
fn selector_typos(builder: &mut Builder) {
    for at in 0..builder.nodes * 2 {
        match at % 2 {
            0 => builder.deployment(at, |_| json!({}), 5, 0),
            _ => builder.deployment(at, |_| json!({"nodeSelector": {POOL: format!("pool-{at}x")}}), 0, 2),
        }
    }
}

fn zonal_volumes(builder: &mut Builder) {
    const DRIVER: &str = "disk.example.com";
    for node in (0..builder.nodes).map(|at| format!("node-{at}")) {
        builder.objects.push(json!({
            "apiVersion": "storage.k8s.io/v1", "kind": "CSINode", "metadata": {"name": node},
            "spec": {"drivers": [{"name": DRIVER, "nodeID": node, "allocatable": {"count": 6}}]},
        }));
    }
    for at in 0..builder.nodes * 5 {
        let (name, zone) = (format!("data-{at}"), format!("zone-{}", builder.next_node() % 3));
        let in_zone = json!([{"matchExpressions": [{"key": ZONE, "operator": "In", "values": [zone]}]}]);
        builder.objects.push(json!({
            "apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name},
            "spec": {"csi": {"driver": DRIVER, "volumeHandle": name}, "nodeAffinity": {"required": {"nodeSelectorTerms": in_zone}}},
        }));
        builder.objects.push(json!({
            "apiVersion": "v1", "kind": "PersistentVolumeClaim",
            "metadata": {"namespace": "shop", "name": name, "annotations": {"pv.kubernetes.io/bind-completed": "yes"}},
            "spec": {"volumeName": name, "accessModes": ["ReadWriteOnce"]}, "status": {"phase": "Bound"},
        }));
        let volumes = json!({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": name}}]});
        builder.deployment(at, |_| volumes.clone(), 1, 0);
    }
}

fn autoscaled_and_full(builder: &mut Builder) {
    for node in builder.objects.iter_mut().filter(|it| it["kind"] == "Node") {
        node["metadata"]["labels"]["karpenter.sh/nodepool"] = node["metadata"]["labels"][POOL].clone();
    }
    builder.objects.extend((0..4).map(|at| {
        json!({"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": format!("pool-{at}")}, "spec": {}})
    }));
    (0..builder.nodes * 2).for_each(|at| builder.deployment(at, anti_affinity, 5, usize::from(at % 2 == 0)));
}
