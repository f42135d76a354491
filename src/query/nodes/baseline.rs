//! What the nodes of a pool have in common, and how one node departs from it.

use rustc_hash::FxHashMap;

use crate::engine::model::{Node, Taint, Text, label};
use crate::engine::placement::{NodeIndex, NodeSet};

/// With more values than this and no majority, a label numbers things, such as racks, and has no usual value.
const FEW_VALUES: usize = 3;

pub struct PoolBaseline<'a> {
    size: usize,
    /// Each key on which the nodes disagree.
    labels: Vec<VaryingLabel<'a>>,
    taints: FxHashMap<&'a Taint, usize>,
    /// The allocatable amount of each resource that most of the nodes are close to.
    sizes: Vec<(&'static str, i64)>,
}

struct VaryingLabel<'a> {
    key: &'a Text,
    /// The two commonest values, absence among them, each with its number of nodes.
    commonest: Vec<(Option<&'a Text>, usize)>,
    /// Any value will do, so long as there is one.
    varies: bool,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum Difference<'a> {
    Label { key: &'a Text, has: Option<&'a Text>, usual: Option<&'a Text>, is_majority: bool },
    Taint { taint: &'a Taint, has: bool },
    Size { resource: &'static str, has: i64, usual: i64 },
}

/// A pool is meant to span zones, and some labels tell every node from the next.
fn is_meant_to_vary(nodes: &NodeIndex, key: &str) -> bool {
    let name = key.rsplit(['/', '.']).next().unwrap_or(key);
    let Some(values) = nodes.labels().get(key) else { return false };
    let is_own_name = |(value, slots): (&Text, &Vec<usize>)| {
        slots.iter().all(|slot| nodes.at(*slot).is_some_and(|node| node.name == *value))
    };
    key == label::HOSTNAME
        || ["zone", "zone-id"].contains(&name)
        || values.iter().all(is_own_name)
        || values.len() > FEW_VALUES && values.values().all(|slots| slots.len() == 1)
}

/// Nodes of one machine type differ a little in what they reserve.
fn is_close(one: i64, other: i64) -> bool {
    one.abs_diff(other) <= one.max(other).unsigned_abs() / 5
}

fn usual_size(nodes: &NodeIndex, pool: &NodeSet, resource: &'static str) -> Option<(&'static str, i64)> {
    let mut sizes: Vec<i64> = nodes.members(pool).filter_map(|node| node.allocatable.get(resource).copied()).collect();
    sizes.sort_unstable();
    let median = *sizes.get(sizes.len() / 2)?;
    (sizes.iter().filter(|size| is_close(**size, median)).count() * 2 >= sizes.len()).then_some((resource, median))
}

impl<'a> PoolBaseline<'a> {
    pub fn of(nodes: &'a NodeIndex, pool: &'a NodeSet) -> Self {
        let size = pool.len();
        let mut pairs: FxHashMap<(usize, usize), (&Text, &Text, usize)> = FxHashMap::default();
        let mut taints = FxHashMap::default();
        for node in nodes.members(pool) {
            for (key, value) in &node.labels {
                pairs.entry((key.address(), value.address())).or_insert((key, value, 0)).2 += 1;
            }
            node.taints.iter().for_each(|taint| *taints.entry(taint).or_default() += 1);
        }
        let mut keys: FxHashMap<&Text, Vec<(Option<&Text>, usize)>> = FxHashMap::default();
        for (key, value, count) in pairs.into_values().filter(|(.., count)| *count < size) {
            keys.entry(key).or_default().push((Some(value), count));
        }
        let varying = |(key, mut commonest): (&'a Text, Vec<(Option<&'a Text>, usize)>)| {
            let has_no_usual = commonest.len() > FEW_VALUES && commonest.iter().all(|(_, count)| count * 2 <= size);
            let varies = has_no_usual || is_meant_to_vary(nodes, key);
            let without = size - commonest.iter().map(|(_, count)| count).sum::<usize>();
            commonest.extend((without > 0 && !varies).then_some((None, without)));
            commonest.sort_by_key(|(value, count)| (std::cmp::Reverse(*count), *value));
            commonest.truncate(2);
            (without > 0 || !varies).then_some(VaryingLabel { key, commonest, varies })
        };
        let sizes = ["cpu", "memory"].into_iter().filter_map(|resource| usual_size(nodes, pool, resource)).collect();
        Self { size, labels: keys.into_iter().filter_map(varying).collect(), taints, sizes }
    }

    /// Where the pool is evenly split, as two nodes always are, both sides differ.
    pub fn differences(&self, node: &'a Node) -> Vec<Difference<'a>> {
        let label = |VaryingLabel { key, commonest, varies }: &VaryingLabel<'a>| {
            let has = node.labels.get(*key);
            let most = commonest.first()?.1;
            let (usual, count) = commonest.iter().find(|(value, count)| *value != has && *count == most)?;
            let is_majority = count * 2 > self.size;
            (has.is_none() || !varies).then_some(Difference::Label { key, has, usual: *usual, is_majority })
        };
        let mut differences: Vec<Difference> = self.labels.iter().filter_map(label).collect();
        for (taint, count) in &self.taints {
            let has = node.taints.contains(taint);
            // Half a pool that is NotReady does not make the other half odd.
            let is_usual = count * 2 > self.size || count * 2 == self.size && !has && !taint.is_transient();
            differences.extend((has != is_usual).then_some(Difference::Taint { taint, has }));
        }
        for &(resource, usual) in &self.sizes {
            let has = node.allocatable.get(resource).copied().filter(|has| !is_close(*has, usual));
            differences.extend(has.map(|has| Difference::Size { resource, has, usual }));
        }
        differences.sort();
        differences
    }
}
