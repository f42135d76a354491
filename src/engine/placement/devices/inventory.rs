//! The published devices, in pools, and those that each node can reach.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::selector::DeviceSelector;
use super::usage::{DeviceUsage, DeviceUse, NodeCopy};
use crate::engine::model::{
    Cluster, Device, DeviceClass, DeviceId, DeviceRequest, DeviceTaintRule, Node, NodeSelection, ResourceSlice,
    SelectorResult, Taint, Text,
};

/// The first Kubernetes 1.x whose scheduler skips an incomplete pool.
const SKIPS_INCOMPLETE_POOLS: u32 = 35;

#[derive(Clone, Debug, Default)]
pub struct DeviceInventory {
    /// In order of driver and name, which is the order in which the scheduler tries them.
    pools: Vec<ResourcePool>,
    /// By the address of a node's name, the pools that name that node.
    local: FxHashMap<usize, Vec<usize>>,
    /// The pools that select nodes in any other way.
    shared: Vec<usize>,
    has_shared_pools: bool,
    classes: BTreeMap<Text, Arc<DeviceClass>>,
    taint_rules: Vec<Arc<DeviceTaintRule>>,
}

/// The slices of one pool's newest generation. Never empty.
#[derive(Clone, Debug)]
pub struct ResourcePool {
    slices: Vec<Arc<ResourceSlice>>,
    /// A name that two of its devices have, which makes the pool invalid.
    duplicate: Option<Text>,
    /// All of its devices are on one node.
    is_local: bool,
}

impl ResourcePool {
    fn new(mut slices: Vec<Arc<ResourceSlice>>) -> Self {
        let newest = slices.iter().map(|slice| slice.generation).max();
        slices.retain(|slice| Some(slice.generation) == newest);
        let mut seen = FxHashSet::default();
        let mut names = slices.iter().flat_map(|slice| &slice.devices).map(|device| &device.name);
        let mut pool =
            Self { duplicate: names.find(|name| !seen.insert(name.address())).cloned(), is_local: false, slices };
        let first = pool.devices().next().map(|(_, _, nodes)| nodes);
        let is_local =
            pool.devices().all(|(_, _, nodes)| matches!(nodes, NodeSelection::Name(_)) && Some(nodes) == first);
        pool.is_local = is_local;
        pool
    }

    /// A file written by hand may leave the count out.
    pub fn is_complete(&self) -> bool {
        [0, self.slices.len()].contains(&self.slices[0].slice_count)
    }

    /// Why the scheduler may not use it, as a noun phrase.
    pub fn defect(&self) -> Option<String> {
        let ResourceSlice { driver, pool, slice_count, .. } = &*self.slices[0];
        match &self.duplicate {
            Some(name) => Some(format!("the invalid pool {driver}/{pool} (two devices are named {name})")),
            None if self.is_complete() => None,
            None => Some(format!(
                "the incomplete pool {driver}/{pool} ({} of {slice_count} ResourceSlices are published)",
                self.slices.len()
            )),
        }
    }

    /// Each device with the nodes that can use it.
    fn devices(&self) -> impl Iterator<Item = (&ResourceSlice, usize, &NodeSelection)> {
        self.slices.iter().flat_map(|slice| {
            let devices = slice.devices.iter().enumerate();
            devices.filter_map(|(at, device)| Some((&**slice, at, slice.nodes.as_ref().or(device.nodes.as_ref())?)))
        })
    }
}

impl DeviceInventory {
    pub fn of(cluster: &Cluster) -> Self {
        let mut by_pool: BTreeMap<(&Text, &Text), Vec<Arc<ResourceSlice>>> = BTreeMap::new();
        for (_, slice) in cluster.all::<ResourceSlice>(None) {
            by_pool.entry((&slice.driver, &slice.pool)).or_default().push(slice.clone());
        }
        let pools: Vec<ResourcePool> = by_pool.into_values().map(ResourcePool::new).collect();
        let (mut local, mut shared) = (FxHashMap::<usize, Vec<usize>>::default(), Vec::new());
        for (position, pool) in pools.iter().enumerate() {
            for (_, _, selection) in pool.devices() {
                let list = match selection {
                    NodeSelection::Name(node) => local.entry(node.address()).or_default(),
                    _ => &mut shared,
                };
                if list.last() != Some(&position) {
                    list.push(position);
                }
            }
        }
        Self {
            has_shared_pools: pools.iter().any(|pool| !pool.is_local),
            pools,
            local,
            shared,
            classes: cluster.all::<DeviceClass>(None).map(|(key, class)| (key.name.clone(), class.clone())).collect(),
            taint_rules: cluster.all::<DeviceTaintRule>(None).map(|(_, rule)| rule.clone()).collect(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.pools.is_empty()
    }

    /// Whether some pool serves more than one node.
    pub fn has_shared_pools(&self) -> bool {
        self.has_shared_pools
    }

    /// Whether only one node can use the device's pool.
    pub fn is_local(&self, device: &DeviceId) -> bool {
        let found = self
            .pools
            .binary_search_by_key(&(&device.driver, &device.pool), |it| (&it.slices[0].driver, &it.slices[0].pool));
        found.is_ok_and(|position| self.pools[position].is_local)
    }

    /// The selectors of a DeviceClass.
    pub fn class_selectors(&self, class: &Text) -> &[Text] {
        self.classes.get(class).map_or(&[], |class| &class.selectors)
    }

    /// For trying a change to a class.
    pub fn set_class(&mut self, name: &Text, class: DeviceClass) {
        self.classes.insert(name.clone(), class.into());
    }

    pub fn on_node<'a>(&'a self, node: &'a Node, usage: &'a DeviceUsage) -> NodeDevices<'a> {
        self.on_node_or_copy(node, None, usage)
    }

    pub fn on_node_or_copy<'a>(&'a self, node: &'a Node, copy: NodeCopy, usage: &'a DeviceUsage) -> NodeDevices<'a> {
        let local = self.local.get(&node.name.address()).into_iter().flatten();
        let mut positions: Vec<usize> = local.chain(&self.shared).copied().collect();
        positions.sort_unstable();
        positions.dedup();
        let mut found = NodeDevices { inventory: self, node, devices: Vec::new(), pools: Vec::new() };
        let skips_incomplete = node.kubelet_minor.is_some_and(|minor| minor >= SKIPS_INCOMPLETE_POOLS);
        for pool in positions.into_iter().map(|position| &self.pools[position]) {
            let is_reached = |(_, _, selection): &(_, _, &NodeSelection)| selection.includes(&node.name, &node.labels);
            let mut reached = pool.devices().filter(is_reached).peekable();
            if reached.peek().is_none() {
                continue;
            }
            let copy = copy.filter(|_| pool.is_local);
            let is_usable = pool.duplicate.is_none() && (pool.is_complete() || !skips_incomplete);
            found.devices.extend(reached.filter(|_| is_usable).map(|(slice, position, nodes)| {
                let device = &slice.devices[position];
                let uses = usage.uses(slice, device, copy);
                NodeDevice { slice, position, device, nodes, uses, pool: found.pools.len() }
            }));
            found.pools.push(ReachedPool { pool, is_usable, free_counters: free_counters(pool, copy, usage) });
        }
        found
    }
}

/// What the devices in use leave of each counter, by counter set and name.
fn free_counters<'a>(
    pool: &'a ResourcePool,
    copy: NodeCopy,
    usage: &DeviceUsage,
) -> BTreeMap<(&'a Text, &'a Text), i64> {
    let sets = pool.slices.iter().flat_map(|slice| &slice.counter_sets);
    let mut free: BTreeMap<_, _> =
        sets.flat_map(|(set, counters)| counters.iter().map(move |(name, amount)| ((set, name), *amount))).collect();
    for slice in &pool.slices {
        let consuming = slice.devices.iter().filter(|device| !device.consumes_counters.is_empty());
        for device in consuming.filter(|device| !usage.uses(slice, device, copy).is_empty()) {
            for (counter, amount) in consumed_counters(device) {
                free.entry(counter).and_modify(|left| *left = left.saturating_sub(amount));
            }
        }
    }
    free
}

pub fn consumed_counters(device: &Device) -> impl Iterator<Item = ((&Text, &Text), i64)> {
    let sets = device.consumes_counters.iter();
    sets.flat_map(|(set, counters)| counters.iter().map(move |(name, amount)| ((set, name), *amount)))
}

/// The devices that one node can reach, in the scheduler's order, with the claims that hold them.
pub struct NodeDevices<'a> {
    pub inventory: &'a DeviceInventory,
    pub node: &'a Node,
    pub devices: Vec<NodeDevice<'a>>,
    pub pools: Vec<ReachedPool<'a>>,
}

pub struct ReachedPool<'a> {
    pub pool: &'a ResourcePool,
    pub is_usable: bool,
    pub free_counters: BTreeMap<(&'a Text, &'a Text), i64>,
}

pub struct NodeDevice<'a> {
    pub slice: &'a ResourceSlice,
    position: usize,
    pub device: &'a Device,
    pub nodes: &'a NodeSelection,
    pub uses: &'a [DeviceUse],
    /// Its pool's place in `NodeDevices::pools`.
    pub pool: usize,
}

impl NodeDevice<'_> {
    pub fn id(&self) -> DeviceId {
        DeviceId { driver: self.slice.driver.clone(), pool: self.slice.pool.clone(), device: self.device.name.clone() }
    }

    /// A claim holds the whole of it.
    pub fn is_taken(&self) -> bool {
        self.uses.iter().any(|held| held.share().is_none())
    }

    /// The first of these selectors that does not match, with its result.
    pub fn first_mismatch<'s>(&self, selectors: &'s [Text]) -> Option<(&'s Text, SelectorResult)> {
        let result = |expression: &'s Text| {
            let evaluate_all = || {
                let selector = DeviceSelector::compiled(expression);
                self.slice.devices.iter().map(|device| selector.result(&self.slice.driver, device)).collect()
            };
            (expression, self.slice.selector_results.get(expression, self.position, evaluate_all))
        };
        selectors.iter().map(result).find(|(_, result)| *result != SelectorResult::Match)
    }
}

impl<'a> NodeDevices<'a> {
    /// The place in `devices` of the one that is at this position in a slice.
    pub fn find(&self, slice: &ResourceSlice, position: usize) -> Option<usize> {
        self.devices.iter().position(|it| std::ptr::eq(it.slice, slice) && it.position == position)
    }

    /// The device's own taints, and those that DeviceTaintRules give it.
    pub fn taints(&self, device: &NodeDevice<'a>) -> impl Iterator<Item = &'a Taint> + use<'a> {
        let (slice, device) = (device.slice, device.device);
        let applies = move |rule: &&Arc<DeviceTaintRule>| {
            let parts = [(&rule.driver, &slice.driver), (&rule.pool, &slice.pool), (&rule.device, &device.name)];
            parts.into_iter().all(|(wanted, name)| wanted.as_ref().is_none_or(|wanted| wanted == name))
        };
        let from_rules = self.inventory.taint_rules.iter().filter(applies).map(|rule| &rule.taint);
        device.taints.iter().chain(from_rules).filter(|taint| taint.blocks())
    }

    pub fn untolerated_taint(&self, device: &NodeDevice<'a>, request: &DeviceRequest) -> Option<&'a Taint> {
        self.taints(device).find(|taint| !taint.is_tolerated_by(&request.tolerations))
    }
}
