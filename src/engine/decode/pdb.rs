//! PodDisruptionBudgets.

use super::meta::owner;
use super::unknown_fields::{KnownFields, WithUnknown};
use super::wire::{Condition, IntOrPercent, Metadata, wire};
use crate::engine::model::{self, Selector, Text, kubernetes_form, understood};

kubernetes_form! {
    pub struct Pdb { metadata: Metadata, spec: WithUnknown<Spec>, status: Status }
    pub struct Spec {
        selector: Option<Selector>,
        min_available: Option<IntOrPercent>,
        max_unavailable: Option<IntOrPercent>,
        unhealthy_pod_eviction_policy: Text,
    }
    pub struct Status { expected_pods: Option<u32>, conditions: Vec<Condition> }
}

impl KnownFields for Spec {
    const KNOWN: &[&str] = understood::PDB_FIELDS;
}

wire!(Pdb => |Pdb { metadata, spec: WithUnknown { known: spec, unknown }, status }, key, _| {
    let pdb = model::Pdb {
        selector: spec.selector,
        min_available: spec.min_available.map(|written| written.0),
        max_unavailable: spec.max_unavailable.map(|written| written.0),
        always_allows_unhealthy: spec.unhealthy_pod_eviction_policy == "AlwaysAllow",
        expected: status.expected_pods,
        sync_failed: status.conditions.iter().any(|condition| condition.reason == "SyncFailed"),
        owner: owner(key, &metadata),
        unknown_fields: unknown,
    };
    Ok(Some(pdb.into()))
});
