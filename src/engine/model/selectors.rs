//! Finds the label selectors that match a pod without trying each.

use rustc_hash::FxHashMap;

use super::{Labels, Operator, Selector, Text};

impl Selector {
    /// Each label that every selected pod has, with the values that it may have.
    pub fn required_labels(&self) -> impl Iterator<Item = (&Text, &[Text])> {
        let listed = self.match_expressions.iter().filter(|wanted| wanted.operator == Operator::In);
        let labelled = self.match_labels.iter().map(|(key, value)| (key, std::slice::from_ref(value)));
        labelled.chain(listed.map(|wanted| (&wanted.key, &wanted.values[..])))
    }
}

/// Numbered selectors. It holds addresses, so their texts must outlive it.
#[derive(Debug, Default)]
pub struct Selectors(FxHashMap<[usize; 3], Vec<usize>>);

impl Selectors {
    /// With no namespace, it looks at all of them.
    pub fn insert(&mut self, namespace: Option<&Text>, selector: &Selector, number: usize) {
        let scope = namespace.map_or(0, Text::address);
        let id = |key: &Text, value: &Text| [scope, key.address(), value.address()];
        // It is filed under its rarest label, since a chart's releases share most of theirs.
        let filed = |(key, values): &(&Text, &[Text])| -> usize {
            values.iter().filter_map(|value| self.0.get(&id(key, value))).map(Vec::len).sum()
        };
        let Some((key, values)) = selector.required_labels().min_by_key(filed) else {
            return self.0.entry([scope, 0, 0]).or_default().push(number);
        };
        for value in values {
            let numbers = self.0.entry(id(key, value)).or_default();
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
