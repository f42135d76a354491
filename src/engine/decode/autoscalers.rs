//! The objects that describe what autoscalers may add.

use super::wire::{
    Converted, Metadata, Quantities, Quantity, Reference, ShortCondition, annotation, pairs, resources, wire,
};
use crate::engine::model::{
    self, Consolidation, Key, Labels, PoolSource, Requirement, Resources, ScalablePool, Taint, Text, kubernetes_form,
    label, quantity, subject_kind,
};

kubernetes_form! {
    pub struct NodePool { metadata: Metadata, spec: NodePoolSpec, status: NodePoolStatus }
    pub struct NodePoolSpec { template: NodeTemplate, limits: Quantities, replicas: Option<i64>, disruption: Disruption }
    pub struct Disruption { consolidation_policy: Text, consolidate_after: Text, budgets: Vec<NodeBudget> }
    pub struct NodeBudget { nodes: Option<Quantity>, schedule: Text, reasons: Vec<Text> }
    pub struct NodePoolStatus { conditions: Vec<ShortCondition>, resources: Quantities }
    pub struct NodeTemplate { metadata: Metadata, spec: NodeTemplateSpec }
    pub struct NodeTemplateSpec {
        metadata: Metadata,
        requirements: Vec<Requirement>,
        taints: Vec<Taint>,
        startup_taints: Vec<Taint>,
        node_class_ref: NodeClass,
        termination_grace_period: Text,
    }
    pub struct NodeClass { group: Text }

    /// A MachineDeployment or MachineSet.
    pub struct MachineGroup { metadata: Metadata, spec: MachineGroupSpec }
    pub struct MachineGroupSpec { replicas: i64, template: NodeTemplate }

    pub struct ComputeClass { metadata: Metadata }

    pub struct Hpa { metadata: Metadata, spec: HpaSpec }
    pub struct HpaSpec { scale_target_ref: Reference, max_replicas: u32 }
}

wire!(Hpa => |Hpa { spec, .. }, key, _| {
    let Reference { api_version, kind, name, .. } = spec.scale_target_ref;
    let target = Key::new(&subject_kind(&api_version, &kind), &key.namespace, &name);
    Ok(Some(model::Hpa { target, max_replicas: spec.max_replicas }.into()))
});

fn consolidation(Disruption { consolidation_policy, consolidate_after, budgets }: &Disruption) -> Consolidation {
    let allows_none = |budget: &NodeBudget| {
        budget.schedule.is_empty()
            && budget.nodes.as_ref().is_some_and(|nodes| nodes.0.trim_end_matches('%') == "0")
            && (budget.reasons.is_empty() || budget.reasons.iter().any(|reason| reason == "Underutilized"))
    };
    match budgets.iter().find(|budget| allows_none(budget)) {
        _ if consolidate_after == "Never" => Consolidation::Never,
        Some(_) => Consolidation::NoBudget,
        None if consolidation_policy == "WhenEmpty" => Consolidation::WhenEmpty,
        None => Consolidation::WhenUnderutilized,
    }
}

wire!(NodePool => node_pool);

fn node_pool(NodePool { metadata, spec, status }: NodePool, key: &Key, _: &[u8]) -> Converted {
    let NodeTemplateSpec { mut requirements, taints, startup_taints, node_class_ref, termination_grace_period, .. } =
        spec.template.spec;
    requirements.extend(Requirement::each_of(&spec.template.metadata.labels));
    requirements.push(Requirement::equals(&label::KARPENTER_POOL.into(), &key.name));
    let limits = resources(&spec.limits)?;
    let pool = ScalablePool {
        name: key.name.clone(),
        source: PoolSource::Karpenter,
        provider: node_class_ref.group,
        consolidation: if spec.replicas.is_some() { Consolidation::Never } else { consolidation(&spec.disruption) },
        has_termination_grace_period: !termination_grace_period.is_empty(),
        requirements,
        taints,
        startup_taints,
        used: resources(status.resources.iter().filter(|(name, _)| limits.contains_key(*name)))?,
        limits,
        unusable: status.conditions.iter().any(ShortCondition::denies_ready)
            || spec.replicas.is_some()
            || metadata.deletion_timestamp.is_some(),
        ..ScalablePool::default()
    };
    Ok(Some(pool.into()))
}

wire!(MachineGroup => machine_group);

/// Only a group with a maximum size is autoscaled; a MachineDeployment speaks for its MachineSets.
fn machine_group(MachineGroup { metadata, spec }: MachineGroup, key: &Key, _: &[u8]) -> Converted {
    let most = annotation::GROUP_MAX_SIZES.iter().find_map(|key| metadata.annotation(key)?.trim().parse().ok());
    let is_owned = metadata.owner_references.iter().any(|owner| owner.controller);
    let Some(most) = most.filter(|_| !is_owned) else { return Ok(None) };
    let capacity = |name: &str| metadata.annotation(&format!("{}{name}", annotation::CAPACITY)).map(Text::as_str);

    let own = spec.template.spec;
    // Cluster API copies only these from a Machine to its node.
    let is_copied = |key: &Text| {
        key.starts_with(label::ROLE_PREFIX)
            || key.contains("node-restriction.")
            || key.contains("node.cluster.x-k8s.io/")
    };
    let mut labels: Labels = spec.template.metadata.labels.into_iter().filter(|(key, _)| is_copied(key)).collect();
    labels.extend(own.metadata.labels.into_iter().chain(capacity("labels").into_iter().flat_map(pairs)));
    let annotated = capacity("taints").into_iter().flat_map(|list| list.split(',')).filter_map(|taint| {
        let (pair, effect) = taint.trim().rsplit_once(':')?;
        let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
        Some(Taint::new(key, value, effect))
    });
    let sizes = [
        ("cpu", "cpu"),
        ("memory", "memory"),
        ("pods", "maxPods"),
        ("ephemeral-storage", "ephemeral-disk"),
        (capacity("gpu-type").unwrap_or("nvidia.com/gpu"), "gpu-count"),
    ];
    let size =
        sizes.iter().filter_map(|(name, field)| Some((Text::from(*name), quantity::parse(name, capacity(field)?)?)));
    let pool = ScalablePool {
        name: key.name.clone(),
        source: PoolSource::ClusterApi,
        requirements: Requirement::each_of(&labels).collect(),
        taints: own.taints.into_iter().chain(annotated).collect(),
        size: size.collect(),
        limits: Resources::from([("nodes".into(), most)]),
        used: Resources::from([("nodes".into(), spec.replicas)]),
        unusable: metadata.deletion_timestamp.is_some(),
        ..ScalablePool::default()
    };
    Ok(Some(pool.into()))
}

wire!(ComputeClass => |class, key, _| {
    let pool = ScalablePool {
        name: key.name.clone(),
        source: PoolSource::Autopilot,
        requirements: vec![Requirement::equals(&label::COMPUTE_CLASS.into(), &key.name)],
        unusable: class.metadata.deletion_timestamp.is_some(),
        ..ScalablePool::default()
    };
    Ok(Some(pool.into()))
});
