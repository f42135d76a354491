//! Sessions and searches across processes that share a database.

use super::*;
use crate::access::answer_reviews;
use crate::pages::texts;

#[test]
#[ignore = "needs PostgreSQL; run scripts/test"]
fn a_session_holds_on_every_replica_and_for_no_other_home_and_no_token_is_stored() {
    let (scene, other) = (Scene::new(), FakeApi::start());
    [&scene.api, &other].into_iter().for_each(|api| answer_reviews(api, true, true));
    wait_until_recorded(&scene.collector());
    scene.postgres.ask(
        "CREATE USER hub PASSWORD 'hunter2'; GRANT USAGE ON SCHEMA bayplan TO hub;
        GRANT SELECT ON ALL TABLES IN SCHEMA bayplan TO hub",
    );
    let url = scene.postgres.url().replace("//bayplan:", "//hub:");
    let hub_of = |user: &Bayplan, api: &FakeApi| {
        user.start(&["serve", "--no-watch", "--auth=kubernetes", "--db", &url, "--kubeconfig", api.kubeconfig()])
    };
    let hub = |api| hub_of(&scene.bayplan, api);
    let (first, second, foreign) = (hub(&scene.api), hub(&scene.api), hub(&other));
    let token = "long-token".repeat(600);
    let entered = first.send("POST", "/sign-in", &[], &format!("token={token}"));
    let set = entered.headers.get_all("set-cookie").iter().map(|line| line.to_str().unwrap());
    let parts: Vec<&str> = set.filter_map(|line| line.split(';').next()).collect();
    assert!(parts.len() > 1 && parts.iter().all(|part| part.len() < 4000 && !part.contains("long-token")));

    let send = |server: &Server, method, path| server.send(method, path, &[("cookie", &parts.join("; "))], "").status;
    assert_eq!([&first, &second, &foreign].map(|server| send(server, "GET", "/fleet")), [200, 200, 401]);
    assert!(other.requests().iter().all(|request| !request.is_for("tokenreviews")));
    let without_the_key = hub_of(&Bayplan::new(), &scene.api);
    assert_eq!(send(&without_the_key, "GET", "/fleet"), 401, "the database alone must not open a cookie");

    assert_eq!([send(&second, "POST", "/sign-out"), send(&second, "GET", "/fleet")], [303, 401]);
    eventually_eq("the other replica to refuse it", 401, || send(&first, "GET", "/fleet"));
    assert_eq!(send(&hub(&scene.api), "GET", "/fleet"), 401, "a replica that starts later");
    let dump = scene
        .postgres
        .ask("SELECT schema_to_xml('bayplan', true, false, '') FROM set_config('bayplan.record', '0', false)");
    assert!(dump.contains("w1") && !dump.contains("long-token"));
}

#[test]
#[ignore = "needs PostgreSQL; run scripts/test"]
fn search_and_comparison_reach_the_clusters_that_other_processes_watch() {
    let (scene, other) = (Scene::new(), FakeApi::start());
    scene.strand("web");
    other.put(&node("w9", json!({"web": "wanted"})));
    other.put(&deployment("shop", "web", json!({"nodeSelector": {"web": "wanted"}})));
    let url = scene.postgres.url();
    let own = scene.collector();
    let _other =
        scene.bayplan.start(&["serve", "--cluster-name=other", "--db", &url, "--kubeconfig", other.kubeconfig()]);
    eventually_eq("the search", ["other", "test"], || {
        texts(&own.html("/fleet/search?q=deploy/web"), "#elsewhere .main")
    });
    assert_eq!(texts(&own.html("/search?q=w9"), "#elsewhere .main"), ["other"]);
    let rows = texts(&own.html("/workloads/Deployment/shop/web"), "#other-clusters tbody tr");
    assert!(rows[0].contains("no node matches") && rows[1].contains("other") && rows[1].contains("1 of 1"), "{rows:?}");
}
