//! Faults that only a scripted API server gives on demand.

use std::time::Duration;

use serde_json::{Value, json};

use super::{cluster_with, node_count, requests, serve, story};
use crate::support::fake_api::Reply;
use crate::support::objects::{self, merged, node};
use crate::support::{Bayplan, FakeApi, eventually, eventually_eq};

/// Ends the watches in such a way that they cannot be resumed, after changes that they did not see.
fn expire_watches(api: &FakeApi, unseen_changes: impl FnOnce()) {
    api.silence_watches();
    unseen_changes();
    api.compact();
    api.end_watches();
}

#[test]
fn a_watch_that_ends_is_resumed_without_a_list() {
    let api = cluster_with(&["a"]);
    let server = serve(api.kubeconfig());
    api.send_line("/api/v1/nodes", r#"{"type":"BOOKMARK","object":{"metadata":{"resourceVersion":"4"}}}"#);
    api.put(&objects::namespace("takes-version-4"));
    api.end_watches();
    api.put(&node("b", json!({})));

    eventually_eq("the new node", 2, || node_count(&server));
    assert_eq!(requests(&api, |request| request.is_list_of("nodes")).len(), 1);
    let watches = requests(&api, |request| request.is_watch() && request.is_for("nodes"));
    assert_eq!(watches.iter().map(|watch| &*watch.query["resourceVersion"]).collect::<Vec<_>>(), ["3", "4"]);
    assert_eq!(server.history("watch-gap"), [] as [Value; 0]);
}

#[test]
fn a_cluster_restored_from_a_backup_is_listed_again() {
    let api = cluster_with(&["a"]);
    let server = serve(api.kubeconfig());
    api.script(|_| Some(Reply::Refuse(500)));
    api.end_watches();
    server.wait_until_connected(false);
    let restored = r#"{"metadata": {"resourceVersion": "1"}, "items": []}"#;
    api.script(|request| {
        request.query.get("limit").is_some_and(|limit| limit == "1").then(|| Reply::Body(restored.into()))
    });
    server.wait_until_connected(true);
    assert_eq!(requests(&api, |request| request.is_list_of("nodes")).len(), 2);
}

#[test]
fn after_410_only_what_is_really_gone_is_deleted() {
    let api = cluster_with(&["stays", "goes"]);
    let server = serve(api.kubeconfig());
    let before = eventually("the first entry", || Some(story(&server, "Node/stays")).filter(|story| !story.is_empty()));

    expire_watches(&api, || {
        api.remove(&node("goes", json!({})));
        api.put(&node("comes-1", json!({})));
        api.put(&node("comes-2", json!({})));
    });
    eventually_eq("the removal to be recorded", 2, || story(&server, "Node/goes").len());
    assert_eq!(node_count(&server), 3);
    assert_eq!(story(&server, "Node/stays"), before);
}

#[test]
fn lists_are_paged_and_start_over_when_their_token_expires() {
    let api = cluster_with(&["a"]);
    for number in 0..1200 {
        api.put(&objects::pod("default", &format!("p{number}"), json!({"nodeName": "a"})));
    }
    let mut refusals = [Reply::Refuse(410)].into_iter();
    api.script(move |request| request.query.contains_key("continue").then(|| refusals.next())?);

    assert_eq!(serve(api.kubeconfig()).status()["podCount"], 1200);
    let pages = requests(&api, |request| request.is_list_of("pods"));
    let starts: Vec<_> = pages.iter().map(|page| page.query.get("continue").map_or("0", String::as_str)).collect();
    assert_eq!(starts, ["0", "500", "0", "500", "1000"]);
}

#[test]
fn a_list_that_breaks_off_deletes_nothing() {
    let api = cluster_with(&["a", "b"]);
    let server = serve(api.kubeconfig());
    let mut broken = [
        r#"{"metadata":{"resourceVersion":"9"},"items":[{"metadata":{"name":"a"}}"#,
        r#"<html>Sign in to continue</html>"#,
        r#"{"kind":"Status","metadata":{}}"#,
    ]
    .into_iter();
    api.script(move |request| {
        request.is_list_of("nodes").then(|| broken.next().map(|body| Reply::Body(body.into())))?
    });

    expire_watches(&api, || api.put(&node("c", json!({}))));
    eventually("the new node", || (!story(&server, "Node/c").is_empty()).then_some(()));
    assert_eq!((node_count(&server), story(&server, "Node/a").len(), story(&server, "Node/b").len()), (3, 1, 1));
}

#[test]
fn it_waits_as_long_as_429_asks() {
    for command in ["serve", "check"] {
        let api = cluster_with(&["a"]);
        let mut refusals = [Reply::Throttle(3)].into_iter();
        api.script(move |request| request.is_list_of("nodes").then(|| refusals.next())?);
        match command {
            "serve" => assert_eq!(node_count(&serve(api.kubeconfig())), 1),
            _ => drop(Bayplan::new().run(&["check", "--kubeconfig", api.kubeconfig()]).success()),
        }
        let lists = requests(&api, |request| request.is_list_of("nodes"));
        assert!(lists[1].time - lists[0].time >= Duration::from_secs(3));
    }
}

#[test]
fn an_undecodable_object_is_a_hole_until_it_is_fixed() {
    let api = cluster_with(&["a"]);
    let deployment = |name, selector| objects::deployment("default", name, json!({"nodeSelector": selector}));
    api.put(&deployment("broken", json!(["not", "a", "map"])));
    api.put(&deployment("sound", json!({"disk": "ssd"})));
    let server = serve(api.kubeconfig());
    assert_eq!(server.alarms(), ["no-matching-node Deployment/default/sound"]);
    assert_eq!(server.not_checked(), ["Deployment"]);

    api.put(&deployment("broken", json!({})));
    eventually_eq("the hole to close", [] as [&str; 0], || server.not_checked());

    // On a watch it neither stops the stream nor deletes the last readable version.
    api.put(&merged(node("a", json!({})), json!({"spec": {"taints": 7}})));
    api.put(&node("b", json!({})));
    eventually_eq("the next node", 2, || node_count(&server));
    assert_eq!(server.not_checked(), ["Node"]);
}

#[test]
fn a_garbled_watch_loses_nothing() {
    let api = cluster_with(&["a"]);
    let server = serve(api.kubeconfig());
    api.send_line("/api/v1/nodes", r#"{"type":"ADDED","object":{"metad"#);
    api.put(&node("b", json!({})));
    eventually_eq("the next node", 2, || node_count(&server));
}

#[test]
fn a_custom_kind_that_fails_holds_up_nothing_else() {
    let api = cluster_with(&["a"]);
    api.put(&objects::cc_runtime("kata", json!({"absent": "label"})));
    api.script(|request| request.is_for("ccruntimes").then_some(Reply::Refuse(500)));
    let server = serve(api.kubeconfig());
    assert_eq!((server.not_checked(), &server.status()["connected"]), (vec!["CcRuntime".to_owned()], &json!(true)));
    let checked = Bayplan::new().run(&["check", "--kubeconfig", api.kubeconfig(), "-o", "json"]).success().json();
    assert_eq!(checked["notChecked"], json!(["CcRuntime"]));

    api.script(|_| None);
    eventually_eq("its finding", ["no-matching-node CcRuntime/kata"], || server.alarms());
    eventually_eq("the hole to close", [] as [&str; 0], || server.not_checked());
}

#[test]
fn another_cluster_at_the_same_address_is_never_mixed_in() {
    let api = cluster_with(&["ours"]);
    let server = serve(api.kubeconfig());
    api.script(|_| Some(Reply::Refuse(503)));
    api.replace_cluster();
    api.put(&node("theirs-1", json!({})));
    api.put(&node("theirs-2", json!({})));
    api.script(|_| None);

    eventually("the reason to be logged", || server.process.log().contains("another cluster").then_some(()));
    assert_eq!((node_count(&server), &server.status()["connected"]), (1, &json!(false)));
    assert_eq!((story(&server, "Node/ours").len(), story(&server, "Node/theirs-1").len()), (1, 0));
}

#[test]
fn an_adapter_added_to_the_settings_is_watched_without_a_restart() {
    let (user, api) = (Bayplan::new(), cluster_with(&["a"]));
    let metadata = json!({"namespace": "default", "name": "jobs"});
    api.put(&json!({"apiVersion": "example.com/v2", "kind": "Queue", "metadata": metadata, "spec": {"at": {"disk": "ssd"}}}));
    let server =
        user.start(&["serve", "--kubeconfig", api.kubeconfig(), "--config", &user.write("settings.yaml", "{}")]);

    user.write(
        "settings.yaml",
        "operands: {adapters: [{group: example.com, kind: Queue, placements: [{nodeSelector: spec.at}]}]}",
    );
    eventually_eq("its finding", ["no-matching-node Queue.example.com/default/jobs"], || server.alarms());
    user.write("settings.yaml", "{}");
    eventually_eq("the kind to be dropped", 0, || server.items("/api/v1/operands").len());
    assert_eq!(requests(&api, |request| request.is_list_of("nodes")).len(), 1);
    assert_eq!(server.history("watch-gap"), [] as [Value; 0]);
}

#[test]
fn config_maps_are_read_by_name_and_secrets_never() {
    let api = cluster_with(&["a"]);
    let _server = serve(api.kubeconfig());
    let config_maps = requests(&api, |request| request.is_for("configmaps"));
    assert!(!config_maps.is_empty());
    assert!(config_maps.iter().all(|request| request.query["fieldSelector"].starts_with("metadata.name=")));
    assert!(api.requests().iter().all(|request| request.method == "GET" && !request.path.contains("secrets")));
}
