//! Running counts of pods by topology domain, which is all that ports, affinity and spread need to know.

use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::places::Places;
use super::selecting::{PodFinder, Selectors};
use crate::engine::model::{HostPort, Labels, Pod, PodTerm, Selector, Template, Text, label};
use crate::engine::placement::filters::inter_pod_affinity::selects;
use crate::engine::placement::{ClusterState, NodeIndex};

/// The domains of one label, as numbers.
pub struct Topology {
    pub key: Text,
    by_slot: Vec<Option<u32>>,
    /// Each node is a domain, and so is a copy of it.
    pub is_per_node: bool,
}

impl Topology {
    /// With no key, every node is a domain.
    fn new(nodes: &NodeIndex, key: &Text) -> Self {
        let mut by_slot = vec![key.is_empty().then_some(0); nodes.slot_count()];
        let values = nodes.labels().get(key).into_iter().flatten();
        let mut is_per_node = true;
        for ((value, slots), domain) in values.zip(0..) {
            is_per_node &= slots.len() == 1 && (key == label::HOSTNAME || nodes.slot(value) == Some(slots[0]));
            slots.iter().for_each(|slot| by_slot[*slot] = Some(domain));
        }
        Self { key: key.clone(), by_slot, is_per_node }
    }

    pub fn domain(&self, places: &Places, place: usize) -> Option<u32> {
        let shared = self.by_slot[places.all()[place].slot]?;
        Some(if self.is_per_node { place as u32 } else { shared })
    }
}

/// Which pods a tally counts. The text is the namespace in which the rule is written.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Counted {
    /// Those that all of these terms select.
    Selected(Text, Vec<PodTerm>),
    /// Those that have this anti-affinity.
    Repelling(Text, PodTerm),
    /// Those that a spread constraint counts, and so none that is terminating.
    Siblings(Text, Selector),
    Holding(HostPort),
}

impl Counted {
    /// The one namespace whose pods it could count, if there is just one.
    pub fn namespace(&self) -> Option<&Text> {
        match self {
            Self::Selected(home, terms) => scope(home, &terms[0]),
            Self::Siblings(home, _) => Some(home),
            Self::Repelling(..) | Self::Holding(_) => None,
        }
    }
}

pub struct Tally {
    pub counted: Counted,
    pub topology: Rc<Topology>,
    /// Without the empty domains.
    pub counts: FxHashMap<u32, i32>,
    /// Grows with every change.
    pub version: u64,
}

impl Tally {
    pub fn add(&mut self, places: &Places, place: usize, amount: i32) {
        let Some(domain) = self.topology.domain(places, place) else { return };
        self.version += 1;
        let count = self.counts.entry(domain).or_default();
        *count += amount;
        if *count == 0 {
            self.counts.remove(&domain);
        }
    }

    pub fn has_pod_near(&self, places: &Places, place: usize) -> bool {
        self.topology.domain(places, place).is_some_and(|domain| self.counts.contains_key(&domain))
    }
}

pub struct Tallies<'a> {
    state: &'a ClusterState<'a>,
    pub finder: PodFinder<'a>,
    pub all: Vec<Tally>,
    numbers: FxHashMap<(Counted, Text), usize>,
    topologies: FxHashMap<Text, Rc<Topology>>,
    /// The tallies that count by labels.
    selecting: Selectors,
    /// The tallies of `Counted::Repelling`, by whom they repel.
    repelling: Selectors,
    by_port: FxHashMap<i32, Vec<usize>>,
    /// The namespaces whose own anti-affinity has been counted.
    met: FxHashSet<Text>,
}

/// The one namespace that a term looks at, if it names no others.
fn scope<'t>(home: &'t Text, term: &PodTerm) -> Option<&'t Text> {
    term.is_local().then_some(home)
}

impl<'a> Tallies<'a> {
    pub fn new(state: &'a ClusterState<'a>, places: &Places) -> Self {
        let mut tallies = Self {
            state,
            finder: PodFinder::new(state.cluster),
            all: Vec::new(),
            numbers: FxHashMap::default(),
            topologies: FxHashMap::default(),
            selecting: Selectors::default(),
            repelling: Selectors::default(),
            by_port: FxHashMap::default(),
            met: FxHashSet::default(),
        };
        tallies.count_repelling(places, state.cluster.repelling_widely().collect());
        tallies
    }

    /// To be called before a pod of this namespace moves, or looks for a node.
    pub fn meet(&mut self, places: &Places, namespace: &Text) {
        if self.met.insert(namespace.clone()) {
            self.count_repelling(places, self.state.cluster.repelling_within(namespace).collect());
        }
    }

    fn count_repelling(&mut self, places: &Places, pods: Vec<&Arc<Pod>>) {
        for alike in pods.chunk_by(|a, b| a.template.needs == b.template.needs && a.key.namespace == b.key.namespace) {
            for tally in self.of_anti_affinity(&alike[0].key.namespace, &alike[0].template) {
                self.count(places, tally, alike);
            }
        }
    }

    pub fn topology(&mut self, key: &Text) -> Rc<Topology> {
        self.topologies.entry(key.clone()).or_insert_with(|| Topology::new(self.state.nodes, key).into()).clone()
    }

    /// The tallies that a pod joins by having anti-affinity.
    pub fn of_anti_affinity(&mut self, namespace: &Text, template: &Template) -> Vec<usize> {
        let mut tally = |term: &PodTerm| {
            let (number, is_new) = self.find(Counted::Repelling(namespace.clone(), term.clone()), &term.topology_key);
            if let Some(selector) = term.label_selector.as_ref().filter(|_| is_new) {
                self.repelling.insert(scope(namespace, term), selector, number);
            }
            number
        };
        template.needs.anti_affinity.iter().map(&mut tally).collect()
    }

    /// The tally's number, and whether it is new. A new one counts the cluster as it is.
    pub fn open(&mut self, places: &Places, counted: Counted, key: &Text) -> (usize, bool) {
        let (number, is_new) = self.find(counted.clone(), key);
        if is_new {
            let selector = match &counted {
                Counted::Selected(_, terms) => terms[0].label_selector.as_ref(),
                Counted::Siblings(_, selector) => Some(selector),
                _ => None,
            };
            let (namespace, mut pods) = (counted.namespace(), Vec::new());
            if let Some(selector) = selector {
                self.selecting.insert(namespace, selector, number);
                pods = self.finder.matching(namespace, selector);
            } else if let Counted::Holding(port) = &counted {
                self.by_port.entry(port.port).or_default().push(number);
                pods.extend(self.state.cluster.port_holders());
            }
            pods.retain(|pod| self.counts(number, &pod.key.namespace, &pod.template));
            pods.retain(|pod| !pod.terminating || !matches!(counted, Counted::Siblings(..)));
            self.count(places, number, &pods);
        }
        (number, is_new)
    }

    fn find(&mut self, counted: Counted, key: &Text) -> (usize, bool) {
        let next = self.all.len();
        let number = *self.numbers.entry((counted.clone(), key.clone())).or_insert(next);
        if number == next {
            let topology = self.topology(key);
            self.all.push(Tally { counted, topology, counts: FxHashMap::default(), version: 0 });
        }
        (number, number == next)
    }

    fn count(&mut self, places: &Places, tally: usize, pods: &[&Arc<Pod>]) {
        for place in pods.iter().filter_map(|pod| places.named(self.state.nodes, pod.node.as_ref()?)) {
            self.all[tally].add(places, place, 1);
        }
    }

    /// Whether a tally from `open` counts such a pod.
    pub fn counts(&self, tally: usize, namespace: &Text, template: &Template) -> bool {
        let labels = &template.labels;
        match &self.all[tally].counted {
            Counted::Selected(home, terms) => {
                terms.iter().all(|term| selects(self.state, term, home, namespace, labels))
            }
            Counted::Siblings(home, selector) => home == namespace && selector.matches(labels),
            Counted::Holding(port) => template.needs.ports.iter().any(|held| held.clashes_with(port)),
            Counted::Repelling(..) => false,
        }
    }

    /// The tallies from `open` that count such a pod.
    pub fn counting(&self, namespace: &Text, template: &Template) -> Vec<usize> {
        let by_port = template.needs.ports.iter().filter_map(|port| self.by_port.get(&port.port)).flatten().copied();
        let candidates = self.selecting.candidates(namespace, &template.labels).chain(by_port);
        let mut found: Vec<usize> = candidates.filter(|tally| self.counts(*tally, namespace, template)).collect();
        found.sort();
        found.dedup();
        found
    }

    /// The tallies of the pods whose anti-affinity keeps such a pod away.
    pub fn repelling(&self, namespace: &Text, labels: &Labels) -> Vec<usize> {
        let repels = |tally: &usize| match &self.all[*tally].counted {
            Counted::Repelling(home, term) => selects(self.state, term, home, namespace, labels),
            _ => false,
        };
        self.repelling.candidates(namespace, labels).filter(repels).collect()
    }
}
