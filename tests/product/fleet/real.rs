//! Two real control planes on one page, and who may see which.

use serde_json::json;

use super::{EKS, EKS_PATH, cluster_with_disk, connected, web, write_contexts};
use crate::pages::texts;
use crate::support::objects::node;
use crate::support::{Bayplan, ControlPlane, elements, eventually_eq, text};

#[test]
#[ignore = "needs a control plane; run scripts/test"]
fn stopping_one_control_plane_leaves_the_other_live() {
    let (user, mut first, second) = (Bayplan::new(), ControlPlane::start(), ControlPlane::start());
    for (plane, disk) in [(&first, "ssd"), (&second, "SSD")] {
        plane.api.create(&node("w1", json!({"disk": disk})));
        plane.api.create(&web());
    }
    write_contexts(&user, &[("first", first.kubeconfig()), ("second", second.kubeconfig())]);
    let server = user.start(&["serve", "--all-contexts"]);
    eventually_eq("both", ["first", "second"], || connected(&server));
    assert_eq!(texts(&server.html("/fleet"), "#causes .trigger a"), ["second"]);

    first.stop_api_server();
    eventually_eq("one", ["second"], || connected(&server));
    second.api.label_node("w1", json!({"disk": "ssd"}));
    eventually_eq("the headline", ["1 cluster is disconnected"], || texts(&server.html("/fleet"), "h1"));
    first.start_api_server();
    eventually_eq("both again", 2, || connected(&server).len());
}

#[test]
#[ignore = "needs a control plane; run scripts/test"]
fn a_viewer_sees_what_the_home_cluster_grants_and_no_other_sees_the_token() {
    let (user, home, granted, secret) =
        (Bayplan::new(), ControlPlane::start(), cluster_with_disk("ssd"), cluster_with_disk("hdd"));
    [&granted, &secret].iter().for_each(|api| api.put(&web()));
    write_contexts(&user, &[("home", home.kubeconfig()), (EKS, granted.kubeconfig()), ("secret", secret.kubeconfig())]);
    let account = |name: &str, rule: &[&str]| {
        home.kubectl(&[&["create", "clusterrole", name], rule].concat()).success();
        let binding = [&format!("--clusterrole={name}"), &format!("--serviceaccount=default:{name}")];
        home.kubectl(&["create", "clusterrolebinding", name, binding[0], binding[1]]).success();
        home.token_for("default", name)
    };
    let tenant = account("tenant", &["--verb=get", &format!("--non-resource-url=/bayplan/clusters/{EKS}")]);
    let everywhere = account("everywhere", &["--verb=get", "--non-resource-url=/bayplan/clusters/*"]);
    let local = account("local", &["--verb=list", "--resource=nodes,pods"]);
    let server = user.start(&["serve", "--all-contexts", "--auth=kubernetes"]);
    let get = |token: &str, path: &str| server.send("GET", path, &[("authorization", &format!("Bearer {token}"))], "");
    let seen = |token: &str| {
        let clusters = get(token, "/api/v1/clusters").success().json();
        let connected = elements(&clusters["items"]).iter().filter(|it| it["connected"] == true);
        connected.map(|it| text(&it["name"]).to_owned()).collect::<Vec<_>>()
    };
    eventually_eq("the others", [EKS, "secret"], || seen(&everywhere));
    eventually_eq("home", ["home"], || seen(&local));
    assert_eq!(seen(&tenant), [EKS]);
    assert_eq!(get(&home.token_for("default", "nobody"), "/api/v1/clusters").status, 403);

    let workload = format!("{EKS_PATH}/workloads/Deployment/default/web");
    for path in [
        "/fleet",
        "/fleet/search?q=web",
        "/metrics",
        "/api/v1/clusters",
        &workload,
        &format!("{EKS_PATH}/search?q=web"),
    ] {
        assert!(get(&everywhere, path).success().body.contains("secret"), "{path}");
        let body = get(&tenant, path).success().body;
        assert!(!body.contains("secret") && !body.contains("hdd"), "{path}: {body}");
    }
    for path in
        ["/clusters/secret/", "/clusters/secret/api/v1/nodes", "/clusters/secret/metrics", "/clusters/home/nodes"]
    {
        assert_eq!(get(&tenant, path).status, 404, "{path}");
    }
    assert!(server.get(&workload).body.contains(&format!("value=\"{workload}\"")), "signing in leads back");
    for request in granted.requests().iter().chain(&secret.requests()) {
        assert!(request.method == "GET" && request.token == "t", "{request:?}");
    }
}
