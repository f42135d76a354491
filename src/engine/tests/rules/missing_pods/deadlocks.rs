//! Rollouts that keep the old pod which the new one waits for.

use super::*;
use crate::engine::tests::devices::{USES_TEMPLATE, class, selecting, slice, template};

const PORT: &str = "containers: [{name: main, ports: [{containerPort: 80, hostPort: 8443}]}]";
const SURGE: &str = "spec: {updateStrategy: {rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}}";

fn apart(term: &str) -> String {
    let terms = format!("[{{labelSelector: {{matchLabels: {{app: web}}}}, {term}}}]");
    format!("affinity: {{podAntiAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: {terms}}}}}")
}

/// Two nodes that a pod may use, a third that it may not, and a claim for one pod.
fn cluster() -> Vec<Value> {
    let bound = "spec: {accessModes: [ReadWriteOncePod], volumeName: disk}, status: {phase: Bound}";
    let closed = tainted(node("c", "zone: '3'"), "key: closed, effect: NoSchedule");
    let storage = [object("v1", "PersistentVolumeClaim", "data", bound), object("v1", "PersistentVolume", "disk", "")];
    [node("a", "zone: '1'"), node("b", "zone: '2'"), closed].into_iter().chain(storage).collect()
}

/// A pod spec, the nodes of its replicas, and how the obstacle is named.
fn contests() -> Vec<(String, &'static [&'static str], &'static str)> {
    let spread =
        "topologySpreadConstraints: [{maxSkew: 1, topologyKey: zone, labelSelector: {matchLabels: {app: web}}}]";
    vec![
        (PORT.into(), &["a", "b"], "host port 8443/TCP"),
        (apart("topologyKey: kubernetes.io/hostname"), &["a", "b"], "kubernetes.io/hostname that its anti-affinity"),
        (apart("topologyKey: zone"), &["a", "b"], "zone that its anti-affinity"),
        (spread.into(), &["a", "b"], "spread over zone"),
        (resources("requests: {cpu: 3}"), &["a", "b"], "3 cpu free"),
        ("volumes: [{name: v, persistentVolumeClaim: {claimName: data}}]".into(), &["a"], "ReadWriteOncePod PVC data"),
    ]
}

fn web(spec: &str, replicas: usize) -> Value {
    with(workload("Deployment", "web", spec), &format!("spec: {{replicas: {replicas}}}"))
}

fn running(web: &Value, nodes: &[&str]) -> Vec<Value> {
    [cluster(), vec![web.clone()], revision(web, 1, nodes)].concat()
}

#[test]
fn each_obstacle_is_foreseen_and_then_stands_in_place_of_unschedulable() {
    for (spec, nodes, named) in contests() {
        let web = web(&spec, nodes.len());
        let mut world = World::new(&running(&web, nodes));
        assert_eq!(world.findings(), ["info rollout-deadlock web"], "{named}");
        assert_has(&world.check(std::slice::from_ref(&web)).concat(), named);
        assert_eq!(world.apply(&revision(&web, 2, &[""])).alarms(), NONE);
        assert_eq!(world.wait(2).findings(), ["error rollout-deadlock web"], "{named}");
        for part in [named, "maxUnavailable 25% of", "rounds down to 0"] {
            assert_has(&world.finding("web").summary, part);
        }
        assert_has(&world.commands("web").concat(), r#""maxUnavailable":1"#);
    }
}

#[test]
fn nothing_is_foreseen_where_an_old_pod_goes_first_or_there_is_a_place_to_spare() {
    for (spec, nodes, named) in contests() {
        for strategy in ["type: Recreate", "rollingUpdate: {maxUnavailable: 1}", "rollingUpdate: {maxSurge: 0}"] {
            let web = with(web(&spec, nodes.len()), &format!("spec: {{strategy: {{{strategy}}}}}"));
            assert_eq!(World::new(&running(&web, nodes)).findings(), NONE, "{named} {strategy}");
        }
        if nodes.len() == 2 {
            assert_eq!(World::new(&running(&web(&spec, 1), &["a"])).findings(), NONE, "{named}");
        }
    }
    let by_revision = web(&apart("topologyKey: zone, matchLabelKeys: [pod-template-hash]"), 2);
    assert_eq!(World::new(&running(&by_revision, &["a", "b"])).findings(), NONE);
}

#[test]
fn a_new_manifest_is_evaluated_by_the_places_that_its_replicas_would_leave() {
    let world = World::new(&cluster());
    for (spec, nodes, named) in contests().into_iter().filter(|(.., named)| !named.starts_with("spread")) {
        let found = world.check(&[web(&spec, nodes.len())]).concat();
        assert!(found.starts_with("info rollout-deadlock") && found.contains(named), "{named}: {found}");
        assert_eq!(world.check(&[web(&spec, nodes.len() - 1)]), NONE);
    }
}

#[test]
fn a_pod_that_the_old_ones_going_would_not_help_is_unschedulable() {
    let huge = web(&resources("requests: {cpu: 6}"), 2);
    let mut world = World::new(&running(&web("", 2), &["a", "b"]));
    world.apply(&revision(&huge, 2, &[""])).apply(&[huge]);
    assert_eq!(world.wait(2).findings(), ["error unschedulable web"]);
    let crowd = web(PORT, 3);
    let mut world = World::new(&[running(&crowd, &["a", "b", ""]), revision(&crowd, 2, &[""])].concat());
    assert_eq!(world.wait(2).findings(), ["error unschedulable web"]);
}

#[test]
fn an_autoscaler_excuses_only_what_a_new_node_would_cure() {
    for (spec, nodes, named) in contests().into_iter().filter(|(.., named)| !named.starts_with("spread")) {
        let web = web(&spec, nodes.len());
        let mut world =
            World::with_settings("pools: {declared: [{name: spare, labels: {zone: '1'}}]}", &running(&web, nodes));
        let is_resolved = !named.starts_with("zone") && nodes.len() == 2;
        assert_eq!(world.findings().is_empty(), is_resolved, "{named}");
        world.apply(&revision(&web, 2, &[""])).wait(2);
        assert_eq!(
            world.findings(),
            [if is_resolved { "info unschedulable web" } else { "error rollout-deadlock web" }]
        );
        assert_eq!(world.wait(10).findings(), ["error rollout-deadlock web"], "{named}");
    }
}

#[test]
fn a_daemon_set_deadlocks_only_when_it_surges() {
    let agent = workload("DaemonSet", "agent", PORT);
    let mut world = World::new(&[node("a", ""), pod_of(&agent, "agent-old", "a"), agent.clone()]);
    assert_eq!(world.findings(), NONE);
    assert_eq!(world.apply(&[with(agent.clone(), SURGE)]).findings(), ["info rollout-deadlock agent"]);
    let terms = "nodeSelectorTerms: [{matchFields: [{key: metadata.name, operator: In, values: [a]}]}]";
    let pinned = format!(
        "spec: {{affinity: {{nodeAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: {{{terms}}}}}}}}}"
    );
    world.apply(&[with(pod_of(&agent, "agent-new", ""), &pinned)]).wait(2);
    assert_eq!(world.findings(), ["error rollout-deadlock agent"]);
    assert_has(
        &world.finding("agent").summary,
        "host port 8443/TCP, which is free only once an old pod is deleted, and maxSurge 1",
    );
}

#[test]
fn nothing_is_foreseen_where_the_new_pod_can_preempt() {
    let class = object("scheduling.k8s.io/v1", "PriorityClass", "gold", "value: 9");
    let sized =
        |cpu: u32, priority: u32| format!("{}, priority: {priority}", resources(&format!("requests: {{cpu: {cpu}}}")));
    let web = web(&format!("priorityClassName: gold, {}", sized(2, 9)), 2);
    for (priority, expected) in [(0, &NONE[..]), (9, &["info rollout-deadlock web"][..])] {
        let others = ["a", "b"].map(|node| bare_pod(&format!("other-{node}"), node, &sized(2, priority)));
        let world = World::new(&[&running(&web, &["a", "b"])[..], &others, std::slice::from_ref(&class)].concat());
        assert_eq!(world.findings(), expected);
    }
}

/// Only `a` has the devices that the template selects.
fn unlike_gpus() -> Vec<Value> {
    vec![class(), slice("a", &["a100", "a100"]), slice("b", &["l4"]), template(&selecting("GPU.model == 'a100'"))]
}

#[test]
fn a_spread_that_counts_a_node_without_the_devices_is_the_cause_whatever_the_strategy() {
    let spread = "topologySpreadConstraints: [{maxSkew: 1, topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: web}}}]";
    let (old, new) = (web(USES_TEMPLATE, 2), web(&format!("{USES_TEMPLATE}, {spread}"), 2));
    let eager = with(new.clone(), "spec: {strategy: {rollingUpdate: {maxUnavailable: 1}}}");
    for (deployment, old_pods, new_pods, code) in [
        (&new, &["a", "a"][..], &[""][..], "rollout-deadlock"),
        (&eager, &["a"][..], &[""][..], "rollout-deadlock"),
        (&eager, &[][..], &["a", ""][..], "unschedulable"),
    ] {
        let rest = vec![node("a", ""), node("b", ""), deployment.clone()];
        let mut world =
            World::new(&[rest, unlike_gpus(), revision(&old, 1, old_pods), revision(&new, 2, new_pods)].concat());
        assert_eq!(world.wait(3).alarms(), [format!("error {code} web")]);
        let finding = world.finding("web");
        assert_has(&finding.summary, "counts b, which has 0 pods and no matching device");
        assert!(!finding.summary.contains("maxUnavailable"), "{}", finding.summary);
        assert!(finding.fixes.iter().any(|fix| fix.summary.contains("ScheduleAnyway")), "{:?}", finding.fixes);
    }
}

#[test]
fn replicas_are_no_single_point_of_failure_where_no_other_node_has_their_devices() {
    const FOUND: [&str; 1] = ["info single-point-of-failure web"];
    let mut world = World::new(&[running(&web(USES_TEMPLATE, 2), &["a", "a"]), unlike_gpus()].concat());
    assert_eq!(world.findings(), NONE);
    assert_eq!(world.apply(&[slice("b", &["a100"])]).findings(), FOUND);

    let offering = |name| with(node(name, ""), "status: {allocatable: {example.com/gpu: 4}}");
    let mut world = World::new(&running(&web(&resources("limits: {example.com/gpu: 1}"), 2), &["a", "a"]));
    assert_eq!(world.apply(&[offering("a")]).findings(), NONE);
    assert_eq!(world.apply(&[offering("b")]).findings(), FOUND);
}
