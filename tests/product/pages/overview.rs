//! What the overview says of pods that are not at work, and of its own counts.

use serde_json::{Value, json};

use super::{assert_says, hrefs, pod_of, serve, texts};
use crate::support::objects::{deployment, merged, node, pod, workload};
use crate::support::{Bayplan, FakeApi, Server, eventually};

fn watch(objects: &[Value], settings: &str) -> (FakeApi, Server) {
    let (api, user) = (FakeApi::start(), Bayplan::new());
    objects.iter().for_each(|object| api.put(object));
    let settings = user.write("settings.yaml", settings);
    let server = user.start(&["serve", "--kubeconfig", api.kubeconfig(), "--config", &settings]);
    (api, server)
}

fn new(object: Value) -> Value {
    merged(object, json!({"metadata": {"creationTimestamp": format!("{:.0}", jiff::Timestamp::now())}}))
}

#[test]
fn all_is_not_well_while_a_pod_waits_or_is_missing() {
    let large = json!({"containers": [{"name": "main", "resources": {"requests": {"cpu": "64"}}}]});
    let cluster = [
        node("a", json!({})),
        new(pod("shop", "large", large)),
        new(pod("shop", "gated", json!({"schedulingGates": [{"name": "example.com/queue"}]}))),
        new(merged(
            workload("StatefulSet", "shop", "db", json!({})),
            json!({"metadata": {"generation": 1}, "spec": {"replicas": 1}, "status": {"observedGeneration": 1, "replicas": 0}}),
        )),
    ];
    let (_api, server) = watch(&cluster, "gracePeriod: 1h");
    let page = server.html("/");
    assert_eq!(texts(&page, "h1"), ["1 pod is Pending, 1 pod is not created and 1 pod is SchedulingGated"]);
    assert_says(&page, "#short li", "shop/large1 PendingStill within the grace period of 1h.");
    assert_says(&page, "#short li", "shop/gated1 SchedulingGated");
    assert_says(&page, "#short li", "shop/db1 not created");
    assert_eq!(texts(&server.html(&hrefs(&page, "#short header a")[0]), "#workloads .subject").len(), 3);
}

#[test]
fn an_ignored_finding_does_not_hide_its_waiting_pod() {
    let lost = pod("shop", "lost", json!({"nodeSelector": {"disk": "ssd"}}));
    let page = serve(&[node("a", json!({})), lost], "ignore: [{subject: Pod/shop/lost, reason: later}]").html("/");
    assert_eq!(texts(&page, "h1"), ["1 pod is Pending"]);
    assert_says(&page, "#short li", "Ignored by the settings: No node has");
}

#[test]
fn a_pod_that_crashes_is_counted_and_said_not_to_be_placement() {
    let crashing = |name, reason| {
        let status = json!({"phase": "Running", "containerStatuses": [{"state": {"waiting": {"reason": reason}}}]});
        merged(pod_of("StatefulSet", name, &format!("{name}-0"), json!({"nodeName": "a"})), json!({"status": status}))
    };
    let (_api, server) =
        watch(&[node("a", json!({})), crashing("db", "CrashLoopBackOff"), crashing("web", "ImagePullBackOff")], "");
    let page = server.html("/");
    assert_eq!(texts(&page, "h1"), ["2 pods are failing, but not for placement"]);
    assert_says(&page, "#failing li", "shop/db1 podPod db-0 reports CrashLoopBackOff");
    assert_eq!(texts(&server.html(&hrefs(&page, "#failing header a")[0]), "#workloads .subject b"), ["db", "web"]);
}

#[test]
fn search_finds_pods_by_state_and_failed_ones_and_a_crashing_workload_is_listed_first() {
    let on_node = |owner, name, status| {
        merged(pod_of("StatefulSet", owner, name, json!({"nodeName": "a"})), json!({"status": status}))
    };
    let crashing =
        json!({"phase": "Running", "containerStatuses": [{"state": {"waiting": {"reason": "CrashLoopBackOff"}}}]});
    let (_api, server) = watch(
        &[
            node("a", json!({})),
            on_node("api", "api-0", json!({"phase": "Running"})),
            on_node(
                "api",
                "api-1",
                json!({"phase": "Failed", "reason": "OutOfcpu", "message": "Pod was rejected: full"}),
            ),
            on_node("web", "web-0", crashing),
            new(pod_of("StatefulSet", "db", "db-0", json!({}))),
        ],
        "gracePeriod: 1h",
    );
    for (query, row) in [
        ("Pending", "db-0"),
        ("crashloopbackoff", "web-0"),
        ("Pod+shop/api-1+has+been", "is Failed on a (OutOfcpu: full)"),
    ] {
        let page = server.html(&format!("/search?q={query}"));
        assert_eq!(texts(&page, "#pods tbody tr").len(), 1, "{query}");
        assert_says(&page, "#pods tbody tr", row);
    }
    assert_eq!(texts(&server.html("/workloads"), "#workloads .subject b"), ["db", "web", "api"]);
}

#[test]
fn every_link_in_the_help_pages_leads_somewhere() {
    let server = serve(&[node("a", json!({}))], "");
    let codes = include_str!("../../../docs/reference/findings.md")
        .lines()
        .filter_map(|line| line.strip_prefix("## `")?.strip_suffix('`'));
    let links: Vec<String> = codes.flat_map(|code| hrefs(&server.html(&format!("/help/{code}")), ".prose a")).collect();
    assert!(!links.is_empty());
    links.iter().for_each(|link| assert_eq!(server.get(link).status, 200, "{link}"));
}

#[test]
fn a_finding_on_a_node_leads_to_that_node() {
    let taint =
        json!({"key": "node.cloudprovider.kubernetes.io/uninitialized", "value": "true", "effect": "NoSchedule"});
    let stuck = json!({"metadata": {"creationTimestamp": "2020-01-01T00:00:00Z"}, "spec": {"taints": [taint]}});
    let (_api, server) = watch(&[node("a", json!({})), merged(node("late", json!({})), stuck)], "");
    assert_eq!(hrefs(&server.html("/"), "#causes .subject, #causes .summary"), ["/nodes/late", "/nodes/late"]);
    let page = server.html("/nodes/late");
    assert_eq!(texts(&page, "h1"), ["late not joining"]);
    assert_says(&page, "#findings .facts", "uninitialized");
}

#[test]
fn the_trend_counts_what_the_list_does() {
    let lost = |name| deployment("shop", name, json!({"nodeSelector": {"disk": "ssd"}}));
    let server = serve(&[node("a", json!({})), lost("web"), lost("api"), lost("db")], "");
    let page =
        eventually("the trend", || Some(server.html("/")).filter(|page| !texts(page, "#trend rect[y]").is_empty()));
    assert_eq!(texts(&page, "#causes .finding").len(), 1);
    assert_eq!(texts(&page, "#trend figure > small"), ["1 at most"]);
}

#[test]
fn a_failing_receiver_shows_on_the_overview_and_in_metrics() {
    let lost = deployment("shop", "web", json!({"nodeSelector": {"disk": "ssd"}}));
    let (_api, server) =
        watch(&[node("a", json!({})), lost], "notify: [{name: desk, after: 0s, webhook: {urlFile: absent}}]");
    let warns = || texts(&server.html("/"), "#alerts")[0].contains("Notifications to desk are failing").then_some(());
    eventually("the warning", warns);
    assert!(server.get("/metrics").body.contains("\nbayplan_receiver_up{receiver=\"desk\"} 0\n"));
    assert!(server.status()["receivers"][0]["failure"].is_string());
}
