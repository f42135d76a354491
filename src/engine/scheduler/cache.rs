//! What is on each node during a simulation. Every change is logged and can be rewound, so one cache serves any number
//! of simulations.

use std::rc::Rc;

use fixedbitset::FixedBitSet;

use super::claims::{ClaimUse, ClaimUsers, distinct};
use super::counters::{Counted, Counters, Found};
use super::devices::Devices;
use super::moves::Moves;
use super::nodes::{NodeList, NodeState};
use crate::engine::model::{Kind, Needs, Pvc, Template, Text};
use crate::engine::placement::devices::uses_devices;

use super::column::{Column, Supply};
use crate::engine::placement::ClusterState;
use crate::engine::placement::filters::node_volume_limits::disks;
use crate::engine::placement::filters::volume_binding::class_of;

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
    pub(super) counted_by: Found,
    pub(super) repelled_by: Found,
}

impl PodInfo {
    /// Without the attachments, which it may share with a pod that is there already.
    pub fn own_demands(&self) -> impl Iterator<Item = (usize, i64)> {
        self.demands.iter().copied().filter(|(column, _)| self.claims.iter().all(|it| it.column != Some(*column)))
    }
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
    /// It covers this much of the log, and is brought up to date only for a new counter.
    moves: (Moves, usize),
    pods: Text,
}

impl<'a> Cache<'a> {
    pub fn new(state: &'a ClusterState<'a>) -> Self {
        let (nodes, counters, devices) = (NodeList::new(state.nodes), Counters::new(state), Devices::new(state));
        let (columns, claim_users, log, moves) = Default::default();
        Self { state, devices, counters, nodes, columns, claim_users, log, moves, pods: "pods".into() }
    }

    pub fn pod_info(&mut self, namespace: &Text, template: Template, pdbs: Vec<usize>) -> PodInfo {
        let (cluster, needs) = (self.state.cluster, &template.needs);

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
            self.claim_users.describe(self.state, namespace, name, column)
        });
        let claims = claims.collect();
        let terms = needs.anti_affinity.iter();
        PodInfo {
            demands,
            claims,
            uses_devices: uses_devices(cluster, needs),
            anti_affinity: terms.map(|term| self.counters.of_anti_affinity(&self.nodes, namespace, term)).collect(),
            namespace: namespace.clone(),
            priority: needs.priority(),
            template,
            pdbs,
            counted_by: Found::default(),
            repelled_by: Found::default(),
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
            self.columns.push(Column::new(self.state, &self.nodes, supply));
            self.columns.len() - 1
        })
    }

    /// The number of a counter that is up to date with the log.
    pub(super) fn counter(&mut self, counted: Counted, topology_key: &Text) -> usize {
        let (number, is_new) = self.counters.open(&self.nodes, counted, topology_key);
        let entries = if is_new { self.entries_for(number) } else { Vec::new() };
        for at in entries {
            if let Entry::Pod { pod, node, delta, .. } = &self.log[at]
                && self.counters.counts(number, &pod.namespace, &pod.template)
            {
                count(&mut self.counters, &self.nodes, number, *node, *delta);
            }
        }
        number
    }

    /// The positions in the log that may be about a counter's pods.
    fn entries_for(&mut self, counter: usize) -> Vec<usize> {
        let ((moves, covered), counted) = (&mut self.moves, &self.counters.all[counter].counted);
        for (position, entry) in self.log.iter().enumerate().skip(std::mem::replace(covered, self.log.len())) {
            if let Entry::Pod { pod, .. } = entry {
                moves.push(pod, position);
            }
        }
        let found = counted.selector().and_then(|selector| moves.candidates(counted.namespace(), selector));
        found.unwrap_or_else(|| (0..self.log.len()).collect())
    }

    /// The first of the pod's demands that the node cannot meet.
    pub fn shortage(&self, pod: &PodInfo, node: usize) -> Option<usize> {
        pod.demands.iter().position(|(column, amount)| {
            let free = self.columns[*column].free[node];
            free < *amount && {
                let claims = pod.claims.iter().filter(|claim| claim.column == Some(*column));
                let new = amount - claims.filter(|claim| self.claim_users.is_used_on(claim, node)).count() as i64;
                new > 0 && free < new
            }
        })
    }

    /// Of these nodes, those that meet the pod's `own_demands`.
    pub fn with_resources(&self, pod: &PodInfo, mut nodes: FixedBitSet) -> FixedBitSet {
        pod.own_demands().for_each(|(column, amount)| self.columns[column].keep_at_least(&mut nodes, amount));
        nodes
    }

    /// Assumes a pod on a node, or forgets it there.
    pub fn update(&mut self, pod: &Rc<PodInfo>, node: usize, delta: Delta) {
        self.apply(pod, node, delta);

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
            let column = &mut self.columns[*column];
            column.set(node, column.free[node].wrapping_sub(amount.wrapping_mul(delta.all.into())));
        }
        for claim in &pod.claims {
            // Pods that share a volume attach it once.
            if self.claim_users.add(claim, node, delta.all)
                && let Some(column) = claim.column
            {
                let column = &mut self.columns[column];
                column.set(node, column.free[node] + i64::from(delta.all));
            }
        }
        for counter in self.counters.counting(pod).iter().chain(&pod.anti_affinity) {
            count(&mut self.counters, &self.nodes, *counter, node, delta);
        }
    }

    pub fn set_state(&mut self, node: usize, state: NodeState) {
        self.log.push(Entry::State { node, before: self.nodes.set(node, state) });
    }

    /// Adds an empty copy of one of the cluster's nodes, given the pods that the cluster has there.
    pub fn add_copy<'p>(&mut self, original: usize, pods: impl Iterator<Item = &'p Rc<PodInfo>>) -> usize {
        let (slot, copy) = (self.nodes.all()[original].slot, self.nodes.push_copy(original));
        self.columns.iter_mut().for_each(|column| column.push_copy(slot));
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
                    if self.log.len() < self.moves.1 {
                        self.moves.0.pop(&pod);
                    }
                    self.apply(&pod, node, Delta::of(-delta.all, -delta.not_terminating));
                }
                Entry::State { node, before } => _ = self.nodes.set(node, before),
                Entry::Copy => {
                    self.nodes.pop_copy();
                    self.columns.iter_mut().for_each(|column| _ = column.free.pop());
                }
            }
        }
        self.moves.1 = self.moves.1.min(mark);
    }
}

fn count(counters: &mut Counters, nodes: &NodeList, counter: usize, node: usize, delta: Delta) {
    let counter = &mut counters.all[counter];
    let is_for_spread = matches!(counter.counted, Counted::Spreading(..));
    counter.add(nodes, node, if is_for_spread { delta.not_terminating } else { delta.all });
}
