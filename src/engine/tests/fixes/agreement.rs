//! Fixes and what-ifs run on one simulator, so they agree.

use std::sync::atomic::AtomicBool;

use fastrand::Rng;

use super::*;
use crate::engine::simulation::Outcome;
use crate::query::scenario;

const SELECTORS: [&str; 6] = ["disk: ssd", "disk: SSD", "disk: hdd", "disc: ssd", "team: shop", "disk: ssd, zone: b"];

fn pick<'a>(random: &mut Rng, choices: &[&'a str]) -> &'a str {
    choices[random.usize(..choices.len())]
}

/// Other pods, and one workload whose selector, tolerations or size is often wrong. Its pods may run or be Pending.
fn any_cluster(random: &mut Rng) -> Vec<Value> {
    let (mut objects, mut free) = (Vec::new(), vec![4; random.usize(2..=4)]);
    for number in 0..free.len() {
        let labels = format!("disk: {}, zone: {}", pick(random, &["ssd", "ssd", "hdd"]), pick(random, &["a", "b"]));
        let extra = pick(
            random,
            &["", "", "", "spec: {unschedulable: true}", "spec: {taints: [{key: own, effect: NoSchedule}]}"],
        );
        objects.push(with(node(&format!("n{number}"), &labels), extra));
    }
    for (number, left) in free.iter_mut().enumerate() {
        let cpu = random.usize(..4);
        *left -= cpu;
        let spec = format!("containers: [{{name: main, resources: {{requests: {{cpu: {cpu}}}}}}}]");
        objects.push(bare_pod(&format!("other-{number}"), &format!("n{number}"), &spec));
    }
    let name = "web";
    let (kind, cpu) =
        (pick(random, &["Deployment", "Deployment", "StatefulSet", "DaemonSet", "ReplicaSet"]), random.usize(1..=3));
    let term = format!("[{{labelSelector: {{matchLabels: {{app: {name}}}}}, topologyKey: zone}}]");
    let apart = format!(", affinity: {{podAntiAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: {term}}}}}");
    let (selector, rest) = (pick(random, &SELECTORS), pick(random, &["", "", "", &apart]));
    let spec = format!(
        "nodeSelector: {{{selector}}}, containers: [{{name: main, resources: {{requests: {{cpu: {cpu}}}}}}}]{rest}"
    );
    let replicas = if kind == "DaemonSet" { 0 } else { random.usize(1..=4) };
    let owner = with(workload(kind, name, &spec), &format!("spec: {{replicas: {replicas}}}"));
    for number in 0..replicas {
        let host = Some(random.usize(..free.len())).filter(|host| free[*host] >= cpu && random.bool());
        host.iter().for_each(|host| free[*host] -= cpu);
        objects.push(pod_of(&owner, &format!("{name}-{number}"), &host.map(|it| format!("n{it}")).unwrap_or_default()));
    }
    objects.push(owner);
    objects
}

#[test]
fn an_offered_fixs_own_what_if_never_breaks() {
    let mut asked = 0;
    for seed in 0..std::env::var("FIX_SEEDS").map_or(600, |seeds| seeds.parse().unwrap()) {
        let mut world = World::new(&any_cluster(&mut Rng::with_seed(seed)));
        let view = world.wait(2).view();
        for fix in view.totals().findings.iter().flat_map(|finding| &finding.fixes) {
            let Some(query) = &fix.what_if else { continue };
            let pairs: Vec<_> = form_urlencoded::parse(query.as_bytes()).collect();
            let proposal = scenario::read(pairs.iter().map(|(name, value)| (&**name, &**value))).unwrap();
            let answer = view.what_if(&proposal, &AtomicBool::new(false)).unwrap();
            assert!(answer.outcome < Outcome::Breaks, "seed {seed}: {}\n{query}\n{}", fix.summary, answer.summary);
            asked += 1;
        }
    }
    assert!(asked >= 50, "only {asked} fixes had a what-if");
}

#[test]
fn a_pod_elsewhere_does_not_make_a_finding_be_evaluated_again() {
    let web = workload("Deployment", "web", "nodeSelector: {disk: SSD}");
    let nodes = ["a", "b", "c"].map(|name| node(name, "disk: ssd"));
    let mut world = World::new(&[&nodes[..], &[web]].concat());
    assert_ne!(world.commands("web"), NONE);
    let stranger = with(bare_pod("stranger", "c", ""), "metadata: {namespace: other}");
    assert_eq!(super::super::incremental::evaluated_by(|| _ = world.apply(&[stranger])), ["stranger"]);
}

#[test]
fn a_lowered_request_leaves_some_free_and_names_only_nodes_that_hold_it() {
    let sized = |cpu: &str| format!("containers: [{{name: main, resources: {{requests: {{cpu: {cpu}}}}}}}]");
    let big = workload("StatefulSet", "big", &sized("6"));
    let mut world =
        World::new(&[node("a", ""), node("b", ""), bare_pod("p", "b", &sized("3")), pod_of(&big, "big-0", ""), big]);
    assert_has(
        &world.wait(2).finding("big").fixes[0].summary,
        "to 3000m, if it can do with that. It then fits on 1 node (a).",
    );
}

#[test]
fn a_label_that_was_changed_is_put_back_first_and_after_a_restart_too() {
    let labelled = |team: &str| {
        ["a", "b", "c"].map(|name| node(name, &format!("team: {team}, eks.amazonaws.com/nodegroup: main")))
    };
    let web = workload("ReplicaSet", "web", "nodeSelector: {team: shop}");
    let restart = |world: &mut World, objects: &[Value]| {
        let view = world.view();
        let workloads = view.workloads.values().map(|it| Workload::clone(it));
        let stored = View::restore(
            view.time,
            view.settings.clone(),
            view.cluster_wide.clone(),
            view.nodes.nodes().to_vec(),
            workloads,
        );
        (world.cluster, world.view) = (Cluster::default(), Some(stored));
        world.apply(objects);
    };
    for team in ["shops", "other"] {
        let [before, after] =
            ["shop", team].map(|team| [&labelled(team)[..], &[pod_of(&web, "p", "a"), web.clone()]].concat());
        let (mut watching, mut away) = (World::new(&before), World::new(&before));
        watching.apply(&after);
        for is_watching in [true, false, true, false] {
            let world = if is_watching { &mut watching } else { &mut away };
            restart(world, &after);
            assert_eq!(world.commands("web")[0], "kubectl label nodes a b c team=shop --overwrite", "{team}");
            assert_has(&world.finding("web").fixes[0].summary, "add it to the settings of pool main too");
        }
    }
}
