//! The Events that say what no other object does.

use jiff::Timestamp;

use super::{Key, Text};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EventReason {
    /// An autoscaler is adding a node for the pod.
    ScaleUp,
    /// An autoscaler has looked at the pod, and no node that it could add would help.
    NoScaleUp,
    /// An autoscaler is removing the node.
    ScaleDown,
    FailedCreate,
    FailedAttach,
    FailedProvisioning,
    FailedSandbox,
    FailedMount,
    NetworkNotReady,
    FailedPrepareDevices,
    /// A kubelet rejected the pod.
    Rejected,
    /// A DaemonSet deleted a Failed pod, which its message names.
    FailedDaemonPod,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    pub about: Key,
    /// The uid of what it is about; may be empty.
    pub uid: Text,
    pub reason: EventReason,
    /// The reason as Kubernetes wrote it.
    pub written_reason: Text,
    /// The node whose kubelet reported it.
    pub host: Option<Text>,
    pub message: Text,
    pub first: Option<Timestamp>,
    pub last: Option<Timestamp>,
}
