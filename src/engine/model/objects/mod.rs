//! The cluster's objects, cut down to what bears on placement.

pub mod admission;
pub mod constraints;
pub mod controller;
pub mod devices;
pub mod event;
pub mod failed_pod;
pub mod meta;
pub mod needs;
pub mod plugin;
pub mod queues;
pub mod scalable;
pub mod storage;
pub mod webhook;

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::{
    Attachment, ClusterQueue, Controller, CsiNode, DefaultSelector, DeviceClass, DeviceTaintRule, Event, FailedPod,
    Hpa, Key, Kind, Labels, LimitRange, LocalQueue, Meta, Namespace, Pdb, PriorityClass, Pvc, QueuedWorkload, Quota,
    ResourceClaim, ResourceClaimTemplate, ResourceFlavor, ResourceSlice, Resources, RuntimeClass, ScalablePool,
    Service, ServiceAccount, StorageClass, Taint, Template, Text, Volume, WebhookConfiguration, Writers, label,
    provider,
};

/// A type that holds the objects of exactly one kind.
pub trait OfKind: 'static {
    const KIND: Kind;

    fn within(object: &Object) -> Option<&Arc<Self>>;
}

macro_rules! objects {
    ($($ty:ident $(of $kind:ident)?),* $(,)?) => {
        #[derive(Clone, Debug, PartialEq)]
        pub enum Object { $($ty(Arc<$ty>)),* }

        $(impl From<$ty> for Object {
            fn from(object: $ty) -> Self {
                Self::$ty(object.into())
            }
        }

        $(impl OfKind for $ty {
            const KIND: Kind = Kind::$kind;

            fn within(object: &Object) -> Option<&Arc<Self>> {
                if let Object::$ty(found) = object { Some(found) } else { None }
            }
        })?)*
    };
}

objects! {
    Node of Node,
    Pod of Pod,
    FailedPod of Pod,
    Controller,
    Resource,
    Namespace of Namespace,
    DefaultSelector of OpenShiftScheduler,
    RuntimeClass of RuntimeClass,
    LimitRange of LimitRange,
    Quota of ResourceQuota,
    ServiceAccount of ServiceAccount,
    PriorityClass of PriorityClass,
    Pdb of PodDisruptionBudget,
    Pvc of PersistentVolumeClaim,
    Volume of PersistentVolume,
    StorageClass of StorageClass,
    CsiNode of CSINode,
    Attachment of VolumeAttachment,
    ResourceClaim of ResourceClaim,
    DeviceClass of DeviceClass,
    ResourceClaimTemplate of ResourceClaimTemplate,
    ResourceSlice of ResourceSlice,
    DeviceTaintRule of DeviceTaintRule,
    QueuedWorkload of QueuedWorkload,
    LocalQueue of LocalQueue,
    ClusterQueue of ClusterQueue,
    ResourceFlavor of ResourceFlavor,
    ScalablePool,
    Event of Event,
    Service of Service,
    Hpa of HorizontalPodAutoscaler,
    WebhookConfiguration,
}

impl Object {
    pub fn meta(&self) -> Option<&Meta> {
        match self {
            Self::Controller(controller) => Some(&controller.meta),
            Self::Resource(resource) => Some(&resource.meta),
            _ => None,
        }
    }

    pub(super) fn bears_on_volumes(&self) -> bool {
        match self {
            Self::Pod(pod) => pod.template.needs.uses_storage(),
            Self::Pvc(_) | Self::Volume(_) | Self::StorageClass(_) | Self::CsiNode(_) | Self::Attachment(_) => true,
            _ => false,
        }
    }

    pub(super) fn has_resource_claims(&self) -> bool {
        match self {
            Self::Pod(pod) => !pod.template.needs.devices.is_empty(),
            Self::Controller(controller) => !controller.template.needs.devices.is_empty(),
            _ => false,
        }
    }

    pub(super) fn names_queue(&self) -> bool {
        match self {
            Self::Pod(pod) => pod.template.labels.contains_key(LocalQueue::LABEL),
            Self::Controller(controller) => controller.queue.is_some(),
            _ => false,
        }
    }

    /// The other objects that it tells of.
    pub(super) fn mentions(&self) -> Vec<Key> {
        match self {
            Self::Event(event) => vec![event.about.clone()],
            Self::Pod(pod) => pod.group_key().into_iter().collect(),
            Self::QueuedWorkload(workload) => workload.owners.clone(),
            Self::Hpa(hpa) => vec![hpa.target.clone()],
            Self::Attachment(it) => vec![Key::node(&it.node), Key::of(Kind::PersistentVolume, "", &it.volume)],
            _ => Vec::new(),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Node {
    pub name: Text,
    pub uid: Text,
    pub labels: Labels,
    /// Sorted, and without the taint that repeats `cordoned`.
    pub taints: Vec<Taint>,
    pub cordoned: bool,
    /// No controller has put the cordon's taint on it, which matters only to topology spread.
    pub cordon_lacks_taint: bool,
    pub ready: bool,
    pub allocatable: Resources,
    /// The 34 of `v1.34.2`. The control plane is at least as new.
    pub kubelet_minor: Option<u32>,
    /// The pool, where the provider gives it in an annotation.
    pub annotated_pool: Option<Text>,
    /// Only those that keep an autoscaler from removing it.
    pub annotations: Labels,
    pub finalizers: Vec<Text>,
    /// Its `deletionTimestamp`.
    pub deleted_at: Option<Timestamp>,
    /// Its Ready condition is Unknown: no kubelet answers.
    pub unreachable: bool,
    /// Its Ready condition blames the network plugin.
    pub lacks_network_plugin: bool,
    /// The names in `status.runtimeHandlers`. Empty means unknown: older runtimes report none.
    pub runtime_handlers: Vec<Text>,
    pub writers: Writers,
}

impl Node {
    pub fn os(&self) -> Option<&Text> {
        self.labels.get(label::OS).or_else(|| self.labels.get(label::BETA_OS))
    }

    /// Whether Karpenter has seen it lose its startup taints. After that, such a taint marks it as unhealthy.
    pub fn has_joined(&self) -> bool {
        self.labels.contains_key(provider::INITIALIZED)
    }

    pub fn arch(&self) -> Option<&Text> {
        self.labels.get(label::ARCH).or_else(|| self.labels.get(label::BETA_ARCH))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TroubleKind {
    /// The image or binary is for another OS or architecture.
    Platform,
    /// Crash-looping, or the image cannot be pulled.
    Failing,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Trouble {
    pub kind: TroubleKind,
    pub reason: Text,
}

/// How far its node has come with a pod.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Startup {
    /// No kubelet has written its status.
    #[default]
    NotAccepted,
    /// The kubelet has admitted it. Its volumes, devices, sandbox and network may not be there yet.
    Accepted,
    SandboxReady,
}

/// A kubelet answers within a second or so. A pod that has waited longer is on a node that does not answer.
const ACCEPTANCE_TIMEOUT: SignedDuration = SignedDuration::from_secs(10);

/// Never a Succeeded or Failed pod.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pod {
    pub key: Key,
    /// Never a Node: static pods are their own workloads.
    pub owner: Option<Key>,
    /// Its owner is marked as its controller.
    pub controlled: bool,
    pub node: Option<Text>,
    /// Where the scheduler holds resources for it while it is Pending.
    pub nominated: Option<Text>,
    /// Its constraints have no `node_name`, so that replicas share them.
    pub template: Template,
    /// When it was bound or, until then, created.
    pub since: Option<Timestamp>,
    pub startup: Startup,
    pub running: bool,
    pub ready: bool,
    pub terminating: bool,
    /// When a terminating pod's time to stop runs out.
    pub gone_by: Option<Timestamp>,
    /// The scheduler has chosen to preempt it for another pod.
    pub preempted: bool,
    pub is_static: bool,
    /// The scheduler's own words on why it waits.
    pub scheduler_message: Option<Text>,
    pub trouble: Option<Box<Trouble>>,
    /// The pod group (gang) that a batch scheduler places together.
    pub group: Option<Text>,
    /// Only for a pod that is its own workload.
    pub meta: Option<Box<Meta>>,
}

impl Pod {
    /// Whether it is waiting for the scheduler.
    pub fn is_waiting(&self) -> bool {
        self.node.is_none() && !self.terminating && self.template.needs.gates.is_empty()
    }

    /// Whether the scheduler has tried it, and has neither found nor nominated a node.
    pub fn is_unschedulable(&self) -> bool {
        self.is_waiting() && self.scheduler_message.is_some() && self.nominated.is_none()
    }

    /// For a bound pod that no kubelet has accepted or rejected, until when an answer is expected.
    pub fn acceptance_deadline(&self) -> Option<Timestamp> {
        let is_open = self.node.is_some() && self.startup == Startup::NotAccepted;
        self.since.filter(|_| is_open)?.checked_add(ACCEPTANCE_TIMEOUT).ok()
    }

    /// Whether it has a node that has not made its sandbox.
    pub fn lacks_sandbox(&self) -> bool {
        self.node.is_some() && !self.running && self.trouble.is_none() && self.startup < Startup::SandboxReady
    }

    /// PodGroups are not read: this only names the group, whichever kind of object stands for it.
    pub fn group_key(&self) -> Option<Key> {
        Some(Key::new("PodGroup", &self.key.namespace, self.group.as_ref()?))
    }

    pub fn is_admitted(&self) -> bool {
        self.template.needs.demand.is_none()
    }

    /// Its priority as a victim of preemption, where a Terminating pod's is the lowest of all. `None` until admission.
    pub fn known_priority(&self) -> Option<i32> {
        if self.terminating { Some(i32::MIN) } else { self.is_admitted().then(|| self.template.needs.priority()) }
    }

    /// The node that it is on or, for a DaemonSet's pod, was made for.
    pub fn intended_node(&self) -> Option<&Text> {
        self.node.as_ref().or_else(|| match self.template.constraints.affinity.as_deref()? {
            [term] if term.match_expressions.is_empty() => term.match_fields.first()?.values.first(),
            _ => None,
        })
    }
}

/// A custom resource or ConfigMap, holding only the fields that its adapter names.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Resource {
    pub meta: Meta,
    pub body: Value,
}
