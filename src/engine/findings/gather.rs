//! Gathers what the rules need to know about one subject.

use std::sync::Arc;

use super::{Analysis, Eligible, Spec, SpecSource, Subject};
use crate::engine::model::{
    Activity, Cluster, Controller, Key, Kind, LocalQueue, Needs, Object, Operator, Pod, Requirement, Template, Text,
    Topic, label,
};
use crate::engine::operands::{Fields, Placement, placements};
use crate::engine::placement::admission::kueue::add_flavor_tolerations;
use crate::engine::placement::{Added, Mode, ObservedPod, Origin, Profile, admit, admit_pod};
use crate::engine::placement::{Members, Owners};
use crate::engine::settings::{Adapter, Role};

/// `None` when the key is not a workload, an operand or a template. A manifest's `object` stands in for the cluster's.
pub fn gather<'a>(
    analysis: &'a Analysis<'a>,
    key: &Key,
    object: Option<&'a Object>,
    is_manifest: bool,
) -> Option<Subject<'a>> {
    let owners = Owners { cluster: analysis.state.cluster, settings: analysis.settings };
    // `Owners::touched_by` says when ownership changes, more exactly than these lookups would.
    let log = &analysis.state.cluster.log;
    let (mut members, is_workload) = log.apart(|| (owners.members(key), owners.workload_of(key) == *key)).0;
    let mut subject = Subject {
        key: key.clone(),
        meta: object.and_then(Object::meta),
        runs: members.runs.clone(),
        adapter: object.and(analysis.settings.adapter_for(key)).map(|adapter| &**adapter),
        // Nearly always one, and a full analysis holds every subject at once.
        specs: Vec::with_capacity(1),
        ..Subject::default()
    };
    if subject.role() == Some(Role::Operand) {
        subject.child_pods =
            log.apart(|| members.children.iter().flat_map(|child| owners.members(child).pods).collect()).0;
        members.children.iter().for_each(|child| log.note(Topic::Workload(child)));
        subject.children = std::mem::take(&mut members.children);
    }
    match object {
        Some(Object::Pod(pod)) if pod.owner.is_none() || is_manifest => {
            subject.meta = pod.meta.as_deref();
            subject.specs.push(spec_of_pod(analysis, pod, is_manifest));
            members.pods.insert(members.pods.partition_point(|other| other.key < pod.key), pod.clone());
        }
        Some(Object::Controller(controller)) if is_workload || is_manifest => {
            let is_retired = is_old_revision(analysis.state.cluster, key, controller);
            subject.activity = if is_retired { Activity::Finished } else { controller.activity };
            (subject.controller, subject.had_nodes) = (Some(&**controller), controller.counts_nodes);
            let refused = std::iter::once(&**controller).chain(members.runs());
            subject.refusal = refused
                .filter(|run| run.template.constraints == controller.template.constraints)
                .find_map(|run| run.refusal.clone());
            subject.specs.push(of_controller(analysis, key, controller, &members, is_manifest));
        }
        Some(Object::Resource(resource)) => {
            let adapter = subject.adapter?;
            // With several parts, there is no telling which one a child's pod is of.
            let of_children = subject.child_pods.iter().filter(|_| adapter.placements.len() == 1);
            let observed =
                newest(members.pods.iter().chain(of_children)).map(|pod| ObservedPod { pod, certain: false });
            if adapter.is_idle(&resource.body) {
                subject.activity = Activity::Idle;
            }
            subject.resource = Some(resource);
            for mut written in placements(adapter, &resource.body).unwrap_or_default() {
                if written.takes_the_rest {
                    written.profile.added.push(left_by_others(analysis, key, adapter));
                }
                // A default template's pods are made in other namespaces.
                let namespace =
                    if adapter.role == Role::DefaultTemplate { Default::default() } else { key.namespace.clone() };
                let profile = admit(&analysis.state, &namespace, written.profile.clone(), &Needs::default(), observed);
                subject.specs.push(spec(analysis, written, SpecSource::Written, profile, None));
            }
            if subject.specs.is_empty() {
                subject.specs.extend(inferred(analysis, key, &members));
            }
            if subject.specs.is_empty() && adapter.role != Role::Operand {
                return None;
            }
        }
        _ => {
            (subject.meta, subject.adapter) = (None, None);
            subject.specs.push(inferred(analysis, key, &members).or_else(|| of_queued_job(analysis, key))?);
            if members.pods.is_empty() {
                subject.activity = members
                    .runs()
                    .map(|run| run.activity)
                    .find(|activity| *activity == Activity::Active)
                    .unwrap_or(Activity::Idle);
            }
        }
    }
    let is_per_node = subject.specs.first().filter(|spec| spec.profile.mode == Mode::PerNode);
    subject.had_nodes = is_per_node.is_some_and(|spec| {
        // A status, and pods that are not yet collected, outlast nodes that were scaled away.
        let is_gone =
            |pod: &Arc<Pod>| pod.intended_node().is_some_and(|node| analysis.state.cluster.lacks(&Key::node(node)));
        !spec.eligible.is_empty()
            || if members.pods.is_empty() { subject.had_nodes } else { !members.pods.iter().all(is_gone) }
    });
    subject.pods = members.pods;
    Some(subject)
}

/// A custom resource that waits in a Kueue queue has no pods, and shows only as its Workload.
fn of_queued_job(analysis: &Analysis, key: &Key) -> Option<Spec> {
    let cluster = analysis.state.cluster;
    let (_, workload) = cluster.queued_workloads(key).find(|(_, it)| !it.admitted && Kind::of(&key.kind).is_none())?;
    let template = &workload.pod_sets.first()?.template;
    let written = written(&key.kind, template);
    let mut profile = admit(&analysis.state, &key.namespace, written.profile.clone(), &template.needs, None);
    add_flavor_tolerations(cluster, &key.namespace, &workload.queue, &mut profile);
    Some(spec(analysis, written, SpecSource::Inferred, profile, Some(template.clone())))
}

/// Rules out the nodes that the other objects of this kind select.
fn left_by_others(analysis: &Analysis, key: &Key, adapter: &Adapter) -> Added {
    let (cluster, nodes) = (analysis.state.cluster, analysis.state.nodes);
    let others = cluster.of_kind(&key.kind).filter_map(|(other, object)| match object {
        Object::Resource(resource) if other != key => placements(adapter, &resource.body).ok(),
        _ => None,
    });
    let not = |other: Placement| match &other.profile.own.requirements().collect::<Vec<_>>()[..] {
        [only] => Some(Requirement { operator: Operator::NotIn, ..only.clone() }),
        // No one requirement says "not all of these".
        _ => {
            cluster.log.note(Topic::Nodes);
            let hosts =
                nodes.members(&other.profile.selected(nodes)).filter_map(|node| node.labels.get(label::HOSTNAME));
            let values: Vec<Text> = hosts.cloned().collect();
            (!values.is_empty()).then(|| Requirement { key: label::HOSTNAME.into(), operator: Operator::NotIn, values })
        }
    };
    let requirements = others.flatten().filter(|other| !other.takes_the_rest).filter_map(not).collect();
    Added { origin: Origin::Operator, requirements, ..Added::default() }
}

/// A DeploymentConfig keeps its earlier ReplicationControllers, at zero replicas.
fn is_old_revision(cluster: &Cluster, key: &Key, own: &Controller) -> bool {
    let owner = own.meta.owner.as_ref().filter(|_| key.is(Kind::ReplicationController) && own.replicas == Some(0));
    let mut siblings =
        owner.into_iter().flat_map(|owner| cluster.children(owner)).filter_map(|it| cluster.controller(it));
    own.revision > 0 && siblings.any(|other| other.revision > own.revision || other.activity == Activity::Active)
}

fn spec(
    analysis: &Analysis,
    written: Placement,
    source: SpecSource,
    profile: Profile,
    template: Option<Template>,
) -> Spec {
    let profile = profile.into();
    let eligible = Eligible::new(analysis.eligible(&profile), &analysis.state.cluster.log);
    Spec { written, source, eligible, profile, template }
}

fn written(kind: &Text, template: &Template) -> Placement {
    let mode = if *kind == Kind::DaemonSet { Mode::PerNode } else { Mode::Scheduled };
    let profile = Profile { own: (*template.constraints).clone(), mode, ..Profile::default() };
    Placement { profile, fields: Fields::of_kind(kind), ..Placement::default() }
}

fn newest<'a>(pods: impl Iterator<Item = &'a Arc<Pod>>) -> Option<&'a Pod> {
    pods.filter(|pod| pod.is_admitted()).max_by_key(|pod| (!pod.terminating, pod.since)).map(|pod| &**pod)
}

pub fn spec_of_pod(analysis: &Analysis, pod: &Pod, is_manifest: bool) -> Spec {
    let mut written = written(Kind::Pod.text(), &pod.template);
    let is_lost = !pod.running
        && !pod.is_static
        && pod.node.as_ref().is_some_and(|node| analysis.state.cluster.lacks(&Key::node(node)));
    let (source, profile) = if is_manifest || is_lost && pod.owner.is_none() {
        written.profile.own.node_name.clone_from(&pod.node);
        (
            SpecSource::Written,
            admit(&analysis.state, &pod.key.namespace, written.profile.clone(), &pod.template.needs, None),
        )
    } else {
        (if pod.node.is_some() { SpecSource::BoundPod } else { SpecSource::Written }, admit_pod(&analysis.state, pod))
    };
    spec(analysis, written, source, profile, Some(pod.template.clone()))
}

fn of_controller(
    analysis: &Analysis,
    key: &Key,
    controller: &Controller,
    members: &Members,
    is_manifest: bool,
) -> Spec {
    let mut template = controller.template.clone();
    let is_current =
        |run: &Controller| run.template.constraints == template.constraints && run.template.needs == template.needs;
    let latest = members.runs().filter(|run| is_current(run)).max_by_key(|run| run.revision);
    // `matchLabelKeys` reads the pod-template-hash, which only the ReplicaSet has.
    let labels = latest
        .map(|run| &run.template.labels)
        .filter(|labels| key.kind == Kind::Deployment && label::contains_all(labels, &template.labels));
    let labels = labels.filter(|_| !is_manifest).cloned();
    let alike = members.runs.iter().filter(|(_, run)| run.template.constraints == template.constraints);
    let alike: Vec<&Key> = alike.map(|(key, _)| *key).collect();
    let is_certain = |pod: &Pod| match (&controller.current_label, pod.owner.as_ref().filter(|owner| *owner != key)) {
        (Some((label, value)), _) => pod.template.labels.get(label) == Some(value),
        (None, Some(owner)) => alike.contains(&owner),
        (None, None) => key.kind == Kind::Job,
    };
    let is_plausible = |pod: &Pod| {
        let (live, own) = (&pod.template.constraints, &template.constraints);
        label::contains_all(&live.node_selector, &own.node_selector)
            && own.tolerations.iter().all(|t| live.tolerations.contains(t))
    };
    // Without a sure link to the template, a pod's extra tolerations may be an older template's.
    let has_no_link = controller.current_label.is_none() && members.runs.is_empty() && !is_manifest;
    let certain =
        newest(members.pods.iter().filter(|pod| is_certain(pod) && (!is_manifest || pod.owner.as_ref() != Some(key))));
    let observed = certain.map(|pod| ObservedPod { pod, certain: true }).or_else(|| {
        newest(members.pods.iter().filter(|pod| has_no_link && is_plausible(pod)))
            .map(|pod| ObservedPod { pod, certain: false })
    });
    let written = written(&key.kind, &template);
    let mut profile = admit(&analysis.state, &key.namespace, written.profile.clone(), &template.needs, observed);
    if let Some(queue) = controller.queue.as_ref().or_else(|| template.labels.get(LocalQueue::LABEL)) {
        add_flavor_tolerations(analysis.state.cluster, &key.namespace, queue, &mut profile);
    }
    template.labels = labels.unwrap_or(template.labels);
    spec(analysis, written, SpecSource::Written, profile, Some(template))
}

/// For an owner whose own spec is not read: the spec of its latest ReplicaSet or Job, else of its latest pod.
fn inferred(analysis: &Analysis, key: &Key, members: &Members) -> Option<Spec> {
    let unfinished = members.runs().filter(|run| run.activity != Activity::Finished);
    let mut spec = match unfinished.max_by_key(|run| (run.activity == Activity::Active, run.revision, run.meta.created))
    {
        Some(run) => of_controller(analysis, key, run, members, false),
        None => spec_of_pod(
            analysis,
            members.pods.iter().max_by_key(|pod| (pod.is_waiting(), !pod.terminating, pod.since))?,
            false,
        ),
    };
    if spec.source == SpecSource::Written {
        spec.source = SpecSource::Inferred;
    }
    if key.kind == Kind::DaemonSet {
        // All that its pods show of the affinity is each one's own node.
        let mut profile = Profile { mode: Mode::PerNode, ..Profile::clone(&spec.profile) };
        profile.own.affinity = None;
        return Some(self::spec(analysis, spec.written, SpecSource::BoundPod, profile, spec.template));
    }
    Some(spec)
}
