//! Lets evictions and placements run their course, in a tactic's order, until nothing more can happen.

use std::cmp::Reverse;
use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::cause::{Cause, Fate, Hindrance};
use super::filter::{LedgerFilter, Rejection};
use super::ledger::{Ledger, Shift};
use super::places::PlaceStatus;
use super::replacement::ordinal;
use super::run::{Run, Tracked};
use super::shape::Shape;
use super::tactic::shuffled;
use crate::engine::model::Key;

/// How many of a pod's nodes the others try to take from it.
const MOST_COVETED: usize = 32;

/// Something that has yet to happen to a pod, by its number.
#[derive(Clone, Copy)]
pub enum PodStep {
    /// Under its budget.
    Evict(usize),
    Delete(usize),
    /// A rollout that keeps the old pod until the new one has a node.
    Supersede(usize),
    Place(usize),
}

impl PodStep {
    pub fn pod(self) -> usize {
        let (Self::Evict(pod) | Self::Delete(pod) | Self::Supersede(pod) | Self::Place(pod)) = self;
        pod
    }
}

#[derive(Default)]
struct Course {
    /// Steps that wait for a budget or for another replica.
    held: Vec<PodStep>,
    /// For each shape that found no node: the openings then and, if neighbours refused it, their stamp.
    failures: FxHashMap<*const Shape, (u64, Option<u64>)>,
    /// The pod that the tactic is against, until its turn, and the nodes that it could use.
    victim: Option<(Rc<Shape>, Vec<usize>)>,
}

impl Run<'_, '_> {
    /// Pods that find no node stay in `nodeless`, and are the first to try again the next time.
    pub fn settle(&mut self, steps: Vec<PodStep>) {
        let mut course = Course::default();
        self.retry(&mut course);
        course.victim = self.victim(&steps);
        course.held.extend(steps);
        loop {
            let held = std::mem::take(&mut course.held);
            if !(self.pass(&mut course, held) || self.retry(&mut course) || self.grow()) {
                break;
            }
        }
        for step in course.held {
            let cause = match step {
                PodStep::Evict(pod) => self.hold(pod).map(|cause| (pod, cause)),
                PodStep::Place(pod) => self.awaited_replica(pod).map(|lower| {
                    self.nodeless.push(pod);
                    let name = &self.pods[pod].tenant.pod.key.name;
                    let set = name.rsplit_once('-').map_or("", |(set, _)| set);
                    (pod, Cause::AfterReplica(format!("{set}-{lower}").into()))
                }),
                PodStep::Delete(_) | PodStep::Supersede(_) => None,
            };
            cause.into_iter().for_each(|(pod, cause)| self.conclude(pod, cause));
        }
        self.trade_with_twins();
        self.explain_nodeless();
    }

    /// A replacement whose place went to a waiting pod just like it leaves its workload no worse off.
    fn trade_with_twins(&mut self) {
        if self.nodeless.iter().all(|pod| self.pods[*pod].was_waiting) {
            return;
        }
        let placed = self.pods.iter().enumerate().filter(|(_, pod)| pod.was_waiting && pod.at.is_some());
        let mut twins: FxHashMap<Key, Vec<usize>> = FxHashMap::default();
        for (number, Tracked { tenant, .. }) in placed.filter(|(_, pod)| ordinal(&pod.tenant.pod).is_none()) {
            tenant.pod.owner.iter().for_each(|owner| twins.entry(owner.clone()).or_default().push(number));
        }
        for pod in self.nodeless.iter().copied() {
            let owner = self.pods[pod].tenant.pod.owner.as_ref().filter(|_| !self.pods[pod].was_waiting);
            let twin = owner.and_then(|owner| twins.get_mut(owner)?.pop());
            if let Some(Ok([own, twin])) = twin.map(|twin| self.pods.get_disjoint_mut([pod, twin])) {
                std::mem::swap(&mut own.tenant, &mut twin.tenant);
                (own.was_waiting, twin.was_waiting) = (true, false);
            }
        }
    }

    fn explain_nodeless(&mut self) {
        let mut obstacles: FxHashMap<*const Shape, Hindrance> = FxHashMap::default();
        for pod in self.nodeless.clone() {
            let tracked = &self.pods[pod];
            let is_told =
                tracked.was_waiting || tracked.cause.as_ref().is_some_and(|cause| cause.fate() == Fate::Waits);
            let Some(shape) = tracked.shape.as_ref().filter(|_| !is_told) else { continue };
            let obstacle = obstacles.entry(Rc::as_ptr(shape)).or_insert_with(|| {
                self.work += self.sandbox.ledger.places.all().len();
                LedgerFilter::new(&self.sandbox.ledger, shape).obstacle()
            });
            // Another scheduler need not count room as this one does.
            let doubt = tracked.manner.doubt.clone().filter(|doubt| matches!(doubt, Cause::OtherScheduler(_)));
            let doubt = doubt.filter(|_| !matches!(obstacle, Hindrance::Ineligible | Hindrance::Volume { .. }));
            let cause = doubt.unwrap_or_else(|| Cause::NoNode(obstacle.clone()));
            self.conclude(pod, cause);
        }
    }

    fn retry(&mut self, course: &mut Course) -> bool {
        course.victim = None;
        let steps = self.nodeless.drain(..).map(PodStep::Place).collect();
        self.pass(course, steps)
    }

    /// Tries each step once, and those that follow from them. Says whether any could be taken.
    fn pass(&mut self, course: &mut Course, mut steps: Vec<PodStep>) -> bool {
        let mut has_moved = false;
        loop {
            if !self.tactic.hardest_first || steps.is_empty() {
                if self.tactic.hardest_first {
                    self.queue = self.hardest_last(self.queue.clone());
                }
                steps.extend(self.queue.drain(..).map(PodStep::Place));
            }
            let step = match steps.len() {
                0 => return has_moved,
                count if self.tactic.hardest_first => steps.swap_remove(count - 1),
                count => steps.swap_remove(self.random.usize(..count)),
            };
            has_moved |= self.take(course, step);
        }
    }

    pub fn hardest_last(&self, mut pods: Vec<usize>) -> Vec<usize> {
        let columns = &self.sandbox.ledger.columns;
        pods.sort_by_cached_key(|pod| {
            self.pods[*pod].shape.as_ref().map(|shape| {
                let shares = shape.footprint.demands.iter().map(|(at, amount)| *amount as f64 / columns[*at].scale);
                let rules = shape.wishes.len() + shape.ties.len();
                (Reverse(shape.allowed.eligible.len()), rules, (shares.sum::<f64>() * 1e6) as u64)
            })
        });
        pods
    }

    fn take(&mut self, course: &mut Course, step: PodStep) -> bool {
        self.work += 1;
        match step {
            // It has been preempted meanwhile, or is named twice.
            PodStep::Evict(pod) | PodStep::Delete(pod) | PodStep::Supersede(pod)
                if !self.is_due_to_leave(pod, step) => {}
            PodStep::Evict(pod) if !self.is_terminating(pod) && self.hold(pod).is_some() => course.held.push(step),
            PodStep::Evict(pod) | PodStep::Delete(pod) => {
                self.displace(pod);
                return true;
            }
            PodStep::Supersede(pod) => {
                self.replace(pod);
                return true;
            }
            PodStep::Place(pod) if self.awaited_replica(pod).is_some() => course.held.push(step),
            PodStep::Place(pod) => {
                let is_victim =
                    self.tactic.against.as_ref().is_some_and(|it| Arc::ptr_eq(it, &self.pods[pod].tenant.pod));
                if !(is_victim && course.victim.is_some()) && self.place(course, pod) {
                    return true;
                }
                self.nodeless.push(pod);
            }
        }
        false
    }

    fn is_due_to_leave(&self, pod: usize, step: PodStep) -> bool {
        let tracked = &self.pods[pod];
        let is_cordoned = |place: usize| !self.sandbox.ledger.places.all()[place].takes_pods();
        let is_untouched = tracked.shape.is_none() && tracked.cause.is_none();
        is_untouched || matches!(step, PodStep::Evict(_)) && tracked.at.is_some_and(is_cordoned)
    }

    pub fn displace(&mut self, pod: usize) {
        let is_replaced = !self.is_terminating(pod) && !self.pods[pod].tenant.is_fixture;
        self.take_off(pod, self.departure(pod));
        if is_replaced {
            self.replace(pod);
        }
    }

    fn victim(&mut self, steps: &[PodStep]) -> Option<(Rc<Shape>, Vec<usize>)> {
        let against = self.tactic.against.as_ref()?;
        let mut pods = steps.iter().map(|step| &self.pods[step.pod()]);
        let tenant = pods.find(|tracked| Arc::ptr_eq(&tracked.tenant.pod, against))?.tenant.clone();
        let shape = self.sandbox.next(&tenant).ok()?.0.clone();
        let (ledger, filter) = (&self.sandbox.ledger, LedgerFilter::new(&self.sandbox.ledger, &shape));
        let has_room = |place: &usize| matches!(filter.refusal(*place), None | Some(Rejection::Neighbours(_)));
        let places =
            shuffled(&mut self.random, ledger.places.all().len()).filter(has_room).take(MOST_COVETED).collect();
        Some((shape.clone(), places))
    }

    fn place(&mut self, course: &mut Course, pod: usize) -> bool {
        let Some(shape) = self.pods[pod].shape.clone() else { return false };
        let stamp = |ledger: &Ledger| LedgerFilter::stamp(ledger, &shape);
        let is_as_then = |then: &Option<u64>| then.is_none_or(|then| then == stamp(&self.sandbox.ledger));
        let failure = course.failures.get(&Rc::as_ptr(&shape));
        if failure.is_some_and(|(openings, then)| *openings == self.openings && is_as_then(then))
            || shape.is_cut_off(&self.sandbox.ledger)
        {
            return false;
        }
        let found = match self.pick(course, pod, &shape) {
            Ok(place) => {
                let is_cordoned = self.sandbox.ledger.places.all()[place].status == PlaceStatus::Cordoned;
                Ok((place, if is_cordoned { Cause::Returns } else { Cause::Fits }))
            }
            Err(met_neighbours) => self.preempt(pod, &shape).ok_or(met_neighbours),
        };
        match found {
            Ok((place, cause)) => {
                // In a rollout that surges, the old pod goes only now.
                self.take_off(pod, Shift::LEAVE);
                self.put_on(pod, Some(place), cause);
                true
            }
            Err(met_neighbours) => {
                let then = met_neighbours.then(|| stamp(&self.sandbox.ledger));
                course.failures.insert(Rc::as_ptr(&shape), (self.openings, then));
                false
            }
        }
    }

    /// The error says whether some node refused it only for its neighbours.
    fn pick(&mut self, course: &mut Course, pod: usize, shape: &Shape) -> Result<usize, bool> {
        let ledger = &self.sandbox.ledger;
        let filter = LedgerFilter::new(ledger, shape);
        if let Some((victim, coveted)) = &course.victim
            && coveted.iter().any(|place| filter.allows(*place))
        {
            let theirs = LedgerFilter::new(ledger, victim);
            // Not every time, since the worst case may need this pod kept for another node.
            let hurts = |place: &&usize| filter.allows(**place) && theirs.allows(**place) && self.random.u8(..4) > 0;
            if let Some(place) = coveted.iter().find(hurts) {
                return Ok(*place);
            }
        }
        let (mut found, mut met_neighbours) = (Vec::new(), false);
        for place in shuffled(&mut self.random, ledger.places.all().len()) {
            self.work += 1;
            match filter.refusal(place) {
                None => found.push(place),
                Some(refusal) => met_neighbours |= matches!(refusal, Rejection::Neighbours(_)),
            }
            if found.len() == self.tactic.pick.sample() {
                break;
            }
        }
        self.pods[pod].choices = self.pods[pod].choices.min(found.len());
        self.tactic.pick.among(ledger, &shape.footprint, &found).ok_or(met_neighbours)
    }
}
