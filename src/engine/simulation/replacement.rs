//! Who makes a pod again, and from what.

use super::cause::Cause;
use crate::engine::model::{Cluster, Controller, Key, Kind, Labels, Needs, Pod, Template, Text, Unread, label};
use crate::engine::placement::filters::node_resources::is_from_devices;
use crate::engine::placement::{ClusterState, Owners, Profile, Scenario, Witness, admit, admit_needs, admit_pod};

const CONTROLLERS: [Kind; 5] =
    [Kind::ReplicaSet, Kind::StatefulSet, Kind::ReplicationController, Kind::Job, Kind::Deployment];

/// The kinds that may hold objects which were not read.
pub fn unseen_kinds(cluster: &Cluster) -> Vec<Text> {
    // Whoever writes a cluster by hand leaves out the kinds that it has none of. A real node's uid is a UUID.
    let is_written = cluster.nodes().next().is_some_and(|node| node.uid.len() != 36);
    let unread = cluster.unread().into_iter().filter(|unread| !is_written || unread.reason != Unread::NOT_SAVED);
    unread.map(|unread| unread.kind).collect()
}

pub fn is_daemon(cluster: &Cluster, pod: &Pod) -> bool {
    pod.owner.as_ref().is_some_and(|owner| owner.is(Kind::DaemonSet) && !cluster.lacks(owner))
}

/// A StatefulSet's pod has its ordinal at the end of its name.
pub fn ordinal(pod: &Pod) -> Option<u32> {
    pod.owner.as_ref().filter(|owner| owner.is(Kind::StatefulSet))?;
    pod.key.name.rsplit_once('-')?.1.parse().ok()
}

pub struct Replacement {
    pub profile: Profile,
    /// After admission.
    pub template: Template,
    pub manner: Manner,
}

#[derive(Clone, Default)]
pub struct Manner {
    /// What is not known about it.
    pub doubt: Option<Cause>,
    /// An operator is taken to make the same pod again.
    pub is_assumed: bool,
    /// It is made only once every lower replica is ready.
    pub is_ordered: bool,
    /// It cannot start while the old pod is terminating.
    pub waits_for_the_old: bool,
}

/// `edit` changes the constraints of the pod's workload, which then rolls out.
pub fn replacement(
    (state, owners, unseen): (&ClusterState, Owners, &[Text]),
    pod: &Pod,
    edit: Option<&Scenario>,
) -> Result<Replacement, Cause> {
    let cluster = state.cluster;
    let owner = pod.owner.as_ref().filter(|owner| pod.controlled && !owner.is(Kind::DaemonSet));
    if owner.is_none() && edit.is_none() {
        return Err(Cause::Bare);
    }
    let direct = owner.and_then(|owner| cluster.controller(owner));
    let above = || cluster.controller(&owners.workload_of_pod(pod));
    let controller = if edit.is_some() { above().or(direct) } else { direct.or_else(above) };
    if let Some(controller) = controller.filter(|_| edit.is_none()) {
        controller.refusal.iter().try_for_each(|why| Err(Cause::Refused(why.clone())))?;
        controller.retries.iter().try_for_each(|it| {
            if it.left == 0 && it.on_disruption.is_none() { Err(Cause::JobFails) } else { Ok(()) }
        })?;
    }
    let keeps_its_spec = |set: &Controller| ordinal(pod).is_some_and(|at| at < set.rollout.partition);
    let (profile, template) = match controller.filter(|set| edit.is_some() || !keeps_its_spec(set)) {
        None if edit.is_none() => as_it_is(state, pod),
        controller => from_template(state, pod, controller.map(|it| &**it), edit),
    };
    profile.refusal.iter().try_for_each(|why| Err(Cause::Refused(why.to_string().into())))?;

    let is_sole_user = |name: &Text| {
        let claim = cluster.claim(&pod.key.namespace, name);
        claim.is_some_and(|claim| claim.access_modes.iter().any(|mode| mode == "ReadWriteOncePod"))
    };
    let manner = Manner {
        doubt: doubt(cluster, unseen, &pod.key, owner.filter(|_| controller.is_none()), &template.needs),
        is_assumed: owner.is_some_and(|owner| !owner.is_any(&CONTROLLERS)),
        is_ordered: edit.is_none() && ordinal(pod).is_some() && controller.is_none_or(|set| set.rollout.ordered),
        waits_for_the_old: ordinal(pod).is_some()
            || owner.is_some_and(|owner| owner.is(Kind::StatefulSet))
            || controller.is_some_and(|job| job.waits_for_failure)
            || template.needs.claims.iter().any(is_sole_user),
    };
    Ok(Replacement { profile, template, manner })
}

/// The pod by its own spec.
pub fn as_it_is(state: &ClusterState, pod: &Pod) -> (Profile, Template) {
    (admit_pod(state, pod), admitted(state, pod))
}

pub fn admitted(state: &ClusterState, pod: &Pod) -> Template {
    match pod.is_admitted() {
        true => pod.template.clone(),
        false => {
            Template { needs: admit_needs(state, &pod.key.namespace, &pod.template).into(), ..pod.template.clone() }
        }
    }
}

fn from_template(
    state: &ClusterState,
    pod: &Pod,
    controller: Option<&Controller>,
    edit: Option<&Scenario>,
) -> (Profile, Template) {
    let (namespace, live) = (&pod.key.namespace, &pod.template);
    let mut template = controller.map_or(live, |controller| &controller.template).clone();
    // The pod also has the labels that its controller adds.
    template.labels = match label::contains_all(&live.labels, &template.labels) {
        true => live.labels.clone(),
        false => {
            live.labels.iter().chain(&*template.labels).map(|(k, v)| (k.clone(), v.clone())).collect::<Labels>().into()
        }
    };
    let is_its_own = controller.is_none_or(|controller| is_made_from(pod, controller));
    if let Some(edit) = edit {
        template.constraints = edit.edit_constraints(&template.constraints).into();
    }
    let mut needs = admit_needs(state, namespace, &template);
    // A replica keeps its own volumes.
    for (name, claim) in std::mem::take(&mut needs.claim_templates) {
        let own: Text = format!("{name}-{}", pod.key.name).into();
        match live.needs.claims.contains(&own) || state.cluster.claim(namespace, &own).is_some() {
            true => needs.claims.push(own),
            false => needs.claim_templates.push((name, claim)),
        }
    }
    if is_its_own && pod.is_admitted() {
        // What a webhook added to this pod, such as a sidecar, it will add again.
        for (name, amount) in &live.needs.requests {
            let request = needs.requests.entry(name.clone()).or_default();
            *request = (*request).max(*amount);
        }
        needs.priority = live.needs.priority.or(needs.priority);
    }
    let witness = (is_its_own && edit.is_none() && pod.is_admitted()).then_some(Witness { pod, certain: true });
    let own = Profile { own: (*template.constraints).clone(), ..Profile::default() };
    let profile = admit(state, namespace, own, &needs, witness);
    if witness.is_some() {
        template.constraints = live.constraints.clone();
    }
    (profile, Template { needs: needs.into(), ..template })
}

/// Whether every difference between the pod and the template is admission's doing.
fn is_made_from(pod: &Pod, controller: &Controller) -> bool {
    let (live, written) = (&pod.template.constraints, &controller.template.constraints);
    let is_linked = match &controller.current_label {
        Some((key, value)) => pod.template.labels.get(key) == Some(value),
        // Nobody edits the template of a Job, or of a Deployment's ReplicaSet.
        None => controller.meta.owner.is_some() || pod.owner.as_ref().is_some_and(|owner| owner.is(Kind::Job)),
    };
    is_linked
        && label::contains_all(&live.node_selector, &written.node_selector)
        && (written.affinity.is_none() || live.affinity.is_some())
}

/// `unread_owner` is the pod's controller, if that was not found.
fn doubt(cluster: &Cluster, unseen: &[Text], pod: &Key, unread_owner: Option<&Key>, needs: &Needs) -> Option<Cause> {
    let is_open = |key: Key| (cluster.get(&key).is_none() && !cluster.lacks(&key)).then_some(key.kind);
    let of_claim = |name: &Text| {
        let volume = cluster.claim(&pod.namespace, name).and_then(|claim| claim.volume.as_ref());
        is_open(Key::of(Kind::PersistentVolumeClaim, &pod.namespace, name))
            .or_else(|| is_open(Key::of(Kind::PersistentVolume, "", volume?)))
    };
    let bearing = [
        (Kind::CSINode, needs.uses_storage()),
        (Kind::StorageClass, !needs.claim_templates.is_empty()),
        (Kind::StatefulSet, unread_owner.is_some_and(|owner| owner.is(Kind::StatefulSet))),
        (Kind::Job, unread_owner.is_some_and(|owner| owner.is(Kind::Job))),
    ];
    let unread = || bearing.iter().find(|(kind, bears)| *bears && unseen.contains(kind.text()));
    let has_devices = || !needs.devices.is_empty() || needs.requests.keys().any(|name| is_from_devices(cluster, name));
    // GKE's own name for the default scheduler, with other scores.
    let scheduler = needs.scheduler.clone().filter(|name| !name.starts_with("gke.io/"));
    (scheduler.map(Cause::OtherScheduler))
        .or_else(|| needs.gated.then_some(Cause::Gated))
        .or_else(|| has_devices().then_some(Cause::Devices))
        .or_else(|| needs.claims.iter().find_map(of_claim).map(Cause::Unread))
        .or_else(|| unread().map(|(kind, _)| Cause::Unread(kind.text().clone())))
}
