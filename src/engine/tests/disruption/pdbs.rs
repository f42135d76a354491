//! Budgets as they run their course.

use super::*;
use crate::engine::model::Unread;

pub fn budget(name: &str, app: &str, spec: &str) -> Vec<Value> {
    vec![object(
        "policy/v1",
        "PodDisruptionBudget",
        name,
        &format!("spec: {{selector: {{matchLabels: {{app: {app}}}}}, {spec}}}"),
    )]
}

fn two_nodes(spare: u32) -> Vec<Value> {
    vec![sized("a", 8), sized("b", spare)]
}

#[test]
fn an_eviction_waits_for_the_last_replacement() {
    let world = |spare| {
        cluster([two_nodes(spare), app("web", &cpu("2"), &["a"; 3]), budget("keep", "web", "maxUnavailable: 1")])
    };
    expect(&world(6), DRAIN, Safe, "all 3 pods");
    expect(&world(4), DRAIN, Breaks, "1 pod not Running");
    let answer = expect(&world(2), DRAIN, Blocked, "PDB ns/keep waits for an earlier replacement");
    assert_eq!(
        answer.forecast.pods.iter().map(|pod| pod.outcome().as_str()).collect::<Vec<_>>(),
        ["blocked", "waits", "moves"]
    );
    assert_has(&answer.remedies[0].summary, "Add 1 more node like a");
    expect(&world(2), "node=a&action=remove", Breaks, "2 pods not Running");
}

#[test]
fn allowances_are_the_disruption_controllers() {
    for (kind, spec, outcome) in [
        ("ReplicaSet", "minAvailable: 2", Safe),
        ("ReplicaSet", "minAvailable: 3", Blocked),
        ("ReplicaSet", "minAvailable: 66%", Safe),
        ("ReplicaSet", "minAvailable: 67%", Blocked),
        ("ReplicaSet", "maxUnavailable: 1%", Safe),
        ("ReplicaSet", "maxUnavailable: 0", Blocked),
        ("ReplicaSet", "", Blocked),
        ("Job", "minAvailable: 2", Safe),
        ("Job", "maxUnavailable: 1", Blocked),
    ] {
        let world = cluster([two_nodes(8), replicas(kind, "web", "", &["a", "b", "b"]), budget("keep", "web", spec)]);
        assert_eq!(try_out(&world, DRAIN).outcome, outcome, "{kind} {spec}");
        assert_eq!(
            world.findings().contains(&"info drain-blocked web".to_owned()),
            outcome == Blocked,
            "{kind} {spec}"
        );
    }
}

#[test]
fn unready_pods_spend_the_budget_and_may_themselves_go() {
    let world = |status: &str, spec: &str| {
        let mut web = app("web", "", &["a", "b"]);
        web[1]["status"] = yaml(status);
        cluster([two_nodes(8), web, budget("keep", "web", spec)])
    };
    let (unready, starting) = ("{phase: Running}", "{phase: Pending}");
    expect(&world(unready, "minAvailable: 1"), DRAIN, Blocked, "some of its pods are not ready");
    expect(&world(starting, "minAvailable: 1"), DRAIN, Uncertain, "may not become ready");
    for (status, spec, outcome) in [
        (unready, "minAvailable: 1", Safe),
        (unready, "minAvailable: 2", Blocked),
        (unready, "minAvailable: 2, unhealthyPodEvictionPolicy: AlwaysAllow", Safe),
        (starting, "minAvailable: 2", Safe),
    ] {
        assert_eq!(try_out(&world(status, spec), "node=b&action=drain").outcome, outcome, "{status} {spec}");
    }
}

#[test]
fn two_budgets_block_whatever_they_allow() {
    let both = [budget("one", "web", "maxUnavailable: 1"), budget("two", "web", "maxUnavailable: 1")].concat();
    let world = cluster([two_nodes(8), app("web", "", &["a", "b"]), both]);
    expect(&world, DRAIN, Blocked, "delete PDB ns/two, which overlaps one");
    assert_has(&world.finding("web").summary, "one and two cover the same pod");
}

#[test]
fn pdbs_that_were_not_read_rule_out_safe_unless_the_files_are_said_to_be_complete() {
    let left_out =
        || [Change::Unlisted(Scope { kind: "PodDisruptionBudget".into(), name: None }, Unread::NOT_SAVED.into())];
    let mut world = cluster([two_nodes(8), app("web", "", &["a"])]);
    let answer = expect(world.change(left_out()), DRAIN, Uncertain, "--assume-complete");
    assert_eq!(answer.not_checked, ["PodDisruptionBudget"]);
    world.cluster.assume_complete();
    expect(world.change([]), DRAIN, Safe, "");
    world.forbid("PodDisruptionBudget").cluster.assume_complete();
    expect(world.change([]), DRAIN, Uncertain, "PodDisruptionBudget objects were not read");
    assert_eq!(expect(&world, "node=a&action=remove", Safe, "").not_checked, NONE);
    expect(&world, "node=b&action=drain", Safe, "no pod has to move");
}

#[test]
fn an_operators_pdb_is_uncertain_only_while_it_blocks_and_is_never_weakened() {
    let operator = object("example.com/v1", "Search", "es", "");
    for (spec, outcome) in [("minAvailable: 1", Safe), ("minAvailable: 2", Uncertain)] {
        let pdb = owned_by(&operator, budget("keep", "web", spec).remove(0));
        let answer = expect(&cluster([two_nodes(8), app("web", "", &["a", "b"]), vec![pdb]]), DRAIN, outcome, "");
        assert!(answer.remedies.iter().all(|remedy| remedy.command.is_none()));
    }
    let owner = object("kubevirt.io/v1", "VirtualMachineInstance", "vm", "");
    let launcher = with(pod_of(&owner, "launcher", "a"), "metadata: {labels: {app: vm, kubevirt.io/created-by: x}}");
    let world = cluster([two_nodes(8), vec![launcher], budget("vm", "vm", "minAvailable: 1")]);
    expect(&world, DRAIN, Uncertain, "live-migrated");
    assert_eq!(world.findings(), NONE);
}

#[test]
fn a_drain_that_is_waiting_now_is_a_warning() {
    let mut world = cluster([two_nodes(8), app("web", "", &["a", "b"]), budget("keep", "web", "minAvailable: 2")]);
    assert_eq!(world.findings(), ["info drain-blocked web"]);
    let taint = format!("{{key: node.kubernetes.io/unschedulable, effect: NoSchedule, timeAdded: '{START}'}}");
    world.apply(&[with(sized("a", 8), &format!("spec: {{unschedulable: true, taints: [{taint}]}}"))]);
    assert_eq!(world.findings(), ["info drain-blocked web"]);
    assert_eq!(world.wait(3).findings(), ["warning drain-blocked web"]);
    assert_has(&world.finding("web").summary, "the drain of node a is waiting");
    assert_eq!(world.apply(&budget("keep", "web", "minAvailable: 1")).findings(), NONE);
}
