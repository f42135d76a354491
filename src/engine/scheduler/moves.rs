//! Finds the entries of the cache's log that are about the pods which a selector matches.

use rustc_hash::FxHashMap;

use super::cache::PodInfo;
use crate::engine::model::{Selector, Text};

/// The positions of entries, by the addresses of a namespace or none, a label's key and its value.
#[derive(Default)]
pub struct Moves(FxHashMap<[usize; 3], Vec<usize>>);

fn ids(pod: &PodInfo) -> impl Iterator<Item = [usize; 3]> {
    let labels = pod.template.labels.iter();
    labels.flat_map(|(key, value)| [pod.namespace.address(), 0].map(|scope| [scope, key.address(), value.address()]))
}

impl Moves {
    pub fn push(&mut self, pod: &PodInfo, position: usize) {
        ids(pod).for_each(|id| self.0.entry(id).or_default().push(position));
    }

    /// Undoes the last `push`.
    pub fn pop(&mut self, pod: &PodInfo) {
        ids(pod).for_each(|id| _ = self.0.get_mut(&id).and_then(Vec::pop));
    }

    /// A few more than match. `None` if the selector needs no label, so that any may.
    pub fn candidates(&self, namespace: Option<&Text>, selector: &Selector) -> Option<Vec<usize>> {
        let scope = namespace.map_or(0, Text::address);
        let lists = |(key, values): (&Text, &[Text])| -> Vec<&Vec<usize>> {
            values.iter().filter_map(|value| self.0.get(&[scope, key.address(), value.address()])).collect()
        };
        let fewest = selector.required_labels().map(lists).min_by_key(|it| it.iter().map(|it| it.len()).sum::<usize>());
        let mut positions: Vec<usize> = fewest?.into_iter().flatten().copied().collect();
        positions.sort_unstable();
        positions.dedup();
        Some(positions)
    }
}
