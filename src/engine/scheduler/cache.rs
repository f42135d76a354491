//! What is on each node during a simulation. Every change is logged and can be rewound, so one cache serves any number
//! of simulations.

use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::claims::{ClaimUse, ClaimUsers, distinct};
use super::counters::{Counted, Counters};
use super::devices::Devices;
use super::nodes::{NodeList, NodeState};
use crate::engine::model::{Kind, Needs, Pvc, Template, Text};
use crate::engine::placement::ClusterState;
use crate::engine::placement::devices::uses_devices;
use crate::engine::placement::filters::node_resources::{free, is_from_devices};
use crate::engine::placement::filters::node_volume_limits::{attach_slots, disks};
use crate::engine::placement::filters::volume_binding::{class_of, free_volumes};

/// Stands for no limit, and leaves space to count above it when a pod leaves.
const UNLIMITED: i64 = i64::MAX / 4;

/// Something of which a node has only so much.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Supply {
    /// `pods` is one of them.
    Resource(Text),
    /// Volumes of this driver.
    Attachments(Text),
    /// The available PersistentVolumes that suit such a PVC, whose class has no provisioner.
    Volumes(Box<Pvc>),
}

pub struct Column {
    pub supply: Supply,
    /// What the cluster has free, by slot.
    at_first: Arc<[i64]>,
    /// By node.
    pub free: Vec<i64>,
    /// The most that any node has free at first, which makes amounts of different supplies comparable.
    pub largest: i64,
}

/// What a pod takes up on whichever node it is.
pub struct PodInfo {
    pub namespace: Text,
    /// After admission.
    pub template: Template,
    pub priority: i32,
    /// Each amount with its column.
    pub demands: Vec<(usize, i64)>,
    pub claims: Vec<ClaimUse>,
    pub uses_devices: bool,
    /// The counters of its own anti-affinity terms.
    pub anti_affinity: Vec<usize>,
    /// The caller's numbers for the PDBs that cover it.
    pub pdbs: Vec<usize>,
}

/// A change in the number of pods on a node.
#[derive(Clone, Copy)]
pub struct Delta {
    all: i32,
    not_terminating: i32,
    keeps_devices: bool,
}

impl Delta {
    pub const ASSUME: Self = Self::of(1, 1);
    pub const FORGET: Self = Self::of(-1, -1);
    pub const NONE: Self = Self::of(0, 0);
    pub const BEGIN_TERMINATING: Self = Self::of(0, -1);
    pub const FINISH_TERMINATING: Self = Self::of(-1, 0);

    const fn of(all: i32, not_terminating: i32) -> Self {
        Self { all, not_terminating, keeps_devices: false }
    }

    /// For trying out a preemption, in which the scheduler leaves a victim's devices allocated.
    pub(super) fn keeping_devices(self) -> Self {
        Self { keeps_devices: true, ..self }
    }
}

enum Entry {
    Pod { pod: Rc<PodInfo>, node: usize, delta: Delta, devices_mark: usize },
    State { node: usize, before: NodeState },
    Copy,
}

pub struct Cache<'a> {
    pub state: &'a ClusterState<'a>,
    pub nodes: NodeList,
    pub columns: Vec<Column>,
    pub counters: Counters<'a>,
    pub claim_users: ClaimUsers,
    pub devices: Devices<'a>,
    log: Vec<Entry>,
    /// The positions of the entries about pods, by the address of their namespace.
    by_namespace: FxHashMap<usize, Vec<usize>>,
    pods: Text,
}

impl<'a> Cache<'a> {
    pub fn new(state: &'a ClusterState<'a>) -> Self {
        let nodes = NodeList::new(state.nodes);
        let counters = Counters::new(state, &nodes);
        let (columns, claim_users, log, by_namespace) = Default::default();
        Self {
            state,
            devices: Devices::new(state),
            counters,
            nodes,
            columns,
            claim_users,
            log,
            by_namespace,
            pods: "pods".into(),
        }
    }

    pub fn pod_info(&mut self, namespace: &Text, template: Template, pdbs: Vec<usize>) -> PodInfo {
        let (cluster, needs) = (self.state.cluster, &template.needs);
        self.counters.load_namespace(&self.nodes, namespace);
        let requests = needs.requests.iter().filter(|(name, amount)| **amount > 0 && *name != "pods");
        let resources = requests.map(|(name, amount)| (name.clone(), *amount)).chain([(self.pods.clone(), 1)]);
        let mut demands: Vec<_> =
            resources.map(|(name, amount)| (self.column(Supply::Resource(name)), amount)).collect();
        for supply in self.storage_demands(namespace, needs) {
            let column = self.column(supply);
            match demands.iter_mut().find(|(known, _)| *known == column) {
                Some((_, amount)) => *amount += 1,
                None => demands.push((column, 1)),
            }
        }
        let claims = distinct(&needs.claims).map(|name| {
            let disk = disks(cluster, namespace, &Needs { claims: vec![name.clone()], ..Needs::default() }).pop_first();
            let column = disk.map(|(driver, _)| self.column(Supply::Attachments(driver)));
            self.claim_users.describe((self.state, &self.nodes), namespace, name, column)
        });
        PodInfo {
            demands,
            claims: claims.collect(),
            uses_devices: uses_devices(cluster, needs),
            anti_affinity: self.counters.of_anti_affinity(namespace, &template),
            namespace: namespace.clone(),
            priority: needs.priority(),
            template,
            pdbs,
        }
    }

    /// One item for each volume that the pod attaches, and for each PersistentVolume that its own new PVCs take.
    fn storage_demands(&self, namespace: &Text, needs: &Needs) -> Vec<Supply> {
        let cluster = self.state.cluster;
        let takes_a_volume = |claim: &&Pvc| {
            cluster.is_listed(Kind::PersistentVolume)
                && class_of(cluster, claim).is_some_and(|(_, it)| it.waits_for_consumer && it.provisioner.is_none())
        };
        let volumes = needs.claim_templates.iter().map(|(_, claim)| claim).filter(takes_a_volume);
        let attached = disks(cluster, namespace, needs).into_iter().map(|(driver, _)| Supply::Attachments(driver));
        attached.chain(volumes.map(|claim| Supply::Volumes(claim.clone().into()))).collect()
    }

    /// No entry of the log bears on a new column, since making a `PodInfo` opens its columns.
    pub fn column(&mut self, supply: Supply) -> usize {
        self.columns.iter().position(|column| column.supply == supply).unwrap_or_else(|| {
            let at_first = match &supply {
                Supply::Resource(name) => free_without_devices(self.state, name),
                Supply::Attachments(driver) => attach_slots(self.state, driver),
                Supply::Volumes(claim) => free_volumes(self.state, claim),
            };
            let free: Vec<i64> = self.nodes.all().iter().map(|node| at_first[node.slot].min(UNLIMITED)).collect();
            let largest = free.iter().copied().max().unwrap_or(0);
            self.columns.push(Column { supply, at_first, free, largest });
            self.columns.len() - 1
        })
    }

    /// The number of a counter that is up to date with the log.
    pub(super) fn counter(&mut self, counted: Counted, topology_key: &Text) -> usize {
        let (number, is_new) = self.counters.open(&self.nodes, counted, topology_key);
        let entries = match self.counters.all[number].counted.namespace() {
            _ if !is_new => Vec::new(),
            Some(namespace) => self.by_namespace.get(&namespace.address()).cloned().unwrap_or_default(),
            None => (0..self.log.len()).collect(),
        };
        for at in entries {
            if let Entry::Pod { pod, node, delta, .. } = &self.log[at]
                && self.counters.counts(number, &pod.namespace, &pod.template)
            {
                count(&mut self.counters, &self.nodes, number, *node, *delta);
            }
        }
        number
    }

    /// Assumes a pod on a node, or forgets it there.
    pub fn update(&mut self, pod: &Rc<PodInfo>, node: usize, delta: Delta) {
        self.apply(pod, node, delta);
        self.by_namespace.entry(pod.namespace.address()).or_default().push(self.log.len());
        self.log.push(Entry::Pod { pod: pod.clone(), node, delta, devices_mark: self.devices.mark() });
        match delta.all {
            _ if !pod.uses_devices || delta.keeps_devices => {}
            1.. => self.devices.assume(&self.nodes, pod, node),
            0 => {}
            _ => self.devices.forget(&self.nodes, pod, node),
        }
    }

    fn apply(&mut self, pod: &PodInfo, node: usize, delta: Delta) {
        for (column, amount) in &pod.demands {
            // Wrapping, so that even an absurd request is rewound exactly.
            let free = &mut self.columns[*column].free[node];
            *free = free.wrapping_sub(amount.wrapping_mul(delta.all.into()));
        }
        for claim in &pod.claims {
            // Pods that share a volume attach it once.
            if self.claim_users.add(claim, node, delta.all)
                && let Some(column) = claim.column
            {
                self.columns[column].free[node] += i64::from(delta.all);
            }
        }
        for counter in self.counters.counting(&pod.namespace, &pod.template).iter().chain(&pod.anti_affinity) {
            count(&mut self.counters, &self.nodes, *counter, node, delta);
        }
    }

    pub fn set_state(&mut self, node: usize, state: NodeState) {
        self.log.push(Entry::State { node, before: self.nodes.set(node, state) });
    }

    /// Adds an empty copy of one of the cluster's nodes, given the pods that the cluster has there.
    pub fn add_copy<'p>(&mut self, original: usize, pods: impl Iterator<Item = &'p Rc<PodInfo>>) -> usize {
        let (slot, copy) = (self.nodes.all()[original].slot, self.nodes.push_copy(original));
        for column in &mut self.columns {
            let is_made_by_hand = matches!(column.supply, Supply::Volumes(_));
            column.free.push(if is_made_by_hand { 0 } else { column.at_first[slot].min(UNLIMITED) });
        }
        for (column, amount) in pods.flat_map(|pod| &pod.demands) {
            let free = &mut self.columns[*column].free[copy];
            *free = free.saturating_add(*amount);
        }
        self.devices.touch(copy);
        self.log.push(Entry::Copy);
        copy
    }

    /// The PVC that would keep the pod from starting on this node, as its volume is attached to another.
    pub fn attached_elsewhere<'p>(&self, pod: &'p PodInfo, node: usize) -> Option<(&'p Text, usize)> {
        let mut claims = pod.claims.iter().filter(|claim| claim.is_for_one_node);
        claims.find_map(|claim| Some((&claim.name, self.claim_users.nodes(claim).find(|other| *other != node)?)))
    }

    /// A moment to rewind to.
    pub fn mark(&self) -> usize {
        self.log.len()
    }

    pub fn rewind(&mut self, mark: usize) {
        while let Some(entry) = (self.log.len() > mark).then(|| self.log.pop()).flatten() {
            match entry {
                Entry::Pod { pod, node, delta, devices_mark } => {
                    self.devices.rewind(devices_mark);
                    self.by_namespace.get_mut(&pod.namespace.address()).and_then(Vec::pop);
                    self.apply(&pod, node, Delta::of(-delta.all, -delta.not_terminating));
                }
                Entry::State { node, before } => _ = self.nodes.set(node, before),
                Entry::Copy => {
                    self.nodes.pop_copy();
                    self.columns.iter_mut().for_each(|column| _ = column.free.pop());
                }
            }
        }
    }
}

/// A node that lists none of an extended resource may have devices that supply it, which `Devices` counts.
fn free_without_devices(state: &ClusterState, resource: &Text) -> Arc<[i64]> {
    let mut free = free(state, resource);
    if is_from_devices(state.cluster, resource) {
        let unlisted = state.nodes.iter().filter(|(_, node)| node.allocatable.get(resource).is_none_or(|it| *it == 0));
        unlisted.for_each(|(slot, _)| Arc::make_mut(&mut free)[slot] = UNLIMITED);
    }
    free
}

fn count(counters: &mut Counters, nodes: &NodeList, counter: usize, node: usize, delta: Delta) {
    let counter = &mut counters.all[counter];
    let is_for_spread = matches!(counter.counted, Counted::Spreading(..));
    counter.add(nodes, node, if is_for_spread { delta.not_terminating } else { delta.all });
}
