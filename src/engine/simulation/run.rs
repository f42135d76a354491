//! One course of events: who is where, and the steps that change it. `settle` decides which step comes next.

use std::collections::BTreeSet;
use std::rc::Rc;

use fastrand::Rng;
use rustc_hash::{FxHashMap, FxHashSet};

use super::budgets::{Readiness, is_switched_over};
use super::cause::{Cause, Hold};
use super::ledger::{Footprint, Shift};
use super::places::PlaceStatus;
use super::replacement::{Manner, ordinal};
use super::sandbox::{Sandbox, Tenant};
use super::shape::Shape;
use super::tactic::Tactic;
use crate::engine::model::{Key, Text};

/// A pod, and then its replacement.
pub struct Tracked {
    pub tenant: Rc<Tenant>,
    pub footprint: Rc<Footprint>,
    /// Set once it has needed a node.
    pub shape: Option<Rc<Shape>>,
    pub manner: Manner,
    pub at: Option<usize>,
    pub health: Readiness,
    /// Its replacement has no node yet.
    is_seeking: bool,
    /// It had no node to begin with, so its fate is not the scenario's doing.
    pub was_waiting: bool,
    /// The worst that has befallen it; `None` while it has not had to go.
    pub cause: Option<Cause>,
    pub preempted_by: Option<Key>,
    /// How many nodes it had to choose from, up to the number looked for.
    pub choices: usize,
}

/// Nodes that could be added when nothing else helps.
#[derive(Clone, Copy, PartialEq)]
pub enum Growing {
    ByAutoscaler,
    /// Like those that go, or else like any.
    ByHand {
        like_leaving: bool,
    },
}

pub struct Run<'s, 'a> {
    pub sandbox: &'s mut Sandbox<'a>,
    pub tactic: Tactic,
    pub random: Rng,
    pub growing: Growing,
    pub pods: Vec<Tracked>,
    /// By place. The cluster's own pods are among them once the place has been looked into.
    residents: FxHashMap<usize, Vec<usize>>,
    looked_into: FxHashSet<usize>,
    /// The places added for want of room, with their pools.
    pub added: Vec<(usize, Text)>,
    /// The pods given a node that an autoscaler could add, but that is like none here; each with the pool.
    pub promised: Vec<(usize, Text)>,
    /// Pods that need a node and have not been tried yet, and those that found none.
    pub queue: Vec<usize>,
    pub nodeless: Vec<usize>,
    /// The lowest priority of the pods that have been placed.
    pub lowest_placed: i32,
    /// How often room has been freed on a node that takes pods.
    pub openings: u64,
    /// Roughly how many nodes have been looked at.
    pub work: usize,
    /// By budget, the change in its healthy and in its starting pods.
    changes: FxHashMap<usize, (i64, i64)>,
    replicas_down: FxHashMap<Key, BTreeSet<u32>>,
}

/// What a ledger entry costs, in nodes looked at.
const ENTRY_WORK: usize = 40;

impl<'s, 'a> Run<'s, 'a> {
    pub fn new(sandbox: &'s mut Sandbox<'a>, tactic: Tactic, growing: Growing) -> Self {
        Self {
            sandbox,
            random: Rng::with_seed(tactic.seed),
            tactic,
            growing,
            pods: Vec::new(),
            residents: FxHashMap::default(),
            looked_into: FxHashSet::default(),
            added: Vec::new(),
            promised: Vec::new(),
            queue: Vec::new(),
            nodeless: Vec::new(),
            lowest_placed: i32::MAX,
            openings: 0,
            work: 0,
            changes: FxHashMap::default(),
            replicas_down: FxHashMap::default(),
        }
    }

    pub fn track(&mut self, tenant: &Rc<Tenant>, at: Option<usize>) -> usize {
        self.pods.push(Tracked {
            tenant: tenant.clone(),
            footprint: tenant.footprint.clone(),
            shape: None,
            manner: Manner::default(),
            at,
            health: Readiness::of(&tenant.pod),
            is_seeking: false,
            was_waiting: false,
            cause: None,
            preempted_by: None,
            choices: usize::MAX,
        });
        self.pods.len() - 1
    }

    /// The pods that are on a place now.
    pub fn residents(&mut self, place: usize) -> Vec<usize> {
        if !self.sandbox.ledger.places.all()[place].is_copy && self.looked_into.insert(place) {
            let own: Vec<usize> = self.sandbox.tenants(place).iter().map(|it| self.track(it, Some(place))).collect();
            self.residents.entry(place).or_default().extend(own);
        }
        self.residents.get(&place).cloned().unwrap_or_default()
    }

    pub fn set_status(&mut self, place: usize, status: PlaceStatus) {
        self.openings += u64::from(status == PlaceStatus::Renewed);
        self.sandbox.ledger.set_status(place, status);
    }

    /// Adds a node like this one, with only the pods that come with a node.
    pub fn add_copy(&mut self, place: usize) -> usize {
        let original = self.sandbox.ledger.places.all()[place].original;
        let (tenants, ledger) = (self.sandbox.tenants(original), &mut self.sandbox.ledger);
        let copy = ledger.add_copy(original, tenants.iter().map(|tenant| &tenant.footprint));
        for fixture in tenants.iter().filter(|tenant| tenant.is_fixture && !tenant.pod.terminating) {
            ledger.shift(&fixture.footprint, copy, Shift::ARRIVE);
        }
        self.openings += 1;
        copy
    }

    pub fn conclude(&mut self, pod: usize, cause: Cause) {
        let known = &mut self.pods[pod].cause;
        if known.as_ref().is_none_or(|known| *known == Cause::Fits || known.fate() < cause.fate()) {
            *known = Some(cause);
        }
    }

    /// Whether it is the cluster's own pod, and on its way out already.
    pub fn is_terminating(&self, pod: usize) -> bool {
        self.pods[pod].tenant.pod.terminating && self.pods[pod].shape.is_none()
    }

    pub fn departure(&self, pod: usize) -> Shift {
        if self.is_terminating(pod) { Shift::FINISH_TERMINATING } else { Shift::LEAVE }
    }

    /// Takes a pod off its node, or with `BEGIN_TERMINATING` only out of service.
    pub fn take_off(&mut self, pod: usize, shift: Shift) {
        self.set_health(pod, Readiness::Unready);
        let Some(place) = self.pods[pod].at.take() else { return };
        self.residents.entry(place).or_default().retain(|other| *other != pod);
        self.openings += u64::from(self.sandbox.ledger.places.all()[place].takes_pods());
        self.sandbox.ledger.shift(&self.pods[pod].footprint, place, shift);
        self.work += ENTRY_WORK;
    }

    /// Has the pod's owner make it again.
    pub fn replace(&mut self, pod: usize) {
        let tracked = &mut self.pods[pod];
        if tracked.shape.is_none() {
            match self.sandbox.next(&tracked.tenant) {
                Ok(next) => (tracked.shape, tracked.manner) = (Some(next.0.clone()), next.1.clone()),
                Err(cause) => return self.conclude(pod, cause),
            }
        }
        if !std::mem::replace(&mut tracked.is_seeking, true) {
            self.queue.push(pod);
        }
    }

    /// With no place, it is taken to have found one that is not modelled.
    pub fn put_on(&mut self, pod: usize, place: Option<usize>, cause: Cause) {
        let tracked = &mut self.pods[pod];
        tracked.footprint = tracked.shape.as_ref().map_or(&tracked.footprint, |shape| &shape.footprint).clone();
        (tracked.at, tracked.is_seeking) = (place, false);
        self.lowest_placed = self.lowest_placed.min(tracked.footprint.priority);
        if let Some(place) = place {
            self.sandbox.ledger.shift(&tracked.footprint, place, Shift::ARRIVE);
            self.residents.entry(place).or_default().push(pod);
        }
        let added = self.added.binary_search_by_key(&place, |(added, _)| Some(*added)).ok();
        let doubts = [added.map(|at| Cause::Autoscaler(self.added[at].1.clone())), tracked.manner.doubt.clone()];
        // What kept the old pod from being ready may well do the same to the new one.
        let was_unwell = !tracked.was_waiting
            && tracked.tenant.pod.node.is_some()
            && Readiness::of(&tracked.tenant.pod) == Readiness::Unready;
        self.set_health(pod, if was_unwell { Readiness::Starting } else { Readiness::Ready });
        doubts.into_iter().flatten().chain([cause]).for_each(|cause| self.conclude(pod, cause));
        self.work += ENTRY_WORK;
    }

    fn set_health(&mut self, pod: usize, health: Readiness) {
        let tracked = &mut self.pods[pod];
        let before = std::mem::replace(&mut tracked.health, health);
        let change = |state: Readiness| i64::from(health == state) - i64::from(before == state);
        for budget in &tracked.footprint.budgets {
            let (healthy, starting) = self.changes.entry(*budget).or_default();
            (*healthy, *starting) = (*healthy + change(Readiness::Ready), *starting + change(Readiness::Starting));
        }
        let pod = &tracked.tenant.pod;
        if let Some((ordinal, set)) = ordinal(pod).zip(pod.owner.as_ref()).filter(|_| !pod.terminating) {
            let down = self.replicas_down.entry(set.clone()).or_insert_with(|| self.sandbox.replicas_down(set));
            let _ = if health == Readiness::Unready { down.insert(ordinal) } else { down.remove(&ordinal) };
        }
    }

    /// The lower replica that keeps a StatefulSet from making this one.
    pub fn awaited_replica(&self, pod: usize) -> Option<u32> {
        let Tracked { tenant, manner, .. } = &self.pods[pod];
        let set = tenant.pod.owner.as_ref().filter(|_| manner.is_ordered)?;
        self.replicas_down.get(set)?.first().copied().filter(|lowest| Some(*lowest) < ordinal(&tenant.pod))
    }

    /// How many evictions a budget allows now, and how many it would if its starting pods turned ready.
    pub fn allowance(&mut self, budget: usize) -> (i64, i64) {
        let standing = self.sandbox.standing(budget);
        let (healthy, starting) = self.changes.get(&budget).copied().unwrap_or_default();
        let spare = standing.quorum.map(|quorum| standing.healthy + healthy - i64::from(quorum.desired));
        spare.map_or((-1, -1), |spare| (spare, spare + standing.starting + starting))
    }

    /// Why the API server would refuse to evict the pod now.
    pub fn hold(&mut self, pod: usize) -> Option<Cause> {
        let Tracked { footprint, health, tenant, shape, .. } = &self.pods[pod];
        let (health, is_pending) = (*health, shape.is_none() && !tenant.pod.running && !tenant.pod.ready);
        let key = |budget: &usize| self.sandbox.budgets.all[*budget].0.clone();
        let number = match footprint.budgets[..] {
            _ if is_pending => return None,
            [] => return None,
            [only] => only,
            _ => return Some(Cause::Budgets(footprint.budgets.iter().map(key).collect())),
        };
        let ((key, budget), (spare, hoped)) = (self.sandbox.budgets.all[number], self.allowance(number));
        let quorum = self.sandbox.standing(number).quorum;
        let is_free = budget.always_allows_unhealthy || quorum.is_some_and(|quorum| quorum.desired > 0);
        // An unready pod spends nothing, so it may go as long as the budget is met.
        let needed = i64::from(health == Readiness::Ready || !is_free);
        let hold = match quorum {
            _ if spare >= needed || health != Readiness::Ready && budget.always_allows_unhealthy => return None,
            _ if hoped >= needed => return Some(Cause::Starting(key.clone())),
            _ if is_switched_over(self.sandbox.state.cluster, &self.pods[pod].tenant.pod) => {
                return Some(Cause::Switchover(key.clone()));
            }
            None => Hold::Uncountable,
            Some(quorum) if quorum.never_allows() => Hold::Always,
            Some(_) if self.changes.get(&number).is_some_and(|(healthy, _)| *healthy < 0) => Hold::Replacement,
            Some(_) => Hold::Unready,
        };
        Some(Cause::Budget(key.clone(), hold))
    }
}
