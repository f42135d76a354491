//! How many more replicas of a workload fit, and whether its HorizontalPodAutoscaler's maximum is in reach.

use std::fmt;

use crate::engine::analysis::{ReplicaCount, View};
use crate::engine::model::{Key, Kind, Text, words};
use crate::engine::simulation::{Headroom, Simulator};

/// Counting stops here. Each replica with a topology spread or a PVC of its own costs more, so those stop at a tenth.
const MAX_COUNTED: usize = 10_000;
/// When many workloads are asked about, they share this many, and each gets at least one.
const MAX_COUNTED_IN_ALL: usize = 10_000;

#[derive(Clone, Debug, PartialEq)]
pub struct MoreReplicas {
    pub headroom: Headroom,
    /// Set when the HorizontalPodAutoscaler's maximum cannot be reached, even with the pools that can grow.
    pub out_of_reach: Option<HpaShortfall>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct HpaShortfall {
    pub name: Text,
    pub max_replicas: usize,
    pub reachable: usize,
}

pub struct ReplicaCounter<'s, 'a> {
    simulator: &'s mut Simulator<'a>,
    most: usize,
}

impl View {
    /// `None` for a past view, and for a workload that has no replicas to scale.
    pub fn more_replicas(&self, subject: &Key) -> Option<MoreReplicas> {
        self.cluster.as_ref()?.controller(subject)?.replicas?;
        self.count_replicas(1, |counter| counter.count(subject))?
    }

    /// For asking about this many workloads, at less cost than one by one.
    pub fn count_replicas<T>(&self, workloads: usize, ask: impl FnOnce(&mut ReplicaCounter) -> T) -> Option<T> {
        let most = (MAX_COUNTED_IN_ALL / workloads.max(1)).clamp(1, MAX_COUNTED);
        Some(self.baseline()?.after(&[], |simulator| ask(&mut ReplicaCounter { simulator, most })))
    }
}

impl ReplicaCounter<'_, '_> {
    pub fn count(&mut self, subject: &Key) -> Option<MoreReplicas> {
        let cluster = self.simulator.cluster();
        let controller = cluster.controller(subject)?;
        let is_costly = !controller.template.needs.spread.is_empty() || subject.is(Kind::StatefulSet);
        let limit = if is_costly { MAX_COUNTED / 10 } else { MAX_COUNTED };
        let hpa = cluster.hpa_of(subject);
        let present = controller.wanted as usize;
        let wanted = hpa.map_or(0, |(_, hpa)| (hpa.max_replicas as usize).saturating_sub(present).min(limit));
        let headroom = self.simulator.headroom(subject, self.most.min(limit), wanted)?;
        let out_of_reach = hpa.filter(|_| headroom.limited_even_then.is_some()).map(|(key, hpa)| HpaShortfall {
            name: key.name.clone(),
            max_replicas: hpa.max_replicas as usize,
            reachable: present + headroom.with_autoscaler,
        });
        Some(MoreReplicas { headroom, out_of_reach })
    }
}

impl From<MoreReplicas> for ReplicaCount {
    fn from(more: MoreReplicas) -> Self {
        Self {
            count: more.headroom.replicas,
            limited_by: more.headroom.limited_by.as_ref().map(ToString::to_string),
            summary: more.to_string(),
            is_below_hpa_maximum: more.out_of_reach.is_some(),
        }
    }
}

/// Whole sentences.
impl fmt::Display for MoreReplicas {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Headroom { replicas, limited_by, preempted, limited_even_then, doubt, .. } = &self.headroom;
        let (count, verb) = (words::count(*replicas, "more replica"), words::agree(*replicas, "fits", "fit"));
        match limited_by {
            Some(cause) if *replicas == 0 => write!(f, "No more replicas fit now: {cause}.")?,
            Some(cause) => write!(f, "{count} {verb} now. After that, {cause}.")?,
            None => write!(f, "At least {count} {verb} now.")?,
        }
        if *preempted > 0 {
            write!(f, " That counts preempting {} of lower priority.", words::count(*preempted, "pod"))?;
        }
        if let Some(doubt) = doubt {
            write!(f, " The count is uncertain, since {doubt}.")?;
        }
        match self.out_of_reach.as_ref().zip(limited_even_then.as_ref()) {
            Some((HpaShortfall { name, max_replicas, reachable }, cause)) => write!(
                f,
                " HorizontalPodAutoscaler {name} may ask for {max_replicas} replicas, and only {reachable} can run, even \
                 with the pools that can grow: {cause}."
            ),
            None => Ok(()),
        }
    }
}
