//! Policies: verdicts, exemptions and faults of the policy itself.

use super::*;

const POLICY: &str = "policies: [{name: core, workloads: ['*/ns/in-*'], nodeSelector: {apl: core}, exclusive: true, except: ['*/ns/*-excepted']}]";

fn verdicts(world: &World) -> Vec<String> {
    world.view().policies()[0]
        .workloads
        .iter()
        .map(|(workload, verdict)| format!("{verdict} {}", workload.subject.name))
        .collect()
}

#[test]
fn each_workload_is_compliant_not_pinned_outside_or_an_intruder() {
    let world = World::with_settings(
        POLICY,
        &[
            node("core", "apl: core, pool: one"),
            node("other", "pool: two"),
            workload("CronJob", "in-by-another-label", "nodeSelector: {pool: one}"),
            workload("CronJob", "in-elsewhere", "nodeSelector: {pool: two}"),
            workload("CronJob", "in-excepted", "nodeSelector: {pool: two}"),
            workload("CronJob", "in-loose", ""),
            workload("CronJob", "tenant-excepted", "nodeSelector: {apl: core}"),
            workload("CronJob", "tenant-loose", ""),
            workload("DaemonSet", "in-agent", ""),
            bare_pod("tenant-pod", "core", ""),
        ],
    );
    assert_eq!(
        verdicts(&world),
        ["compliant in-by-another-label", "outside in-elsewhere", "lucky in-loose", "intruder tenant-pod"]
    );
    assert_eq!(
        world.findings(),
        ["error off-policy in-elsewhere", "warning policy-unenforced in-loose", "warning pool-intruder tenant-pod"]
    );
    assert_has(&world.commands("in-elsewhere")[0], r#"{"apl":"core","pool":null}"#);
}

#[test]
fn a_default_template_is_fixed_by_dropping_the_selector() {
    let map = object("v1", "ConfigMap", "config-defaults", "data: {default-pod-template: 'nodeSelector: {apl: core}'}");
    let world = World::with_settings(POLICY, &[node("core", "apl: core"), node("other", ""), map]);
    assert_eq!(world.findings(), ["warning pool-intruder config-defaults"]);
    assert_has(world.finding("config-defaults").fixes[0].yaml.as_ref().unwrap(), "nodeSelector: {}");
}

#[test]
fn cordoning_the_other_nodes_does_not_enforce_a_policy() {
    let objects = [
        node("core", "apl: core"),
        with(node("other", ""), "spec: {unschedulable: true}"),
        workload("CronJob", "in-loose", ""),
    ];
    assert_eq!(verdicts(&World::with_settings(POLICY, &objects)), ["lucky in-loose"]);
}

#[test]
fn an_agent_must_reach_every_node_that_could_run_it() {
    let policy = "policies: [{name: agents, workloads: ['DaemonSet/ns/*'], everyNode: true}]";
    let agent = workload("DaemonSet", "agent", "nodeSelector: {kubernetes.io/os: linux}");
    let mut world = World::with_settings(policy, &[node("a", ""), node("win", "kubernetes.io/os: windows"), agent]);
    assert_eq!(verdicts(&world), ["compliant agent"]);
    assert_eq!(
        world.apply(&[tainted(node("gpu", ""), "key: gpu, effect: NoSchedule")]).findings(),
        ["warning coverage-gap agent"]
    );
    assert_eq!(verdicts(&world), ["outside agent"]);
}

#[test]
fn a_policy_that_matches_or_covers_nothing_says_so() {
    let world = World::with_settings(POLICY, &[node("a", "apl: Core")]);
    let notes = [
        r#"Policy core selects apl="core", which matches no node; some have apl="Core"."#,
        "Policy core covers no workload.",
    ];
    assert_eq!(world.view().policies()[0].notes, notes);
}

#[test]
fn neither_having_no_node_nor_being_held_by_volumes_is_luck() {
    let db = workload("StatefulSet", "in-db", "");
    let zone = "{nodeSelectorTerms: [{matchExpressions: [{key: zone, operator: In, values: [a]}]}]}";
    let claim = "spec: {volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]}";
    let mut world = World::with_settings(
        POLICY,
        &[
            node("core", "apl: core, zone: a"),
            node("other", "zone: b"),
            tainted(node("spare", "apl: core, spare: x"), "key: spare, effect: NoSchedule"),
            object("v1", "PersistentVolume", "disk", &format!("spec: {{nodeAffinity: {{required: {zone}}}}}")),
            object("v1", "PersistentVolumeClaim", "data", "spec: {volumeName: disk}, status: {phase: Bound}"),
            with(pod_of(&db, "in-db-0", "core"), claim),
            db,
            workload("CronJob", "in-kept-off", "nodeSelector: {spare: x}"),
            workload("CronJob", "in-lost", "nodeSelector: {gone: x}"),
        ],
    );
    assert_eq!(verdicts(&world), ["nowhere in-kept-off", "nowhere in-lost", "held in-db"]);
    assert_has(&world.finding("in-db").summary, "pinned there only by its volumes");
    assert_eq!(verdicts(world.apply(&[node("other", "zone: a")]))[2], "lucky in-db");
}
