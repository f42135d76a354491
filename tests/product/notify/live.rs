//! A broken label on a real control plane, all the way to a real Alertmanager and a chat.

use serde_json::{Value, json};

use super::receivers::{Alertmanager, Inbox};
use super::write_settings;
use crate::support::objects::{deployment, namespace, node};
use crate::support::{Bayplan, ControlPlane, Kubelets, eventually, eventually_eq, free_port, text};

fn codes(pager: &Alertmanager) -> Vec<String> {
    let mut codes: Vec<_> = pager.firing().iter().map(|alert| text(&alert["labels"]["code"]).to_owned()).collect();
    codes.sort();
    codes
}

fn titles(chat: &Inbox) -> Vec<String> {
    chat.taken().iter().map(|body| text(&body["blocks"][0]["text"]["text"]).to_owned()).collect()
}

#[test]
#[ignore = "needs a control plane and alertmanager; run scripts/test"]
fn a_label_that_breaks_thirty_workloads_is_one_alert_and_one_message_through_a_crash_and_an_outage() {
    let mut plane = ControlPlane::start_full();
    let _kubelets = Kubelets::start(&plane.api);
    plane.api.create(&node("w1", json!({"disk": "ssd"})));
    plane.api.create(&namespace("shop"));
    for number in 0..30 {
        plane.api.create(&deployment("shop", &format!("web-{number}"), json!({"nodeSelector": {"disk": "ssd"}})));
    }
    let (bayplan, chat, port) = (Bayplan::new(), Inbox::start(), free_port());
    let pager = Alertmanager::start_on(port);
    let mut receivers = [json!({"name": "pager", "alertmanager": {"urls": [pager.url]}}), chat.as_slack(&bayplan)];
    receivers.iter_mut().for_each(|receiver| receiver["after"] = json!("1s"));
    let (settings, kubeconfig) = (write_settings(&bayplan, &receivers), plane.kubeconfig().to_owned());
    let serve = ["serve", "--kubeconfig", &kubeconfig, "--config", &settings, "--external-url=https://plan.example"];
    let server = bayplan.start(&serve);
    eventually_eq("the pods", 30, || server.json("/api/v1/pools")["items"][0]["podCount"].clone());

    plane.api.label_node("w1", json!({"disk": "SSD"}));
    let opened = "Error: no-matching-node on 30 workloads";
    eventually_eq("the message", [opened], || titles(&chat));
    eventually_eq("the alert", ["no-matching-node"], || codes(&pager));
    let (alert, message) = (pager.firing().remove(0), chat.taken().remove(0).to_string());
    let finding: Value = server.items("/api/v1/findings?severity=error").remove(0);
    assert_eq!(alert["labels"]["cause"], finding["cause"]);
    assert_eq!([&alert["labels"]["severity"], &alert["labels"]["namespace"]], ["critical", "shop"]);
    let link = format!("https://plan.example/findings?cause={}", text(&finding["cause"]));
    assert_eq!(alert["generatorURL"], link);
    let change = r#"label disk went from "ssd" to "SSD" on w1, written by test-suite"#;
    assert_eq!(alert["annotations"]["change"], change);
    for part in ["summary", "change", "fix", "command"].map(|name| alert["annotations"][name].to_string()) {
        assert!(part.len() > "null".len() && message.contains(part.trim_matches('"')), "{part} is not in {message}");
    }
    assert!(message.contains(&link));

    plane.api.label_node("w1", json!({"disk": "ssd"}));
    let resolved = "Resolved: no-matching-node on 30 workloads";
    eventually_eq("the second message", [opened, resolved], || titles(&chat));
    eventually_eq("the alert to end", 0, || pager.firing().len());

    // Again, with both receivers down and Bayplan killed.
    drop(pager);
    chat.answer(|_| 503);
    plane.api.label_node("w1", json!({"disk": "SSD"}));
    eventually("a refused message", || chat.posts().iter().any(|post| post.answer == 503).then_some(()));
    drop(server);
    chat.answer(|_| 200);
    let (pager, _server) = (Alertmanager::start_on(port), bayplan.start(&serve));
    eventually_eq("the message that waited", [opened, resolved, opened], || titles(&chat));
    eventually_eq("the alert that waited", ["no-matching-node"], || codes(&pager));

    plane.stop_api_server();
    eventually_eq("word of it", [opened, resolved, opened, "Bayplan cannot read the cluster"], || titles(&chat));
    eventually_eq("both alerts", ["blind", "no-matching-node"], || codes(&pager));
}
