//! Matches label selectors with pods, in either direction, without trying every pair.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::engine::model::{Cluster, Labels, Operator, Pod, Selector, Text};

/// A label that every selected pod has, and the values that it may have.
fn index_key(selector: &Selector) -> Option<(&Text, &[Text])> {
    let listed = || selector.match_expressions.iter().find(|wanted| wanted.operator == Operator::In);
    // A chart's releases and components share its first keys, and differ in the later ones.
    let labelled = selector.match_labels.iter().next_back().map(|(key, value)| (key, std::slice::from_ref(value)));
    labelled.or_else(|| listed().map(|wanted| (&wanted.key, &wanted.values[..])))
}

/// Numbered selectors. It holds addresses, so their texts must outlive it.
#[derive(Default)]
pub struct Selectors(FxHashMap<[usize; 3], Vec<usize>>);

impl Selectors {
    /// With no namespace, it looks at all of them.
    pub fn insert(&mut self, namespace: Option<&Text>, selector: &Selector, number: usize) {
        let scope = namespace.map_or(0, Text::address);
        let Some((key, values)) = index_key(selector) else {
            return self.0.entry([scope, 0, 0]).or_default().push(number);
        };
        for value in values {
            let numbers = self.0.entry([scope, key.address(), value.address()]).or_default();
            numbers.extend(Some(number).filter(|number| numbers.last() != Some(number)));
        }
    }

    /// Every selector that matches such a pod, among a few that do not.
    pub fn candidates<'a>(&'a self, namespace: &Text, labels: &'a Labels) -> impl Iterator<Item = usize> + use<'a> {
        let keys = [namespace.address(), 0].into_iter().filter(|_| !self.0.is_empty()).flat_map(|scope| {
            labels.iter().map(move |(key, value)| [scope, key.address(), value.address()]).chain([[scope, 0, 0]])
        });
        keys.filter_map(|key| self.0.get(&key)).flatten().copied()
    }
}

/// A namespace's pods by the address of their value of one label.
type ByValue<'a> = FxHashMap<usize, Vec<&'a Arc<Pod>>>;

pub struct PodFinder<'a> {
    cluster: &'a Cluster,
    by_label: FxHashMap<(Option<Text>, Text), ByValue<'a>>,
}

impl<'a> PodFinder<'a> {
    pub fn new(cluster: &'a Cluster) -> Self {
        Self { cluster, by_label: FxHashMap::default() }
    }

    pub fn matching(&mut self, namespace: Option<&Text>, selector: &Selector) -> Vec<&'a Arc<Pod>> {
        let cluster = self.cluster;
        let all = || cluster.pods(namespace.map(Text::as_str));
        let matches = |pod: &&Arc<Pod>| selector.matches(&pod.template.labels);
        let Some((key, values)) = index_key(selector) else { return all().filter(matches).collect() };
        let by_value = self.by_label.entry((namespace.cloned(), key.clone())).or_insert_with(|| {
            let mut by_value = ByValue::default();
            for (pod, value) in all().filter_map(|pod| Some((pod, pod.template.labels.get(key)?))) {
                by_value.entry(value.address()).or_default().push(pod);
            }
            by_value
        });
        let mut values: Vec<&Text> = values.iter().collect();
        values.sort();
        values.dedup();
        values.iter().filter_map(|value| by_value.get(&value.address())).flatten().copied().filter(matches).collect()
    }
}
