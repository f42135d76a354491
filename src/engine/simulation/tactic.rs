//! The ways in which a run orders pods and picks nodes. Scores are not modelled, since they differ from cluster to
//! cluster: any node that passes the filters may be picked, and the tactics look for the best case and the worst.

use std::sync::Arc;

use fastrand::Rng;

use super::ledger::{Footprint, Ledger};
use crate::engine::model::Pod;

#[derive(Clone, Copy, PartialEq)]
pub enum Pick {
    /// Much as the default scheduler does.
    Roomiest,
    Tightest,
    Any,
}

#[derive(Clone)]
pub struct Tactic {
    pub seed: u64,
    pub pick: Pick,
    /// Every pod leaves first, and those with the fewest nodes and then the largest are placed first. Otherwise the
    /// order is random.
    pub hardest_first: bool,
    /// This pod comes last, and the others take its nodes where they can.
    pub against: Option<Arc<Pod>>,
}

impl Tactic {
    /// The number of the one that packs best.
    pub const TIGHTEST: usize = 2;

    /// The first gives the example. `cramped` are the pods that moved in it, those with the least choice first.
    pub fn numbered(number: usize, cramped: &[Arc<Pod>]) -> Self {
        let plain = |pick| Self { seed: number as u64, pick, hardest_first: false, against: None };
        let against = cramped.get(number / 2 % cramped.len().max(1)).cloned();
        match number % 8 {
            0 | 4 => plain(Pick::Roomiest),
            2 => Self { hardest_first: true, ..plain(if number % 16 == 2 { Pick::Tightest } else { Pick::Any }) },
            6 => plain(if number % 16 == 6 { Pick::Tightest } else { Pick::Any }),
            _ => Self { against, ..plain(Pick::Any) },
        }
    }
}

impl Pick {
    /// How many suitable nodes to look for.
    pub fn sample(self) -> usize {
        if self == Self::Any { 1 } else { 8 }
    }

    pub fn among(self, ledger: &Ledger, pod: &Footprint, places: &[usize]) -> Option<usize> {
        let room = |place: usize| {
            let columns = pod.demands.iter().map(|(column, _)| &ledger.columns[*column]);
            columns.map(|column| column.free[place] as f64 / column.scale).sum::<f64>()
        };
        let by_room = |a: &usize, b: &usize| room(*a).total_cmp(&room(*b));
        match self {
            Self::Roomiest => places.iter().copied().max_by(by_room),
            Self::Tightest | Self::Any => places.iter().copied().min_by(by_room),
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
