//! The sample cluster as it stands when its record begins, and the builders of its objects.

use serde_json::{Value, json};

use super::world::{World, digest, merged};
use crate::engine::model::{Key, Kind, kind_info, label};

pub const POOL: &str = "example.com/pool";

/// Name, size, CPUs, and the key and value of the taint that keeps others off.
type Pool = (&'static str, usize, u32, Option<(&'static str, &'static str)>);

const POOLS: &[Pool] = &[
    ("control-plane", 3, 4, Some((label::CONTROL_PLANE, ""))),
    ("platform", 4, 8, None),
    ("general", 8, 8, None),
    ("data", 5, 8, Some(("dedicated", "data"))),
    ("gpu", 2, 16, Some(("nvidia.com/gpu", "present"))),
    ("confidential", 6, 4, Some(("dedicated", "confidential"))),
    ("windows", 2, 4, Some(("os", "windows"))),
];

/// Deployments by namespace, each with its replicas.
type Apps = &'static [(&'static str, &'static [(&'static str, u32)])];

/// These start out anywhere, and are then moved to the platform's pool.
pub const PLATFORM: Apps = &[
    ("argocd", &[("argocd-server", 2), ("argocd-repo-server", 2), ("argocd-redis", 1)]),
    ("cert-manager", &[("cert-manager", 1), ("cert-manager-webhook", 2)]),
    ("gitea", &[("gitea", 2)]),
    ("ingress", &[("ingress-nginx-controller", 3), ("external-dns", 1)]),
    ("keycloak", &[("keycloak", 2)]),
    ("monitoring", &[("grafana", 1), ("kube-state-metrics", 1), ("prometheus-operator", 1)]),
    ("tekton-pipelines", &[("tekton-pipelines-controller", 1), ("tekton-pipelines-webhook", 1)]),
];

const PINNED_TO_GENERAL: Apps = &[
    ("shop", &[("storefront", 6), ("catalog", 4), ("cart", 3), ("checkout", 4), ("reviews", 2), ("images", 3)]),
    ("payments", &[("gateway", 3), ("ledger", 2), ("fraud-check", 2), ("invoices", 1)]),
    ("logistics", &[("routing", 2), ("tracking", 3), ("warehouse-api", 2), ("label-printer", 1)]),
];

const UNPINNED: Apps = &[
    ("accounts", &[("profiles", 2), ("sessions", 3), ("notifications", 2), ("mailer", 1)]),
    ("analytics", &[("collector", 3), ("dashboards", 1), ("exporter", 1)]),
    ("support", &[("helpdesk", 2), ("chat", 2), ("knowledge-base", 1)]),
    ("kube-system", &[("coredns", 2), ("metrics-server", 1), ("snapshot-controller", 1)]),
    ("operators", &[("cnpg-controller", 1), ("gpu-operator", 1), ("cc-operator-controller", 1)]),
    ("olm", &[("catalog-operator", 1), ("packageserver", 2)]),
];

pub fn populate(world: &mut World) {
    for (pool, size, ..) in POOLS {
        (1..=*size).for_each(|number| world.create(node(pool, number)));
    }
    for (apps, spec) in [(PLATFORM, json!({})), (PINNED_TO_GENERAL, on_pool("general")), (UNPINNED, json!({}))] {
        for (namespace, names) in apps {
            for (name, replicas) in *names {
                world.create(app(&format!("Deployment/{namespace}/{name}"), *replicas, spec.clone()));
            }
        }
    }
    let everywhere = json!({"tolerations": [{"operator": "Exists"}], "containers": containers("50m")});
    let on_disk = merged(on_pool("data"), json!({"nodeSelector": {"disk": "ssd"}}));
    let gpu = json!({"containers": [{"name": "main", "resources": {"limits": {"cpu": "4", "nvidia.com/gpu": "1"}}}]});
    let old_label = json!({"nodeSelector": {label::OS: null, label::BETA_OS: "linux"}});
    let windows = merged(on_pool("windows"), json!({"nodeSelector": {label::OS: "windows"}}));
    for (subject, replicas, spec) in [
        ("DaemonSet/kube-system/cilium", 0, everywhere.clone()),
        ("DaemonSet/kube-system/csi-nfs-node", 0, everywhere.clone()),
        ("DaemonSet/monitoring/node-exporter", 0, everywhere.clone()),
        ("DaemonSet/monitoring/fluent-bit", 0, everywhere),
        ("Deployment/cert-manager/cert-manager-cainjector", 1, json!({})),
        ("Deployment/knative-operator/operator-webhook", 1, preferring("platform")),
        ("Deployment/olm/olm-operator", 1, old_label.clone()),
        ("Deployment/legacy/old-storefront", 1, old_label),
        ("Deployment/shop/image-builder", 1, json!({})),
        ("Deployment/ml/recommender", 3, merged(on_pool("gpu"), gpu.clone())),
        ("Deployment/ml/embeddings", 2, merged(on_pool("gpu"), gpu)),
        ("Deployment/ml/notebooks", 1, on_pool("gpu")),
        ("Deployment/finance/erp-connector", 2, windows.clone()),
        ("Deployment/finance/report-server", 1, windows),
        ("StatefulSet/search/opensearch", 3, on_disk.clone()),
        ("StatefulSet/shop/redis", 2, on_disk),
        ("CronJob/gitea/gitea-backup", 0, json!({})),
        ("CronJob/payments/settlement", 0, on_pool("general")),
        ("CronJob/analytics/nightly-rollup", 0, on_pool("data")),
    ] {
        world.create(app(subject, replicas, spec));
    }
    budgets(world);
    kafka(world);
    operands(world);
}

pub fn node(pool: &str, number: usize) -> Value {
    let name = format!("{pool}-{number}");
    let (cpus, taint) = POOLS.iter().find(|known| known.0 == pool).map_or((4, None), |known| (known.2, known.3));
    let os = if pool == "windows" { "windows" } else { "linux" };
    let labels = json!({
        POOL: pool, label::HOSTNAME: name, label::OS: os, label::BETA_OS: os, label::ARCH: "amd64",
        label::ZONE: zone(number - 1), label::INSTANCE_TYPE: format!("standard-{cpus}"),
        "node.kubernetes.io/worker": "true",
    });
    let special = match pool {
        "control-plane" => json!({label::CONTROL_PLANE: "true", "node.kubernetes.io/worker": null}),
        "windows" => json!({"node.kubernetes.io/worker": null}),
        "data" => json!({"disk": "ssd"}),
        "gpu" => json!({"nvidia.com/gpu.present": "true"}),
        _ => json!({}),
    };
    let resources = json!({"cpu": cpus.to_string(), "memory": format!("{}Gi", cpus * 4), "pods": "110"});
    let taints = Vec::from_iter(taint.map(|(key, value)| json!({"key": key, "value": value, "effect": "NoSchedule"})));
    json!({
        "apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": merged(labels, special)},
        "spec": {"taints": taints},
        "status": {
            "allocatable": merged(resources, json!({"nvidia.com/gpu": (pool == "gpu").then_some("4")})),
            "conditions": [{"type": "Ready", "status": "True"}],
        },
    })
}

fn zone(position: usize) -> &'static str {
    ["north-a", "north-b", "north-c"][position % 3]
}

/// The selector and toleration that put a pod on a pool.
pub fn on_pool(pool: &str) -> Value {
    let taint = POOLS.iter().find(|known| known.0 == pool).and_then(|known| known.3);
    let tolerations = taint.map(|(key, value)| [json!({"key": key, "value": value, "effect": "NoSchedule"})]);
    json!({"nodeSelector": {POOL: pool}, "tolerations": tolerations})
}

fn preferring(pool: &str) -> Value {
    let term =
        json!({"weight": 1, "preference": {"matchExpressions": [{"key": POOL, "operator": "In", "values": [pool]}]}});
    json!({"affinity": {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [term]}}})
}

pub fn containers(cpu: &str) -> Value {
    let memory = if cpu == "50m" { "128Mi" } else { "1536Mi" };
    json!([{"name": "main", "resources": {"requests": {"cpu": cpu, "memory": memory}}}])
}

fn template(name: &str, spec: Value) -> Value {
    let cpu = ["250m", "500m", "400m", "750m"][digest(name) as usize % 4];
    let usual = json!({"nodeSelector": {label::OS: "linux"}, "containers": containers(cpu)});
    json!({"metadata": {"labels": {"app": name}}, "spec": merged(usual, spec)})
}

fn key(subject: &str) -> Key {
    subject.parse().unwrap_or_default()
}

fn api_version(kind: &str) -> String {
    kind_info(kind).map_or_else(String::new, |info| format!("{}/v1", info.group).trim_start_matches('/').to_owned())
}

pub fn object(subject: &str, body: Value) -> Value {
    let Key { kind, namespace, name } = key(subject);
    let head =
        json!({"apiVersion": api_version(&kind), "kind": kind, "metadata": {"namespace": namespace, "name": name}});
    merged(head, body)
}

/// A workload for Linux, from a Helm release or an Argo CD application. `spec` is merged into its pod spec.
pub fn app(subject: &str, replicas: u32, spec: Value) -> Value {
    let Key { kind, namespace, name } = key(subject);
    let annotations = match PINNED_TO_GENERAL.iter().any(|(tenant, _)| namespace == *tenant) {
        true => json!({"argocd.argoproj.io/tracking-id": format!("{namespace}:apps/{kind}:{namespace}/{name}")}),
        false if ["kube-system", "monitoring"].contains(&&*namespace) => json!({"meta.helm.sh/release-name": name}),
        false => json!({"meta.helm.sh/release-name": namespace}),
    };
    let spec = match Kind::of(&kind) {
        Some(Kind::CronJob) => json!({"jobTemplate": {"spec": {"template": template(&name, spec)}}}),
        _ => json!({"replicas": replicas, "template": template(&name, spec)}),
    };
    object(subject, json!({"metadata": {"annotations": annotations}, "spec": spec}))
}

/// The metadata of something named `name` that `owner` controls.
pub fn owned_by(owner: &Key, name: &str) -> Value {
    let reference =
        json!({"apiVersion": api_version(&owner.kind), "kind": owner.kind, "name": owner.name, "controller": true});
    json!({"metadata": {"namespace": owner.namespace.non_empty(), "name": name, "ownerReferences": [reference]}})
}

pub fn pod(owner: &Key, name: &str, template: Value) -> Value {
    merged(merged(template, json!({"apiVersion": "v1", "kind": "Pod"})), owned_by(owner, name))
}

/// The one for `invoices` wants its only replica, and so blocks every drain of that node.
fn budgets(world: &mut World) {
    for (namespace, name, spec) in [
        ("shop", "storefront", json!({"maxUnavailable": "25%"})),
        ("shop", "checkout", json!({"minAvailable": 3})),
        ("payments", "invoices", json!({"minAvailable": 1})),
        ("events", "kafka", json!({"maxUnavailable": 1})),
    ] {
        let spec = merged(spec, json!({"selector": {"matchLabels": {"app": name}}}));
        world.create(object(&format!("PodDisruptionBudget/{namespace}/{name}"), json!({"spec": spec})));
    }
}

/// One broker a zone, each with a disk that cannot leave it.
fn kafka(world: &mut World) {
    let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "200Gi"}}});
    for ordinal in 0..3 {
        let (claim, volume) = (format!("data-kafka-{ordinal}"), format!("kafka-disk-{ordinal}"));
        let term = json!({"matchExpressions": [{"key": label::ZONE, "operator": "In", "values": [zone(ordinal)]}]});
        let disk = json!({
            "accessModes": ["ReadWriteOnce"], "capacity": {"storage": "200Gi"},
            "claimRef": {"namespace": "events", "name": claim},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
        });
        let bound = |spec: Value| json!({"spec": spec, "status": {"phase": "Bound"}});
        world.create(object(&format!("PersistentVolume/{volume}"), bound(disk)));
        let spec = merged(spec.clone(), json!({"volumeName": volume}));
        world.create(object(&format!("PersistentVolumeClaim/events/{claim}"), bound(spec)));
    }
    let default = json!({"annotations": {"storageclass.kubernetes.io/is-default-class": "true"}});
    let class =
        json!({"metadata": default, "provisioner": "disk.example.com", "volumeBindingMode": "WaitForFirstConsumer"});
    world.create(object("StorageClass/zonal", class));
    let claims = json!({"spec": {"volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": spec}]}});
    world.create(merged(app("StatefulSet/events/kafka", 3, on_pool("data")), claims));
}

fn operands(world: &mut World) {
    let holds = |condition: &str| json!({"conditions": [{"type": condition, "status": "True"}]});
    let mut owned = |owner: &str, body: Value, child: &str, replicas, spec: Value| {
        world.create(object(owner, body));
        world.create(merged(app(child, replicas, spec), owned_by(&key(owner), &key(child).name)));
    };
    let platform = merged(on_pool("platform"), json!({"nodeSelector": {label::OS: "linux"}}));
    let status = merged(holds("Available"), json!({"replicas": 2, "availableReplicas": 2}));
    for kind in ["Prometheus", "Alertmanager"] {
        let set = format!("StatefulSet/monitoring/{}-main", kind.to_lowercase());
        owned(
            &format!("{kind}/monitoring/main"),
            json!({"spec": platform, "status": status}),
            &set,
            2,
            platform.clone(),
        );
    }
    let workloads = [merged(platform.clone(), json!({"name": "activator"}))];
    let knative =
        json!({"spec": {"workloads": workloads}, "status": merged(holds("Ready"), json!({"version": "1.19"}))});
    owned("KnativeServing/knative-serving/serving", knative, "Deployment/knative-serving/activator", 2, platform);
    let gpu_nodes = json!({
        "nodeSelector": {"nvidia.com/gpu.present": "true"}, "containers": containers("50m"),
        "tolerations": [{"key": "nvidia.com/gpu", "operator": "Exists", "effect": "NoSchedule"}],
    });
    let ready = json!({"status": merged(holds("Ready"), json!({"state": "ready"}))});
    world.create(object("ClusterPolicy/gpu", ready));
    let plugin = app("DaemonSet/operators/nvidia-device-plugin", 0, gpu_nodes);
    let owner = owned_by(&key("ClusterPolicy/gpu"), "nvidia-device-plugin");
    world.create(merged(plugin, json!({"metadata": {"ownerReferences": owner["metadata"]["ownerReferences"]}})));
    database(world, "Cluster/gitea/gitea-db", json!({}));
    database(world, "Cluster/payments/ledger-db", on_pool("data"));
}

fn database(world: &mut World, subject: &str, placement: Value) {
    let (owner, placement) = (key(subject), merged(json!({"nodeSelector": {label::OS: "linux"}}), placement));
    let status = json!({"phase": "Cluster in healthy state", "readyInstances": 2});
    world.create(object(subject, json!({"spec": {"instances": 2, "affinity": placement}, "status": status})));
    for number in 1..=2 {
        let labels = json!({"metadata": {"labels": {"cnpg.io/cluster": owner.name}}});
        let template = merged(template(&owner.name, placement.clone()), labels);
        world.create(pod(&owner, &format!("{}-{number}", owner.name), template));
    }
}

/// An old OLM's catalog, whose pod tolerates everything and selects no OS. The scheduler gave it the emptiest node.
pub fn catalog(world: &mut World, node: &str) {
    let subject = "CatalogSource/olm/community-catalog";
    let status = json!({"connectionState": {"lastObservedState": "CONNECTING"}});
    world.create(object(subject, json!({"spec": {"sourceType": "grpc"}, "status": status})));
    let waiting = json!({"reason": "ContainerCreating"});
    let template = json!({
        "metadata": {"labels": {"olm.catalogSource": "community-catalog"}},
        "spec": {"nodeName": node, "tolerations": [{"operator": "Exists"}], "containers": containers("50m")},
        "status": {"phase": "Pending", "containerStatuses": [{"name": "main", "state": {"waiting": waiting}}]},
    });
    world.create(pod(&key(subject), "community-catalog-7xk2p", template));
}
