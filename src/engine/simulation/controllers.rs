//! What the workload controllers do after a change: scale, and roll out by each kind's strategy.

use std::sync::Arc;

use super::cause::Cause;
use super::changes::RolloutPlan;
use super::next_pod::ordinal;
use super::pdb::Readiness;
use super::queue::Task;
use super::run::Run;
use crate::engine::model::{Activity, Key, Kind, Pod, Strategy};

/// More pods than a cluster can hold. A workload that wants more is simulated with this many.
const MAX_REPLICAS: usize = 200_000;

/// A pod that has only a name and an owner.
pub fn stand_in(owner: &Key, name: &str) -> Arc<Pod> {
    let key = Key::of(Kind::Pod, &owner.namespace, name);
    Arc::new(Pod { key, owner: Some(owner.clone()), controlled: true, ..Pod::default() })
}

/// One controller at work. Pods are given by their numbers.
pub struct Rollout<'a> {
    plan: &'a RolloutPlan,
    wanted: usize,
    /// The next to be replaced is last.
    old: Vec<usize>,
    current: Vec<usize>,
    /// A DaemonSet's new pods, each with the old one that goes once it is ready.
    surging: Vec<(usize, usize)>,
    created: usize,
}

impl<'a> Rollout<'a> {
    /// Returns the first tasks too.
    pub fn start(run: &mut Run, plan: &'a RolloutPlan) -> (Self, Vec<Task>) {
        let old = plan.old.iter().map(|pod| run.adopt(pod, true)).collect();
        let current = plan.current.iter().map(|pod| run.adopt(pod, !plan.is_retried)).collect();
        let wanted = (plan.controller.wanted as usize).min(MAX_REPLICAS);
        let mut rollout = Self { plan, wanted, old, current, surging: Vec::new(), created: 0 };
        let tasks = match Kind::of(&plan.key.kind) {
            Some(Kind::DaemonSet) => rollout.start_daemon_set(run),
            Some(Kind::StatefulSet) => rollout.start_stateful_set(run),
            Some(Kind::CronJob) => rollout.start_cron_job(run),
            _ => rollout.start_replicas(run),
        };
        (rollout, tasks)
    }

    /// The controller's next move. Returns `None` if it has none to make now.
    pub fn sync(&mut self, run: &mut Run) -> Option<Vec<Task>> {
        run.work += self.old.len() + self.current.len();
        let created = self.created;
        let tasks = match Kind::of(&self.plan.key.kind) {
            Some(Kind::DaemonSet) => self.sync_daemon_set(run),
            Some(Kind::StatefulSet) => self.sync_stateful_set(run),
            Some(Kind::CronJob) => Vec::new(),
            _ => self.sync_replicas(run),
        };
        (!tasks.is_empty() || self.created > created).then_some(tasks)
    }

    pub fn is_finished(&self) -> bool {
        self.old.is_empty()
            && self.surging.is_empty()
            && (self.current.len() >= self.wanted
                || self.plan.key.is_any(&[Kind::DaemonSet, Kind::StatefulSet, Kind::CronJob]))
    }

    /// A Job that runs at all runs its other pods in turn. A StatefulSet's stuck rollout gets a cause, where no pod of
    /// the answer has one.
    pub fn conclude(&self, run: &mut Run) {
        if self.plan.key.is(Kind::Job) && self.current.iter().any(|pod| is_ready(run, *pod)) {
            for pod in &self.current {
                let cause = &mut run.pods[*pod].cause;
                if matches!(cause, Some(Cause::Unschedulable(_) | Cause::Quota { .. })) {
                    *cause = Some(Cause::AfterJobPods);
                }
            }
        }
        let (key, is_told) = (&self.plan.key, |pod: &usize| run.pods[*pod].cause.as_ref().is_some_and(is_failure));
        if let Some(next) = self.old.last().filter(|_| key.is(Kind::StatefulSet) && !self.current.iter().any(is_told))
            && let Some(ordinal) = run.replicas_down(key).last().copied()
        {
            run.pods[*next].is_backlog = false;
            run.conclude(*next, Cause::RolloutWaitsFor(format!("{}-{ordinal}", key.name).into()));
        }
    }

    /// `known_as` is the pod whose place it takes, if any.
    fn create(&mut self, run: &mut Run, known_as: Option<Arc<Pod>>, only_node: Option<usize>) -> usize {
        let RolloutPlan { key, controller, .. } = self.plan;
        self.created += 1;
        let known_as = known_as.unwrap_or_else(|| stand_in(key, &format!("{}-new-{}", key.name, self.created)));
        let next = run.snapshot.new_pod(key, &known_as.key.name, &controller.template, Some(self.plan));
        let pod = run.want(known_as, next, only_node);
        self.current.push(pod);
        pod
    }

    fn limits(&self, total: usize) -> (usize, usize) {
        let Strategy::Rolling { max_surge, max_unavailable } = self.plan.controller.rollout.strategy else {
            return (0, total);
        };
        let (total, rounds_up) = (total as u32, self.plan.key.is(Kind::DaemonSet));
        let unavailable =
            if rounds_up { max_unavailable.rounded_up(total) } else { max_unavailable.rounded_down(total) };
        match (max_surge.rounded_up(total) as usize, unavailable as usize) {
            (0, 0) => (0, 1),
            limits => limits,
        }
    }

    /// A Deployment scales its present ReplicaSet first, and only then rolls out.
    fn start_replicas(&mut self, run: &mut Run) -> Vec<Task> {
        let template = self.plan.old.first().filter(|_| self.plan.controller.rollout.strategy != Strategy::Recreate);
        if let Some(old) = template {
            for number in 0..(self.plan.gained as usize).min(self.wanted.saturating_sub(self.old.len())) {
                let known_as = stand_in(&self.plan.key, &format!("{}-old-{number}", self.plan.key.name));
                let Ok(next) = run.snapshot.replacement(old) else { break };
                let pod = run.want(known_as, Ok(next), None);
                run.pods[pod].is_backlog = true;
                self.old.push(pod);
            }
        }
        let (mut tasks, wanted) = (Vec::new(), self.wanted);
        for pods in [&mut self.old, &mut self.current] {
            // Which ready pod goes first depends on its age and on its node's other pods.
            run.random.shuffle(pods);
            pods.sort_by_key(|pod| (!is_ready(run, *pod), run.pods[*pod].node.is_none()));
            tasks.extend(pods.drain(wanted.min(pods.len())..).map(Task::ScaleDown));
        }
        tasks
    }

    fn sync_replicas(&mut self, run: &mut Run) -> Vec<Task> {
        let (surge, max_unavailable) = self.limits(self.wanted);
        if self.plan.controller.rollout.strategy == Strategy::Recreate && !self.old.is_empty() {
            run.note_stopped_together(&self.old, false);
            return self.old.drain(..).map(Task::ScaleDown).collect();
        }
        let free = self.wanted.saturating_add(surge).saturating_sub(self.old.len() + self.current.len());
        for _ in 0..free.min(self.wanted.saturating_sub(self.current.len())) {
            self.create(run, self.plan.old.get(self.created).cloned(), None);
        }
        let ready = |pods: &[usize]| pods.iter().filter(|pod| is_ready(run, **pod)).count();
        let (min_available, new_ready) = (self.wanted.saturating_sub(max_unavailable), ready(&self.current));
        let mut may_go = (self.old.len() + new_ready).saturating_sub(min_available);
        let spare = (ready(&self.old) + new_ready).saturating_sub(min_available).min(may_go);
        let is_cleaned_up = |pod: &mut usize| {
            let goes = may_go > 0 && !is_ready(run, *pod);
            may_go -= usize::from(goes);
            goes
        };
        let mut going: Vec<usize> = self.old.extract_if(.., is_cleaned_up).collect();
        going.extend(self.old.drain(self.old.len().saturating_sub(spare)..));
        run.note_stopped_together(&going, false);
        going.into_iter().map(Task::ScaleDown).collect()
    }

    /// Only its next run is simulated.
    fn start_cron_job(&mut self, run: &mut Run) -> Vec<Task> {
        let is_due = self.plan.is_new_template || self.current.is_empty();
        if is_due && self.plan.controller.activity == Activity::Active {
            self.create(run, None, None);
        }
        Vec::new()
    }

    fn start_stateful_set(&mut self, run: &mut Run) -> Vec<Task> {
        let RolloutPlan { key, controller, .. } = self.plan;
        let first = controller.rollout.first_ordinal;
        let ordinals = first..first.saturating_add(self.wanted as u32);
        let mut present: Vec<u32> = Vec::new();
        for pod in self.old.iter().chain(&self.current).copied().collect::<Vec<_>>() {
            match ordinal(&run.pods[pod].pod).filter(|at| ordinals.contains(at)) {
                Some(at) => present.push(at),
                None => run.delete(pod),
            }
        }
        present.sort_unstable();
        run.replicas_down(key).retain(|at| ordinals.contains(at));
        let is_updated = |at: u32| ordinals.contains(&at) && at - first >= controller.rollout.partition;
        self.old.retain(|pod| ordinal(&run.pods[*pod].pod).is_some_and(is_updated));
        self.old.sort_by_key(|pod| ordinal(&run.pods[*pod].pod));
        for at in ordinals.clone().filter(|at| present.binary_search(at).is_err()) {
            self.create(run, Some(stand_in(key, &format!("{}-{at}", key.name))), None);
        }
        Vec::new()
    }

    /// From the highest ordinal down, one at a time.
    fn sync_stateful_set(&mut self, run: &mut Run) -> Vec<Task> {
        let Some(next) = self.old.last().copied() else { return Vec::new() };
        let at = ordinal(&run.pods[next].pod);
        let highest_down = run.replicas_down(&self.plan.key).last().copied();
        if highest_down.is_none() || !self.plan.controller.rollout.ordered && highest_down <= at {
            self.old.pop();
            run.delete(next);
            self.create(run, Some(run.pods[next].pod.clone()), None);
        }
        Vec::new()
    }

    fn start_daemon_set(&mut self, run: &mut Run) -> Vec<Task> {
        let RolloutPlan { key, deleted, new_nodes, .. } = self.plan;
        for (pod, why) in deleted {
            let number = run.find(pod);
            if pod.node.is_some() {
                run.conclude(number, Cause::DaemonPodDeleted(why.clone()));
            }
            run.delete(number);
        }
        for name in new_nodes {
            let node = run.snapshot.node_named(Some(name));
            self.create(run, Some(stand_in(key, &format!("{}-{name}", key.name))), node);
        }
        self.wanted = self.old.len() + self.current.len();
        self.old.sort_by_key(|pod| !is_ready(run, *pod));
        Vec::new()
    }

    fn sync_daemon_set(&mut self, run: &mut Run) -> Vec<Task> {
        let (surge, max_unavailable) = self.limits(self.wanted);
        let replaced = self.surging.extract_if(.., |(new, _)| is_ready(run, *new));
        let tasks = replaced.map(|(_, old)| Task::ScaleDown(old)).collect();
        self.current.retain(|pod| !is_ready(run, *pod));
        let at_once = if surge > 0 { surge } else { max_unavailable };
        while let Some(old) = self.old.pop_if(|old| self.current.len() < at_once || !is_ready(run, *old)) {
            let known_as = run.pods[old].pod.clone();
            let (node, stays) = (run.snapshot.node_named(known_as.intended_node()), surge > 0 && is_ready(run, old));
            if !stays {
                run.delete(old);
            }
            let new = self.create(run, Some(known_as), node);
            self.surging.extend(stays.then_some((new, old)));
        }
        tasks
    }
}

fn is_ready(run: &Run, pod: usize) -> bool {
    run.pods[pod].readiness == Readiness::Ready
}

fn is_failure(cause: &Cause) -> bool {
    cause.outcome() >= super::cause::Outcome::Breaks
}
