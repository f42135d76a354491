//! The settings file is followed while the server runs.

use serde_json::json;

use super::{WEB, cluster, nth, serve};
use crate::support::{Bayplan, eventually, eventually_eq, objects, text};

#[test]
fn an_edit_takes_effect_and_a_bad_one_keeps_the_old_settings() {
    let (user, api) = (Bayplan::new(), cluster());
    let file = user.write("settings.yaml", "");
    let server = serve(&user, &api, &["--config", &file]);

    user.write("settings.yaml", "policies: [{name: shop, namespaces: [shop], nodeSelector: {nodepool: slow}}]");
    let broken = [format!("off-policy {WEB}")];
    eventually_eq("the policy to be broken", broken.clone(), || server.alarms());
    assert_eq!(nth(&server, "settings-changed", 0)["changes"][0]["field"], "policy shop");
    assert_eq!(nth(&server, "verdict-changed", 0)["changes"][0]["after"], "outside");

    user.write("settings.yaml", "\npolices: []");
    let error = eventually("the fault", || server.status()["settingsError"].as_str().map(str::to_owned));
    assert!(error.contains("polices") && error.contains("line 2"), "{error}");
    std::fs::remove_file(&file).unwrap();
    eventually("the file to be missed", || {
        (!text(&server.status()["settingsError"]).contains("polices")).then_some(())
    });
    assert_eq!(server.alarms(), broken);

    user.write("settings.yaml", "policies: []");
    assert!(text(&nth(&server, "finding-resolved", 0)["summary"]).contains("policies in the settings changed"));
    assert!(server.status()["settingsError"].is_null());
}

#[test]
fn a_new_adapter_has_saved_files_read_again() {
    let user = Bayplan::new();
    let queue = json!({"apiVersion": "example.com/v1", "kind": "Queue", "metadata": {"namespace": "shop", "name": "q"},
        "spec": {"nodeSelector": {"disk": "ssd"}}});
    let saved = user.write("cluster.json", objects::list(&[objects::node("w1", json!({"disk": "hdd"})), queue]));
    let server = user.start(&["serve", "--from", &saved, "--config", &user.write("settings.yaml", "")]);
    assert!(server.alarms().is_empty());

    let adapter = "{group: example.com, kind: Queue, placements: [{nodeSelector: spec.nodeSelector}]}";
    user.write("settings.yaml", format!("operands: {{adapters: [{adapter}]}}"));
    eventually_eq("the new kind to be judged", ["no-matching-node Queue.example.com/shop/q"], || server.alarms());
}
