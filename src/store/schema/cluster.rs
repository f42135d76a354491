//! The parts `node` and `surroundings`.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::constraints::{Requirement, Taint};
use super::convert::{Stored, forms, sparse_forms};
use crate::engine::analysis;
use crate::engine::model::{self, Labels, PoolSource, Resources, Text};

forms! {
    #[derive(Default)]
    #[serde(default)]
    struct Node for model::Node {
        name: Text,
        uid: Text,
        labels: Labels,
        taints: Vec<Taint>,
        cordoned: bool,
        ready: bool,
        allocatable: Resources,
        annotated_pool: Option<Text>,
        ..Default::default()
    }

    #[derive(Default)]
    #[serde(default)]
    struct ClusterWide for analysis::ClusterWide {
        not_checked: Vec<Unread>,
        node_pools: Vec<ScalablePool>,
        autoscaled: Vec<ScalablePool>,
        ..Default::default()
    }

    struct Unread for model::Unread {
        kind: Text,
        reason: Text,
        partial: bool,
    }
}

sparse_forms! {
    struct ScalablePool for model::ScalablePool {
        name: Text,
        requirements: Vec<Requirement>,
        taints: Vec<Taint>,
        #[serde(flatten)]
        source: Source,
        unusable: bool,
        provider: Text,
        startup_taints: Vec<Taint>,
        size: Resources,
        limits: Resources,
        used: Resources,
        until: Option<Timestamp>,
        has_termination_grace_period: bool,
    }
}

/// Format 1 told only Karpenter's pools from the rest.
#[derive(Default, PartialEq, Serialize, Deserialize)]
pub struct Source {
    #[serde(default, skip_serializing_if = "model::is_default")]
    karpenter: bool,
    #[serde(default, skip_serializing_if = "model::is_default")]
    source: PoolSource,
}

impl Stored for PoolSource {
    type Form = Source;

    fn to_form(&self) -> Source {
        match self {
            Self::Karpenter => Source { karpenter: true, ..Source::default() },
            _ => Source { karpenter: false, source: *self },
        }
    }

    fn from_form(form: Source) -> Self {
        if form.karpenter { Self::Karpenter } else { form.source }
    }
}
