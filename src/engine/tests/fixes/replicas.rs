//! A fix is offered only if every replica, with its own volumes, then has a node with room.

use super::*;

const TYPO: &str = "nodeSelector: {disk: SSD}";

fn replicas(count: usize, workload: Value) -> Value {
    with(workload, &format!("spec: {{replicas: {count}}}"))
}

/// A StatefulSet's running pod, with its claim and its volume in a zone.
fn replica(db: &Value, ordinal: usize, node: &str, zone: &str) -> [Value; 3] {
    let (claim, volume) = (format!("data-db-{ordinal}"), format!("disk-{ordinal}"));
    let terms = format!("[{{matchExpressions: [{{key: zone, operator: In, values: [{zone}]}}]}}]");
    [
        object(
            "v1",
            "PersistentVolume",
            &volume,
            &format!("spec: {{nodeAffinity: {{required: {{nodeSelectorTerms: {terms}}}}}}}"),
        ),
        object(
            "v1",
            "PersistentVolumeClaim",
            &claim,
            &format!(
                "spec: {{volumeName: {volume}}}, status: {{phase: Bound}}, metadata: {{annotations: {{pv.kubernetes.io/bind-completed: 'yes'}}}}"
            ),
        ),
        with(
            pod_of(db, &format!("db-{ordinal}"), node),
            &format!("spec: {{volumes: [{{name: data, persistentVolumeClaim: {{claimName: {claim}}}}}]}}"),
        ),
    ]
}

#[test]
fn a_policy_fix_never_parts_a_replica_from_its_disk() {
    let db = with(
        workload("StatefulSet", "db", ""),
        "spec: {replicas: 2, volumeClaimTemplates: [{metadata: {name: data}}]}",
    );
    let nodes = [node("a", "zone: a"), node("b", "zone: b"), node("core-a", "zone: a, apl: core"), db.clone()];
    let objects = [&nodes[..], &replica(&db, 0, "a", "a"), &replica(&db, 1, "b", "b")].concat();
    let mut world =
        World::with_settings("policies: [{name: core, namespaces: [ns], nodeSelector: {apl: core}}]", &objects);
    assert_eq!(world.findings(), ["error off-policy db"]);
    assert_eq!(world.commands("db"), NONE);
    world.apply(&[node("core-b", "zone: b, apl: core")]);
    assert_has(&world.finding("db").fixes[0].summary, "restarts its 2 running pods");
    assert_eq!(world.forbid("PersistentVolume").commands("db"), NONE);
}

#[test]
fn room_for_one_replica_is_not_room_for_all() {
    let own = "labelSelector: {matchLabels: {app: web}}, topologyKey: kubernetes.io/hostname";
    for needs in [
        "containers: [{name: main, resources: {requests: {cpu: 3}}}]".to_owned(),
        "containers: [{name: main, ports: [{containerPort: 80, hostPort: 80}]}]".to_owned(),
        format!("affinity: {{podAntiAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: [{{{own}}}]}}}}"),
        format!("topologySpreadConstraints: [{{{own}, maxSkew: 1, minDomains: 2, whenUnsatisfiable: DoNotSchedule}}]"),
    ] {
        let web = replicas(2, workload("Deployment", "web", &format!("{TYPO}, {needs}")));
        let mut world = World::new(&[node("a", "disk: ssd"), web]);
        assert_eq!(world.commands("web"), NONE, "{needs}");
        assert_eq!(world.apply(&[node("b", "disk: ssd")]).commands("web").len(), 2, "{needs}");
    }
}

#[test]
fn a_daemon_set_needs_room_on_each_node_that_a_fix_opens() {
    let cpu = "containers: [{name: main, resources: {requests: {cpu: 3}}}]";
    let agent = workload("DaemonSet", "agent", &format!("{TYPO}, {cpu}"));
    let mut world = World::new(&[node("a", "disk: ssd"), node("b", "disk: ssd"), bare_pod("big", "b", cpu), agent]);
    assert_eq!(world.commands("agent"), NONE);
    assert_ne!(world.delete("Pod/ns/big").commands("agent"), NONE);
}

#[test]
fn a_request_is_lowered_so_that_every_replica_fits_and_no_further_than_a_limit_range_allows() {
    let big =
        replicas(3, workload("StatefulSet", "big", "containers: [{name: main, resources: {requests: {cpu: 6}}}]"));
    let mut world = World::new(&[node("a", ""), node("b", ""), pod_of(&big, "big-0", ""), big]);
    assert_has(&world.wait(2).commands("big")[0], r#"{"cpu":"1500m"}"#);
    world.apply(&[object("v1", "LimitRange", "least", "spec: {limits: [{type: Container, min: {cpu: 3}}]}")]);
    assert_eq!(world.commands("big"), NONE);
}

#[test]
fn a_new_label_goes_on_enough_nodes_that_have_room() {
    let cpu = "containers: [{name: main, resources: {requests: {cpu: 3}}}]";
    let web = replicas(2, workload("Deployment", "web", &format!("nodeSelector: {{fast: x}}, {cpu}")));
    let world =
        World::new(&[node("a", ""), node("b", ""), node("c", ""), node("d", ""), bare_pod("big", "a", cpu), web]);
    assert_eq!(world.commands("web")[1], "kubectl label nodes b c fast=x --overwrite");
}

#[test]
fn a_label_is_put_back_on_every_node_that_lost_it() {
    let [web, api] = ["web", "api"].map(|name| workload("ReplicaSet", name, "nodeSelector: {team: shop}"));
    let rest = [node("other", ""), pod_of(&web, "p", "a"), pod_of(&api, "q", "b"), web, api];
    let names = ["a", "b", "c"];
    let mut world = World::new(&[&names.map(|name| node(name, "team: shop"))[..], &rest].concat());
    for name in names {
        world.apply(&[node(name, "")]);
    }
    assert_has(&world.finding("web").summary, "3 nodes had it (a, b and c)");
    assert_eq!(world.commands("web")[0], "kubectl label nodes a b c team=shop --overwrite");

    // To one who did not see it go, every workload's pods tell.
    let late = World::new(&[&names.map(|name| node(name, ""))[..], &rest].concat());
    assert_eq!(late.commands("web")[0], "kubectl label nodes a b team=shop --overwrite");
}

#[test]
fn every_pod_that_has_drifted_is_moved() {
    let web = replicas(3, workload("ReplicaSet", "web", "nodeSelector: {disk: ssd}"));
    let pods = [pod_of(&web, "p", "a"), pod_of(&web, "q", "a"), pod_of(&web, "r", "b")];
    let mut world = World::new(&[&[node("a", ""), node("b", "disk: ssd"), web][..], &pods].concat());
    assert_eq!(world.commands("web")[0], "kubectl -n ns delete pod p q --ignore-not-found");
    assert_has(&world.finding("web").fixes[0].summary, "2 of its 3 pods");
    assert_has(&world.delete("Pod/ns/r").commands("web")[0], "label nodes a disk=ssd");
}
