//! An object that is deleted, orphaned or unreadable must not make history of things that did not happen.

use serde_json::{Value, json};

use super::{WEB, nth, record, serve, types};
use crate::support::fake_api::Reply;
use crate::support::objects::{self, merged};
use crate::support::{Bayplan, FakeApi, Server, eventually, eventually_eq, text};

const POLICY: &str =
    "policies: [{name: fast, namespaces: [shop], nodeSelector: {nodepool: fast}, except: [Deployment/shop/web]}]";

pub fn owned_by(owner: &Value, object: Value) -> Value {
    let (api_version, kind, name) = (&owner["apiVersion"], &owner["kind"], &owner["metadata"]["name"]);
    let reference = json!({"apiVersion": api_version, "kind": kind, "name": name, "controller": true});
    merged(object, json!({"metadata": {"ownerReferences": [reference]}}))
}

/// Deployment `web`, its ReplicaSet, and its pod on `w2`, which is outside the policy that excepts `web`.
pub fn web_on_w2(spec: Value) -> (FakeApi, [Value; 3]) {
    let api = FakeApi::start();
    let deployment = objects::deployment("shop", "web", spec.clone());
    let replica_set = owned_by(&deployment, objects::workload("ReplicaSet", "shop", "web-5d8f", spec.clone()));
    let pod = owned_by(&replica_set, objects::pod("shop", "web-5d8f-a", merged(spec, json!({"nodeName": "w2"}))));
    let nodes = [("w1", "fast"), ("w2", "slow")].map(|(name, pool)| objects::node(name, json!({"nodepool": pool})));
    let web = [deployment, replica_set, pod];
    nodes.iter().chain([&objects::namespace("shop")]).chain(&web).for_each(|object| api.put(object));
    (api, web)
}

/// Makes a change, and waits until the server has analysed it on its own.
fn step(server: &Server, change: impl FnOnce()) {
    let version = || {
        server
            .get("/metrics")
            .body
            .lines()
            .find(|line| line.starts_with("bayplan_evaluations_total"))
            .map(str::to_owned)
    };
    let before = version();
    change();
    eventually("an analysis", || (version() != before).then_some(()));
}

/// The entries after the first `known`, once everything up to now is recorded, as `type subject`.
fn entries_after(server: &Server, api: &FakeApi, known: usize) -> Vec<String> {
    api.put(&objects::node("last", json!({})));
    let entries = eventually("the last entry", || {
        Some(record(server)).filter(|entries| entries.iter().any(|entry| entry["subject"] == "Node/last"))
    });
    let about_objects = entries[known..].iter().filter(|entry| !["", "Node/last"].contains(&text(&entry["subject"])));
    about_objects.map(|entry| format!("{} {}", text(&entry["type"]), text(&entry["subject"]))).collect()
}

pub fn forbid(api: &FakeApi, plurals: &'static [&str]) {
    api.script(move |request| plurals.iter().any(|plural| request.is_for(plural)).then_some(Reply::Refuse(403)));
}

pub fn serve_without(user: &Bayplan, api: &FakeApi, plurals: &'static [&str], more: &[&str]) -> Server {
    forbid(api, plurals);
    let server = user.spawn(user.command(&[&["serve", "--kubeconfig", api.kubeconfig()], more].concat()));
    nth(&server, "visibility-changed", 0);
    server
}

#[test]
fn deleting_a_deployment_is_one_entry_however_slowly_its_pods_go() {
    let (user, (api, [deployment, replica_set, pod])) = (Bayplan::new(), web_on_w2(json!({})));
    let server = serve(&user, &api, &["--config", &user.write("settings.yaml", POLICY)]);
    let known = record(&server).len();
    step(&server, || api.remove(&deployment));
    step(&server, || api.remove(&replica_set));
    step(&server, || api.put(&merged(pod.clone(), json!({"metadata": {"deletionTimestamp": "2030-01-01T00:00:00Z"}}))));
    step(&server, || api.remove(&pod));
    assert_eq!(entries_after(&server, &api, known), [format!("workload-removed {WEB}")]);
}

#[test]
fn an_orphaned_or_adopted_replica_set_is_not_said_to_be_added_or_removed() {
    let (api, [deployment, replica_set, _]) = web_on_w2(json!({}));
    let server = serve(&Bayplan::new(), &api, &[]);
    step(&server, || api.put(&merged(replica_set.clone(), json!({"metadata": {"ownerReferences": []}}))));
    step(&server, || api.remove(&deployment));
    step(&server, || api.put(&deployment));
    step(&server, || api.put(&replica_set));
    entries_after(&server, &api, 0);
    let entries = server.items("/api/v1/history?subject=ReplicaSet/shop/web-5d8f");
    let summaries: Vec<_> = entries.iter().map(|entry| text(&entry["summary"])).collect();
    assert!(
        matches!(summaries[..], [last, first] if first.contains("lost its owner") && last.contains("still exists")),
        "{summaries:?}"
    );
}

#[test]
fn a_return_of_rights_removes_nothing() {
    let (user, (api, _)) = (Bayplan::new(), web_on_w2(json!({})));
    let server = serve_without(
        &user,
        &api,
        &["deployments", "replicasets"],
        &["--config", &user.write("settings.yaml", POLICY)],
    );
    api.script(|_| None);
    eventually_eq("the rights to return", 0, || server.not_checked().len());
    entries_after(&server, &api, 0);
    let entries = record(&server);
    let is_false = |kind: &&str| ["workload-removed", "verdict-changed", "finding-resolved"].contains(kind);
    assert!(!types(&entries).iter().any(is_false), "{entries:#?}");
    assert!(!entries.iter().any(|entry| text(&entry["summary"]).contains("web was added")), "{entries:#?}");
}

#[test]
fn what_an_unreadable_runtime_class_adds_has_not_been_removed() {
    let (user, (api, _)) = (Bayplan::new(), web_on_w2(json!({"runtimeClassName": "kata"})));
    api.put(&json!({"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "kata"},
        "handler": "kata", "scheduling": {"nodeSelector": {"nodepool": "slow"}}}));
    let server = serve(&user, &api, &[]);
    let known = record(&server).len();
    server.stop();
    let server = serve_without(&user, &api, &["runtimeclasses"], &[]);
    api.script(|_| None);
    eventually_eq("the rights to return", 0, || server.not_checked().len());
    assert_eq!(entries_after(&server, &api, known), [""; 0]);
}

#[test]
fn what_shows_when_nodes_can_be_read_again_is_not_dated_then() {
    let (user, (api, _)) = (Bayplan::new(), web_on_w2(json!({"nodeSelector": {"nodepool": "slow"}})));
    serve(&user, &api, &[]).stop();
    let server = serve_without(&user, &api, &["nodes"], &[]);
    api.put(&objects::node("w2", json!({"nodepool": "fast"})));
    api.script(|_| None);
    assert_eq!(nth(&server, "finding-opened", 0)["dating"], "after-gap");
}

#[test]
fn a_kubelet_that_keeps_rejecting_pods_makes_one_entry() {
    let (user, (api, [_, replica_set, pod])) = (Bayplan::new(), web_on_w2(json!({})));
    let server = serve(&user, &api, &["--config", &user.write("settings.yaml", "gracePeriod: 0s")]);
    let known = record(&server).len();
    let bound = |number: usize| {
        let spec = json!({"nodeName": if number.is_multiple_of(2) { "w2" } else { "w1" }});
        let pod = owned_by(&replica_set, objects::pod("shop", &format!("web-5d8f-{number}"), spec));
        merged(pod, json!({"status": {"phase": "Pending"}}))
    };
    let status = json!({"phase": "Failed", "reason": "NodeAffinity", "message": "Pod was rejected: Predicate NodeAffinity failed"});
    let rejected = |pod| merged(pod, json!({"status": status}));
    api.put(&merged(replica_set.clone(), json!({"spec": {"replicas": 1}, "status": {"replicas": 1}})));
    api.put(&rejected(bound(2000)));
    step(&server, || api.put(&rejected(pod)));
    nth(&server, "finding-opened", 0);
    for number in 0..6 {
        step(&server, || api.put(&bound(number)));
        step(&server, || api.put(&rejected(bound(number))));
    }
    (6..2000).for_each(|number| api.put(&rejected(bound(number))));
    api.put(&objects::pod("shop", "last", json!({"nodeName": "w1"})));
    nth(&server, "workload-added", 0);
    let entries: Vec<_> =
        record(&server).split_off(known).into_iter().filter(|entry| entry["subject"] == WEB).collect();
    assert_eq!(types(&entries), ["placement-changed", "finding-opened"], "{entries:#?}");
    assert_eq!(entries[1]["finding"]["code"], "pod-rejected");
}
