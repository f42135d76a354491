//! Failed pods. A ReplicaSet can leave thousands behind, so each keeps only a few shared strings.

use jiff::Timestamp;

use crate::engine::model::{Key, Text};

/// The reasons that a kubelet gives only when it rejects a pod, beside `OutOf` and a resource's name.
const REJECTION_REASONS: &[&str] = &[
    "NodeAffinity",
    "NodeName",
    "NodePorts",
    "TaintToleration",
    "UnexpectedAdmissionError",
    "TopologyAffinityError",
    "SMTAlignmentError",
    "SysctlForbidden",
    "PodOSNotSupported",
    "PodOSSelectorNodeLabelDoesNotMatch",
    "VolumeAttachmentLimitExceeded",
    "NodeShutdown",
    "AppArmor",
    "SupplementalGroupsPolicyNotSupported",
    "PodLevelResourcesNotSupported",
    "PodFeatureUnsupported",
    "InitContainerRestartPolicyForbidden",
    "InvalidNodeInfo",
    "UnknownReason",
    "UnexpectedPredicateFailureType",
];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct FailedPod {
    pub owner: Option<Key>,
    pub node: Option<Text>,
    /// `status.reason`; empty when a container failed.
    pub reason: Text,
    /// The kubelet's message, if the kubelet rejected the pod.
    pub rejection: Option<Text>,
    /// When its kubelet first saw it or, without that, when it was created.
    pub since: Option<Timestamp>,
}

impl FailedPod {
    /// What follows the pod's name: `is Failed on w1 (OutOfcpu: …)`.
    pub fn describe(&self) -> String {
        let node = self.node.as_ref().map(|node| format!(" on {node}")).unwrap_or_default();
        match &self.rejection {
            Some(message) => format!("is Failed{node} ({}: {message})", self.reason),
            None if self.reason.is_empty() => format!("is Failed{node}"),
            None => format!("is Failed{node} ({})", self.reason),
        }
    }

    /// The kubelet's message without its lead-in, if this status or Event is a rejection.
    pub fn rejection_message<'a>(reason: &str, message: &'a str) -> Option<&'a str> {
        let is_rejection = reason.starts_with("OutOf")
            || REJECTION_REASONS.contains(&reason)
            // A running pod that is evicted has the same reason, and another message.
            || reason == "Evicted" && message.contains("The node had condition");
        message.strip_prefix("Pod was rejected: ").or(is_rejection.then_some(message))
    }
}
