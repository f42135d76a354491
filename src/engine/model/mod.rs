//! Slim types for what bears on placement. Knows nothing of I/O, clocks or other modules.

mod cluster;
mod code;
pub mod form;
mod key;
mod kind;
pub mod label;
mod objects;
mod path;
pub mod provider;
pub mod quantity;
mod selector;
mod selectors;
mod shared;
mod text_map;
pub mod understood;
pub mod words;

pub use cluster::pod_index::AntiAffinity;
pub use cluster::reads::{Memo, ReadLog, Topic, TopicId};
pub use cluster::{Change, Cluster, Scope, SlotsByNode, Unread};
pub use code::{Code, Severity};
pub use form::{is_default, or_default};
pub use form::{kubernetes_form, named_enum};
pub use key::Key;
pub(crate) use kind::with_kinds;
pub use kind::{Kind, kind_info, subject_kind};
pub use label::Labels;
pub use objects::admission::{
    DefaultSelector, LimitRange, Limits, Namespace, PriorityClass, Quota, RuntimeClass, SecurityBreach, SecurityLevel,
    ServiceAccount,
};
pub use objects::constraints::{Constraints, Operator, Requirement, Selector, Taint, Term, Toleration};
pub use objects::controller::{
    Activity, Amount, Controller, FailureAction, Pdb, Retries, Rollout, Strategy, TemplateDigest,
};
pub use objects::devices::{
    AllocatedDevice, Attribute, Capacity, Counters, Device, DeviceClass, DeviceConstraint, DeviceId, DeviceRequest,
    DeviceTaintRule, NodeSelection, RequestPolicy, ResourceClaim, ResourceClaimSpec, ResourceClaimTemplate,
    ResourceSlice, SelectorResult, qualified_name,
};
pub use objects::event::{Event, EventReason};
pub use objects::failed_pod::FailedPod;
pub use objects::meta::{ChartSource, ManagedBy, Meta, Writers};
pub use objects::needs::{Container, ContainerRole, Demand, DeviceNeed, HostPort, Needs, PodTerm, Spread, Template};
pub use objects::plugin::PluginPath;
pub use objects::queues::{
    ClusterQueue, FlavorQuota, LocalQueue, PodSet, QueueCondition, QueuedWorkload, ResourceFlavor, ResourceGroup,
};
pub use objects::scalable::{Consolidation, Hpa, PoolSource, ScalablePool};
pub use objects::storage::{Attachment, CsiNode, Pvc, StorageClass, Volume};
pub use objects::webhook::{Service, Webhook, WebhookConfiguration};
pub use objects::{Node, Object, OfKind, Pod, Resource, Startup, Trouble, TroubleKind};
pub use path::FieldPath;
pub use quantity::Resources;
pub use selectors::Selectors;
pub(crate) use shared::interned;
pub use shared::{Interned, Interner, Shared, Text};
pub use text_map::TextMap;

named_enum! {
    /// An operand's install state.
    pub enum Phase {
        Pending = "pending",
        Installing = "installing",
        Ready = "ready",
        Degraded = "degraded",
        Stalled = "stalled",
        Failed = "failed",
        Uninstalling = "uninstalling",
        Unknown = "unknown",
    }
}

named_enum! {
    /// How far an operand has come on one node.
    pub enum Stage {
        Waiting = "waiting",
        PreInstall = "pre-install",
        Installing = "installing",
        Done = "done",
        Failed = "failed",
        Uninstalling = "uninstalling",
    }
}
