//! Events, in the form of the core group and of `events.k8s.io`.

use jiff::Timestamp;

use super::wire::{Converted, Metadata, Reference, wire};
use crate::engine::model::{
    self, EventReason, FailedPod, Key, Kind, Text, kind_info, kubernetes_form, subject_kind, words,
};

/// A field selector cannot ask for one of several reasons, so the one watch leaves out the commonest of the rest.
pub const UNWANTED: &[&str] = &[
    "Scheduled",
    "Pulling",
    "Pulled",
    "Created",
    "Started",
    "Killing",
    "BackOff",
    "Unhealthy",
    "Completed",
    "SawCompletedJob",
    "SuccessfulCreate",
    "SuccessfulDelete",
    "SuccessfulAttachVolume",
    "ScalingReplicaSet",
    "AddedInterface",
    "PolicyViolation",
];

kubernetes_form! {
    pub struct Event {
        metadata: Metadata,
        reason: Text,
        message: String,
        note: String,
        involved_object: Reference,
        regarding: Reference,
        source: Source,
        reporting_component: Text,
        reporting_controller: Text,
        reporting_instance: Text,
        deprecated_source: Source,
        first_timestamp: Option<Timestamp>,
        last_timestamp: Option<Timestamp>,
        deprecated_first_timestamp: Option<Timestamp>,
        deprecated_last_timestamp: Option<Timestamp>,
        event_time: Option<Timestamp>,
        series: Series,
    }
    pub struct Source { component: Text, host: Text }
    pub struct Series { last_observed_time: Option<Timestamp> }
}

wire!(Event => event);

fn event(event: Event, key: &Key, _: &[u8]) -> Converted {
    let reporters = [&event.source.component, &event.reporting_component, &event.reporting_controller];
    let is_karpenters = reporters.iter().any(|name| name.contains("karpenter") || name.starts_with("eks-auto-mode"));
    let message = if event.message.is_empty() { &event.note } else { &event.message };
    let is_about_pod = [&event.involved_object, &event.regarding].iter().any(|about| about.kind == Kind::Pod);
    let reason = match event.reason.as_str() {
        "TriggeredScaleUp" => EventReason::ScaleUp,
        "NotTriggerScaleUp" => EventReason::NoScaleUp,
        "FailedScheduling" if is_karpenters => EventReason::NoScaleUp,
        "Nominated" if is_karpenters => EventReason::ScaleUp,
        "ScaleDown" => EventReason::ScaleDown,
        "FailedCreate" => EventReason::FailedCreate,
        "FailedAttachVolume" => EventReason::FailedAttach,
        "ProvisioningFailed" => EventReason::FailedProvisioning,
        "FailedCreatePodSandBox" => EventReason::FailedSandbox,
        "FailedMount" | "FailedMapVolume" => EventReason::FailedMount,
        "NetworkNotReady" => EventReason::NetworkNotReady,
        "FailedPrepareDynamicResources" => EventReason::FailedPrepareDevices,
        other if is_about_pod && FailedPod::rejection_message(other, message).is_some() => EventReason::Rejected,
        _ => return Ok(None),
    };
    let about = if event.involved_object.name.is_empty() { event.regarding } else { event.involved_object };
    // Snapshots of the first release name no kind, and have only pods' events.
    let kind =
        if about.kind.is_empty() { Kind::Pod.text().clone() } else { subject_kind(&about.api_version, &about.kind) };
    let namespace = match kind_info(&kind).is_none_or(|info| info.namespaced) {
        true => about.namespace.non_empty().unwrap_or_else(|| key.namespace.clone()),
        false => Text::default(),
    };
    let first = event.first_timestamp.or(event.deprecated_first_timestamp).or(event.event_time);
    let first = first.or(event.metadata.creation_timestamp);
    let event = model::Event {
        about: Key { kind, namespace, name: about.name },
        uid: about.uid,
        reason,
        written_reason: event.reason,
        host: [event.source.host, event.deprecated_source.host, event.reporting_instance]
            .iter()
            .find_map(Text::non_empty),
        message: words::one_line(message, 1024).into(),
        first,
        last: first.max(event.series.last_observed_time).max(event.last_timestamp).max(event.deprecated_last_timestamp),
    };
    Ok(Some(event.into()))
}
