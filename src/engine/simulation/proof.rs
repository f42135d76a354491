//! Shows, where there is slack, that no order and no choice of nodes can change the outcome.
//!
//! A pod is sure of a node if the other pods that move are too few to spoil all that it has now. It takes one of them
//! to spoil a node by a port, anti-affinity or spread, and as many as fill it to spoil one by room.

use rustc_hash::FxHashMap;

use super::budgets::Readiness;
use super::cause::{Cause, Fate, Hindrance, Hold};
use super::filter::LedgerFilter;
use super::plan::Plan;
use super::run::Run;
use super::settle::PodStep;
use super::shape::{Shape, Wish};
use crate::engine::placement::scenario::Action;

/// With more pods than this, they are never too few.
const MOST_PODS: usize = 2000;

/// What the pods that move could do between them.
#[derive(Default)]
struct Rivals {
    count: usize,
    /// By column, the largest demand.
    largest: FxHashMap<usize, i64>,
    /// By tally, how many it counts.
    counted: FxHashMap<usize, usize>,
}

impl Run<'_, '_> {
    /// After a run: whether it has met something that no other order could avoid, or make worse.
    pub fn is_decided(&self, plan: &Plan) -> bool {
        let may_block = plan.evicts() && self.displaced().any(|(pod, _)| !pod.footprint.budgets.is_empty());
        self.displaced().filter(|(pod, _)| pod.preempted_by.is_none()).any(|(_, cause)| match cause {
            Cause::Budgets(_) | Cause::Budget(_, Hold::Always | Hold::Uncountable) => true,
            // In a roll, which nodes are left depends on which go together.
            Cause::NoNode(Hindrance::Ineligible | Hindrance::Volume { .. }) => {
                !may_block && plan.action != Some(Action::Roll)
            }
            cause => !may_block && cause.fate() == Fate::Lost,
        })
    }

    pub fn is_certain(&mut self, plan: &Plan) -> bool {
        let nodes = self.sandbox.state.nodes.names(plan.nodes);
        let pods: usize = nodes.map(|node| self.sandbox.state.cluster.pods_on(node).len()).sum();
        if plan.action == Some(Action::Roll) || self.sandbox.edit.is_some() || pods > MOST_PODS {
            return false;
        }
        let mut leaving = Vec::new();
        for step in self.begin(plan, &[]) {
            let hold = if let PodStep::Evict(pod) = step { self.hold(pod) } else { None };
            match hold {
                Some(Cause::Budgets(_) | Cause::Budget(_, Hold::Always | Hold::Uncountable)) => {}
                Some(_) => return false,
                None => leaving.push(step),
            }
        }
        // Which of a budget's pods go first matters unless each comes back ready.
        let is_guarded = |run: &Self, pod: usize| plan.evicts() && !run.pods[pod].footprint.budgets.is_empty();
        for step in leaving {
            let (pod, health) = (step.pod(), self.pods[step.pod()].health);
            match step {
                PodStep::Place(_) => self.queue.push(pod),
                _ if self.pods[pod].at.is_some() => self.displace(pod),
                _ => {}
            }
            if is_guarded(self, pod) && (health != Readiness::Ready || self.pods[pod].shape.is_none()) {
                return false;
            }
        }
        let mut rivals = Rivals::default();
        for pod in self.queue.iter().chain(&self.nodeless) {
            rivals.count += 1;
            self.tallies_of(*pod).into_iter().for_each(|tally| *rivals.counted.entry(tally).or_default() += 1);
            for (column, amount) in self.pods[*pod].shape.iter().flat_map(|shape| &shape.footprint.demands) {
                let largest = rivals.largest.entry(*column).or_default();
                *largest = (*largest).max(*amount);
            }
        }
        self.queue.iter().all(|pod| {
            let Some(shape) = &self.pods[*pod].shape else { return false };
            let is_hopeless = || !self.sandbox.ledger.places.all().iter().any(|place| shape.may_use(place));
            self.is_sure(*pod, shape, &rivals) || !is_guarded(self, *pod) && is_hopeless()
        })
    }

    /// The tallies that count the pod, before or after it moves.
    fn tallies_of(&self, pod: usize) -> Vec<usize> {
        let (tracked, tallies) = (&self.pods[pod], &self.sandbox.ledger.tallies);
        let both = tracked.shape.iter().map(|shape| &shape.footprint).chain([&tracked.footprint]);
        let mut all: Vec<usize> =
            both.flat_map(|it| [tallies.counting(&it.namespace, &it.template), it.repels.clone()].concat()).collect();
        all.sort();
        all.dedup();
        all
    }

    fn is_sure(&self, pod: usize, shape: &Shape, rivals: &Rivals) -> bool {
        let (ledger, own) = (&self.sandbox.ledger, self.tallies_of(pod));
        let is_contested =
            |tally: usize| rivals.counted.get(&tally).is_some_and(|all| *all > own.contains(&tally).into());
        // Each tally that it heeds, and whether a rival there spoils only one node.
        let apart = |tally: usize| (tally, ledger.tallies.all[tally].topology.is_per_node);
        let mut heeded: Vec<_> = ledger
            .tallies
            .repelling(&shape.footprint.namespace, &shape.footprint.template.labels)
            .into_iter()
            .map(apart)
            .collect();
        for wish in &shape.wishes {
            match wish {
                Wish::Apart(tally) => heeded.push(apart(*tally)),
                Wish::Together(near, _) => heeded.extend(near.iter().map(|tally| (*tally, false))),
                Wish::Spread(rule) => heeded.extend(rule.siblings.map(|it| (it, rule.domains.topology.is_per_node))),
            }
        }
        heeded.retain(|(tally, _)| is_contested(*tally));
        if heeded.iter().any(|(_, is_per_node)| !is_per_node) {
            return false;
        }
        let to_spoil = |place: usize| {
            let fill = |(column, amount): &(usize, i64)| {
                ((ledger.columns[*column].free[place] - amount) / rivals.largest[column].max(1)) as usize + 1
            };
            shape.footprint.demands.iter().map(fill).min().filter(|_| heeded.is_empty()).unwrap_or(1)
        };
        let (filter, mut needed) = (LedgerFilter::new(ledger, shape), 0usize);
        (0..ledger.places.all().len()).filter(|place| filter.allows(*place)).any(|place| {
            needed = needed.saturating_add(to_spoil(place));
            needed >= rivals.count
        })
    }
}
