//! Adds nodes for the pods that have none: as an autoscaler would, or to find how many more would do.

use std::rc::Rc;

use rustc_hash::FxHashSet;

use super::cause::Cause;
use super::filter::LedgerFilter;
use super::places::{Place, PlaceStatus};
use super::run::{Growing, Run};
use super::shape::Shape;
use crate::engine::model::{PoolSource, ScalablePool, Text, label};
use crate::engine::placement::growth;

/// How many sorts of node to try a copy of for one pod.
const MOST_MODELS: usize = 24;

impl Run<'_, '_> {
    /// Says whether some pod got a node.
    pub fn grow(&mut self) -> bool {
        if self.growing == Growing::ByAutoscaler && self.sandbox.state.nodes.scalable().is_empty() {
            return false;
        }
        let (stuck, mut hopeless) = (std::mem::take(&mut self.nodeless), FxHashSet::default());
        let count = stuck.len();
        for pod in self.hardest_last(stuck).into_iter().rev() {
            let is_due = !self.pods[pod].was_waiting && self.awaited_replica(pod).is_none();
            let shape = self.pods[pod].shape.clone().filter(|shape| is_due && !hopeless.contains(&Rc::as_ptr(shape)));
            if !shape.as_ref().is_some_and(|shape| self.place_on_new_node(pod, shape)) {
                hopeless.extend(shape.as_ref().map(Rc::as_ptr));
                self.nodeless.push(pod);
            }
        }
        self.nodeless.len() < count
    }

    fn place_on_new_node(&mut self, pod: usize, shape: &Shape) -> bool {
        let nodes = self.sandbox.state.nodes;
        let pool = match self.growing {
            Growing::ByHand { .. } => None,
            Growing::ByAutoscaler => match growth(&shape.profile, &shape.footprint.template.needs.requests, nodes) {
                Some((pool, None)) => Some(pool),
                _ => return false,
            },
        };
        let filter = LedgerFilter::new(&self.sandbox.ledger, shape);
        let added = self.added.iter().rev().map(|(place, _)| *place).find(|place| filter.allows(*place));
        self.work += self.added.len();
        if let Some(place) = added.or_else(|| self.add_node(shape, pool)) {
            self.take_off(pod, self.departure(pod));
            self.put_on(pod, Some(place), Cause::Fits);
        } else if let Some(pool) = pool.filter(|pool| self.is_open_ended(pool)) {
            self.take_off(pod, self.departure(pod));
            self.put_on(pod, None, Cause::Autoscaler(pool.name.clone()));
            self.promised.push((pod, pool.name.clone()));
        } else {
            return false;
        }
        true
    }

    /// Whether it could add a node that is unlike any that can be copied.
    fn is_open_ended(&self, pool: &ScalablePool) -> bool {
        let members = self.sandbox.state.nodes.pools().get(&pool.name).map(|pool| &pool.nodes);
        let mut places = self.sandbox.ledger.places.all().iter();
        matches!(pool.source, PoolSource::Karpenter | PoolSource::Autopilot)
            || !places
                .any(|place| place.status != PlaceStatus::Silent && members.is_some_and(|all| all.contains(place.slot)))
    }

    /// Tries a copy of each sort of node: first of those copied before, then of those that go.
    fn add_node(&mut self, shape: &Shape, pool: Option<&ScalablePool>) -> Option<usize> {
        let (nodes, copies_dead_nodes) =
            (self.sandbox.state.nodes, self.growing == Growing::ByHand { like_leaving: true });
        if !copies_dead_nodes && shape.is_cut_off(&self.sandbox.ledger) {
            return None;
        }
        let (places, real) = (self.sandbox.ledger.places.all(), nodes.nodes().len());
        let copied = self.added.iter().rev().take(MOST_MODELS).map(|(place, _)| places[*place].original);
        let mut leaving: Vec<usize> = self.sandbox.ledger.places.changed().filter(|place| *place < real).collect();
        leaving.sort();
        let order: Vec<usize> = copied.chain(leaving).collect();
        let mut tried = Vec::new();
        for model in order.into_iter().chain(0..real) {
            let (place, node) = (self.sandbox.ledger.places.all()[model], &nodes.nodes()[model]);
            self.work += 1;
            if place.status == PlaceStatus::Silent && !copies_dead_nodes
                || !shape.may_use(&Place { is_copy: true, status: PlaceStatus::Renewed, ..place })
            {
                continue;
            }
            let its_pool: Text = nodes.pool_of(&node.name)?.clone();
            let sort = (its_pool.clone(), node.labels.get(label::ZONE), &node.allocatable);
            if pool.is_some_and(|pool| pool.name != its_pool) || tried.contains(&sort) {
                continue;
            }
            tried.push(sort);
            let (mark, openings) = (self.sandbox.ledger.mark(), self.openings);
            let copy = self.add_copy(model);
            if LedgerFilter::new(&self.sandbox.ledger, shape).allows(copy) {
                self.added.push((copy, its_pool));
                return Some(copy);
            }
            self.sandbox.ledger.rewind(mark);
            self.openings = openings;
            if tried.len() == MOST_MODELS {
                break;
            }
        }
        None
    }
}
