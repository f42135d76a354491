//! How many nodes, how many more replicas, and which nodes can go.

use super::super::what_if::ask;
use super::pdbs::budget;
use super::*;
use crate::engine::plan::capacity::{Capacity, PoolCapacity};

fn pooled(name: &str, pool: &str) -> Value {
    node(name, &format!("nodepool: {pool}"))
}

fn capacity(world: &World) -> Capacity {
    world.view().capacity(&world.view().drains().unwrap()).unwrap()
}

fn reasons(pool: &PoolCapacity, node: &str) -> String {
    let (_, reasons) = pool.kept.iter().find(|(name, _)| name == node).unwrap_or_else(|| panic!("{node} is removable"));
    reasons.iter().map(|reason| format!("{}. ", reason.why)).collect()
}

fn more_replicas(world: &World) -> String {
    world.view().more_replicas(&"Deployment/ns/web".parse().unwrap()).unwrap().to_string()
}

#[test]
fn more_replicas_are_limited_by_resources_by_anti_affinity_and_by_quota() {
    let nodes = vec![sized("a", 4), sized("b", 4)];
    let mut world = cluster([nodes.clone(), deployment("web", &cpu("1500m"), &["a"])]);
    assert_eq!(more_replicas(&world), "3 more replicas fit now. After that, no eligible node has enough free cpu.");
    world.apply(&[object("v1", "ResourceQuota", "q", "spec: {hard: {pods: '3'}}, status: {used: {pods: '1'}}")]);
    assert_has(
        &more_replicas(&world),
        "2 more replicas fit now. After that, the new pod would exceed ResourceQuota ns/q",
    );
    let term = "{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: web}}}";
    let apart = format!("affinity: {{podAntiAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: [{term}]}}}}");
    assert_has(
        &more_replicas(&cluster([nodes, deployment("web", &apart, &["a"])])),
        "1 more replica fits now. After that, pod anti",
    );
}

#[test]
fn an_autoscalers_maximum_may_be_out_of_reach_even_with_a_pool_that_grows() {
    let hpa = "spec: {maxReplicas: 6, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}";
    let pool = |limit: u32| {
        cluster_scoped(object("karpenter.sh/v1", "NodePool", "more", &format!("spec: {{limits: {{cpu: '{limit}'}}}}")))
    };
    let others = vec![sized("a", 4), object("autoscaling/v2", "HorizontalPodAutoscaler", "web", hpa), pool(4)];
    let mut world = cluster([others, deployment("web", &cpu("2"), &["a"])]);
    assert_has(&more_replicas(&world), "may ask for 6 replicas, and only 4 can run");
    assert_eq!(
        more_replicas(world.apply(&[pool(8)])),
        "1 more replica fits now. After that, no eligible node has enough free cpu."
    );
}

#[test]
fn a_policys_move_is_sized_with_its_daemon_sets_and_for_the_loss_of_one_node() {
    let settings = "pools: {declared: [{name: core, labels: {apl: core}, taints: [{key: apl, effect: NoSchedule}], size: {cpu: 4}}]}\n\
        policies: [{name: platform, namespaces: [ns], nodeSelector: {apl: core}}]";
    let agent = replicas("DaemonSet", "agent", &format!("tolerations: [{{operator: Exists}}], {}", cpu("1")), &["a"]);
    let apps = ["one", "two", "three"].map(|name| deployment(name, &cpu("2"), &["a"])).concat();
    let world = World::with_settings(settings, &[vec![sized("a", 16)], agent, apps].concat());
    let answer = expect(&world, "policy=platform", Uncertain, "3 workloads chosen");
    assert_has(&answer.sizing.describe_loss_of_one().unwrap(), "could have a Pending pod");
    assert_eq!((answer.sizing.more_nodes.count(), answer.sizing.to_lose_one.unwrap().count()), (3, 1));
    expect(&world, "policy=platform&add=3&like=core", Safe, "all 6 pods");
    assert_has(&ask(&world, "policy=platfrom").unwrap_err(), "there is platform");
}

#[test]
fn a_drain_that_a_pdb_holds_up_for_want_of_a_node_is_told_how_many_to_add() {
    let web = deployment("web", &cpu("2"), &["a", "a", "b", "b"]);
    let world = cluster([["a", "b"].map(|name| sized(name, 4)).into(), web, budget("web", "web", "maxUnavailable: 1")]);
    let answer = ask(&world, "node=a&action=drain").unwrap();
    assert_eq!(answer.sizing.more_nodes.count(), 1);
    expect(&world, "node=a&action=drain&add=1&like=b", Safe, "both pods");
}

#[test]
fn replacing_a_pool_by_another_size_and_scaling_are_one_question_each() {
    let world = cluster([
        vec![pooled("a", "old"), pooled("b", "old")],
        deployment("web", &cpu("3"), &["a", "b"]),
        deployment("api", "", &["a"]),
    ]);
    expect(&world, "pool=old&action=drain&add=1&like=old&size=cpu=8", Safe, "");
    expect(&world, "pool=old&action=drain&add=1&like=old&size=cpu=5", Breaks, "1 more node like old-new-1");
    expect(&world, "workload=web&replicas=5", Breaks, "3 more nodes like");
    expect(&world, "workload=deploy/ns/*&replicas=2", Safe, "the one pod");
    for (query, phrase) in [
        ("add=2", "which node or pool"),
        ("add=1&like=odl", "there is old"),
        ("workload=x*&replicas=1", "no workload matches"),
    ] {
        assert_has(&ask(&world, query).unwrap_err(), phrase);
    }
}

#[test]
fn the_removable_nodes_can_all_go_even_where_pools_count_on_each_other() {
    let nodes = vec![pooled("a", "one"), pooled("b", "one"), pooled("c", "two"), pooled("d", "two")];
    let world = cluster([nodes, app("web", &cpu("1500m"), &["a", "b", "c", "d"])]);
    let table = capacity(&world);
    let removable: Vec<&str> = table.pools.iter().flat_map(|pool| &pool.removable).map(|node| node.as_str()).collect();
    assert_eq!((removable.len(), table.pools[0].tolerates), (2, 2));
    expect(&world, &format!("node={}&action=drain", removable.join(",")), Safe, "");
}

#[test]
fn each_autoscaler_keeps_nodes_by_its_own_rules() {
    let pods = [
        app("cache", "volumes: [{name: tmp, emptyDir: {}}]", &["a"]),
        app("busy", &cpu("2"), &["b"]),
        app("db", "", &["c", "d"]),
        budget("keep", "db", "minAvailable: 2"),
    ];
    let world = |label: &str, settings: &str| {
        let nodes = ["a", "b", "c", "d", "e"].map(|name| node(name, &format!("{label}: main")));
        World::with_settings(settings, &[nodes.to_vec(), pods.concat()].concat())
    };
    let table = capacity(&world("nodepool", "pools: {declared: [{name: main, labels: {nodepool: main}}]}"));
    let pool = &table.pools[0];
    assert_eq!(pool.removable, ["e"]);
    assert_has(&reasons(pool, "a"), "local storage");
    assert_has(&reasons(pool, "b"), "threshold of 50%");
    assert_eq!(pool.causes()[0], ("PDB ns/keep allows no disruption now", vec![&"c".into(), &"d".into()]));
    assert_eq!(capacity(&world("karpenter.sh/nodepool", "")).pools[0].removable, ["a", "b", "e"]);
}

#[test]
fn capacity_that_no_eligible_workload_can_use_is_counted() {
    let world = cluster([vec![sized("a", 4), sized("b", 4)], app("web", &cpu("3"), &["a"])]);
    assert_eq!(capacity(&world).pools[0].unusable, [1000, 8 << 30]);
}

/// Against a search of every set of nodes. It prints how far it is from the best.
#[test]
fn the_removable_set_is_within_one_node_of_the_best() {
    let (mut short, seeds) = (0, super::agreement::seeds() / 5);
    for seed in 0..seeds {
        let mut random = fastrand::Rng::with_seed(seed);
        let names = ["a", "b", "c", "d", "e"];
        let mut objects: Vec<Value> = names.iter().map(|name| sized(name, random.u32(3..7))).collect();
        for name in names {
            objects.extend(app(&format!("on-{name}"), &cpu(&format!("{}m", random.u32(1..6) * 500)), &[name]));
        }
        let world = World::new(&objects);
        let baseline = world.view().baseline().unwrap();
        let is_safe = |set: &u32| {
            let nodes = names.iter().enumerate().filter(|(at, _)| set >> at & 1 == 1).map(|(_, name)| (*name).into());
            baseline.forecast(&crate::engine::simulation::Step::Drain(nodes.collect()).into()).outcome == Safe
        };
        let best = (0..32).filter(is_safe).map(u32::count_ones).max().unwrap() as usize;
        let found = capacity(&world).pools[0].removable.len();
        assert!(found <= best && best <= found + 1, "seed {seed}: {found} of {best}");
        short += best - found;
    }
    eprintln!("{short} of {seeds} removable sets were one node short of the best");
}

#[test]
fn a_zone_spread_needs_a_spare_node_in_each_zone() {
    let zoned = |name, zone: &str| node(name, &format!("topology.kubernetes.io/zone: {zone}"));
    let spread = "topologySpreadConstraints: [{maxSkew: 1, topologyKey: topology.kubernetes.io/zone, \
        whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {app: web}}}]";
    let web = deployment("web", &format!("{}, {spread}", cpu("1")), &["a", "b"]);
    let world = cluster([vec![zoned("a", "x"), zoned("b", "z")], web]);
    let spare = try_out(&world, "workload=web&replicas=6").sizing.to_lose_one.unwrap();
    let mut spare: Vec<_> = spare.like.iter().map(|like| (like.node.name.as_str(), like.count)).collect();
    spare.sort();
    assert_eq!(spare, [("a", 1), ("b", 1)]);
}

#[test]
fn scaling_counts_the_replicas_that_are_pending_already() {
    let world = cluster([vec![sized("a", 4)], deployment("web", &cpu("2"), &["a", "a", "", ""])]);
    expect(&world, "workload=web&replicas=3", Breaks, "leave 1 pod not Running");
    expect(&world, "workload=web&replicas=5", Breaks, "leave 3 pods not Running");
    expect(&world, "workload=web&replicas=2", Safe, "");
}

#[test]
fn an_added_node_is_sized_for_the_loss_of_any_node_of_its_pool() {
    let nodes = vec![pooled("a", "main"), pooled("b", "main")];
    let world = cluster([nodes, deployment("web", &cpu("2"), &["a", "a", "b", "b", ""])]);
    let spare = |added: usize| try_out(&world, &format!("add={added}&like=main")).sizing.to_lose_one.unwrap().count();
    assert_eq!([spare(1), spare(2)], [1, 0]);
}
