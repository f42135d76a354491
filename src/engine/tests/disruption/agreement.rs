//! The scheduler and the simulator against the filters that `explain` uses, on random clusters.

use std::rc::Rc;

use fastrand::Rng;

use super::*;
use crate::engine::model::{Object, Text};
use crate::engine::placement::{ClusterState, admit_pod};
use crate::engine::scheduler::{Cache, Delta, Filter, QueuedPods};
use crate::engine::simulation::PodOutcome;

fn random_spec(random: &mut Rng) -> String {
    let mut pick = |all: &[&'static str]| all[random.usize(..all.len())];
    let mut term = || {
        let key = pick(&["kubernetes.io/hostname", "topology.kubernetes.io/zone"]);
        let selector = pick(&[
            "{matchLabels: {app: mover}}",
            "{matchLabels: {app: app0}}",
            "{matchExpressions: [{key: app, operator: In, values: [mover, app1]}]}",
            "{matchExpressions: [{key: app, operator: NotIn, values: [app0]}]}",
            "{}",
        ]);
        format!("topologyKey: {key}, labelSelector: {selector}")
    };
    let terms = [(); 3].map(|()| term());
    let required = "requiredDuringSchedulingIgnoredDuringExecution";
    let (policy, domains) = (pick(&["Honor", "Ignore"]), pick(&["1", "1", "3"]));
    let parts = [
        format!("affinity: {{{}: {{{required}: [{{{}}}]}}}}", pick(&["podAffinity", "podAntiAffinity"]), terms[0]),
        format!(
            "topologySpreadConstraints: [{{maxSkew: 1, whenUnsatisfiable: DoNotSchedule, nodeTaintsPolicy: {policy}, minDomains: {domains}, {}}}]",
            terms[1]
        ),
        "nodeSelector: {disk: ssd}".to_owned(),
        pick(&[
            "containers: [{name: main, ports: [{hostPort: 80}]}]",
            "containers: [{name: main, resources: {requests: {cpu: '2'}}}]",
        ])
        .to_owned(),
    ];
    parts.into_iter().filter(|_| random.u8(..5) < 2).collect::<Vec<_>>().join(", ")
}

#[test]
fn a_lone_pod_moves_exactly_where_explain_says_that_it_fits() {
    let mut moved = 0;
    for seed in 0..400 {
        let mut random = Rng::with_seed(seed);
        let names = &["a", "b", "c", "d"][..random.usize(2..=4)];
        let labels = ["topology.kubernetes.io/zone: x", "topology.kubernetes.io/zone: z, disk: ssd", "disk: ssd"];
        let mut objects: Vec<Value> = names.iter().map(|name| node(name, labels[random.usize(..3)])).collect();
        for other in ["app0", "app1"] {
            let hosts: Vec<&str> = (0..random.usize(..3)).map(|_| names[random.usize(1..names.len())]).collect();
            objects.extend(app(other, &random_spec(&mut random), &hosts));
        }
        let hosts = ["a", names[random.usize(1..names.len())]];
        let mover = app("mover", &random_spec(&mut random), &hosts[..random.usize(1..=2)]);
        let mut world = cluster([objects.clone(), mover.clone()]);
        let action = if random.bool() { "drain" } else { "remove" };
        let answer = try_out(&world, &format!("node=a&action={action}"));

        world.apply(&[pod_of(mover.last().unwrap(), "mover-0", "")]);
        let cordon =
            "spec: {unschedulable: true, taints: [{key: node.kubernetes.io/unschedulable, effect: NoSchedule}]}";
        let view =
            if action == "drain" { world.apply(&[with(objects[0].clone(), cordon)]) } else { world.delete("Node/a") }
                .view();
        let fits = view.explain(&"Pod/ns/mover-0".parse().unwrap()).unwrap().fits.unwrap();
        let pod = &answer.forecast.pods[0];
        assert_eq!(pod.outcome(), if fits.is_empty() { PodOutcome::Pending } else { PodOutcome::Runs }, "seed {seed}");
        assert!(pod.to.iter().all(|to| view.nodes.names(&fits).any(|name| name == to)), "seed {seed}");
        moved += usize::from(pod.to.is_some());
    }
    assert!((100..300).contains(&moved), "{moved} of 400 moved");
}

pub fn seeds() -> u64 {
    std::env::var("SIMULATION_SEEDS").map_or(60, |count| count.parse().unwrap())
}

#[test]
fn the_scheduler_equals_the_filters_while_many_pods_come_and_go() {
    const CLAIMS: [&str; 6] = ["v0", "v1", "v2", "v3", "v4", "v5"];
    let (mut refusals, mut placed) = (std::collections::BTreeSet::new(), 0);
    for seed in 0..seeds() {
        let mut random = Rng::with_seed(seed);
        let names = ["a", "b", "c", "d"];
        let mut objects = Vec::new();
        for name in names {
            let zone = random.choice(["x", "z"]).unwrap();
            objects.push(node(name, &format!("topology.kubernetes.io/zone: {zone}, disk: ssd")));
            let limit = random.choice([", allocatable: {count: 1}", ", allocatable: {count: 2}", ""]).unwrap();
            let drivers = format!("spec: {{drivers: [{{name: disk.example.com{limit}}}]}}");
            objects.push(cluster_scoped(object("storage.k8s.io/v1", "CSINode", name, &drivers)));
        }
        for claim in CLAIMS {
            let mut parts =
                disk(claim, random.choice(["ReadWriteOnce", "ReadWriteMany", "ReadWriteOncePod"]).unwrap(), "");
            let term = "{matchExpressions: [{key: topology.kubernetes.io/zone, operator: In, values: [x]}]}";
            if random.u8(..4) == 0 {
                parts[0] = with(
                    parts[0].clone(),
                    &format!("spec: {{nodeAffinity: {{required: {{nodeSelectorTerms: [{term}]}}}}}}"),
                );
            }
            objects.extend(parts);
        }
        let mut random_pod = |name: &str, node: &str| {
            let claims = random.choose_multiple(CLAIMS, 2);
            let spec = [random_spec(&mut random), mounts(&claims[..random.usize(..3)])];
            let spec: Vec<String> = spec.into_iter().filter(|part| !part.is_empty()).collect();
            let app = random.choice(["mover", "app0", "app1"]).unwrap();
            with(bare_pod(name, node, &spec.join(", ")), &format!("metadata: {{labels: {{app: {app}}}}}"))
        };
        objects.extend(names.map(|node| random_pod(&format!("on-{node}"), node)));
        let newcomers: Vec<Value> = (0..12).map(|number| random_pod(&format!("new-{number}"), "")).collect();

        let mut world = World::new(&objects);
        let (start, index) = (world.cluster.clone(), world.view().nodes.clone());
        let state = ClusterState::new(&start, &index);
        let (mut cache, mut queued_pods) = (Cache::new(&state), QueuedPods::default());
        let mut bound = Vec::new();
        for (number, pod) in start.pods(None).enumerate() {
            bound.push((
                pod.key.clone(),
                Rc::new(cache.pod_info(&pod.key.namespace, pod.template.clone(), Vec::new())),
                number,
            ));
        }
        for newcomer in newcomers {
            if !bound.is_empty() && random.u8(..3) == 0 {
                let (key, info, node) = bound.swap_remove(random.usize(..bound.len()));
                cache.update(&info, node, Delta::FORGET);
                world.delete(&key.to_string());
            }
            let Change::Apply(key, Object::Pod(pod)) = world.decode(&newcomer) else { panic!("not a pod") };
            let info = Rc::new(cache.pod_info(&key.namespace, pod.template.clone(), Vec::new()));
            let queued = queued_pods.make(&mut cache, admit_pod(&state, &pod), info.clone());
            let filter = Filter::new(&cache, &queued);
            let allowed: Vec<usize> = (0..names.len()).filter(|node| filter.allows(*node)).collect();
            let shortlist = filter.shortlist(filter.with_resources());
            assert!(allowed.iter().all(|node| shortlist.contains(*node)), "seed {seed}, {key}");
            refusals.extend(allowed.is_empty().then(|| format!("{:?}", filter.reason(0..names.len()))[..6].to_owned()));

            let view = world.apply(std::slice::from_ref(&newcomer)).view();
            let fits: Vec<Text> = view.nodes.names(&view.explain(&key).unwrap().fits.unwrap()).cloned().collect();
            assert_eq!(fits, allowed.iter().map(|node| names[*node]).collect::<Vec<_>>(), "seed {seed}, {key}");
            if let Some(node) = random.choice(allowed) {
                cache.update(&info, node, Delta::ASSUME);
                world.apply(&[with(newcomer, &format!("spec: {{nodeName: {}}}", names[node]))]);
                bound.push((key, info, node));
                placed += 1;
            }
        }
    }
    for reason in ["Attach", "ClaimI", "AntiAf", "Affini", "Spread", "Resour"] {
        assert!(refusals.contains(reason), "no pod met {reason}: {refusals:?}");
    }
    assert!(placed > 3 * seeds(), "only {placed} pods were placed");
}

/// What nodes have free is also kept for each 64 of them, which no smaller cluster reaches.
#[test]
fn on_many_nodes_the_shortlist_has_just_those_with_room_as_they_fill_and_empty() {
    let world = World::new(&Vec::from_iter((0..150).map(|number| sized(&format!("n{number:03}"), 4))));
    let (cluster, index) = (world.cluster.clone(), world.view().nodes.clone());
    let state = ClusterState::new(&cluster, &index);
    let (mut cache, mut queued_pods, mut random) = (Cache::new(&state), QueuedPods::default(), Rng::with_seed(1));
    let (mut free, mut bound, mut refused) = ([4; 150], Vec::new(), 0);
    for step in 0..3000 {
        let (is_filling, cores) = (step / 600 % 2 == 0, random.i32(1..=3));
        let newcomer = bare_pod("new", "", &cpu(&cores.to_string()));
        let Change::Apply(key, Object::Pod(pod)) = world.decode(&newcomer) else { panic!("not a pod") };
        let info = Rc::new(cache.pod_info(&key.namespace, pod.template.clone(), Vec::new()));
        let queued = queued_pods.make(&mut cache, admit_pod(&state, &pod), info.clone());
        let filter = Filter::new(&cache, &queued);
        let with_room = Vec::from_iter((0..free.len()).filter(|node| free[*node] >= cores));
        assert_eq!(Vec::from_iter(filter.shortlist(filter.with_resources()).ones()), with_room, "step {step}");
        refused += usize::from(with_room.is_empty());

        if is_filling == (random.u8(..10) > 0) {
            let Some(&node) = with_room.first() else { continue };
            cache.update(&info, node, Delta::ASSUME);
            free[node] -= cores;
            bound.push((info, node, cores));
        } else if !bound.is_empty() {
            let (info, node, cores) = bound.swap_remove(random.usize(..bound.len()));
            cache.update(&info, node, Delta::FORGET);
            free[node] += cores;
        }
    }
    assert!(refused > 100, "the cluster was full for only {refused} pods");
}
