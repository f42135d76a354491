//! What is where during a simulation. Every entry can be taken back, so one ledger serves any number of them.

use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::places::{PlaceStatus, Places};
use super::tallies::{Counted, Tallies};
use crate::engine::model::{Template, Text};
use crate::engine::placement::filters::node_resources::{free, is_from_devices};
use crate::engine::placement::filters::node_volume_limits::{attach_room, disks};
use crate::engine::placement::{ClusterState, NodeSet};

/// Something that a node has only so much of.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Supply {
    /// `pods` counts as one.
    Resource(Text),
    /// Volumes of this driver.
    Attachments(Text),
}

pub struct Column {
    pub supply: Supply,
    /// What the cluster has free, by slot.
    pub at_first: Arc<[i64]>,
    /// By place.
    pub free: Vec<i64>,
    /// The most that any node has free, which makes amounts of different supplies comparable.
    pub scale: f64,
}

/// What a pod takes up wherever it is.
pub struct Footprint {
    pub namespace: Text,
    /// After admission.
    pub template: Template,
    pub priority: i32,
    /// Each with its column.
    pub demands: Vec<(usize, i64)>,
    /// The tallies of its own anti-affinity.
    pub repels: Vec<usize>,
    pub budgets: Vec<usize>,
}

/// A change in the number of pods on a node: of all of them, and of those that are not terminating.
#[derive(Clone, Copy)]
pub struct Shift(i32, i32);

impl Shift {
    pub const ARRIVE: Self = Self(1, 1);
    pub const LEAVE: Self = Self(-1, -1);
    pub const STAY: Self = Self(0, 0);
    pub const BEGIN_TERMINATING: Self = Self(0, -1);
    pub const FINISH_TERMINATING: Self = Self(-1, 0);
}

enum Entry {
    Pod(Rc<Footprint>, usize, Shift),
    /// With the status before.
    Status(usize, PlaceStatus),
    Copy,
}

pub struct Ledger<'a> {
    state: &'a ClusterState<'a>,
    pub places: Places,
    pub columns: Vec<Column>,
    pub tallies: Tallies<'a>,
    entries: Vec<Entry>,
    /// The positions of the entries about pods, by the address of their namespace.
    by_namespace: FxHashMap<usize, Vec<usize>>,
    pods: Text,
}

impl<'a> Ledger<'a> {
    pub fn new(state: &'a ClusterState<'a>) -> Self {
        let places = Places::new(state.nodes);
        let tallies = Tallies::new(state, &places);
        let (columns, entries, by_namespace) = Default::default();
        Self { state, tallies, places, columns, entries, by_namespace, pods: "pods".into() }
    }

    pub fn footprint(&mut self, namespace: &Text, template: Template, budgets: Vec<usize>) -> Footprint {
        let cluster = self.state.cluster;
        self.tallies.meet(&self.places, namespace);
        let requests = template.needs.requests.iter().filter(|(name, amount)| **amount > 0 && *name != "pods");
        let requests = requests.filter(|(name, _)| !is_from_devices(cluster, name));
        let resources = requests.map(|(name, amount)| (name.clone(), *amount)).chain([(self.pods.clone(), 1)]);
        let drivers: Vec<Text> = disks(cluster, namespace, &template.needs).into_iter().map(|(of, _)| of).collect();
        let volumes = drivers.chunk_by(|a, b| a == b).map(|same| (same[0].clone(), same.len() as i64));
        let supplies = (resources.map(|(name, amount)| (Supply::Resource(name), amount)))
            .chain(volumes.map(|(driver, count)| (Supply::Attachments(driver), count)));
        Footprint {
            demands: supplies.map(|(supply, amount)| (self.column(supply), amount)).collect(),
            repels: self.tallies.of_anti_affinity(namespace, &template),
            namespace: namespace.clone(),
            priority: template.needs.priority(),
            template,
            budgets,
        }
    }

    /// No entry bears on a column that is new, since making a footprint opens its columns.
    pub fn column(&mut self, supply: Supply) -> usize {
        self.columns.iter().position(|column| column.supply == supply).unwrap_or_else(|| {
            let at_first = match &supply {
                Supply::Resource(name) => free(self.state, name),
                Supply::Attachments(driver) => attach_room(self.state, driver),
            };
            let free: Vec<i64> = self.places.all().iter().map(|place| at_first[place.slot]).collect();
            let scale = free.iter().max().map_or(1, |most| (*most).max(1)) as f64;
            self.columns.push(Column { supply, at_first, free, scale });
            self.columns.len() - 1
        })
    }

    /// The number of a tally that is up to date with every entry.
    pub fn tally(&mut self, counted: Counted, topology_key: &Text) -> usize {
        let (number, is_new) = self.tallies.open(&self.places, counted, topology_key);
        let bearing = match self.tallies.all[number].counted.namespace() {
            _ if !is_new => Vec::new(),
            Some(namespace) => self.by_namespace.get(&namespace.address()).cloned().unwrap_or_default(),
            None => (0..self.entries.len()).collect(),
        };
        for at in bearing {
            if let Entry::Pod(pod, place, shift) = &self.entries[at]
                && self.tallies.counts(number, &pod.namespace, &pod.template)
            {
                count(&mut self.tallies, &self.places, number, *place, *shift);
            }
        }
        number
    }

    pub fn shift(&mut self, pod: &Rc<Footprint>, place: usize, shift: Shift) {
        self.apply(pod, place, shift);
        self.by_namespace.entry(pod.namespace.address()).or_default().push(self.entries.len());
        self.entries.push(Entry::Pod(pod.clone(), place, shift));
    }

    fn apply(&mut self, pod: &Footprint, place: usize, shift: Shift) {
        for (column, amount) in &pod.demands {
            // Wrapping, so that even an absurd request is taken back exactly.
            let free = &mut self.columns[*column].free[place];
            *free = free.wrapping_sub(amount.wrapping_mul(shift.0.into()));
        }
        for tally in self.tallies.counting(&pod.namespace, &pod.template).iter().chain(&pod.repels) {
            count(&mut self.tallies, &self.places, *tally, place, shift);
        }
    }

    pub fn set_status(&mut self, place: usize, status: PlaceStatus) {
        self.entries.push(Entry::Status(place, self.places.set(place, status)));
    }

    /// Adds an empty node like a real one, given the pods that the cluster has on that.
    pub fn add_copy<'p>(&mut self, original: usize, pods: impl Iterator<Item = &'p Rc<Footprint>>) -> usize {
        let (slot, copy) = (self.places.all()[original].slot, self.places.push_copy(original));
        self.columns.iter_mut().for_each(|column| column.free.push(column.at_first[slot]));
        for (column, amount) in pods.flat_map(|pod| &pod.demands) {
            let free = &mut self.columns[*column].free[copy];
            *free = free.saturating_add(*amount);
        }
        self.entries.push(Entry::Copy);
        copy
    }

    pub fn are_silent(&self, nodes: &NodeSet) -> bool {
        self.places.are_silent(self.state.nodes, nodes)
    }

    /// A moment to rewind to.
    pub fn mark(&self) -> usize {
        self.entries.len()
    }

    pub fn rewind(&mut self, mark: usize) {
        while let Some(entry) = (self.entries.len() > mark).then(|| self.entries.pop()).flatten() {
            match entry {
                Entry::Pod(pod, place, Shift(all, live)) => {
                    self.by_namespace.get_mut(&pod.namespace.address()).and_then(Vec::pop);
                    self.apply(&pod, place, Shift(-all, -live));
                }
                Entry::Status(place, status) => _ = self.places.set(place, status),
                Entry::Copy => {
                    self.places.pop_copy();
                    self.columns.iter_mut().for_each(|column| _ = column.free.pop());
                }
            }
        }
    }
}

fn count(tallies: &mut Tallies, places: &Places, tally: usize, place: usize, Shift(all, live): Shift) {
    let tally = &mut tallies.all[tally];
    tally.add(places, place, if matches!(tally.counted, Counted::Siblings(..)) { live } else { all });
}
