//! The Events that say what no other object does.

use jiff::Timestamp;

use crate::engine::model::{Key, Text};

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

impl Event {
    /// The first word after the phrase, without its quotes.
    pub fn word_after(&self, phrase: &str) -> Option<Text> {
        self.message.split_once(phrase)?.1.split_whitespace().next().map(unquoted)
    }

    pub fn word_before(&self, phrase: &str) -> Option<Text> {
        self.message.split_once(phrase)?.0.split_whitespace().next_back().map(unquoted)
    }

    /// The runtime handler that containerd or CRI-O says it does not have.
    pub fn unknown_handler(&self) -> Option<Text> {
        self.word_after("no runtime for ").or_else(|| self.word_after("failed to find runtime handler "))
    }
}

fn unquoted(word: &str) -> Text {
    word.trim_matches(['"', '\\', ',', ':', '.']).into()
}
