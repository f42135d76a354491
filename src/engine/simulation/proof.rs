//! Shows, where there is slack, that no order of pods and no choice of nodes can change the outcome.
//!
//! A pod is sure of a node if the other pods that move are too few to use up all the nodes that it has now. It takes
//! one of them to use a node up by a port, anti-affinity or spread, and as many as fill it to use it up by resources.

use rustc_hash::FxHashMap;

use super::cause::{Cause, PdbBlock, PodOutcome};
use super::pdb::Readiness;
use super::queue::Task;
use super::run::{Run, Stage};
use super::scenario::Step;
use super::steps::Simulation;
use crate::engine::scheduler::{Constraint, Filter, QueuedPod};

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
    let backlog = simulation.add_backlog(false);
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
    for pod in moving.iter().chain(&backlog) {
        competitors.count += 1;
        counters_of(run, *pod).into_iter().for_each(|counter| *competitors.counted.entry(counter).or_default() += 1);
        for (column, amount) in &run.pods[*pod].info.demands {
            let largest = competitors.largest.entry(*column).or_default();
            *largest = (*largest).max(*amount);
        }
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
        let is_hopeless = |run: &Run| !run.snapshot.cache.nodes.all().iter().any(|node| next.queued.may_use(node));
        !is_blocked
            && !shares_a_volume
            && (is_sure(run, pod, &next.queued, &competitors) || !is_guarded(run, pod) && is_hopeless(run))
    })
}

/// The counters that count the pod, before or after it moves.
fn counters_of(run: &mut Run, pod: usize) -> Vec<usize> {
    let (old, new) = (run.pods[pod].pod.clone(), run.pods[pod].info.clone());
    let old = old.node.is_some().then(|| run.snapshot.describe(&old).0);
    let counters = &run.snapshot.cache.counters;
    let both = old.iter().chain([&new]);
    let mut all: Vec<usize> = both
        .flat_map(|it| [counters.counting(&it.namespace, &it.template), it.anti_affinity.clone()].concat())
        .collect();
    all.sort();
    all.dedup();
    all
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
    let mut minded: Vec<_> =
        cache.counters.repelling(&info.namespace, &info.template.labels).into_iter().map(apart).collect();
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
    (0..cache.nodes.all().len()).filter(|node| filter.allows(*node)).any(|node| {
        needed = needed.saturating_add(to_use_up(node));
        needed >= competitors.count
    })
}
