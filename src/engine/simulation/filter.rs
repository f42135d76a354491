//! The scheduler's filters, read off the ledger. A test holds them equal to `ClusterState::fit`.

use super::cause::Hindrance;
use super::ledger::{Ledger, Supply};
use super::shape::{Shape, Wish};
use super::spread::Skew;
use super::tallies::Counted;

enum Test {
    Apart(usize),
    /// `true` while it would be the first of its group, and needs only the label.
    Together(usize, bool),
    Spread(Skew),
}

/// Why a node refuses a pod, in the order in which the pod meets the tests.
#[derive(Clone, Copy, PartialEq)]
pub enum Rejection {
    Ineligible,
    /// With the position of the demand.
    Room(usize),
    /// With the position of the test.
    Neighbours(usize),
}

/// What a shape asks of a node at one moment.
pub struct LedgerFilter<'a> {
    ledger: &'a Ledger<'a>,
    shape: &'a Shape,
    tests: Vec<Test>,
}

impl<'a> LedgerFilter<'a> {
    pub fn new(ledger: &'a Ledger<'a>, shape: &'a Shape) -> Self {
        let (tallies, pod, mut tests) = (&ledger.tallies, &shape.footprint, Vec::new());
        for wish in &shape.wishes {
            match wish {
                Wish::Apart(tally) => tests.push(Test::Apart(*tally)),
                Wish::Together(near, may_start) => {
                    let is_first = *may_start && near.iter().all(|tally| tallies.all[*tally].counts.is_empty());
                    tests.extend(near.iter().map(|tally| Test::Together(*tally, is_first)));
                }
                Wish::Spread(rule) => tests.push(Test::Spread(rule.now(&ledger.places, &tallies.all))),
            }
        }
        if shape.profile.own.node_name.is_none() {
            tests.extend(tallies.repelling(&pod.namespace, &pod.template.labels).into_iter().map(Test::Apart));
        }
        Self { ledger, shape, tests }
    }

    /// It stays the same for as long as no node changes its status, and no neighbour that counts comes or goes.
    pub fn stamp(ledger: &Ledger, shape: &Shape) -> u64 {
        let own = shape.wishes.iter().flat_map(|wish| match wish {
            Wish::Apart(tally) => std::slice::from_ref(tally),
            Wish::Together(near, _) => near,
            Wish::Spread(rule) => rule.siblings.as_slice(),
        });
        let repelling = ledger.tallies.repelling(&shape.footprint.namespace, &shape.footprint.template.labels);
        own.chain(&repelling).map(|tally| ledger.tallies.all[*tally].version).sum::<u64>() + ledger.places.version()
    }

    pub fn allows(&self, place: usize) -> bool {
        self.refusal(place).is_none()
    }

    pub fn refusal(&self, place: usize) -> Option<Rejection> {
        let Ledger { places, columns, tallies, .. } = self.ledger;
        if !self.shape.may_use(&places.all()[place]) {
            return Some(Rejection::Ineligible);
        }
        let mut demands = self.shape.footprint.demands.iter();
        if let Some(demand) = demands.position(|(column, amount)| columns[*column].free[place] < *amount) {
            return Some(Rejection::Room(demand));
        }
        let fails = |test: &Test| match test {
            Test::Apart(tally) => tallies.all[*tally].has_pod_near(places, place),
            Test::Together(tally, true) => tallies.all[*tally].topology.domain(places, place).is_none(),
            Test::Together(tally, false) => !tallies.all[*tally].has_pod_near(places, place),
            Test::Spread(skew) => !skew.allows(places, place),
        };
        self.tests.iter().position(fails).map(Rejection::Neighbours)
    }

    /// When no node allows it: what stops it on the nodes where it comes closest.
    pub fn obstacle(&self) -> Hindrance {
        let (places, demands) = (self.ledger.places.all(), &self.shape.footprint.demands);
        let (mut short, mut test) = (vec![0; demands.len()], None);
        let tried = if self.shape.is_cut_off(self.ledger) { 0 } else { places.len() };
        for refusal in (0..tried).filter_map(|place| self.refusal(place)) {
            match refusal {
                Rejection::Ineligible => {}
                Rejection::Room(demand) => short[demand] += 1,
                Rejection::Neighbours(position) => test = Some(position).max(test),
            }
        }
        let scarcest = demands.iter().zip(short).filter(|(_, nodes)| *nodes > 0).max_by_key(|(_, nodes)| *nodes);
        match (test, scarcest) {
            (Some(test), _) => self.named(&self.tests[test]),
            (None, Some(((column, _), _))) => match &self.ledger.columns[*column].supply {
                Supply::Resource(name) => Hindrance::Resource(name.clone()),
                Supply::Attachments(driver) => Hindrance::Attachments(driver.clone()),
            },
            (None, None) => {
                let mut selected = places.iter().filter(|place| self.shape.selects(place));
                selected.find_map(|place| self.shape.broken_tie(place)).cloned().unwrap_or(Hindrance::Ineligible)
            }
        }
    }

    fn named(&self, test: &Test) -> Hindrance {
        let tallies = &self.ledger.tallies.all;
        match test {
            Test::Apart(tally) => match &tallies[*tally].counted {
                Counted::Holding(port) => Hindrance::Port(port.clone()),
                _ => Hindrance::AntiAffinity(tallies[*tally].topology.key.clone()),
            },
            Test::Together(tally, _) => Hindrance::Affinity(tallies[*tally].topology.key.clone()),
            Test::Spread(skew) => Hindrance::Spread(skew.topology.key.clone()),
        }
    }
}
