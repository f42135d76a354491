//! The simulator, from objects to a verdict.

mod agreement;
mod capacity;
mod devices;
mod pdbs;
mod remedies;
mod rollouts;
mod rules;
mod unknowns;

use super::what_if::try_out;
use super::*;
use crate::engine::plan::what_if::WhatIf;
use crate::engine::simulation::Outcome::{self, *};

fn cpu(amount: &str) -> String {
    format!("containers: [{{name: main, resources: {{requests: {{cpu: '{amount}'}}}}}}]")
}

fn sized(name: &str, cpus: u32) -> Value {
    with(node(name, ""), &format!("status: {{allocatable: {{cpu: '{cpus}'}}}}"))
}

fn zoned(name: &str, zone: &str) -> Value {
    node(name, &format!("topology.kubernetes.io/zone: {zone}"))
}

/// A controller with a pod on each of these nodes; an empty name gives one that is Pending.
fn replicas(kind: &str, name: &str, spec: &str, nodes: &[&str]) -> Vec<Value> {
    let owner = with(workload(kind, name, spec), &format!("spec: {{replicas: {}}}", nodes.len()));
    let pods = nodes.iter().enumerate().map(|(ordinal, node)| pod_of(&owner, &format!("{name}-{ordinal}"), node));
    pods.chain([owner.clone()]).collect()
}

fn app(name: &str, spec: &str, nodes: &[&str]) -> Vec<Value> {
    replicas("ReplicaSet", name, spec, nodes)
}

fn cluster<const N: usize>(parts: [Vec<Value>; N]) -> World {
    World::new(&parts.concat())
}

/// Each pod's name and result.
fn results(answer: &WhatIf) -> Vec<String> {
    answer.forecast.pods.iter().map(|pod| format!("{} {}", pod.pod.key.name, pod.outcome())).collect()
}

#[track_caller]
fn expect(world: &World, query: &str, outcome: Outcome, phrase: &str) -> WhatIf {
    let answer = try_out(world, query);
    assert_eq!(answer.outcome, outcome, "{query}: {}", answer.summary);
    let remedies = answer.remedies.iter().map(|remedy| &remedy.summary);
    let mut text: String = [&answer.summary].into_iter().chain(remedies).chain(&answer.notes).cloned().collect();
    text.extend(answer.forecast.by_cause().iter().map(|group| group.cause.to_string()));
    assert_has(&text, phrase);
    answer
}

fn cluster_scoped(mut object: Value) -> Value {
    object["metadata"]["namespace"] = Value::Null;
    object
}

/// A PVC that is bound to a CSI volume of the same name, which is attached to `node` unless that is empty.
fn disk(name: &str, mode: &str, node: &str) -> Vec<Value> {
    let spec = format!("spec: {{accessModes: [{mode}], csi: {{driver: disk.example.com}}}}");
    let claim = format!(
        "metadata: {{annotations: {{pv.kubernetes.io/bind-completed: 'yes'}}}}, \
         spec: {{volumeName: {name}, accessModes: [{mode}]}}, status: {{phase: Bound}}"
    );
    let attachment = format!(
        "spec: {{attacher: disk.example.com, nodeName: '{node}', source: {{persistentVolumeName: {name}}}}}, \
         status: {{attached: true}}"
    );
    let attachment = cluster_scoped(object("storage.k8s.io/v1", "VolumeAttachment", name, &attachment));
    let both = [
        cluster_scoped(object("v1", "PersistentVolume", name, &spec)),
        object("v1", "PersistentVolumeClaim", name, &claim),
    ];
    both.into_iter().chain((!node.is_empty()).then_some(attachment)).collect()
}

fn mounts(claims: &[&str]) -> String {
    let volumes = claims.iter().map(|name| format!("{{name: {name}, persistentVolumeClaim: {{claimName: {name}}}}}"));
    format!("volumes: [{}]", volumes.collect::<Vec<_>>().join(", "))
}

/// A Deployment, its ReplicaSet, and a pod on each of these nodes.
fn deployment(name: &str, spec: &str, nodes: &[&str]) -> Vec<Value> {
    let count = format!("spec: {{replicas: {}}}", nodes.len());
    let owner = with(workload("Deployment", name, spec), &count);
    let mut set = owned_by(&owner, with(workload("ReplicaSet", name, spec), &count));
    set["metadata"]["name"] = json!(format!("{name}-r"));
    let pods = nodes.iter().enumerate().map(|(number, node)| pod_of(&set, &format!("{name}-{number}"), node));
    pods.chain([set.clone(), owner]).collect()
}

const DRAIN: &str = "node=a&action=drain";

#[test]
fn each_placed_pod_uses_up_room_for_the_next() {
    let with_free_cpus = |cpus| cluster([vec![sized("a", 8), sized("b", cpus)], app("web", &cpu("3"), &["a", "a"])]);
    let answer = expect(&with_free_cpus(4), DRAIN, Breaks, "Add 1 more node like a");
    assert_eq!(results(&answer).iter().filter(|result| result.ends_with("waits")).count(), 1);
    let answer = expect(&with_free_cpus(6), DRAIN, Safe, "both pods");
    assert!(answer.forecast.simulations.is_none(), "it is proved");
    assert_eq!(
        (answer.forecast.details.pools[0].before.cpu, answer.forecast.details.pools[0].after.cpu),
        ((6000, 14000), (6000, 6000))
    );
}

#[test]
fn one_lucky_packing_is_not_safe_and_the_answer_never_varies() {
    let objects = [
        vec![sized("a", 4), sized("b", 3), sized("c", 1)],
        app("large", &cpu("3"), &["a"]),
        app("small", &cpu("1"), &["a"]),
    ];
    let answer = expect(&cluster(objects.clone()), DRAIN, Uncertain, "which nodes the scheduler picks");
    assert_eq!(results(&answer), ["large-0 unknown", "small-0 moves"]);
    let mut by_parts = World::new(&[sized("c", 1)]);
    assert_eq!(
        format!("{:?}", try_out(by_parts.apply(&objects.concat()), DRAIN).forecast),
        format!("{:?}", answer.forecast)
    );
}

#[test]
fn ports_anti_affinity_and_spread_are_used_up_too() {
    let own = "topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: web}}";
    for (spec, phrase) in [
        ("containers: [{name: main, ports: [{hostPort: 80}]}]".to_owned(), "host port 80"),
        (
            format!("affinity: {{podAntiAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: [{{{own}}}]}}}}"),
            "anti-affinity",
        ),
        (format!("topologySpreadConstraints: [{{maxSkew: 1, whenUnsatisfiable: DoNotSchedule, {own}}}]"), "spread"),
    ] {
        let mut world = cluster([["a", "b", "c"].map(|name| node(name, "")).into(), app("web", &spec, &["a", "b"])]);
        expect(&world, "node=a,b&action=drain", Breaks, phrase);
        expect(world.apply(&[node("d", "")]), "node=a,b&action=drain", Safe, "");
    }
}

#[test]
fn a_replacement_comes_from_the_present_template_and_keeps_what_a_webhook_added() {
    let nodes = vec![sized("a", 4), sized("b", 2)];
    let mut world = cluster([nodes.clone(), replicas("StatefulSet", "db", &cpu("1"), &["a"])]);
    expect(&world, DRAIN, Safe, "");
    expect(world.apply(&[workload("StatefulSet", "db", &cpu("3"))]), DRAIN, Breaks, "enough free cpu");

    let web = workload("Deployment", "web", &cpu("1"));
    let run = owned_by(&web, workload("ReplicaSet", "web-1", &cpu("1")));
    let with_sidecar = with(pod_of(&run, "web-1-a", "a"), &format!("spec: {{{}}}", cpu("3")));
    expect(&cluster([nodes, vec![web, run, with_sidecar]]), DRAIN, Breaks, "Deployment/ns/web");
}

#[test]
fn a_replica_keeps_its_own_volume() {
    let term = "{matchExpressions: [{key: disk, operator: In, values: [ssd]}]}";
    let mut volume = object(
        "v1",
        "PersistentVolume",
        "disk-1",
        &format!("spec: {{nodeAffinity: {{required: {{nodeSelectorTerms: [{term}]}}}}}}"),
    );
    volume["metadata"]["namespace"] = Value::Null;
    let claim = "metadata: {annotations: {pv.kubernetes.io/bind-completed: 'yes'}}, spec: {volumeName: disk-1}, status: {phase: Bound}";
    let set = with(workload("StatefulSet", "db", ""), "spec: {volumeClaimTemplates: [{metadata: {name: data}}]}");
    let pod = with(
        pod_of(&set, "db-0", "a"),
        "spec: {volumes: [{name: data, persistentVolumeClaim: {claimName: data-db-0}}]}",
    );
    let world = World::new(&[
        node("a", "disk: ssd"),
        node("b", ""),
        volume,
        object("v1", "PersistentVolumeClaim", "data-db-0", claim),
        set,
        pod,
    ]);
    expect(&world, DRAIN, Breaks, "PersistentVolume disk-1 of PVC data-db-0");
    for query in ["node=a&action=remove", "node=a&label=disk-", "node=a&action=cordon"] {
        assert_eq!(try_out(&world, query).impact.stranded, ["StatefulSet/ns/db".parse().unwrap()], "{query}");
    }
}

#[test]
fn pods_that_already_wait_go_first_unless_they_are_the_workloads_own() {
    let parts = [vec![sized("a", 4), sized("b", 4)], app("web", &cpu("3"), &["a"]), app("early", &cpu("3"), &[""])];
    assert_eq!(results(&expect(&cluster(parts), DRAIN, Breaks, "cpu")), ["web-0 waits"]);
    let own = cluster([vec![sized("a", 4), sized("b", 4)], app("web", &cpu("3"), &["a", ""])]);
    assert_eq!(results(&expect(&own, DRAIN, Safe, "")), ["web-0 moves"]);
}

#[test]
fn a_higher_priority_preempts_and_its_victim_must_find_room() {
    let world = |policy: &str, spare| {
        let urgent = app("urgent", &format!("priority: 10, preemptionPolicy: {policy}, {}", cpu("3")), &["a"]);
        cluster([vec![sized("a", 4), sized("b", 4), sized("c", spare)], urgent, app("batch", &cpu("2"), &["b"])])
    };
    let answer = expect(&world("PreemptLowerPriority", 1), DRAIN, Breaks, "batch");
    assert_eq!(results(&answer), ["batch-0 waits", "urgent-0 moves"]);
    assert_has(&answer.forecast.pods[0].why(), "ns/urgent-0 preempts it");
    expect(&world("PreemptLowerPriority", 2), DRAIN, Safe, "both pods");
    assert_eq!(results(&expect(&world("Never", 2), DRAIN, Breaks, "urgent")), ["urgent-0 waits"]);
}

#[test]
fn a_preempted_daemon_has_nowhere_else_to_go() {
    let urgent = app("urgent", &format!("priority: 10, {}", cpu("4")), &["a"]);
    let world =
        cluster([vec![sized("a", 4), sized("b", 4)], urgent, replicas("DaemonSet", "agent", &cpu("1"), &["b"])]);
    assert_eq!(results(&expect(&world, DRAIN, Breaks, "can use no other node")), ["agent-0 waits", "urgent-0 moves"]);
}

#[test]
fn what_needs_a_flag_is_listed_and_an_unknown_owner_is_named() {
    let operator = object("example.com/v1", "Broker", "mq", "");
    let world = cluster([
        vec![node("a", ""), node("b", ""), bare_pod("loose", "a", ""), pod_of(&operator, "mq-1", "a")],
        app("cache", "volumes: [{name: tmp, emptyDir: {}}]", &["a"]),
        replicas("DaemonSet", "agent", "", &["a"]),
    ]);
    let answer = expect(&world, DRAIN, Breaks, "whether a Broker.example.com recreates");
    assert_eq!(results(&answer), ["loose lost", "mq-1 unknown", "cache-0 moves"]);
    assert_eq!((&*answer.needs_force[0].name, &*answer.needs_delete_emptydir_data[0].name), ("loose", "cache-0"));
}

#[test]
fn a_job_without_retries_is_lost_and_an_ordered_set_waits_for_its_lower_replicas() {
    let job = with(workload("Job", "once", ""), "spec: {backoffLimit: 0}");
    expect(
        &World::new(&[node("a", ""), node("b", ""), pod_of(&job, "once-x", "a"), job]),
        DRAIN,
        Breaks,
        "backoffLimit",
    );
    let mut parts = replicas("StatefulSet", "db", "", &["b", "a"]);
    parts[0]["status"]["conditions"][0]["status"] = json!("False");
    let mut world = cluster([vec![node("a", ""), node("b", "")], parts.clone()]);
    expect(&world, DRAIN, Breaks, "waits for db-0");
    expect(world.apply(&[with(parts[2].clone(), "spec: {podManagementPolicy: Parallel}")]), DRAIN, Safe, "");
}

#[test]
fn an_outage_replaces_no_stateful_pod_and_keeps_its_zone_in_the_spread() {
    let spread = "topologySpreadConstraints: [{maxSkew: 1, whenUnsatisfiable: DoNotSchedule, \
        topologyKey: topology.kubernetes.io/zone, labelSelector: {matchLabels: {app: web}}}]";
    let world = cluster([
        vec![zoned("a", "x"), zoned("b", "z")],
        replicas("StatefulSet", "db", "", &["a"]),
        app("web", spread, &["a", "b"]),
        app("stubborn", "tolerations: [{operator: Exists}]", &["a"]),
    ]);
    let answer = expect(&world, "having=topology.kubernetes.io/zone=x&action=outage", Breaks, "delete the Node a");
    assert_eq!(results(&answer), ["web-0 waits", "db-0 lost", "stubborn-0 lost"]);
    expect(&world, "node=a&action=remove", Safe, "all 3 pods");
}

#[test]
fn kubernetes_stops_evicting_when_most_of_a_small_zone_is_down() {
    let world = cluster([["a", "b", "c", "d", "e"].map(|name| zoned(name, "x")).into(), app("web", "", &["a"])]);
    expect(&world, "node=a,b&action=outage", Safe, "");
    expect(&world, "node=a,b,c&action=outage", Breaks, "stops evicting");
}

#[test]
fn losing_the_control_planes_quorum_is_never_safe() {
    let world = World::new(&["a", "b", "c"].map(|name| node(name, "node-role.kubernetes.io/control-plane: ''")));
    expect(&world, "node=a&action=outage", Safe, "");
    expect(&world, "node=a,b&action=outage", Uncertain, "control plane");
}

#[test]
fn a_roll_is_evaluated_at_every_step() {
    let nodes = ["a", "b", "c"].map(|name| node(name, "tier: web"));
    let world = cluster([
        nodes.into(),
        app("web", &cpu("3"), &["a", "b"]),
        replicas("DaemonSet", "agent", &cpu("1"), &["a", "b", "c"]),
    ]);
    let roll = |pace: &str| format!("having=tier=web&action=roll&{pace}");
    expect(&world, &roll(""), Safe, "replaced 1 at a time");
    expect(&world, &roll("max-unavailable=2"), Breaks, "Add 1 more node like");
    expect(&world, &roll("max-unavailable=1&surge=2"), Safe, "replaced 3 at a time");
}

#[test]
fn an_autoscaler_makes_it_uncertain_and_says_how_far_the_pool_must_grow() {
    let settings = "pools: {labels: [pool], declared: [{name: main, labels: {pool: main}}]}";
    let objects = [
        vec![with(sized("a", 9), "metadata: {labels: {pool: old}}"), node("b", "pool: main")],
        app("web", &cpu("3"), &["a"; 3]),
    ];
    let answer =
        expect(&World::with_settings(settings, &objects.concat()), DRAIN, Uncertain, "Pool main must grow by 2 nodes");
    assert_eq!(answer.forecast.pods.iter().filter(|pod| pod.to.is_none()).count(), 2);
}

#[test]
fn what_is_not_modelled_is_never_safe() {
    for (spec, phrase) in
        [("schedulerName: volcano", "scheduler volcano"), ("schedulingGates: [{name: quota}]", "gate quota")]
    {
        expect(&cluster([vec![node("a", ""), node("b", "")], app("web", spec, &["a"])]), DRAIN, Uncertain, phrase);
    }
}

#[test]
fn resilience_gives_what_each_what_if_does() {
    let world = cluster([
        vec![zoned("a", "x"), zoned("b", "x"), zoned("c", "z")],
        app("large", &cpu("3"), &["a"]),
        app("small", &cpu("1"), &["a", "b", "c"]),
        replicas("StatefulSet", "db", "", &["c"]),
    ]);
    let table = world.view().resilience().unwrap();
    let (rolls, others): (Vec<_>, Vec<_>) = table.losses.iter().partition(|loss| loss.lost.kind == "Roll");
    assert_eq!(rolls.len(), 1);
    let rows: Vec<String> = others.iter().map(|loss| format!("{} {}", loss.lost, loss.outcome)).collect();
    let pool = "Pool/worker-linux breaks";
    assert_eq!(rows, ["Zone/x breaks", "Zone/z breaks", pool, "Node/a safe", "Node/b safe", "Node/c safe"]);
    for loss in &table.losses {
        let answer = world.view().what_if(&loss.proposal, &Default::default()).unwrap();
        assert_eq!((answer.outcome, answer.forecast.affected()), (loss.outcome, loss.workloads.clone()));
    }
}
