//! DefaultPreemption: a pod that fits nowhere takes the place of pods of lower priority.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::cause::Cause;
use super::filter::LedgerFilter;
use super::ledger::Shift;
use super::run::Run;
use super::shape::Shape;
use super::tactic::shuffled;

/// The scheduler too compares only a sample of the nodes.
const MOST_CANDIDATES: usize = 20;

struct Preemption {
    place: usize,
    /// With the pods that are terminating anyway.
    victims: Vec<usize>,
    /// Least is best: budgets broken, the highest priority, the sum of priorities, the number of victims.
    harm: (usize, i32, i64, usize),
}

impl Run<'_, '_> {
    /// Makes room, and says where. Waiting for a terminating pod to go is done here too, as it works the same way.
    pub fn preempt(&mut self, pod: usize, shape: &Shape) -> Option<(usize, Cause)> {
        // Had a pod that already waits been able to preempt, it would have.
        if self.pods[pod].was_waiting {
            return None;
        }
        let may_preempt = !shape.footprint.template.needs.never_preempts && shape.profile.own.node_name.is_none();
        let priority = if may_preempt { shape.footprint.priority } else { i32::MIN + 1 };
        let mut candidates = Vec::new();
        for place in shuffled(&mut self.random, self.sandbox.ledger.places.all().len()) {
            if candidates.len() == MOST_CANDIDATES {
                break;
            }
            if shape.may_use(&self.sandbox.ledger.places.all()[place])
                && self.sandbox.lowest_priority(place).min(self.lowest_placed) < priority
            {
                candidates.extend(self.candidate(shape, priority, place));
            }
        }
        let best = candidates.into_iter().min_by_key(|candidate| candidate.harm)?;
        let waits = best.victims.iter().any(|victim| self.is_terminating(*victim));
        for victim in best.victims {
            self.pods[victim].preempted_by = Some(self.pods[pod].tenant.pod.key.clone());
            if self.pods[victim].tenant.is_fixture && !self.is_terminating(victim) {
                self.conclude(victim, Cause::OwnNodeTaken);
            }
            self.displace(victim);
        }
        Some((best.place, if waits { Cause::AfterTerminating } else { Cause::Preempts }))
    }

    fn candidate(&mut self, shape: &Shape, priority: i32, place: usize) -> Option<Preemption> {
        let mut lower = self.residents(place);
        self.work += lower.len();
        lower.retain(|other| self.is_terminating(*other) || self.pods[*other].footprint.priority < priority);
        let could_free = |(column, amount): &(usize, i64)| {
            let demands = lower.iter().flat_map(|other| &self.pods[*other].footprint.demands);
            let held = demands.filter(|(other, _)| other == column).map(|(_, amount)| *amount);
            held.fold(self.sandbox.ledger.columns[*column].free[place], i64::saturating_add) >= *amount
        };
        if lower.is_empty() || !shape.footprint.demands.iter().all(could_free) {
            return None;
        }
        self.work += 100 * lower.len();
        let mark = self.sandbox.ledger.mark();
        for other in &lower {
            self.sandbox.ledger.shift(&self.pods[*other].footprint, place, self.departure(*other));
        }
        let fits = LedgerFilter::new(&self.sandbox.ledger, shape).allows(place);
        let candidate = fits.then(|| self.reprieve(shape, place, lower));
        self.sandbox.ledger.rewind(mark);
        candidate
    }

    /// Puts back each pod that leaves room: first those that a budget guards, and the more important before the less.
    fn reprieve(&mut self, shape: &Shape, place: usize, mut lower: Vec<usize>) -> Preemption {
        let mut victims: Vec<usize> = lower.extract_if(.., |other| self.is_terminating(*other)).collect();
        // The scheduler spares the older of two equals, to the second.
        self.random.shuffle(&mut lower);
        lower.sort_by_key(|other| Reverse(self.pods[*other].footprint.priority));
        let mut left: FxHashMap<usize, i64> = FxHashMap::default();
        let mut guarded = Vec::new();
        for other in lower {
            let mut is_guarded = false;
            for budget in self.pods[other].footprint.budgets.clone() {
                let allowed = left.entry(budget).or_insert_with(|| self.allowance(budget).0);
                *allowed -= 1;
                is_guarded |= *allowed < 0;
            }
            guarded.push((other, is_guarded));
        }
        guarded.sort_by_key(|(_, is_guarded)| !is_guarded);
        let mut harm = (0, i32::MIN, 0, 0);
        for (other, is_guarded) in guarded {
            let (ledger, footprint) = (&mut self.sandbox.ledger, &self.pods[other].footprint);
            let mark = ledger.mark();
            ledger.shift(footprint, place, Shift::ARRIVE);
            if !LedgerFilter::new(ledger, shape).allows(place) {
                ledger.rewind(mark);
                victims.push(other);
                let weight = i64::from(footprint.priority) - i64::from(i32::MIN);
                harm = (harm.0 + usize::from(is_guarded), harm.1.max(footprint.priority), harm.2 + weight, harm.3 + 1);
            }
        }
        Preemption { place, victims, harm }
    }
}
