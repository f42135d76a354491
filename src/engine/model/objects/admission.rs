//! The objects by which the API server changes or refuses a new pod.

use crate::engine::model::{Labels, Requirement, Resources, Text, Toleration, named_enum};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Namespace {
    pub labels: Labels,
    /// The annotation that sets or clears `node_selector`.
    pub selector_annotation: &'static str,
    /// It has that annotation, if only an empty one, so no default of the cluster applies.
    pub is_annotated: bool,
    pub node_selector: Labels,
    pub tolerations: Vec<Toleration>,
    pub is_openshift: bool,
    pub deleting: bool,
}

impl Namespace {
    pub const NODE_SELECTOR: &str = "scheduler.alpha.kubernetes.io/node-selector";
    pub const OPENSHIFT_NODE_SELECTOR: &str = "openshift.io/node-selector";

    /// The Pod Security level that its label enforces. A value that is no level counts as the strictest.
    pub fn enforced_level(&self) -> Option<SecurityLevel> {
        Some(self.labels.get("pod-security.kubernetes.io/enforce")?.parse().unwrap_or(SecurityLevel::Restricted))
    }

    /// The minor version of Kubernetes whose Pod Security rules it enforces.
    pub fn enforced_version(&self) -> u32 {
        let pinned = self.labels.get("pod-security.kubernetes.io/enforce-version");
        pinned.and_then(|version| version.strip_prefix("v1.")?.parse().ok()).unwrap_or(u32::MAX)
    }
}

/// OpenShift's selector for namespaces that have none of their own.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct DefaultSelector(pub Labels);

named_enum! {
    /// Ordered from least to most strict.
    pub enum SecurityLevel {
        Privileged = "privileged",
        Baseline = "baseline",
        Restricted = "restricted",
    }
}

/// Something in a pod spec that a Pod Security level forbids.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SecurityBreach {
    /// The lowest level that forbids it.
    pub level: SecurityLevel,
    /// The minor version from which it does.
    pub since: u32,
    /// In the API server's words: `hostPath volumes`.
    pub what: &'static str,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct RuntimeClass {
    pub handler: Text,
    pub node_selector: Labels,
    pub tolerations: Vec<Toleration>,
    pub overhead: Resources,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct LimitRange {
    /// With the defaults that the API server derives from the bounds.
    pub container: Limits,
    pub pod: Limits,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Limits {
    pub min: Resources,
    pub max: Resources,
    pub default_limit: Resources,
    pub default_request: Resources,
    /// The largest limit for a request, in thousandths of it.
    pub max_ratio: Resources,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Quota {
    /// By the quota's own names: `limits.cpu`, `count/pods`.
    pub hard: Resources,
    /// Lacks what the quota controller has not counted yet.
    pub used: Resources,
    /// `scopes` and `scopeSelector` together; each key is a scope's name.
    pub scopes: Vec<Requirement>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ServiceAccount;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct PriorityClass {
    pub value: i32,
    pub is_default: bool,
    pub never_preempts: bool,
}

impl PriorityClass {
    /// The value of a class that every cluster has.
    pub fn built_in(name: &Text) -> Option<i32> {
        let classes = [("system-cluster-critical", 2_000_000_000), ("system-node-critical", 2_000_001_000)];
        classes.into_iter().find(|(known, _)| name == known).map(|(_, value)| value)
    }
}
