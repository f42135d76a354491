//! Walking two sorted collections side by side.

use std::cmp::Ordering;
use std::sync::Arc;

use crate::engine::analysis::{View, Workload};
use crate::engine::findings::Finding;
use crate::engine::model::{Key, Node, Text};

/// Each key of either side, with its value on both. Both sides must be in order of key.
fn paired<K: Ord, V>(
    old: impl IntoIterator<Item = (K, V)>,
    new: impl IntoIterator<Item = (K, V)>,
) -> impl Iterator<Item = (K, Option<V>, Option<V>)> {
    let (mut old, mut new) = (old.into_iter().peekable(), new.into_iter().peekable());
    std::iter::from_fn(move || {
        let order = match (old.peek(), new.peek()) {
            (Some(old), Some(new)) => old.0.cmp(&new.0),
            (Some(_), None) => Ordering::Less,
            (None, _) => Ordering::Greater,
        };
        match (old.next_if(|_| order.is_le()), new.next_if(|_| order.is_ge())) {
            (Some((key, old)), new) => Some((key, Some(old), new.map(|(_, new)| new))),
            (None, new) => new.map(|(key, new)| (key, None, Some(new))),
        }
    })
}

/// The keys whose values differ, with the value on both sides. Both sides must be in order of key.
pub fn differing<K: Ord, V: PartialEq>(
    old: impl IntoIterator<Item = (K, V)>,
    new: impl IntoIterator<Item = (K, V)>,
) -> impl Iterator<Item = (K, Option<V>, Option<V>)> {
    paired(old, new).filter(|(_, old, new)| old != new)
}

type Pair<'a, T> = (Option<&'a T>, Option<&'a T>);

fn unshared<'a, K, T>((_, old, new): (K, Option<&'a Arc<T>>, Option<&'a Arc<T>>)) -> Option<Pair<'a, T>> {
    let is_shared = old.zip(new).is_some_and(|(old, new)| Arc::ptr_eq(old, new));
    (!is_shared).then(|| (old.map(Arc::as_ref), new.map(Arc::as_ref)))
}

/// The nodes that may differ, in order of name.
pub fn changed_nodes<'a>(before: &'a View, after: &'a View) -> Vec<Pair<'a, Node>> {
    if Arc::ptr_eq(&before.nodes, &after.nodes) {
        return Vec::new();
    }
    let by_name = |view: &'a View| view.nodes.nodes().iter().map(|node| (&node.name, node));
    paired(by_name(before), by_name(after)).filter_map(unshared).collect()
}

/// The workloads that may differ, in order of subject.
pub fn changed_workloads<'a>(before: &'a View, after: &'a View) -> Vec<Pair<'a, Workload>> {
    paired(&before.workloads, &after.workloads).filter_map(unshared).collect()
}

/// The findings, before and after, of each subject that has other findings than it had.
pub fn changed_findings<'a>(before: &'a View, after: &'a View) -> impl Iterator<Item = [&'a [Finding]; 2]> {
    let of = |side: Option<&'a Workload>| side.map_or(&[][..], |workload| &workload.findings);
    let of_workloads = changed_workloads(before, after).into_iter().map(move |(old, new)| [of(old), of(new)]);
    of_workloads.filter(|[old, new]| old != new).chain(changed_node_findings(before, after).map(|(_, sides)| sides))
}

/// Each node that has other findings than it had, with those before and after.
pub fn changed_node_findings<'a>(
    before: &'a View,
    after: &'a View,
) -> impl Iterator<Item = (&'a Key, [&'a [Finding]; 2])> {
    let changed = differing(&before.node_findings, &after.node_findings);
    changed.map(|(node, old, new)| (node, [old, new].map(|side| side.map_or(&[][..], |findings| findings))))
}

impl Workload {
    /// Whether a node of its view is eligible.
    pub(super) fn may_use(&self, view: &View, node: &Text) -> bool {
        view.nodes.slot(node).is_some_and(|slot| self.eligible.contains(slot))
    }
}
