//! Faults of a real API server.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{node_count, reader, serve, story};
use crate::support::objects::{self, merged, node};
use crate::support::{Bayplan, ControlPlane, eventually, eventually_eq, text};

const STRANDED: [&str; 2] = ["no-matching-node CcRuntime/kata", "no-matching-node Deployment/default/web"];

fn cluster_with_two_findings() -> ControlPlane {
    let plane = ControlPlane::start();
    plane.api.create(&node("a", json!({})));
    plane.api.create(&objects::deployment("default", "web", json!({"nodeSelector": {"disk": "ssd"}})));
    plane.api.create(&objects::cc_runtime_crd());
    plane.api.create(&objects::cc_runtime("kata", json!({"disk": "ssd"})));
    plane
}

#[test]
#[ignore = "needs a control plane; run scripts/test"]
fn through_a_restart_of_the_api_server_the_last_view_stands() {
    let mut plane = cluster_with_two_findings();
    let server = serve(plane.kubeconfig());
    assert_eq!(server.alarms(), STRANDED);

    plane.stop_api_server();
    let stopped = Timestamp::now();
    server.wait_until_connected(false);
    assert!(text(&server.status()["lastContact"]).parse::<Timestamp>().unwrap() <= stopped);
    assert_eq!(server.alarms(), STRANDED);
    assert_eq!((server.get("/").status, server.get("/readyz").status), (200, 200));

    plane.start_api_server();
    plane.api.create(&node("b", json!({})));
    server.wait_until_connected(true);
    eventually_eq("the new node's entry", 1, || story(&server, "Node/b").len());
    assert_eq!(server.alarms(), STRANDED);
    assert!(!server.history("watch-gap").is_empty());
    assert_eq!(server.history("finding-resolved"), [] as [Value; 0]);
    assert_eq!(story(&server, "Node/a").len(), 1);
}

#[test]
#[ignore = "needs a control plane; run scripts/test"]
fn a_hanging_api_server_is_noticed() {
    let plane = cluster_with_two_findings();
    let server = serve(plane.kubeconfig());
    plane.pause_api_server();
    server.wait_until_connected(false);
    assert_eq!(server.alarms(), STRANDED);

    plane.resume_api_server();
    plane.api.label_node("a", json!({"disk": "ssd"}));
    server.wait_until_connected(true);
    eventually_eq("the findings to resolve", 2, || server.history("finding-resolved").len());
    assert!(!server.history("watch-gap").is_empty());
}

#[test]
#[ignore = "needs a control plane; run scripts/test"]
fn started_during_an_outage_it_serves_history() {
    let mut plane = cluster_with_two_findings();
    let (user, kubeconfig) = (Bayplan::new(), plane.kubeconfig().to_owned());
    let args = ["serve", "--kubeconfig", &kubeconfig];
    let first = user.start(&args);
    let opened = eventually("the record", || Some(first.history("finding-opened")).filter(|found| found.len() == 2));
    first.stop();

    plane.stop_api_server();
    let second = user.spawn(user.command(&args));
    assert_eq!(second.history("finding-opened"), opened);
    assert_eq!(second.status()["connected"], false);
    assert_eq!((second.get("/history").status, second.get("/healthz").status), (200, 200));

    plane.start_api_server();
    second.wait_until_connected(true);
    second.wait_until_ready();
    assert_eq!(second.alarms(), STRANDED);
    assert_eq!(second.history("finding-opened"), opened);
    assert_eq!(second.history("finding-resolved"), [] as [Value; 0]);
}

#[test]
#[ignore = "needs a control plane; run scripts/test"]
fn a_forbidden_kind_is_a_hole_until_it_is_allowed() {
    let plane = cluster_with_two_findings();
    let reading = |groups: &[&str]| json!([{"apiGroups": groups, "resources": ["*"], "verbs": ["list", "watch"]}]);
    let (role, kubeconfig) = reader(
        &plane,
        reading(&[
            "",
            "apps",
            "node.k8s.io",
            "storage.k8s.io",
            "scheduling.k8s.io",
            "policy",
            "resource.k8s.io",
            "admissionregistration.k8s.io",
            "autoscaling",
        ]),
    );

    let server = serve(&kubeconfig);
    eventually_eq("the holes", ["CcRuntime", "CronJob", "Job"], || server.not_checked());
    assert_eq!(server.alarms(), STRANDED[1..]);
    assert_eq!((node_count(&server), &server.status()["connected"]), (1, &json!(true)));

    plane.api.patch(&role, &json!({"rules": reading(&["*"])}));
    eventually_eq("the holes to close", [] as [&str; 0], || server.not_checked());
    assert_eq!(server.alarms(), STRANDED);
}

#[test]
#[ignore = "needs a control plane; run scripts/test"]
fn a_crd_is_followed_as_it_comes_changes_version_and_goes() {
    let plane = ControlPlane::start();
    plane.api.create(&node("a", json!({})));
    let server = serve(plane.kubeconfig());
    assert_eq!(server.not_checked(), [] as [&str; 0], "a kind that does not exist is no hole");
    let operand = |name, version| {
        let api_version = format!("confidentialcontainers.org/{version}");
        merged(objects::cc_runtime(name, json!({"disk": "ssd"})), json!({"apiVersion": api_version}))
    };
    let operands = || server.items("/api/v1/operands").iter().map(|item| item["subject"].clone()).collect::<Vec<_>>();

    let crd = plane.api.create(&objects::cc_runtime_crd());
    plane.api.create(&operand("first", "v1beta1"));
    eventually_eq("the new kind", ["CcRuntime/first"], operands);

    let old = &crd["spec"]["versions"][0];
    let retired = merged(old.clone(), json!({"served": false, "storage": false}));
    plane.api.patch(&crd, &json!({"spec": {"versions": [retired, merged(old.clone(), json!({"name": "v1"}))]}}));
    let path = "/apis/confidentialcontainers.org/v1/ccruntimes";
    eventually("the new version", || {
        (plane.api.send("POST", path, Some(&operand("second", "v1"))).status == 201).then_some(())
    });
    eventually_eq("an object of the new version", ["CcRuntime/first", "CcRuntime/second"], operands);
    assert_eq!(server.history("finding-resolved"), [] as [Value; 0]);

    plane.api.delete(&crd);
    eventually_eq("the kind to go", 0, || operands().len());
    eventually("the CRD to be gone", || {
        plane.api.list("/apis/apiextensions.k8s.io/v1/customresourcedefinitions").is_empty().then_some(())
    });
    plane.api.create(&objects::cc_runtime_crd());
    plane.api.create(&operand("third", "v1beta1"));
    eventually_eq("the kind to come back", ["CcRuntime/third"], operands);
    assert_eq!((server.not_checked().len(), server.history("watch-gap").len()), (0, 0));
}

#[test]
#[ignore = "needs a control plane; run scripts/test"]
fn a_hung_etcd_is_told_as_the_reason_for_a_stale_view() {
    let plane = ControlPlane::start();
    let server = serve(plane.kubeconfig());
    plane.signal_etcd("STOP");
    server.wait_until_connected(false);
    let cause = server.status()["disconnectCause"].to_string();
    let page = server.get("/").body;
    plane.signal_etcd("CONT");
    assert!(cause.contains("etcd is failing"), "{cause}");
    assert!(page.contains("etcd is failing") && !page.contains("All is well"));
    server.wait_until_connected(true);
}
