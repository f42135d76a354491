//! The JSON API, and what every HTTP response has in common.

mod acknowledgements;
mod managers;
mod metrics;

use serde_json::{Value, json};

use crate::support::fake_api::Reply;
use crate::support::objects::{self, cc_runtime, deployment, merged, node, pod};
use crate::support::{Bayplan, FakeApi, Server, elements, eventually_eq, text};

const LISTS: [&str; 7] = ["pools", "nodes", "workloads", "findings", "operands", "policies", "history"];
const SETTINGS: &str = "
pools: {labels: [pool]}
policies: [{name: fast, namespaces: [data], nodeSelector: {pool: fast}}]
ignore: [{subject: Deployment/old/*, reason: retired}]
";

fn serve(objects: &[Value]) -> Server {
    let bayplan = Bayplan::new();
    let (cluster, settings) = (bayplan.write("c.json", objects::list(objects)), bayplan.write("s.yaml", SETTINGS));
    bayplan.start(&["serve", "--from", &cluster, "--config", &settings])
}

fn small_cluster() -> Server {
    let lost = json!({"nodeSelector": {"disk": "SSD"}});
    serve(&[
        node("a1", json!({"pool": "fast", "disk": "ssd"})),
        node("b1", json!({"pool": "slow"})),
        node("b2", json!({"pool": "slow"})),
        deployment("shop", "lost", lost.clone()),
        deployment("old", "lost", lost),
        deployment("shop", "web", json!({"nodeSelector": {"disk": "ssd"}})),
        pod("data", "stray", json!({"nodeName": "b1"})),
        merged(pod("shop", "done", json!({"nodeName": "a1"})), json!({"status": {"phase": "Succeeded"}})),
        cc_runtime("kata", json!({"pool": "Slow"})),
    ])
}

/// The name, or else the subject, of each item of a list.
fn names(server: &Server, list: &str) -> Vec<String> {
    let name = |item: &Value| text(item.get("name").unwrap_or(&item["subject"])).to_owned();
    server.items(&format!("/api/v1/{list}")).iter().map(name).collect()
}

#[track_caller]
fn assert_has(value: &Value, fields: Value) {
    assert_eq!(merged(value.clone(), fields), *value);
}

#[test]
fn each_route_tells_the_cluster() {
    let server = small_cluster();
    assert_has(&server.status(), json!({"connected": true, "stale": false, "nodeCount": 3, "podCount": 1}));
    assert_has(&server.item("pools", "Pool/slow"), json!({"name": "slow", "nodeCount": 2, "podCount": 1}));
    assert_has(&server.item("nodes", "Node/b1"), json!({"pool": "slow", "podCount": 1, "labels": {"pool": "slow"}}));
    assert_has(&server.item("workloads", "Pod/data/stray"), json!({"podsByPool": {"slow": 1}}));
    assert_has(&server.item("workloads", "Deployment/shop/web"), json!({"eligibleNodeCount": 1, "severity": null}));
    assert_has(&server.item("findings", "Deployment/shop/lost"), json!({"code": "no-matching-node"}));
    assert_has(&server.item("operands", "CcRuntime/kata"), json!({"phase": "stalled", "nodes": {"targeted": 0}}));
    assert_has(&server.item("policies", "Pod/data/stray"), json!({"name": "fast", "verdicts": {"outside": 1}}));
    assert_eq!(names(&server, "policies/fast/breaches"), ["Pod/data/stray"]);
    assert_eq!(server.json("/api/v1/operands/CcRuntime/kata")["phases"][0]["phase"], "stalled");

    let explained = server.json("/api/v1/workloads/Deployment/shop/web");
    assert_has(&explained, json!({"eligible": ["a1"], "fits": ["a1"]}));
    assert!(text(&explained["refusals"]["b1"][0]).contains("no disk"), "{explained}");
    let lost = server.json("/api/v1/workloads/Deployment/shop/lost");
    assert_eq!(lost["findings"][0]["code"], "no-matching-node");
    let foreseen = server.json("/api/v1/what-if?node=a1&label=disk=SSD");
    assert_eq!(foreseen["stranded"], json!(["Deployment/shop/web"]));
    assert!(elements(&foreseen["closed"]).iter().any(|finding| finding["subject"] == "Deployment/shop/lost"));
}

#[test]
fn filters_narrow_the_lists() {
    let server = small_cluster();
    for (list, expected) in [
        ("pools?subject=Pod/data/stray", &["slow"][..]),
        ("pools?subject=Node/a1", &["fast"]),
        ("nodes?pool=slow", &["b1", "b2"]),
        ("nodes?label=disk%3Dssd", &["a1"]),
        ("nodes?label=disk&pool=", &["a1"]),
        ("workloads?namespace=shop&kind=deployment", &["Deployment/shop/lost", "Deployment/shop/web"]),
        ("workloads?pool=slow", &["Pod/data/stray"]),
        ("workloads?node=b2", &[]),
        ("workloads?eligiblePool=fast&namespace=shop", &["Deployment/shop/web"]),
        ("workloads?policy=fast&verdict=outside", &["Pod/data/stray"]),
        ("workloads?state=troubled&namespace=shop", &["Deployment/shop/lost"]),
        ("workloads?label=pool%3Dslow", &["Pod/data/stray"]),
        ("workloads?q=deploy/web", &["Deployment/shop/web"]),
        ("nodes?q=b2", &["b2"]),
        ("findings?q=shop+SSD", &["Deployment/shop/lost"]),
        ("findings?code=no-matching-node&namespace=shop", &["Deployment/shop/lost"]),
        ("findings?namespace=old", &[]),
        ("findings?ignored=true", &["Deployment/old/lost"]),
        ("operands?phase=ready", &[]),
        ("history?type=finding-opened&namespace=data", &["Pod/data/stray"]),
    ] {
        assert_eq!(names(&server, list), expected, "{list}");
    }
    for list in LISTS {
        assert!(names(&server, &format!("{list}?subject=Deployment/no/'%20OR%201=1--")).is_empty(), "{list}");
    }
}

#[test]
fn paging_one_by_one_gives_the_whole_list() {
    let server = small_cluster();
    for list in LISTS {
        let whole = server.json(&format!("/api/v1/{list}?limit=5000"));
        let count = elements(&whole["items"]).len();
        assert!(count > 0 && whole["next"].is_null(), "{list}");
        assert_eq!(whole["total"], if list == "history" { Value::Null } else { json!(count) });
        let mut cursor = Value::Null;
        for item in elements(&whole["items"]) {
            let page = server.json(&format!("/api/v1/{list}?limit=1&cursor={}", text(&cursor)));
            assert_eq!((&page["items"], &page["total"]), (&json!([item]), &whole["total"]), "{list}");
            cursor = page["next"].clone();
        }
        assert!(cursor.is_null(), "{list}");
    }
}

#[test]
fn a_cursor_outlives_its_item() {
    let api = FakeApi::start();
    let nodes = ["a", "b", "c"].map(|name| node(name, json!({})));
    nodes.iter().for_each(|node| api.put(node));
    let server = Bayplan::new().start(&["serve", "--kubeconfig", api.kubeconfig()]);
    let first = server.json("/api/v1/nodes?limit=1");
    let before = text(&server.status()["recordBegins"]).to_owned();
    api.remove(&nodes[0]);
    eventually_eq("the removal", 2, || server.status()["nodeCount"].clone());
    assert_eq!(server.json(&format!("/api/v1/nodes?cursor={}", text(&first["next"])))["items"][0]["name"], "b");
    assert_eq!(names(&server, &format!("compare?from={before}")), ["Node/a"]);
}

#[test]
fn a_bad_request_names_its_fault() {
    let server = small_cluster();
    let common = ["limit=0", "limit=-1", "limit=many", "cursor=zz", "cursor=5b5d", "at=noon", "subject=web"];
    let common = LISTS.iter().flat_map(|list| common.map(|query| format!("{list}?{query}")));
    let own = [
        "findings?code=nope",
        "findings?severity=fatal",
        "findings?ignored=maybe",
        "workloads?state=nope",
        "operands?phase=done",
        "history?type=nope",
        "history?format=xml",
        "history?from=2030-01-02&to=2030-01-01",
        "compare?from=",
        "what-if?label=x&node=a1",
        "what-if?node=zz&action=cordon",
    ];
    for path in common.chain(own.map(str::to_owned)) {
        let response = server.get(&format!("/api/v1/{path}"));
        let parameter = path.split(['?', '=']).nth(1).unwrap();
        assert_eq!(response.status, 400, "{path}: {}", response.body);
        assert!(text(&response.json()["error"]).contains(parameter), "{path}: {}", response.body);
    }
    let long = format!("/api/v1/nodes?pool={}", "p".repeat(40_000));
    for (method, path, status) in [
        ("GET", "/api/v1/nope", 404),
        ("GET", "/api/v1/workloads/Job/no/such", 404),
        ("GET", "/api/v1/workloads/%ff", 400),
        ("GET", "/api/v1/operands/Deployment/shop/web", 404),
        ("GET", "/api/v1/policies/none/breaches", 404),
        ("DELETE", "/api/v1/nodes", 405),
        ("GET", &long, 414),
    ] {
        let response = server.send(method, path, &[], "");
        assert_eq!((response.status, response.json()["error"].is_string()), (status, true), "{}", response.body);
    }
    let refused = server.send("POST", "/api/v1/nodes", &[], &"x".repeat(66_000));
    assert_eq!((refused.status, refused.header("connection")), (413, "close"));
    let page = server.get("/nope");
    assert_eq!((page.status, page.header("content-type")), (404, "text/html; charset=utf-8"));
}

#[test]
fn a_moment_that_was_not_recorded_says_so() {
    let server = small_cluster();
    for list in LISTS {
        let answer = server.json(&format!("/api/v1/{list}?at=2001-01-01T00:00:00Z"));
        assert_has(&answer, json!({"items": [], "at": "2001-01-01T00:00:00Z", "coverage": "before-record"}));
        assert!(text(&answer["warning"]).contains("before the record"), "{answer}");
    }
    assert_has(&server.json("/api/v1/nodes?at=9999-01-01T00:00:00Z"), json!({"coverage": "future", "total": 3}));
    let recorded = server.json(&format!("/api/v1/nodes?at={}", text(&server.status()["recordBegins"])));
    assert_has(&recorded, json!({"coverage": "recorded", "total": 3}));
    assert_eq!(recorded.get("warning"), None);
    assert_eq!(recorded["items"], server.json("/api/v1/nodes")["items"]);
}

#[test]
fn nothing_looks_healthy_before_the_first_sync() {
    let (api, bayplan) = (FakeApi::start(), Bayplan::new());
    api.script(|request| request.is_list_of("pods").then_some(Reply::Hang));
    let server = bayplan.spawn(bayplan.command(&["serve", "--kubeconfig", api.kubeconfig()]));
    assert_eq!((server.get("/healthz").status, server.get("/readyz").status), (200, 503));
    for list in LISTS.iter().filter(|list| **list != "history") {
        assert_eq!(server.get(&format!("/api/v1/{list}")).status, 503, "{list}");
    }
    assert_has(&server.status(), json!({"ready": false, "stale": true}));
    let metrics = server.get("/metrics").body;
    assert!(metrics.contains("\nbayplan_ready 0\n") && !metrics.contains("bayplan_findings"), "{metrics}");
    server.stop();
}

/// The properties that a schema names, and those of them that it requires.
fn fields<'a>(document: &'a Value, schema: &'a Value) -> Vec<(&'a str, &'a Value, bool)> {
    if let Some(pointer) = schema["$ref"].as_str() {
        return fields(document, document.pointer(&pointer[1..]).unwrap_or_else(|| panic!("{pointer} is missing")));
    }
    let is_required = |name: &str| elements(&schema["required"]).iter().any(|required| required == name);
    let own = schema["properties"].as_object().into_iter().flatten();
    let own = own.map(|(name, schema)| (name.as_str(), schema, is_required(name)));
    own.chain(elements(&schema["allOf"]).iter().flat_map(|part| fields(document, part))).collect()
}

fn assert_conforms(document: &Value, schema: &Value, value: &Value) {
    elements(value).iter().for_each(|item| assert_conforms(document, &schema["items"], item));
    for (name, schema, required) in fields(document, schema) {
        match value.get(name) {
            Some(value) => assert_conforms(document, schema, value),
            None => assert!(!required, "{name} is missing from {value}"),
        }
    }
}

#[test]
fn every_documented_route_answers_as_documented() {
    let server = small_cluster();
    let document = server.json("/api/v1/openapi.json");
    let paths = document["paths"].as_object().unwrap();
    assert!(LISTS.iter().all(|list| paths.contains_key(&format!("/api/v1/{list}"))));
    let manual = include_str!("../../../docs/reference/api.md");
    for (path, item) in paths {
        assert!(manual.contains(&format!("`{}`", &path["/api/v1".len()..])), "docs/reference/api.md lacks {path}");
        let schema = &item["get"]["responses"]["200"]["content"]["application/json"]["schema"];
        if schema.is_null() {
            assert!(
                item["get"].is_null() || server.get(path).header("content-type").starts_with("text/plain"),
                "{path}"
            );
            continue;
        }
        let url = path.replace("{subject}", "CcRuntime%2Fkata").replace("{name}", "fast");
        let query = match &path["/api/v1".len()..] {
            "/compare" => "from=2001-01-01",
            "/what-if" => "node=b1&action=cordon",
            _ => "",
        };
        let answer = server.json(&format!("{url}?{query}"));
        let misspelt = server.get(&format!("{url}?{query}&namspace=shop"));
        assert_eq!(misspelt.status, 400, "{path}");
        assert!(text(&misspelt.json()["error"]).starts_with("namspace: unknown parameter"), "{path}");
        let documented = fields(&document, schema);
        for name in answer.as_object().unwrap().keys() {
            assert!(documented.iter().any(|(known, ..)| known == name), "{path} does not document {name}");
        }
        assert_conforms(&document, schema, &answer);
    }
}

#[test]
fn every_response_has_the_security_headers() {
    let server = small_cluster();
    for path in ["/", "/api/v1/nodes", "/api/v1/history?format=csv", "/metrics", "/healthz", "/nope"] {
        let response = server.get(path);
        let policy = response.header("content-security-policy");
        assert!(policy.starts_with("default-src 'none'") && !policy.contains("unsafe"), "{path}: {policy}");
        assert_eq!(response.header("x-content-type-options"), "nosniff", "{path}");
        assert_eq!(response.header("cache-control"), "no-store", "{path}");
    }
    let compressed = server.send("GET", "/api/v1/nodes", &[("accept-encoding", "gzip")], "");
    assert_eq!(compressed.header("content-encoding"), "gzip");
}
