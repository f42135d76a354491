//! Every fix that is offered, run through a shell exactly as printed, gets the pods placed by the real scheduler.

use serde_json::{Value, json};

use super::{WORKER, check};
use crate::support::objects::{self, merged};
use crate::support::{Api, ControlPlane, alarms, elements, eventually, run};

struct Fault {
    code: &'static str,
    /// What each of two nodes has, beyond a plain one.
    node: Value,
    kind: &'static str,
    pod_spec: Value,
}

fn labelled(labels: Value) -> Value {
    json!({"metadata": {"labels": labels}})
}

fn tainted(node: Value) -> Value {
    merged(node, json!({"spec": {"taints": [{"key": "dedicated", "value": "db", "effect": "NoSchedule"}]}}))
}

fn requiring(expressions: Value) -> Value {
    let required = json!({"nodeSelectorTerms": [{"matchExpressions": expressions}]});
    json!({"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}}})
}

fn faults() -> Vec<Fault> {
    let selecting = |selector| json!({"nodeSelector": selector});
    let unmatched = |kind, node, pod_spec| Fault { code: "no-matching-node", node, kind, pod_spec };
    let untolerated = |kind, node, pod_spec| Fault { code: "taint-not-tolerated", node, kind, pod_spec };
    let old_role = "node-role.kubernetes.io/master";
    let linux = json!({"key": "kubernetes.io/os", "operator": "In", "values": ["linux"]});
    let other_toleration = json!({"tolerations": [{"key": "spot", "operator": "Exists"}]});
    vec![
        unmatched("Deployment", labelled(json!({WORKER: "true"})), selecting(json!({WORKER: ""}))),
        unmatched("DaemonSet", labelled(json!({WORKER: ""})), selecting(json!({WORKER: "true"}))),
        unmatched("StatefulSet", labelled(json!({"disk": "ssd"})), selecting(json!({"disk": "SSD"}))),
        unmatched(
            "Deployment",
            labelled(json!({"node-role.kubernetes.io/control-plane": ""})),
            requiring(json!([linux, {"key": old_role, "operator": "Exists"}])),
        ),
        // One change is not enough.
        unmatched(
            "Deployment",
            tainted(labelled(json!({"tier": "database"}))),
            merged(selecting(json!({"tier": "databse"})), other_toleration.clone()),
        ),
        untolerated("Deployment", tainted(json!({})), other_toleration),
        untolerated("Deployment", json!({"spec": {"unschedulable": true}}), json!({})),
        unmatched("CronJob", labelled(json!({"disk": "ssd"})), selecting(json!({"dsik": "ssd"}))),
        unmatched("Pod", labelled(json!({WORKER: "true"})), selecting(json!({WORKER: ""}))),
    ]
}

#[test]
#[ignore = "needs a control plane; run scripts/test"]
fn each_offered_fix_gets_the_pods_placed() {
    let plane = ControlPlane::start_full();
    for (number, fault) in faults().iter().enumerate() {
        for choice in 0.. {
            if choice + 1 >= try_fix(&plane, fault, &format!("fault-{number}-fix-{choice}"), choice) {
                break;
            }
        }
    }
}

/// Sets the fault up afresh, runs one of its fixes, and returns how many there are.
fn try_fix(plane: &ControlPlane, fault: &Fault, namespace: &str, choice: usize) -> usize {
    let api = &plane.api;
    let nodes =
        ["a", "b"].map(|name| merged(objects::node(&format!("{namespace}-{name}"), json!({})), fault.node.clone()));
    let workload = match fault.kind {
        "Pod" => objects::pod(namespace, "app", fault.pod_spec.clone()),
        "CronJob" => cron_job(namespace, &fault.pod_spec),
        kind => objects::workload(kind, namespace, "app", fault.pod_spec.clone()),
    };
    for object in nodes.iter().chain([&objects::namespace(namespace), &workload]) {
        api.create(object);
    }
    let pods = || api.list(&format!("/api/v1/namespaces/{namespace}/pods"));
    if !["DaemonSet", "CronJob"].contains(&fault.kind) {
        eventually("the scheduler to refuse", || {
            (pods().first()?["status"]["conditions"][0]["status"] == "False").then_some(())
        });
    }

    let subject = format!("{}/{namespace}/app", fault.kind);
    let findings = || check(plane).into_iter().filter(|finding| finding["subject"] == subject).collect::<Vec<_>>();
    let before = findings();
    assert_eq!(alarms(&before), [format!("{} {subject}", fault.code)]);
    let finding = before.iter().find(|finding| finding["code"] == fault.code).unwrap();
    let commands: Vec<_> = elements(&finding["fixes"]).iter().filter_map(|fix| fix["command"].as_str()).collect();
    let command = commands.get(choice).unwrap_or_else(|| panic!("no fix has a command: {finding:#}"));

    println!("{subject}: {command}");
    run(plane.command("sh").args(["-c", command])).success();
    if fault.kind == "CronJob" {
        plane.kubectl(&["create", "job", "now", "--from=cronjob/app", "--namespace", namespace]).success();
    }
    eventually(&format!("a pod to be placed after: {command}"), || {
        pods().into_iter().find(|pod| pod["spec"]["nodeName"].is_string())
    });
    if let Some(spec) = api.get(&Api::path_of(&workload)).pointer("/spec/template/spec") {
        assert!(
            elements(&fault.pod_spec["tolerations"]).iter().all(|kept| elements(&spec["tolerations"]).contains(kept))
        );
        let pins_os = |spec: &Value| spec["affinity"].to_string().contains("linux");
        assert_eq!(pins_os(spec), pins_os(&fault.pod_spec), "{command} changed another term");
    }

    for object in [&workload].into_iter().chain(&nodes) {
        api.delete(object);
    }
    commands.len()
}

fn cron_job(namespace: &str, pod_spec: &Value) -> Value {
    let spec =
        merged(objects::pod(namespace, "app", pod_spec.clone())["spec"].take(), json!({"restartPolicy": "Never"}));
    json!({
        "apiVersion": "batch/v1",
        "kind": "CronJob",
        "metadata": {"namespace": namespace, "name": "app"},
        "spec": {"schedule": "@yearly", "jobTemplate": {"spec": {"template": {"spec": spec}}}},
    })
}

/// Its operator ignores `matchExpressions`, so a fix that used them would install on every node.
#[test]
#[ignore = "needs a control plane; run scripts/test"]
fn each_fix_for_a_cc_runtime_selects_the_workers_and_no_other_node() {
    let plane = ControlPlane::start();
    plane.api.create(&objects::cc_runtime_crd());
    plane.api.create(&objects::node("worker", json!({WORKER: "true"})));
    plane.api.create(&objects::node("other", json!({})));
    let operand = objects::cc_runtime("kata", json!({WORKER: ""}));
    plane.api.create(&operand);

    let findings = check(&plane);
    let fixes = elements(&findings[0]["fixes"]);
    assert!(fixes.len() >= 2, "either side can be changed: {fixes:#?}");
    for command in fixes.iter().map(|fix| fix["command"].as_str().unwrap()) {
        run(plane.command("sh").args(["-c", command])).success();
        let selector = &plane.api.get(&Api::path_of(&operand))["spec"]["ccNodeSelector"]["matchLabels"];
        let is_selected = |node: &&Value| {
            selector.as_object().into_iter().flatten().all(|(key, value)| node["metadata"]["labels"][key] == *value)
        };
        let nodes = plane.api.list("/api/v1/nodes");
        assert_eq!(
            nodes.iter().filter(is_selected).map(|node| &node["metadata"]["name"]).collect::<Vec<_>>(),
            ["worker"]
        );
        assert_eq!(alarms(&check(&plane)), [] as [&str; 0], "after {command}");

        plane.api.label_node("worker", json!({WORKER: "true"}));
        plane.api.patch(&operand, &operand);
    }
}
