//! The workloads on a set of nodes, why each is there, and which others may enter.

use std::cmp::Reverse;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::engine::analysis::{View, Workload};
use crate::engine::model::{Activity, Kind, Severity, Shared};
use crate::engine::placement::{Mode, NodeIndex, NodeSet, Pool, Profile, VolumeAffinity, could_add_node};
use crate::web::pages::parts::{Badge, SubjectLink, natural_subject};
use crate::web::pages::{Page, workloads};

/// Why a workload is where it is.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Pinning {
    NoLongerEligible,
    Pinned,
    PinnedByVolumes,
    NotPinned,
    /// A StatefulSet in the past, whose replicas' volumes may have pinned it.
    Unknown,
    PerNode,
}

impl Pinning {
    pub fn name(self) -> &'static str {
        match self {
            Self::NoLongerEligible => "no longer eligible",
            Self::Pinned => "pinned",
            Self::PinnedByVolumes => "pinned by its volumes",
            Self::Unknown => "not recorded",
            Self::NotPinned => "not pinned",
            Self::PerNode => "per node",
        }
    }
}

pub struct PlacedWorkload<'a> {
    pub workload: &'a Workload,
    pub pods: usize,
    pub pinning: Pinning,
    worst: Option<Severity>,
}

pub struct PlacedWorkloadRow {
    pub subject: SubjectLink,
    pub status: Badge,
    pub pods: usize,
    pub pinning: &'static str,
}

impl PlacedWorkload<'_> {
    pub fn row(&self, page: &Page) -> PlacedWorkloadRow {
        let Self { workload, pods, pinning, .. } = *self;
        PlacedWorkloadRow {
            subject: page.subject(&workload.subject),
            status: workloads::status(workload),
            pods,
            pinning: pinning.name(),
        }
    }
}

/// The workloads with pods in each of some disjoint sets of nodes, the troubled and the large first. Past the first
/// `shown`, equals are in no particular order.
pub fn placed_workloads<'a>(view: &'a View, sets: &[&NodeSet], shown: usize) -> Vec<Vec<PlacedWorkload<'a>>> {
    let mut set_of = vec![None; view.nodes.slot_count()];
    for (number, set) in sets.iter().enumerate() {
        set.iter().for_each(|slot| set_of[slot] = Some(number));
    }
    let mut all: Vec<Vec<PlacedWorkload>> = sets.iter().map(|_| Vec::new()).collect();
    let mut reaches = FxHashMap::default();
    let mut ties: FxHashMap<(&Shared<Profile>, usize), Pinning> = FxHashMap::default();
    let pools = view.nodes.pools().values().filter(|pool| sets.iter().any(|set| set.intersects(&pool.nodes)));
    let pools: FxHashSet<usize> = pools.map(|pool| pool.name.address()).collect();
    let is_near = |workload: &Workload| workload.pods_by_pool.iter().any(|(pool, _)| pools.contains(&pool.address()));
    for workload in view.workloads.values().filter(|workload| is_near(workload)) {
        for (node, count) in &*workload.pods_by_node {
            let Some(number) = view.nodes.slot(node).and_then(|slot| set_of[slot]) else { continue };
            match all[number].last_mut().filter(|last| std::ptr::eq(last.workload, &**workload)) {
                Some(placed) => placed.pods += *count as usize,
                None => {
                    let pinning = *ties
                        .entry((&workload.profile, number))
                        .or_insert_with(|| pinning(view, workload, sets[number]));
                    let pinning = if pinning == Pinning::NotPinned {
                        by_volumes(view, workload, sets[number], &mut reaches)
                    } else {
                        pinning
                    };
                    all[number].push(PlacedWorkload {
                        workload,
                        pods: *count as usize,
                        pinning,
                        worst: workloads::worst(workload),
                    });
                }
            }
        }
    }
    for placed in &mut all {
        let rank = |it: &PlacedWorkload| (Reverse(it.worst), it.pinning == Pinning::PerNode, Reverse(it.pods));
        placed.sort_by_key(rank);
        let mut sorted = 0;
        for equals in placed.chunk_by_mut(|a, b| rank(a) == rank(b)) {
            if sorted < shown {
                equals.sort_by_cached_key(|it| natural_subject(&it.workload.subject));
            }
            sorted += equals.len();
        }
    }
    all
}

/// Pinned means that its own constraints keep it here; other pools' taints alone would not, once a pool is added.
fn pinning(view: &View, workload: &Workload, set: &NodeSet) -> Pinning {
    let profile = &workload.profile;
    let is_confined = |nodes: &NodeSet| nodes.is_subset(set) && nodes.len() < view.nodes.nodes().len();
    let selects_only_here = || is_confined(&profile.selected(&view.nodes));
    match () {
        _ if !workload.eligible.intersects(set) => Pinning::NoLongerEligible,
        _ if profile.mode == Mode::PerNode => Pinning::PerNode,
        _ if !workload.eligible.is_subset(set) => Pinning::NotPinned,
        _ if profile.own.node_name.is_some() || selects_only_here() => Pinning::Pinned,
        _ if is_confined(
            &VolumeAffinity::of_volumes(profile).nodes(&view.nodes).and(&profile.selected(&view.nodes)),
        ) =>
        {
            Pinning::PinnedByVolumes
        }
        _ => Pinning::NotPinned,
    }
}

/// A replica's volumes are its own, so the workload's constraints do not show them.
fn by_volumes<'a>(
    view: &View,
    workload: &'a Workload,
    set: &NodeSet,
    known: &mut FxHashMap<&'a VolumeAffinity, NodeSet>,
) -> Pinning {
    if view.cluster.is_none() && workload.subject.is(Kind::StatefulSet) {
        return Pinning::Unknown;
    }
    let here =
        workload.volume_affinities.iter().filter(|(node, _)| view.nodes.slot(node).is_some_and(|at| set.contains(at)));
    let is_held = here.map(|(_, affinity)| affinity).any(|affinity| {
        let reach = known.entry(affinity).or_insert_with(|| affinity.nodes(&view.nodes));
        // That a volume also reaches nodes which the workload may not use sets no pod free.
        reach.is_subset(set) && reach.len() < view.nodes.nodes().len()
            || !workload.eligible.is_subset(set) && reach.clone().and(&workload.eligible).is_subset(set)
    });
    if is_held { Pinning::PinnedByVolumes } else { Pinning::NotPinned }
}

/// The workloads that have no pod here, and whose constraints would let one in.
pub fn may_enter<'a>(view: &'a View, set: &NodeSet, placed_workloads: &[PlacedWorkload]) -> Vec<&'a Workload> {
    let here: FxHashSet<*const Workload> =
        placed_workloads.iter().map(|placed| std::ptr::from_ref(placed.workload)).collect();
    let others =
        view.workloads.values().map(|workload| &**workload).filter(|w| !here.contains(&std::ptr::from_ref(*w)));
    others.filter(|workload| makes_pods(workload) && workload.eligible.intersects(set)).collect()
}

/// The workloads for which an autoscaler could add a node to this pool.
pub fn may_grow<'a>(view: &'a View, pool: &Pool) -> Vec<&'a Workload> {
    let own = view.nodes.scalable().iter().filter(|scalable| scalable.name == pool.name).cloned().collect();
    let nodes = NodeIndex::new(view.nodes.nodes().to_vec(), &view.settings.pools.labels, own);
    let mut known: FxHashMap<&Shared<Profile>, bool> = FxHashMap::default();
    let is_welcome = |workload: &&'a Workload| {
        *known.entry(&workload.profile).or_insert_with(|| could_add_node(&workload.profile, &nodes).is_some())
    };
    view.workloads
        .values()
        .map(|workload| &**workload)
        .filter(|workload| makes_pods(workload))
        .filter(is_welcome)
        .collect()
}

fn makes_pods(workload: &Workload) -> bool {
    workload.facts.activity != Activity::Finished && !(workload.operand.is_some() && workloads::only_steers(workload))
}

/// Counts what `may_enter` lists, for many sets at the cost of one.
pub fn entry_counter(view: &View) -> impl Fn(&NodeSet, &[PlacedWorkload]) -> usize {
    let mut alike: FxHashMap<&Shared<Profile>, (&NodeSet, usize)> = FxHashMap::default();
    for workload in view.workloads.values().filter(|workload| makes_pods(workload)) {
        alike.entry(&workload.profile).or_insert((&workload.eligible, 0)).1 += 1;
    }
    move |set, placed_workloads| {
        let welcome = alike.values().filter(|(eligible, _)| eligible.intersects(set)).map(|(_, count)| count);
        let here = placed_workloads
            .iter()
            .filter(|placed| placed.pinning != Pinning::NoLongerEligible && makes_pods(placed.workload));
        welcome.sum::<usize>().saturating_sub(here.count())
    }
}
