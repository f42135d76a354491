//! The three capacity questions, from the command line, the API and the pages.

use serde_json::{Value, json};

use super::{assert_says, pod_of, texts};
use crate::support::objects::{self, merged, node, workload};
use crate::support::{Bayplan, FakeApi, elements, eventually};

const SETTINGS: &str = "
pools: {labels: [pool]}
policies: [{name: platform, namespaces: [shop], nodeSelector: {pool: platform}}]";

/// Nodes have 4 CPUs. `web` takes 3 of `a`, and `db` takes 2 of `b` under a PDB that allows nothing.
fn cluster() -> Vec<Value> {
    let pools = [("a", "general"), ("b", "general"), ("c", "general"), ("p", "platform")];
    let mut all = Vec::from(pools.map(|(name, pool)| node(name, json!({"pool": pool}))));
    for (name, node, cpu) in [("web", "a", "3"), ("db", "b", "2")] {
        let spec = json!({"containers": [{"name": "main", "resources": {"requests": {"cpu": cpu}}}]});
        let status = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
        let pod = pod_of("StatefulSet", name, &format!("{name}-0"), spec.clone());
        all.push(merged(pod, json!({"spec": {"nodeName": node}, "status": status})));
        all.push(workload("StatefulSet", "shop", name, spec));
    }
    all.push(json!({
        "apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"namespace": "shop", "name": "keep"},
        "spec": {"minAvailable": 1, "selector": {"matchLabels": {"app": "db"}}},
    }));
    all
}

#[test]
fn commands_and_the_server_give_the_same_answers() {
    let (user, api) = (Bayplan::new(), FakeApi::start());
    cluster().iter().for_each(|object| api.put(object));
    let settings = user.write("settings.yaml", SETTINGS);
    let input = ["--kubeconfig", api.kubeconfig(), "--config", &settings];
    let ask = |line: &str| user.run(&[&line.split(' ').collect::<Vec<_>>(), &input[..]].concat()).success();
    let server = user.start(&[&["serve"], &input[..]].concat());

    let table = ask("capacity -o json").json();
    assert_eq!(elements(&table["items"]), server.items("/api/v1/capacity"));
    let general = &table["items"][0];
    assert_eq!([&general["name"], &general["removable"]], [&json!("general"), &json!(["c"])], "{table}");
    assert_eq!(
        general["causes"][0],
        json!({"why": "PDB shop/keep allows no eviction even with every pod ready", "nodes": ["b"]})
    );
    assert!(ask("capacity --pool general").stdout.contains("Keeps 1 node (b): PDB shop/keep"));
    assert_says(&server.html("/pools/general"), "#capacity", "1 of its 3 nodes can be removed");
    assert_says(&server.html("/nodes/b"), "#capacity li", "PDB shop/keep allows no eviction");
    assert_eq!(texts(&server.html("/nodes/c"), "#capacity h2"), ["This node can go"]);
    assert!(server.get("/metrics").body.contains("bayplan_pool_removable_nodes{pool=\"general\"} 1\n"));

    let explained = &ask("explain sts/web -n shop -o json").json()["workloads"][0];
    assert_eq!(explained["moreReplicas"], 2);
    assert_eq!(explained["limitedBy"], server.json("/api/v1/workloads/StatefulSet/shop/web")["limitedBy"]);
    assert_says(&server.html("/workloads/StatefulSet/shop/web"), ".note", "2 more replicas fit now");

    let moved = ask("what-if --policy platform -o json").json();
    assert_eq!([&moved["outcome"], &moved["moreNodes"][0]["nodes"]], [&json!("breaks"), &json!(1)], "{moved}");
    eventually("the move to be worked out", || {
        texts(&server.html("/policies/platform"), "#move").concat().contains("1 more node like p").then_some(())
    });
    let grown = ask("what-if --workload sts/* -n shop --select pool=platform --add 1 --like platform -o json").json();
    assert_eq!(grown["outcome"], "safe", "{grown}");

    api.put(&objects::node("d", json!({"pool": "general"})));
    eventually("the new node's row", || server.items("/api/v1/capacity?subject=Node/d").pop());
}

#[test]
fn the_demo_shows_each_question() {
    let server = Bayplan::new().start(&["demo"]);
    eventually("the first table", || (server.get("/api/v1/capacity").status == 200).then_some(()));
    let pools = server.items("/api/v1/capacity");
    assert!(pools.iter().any(|pool| pool["removable"] != json!([])), "{pools:?}");
    assert_says(&server.html("/policies/platform"), "#move h2", "Plan the move");
    assert_says(&server.html("/workloads/Deployment/payments/invoices"), ".note", "more replica");
}
