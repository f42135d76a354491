//! Which claims hold each device.

use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::engine::model::{
    AllocatedDevice, Cluster, Counters, Device, DeviceId, Key, ResourceClaim, ResourceSlice, Text,
};

#[derive(Clone, Debug)]
pub struct DeviceUse {
    pub key: Key,
    claim: Arc<ResourceClaim>,
    /// The device's place among the claim's.
    position: usize,
    /// The address of the device's name.
    device: usize,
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

/// The addresses of the driver's and pool's names, which the claims keep alive.
type PoolAddress = ([usize; 2], NodeCopy);

/// Each pool's uses are in order of `DeviceUse::device`. A simulation copies only the pools that it changes.
#[derive(Clone, Debug, Default)]
pub struct DeviceUsage(FxHashMap<PoolAddress, Arc<Vec<DeviceUse>>>);

impl DeviceUsage {
    pub fn of(cluster: &Cluster) -> Self {
        let mut pools: FxHashMap<PoolAddress, Vec<DeviceUse>> = FxHashMap::default();
        for (key, claim) in cluster.all::<ResourceClaim>(None) {
            held_by(key, claim, |_| None).for_each(|(pool, held)| pools.entry(pool).or_default().push(held));
        }
        pools.values_mut().for_each(|uses| uses.sort_by_key(|held| held.device));
        Self(pools.into_iter().map(|(pool, uses)| (pool, uses.into())).collect())
    }

    pub fn add(&mut self, key: &Key, claim: &Arc<ResourceClaim>, copy_of: impl Fn(&DeviceId) -> NodeCopy) {
        for (pool, held) in held_by(key, claim, copy_of) {
            let uses = Arc::make_mut(self.0.entry(pool).or_default());
            uses.insert(range_of(uses, held.device).end, held);
        }
    }

    pub fn remove(&mut self, key: &Key, claim: &Arc<ResourceClaim>, copy_of: impl Fn(&DeviceId) -> NodeCopy) {
        for (pool, held) in held_by(key, claim, copy_of) {
            let uses = Arc::make_mut(self.0.entry(pool).or_default());
            uses.extract_if(range_of(uses, held.device), |other| other.key == *key).for_each(drop);
        }
    }

    pub fn uses(&self, slice: &ResourceSlice, device: &Device, copy: NodeCopy) -> &[DeviceUse] {
        let uses = self.0.get(&([&slice.driver, &slice.pool].map(Text::address), copy));
        uses.map_or(&[], |uses| &uses[range_of(uses, device.name.address())])
    }
}

fn range_of(uses: &[DeviceUse], device: usize) -> Range<usize> {
    uses.partition_point(|held| held.device < device)..uses.partition_point(|held| held.device <= device)
}

fn held_by(
    key: &Key,
    claim: &Arc<ResourceClaim>,
    copy_of: impl Fn(&DeviceId) -> NodeCopy,
) -> impl Iterator<Item = (PoolAddress, DeviceUse)> {
    let held = claim.devices.iter().enumerate().filter(|(_, allocated)| !allocated.admin_access);
    held.map(move |(position, AllocatedDevice { id, .. })| {
        let held = DeviceUse { key: key.clone(), claim: claim.clone(), position, device: id.device.address() };
        (([&id.driver, &id.pool].map(Text::address), copy_of(id)), held)
    })
}
