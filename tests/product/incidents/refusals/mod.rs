//! Pods that the real API server refuses: for every kind of controller, and for a table of pod specs.

mod controllers;
mod dry_run;

use serde_json::{Value, json};

use crate::support::objects::{self, merged};
use crate::support::{Api, ControlPlane, eventually};

#[test]
#[ignore = "needs a control plane; run scripts/test"]
fn bayplan_agrees_with_admission_before_and_after() {
    let others = ["cronjob-controller", "replicationcontroller-controller", "resourcequota-controller"];
    let plane = ControlPlane::start_with(&[], &["ServiceAccount"]).with_controllers(&others);
    let room = json!({"status": {"allocatable": {"cpu": "64", "example.com/dongle": "8"}}});
    plane.api.create(&merged(objects::node("worker", json!({})), room));
    dry_run::compare(&plane);
    controllers::refuse_and_fix(&plane);
}

fn namespaced(kind: &str, namespace: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": "v1", "kind": kind, "metadata": {"namespace": namespace, "name": name}, "spec": spec})
}

fn create_namespace(api: &Api, name: &str, enforced: &str) -> Value {
    let labels = json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": enforced}}});
    let namespace = api.create(&merged(objects::namespace(name), labels));
    api.create(&namespaced("ServiceAccount", name, "default", Value::Null));
    namespace
}

/// Returns once the quota is in force.
fn create_quota(api: &Api, namespace: &str, name: &str, spec: Value) {
    let (names, quota) = (spec["hard"].as_object().unwrap().len(), namespaced("ResourceQuota", namespace, name, spec));
    api.create(&quota);
    eventually("the quota to be counted", || {
        (api.get(&Api::path_of(&quota))["status"]["used"].as_object()?.len() == names).then_some(())
    });
}

fn priority_class(name: &str) -> Value {
    json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": name}, "value": 10})
}

fn container(name: &str, fields: Value) -> Value {
    merged(json!({"name": name, "image": "example.com/app:1"}), fields)
}

fn sized(resources: Value) -> Value {
    json!({"containers": [container("main", json!({"resources": resources}))]})
}

/// The API server's words, if it would refuse the pod.
fn refusal(api: &Api, pod: &Value) -> Option<String> {
    let response = api.send("POST", &format!("{}?dryRun=All", Api::collection_of(pod)), Some(pod));
    (response.status != 201).then(|| response.json()["message"].to_string())
}
