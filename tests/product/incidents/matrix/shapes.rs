//! Each kind of workload, with stand-ins for what the control plane does not run: a CronJob's clock and an operator.

use serde_json::{Value, json};

use crate::support::objects::{self, merged};
use crate::support::{Api, text};

const REPLICAS: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shape {
    Deployment,
    PausedDeployment,
    StatefulSet,
    DaemonSet,
    Job,
    CronJob,
    Pod,
    Operand,
}

use Shape::*;

impl Shape {
    pub const ALL: [Self; 8] = [Deployment, PausedDeployment, StatefulSet, DaemonSet, Job, CronJob, Pod, Operand];

    pub fn object(self, namespace: &str, pod_spec: &Value) -> Value {
        let workload =
            |kind, spec| merged(objects::workload(kind, namespace, "app", pod_spec.clone()), json!({"spec": spec}));
        let other = |api_version, kind, spec| json!({"apiVersion": api_version, "kind": kind, "metadata": {"namespace": namespace, "name": "app"}, "spec": spec});
        let pod = objects::pod(namespace, "app", pod_spec.clone());
        let job = json!({"template": {"spec": merged(pod["spec"].clone(), json!({"restartPolicy": "Never"}))}});
        match self {
            Deployment | PausedDeployment => workload("Deployment", json!({"replicas": REPLICAS})),
            // Charts write the strategy's type and nothing more, which changes how a deleted pod is recreated.
            StatefulSet => workload(
                "StatefulSet",
                json!({
                    "replicas": REPLICAS,
                    "updateStrategy": {"type": "RollingUpdate"},
                    "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim_spec()}],
                }),
            ),
            DaemonSet => workload("DaemonSet", json!({})),
            Job => other("batch/v1", "Job", job),
            CronJob => other("batch/v1", "CronJob", json!({"schedule": "@yearly", "jobTemplate": {"spec": job}})),
            Pod => pod,
            Operand => other("operators.coreos.com/v1alpha1", "CatalogSource", json!({"grpcPodConfig": pod_spec})),
        }
    }

    pub fn create(self, api: &Api, object: &Value) {
        let namespace = text(&object["metadata"]["namespace"]);
        if self == StatefulSet {
            (0..REPLICAS).flat_map(|ordinal| bound_claim(namespace, ordinal)).for_each(|it| drop(api.create(&it)));
        }
        self.make_pod(api, &api.create(object), "first");
    }

    /// After a fix, a run that is under way ends and the next begins; an operator replaces its outdated pod.
    pub fn follow(self, api: &Api, object: &Value, pods: &[Value]) {
        let object = match self {
            CronJob | Operand => api.get(&Api::path_of(object)),
            _ => return,
        };
        for pod in pods.iter().filter(|pod| pod["status"]["phase"] == "Running") {
            if self == CronJob { api.patch_status(pod, &json!({"phase": "Succeeded"})) } else { api.delete(pod) }
        }
        self.make_pod(api, &object, "second");
    }

    fn make_pod(self, api: &Api, owner: &Value, name: &str) {
        let (meta, spec) = (&owner["metadata"], &owner["spec"]);
        let made = match self {
            CronJob => json!({"apiVersion": "batch/v1", "kind": "Job", "spec": spec["jobTemplate"]["spec"]}),
            Operand => objects::pod("", "", spec["grpcPodConfig"].clone()),
            _ => return,
        };
        let reference = json!({"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": "app", "uid": meta["uid"], "controller": true});
        let metadata = json!({"namespace": meta["namespace"], "name": name, "ownerReferences": [reference]});
        api.create(&merged(made, json!({"metadata": metadata})));
    }

    /// Whether it has all its pods, running and made from its present template.
    pub fn is_settled(self, api: &Api, object: &Value, pods: &[Value]) -> bool {
        let wanted = match self {
            Job | CronJob | Pod | Operand => 1,
            _ => {
                let now = api.get(&Api::path_of(object));
                let status = &now["status"];
                let (wanted, updated) = match self {
                    DaemonSet => (&status["desiredNumberScheduled"], &status["updatedNumberScheduled"]),
                    _ => (&now["spec"]["replicas"], &status["updatedReplicas"]),
                };
                let is_current = status["observedGeneration"] == now["metadata"]["generation"] && wanted == updated;
                wanted.as_u64().filter(|_| is_current).unwrap_or(0)
            }
        };
        wanted > 0 && pods.len() as u64 == wanted && pods.iter().all(|pod| pod["status"]["phase"] == "Running")
    }
}

fn claim_spec() -> Value {
    json!({"accessModes": ["ReadWriteOnce"], "storageClassName": "", "resources": {"requests": {"storage": "1Gi"}}})
}

/// A replica's volume, which only the nodes of its cell can reach.
fn bound_claim(namespace: &str, ordinal: usize) -> [Value; 2] {
    let (claim, volume) = (format!("data-app-{ordinal}"), format!("{namespace}-{ordinal}"));
    let in_cell = json!([{"matchExpressions": [{"key": "cell", "operator": "In", "values": [namespace]}]}]);
    [
        json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": volume}, "spec": {
            "accessModes": ["ReadWriteOnce"],
            "capacity": {"storage": "1Gi"},
            "local": {"path": "/data"},
            "claimRef": {"namespace": namespace, "name": claim},
            "nodeAffinity": {"required": {"nodeSelectorTerms": in_cell}},
        }}),
        json!({
            "apiVersion": "v1",
            "kind": "PersistentVolumeClaim",
            "metadata": {"namespace": namespace, "name": claim, "annotations": {"pv.kubernetes.io/bind-completed": "yes"}},
            "spec": merged(claim_spec(), json!({"volumeName": volume})),
        }),
    ]
}
