//! DynamicResources: a pod's ResourceClaims must exist, an allocated claim ties the pod to its devices, and the
//! others must find devices on the node. The scheduler runs this filter last.

use std::fmt;
use std::sync::Arc;

use crate::engine::model::{DeviceNeed, Key, ResourceClaim, Text, words};
use crate::engine::placement::devices::{ClaimSource, DeviceUsage, PodClaims, Shortfall, UnallocatedClaim, allocate};
use crate::engine::placement::{
    Candidate, Category, Check, ClusterState, NodeSet, Obstacle, Rule, Unschedulable, passing_all,
};

/// `so_far` are the candidate's other checks.
pub fn checks(state: &ClusterState, candidate: &Candidate, so_far: &[Check]) -> Vec<Check> {
    let claims = PodClaims::of(state.cluster, candidate.namespace, candidate.needs);
    let unusable =
        |source, fault, passing| Check::for_now(Rule::Other(Arc::new(UnusableClaim { source, fault })), passing);
    if let Some((source, fault)) = claims.unusable {
        return vec![unusable(source, fault, state.nodes.none())];
    }
    let pinned = claims.allocated.iter().filter_map(|(name, claim)| {
        let passing = state.nodes.matching_terms(claim.nodes.as_ref()?);
        let devices = words::some(claim.devices.iter().map(|allocated| &allocated.id));
        let devices = if devices.is_empty() { devices } else { format!(" ({devices})") };
        Some(unusable(ClaimSource::Claim(name.clone()), format!("is allocated devices elsewhere{devices}"), passing))
    });
    let mut checks: Vec<Check> = pinned.collect();
    if claims.unread.is_none() && !claims.unallocated.is_empty() {
        let outcomes = outcomes(state, candidate, &claims.unallocated);
        let reached = passing_all(state.nodes, so_far.iter().chain(&checks));
        let fatal = outcomes.fatal.iter().find(|slot| reached.contains(**slot)).copied();
        let passing = if fatal.is_some() { state.nodes.none() } else { outcomes.passing.clone() };
        let demand = DeviceDemand { claims: claims.unallocated, outcomes, fatal };
        checks.push(Check::for_now(Rule::Devices(demand.into()), passing));
    }
    checks
}

/// The result of allocating one set of claims on each node.
#[derive(Debug, PartialEq)]
pub struct DeviceOutcomes {
    passing: NodeSet,
    /// By slot.
    shortfalls: Vec<Option<Arc<Shortfall>>>,
    /// The slots on which the scheduler would meet an error, in order of name.
    fatal: Vec<usize>,
    /// What some passing node relies on, and a later scheduler would not accept.
    version_caveat: Option<String>,
}

impl DeviceOutcomes {
    fn of(state: &ClusterState, claims: &[UnallocatedClaim], usage: &DeviceUsage) -> Self {
        let inventory = state.device_inventory();
        let mut shortfalls: Vec<Option<Arc<Shortfall>>> = vec![None; state.nodes.slot_count()];
        let (mut passing, mut fatal, mut version_caveat) = (Vec::new(), Vec::new(), None);
        // Most nodes fail alike, and share one value.
        let mut previous: Option<Arc<Shortfall>> = None;
        for (slot, node) in state.nodes.iter() {
            match allocate(claims, &inventory.on_node(node, usage)) {
                Ok(allocation) => {
                    passing.push(slot);
                    version_caveat = version_caveat.or_else(|| allocation.version_caveat());
                }
                Err(shortfall) => {
                    fatal.extend(shortfall.reason.stops_every_node().then_some(slot));
                    previous = previous.filter(|same| **same == shortfall).or_else(|| Some(shortfall.into()));
                    shortfalls[slot].clone_from(&previous);
                }
            }
        }
        Self { passing: state.nodes.set(passing), shortfalls, fatal, version_caveat }
    }
}

fn outcomes(state: &ClusterState, candidate: &Candidate, claims: &[UnallocatedClaim]) -> Arc<DeviceOutcomes> {
    let released = released_claims(state, candidate);
    if !released.is_empty() {
        let mut usage = DeviceUsage::clone(&state.device_usage());
        released.iter().for_each(|(key, claim)| usage.remove(key, claim, |_| None));
        return DeviceOutcomes::of(state, claims, &usage).into();
    }
    let key = claims.iter().map(UnallocatedClaim::without_name).collect();
    state
        .memos
        .device_outcomes
        .get(&state.cluster.log, &key, || DeviceOutcomes::of(state, claims, &state.device_usage()).into())
}

/// The allocated claims that go with the pods that the candidate stands in for.
fn released_claims<'a>(state: &ClusterState<'a>, candidate: &Candidate) -> Vec<(&'a Key, &'a Arc<ResourceClaim>)> {
    if candidate.leave_out.iter().all(|pod| pod.node.is_none()) {
        return Vec::new();
    }
    let is_left_out = |name: &Text| candidate.leave_out.binary_search_by(|pod| pod.key.name.cmp(name)).is_ok();
    let is_released = |(key, claim): &(&Key, &Arc<ResourceClaim>)| {
        claim.pod.as_ref().is_some_and(is_left_out)
            && !candidate.needs.devices.contains(&DeviceNeed::Claim(key.name.clone()))
    };
    state.cluster.all::<ResourceClaim>(Some(candidate.namespace)).filter(is_released).collect()
}

/// A pod's unallocated claims, and why each node cannot satisfy them.
#[derive(Debug, PartialEq)]
pub struct DeviceDemand {
    pub claims: Vec<UnallocatedClaim>,
    outcomes: Arc<DeviceOutcomes>,
    /// The slot of a node that passes every other filter, and on which the scheduler meets an error.
    fatal: Option<usize>,
}

impl DeviceDemand {
    pub fn shortfall(&self, slot: usize) -> Option<&Arc<Shortfall>> {
        self.outcomes.shortfalls.get(slot)?.as_ref()
    }

    /// The error that stops the pod on every node, and the slot on which the scheduler meets it.
    pub fn fatal(&self) -> Option<(usize, &Arc<Shortfall>)> {
        self.fatal.zip(self.shortfall(self.fatal?))
    }

    /// The nodes whose free devices satisfy the claims, whether or not the pod may use those nodes.
    pub fn satisfied_on(&self) -> &NodeSet {
        &self.outcomes.passing
    }

    pub fn version_caveat(&self) -> Option<&str> {
        self.outcomes.version_caveat.as_deref()
    }

    pub fn refusal(&self, slot: usize) -> String {
        match (self.shortfall(slot), self.fatal()) {
            (Some(own), _) if !own.reason.stops_every_node() || self.fatal.is_none() => own.refusal(&self.claims),
            (_, Some((_, fatal))) => format!("{}, which stops the pod on every node", fatal.refusal(&self.claims)),
            _ => format!("wants {self}"),
        }
    }
}

impl fmt::Display for DeviceDemand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&words::some(self.claims.iter().map(|claim| format!("{} (for {})", claim.wanted(), claim.source))))
    }
}

#[derive(Debug)]
struct UnusableClaim {
    source: ClaimSource,
    /// A clause about the claim.
    fault: String,
}

impl fmt::Display for UnusableClaim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the devices of {}", self.source)
    }
}

impl Obstacle for UnusableClaim {
    fn category(&self) -> Category {
        Category::Storage
    }

    fn refusal(&self) -> String {
        format!("{} {}", self.source, self.fault)
    }

    fn reason(&self) -> Unschedulable {
        Unschedulable::Other(self.refusal().into())
    }

    fn is_helped_by_a_node(&self) -> bool {
        false
    }
}
