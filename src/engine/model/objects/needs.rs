//! What a pod needs of a node right now: resources, host ports, pod affinity, topology spread and volumes.

use std::fmt;

use crate::engine::model::{
    Constraints, Labels, Operator, PluginPath, Pvc, Requirement, Resources, SecurityBreach, Selector, Shared, Text,
    interned, kubernetes_form,
};

interned!(Needs);

/// A pod's labels and spec, whether from a pod or from a template.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Template {
    pub labels: Shared<Labels>,
    pub constraints: Shared<Constraints>,
    pub needs: Shared<Needs>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Needs {
    /// The effective request.
    pub requests: Resources,
    /// The parts of the request, kept until admission has had its say.
    pub demand: Option<Box<Demand>>,
    pub ports: Vec<HostPort>,
    pub affinity: Vec<PodTerm>,
    pub anti_affinity: Vec<PodTerm>,
    /// Only the `DoNotSchedule` constraints.
    pub spread: Vec<Spread>,
    /// The `ScheduleAnyway` constraints.
    pub soft_spread: Vec<Spread>,
    /// The node labels that its preferred affinities read.
    pub preferred_labels: Vec<Text>,
    /// The drivers of its inline CSI volumes.
    pub csi_drivers: Vec<Text>,
    pub plugin_paths: Vec<PluginPath>,
    /// Names of existing claims.
    pub claims: Vec<Text>,
    /// Claims made for each pod: generic ephemeral volumes and a StatefulSet's templates.
    pub claim_templates: Vec<(Text, Pvc)>,
    /// Set only when it is not the default scheduler.
    pub scheduler: Option<Text>,
    /// The names of its scheduling gates.
    pub gates: Vec<Text>,
    pub devices: Vec<DeviceNeed>,
    /// `None` until admission has looked up its class.
    pub priority: Option<i32>,
    pub priority_class: Option<Text>,
    pub never_preempts: bool,
    pub has_empty_dir: bool,
    /// The names of its hostPath volumes, and of its emptyDirs that are not in memory.
    pub local_volumes: Vec<Text>,
    /// Only those that bear on evicting it.
    pub annotations: Labels,
    /// The fields and finalizers that are not in `understood`.
    pub unknown_fields: Vec<Text>,
    pub unknown_finalizers: Vec<Text>,
    /// An image name or security option says that this is for Windows.
    pub looks_windows: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ContainerRole {
    Init,
    Sidecar,
    Main,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Container {
    pub name: Text,
    pub role: ContainerRole,
    /// With limits copied where a request is missing.
    pub requests: Resources,
    pub limits: Resources,
}

/// An entry of `resourceClaims`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum DeviceNeed {
    Claim(Text),
    /// No claim has been made from it yet.
    Template(Text),
}

impl DeviceNeed {
    /// The name of its ResourceClaim, once there is one.
    pub fn claim(&self) -> Option<&Text> {
        if let Self::Claim(name) = self { Some(name) } else { None }
    }
}

/// What admission reads of a pod spec.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Demand {
    /// Init containers first, in order.
    pub containers: Vec<Container>,
    pub pod_requests: Resources,
    pub pod_limits: Resources,
    pub overhead: Resources,
    /// `None` takes the namespace's default one.
    pub service_account: Option<Text>,
    /// It has `activeDeadlineSeconds`, which a quota's scope can ask for.
    pub has_deadline: bool,
    pub breaches: Vec<SecurityBreach>,
}

impl Demand {
    /// The effective request, given a LimitRange's defaults and a RuntimeClass's overhead.
    pub fn total(&self, defaults: &Resources, class_overhead: &Resources) -> Resources {
        let (mut running, mut peak) = (Resources::new(), Resources::new());
        for container in &self.containers {
            let missing = defaults.iter().filter(|(name, _)| !container.requests.contains_key(*name));
            for (name, amount) in container.requests.iter().chain(missing) {
                let together = match container.role {
                    ContainerRole::Init => running.add(name, 0).saturating_add(*amount),
                    ContainerRole::Sidecar | ContainerRole::Main => running.add(name, *amount),
                };
                peak.raise(name, together);
            }
        }
        let is_pod_level = |name: &str| name == "cpu" || name == "memory" || name.starts_with("hugepages-");
        // A pod-level request is defaulted before LimitRanger runs, so from what the containers wrote.
        let written = (!self.pod_limits.is_empty() && !defaults.is_empty()).then(|| {
            Self { containers: self.containers.clone(), ..Self::default() }.total(&Resources::new(), &Resources::new())
        });
        let written =
            written.unwrap_or_else(|| if self.pod_limits.is_empty() { Resources::new() } else { peak.clone() });
        let overcommitted = written.iter().filter(|(name, _)| *name == "cpu" || *name == "memory");
        for (name, amount) in self.pod_limits.iter().chain(overcommitted).chain(&self.pod_requests) {
            if is_pod_level(name) {
                peak.insert(name.clone(), *amount);
            }
        }
        for (name, amount) in if self.overhead.is_empty() { class_overhead } else { &self.overhead } {
            peak.add(name, *amount);
        }
        peak
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct HostPort {
    pub port: i32,
    pub protocol: Text,
    /// Empty for every address.
    pub address: Text,
}

impl HostPort {
    pub fn clashes_with(&self, other: &Self) -> bool {
        self.port == other.port
            && self.protocol == other.protocol
            && (self.address == other.address || self.address.is_empty() || other.address.is_empty())
    }
}

impl fmt::Display for HostPort {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let colon = if self.address.is_empty() { "" } else { ":" };
        write!(f, "{}{colon}{}/{}", self.address, self.port, self.protocol)
    }
}

kubernetes_form! {
    #[derive(Eq, Hash)]
    pub struct PodTerm {
        label_selector: Option<Selector>,
        namespaces: Vec<Text>,
        namespace_selector: Option<Selector>,
        topology_key: Text,
        match_label_keys: Vec<Text>,
        mismatch_label_keys: Vec<Text>,
    }

    #[derive(Eq, Hash)]
    pub struct Spread {
        max_skew: i32,
        topology_key: Text,
        when_unsatisfiable: Text,
        label_selector: Option<Selector>,
        min_domains: Option<i32>,
        node_affinity_policy: Text,
        node_taints_policy: Text,
        match_label_keys: Vec<Text>,
    }
}

impl PodTerm {
    /// Whether it looks only at the namespace in which it is written.
    pub fn is_local(&self) -> bool {
        self.namespaces.is_empty() && self.namespace_selector.is_none()
    }
}

/// Folds `matchLabelKeys` into a selector, as the API server does when it creates a pod.
fn expand(selector: &mut Option<Selector>, keys: &mut Vec<Text>, operator: Operator, labels: &Labels) {
    let Some(selector) = selector else { return };
    for key in keys.drain(..) {
        let is_folded =
            selector.match_expressions.iter().any(|r| r.key == key && r.operator == operator && r.values.len() == 1);
        if let Some(value) = labels.get(&key).filter(|_| !is_folded) {
            selector.match_expressions.push(Requirement { operator, ..Requirement::equals(&key, value) });
        }
    }
}

impl Needs {
    pub fn expand_label_keys(&mut self, labels: &Labels) {
        for term in self.affinity.iter_mut().chain(&mut self.anti_affinity) {
            expand(&mut term.label_selector, &mut term.match_label_keys, Operator::In, labels);
            expand(&mut term.label_selector, &mut term.mismatch_label_keys, Operator::NotIn, labels);
        }
        for spread in self.spread.iter_mut().chain(&mut self.soft_spread) {
            expand(&mut spread.label_selector, &mut spread.match_label_keys, Operator::In, labels);
        }
    }

    pub fn priority(&self) -> i32 {
        self.priority.unwrap_or(0)
    }

    pub fn uses_storage(&self) -> bool {
        !self.claims.is_empty() || !self.claim_templates.is_empty()
    }
}
