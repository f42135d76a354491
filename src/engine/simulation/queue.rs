//! Lets evictions, creations and placements run their course, in a strategy's order, until nothing more can happen.

use std::cmp::Reverse;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::backlog::Contender;
use super::cause::{Cause, PodOutcome};
use super::next_pod::{ordinal, queue_gate};
use super::pdb::Readiness;
use super::preemption::{preempt, preempts_below};
use super::run::{Run, SimPod, Stage};
use super::snapshot::NextPod;
use super::strategy::shuffled;
use super::unknown::Unknown;
use super::waiting::{Failure, LeastNeeds, now};
use crate::engine::model::Key;
use crate::engine::scheduler::{Filter, NodeState, QueuedPod};

/// How many of a pod's nodes the others try to take from it.
const MAX_CONTESTED: usize = 32;
/// How many nodes to try at random, before narrowing all of them down to those that could fit.
const MAX_PROBED: usize = 64;
/// What narrowing them down costs, in nodes looked at.
const SHORTLIST_WORK: usize = 200;
/// The same for seeing that a waiting pod is not worth trying again.
const RECHECK_WORK: usize = 3;
/// How many waiting pods to try again, before seeing whether anything is left for the rest.
const RETRIED_AT_ONCE: usize = 256;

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

/// A group of the backlog. Its pods join the simulation one at a time, as long as they find nodes.
struct BacklogGroup {
    contender: Contender,
    /// Those that have joined and have no node, and how many have joined.
    joined: (Vec<usize>, usize),
}

/// Pods of one owner.
#[derive(Default)]
struct Siblings {
    /// Of the backlog.
    bound: Vec<usize>,
    /// Replacements that have found no node.
    stranded: Vec<usize>,
}

#[derive(Default)]
pub struct Queue {
    /// Tasks that wait for a PDB, a quota, a webhook, a volume or another replica.
    held: Vec<Task>,
    /// Pods that have found no node in this step, perhaps several times over.
    pub unschedulable: Vec<usize>,
    /// The same for all steps.
    waiting: Vec<usize>,
    waiting_needs: LeastNeeds,
    failures: FxHashMap<(*const NextPod, Option<usize>), Failure>,
    /// The pods that DaemonSets lacked to begin with. They come first, and are tried once.
    missing_daemon_pods: Vec<usize>,
    backlog: Vec<BacklogGroup>,
    backlog_needs: LeastNeeds,
    siblings: FxHashMap<Key, Siblings>,
    /// The pod that the strategy is against, until its turn, and the nodes that it could use.
    target: Option<(Rc<NextPod>, Vec<usize>)>,
    deferred: Vec<usize>,
}

impl Queue {
    /// The pods that have arrived so far are those that DaemonSets lack.
    pub fn add_backlog(&mut self, run: &mut Run, contenders: &[Contender]) {
        self.missing_daemon_pods = std::mem::take(&mut run.arrivals);
        for contender in contenders {
            let pods = &run.snapshot.backlog.groups[contender.group];
            // A nominated pod holds its node from the start.
            let nominated = if pods[0].nominated.is_some() { pods.clone() } else { Vec::new() };
            nominated.iter().rev().for_each(|pod| _ = run.adopt(pod, true));
            self.backlog_needs.include(&contender.next.queued.info, None, contender.failure.as_ref());
            let joined = (std::mem::take(&mut run.arrivals), nominated.len());
            self.backlog.push(BacklogGroup { contender: contender.clone(), joined });
        }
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
        #[cfg(test)]
        self.assert_that_no_waiting_pod_fits(run);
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
        self.tidy_unschedulable(run);
        self.trade_with_backlog(run);
        let is_untold = |pod: &&usize| run.pods[**pod].cause.as_ref().is_none_or(|it| it.unschedulable().is_none());
        let untold: Vec<usize> = self.unschedulable.iter().filter(is_untold).copied().collect();
        explain(run, &untold);
    }

    pub fn tidy_unschedulable(&mut self, run: &Run) {
        self.unschedulable.retain(|pod| run.pods[*pod].stage == Stage::Pending);
        self.unschedulable.sort_unstable();
        self.unschedulable.dedup();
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
        self.waiting.retain(|pod| run.pods[*pod].stage == Stage::Pending);
        explain(run, &self.waiting);
    }

    /// A replacement whose place went to a Pending pod of the same owner leaves its workload no worse off.
    fn trade_with_backlog(&mut self, run: &mut Run) {
        let is_stranded =
            |it: &SimPod| it.stage == Stage::Pending && !it.is_backlog && !it.is_from_rollout && it.pod.node.is_some();
        let is_bound = |it: &SimPod| it.is_backlog && it.node.is_some() && ordinal(&it.pod).is_none();
        for pod in std::mem::take(&mut run.bound_backlog).into_iter().chain(self.unschedulable.iter().copied()) {
            let new = &run.pods[pod];
            let Some(owner) = new.pod.owner.clone().filter(|_| is_stranded(new) || is_bound(new)) else { continue };
            let Siblings { bound, stranded } = self.siblings.entry(owner).or_default();
            if new.is_backlog { &mut *bound } else { &mut *stranded }.push(pod);
            while bound.pop_if(|pod| !is_bound(&run.pods[*pod])).is_some() {}
            while stranded.pop_if(|pod| !is_stranded(&run.pods[*pod])).is_some() {}
            let pair = stranded.last().zip(bound.last()).map(|(own, twin)| run.pods.get_disjoint_mut([*own, *twin]));
            if let Some(Ok([own, twin])) = pair {
                std::mem::swap(&mut own.pod, &mut twin.pod);
                std::mem::swap(&mut own.known, &mut twin.known);
                (own.is_backlog, twin.is_backlog) = (true, false);
                twin.cause = own.cause.take().or(Some(Cause::Fits));
            }
        }
    }

    /// Tries again the pods that may have a node by now.
    fn retry(&mut self, run: &mut Run) -> bool {
        self.target = None;
        let (mut has_moved, start) = (self.retry_backlog(run), now(run));
        let mut tasks: Vec<Task> = self.deferred.drain(..).map(Task::Schedule).collect();
        let mut rest = match self.waiting_needs.may_be_met(run) {
            true => std::mem::take(&mut self.waiting).into_iter(),
            false => Vec::new().into_iter(),
        };
        loop {
            while let Some(pod) = (tasks.len() < RETRIED_AT_ONCE).then(|| rest.next()).flatten() {
                let SimPod { next: Some(next), stage: Stage::Pending, only_node, .. } = &run.pods[pod] else {
                    continue;
                };
                let (tried, preempts) = (self.waiting_needs.tried.0, preempts_below(run, pod, &next.queued));
                let failure = self.failures.get(&(Rc::as_ptr(next), *only_node));
                match failure.and_then(|failure| failure.nodes_to_retry(run, tried, &next.queued, preempts)) {
                    Some(nodes) if nodes.is_empty() => self.waiting.push(pod),
                    _ => tasks.push(Task::Schedule(pod)),
                }
                run.work += RECHECK_WORK;
            }
            has_moved |= self.pass(run, std::mem::take(&mut tasks));
            if rest.len() == 0 || !self.waiting_needs.may_be_met(run) {
                self.waiting.extend(rest);
                self.waiting_needs.tried = start;
                return has_moved;
            }
        }
    }

    fn retry_backlog(&mut self, run: &mut Run) -> bool {
        let (start, mut has_moved) = (now(run), false);
        while let Some(pod) = self.missing_daemon_pods.pop() {
            has_moved |= self.schedule(run, pod, &mut None);
        }
        let (mut backlog, mut may_be_met) = (std::mem::take(&mut self.backlog), self.backlog_needs.may_be_met(run));
        let mut is_any_done = false;
        for BacklogGroup { contender: Contender { group, next, failure }, joined: (joined, count) } in &mut backlog {
            if !may_be_met {
                break;
            }
            run.work += RECHECK_WORK;
            let tried = self.backlog_needs.tried.0;
            let nodes = failure.as_ref().and_then(|failure| failure.nodes_to_retry(run, tried, &next.queued, None));
            if nodes.is_some_and(|nodes| nodes.is_empty()) {
                continue;
            }
            loop {
                if let Some(pod) =
                    run.snapshot.backlog.groups[*group].get(*count).filter(|_| joined.is_empty()).cloned()
                {
                    joined.push(run.adopt(&pod, true));
                    run.arrivals.pop_if(|arrived| joined.contains(arrived));
                    *count += 1;
                }
                if joined.pop_if(|pod| self.schedule(run, *pod, failure)).is_none() {
                    break;
                }
                has_moved = true;
            }
            is_any_done |= joined.is_empty();
            self.backlog_needs.include(&next.queued.info, None, failure.as_ref());
            may_be_met = self.backlog_needs.may_be_met(run);
        }
        if is_any_done {
            let groups = &run.snapshot.backlog.groups;
            backlog.retain(|it| !it.joined.0.is_empty() || it.joined.1 < groups[it.contender.group].len());
        }
        // What is left suits none of them, so the least demanding may have gone.
        if may_be_met && has_moved {
            self.backlog_needs = LeastNeeds::default();
            for Contender { next, failure, .. } in backlog.iter().map(|group| &group.contender) {
                self.backlog_needs.include(&next.queued.info, None, failure.as_ref());
            }
        }
        (self.backlog, self.backlog_needs.tried) = (backlog, start);
        has_moved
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
                if is_target {
                    self.deferred.push(pod);
                    return false;
                }
                let Some(next) = run.pods[pod].next.clone() else { return true };
                let spec = (Rc::as_ptr(&next), run.pods[pod].only_node);
                let mut failure = self.failures.get(&spec).cloned();
                if self.schedule(run, pod, &mut failure) {
                    return true;
                }
                self.waiting_needs.include(&next.queued.info, preempts_below(run, pod, &next.queued), failure.as_ref());
                self.failures.extend(failure.map(|failure| (spec, failure)));
                self.waiting.push(pod);
                self.unschedulable.push(pod);
            }
        }
        false
    }

    /// Returns whether the pod has a node now, or no longer needs one. `failure` is the last of a pod like it.
    fn schedule(&mut self, run: &mut Run, pod: usize, failure: &mut Option<Failure>) -> bool {
        let SimPod { next: Some(next), stage: Stage::Pending | Stage::NotCreated, only_node, .. } = &run.pods[pod]
        else {
            return true;
        };
        let (next, preempts) = (next.clone(), preempts_below(run, pod, &next.queued));
        let to_retry = failure.as_ref().and_then(|failure| failure.nodes_to_retry(run, 0, &next.queued, preempts));
        let mut hint = failure.as_ref().and_then(|failure| failure.hint.clone());
        let among = only_node.map(|node| vec![node]).or(to_retry);
        if among.as_ref().is_none_or(|nodes| !nodes.is_empty()) {
            let picked = self.pick(run, pod, &next.queued, among.as_deref());
            match picked
                .or_else(|met_other_pods| preempt(run, pod, &next.queued, among.as_deref()).ok_or(met_other_pods))
            {
                Ok((node, cause)) => {
                    run.bind(pod, Some(node), cause);
                    self.held.extend((run.pods[pod].readiness == Readiness::Unready).then_some(Task::Start(pod)));
                    return true;
                }
                Err(false) if hint.is_none() => {}
                Err(_) => hint = Filter::new(&run.snapshot.cache, &next.queued).hint().map(Rc::new),
            }
        }
        *failure = Some(Failure { opened: run.opened.len(), hint });
        false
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
        let mut search = |nodes: &mut dyn Iterator<Item = usize>| {
            for node in nodes {
                run.work += 1;
                match filter.rejection(node) {
                    None => found.push(node),
                    Some(rejection) => met_other_pods |= rejection.depends_on_other_nodes(),
                }
                if found.len() == run.strategy.pick.sample() {
                    break;
                }
            }
            !found.is_empty()
        };
        let count = among.map_or(cache.nodes.all().len(), <[usize]>::len);
        let probed = shuffled(&mut run.random, count).take(MAX_PROBED);
        if !search(&mut probed.map(|position| among.map_or(position, |nodes| nodes[position]))) && count > MAX_PROBED {
            let with_resources = filter.with_resources();
            let has_resources = with_resources.ones().any(|node| filter.has_resources(node));
            let nodes: Vec<usize> = filter.shortlist(with_resources).ones().collect();
            search(&mut shuffled(&mut run.random, nodes.len()).map(|position| nodes[position]));
            met_other_pods |= has_resources;
            run.work += SHORTLIST_WORK;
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
    let filter = Filter::new(&run.snapshot.cache, &next.queued);
    let with_resources: Vec<usize> = filter.with_resources().ones().collect();
    let nodes = shuffled(&mut run.random, with_resources.len()).map(|position| with_resources[position]);
    let nodes = nodes.filter(|node| filter.has_resources(*node));
    Some((next.clone(), nodes.take(MAX_CONTESTED).collect()))
}

/// Gives these unschedulable pods their causes.
fn explain(run: &mut Run, pods: &[usize]) {
    let mut reasons = FxHashMap::default();
    for pod in pods.iter().copied() {
        let SimPod { next: Some(next), is_backlog: false, only_node, .. } = &run.pods[pod] else { continue };
        let among = only_node.map_or(0..run.snapshot.cache.nodes.all().len(), |node| node..node + 1);
        let reason = reasons.entry((Rc::as_ptr(next), *only_node)).or_insert_with(|| {
            run.work += among.len().min(SHORTLIST_WORK);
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

#[cfg(test)]
impl Queue {
    /// Every simulation of every test checks that no pod is left waiting for want of being tried again.
    fn assert_that_no_waiting_pod_fits(&self, run: &Run) {
        let (cache, pods) = (&run.snapshot.cache, self.waiting.iter().map(|pod| &run.pods[*pod]));
        let waiting =
            pods.filter(|pod| pod.stage == Stage::Pending).filter_map(|pod| Some((pod.next.as_ref()?, pod.only_node)));
        for (next, only_node) in waiting.chain(self.backlog.iter().map(|group| (&group.contender.next, None))) {
            let filter = Filter::new(cache, &next.queued);
            let mut nodes = only_node.map_or(0..cache.nodes.all().len(), |node| node..node + 1);
            assert_eq!(nodes.find(|node| filter.allows(*node)), None);
        }
    }
}
