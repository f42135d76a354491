//! A pod that needs a node, with what the filters need of it worked out once for all the pods that are like it.

use std::cell::OnceCell;
use std::rc::Rc;

use fixedbitset::FixedBitSet;
use rustc_hash::FxHashMap;

use super::cache::{Cache, PodInfo};
use super::counters::Counted;
use super::nodes::{NodeInfo, NodeState};
use super::spread::{Domains, SpreadRule};
use crate::engine::model::{Shared, Spread, Taint, Text, label};
use crate::engine::placement::filters::{inter_pod_affinity, volume_binding};
use crate::engine::placement::{
    Candidate, ClusterState, NodeSet, Profile, Rule, Unschedulable, VolumeReach, checks, kubectl_labels,
};

/// The nodes that a pod's selectors and tolerations allow.
pub struct Eligible {
    pub now: NodeSet,
    /// If no node were cordoned, or had a temporary taint.
    pub when_healthy: NodeSet,
    /// By slot, the label without which a new node in that one's place would not match.
    pub(super) lost_labels: FxHashMap<usize, Text>,
    pub tolerates_cordon: bool,
    /// The pod asks for nodes by name, so no new node will do.
    names_nodes: bool,
    /// `now` and `when_healthy` by rank, once a pod has found no node at the first try.
    ranks: OnceCell<[FixedBitSet; 2]>,
}

/// A rule about other pods: a host port, pod affinity or anti-affinity, or a topology spread.
pub enum Constraint {
    /// The domain has no pod of this counter.
    Apart(usize),
    /// The domain has a pod of each counter.
    Colocated {
        counters: Vec<usize>,
        selects_itself: bool,
    },
    Spread(SpreadRule),
}

/// Where one of the pod's volumes can be used.
pub struct VolumeNodes {
    reason: Unschedulable,
    /// Of the cluster's own.
    out_of_reach: Rc<FixedBitSet>,
    is_by_name: bool,
}

pub struct QueuedPod {
    pub info: Rc<PodInfo>,
    pub profile: Profile,
    pub eligible: Rc<Eligible>,
    pub volumes: Vec<VolumeNodes>,
    pub constraints: Vec<Constraint>,
}

impl QueuedPod {
    pub(super) fn selects(&self, node: &NodeInfo) -> bool {
        let eligible = &self.eligible;
        match node.state {
            NodeState::AsIs => eligible.now.contains(node.slot),
            NodeState::Rebooted => eligible.when_healthy.contains(node.slot),
            NodeState::New => {
                eligible.when_healthy.contains(node.slot)
                    && !eligible.names_nodes
                    && !eligible.lost_labels.contains_key(&node.slot)
            }
            NodeState::Cordoned => eligible.tolerates_cordon && eligible.now.contains(node.slot),
            NodeState::Down | NodeState::Gone => false,
        }
    }

    /// Whether the node is eligible, whatever the other pods do.
    pub fn may_use(&self, node: &NodeInfo) -> bool {
        self.selects(node) && self.unmet_volume(node).is_none()
    }

    /// Every node that it `selects`, and a few more.
    pub(super) fn selected_nodes(&self, Cache { state, nodes, .. }: &Cache) -> FixedBitSet {
        let [now, when_healthy] = self
            .eligible
            .ranks
            .get_or_init(|| [&self.eligible.now, &self.eligible.when_healthy].map(|set| state.nodes.ranks(set)));
        let mut set = nodes.in_state(NodeState::Rebooted).clone();
        set.union_with(nodes.in_state(NodeState::New));
        set.intersect_with(when_healthy);
        set.union_with(now);
        set.grow(nodes.all().len());
        set.insert_range(state.nodes.nodes().len()..nodes.all().len());
        let closed = [NodeState::Down, NodeState::Gone].into_iter();
        let closed = closed.chain((!self.eligible.tolerates_cordon).then_some(NodeState::Cordoned));
        closed.for_each(|state| set.difference_with(nodes.in_state(state)));
        set
    }

    /// Every node that it `may_use`, and a few more.
    pub fn usable_nodes(&self, cache: &Cache) -> FixedBitSet {
        self.within_reach_of_volumes(self.selected_nodes(cache))
    }

    pub fn within_reach_of_volumes(&self, mut set: FixedBitSet) -> FixedBitSet {
        self.volumes.iter().for_each(|volume| set.difference_with(&volume.out_of_reach));
        set
    }

    pub(super) fn unmet_volume(&self, node: &NodeInfo) -> Option<&Unschedulable> {
        let is_unmet = |it: &&VolumeNodes| {
            it.out_of_reach.contains(node.original) || it.is_by_name && node.state == NodeState::New
        };
        self.volumes.iter().find(is_unmet).map(|volume| &volume.reason)
    }
}

/// Makes `QueuedPod`s, and shares between them what they have in common.
#[derive(Default)]
pub struct QueuedPods {
    eligible: FxHashMap<Shared<Profile>, Rc<Eligible>>,
    volumes: FxHashMap<VolumeReach, (Rc<FixedBitSet>, bool)>,
    domains: FxHashMap<(Shared<Profile>, Vec<Spread>, usize), Rc<Domains>>,
}

impl QueuedPods {
    pub fn make(&mut self, cache: &mut Cache, profile: Profile, info: Rc<PodInfo>) -> QueuedPod {
        let state = cache.state;
        let without_volumes: Shared<Profile> = Profile { volumes: Vec::new(), ..profile.clone() }.into();
        let eligible = self.eligible.get(&without_volumes).cloned().unwrap_or_else(|| {
            let eligible = Rc::new(Self::work_out_eligible(state, &without_volumes));
            self.eligible.insert(without_volumes.clone(), eligible.clone());
            eligible
        });
        let ports = info.template.needs.ports.iter();
        let ports = ports.map(|port| Constraint::Apart(cache.counter(Counted::UsingPort(port.clone()), &"".into())));
        let mut pod = QueuedPod { constraints: ports.collect(), eligible, info, profile, volumes: Vec::new() };
        // A pod that names its node meets only the kubelet's checks.
        if pod.profile.own.node_name.is_none() {
            cache.counters.count_repelling(&cache.nodes, &pod.info.namespace, &pod.info.template.labels);
            pod.volumes = self.volume_nodes(state, &pod);
            pod.constraints.extend(affinities(cache, &pod.info));
            pod.constraints.extend(self.spreads(cache, &without_volumes, &pod.info));
        }
        pod
    }

    fn work_out_eligible(state: &ClusterState, profile: &Profile) -> Eligible {
        let index = state.nodes;
        let when_healthy = profile.reach(index);
        let mut lost_labels = FxHashMap::default();
        for key in profile.requirements().map(|wanted| wanted.key) {
            let slots = index.labelled_with_kubectl(&key).iter().filter(|slot| when_healthy.contains(**slot));
            for (slot, node) in slots.filter_map(|slot| Some((*slot, index.at(*slot)?))) {
                let mut labels = node.labels.clone();
                kubectl_labels(node).for_each(|key| _ = labels.remove(key));
                let still_matches =
                    profile.own.selects(&node.name, &labels) && profile.anded().all(|(it, _)| it.matches(&labels));
                lost_labels.extend((!still_matches).then(|| (slot, key.clone())));
            }
        }
        Eligible {
            // A DaemonSet makes pods for more nodes than the scheduler accepts, where admission adds a selector.
            now: profile.eligible(index).and(&profile.selected(index)),
            when_healthy,
            lost_labels,
            tolerates_cordon: !profile.is_blocked_by(&Taint::cordon()),
            names_nodes: names_nodes(state, profile),
            ranks: OnceCell::new(),
        }
    }

    fn volume_nodes(&mut self, state: &ClusterState, pod: &QueuedPod) -> Vec<VolumeNodes> {
        let outside = |set: &NodeSet| Rc::new(state.nodes.ranks(&state.nodes.outside(set)));
        let mut bound = |reach: &VolumeReach| {
            let unnamed = VolumeReach { claim: Text::default(), volume: Text::default(), ..reach.clone() };
            let (out_of_reach, is_by_name) = self.volumes.entry(unnamed).or_insert_with(|| {
                let profile = Profile { volumes: vec![reach.clone()], ..Profile::default() };
                let own = checks(&profile, state.nodes).into_iter().find(|check| matches!(check.rule, Rule::Volume(_)));
                (own.map(|check| outside(&check.passing)).unwrap_or_default(), names_nodes(state, &profile))
            });
            let reason = Unschedulable::Volume(reach.clone().into());
            VolumeNodes { reason, out_of_reach: out_of_reach.clone(), is_by_name: *is_by_name }
        };
        let mut volumes: Vec<_> = pod.profile.volumes.iter().map(&mut bound).collect();
        let PodInfo { namespace, template, .. } = &*pod.info;
        if template.needs.uses_storage() {
            let (labels, needs) = (&*template.labels, &*template.needs);
            let candidate = Candidate { namespace, labels, profile: &pod.profile, needs, leave_out: &[] };
            volumes.extend(volume_binding::checks(state, &candidate).into_iter().map(|check| VolumeNodes {
                reason: check.rule.reason(),
                out_of_reach: outside(&check.passing),
                is_by_name: false,
            }));
        }
        volumes
    }

    fn spreads(&mut self, cache: &mut Cache, profile: &Shared<Profile>, pod: &PodInfo) -> Vec<Constraint> {
        let all = &pod.template.needs.spread;
        let of_nodes: Vec<Spread> =
            all.iter().map(|spread| Spread { label_selector: None, ..spread.clone() }).collect();
        let rule = |(position, spread): (usize, &Spread)| {
            let domains = self
                .domains
                .entry((profile.clone(), of_nodes.clone(), position))
                .or_insert_with(|| Domains::new(cache.state.nodes, profile, all, spread).into());
            let selector = spread.label_selector.as_ref();
            let siblings = selector.filter(|selector| !selector.is_empty()).cloned();
            Constraint::Spread(SpreadRule {
                domains: domains.clone(),
                siblings: siblings.map(|by| cache.counter(Counted::Spreading(pod.namespace.clone(), by), &"".into())),
                max_skew: spread.max_skew,
                min_domains: spread.min_domains.and_then(|least| least.try_into().ok()).unwrap_or(1),
                counts_itself: selector.is_some_and(|selector| selector.matches(&pod.template.labels)),
            })
        };
        all.iter().enumerate().map(rule).collect()
    }
}

fn affinities(cache: &mut Cache, pod: &PodInfo) -> Vec<Constraint> {
    let (state, home, needs) = (cache.state, &pod.namespace, &pod.template.needs);
    let mut counter = |terms: &[_], key| cache.counter(Counted::Selected(home.clone(), terms.to_vec()), key);
    let apart = needs.anti_affinity.iter().map(|term| counter(std::slice::from_ref(term), &term.topology_key));
    let mut constraints: Vec<Constraint> = apart.map(Constraint::Apart).collect();
    if !needs.affinity.is_empty() {
        let counters = needs.affinity.iter().map(|term| counter(&needs.affinity, &term.topology_key)).collect();
        let selects = |term| inter_pod_affinity::selects(state, term, home, home, &pod.template.labels);
        constraints.push(Constraint::Colocated { counters, selects_itself: needs.affinity.iter().all(selects) });
    }
    constraints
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
