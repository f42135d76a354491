//! The install that hangs because it selects `""` on nodes that say `"true"`.

use serde_json::{Value, json};

use super::WORKER;
use crate::support::objects::{self, merged};
use crate::support::{Bayplan, ControlPlane, Server, eventually, eventually_eq, text};

const OPERAND: &str = "CcRuntime/kata";
const WORKLOAD: &str = "Deployment/default/web";
const DONE: &str = "katacontainers.io/kata-runtime";
const NODES: [&str; 2] = ["w1", "w2"];

fn add_workers(plane: &ControlPlane) {
    for name in NODES {
        plane.api.create(&objects::node(name, json!({WORKER: "true", "cloud.google.com/gke-nodepool": "workers"})));
    }
}

/// The phase, and how many nodes are targeted and done.
fn progress(server: &Server) -> Value {
    let operand = server.item("operands", OPERAND);
    json!([operand["phase"], operand["nodes"]["targeted"], operand["nodes"]["done"]])
}

/// Plays the installer, which labels each node as it finishes.
fn install(plane: &ControlPlane, server: &Server) {
    plane.api.label_node("w1", json!({DONE: "true"}));
    eventually_eq("the first node", json!(["installing", 2, 1]), || progress(server));
    plane.api.label_node("w2", json!({DONE: "true"}));
    eventually_eq("the second node", json!(["ready", 2, 2]), || progress(server));
}

fn subjects(entries: &[Value]) -> Vec<&str> {
    let mut subjects: Vec<_> = entries.iter().map(|entry| text(&entry["subject"])).collect();
    subjects.sort();
    subjects.dedup();
    subjects
}

#[test]
#[ignore = "needs a control plane; run scripts/test"]
fn the_mismatch_is_named_then_fixed_and_history_keeps_it_all() {
    let plane = ControlPlane::start_full();
    add_workers(&plane);
    let user = Bayplan::new();
    let args = ["serve", "--kubeconfig", plane.kubeconfig()];
    let server = user.start(&args);

    plane.api.create(&objects::deployment("default", "web", json!({"nodeSelector": {WORKER: ""}})));
    plane.api.create(&objects::cc_runtime_crd());
    plane.api.create(&objects::cc_runtime("kata", json!({WORKER: ""})));
    let both = [OPERAND, WORKLOAD].map(|subject| format!("no-matching-node {subject}"));
    eventually_eq("both findings", both, || server.alarms());
    let findings = [OPERAND, WORKLOAD].map(|subject| server.item("findings", subject));
    for finding in &findings {
        assert_eq!(finding["severity"], "error");
        assert!(
            [WORKER, r#""""#, r#""true""#].iter().all(|part| text(&finding["summary"]).contains(part)),
            "{finding}"
        );
    }
    assert_eq!(findings[0]["cause"], findings[1]["cause"]);
    assert_eq!(progress(&server), json!(["stalled", 0, 0]));

    plane.kubectl(&["label", "nodes", "--all", "--overwrite", &format!("{WORKER}=")]).success();
    eventually_eq("the findings to resolve", [] as [&str; 0], || server.alarms());
    eventually_eq("the pod in its pool", json!({"workers": 1}), || {
        server.item("workloads", WORKLOAD)["podsByPool"].clone()
    });
    install(&plane, &server);

    let recorded = eventually("history to catch up", || {
        let last = server.history("operand-changed").pop()?;
        text(&last["summary"]).contains("ready").then(|| server.items("/api/v1/history"))
    });
    server.stop();
    let server = user.start(&args);
    eventually("the stop to be recorded", || server.history("watch-gap").pop());
    let mut after_restart = server.items("/api/v1/history");
    after_restart.retain(|entry| entry["type"] != "watch-gap");
    assert_eq!(after_restart, recorded, "a restart neither loses nor repeats history");

    for of_type in ["finding-opened", "finding-resolved"] {
        assert_eq!(subjects(&server.history(of_type)), [OPERAND, WORKLOAD]);
    }
    let mut relabels = server.history("node-changed");
    relabels.retain(|entry| entry["manager"] == "kubectl-label");
    assert_eq!(subjects(&relabels), ["Node/w1", "Node/w2"]);
    assert!(subjects(&server.history("placement-changed")).contains(&WORKLOAD));
}

#[test]
#[ignore = "needs a control plane; run scripts/test"]
fn its_whole_life_can_be_read_back() {
    let plane = ControlPlane::start();
    add_workers(&plane);
    plane.api.create(&objects::cc_runtime_crd());
    let finalized = json!({"metadata": {"finalizers": ["runtimeconfig.confidentialcontainers.org/finalizer"]}});
    let operand = plane.api.create(&merged(objects::cc_runtime("kata", json!({WORKER: ""})), finalized));
    let server = Bayplan::new().start(&["serve", "--kubeconfig", plane.kubeconfig()]);
    assert_eq!(progress(&server)[0], "stalled");

    plane.api.patch(&operand, &json!({"spec": {"ccNodeSelector": {"matchLabels": {WORKER: "true"}}}}));
    install(&plane, &server);
    plane.api.delete(&operand);
    eventually_eq("the uninstall", json!("uninstalling"), || progress(&server)[0].clone());
    plane.api.patch(&operand, &json!({"metadata": {"finalizers": null}}));
    eventually_eq("the operand to go", Value::Null, || server.item("operands", OPERAND));

    let phase_at = |entry: &Value| {
        let then = server.items(&format!("/api/v1/operands?at={}", text(&entry["time"])));
        then.first().map_or("gone", |operand| text(&operand["phase"])).to_owned()
    };
    eventually_eq("every phase", ["stalled", "installing", "ready", "uninstalling", "gone"], || {
        let mut phases: Vec<_> = server.history("operand-changed").iter().map(phase_at).collect();
        // Whether it is seen between the edit and the first node depends on timing.
        phases.retain(|phase| phase != "pending");
        phases.dedup();
        phases
    });
    let told: Vec<_> =
        server.history("operand-changed").iter().map(|entry| text(&entry["summary"]).to_owned()).collect();
    for phase in ["stalled", "installing", "ready", "uninstalling"] {
        assert!(told.iter().any(|summary| summary.contains(phase)), "no entry says {phase}: {told:#?}");
    }
}
