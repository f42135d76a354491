//! The search for the fewest nodes with which no pod is left Pending. A node is given by the rank of the one it copies.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use super::scenario::Change;
use crate::engine::model::{Node, Resources, Text, label, words};
use crate::engine::placement::{NodeIndex, NodeSet};

/// How often to add nodes and try again.
const MAX_ROUNDS: usize = 16;
/// The work after which the search gives a lower bound, and after which it no longer looks for a node to leave out.
const SEARCH_WORK: usize = 20_000_000;
const TRIMMING_WORK: usize = SEARCH_WORK / 2;

/// Nodes that would let every pod be placed, where nodes can.
#[derive(Debug, Default)]
pub struct MoreNodes {
    pub like: Vec<NodesLike>,
    /// Some simulation was still short of a node with these.
    pub is_lower_bound: bool,
}

#[derive(Clone, Debug)]
pub struct NodesLike {
    pub node: Arc<Node>,
    pub pool: Text,
    pub count: usize,
}

impl MoreNodes {
    /// Given some copies, `lacking` says which others a simulation needs, or `None` once the given work has been
    /// spent. No node in `not_like` is copied.
    pub(super) fn search(
        index: &NodeIndex,
        not_like: &NodeSet,
        mut lacking: impl FnMut(&[usize], usize) -> Option<Vec<usize>>,
    ) -> Self {
        let (mut copies, mut is_lower_bound) = (Vec::new(), true);
        for round in 0..MAX_ROUNDS {
            let Some(more) = lacking(&copies, SEARCH_WORK) else { break };
            if more.is_empty() {
                is_lower_bound = false;
                break;
            }
            // Only the first, tightest packing shows that all of its nodes are needed.
            let needed = if round == 0 { more.len() } else { more.len().div_ceil(2) };
            copies.extend(more.into_iter().take(needed));
        }
        copies.sort_unstable();
        // A node that was added for one simulation may be of no use beside those that later ones needed.
        while !is_lower_bound && copies.len() > 1 {
            let mut tried =
                with_one_fewer(index, not_like, &copies).map_while(|it| Some((lacking(&it, TRIMMING_WORK)?, it)));
            let Some((_, fewer)) = tried.find(|(more, _)| more.is_empty()) else { break };
            copies = fewer;
        }
        let named = |same: &[usize]| {
            let node = index.nodes()[same[0]].clone();
            NodesLike { pool: index.pool_of(&node.name).cloned().unwrap_or_default(), node, count: same.len() }
        };
        Self { like: copies.chunk_by(|a, b| a == b).map(named).collect(), is_lower_bound }
    }

    pub fn count(&self) -> usize {
        self.like.iter().map(|like| like.count).sum()
    }

    pub fn changes(&self) -> impl Iterator<Item = Change> {
        self.like.iter().map(|it| Change::AddNodes { like: it.node.clone(), count: it.count, size: Resources::new() })
    }
}

/// Each way to leave one copy out, and then each way to also put another one in a different zone of its pool.
fn with_one_fewer(index: &NodeIndex, not_like: &NodeSet, copies: &[usize]) -> impl Iterator<Item = Vec<usize>> + use<> {
    let without_one = |copies: &[usize]| {
        let firsts = (0..copies.len()).filter(|at| *at == 0 || copies[at - 1] != copies[*at]);
        firsts.map(|at| (copies[at], [&copies[..at], &copies[at + 1..]].concat())).collect::<Vec<_>>()
    };
    let (allowed, node) = (index.ranks(&index.outside(not_like)), |rank: usize| &index.nodes()[rank]);
    let sorts = index.shapes().members.iter().filter_map(|members| {
        copies.iter().copied().find(|copy| members.contains(*copy)).or_else(|| members.intersection(&allowed).next())
    });
    let sorts: Vec<usize> = sorts.collect();
    let size = |rank: usize| (index.pool_of(&node(rank).name), &node(rank).allocatable);
    let fewer: Vec<Vec<usize>> = without_one(copies).into_iter().map(|(_, rest)| rest).collect();
    let mut moved = BTreeSet::new();
    for (left_out, rest) in fewer.iter().flat_map(|copies| without_one(copies)) {
        for other in sorts.iter().filter(|other| size(**other) == size(left_out)) {
            let mut copies = rest.clone();
            copies.insert(rest.partition_point(|copy| copy < other), *other);
            moved.extend(Some(copies).filter(|copies| !fewer.contains(copies)));
        }
    }
    fewer.into_iter().chain(moved)
}

/// Such as "2 more nodes like w1 (pool general, zone a)".
impl fmt::Display for MoreNodes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let each = self.like.iter().map(|NodesLike { node, pool, count }| {
            let zone = node.labels.get(label::ZONE).map(|zone| format!(", zone {zone}")).unwrap_or_default();
            format!("{} like {} (pool {pool}{zone})", words::count(*count, "more node"), node.name)
        });
        write!(f, "{}{}", if self.is_lower_bound { "at least " } else { "" }, words::all(each))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The zones of the nodes that the search ends with, given what each simulation asks for in turn.
    fn search(is_enough: impl Fn(&[usize]) -> bool, asked_for: &[usize]) -> Vec<String> {
        let node = |zone: &str| Node {
            name: zone.into(),
            labels: [(label::ZONE.into(), zone.into())].into(),
            ..Node::default()
        };
        let index = NodeIndex::new(["a", "b", "c"].map(|zone| node(zone).into()).into(), &[], Vec::new());
        let mut asked_for = asked_for.iter().copied().cycle();
        let lacking = |copies: &[usize], _| Some(asked_for.next().filter(|_| !is_enough(copies)).into_iter().collect());
        let found = MoreNodes::search(&index, &index.none(), lacking);
        assert!(!found.is_lower_bound);
        found.like.iter().flat_map(|like| vec![like.node.name.to_string(); like.count]).collect()
    }

    #[test]
    fn a_node_that_later_ones_make_needless_is_left_out() {
        assert_eq!(search(|copies| copies.contains(&1), &[0, 0, 1]), ["b"]);
    }

    #[test]
    fn one_node_in_another_zone_takes_the_place_of_two() {
        assert_eq!(search(|copies| copies.contains(&2) || copies.len() > 1, &[0, 1]), ["c"]);
    }
}
