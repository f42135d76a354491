//! The `explain` and `what-if` commands.

use serde_json::{Value, json};

use crate::support::Bayplan;

fn run(case: &str, args: &[&str]) -> (Option<i32>, String) {
    let cluster = format!("{}/tests/cases/{case}/cluster.yaml", env!("CARGO_MANIFEST_DIR"));
    let output = Bayplan::new().command(args).args(["--from", &cluster]).output().unwrap();
    (output.status.code(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

fn run_json(case: &str, args: &[&str]) -> Value {
    serde_json::from_str(&run(case, &[args, &["-o", "json"]].concat()).1).unwrap()
}

#[test]
fn explain_takes_subjects_and_the_forms_of_kubectl() {
    for form in [
        &["Deployment/data/wiki"][..],
        &["deploy/wiki", "-n", "data"],
        &["deployments.apps/wiki"],
        &["deploy", "wiki"],
        &["wiki"],
    ] {
        let report = run_json("volume-in-another-zone", &[&["explain"], form].concat());
        assert_eq!(report["workloads"][0]["subject"], "Deployment/data/wiki", "{form:?}");
    }
    let (status, text) = run("volume-in-another-zone", &["explain", "deploy/wikki"]);
    assert!(status == Some(2) && text.contains("there is Deployment/data/wiki"), "{text}");
}

#[test]
fn a_stateful_set_is_explained_for_a_new_replica_and_a_pod_for_itself() {
    let report = run_json("volume-in-another-zone", &["explain", "sts/quorum", "Pod/data/quorum-1"]);
    assert_eq!(report["workloads"][0]["eligible"], json!(["stateful-1", "stateful-2"]));
    assert_eq!(report["workloads"][1]["eligible"], json!([]));
}

#[test]
fn explain_gives_every_reason_of_a_node() {
    let (_, text) = run("master-role-renamed", &["explain", "deploy/array-controller"]);
    let reasons = "cp-1\n      - has no node-role.kubernetes.io/master, wants node-role.kubernetes.io/master=\"\"\n      - has the untolerated taint";
    assert!(text.contains(reasons), "{text}");
}

#[test]
fn what_if_names_what_a_relabel_breaks() {
    let args = ["what-if", "--pool", "101", "--label", "apl-"];
    let outcome = run_json("incident-platform-pool-move", &args);
    let stranded =
        ["DaemonSet/monitoring/node-exporter", "Deployment/cert-manager/cert-manager", "Deployment/team-shop/builder"];
    assert_eq!(outcome["stranded"], json!(stranded));
    assert!(run("incident-platform-pool-move", &args).1.contains("DaemonSet pods that would be deleted (2)"));
    let (status, text) = run("incident-platform-pool-move", &["what-if", "--pool", "999", "--cordon"]);
    assert!(status == Some(2) && text.contains("no pool named"), "{text}");
}
