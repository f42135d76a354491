//! Lets evictions, creations and placements run their course, in a strategy's order, until nothing more can happen.

use std::cmp::Reverse;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::cause::{Cause, PodOutcome};
use super::next_pod::{ordinal, queue_gate};
use super::pdb::Readiness;
use super::run::{Run, SimPod, Stage};
use super::snapshot::{NextPod, Role};
use super::strategy::shuffled;
use super::unknown::Unknown;
use crate::engine::model::Key;
use crate::engine::scheduler::{Filter, NodeState, Preemption, QueuedPod, Victim, select_victims};

/// How many of a pod's nodes the others try to take from it.
const MAX_CONTESTED: usize = 32;
/// The scheduler too compares only a sample of the nodes for a preemption.
const MAX_PREEMPTION_CANDIDATES: usize = 20;

/// Something that has yet to happen to a pod, by its number.
#[derive(Clone, Copy)]
pub enum Task {
    /// From this node, under its PDB.
    Evict { pod: usize, node: usize, is_by_karpenter: bool },
    /// Its owner no longer wants it.
    ScaleDown(usize),
    /// Create it if need be, and find it a node.
    Schedule(usize),
    /// Start it, once its volumes can be attached.
    Start(usize),
}

impl Task {
    pub fn pod(self) -> usize {
        let (Self::Evict { pod, .. } | Self::ScaleDown(pod) | Self::Schedule(pod) | Self::Start(pod)) = self;
        pod
    }
}

/// The last time that pods of one spec found no node.
#[derive(Clone, Copy)]
struct Failure {
    /// How many nodes had been opened by then.
    opened: usize,
    /// Set if some node refused them only for other pods.
    stamp: Option<u64>,
}

#[derive(Default)]
pub struct Queue {
    /// Tasks that wait for a PDB, a quota, a webhook, a volume or another replica.
    held: Vec<Task>,
    /// Pods that have found no node.
    pub unschedulable: Vec<usize>,
    /// The same for the pods that were Pending to begin with, in groups of one spec.
    backlog: Vec<Vec<usize>>,
    backlog_tried_at: Option<(usize, u64)>,
    failures: FxHashMap<*const NextPod, Failure>,
    /// The pod that the strategy is against, until its turn, and the nodes that it could use.
    target: Option<(Rc<NextPod>, Vec<usize>)>,
}

impl Queue {
    /// Takes the pods that have arrived so far as one group of the backlog.
    pub fn add_backlog(&mut self, run: &mut Run) {
        self.backlog.push(std::mem::take(&mut run.arrivals));
        self.backlog_tried_at = None;
    }

    pub fn add(&mut self, run: &mut Run, tasks: Vec<Task>) {
        self.retry(run);
        self.target = target(run, &tasks);
        self.held.extend(tasks);
    }

    pub fn add_more(&mut self, tasks: Vec<Task>) {
        self.held.extend(tasks);
    }

    /// Tries every task once. Returns whether anything happened.
    pub fn advance(&mut self, run: &mut Run) -> bool {
        let held = std::mem::take(&mut self.held);
        self.pass(run, held) || self.retry(run)
    }

    /// Lets an eviction through that is held by something which may give way. Returns whether there was one.
    pub fn assume_one_passes(&mut self, run: &mut Run) -> bool {
        for (position, task) in self.held.iter().enumerate() {
            if let Task::Evict { pod, node, is_by_karpenter } = *task
                && run.pods[pod].node == Some(node)
                && let Some(cause) = run.eviction_block(pod, is_by_karpenter)
                && cause.pod_outcome() == PodOutcome::Unknown
            {
                run.conclude(pod, cause);
                run.evict(pod);
                self.held.swap_remove(position);
                return true;
            }
        }
        false
    }

    /// Gives each pod that is still waiting its cause. Only the evictions are given up.
    pub fn conclude(&mut self, run: &mut Run) {
        for task in &self.held {
            let cause = match *task {
                Task::Evict { pod, is_by_karpenter, .. } => run.eviction_block(pod, is_by_karpenter),
                Task::Schedule(pod) => run.creation_block(pod),
                Task::Start(pod) => run.start_block(pod),
                Task::ScaleDown(_) => None,
            };
            cause.into_iter().for_each(|cause| run.conclude(task.pod(), cause));
        }
        self.held.retain(|task| !matches!(task, Task::Evict { .. }));
        self.unschedulable.retain(|pod| run.pods[*pod].stage == Stage::Pending);
        self.trade_with_backlog(run);
        let is_untold = |pod: &&usize| run.pods[**pod].cause.as_ref().is_none_or(|it| it.unschedulable().is_none());
        let untold: Vec<usize> = self.unschedulable.iter().filter(is_untold).copied().collect();
        explain(run, &untold);
    }

    /// After the last of several steps: tells the pods that have since got a node from those that stay Pending.
    pub fn conclude_steps(&mut self, run: &mut Run) {
        for pod in &mut run.pods {
            match (pod.stage, pod.cause.take()) {
                (Stage::Bound, Some(Cause::Unschedulable(reason))) => pod.cause = Some(Cause::PendingMeanwhile(reason)),
                (Stage::Pending, Some(Cause::Unschedulable(_))) => {}
                (_, cause) => pod.cause = cause,
            }
        }
        explain(run, &self.unschedulable);
    }

    /// A replacement whose place went to a Pending pod of the same owner leaves its workload no worse off.
    fn trade_with_backlog(&mut self, run: &mut Run) {
        let is_replacement = |pod: &SimPod| !pod.is_backlog && !pod.is_from_rollout && pod.pod.node.is_some();
        if !self.unschedulable.iter().any(|pod| is_replacement(&run.pods[*pod])) {
            return;
        }
        let bound = run.pods.iter().enumerate().filter(|(_, pod)| pod.is_backlog && pod.node.is_some());
        let mut twins: FxHashMap<Key, Vec<usize>> = FxHashMap::default();
        for (number, SimPod { pod, .. }) in bound.filter(|(_, it)| ordinal(&it.pod).is_none()) {
            pod.owner.iter().for_each(|owner| twins.entry(owner.clone()).or_default().push(number));
        }
        for pod in self.unschedulable.iter().copied() {
            let owner = run.pods[pod].pod.owner.as_ref().filter(|_| is_replacement(&run.pods[pod]));
            let twin = owner.and_then(|owner| twins.get_mut(owner)?.pop());
            if let Some(Ok([own, twin])) = twin.map(|twin| run.pods.get_disjoint_mut([pod, twin])) {
                std::mem::swap(&mut own.pod, &mut twin.pod);
                (own.is_backlog, twin.is_backlog) = (true, false);
                twin.cause = own.cause.take().or(Some(Cause::Fits));
            }
        }
    }

    fn retry(&mut self, run: &mut Run) -> bool {
        self.target = None;
        let now = Some((run.opened.len(), run.snapshot.cache.nodes.version()));
        let mut has_moved = false;
        if std::mem::replace(&mut self.backlog_tried_at, now) != now {
            let mut backlog = std::mem::take(&mut self.backlog);
            for group in &mut backlog {
                // A DaemonSet's pods each have their own node, so one's failure says nothing of the next.
                while let Some(pod) = group.pop() {
                    if self.schedule(run, pod) {
                        has_moved = true;
                    } else if run.pods[pod].only_node.is_none() {
                        group.push(pod);
                        break;
                    }
                }
            }
            backlog.retain(|group| !group.is_empty());
            self.backlog = backlog;
        }
        let tasks = self.unschedulable.drain(..).map(Task::Schedule).collect();
        self.pass(run, tasks) || has_moved
    }

    /// Tries each task once, and those that follow from them. Returns whether any was done.
    fn pass(&mut self, run: &mut Run, mut tasks: Vec<Task>) -> bool {
        let mut has_moved = false;
        loop {
            let mut arrivals = std::mem::take(&mut run.arrivals);
            // The DaemonSet controller does not wait for a new node to be ready, so its pods come first.
            for pod in arrivals.extract_if(.., |pod| run.pods[*pod].only_node.is_some()).collect::<Vec<_>>() {
                has_moved |= self.perform(run, Task::Schedule(pod));
            }
            if !run.strategy.hardest_first {
                tasks.extend(arrivals.into_iter().map(Task::Schedule));
                if !tasks.is_empty() {
                    let task = tasks.swap_remove(run.random.usize(..tasks.len()));
                    has_moved |= self.perform(run, task);
                }
            } else {
                // Every pod leaves before any is placed.
                let (scheduling, others): (Vec<_>, _) = tasks.drain(..).partition(|it| matches!(it, Task::Schedule(_)));
                others.into_iter().for_each(|task| has_moved |= self.perform(run, task));
                arrivals.extend(scheduling.into_iter().map(Task::pod).chain(run.arrivals.drain(..)));
                for pod in hardest_last(run, arrivals).into_iter().rev() {
                    has_moved |= self.perform(run, Task::Schedule(pod));
                }
            }
            if tasks.is_empty() && run.arrivals.is_empty() {
                return has_moved;
            }
        }
    }

    fn perform(&mut self, run: &mut Run, task: Task) -> bool {
        run.work += 1;
        let SimPod { node: now_on, stage, readiness, .. } = run.pods[task.pod()];
        match task {
            Task::Evict { node, .. } if now_on != Some(node) => {}
            Task::Evict { pod, is_by_karpenter, .. } => match run.eviction_block(pod, is_by_karpenter) {
                Some(_) => self.held.push(task),
                None => {
                    run.evict(pod);
                    return true;
                }
            },
            Task::ScaleDown(pod) => {
                run.delete(pod);
                return true;
            }
            Task::Start(_) if stage != Stage::Bound || readiness != Readiness::Unready => {}
            Task::Start(pod) if run.start(pod) => return true,
            Task::Start(_) => self.held.push(task),
            Task::Schedule(_) if matches!(stage, Stage::Bound | Stage::Deleted) => {}
            Task::Schedule(pod) if stage == Stage::NotCreated && run.creation_block(pod).is_some() => {
                self.held.push(task);
            }
            Task::Schedule(pod) => {
                if stage == Stage::NotCreated {
                    run.create(pod);
                }
                let is_target = self.target.is_some() && run.strategy.against.as_ref() == Some(&run.pods[pod].pod.key);
                if !is_target && self.schedule(run, pod) {
                    return true;
                }
                self.unschedulable.push(pod);
            }
        }
        false
    }

    /// Returns whether the pod has a node now, or no longer needs one.
    fn schedule(&mut self, run: &mut Run, pod: usize) -> bool {
        let SimPod { next: Some(next), stage: Stage::Pending | Stage::NotCreated, only_node, .. } = &run.pods[pod]
        else {
            return true;
        };
        let (next, cache) = (next.clone(), &run.snapshot.cache);
        let stamp = || Filter::stamp(cache, &next.queued);
        let failure = self.failures.get(&Rc::as_ptr(&next)).filter(|it| it.stamp.is_none_or(|then| then == stamp()));
        // After a failure only the nodes that have been opened since can have changed their answer.
        let mut among = only_node.map(|node| vec![node]);
        if let Some(failure) = failure.filter(|_| among.is_none()) {
            let may_fit = |node: &&usize| next.queued.may_use(&cache.nodes.all()[**node]);
            among = Some(run.opened[failure.opened..].iter().filter(may_fit).copied().collect());
        }
        let (had_stamp, is_pinned) = (failure.is_some_and(|it| it.stamp.is_some()), only_node.is_some());
        let found = match among.as_ref().is_some_and(Vec::is_empty) || next.queued.is_cut_off(cache) {
            true => Err(false),
            false => self
                .pick(run, pod, &next.queued, among.as_deref())
                .or_else(|met_other_pods| preempt(run, pod, &next.queued, among.as_deref()).ok_or(met_other_pods)),
        };
        match found {
            Ok((node, cause)) => {
                run.bind(pod, Some(node), cause);
                self.held.extend((run.pods[pod].readiness == Readiness::Unready).then_some(Task::Start(pod)));
            }
            Err(_) if is_pinned => {}
            Err(met_other_pods) => {
                let stamp = (met_other_pods || had_stamp).then(|| Filter::stamp(&run.snapshot.cache, &next.queued));
                self.failures.insert(Rc::as_ptr(&next), Failure { opened: run.opened.len(), stamp });
            }
        }
        run.pods[pod].stage == Stage::Bound
    }

    /// The error says whether some node refused the pod only for other pods.
    fn pick(
        &self,
        run: &mut Run,
        pod: usize,
        queued: &QueuedPod,
        among: Option<&[usize]>,
    ) -> Result<(usize, Cause), bool> {
        let cache = &run.snapshot.cache;
        let filter = Filter::new(cache, queued);
        let with_cause = |node: usize| {
            (node, if cache.nodes.all()[node].state == NodeState::Cordoned { Cause::Returns } else { Cause::Fits })
        };
        if let Some((target, contested)) = self.target.as_ref().filter(|_| among.is_none())
            && contested.iter().any(|node| filter.allows(*node))
        {
            let theirs = Filter::new(cache, &target.queued);
            // Not every time, since the worst case may need this pod kept for another node.
            let hurts = |node: &&usize| filter.allows(**node) && theirs.allows(**node) && run.random.u8(..4) > 0;
            if let Some(node) = contested.iter().find(hurts) {
                return Ok(with_cause(*node));
            }
        }
        let (mut found, mut met_other_pods) = (Vec::new(), false);
        for position in shuffled(&mut run.random, among.map_or(cache.nodes.all().len(), <[usize]>::len)) {
            let node = among.map_or(position, |nodes| nodes[position]);
            run.work += 1;
            match filter.rejection(node) {
                None => found.push(node),
                Some(rejection) => met_other_pods |= rejection.depends_on_other_nodes(),
            }
            if found.len() == run.strategy.pick.sample() {
                break;
            }
        }
        run.pods[pod].choices = run.pods[pod].choices.min(found.len());
        run.strategy.pick.among(cache, &queued.info, &found).map(with_cause).ok_or(met_other_pods)
    }
}

/// Those with the fewest eligible nodes, and then the largest, come last.
pub fn hardest_last(run: &Run, mut pods: Vec<usize>) -> Vec<usize> {
    let columns = &run.snapshot.cache.columns;
    pods.sort_by_cached_key(|pod| {
        run.pods[*pod].next.as_ref().map(|next| {
            let QueuedPod { info, eligible, volumes, constraints, .. } = &next.queued;
            let shares = info.demands.iter().map(|(at, amount)| *amount as f64 / columns[*at].largest.max(1) as f64);
            (Reverse(eligible.now.len()), constraints.len() + volumes.len(), (shares.sum::<f64>() * 1e6) as u64)
        })
    });
    pods
}

fn target(run: &mut Run, tasks: &[Task]) -> Option<(Rc<NextPod>, Vec<usize>)> {
    let against = run.strategy.against.as_ref()?;
    let mut pods = tasks.iter().map(|task| task.pod()).chain(run.arrivals.iter().copied()).map(|pod| &run.pods[pod]);
    let pod = pods.find(|pod| pod.pod.key == *against)?;
    let next = pod.next.clone().or_else(|| run.snapshot.replacement(&pod.pod).ok())?;
    let (cache, filter) = (&run.snapshot.cache, Filter::new(&run.snapshot.cache, &next.queued));
    let nodes = shuffled(&mut run.random, cache.nodes.all().len()).filter(|node| filter.has_resources(*node));
    Some((next.clone(), nodes.take(MAX_CONTESTED).collect()))
}

/// Gives these unschedulable pods their causes.
fn explain(run: &mut Run, pods: &[usize]) {
    let mut reasons = FxHashMap::default();
    for pod in pods.iter().copied() {
        let SimPod { next: Some(next), is_backlog: false, only_node, .. } = &run.pods[pod] else { continue };
        let among = only_node.map_or(0..run.snapshot.cache.nodes.all().len(), |node| node..node + 1);
        let reason = reasons.entry((Rc::as_ptr(next), *only_node)).or_insert_with(|| {
            run.work += among.len();
            Filter::new(&run.snapshot.cache, &next.queued).reason(among)
        });
        // Another scheduler need not count resources as this one does, and a queue holds a pod until there are some.
        let scheduler = next
            .unknowns
            .iter()
            .find(|it| (matches!(it, Unknown::Scheduler(_)) || **it == queue_gate()) && !reason.is_lasting());
        if let Some(scheduler) = scheduler.cloned() {
            run.conclude(pod, Cause::NotModelled(scheduler.clone()));
            if run.not_modelled.contains(&scheduler) {
                continue;
            }
        }
        run.conclude(pod, Cause::Unschedulable(reason.clone()));
    }
}

/// Evicts pods of lower priority, and says where. Waiting for a Terminating pod to go works the same way.
fn preempt(run: &mut Run, pod: usize, queued: &QueuedPod, among: Option<&[usize]>) -> Option<(usize, Cause)> {
    // Had a pod that was already Pending been able to preempt, it would have.
    if run.pods[pod].is_backlog {
        return None;
    }
    let may_preempt = !queued.info.template.needs.never_preempts && queued.profile.own.node_name.is_none();
    let priority = if may_preempt { queued.info.priority } else { i32::MIN + 1 };
    let mut found: Vec<Preemption> = Vec::new();
    for position in shuffled(&mut run.random, among.map_or(run.snapshot.cache.nodes.all().len(), <[usize]>::len)) {
        let node = among.map_or(position, |nodes| nodes[position]);
        if found.len() < MAX_PREEMPTION_CANDIDATES
            && queued.may_use(&run.snapshot.cache.nodes.all()[node])
            && run.snapshot.lowest_priority(node).min(run.lowest_bound) < priority
        {
            let candidates = victims_on(run, node, priority);
            run.work += 100 * candidates.len();
            found.extend(select_victims(&mut run.snapshot.cache, queued, node, candidates));
        }
    }
    let best = found.into_iter().min_by_key(|preemption| preemption.cost)?;
    let waits = best.victims.iter().any(|victim| run.is_terminating(*victim));
    for victim in best.victims {
        run.pods[victim].preempted_by = Some(run.pods[pod].pod.key.clone());
        if run.pods[victim].role != Role::Movable && !run.is_terminating(victim) {
            run.conclude(victim, Cause::DaemonPodPreempted);
        }
        run.disrupt(victim);
    }
    Some((best.node, if waits { Cause::AfterTerminating } else { Cause::Preempts }))
}

/// The node's pods that are below this priority or Terminating, the most important first.
fn victims_on(run: &mut Run, node: usize, priority: i32) -> Vec<Victim> {
    let mut lower = run.pods_on(node);
    run.work += lower.len();
    lower.retain(|pod| {
        run.is_terminating(*pod) || run.pods[*pod].info.priority < priority && !run.pods[*pod].pod.is_static
    });
    // The scheduler spares the older of two equals, to the second.
    run.random.shuffle(&mut lower);
    lower.sort_by_key(|pod| Reverse(run.pods[*pod].info.priority));
    let mut allowed: FxHashMap<usize, i64> = FxHashMap::default();
    let victim = |id: usize| {
        let (info, is_terminating) = (run.pods[id].info.clone(), run.is_terminating(id));
        let mut violates_pdb = false;
        for pdb in info.pdbs.iter().filter(|_| !is_terminating) {
            let left = allowed.entry(*pdb).or_insert_with(|| run.disruptions_allowed(*pdb).0);
            *left -= 1;
            violates_pdb |= *left < 0;
        }
        Victim { id, info, is_terminating, violates_pdb }
    };
    lower.into_iter().map(victim).collect()
}
