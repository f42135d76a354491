//! The simulator's ledger against the filters that `explain` uses, on random clusters.

use fastrand::Rng;

use super::*;
use crate::engine::simulation::Fate;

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
        assert_eq!(pod.fate(), if fits.is_empty() { Fate::Waits } else { Fate::Moves }, "seed {seed}");
        assert!(pod.to.iter().all(|to| view.nodes.names(&fits).any(|name| name == to)), "seed {seed}");
        moved += usize::from(pod.to.is_some());
    }
    assert!((100..300).contains(&moved), "{moved} of 400 moved");
}
