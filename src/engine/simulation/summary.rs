//! Reads the results off a run that has been played.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::cause::{Cause, Fate, Outcome};
use super::forecast::{PodFate, PoolGrowth, PoolRoom, Room};
use super::ledger::{Column, Supply};
use super::places::PlaceStatus;
use super::run::{Run, Tracked};
use crate::engine::model::{Key, Text};

impl Run<'_, '_> {
    /// The pods that had to go, with what befell them.
    pub fn displaced(&self) -> impl Iterator<Item = (&Tracked, &Cause)> {
        self.pods.iter().filter(|pod| !pod.was_waiting).filter_map(|pod| Some((pod, pod.cause.as_ref()?)))
    }

    pub fn outcome(&self) -> Outcome {
        self.displaced().map(|(_, cause)| cause.fate().outcome()).max().unwrap_or(Outcome::Safe)
    }

    pub fn fates(&self, wanted: impl Fn(Fate) -> bool) -> Vec<PodFate> {
        let mut subjects: FxHashMap<&Key, Key> = FxHashMap::default();
        let mut fates = Vec::new();
        for (tracked, cause) in self.displaced().filter(|(_, cause)| wanted(cause.fate())) {
            let pod = &tracked.tenant.pod;
            let subject = subjects.entry(pod.owner.as_ref().unwrap_or(&pod.key));
            let is_placed =
                tracked.shape.is_some() && cause.fate() <= Fate::Unknown && !matches!(cause, Cause::Autoscaler(_));
            fates.push(PodFate {
                pod: pod.clone(),
                subject: subject.or_insert_with(|| self.sandbox.owners.workload_of_pod(pod)).clone(),
                cause: cause.clone(),
                to: tracked.at.filter(|_| is_placed).map(|place| self.sandbox.node(place).name.clone()),
                next: tracked.shape.as_ref().map(|shape| shape.footprint.template.clone()),
                preempted_by: tracked.preempted_by.clone(),
                is_assumed: tracked.manner.is_assumed,
            });
        }
        fates
    }

    pub fn growth(&self) -> Vec<PoolGrowth> {
        let mut pools: BTreeMap<&Text, PoolGrowth> = BTreeMap::new();
        self.added.iter().for_each(|(_, pool)| pools.entry(pool).or_default().nodes += 1);
        for (pod, pool) in &self.promised {
            let total = &mut pools.entry(pool).or_default().unsized_requests;
            for (name, amount) in self.pods[*pod].footprint.template.needs.requests.iter().chain([(&"cpu".into(), &0)])
            {
                let sum = total.entry(name.clone()).or_default();
                *sum = sum.saturating_add(*amount);
            }
        }
        let complete = |(pool, growth): (&Text, PoolGrowth)| {
            let size = self.sandbox.state.nodes.scalable().iter().find(|it| it.name == *pool).map(|it| &it.size);
            let least = growth.unsized_requests.iter().map(|(name, total)| {
                let each = size.and_then(|size| size.get(name)).filter(|each| **each > 0);
                each.map_or(1, |each| total.unsigned_abs().div_ceil(each.unsigned_abs()).max(1) as usize)
            });
            PoolGrowth { pool: pool.clone(), nodes: growth.nodes + least.max().unwrap_or(0), ..growth }
        };
        pools.into_iter().map(complete).collect()
    }

    /// The pools whose room is not what it was. Nodes that only an autoscaler would add are left out.
    pub fn rooms(&mut self) -> Vec<PoolRoom> {
        let state = self.sandbox.state;
        let ledger = &mut self.sandbox.ledger;
        let columns = ["cpu", "memory"].map(|name| (name, ledger.column(Supply::Resource(name.into()))));
        let ledger = &self.sandbox.ledger;
        let mut pools: BTreeMap<&Text, [Room; 2]> = BTreeMap::new();
        for (number, place) in ledger.places.all().iter().enumerate() {
            let node = self.sandbox.node(number);
            let Some(pool) = state.nodes.pool_of(&node.name) else { continue };
            let was_open = !place.is_copy && !node.cordoned && node.ready;
            let is_added = self.added.binary_search_by_key(&number, |(added, _)| *added).is_ok();
            let is_open =
                place.status == PlaceStatus::Open && was_open || place.status == PlaceStatus::Renewed && !is_added;
            let add = |room: &mut Room, free: &dyn Fn(&Column) -> i64| {
                room.nodes += 1;
                for ((requested, total), (name, column)) in [&mut room.cpu, &mut room.memory].into_iter().zip(columns) {
                    let allocatable = node.allocatable.get(name).copied().unwrap_or(0);
                    *requested = requested.saturating_add(allocatable.saturating_sub(free(&ledger.columns[column])));
                    *total = total.saturating_add(allocatable);
                }
            };
            let [before, after] = pools.entry(pool).or_default();
            if was_open {
                add(before, &|column| column.at_first[place.slot]);
            }
            if is_open {
                add(after, &|column| column.free[number]);
            }
        }
        let changed = pools.into_iter().filter(|(_, [before, after])| before != after);
        changed.map(|(pool, [before, after])| PoolRoom { pool: pool.clone(), before, after }).collect()
    }
}
