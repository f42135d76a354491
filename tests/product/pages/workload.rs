//! The evidence on a workload's or a pod's page.

use serde_json::{Value, json};

use super::{assert_says, hrefs, pod_of, serve, texts};
use crate::support::objects::{deployment, merged, node, workload};

const CONTROL_PLANE: &str = "node-role.kubernetes.io/control-plane";

fn with_cpu(node: Value, cpu: &str) -> Value {
    merged(node, json!({"status": {"allocatable": {"cpu": cpu}}}))
}

fn tainted(node: Value, key: &str) -> Value {
    merged(node, json!({"spec": {"taints": [{"key": key, "effect": "NoSchedule"}]}}))
}

#[test]
fn the_closest_node_is_the_one_that_the_smallest_real_change_opens() {
    let large = json!({"containers": [{"name": "main", "resources": {"requests": {"cpu": "16"}}}]});
    let server = serve(
        &[
            with_cpu(node("a-small", json!({})), "990m"),
            with_cpu(node("b-large", json!({})), "14990m"),
            with_cpu(tainted(node("z-control", json!({CONTROL_PLANE: "true"})), CONTROL_PLANE), "64"),
            deployment("shop", "large", large),
            deployment("shop", "exact", json!({"nodeSelector": {CONTROL_PLANE: "true"}})),
            deployment("shop", "empty", json!({"nodeSelector": {CONTROL_PLANE: ""}})),
        ],
        "",
    );
    let page = |name| server.html(&format!("/workloads/Deployment/shop/{name}"));
    for (name, closest) in [("large", "b-large"), ("exact", "z-control"), ("empty", "z-control")] {
        assert_eq!(texts(&page(name), ".closest a"), [closest], "{name}");
    }
    assert_says(&page("large"), ".fatal .present", "at most 14990m free on an eligible node");
}

#[test]
fn a_pod_shows_the_finding_and_the_fix_of_its_workload() {
    let lost = json!({"nodeSelector": {"disk": "SSD"}});
    let server = serve(
        &[
            node("a", json!({"disk": "ssd"})),
            workload("StatefulSet", "shop", "db", lost.clone()),
            pod_of("StatefulSet", "db", "db-0", lost),
            pod_of("StatefulSet", "cache", "cache-0", json!({"nodeName": "a"})),
        ],
        "",
    );
    let (page, of_workload) = (server.html("/workloads/Pod/shop/db-0"), server.html("/workloads/StatefulSet/shop/db"));
    assert_eq!(texts(&page, "h1"), ["db-0 Pending"]);
    assert_eq!(hrefs(&page, "#owner a"), ["/workloads/StatefulSet/shop/db"]);
    assert_says(&page, "#findings .fixes", "kubectl");
    assert_eq!(texts(&page, ".summary, .fixes"), texts(&of_workload, ".summary, .fixes"));
    assert_eq!(texts(&server.html("/workloads/Pod/shop/cache-0"), "#placed td:first-child"), ["a"]);
}

#[test]
fn an_operand_with_several_sets_of_constraints_shows_them_all() {
    let part = |name, pool| json!({"name": name, "nodeSelector": {"pool": pool}});
    let serving = json!({
        "apiVersion": "operator.knative.dev/v1beta1", "kind": "KnativeServing",
        "metadata": {"namespace": "knative", "name": "serving"},
        "spec": {"workloads": [part("activator", "core"), part("webhook", "edge")]},
    });
    let server = serve(&[node("a", json!({"pool": "core"})), serving], "");
    let path = "/workloads/KnativeServing/knative/serving";
    let page = server.html(path);
    assert_eq!(texts(&page, ".constraints .wanted .value"), [r#""core""#, r#""edge""#]);
    let other = hrefs(&page, ".constraints header a").pop().unwrap();
    assert_says(&server.html(other.trim_end_matches("#grid")), "#grid h2", "webhook");
    assert_eq!(server.json(&format!("/api/v1{path}"))["otherParts"][0]["eligible"], json!([]));
}
