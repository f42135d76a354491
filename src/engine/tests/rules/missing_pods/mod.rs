//! Pods that are never made, or cannot start while another pod stays.

mod deadlocks;
mod held_volumes;
mod manifests;
mod refusals;
mod unexplained;

use super::*;

const LATER: &str = "2026-06-01T12:00:30Z";

fn resources(written: &str) -> String {
    format!("containers: [{{name: main, resources: {{{written}}}}}]")
}

fn quota(spec: &str, used: &str) -> Value {
    object("v1", "ResourceQuota", "budget", &format!("spec: {{{spec}}}, status: {{used: {{{used}}}}}"))
}

fn limit_range(limit: &str) -> Value {
    object("v1", "LimitRange", "bounds", &format!("spec: {{limits: [{{{limit}}}]}}"))
}

fn enforcing(level: &str) -> Value {
    object("v1", "Namespace", "ns", &format!("metadata: {{labels: {{pod-security.kubernetes.io/enforce: {level}}}}}"))
}

fn event(about: &Value, reason: &str, message: &str) -> Value {
    let (name, uid) = (&about["metadata"]["name"], &about["metadata"]["uid"]);
    let mut event =
        object("v1", "Event", name.as_str().unwrap(), &format!("reason: {reason}, lastTimestamp: '{START}'"));
    event["involvedObject"] =
        json!({"apiVersion": about["apiVersion"], "kind": about["kind"], "name": name, "uid": uid});
    event["message"] = message.into();
    event
}

/// A controller that wants one pod, and whose status counts none.
fn short(kind: &str, name: &str, spec: &str) -> Value {
    let wanted = if kind == "DaemonSet" { "desiredNumberScheduled: 1" } else { "replicas: 0" };
    let mut short = with(workload(kind, name, spec), &format!("status: {{observedGeneration: 1, {wanted}}}"));
    if kind == "ReplicationController" {
        short["apiVersion"] = "v1".into();
    }
    short
}

/// A revision of a Deployment, with a pod on each of these nodes; an empty name is a pod that waits.
fn revision(deployment: &Value, number: u32, nodes: &[&str]) -> Vec<Value> {
    let name = format!("{}-r{number}", deployment["metadata"]["name"].as_str().unwrap());
    let annotated = format!("metadata: {{annotations: {{deployment.kubernetes.io/revision: '{number}'}}}}");
    let mut set = owned_by(deployment, object("apps/v1", "ReplicaSet", &name, &annotated));
    set["spec"] = json!({"replicas": nodes.len(), "template": deployment["spec"]["template"]});
    set["spec"]["template"]["metadata"]["labels"]["pod-template-hash"] = format!("r{number}").into();
    set["status"] = json!({"replicas": nodes.len()});
    let pods = nodes.iter().enumerate().map(|(at, node)| pod_of(&set, &format!("{name}-{at}"), node));
    [set.clone()].into_iter().chain(pods).collect()
}

fn terminating(pod: Value) -> Value {
    with(pod, &format!("metadata: {{deletionTimestamp: '{LATER}'}}"))
}

fn dead(node: Value) -> Value {
    with(node, "status: {conditions: [{type: Ready, status: Unknown}]}")
}

impl World {
    /// The findings for these manifests, as `severity code name: summary`.
    fn check(&self, manifests: &[Value]) -> Vec<String> {
        let decode = |manifest: &Value| match self
            .decode(&with(manifest.clone(), "metadata: {uid: null, creationTimestamp: null}, status: null"))
        {
            Change::Apply(key, object) => (key, object),
            other => panic!("{other:?}"),
        };
        let plan = self.view().plan(&manifests.iter().map(decode).collect::<Vec<_>>(), &Default::default());
        plan.findings().map(|f| format!("{} {} {}: {}", f.severity, f.code, f.subject.name, f.summary)).collect()
    }
}
