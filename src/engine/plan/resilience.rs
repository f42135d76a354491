//! What draining each node, upgrading each pool, and losing each zone and pool would do.

use std::cmp::Reverse;

use jiff::Timestamp;

use crate::engine::analysis::View;
use crate::engine::model::{Amount, Key, Requirement, Text, label, words};
use crate::engine::placement::proposal::Action;
use crate::engine::placement::{NodeSet, Proposal, Unschedulable, is_managed};
use crate::engine::simulation::{Cause, Forecast, Outcome, PodOutcome, Step, Unknown};

/// A simulator keeps what it works out about the pods that it meets. A new one starts before they are more than this.
const MAX_REMEMBERED_PODS: usize = 30_000;
const NODE: &str = "Node";
const ROLL: &str = "Roll";
const ZONE: &str = "Zone";
const POOL: &str = "Pool";

#[derive(Debug)]
pub struct Resilience {
    /// That of the view which it was worked out from.
    pub time: Timestamp,
    /// In order of `Loss::rank`.
    pub losses: Vec<Loss>,
    /// The kinds that bear on some row, and were not read in full.
    pub not_checked: Vec<Text>,
}

/// A node's drain, a pool's roll, or the outage of a zone or a pool.
#[derive(Debug)]
pub struct Loss {
    /// `Node/name`, `Roll/pool`, `Zone/name` or `Pool/name`.
    pub lost: Key,
    pub outcome: Outcome,
    pub summary: String,
    /// Those with a pod that is not sure to run again, in order of key.
    pub workloads: Vec<Key>,
    /// How many pods must move, and how many of them are not sure to run again.
    pub pods: usize,
    pub affected_pods: usize,
    /// For a drain: each cause that keeps it from being safe, with its workload.
    pub(super) causes: Vec<(Key, Cause)>,
    /// A pool's outage that stops only the workloads which are pinned to that pool, as their owners intend.
    pub is_by_design: bool,
    /// The what-if that tells the rest.
    pub proposal: Proposal,
}

impl Resilience {
    /// What can be acted on comes first.
    pub const KINDS: [&str; 4] = [NODE, ROLL, ZONE, POOL];

    pub fn count(&self, kind: &str, outcome: Outcome) -> usize {
        self.losses.iter().filter(|loss| loss.lost.kind == kind && loss.outcome == outcome).count()
    }

    /// The worst of all.
    pub fn outcome(&self) -> Outcome {
        self.losses.iter().map(|loss| loss.outcome).max().unwrap_or(Outcome::Uncertain)
    }

    /// The heading for the rows of one kind.
    pub fn title(kind: &str) -> &'static str {
        match kind {
            NODE => "Draining a node",
            ROLL => "Upgrading a pool",
            ZONE => "Losing a zone",
            _ => "Losing a pool",
        }
    }

    /// Such as "3 of 4 nodes can be drained safely now, and 1 of 2 pools upgraded. 0 of 1 zone can be lost."
    pub fn summary(&self) -> String {
        let share = |kind: &str, noun: &str| {
            let all = self.losses.iter().filter(|loss| loss.lost.kind == kind).count();
            (all > 0).then(|| format!("{} of {}", self.count(kind, Outcome::Safe), words::count(all, noun)))
        };
        let (Some(nodes), Some(rolls)) = (share(NODE, "node"), share(ROLL, "pool")) else {
            return "No node is known.".to_owned();
        };
        let lost = words::all([share(ZONE, "zone"), share(POOL, "pool")].into_iter().flatten());
        format!("{nodes} can be drained safely now, and {rolls} upgraded. {lost} can be lost.")
    }
}

impl Loss {
    /// Its place in the table: the worst first, and what is by design after all that is not safe.
    pub fn rank(&self) -> (u8, Reverse<Outcome>, usize, Text) {
        let group = if self.outcome == Outcome::Safe { 2 } else { self.is_by_design.into() };
        let kind = Resilience::KINDS.iter().position(|kind| self.lost.kind == *kind).unwrap_or_default();
        (group, Reverse(self.outcome), kind, self.lost.name.clone())
    }

    fn new(lost: Key, proposal: Proposal, forecast: &Forecast) -> Self {
        let what = match lost.kind.as_str() {
            NODE => lost.name.to_string(),
            ZONE => format!("zone {}", lost.name),
            _ => format!("pool {}", lost.name),
        };
        let affected = || forecast.pods.iter().filter(|pod| pod.outcome() != PodOutcome::Runs);
        let is_pinned = |cause: &Cause| matches!(cause, Cause::Unschedulable(Unschedulable::NodeAffinity(_)));
        Self {
            outcome: forecast.outcome,
            summary: forecast.summary(&proposal.action.unwrap_or(Action::Outage).describe(&what)),
            workloads: forecast.affected(),
            pods: forecast.pods.len(),
            affected_pods: affected().count(),
            is_by_design: lost.kind == POOL && affected().all(|pod| is_pinned(&pod.cause)),
            causes: if lost.kind == NODE { causes(forecast) } else { Vec::new() },
            lost,
            proposal,
        }
    }
}

fn causes(forecast: &Forecast) -> Vec<(Key, Cause)> {
    let groups = forecast.by_cause().into_iter().filter(|group| group.cause.outcome() != Outcome::Safe);
    groups.map(|it| (it.workloads.first().map(|key| (*key).clone()).unwrap_or_default(), it.cause.clone())).collect()
}

impl View {
    /// `None` for a past view.
    pub fn resilience(&self) -> Option<Resilience> {
        self.resilience_of(&Resilience::KINDS)
    }

    /// Only the rows of the nodes.
    pub fn drains(&self) -> Option<Resilience> {
        self.resilience_of(&[NODE])
    }

    fn resilience_of(&self, kinds: &[&str]) -> Option<Resilience> {
        let baseline = self.baseline()?;
        let (mut questions, mut losses, mut not_checked) = (
            self.resilience_questions().filter(|(lost, ..)| kinds.contains(&lost.kind.as_str())).peekable(),
            Vec::new(),
            Vec::new(),
        );
        while questions.peek().is_some() {
            baseline.after(&[], |simulator| {
                let mut met = self.nodes.none();
                while let Some((lost, proposal, step)) = questions.next_if(|(.., step)| {
                    let new = self.nodes.named(step.nodes()).minus(&met);
                    let pods: usize = self.nodes.names(&new).map(|node| simulator.cluster().pods_on(node).len()).sum();
                    met.is_empty() || pods == 0 || simulator.pods_met() + pods <= MAX_REMEMBERED_PODS
                }) {
                    met = met.or(&self.nodes.named(step.nodes()));
                    let forecast = simulator.forecast(&[step]);
                    losses.push(Loss::new(lost, proposal, &forecast));
                    for unknown in forecast.not_modelled {
                        if let Unknown::Kind(kind) = unknown
                            && !not_checked.contains(&kind)
                        {
                            not_checked.push(kind);
                        }
                    }
                }
            });
        }
        losses.sort_by_cached_key(Loss::rank);
        not_checked.sort();
        Some(Resilience { time: self.time, losses, not_checked })
    }

    /// Those about one pool come together, since they move the same pods.
    fn resilience_questions(&self) -> impl Iterator<Item = (Key, Proposal, Step)> {
        let nodes = &*self.nodes;
        let names = |set: &NodeSet| nodes.names(set).cloned().collect::<Vec<_>>();
        let outage = move |set: &NodeSet| Step::Outage { nodes: names(set), is_out_of_service: false };
        let of = |action| Proposal { action: Some(action), ..Proposal::default() };
        let mut keys = nodes.labels().iter().rev().filter(|(key, _)| label::current(key) == label::ZONE);
        let zones = keys.next().into_iter().flat_map(|(key, values)| values.keys().map(move |value| (key, value)));
        let zones = zones.map(move |(key, name)| {
            let proposal = Proposal { having: [(key.clone(), name.clone())].into(), ..of(Action::Outage) };
            (Key::new(ZONE, "", name), proposal, outage(&nodes.matching(&Requirement::equals(key, name))))
        });
        let pools = nodes.pools().values().filter(|pool| !pool.nodes.is_empty()).flat_map(move |pool| {
            let pools = vec![pool.name.clone()];
            // A managed pool adds each node's replacement first, and machines of one's own are upgraded in place.
            let surge = usize::from(nodes.members(&pool.nodes).any(|node| is_managed(node)));
            let roll =
                Proposal { pools: pools.clone(), surge: (surge > 0).then_some(Amount::Count(1)), ..of(Action::Roll) };
            [
                (Key::new(POOL, "", &pool.name), Proposal { pools, ..of(Action::Outage) }, outage(&pool.nodes)),
                (
                    Key::new(ROLL, "", &pool.name),
                    roll,
                    Step::Roll { nodes: names(&pool.nodes), surge, max_unavailable: 1 - surge },
                ),
            ]
            .into_iter()
            .chain(nodes.members(&pool.nodes).map(move |node| {
                let nodes = vec![node.name.clone()];
                (Key::node(&node.name), Proposal { nodes: nodes.clone(), ..of(Action::Drain) }, Step::Drain(nodes))
            }))
        });
        zones.chain(pools)
    }
}
