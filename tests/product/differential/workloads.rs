//! Random workloads of every kind, each with the pod that its controller would make next.

use serde_json::{Value, json};

use super::cluster::{PLAIN_NAMESPACES, node_name, pod_labels};
use super::dice::Dice;
use super::{features, storage};
use crate::support::objects::{self, merged};
use crate::support::text;

pub struct Workload {
    pub object: Value,
    pub template: Value,
    /// None for a DaemonSet, whose controller is asked instead.
    pub probe: Option<Value>,
    /// What a StatefulSet's controller would create for the probe.
    pub claim: Option<Value>,
    pub features: Vec<&'static str>,
}

/// Asks for nothing, and no other pod selects it.
pub fn plain() -> Workload {
    wrap("Deployment", objects::pod("default", "plain", json!({})), Vec::new())
}

pub fn generate(dice: &mut Dice, number: u64) -> Workload {
    let kind = dice.pick(&["Deployment", "Deployment", "DaemonSet", "StatefulSet", "ReplicaSet", "Job", "CronJob"]);
    let mut pod = bare_pod(dice, number);

    // Mostly few at a time: with many, nearly everything fits nowhere and one wrong filter hides behind another.
    let count = dice.pick(&[1, 1, 2, 2, 3, 5]);
    let mut chosen: Vec<_> = dice.pick_several(features::ALL, count..=count).iter().map(|(name, _)| *name).collect();
    if kind == "DaemonSet" || (chosen.contains(&"spread") && dice.percent(50)) {
        chosen.extend(dice.pick_several(&["selector", "node affinity", "tolerations", "host ports"], 1..=2));
    }
    apply(&chosen, dice, &mut pod);
    if dice.percent(3) {
        storage::exclusive_claim(dice, &mut pod);
    } else if dice.percent(2) {
        storage::unusable_claim(dice, &mut pod);
    }

    if kind == "DaemonSet" {
        avoid_refusal(&mut pod["spec"]);
        if dice.percent(5) {
            pod["spec"]["nodeName"] = json!(node_name(dice));
        }
    }
    let mut workload = wrap(kind, pod, chosen);
    if kind == "StatefulSet" && dice.percent(40) {
        add_claim_template(dice, &mut workload);
    }
    workload
}

/// A Deployment whose replicas mind each other, at times only those of the same revision.
pub fn replicated(dice: &mut Dice, number: u64) -> Workload {
    let mut pod = bare_pod(dice, number);
    let admitted = ["selector", "tolerations", "runtime class", "namespace selector", "limit range", "volume zone"];
    let mut chosen = dice.pick_several(&admitted, 0..=2);
    chosen.push(dice.pick(&["spread", "spread", "pod anti-affinity", "pod affinity", "host ports"]));
    apply(&chosen, dice, &mut pod);
    let pod = serde_json::from_str(&pod.to_string().replace(r#"["revision"]"#, r#"["pod-template-hash"]"#)).unwrap();
    let mut workload = wrap("Deployment", pod, chosen);
    workload.object["spec"]["replicas"] = json!(dice.roll(1..=3));
    workload
}

fn bare_pod(dice: &mut Dice, number: u64) -> Value {
    let pod = objects::pod(dice.pick(PLAIN_NAMESPACES), &format!("w{number}"), json!({}));
    merged(pod, json!({"metadata": {"labels": pod_labels(dice)}}))
}

fn apply(chosen: &[&str], dice: &mut Dice, pod: &mut Value) {
    for (_, edit) in features::ALL.iter().filter(|(name, _)| chosen.contains(name)) {
        edit(dice, pod);
    }
}

/// The controller's answer is read from its pods, so admission must let them in.
fn avoid_refusal(spec: &mut Value) {
    if let Some(selector) = spec.get_mut("nodeSelector").and_then(Value::as_object_mut) {
        selector.retain(|key, _| key != "tenant" && key != "sandbox");
    }
    if spec["runtimeClassName"] == "absent" {
        spec["runtimeClassName"] = json!("sandboxed");
    }
}

fn wrap(kind: &str, mut pod: Value, features: Vec<&'static str>) -> Workload {
    let name = pod["metadata"]["name"].clone();
    pod["metadata"]["labels"]["workload"] = name.clone();
    let is_batch = kind.ends_with("Job");
    if is_batch {
        pod["spec"]["restartPolicy"] = json!("Never");
    }
    let template = json!({"metadata": {"labels": pod["metadata"]["labels"]}, "spec": pod["spec"]});
    let spec = match kind {
        "Job" => json!({"template": template}),
        "CronJob" => json!({"schedule": "@daily", "jobTemplate": {"spec": {"template": template}}}),
        _ => json!({"selector": {"matchLabels": {"workload": name}}, "template": template}),
    };
    let object = json!({
        "apiVersion": if is_batch { "batch/v1" } else { "apps/v1" },
        "kind": kind,
        "metadata": {"namespace": pod["metadata"]["namespace"], "name": name},
        "spec": spec,
    });
    let probe = merged(pod, json!({"metadata": {"name": format!("probe-{}", text(&name))}}));
    Workload { object, template, probe: (kind != "DaemonSet").then_some(probe), claim: None, features }
}

fn add_claim_template(dice: &mut Dice, workload: &mut Workload) {
    let spec = storage::waiting_claim_spec(dice);
    let probe = workload.probe.as_mut().unwrap();
    let name = format!("data-{}", text(&probe["metadata"]["name"]));
    storage::mount(probe, &name);
    workload.object["spec"]["volumeClaimTemplates"] = json!([{"metadata": {"name": "data"}, "spec": spec}]);
    workload.template["volumeClaimTemplate"] = spec.clone();
    workload.claim = Some(storage::claim(text(&probe["metadata"]["namespace"]), &name, spec));
    workload.features.push("claim template");
}
