//! Slim types for what bears on placement. Knows nothing of I/O, clocks or other modules.

mod cluster;
mod code;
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
pub mod understood;
pub mod words;

pub use cluster::pod_index::AntiAffinity;
pub use cluster::reads::{Memo, ReadLog, Topic, TopicId};
pub use cluster::{Change, Cluster, Scope, SlotsByNode, Unread};
pub use code::{Code, Severity};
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

/// Declares structs in Kubernetes' JSON form: camelCase, with null and absent both meaning the zero value.
macro_rules! kubernetes_form {
    ($($(#[$outer:meta])* $vis:vis struct $name:ident { $($(#[$inner:meta])* $field:ident: $ty:ty),* $(,)? })*) => {$(
        $(#[$outer])*
        #[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        $vis struct $name {$(
            $(#[$inner])*
            #[serde(deserialize_with = "crate::engine::model::or_default", skip_serializing_if = "crate::engine::model::is_default")]
            pub $field: $ty,
        )*}
    )*};
}
pub(crate) use kubernetes_form;

/// Declares an enum whose variants have fixed public names.
macro_rules! named_enum {
    ($(#[$outer:meta])* $vis:vis enum $name:ident { $($(#[$inner:meta])* $variant:ident = $text:literal),* $(,)? }) => {
        $(#[$outer])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
        $vis enum $name { $($(#[$inner])* #[serde(rename = $text)] $variant),* }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            pub fn as_str(self) -> &'static str {
                match self { $(Self::$variant => $text),* }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }

        impl std::str::FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                let found = Self::ALL.iter().copied().find(|known| known.as_str() == text);
                found.ok_or_else(|| format!("{text:?} is not one of {}", [$($text),*].join(", ")))
            }
        }
    };
}
pub(crate) use named_enum;

pub fn or_default<'de, D: serde::Deserializer<'de>, T: serde::Deserialize<'de> + Default>(
    deserializer: D,
) -> Result<T, D::Error> {
    Ok(<Option<T> as serde::Deserialize>::deserialize(deserializer)?.unwrap_or_default())
}

pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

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
