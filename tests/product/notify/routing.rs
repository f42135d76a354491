//! Whether a problem reaches the people whom it concerns: by namespace, and through Alertmanager's routes.

use serde_json::{Value, json};

use super::receivers::{Alertmanager, Inbox};
use super::scene::Scene;
use crate::support::objects::{deployment, namespace};
use crate::support::{elements, eventually, eventually_eq, free_port, text};

/// All have one cause.
fn web_in(scene: &Scene, name: &str) -> Value {
    let web = deployment(name, "web", json!({"nodeSelector": {"disk": "ssd"}}));
    scene.api.put(&namespace(name));
    scene.api.put(&web);
    web
}

#[test]
fn chat_and_webhooks_hear_again_when_a_cause_reaches_another_namespace() {
    let (scene, chat) = (Scene::new(), Inbox::start());
    scene.configure(&[scene.inbox.as_webhook(&scene.bayplan), chat.as_slack(&scene.bayplan)]);
    let server = scene.serve();
    web_in(&scene, "dev");
    eventually_eq("dev", ["opened Deployment/dev/web"], || scene.heard());
    eventually("the chat", || chat.taken().pop());
    eventually_eq("no queue", 0, || server.json("/api/v1/status")["receivers"][1]["waiting"].clone());
    server.stop();

    let _server = scene.serve();
    web_in(&scene, "prod");
    eventually_eq("prod", ["opened Deployment/dev/web", "opened Deployment/prod/web"], || scene.heard());
    assert_eq!(scene.inbox.taken()[1]["newNamespaces"], json!(["prod"]));
    let message = eventually("the chat again", || chat.taken().into_iter().nth(1));
    assert!(message.to_string().contains("It has now reached the namespace prod."), "{message}");
}

/// The route in the docs, with its receivers pointed at inboxes.
fn documented_routes(shop: &Inbox, platform: &Inbox) -> String {
    let docs = include_str!("../../../docs/reference/notifications.md");
    let block = docs.split("```").find(|block| block.contains("# alertmanager.yml")).unwrap();
    let config = block.trim_start_matches("yaml").replace("group_wait: 30s", "group_wait: 0s");
    config
        .replace("https://pager.example.com/shop", &shop.url)
        .replace("https://pager.example.com/platform", &platform.url)
}

#[test]
#[ignore = "needs alertmanager; run scripts/test"]
fn alerts_pass_the_usual_routes_of_an_alertmanager_with_a_null_root() {
    let (scene, shop, platform) = (Scene::new(), Inbox::start(), Inbox::start());
    let pager = Alertmanager::start_with(free_port(), &documented_routes(&shop, &platform));
    let mut receiver = json!({"name": "pager", "alertmanager": {"urls": [pager.url]}, "after": "0s"});
    scene.configure(&[receiver.clone()]);
    let _server = scene.serve();
    let [in_shop, _] = ["shop", "bank"].map(|name| web_in(&scene, name));
    for (inbox, namespace) in [(&shop, "shop"), (&platform, "bank")] {
        let page = eventually("a page", || inbox.taken().pop());
        let [alert] = elements(&page["alerts"]) else { panic!("{page}") };
        assert_eq!([&alert["labels"]["namespace"], &alert["labels"]["severity"]], [namespace, "critical"]);
        assert_eq!(alert["annotations"]["subjects"], format!("Deployment/{namespace}/web"));
    }

    scene.api.remove(&in_shop);
    receiver["labels"] = json!({"team": "ops", "namespace": "monitoring"});
    scene.configure(&[receiver]);
    let labels = |alert: &Value| format!("{} {}", text(&alert["labels"]["namespace"]), alert["labels"]["team"]);
    eventually_eq("one relabelled alert", [r#"bank "ops""#], || pager.firing().iter().map(labels).collect::<Vec<_>>());
}
