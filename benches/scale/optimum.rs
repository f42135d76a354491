//! How far `removable` and `moreNodes` are from the best possible, on clusters small enough to ask about every choice.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::builder::{Builder, anti_affinity, zone_spread};
use crate::cluster::{POOL, ZONE};
use crate::meter::report;
use crate::support::{Bayplan, elements, objects};

const CLUSTERS: u64 = 40;
const NODES: usize = 7;
const MOST_ADDED: usize = 8;

pub fn measure() {
    let bayplan = Bayplan::new();
    let (mut removable, mut more_nodes) = (Vec::new(), Vec::new());
    for seed in 0..CLUSTERS {
        let random = &mut Rng::with_seed(seed);
        removable.push(removable_gap(&bayplan, &cluster(random, 4)));
        more_nodes.extend(more_nodes_gap(&bayplan, &cluster(random, 9)));
    }
    for (what, gaps) in [("removable", removable), ("moreNodes", more_nodes)] {
        let (exact, worst) = (gaps.iter().filter(|gap| **gap == 0).count(), gaps.iter().max().unwrap());
        report(
            &format!("{what}, against the best possible"),
            format!("{exact} of {} exact; at worst {worst} off", gaps.len()),
        );
    }
}

/// Workloads of mixed sizes, some with anti-affinity or a spread.
fn cluster(random: &mut Rng, workloads: usize) -> Vec<Value> {
    let mut builder = Builder::new(NODES);
    for number in 0..workloads {
        let size = json!({"containers": [{"name": "main", "resources": {"requests": {"cpu": format!("{}m", 100 * random.u32(3..=10))}}}]});
        let rule = random.choice([|_: &Value| json!({}), |_: &Value| json!({}), anti_affinity, zone_spread]).unwrap();
        builder.deployment(number, |selector| objects::merged(rule(selector), size.clone()), 3, 0);
    }
    builder.objects
}

fn ask(bayplan: &Bayplan, cluster: &[Value], line: &str) -> Value {
    let args: Vec<&str> = line.split(' ').chain(["--from", "-", "--assume-complete", "-o", "json"]).collect();
    bayplan.run_with_input(&args, objects::list(cluster)).json()
}

fn drain(nodes: u32) -> String {
    let named = (0..NODES).filter(|at| nodes >> at & 1 == 1).map(|at| format!(" --node node-{at}"));
    format!("what-if --drain{}", named.collect::<String>())
}

fn removable_gap(bayplan: &Bayplan, cluster: &[Value]) -> usize {
    let pools = ask(bayplan, cluster, "capacity");
    let found: usize = elements(&pools["items"]).iter().map(|pool| elements(&pool["removable"]).len()).sum();
    let can_go = |count: &usize| {
        let mut sets = (1..1_u32 << NODES).filter(|set| set.count_ones() as usize == *count);
        sets.any(|set| ask(bayplan, cluster, &drain(set))["outcome"] == "safe")
    };
    (found + 1..NODES).take_while(can_go).count()
}

/// For a drain of four of the nodes. `None` if that needs no more.
fn more_nodes_gap(bayplan: &Bayplan, cluster: &[Value]) -> Option<usize> {
    let question = drain(0b1111);
    let answer = ask(bayplan, cluster, &question);
    let found = elements(&answer["moreNodes"]).iter().map(|it| it["nodes"].as_u64().unwrap() as usize).sum::<usize>();
    let is_safe_with = |by_zone: [usize; 3]| {
        let zones = by_zone.into_iter().enumerate().flat_map(|(zone, count)| std::iter::repeat_n(zone, count));
        let added = zones.enumerate().map(|(at, zone)| {
            objects::node(&format!("added-{at}"), json!({POOL: "pool-0", ZONE: format!("zone-{zone}")}))
        });
        ask(bayplan, &cluster.iter().cloned().chain(added).collect::<Vec<_>>(), &question)["outcome"] == "safe"
    };
    let is_enough = |count: &usize| (0..=*count).any(|a| (0..=count - a).any(|b| is_safe_with([a, b, count - a - b])));
    let best = (0..=MOST_ADDED).find(is_enough).filter(|best| *best > 0)?;
    Some(found.abs_diff(best))
}
