//! Receivers that fail, and what Bayplan does about it.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::{Value, json};

use super::receivers::{Alertmanager, Inbox, KEY, TOKEN};
use super::scene::Scene;
use crate::support::fake_api::Reply;
use crate::support::{eventually, eventually_eq, free_port, text};

#[test]
fn a_kill_with_the_receiver_down_loses_nothing_and_a_repeat_has_the_same_id() {
    let scene = Scene::new();
    scene.inbox.answer(|_| 503);
    let server = scene.serve();
    let [a, _] = ["a", "b"].map(|name| scene.strand(&server, name, name));
    scene.api.remove(&a);
    eventually_eq("the queue", 3, || server.json("/api/v1/status")["receivers"][0]["waiting"].clone());
    eventually("the overview to say so", || server.get("/").body.contains("answered 503").then_some(()));
    assert!(server.get("/metrics").body.contains("bayplan_receiver_up{receiver=\"tickets\"} 0"));
    let pages = ["/", "/history", "/metrics", "/api/v1/status", "/api/v1/history"].map(|path| server.get(path).body);
    assert!(!pages.concat().contains(TOKEN) && !server.process.log().contains(TOKEN));
    drop(server);

    scene.inbox.answer(|_| 200);
    let server = scene.serve();
    eventually_eq("every message", ["opened a", "opened b", "resolved a"], || scene.heard());
    let posts = scene.inbox.posts();
    let taken = posts.iter().find(|post| post.answer == 200).unwrap();
    assert_eq!(
        (taken.header("webhook-id"), &taken.body["cause"]),
        (posts[0].header("webhook-id"), &posts[0].body["cause"])
    );
    assert!(posts.iter().all(|post| post.is_signed_with(KEY)));
    eventually_eq("an empty queue", 0, || server.json("/api/v1/status")["receivers"][0]["waiting"].clone());
    assert!(server.get("/metrics").body.contains("bayplan_receiver_up{receiver=\"tickets\"} 1"));
    assert_eq!(server.items("/api/v1/history?type=settings-changed").len(), 1);
    server.stop();
    let record = std::fs::read(scene.bayplan.path("record.db")).unwrap();
    assert!(!String::from_utf8_lossy(&record).contains(TOKEN));

    // What was delivered is not sent again.
    scene.strand(&scene.serve(), "c", "c");
    let _server = scene.serve();
    eventually("the next", || scene.heard().contains(&"opened c".to_owned()).then_some(()));
    assert_eq!(scene.heard()[..4], ["opened a", "opened b", "resolved a", "opened c"]);
}

#[test]
fn retry_after_is_obeyed() {
    let (scene, mut answers) = (Scene::new(), [429].into_iter());
    scene.inbox.answer(move |_| answers.next().unwrap_or(200));
    let server = scene.serve();
    scene.strand(&server, "a", "a");
    scene.strand(&server, "b", "b");
    eventually_eq("both", ["opened a", "opened b"], || scene.heard());
    let posts = scene.inbox.posts();
    assert!(posts[1].time - posts[0].time >= Duration::from_secs(2));
}

/// Answers `status` when a cause opens on a workload whose name starts with `bad`.
fn refuse_bad(scene: &Scene, status: u16) {
    let is_bad =
        |body: &Value| text(&body["subjects"][0]).starts_with("Deployment/shop/bad") && body["type"] == "opened";
    scene.inbox.answer(move |body| if is_bad(body) { status } else { 200 });
}

#[test]
fn refused_messages_delay_no_other_and_are_retried() {
    let scene = Scene::new();
    scene.inbox.answer(|_| 503);
    let server = scene.serve();
    (0..9).for_each(|number| _ = scene.strand(&server, &format!("bad{number}"), &format!("key{number}")));
    scene.strand(&server, "good", "good");
    eventually_eq("the queue", 10, || server.json("/api/v1/status")["receivers"][0]["waiting"].clone());
    drop(server);
    // All are queued at the start, so no new message cuts a pause short. A backoff after each would outlast the wait.
    refuse_bad(&scene, 400);
    let _server = scene.serve();
    eventually_eq("the good message", ["opened good"], || scene.heard());
    scene.inbox.answer(|_| 200);
    eventually_eq("the refused messages", 10, || scene.heard().len());
}

#[test]
fn a_good_message_is_sent_behind_more_refused_ones_than_one_page_of_the_outbox() {
    let scene = Scene::new();
    // Alertmanager has no rate limit, so each step queues a message.
    scene.configure(&[json!({"name": "pager", "alertmanager": {"urls": [scene.inbox.url]}, "after": "0s"})]);
    scene.inbox.answer(|body| if body.to_string().contains("shop/bad") { 400 } else { 200 });
    let server = scene.serve();
    (0..105).for_each(|number| _ = scene.strand(&server, &format!("bad{number}"), &format!("key{number}")));
    eventually_eq("the queue", 105, || server.json("/api/v1/status")["receivers"][0]["waiting"].clone());
    scene.strand(&server, "good", "good");
    let is_taken = || scene.inbox.taken().iter().any(|body| body.to_string().contains("shop/good"));
    eventually("the good message", || is_taken().then_some(()));
}

#[test]
fn a_message_that_always_gets_a_500_does_not_block_the_queue() {
    let scene = Scene::new();
    refuse_bad(&scene, 500);
    let server = scene.serve();
    ["bad1", "bad2", "good"].into_iter().for_each(|name| _ = scene.strand(&server, name, name));
    eventually_eq("the good message", ["opened good"], || scene.heard());
}

#[test]
fn a_refused_message_is_given_up_visibly_when_a_later_one_replaces_it() {
    let scene = Scene::new();
    refuse_bad(&scene, 400);
    let server = scene.serve();
    scene.api.remove(&scene.strand(&server, "bad", "bad"));
    eventually_eq("the resolution", ["resolved bad"], || scene.heard());
    let receiver = || server.json("/api/v1/status")["receivers"][0].clone();
    eventually_eq("an empty queue", [0, 1], || ["waiting", "dropped"].map(|field| receiver()[field].clone()));
    assert!(server.get("/").body.contains("gave up 1 notification to tickets"));
    assert!(server.get("/metrics").body.contains("bayplan_notifications_dropped_total{receiver=\"tickets\"} 1"));
}

#[test]
fn only_a_webhook_that_asks_for_checkpoints_gets_them() {
    let (scene, archive) = (Scene::new(), Inbox::start());
    let asking = json!({"name": "archive", "webhook": {"url": archive.url, "checkpoints": true}});
    scene.configure(&[scene.inbox.as_webhook(&scene.bayplan), asking]);
    let server = scene.serve();
    eventually("a checkpoint", || archive.checkpoints().pop());
    scene.strand(&server, "a", "a");
    eventually_eq("a later message", ["opened a"], || scene.heard());
    assert_eq!(scene.inbox.checkpoints().len(), 0);
}

#[test]
fn a_receiver_that_is_gone_gets_nothing_until_its_url_changes() {
    let (scene, gone) = (Scene::new(), Inbox::start());
    gone.answer(|_| 410);
    scene.configure(&[json!({"name": "tickets", "webhook": {"url": gone.url}, "after": "0s"})]);
    let server = scene.serve();
    scene.strand(&server, "a", "a");
    let failures = || server.json("/api/v1/status")["receivers"][0]["failures"].as_u64();
    eventually("a second round", || failures().filter(|failures| *failures > 1));
    scene.configure(&[scene.inbox.as_webhook(&scene.bayplan)]);
    eventually_eq("the message", ["opened a"], || scene.heard());
    assert_eq!(gone.posts().len(), 1);
}

#[test]
fn five_hundred_causes_at_the_first_start_are_summaries_of_under_20_kb() {
    let scene = Scene::new();
    (0..500).for_each(|number| scene.api.put(&Scene::stranded(&format!("w{number}"), &format!("key{number}"))));
    let _server = scene.serve();
    let causes = |body: &Value| body["causes"].as_array().unwrap().len();
    eventually_eq("every cause", 500, || scene.inbox.taken().iter().map(causes).sum::<usize>());
    let posts = scene.inbox.posts();
    assert_eq!(posts.iter().map(|post| post.text.len()).find(|bytes| *bytes >= 20_000), None);
    assert!(text(&posts[0].body["summary"]).ends_with("causes were already open when notifications began."));
    let ids: BTreeSet<_> = posts.iter().map(|post| post.header("webhook-id")).collect();
    assert_eq!(ids.len(), posts.len());
}

#[test]
fn a_lost_connection_is_sent_from_the_start_and_its_return_after_a_restart() {
    let scene = Scene::new();
    scene.api.script(|_| Some(Reply::Refuse(503)));
    let server = scene.bayplan.spawn(scene.bayplan.command(&scene.arguments()));
    eventually_eq("word of it", ["blind "], || scene.heard());
    eventually_eq("an empty queue", 0, || server.json("/api/v1/status")["receivers"][0]["waiting"].clone());
    drop(server);
    scene.api.script(|_| None);
    let _server = scene.serve();
    eventually_eq("its end", ["blind ", "seeing "], || scene.heard());
}

#[test]
fn pods_that_cannot_be_listed_count_as_a_lost_connection() {
    let scene = Scene::new();
    scene.api.script(|request| request.is_for("pods").then_some(Reply::Refuse(403)));
    let _server = scene.serve();
    eventually_eq("word of it", ["blind "], || scene.heard());
    assert!(text(&scene.inbox.taken()[0]["summary"]).contains("pods cannot be listed"));
}

#[test]
#[ignore = "needs alertmanager; run scripts/test"]
fn a_replica_that_was_down_catches_up_and_an_alert_outlasts_bayplan() {
    let (scene, first, port) = (Scene::new(), Alertmanager::start(), free_port());
    let urls = [first.url.clone(), format!("http://127.0.0.1:{port}")];
    scene.configure(&[json!({"name": "pager", "alertmanager": {"urls": urls}, "after": "0s"})]);
    let server = scene.serve();
    scene.strand(&server, "a", "a");
    let failure = || server.json("/api/v1/status")["receivers"][0]["failure"].clone();
    eventually("the replica to be missed", || text(&failure()).contains(&urls[1]).then_some(()));
    assert_eq!(first.firing().len(), 1);

    let second = Alertmanager::start_on(port);
    let alert = eventually("the alert", || second.firing().pop());
    eventually_eq("all to be well", Value::Null, failure);
    let ends: jiff::Timestamp = text(&alert["endsAt"]).parse().unwrap();
    assert!(ends.duration_since(jiff::Timestamp::now()).as_hours() >= 23);
}
