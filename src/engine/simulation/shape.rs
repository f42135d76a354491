//! A pod that needs a node, worked out once for all that are like it.

use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::cause::Hindrance;
use super::ledger::{Footprint, Ledger};
use super::places::{Place, PlaceStatus};
use super::spread::{Domains, SpreadRule};
use super::tallies::Counted;
use crate::engine::model::{Pod, Shared, Spread, Taint, Text, label};
use crate::engine::placement::filters::{inter_pod_affinity, volume_binding, volume_restrictions};
use crate::engine::placement::{Candidate, ClusterState, NodeSet, Profile, Rule, VolumeReach, checks};

/// The nodes that its selectors and tolerations allow.
pub struct Allowed {
    pub eligible: NodeSet,
    /// Without passing taints and cordons.
    pub reach: NodeSet,
    tolerates_cordon: bool,
    /// It asks for nodes by name, so no copy of one will do.
    names_nodes: bool,
}

pub enum Wish {
    /// No pod of this tally is near.
    Apart(usize),
    /// A pod of each tally is near; `true` if it may start such a group by itself.
    Together(Vec<usize>, bool),
    Spread(SpreadRule),
}

pub struct Shape {
    pub footprint: Rc<Footprint>,
    pub profile: Profile,
    pub allowed: Rc<Allowed>,
    /// Where its volumes are or could be, and whether that is by the node's name.
    pub ties: Vec<(Hindrance, Rc<NodeSet>, bool)>,
    pub wishes: Vec<Wish>,
}

impl Shape {
    pub fn selects(&self, place: &Place) -> bool {
        let allowed = &self.allowed;
        match place.status {
            PlaceStatus::Open => allowed.eligible.contains(place.slot),
            PlaceStatus::Renewed => allowed.reach.contains(place.slot) && !(place.is_copy && allowed.names_nodes),
            PlaceStatus::Cordoned => allowed.tolerates_cordon && allowed.eligible.contains(place.slot),
            PlaceStatus::Silent | PlaceStatus::Gone => false,
        }
    }

    /// Whether it is eligible there, whatever the other pods do.
    pub fn may_use(&self, place: &Place) -> bool {
        self.selects(place) && self.broken_tie(place).is_none()
    }

    /// Whether its volumes are where no node answers. It saves trying each node, for thousands of such pods.
    pub fn is_cut_off(&self, ledger: &Ledger) -> bool {
        self.ties.iter().any(|(_, nodes, _)| ledger.are_silent(nodes))
    }

    pub fn broken_tie(&self, place: &Place) -> Option<&Hindrance> {
        let broken =
            self.ties.iter().find(|(_, nodes, by_name)| !nodes.contains(place.slot) || *by_name && place.is_copy);
        broken.map(|(obstacle, ..)| obstacle)
    }
}

#[derive(Default)]
pub struct ShapeMaker {
    allowed: FxHashMap<Shared<Profile>, Rc<Allowed>>,
    volumes: FxHashMap<VolumeReach, (Rc<NodeSet>, bool)>,
    domains: FxHashMap<(Shared<Profile>, Vec<Spread>, usize), Rc<Domains>>,
}

impl ShapeMaker {
    /// The shape of a pod that stands in for `old`.
    pub fn make(
        &mut self,
        (state, ledger): (&ClusterState, &mut Ledger),
        old: &Arc<Pod>,
        profile: Profile,
        footprint: Rc<Footprint>,
    ) -> Shape {
        let nodes = state.nodes;
        let without_volumes: Shared<Profile> = Profile { volumes: Vec::new(), ..profile.clone() }.into();
        let allowed = self.allowed.entry(without_volumes.clone()).or_insert_with(|| {
            Rc::new(Allowed {
                eligible: without_volumes.eligible(nodes),
                reach: without_volumes.reach(nodes),
                tolerates_cordon: !profile.is_blocked_by(&Taint::cordon()),
                names_nodes: names_nodes(state, &without_volumes),
            })
        });
        let mut shape = Shape { allowed: allowed.clone(), footprint, profile, ties: Vec::new(), wishes: Vec::new() };
        let ports = shape.footprint.template.needs.ports.iter();
        shape.wishes =
            ports.map(|port| Wish::Apart(ledger.tally(Counted::Holding(port.clone()), &"".into()))).collect();
        // A pod that names its node meets only the kubelet's checks.
        if shape.profile.own.node_name.is_none() {
            shape.ties = self.ties(state, old, &shape);
            shape.wishes.extend(affinities(state, ledger, &shape.footprint));
            shape.wishes.extend(self.spreads(state, ledger, &without_volumes, &shape.footprint));
        }
        shape
    }

    fn ties(&mut self, state: &ClusterState, old: &Arc<Pod>, shape: &Shape) -> Vec<(Hindrance, Rc<NodeSet>, bool)> {
        let mut bound = |reach: &VolumeReach| {
            let unnamed = VolumeReach { claim: Text::default(), volume: Text::default(), ..reach.clone() };
            let (nodes, by_name) = self.volumes.entry(unnamed).or_insert_with(|| {
                let profile = Profile { volumes: vec![reach.clone()], ..Profile::default() };
                let own = checks(&profile, state.nodes).into_iter().find(|check| matches!(check.rule, Rule::Volume(_)));
                (own.map_or_else(|| state.nodes.all(), |check| check.passing).into(), names_nodes(state, &profile))
            });
            (Hindrance::Volume { claim: reach.claim.clone(), volume: reach.volume.clone() }, nodes.clone(), *by_name)
        };
        let mut ties: Vec<_> = shape.profile.volumes.iter().map(&mut bound).collect();
        let Footprint { namespace, template, .. } = &*shape.footprint;
        if template.needs.uses_storage() {
            let (labels, needs, leave_out) = (&*template.labels, &*template.needs, std::slice::from_ref(old));
            let candidate = Candidate { namespace, labels, profile: &shape.profile, needs, leave_out };
            let others = [volume_restrictions::checks, volume_binding::checks].map(|filter| filter(state, &candidate));
            let tie = |rule: Rule, nodes: NodeSet| (Hindrance::Storage(rule.to_string().into()), nodes.into(), false);
            ties.extend(others.into_iter().flatten().map(|check| tie(check.rule, check.passing)));
        }
        ties
    }

    fn spreads(
        &mut self,
        state: &ClusterState,
        ledger: &mut Ledger,
        profile: &Shared<Profile>,
        pod: &Footprint,
    ) -> Vec<Wish> {
        let all = &pod.template.needs.spread;
        let of_nodes: Vec<Spread> =
            all.iter().map(|spread| Spread { label_selector: None, ..spread.clone() }).collect();
        let rule = |(position, spread): (usize, &Spread)| {
            let domains = self.domains.entry((profile.clone(), of_nodes.clone(), position)).or_insert_with(|| {
                let topology = ledger.tallies.topology(&spread.topology_key);
                Domains::new((state.nodes, &ledger.places), profile, (all, spread), topology).into()
            });
            let selector = spread.label_selector.as_ref();
            let siblings = selector.filter(|selector| !selector.is_empty()).cloned();
            Wish::Spread(SpreadRule {
                domains: domains.clone(),
                siblings: siblings.map(|by| ledger.tally(Counted::Siblings(pod.namespace.clone(), by), &"".into())),
                max_skew: spread.max_skew,
                min_domains: spread.min_domains.and_then(|least| least.try_into().ok()).unwrap_or(1),
                counts_itself: selector.is_some_and(|selector| selector.matches(&pod.template.labels)),
            })
        };
        all.iter().enumerate().map(rule).collect()
    }
}

fn affinities(state: &ClusterState, ledger: &mut Ledger, pod: &Footprint) -> Vec<Wish> {
    let (home, needs) = (&pod.namespace, &pod.template.needs);
    let mut tally = |terms: &[_], key| ledger.tally(Counted::Selected(home.clone(), terms.to_vec()), key);
    let apart = needs.anti_affinity.iter().map(|term| tally(std::slice::from_ref(term), &term.topology_key));
    let mut wishes: Vec<Wish> = apart.map(Wish::Apart).collect();
    if !needs.affinity.is_empty() {
        let near = needs.affinity.iter().map(|term| tally(&needs.affinity, &term.topology_key)).collect();
        let may_start = needs
            .affinity
            .iter()
            .all(|term| inter_pod_affinity::selects(state, term, home, home, &pod.template.labels));
        wishes.push(Wish::Together(near, may_start));
    }
    wishes
}

/// Whether it picks nodes by their names, be that through a label of a storage driver's own.
fn names_nodes(state: &ClusterState, profile: &Profile) -> bool {
    let terms = profile.own.affinity.iter().chain(profile.volumes.iter().flat_map(|volume| &volume.affinity)).flatten();
    let mut wanted = profile.requirements().chain(terms.clone().flat_map(|term| term.match_expressions.clone()));
    profile.own.node_name.is_some()
        || terms.clone().any(|term| !term.match_fields.is_empty())
        || wanted.any(|wanted| {
            let is_name =
                wanted.key == label::HOSTNAME || wanted.values.iter().any(|it| state.nodes.slot(it).is_some());
            is_name && !wanted.values.is_empty() && !wanted.accepts(None)
        })
}
