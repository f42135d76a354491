//! `what-if` and `resilience` as users meet them: on the command line, in the API and on the pages.

use serde_json::{Value, json};

use crate::support::objects::{self, merged};
use crate::support::{Bayplan, FakeApi, elements, eventually_eq, text};

/// `web` needs 3 CPUs and can move once. `db` has a PDB that allows nothing.
fn cluster(nodes: &[&str]) -> Vec<Value> {
    let node =
        |name: &&str| objects::node(&format!("{name}.example.com"), json!({"topology.kubernetes.io/zone": name}));
    let mut all: Vec<Value> = nodes.iter().map(node).collect();
    for (name, node, cpu) in [("web", "a", "3"), ("db", "b", "2")] {
        let spec = json!({"containers": [{"name": "main", "resources": {"requests": {"cpu": cpu}}}]});
        let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": name, "controller": true});
        let running = json!({
            "metadata": {"labels": {"app": name}, "ownerReferences": [owner]},
            "spec": {"nodeName": format!("{node}.example.com")},
            "status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]},
        });
        all.push(merged(objects::pod("shop", &format!("{name}-1"), spec.clone()), running));
        all.push(objects::workload("ReplicaSet", "shop", name, spec));
    }
    all.push(json!({
        "apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"namespace": "shop", "name": "keep"},
        "spec": {"minAvailable": 1, "selector": {"matchLabels": {"app": "db"}}},
    }));
    all
}

/// A snapshot says which kinds the cluster has none of.
fn snapshot(user: &Bayplan, nodes: &[&str]) -> String {
    let (api, file) = (FakeApi::start(), user.path("snapshot.json"));
    cluster(nodes).iter().for_each(|object| api.put(object));
    user.run(&["snapshot", &file, "--kubeconfig", api.kubeconfig()]).success();
    file
}

#[test]
fn files_that_lack_a_kind_are_not_taken_to_be_complete() {
    let user = Bayplan::new();
    let file = user.write("cluster.json", objects::list(&cluster(&["a", "b", "c"])));
    let ask =
        |extra: &[&str]| user.run(&[&["what-if", "--from", &file, "--node", "a", "--drain"], extra].concat()).stdout;
    let doubted = ask(&[]);
    assert!(doubted.starts_with("uncertain:") && doubted.contains("--assume-complete"), "{doubted}");
    assert!(doubted.contains("Not checked: LimitRange") && !doubted.contains("CronJob"), "{doubted}");
    let brief = ask(&["--assume-complete"]);
    assert!(
        brief.starts_with("safe:") && !brief.contains("Pod/shop/web-1") && !brief.contains("Not checked"),
        "{brief}"
    );
    assert!(ask(&["--assume-complete", "-v"]).contains("Pod/shop/web-1 -> c.example.com"));
}

#[test]
fn require_is_a_gate_and_the_verdict_comes_first() {
    let user = Bayplan::new();
    let file = user.write("cluster.json", objects::list(&cluster(&["a", "b"])));
    let run = |line: &str| {
        user.run(
            &["what-if", "--assume-complete", "--from", &file].into_iter().chain(line.split(' ')).collect::<Vec<_>>(),
        )
    };
    let broken = run("--node a --drain").success().stdout;
    assert!(
        broken.starts_with("breaks: Draining a.example.com would leave 1 pod not Running: no eligible node"),
        "{broken}"
    );
    assert!(broken.contains("Add 1 more node like a.example.com"), "{broken}");
    for (line, status) in [
        ("--node a --drain --require safe", 1),
        ("--node a --drain --require breaks", 0),
        ("--node b --drain --require breaks", 1),
        ("--node a --roll --require safe", 1),
        ("--node a --roll --surge 1 --require safe", 0),
        ("--node a --drain --surge 1", 2),
        ("--node a --roll --max-unavailable 0", 2),
        ("--node a --drain --require fine", 2),
        ("--node a --drain --outage", 2),
    ] {
        assert_eq!(run(line).code, Some(status), "{line}");
    }
}

#[test]
fn the_commands_give_what_the_api_does() {
    let user = Bayplan::new();
    let file = snapshot(&user, &["a", "b", "c"]);
    let server = user.start(&["serve", "--from", &file]);
    let answer = user.run(&["what-if", "--from", &file, "--node", "a", "--drain", "-o", "json"]).success().json();
    assert_eq!(merged(answer.clone(), json!({"stale": false})), server.json("/api/v1/what-if?node=a&action=drain"));
    let pod = json!({
        "pod": "Pod/shop/web-1", "subject": "ReplicaSet/shop/web", "fate": "moves",
        "from": "a.example.com", "to": "c.example.com", "why": "it fits on a node",
    });
    assert_eq!((text(&answer["outcome"]), &answer["pods"]), ("safe", &json!([pod])));

    let table = user.run(&["resilience", "--from", &file, "-o", "json"]).success().json();
    assert_eq!(elements(&table["items"]), server.items("/api/v1/resilience"));
    let worst = &table["items"][0];
    assert_eq!([&worst["lost"], &worst["outcome"]], ["Node/b.example.com", "blocked"]);
    assert_eq!(worst["workloads"], json!(["ReplicaSet/shop/db"]));
    assert_eq!(server.json(&format!("/api/v1/what-if?{}", text(&worst["whatIf"])))["summary"], worst["summary"]);
    assert_eq!(server.json("/api/v1/resilience?kind=zone&outcome=safe")["total"], 3);
    user.run(&["resilience", "--from", &file, "--require", "safe"]).expect_code(1);
}

#[test]
fn the_table_follows_the_cluster_on_its_page_and_in_the_metrics() {
    let api = FakeApi::start();
    cluster(&["a", "b"]).iter().for_each(|object| api.put(object));
    let server = Bayplan::new().start(&["serve", "--kubeconfig", api.kubeconfig()]);
    assert!(server.get("/resilience").success().body.contains("0 of 2 nodes can be drained safely"));
    assert!(server.get("/metrics").body.contains("bayplan_resilience{kind=\"node\",outcome=\"breaks\"} 1\n"));
    api.put(&objects::node("c", json!({})));
    eventually_eq("the new node's room", 2, || server.items("/api/v1/resilience?kind=Node&outcome=safe").len());
}

#[test]
fn the_page_answers_every_form() {
    let user = Bayplan::new();
    let server = user.start(&["serve", "--from", &user.write("cluster.json", objects::list(&cluster(&["a", "b"])))]);
    for (query, status, phrase) in [
        ("node=&action=", 200, "nothing to try"),
        ("node=b&action=drain", 200, "would never finish: PDB shop/keep"),
        ("workload=replicaset/shop/web&select=disk=ssd", 200, "would leave 1 pod not Running"),
        ("workload=Deployment/shop/gone", 400, "no workload"),
        ("node=a&label=zone-", 400, "there is topology.kubernetes.io/zone"),
    ] {
        let page = server.get(&format!("/what-if?{query}"));
        assert!(page.status == status && page.body.contains(phrase), "{query}: {} {}", page.status, page.body);
    }
}

#[test]
fn the_demo_has_a_node_that_cannot_be_drained_and_one_that_can() {
    let server = Bayplan::new().start(&["demo"]);
    eventually_eq("the first table", 200, || server.get("/api/v1/resilience").status);
    let blocked = server.items("/api/v1/resilience?outcome=blocked&subject=Deployment/payments/invoices");
    assert!(text(&blocked[0]["summary"]).contains("PDB payments/invoices allows no eviction"), "{blocked:?}");
    assert!(!server.items("/api/v1/resilience?outcome=safe&kind=Node").is_empty());
}
