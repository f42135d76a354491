//! No page grows with the cluster.

use serde_json::{Value, json};

use super::{assert_says, serve};
use crate::support::objects;

#[test]
fn every_page_is_small_with_5000_nodes_in_one_pool_and_1000_findings() {
    let name = |n: usize| format!("ip-10-{}-{}-17.eu-central-1.compute.internal", n / 250, n % 250);
    let labels = |n| json!({"rack": format!("rack-{}", n % 500), "node.kubernetes.io/worker": "true"});
    let mut cluster: Vec<Value> = (0..5000).map(|n| objects::node(&name(n), labels(n))).collect();
    cluster.extend((0..1000).map(|n| {
        let selector = if n % 2 == 0 { json!({"node.kubernetes.io/worker": ""}) } else { json!({"rack": "rack-2"}) };
        let (namespace, name) = (format!("team-{}", n % 400), format!("a-service-with-a-rather-long-name-{n}"));
        objects::deployment(&namespace, &name, json!({"nodeSelector": selector}))
    }));
    cluster.extend((0..300).map(|n| objects::pod("batch", &format!("job-{n}"), json!({"nodeName": name(0)}))));
    cluster.push(objects::cc_runtime("kata", json!({"node.kubernetes.io/worker": "true"})));
    let server = serve(&cluster, "policies: [{name: racked, namespaces: ['team-*'], nodeSelector: {rack: rack-1}}]");
    assert_says(&server.html("/findings"), ".pager", "of 1000");
    for path in [
        "/",
        "/findings",
        "/workloads",
        "/workloads/Deployment/team-0/a-service-with-a-rather-long-name-0",
        "/workloads/Deployment/team-1/a-service-with-a-rather-long-name-1",
        "/operands",
        "/operands/CcRuntime/kata",
        "/pools",
        "/pools?by=kubernetes.io/hostname",
        "/pools?by=rack",
        "/pools/worker-linux-amd64",
        "/nodes",
        &format!("/nodes/{}", name(0)),
        "/labels",
        "/labels/kubernetes.io/hostname",
        "/labels/rack",
        "/policies",
        "/policies/racked",
        "/what-if?having=rack%3Drack-2&action=remove",
        "/history",
        "/history/compare?from=2020-01-01",
        "/search?q=a",
    ] {
        let size = server.get(path).success().body.len();
        assert!(size < 200_000, "{path} is {size} bytes");
    }
}
