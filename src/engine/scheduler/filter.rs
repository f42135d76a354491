//! The scheduler's filters, read off the cache.

use super::cache::{Cache, Supply};
use super::counters::Counted;
use super::devices::DeviceTest;
use super::nodes::NodeState;
use super::queued_pod::{Constraint, QueuedPod};
use super::spread::Skew;
use crate::engine::model::{Text, words};
use crate::engine::placement::{NearbyPod, Unschedulable};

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
            let repelling = counters.repelling(&info.namespace, &info.template.labels);
            tests.extend(repelling.into_iter().map(|counter| Test::Apart { counter }));
            let in_use = info.claims.iter().filter(|it| it.is_for_one_pod && cache.claim_users.count(it) > 0);
            tests.extend(in_use.map(|claim| Test::ClaimInUse(claim.name.clone())));
        }
        let others = Self { cache, pod, tests, devices: None };
        let devices = cache.devices.test(&cache.nodes, info).filter(|_| pod.profile.own.node_name.is_none());
        Self { devices: devices.map(|test| test.with_errors_on(|node| others.allows(node))), ..others }
    }

    /// A number that stays the same while nothing changes that a node's answer depends on, other than the node itself.
    pub fn stamp(cache: &Cache, pod: &QueuedPod) -> u64 {
        let (counters, info, mut stamp) = (&cache.counters.all, &pod.info, 0);
        let of_shared_domain = |it: &usize| if counters[*it].topology.is_per_node { 0 } else { counters[*it].version };
        for constraint in &pod.constraints {
            stamp += match constraint {
                Constraint::Apart(counter) => of_shared_domain(counter),
                Constraint::Colocated { counters: near, .. } => near.iter().map(|it| counters[*it].version).sum(),
                Constraint::Spread(rule) => rule.siblings.map_or(0, |it| counters[it].version) + cache.nodes.version(),
            };
        }
        let is_claim_free = info.claims.iter().all(|it| !it.is_for_one_pod || cache.claim_users.count(it) == 0);
        stamp +=
            cache.counters.repelling(&info.namespace, &info.template.labels).iter().map(of_shared_domain).sum::<u64>();
        stamp += if info.uses_devices { cache.devices.time } else { 0 };
        stamp * 2 + u64::from(is_claim_free)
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
        let (Cache { nodes, columns, counters, claim_users, .. }, info) = (self.cache, &self.pod.info);
        if !self.pod.may_use(&nodes.all()[node]) {
            return Some(Rejection::Ineligible);
        }
        let lacks = |(column, amount): &(usize, i64)| {
            columns[*column].free[node] < *amount && {
                let claims = info.claims.iter().filter(|claim| claim.column == Some(*column));
                let new = amount - claims.filter(|claim| claim_users.is_used_on(claim, node)).count() as i64;
                new > 0 && columns[*column].free[node] < new
            }
        };
        if let Some(demand) = info.demands.iter().position(lacks) {
            return Some(Rejection::Insufficient { demand });
        }
        let fails = |test: &Test| match test {
            Test::Apart { counter } => counters.all[*counter].has_pod_near(nodes, node),
            Test::Colocated { counter, is_first: true } => {
                counters.all[*counter].topology.domain(nodes, node).is_none()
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
        let tried = if self.pod.is_cut_off(self.cache) { 0..0 } else { among.clone() };
        let mut without_devices = Vec::new();
        for (node, rejection) in tried.filter_map(|node| Some((node, self.rejection(node)?))) {
            match rejection {
                Rejection::Ineligible => {}
                Rejection::Insufficient { demand } => short[demand] += 1,
                Rejection::OtherPods { test } => last_test = Some(test).max(last_test),
                Rejection::Devices { .. } => without_devices.push(node),
            }
        }
        let has_devices = |devices: &&DeviceTest| {
            among.clone().any(|node| self.pod.may_use(&self.cache.nodes.all()[node]) && devices.allows(node))
        };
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
        let (pod, index, nodes) = (self.pod, self.cache.state.nodes, &self.cache.nodes.all()[among]);
        if let Some(reason) = nodes.iter().filter(|node| pod.selects(node)).find_map(|node| pod.unmet_volume(node)) {
            return reason.clone();
        }
        let mut new = nodes.iter().filter(|node| node.state == NodeState::New);
        if let Some(key) = new.find_map(|node| pod.eligible.lost_labels.get(&node.slot)) {
            return Unschedulable::LabelLost(key.clone());
        }
        let selected = pod.profile.selected(index);
        let matching = nodes.iter().filter(|node| node.takes_pods() && selected.contains(node.slot));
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
