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

/// A node of a random cluster, as far as its pods' placement goes.
struct Host {
    labels: String,
    is_open: bool,
    free: usize,
}

/// Bare pods, and up to three workloads whose selectors, tolerations or sizes are often wrong. A pod runs on any node
/// that has the CPU, as after a relabel, or else is Pending because no node takes it.
fn any_cluster(random: &mut Rng) -> Vec<Value> {
    let (mut objects, mut hosts) = (Vec::new(), Vec::new());
    for number in 0..random.usize(2..=4) {
        let labels = format!("disk: {}, zone: {}", pick(random, &["ssd", "ssd", "hdd"]), pick(random, &["a", "b"]));
        let extra = pick(
            random,
            &["", "", "", "spec: {unschedulable: true}", "spec: {taints: [{key: own, effect: NoSchedule}]}"],
        );
        objects.push(with(node(&format!("n{number}"), &labels), extra));
        let cpu = random.usize(..4);
        let spec = format!("containers: [{{name: main, resources: {{requests: {{cpu: {cpu}}}}}}}]");
        objects.push(bare_pod(&format!("other-{number}"), &format!("n{number}"), &spec));
        hosts.push(Host { labels, is_open: extra.is_empty(), free: 4 - cpu });
    }
    for name in &["web", "api", "db"][..random.usize(1..=3)] {
        objects.extend(any_workload(random, name, &mut hosts));
    }
    objects
}

fn any_workload(random: &mut Rng, name: &str, hosts: &mut [Host]) -> Vec<Value> {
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
    let matches = |host: &Host| host.labels.contains(selector);
    let (mut pods, mut used_zones) = (Vec::new(), Vec::new());
    let mut bind = |wanted: Option<usize>, is_drifted: bool, hosts: &mut [Host]| {
        let takes = |(number, host): &(usize, &mut Host)| {
            let is_apart = rest.is_empty() || !used_zones.contains(&host.labels.ends_with('a'));
            let is_eligible = matches(host) && (host.is_open || kind == "DaemonSet");
            host.free >= cpu
                && (is_drifted && wanted == Some(*number) || is_eligible && is_apart)
                && (kind != "DaemonSet" || wanted == Some(*number))
        };
        let Some((number, host)) = hosts.iter_mut().enumerate().find(takes) else { return String::new() };
        host.free -= cpu;
        used_zones.push(host.labels.ends_with('a'));
        format!("n{number}")
    };
    for number in 0..replicas {
        let host = bind(Some(random.usize(..hosts.len())), random.bool(), hosts);
        pods.push(pod_of(&owner, &format!("{name}-{number}"), &host));
    }
    let covered: Vec<usize> = (0..hosts.len()).filter(|at| kind == "DaemonSet" && matches(&hosts[*at])).collect();
    for number in covered {
        let term = format!("{{matchFields: [{{key: metadata.name, operator: In, values: [n{number}]}}]}}");
        let required = format!("requiredDuringSchedulingIgnoredDuringExecution: {{nodeSelectorTerms: [{term}]}}");
        let pod = pod_of(&owner, &format!("{name}-{number}"), &bind(Some(number), false, hosts));
        pods.push(with(pod, &format!("spec: {{affinity: {{nodeAffinity: {{{required}}}}}}}")));
    }
    pods.push(owner);
    pods
}

#[test]
fn an_offered_fixs_own_what_if_never_breaks() {
    let (mut asked, mut broken) = (0, Vec::new());
    for seed in 0..std::env::var("FIX_SEEDS").map_or(600, |seeds| seeds.parse().unwrap()) {
        let mut world = World::new(&any_cluster(&mut Rng::with_seed(seed)));
        let view = world.wait(2).view();
        for fix in view.totals().findings.iter().flat_map(|finding| &finding.fixes) {
            let Some(query) = &fix.what_if else { continue };
            let pairs: Vec<_> = form_urlencoded::parse(query.as_bytes()).collect();
            let proposal = scenario::read(pairs.iter().map(|(name, value)| (&**name, &**value))).unwrap();
            let answer = view.what_if(&proposal, &AtomicBool::new(false)).unwrap();
            if answer.outcome >= Outcome::Breaks {
                broken.push(format!("seed {seed}: {}\n{query}\n{}", fix.summary, answer.summary));
            }
            asked += 1;
        }
    }
    assert!(broken.is_empty(), "{} of {asked} break:\n{}", broken.len(), broken.join("\n"));
    assert!(asked >= 50, "only {asked} fixes had a what-if");
}

#[test]
fn no_label_is_offered_whose_daemon_set_pod_would_lose_its_node_to_a_pending_pod() {
    let spec = "nodeSelector: {disk: SSD}, containers: [{name: main, resources: {requests: {cpu: 3}}}]";
    let mut world = World::new(&[node("a", "disk: ssd"), workload("DaemonSet", "agent", spec)]);
    let labels = |world: &World| world.commands("agent").iter().filter(|command| command.contains(" label ")).count();
    assert_eq!(labels(&world), 1);
    assert_eq!(labels(world.apply(&[bare_pod("other", "", spec)])), 0);
    assert_eq!(labels(world.delete("Pod/ns/other")), 1);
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
