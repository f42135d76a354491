//! The record, as an auditor meets it: what it says of each change, of each moment, and of the time that it missed.

pub mod owners;
mod pages;
mod random;
mod settings;

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::support::fake_api::Reply;
use crate::support::{Bayplan, FakeApi, Server, eventually, eventually_eq, objects, text};

pub const WEB: &str = "Deployment/shop/web";

/// Node `w1`, with the label `disk` as `kubectl label` writes it.
pub fn w1(disk: &str) -> Value {
    let fields = json!({"f:metadata": {"f:labels": {"f:disk": {}}}});
    let written = json!({"metadata": {"managedFields": [{"manager": "kubectl-label", "fieldsV1": fields}]}});
    objects::merged(objects::node("w1", json!({"disk": disk, "nodepool": "fast"})), written)
}

fn web() -> Value {
    objects::deployment("shop", "web", json!({"nodeSelector": {"disk": "ssd"}}))
}

/// Two nodes in two pools, a Deployment that needs `w1`, and a pod on `w2`.
pub fn cluster() -> FakeApi {
    let api = FakeApi::start();
    let pod = objects::pod("default", "solo", json!({"nodeName": "w2"}));
    for object in [w1("ssd"), objects::node("w2", json!({"nodepool": "slow"})), objects::namespace("shop"), web(), pod]
    {
        api.put(&object);
    }
    api
}

pub fn serve(user: &Bayplan, api: &FakeApi, more: &[&str]) -> Server {
    let server = user.start(&[&["serve", "--kubeconfig", api.kubeconfig()], more].concat());
    eventually("the first record", || (!server.status()["recordBegins"].is_null()).then_some(()));
    server
}

/// Oldest first.
pub fn record(server: &Server) -> Vec<Value> {
    server.items("/api/v1/history").into_iter().rev().collect()
}

#[track_caller]
pub fn nth(server: &Server, of_type: &str, number: usize) -> Value {
    eventually(of_type, || server.history(of_type).into_iter().nth(number))
}

fn types(entries: &[Value]) -> Vec<&str> {
    entries.iter().map(|entry| text(&entry["type"])).collect()
}

#[test]
fn a_finding_is_linked_to_the_change_behind_it_and_heartbeats_write_nothing() {
    let api = cluster();
    let server = serve(&Bayplan::new(), &api, &[]);
    assert_eq!(types(&record(&server)), ["first-seen"; 4]);
    for beat in 0..20 {
        let conditions =
            json!([{"type": "Ready", "status": "True", "lastHeartbeatTime": format!("2030-01-01T00:00:{beat:02}Z")}]);
        api.put(&objects::merged(w1("ssd"), json!({"status": {"conditions": conditions}})));
    }
    api.put(&w1("hdd"));

    let opened = nth(&server, "finding-opened", 0);
    assert!(
        text(&opened["summary"]).ends_with(r#"label disk went from "ssd" to "hdd" on w1, written by kubectl-label."#)
    );
    let entries = record(&server).split_off(4);
    assert_eq!(types(&entries), ["node-changed", "finding-opened"]);
    assert_eq!(
        entries[0]["changes"],
        json!([{"field": "label disk", "before": "ssd", "after": "hdd", "manager": "kubectl-label"}])
    );
    assert_eq!((&entries[0]["manager"], &opened["trigger"]["subject"]), (&json!("kubectl-label"), &json!("Node/w1")));
    assert_eq!(types(&server.items("/api/v1/history?pool=fast&namespace=shop")), ["finding-opened", "first-seen"]);
}

#[test]
fn a_past_moment_has_what_was_deleted_since() {
    let api = cluster();
    let server = serve(&Bayplan::new(), &api, &[]);
    api.put(&w1("hdd"));
    let then = text(&nth(&server, "finding-opened", 0)["time"]).to_owned();
    eventually_eq("the finding", 1, || server.alarms().len());
    let lists = ["findings", "workloads", "pools"];
    let served = lists.map(|list| server.items(&format!("/api/v1/{list}")));

    api.remove(&web());
    api.remove(&w1("hdd"));
    nth(&server, "workload-removed", 0);
    nth(&server, "node-changed", 1);
    assert_eq!(lists.map(|list| server.items(&format!("/api/v1/{list}?at={then}"))), served);
    let differences = server.items(&format!("/api/v1/compare?from={then}&to={}", Timestamp::now()));
    assert_eq!(types(&differences), ["node-changed", "workload-removed", "finding-resolved"]);
}

#[test]
fn a_restart_neither_loses_nor_repeats_and_says_what_it_missed() {
    let (user, api) = (Bayplan::new(), cluster());
    api.put(&w1("hdd"));
    let server = serve(&user, &api, &[]);
    let (first, findings) = (record(&server), server.items("/api/v1/findings"));
    server.stop();
    let missed = Timestamp::now();

    let server = serve(&user, &api, &[]);
    let gap = nth(&server, "watch-gap", 0);
    assert_eq!(record(&server), [first.clone(), vec![gap]].concat());
    assert_eq!(server.items("/api/v1/findings"), findings);
    let says_gap = |at| server.json(&format!("/api/v1/pools?at={at}")).to_string().contains("gap");
    assert!(says_gap(missed + jiff::SignedDuration::from_millis(1)));
    assert!(!says_gap(text(&first[0]["time"]).parse().unwrap()));
    server.stop();

    api.put(&w1("ssd"));
    let server = serve(&user, &api, &[]);
    let resolved = nth(&server, "finding-resolved", 0);
    assert_eq!(types(&record(&server)[first.len()..]), ["watch-gap", "watch-gap", "node-changed", "finding-resolved"]);
    assert_eq!(resolved["dating"], "after-gap");
    assert!(text(&resolved["summary"]).contains("noticed"));
}

/// Pods whose workload cannot be told from the name of their ReplicaSet or Job.
fn owned_through_others() -> Vec<Value> {
    let template = json!({"template": {"spec": {"containers": [{"name": "main"}]}}});
    let object = |api_version, kind, name: &str| {
        let spec = if kind == "CronJob" { json!({"jobTemplate": {"spec": template}}) } else { template.clone() };
        let metadata = json!({"namespace": "shop", "name": name, "uid": name});
        json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec})
    };
    let owned = |owner: &Value, object| {
        let reference =
            json!({"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": owner["metadata"]["name"]});
        objects::merged(object, json!({"metadata": {"ownerReferences": [reference]}}))
    };
    let [backup, report] = ["backup", "report"].map(|name| object("batch/v1", "CronJob", name));
    let runs = [
        owned(&object("argoproj.io/v1alpha1", "Rollout", "cart"), object("apps/v1", "ReplicaSet", "cart-5d8f")),
        owned(&report, object("batch/v1", "Job", "by-hand")),
        object("batch/v1", "Job", "backup-once"),
    ];
    let pod = |run: &Value| owned(run, objects::pod("shop", text(&run["metadata"]["name"]), json!({"nodeName": "w2"})));
    runs.iter().map(pod).chain(runs.clone()).chain([backup, report]).collect()
}

#[test]
fn a_kind_that_is_forbidden_at_a_restart_has_not_been_deleted() {
    for plural in ["deployments", "pods", "nodes", "replicasets", "jobs"] {
        let (user, api) = (Bayplan::new(), cluster());
        api.put(&w1("hdd"));
        owned_through_others().iter().for_each(|object| api.put(object));
        let server = serve(&user, &api, &[]);
        let known = record(&server).len();
        server.stop();

        api.script(move |request| request.is_for(plural).then_some(Reply::Refuse(403)));
        let server = user.spawn(user.command(&["serve", "--kubeconfig", api.kubeconfig()]));
        eventually("the refusal to be noticed", || {
            let status = server.status();
            (status["ready"] == true || !status["disconnectCause"].is_null()).then_some(())
        });
        server.stop();

        api.script(|_| None);
        let server = serve(&user, &api, &[]);
        eventually("the last gap to end", || {
            (!server.json(&format!("/api/v1/pools?at={}", Timestamp::now())).to_string().contains("gap")).then_some(())
        });
        let entries = record(&server).split_off(known);
        assert!(
            types(&entries).iter().all(|kind| ["watch-gap", "visibility-changed"].contains(kind)),
            "{plural}: {entries:#?}"
        );
    }
}

#[test]
fn exports_have_every_entry_and_the_gaps_and_no_formula() {
    let (user, api) = (Bayplan::new(), cluster());
    for number in 0..600 {
        api.put(&objects::node(&format!("n{number}"), json!({})));
    }
    serve(&user, &api, &[]).stop();
    let mut hostile = w1("hdd");
    hostile["metadata"]["managedFields"][0]["manager"] = json!("=cmd|'/c calc',\"x\"\n@b");
    api.put(&hostile);
    let server = serve(&user, &api, &[]);
    nth(&server, "finding-opened", 0);
    let entries = server.items("/api/v1/history");

    let lines = |query: &str| -> Vec<Value> {
        let body = server.get(&format!("/api/v1/history?format=jsonl{query}")).success().body;
        body.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    };
    assert_eq!(lines(""), entries);
    assert_eq!(types(&lines(&format!("&subject={WEB}"))), ["finding-opened", "watch-gap", "first-seen"]);

    let download = server.get("/api/v1/history?format=csv").success();
    assert!(download.header("content-type").starts_with("text/csv"));
    let mut reader = csv::Reader::from_reader(download.body.as_bytes());
    assert_eq!(
        reader.headers().unwrap().iter().take(5).collect::<Vec<_>>(),
        ["time", "type", "subject", "summary", "manager"]
    );
    let rows: Vec<_> = reader.records().map(Result::unwrap).collect();
    assert_eq!(rows.iter().map(|row| &row[1]).collect::<Vec<_>>(), types(&entries));
    assert!(rows[1][4].starts_with("'=cmd"));
    assert!(rows.iter().flatten().all(|cell| !cell.starts_with(['=', '+', '-', '@', '\t', '\r'])));
}

#[test]
fn fixes_name_the_context_that_is_served() {
    let api = cluster();
    api.put(&w1("SSD"));
    let findings = serve(&Bayplan::new(), &api, &["--context", "test"]).items("/api/v1/findings");
    assert!(text(&findings[0]["fixes"][0]["command"]).starts_with("kubectl --context test "), "{findings:?}");
}
