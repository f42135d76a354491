//! How far each node is from taking a pod: the size of the smallest change that someone could really make.

use super::Explanation;
use crate::engine::findings::{is_near_device, near_misses};
use crate::engine::model::{Requirement, Term, label, quantity};
use crate::engine::placement::devices::Reason;
use crate::engine::placement::{Check, NodeIndex, Rule, is_pool_label};

/// Fixing a typo in a label that was meant to match.
const TYPO_COST: u32 = 50;
/// Any lack of free resources. Up to twice as much again comes on top, by the share of the request that is missing.
const RESOURCES_COST: u32 = 1000;
/// Waiting for, or moving, another pod; or a node's becoming Ready.
const TRANSIENT_COST: u32 = 2000;
const TOLERATION_COST: u32 = 3100;
const OTHER_VALUE_COST: u32 = 7000;
const NEW_LABEL_COST: u32 = 10_000;
/// What a node is, such as its role, zone or name: no label makes it something else.
const OTHER_NODE_COST: u32 = 50_000;

impl Explanation {
    /// By slot; 0 for a node that passes every check.
    pub fn distances(&self, nodes: &NodeIndex) -> Vec<u32> {
        sum(nodes, self.checks.iter().map(|check| costs(check, nodes)))
    }
}

fn sum(nodes: &NodeIndex, parts: impl Iterator<Item = Vec<u32>>) -> Vec<u32> {
    parts
        .fold(vec![0; nodes.slot_count()], |sum, part| sum.iter().zip(part).map(|(a, b)| a.saturating_add(b)).collect())
}

fn costs(check: &Check, nodes: &NodeIndex) -> Vec<u32> {
    let each = |cost: &dyn Fn(usize) -> u32| {
        (0..nodes.slot_count()).map(|slot| if check.passing.contains(slot) { 0 } else { cost(slot) }).collect()
    };
    match &check.rule {
        Rule::Label(wanted, _) => label_costs(wanted, nodes),
        Rule::AnyTerm(terms) => {
            let ways: Vec<Vec<u32>> = terms.iter().map(|term| term_costs(term, nodes)).collect();
            each(&|slot| ways.iter().map(|way| way[slot]).filter(|cost| *cost > 0).min().unwrap_or(OTHER_NODE_COST))
        }
        Rule::Devices(demand) => {
            each(&|slot| demand.shortfall(slot).map_or(TRANSIENT_COST, |it| device_cost(&it.reason)))
        }
        Rule::Resource { name, requested, free } => each(&|slot| {
            if quantity::is_extended(name) && nodes.at(slot).is_some_and(|node| !node.allocatable.contains_key(name)) {
                return OTHER_NODE_COST;
            }
            let share = free.get(slot).map_or(0.0, |free| *free as f64 / *requested as f64).clamp(0.0, 1.0);
            RESOURCES_COST + (f64::from(2 * RESOURCES_COST) * (1.0 - share)) as u32
        }),
        Rule::Taint(taint) => each(&|_| if taint.is_transient() { TRANSIENT_COST } else { TOLERATION_COST }),
        Rule::Provisioning(..) => each(&|_| OTHER_NODE_COST),
        _ => each(&|_| if check.lasting { OTHER_NODE_COST } else { TRANSIENT_COST }),
    }
}

fn device_cost(reason: &Reason) -> u32 {
    match reason {
        Reason::NoDevices => OTHER_NODE_COST + 1,
        Reason::NoneOfClass { .. } => OTHER_NODE_COST,
        Reason::NoMatch { .. } if is_near_device(reason) => TYPO_COST,
        Reason::NoMatch { .. } => NEW_LABEL_COST,
        Reason::TooFew { .. } | Reason::Constraint(_) => OTHER_VALUE_COST,
        Reason::Tainted(_) => TOLERATION_COST,
        _ => TRANSIENT_COST,
    }
}

fn term_costs(term: &Term, nodes: &NodeIndex) -> Vec<u32> {
    let of_field = |wanted| {
        let matching = nodes.matching_field(wanted);
        (0..nodes.slot_count()).map(|slot| if matching.contains(slot) { 0 } else { OTHER_NODE_COST }).collect()
    };
    let of_labels = term.match_expressions.iter().map(|wanted| label_costs(wanted, nodes));
    sum(nodes, of_labels.chain(term.match_fields.iter().map(of_field)))
}

fn label_costs(wanted: &Requirement, nodes: &NodeIndex) -> Vec<u32> {
    let key = label::current(&wanted.key);
    let is_identity = [label::OS, label::ARCH, label::HOSTNAME, label::ZONE, label::REGION, label::INSTANCE_TYPE]
        .contains(&key)
        || key == label::CONTROL_PLANE
        || is_pool_label(key);
    let (matching, near) = (nodes.matching(wanted), near_misses(wanted, nodes));
    let cost = |slot| match nodes.at(slot) {
        _ if matching.contains(slot) => 0,
        _ if near.iter().any(|miss| miss.nodes.contains(slot)) => TYPO_COST,
        _ if is_identity => OTHER_NODE_COST,
        Some(node) if node.labels.contains_key(&wanted.key) => OTHER_VALUE_COST,
        _ => NEW_LABEL_COST,
    };
    (0..nodes.slot_count()).map(cost).collect()
}
