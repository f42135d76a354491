//! What applying manifests does: the objects as they would then be stored, and the changes for the simulator.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::engine::analysis::View;
use crate::engine::model::{
    self, Activity, Cluster, Controller, Key, Kind, Node, Object, Pvc, Quota, Volume, named_enum,
};
use crate::engine::placement::ClusterState;
use crate::engine::placement::filters::volume_binding::{candidates, class_of};
use crate::engine::simulation::Change;

named_enum! {
    /// What a manifest does to its workload's pods.
    pub enum Effect {
        Nothing = "none",
        /// Nothing that Bayplan reads changes. Something else may, such as an env value, and that restarts the pods.
        MayRestart = "unknown",
        Update = "update",
        Create = "create",
    }
}

#[derive(Default)]
pub struct Applied {
    /// In the manifests' order, and then the volumes that would be provisioned for them.
    pub objects: Vec<(Key, Object)>,
    /// For each pod and controller.
    pub effects: BTreeMap<Key, Effect>,
    pub changes: Vec<Change>,
    /// What may happen besides: the restarts that cannot be told, and each changed CronJob's next run.
    pub possible_changes: Vec<Change>,
}

impl Applied {
    /// The workloads in `unapplied` are evaluated, but create no pods.
    pub fn new(view: &View, cluster: &Cluster, manifests: &[(Key, Object)], unapplied: &BTreeSet<&Key>) -> Self {
        let stored = manifests.iter().map(|(key, new)| (key.clone(), as_stored(new, cluster.get(key))));
        let mut applied = Self { objects: stored.collect(), ..Self::default() };
        bind_new_claims(view, cluster, &mut applied.objects);
        for (key, object) in std::mem::take(&mut applied.objects) {
            let effect = match &object {
                Object::Pod(_) | Object::Controller(_) if unapplied.contains(&key) => Some(Effect::Nothing),
                Object::Pod(_) if cluster.get(&key).is_some() => Some(Effect::Nothing),
                Object::Controller(new) => Some(applied.apply_controller(&key, new, cluster.controller(&key))),
                Object::Resource(_) => None,
                _ if cluster.get(&key) == Some(&object) => None,
                _ => {
                    applied.changes.push(Change::Apply(key.clone(), object.clone()));
                    key.is(Kind::Pod).then_some(Effect::Create)
                }
            };
            applied.effects.extend(effect.map(|effect| (key.clone(), effect)));
            applied.objects.push((key, object));
        }
        applied
    }

    fn apply_controller(&mut self, key: &Key, new: &Controller, old: Option<&Arc<Controller>>) -> Effect {
        let (apply, restart) = (Change::Apply(key.clone(), new.clone().into()), Change::Restart(key.clone()));
        let Some(old) = old else {
            if key.is(Kind::CronJob) { &mut self.possible_changes } else { &mut self.changes }.push(apply);
            return Effect::Create;
        };
        if key.is(Kind::CronJob) {
            let is_same = (&old.template, old.activity) == (&new.template, new.activity);
            self.possible_changes.extend((!is_same).then_some(apply));
            return if is_same { Effect::Nothing } else { Effect::Update };
        }
        // Applying a finished Job does nothing, but Helm deletes a hook's Job and creates it again.
        if old.activity == Activity::Finished {
            self.possible_changes.extend([apply, restart]);
            return Effect::MayRestart;
        }
        let images = |it: &Controller| it.digest?.images;
        let has_new_images = images(old).zip(images(new)).is_some_and(|(old, new)| old != new);
        // A Job's stored template has labels that its manifest lacks, and cannot be changed.
        let restarts = !key.is(Kind::Job) && (old.template != new.template || has_new_images);
        let may_restart = !restarts && old.digest != new.digest;
        let is_scaled = (old.replicas, old.activity) != (new.replicas, new.activity);
        self.possible_changes.extend(may_restart.then(|| restart.clone()));
        if restarts || is_scaled || old.rollout != new.rollout {
            self.changes.extend([apply, Change::Retry(key.clone())].into_iter().chain(restarts.then_some(restart)));
            return Effect::Update;
        }
        if may_restart { Effect::MayRestart } else { Effect::Nothing }
    }
}

/// Applying an object leaves alone what the cluster has written there, and what the manifest leaves out.
fn as_stored(new: &Object, old: Option<&Object>) -> Object {
    match (new, old) {
        (Object::Controller(new), Some(Object::Controller(old))) if new.omits_replicas => {
            Controller { replicas: old.replicas, wanted: old.wanted, activity: old.activity, ..Controller::clone(new) }
                .into()
        }
        (Object::Quota(new), Some(Object::Quota(old))) => Quota { used: old.used.clone(), ..Quota::clone(new) }.into(),
        (Object::Pvc(new), Some(Object::Pvc(old))) => Pvc { size: new.size, ..Pvc::clone(old) }.into(),
        (Object::ResourceClaim(new), Some(old @ Object::ResourceClaim(live))) if new.spec == live.spec => old.clone(),
        (Object::Volume(_), Some(old)) => old.clone(),
        (Object::Volume(new), None) => Volume { available: new.claim.is_none(), ..Volume::clone(new) }.into(),
        (Object::Node(new), Some(Object::Node(old))) if new.allocatable.is_empty() => {
            let labels = old.labels.clone().into_iter().chain(new.labels.clone()).collect();
            let taints = if new.taints.is_empty() { &old.taints } else { &new.taints }.clone();
            Node { labels, taints, cordoned: old.cordoned || new.cordoned, ..Node::clone(old) }.into()
        }
        _ => new.clone(),
    }
}

/// Binds the new PVCs that do not wait for a pod, as the volume controller and the provisioners would.
fn bind_new_claims(view: &View, before: &Cluster, objects: &mut Vec<(Key, Object)>) {
    let mut cluster = before.clone();
    for (key, object) in objects.iter().filter(|(key, _)| key.is_any(&[Kind::PersistentVolume, Kind::StorageClass])) {
        cluster.apply(model::Change::Apply(key.clone(), object.clone()));
    }
    let mut volumes = Vec::new();
    for (key, object) in objects.iter_mut().filter(|(key, _)| before.get(key).is_none()) {
        let Object::Pvc(claim) = &*object else { continue };
        let Some((name, volume)) = volume_for(&ClusterState::new(&cluster, &view.nodes), key, claim) else { continue };
        let volume: Object = Volume { claim: Some(key.clone()), available: false, ..volume }.into();
        *object = Pvc { volume: Some(name.name.clone()), bound: true, ..Pvc::clone(claim) }.into();
        cluster.apply(model::Change::Apply(name.clone(), volume.clone()));
        volumes.push((name, volume));
    }
    objects.extend(volumes);
}

fn volume_for(state: &ClusterState, key: &Key, claim: &Pvc) -> Option<(Key, Volume)> {
    let named = |name: &str, volume: Volume| (Key::of(Kind::PersistentVolume, "", name), volume);
    if let Some(name) = &claim.volume {
        let is_unread = !state.cluster.is_listed(Kind::PersistentVolume);
        let volume = state.cluster.volume(name).map(|it| Volume::clone(it)).or(is_unread.then(Volume::default));
        return Some(named(name, volume?));
    }
    let class = class_of(state.cluster, claim);
    if class.is_some_and(|(_, class)| class.waits_for_consumer) {
        return None;
    }
    let class_name = class.map(|(name, _)| name).or(claim.class.as_ref()).cloned().unwrap_or_default();
    if let Some((name, volume)) = candidates(state, key, claim, &class_name).first() {
        return Some(named(name, Volume::clone(volume)));
    }
    let (_, class) = class.filter(|(_, class)| class.provisioner.is_some())?;
    let provisioned = Volume {
        affinity: Some(class.topologies.clone()).filter(|terms| !terms.is_empty()),
        access_modes: claim.access_modes.clone(),
        ..Volume::default()
    };
    Some(named(&format!("pvc-{}-{}", key.namespace, key.name), provisioned))
}
