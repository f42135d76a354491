//! Which workload each pod counts toward.

use std::sync::Arc;

use crate::engine::model::{Cluster, Controller, Key, Kind, Object, Pod, Text};
use crate::engine::settings::Settings;

/// Kinds that count toward their owner, each with the kind that usually makes them.
const INTERMEDIATE: [(Kind, Kind); 2] = [(Kind::ReplicaSet, Kind::Deployment), (Kind::Job, Kind::CronJob)];

#[derive(Clone, Copy)]
pub struct Owners<'a> {
    pub cluster: &'a Cluster,
    pub settings: &'a Settings,
}

#[derive(Default)]
pub struct Members<'a> {
    /// In order of key.
    pub pods: Vec<Arc<Pod>>,
    /// Its ReplicaSets and Jobs.
    pub runs: Vec<(&'a Key, &'a Controller)>,
    /// What it owns that is a workload in its own right.
    pub children: Vec<Key>,
}

impl Members<'_> {
    pub fn runs(&self) -> impl Iterator<Item = &Controller> {
        self.runs.iter().map(|(_, run)| *run)
    }
}

impl<'a> Owners<'a> {
    /// The workload that an owner, or a controller, counts toward.
    pub fn workload_of(&self, key: &Key) -> Key {
        let Some((_, maker)) = INTERMEDIATE.iter().find(|(kind, _)| key.kind == *kind) else {
            return self.in_scope(key);
        };
        if let Some(controller) = self.cluster.controller(key) {
            return self.in_scope(controller.meta.owner.as_ref().unwrap_or(key));
        }
        // A pod can be seen before its ReplicaSet, or after its Job is gone; the name still tells.
        let by_name = key.name.rsplit_once('-').map(|(name, _)| Key::of(*maker, &key.namespace, name));
        by_name.filter(|owner| self.cluster.controller(owner).is_some()).unwrap_or_else(|| key.clone())
    }

    pub fn workload_of_pod(&self, pod: &Pod) -> Key {
        pod.owner.as_ref().map_or_else(|| pod.key.clone(), |owner| self.workload_of(owner))
    }

    /// The workloads that an object bears on by being there.
    pub fn touched_by(&self, key: &Key, object: &Object) -> Vec<Key> {
        match object {
            Object::Pod(pod) => vec![self.workload_of_pod(pod)],
            Object::Resource(_) => vec![key.clone()],
            Object::QueuedWorkload(workload) => workload
                .owners
                .iter()
                .filter(|owner| !owner.is(Kind::Pod))
                .map(|owner| self.workload_of(owner))
                .collect(),
            Object::Controller(controller) => {
                let owner = controller.meta.owner.as_ref().map(|owner| self.in_scope(owner));
                [key.clone(), self.workload_of(key)]
                    .into_iter()
                    .chain(owner)
                    .chain(self.named_after(key).cloned())
                    .collect()
            }
            _ => Vec::new(),
        }
    }

    /// An owner reference does not say whether its owner is cluster-scoped; an adapter does.
    fn in_scope(&self, key: &Key) -> Key {
        if self.is_custom_cluster_scoped(key) { Key { namespace: Text::default(), ..key.clone() } } else { key.clone() }
    }

    fn is_custom_cluster_scoped(&self, key: &Key) -> bool {
        key.kind.contains('.') && self.settings.adapter_for(key).is_some_and(|adapter| adapter.cluster_scoped)
    }

    /// The owners of pods whose names say that this Deployment or CronJob made them.
    fn named_after(&self, key: &Key) -> impl Iterator<Item = &'a Key> + use<'a> {
        let made = INTERMEDIATE.iter().find(|(_, maker)| key.kind == *maker);
        let (cluster, prefix) = (self.cluster, format!("{}-", key.name));
        let first = made.map(|(kind, _)| Key::of(*kind, &key.namespace, &key.name));
        first.into_iter().flat_map(move |first| {
            // No character of a name sorts before `-`.
            let (prefix, name) = (prefix.clone(), first.name.clone());
            let nearby = cluster.pod_owners(first.clone()).take_while(move |owner| {
                owner.kind == first.kind
                    && owner.namespace == first.namespace
                    && (owner.name == first.name || owner.name.starts_with(&prefix))
            });
            nearby.filter(move |owner| owner.name != name)
        })
    }

    pub fn members(&self, workload: &Key) -> Members<'a> {
        let mut names = vec![workload];
        if self.is_custom_cluster_scoped(workload) {
            names.extend(self.cluster.owners_of_kind(&workload.kind).filter(|owner| owner.name == workload.name));
            names.sort();
            names.dedup();
        }
        let mut members = Members::default();
        let mut owners: Vec<&Key> = names.iter().copied().filter(|name| self.workload_of(name) == *workload).collect();
        for child in names.iter().flat_map(|name| self.cluster.children(name)).filter(|child| *child != workload) {
            match self.cluster.controller(child) {
                Some(run) if self.workload_of(child) == *workload => {
                    members.runs.push((child, run));
                    owners.push(child);
                }
                Some(_) => members.children.push(child.clone()),
                None => {}
            }
        }
        owners.extend(
            self.named_after(workload)
                .filter(|owner| self.cluster.get(owner).is_none() && self.workload_of(owner) == *workload),
        );
        members.pods = owners.into_iter().flat_map(|owner| self.cluster.pods_owned_by(owner)).cloned().collect();
        members.pods.sort_by(|a, b| a.key.cmp(&b.key));
        members
    }
}
