//! A viewer who is limited to their namespaces. Real tokens and RBAC are tried in `chart`; here they are scripted.

mod commands;
mod marker;
mod words;

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::fleet::write_contexts;
use crate::pages::{assert_says, hrefs, texts};
use crate::support::fake_api::Reply;
use crate::support::objects::{deployment, merged, namespace, node, pod};
use crate::support::{Bayplan, FakeApi, Response, Server, elements, eventually, eventually_eq, text};

/// What Ann may do: namespaces to list pods in, and non-resource URLs to get.
type Rights = Arc<Mutex<Vec<&'static str>>>;

/// A token is its user's name, and an ID token is Ann's. `admin` may do anything, `ann` what the rights say, and anyone else nothing.
pub fn answer_reviews(api: &FakeApi) -> Rights {
    let rights = Rights::new(vec!["/bayplan/own-namespaces", "shop"].into());
    let known = rights.clone();
    api.script(move |request| {
        let (mut review, spec) = (request.body.clone(), &request.body["spec"]);
        review["status"] = if request.is_for("tokenreviews") {
            json!({"authenticated": true, "user": {"username": if text(&spec["token"]).contains('.') { "ann" } else { text(&spec["token"]) }}})
        } else if request.is_for("subjectaccessreviews") {
            let asked = [&spec["resourceAttributes"]["namespace"], &spec["nonResourceAttributes"]["path"]].map(text);
            let is_granted = known.lock().unwrap().iter().any(|right| asked.contains(right));
            json!({"allowed": spec["user"] == "admin" || spec["user"] == "ann" && is_granted})
        } else {
            return None;
        };
        Some(Reply::Body(review.to_string()))
    });
    rights
}

struct Scene {
    api: FakeApi,
    rights: Rights,
    user: Bayplan,
    server: Server,
}

impl Scene {
    fn start(objects: &[Value], settings: &str) -> Self {
        let (api, user) = (FakeApi::start(), Bayplan::new());
        objects.iter().for_each(|object| api.put(object));
        let (rights, settings) = (answer_reviews(&api), user.write("settings.yaml", settings));
        let server =
            user.start(&["serve", "--kubeconfig", api.kubeconfig(), "--auth=kubernetes", "--config", &settings]);
        Self { api, rights, user, server }
    }

    fn send(&self, user: &str, method: &str, path: &str, body: &str) -> Response {
        send(&self.server, user, method, path, body)
    }

    fn get(&self, user: &str, path: &str) -> Response {
        self.send(user, "GET", path, "")
    }

    fn items(&self, user: &str, list: &str) -> Vec<Value> {
        elements(&self.get(user, &format!("/api/v1/{list}")).success().json()["items"]).to_vec()
    }

    fn subjects(&self, user: &str, list: &str) -> Vec<String> {
        self.items(user, list).iter().map(|item| text(&item["subject"]).to_owned()).collect()
    }

    fn page(&self, user: &str, path: &str) -> scraper::Html {
        scraper::Html::parse_document(&self.get(user, path).body)
    }
}

fn send(server: &Server, user: &str, method: &str, path: &str, body: &str) -> Response {
    server.send(method, path, &[("authorization", &format!("Bearer {user}"))], body)
}

fn host_port(port: u16) -> Value {
    json!({"containers": [{"name": "main", "image": "app", "ports": [{"containerPort": port, "hostPort": port}]}]})
}

fn pending(pod: Value) -> Value {
    merged(pod, json!({"metadata": {"creationTimestamp": "2020-01-01T00:00:00Z"}, "status": {"phase": "Pending"}}))
}

/// Both teams misspell the same label, and the other team's pod holds the port that `edge` needs.
fn two_teams() -> Vec<Value> {
    let misspelt = json!({"nodeSelector": {"disk": "SSD"}});
    vec![
        node("w1", json!({"disk": "ssd"})),
        namespace("shop"),
        namespace("bank"),
        deployment("shop", "web", misspelt.clone()),
        deployment("bank", "vault", misspelt),
        pod("bank", "teller", merged(host_port(80), json!({"nodeName": "w1"}))),
        pending(pod("shop", "edge", host_port(80))),
    ]
}

#[test]
fn a_team_gets_its_own_pages_and_no_others() {
    let scene = Scene::start(&two_teams(), "{}");
    assert_eq!(scene.get("bob", "/api/v1/workloads").status, 403);
    assert_eq!(scene.subjects("ann", "workloads"), ["Deployment/shop/web", "Pod/shop/edge"]);
    assert_eq!(scene.get("ann", "/api/v1/status").json()["namespaces"], json!(["shop"]));
    assert_eq!(scene.items("ann", "nodes")[0]["free"]["pods"], 109);

    let overview = scene.page("ann", "/");
    assert_eq!(hrefs(&overview, "nav a"), ["/", "/findings", "/workloads", "/operands", "/what-if", "/history"]);
    assert_says(&overview, "#causes", "a pod in another namespace");
    let fixes = texts(&scene.page("ann", "/workloads/Deployment/shop/web"), ".fixes pre");
    assert_eq!(fixes, texts(&scene.page("admin", "/workloads/Deployment/shop/web"), ".fixes pre"));
    assert!(fixes.iter().any(|fix| fix.contains("kubectl")), "{fixes:?}");

    for path in ["/nodes", "/pools/none", "/policies", "/resilience", "/history/report", "/metrics", "/api/v1/policies"]
    {
        assert_eq!(scene.get("ann", path).status, 403, "{path}");
    }
    assert_eq!(hrefs(&scene.page("ann", "/nodes"), "nav a").len(), 6);

    scene.get("ann", "/api/v1/what-if?workload=Deployment/shop/web&select=disk%3Dssd").success();
    assert_says(&scene.page("ann", "/what-if?workload=web&select=disk%3Dssd"), "#verdict", "outcome");
    assert_eq!(scene.get("ann", "/api/v1/what-if?node=w1&action=drain").status, 403);
}

#[test]
fn a_team_acknowledges_only_its_own_part_of_a_cause() {
    let scene = Scene::start(&two_teams(), "{}");
    let findings = |user| scene.items(user, "findings?code=no-matching-node");
    let acknowledged = |user| Vec::from_iter(findings(user).iter().map(|it| it["acknowledged"]["by"].clone()));
    let path = format!("/api/v1/acknowledgements/{}", text(&findings("ann")[0]["cause"]));
    scene.send("ann", "PUT", &path, r#"{"note": "see OPS-7"}"#).success();
    assert_eq!(acknowledged("admin"), [Value::Null, json!("ann")]);
    assert_eq!(findings("ann")[0]["acknowledged"]["note"], "see OPS-7");
    assert_eq!(scene.send("ann", "PUT", &format!("{path}%2Fbank"), "").status, 404);
    scene.send("ann", "DELETE", &path, "").success();

    scene.send("admin", "PUT", &path, r#"{"note": "vault first"}"#).success();
    assert_eq!((acknowledged("ann"), &findings("ann")[0]["acknowledged"]["note"]), (vec![json!("admin")], &json!("")));
    assert_eq!(scene.send("ann", "DELETE", &path, "").status, 403);
    assert_eq!(acknowledged("admin"), ["admin", "admin"]);
}

#[test]
fn namespaces_are_asked_about_lazily_and_a_revoked_right_ends() {
    let idle = (0..500).map(|number| namespace(&format!("idle-{number}")));
    let scene = Scene::start(&Vec::from_iter(two_teams().into_iter().chain(idle)), "{}");
    let is_of_namespace = |body: &Value| body["spec"]["resourceAttributes"]["namespace"].is_string();
    let reviews = || scene.api.requests().iter().filter(|request| is_of_namespace(&request.body)).count();
    scene.get("ann", "/workloads/Deployment/shop/web").success();
    assert_eq!(reviews(), 1);
    for path in ["/", "/findings", "/workloads", "/history", "/search?q=web"] {
        scene.get("ann", path).success();
    }
    assert!((500..1000).contains(&reviews()), "{}", reviews());

    scene.rights.lock().unwrap().retain(|right| *right != "shop");
    eventually_eq("the right to end", 404, || scene.get("ann", "/api/v1/workloads/Deployment/shop/web").status);
    assert!(scene.subjects("ann", "history").is_empty());
    assert_says(&scene.page("ann", "/"), "#alerts", "may not list pods in any namespace");
}

#[test]
fn in_a_fleet_the_grant_covers_the_home_cluster_and_those_that_are_named() {
    let (user, clusters) = (Bayplan::new(), [(); 4].map(|()| FakeApi::start()));
    clusters.iter().for_each(|api| two_teams().iter().for_each(|object| api.put(object)));
    let rights = answer_reviews(&clusters[0]);
    rights.lock().unwrap().extend(["/bayplan/own-namespaces/clusters/staging", "/bayplan/clusters/sandbox"]);
    let names = ["home", "staging", "sandbox", "secret"];
    write_contexts(&user, &Vec::from_iter(names.into_iter().zip(clusters.iter().map(FakeApi::kubeconfig))));
    let contexts = names.map(|name| format!("--context={name}"));
    let server =
        user.start(&Vec::from_iter(["serve", "--auth=kubernetes"].into_iter().chain(contexts.iter().map(|it| &**it))));
    let get = |path: &str| send(&server, "ann", "GET", path, "");
    let errors = eventually("every cluster", || {
        let listed = get("/api/v1/clusters").success().json();
        let errors = |it: &Value| Some(format!("{} {}", text(&it["name"]), it["errors"].as_u64()?));
        elements(&listed["items"]).iter().map(errors).collect::<Option<Vec<_>>>()
    });
    assert_eq!(errors, ["home 2", "sandbox 3", "staging 2"]);
    let status = |route: &str| names.map(|name| get(&format!("/clusters/{name}{route}")).status);
    assert_eq!(status("/workloads/Deployment/shop/web"), [200, 200, 200, 404]);
    assert_eq!(status("/workloads/Deployment/bank/vault"), [404, 404, 200, 404]);
    assert_eq!(status("/metrics"), [403, 403, 200, 404]);
    let page = |path| scraper::Html::parse_document(&get(path).success().body);
    assert_eq!(texts(&page("/fleet/search?q=vault"), "#elsewhere .main"), ["sandbox"]);
    assert!(texts(&page("/clusters/sandbox/workloads/Deployment/bank/vault"), "#other-clusters").is_empty());
    assert!(!get("/metrics").success().body.contains("cluster=\"home\""));
}

#[test]
fn a_signed_out_link_to_an_export_leads_to_the_sign_in() {
    let (scene, export) = (Scene::start(&two_teams(), "{}"), "/api/v1/history?format=csv");
    let page = scene.server.send("GET", export, &[("accept", "text/html,*/*")], "");
    assert!(page.status == 401 && page.body.contains("/sign-in") && page.body.contains(export), "{page:?}");
    assert!(scene.server.get(export).json()["error"].is_string());
    // With this attribute a browser would save the sign-in page as the file.
    assert!(hrefs(&scene.page("ann", "/history"), "a[download]").is_empty());
}
