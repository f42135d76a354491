//! A remedy is offered only if the question, asked again, has a better answer.

use super::pdbs::budget;
use super::*;

/// Applies a remedy's merge patch to the object that it names.
fn patched(object: &Value, command: &str) -> Value {
    let patch = shlex::split(command).unwrap().pop().unwrap();
    with(object.clone(), &patch[1..patch.len() - 1])
}

#[test]
fn the_first_remedy_for_each_kind_of_pdb_works_as_printed() {
    for (kind, spec) in [
        ("ReplicaSet", "minAvailable: 2"),
        ("ReplicaSet", "minAvailable: 100%"),
        ("ReplicaSet", "minAvailable: 90%"),
        ("ReplicaSet", "maxUnavailable: 0"),
        ("Job", "maxUnavailable: 1"),
    ] {
        let pdb = budget("keep", "web", spec);
        let mut world =
            cluster([vec![node("a", ""), node("b", "")], replicas(kind, "web", "", &["a", "b"]), pdb.clone()]);
        let answer = expect(&world, DRAIN, Blocked, "");
        assert!(answer.remedies.iter().all(|remedy| remedy.outcome == Safe), "{spec}");
        let scales = answer.remedies.iter().any(|remedy| remedy.summary.contains("to 3 replicas"));
        assert_eq!(scales, spec == "minAvailable: 2", "{spec}");
        expect(world.apply(&[patched(&pdb[0], answer.remedies[0].command.as_ref().unwrap())]), DRAIN, Safe, "");
    }
}

#[test]
fn one_remedy_clears_several_obstacles() {
    let parts =
        [vec![sized("a", 4), sized("b", 1)], app("web", &cpu("3"), &["a"]), budget("keep", "web", "minAvailable: 1")];
    let answer = expect(&cluster(parts), DRAIN, Blocked, "");
    let best = &answer.remedies[0];
    assert_eq!(best.outcome, Safe);
    assert!(best.summary.contains("PDB ns/keep") && best.summary.contains("1 more node"), "{}", best.summary);
}

#[test]
fn a_failing_roll_is_told_to_surge_and_finishes_without_it() {
    let nodes = vec![node("a", "nodepool: old, topology.kubernetes.io/zone: x"), node("b", "nodepool: old")];
    let world = cluster([nodes, app("web", "nodeSelector: {topology.kubernetes.io/zone: x}", &["a"])]);
    let answer = expect(&world, "pool=old&action=roll", Breaks, "until a node is back");
    assert_has(&answer.remedies[0].summary, "maxSurge 1");
}

#[test]
fn a_pool_that_is_retired_is_not_told_to_grow_and_a_selector_gets_advice() {
    let nodes = vec![node("a", "nodepool: old"), node("b", "nodepool: new")];
    let mut world = cluster([nodes.clone(), deployment("web", "nodeSelector: {nodepool: old}", &["a"])]);
    let answer = expect(&world, "pool=old&action=drain", Breaks, "select nodepool=new");
    assert!(answer.sizing.more_nodes.like.is_empty() && answer.remedies.len() == 1);
    world = cluster([nodes, deployment("web", &cpu("3"), &["a", "b"])]);
    expect(&world, "pool=old&action=drain", Breaks, "Add 1 more node like b (pool new)");
}

#[test]
fn when_nothing_works_the_answer_says_what_stands_in_the_way() {
    let volume = "spec: {nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: \
        [{key: topology.kubernetes.io/zone, operator: In, values: [x]}]}]}}}";
    let mut parts = disk("v", "ReadWriteOnce", "a");
    parts[0] = with(parts[0].clone(), volume);
    let nodes = vec![zoned("a", "x"), zoned("b", "x"), zoned("c", "z")];
    let world = cluster([nodes, parts, replicas("StatefulSet", "db", &mounts(&["v"]), &["a"])]);
    let answer = expect(&world, "having=topology.kubernetes.io/zone=x&action=outage", Breaks, "Losing zone x");
    assert!(answer.remedies.is_empty());
    assert_has(answer.notes.last().unwrap(), "gets past this: PersistentVolume v");
}
