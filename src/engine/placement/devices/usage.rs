//! Which claims hold each device.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::engine::model::{Cluster, Counters, Device, DeviceId, Key, ResourceClaim, ResourceSlice, Text};

#[derive(Clone, Debug)]
pub struct DeviceUse {
    pub key: Key,
    claim: Arc<ResourceClaim>,
    /// The device's place among the claim's.
    position: usize,
}

impl DeviceUse {
    /// `None` when the claim holds the whole device.
    pub fn share(&self) -> Option<&Counters> {
        self.claim.devices[self.position].share.as_ref()
    }

    /// The pods that the claim is reserved for, or the claim itself when there is none.
    pub fn holders(&self) -> &[Key] {
        if self.claim.reserved_for.is_empty() { std::slice::from_ref(&self.key) } else { &self.claim.reserved_for }
    }
}

/// In a simulation, the number of a node that was added as a copy of another. It has local devices of the same names.
pub type NodeCopy = Option<usize>;

/// The addresses of the driver's, pool's and device's names, which the claims keep alive.
type DeviceAddress = ([usize; 3], NodeCopy);

#[derive(Clone, Debug, Default)]
pub struct DeviceUsage(FxHashMap<DeviceAddress, Vec<DeviceUse>>);

impl DeviceUsage {
    pub fn of(cluster: &Cluster) -> Self {
        let mut usage = Self::default();
        cluster.all::<ResourceClaim>(None).for_each(|(key, claim)| usage.add(key, claim, |_| None));
        usage
    }

    pub fn add(&mut self, key: &Key, claim: &Arc<ResourceClaim>, copy_of: impl Fn(&DeviceId) -> NodeCopy) {
        for (position, address) in held_by(claim, copy_of) {
            let uses = self.0.entry(address).or_default();
            uses.reserve_exact(1);
            uses.push(DeviceUse { key: key.clone(), claim: claim.clone(), position });
        }
    }

    pub fn remove(&mut self, key: &Key, claim: &ResourceClaim, copy_of: impl Fn(&DeviceId) -> NodeCopy) {
        for (_, address) in held_by(claim, copy_of) {
            self.0.entry(address).or_default().retain(|held| held.key != *key);
        }
    }

    pub fn uses(&self, slice: &ResourceSlice, device: &Device, copy: NodeCopy) -> &[DeviceUse] {
        self.0.get(&([&slice.driver, &slice.pool, &device.name].map(Text::address), copy)).map_or(&[], Vec::as_slice)
    }
}

fn held_by(
    claim: &ResourceClaim,
    copy_of: impl Fn(&DeviceId) -> NodeCopy,
) -> impl Iterator<Item = (usize, DeviceAddress)> {
    let held = claim.devices.iter().enumerate().filter(|(_, allocated)| !allocated.admin_access);
    held.map(move |(at, it)| (at, ([&it.id.driver, &it.id.pool, &it.id.device].map(Text::address), copy_of(&it.id))))
}
