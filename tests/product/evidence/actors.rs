//! Audit events that come early, late or broken, and where their actors show.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{AuditPort, TOKEN};
use crate::history::owners::owned_by;
use crate::history::{cluster, nth, record, serve, w1};
use crate::notify::Inbox;
use crate::notify::scene::Scene;
use crate::support::objects::{merged, node, pod};
use crate::support::{Bayplan, eventually, eventually_eq, text};

/// A patch of `w1`, as level `Metadata` tells of it.
fn patch(user: &str, time: &str) -> Value {
    json!({
        "auditID": format!("by-{user}"), "stage": "ResponseComplete", "stageTimestamp": time, "verb": "patch",
        "user": {"username": user}, "objectRef": {"resource": "nodes", "name": "w1"}, "responseStatus": {"code": 200},
        "requestObject": {"metadata": {"annotations": {"note": "hunter2"}}},
    })
}

#[test]
fn an_actor_shows_everywhere_until_a_second_candidate_comes() {
    let (user, api, inbox) = (Bayplan::new(), cluster(), Inbox::start());
    let mut receiver = inbox.as_webhook(&user);
    receiver["webhook"]["checkpoints"] = json!(true);
    let settings = user.write("settings.yaml", json!({"notify": [receiver]}).to_string());
    let port = AuditPort::new(&user);
    let server = serve(&user, &api, &[&port.flags()[..], &["--db", "record.db", "--config", &settings]].concat());
    assert!(server.get("/history").body.contains("No audit events were received"));

    let (now, name) = (Timestamp::now().to_string(), "=<b>alice");
    let mut secret = patch("mallory", &now);
    secret["objectRef"] = json!({"resource": "secrets", "namespace": "shop", "name": "hunter2"});
    port.post(&[patch(name, &now), secret, patch("last-month", "2020-01-01T00:00:00Z")]);
    api.put(&w1("hdd"));
    let actor = json!({"user": name, "actingAs": null, "auditID": format!("by-{name}"), "match": "likely"});
    assert_eq!([&nth(&server, "finding-opened", 0)["actor"], &nth(&server, "node-changed", 0)["actor"]], [&actor; 2]);
    assert_eq!(eventually("the notification", || inbox.taken().pop())["change"]["actor"], actor);
    for page in ["/history?actor=%3D%3Cb%3Ealice", "/", "/workloads/Deployment/shop/web"] {
        let words = || server.html(page).root_element().text().collect::<String>();
        eventually(page, || words().contains("made by =<b>alice (a likely match)").then_some(()));
    }
    assert!(server.get("/history").body.contains("Audit events were received from"));
    assert!(server.get("/api/v1/history?format=csv").body.contains(",'=<b>alice,,likely,by-=<b>alice\r\n"));
    assert!(server.get("/api/v1/history?format=jsonl").body.contains(r#""match":"likely""#));
    let hers = || server.items("/api/v1/history?actor=%3D%3Cb%3Ealice");
    assert_eq!((hers().len(), server.items("/api/v1/history?actor=bob").len()), (2, 0));

    let mut expected = record(&server);
    port.post(&[patch(name, &now)]);
    assert_eq!(record(&server), expected);
    port.post(&[patch("bob", &now)]);
    expected.iter_mut().for_each(|entry| entry["actor"] = Value::Null);
    assert_eq!((record(&server), hers().len()), (expected, 0));

    let sent = eventually("a checkpoint", || inbox.checkpoints().pop());
    server.stop();
    user.run(&["verify", "--db", "record.db", "--checkpoint", &user.write("sent", sent)]).success();
    let stored = String::from_utf8_lossy(&std::fs::read(user.path("record.db")).unwrap()).into_owned();
    assert!(stored.contains("by-bob") && !stored.contains("mallory") && !stored.contains("\"hunter2"));
}

#[test]
fn a_resolution_names_the_edit_and_its_actor_although_the_old_pod_outlasts_the_edit() {
    let (scene, selecting) = (Scene::new(), |key: &str| json!({"nodeSelector": {key: "wanted"}}));
    let port = AuditPort::new(&scene.bayplan);
    scene.api.put(&node("w1", json!({"disk": "wanted"})));
    let server = scene.bayplan.start(&[&scene.arguments()[..], &port.flags()].concat());
    let old_pod = owned_by(&scene.strand(&server, "web", "disc"), pod("shop", "web-1", selecting("disc")));
    let status = json!({"phase": "Pending", "conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]});
    scene.api.put(&merged(
        old_pod.clone(),
        json!({"metadata": {"creationTimestamp": "2020-01-01T00:00:00Z"}, "status": status}),
    ));
    eventually_eq("the pod", json!(1), || server.items("/api/v1/workloads")[0]["unboundPodCount"].clone());

    let mut edit = patch("alice", &Timestamp::now().to_string());
    edit["objectRef"] = json!({"apiGroup": "apps", "resource": "deployments", "namespace": "shop", "name": "web"});
    port.post(&[edit]);
    scene.api.put(&Scene::stranded("web", "disk"));
    assert_eq!(nth(&server, "constraints-changed", 0)["actor"]["user"], "alice");
    assert_eq!(server.items("/api/v1/history?type=finding-resolved").len(), 0);
    scene.api.remove(&old_pod);
    let resolved = eventually("the resolution", || scene.inbox.taken().into_iter().find(|it| it["type"] == "resolved"));
    assert!(text(&resolved["change"]["summary"]).contains("nodeSelector disk"), "{resolved:#}");
    assert_eq!(resolved["change"]["actor"]["user"], "alice");
}

#[test]
fn the_receiver_takes_only_events_that_come_with_its_token() {
    let (user, api) = (Bayplan::new(), cluster());
    let port = AuditPort::new(&user);
    let server = serve(&user, &api, &port.flags());
    let event = patch("alice", &Timestamp::now().to_string()).to_string();
    for (token, body, status) in
        [("", &*event, 401), ("wrong", &event, 401), (TOKEN, "{\"items\": [", 400), (TOKEN, "{}", 400)]
    {
        assert_eq!(port.send(token, body).status, status, "{token} {body}");
    }
    let authorization = format!("Bearer {TOKEN}");
    let headers = [("authorization", &*authorization), ("content-length", "999999999"), ("expect", "100-continue")];
    let client = crate::support::Http::trusting(&port.certificates.authority);
    assert_eq!(client.send("POST", &port.url, &headers, &event).status, 413);
    assert_eq!(server.status()["audited"], json!([]));

    user.write("token", "another");
    assert_eq!([TOKEN, "another"].map(|token| port.send(token, &event).status), [401, 200]);
    user.write("token", "\n");
    let refused =
        user.run(&[&["serve", "--kubeconfig", api.kubeconfig(), "--listen=127.0.0.1:0"], &port.flags()[..]].concat());
    assert!(refused.expect_code(2).stderr.contains("must hold one token"));
}

#[test]
fn an_export_that_is_dropped_in_later_is_joined_and_a_bad_one_is_named() {
    let (user, api) = (Bayplan::new(), cluster());
    let server = serve(&user, &api, &[]);
    api.put(&w1("hdd"));
    let time = text(&nth(&server, "node-changed", 0)["time"]).to_owned();
    server.stop();

    user.write("exports/table.csv", "time,user\n".repeat(200));
    let server = serve(&user, &api, &["--audit-log", "exports"]);
    user.write("exports/2027/000000", format!("{time} {}\n", patch("alice", &time)));
    eventually_eq("the actor", json!("alice"), || nth(&server, "node-changed", 0)["actor"]["user"].clone());
    eventually("the warning", || server.get("/").body.contains("table.csv: it holds no audit events").then_some(()));
}
