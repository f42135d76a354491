//! Running counts of pods by topology domain, which is all that ports, affinity and spread need to know.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::cache::PodInfo;
use super::nodes::NodeList;
use crate::engine::model::{HostPort, Labels, Pod, PodTerm, Selector, Selectors, Template, Text};
use crate::engine::placement::filters::inter_pod_affinity::{repelling, selects};
use crate::engine::placement::{ClusterState, Topology};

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

    /// A selector that matches every pod which it counts.
    pub fn selector(&self) -> Option<&Selector> {
        match self {
            Self::Selected(_, terms) => terms[0].label_selector.as_ref(),
            Self::Spreading(_, selector) => Some(selector),
            Self::WithAntiAffinity(..) | Self::UsingPort(_) => None,
        }
    }
}

pub struct Counter {
    pub counted: Counted,
    pub topology: Arc<Topology>,
    /// Without the empty domains.
    pub counts: FxHashMap<u32, i32>,
    /// A hash of the counts, kept up to date with them.
    pub fingerprint: u64,
}

impl Counter {
    pub fn add(&mut self, nodes: &NodeList, node: usize, amount: i32) {
        let Some(domain) = nodes.domain(&self.topology, node) else { return };
        let weight = fastrand::Rng::with_seed(domain.into()).u64(..);
        self.fingerprint = self.fingerprint.wrapping_add(weight.wrapping_mul(amount as u64));
        let count = self.counts.entry(domain).or_default();
        *count += amount;
        if *count == 0 {
            self.counts.remove(&domain);
        }
    }

    pub fn has_pod_near(&self, nodes: &NodeList, node: usize) -> bool {
        nodes.domain(&self.topology, node).is_some_and(|domain| self.has_pod_in(domain))
    }

    pub fn has_pod_in(&self, domain: u32) -> bool {
        self.counts.contains_key(&domain)
    }
}

/// Some counters' numbers, and how many counters there were when they were looked for.
#[derive(Default)]
pub struct Found(RefCell<Option<(usize, Rc<[usize]>)>>);

impl Found {
    fn get(&self, counters: usize, find: impl FnOnce() -> Vec<usize>) -> Rc<[usize]> {
        let mut found = self.0.borrow_mut();
        found.take_if(|(then, _)| *then != counters);
        found.get_or_insert_with(|| (counters, find().into())).1.clone()
    }
}

pub struct Counters<'a> {
    state: &'a ClusterState<'a>,

    pub all: Vec<Counter>,
    numbers: FxHashMap<(Counted, Text), usize>,

    /// The counters that count by labels.
    selecting: Selectors,
    /// The counters of `Counted::WithAntiAffinity`, by whom they repel.
    repelling: Selectors,
    by_port: FxHashMap<i32, Vec<usize>>,
}

/// The one namespace that a term looks at, if it names no others.
fn scope<'t>(home: &'t Text, term: &PodTerm) -> Option<&'t Text> {
    term.is_local().then_some(home)
}

impl<'a> Counters<'a> {
    pub fn new(state: &'a ClusterState<'a>) -> Self {
        let (all, numbers, selecting, repelling, by_port) = Default::default();
        Self { state, all, numbers, selecting, repelling, by_port }
    }

    /// To be called before such a pod looks for a node.
    pub fn count_repelling(&mut self, nodes: &NodeList, namespace: &Text, labels: &Labels) {
        for other in repelling(self.state, namespace, labels) {
            self.of_anti_affinity(nodes, &other.namespace, &other.term);
        }
    }

    /// The counter that a pod joins by having this anti-affinity. A new one counts the cluster as it is, since no pod
    /// can have moved that has it.
    pub fn of_anti_affinity(&mut self, nodes: &NodeList, namespace: &Text, term: &PodTerm) -> usize {
        let (number, is_new) =
            self.find(Counted::WithAntiAffinity(namespace.clone(), term.clone()), &term.topology_key);
        if let Some(selector) = term.label_selector.as_ref().filter(|_| is_new) {
            self.repelling.insert(scope(namespace, term), selector, number);
            self.count(nodes, number, &self.state.cluster.pods_with_anti_affinity(namespace, term));
        }
        number
    }

    /// The counter's number, and whether it is new. A new one counts the cluster as it is.
    pub fn open(&mut self, nodes: &NodeList, counted: Counted, key: &Text) -> (usize, bool) {
        let (number, is_new) = self.find(counted, key);
        if is_new {
            let (counted, mut pods) = (&self.all[number].counted, Vec::new());
            if let Some(selector) = counted.selector() {
                self.selecting.insert(counted.namespace(), selector, number);
                pods = self.state.cluster.pods_matching(counted.namespace(), selector);
            } else if let Counted::UsingPort(port) = counted {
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
        let number = *self.numbers.entry((counted, key.clone())).or_insert_with_key(|(counted, key)| {
            let (counted, topology) = (counted.clone(), self.state.nodes.topology(key));
            self.all.push(Counter { counted, topology, counts: FxHashMap::default(), fingerprint: 0 });
            next
        });
        (number, number == next)
    }

    fn count(&mut self, nodes: &NodeList, counter: usize, pods: &[&Arc<Pod>]) {
        for node in pods.iter().filter_map(|pod| self.state.nodes.rank_of(pod.node.as_ref()?)) {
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
    pub fn counting(&self, PodInfo { namespace, template, counted_by, .. }: &PodInfo) -> Rc<[usize]> {
        counted_by.get(self.all.len(), || {
            let by_port =
                template.needs.ports.iter().filter_map(|port| self.by_port.get(&port.port)).flatten().copied();
            let candidates = self.selecting.candidates(namespace, &template.labels).chain(by_port);
            let mut found: Vec<usize> =
                candidates.filter(|counter| self.counts(*counter, namespace, template)).collect();
            found.sort();
            found.dedup();
            found
        })
    }

    /// The counters of the pods whose anti-affinity keeps such a pod away.
    pub fn repelling(&self, PodInfo { namespace, template, repelled_by, .. }: &PodInfo) -> Rc<[usize]> {
        let repels = |counter: &usize| match &self.all[*counter].counted {
            Counted::WithAntiAffinity(home, term) => selects(self.state, term, home, namespace, &template.labels),
            _ => false,
        };
        repelled_by
            .get(self.all.len(), || self.repelling.candidates(namespace, &template.labels).filter(repels).collect())
    }
}
