//! A finding ends at something that a person can change, and its cause is true of every finding that shares it.

use super::after_binding::controller;
use super::*;
use crate::engine::findings::{PodState, Verdict};

fn requesting(resources: &str) -> String {
    format!("containers: [{{name: main, resources: {{limits: {{{resources}}}}}}}]")
}

fn pending(name: &str, spec: &str) -> [Value; 2] {
    let owner = controller("ReplicaSet", name, 1, spec);
    [pod_of(&owner, &format!("{name}-1"), ""), owner]
}

fn with_claim(pod: Value, claim: &str) -> Value {
    with(pod, &format!("spec: {{volumes: [{{name: data, persistentVolumeClaim: {{claimName: {claim}}}}}]}}"))
}

fn volume_in(zone: &str, name: &str) -> [Value; 2] {
    let term = format!("{{matchExpressions: [{{key: topology.kubernetes.io/zone, operator: In, values: [{zone}]}}]}}");
    [
        object("v1", "PersistentVolumeClaim", name, &format!("spec: {{volumeName: {name}}}, status: {{phase: Bound}}")),
        object(
            "v1",
            "PersistentVolume",
            name,
            &format!("spec: {{nodeAffinity: {{required: {{nodeSelectorTerms: [{term}]}}}}}}"),
        ),
    ]
}

#[test]
fn a_device_shortage_names_its_holders_and_why_so_few_nodes_are_eligible() {
    let spec = format!("nodeSelector: {{pool: gpu}}, {}", requesting("nvidia.com/gpu: 1"));
    let gpu = with(node("g1", "pool: gpu"), "status: {allocatable: {nvidia.com/gpu: 1}}");
    let mut world = World::new(
        &[&[gpu, node("n1", ""), node("n2", ""), bare_pod("train", "g1", &spec)], &pending("web", &spec)[..]].concat(),
    );
    let summary = &world.wait(2).finding("web").summary;
    assert_has(summary, "the rest is held by Pod/ns/train");
    assert_has(summary, r#"The other 2 nodes are ruled out by the requirement pool="gpu""#);
}

#[test]
fn a_resource_that_is_offered_under_another_name_gets_a_tested_fix() {
    let shared = with(node("g1", ""), "status: {allocatable: {nvidia.com/gpu.shared: 4, nvidia.com/gpu: 0}}");
    let mut world = World::new(&[&[shared], &pending("web", &requesting("nvidia.com/gpu: 1"))[..]].concat());
    assert_eq!(world.wait(2).alarms(), ["error unschedulable web"]);
    assert_has(&world.finding("web").summary, "which no node offers at all; there is nvidia.com/gpu.shared");
    assert_has(&world.commands("web")[0], r#""nvidia.com/gpu.shared":"1""#);
}

#[test]
fn two_pending_pods_of_a_stateful_set_get_a_finding_each() {
    let db = with(controller("StatefulSet", "db", 2, ""), "spec: {podManagementPolicy: Parallel}");
    let pods = [with_claim(pod_of(&db, "db-0", ""), "gone"), with_claim(pod_of(&db, "db-1", ""), "far")];
    let mut world =
        World::new(&[&[node("n1", "topology.kubernetes.io/zone: a"), db], &pods[..], &volume_in("b", "far")].concat());
    let findings = &world.wait(2).workload("db").findings;
    let about = |pod: &str| findings.iter().filter(|it| it.bears_on_pod(&pod.into())).collect::<Vec<_>>();
    assert_eq!((about("db-0").len(), about("db-1").len()), (1, 1));
    assert_has(&about("db-0")[0].fixes[0].summary, "create PVC gone in namespace ns");
    assert_has(
        &about("db-1")[0].fixes[0].summary,
        r#"add a node where the volume is, in topology.kubernetes.io/zone="b""#,
    );
}

#[test]
fn volumes_in_a_zone_without_a_node_are_one_cause_and_shortages_on_different_nodes_are_two() {
    let on = |host: &str| {
        let term = format!("{{matchExpressions: [{{key: kubernetes.io/hostname, operator: In, values: [{host}]}}]}}");
        format!(
            "affinity: {{nodeAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: {{nodeSelectorTerms: [{term}]}}}}}}, {}",
            requesting("cpu: 9")
        )
    };
    let stranded = ["a", "b"].map(|name| with_claim(bare_pod(name, "", ""), name));
    let nodes = ["n1", "n2"].map(|name| node(name, "topology.kubernetes.io/zone: x"));
    let all = [
        nodes,
        stranded,
        volume_in("far", "a"),
        volume_in("far", "b"),
        pending("one", &on("n1")),
        pending("two", &on("n2")),
    ];
    let mut world = World::new(&all.concat());
    world.wait(2);
    assert_eq!(world.finding("a").cause, world.finding("b").cause);
    assert_ne!(world.finding("one").cause, world.finding("two").cause);
}

#[test]
fn pods_behind_a_lower_ordinal_name_it() {
    let db = controller("StatefulSet", "db", 3, &requesting("cpu: 9"));
    let mut world = World::new(&[node("n1", ""), pod_of(&db, "db-0", ""), db]);
    assert_has(&world.wait(2).finding("db").summary, "will not create its 2 later pods until this one is Ready");
    let behind = world.workload("db").account.shortages.iter().find(|it| it.state == PodState::NotCreated).unwrap();
    assert_eq!((behind.pods, behind.finding), (2, Some(0)));
    assert_has(&behind.detail, "until db-0 is Ready");
}

#[test]
fn a_daemon_set_on_many_full_nodes_has_one_finding_and_a_priority_to_fix_it() {
    let agent = controller("DaemonSet", "agent", 40, &requesting("cpu: 1"));
    let on = |number| {
        let name = format!("n{number}");
        let term = format!("{{matchFields: [{{key: metadata.name, operator: In, values: [{name}]}}]}}");
        let affinity = format!(
            "spec: {{affinity: {{nodeAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: {{nodeSelectorTerms: [{term}]}}}}}}}}"
        );
        [
            node(&name, ""),
            bare_pod(&name, &name, &requesting("cpu: 4")),
            with(pod_of(&agent, &format!("agent-{number}"), ""), &affinity),
        ]
    };
    let mut world = World::new(&Vec::from_iter((0..40).flat_map(on).chain([agent.clone()])));
    assert_eq!(world.wait(2).alarms(), ["error unschedulable agent"]);
    assert_eq!(world.finding("agent").pods.len(), 40);
    assert_has(&world.commands("agent")[0], r#""priorityClassName":"system-node-critical""#);
}

#[test]
fn every_taint_is_named_when_there_are_more_than_three() {
    let nodes =
        ["a", "b", "c", "d"].map(|name| tainted(node(name, ""), &format!("key: taint-{name}, effect: NoSchedule")));
    let world = World::new(&[&nodes[..], &pending("web", "")].concat());
    assert_has(&world.finding("web").summary, "taint-d");
}

#[test]
fn a_toleration_that_the_operator_lost_is_not_added_again_and_its_pod_is_not_replaced() {
    let spec = "spec: {affinity: {tolerations: [{key: db, operator: Exists}]}}";
    let cluster = object("postgresql.cnpg.io/v1", "Cluster", "pg", spec);
    let job = owned_by(&cluster, controller("Job", "pg-init", 1, ""));
    let pods =
        [pod_of(&job, "pg-init-1", ""), with(bare_pod("pg-1", "", ""), "metadata: {labels: {cnpg.io/cluster: pg}}")];
    let world =
        World::new(&[&[tainted(node("n1", ""), "key: db, effect: NoSchedule"), cluster, job], &pods[..]].concat());
    for name in ["pg", "pg-1"] {
        assert_has(
            &world.finding(name).summary,
            "Cluster/ns/pg tolerates db:NoSchedule, but its operator has not passed that on",
        );
        assert_eq!(world.commands(name), NONE);
    }
}

#[test]
fn a_workload_that_is_down_is_not_compliant() {
    let settings = "policies: [{name: fast, namespaces: [ns], nodeSelector: {disk: ssd}}]";
    let spec = format!("nodeSelector: {{disk: ssd}}, {}", requesting("cpu: 9"));
    let mut world = World::with_settings(settings, &[&[node("n1", "disk: ssd")], &pending("web", &spec)[..]].concat());
    assert_eq!(world.wait(2).workload("web").facts.verdicts["fast"], Verdict::Nowhere);
}

#[test]
fn the_causes_of_the_last_release_keep_their_ids() {
    let spec = format!("nodeSelector: {{disk: ssd}}, {}", requesting("cpu: 9"));
    let mut world = World::new(
        &[&[node("n1", "disk: ssd")], &pending("big", &spec)[..], &pending("lost", "nodeSelector: {a: b}")].concat(),
    );
    world.wait(2);
    assert_eq!(
        [&world.finding("big").cause, &world.finding("lost").cause].map(|id| id.as_str()),
        ["444291f8b1c92b06", "ff4ad2990229767b"]
    );
}
