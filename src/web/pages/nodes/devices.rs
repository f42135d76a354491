//! The devices of a node or a pool, free and held. A cluster without ResourceSlices has no such panel.

use std::collections::{BTreeMap, BTreeSet};

use askama::Template;

use crate::engine::model::{Key, Kind, Node, Text, words};
use crate::engine::placement::devices::{DeviceInventory, DeviceUsage, NodeDevice, NodeDevices, has_counters};
use crate::web::pages::Page;
use crate::web::pages::parts::{Badge, Few, Link, Pager, clip, natural_subject};

#[derive(Clone, Copy, PartialEq)]
enum State {
    Free,
    /// Some of its capacity is allocated.
    Shared,
    Held,
    Tainted,
    /// Other partitions of its hardware use the counters that it needs.
    Unavailable,
}

impl State {
    fn of(node: &NodeDevices, position: usize) -> Self {
        let device = &node.devices[position];
        match () {
            _ if device.is_taken() => Self::Held,
            _ if !device.uses.is_empty() => Self::Shared,
            _ if node.taints(device).next().is_some() => Self::Tainted,
            _ if !has_counters(node, position, std::iter::empty()) => Self::Unavailable,
            _ => Self::Free,
        }
    }

    fn badge(self) -> Badge {
        match self {
            Self::Free => Badge::new("ok", "free"),
            Self::Shared => Badge::new("info", "shared"),
            Self::Held => Badge::new("idle", "held"),
            Self::Tainted => Badge::new("warning", "tainted"),
            Self::Unavailable => Badge::new("idle", "overlaps a held one"),
        }
    }
}

/// `None` in a past view, and where no driver has published anything.
fn inventory(page: &Page) -> Option<(DeviceInventory, DeviceUsage)> {
    let cluster = page.view.cluster.as_ref()?;
    let inventory = Some(DeviceInventory::of(cluster)).filter(|inventory| !inventory.is_empty())?;
    Some((inventory, DeviceUsage::of(cluster)))
}

fn defects<'a>(node: &'a NodeDevices) -> impl Iterator<Item = String> + 'a {
    node.pools.iter().filter_map(|reached| reached.pool.defect())
}

/// Without the ResourceClaims, every device would look free.
fn is_usage_known(page: &Page) -> bool {
    page.view.cluster.as_ref().is_some_and(|cluster| cluster.is_listed(Kind::ResourceClaim))
}

fn holder_link(page: &Page, holder: &Key) -> Link {
    let href = if holder.is(Kind::Pod) { page.link(&format!("/workloads/{holder}"), &[]) } else { String::new() };
    Link::new(href, clip(&holder.to_string(), 320))
}

#[derive(Template)]
#[template(path = "parts/node_devices.html")]
pub struct NodeDevicePanel {
    summary: String,
    defects: Vec<String>,
    rows: Vec<DeviceRow>,
    pager: Pager,
}

impl askama::filters::HtmlSafe for NodeDevicePanel {}

struct DeviceRow {
    state: Badge,
    name: Text,
    driver: Text,
    /// Its taints, attributes and capacities.
    facts: Few<String>,
    holders: Few<Link>,
}

impl NodeDevicePanel {
    pub fn of(page: &Page, node: &Node) -> Option<Self> {
        let (inventory, usage) = inventory(page)?;
        let (reached, is_known) = (inventory.on_node(node, &usage), is_usage_known(page));
        reached.pools.first()?;
        let states: Vec<State> = (0..reached.devices.len()).map(|position| State::of(&reached, position)).collect();
        let free = states.iter().filter(|state| **state == State::Free).count();
        let (shown, pager) = page.paged("devices-page", reached.devices.iter().zip(&states).collect(), 32);
        let row = |(device, state): (&NodeDevice, &State)| {
            let own_domain = format!("{}/", device.slice.driver);
            let short = |name: &Text| name.strip_prefix(&own_domain).unwrap_or(name).to_owned();
            let attributes = device.device.attributes.iter().map(|(name, value)| format!("{}={value}", short(name)));
            let capacity = device.device.capacity.iter().map(|(name, value)| format!("{}={value}", short(name)));
            let taints = reached.taints(device).map(|taint| format!("taint {taint}"));
            DeviceRow {
                state: if is_known { state.badge() } else { Badge::new("idle", "not known") },
                name: device.device.name.clone(),
                driver: device.slice.driver.clone(),
                facts: Few::of(taints.chain(capacity).chain(attributes), 16).map(|fact| clip(&fact, 160)),
                holders: Few::of(device.uses.iter().flat_map(|held| held.holders()), 5).map(|it| holder_link(page, it)),
            }
        };
        Some(Self {
            summary: if is_known {
                format!("{free} of {} free", states.len())
            } else {
                words::count(states.len(), "device")
            },
            defects: defects(&reached).map(|pool| format!("This node has {pool}.")).collect(),
            rows: shown.into_iter().map(row).collect(),
            pager,
        })
    }
}

#[derive(Template)]
#[template(path = "parts/pool_devices.html")]
pub struct PoolDevicePanel {
    is_usage_known: bool,
    drivers: Few<(Text, DriverRow)>,
}

impl askama::filters::HtmlSafe for PoolDevicePanel {}

#[derive(Default)]
struct DriverRow {
    nodes: usize,
    devices: usize,
    free: usize,
    held: usize,
    most_free: usize,
    holders: Vec<Link>,
    more_holders: usize,
}

impl PoolDevicePanel {
    pub fn of<'a>(page: &Page, nodes: impl Iterator<Item = &'a Node>) -> Option<Self> {
        let (inventory, usage) = inventory(page)?;
        let mut drivers: BTreeMap<Text, (DriverRow, BTreeSet<Key>)> = BTreeMap::new();
        // Several nodes can reach one device.
        let mut seen = BTreeSet::new();
        for node in nodes {
            let reached = inventory.on_node(node, &usage);
            let mut free_here: BTreeMap<&Text, usize> = BTreeMap::new();
            for (position, device) in reached.devices.iter().enumerate() {
                let is_free = State::of(&reached, position) == State::Free;
                *free_here.entry(&device.slice.driver).or_default() += usize::from(is_free);
                let (row, holders) = drivers.entry(device.slice.driver.clone()).or_default();
                if seen.insert(std::ptr::from_ref(device.device)) {
                    row.devices += 1;
                    row.free += usize::from(is_free);
                    row.held += usize::from(!device.uses.is_empty());
                    holders.extend(device.uses.iter().flat_map(|held| held.holders()).cloned());
                }
            }
            for (driver, free) in free_here {
                let (row, _) = drivers.get_mut(driver)?;
                (row.nodes, row.most_free) = (row.nodes + 1, row.most_free.max(free));
            }
        }
        let row = |(driver, (row, holders)): (Text, (DriverRow, BTreeSet<Key>))| {
            let mut holders = Vec::from_iter(holders);
            holders.sort_by_cached_key(natural_subject);
            let Few { items, more } = Few::of(&holders, 3).map(|holder| holder_link(page, holder));
            (driver, DriverRow { holders: items, more_holders: more, ..row })
        };
        (!drivers.is_empty())
            .then(|| Self { is_usage_known: is_usage_known(page), drivers: Few::of(drivers, 20).map(row) })
    }
}
