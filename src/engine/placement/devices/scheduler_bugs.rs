//! Bugs of released kube-schedulers that change where a pod's claims can be allocated.
//!
//! The scheduler's version is not in the API. A kubelet is never newer than it, so a node's version says which bugs
//! are certainly fixed, and the others are taken to be there.

use std::fmt;

use super::claims::UnallocatedClaim;
use super::inventory::NodeDevices;
use crate::engine::model::DeviceRequest;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SchedulerBug {
    /// It compares the addresses of the values, so any two devices are distinct.
    DistinctAttribute,
    /// A request's nth device is taken only if the nth device of its slice has the capacity too.
    CapacityOfOtherDevice,
    /// Once a pod has any claim to allocate, it also claims the extended resources that a device plugin supplies.
    ExtendedResourceTwice,
    /// After the first device of an alternative with `All`, it goes on as if it had chosen the first alternative. The
    /// second alternative also reuses the first one's selector results, if both have `All`.
    AllInFirstAvailable,
}

impl SchedulerBug {
    /// Those that may be in the node's scheduler, and that these claims could meet.
    pub(super) fn met_by(claims: &[UnallocatedClaim], node: &NodeDevices) -> Vec<Self> {
        let requests = || claims.iter().flat_map(|claim| &claim.spec.requests);
        let is_met = |bug: &Self| match bug {
            Self::DistinctAttribute => claims.iter().flat_map(|it| &it.spec.constraints).any(|it| it.distinct),
            Self::CapacityOfOtherDevice => {
                requests().flatten().any(|request| !request.capacity.is_empty())
                    || node.devices.iter().any(|it| it.device.allows_multiple_allocations)
            }
            Self::ExtendedResourceTwice => {
                let is_needed = |claim: &UnallocatedClaim| claim.is_needed_on(node.node);
                !claims.iter().all(is_needed) && claims.iter().any(|it| it.is_beside_claims || is_needed(it))
            }
            Self::AllInFirstAvailable => {
                requests().any(|all: &Vec<DeviceRequest>| all.iter().skip(1).any(|it| it.count.is_none()))
            }
        };
        let is_fixed = |bug: &Self| node.node.kubelet_minor.is_some_and(|minor| minor >= bug.fixed_in());
        [Self::DistinctAttribute, Self::CapacityOfOtherDevice, Self::ExtendedResourceTwice, Self::AllInFirstAvailable]
            .into_iter()
            .filter(|bug| !is_fixed(bug) && is_met(bug))
            .collect()
    }

    /// The first Kubernetes 1.x without it.
    pub fn fixed_in(self) -> u32 {
        if self == Self::AllInFirstAvailable { 36 } else { 35 }
    }
}

/// A noun phrase.
impl fmt::Display for SchedulerBug {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let fault = match self {
            Self::DistinctAttribute => "does not enforce distinctAttribute",
            Self::CapacityOfOtherDevice => "checks the capacity of another device of the same ResourceSlice",
            Self::ExtendedResourceTwice => "allocates devices for an extended resource that a device plugin supplies",
            Self::AllInFirstAvailable => "mixes up the alternatives of firstAvailable when one has allocationMode All",
        };
        write!(f, "a bug in kube-scheduler before 1.{}, which {fault}", self.fixed_in())
    }
}
