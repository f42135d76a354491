//! What a simulation is asked to do.

use std::sync::Arc;

use super::unknown::Unknown;
use crate::engine::model::{Key, Node, Object, Resources, Template, Text};

/// The changes are made together, as one `kubectl apply` makes them, and the controllers roll them out. Then the steps
/// follow in order, each starting from where the last left the pods.
#[derive(Clone, Debug, Default)]
pub struct Scenario {
    pub changes: Vec<Change>,
    pub steps: Vec<Step>,
}

#[derive(Clone, Debug)]
pub enum Change {
    /// Creates or updates an object. A controller whose replicas or template differ is scaled or rolled out.
    Apply(Key, Object),
    Delete(Key),
    /// Rolls a controller out although its template looks the same, as after a change of image.
    Restart(Key),
    /// Makes the workload's Pending and missing pods a part of the answer. They are otherwise only in the way.
    Retry(Key),
    /// Deletes a pod. Its owner recreates it or, given a template, somebody makes it from that.
    Recreate {
        pod: Key,
        template: Option<Template>,
    },
    /// Adds nodes from the same template as this one, with `size` in place of those allocatable resources.
    AddNodes {
        like: Arc<Node>,
        count: usize,
        size: Resources,
    },
    /// Takes this as harmless, as the setting `assume` does.
    Assume(Unknown),
}

/// Each names its nodes.
#[derive(Clone, Debug)]
pub enum Step {
    /// As `kubectl drain --ignore-daemonsets`.
    Drain(Vec<Text>),
    /// The kubelets stop, and the Node objects stay. Somebody may taint them `out-of-service`.
    Outage { nodes: Vec<Text>, is_out_of_service: bool },
    /// The Node objects are deleted.
    Remove(Vec<Text>),
    /// An upgrade, in which `surge` nodes are added ahead of those that they replace, and `max_unavailable` are not.
    Roll { nodes: Vec<Text>, surge: usize, max_unavailable: usize },
}

impl Step {
    pub fn nodes(&self) -> &[Text] {
        let (Self::Drain(nodes) | Self::Remove(nodes) | Self::Outage { nodes, .. } | Self::Roll { nodes, .. }) = self;
        nodes
    }
}

impl From<Step> for Scenario {
    fn from(step: Step) -> Self {
        Self { changes: Vec::new(), steps: vec![step] }
    }
}
