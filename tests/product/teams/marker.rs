//! Plants a marker in everything of another namespace, and looks for it in every answer that a team can get.
//!
//! The routes are not listed here. Pages are found by following an admin's links, API routes in the OpenAPI document,
//! and each route's parameters in its answer to an unknown one.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::{Scene, host_port, pending};
use crate::support::objects::{deployment, merged, namespace, node, pod, workload};
use crate::support::{eventually, text};

/// It is one of Bayplan's own words, which are the hardest to tell from a name. No page has a reason to say it.
const MARKER: &str = "shards";
/// Another such word, which is in no object.
const DECOY: &str = "prices";

const SETTINGS: &str = "
pools: {labels: [pool]}
policies:
  - {name: shards-only, namespaces: [shards, shards-typo], nodeSelector: {pool: b}, exclusive: true}
  - {name: everyone, namespaces: [shards, shop], nodeSelector: {kubernetes.io/os: linux}}
ignore: [{subject: '*/*/old', reason: shards asked for it}]
";

fn marked(object: Value) -> Value {
    let marks = json!({"shards.io/label": "shards", "app.kubernetes.io/managed-by": "Helm"});
    let notes = json!({"meta.helm.sh/release-name": "shards"});
    let writers = json!([{"manager": "shards-manager", "operation": "Update", "fieldsV1": {"f:spec": {"f:template": {"f:spec": {"f:nodeSelector": {}}}}}}]);
    merged(object, json!({"metadata": {"labels": marks, "annotations": notes, "managedFields": writers}}))
}

fn requesting(cpu: &str) -> Value {
    json!({"containers": [{"name": "main", "image": "app", "resources": {"requests": {"cpu": cpu}}}]})
}

fn on(node: &str, spec: Value) -> Value {
    merged(spec, json!({"nodeName": node}))
}

/// Each of the team's workloads is in trouble because of, or together with, the other namespace.
fn cluster() -> Vec<Value> {
    let term = json!({"labelSelector": {"matchLabels": {"app": "shy"}}, "namespaceSelector": {}, "topologyKey": "kubernetes.io/os"});
    let repelling =
        json!({"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}});
    let crashing = json!({"status": {"phase": "Running", "containerStatuses": [
        {"name": "shards", "state": {"waiting": {"reason": "CrashLoopBackOff", "message": "shards message"}}},
    ]}});
    let unschedulable = json!({"status": {"conditions": [
        {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "shards message"},
    ]}});
    let misspelt = json!({"nodeSelector": {"disk": "SSD"}});
    let plugin = json!({
        "nodeSelector": {"shards.io/driver": "shards"},
        "volumes": [{"name": "shards", "hostPath": {"path": "/var/lib/kubelet/plugins/disk.example.com"}}],
    });
    let object = |version: &str, kind: &str, namespace: &str, name: &str, rest: Value| {
        merged(json!({"apiVersion": version, "kind": kind, "metadata": {"namespace": namespace, "name": name}}), rest)
    };
    let foreign = [
        namespace("shards"),
        deployment("shards", "shards", misspelt.clone()),
        deployment("shards", "web", json!({"nodeSelector": {"disk": "ssd"}})),
        deployment("shards", "wed", json!({"nodeSelector": {"shards-key": "shards"}})),
        deployment("shards", "shards-unreadable", json!({"tolerations": "shards"})),
        workload("DaemonSet", "shards", "shards", plugin),
        merged(pod("shards", "shards-port-1", on("w1", host_port(80))), crashing),
        pod("shards", "shards-port-2", on("w2", host_port(80))),
        pod("shards", "shards", on("w1", repelling)),
        pod("shards", "shards-victim", on("w2", merged(requesting("3"), json!({"priority": -5})))),
        merged(pending(pod("shards", "shards-pending", requesting("9"))), unschedulable),
        object(
            "policy/v1",
            "PodDisruptionBudget",
            "shards",
            "shards",
            json!({"spec": {"maxUnavailable": 0, "selector": {}}}),
        ),
        object("v1", "PersistentVolumeClaim", "shards", "shards", json!({"spec": {"volumeName": "shards"}})),
        object(
            "v1",
            "PersistentVolume",
            "",
            "shards",
            json!({"spec": {"claimRef": {"namespace": "shards", "name": "shards"}}}),
        ),
    ];
    let owner = json!([{"apiVersion": "apps/v1", "kind": "Deployment", "name": "big", "uid": "1", "controller": true}]);
    let big = json!({"metadata": {"labels": {"app": "big"}, "ownerReferences": owner}, "status": {"phase": "Running"}});
    let claim = json!({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]});
    let volume =
        json!({"spec": {"claimRef": {"namespace": "shop", "name": "data"}, "csi": {"driver": "disk.example.com"}}});
    let own = [
        node("w1", json!({"pool": "a", "disk": "ssd"})),
        node("w2", json!({"pool": "b"})),
        namespace("shop"),
        deployment("shop", "web", misspelt.clone()),
        deployment("shop", "old", misspelt),
        deployment("shop", "big", requesting("2")),
        merged(pod("shop", "big-1", on("w1", requesting("2"))), big),
        pod("shop", "intruder", on("w2", json!({}))),
        pending(pod("shop", "edge", host_port(80))),
        pending(pod("shop", "large", requesting("9"))),
        pending(merged(pod("shop", "shy", json!({})), json!({"metadata": {"labels": {"app": "shy"}}}))),
        pending(pod("shop", "db", on("w1", claim))),
        object(
            "v1",
            "PersistentVolumeClaim",
            "shop",
            "data",
            json!({"spec": {"volumeName": "data"}, "status": {"phase": "Bound"}}),
        ),
        object("v1", "PersistentVolume", "", "data", volume),
        object("storage.k8s.io/v1", "CSINode", "", "w1", json!({"spec": {"drivers": []}})),
    ];
    foreign.into_iter().map(marked).chain(own).collect()
}

fn encode(value: &str) -> String {
    form_urlencoded::byte_serialize(value.as_bytes()).collect()
}

/// The addresses that an admin can reach by links, a few of each shape.
fn linked_addresses(scene: &Scene) -> BTreeSet<String> {
    let selector = scraper::Selector::parse("a[href^='/'], form[action^='/']").unwrap();
    let (mut found, mut queue, mut by_shape) =
        (BTreeSet::new(), vec!["/".to_owned(), "/fleet".to_owned()], BTreeMap::new());
    while let Some(address) = queue.pop() {
        let (path, query) = address.split_once('?').unwrap_or((&address, ""));
        let names = Vec::from_iter(form_urlencoded::parse(query.as_bytes()).map(|(name, _)| name.into_owned()));
        let is_subject = path.starts_with("/workloads/") || path.starts_with("/history/");
        let section = if is_subject && query.is_empty() { path } else { path.split('/').nth(1).unwrap_or_default() };
        let shape = (section.to_owned(), path.matches('/').count(), names, address.contains(MARKER));
        if by_shape.insert(shape, ()).is_none() && found.insert(address.clone()) {
            let page = scene.page("admin", &address);
            let links = page.select(&selector).filter_map(|link| link.attr("href").or(link.attr("action")));
            queue.extend(links.map(|link| link.split('#').next().unwrap().to_owned()));
        }
    }
    found
}

fn api_addresses(scene: &Scene) -> BTreeSet<String> {
    let document = scene.get("admin", "/api/v1/openapi.json").json();
    let subjects = [scene.subjects("admin", "workloads"), vec!["Pod/shop/big-1".to_owned()]].concat();
    let causes =
        Vec::from_iter(scene.items("admin", "findings").iter().map(|finding| text(&finding["cause"]).to_owned()));
    let fill = |path: &String| match path.split_once('{').zip(path.split_once('}')) {
        Some(((start, _), (_, end))) => {
            let names = ["shards-only", "everyone", "w1"].map(String::from);
            let values = if path.contains("{subject}") {
                &subjects[..]
            } else if path.contains("{cause}") {
                &causes[..]
            } else {
                &names[..]
            };
            values.iter().map(|value| format!("{start}{value}{end}")).collect()
        }
        None => vec![path.clone()],
    };
    document["paths"].as_object().unwrap().keys().flat_map(fill).chain(["/metrics".to_owned()]).collect()
}

/// Every parameter that a route takes, each with the values that would bring the other namespace out.
fn variants(scene: &Scene, path: &str, past: &str) -> Vec<String> {
    let refusal = scene.get("admin", &format!("{path}?unknown=1")).body;
    let Some((_, list)) = refusal.split_once("this route takes ") else { return Vec::new() };
    let names = list.split(['"', '<']).next().unwrap().split([',', ' ']).filter(|name| !["", "and"].contains(name));
    let values = |name: &str| match name {
        "at" | "from" | "to" => vec![past],
        "format" => vec!["csv", "jsonl"],
        "ignored" => vec!["true"],
        "subject" | "workload" => {
            vec!["Deployment/shards/shards", "shards", "wef", "*", "Pod/shop/edge", "Node/w1"]
        }
        "q" => vec!["sha", "shards", "web"],
        "namespace" => vec!["shards", "shop"],
        "policy" => vec!["shards-only", "everyone"],
        "pool" | "eligiblePool" => vec!["b"],
        "node" => vec!["w1"],
        "verdict" => vec!["intruder"],
        "state" => vec!["troubled"],
        _ => vec![MARKER],
    };
    let edit = if path.ends_with("what-if") { "&select=pool%3Db" } else { "" };
    names
        .flat_map(|name| values(name).into_iter().map(move |value| format!("{path}?{name}={}{edit}", encode(value))))
        .collect()
}

#[test]
fn nothing_of_another_namespace_reaches_a_team() {
    assert!(
        [MARKER, DECOY]
            .iter()
            .all(|word| include_str!("../../../src/query/viewer/words.txt").lines().any(|it| it == *word))
    );
    let scene = Scene::start(&cluster(), SETTINGS);
    let wait_for =
        |kind: &str| eventually(kind, || scene.items("admin", &format!("history?type={kind}")).pop()).clone();
    let past = text(&wait_for("finding-opened")["time"]).to_owned();
    let shared = scene.items("admin", "findings?subject=Deployment/shop/web").remove(0);
    let acknowledgement = format!("/api/v1/acknowledgements/{}", text(&shared["cause"]));
    scene.send("admin", "PUT", &acknowledgement, r#"{"note": "shards first"}"#).success();
    // From here on, only stored sentences know these names.
    scene.api.remove(&pod("shards", "shards", json!({})));
    scene.api.remove(&deployment("shards", "wed", json!({})));
    wait_for("workload-removed");
    wait_for("finding-resolved");

    let mut addresses = &linked_addresses(&scene) | &api_addresses(&scene);
    let paths = BTreeSet::from_iter(addresses.iter().map(|address| address.split('?').next().unwrap().to_owned()));
    for path in paths {
        let is_item = path.matches('/').count() > 3 && !path.ends_with("/edge");
        addresses.extend(if is_item { vec![format!("{path}?at={past}")] } else { variants(&scene, &path, &past) });
    }
    for route in ["/what-if", "/api/v1/what-if"] {
        let edits = ["big&select=pool%3Db", "big&replicas=4", "web&select=disk-", "edge&select=pool%3Db"];
        addresses.extend(edits.map(|edit| format!("{route}?workload={edit}")));
    }
    let (mut answered, mut telling, mut leaks) = (0, 0, BTreeMap::new());
    for address in &addresses {
        let answer = scene.get("ann", address);
        let found = format!("{:?}{}", answer.headers, answer.body).to_lowercase();
        // What was asked may be repeated, as it would be of something that does not exist.
        let decoy = address.contains(MARKER).then(|| scene.get("ann", &address.replace(MARKER, DECOY)));
        let echoes =
            decoy.as_ref().map_or(0, |decoy| format!("{:?}{}", decoy.headers, decoy.body).matches(DECOY).count());
        let context = |(at, _)| {
            found[found.floor_char_boundary(usize::saturating_sub(at, 80))..found.ceil_char_boundary(at + 40)]
                .to_owned()
        };
        let places: Vec<String> = found.match_indices(MARKER).map(context).collect();
        assert!(places.len() >= echoes, "{address} treats the marker unlike the decoy");
        if places.len() > echoes {
            leaks.extend(places.into_iter().map(|place| (place, address)));
        }
        assert!(decoy.is_none_or(|decoy| decoy.status == answer.status), "{address}");
        assert!(answer.status < 500, "{address}: {answer:?}");
        if answer.status == 200 && !address.contains(MARKER) {
            answered += 1;
            telling += usize::from(address.contains("shop") && scene.get("admin", address).body.contains(MARKER));
        }
    }
    assert!(leaks.is_empty(), "{leaks:#?}");
    assert!(answered > 60 && telling > 15, "{answered} answers, and {telling} with something to hide");

    let clash = deployment("shop", "new", merged(host_port(80), json!({"priority": 9}))).to_string();
    let manifest = scene.user.write("new.json", &clash);
    assert!(scene.send("admin", "POST", "/api/v1/check", &clash).success().body.contains(MARKER));
    assert!(!scene.send("ann", "POST", "/api/v1/check", &clash).success().body.contains(MARKER));
    for command in [
        "check",
        "check MANIFEST",
        "explain -A",
        "explain wef",
        "explain web",
        "what-if --workload big --select pool=b",
        "what-if --workload * --select pool=b",
        "what-if --node w1 --drain",
        "resilience",
        "capacity",
    ] {
        for format in ["text", "json", "sarif", "markdown"] {
            let args = format!("{} -o {format}", command.replace("MANIFEST", &manifest));
            let output = scene.run("ann", &args);
            assert!(!format!("{output:?}").contains(MARKER), "{args}: {output:?}");
        }
    }
}
