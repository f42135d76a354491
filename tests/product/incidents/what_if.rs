//! A what-if's change, made for real, has the effects that were foretold.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::check;
use crate::support::objects::{self, merged};
use crate::support::{Bayplan, ControlPlane, elements, eventually_eq, text};

/// Each change as `bayplan what-if` and as kubectl take it. Each starts from what the last one left.
const CHANGES: &[(&str, &str)] = &[
    ("--node a --label disk=nvme", "label node a disk=nvme --overwrite"),
    ("--node b --taint retiring=yes:NoExecute", "taint node b retiring=yes:NoExecute"),
    (
        "--workload Deployment/default/archive --select disk=nvme",
        r#"patch deployment archive -p {"spec":{"template":{"spec":{"nodeSelector":{"disk":"nvme"}}}}}"#,
    ),
    ("--node a --cordon", "cordon a"),
];

fn brief(findings: &[Value]) -> BTreeSet<String> {
    findings.iter().map(|found| ["severity", "code", "subject"].map(|field| text(&found[field])).join(" ")).collect()
}

fn bound_pods(plane: &ControlPlane) -> BTreeSet<String> {
    let pods = plane.api.list("/api/v1/pods?fieldSelector=spec.nodeName!%3D");
    pods.iter().map(|pod| format!("Pod/default/{}", text(&pod["metadata"]["name"]))).collect()
}

#[test]
#[ignore = "needs a control plane; run scripts/test"]
fn the_change_made_for_real_has_the_predicted_effects() {
    let plane = ControlPlane::start_full();
    for (node, disk) in [("a", "ssd"), ("b", "hdd"), ("c", "ssd")] {
        plane.api.create(&objects::node(node, json!({"disk": disk})));
    }
    // With no time to stop, a deleted pod needs no kubelet to go.
    let on = |selector| json!({"nodeSelector": selector, "terminationGracePeriodSeconds": 0});
    for (name, selector) in [
        ("db", json!({"disk": "ssd", "kubernetes.io/hostname": "a"})),
        ("archive", json!({"disk": "hdd"})),
        ("cache", json!({"disk": "nvme"})),
    ] {
        let recreated = json!({"spec": {"strategy": {"type": "Recreate"}}});
        plane.api.create(&merged(objects::deployment("default", name, on(selector)), recreated));
    }
    plane.api.create(&objects::workload("DaemonSet", "default", "trim", on(json!({"disk": "ssd"}))));
    eventually_eq("the pods to be placed", 4, || bound_pods(&plane).len());

    let mut lost_pods = 0;
    for (scenario, for_real) in CHANGES {
        let (findings, pods) = (brief(&check(&plane)), bound_pods(&plane));
        let command = ["what-if", "-o", "json", "--kubeconfig", plane.kubeconfig()].into_iter();
        let outcome = Bayplan::new().run(&command.chain(scenario.split(' ')).collect::<Vec<_>>()).success().json();
        let (opened, closed) = (brief(elements(&outcome["opened"])), brief(elements(&outcome["closed"])));
        assert!(!opened.is_empty() || !closed.is_empty(), "{scenario} foretells nothing");
        assert_eq!(
            (brief(&check(&plane)), bound_pods(&plane)),
            (findings.clone(), pods.clone()),
            "{scenario} did something"
        );

        plane.kubectl(&for_real.split(' ').collect::<Vec<_>>()).success();
        let displaced = elements(&outcome["pods"]).iter().filter(|pod| !pod["from"].is_null());
        let displaced: BTreeSet<_> = displaced.map(|gone| text(&gone["pod"]).to_owned()).collect();
        lost_pods += displaced.len();
        eventually_eq(&format!("the pods that {scenario} displaces"), displaced, || &pods - &bound_pods(&plane));
        let foretold = &(&findings - &closed) | &opened;
        eventually_eq(&format!("the findings of {scenario}"), foretold, || brief(&check(&plane)));
        eventually_eq("every pod that can be placed to be", 0, || placeable_pods(&plane));
    }
    assert_eq!(lost_pods, 2, "one DaemonSet pod is deleted, and one pod evicted");
}

/// How many Deployments without a bound pod have a node that would take one.
fn placeable_pods(plane: &ControlPlane) -> usize {
    let pods = bound_pods(plane);
    let verdicts = Bayplan::new().run(&["explain", "--all", "-o", "json", "--kubeconfig", plane.kubeconfig()]).json();
    let is_placeable = |verdict: &&Value| {
        let own_pods = text(&verdict["subject"]).replace("Deployment/", "Pod/");
        own_pods.starts_with("Pod/")
            && verdict["fits"] != json!([])
            && !pods.iter().any(|pod| pod.starts_with(&own_pods))
    };
    elements(&verdicts["workloads"]).iter().filter(is_placeable).count()
}
