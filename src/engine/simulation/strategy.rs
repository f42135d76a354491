//! The ways in which a simulation orders pods and picks nodes. Scores are not modelled, since they differ from cluster to
//! cluster: any node that passes the filters may be picked, and the strategies look for the best case and the worst.

use fastrand::Rng;

use crate::engine::model::Key;
use crate::engine::scheduler::{Cache, PodInfo};

#[derive(Clone, Copy, PartialEq)]
pub enum Pick {
    /// Much as the default scheduler does.
    LeastAllocated,
    MostAllocated,
    Any,
}

#[derive(Clone)]
pub struct Strategy {
    pub seed: u64,
    pub pick: Pick,
    /// Every pod leaves first, and those with the fewest nodes and then the largest are placed first. Otherwise the
    /// order is random.
    pub hardest_first: bool,
    /// This pod comes last, and the others take its nodes where they can.
    pub against: Option<Key>,
}

impl Strategy {
    /// The number of the one that packs best.
    pub const BIN_PACKING: usize = 2;

    /// The number of one that takes the first node that fits.
    pub const ANY_NODE: usize = 14;

    /// The first gives the example. `constrained` are the pods that moved in it, those with the least choice first.
    pub fn numbered(number: usize, constrained: &[Key]) -> Self {
        let plain = |pick| Self { seed: number as u64, pick, hardest_first: false, against: None };
        let against = constrained.get(number / 2 % constrained.len().max(1)).cloned();
        match number % 8 {
            0 | 4 => plain(Pick::LeastAllocated),
            2 => Self { hardest_first: true, ..plain(if number % 16 == 2 { Pick::MostAllocated } else { Pick::Any }) },
            6 => plain(if number % 16 == 6 { Pick::MostAllocated } else { Pick::Any }),
            _ => Self { against, ..plain(Pick::Any) },
        }
    }
}

impl Pick {
    /// How many suitable nodes to look for.
    pub fn sample(self) -> usize {
        if self == Self::Any { 1 } else { 8 }
    }

    pub fn among(self, cache: &Cache, pod: &PodInfo, nodes: &[usize]) -> Option<usize> {
        let free = |node: usize| {
            let columns = pod.demands.iter().map(|(column, _)| &cache.columns[*column]);
            columns.map(|column| column.free[node] as f64 / column.largest.max(1) as f64).sum::<f64>()
        };
        let by_free = |a: &usize, b: &usize| free(*a).total_cmp(&free(*b));
        match self {
            Self::LeastAllocated => nodes.iter().copied().max_by(by_free),
            Self::MostAllocated | Self::Any => nodes.iter().copied().min_by(by_free),
        }
    }
}

/// Every number below `count` once, in a random order that costs nothing to begin.
pub fn shuffled(random: &mut Rng, count: usize) -> impl Iterator<Item = usize> + use<> {
    let divisor = |mut a: usize, mut b: usize| {
        while b != 0 {
            (a, b) = (b, a % b);
        }
        a
    };
    let (mut at, least) = (random.usize(..count.max(1)), random.usize(1..count.max(2)));
    let stride = (least..).find(|stride| divisor(*stride, count) == 1).unwrap_or(1);
    (0..count).map(move |_| {
        at += stride;
        at -= if at >= count { count } else { 0 };
        at
    })
}
