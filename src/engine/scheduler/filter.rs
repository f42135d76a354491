//! The scheduler's filters, read off the cache.

use fixedbitset::FixedBitSet;

use super::cache::Cache;
use super::column::Supply;
use super::counters::{Counted, Counter};
use super::devices::DeviceTest;
use super::nodes::NodeState;
use super::queued_pod::{Constraint, QueuedPod};
use super::queueing_hint::QueueingHint;
use super::spread::Skew;
use crate::engine::model::{Text, words};
use crate::engine::placement::{NearbyPod, Topology, Unschedulable};

/// How many nodes of each sort to look at for the reason that a pod fits on none.
const MAX_ASKED: usize = 64;

enum Test {
    Apart {
        counter: usize,
    },
    /// The first pod of a group needs only a node that has the topology label.
    Colocated {
        counter: usize,
        is_first: bool,
    },
    Spread(Skew),
    ClaimInUse(Text),
}

/// Why a node refuses a pod, in the order in which the pod meets the filters.
#[derive(Clone, Copy, PartialEq)]
pub enum Rejection {
    Ineligible,
    Insufficient {
        demand: usize,
    },
    OtherPods {
        test: usize,
    },
    /// `is_per_node` says that only a change on that node can change the answer.
    Devices {
        is_per_node: bool,
    },
}

impl Rejection {
    pub fn depends_on_other_nodes(self) -> bool {
        matches!(self, Self::OtherPods { .. } | Self::Devices { is_per_node: false })
    }
}

/// What a pod asks of a node at one moment.
pub struct Filter<'a> {
    cache: &'a Cache<'a>,
    pod: &'a QueuedPod,
    tests: Vec<Test>,
    devices: Option<DeviceTest<'a>>,
}

impl<'a> Filter<'a> {
    pub fn new(cache: &'a Cache<'a>, pod: &'a QueuedPod) -> Self {
        let (counters, info, mut tests) = (&cache.counters, &pod.info, Vec::new());
        for constraint in &pod.constraints {
            match constraint {
                Constraint::Apart(counter) => tests.push(Test::Apart { counter: *counter }),
                Constraint::Colocated { counters: near, selects_itself } => {
                    let is_first = *selects_itself && near.iter().all(|it| counters.all[*it].counts.is_empty());
                    tests.extend(near.iter().map(|counter| Test::Colocated { counter: *counter, is_first }));
                }
                Constraint::Spread(rule) => tests.push(Test::Spread(rule.now(&cache.nodes, &counters.all))),
            }
        }
        if pod.profile.own.node_name.is_none() {
            tests.extend(counters.repelling(info).iter().map(|counter| Test::Apart { counter: *counter }));
            let in_use = info.claims.iter().filter(|it| it.is_for_one_pod && cache.claim_users.count(it) > 0);
            tests.extend(in_use.map(|claim| Test::ClaimInUse(claim.name.clone())));
        }
        let others = Self { cache, pod, tests, devices: None };
        let devices = cache.devices.test(&cache.nodes, info).filter(|_| pod.profile.own.node_name.is_none());
        Self { devices: devices.map(|test| test.with_errors_on(|node| others.allows(node))), ..others }
    }

    /// For a pod that fits nowhere. `None` if only a change on a node can change that node's answer.
    pub fn hint(&self) -> Option<QueueingHint> {
        (!self.is_per_node()).then(|| QueueingHint::new(self.cache, self.pod, self.closed_domains()))
    }

    /// The cluster's nodes in the domains, of more than one node, that refuse the pod.
    fn closed_domains(&self) -> FixedBitSet {
        let (counters, mut closed) = (&self.cache.counters.all, FixedBitSet::new());
        let mut close = |topology: &Topology, is_closed: &dyn Fn(u32) -> bool| {
            let domains = (0..).zip(&topology.members).filter(|(domain, _)| is_closed(*domain));
            domains.for_each(|(_, members)| closed.union_with(members));
        };
        for test in &self.tests {
            match test {
                Test::Apart { counter } => close(&counters[*counter].topology, &|it| counters[*counter].has_pod_in(it)),
                Test::Colocated { counter, is_first: false } => {
                    close(&counters[*counter].topology, &|domain| !counters[*counter].has_pod_in(domain));
                }
                Test::Spread(skew) => close(&skew.topology, &|domain| !skew.allows_domain(domain)),
                Test::Colocated { .. } | Test::ClaimInUse(_) => {}
            }
        }
        closed
    }

    /// Every node that `has_resources`, and a few more. This and `shortlist` take 64 nodes at a time.
    pub fn with_resources(&self) -> FixedBitSet {
        self.cache.with_resources(&self.pod.info, self.pod.usable_nodes(self.cache))
    }

    /// Of these nodes, every one that the rules about other pods allow, and a few more.
    pub fn shortlist(&self, mut nodes: FixedBitSet) -> FixedBitSet {
        if nodes.is_clear() {
            return nodes;
        }
        nodes.difference_with(&self.closed_domains());
        for test in &self.tests {
            let topology = match test {
                Test::Apart { .. } => continue,
                Test::ClaimInUse(_) => return FixedBitSet::new(),
                Test::Spread(skew) => &skew.topology,
                Test::Colocated { counter, is_first } => {
                    let Counter { topology, counts, .. } = &self.cache.counters.all[*counter];
                    if topology.is_per_node && !is_first {
                        nodes.intersect_with(&counts.keys().map(|node| *node as usize).collect());
                    }
                    topology
                }
            };
            nodes.difference_with(&topology.unlabelled);
        }
        nodes
    }

    /// Whether each node's answer depends on that node's own pods alone.
    pub fn is_per_node(&self) -> bool {
        let counters = &self.cache.counters.all;
        self.devices.as_ref().is_none_or(|devices| devices.is_per_node)
            && self
                .tests
                .iter()
                .all(|test| matches!(test, Test::Apart { counter } if counters[*counter].topology.is_per_node))
    }

    pub fn allows(&self, node: usize) -> bool {
        self.rejection(node).is_none()
    }

    /// Whether the node is eligible and has the resources, whatever the rules about other pods say.
    pub fn has_resources(&self, node: usize) -> bool {
        self.rejection(node).is_none_or(Rejection::depends_on_other_nodes)
    }

    pub fn rejection(&self, node: usize) -> Option<Rejection> {
        let (Cache { nodes, counters, .. }, info) = (self.cache, &self.pod.info);
        if !self.pod.may_use(&nodes.all()[node]) {
            return Some(Rejection::Ineligible);
        }
        if let Some(demand) = self.cache.shortage(info, node) {
            return Some(Rejection::Insufficient { demand });
        }
        let fails = |test: &Test| match test {
            Test::Apart { counter } => counters.all[*counter].has_pod_near(nodes, node),
            Test::Colocated { counter, is_first: true } => {
                nodes.domain(&counters.all[*counter].topology, node).is_none()
            }
            Test::Colocated { counter, .. } => !counters.all[*counter].has_pod_near(nodes, node),
            Test::Spread(skew) => !skew.allows(nodes, node),
            Test::ClaimInUse(_) => true,
        };
        self.tests.iter().position(fails).map(|test| Rejection::OtherPods { test }).or_else(|| {
            let devices = self.devices.as_ref().filter(|devices| !devices.allows(node))?;
            Some(Rejection::Devices { is_per_node: devices.is_per_node })
        })
    }

    /// When none of these nodes allows the pod: what stops it on those where it comes closest.
    pub fn reason(&self, among: std::ops::Range<usize>) -> Unschedulable {
        let demands = &self.pod.info.demands;
        let (mut short, mut last_test) = (vec![0; demands.len()], None);
        let nodes = self.cache.nodes.all();
        let mut usable = self.pod.usable_nodes(self.cache);
        usable.remove_range(..among.start);
        usable.remove_range(among.end..);
        let with_resources = self.cache.with_resources(&self.pod.info, usable.clone());
        let (closest, most) =
            (self.shortlist(with_resources.clone()), if self.devices.is_some() { usize::MAX } else { MAX_ASKED });
        let sample = [&closest, &with_resources, &usable]
            .into_iter()
            .flat_map(|set| set.ones().filter(|node| self.pod.may_use(&nodes[*node])).take(most));
        let tried: FixedBitSet = sample.collect();
        let mut without_devices = Vec::new();
        for (node, rejection) in tried.ones().filter_map(|node| Some((node, self.rejection(node)?))) {
            match rejection {
                Rejection::Ineligible => {}
                Rejection::Insufficient { demand } => short[demand] += 1,
                Rejection::OtherPods { test } => last_test = Some(test).max(last_test),
                Rejection::Devices { .. } => without_devices.push(node),
            }
        }
        let has_devices = |devices: &&DeviceTest| tried.ones().any(|node| devices.allows(node));
        // Where an eligible node has the devices, it is something else that the pod lacks there.
        if let Some(devices) = self.devices.as_ref().filter(|it| !without_devices.is_empty() && !has_devices(it)) {
            return Unschedulable::Devices(devices.reason(&without_devices).into());
        }
        let scarcest = demands.iter().zip(short).filter(|(_, nodes)| *nodes > 0).max_by_key(|(_, nodes)| *nodes);
        match (last_test, scarcest) {
            (Some(test), _) => self.failed_test(&self.tests[test]),
            (None, Some(((column, _), _))) => match &self.cache.columns[*column].supply {
                Supply::Resource(name) => Unschedulable::Resource(name.clone()),
                Supply::Attachments(driver) => Unschedulable::AttachLimit { driver: driver.clone(), limit: None },
                Supply::Volumes(_) => Unschedulable::Storage("an available PersistentVolume for a new PVC".into()),
            },
            (None, None) => self.why_ineligible(among),
        }
    }

    fn why_ineligible(&self, among: std::ops::Range<usize>) -> Unschedulable {
        let (pod, index, list) = (self.pod, self.cache.state.nodes, &self.cache.nodes);
        let infos =
            |set: FixedBitSet| set.into_ones().filter(|node| among.contains(node)).map(|node| &list.all()[node]);
        let mut selected = infos(pod.selected_nodes(self.cache)).filter(|node| pod.selects(node));
        if let Some(reason) = selected.find_map(|node| pod.unmet_volume(node)) {
            return reason.clone();
        }
        let mut new = infos(list.in_state(NodeState::New).clone()).take_while(|_| !pod.eligible.lost_labels.is_empty());
        if let Some(key) = new.find_map(|node| pod.eligible.lost_labels.get(&node.slot)) {
            return Unschedulable::LabelLost(key.clone());
        }
        let mut selected = index.ranks(&pod.profile.selected(index));
        let copies =
            (index.nodes().len()..list.all().len()).filter(|copy| selected.contains(list.all()[*copy].original));
        selected.extend(copies.collect::<Vec<_>>());
        for state in [NodeState::Cordoned, NodeState::Down, NodeState::Gone] {
            selected.difference_with(list.in_state(state));
        }
        let matching = infos(selected);
        let taints = matching.filter_map(|node| pod.profile.blockers(index.at(node.slot)?).into_iter().next());
        let named = pod.profile.own.node_name.iter().map(|name| format!("nodeName {name}"));
        let wanted = words::some(named.chain(pod.profile.requirements().map(|wanted| wanted.to_string())));
        match taints.min_by_key(|taint| !taint.is_transient()) {
            Some(taint) => Unschedulable::Taint(taint),
            None if wanted.is_empty() => Unschedulable::NoNodeLeft,
            None => Unschedulable::NodeAffinity(wanted.into()),
        }
    }

    fn failed_test(&self, test: &Test) -> Unschedulable {
        let counters = &self.cache.counters.all;
        let pod = |counter: &usize| NearbyPod::matching(counters[*counter].topology.key.clone());
        match test {
            Test::Apart { counter } => match &counters[*counter].counted {
                Counted::UsingPort(port) => Unschedulable::HostPort(port.clone()),
                _ => Unschedulable::AntiAffinity(pod(counter)),
            },
            Test::Colocated { counter, .. } => Unschedulable::Affinity(vec![pod(counter)]),
            Test::Spread(skew) => Unschedulable::Spread { topology_key: skew.topology.key.clone(), max_skew: None },
            Test::ClaimInUse(claim) => Unschedulable::ClaimInUse(claim.clone()),
        }
    }
}
