//! What the controllers do after a change.

use super::*;
use crate::engine::model::Resources;
use crate::engine::simulation::{Change as Edit, Forecast, Scenario};

fn apply(world: &World, objects: &[Value]) -> Forecast {
    let change = |object| match world.decode(object) {
        Change::Apply(key, object) => Edit::Apply(key, object),
        other => panic!("{other:?}"),
    };
    let scenario = Scenario { changes: objects.iter().map(change).collect(), steps: Vec::new() };
    world.view().baseline().unwrap().forecast(&scenario)
}

fn manifest(kind: &str, spec: &str, rest: &str) -> Value {
    with(workload(kind, "web", spec), &format!("spec: {{{rest}}}"))
}

#[test]
fn a_deployment_scales_and_rolls_out_by_its_strategy() {
    let world = cluster([vec![sized("a", 4), sized("b", 4)], deployment("web", &cpu("2"), &["a", "a", "b", "b"])]);
    let no_gap = "strategy: {rollingUpdate: {maxUnavailable: 0}}";
    for (request, rest, outcome, pods) in [
        ("2", "replicas: 4".to_owned(), Safe, 0),
        ("2", "replicas: 2".to_owned(), Safe, 0),
        ("2", "replicas: 6".to_owned(), Breaks, 2),
        ("1900m", "replicas: 4".to_owned(), Safe, 4),
        ("1900m", format!("replicas: 4, {no_gap}"), Breaks, 1),
        ("1900m", format!("replicas: 3, {no_gap}"), Safe, 3),
        ("1", "replicas: 8, strategy: {type: Recreate}".to_owned(), Safe, 8),
    ] {
        let forecast = apply(&world, &[manifest("Deployment", &cpu(request), &rest)]);
        assert_eq!((forecast.outcome, forecast.pods.len()), (outcome, pods), "{request} {rest}");
    }
}

#[test]
fn a_rollout_that_outranks_its_neighbour_preempts_it() {
    let urgent = |request| format!("priority: 10, {}", cpu(request));
    let world =
        cluster([vec![sized("a", 4)], deployment("web", &urgent("2"), &["a"]), app("batch", &cpu("2"), &["a"])]);
    let forecast = apply(&world, &[manifest("Deployment", &urgent("1900m"), "")]);
    assert_eq!(forecast.outcome, Safe);
    assert!(forecast.pods.iter().any(|pod| pod.subject.name == "batch" && pod.preempted_by.is_some()));
}

#[test]
fn a_stateful_set_stops_at_its_first_failure_and_at_its_partition() {
    let world = cluster([vec![sized("a", 4)], replicas("StatefulSet", "web", &cpu("1"), &["a"; 3])]);
    let names = |rest: &str, request| {
        let forecast = apply(&world, &[manifest("StatefulSet", &cpu(request), rest)]);
        forecast.pods.iter().map(|it| format!("{} {}", it.pod.key.name, it.outcome())).collect::<Vec<_>>()
    };
    assert_eq!(names("replicas: 3", "2"), ["web-1 waits", "web-2 moves"]);
    assert_eq!(names("replicas: 3, updateStrategy: {rollingUpdate: {partition: 2}}", "2"), ["web-2 moves"]);
    assert_eq!(names("replicas: 6", "1"), ["web-4 waits", "web-5 waits", "web-3 moves"]);

    let stuck = cluster([vec![sized("a", 4)], replicas("StatefulSet", "web", &cpu("9"), &[""])]);
    assert_eq!(apply(&stuck, &[manifest("StatefulSet", &cpu("1"), "")]).outcome, Blocked);
}

#[test]
fn a_daemon_set_needs_every_node_and_comes_first_on_a_new_one() {
    let world = cluster([vec![sized("a", 4), sized("b", 4)], app("other", &cpu("3"), &["a"])]);
    assert_eq!(apply(&world, &[manifest("DaemonSet", &cpu("1"), "")]).outcome, Safe);
    assert_eq!(apply(&world, &[manifest("DaemonSet", &cpu("2"), "")]).outcome, Breaks);

    let world = cluster([
        vec![sized("a", 4)],
        replicas("DaemonSet", "agent", &cpu("1"), &["a"]),
        app("web", &cpu("3"), &["a"]),
    ]);
    for (cpus, outcome) in [(4000, Safe), (3500, Breaks)] {
        let like = world.view().nodes.nodes()[0].clone();
        let add = Edit::AddNodes { like, count: 1, size: Resources::from([("cpu".into(), cpus)]) };
        let steps = vec![crate::engine::simulation::Step::Drain(vec!["a".into()])];
        assert_eq!(world.view().baseline().unwrap().forecast(&Scenario { changes: vec![add], steps }).outcome, outcome);
    }
}

#[test]
fn narrowing_a_daemon_set_is_not_safe() {
    let world = cluster([vec![node("a", "disk: ssd"), node("b", "")], replicas("DaemonSet", "agent", "", &["a", "b"])]);
    expect(&world, "workload=agent&select=disk=ssd", Uncertain, "the DaemonSet deletes its pod");
}

#[test]
fn a_surge_pod_waits_for_a_disk_that_the_old_pod_holds() {
    let nodes = vec![node("a", ""), node("b", "disk: ssd")];
    let world = cluster([nodes, deployment("web", &mounts(&["v"]), &["a"]), disk("v", "ReadWriteOnce", "a")]);
    expect(&world, "workload=deploy/web&select=disk=ssd", Breaks, "Multi-Attach");
}
