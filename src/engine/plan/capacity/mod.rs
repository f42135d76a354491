//! For each pool: how many nodes it can lose, which can all be drained, and why each other node stays.

mod reasons;
mod replicas;
mod unusable;

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;

pub use self::reasons::{Autoscaler, Reason};
use super::resilience::Resilience;
use crate::engine::analysis::View;
use crate::engine::model::{Activity, Cluster, Key, Kind, Node, Text, label, quantity, words};
use crate::engine::placement::Pool;
use crate::engine::simulation::{Baseline, Cause, Outcome, Simulator, Step};

/// A pool of up to this many nodes is searched node by node. A larger one gets this many tries.
const MAX_TRIES: usize = 24;

#[derive(Debug)]
pub struct Capacity {
    /// That of the view which it was worked out from.
    pub time: Timestamp,
    /// In order of name; only the pools that have nodes.
    pub pools: Vec<PoolCapacity>,
}

#[derive(Debug)]
pub struct PoolCapacity {
    pub name: Text,
    /// Whose rules keep its nodes, beside those of a drain.
    pub autoscaler: Option<Autoscaler>,
    /// How many of its nodes can be lost at once, with a node left for every pod.
    pub tolerates: usize,
    /// These can be drained together, along with those of every other pool. In order of name.
    pub removable: Vec<Text>,
    /// Each other node, in order of name.
    pub kept: Vec<(Text, Vec<Reason>)>,
    /// The free CPU and memory of the nodes on which no eligible workload's pod fits.
    pub unusable: [i64; 2],
}

impl Capacity {
    pub fn pool(&self, name: &str) -> Option<&PoolCapacity> {
        self.pools.iter().find(|pool| pool.name == name)
    }
}

impl PoolCapacity {
    /// Each cause with the nodes that it keeps, the most first.
    pub fn causes(&self) -> Vec<(&str, Vec<&Text>)> {
        let mut causes: BTreeMap<&str, Vec<&Text>> = BTreeMap::new();
        for (node, reasons) in &self.kept {
            reasons.iter().for_each(|reason| causes.entry(&reason.why).or_default().push(node));
        }
        let mut causes: Vec<_> = causes.into_iter().collect();
        causes.sort_by_key(|(_, nodes)| std::cmp::Reverse(nodes.len()));
        causes
    }

    /// The pool and its nodes.
    pub fn subjects(&self) -> impl Iterator<Item = Key> {
        let nodes = self.removable.iter().chain(self.kept.iter().map(|(node, _)| node));
        [Key::new("Pool", "", &self.name)].into_iter().chain(nodes.map(Key::node))
    }

    pub fn describe_unusable(&self) -> Option<String> {
        let [cpu, memory] = self.unusable;
        (cpu > 0 && memory > 0 || cpu >= 1000 || memory >= 1 << 30).then(|| {
            let amounts =
                [("cpu", "CPU", cpu), ("memory", "memory", memory)].into_iter().filter(|(.., free)| *free > 0);
            let amounts = amounts.map(|(name, word, free)| format!("{} of {word}", quantity::display(name, free)));
            format!("Free on nodes that no workload's next pod can use: {}.", words::all(amounts))
        })
    }

    /// Such as "It can lose 1 node at once. 2 of its 6 nodes can be removed."
    pub fn summary(&self) -> String {
        let all = words::count(self.removable.len() + self.kept.len(), "node");
        let lost = match self.tolerates {
            0 => "Losing one node could leave a pod Pending".to_owned(),
            count => format!("It can lose {} at once", words::count(count, "node")),
        };
        match self.removable.len() {
            0 if self.kept.len() == 1 => format!("{lost}. Its only node cannot be removed."),
            1 if self.kept.is_empty() => format!("{lost}. Its only node can be removed."),
            0 => format!("{lost}. None of its {all} can be removed."),
            count => format!("{lost}. {count} of its {all} can be removed."),
        }
    }
}

impl View {
    /// `drains` is this view's table, of which only the nodes' rows are read. `None` for a past view.
    pub fn capacity(&self, drains: &Resilience) -> Option<Capacity> {
        let (baseline, cluster) = (self.baseline()?, self.cluster.as_ref()?);
        let drains = drains.losses.iter().filter(|loss| loss.lost.is(Kind::Node));
        let drains: BTreeMap<&Text, &[(Key, Cause)]> = drains.map(|loss| (&loss.lost.name, &loss.causes[..])).collect();
        let (unusable, rules) = (unusable::by_pool(self, cluster), reasons::Rules::new(self, cluster));
        let mut pools = Vec::new();
        // In each pool, the nodes that could go, the emptiest first.
        let mut sets: Vec<Vec<Text>> = Vec::new();
        for pool in self.nodes.pools().values().filter(|pool| !pool.nodes.is_empty()) {
            let autoscaler = rules.autoscaler_of(pool);
            let mut nodes: Vec<&Arc<Node>> = self.nodes.members(&pool.nodes).collect();
            let causes = |node: &Node| drains.get(&node.name).copied().unwrap_or_default();
            let kept = nodes.iter().map(|node| (node.name.clone(), rules.keeping(node, autoscaler, causes(node))));
            let kept: BTreeMap<Text, Vec<Reason>> = kept.collect();
            nodes.sort_by_cached_key(|node| (reasons::utilization(cluster, node) * 1e6) as u64);
            let free = nodes.iter().map(|node| node.name.clone()).filter(|name| kept[name].is_empty());
            let is_needed = nodes.iter().any(|node| causes(node).iter().any(|(_, cause)| lacks_a_node(cause)));
            let (tolerates, set) = baseline.after(&[], |simulator| {
                let tolerates = if is_needed { 0 } else { self.tolerates(simulator, cluster, pool, &nodes) };
                (tolerates, drainable(simulator, &free.collect::<Vec<_>>()))
            });
            sets.push(set);
            pools.push(PoolCapacity {
                name: pool.name.clone(),
                autoscaler,
                tolerates,
                removable: Vec::new(),
                kept: kept.into_iter().collect(),
                unusable: unusable.get(&pool.name).copied().unwrap_or_default(),
            });
        }
        for (pool, mut set) in pools.iter_mut().zip(together(&baseline, sets)) {
            set.sort();
            pool.kept.retain(|(node, _)| set.binary_search(node).is_err());
            let needed = pool.kept.iter_mut().filter(|(_, reasons)| reasons.is_empty());
            needed.for_each(|(_, reasons)| reasons.push(Reason::needed_by_others()));
            pool.removable = set;
        }
        Some(Capacity { time: self.time, pools })
    }

    /// The worst nodes to lose are taken to be the largest, those of one zone, or all that some workload may use.
    fn tolerates(&self, simulator: &mut Simulator, cluster: &Cluster, pool: &Pool, nodes: &[&Arc<Node>]) -> usize {
        let movable = self.workloads.values().filter(|it| it.facts.activity == Activity::Active && it.bound_pods() > 0);
        let confined = movable.filter(|it| !it.subject.is(Kind::DaemonSet) && it.eligible.is_subset(&pool.nodes));
        let confined = confined.filter(|it| !it.eligible.is_empty() && cluster.controller(&it.subject).is_some());
        let mut most = confined.map(|it| it.eligible.len() - 1).min().unwrap_or(nodes.len());
        let mut by_size = nodes.to_vec();
        by_size.sort_by_key(|it| std::cmp::Reverse((it.allocatable.get("cpu"), cluster.requested(&it.name, "cpu"))));
        let mut zones: Vec<_> = nodes.iter().map(|node| node.labels.get(label::ZONE)).collect();
        zones.sort();
        zones.dedup();
        for zone in (zones.len() > 1).then_some(None).into_iter().chain(zones.into_iter().map(Some)) {
            let mut order = by_size.clone();
            order.sort_by_key(|node| zone.is_some_and(|zone| node.labels.get(label::ZONE) != zone));
            let outage = |count: usize| {
                [Step::Outage {
                    nodes: order[..count].iter().map(|node| node.name.clone()).collect(),
                    is_out_of_service: true,
                }]
            };
            let has_node = |cause: &Cause| !lacks_a_node(cause);
            most = largest(most, most, |count| simulator.at_first(&outage(count), has_node));
            most = largest(most, 1, |count| simulator.always(&outage(count), has_node));
        }
        most
    }
}

fn lacks_a_node(cause: &Cause) -> bool {
    cause.unschedulable().is_some()
        || matches!(cause.at_worst(), Cause::Autoscaler { .. } | Cause::ControlPlaneQuorum | Cause::TooMuchWork)
}

/// The largest number up to `most` that holds, where 0 does and each that holds implies those below it.
/// It is expected within about `distance` of `most`.
fn largest(most: usize, mut distance: usize, mut holds: impl FnMut(usize) -> bool) -> usize {
    let (mut low, mut high, mut next) = (0, most, most);
    while low < high {
        (low, high) = if holds(next) { (next, high) } else { (low, next - 1) };
        next = (low + high).div_ceil(2).max((high + 1).saturating_sub(distance));
        distance = distance.saturating_mul(2);
    }
    low
}

/// As many of these as can be drained together, preferring the earlier. A group that fails is split in two.
fn drainable(simulator: &mut Simulator, candidates: &[Text]) -> Vec<Text> {
    // A node whose pods fit only by preempting others is not spare.
    let is_harmless = |cause: &Cause| cause.outcome() == Outcome::Safe && *cause != Cause::Preempts;
    let (mut set, mut groups) = (Vec::new(), vec![candidates]);
    for _ in 0..if candidates.len() <= MAX_TRIES { usize::MAX } else { MAX_TRIES } {
        let Some(group) = groups.pop().filter(|group| !group.is_empty()) else { break };
        if simulator.always(&[Step::Drain([&set, group].concat())], is_harmless) {
            set.extend_from_slice(group);
        } else if group.len() > 1 {
            let (first, second) = group.split_at(group.len().div_ceil(2));
            groups.extend([second, first]);
        }
    }
    set
}

/// Pools may count on each other's free resources. If they do, the sets are cut until they can all go.
fn together(baseline: &Baseline, mut sets: Vec<Vec<Text>>) -> Vec<Vec<Text>> {
    if sets.iter().filter(|set| !set.is_empty()).count() > 1 {
        // The emptiest of every pool come first.
        let ranked = sets.iter().flat_map(|set| set.iter().enumerate().map(|(at, node)| (at * 1000 / set.len(), node)));
        let mut ranked: Vec<(usize, &Text)> = ranked.collect();
        ranked.sort_by_key(|(rank, _)| *rank);
        let all: Vec<Text> = ranked.into_iter().map(|(_, node)| node.clone()).collect();
        let mut going = baseline.after(&[], |simulator| drainable(simulator, &all));
        going.sort();
        sets.iter_mut().for_each(|set| set.retain(|node| going.binary_search(node).is_ok()));
    }
    sets
}
