//! Kubelets reject pods and fail their sandboxes, under each real controller. Each finding opens, its fix works, and it
//! resolves.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::objects::{merged, node, workload};
use crate::support::{Bayplan, ControlPlane, Kubelets, Server, eventually_eq, run, text};

const KINDS: [&str; 5] = ["DaemonSet", "Deployment", "Job", "ReplicaSet", "StatefulSet"];
const NO_ALARM: [&str; 0] = [];

#[test]
#[ignore = "needs a control plane; run scripts/test"]
fn rejected_pods_and_failed_sandboxes_are_found_and_fixed_under_every_controller() {
    let plane = ControlPlane::start_full();
    let kubelets = Kubelets::start(&plane.api);
    let small = json!({"status": {"allocatable": {"cpu": "100m"}}});
    let dedicated = json!({"spec": {"taints": [{"key": "team", "value": "ci", "effect": "NoSchedule"}]}});
    plane.api.create(&merged(node("small", json!({})), small));
    plane.api.create(&node("large", json!({})));
    plane.api.create(&merged(node("ci", json!({"team": "ci"})), dedicated));
    let user = Bayplan::new();
    let settings = user.write("bayplan.yaml", "gracePeriod: 3s\noperands: {stallAfter: 3s}\n");
    let server = user.start(&["serve", "--kubeconfig", plane.kubeconfig(), "--config", &settings]);
    reject_pods(&plane, &kubelets, &server);
    fail_sandboxes(&plane, &kubelets, &server);
}

fn subject(kind: &str, prefix: &str) -> String {
    format!("{kind}/default/{prefix}-{}", kind.to_lowercase())
}

fn create(plane: &ControlPlane, kind: &str, prefix: &str, spec: Value) {
    let mut object = workload(kind, "default", &format!("{prefix}-{}", kind.to_lowercase()), spec);
    if kind == "Job" {
        let spec = json!({"backoffLimit": 100, "template": {"spec": {"restartPolicy": "Never"}}});
        object = merged(object, json!({"apiVersion": "batch/v1", "spec": spec}));
        object["spec"]["selector"] = Value::Null;
    }
    plane.api.create(&object);
}

fn apply_first_fix(plane: &ControlPlane, finding: &Value) {
    run(plane.command("sh").args(["-c", text(&finding["fixes"][0]["command"])])).success();
}

fn reject_pods(plane: &ControlPlane, kubelets: &Kubelets, server: &Server) {
    kubelets.reject("small", "OutOfcpu", "Node didn't have enough resource: cpu");
    let container = json!({"name": "main", "image": "example.com/app:1", "resources": {"requests": {"cpu": "200m"}}});
    for kind in KINDS {
        let spec = match kind {
            "DaemonSet" => json!({"nodeSelector": {"kubernetes.io/hostname": "small"}}),
            _ => json!({"nodeName": "small", "containers": [container]}),
        };
        create(plane, kind, "pinned", spec);
    }
    eventually_eq("the rejections", KINDS.map(|kind| format!("pod-rejected {}", subject(kind, "pinned"))), || {
        server.alarms()
    });
    assert!(!server.get("/").body.contains("All is well"));
    for kind in &KINDS[1..] {
        let finding = server.item("findings", &subject(kind, "pinned"));
        assert!(text(&finding["summary"]).contains("nodeName: small"), "{finding}");
        apply_first_fix(plane, &finding);
    }
    // Only the node can be put right for a DaemonSet.
    eventually_eq("the fixes", [format!("pod-rejected {}", subject("DaemonSet", "pinned"))], || server.alarms());
    kubelets.repair("small");
    eventually_eq("no alarm", NO_ALARM, || server.alarms());
    let deployment = subject("Deployment", "pinned");
    let opened = server.history("finding-opened").into_iter().filter(|entry| entry["subject"] == deployment);
    assert_eq!(opened.count(), 1);
}

fn fail_sandboxes(plane: &ControlPlane, kubelets: &Kubelets, server: &Server) {
    kubelets.lack_handler("ci", "runsc-installer");
    plane.api.create(&json!({"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "runsc"}, "handler": "runsc"}));
    plane.api.create(&workload("DaemonSet", "default", "runsc-installer", json!({})));
    let tolerations = json!([{"key": "team", "operator": "Exists"}]);
    for kind in KINDS {
        create(
            plane,
            kind,
            "sandboxed",
            json!({"runtimeClassName": "runsc", "nodeSelector": {"team": "ci"}, "tolerations": tolerations}),
        );
    }
    let expected = KINDS.map(|kind| format!("node-plugin-missing {}", subject(kind, "sandboxed")));
    eventually_eq("the sandbox failures", expected, || server.alarms());
    let findings = KINDS.map(|kind| server.item("findings", &subject(kind, "sandboxed")));
    assert_eq!(findings.iter().map(|finding| text(&finding["cause"])).collect::<BTreeSet<_>>().len(), 1);
    apply_first_fix(plane, &findings[0]);
    eventually_eq("no alarm", NO_ALARM, || server.alarms());
}
