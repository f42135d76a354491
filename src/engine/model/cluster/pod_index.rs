//! Finds pods by label, anti-affinity and PVC, and PDBs by pod, without reading a whole namespace for each question.
//!
//! Each index is built when it is first asked, and copies of a cluster share it until a pod or PDB that it covers changes.

use std::hash::BuildHasher;
use std::sync::{Arc, OnceLock};

use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::engine::model::{Cluster, Key, Kind, Labels, Pdb, Pod, PodTerm, Selector, Selectors, Text, Topic};

/// Of one namespace, or of the whole cluster.
#[derive(Debug, Default)]
pub(super) struct PodIndex {
    by_label: OnceLock<ByLabel>,
    anti_affinities: OnceLock<AntiAffinities>,
    by_pvc: OnceLock<FxHashMap<Text, Vec<Arc<Pod>>>>,
    pdbs: OnceLock<Pdbs>,
}

#[derive(Debug)]
struct ByLabel {
    /// In order of key.
    pods: Box<[Arc<Pod>]>,
    /// Sorted: a label's hash, and the start and end of some pods that all have the same labels, that one among them.
    runs: Box<[[u32; 3]]>,
}

/// A required anti-affinity term, with the bound pods of one namespace that have it, in order of key.
#[derive(Debug)]
pub struct AntiAffinity {
    pub namespace: Text,
    pub term: PodTerm,
    pub pods: Vec<Arc<Pod>>,
}

#[derive(Debug, Default)]
struct AntiAffinities {
    all: Vec<AntiAffinity>,
    /// By the hash of namespace and term.
    numbers: FxHashMap<u64, Vec<usize>>,
    selectors: Selectors,
}

#[derive(Debug)]
struct Pdbs {
    all: Vec<(Key, Arc<Pdb>)>,
    selectors: Selectors,
}

impl ByLabel {
    fn new(pods: Box<[Arc<Pod>]>) -> Self {
        let (mut runs, mut start) = (Vec::new(), 0);
        for alike in pods.chunk_by(|a, b| a.template.labels == b.template.labels) {
            let end = start + alike.len() as u32;
            runs.extend(alike[0].template.labels.iter().map(|(key, value)| [hash(key, value), start, end]));
            start = end;
        }
        runs.sort_unstable();
        Self { pods, runs: runs.into() }
    }

    fn runs(&self, key: &Text, value: &Text) -> &[[u32; 3]] {
        let wanted = hash(key, value);
        let rest = &self.runs[self.runs.partition_point(|[label, ..]| *label < wanted)..];
        &rest[..rest.partition_point(|[label, ..]| *label == wanted)]
    }
}

fn hash(key: &Text, value: &Text) -> u32 {
    FxBuildHasher.hash_one((key.address(), value.address())) as u32
}

impl AntiAffinities {
    fn new<'a>(pods: impl Iterator<Item = &'a Arc<Pod>>) -> Self {
        let mut index = Self::default();
        for pod in pods {
            for term in &pod.template.needs.anti_affinity {
                let namespace = &pod.key.namespace;
                let number = index.number(namespace, term).unwrap_or_else(|| index.add(namespace, term));
                index.all[number].pods.push(pod.clone());
            }
        }
        index
    }

    fn number(&self, namespace: &Text, term: &PodTerm) -> Option<usize> {
        let mut numbers = self.numbers.get(&FxBuildHasher.hash_one((namespace, term)))?.iter().copied();
        numbers.find(|number| (&self.all[*number].namespace, &self.all[*number].term) == (namespace, term))
    }

    fn add(&mut self, namespace: &Text, term: &PodTerm) -> usize {
        let number = self.all.len();
        self.numbers.entry(FxBuildHasher.hash_one((namespace, term))).or_default().push(number);
        if let Some(selector) = &term.label_selector {
            self.selectors.insert(term.is_local().then_some(namespace), selector, number);
        }
        self.all.push(AntiAffinity { namespace: namespace.clone(), term: term.clone(), pods: Vec::new() });
        number
    }
}

impl Cluster {
    /// Each caller notes a narrower topic than building the index reads.
    fn indexed<'a, T>(&self, cell: &'a OnceLock<T>, build: impl FnOnce() -> T) -> &'a T {
        cell.get_or_init(|| self.log.apart(build).0)
    }

    /// The unfinished pods that a selector matches, in one namespace or in all, in order of key.
    pub fn pods_matching(&self, namespace: Option<&Text>, selector: &Selector) -> Vec<&Arc<Pod>> {
        let matches = |pod: &Arc<Pod>| selector.matches(&pod.template.labels);
        let all = || self.pods(namespace);
        let index = namespace.map_or(Some(&self.pod_index), |name| self.pod_indexes.get(name));
        let rarest = index.and_then(|index| {
            let by_label = self.indexed(&index.by_label, || ByLabel::new(all().cloned().collect()));
            let count = |(key, values): &(&Text, &[Text])| -> usize {
                values.iter().map(|value| by_label.runs(key, value).len()).sum()
            };
            Some((by_label, selector.required_labels().min_by_key(count)?))
        });
        let Some((by_label, (key, values))) = rarest else { return all().filter(|pod| matches(pod)).collect() };
        for value in values {
            self.log.note(namespace.map_or(Topic::Kind(Kind::Pod.as_str()), |it| Topic::PodsLabelled(it, key, value)));
        }
        let runs = values.iter().flat_map(|value| by_label.runs(key, value));
        let mut runs: Vec<(usize, usize)> = runs.map(|[_, start, end]| (*start as usize, *end as usize)).collect();
        runs.sort_unstable();
        runs.dedup();
        runs.into_iter()
            .map(|(start, end)| &by_label.pods[start..end])
            .filter(|run| matches(&run[0]))
            .flatten()
            .collect()
    }

    /// The unfinished pods that mount a PVC, in order of key.
    pub fn pods_using_pvc(&self, namespace: &Text, name: &Text) -> &[Arc<Pod>] {
        self.log.note(Topic::KindInNamespace(Kind::Pod.as_str(), namespace));
        let Some(index) = self.pod_indexes.get(namespace) else { return &[] };
        let by_pvc = self.indexed(&index.by_pvc, || {
            let mut by_pvc: FxHashMap<Text, Vec<Arc<Pod>>> = FxHashMap::default();
            for pod in self.pods(Some(namespace)) {
                for claim in &pod.template.needs.claims {
                    let users = by_pvc.entry(claim.clone()).or_insert_with(|| Vec::with_capacity(1));
                    users.extend(users.last().is_none_or(|last| last.key != pod.key).then(|| pod.clone()));
                }
            }
            by_pvc
        });
        by_pvc.get(name).map_or(&[], Vec::as_slice)
    }

    /// Those of the namespace's pods that look no further, and those of every pod that does.
    fn anti_affinities(&self, namespace: &Text) -> impl Iterator<Item = &AntiAffinities> + use<'_> {
        [Topic::RepellingPods(namespace), Topic::NotablePods].into_iter().for_each(|topic| self.log.note(topic));
        let within = self.pod_indexes.get(namespace).map(|index| {
            let pods = || self.range_of(&self.repelling_within, Kind::Pod.text(), Some(namespace)).map(|(_, pod)| pod);
            self.indexed(&index.anti_affinities, || AntiAffinities::new(pods()))
        });
        let widely =
            self.indexed(&self.pod_index.anti_affinities, || AntiAffinities::new(self.repelling_widely.values()));
        within.into_iter().chain([widely])
    }

    /// Every anti-affinity of a bound pod that selects such a pod, among a few that do not.
    pub fn anti_affinities_near<'a, 'l>(
        &'a self,
        namespace: &'l Text,
        labels: &'l Labels,
    ) -> impl Iterator<Item = &'a AntiAffinity> + use<'a, 'l> {
        self.anti_affinities(namespace).flat_map(|index| {
            let numbers: Vec<usize> = index.selectors.candidates(namespace, labels).collect();
            numbers.into_iter().map(|number| &index.all[number])
        })
    }

    /// The bound pods of a namespace that have this anti-affinity.
    pub fn pods_with_anti_affinity(&self, namespace: &Text, term: &PodTerm) -> Vec<&Arc<Pod>> {
        let found = self.anti_affinities(namespace).filter_map(|it| Some(&it.all[it.number(namespace, term)?]));
        found.flat_map(|it| &it.pods).collect()
    }

    /// The PDBs that cover such a pod, in order of name.
    pub fn pdbs_covering(&self, namespace: &Text, labels: &Labels) -> Vec<(&Key, &Arc<Pdb>)> {
        self.log.note(Topic::KindInNamespace(Kind::PodDisruptionBudget.as_str(), namespace));
        let Some(index) = self.pod_indexes.get(namespace) else { return Vec::new() };
        let Pdbs { all, selectors } = self.indexed(&index.pdbs, || {
            let all: Vec<_> = self.all::<Pdb>(Some(namespace)).map(|(key, pdb)| (key.clone(), pdb.clone())).collect();
            let mut selectors = Selectors::default();
            for (number, (_, pdb)) in all.iter().enumerate() {
                pdb.selector.iter().for_each(|selector| selectors.insert(None, selector, number));
            }
            Pdbs { all, selectors }
        });
        let covers = |number: &usize| all[*number].1.selector.as_ref().is_some_and(|by| by.matches(labels));
        let mut numbers: Vec<usize> = selectors.candidates(namespace, labels).filter(covers).collect();
        numbers.sort_unstable();
        numbers.into_iter().map(|number| (&all[number].0, &all[number].1)).collect()
    }
}
