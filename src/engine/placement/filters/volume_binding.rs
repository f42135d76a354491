//! VolumeBinding: where bound volumes are, and where unbound claims could get one.

use std::sync::Arc;

use super::volume_zone;
use crate::engine::model::{
    Cluster, CsiNode, Key, Kind, Needs, Pvc, StorageClass, Term, Text, Volume, label, provider,
};
use crate::engine::placement::{Candidate, Check, ClusterState, NodeIndex, NodeSet, Rule, VolumeReach};

/// The bound volumes that tie a pod to some nodes.
pub fn reaches(state: &ClusterState, namespace: &str, needs: &Needs) -> Vec<VolumeReach> {
    let reach = |claim: &Text| {
        let name = state.cluster.claim(namespace, claim)?.volume.clone()?;
        let volume = state.cluster.volume(&name)?;
        let zones = volume_zone::zones(&volume.labels);
        let reach = VolumeReach {
            claim: claim.clone(),
            volume: name,
            affinity: migrated_affinity(state.cluster, volume),
            zones,
        };
        (reach.affinity.is_some() || !reach.zones.is_empty()).then_some(reach)
    };
    needs.claims.iter().filter_map(reach).collect()
}

/// Where the volumes that are yet to be made could be, as far as their classes say.
pub fn class_reaches(cluster: &Cluster, namespace: &str, needs: &Needs) -> Vec<VolumeReach> {
    let named = needs.claims.iter().filter_map(|name| Some((name, &**cluster.claim(namespace, name)?)));
    let all = named.chain(needs.claim_templates.iter().map(|(name, claim)| (name, claim)));
    let reach = |(name, claim): (&Text, &Pvc)| {
        let (_, class) = class_of(cluster, claim).filter(|_| claim.volume.is_none())?;
        // No new node comes with a volume that is made by hand.
        let is_confined = class.provisioner.is_none() || !class.topologies.is_empty();
        let affinity = Some(class.provisioner.as_ref().map(|_| class.topologies.clone()).unwrap_or_default());
        is_confined.then(|| VolumeReach { claim: name.clone(), affinity, ..VolumeReach::default() })
    };
    all.filter_map(reach).collect()
}

/// Where a CSI driver stands in for an in-tree plugin, the scheduler looks for the zone under the driver's key.
fn migrated_affinity(cluster: &Cluster, volume: &Volume) -> Option<Vec<Term>> {
    let terms = volume.affinity.clone()?;
    let migration = volume.driver.as_deref().and_then(provider::migration);
    let Some((plugin, zone)) = migration.and_then(|it| Some((it.plugin, it.zone?))) else { return Some(terms) };
    let mut translated = terms.clone();
    for wanted in translated.iter_mut().flat_map(|term| &mut term.match_expressions) {
        match label::current(&wanted.key) {
            label::ZONE => wanted.key = zone.into(),
            label::REGION => wanted.key = label::REGION.into(),
            _ => {}
        }
    }
    Some(match cluster.all::<CsiNode>(None).any(|(_, node)| node.migrated.iter().any(|it| it == plugin)) {
        true => translated,
        false if cluster.is_listed(Kind::CSINode) || translated == terms => terms,
        false => [terms, translated].concat(),
    })
}

/// A volume's affinity is given a node's labels alone, so its `matchFields` pass anywhere.
pub fn in_reach(affinity: Option<&[Term]>, nodes: &NodeIndex) -> NodeSet {
    let Some(terms) = affinity else { return nodes.all() };
    terms.iter().filter(|term| !term.is_empty()).fold(nodes.none(), |any, term| {
        any.or(&term.match_expressions.iter().fold(nodes.all(), |all, wanted| all.and(&nodes.matching(wanted))))
    })
}

struct Delayed<'a> {
    name: &'a Text,
    claim: &'a Pvc,
    class: (&'a Text, &'a StorageClass),
}

pub fn checks(state: &ClusterState, candidate: &Candidate) -> Vec<Check> {
    let cluster = state.cluster;
    let (mut checks, mut delayed) = (Vec::new(), Vec::new());
    for name in &candidate.needs.claims {
        let unbound;
        let why = match cluster.claim(candidate.namespace, name) {
            None if cluster.lacks(&Key::of(Kind::PersistentVolumeClaim, candidate.namespace, name)) => "does not exist",
            None => continue,
            Some(claim) if claim.lost => "has lost its volume",
            Some(claim) if claim.deleting => "is being deleted",
            Some(claim) => match (&claim.volume, class_of(state.cluster, claim)) {
                (Some(_), _) if !claim.bound => "is not bound yet",
                (Some(volume), _) if cluster.lacks(&Key::of(Kind::PersistentVolume, "", volume)) => {
                    "has lost its volume"
                }
                (Some(_), _) => continue,
                (None, Some(class)) if class.1.waits_for_consumer => {
                    delayed.push(Delayed { name, claim, class });
                    continue;
                }
                (None, None) if !cluster.is_listed(Kind::StorageClass) && claim.class.as_deref() != Some("") => {
                    continue;
                }
                (None, class) => {
                    unbound = why_unbound(claim, class);
                    &unbound
                }
            },
        };
        checks.push(Check::for_now(Rule::Pvc(name.clone(), why.into()), state.nodes.none()));
    }
    for (name, claim) in &candidate.needs.claim_templates {
        if let Some(class) = claim.class.as_ref().filter(|class| !class.is_empty())
            && cluster.lacks(&Key::of(Kind::StorageClass, "", class))
            && cluster.is_listed(Kind::PersistentVolume)
            && candidates(state, &Key::default(), claim, class).is_empty()
        {
            checks.push(Check::for_now(Rule::Pvc(name.clone(), why_unbound(claim, None)), state.nodes.none()));
        }
        delayed.extend(
            class_of(state.cluster, claim).filter(|class| class.1.waits_for_consumer).map(|class| Delayed {
                name,
                claim,
                class,
            }),
        );
    }
    checks.extend(delayed_checks(state, candidate.namespace, delayed));
    checks
}

fn why_unbound(claim: &Pvc, class: Option<(&Text, &StorageClass)>) -> String {
    match (class, claim.class.as_deref()) {
        (Some((name, class)), _) => match &class.provisioner {
            Some(driver) => {
                format!("is not bound, as {driver} has provisioned no volume of StorageClass {name} for it")
            }
            None => format!("is not bound, and no free volume of StorageClass {name} suits it"),
        },
        (None, None) => "is not bound: it names no StorageClass, and the cluster has no default one".to_owned(),
        (None, Some("")) => "is not bound, and no free volume suits it".to_owned(),
        (None, Some(name)) => format!("is not bound, and its StorageClass {name} does not exist"),
    }
}

pub fn class_of<'a>(cluster: &'a Cluster, claim: &'a Pvc) -> Option<(&'a Text, &'a StorageClass)> {
    if let Some(name) = &claim.class {
        return Some((name, cluster.storage_class(name)?));
    }
    let defaults = cluster
        .all::<StorageClass>(None)
        .filter(|(_, class)| class.is_default)
        .map(|(key, class)| (&key.name, &**class));
    defaults.min_by_key(|(_, class)| std::cmp::Reverse(class.created))
}

/// On each node the smallest claim picks first, and takes the smallest volume that suits it.
fn delayed_checks(state: &ClusterState, namespace: &Text, mut claims: Vec<Delayed>) -> Vec<Check> {
    let nodes = state.nodes;
    claims.sort_by_key(|delayed| delayed.claim.size);
    let mut taken_on: Vec<(&Text, NodeSet)> = Vec::new();
    let mut checks = Vec::new();
    for Delayed { name, claim, class: (class_name, class) } in claims {
        let mut served = nodes.none();
        if claim.selected_node.is_none() {
            for (volume_name, volume) in
                candidates(state, &Key::of(Kind::PersistentVolumeClaim, namespace, name), claim, class_name)
            {
                let taken = taken_on.iter().filter(|(name, _)| *name == volume_name);
                let usable = taken
                    .fold(in_reach(volume.affinity.as_deref(), nodes), |set, (_, on)| set.minus(on))
                    .minus(&served);
                served = served.or(&usable);
                taken_on.push((volume_name, usable));
            }
        }
        if class.provisioner.is_some() {
            served = served.or(&if class.topologies.is_empty() {
                nodes.all()
            } else {
                nodes.matching_terms(&class.topologies)
            });
        } else if !state.cluster.is_listed(Kind::PersistentVolume) {
            continue;
        }
        if let Some(selected) = &claim.selected_node {
            served = served.and(&nodes.named([selected]));
        }
        checks.push(Check::for_now(Rule::Provisioning(name.clone(), class_name.clone()), served));
    }
    checks
}

/// By slot, how many available volumes each node could bind to a new PVC like this one.
pub fn free_volumes(state: &ClusterState, claim: &Pvc) -> Arc<[i64]> {
    let mut free = vec![0; state.nodes.slot_count()];
    let class = class_of(state.cluster, claim).map(|(name, _)| name.clone()).unwrap_or_default();
    for (_, volume) in candidates(state, &Key::default(), claim, &class) {
        in_reach(volume.affinity.as_deref(), state.nodes).iter().for_each(|slot| free[slot] += 1);
    }
    free.into()
}

/// The volumes that could be bound to a claim, smallest first. One reserved for it rules out the rest.
pub fn candidates<'a>(state: &ClusterState<'a>, key: &Key, claim: &Pvc, class: &Text) -> Vec<(&'a Text, &'a Volume)> {
    let volumes = state.cluster.all::<Volume>(None).map(|(key, volume)| (&key.name, &**volume));
    let mut sound: Vec<_> = volumes
        .filter(|(_, v)| v.class == *class && v.size >= claim.size && v.block == claim.block && !v.deleting)
        .collect();
    if let Some(reserved) = sound.iter().find(|(_, volume)| volume.claim.as_ref() == Some(key)) {
        return vec![*reserved];
    }
    sound.retain(|(_, volume)| {
        volume.claim.is_none()
            && volume.available
            && volume.attributes_class == claim.attributes_class
            && claim.selector.as_ref().is_none_or(|selector| selector.matches(&volume.labels))
            && claim.access_modes.iter().all(|mode| volume.access_modes.contains(mode))
    });
    sound.sort_by_key(|(_, volume)| volume.size);
    sound
}
