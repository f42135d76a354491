//! Shows, where there is slack, that no order of pods and no choice of nodes can change the outcome.
//!
//! A pod is sure of a node if the other pods that move are too few to use up all the nodes that it has now. It takes
//! one of them to use a node up by a port, anti-affinity or spread, and as many as fill it to use it up by resources.

use std::collections::BTreeSet;
use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::backlog::{Contender, contenders};
use super::cause::{Cause, PdbBlock, PodOutcome};
use super::pdb::Readiness;
use super::preemption::{nodes_with_victims, preempts_below};
use super::queue::Task;
use super::run::{Run, Stage};
use super::scenario::Step;
use super::snapshot::NextPod;
use super::steps::Simulation;
use crate::engine::scheduler::{Cache, Constraint, Filter, PodInfo, QueuedPod};

/// With more pods than this, they are never too few.
const MAX_PODS: usize = 2000;

/// What the pods that move could take between them.
#[derive(Default)]
struct Competitors {
    count: usize,
    /// By column, the largest demand.
    largest: FxHashMap<usize, i64>,
    /// By counter, how many of them it counts.
    counted: FxHashMap<usize, usize>,
}

impl Competitors {
    fn add(&mut self, pod: &PodInfo, counters: BTreeSet<usize>, count: usize) {
        self.count += count;
        counters.into_iter().for_each(|counter| *self.counted.entry(counter).or_default() += count);
        for (column, amount) in &pod.demands {
            let largest = self.largest.entry(*column).or_default();
            *largest = (*largest).max(*amount);
        }
    }

    /// A Pending pod that other pods keep off every node competes only if one of those moves.
    fn add_backlog(&mut self, run: &Run, backlog: &[Contender]) {
        let (cache, mut rest) = (&run.snapshot.cache, Vec::from_iter(backlog));
        loop {
            let could_fit = |it: &mut &Contender| {
                let hint = it.failure.as_ref().and_then(|failure| failure.hint.as_ref());
                hint.is_none_or(|hint| !hint.holds(cache) || hint.depends_on(|it| self.counted.contains_key(&it)))
            };
            let competing: Vec<&Contender> = rest.extract_if(.., could_fit).collect();
            if competing.is_empty() {
                return;
            }
            for Contender { group, next, .. } in competing {
                let info = &next.queued.info;
                self.add(info, counters_of_info(cache, info).collect(), run.snapshot.backlog.groups[*group].len());
            }
        }
    }
}

/// Whether some pod lacks the resources on every node, nothing could free any, and no PDB holds up another pod for it.
fn is_bound_to_fail(run: &Run, moving: &[usize], evicted: &[usize], backlog: &[Contender]) -> bool {
    let mut pdbs = FxHashSet::default();
    let queued = || moving.iter().filter_map(|pod| Some((*pod, run.pods[*pod].next.as_ref()?)));
    let lacks_resources = |(pod, next): (usize, &Rc<NextPod>)| {
        let owner = run.pods[pod].pod.owner.as_ref();
        // A smaller Pending pod of the same owner could get a node in its place.
        backlog.iter().all(|it| run.snapshot.backlog.groups[it.group][0].owner.as_ref() != owner)
            && next.unknowns.is_empty()
            && run.creation_block(pod).is_none()
            && Filter::new(&run.snapshot.cache, &next.queued).with_resources().is_clear()
    };
    let highest = queued().filter_map(|(pod, next)| preempts_below(run, pod, &next.queued)).max();
    run.snapshot.state.nodes.scalable().is_empty()
        && evicted.iter().flat_map(|pod| &run.pods[*pod].info.pdbs).all(|pdb| pdbs.insert(pdb))
        && queued().any(lacks_resources)
        && highest.is_some_and(|priority| nodes_with_victims(run, priority).is_clear())
}

fn is_lasting_block(cause: &Cause) -> bool {
    matches!(
        cause,
        Cause::SeveralPdbs(_) | Cause::Pdb(_, PdbBlock::Always | PdbBlock::Uncountable) | Cause::DoNotDisrupt
    )
}

/// After a simulation of one step: whether it has met something that no other order could avoid, or make worse.
pub fn is_decided(run: &Run, step: &Step) -> bool {
    let moved = || run.pods.iter().filter_map(|pod| Some((pod, pod.cause.as_ref()?)));
    let may_block = !matches!(step, Step::Outage { .. }) && moved().any(|(pod, _)| !pod.info.pdbs.is_empty());
    moved().filter(|(pod, _)| pod.preempted_by.is_none()).any(|(_, cause)| match cause {
        cause if is_lasting_block(cause) => true,
        Cause::NodeUnreachable(_) => true,
        // In a roll, which nodes are left depends on which go together, and a pod may be evicted several times.
        _ if may_block || matches!(step, Step::Roll { .. }) => false,
        Cause::Unschedulable(reason) => reason.is_lasting(),
        Cause::Quota { .. } | Cause::WebhookDown { .. } => false,
        cause => cause.pod_outcome() == PodOutcome::NotRecreated,
    })
}

/// For a simulation of one step that has not begun.
pub fn is_certain(simulation: &mut Simulation, step: &Step) -> bool {
    let cluster = simulation.run.snapshot.state.cluster;
    let pods: usize = step.nodes().iter().map(|node| cluster.pods_on(node).len()).sum();
    if matches!(step, Step::Roll { .. }) || pods > MAX_PODS {
        return false;
    }
    let backlog = contenders(simulation.run.snapshot, false);
    simulation.add_backlog(false);
    let missing_daemon_pods = simulation.run.pods.iter().filter(|pod| pod.only_node.is_some());
    let missing_daemon_pods: Vec<_> = missing_daemon_pods.map(|pod| pod.info.clone()).collect();
    let (tasks, run) = (simulation.begin(step), &mut simulation.run);
    let mut leaving = Vec::new();
    for task in tasks {
        let Task::Evict { pod, is_by_karpenter, .. } = task else { return false };
        match run.eviction_block(pod, is_by_karpenter) {
            Some(cause) if is_lasting_block(&cause) => {}
            Some(_) => return false,
            None => leaving.push(pod),
        }
    }
    // Which of a PDB's pods go first matters unless each comes back ready.
    let is_guarded = |run: &Run, pod: usize| leaving.contains(&pod) && !run.pods[pod].info.pdbs.is_empty();
    for pod in leaving.iter().copied() {
        let was_ready = run.pods[pod].readiness == Readiness::Ready;
        run.disrupt(pod);
        if is_guarded(run, pod) && (!was_ready || run.pods[pod].stage == Stage::Deleted) {
            return false;
        }
    }
    let moving = std::mem::take(&mut run.arrivals);
    let mut competitors = Competitors::default();
    for pod in moving.iter().copied() {
        competitors.add(&run.pods[pod].info.clone(), counters_of(run, pod), 1);
    }
    let cache = &run.snapshot.cache;
    missing_daemon_pods.iter().for_each(|info| competitors.add(info, counters_of_info(cache, info).collect(), 1));
    competitors.add_backlog(run, &backlog);
    if is_bound_to_fail(run, &moving, &leaving, &backlog) {
        return true;
    }
    let mut claims = Vec::new();
    moving.iter().copied().all(|pod| {
        let Some(next) = run.pods[pod].next.clone() else { return false };
        // A quota, a webhook or a shared volume makes one pod's result depend on when another's comes.
        let is_blocked = matches!(run.creation_block(pod), Some(Cause::Quota { .. } | Cause::WebhookDown { .. }));
        let exclusive = next.queued.info.claims.iter().filter(|it| it.is_for_one_node || it.is_for_one_pod);
        let mut shares_a_volume = false;
        for claim in exclusive {
            let key = (next.queued.info.namespace.clone(), claim.name.clone());
            shares_a_volume |= claims.contains(&key) || run.snapshot.cache.claim_users.count(claim) > 0;
            claims.push(key);
        }
        run.create(pod);
        let is_hopeless = |run: &Run| {
            let cache = &run.snapshot.cache;
            !next.queued.usable_nodes(cache).ones().any(|node| next.queued.may_use(&cache.nodes.all()[node]))
        };
        !is_blocked
            && !shares_a_volume
            && (is_sure(run, pod, &next.queued, &competitors) || !is_guarded(run, pod) && is_hopeless(run))
    })
}

/// The counters that count the pod, before or after it moves.
fn counters_of(run: &mut Run, pod: usize) -> BTreeSet<usize> {
    let (old, new) = (run.pods[pod].pod.clone(), run.pods[pod].info.clone());
    let old = old.node.is_some().then(|| run.snapshot.describe(&old).info.clone());
    old.iter().chain([&new]).flat_map(|info| counters_of_info(&run.snapshot.cache, info)).collect()
}

fn counters_of_info(cache: &Cache, pod: &PodInfo) -> impl Iterator<Item = usize> {
    [&cache.counters.counting(pod), &pod.anti_affinity[..]].concat().into_iter()
}

fn is_sure(run: &mut Run, pod: usize, queued: &QueuedPod, competitors: &Competitors) -> bool {
    // Which devices the others would take cannot be told from counts.
    if queued.info.uses_devices {
        return false;
    }
    let own = counters_of(run, pod);
    let (cache, info) = (&run.snapshot.cache, &queued.info);
    let is_contested = |it: usize| competitors.counted.get(&it).is_some_and(|all| *all > own.contains(&it).into());
    // Each counter that the pod minds, and whether a competitor there uses up only one node.
    let apart = |counter: usize| (counter, cache.counters.all[counter].topology.is_per_node);
    let mut minded: Vec<_> = cache.counters.repelling(info).iter().copied().map(apart).collect();
    for constraint in &queued.constraints {
        match constraint {
            Constraint::Apart(counter) => minded.push(apart(*counter)),
            Constraint::Colocated { counters, .. } => minded.extend(counters.iter().map(|counter| (*counter, false))),
            Constraint::Spread(rule) => minded.extend(rule.siblings.map(|it| (it, rule.domains.topology.is_per_node))),
        }
    }
    minded.retain(|(counter, _)| is_contested(*counter));
    if minded.iter().any(|(_, is_per_node)| !is_per_node) {
        return false;
    }
    let to_use_up = |node: usize| {
        let fill = |(column, amount): &(usize, i64)| {
            ((cache.columns[*column].free[node] - amount).max(0) / competitors.largest[column].max(1)) as usize + 1
        };
        info.demands.iter().map(fill).min().filter(|_| minded.is_empty()).unwrap_or(1)
    };
    let (filter, mut needed) = (Filter::new(cache, queued), 0usize);
    filter.shortlist(filter.with_resources()).ones().filter(|node| filter.allows(*node)).any(|node| {
        needed = needed.saturating_add(to_use_up(node));
        needed >= competitors.count
    })
}
