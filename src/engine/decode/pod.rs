//! Pods.

use jiff::Timestamp;

use super::meta::{meta, owner};
use super::pod_spec::{self, PodResourceClaim, PodSpec};
use super::storage::Present;
use super::unknown_fields::WithUnknown;
use super::wire::{
    Condition, Converted, Metadata, PlatformMessage, Quantities, ResourceRequirements, annotation, resources, wire,
};
use crate::engine::model::{
    self, FailedPod, Key, Kind, Resources, Startup, Template, Text, Trouble, TroubleKind, Writers, kubernetes_form,
    words,
};

kubernetes_form! {
    pub struct Pod { metadata: Metadata, spec: WithUnknown<PodSpec>, status: PodStatus }
    pub struct PodStatus {
        phase: Text,
        reason: Text,
        message: String,
        start_time: Option<Timestamp>,
        conditions: Vec<Condition>,
        nominated_node_name: Text,
        container_statuses: Vec<ContainerStatus>,
        init_container_statuses: Vec<ContainerStatus>,
        resource_claim_statuses: Vec<PodResourceClaim>,
    }
    pub struct ContainerStatus {
        name: Text,
        state: ContainerState,
        last_state: ContainerState,
        resources: ResourceRequirements,
        allocated_resources: Quantities,
    }
    pub struct ContainerState { waiting: Option<StateDetail>, running: Option<Present>, terminated: Option<StateDetail> }
    pub struct StateDetail { reason: Text, message: PlatformMessage, exit_code: i64 }
}

const MAX_MESSAGE_CHARS: usize = 400;

wire!(Pod => pod);

fn pod(Pod { metadata, mut spec, status }: Pod, key: &Key, _: &[u8]) -> Converted {
    if status.phase == "Succeeded" {
        return Ok(None);
    }
    if status.phase == "Failed" {
        let rejection = FailedPod::rejection_message(&status.reason, &status.message);
        let failed = FailedPod {
            owner: owner(key, &metadata),
            node: spec.node_name.non_empty(),
            rejection: rejection.map(|message| words::one_line(message, MAX_MESSAGE_CHARS).into()),
            reason: status.reason,
            since: metadata.creation_timestamp.max(status.start_time),
        };
        return Ok(Some(failed.into()));
    }
    for made in &status.resource_claim_statuses {
        spec.resource_claims
            .iter_mut()
            .filter(|claim| claim.name == made.name)
            .for_each(|claim| claim.clone_from(made));
    }
    let group = pod_group(&metadata, &spec);
    // A pod that the API server has stored has been through admission; one written by hand has not.
    let is_admitted = !metadata.uid.is_empty() || metadata.creation_timestamp.is_some();
    let is_infeasible = status.conditions.iter().any(|c| c.r#type == "PodResizePending" && c.reason == "Infeasible");
    let (mut constraints, mut needs) = pod_spec::split(&metadata, spec, is_admitted, |name, requests| {
        let mut statuses = status.container_statuses.iter().chain(&status.init_container_statuses);
        statuses
            .find(|actual| actual.name == *name)
            .map_or(Ok(()), |actual| count_resize(requests, actual, is_infeasible))
    })?;
    let node = constraints.node_name.take();
    if is_admitted {
        needs.claims.extend(needs.claim_templates.drain(..).map(|(volume, _)| format!("{}-{volume}", key.name).into()));
    }
    needs.expand_label_keys(&metadata.labels);
    let is_static = metadata.annotation(annotation::MIRROR).is_some()
        || metadata.annotation(annotation::CONFIG_SOURCE).is_some_and(|source| source != "api")
        || metadata.owner_references.iter().any(|owner| owner.kind == Kind::Node);
    let owner = owner(key, &metadata);
    let condition = |name: &str| status.conditions.iter().find(|condition| condition.r#type == name);
    let scheduled = condition("PodScheduled");
    let bound_at = scheduled.filter(|c| c.status == "True").and_then(|c| c.last_transition_time);
    Ok(Some(
        model::Pod {
            key: key.clone(),
            meta: owner.is_none().then(|| meta(key, &metadata, Writers::default()).into()),
            controlled: owner.is_some() && metadata.owner_references.iter().any(|owner| owner.controller),
            owner,
            nominated: status.nominated_node_name.non_empty().filter(|_| node.is_none()),
            preempted: condition("DisruptionTarget").is_some_and(|c| c.reason == "PreemptionByScheduler"),
            since: bound_at.or(metadata.creation_timestamp),
            startup: startup(&status),
            running: status.phase == "Running",
            ready: condition("Ready").is_some_and(|ready| ready.status == "True"),
            terminating: metadata.deletion_timestamp.is_some(),
            gone_by: metadata.deletion_timestamp,
            is_static,
            scheduler_message: scheduled
                .filter(|c| node.is_none() && c.status == "False")
                .map(|c| if c.message.is_empty() { c.reason.clone() } else { c.message.as_str().into() }),
            node,
            group,
            trouble: trouble(&status).map(Box::new),
            template: Template { labels: metadata.labels.into(), constraints: constraints.into(), needs: needs.into() },
        }
        .into(),
    ))
}

/// As Kubernetes itself, Volcano, KAI, the coscheduling plugin and Kueue name it.
fn pod_group(metadata: &Metadata, spec: &PodSpec) -> Option<Text> {
    const LABELS: [&str; 3] =
        ["scheduling.x-k8s.io/pod-group", "pod-group.scheduling.sigs.k8s.io", "kueue.x-k8s.io/pod-group-name"];
    let annotated = [annotation::VOLCANO_GROUP, annotation::KAI_GROUP].iter().find_map(|key| metadata.annotation(key));
    let labelled = || LABELS.iter().find_map(|key| metadata.labels.get(*key));
    spec.scheduling_group.pod_group_name.non_empty().or_else(|| annotated.or_else(labelled)?.non_empty())
}

fn startup(status: &PodStatus) -> Startup {
    let mut containers = status.init_container_statuses.iter().chain(&status.container_statuses);
    let sandbox = status.conditions.iter().find(|condition| condition.r#type == "PodReadyToStartContainers");
    let is_accepted = status.start_time.is_some() || sandbox.is_some() || containers.clone().next().is_some();
    let has_started = containers.any(|it| it.state.running.is_some() || it.state.terminated.is_some());
    match sandbox.map_or(has_started, |condition| condition.status == "True") || status.phase == "Running" {
        true => Startup::SandboxReady,
        false if is_accepted => Startup::Accepted,
        false => Startup::NotAccepted,
    }
}

fn trouble(status: &PodStatus) -> Option<Trouble> {
    const FAILING: [&str; 7] = [
        "CrashLoopBackOff",
        "ErrImagePull",
        "ImagePullBackOff",
        "InvalidImageName",
        "CreateContainerError",
        "CreateContainerConfigError",
        "RunContainerError",
    ];
    let containers = || status.init_container_statuses.iter().chain(&status.container_statuses);
    let stopped =
        containers().filter(|container| container.state.waiting.is_some() || container.state.terminated.is_some());
    let mut details = stopped.flat_map(|c| [&c.state.waiting, &c.state.terminated, &c.last_state.terminated]).flatten();
    if let Some(phrase) = details.find_map(|detail| detail.message.0) {
        return Some(Trouble { kind: TroubleKind::Platform, reason: phrase.into() });
    }
    containers().find_map(|container| {
        let waiting = container.state.waiting.as_ref().filter(|waiting| FAILING.contains(&waiting.reason.as_str()));
        // Between two back-offs a crash-looping container shows as terminated.
        let crashed = [&container.state, &container.last_state]
            .iter()
            .all(|s| s.terminated.as_ref().is_some_and(|t| t.exit_code != 0));
        let reason = waiting.map(|waiting| waiting.reason.clone()).or_else(|| crashed.then(|| FAILING[0].into()))?;
        Some(Trouble { kind: TroubleKind::Failing, reason })
    })
}

/// During an in-place resize the scheduler counts the largest of what is asked, given and in effect.
fn count_resize(requests: &mut Resources, actual: &ContainerStatus, is_infeasible: bool) -> Result<(), String> {
    if actual.resources == ResourceRequirements::default() {
        return Ok(());
    }
    if is_infeasible {
        *requests = Resources::new();
    }
    for (name, amount) in
        resources(&actual.resources.requests)?.into_iter().chain(resources(&actual.allocated_resources)?)
    {
        requests.raise(&name, amount);
    }
    Ok(())
}
