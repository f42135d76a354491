//! Which claims hold each device.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::engine::model::{Cluster, Counters, DeviceClaim, Key, Text};

#[derive(Clone, Debug)]
pub struct DeviceUse {
    pub key: Key,
    claim: Arc<DeviceClaim>,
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

/// By the addresses of the driver's, pool's and device's names, which the claims keep alive.
#[derive(Clone, Debug, Default)]
pub struct DeviceUsage(FxHashMap<[usize; 3], Vec<DeviceUse>>);

impl DeviceUsage {
    pub fn of(cluster: &Cluster) -> Self {
        let mut usage = Self::default();
        cluster.all::<DeviceClaim>(None).for_each(|(key, claim)| usage.add(key, claim));
        usage
    }

    pub fn add(&mut self, key: &Key, claim: &Arc<DeviceClaim>) {
        for (position, address) in held_by(claim) {
            self.0.entry(address).or_default().push(DeviceUse { key: key.clone(), claim: claim.clone(), position });
        }
    }

    pub fn remove(&mut self, key: &Key, claim: &DeviceClaim) {
        for (_, address) in held_by(claim) {
            self.0.entry(address).or_default().retain(|held| held.key != *key);
        }
    }

    pub fn uses(&self, driver: &Text, pool: &Text, device: &Text) -> &[DeviceUse] {
        self.0.get(&[driver, pool, device].map(Text::address)).map_or(&[], Vec::as_slice)
    }
}

fn held_by(claim: &DeviceClaim) -> impl Iterator<Item = (usize, [usize; 3])> {
    let held = claim.devices.iter().enumerate().filter(|(_, allocated)| !allocated.admin_access);
    held.map(|(position, it)| (position, [&it.id.driver, &it.id.pool, &it.id.device].map(Text::address)))
}
