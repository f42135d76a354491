//! The four ways in which nodes go, each as the steps that it sets off.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::cause::Cause;
use super::ledger::Shift;
use super::places::{PlaceStatus, unreachable};
use super::run::Run;
use super::settle::PodStep;
use crate::engine::model::{Pod, Requirement, label};
use crate::engine::placement::scenario::Action;
use crate::engine::placement::{NodeIndex, NodeSet};

/// The node lifecycle controller's limits: a zone is in partial disruption from this share of unready nodes on, and
/// then evicts at all only if it has more nodes than this.
const UNHEALTHY_PERCENT: usize = 55;
const LARGE_ZONE: usize = 50;

pub struct Plan<'a> {
    pub action: Option<Action>,
    pub nodes: &'a NodeSet,
    /// For a roll: how many nodes are added ahead of those that they replace, and how many go with no stand-in.
    pub surge: usize,
    pub max_unavailable: usize,
    /// Pods that a taint evicts.
    pub evicted: &'a [Arc<Pod>],
}

impl<'a> Plan<'a> {
    pub fn of(action: Action, nodes: &'a NodeSet) -> Self {
        Self { action: Some(action), nodes, surge: 0, max_unavailable: 1, evicted: &[] }
    }

    pub fn stops_control_plane(&self, nodes: &NodeIndex) -> bool {
        if !matches!(self.action, Some(Action::Outage | Action::Remove)) {
            return false;
        }
        let keys = nodes.labels().keys().filter(|key| label::current(key) == label::CONTROL_PLANE);
        let members = keys.fold(nodes.none(), |set, key| set.or(&nodes.matching(&Requirement::exists(key))));
        members.intersects(self.nodes) && 2 * members.clone().and(self.nodes).len() >= members.len()
    }

    /// Whether budgets bear on it.
    pub fn evicts(&self) -> bool {
        matches!(self.action, Some(Action::Drain | Action::Roll))
    }
}

impl Run<'_, '_> {
    /// `spares` are real places of which there is a copy from the start. `look` is called when the first nodes are away
    /// and their pods placed.
    pub fn play(&mut self, plan: &Plan, spares: &[usize], look: impl FnOnce(&mut Self)) {
        let steps = self.begin(plan, spares);
        self.settle(steps);
        if plan.action != Some(Action::Roll) {
            return look(self);
        }
        let mut places = self.targets(plan);
        if self.tactic.seed > 0 {
            self.random.shuffle(&mut places);
        }
        let mut look = Some(look);
        for batch in places.chunks(plan.surge.saturating_add(plan.max_unavailable).max(1)) {
            batch.iter().take(plan.surge).for_each(|place| _ = self.add_copy(*place));
            // Not merely cordoned: a pod that came back to the node would go with it.
            batch.iter().for_each(|place| self.set_status(*place, PlaceStatus::Silent));
            let steps = self.evictions(batch);
            self.settle(steps);
            look.take().into_iter().for_each(|look| look(self));
            for (position, place) in batch.iter().enumerate() {
                let left = self.residents(*place);
                let is_replaced = position < plan.surge && left.iter().all(|pod| self.pods[*pod].tenant.is_fixture);
                self.set_status(*place, if is_replaced { PlaceStatus::Gone } else { PlaceStatus::Renewed });
                left.into_iter().filter(|_| is_replaced).for_each(|pod| self.displace(pod));
            }
        }
    }

    /// Sets the scene, and gives the first steps.
    pub fn begin(&mut self, plan: &Plan, spares: &[usize]) -> Vec<PodStep> {
        spares.iter().for_each(|place| _ = self.add_copy(*place));
        let targets = if plan.action == Some(Action::Roll) { Vec::new() } else { self.targets(plan) };
        let status = match plan.action {
            Some(Action::Outage) => PlaceStatus::Silent,
            Some(Action::Remove) => PlaceStatus::Gone,
            _ => PlaceStatus::Cordoned,
        };
        targets.iter().for_each(|place| self.set_status(*place, status));
        self.admit_waiters(plan.action == Some(Action::Roll) || !spares.is_empty());
        let mut steps = Vec::new();
        match status {
            PlaceStatus::Silent => self.fall_silent(plan, &targets),
            PlaceStatus::Gone => {
                let pods: Vec<usize> = targets.iter().flat_map(|place| self.residents(*place)).collect();
                pods.into_iter().for_each(|pod| self.displace(pod));
            }
            _ => steps = self.evictions(&targets),
        }
        steps.extend(self.queue.drain(..).map(PodStep::Place));
        steps.extend(plan.evicted.iter().filter_map(|pod| self.number_of(pod)).map(PodStep::Delete));
        if let Some((pods, keeps_old_pods)) = self.sandbox.edit.as_ref().map(|edit| (edit.pods, edit.keeps_old_pods)) {
            for pod in pods.iter().filter_map(|pod| self.number_of(pod)).collect::<Vec<_>>() {
                let place = self.pods[pod].at.map(|place| self.sandbox.ledger.places.all()[place]);
                let stays = keeps_old_pods && place.is_some_and(|place| place.takes_pods());
                steps.push(if stays { PodStep::Supersede(pod) } else { PodStep::Delete(pod) });
            }
        }
        steps
    }

    /// In order of name.
    fn targets(&self, plan: &Plan) -> Vec<usize> {
        let names = self.sandbox.state.nodes.names(plan.nodes).filter(|_| plan.action.is_some());
        names.filter_map(|name| self.sandbox.place_of(Some(name))).collect()
    }

    fn admit_waiters(&mut self, room_may_grow: bool) {
        for waiter in self.sandbox.waiters.clone().iter().filter(|waiter| room_may_grow || !waiter.is_crowded_out) {
            let pod = self.track(&waiter.tenant, None);
            (self.pods[pod].was_waiting, self.pods[pod].shape) = (true, Some(waiter.shape.clone()));
            let nominated = self.sandbox.place_of(waiter.tenant.pod.nominated.as_ref());
            match nominated.filter(|place| self.sandbox.ledger.places.all()[*place].takes_pods()) {
                Some(place) => self.put_on(pod, Some(place), Cause::Fits),
                None => self.nodeless.push(pod),
            }
        }
    }

    fn number_of(&mut self, pod: &Arc<Pod>) -> Option<usize> {
        let Some(place) = self.sandbox.place_of(pod.node.as_ref()) else {
            let tenant = self.sandbox.tenant(pod);
            return Some(self.track(&tenant, None));
        };
        self.residents(place).into_iter().find(|other| self.pods[*other].tenant.pod.key == pod.key)
    }

    fn evictions(&mut self, places: &[usize]) -> Vec<PodStep> {
        let pods: Vec<usize> = places.iter().flat_map(|place| self.residents(*place)).collect();
        pods.into_iter().filter(|pod| !self.pods[*pod].tenant.is_fixture).map(PodStep::Evict).collect()
    }

    fn fall_silent(&mut self, plan: &Plan, places: &[usize]) {
        let (halted, taint) = (evictions_halted(self.sandbox.state.nodes, plan.nodes), unreachable("NoExecute"));
        for place in places {
            let is_halted = halted.contains(self.sandbox.ledger.places.all()[*place].slot);
            for pod in self.residents(*place) {
                let tenant = self.pods[pod].tenant.clone();
                if tenant.is_fixture || tenant.pod.terminating {
                    continue;
                }
                let toleration = tenant.pod.template.constraints.tolerations.iter().find(|it| it.tolerates(&taint));
                let stays =
                    toleration.is_some_and(|it| it.toleration_seconds.is_none()).then_some(Cause::ToleratesOutage);
                let stays = stays.or(is_halted.then_some(Cause::EvictionsHalted));
                self.take_off(pod, if stays.is_some() { Shift::STAY } else { Shift::BEGIN_TERMINATING });
                match (stays, self.sandbox.next(&tenant)) {
                    (Some(cause), Ok(_)) | (_, Err(cause)) => self.conclude(pod, cause),
                    (None, Ok(next)) if next.1.waits_for_the_old => self.conclude(pod, Cause::StaysTerminating),
                    (None, Ok(_)) => self.replace(pod),
                }
            }
        }
    }
}

/// The nodes from which nothing would be evicted once `silent` are.
fn evictions_halted(nodes: &NodeIndex, silent: &NodeSet) -> NodeSet {
    let mut zones: BTreeMap<_, (Vec<usize>, usize, usize)> = BTreeMap::new();
    for (slot, node) in nodes.iter() {
        let zone = [label::REGION, label::ZONE].map(|key| node.labels.get(key));
        let (slots, ready, unready) = zones.entry(zone).or_default();
        slots.push(slot);
        if !node.labels.contains_key("node.kubernetes.io/exclude-disruption") {
            *if node.ready && !silent.contains(slot) { ready } else { unready } += 1;
        }
    }
    let is_all_down = zones.values().all(|(_, ready, _)| *ready == 0);
    let halted = zones.into_values().filter(|(_, ready, unready)| {
        let size = ready + unready;
        is_all_down || *ready > 0 && *unready > 2 && unready * 100 >= size * UNHEALTHY_PERCENT && size <= LARGE_ZONE
    });
    nodes.set(halted.flat_map(|(slots, ..)| slots))
}
