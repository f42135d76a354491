//! What losing each node, zone and pool would do.

use std::cmp::Reverse;

use jiff::Timestamp;

use crate::engine::analysis::View;
use crate::engine::model::{Key, Kind, Requirement, Text, label, words};
use crate::engine::placement::scenario::Action;
use crate::engine::placement::{ClusterState, Owners, Scenario};
use crate::engine::simulation::{Fate, Outcome, Plan, Simulator};

/// A simulator keeps what it works out about the pods that it meets. After this many nodes' worth, a new one starts.
const MOST_REMEMBERED: usize = 400;

#[derive(Debug)]
pub struct Resilience {
    /// That of the view which it was worked out from.
    pub time: Timestamp,
    /// The worst first; within an outcome zones, then pools, then nodes.
    pub losses: Vec<Loss>,
    pub not_checked: Vec<Text>,
}

/// A node's drain, or the outage of a zone or a pool.
#[derive(Debug)]
pub struct Loss {
    /// `Node/name`, `Zone/name` or `Pool/name`.
    pub lost: Key,
    pub outcome: Outcome,
    pub sentence: String,
    /// Those with a pod that would not simply move, in order of key.
    pub workloads: Vec<Key>,
    /// How many pods must go, and how many of them would not simply move.
    pub pods: usize,
    pub troubled_pods: usize,
    /// For a zone, the label that names it.
    zone_label: Option<Text>,
}

impl Resilience {
    pub const KINDS: [&str; 3] = ["Zone", "Pool", "Node"];

    pub fn count(&self, kind: &str, outcome: Outcome) -> usize {
        self.losses.iter().filter(|loss| loss.lost.kind == kind && loss.outcome == outcome).count()
    }

    /// The worst of all.
    pub fn outcome(&self) -> Outcome {
        self.losses.first().map_or(Outcome::Uncertain, |loss| loss.outcome)
    }

    /// Such as "3 of 4 nodes can be drained safely now, and 0 of 1 zone and 1 of 2 pools can be lost."
    pub fn sentence(&self) -> String {
        let share = |kind: &str| {
            let all = self.losses.iter().filter(|loss| loss.lost.kind == kind).count();
            (all > 0)
                .then(|| format!("{} of {}", self.count(kind, Outcome::Safe), words::count(all, &kind.to_lowercase())))
        };
        match Self::KINDS.map(share) {
            [zones, pools, Some(nodes)] => {
                let others = words::all([zones, pools].into_iter().flatten());
                format!("{nodes} can be drained safely now, and {others} can be lost.")
            }
            _ => "No node is known.".to_owned(),
        }
    }
}

impl Loss {
    /// The what-if that tells the rest.
    pub fn scenario(&self) -> Scenario {
        let (name, outage) = (self.lost.name.clone(), Scenario { action: Some(Action::Outage), ..Scenario::default() });
        match &self.zone_label {
            Some(key) => Scenario { having: [(key.clone(), name)].into(), ..outage },
            None if self.lost.is(Kind::Node) => Scenario { nodes: vec![name], action: Some(Action::Drain), ..outage },
            None => Scenario { pools: vec![name], ..outage },
        }
    }

    /// Its place in the table.
    pub fn rank(&self) -> (Reverse<Outcome>, Reverse<Text>, Text) {
        (Reverse(self.outcome), Reverse(self.lost.kind.clone()), self.lost.name.clone())
    }
}

impl View {
    /// `None` for a past view.
    pub fn resilience(&self) -> Option<Resilience> {
        let (cluster, nodes) = (self.cluster.as_ref()?, &*self.nodes);
        let (state, owners) = (ClusterState::new(cluster, nodes), Owners { cluster, settings: &self.settings });
        let waiting = self.waiting_pods(cluster);
        let fresh = || (Simulator::new(&state, owners, &waiting, None), 0);
        let (mut simulator, mut nodes_met) = fresh();
        let [zone, pool, node] = Resilience::KINDS;
        let mut keys = nodes.labels().iter().rev().filter(|(key, _)| label::current(key) == label::ZONE);
        let zones = keys.next().into_iter().flat_map(|(key, values)| values.keys().map(move |value| (key, value)));
        let zones = zones.map(|(key, name)| (zone, name, nodes.matching(&Requirement::equals(key, name)), Some(key)));
        let pools = nodes.pools().values().filter(|it| !it.nodes.is_empty());
        let pools = pools.map(|it| (pool, &it.name, it.nodes.clone(), None));
        let each = nodes.iter().map(|(slot, it)| (node, &it.name, nodes.set([slot]), None));
        let mut losses = Vec::new();
        for (kind, name, set, zone_label) in zones.chain(pools).chain(each) {
            let action = if kind == node { Action::Drain } else { Action::Outage };
            if nodes_met > MOST_REMEMBERED {
                (simulator, nodes_met) = fresh();
            }
            nodes_met += set.len();
            let forecast = simulator.forecast(&Plan::of(action, &set), None);
            let what = if kind == node { name.to_string() } else { format!("{} {name}", kind.to_lowercase()) };
            losses.push(Loss {
                lost: Key::new(kind, "", name),
                outcome: forecast.outcome,
                sentence: forecast.sentence(&action.deed(&what)),
                workloads: forecast.troubled(),
                pods: forecast.pods.len(),
                troubled_pods: forecast.pods.iter().filter(|pod| pod.fate() != Fate::Moves).count(),
                zone_label: zone_label.cloned(),
            });
        }
        losses.sort_by_cached_key(Loss::rank);
        Some(Resilience { time: self.time, losses, not_checked: self.not_checked() })
    }
}
