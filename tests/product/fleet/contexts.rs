//! `serve` with several contexts: their names, their records, and what one's trouble costs the others.

use serde_json::json;

use super::{EKS, EKS_PATH, cluster_with_disk, connected, web, write_contexts};
use crate::notify::receivers::Inbox;
use crate::notify::write_settings;
use crate::pages::{assert_says, texts};
use crate::support::fake_api::Reply;
use crate::support::objects::{kubeconfig, node};
use crate::support::{Bayplan, eventually, eventually_eq, free_port, text};

#[test]
fn each_context_has_its_routes_its_record_its_metrics_and_its_commands() {
    let (user, production, staging) = (Bayplan::new(), cluster_with_disk("SSD"), cluster_with_disk("ssd"));
    [&production, &staging].iter().for_each(|api| api.put(&web()));
    write_contexts(&user, &[(EKS, production.kubeconfig()), ("staging", staging.kubeconfig())]);
    let server = user.start(&["serve", "--all-contexts", "--db=records", "--signing-key=key"]);
    eventually_eq("both", [EKS, "staging"], || connected(&server));

    let clusters = server.items("/api/v1/clusters");
    let counts = |place: usize| ["nodeCount", "errors"].map(|field| clusters[place][field].as_u64().unwrap());
    assert_eq!([counts(0), counts(1)], [[1, 1], [1, 0]]);
    let findings = server.items(&format!("{EKS_PATH}/api/v1/findings"));
    assert!(text(&findings[0]["fixes"][0]["command"]).contains(EKS), "{findings:?}");
    assert_eq!(server.items(&format!("/clusters/{EKS}/api/v1/findings")), findings);
    assert_eq!(server.items("/clusters/staging/api/v1/findings").len(), 0);
    assert_eq!(server.get("/clusters/other/api/v1/findings").status, 404);
    assert!(server.get("/api/v1/findings").body.contains("/clusters/NAME"));
    assert_eq!(server.get("/").header("location"), "/fleet");

    let metrics = server.get("/metrics").body;
    assert!(metrics.contains(&format!("bayplan_findings{{cluster=\"{EKS}\",code=\"no-matching-node\"")), "{metrics}");
    assert!(metrics.contains("bayplan_connected{cluster=\"staging\"} 1"));
    assert_eq!(metrics.matches("# TYPE bayplan_connected ").count(), 1);
    assert!(!server.get("/clusters/staging/metrics").body.contains(EKS));

    server.stop();
    user.run(&["verify", "--db=records/staging.db"]).success();
    let copy = user.start(&["serve", "--no-watch", "--db=records"]);
    eventually_eq("the copy", 200, || copy.get(&format!("{EKS_PATH}/readyz")).status);
    assert_eq!(copy.items(&format!("{EKS_PATH}/api/v1/findings")).len(), 1);
    assert_eq!(copy.get(&format!("{EKS_PATH}/api/v1/what-if?node=w1&action=drain")).status, 409);
}

#[test]
fn a_cluster_that_cannot_be_seen_costs_only_its_own_row_and_is_never_well() {
    let (user, well, hanging, forbidden) =
        (Bayplan::new(), cluster_with_disk("ssd"), cluster_with_disk("ssd"), cluster_with_disk("ssd"));
    hanging.script(|_| Some(Reply::Hang));
    forbidden.script(|_| Some(Reply::Refuse(403)));
    let file = |name, server: &str, credentials| {
        user.write(name, kubeconfig(json!({"server": server}), credentials).to_string())
    };
    let login = json!({"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": "sleep", "args": ["20"], "interactiveMode": "Never"}});
    write_contexts(
        &user,
        &[
            ("broken", &file("broken", "", json!({}))),
            ("forbidden", forbidden.kubeconfig()),
            ("gone", &file("gone", &format!("http://127.0.0.1:{}", free_port()), json!({}))),
            ("hanging", hanging.kubeconfig()),
            ("login", &file("login", &well.url, login)),
            ("well", well.kubeconfig()),
        ],
    );
    let server = user.start(&["serve", "--all-contexts"]);
    eventually_eq("one", ["well"], || connected(&server));
    well.put(&node("w2", json!({})));
    eventually_eq("the new node", 2, || server.items("/clusters/well/api/v1/nodes").len());

    let page = server.html("/fleet");
    assert_eq!(
        texts(&page, "#clusters tbody .badge"),
        ["unknown", "unknown", "unknown", "unknown", "unknown", "healthy"]
    );
    assert_says(&page, "h1", "5 clusters are disconnected");
    assert_says(&page, "#clusters td", "its cluster has no server");
    assert_eq!(server.items("/api/v1/clusters")[2]["errors"], json!(null));
    assert!(server.get("/metrics").body.contains("bayplan_connected{cluster=\"broken\"} 0"));
    assert_eq!(
        ["broken", "gone"].map(|name| server.get(&format!("/clusters/{name}/api/v1/findings")).status),
        [503; 2]
    );
    server.stop();
}

#[test]
fn two_names_for_one_cluster_are_counted_and_notified_once() {
    let (user, api, other, inbox) =
        (Bayplan::new(), cluster_with_disk("hdd"), cluster_with_disk("hdd"), Inbox::start());
    write_contexts(&user, &[("admin", api.kubeconfig()), ("other", other.kubeconfig()), ("viewer", api.kubeconfig())]);
    write_settings(&user, &[inbox.as_webhook(&user)]);
    let server =
        user.start(&["serve", "--all-contexts", "--config=settings.yaml", "--external-url=https://plan.example"]);
    eventually_eq("all", 3, || connected(&server).len());
    [&api, &other].iter().for_each(|api| api.put(&web()));
    for name in ["admin", "other", "viewer"] {
        let receiver = || server.json(&format!("/clusters/{name}/api/v1/status"))["receivers"][0].clone();
        eventually("its finding", || {
            (server.items(&format!("/clusters/{name}/api/v1/findings")).len() == 1).then_some(())
        });
        eventually("its queue to empty", || (receiver()["waiting"] == 0).then_some(()));
    }
    eventually_eq("the messages", 2, || inbox.taken().len());
    let mut told = inbox.taken();
    told.sort_by_key(|body| text(&body["cluster"]).to_owned());
    assert_eq!([&told[0]["cluster"], &told[1]["cluster"]], ["admin", "other"]);
    assert!(text(&told[1]["url"]).starts_with("https://plan.example/clusters/other/findings?cause="));

    let page = server.html("/fleet");
    assert_says(&page, "#clusters td", "The same cluster as admin");
    assert_says(&page, "h1", "2 clusters need attention");
    assert_eq!(texts(&page, "#causes .trigger a").len(), 2);
}

#[test]
fn the_second_context_for_a_cluster_notifies_while_the_first_is_down() {
    let (user, api, inbox) = (Bayplan::new(), cluster_with_disk("hdd"), Inbox::start());
    let admin = user.write("admin", kubeconfig(json!({"server": api.url}), json!({"token": "admin"})).to_string());
    write_contexts(&user, &[("admin", &admin), ("viewer", api.kubeconfig())]);
    write_settings(&user, &[inbox.as_webhook(&user)]);
    let server = user.start(&["serve", "--all-contexts", "--config=settings.yaml"]);
    eventually_eq("both", 2, || connected(&server).len());
    let heard = || -> Vec<String> {
        let about_findings = inbox.taken().into_iter().filter(|body| body["cause"] != "blind");
        about_findings.map(|body| format!("{} {}", text(&body["type"]), text(&body["cluster"]))).collect()
    };

    api.script(|request| (request.token == "admin").then_some(Reply::Refuse(503)));
    api.end_watches();
    api.put(&web());
    eventually_eq("the second to send it", ["opened viewer"], heard);
    api.script(|_| None);
    eventually_eq("the first to catch up", 1, || server.items("/clusters/admin/api/v1/findings").len());
    eventually_eq("both again", 2, || connected(&server).len());
    api.remove(&web());
    eventually_eq("each event once", ["opened viewer", "resolved admin"], heard);
}

#[test]
fn one_cluster_keeps_its_plain_routes_and_its_unlabelled_metrics() {
    let (user, api) = (Bayplan::new(), cluster_with_disk("ssd"));
    let server = user.start(&["serve", "--kubeconfig", api.kubeconfig()]);
    assert_eq!(connected(&server), ["test"]);
    assert_eq!(server.items("/clusters/test/api/v1/nodes"), server.items("/api/v1/nodes"));
    assert!(server.get("/metrics").body.contains("bayplan_connected 1") && !server.get("/").body.contains("/fleet"));
    server.stop();
    let server = user.start(&["serve", "--kubeconfig", api.kubeconfig(), "--cluster-name", "a \"b\""]);
    assert!(server.get("/metrics").body.contains(r#"bayplan_connected{cluster="a \"b\""} 1"#));
}

#[test]
fn flags_that_are_for_one_cluster_are_refused_with_several() {
    let (user, api) = (Bayplan::new(), cluster_with_disk("ssd"));
    write_contexts(&user, &[("a", api.kubeconfig()), ("b", api.kubeconfig())]);
    user.write("file.db", "");
    for (args, cause) in [
        (["serve", "--all-contexts", "--db=file.db"], "several clusters need a folder"),
        (["serve", "--all-contexts", "--cluster-name=x"], "names one cluster"),
        (["serve", "--all-contexts", "--audit-log=log"], "--audit-log"),
        (["serve", "--all-contexts", "--from=file.db"], "--from is one cluster"),
        (["serve", "--context=a", "--context=typo"], "no context \"typo\""),
        (["resilience", "--context=a", "--context=b"], "give --context once"),
    ] {
        let mut command = user.command(&args);
        let output = crate::support::run(command.env("BAYPLAN_LISTEN", "127.0.0.1:0")).expect_code(2);
        assert!(output.stderr.contains(cause), "{args:?}: {output:?}");
    }
}

#[test]
fn a_low_soft_limit_on_open_files_does_not_bound_the_fleet() {
    let (user, one, other) = (Bayplan::new(), cluster_with_disk("ssd"), cluster_with_disk("ssd"));
    write_contexts(&user, &[("one", one.kubeconfig()), ("other", other.kubeconfig())]);
    let mut shell = std::process::Command::new("sh");
    shell.args(["-c", r#"ulimit -Sn 32 && exec "$@""#, "sh", env!("CARGO_BIN_EXE_bayplan"), "serve", "--all-contexts"]);
    shell.env_clear().env("HOME", user.home());
    let server = user.spawn(shell);
    eventually_eq("both", ["one", "other"], || connected(&server));
}
