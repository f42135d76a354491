//! One simulation from start to end: the controllers' answer to the changes, and then each step.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};

use super::autoscaler::Autoscaler;
use super::backlog::contenders;
use super::cause::Cause;
use super::controllers::{Rollout, stand_in};
use super::queue::{Queue, Task};
use super::run::{Run, out_of_service};
use super::scenario::Step;
use super::snapshot::Role;
use super::unknown::Unknown;
use crate::engine::model::understood::{KARPENTER_FINALIZER, NODE_FINALIZERS};
use crate::engine::model::{Key, Kind, Node, Pod, Requirement, Taint, label, provider};
use crate::engine::placement::{NodeIndex, NodeSet, is_managed};
use crate::engine::scheduler::{Delta, NodeState, unreachable};

/// The node lifecycle controller's limits: a zone is in partial disruption from this share of unready nodes on, and
/// then evicts at all only if it has more nodes than this.
const UNHEALTHY_PERCENT: usize = 55;
const LARGE_ZONE: usize = 50;
const EKS_NODE_GROUP: &str = "eks.amazonaws.com/nodegroup";

/// When to give a simulation up.
#[derive(Clone, Copy)]
pub struct Limit<'a> {
    pub work: usize,
    pub cancelled: Option<&'a AtomicBool>,
}

impl Limit<'_> {
    pub fn is_reached(&self, work: usize) -> bool {
        work > self.work || self.cancelled.is_some_and(|flag| flag.load(Ordering::Relaxed))
    }
}

pub struct Simulation<'s, 'a> {
    pub run: Run<'s, 'a>,
    pub autoscaler: Autoscaler<'s>,
    queue: Queue,
    rollouts: Vec<Rollout<'a>>,
    /// The rollouts that have made their last move.
    finished: Vec<Rollout<'a>>,
    limit: Limit<'s>,
}

impl<'s, 'a> Simulation<'s, 'a> {
    pub fn new(run: Run<'s, 'a>, autoscaler: Autoscaler<'s>, limit: Limit<'s>) -> Self {
        Self { run, autoscaler, queue: Queue::default(), rollouts: Vec::new(), finished: Vec::new(), limit }
    }

    /// `spares` are nodes of which there is a copy from the start. `look` is called at the end or, in a roll, when the
    /// first nodes are away and their pods placed.
    pub fn play(&mut self, steps: &[Step], spares: &[usize], look: &mut dyn FnMut(&mut Self)) {
        let has_changes = !std::ptr::eq(self.run.snapshot.state.cluster, self.run.snapshot.factory.before);
        let has_roll = steps.iter().any(|step| matches!(step, Step::Roll { .. }));
        self.add_backlog(has_changes || has_roll || !spares.is_empty());
        let tasks = has_changes.then(|| self.begin_changes());
        spares.iter().for_each(|node| _ = self.run.add_copy(*node));
        if let Some(tasks) = tasks {
            self.settle(tasks);
            self.rollouts.drain(..).chain(self.finished.drain(..)).for_each(|rollout| rollout.conclude(&mut self.run));
        }
        let mut look = Some(look);
        for step in steps {
            match step {
                Step::Roll { surge, max_unavailable, .. } => self.roll(step, *surge, *max_unavailable, &mut look),
                _ => {
                    let tasks = self.begin(step);
                    self.settle(tasks);
                }
            }
        }
        self.autoscaler.conclude(&mut self.run);
        if has_roll || steps.len() + usize::from(has_changes) > 1 {
            self.queue.conclude_steps(&mut self.run);
        }
        if self.run.snapshot.factory.unread.contains(Kind::Pod.text()) {
            self.run.conclude_about(Key::default(), Cause::NotModelled(Unknown::kind(Kind::Pod)));
        }
        if self.is_given_up() {
            self.run.conclude_about(Key::default(), Cause::TooMuchWork);
        }
        look.into_iter().for_each(|look| look(self));
    }

    pub fn is_given_up(&self) -> bool {
        self.limit.is_reached(self.run.work)
    }

    pub fn add_backlog(&mut self, may_free_resources: bool) {
        let run = &mut self.run;
        let contenders = contenders(run.snapshot, may_free_resources);
        for (key, nodes) in run.snapshot.missing_daemon_pods {
            let plan = run.snapshot.changed.rollouts.iter().find(|plan| plan.key == *key);
            let Some(daemon_set) = run.snapshot.state.cluster.controller(key) else { continue };
            let next = run.snapshot.new_pod(key, &key.name, &daemon_set.template, plan);
            if next.is_ok() && plan.is_none_or(|plan| !plan.is_new_template && !plan.is_retried) {
                for node in nodes.iter().filter_map(|name| run.snapshot.node_named(Some(name))).collect::<Vec<_>>() {
                    let pod = run.want(stand_in(key, &key.name), next.clone(), Some(node));
                    run.pods[pod].is_backlog = true;
                }
            }
        }
        self.queue.add_backlog(run, &contenders);
    }

    pub fn settle_without_autoscaler(&mut self) {
        while self.queue.advance(&mut self.run) {}
        self.queue.conclude(&mut self.run);
    }

    pub fn settle(&mut self, tasks: Vec<Task>) {
        self.queue.add(&mut self.run, tasks);
        while !self.is_given_up() {
            let (run, queue) = (&mut self.run, &mut self.queue);
            let mut has_moved = queue.advance(run);
            for tasks in self.rollouts.iter_mut().filter_map(|rollout| rollout.sync(run)) {
                has_moved = true;
                queue.add_more(tasks);
            }
            self.finished.extend(self.rollouts.extract_if(.., |rollout| rollout.is_finished()));
            if has_moved {
                continue;
            }
            queue.tidy_unschedulable(run);
            if !(self.autoscaler.scale_up(run, &mut queue.unschedulable) || queue.assume_one_passes(run)) {
                queue.conclude(run);
                return queue.unschedulable.clear();
            }
        }
    }

    fn begin_changes(&mut self) -> Vec<Task> {
        let (changed, run, mut tasks) = (self.run.snapshot.changed, &mut self.run, Vec::new());
        let cluster = run.snapshot.state.cluster;
        for pod in &changed.deleted {
            let pod = run.find(pod);
            run.delete(pod);
        }
        let recreated = changed.recreated.keys().filter_map(|key| cluster.find::<Pod>(&key.namespace, &key.name));
        let mut disrupted: Vec<usize> = recreated.chain(&changed.tainted_off).map(|pod| run.find(pod)).collect();
        run.note_stopped_together(&disrupted, false);
        disrupted.sort_unstable();
        disrupted.dedup();
        // A DaemonSet's deleted pod is recreated on its own node.
        for pod in disrupted {
            let old = run.pods[pod].pod.clone();
            match (run.pods[pod].role, &old.owner) {
                (Role::Daemon, Some(owner)) if let Some(daemon_set) = cluster.controller(owner) => {
                    let next = run.snapshot.new_pod(owner, &old.key.name, &daemon_set.template, None);
                    run.delete(pod);
                    run.want(old.clone(), next, run.snapshot.node_named(old.intended_node()));
                }
                _ => run.disrupt(pod),
            }
        }
        for pod in &changed.created {
            let next = run.snapshot.new_pod(&pod.key, &pod.key.name, &pod.template, None);
            run.want(pod.clone(), next, None);
        }
        changed.retried.iter().for_each(|pod| _ = run.adopt(pod, false));
        for plan in &changed.rollouts {
            let (rollout, first) = Rollout::start(run, plan);
            self.rollouts.push(rollout);
            tasks.extend(first);
        }
        tasks
    }

    /// Takes the nodes of a drain, an outage or a removal away, and returns the first tasks.
    pub fn begin(&mut self, step: &Step) -> Vec<Task> {
        let nodes = self.nodes_of(step);
        let state = match step {
            Step::Outage { .. } => NodeState::Down,
            Step::Remove(_) => NodeState::Gone,
            Step::Drain(_) | Step::Roll { .. } => NodeState::Cordoned,
        };
        nodes.iter().for_each(|node| self.run.set_state(*node, state));
        if state != NodeState::Cordoned {
            self.check_quorum(step);
        }
        match step {
            Step::Outage { is_out_of_service, .. } => self.stop_kubelets(&nodes, *is_out_of_service),
            Step::Remove(_) => return self.remove(&nodes),
            Step::Drain(_) | Step::Roll { .. } => return self.evictions(&nodes, |_| false),
        }
        Vec::new()
    }

    fn nodes_of(&self, step: &Step) -> Vec<usize> {
        step.nodes().iter().filter_map(|name| self.run.snapshot.node_named(Some(name))).collect()
    }

    fn check_quorum(&mut self, step: &Step) {
        let index = self.run.snapshot.state.nodes;
        let keys = index.labels().keys().filter(|key| label::current(key) == label::CONTROL_PLANE);
        let members = keys.fold(index.none(), |set, key| set.or(&index.matching(&Requirement::exists(key))));
        let lost = index.named(step.nodes()).and(&members);
        if !lost.is_empty() && 2 * lost.len() >= members.len() {
            self.run.conclude_about(Key::default(), Cause::ControlPlaneQuorum);
        }
    }

    fn evictions(&mut self, nodes: &[usize], is_by_karpenter: impl Fn(&Node) -> bool) -> Vec<Task> {
        let (run, mut tasks) = (&mut self.run, Vec::new());
        for node in nodes.iter().copied() {
            let is_by_karpenter = is_by_karpenter(run.snapshot.node(node));
            for pod in run.pods_on(node) {
                let is_blocking = is_by_karpenter && run.eviction_block(pod, true) == Some(Cause::DoNotDisrupt);
                if run.pods[pod].role != Role::Daemon || is_blocking {
                    tasks.push(Task::Evict { pod, node, is_by_karpenter });
                }
            }
        }
        run.note_stopped_together(&tasks.iter().map(|task| task.pod()).collect::<Vec<_>>(), true);
        tasks
    }

    /// Karpenter's finalizer turns the deletion of a Node into a drain.
    fn remove(&mut self, nodes: &[usize]) -> Vec<Task> {
        let (mut drained, mut pods) = (Vec::new(), Vec::new());
        for number in nodes.iter().copied() {
            let node = self.run.snapshot.node(number);
            for finalizer in node.finalizers.iter().filter(|it| !NODE_FINALIZERS.contains(&it.as_str())) {
                let cause = Cause::NotModelled(Unknown::Finalizer(finalizer.clone()));
                self.run.conclude_about(Key::node(&node.name), cause);
            }
            match node.finalizers.iter().any(|finalizer| finalizer == KARPENTER_FINALIZER) {
                true => drained.push(number),
                false => pods.extend(self.run.pods_on(number)),
            }
        }
        self.run.note_stopped_together(&pods, false);
        pods.into_iter().for_each(|pod| self.run.disrupt(pod));
        self.evictions(&drained, |_| true)
    }

    fn stop_kubelets(&mut self, nodes: &[usize], is_out_of_service: bool) {
        let (index, run) = (self.run.snapshot.state.nodes, &mut self.run);
        let slots: Vec<usize> = nodes.iter().map(|node| run.snapshot.cache.nodes.all()[*node].slot).collect();
        let halted =
            if is_out_of_service { index.none() } else { evictions_halted(index, &index.set(slots.iter().copied())) };
        let taint = if is_out_of_service { out_of_service() } else { unreachable("NoExecute") };
        run.stopped.extend(nodes.iter().copied().filter(|_| !is_out_of_service));
        for (node, slot) in nodes.iter().zip(slots) {
            for pod in run.pods_on(*node) {
                let tolerations = &run.pods[pod].info.template.constraints.tolerations;
                let toleration = tolerations.iter().find(|toleration| toleration.tolerates(&taint));
                let stays =
                    toleration.is_some_and(|it| it.toleration_seconds.is_none()).then_some(Cause::ToleratesOutage);
                match stays.or(halted.contains(slot).then_some(Cause::EvictionsHalted)) {
                    _ if run.pods[pod].role != Role::Movable => run.unbind(pod, Delta::NONE),
                    Some(cause) if !run.is_terminating(pod) => {
                        run.unbind(pod, Delta::NONE);
                        run.conclude(pod, cause);
                    }
                    _ => run.disrupt(pod),
                }
            }
        }
    }

    fn roll(
        &mut self,
        step: &Step,
        surge: usize,
        max_unavailable: usize,
        look: &mut Option<&mut dyn FnMut(&mut Self)>,
    ) {
        let mut nodes = self.nodes_of(step);
        if self.run.strategy.seed > 0 {
            self.run.random.shuffle(&mut nodes);
        }
        for batch in nodes.chunks(surge.saturating_add(max_unavailable).max(1)) {
            if self.is_given_up() {
                return;
            }
            batch.iter().take(surge).for_each(|node| _ = self.run.add_copy(*node));
            // Not merely cordoned: a pod that came back to the node would go down with it.
            batch.iter().for_each(|node| self.run.set_state(*node, NodeState::Down));
            batch.iter().for_each(|node| self.check_provider(*node));
            let tasks = self.evictions(batch, |node| node.labels.contains_key(label::KARPENTER_POOL));
            self.settle(tasks);
            look.take().into_iter().for_each(|look| look(self));
            for (position, node) in batch.iter().copied().enumerate() {
                let left = self.run.pods_on(node);
                let is_empty = left.iter().all(|pod| self.run.pods[*pod].role == Role::Daemon);
                let state = match is_empty {
                    true if position < surge => NodeState::Gone,
                    true if is_managed(self.run.snapshot.node(node)) => NodeState::New,
                    _ => NodeState::Rebooted,
                };
                self.run.set_state(node, state);
                left.into_iter().filter(|_| state == NodeState::Gone).for_each(|pod| self.run.delete(pod));
            }
            // The next nodes go only once these are back, and the pods that waited for them have started.
            self.settle(Vec::new());
        }
    }

    /// What a provider's upgrade minds, beyond what a drain does.
    fn check_provider(&mut self, number: usize) {
        let (node, run) = (self.run.snapshot.node(number), &mut self.run);
        if node.labels.contains_key(label::KARPENTER_POOL)
            && node.annotations.get(provider::DO_NOT_DISRUPT).is_some_and(|value| value == "true")
        {
            run.conclude_about(Key::node(&node.name), Cause::DoNotDisrupt);
        }
        let taints = [Taint::cordon(), Taint::new(EKS_NODE_GROUP, "unschedulable", "NoSchedule")];
        for pod in if node.labels.contains_key(EKS_NODE_GROUP) { run.pods_on(number) } else { Vec::new() } {
            let tolerations = &run.pods[pod].info.template.constraints.tolerations;
            if run.pods[pod].role == Role::Movable && taints.iter().all(|taint| taint.is_tolerated_by(tolerations)) {
                run.conclude(pod, Cause::ReturnsOnEks);
            }
        }
    }
}

/// The nodes from which nothing would be evicted once the nodes in `down` are.
fn evictions_halted(nodes: &NodeIndex, down: &NodeSet) -> NodeSet {
    let mut zones: BTreeMap<_, (Vec<usize>, usize, usize)> = BTreeMap::new();
    for (slot, node) in nodes.iter() {
        let zone = [label::REGION, label::ZONE].map(|key| node.labels.get(key));
        let (slots, ready, unready) = zones.entry(zone).or_default();
        slots.push(slot);
        if !node.labels.contains_key("node.kubernetes.io/exclude-disruption") {
            *if node.ready && !down.contains(slot) { ready } else { unready } += 1;
        }
    }
    let is_all_down = zones.values().all(|(_, ready, _)| *ready == 0);
    let halted = zones.into_values().filter(|(_, ready, unready)| {
        let size = ready + unready;
        is_all_down || *ready > 0 && *unready > 2 && unready * 100 >= size * UNHEALTHY_PERCENT && size <= LARGE_ZONE
    });
    nodes.set(halted.flat_map(|(slots, ..)| slots))
}
