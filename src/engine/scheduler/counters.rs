//! Running counts of pods by topology domain, which is all that ports, affinity and spread need to know.

use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::nodes::NodeList;
use super::selectors::{PodFinder, Selectors};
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
    fn new(index: &NodeIndex, key: &Text) -> Self {
        let mut by_slot = vec![key.is_empty().then_some(0); index.slot_count()];
        let values = index.labels().get(key).into_iter().flatten();
        let mut is_per_node = true;
        for ((value, slots), domain) in values.zip(0..) {
            is_per_node &= slots.len() == 1 && (key == label::HOSTNAME || index.slot(value) == Some(slots[0]));
            slots.iter().for_each(|slot| by_slot[*slot] = Some(domain));
        }
        Self { key: key.clone(), by_slot, is_per_node }
    }

    pub fn domain(&self, nodes: &NodeList, node: usize) -> Option<u32> {
        let shared = self.by_slot[nodes.all()[node].slot]?;
        Some(if self.is_per_node { node as u32 } else { shared })
    }
}

/// Which pods a counter counts. The text is the namespace in which the rule is written.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Counted {
    /// Those that all of these terms select.
    Selected(Text, Vec<PodTerm>),
    /// Those that have this anti-affinity.
    WithAntiAffinity(Text, PodTerm),
    /// Those that a spread constraint counts, and so none that is terminating.
    Spreading(Text, Selector),
    UsingPort(HostPort),
}

impl Counted {
    /// The one namespace whose pods it could count, if there is just one.
    pub fn namespace(&self) -> Option<&Text> {
        match self {
            Self::Selected(home, terms) => scope(home, &terms[0]),
            Self::Spreading(home, _) => Some(home),
            Self::WithAntiAffinity(..) | Self::UsingPort(_) => None,
        }
    }
}

pub struct Counter {
    pub counted: Counted,
    pub topology: Rc<Topology>,
    /// Without the empty domains.
    pub counts: FxHashMap<u32, i32>,
    /// Grows with every change.
    pub version: u64,
}

impl Counter {
    pub fn add(&mut self, nodes: &NodeList, node: usize, amount: i32) {
        let Some(domain) = self.topology.domain(nodes, node) else { return };
        self.version += 1;
        let count = self.counts.entry(domain).or_default();
        *count += amount;
        if *count == 0 {
            self.counts.remove(&domain);
        }
    }

    pub fn has_pod_near(&self, nodes: &NodeList, node: usize) -> bool {
        self.topology.domain(nodes, node).is_some_and(|domain| self.counts.contains_key(&domain))
    }
}

pub struct Counters<'a> {
    state: &'a ClusterState<'a>,
    pub finder: PodFinder<'a>,
    pub all: Vec<Counter>,
    numbers: FxHashMap<(Counted, Text), usize>,
    topologies: FxHashMap<Text, Rc<Topology>>,
    /// The counters that count by labels.
    selecting: Selectors,
    /// The counters of `Counted::WithAntiAffinity`, by whom they repel.
    repelling: Selectors,
    by_port: FxHashMap<i32, Vec<usize>>,
    /// The namespaces whose own anti-affinity has been counted.
    loaded: FxHashSet<Text>,
}

/// The one namespace that a term looks at, if it names no others.
fn scope<'t>(home: &'t Text, term: &PodTerm) -> Option<&'t Text> {
    term.is_local().then_some(home)
}

impl<'a> Counters<'a> {
    pub fn new(state: &'a ClusterState<'a>, nodes: &NodeList) -> Self {
        let mut counters = Self {
            state,
            finder: PodFinder::new(state.cluster),
            all: Vec::new(),
            numbers: FxHashMap::default(),
            topologies: FxHashMap::default(),
            selecting: Selectors::default(),
            repelling: Selectors::default(),
            by_port: FxHashMap::default(),
            loaded: FxHashSet::default(),
        };
        counters.count_repelling(nodes, state.cluster.repelling_widely().collect());
        counters
    }

    /// To be called before a pod of this namespace moves, or looks for a node.
    pub fn load_namespace(&mut self, nodes: &NodeList, namespace: &Text) {
        if self.loaded.insert(namespace.clone()) {
            self.count_repelling(nodes, self.state.cluster.repelling_within(namespace).collect());
        }
    }

    fn count_repelling(&mut self, nodes: &NodeList, pods: Vec<&Arc<Pod>>) {
        for alike in pods.chunk_by(|a, b| a.template.needs == b.template.needs && a.key.namespace == b.key.namespace) {
            for counter in self.of_anti_affinity(&alike[0].key.namespace, &alike[0].template) {
                self.count(nodes, counter, alike);
            }
        }
    }

    pub fn topology(&mut self, key: &Text) -> Rc<Topology> {
        self.topologies.entry(key.clone()).or_insert_with(|| Topology::new(self.state.nodes, key).into()).clone()
    }

    /// The counters that a pod joins by having anti-affinity.
    pub fn of_anti_affinity(&mut self, namespace: &Text, template: &Template) -> Vec<usize> {
        let mut counter = |term: &PodTerm| {
            let (number, is_new) =
                self.find(Counted::WithAntiAffinity(namespace.clone(), term.clone()), &term.topology_key);
            if let Some(selector) = term.label_selector.as_ref().filter(|_| is_new) {
                self.repelling.insert(scope(namespace, term), selector, number);
            }
            number
        };
        template.needs.anti_affinity.iter().map(&mut counter).collect()
    }

    /// The counter's number, and whether it is new. A new one counts the cluster as it is.
    pub fn open(&mut self, nodes: &NodeList, counted: Counted, key: &Text) -> (usize, bool) {
        let (number, is_new) = self.find(counted.clone(), key);
        if is_new {
            let selector = match &counted {
                Counted::Selected(_, terms) => terms[0].label_selector.as_ref(),
                Counted::Spreading(_, selector) => Some(selector),
                _ => None,
            };
            let (namespace, mut pods) = (counted.namespace(), Vec::new());
            if let Some(selector) = selector {
                self.selecting.insert(namespace, selector, number);
                pods = self.finder.matching(namespace, selector);
            } else if let Counted::UsingPort(port) = &counted {
                self.by_port.entry(port.port).or_default().push(number);
                pods.extend(self.state.cluster.port_holders());
            }
            pods.retain(|pod| self.counts(number, &pod.key.namespace, &pod.template));
            pods.retain(|pod| !pod.terminating || !matches!(counted, Counted::Spreading(..)));
            self.count(nodes, number, &pods);
        }
        (number, is_new)
    }

    fn find(&mut self, counted: Counted, key: &Text) -> (usize, bool) {
        let next = self.all.len();
        let number = *self.numbers.entry((counted.clone(), key.clone())).or_insert(next);
        if number == next {
            let topology = self.topology(key);
            self.all.push(Counter { counted, topology, counts: FxHashMap::default(), version: 0 });
        }
        (number, number == next)
    }

    fn count(&mut self, nodes: &NodeList, counter: usize, pods: &[&Arc<Pod>]) {
        for node in pods.iter().filter_map(|pod| nodes.named(self.state.nodes, pod.node.as_ref()?)) {
            self.all[counter].add(nodes, node, 1);
        }
    }

    /// Whether a counter from `open` counts such a pod.
    pub fn counts(&self, counter: usize, namespace: &Text, template: &Template) -> bool {
        let labels = &template.labels;
        match &self.all[counter].counted {
            Counted::Selected(home, terms) => {
                terms.iter().all(|term| selects(self.state, term, home, namespace, labels))
            }
            Counted::Spreading(home, selector) => home == namespace && selector.matches(labels),
            Counted::UsingPort(port) => template.needs.ports.iter().any(|held| held.clashes_with(port)),
            Counted::WithAntiAffinity(..) => false,
        }
    }

    /// The counters from `open` that count such a pod.
    pub fn counting(&self, namespace: &Text, template: &Template) -> Vec<usize> {
        let by_port = template.needs.ports.iter().filter_map(|port| self.by_port.get(&port.port)).flatten().copied();
        let candidates = self.selecting.candidates(namespace, &template.labels).chain(by_port);
        let mut found: Vec<usize> = candidates.filter(|counter| self.counts(*counter, namespace, template)).collect();
        found.sort();
        found.dedup();
        found
    }

    /// The counters of the pods whose anti-affinity keeps such a pod away.
    pub fn repelling(&self, namespace: &Text, labels: &Labels) -> Vec<usize> {
        let repels = |counter: &usize| match &self.all[*counter].counted {
            Counted::WithAntiAffinity(home, term) => selects(self.state, term, home, namespace, labels),
            _ => false,
        };
        self.repelling.candidates(namespace, labels).filter(repels).collect()
    }
}
