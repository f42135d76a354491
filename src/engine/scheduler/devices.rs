//! The ResourceClaims of a simulation: allocated when their first pod is assumed, and deallocated when the last has gone.

use std::cell::{OnceCell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::cache::PodInfo;
use super::nodes::NodeList;
use crate::engine::model::{Key, Kind, Node, Pod, ResourceClaim, Text};
use crate::engine::placement::ClusterState;
use crate::engine::placement::devices::{
    ClaimSource, DeviceInventory, DeviceUsage, NodeCopy, NodeDevices, PodClaims, Reason, Shortfall, UnallocatedClaim,
    allocate, may_meet_error,
};

/// Begins the name of a claim that the simulation has made, as no real name can.
const SIMULATED: char = '#';

#[derive(Clone)]
struct ClaimState {
    claim: Arc<ResourceClaim>,
    /// How many pods it is reserved for.
    users: usize,
    allocated_on: NodeCopy,
}

/// A `PodInfo` by its address, and a node.
type Replicas = (*const PodInfo, usize);

enum Entry {
    Claim { key: Key, node: usize, before: ClaimState },
    Assumed(Replicas),
    Forgotten(Replicas, Vec<Key>),
}

#[derive(Clone, Copy, PartialEq)]
enum Verdict {
    Fits,
    NoFit,
    /// The scheduler gives up on the pod.
    Error,
}

/// What is known of one set of unallocated claims, for all the pods that have it.
struct Shape {
    /// By node, the verdict and the time at which it was reached.
    verdicts: RefCell<Vec<Option<(Verdict, u64)>>>,
    /// The cluster's nodes on which the scheduler could meet an error.
    risky: Vec<usize>,
}

pub struct Devices<'a> {
    state: &'a ClusterState<'a>,
    /// Read when the first pod with a claim needs them.
    inventory: OnceCell<Arc<DeviceInventory>>,
    usage: OnceCell<Arc<DeviceUsage>>,
    /// The claims that are not as the cluster has them.
    changed: FxHashMap<Key, ClaimState>,
    /// The claims of each assumed pod.
    assumed: FxHashMap<Replicas, Vec<Vec<Key>>>,
    log: Vec<Entry>,
    shapes: RefCell<FxHashMap<Vec<UnallocatedClaim>, Rc<Shape>>>,
    /// Grows with every change. The next two hold the time of the last change to local and to shared devices.
    pub(super) time: u64,
    node_changed_at: FxHashMap<usize, u64>,
    shared_changed_at: u64,
    /// By pod, the cluster's claims that are reserved for it alone.
    by_pod: OnceCell<FxHashMap<Key, Vec<Key>>>,
    /// The pod that was last assumed got devices in a way that is not modelled.
    pub is_last_in_doubt: bool,
}

impl<'a> Devices<'a> {
    pub(super) fn new(state: &'a ClusterState<'a>) -> Self {
        let (inventory, usage, changed, assumed, log, shapes, node_changed_at, by_pod) = Default::default();
        let (time, shared_changed_at, is_last_in_doubt) = Default::default();
        Self {
            state,
            inventory,
            usage,
            changed,
            assumed,
            log,
            shapes,
            time,
            node_changed_at,
            shared_changed_at,
            by_pod,
            is_last_in_doubt,
        }
    }

    fn inventory(&self) -> &Arc<DeviceInventory> {
        self.inventory.get_or_init(|| self.state.device_inventory())
    }

    fn usage(&self) -> &DeviceUsage {
        self.usage.get_or_init(|| self.state.device_usage())
    }

    fn node(&self, nodes: &NodeList, node: usize) -> (&'a Node, NodeCopy) {
        let info = nodes.all()[node];
        (&self.state.nodes.nodes()[info.original], info.is_copy.then_some(node))
    }

    fn on_node(&self, nodes: &NodeList, node: usize) -> NodeDevices<'_> {
        let (original, copy) = self.node(nodes, node);
        self.inventory().on_node_or_copy(original, copy, self.usage())
    }

    fn claim(&self, key: &Key) -> Option<ClaimState> {
        self.changed.get(key).cloned().or_else(|| {
            let claim = self.state.cluster.find::<ResourceClaim>(&key.namespace, &key.name)?.clone();
            // A file written by hand may leave `reservedFor` out.
            let uses = |pod: &&Arc<Pod>| {
                pod.node.is_some() && pod.template.needs.devices.iter().any(|it| it.claim() == Some(&key.name))
            };
            let users = match claim.reserved_for.len() {
                0 if claim.allocated => self.state.cluster.pods(Some(&key.namespace)).filter(uses).count(),
                reserved => reserved,
            };
            Some(ClaimState { claim, users, allocated_on: None })
        })
    }

    /// The named claim, unless it was generated for a pod that still has it: a pod like that one gets a claim of its own.
    fn joinable(&self, key: &Key) -> Option<ClaimState> {
        self.claim(key).filter(|state| state.claim.pod.is_none() || state.users == 0)
    }

    fn claims_of(&self, pod: &PodInfo) -> PodClaims {
        PodClaims::with_claims(self.state.cluster, &pod.namespace, &pod.template.needs, |key| {
            let own =
                || Some(ResourceClaim { spec: self.claim(key)?.claim.spec.clone(), ..ResourceClaim::default() }.into());
            self.joinable(key).map(|state| state.claim).or_else(own)
        })
    }

    /// What the pod asks of a node's devices at this moment; `None` if nothing.
    pub(super) fn test(&'a self, nodes: &'a NodeList, pod: &PodInfo) -> Option<DeviceTest<'a>> {
        let claims = pod.uses_devices.then(|| self.claims_of(pod)).filter(|claims| !claims.is_empty())?;
        let nameless: Vec<UnallocatedClaim> = claims.unallocated.iter().map(UnallocatedClaim::without_name).collect();
        let shape = self
            .shapes
            .borrow_mut()
            .entry(nameless)
            .or_insert_with_key(|claims| {
                let is_risky = |node: &usize| may_meet_error(claims, &self.on_node(nodes, *node));
                Rc::new(Shape {
                    verdicts: RefCell::default(),
                    risky: (0..self.state.nodes.nodes().len()).filter(is_risky).collect(),
                })
            })
            .clone();
        let key = |name: &Text| Key::of(Kind::ResourceClaim, &pod.namespace, name);
        let mut named = pod.template.needs.devices.iter().filter_map(|need| self.claim(&key(need.claim()?)));
        Some(DeviceTest {
            is_per_node: shape.risky.is_empty()
                && !self.inventory().has_shared_pools()
                && named.all(|it| it.claim.pod.is_some()),
            allocated: claims
                .allocated
                .iter()
                .filter_map(|(name, _)| Some((name.clone(), self.claim(&key(name))?)))
                .collect(),
            devices: self,
            nodes,
            claims,
            shape,
            failing_node: None,
        })
    }

    pub(super) fn assume(&mut self, nodes: &NodeList, pod: &PodInfo, node: usize) {
        let (claims, (original, copy)) = (self.claims_of(pod), self.node(nodes, node));
        let key = |name: &str| Key::of(Kind::ResourceClaim, &pod.namespace, name);
        let joined = claims.allocated.iter().filter_map(|(name, _)| Some((key(name), self.claim(&key(name))?)));
        let mut reserved: Vec<(Key, ClaimState)> = joined.collect();
        let reached = self.on_node(nodes, node);
        let allocation = allocate(&claims.unallocated, &reached);
        let is_in_doubt = claims.unread.is_none()
            && match &allocation {
                Ok(allocation) => allocation.version_caveat().is_some(),
                Err(shortfall) => matches!(shortfall.reason, Reason::NotModelled(_)),
            };
        for (position, claim) in claims.unallocated.iter().enumerate() {
            let Ok(allocation) = &allocation else { break };
            if !claim.is_needed_on(original) && !allocation.serves(position) {
                continue;
            }
            let named = claim.source.claim().and_then(|name| Some((key(name), self.joinable(&key(name))?.claim)));
            let (key, unallocated) = named.unwrap_or_else(|| {
                let own = ResourceClaim { spec: claim.spec.clone(), ..ResourceClaim::default() };
                (key(&format!("{SIMULATED}{}-{position}", self.log.len())), own.into())
            });
            let claim = allocation.claim(position, ResourceClaim::clone(&unallocated)).into();
            reserved.push((key, ClaimState { claim, users: 0, allocated_on: copy }));
        }
        self.is_last_in_doubt = is_in_doubt;
        let replicas = (std::ptr::from_ref(pod), node);
        self.assumed.entry(replicas).or_default().push(reserved.iter().map(|(key, _)| key.clone()).collect());
        self.log.push(Entry::Assumed(replicas));
        for (key, state) in reserved {
            self.change(key, node, ClaimState { users: state.users + 1, ..state });
        }
    }

    /// Pods of one spec on one node are interchangeable, so any of them may be the one that goes.
    pub(super) fn forget(&mut self, nodes: &NodeList, pod: &PodInfo, node: usize) {
        let replicas = (std::ptr::from_ref(pod), node);
        let assumed = self.assumed.get_mut(&replicas).and_then(Vec::pop);
        self.log.extend(assumed.clone().map(|keys| Entry::Forgotten(replicas, keys)));
        for key in assumed.unwrap_or_else(|| self.claims_in_cluster(pod, self.node(nodes, node).0)) {
            let Some(state) = self.claim(&key) else { continue };
            let ResourceClaim { spec, pod, .. } = &*state.claim;
            let claim = match state.users {
                0 | 1 => ResourceClaim { spec: spec.clone(), pod: pod.clone(), ..ResourceClaim::default() }.into(),
                _ => state.claim.clone(),
            };
            self.change(key, node, ClaimState { claim, users: state.users.saturating_sub(1), ..state });
        }
    }

    /// The claims of one of the cluster's own pods: those that it names, and the one for its extended resources.
    fn claims_in_cluster(&self, pod: &PodInfo, node: &Node) -> Vec<Key> {
        let (cluster, needs) = (self.state.cluster, &pod.template.needs);
        let by_pod = self.by_pod.get_or_init(|| {
            let mut by_pod: FxHashMap<Key, Vec<Key>> = FxHashMap::default();
            for (key, claim) in
                cluster.all::<ResourceClaim>(None).filter(|(_, it)| it.allocated && it.reserved_for.len() < 2)
            {
                let owner = || Some(Key::of(Kind::Pod, &key.namespace, claim.pod.as_ref()?));
                let holder = claim.reserved_for.first().cloned().or_else(owner);
                holder.into_iter().for_each(|holder| by_pod.entry(holder).or_default().push(key.clone()));
            }
            by_pod
        });
        let is_alike = |live: &&Arc<Pod>| {
            let (own, theirs) = (&pod.template, &live.template);
            live.key.namespace == pod.namespace
                && own.labels == theirs.labels
                && needs.devices == theirs.needs.devices
                && (own.needs == theirs.needs || !live.is_admitted())
        };
        let alike = cluster.pods_on(&node.name).iter().filter(is_alike).filter_map(|live| by_pod.get(&live.key));
        let is_untouched = |key: &Key| self.changed.get(key).is_none_or(|state| state.claim.allocated);
        let own = alike.into_iter().find(|keys| keys.iter().all(is_untouched)).into_iter().flatten().cloned();
        let named =
            needs.devices.iter().filter_map(|need| Some(Key::of(Kind::ResourceClaim, &pod.namespace, need.claim()?)));
        let mut keys: Vec<Key> = named.chain(own).collect();
        keys.sort();
        keys.dedup();
        keys
    }

    fn change(&mut self, key: Key, node: usize, state: ClaimState) {
        let before = self.set(&key, node, state);
        self.log.push(Entry::Claim { key, node, before });
    }

    /// Returns the state that the claim had.
    fn set(&mut self, key: &Key, node: usize, state: ClaimState) -> ClaimState {
        let before =
            self.claim(key).unwrap_or_else(|| ClaimState { claim: Arc::default(), users: 0, allocated_on: None });
        self.touch(node);
        if !Arc::ptr_eq(&before.claim, &state.claim) {
            let inventory = self.inventory().clone();
            let mut usage = self.usage.take().unwrap_or_else(|| self.state.device_usage());
            let edited = Arc::make_mut(&mut usage);
            edited.remove(key, &before.claim, |id| before.allocated_on.filter(|_| inventory.is_local(id)));
            edited.add(key, &state.claim, |id| state.allocated_on.filter(|_| inventory.is_local(id)));
            self.usage = usage.into();
            if !before.claim.devices.iter().chain(&state.claim.devices).all(|it| inventory.is_local(&it.id)) {
                self.shared_changed_at = self.time;
            }
        }
        self.changed.insert(key.clone(), state);
        before
    }

    /// Drops what is known of a node's devices.
    pub(super) fn touch(&mut self, node: usize) {
        self.time += 1;
        self.node_changed_at.insert(node, self.time);
    }

    pub(super) fn mark(&self) -> usize {
        self.log.len()
    }

    pub(super) fn rewind(&mut self, mark: usize) {
        for entry in self.log.split_off(mark).into_iter().rev() {
            match entry {
                Entry::Claim { key, node, before } => _ = self.set(&key, node, before),
                Entry::Assumed(replicas) => _ = self.assumed.get_mut(&replicas).and_then(Vec::pop),
                Entry::Forgotten(replicas, keys) => self.assumed.entry(replicas).or_default().push(keys),
            }
        }
    }
}

/// The DynamicResources filter for one pod, at one moment.
pub struct DeviceTest<'a> {
    devices: &'a Devices<'a>,
    nodes: &'a NodeList,
    claims: PodClaims,
    /// By name.
    allocated: Vec<(Text, ClaimState)>,
    shape: Rc<Shape>,
    /// Each node's answer depends on that node's own pods alone.
    pub is_per_node: bool,
    /// A node that passes every other filter, and on which the scheduler meets an error.
    failing_node: Option<usize>,
}

impl DeviceTest<'_> {
    /// Looks for an error among the nodes that `is_reached`, which would stop the pod on every node.
    pub fn with_errors_on(mut self, is_reached: impl Fn(usize) -> bool) -> Self {
        let is_failing = |node: &usize| {
            is_reached(*node) && self.out_of_reach(*node).is_none() && self.verdict(*node) == Verdict::Error
        };
        self.failing_node = self.shape.risky.iter().copied().find(is_failing);
        self
    }

    pub fn allows(&self, node: usize) -> bool {
        self.claims.unusable.is_none()
            && self.failing_node.is_none()
            && self.out_of_reach(node).is_none()
            && self.verdict(node) == Verdict::Fits
    }

    /// An allocated claim whose devices this node cannot use.
    fn out_of_reach(&self, node: usize) -> Option<&Text> {
        let (original, copy) = self.devices.node(self.nodes, node);
        let reaches = |state: &ClaimState| {
            state.claim.nodes.as_ref().is_none_or(|terms| {
                let mut matching = terms.iter().filter(|term| term.matches(&original.name, &original.labels));
                matching.any(|term| term.match_fields.is_empty() || state.allocated_on == copy)
            })
        };
        self.allocated.iter().find(|(_, state)| !reaches(state)).map(|(name, _)| name)
    }

    fn shortfall(&self, node: usize) -> Option<Shortfall> {
        let is_known = self.claims.unread.is_none() && !self.claims.unallocated.is_empty();
        is_known.then(|| allocate(&self.claims.unallocated, &self.devices.on_node(self.nodes, node)).err())?
    }

    /// What is not modelled passes, and leaves the pod's result in doubt.
    fn verdict(&self, node: usize) -> Verdict {
        let Devices { time, node_changed_at, shared_changed_at, .. } = self.devices;
        if self.claims.unread.is_some() {
            return Verdict::Fits;
        }
        let changed_at = node_changed_at.get(&node).unwrap_or(&0).max(shared_changed_at);
        let mut verdicts = self.shape.verdicts.borrow_mut();
        if verdicts.len() <= node {
            verdicts.resize(node + 1, None);
        }
        let known = verdicts[node].filter(|(_, reached_at)| reached_at >= changed_at);
        let reach = || match self.shortfall(node).map(|shortfall| shortfall.reason) {
            None | Some(Reason::NotModelled(_)) => (Verdict::Fits, *time),
            Some(reason) => (if reason.stops_every_node() { Verdict::Error } else { Verdict::NoFit }, *time),
        };
        verdicts[node].insert(known.unwrap_or_else(reach)).0
    }

    /// Why these nodes, which pass every other filter, all refuse the pod.
    pub fn reason(&self, refusing: &[usize]) -> String {
        if let Some((source, fault)) = &self.claims.unusable {
            return format!("{source} {fault}");
        }
        let reached = refusing.iter().copied().filter(|node| self.out_of_reach(*node).is_none());
        let shortfalls =
            self.failing_node.into_iter().chain(reached).filter_map(|node| Some((node, self.shortfall(node)?)));
        let Some((node, mut nearest)) = shortfalls.min_by_key(|(_, it)| std::cmp::Reverse(it.reason.nearness())) else {
            let name = refusing.iter().find_map(|node| self.out_of_reach(*node)).cloned().unwrap_or_default();
            return format!("{} is still in use, and no eligible node can reach its devices", ClaimSource::Claim(name));
        };
        if let Reason::Taken { holders, .. } | Reason::NotTogether { holders } = &mut nearest.reason {
            holders.retain(|holder| !holder.name.starts_with(SIMULATED));
        }
        let (name, refusal) = (&self.devices.node(self.nodes, node).0.name, nearest.refusal(&self.claims.unallocated));
        match self.failing_node {
            Some(_) => format!("{refusal}, which stops the pod on every node"),
            None => format!("no eligible node can allocate its devices: the nearest, {name}, {refusal}"),
        }
    }
}
