//! Tests at the engine's boundary: Kubernetes objects in, a view out.

mod account;
mod after_binding;
mod autoscalers;
mod chart;
mod devices;
mod disruption;
mod fixes;
mod incremental;
mod last_step;
mod operands;
mod platforms;
mod policies;
mod queues;
mod rules;
mod waiting;
mod what_if;

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::engine::analysis::{View, Workload, analyze};
use crate::engine::decode::Decoder;
use crate::engine::findings::Finding;
use crate::engine::model::{Change, Cluster, Scope, Severity};
use crate::engine::settings::Settings;

pub use self::incremental::on_evaluating;

const START: &str = "2026-06-01T12:00:00Z";

/// A cluster that is analysed after each step, as `serve` would.
struct World {
    cluster: Cluster,
    settings: Arc<Settings>,
    now: Timestamp,
    view: Option<View>,
}

fn yaml(text: &str) -> Value {
    serde_saphyr::from_str(text).unwrap_or_else(|error| panic!("{error}"))
}

/// Lays YAML over an object, as a merge patch does.
fn with(mut object: Value, extra: &str) -> Value {
    fn merge(base: &mut Value, extra: Value) {
        match extra {
            Value::Object(fields) if base.is_object() => {
                fields.into_iter().for_each(|(key, value)| merge(&mut base[key], value))
            }
            other => *base = other,
        }
    }
    merge(&mut object, yaml(&format!("{{{extra}}}")));
    object
}

fn node(name: &str, labels: &str) -> Value {
    let node = json!({"apiVersion": "v1", "kind": "Node", "status": {"allocatable": {"cpu": "4", "memory": "8Gi", "pods": "110"}},
        "metadata": {"name": name, "labels": {"kubernetes.io/hostname": name, "kubernetes.io/os": "linux"}}});
    with(node, &format!("metadata: {{labels: {{{labels}}}}}"))
}

fn tainted(node: Value, taint: &str) -> Value {
    with(node, &format!("spec: {{taints: [{{{taint}}}]}}"))
}

fn object(api_version: &str, kind: &str, name: &str, rest: &str) -> Value {
    let metadata = json!({"name": name, "namespace": "ns", "uid": name, "creationTimestamp": START});
    with(json!({"apiVersion": api_version, "kind": kind, "metadata": metadata}), rest)
}

fn pod_spec(spec: &str) -> Value {
    with(json!({"containers": [{"name": "main"}]}), spec)
}

fn workload(kind: &str, name: &str, spec: &str) -> Value {
    let mut workload = object(if kind.ends_with("Job") { "batch/v1" } else { "apps/v1" }, kind, name, "");
    let template = json!({"template": {"metadata": {"labels": {"app": name}}, "spec": pod_spec(spec)}});
    workload["spec"] = if kind == "CronJob" { json!({"jobTemplate": {"spec": template}}) } else { template };
    workload
}

fn owned_by(owner: &Value, mut object: Value) -> Value {
    let reference = json!({"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": owner["metadata"]["name"], "controller": true});
    object["metadata"]["ownerReferences"] = json!([reference]);
    object
}

/// A running pod, or with no node a waiting one.
fn bare_pod(name: &str, node: &str, spec: &str) -> Value {
    let status = match node {
        "" => "status: {phase: Pending, conditions: [{type: PodScheduled, status: 'False', reason: Unschedulable}]}",
        _ => "status: {phase: Running, conditions: [{type: Ready, status: 'True'}]}",
    };
    let mut pod = object("v1", "Pod", name, status);
    pod["spec"] = with(pod_spec(spec), &format!("nodeName: '{node}'"));
    pod
}

fn pod_of(owner: &Value, name: &str, node: &str) -> Value {
    let mut pod = owned_by(owner, bare_pod(name, node, ""));
    if let Some(template) = owner["spec"].get("template") {
        pod["spec"] = with(template["spec"].clone(), &format!("nodeName: '{node}'"));
        pod["metadata"]["labels"] = template["metadata"]["labels"].clone();
    }
    pod
}

impl World {
    fn new(objects: &[Value]) -> Self {
        Self::with_settings("", objects)
    }

    fn with_settings(settings: &str, objects: &[Value]) -> Self {
        let settings = Arc::new(Settings::parse(settings).unwrap());
        let mut world = Self { cluster: Cluster::default(), settings, now: START.parse().unwrap(), view: None };
        world.apply(objects);
        world
    }

    fn decode(&self, object: &Value) -> Change {
        let json = object.to_string().into_bytes();
        let change = Decoder::new(self.settings.clone()).decode(&Decoder::kind_of(&json).unwrap(), &json).unwrap();
        assert!(!matches!(change, Change::Unreadable(..)), "{change:?}");
        change
    }

    fn change(&mut self, changes: impl IntoIterator<Item = Change>) -> &mut Self {
        for change in changes {
            self.cluster.apply(change);
        }
        self.view = Some(analyze(&self.cluster, &self.settings, self.view.as_ref(), self.now));
        self
    }

    fn apply(&mut self, objects: &[Value]) -> &mut Self {
        let changes: Vec<Change> = objects.iter().map(|object| self.decode(object)).collect();
        self.change(changes)
    }

    fn delete(&mut self, subject: &str) -> &mut Self {
        self.change([Change::Delete(subject.parse().unwrap())])
    }

    fn forbid(&mut self, kind: &str) -> &mut Self {
        self.change([Change::Unlisted(Scope { kind: kind.into(), name: None }, "forbidden".into())])
    }

    /// Analyses again only if the view asked for it, as `serve` would.
    fn wait(&mut self, minutes: i64) -> &mut Self {
        self.now += SignedDuration::from_mins(minutes);
        if self.view().next_review.is_some_and(|moment| moment <= self.now) { self.change([]) } else { self }
    }

    fn view(&self) -> &View {
        self.view.as_ref().unwrap()
    }

    fn workload(&self, name: &str) -> &Workload {
        self.view().workloads.values().find(|workload| workload.subject.name == name).unwrap()
    }

    /// Every finding as `severity code name`, sorted.
    fn findings(&self) -> Vec<String> {
        let mut all: Vec<String> = self
            .view()
            .totals()
            .findings
            .iter()
            .map(|f| format!("{} {} {}", f.severity, f.code, f.subject.name))
            .collect();
        all.sort();
        all
    }

    fn alarms(&self) -> Vec<String> {
        self.findings().into_iter().filter(|finding| !finding.starts_with(Severity::Info.as_str())).collect()
    }

    /// The worst finding of a workload.
    fn finding(&self, name: &str) -> &Finding {
        &self.workload(name).findings[0]
    }

    fn commands(&self, name: &str) -> Vec<String> {
        self.finding(name).fixes.iter().filter_map(|fix| fix.command.clone()).collect()
    }

    fn eligible(&self, name: &str) -> Vec<&str> {
        self.view().nodes.names(&self.workload(name).eligible).map(|name| name.as_str()).collect()
    }
}

const NONE: [&str; 0] = [];

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{text:?} lacks {part:?}");
}
