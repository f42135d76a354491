//! `drain-blocked` and `single-point-of-failure`.

use super::pdbs::budget;
use super::*;

#[test]
fn a_budget_is_evaluated_with_every_pod_that_it_covers_and_all_of_them_healthy() {
    let nodes = vec![node("a", ""), node("b", "")];
    let mut world = cluster([nodes, app("web", "", &["a"]), budget("keep", "web", "minAvailable: 1")]);
    assert_eq!(world.findings(), ["info drain-blocked web"]);
    assert_has(&world.commands("web")[0], r#"{"spec":{"maxUnavailable":1,"minAvailable":null}}"#);
    let canary = with(workload("ReplicaSet", "canary", ""), "spec: {template: {metadata: {labels: {app: web}}}}");
    let unready = with(pod_of(&canary, "canary-0", "b"), "status: {conditions: []}");
    assert_eq!(world.apply(&[canary, unready]).findings(), NONE);
}

#[test]
fn replicas_on_one_node_are_told_only_where_they_could_be_apart() {
    let together = "affinity: {podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: \
        [{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: web}}}]}}";
    for (kind, spec, nodes, is_told) in [
        ("ReplicaSet", "", &["a", "a"][..], true),
        ("ReplicaSet", "", &["a"], false),
        ("ReplicaSet", "", &["a", "a", "b"], false),
        ("ReplicaSet", "nodeSelector: {disk: ssd}", &["a", "a"], false),
        ("ReplicaSet", together, &["a", "a"], false),
        ("Job", "", &["a", "a"], false),
    ] {
        let world = cluster([vec![node("a", "disk: ssd"), node("b", "")], replicas(kind, "web", spec, nodes)]);
        assert_eq!(world.findings() == ["info single-point-of-failure web"], is_told, "{kind} {spec} {nodes:?}");
    }
    let mut world = cluster([vec![node("a", "")], app("web", "", &["a", "a"])]);
    assert_eq!(world.findings(), NONE);
    assert_has(&world.apply(&[node("b", "")]).finding("web").summary, "2 replicas are all on a");
}
