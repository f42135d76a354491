//! Kueue's kinds, in `v1beta1` and `v1beta2`.

use super::controller::PodTemplate;
use super::meta::owner_key;
use super::pod_spec;
use super::storage::Present;
use super::wire::{Condition, Converted, Metadata, Quantity, resources, wire};
use crate::engine::model::{
    self, FlavorQuota, Key, Labels, QueueCondition, QueuedWorkload, ResourceFlavor, Selector, Taint, Text, Toleration,
    kubernetes_form,
};

kubernetes_form! {
    pub struct Workload { metadata: Metadata, spec: WorkloadSpec, status: WorkloadStatus }
    pub struct WorkloadSpec { queue_name: Text, active: Option<bool>, pod_sets: Vec<PodSet> }
    pub struct PodSet { name: Text, count: Option<u32>, min_count: Option<u32>, template: PodTemplate }
    pub struct WorkloadStatus { conditions: Vec<Condition>, admission: Admission, admission_checks: Vec<CheckState> }
    pub struct Admission { pod_set_assignments: Vec<Assignment> }
    pub struct Assignment { name: Text, flavors: Labels }
    pub struct CheckState { name: Text, state: Text, message: Text }

    pub struct LocalQueue { metadata: Metadata, spec: LocalQueueSpec }
    pub struct LocalQueueSpec { cluster_queue: Text, stop_policy: Text }

    pub struct ClusterQueue { metadata: Metadata, spec: ClusterQueueSpec, status: ClusterQueueStatus }
    pub struct ClusterQueueSpec {
        namespace_selector: Option<Selector>,
        stop_policy: Text,
        cohort: Text,
        cohort_name: Text,
        resource_groups: Vec<ResourceGroup>,
        admission_checks: Vec<Text>,
        admission_checks_strategy: Option<Present>,
    }
    pub struct ClusterQueueStatus { conditions: Vec<Condition> }
    pub struct ResourceGroup { covered_resources: Vec<Text>, flavors: Vec<FlavorQuotas> }
    pub struct FlavorQuotas { name: Text, resources: Vec<Quota> }
    pub struct Quota { name: Text, nominal_quota: Option<Quantity>, borrowing_limit: Option<Quantity> }

    pub struct Flavor { metadata: Metadata, spec: FlavorSpec }
    pub struct FlavorSpec { node_labels: Labels, node_taints: Vec<Taint>, tolerations: Vec<Toleration>, topology_name: Text }
}

fn condition<'a>(conditions: &'a [Condition], name: &str, status: &str) -> Option<&'a Condition> {
    conditions.iter().find(|condition| condition.r#type == name && condition.status == status)
}

fn words(condition: &Condition) -> QueueCondition {
    QueueCondition { reason: condition.reason.clone(), message: condition.message.as_str().into() }
}

fn stop_policy(written: &Text) -> Option<Text> {
    written.non_empty().filter(|policy| policy != "None")
}

wire!(Workload => workload);

fn workload(Workload { metadata, spec, status }: Workload, key: &Key, _: &[u8]) -> Converted {
    let holds = |name| condition(&status.conditions, name, "True");
    if holds("Finished").is_some() {
        return Ok(None);
    }
    let pod_set = |PodSet { name, count, min_count, template }| {
        let assignment = status.admission.pod_set_assignments.iter().find(|assignment| assignment.name == name);
        Ok(model::PodSet {
            min_count: min_count.or(count).unwrap_or(1),
            template: pod_spec::template(template.metadata, template.spec, &[])?,
            flavors: assignment.map(|assignment| assignment.flavors.clone()).unwrap_or_default(),
            name,
        })
    };
    let open_checks = status.admission_checks.iter().filter(|check| check.state != "Ready").map(|check| {
        (check.name.clone(), QueueCondition { reason: check.state.clone(), message: check.message.clone() })
    });
    // An admission check's retry, or a deactivation, also evicts a Workload that was never admitted.
    let has_run =
        |evicted: &&Condition| evicted.reason != "AdmissionCheck" && !evicted.reason.starts_with("Deactivated");
    let lost_admission = condition(&status.conditions, "Admitted", "False").or(holds("Evicted").filter(has_run));
    let workload = QueuedWorkload {
        owners: metadata.owner_references.iter().filter_map(|reference| owner_key(key, reference)).collect(),
        queue: spec.queue_name,
        deactivated: spec.active == Some(false),
        pod_sets: spec.pod_sets.into_iter().map(pod_set).collect::<Result<_, String>>()?,
        quota_reserved: holds("QuotaReserved").is_some(),
        admitted: holds("Admitted").is_some(),
        queued_since: lost_admission.and_then(|it| it.last_transition_time).or(metadata.creation_timestamp),
        pending: condition(&status.conditions, "QuotaReserved", "False").map(words),
        evicted: holds("Evicted").map(words),
        open_checks: open_checks.collect(),
    };
    Ok(Some(workload.into()))
}

wire!(LocalQueue => |LocalQueue { spec, .. }, _, _| {
    Ok(Some(model::LocalQueue { stop_policy: stop_policy(&spec.stop_policy), cluster_queue: spec.cluster_queue }.into()))
});

wire!(ClusterQueue => cluster_queue);

fn cluster_queue(ClusterQueue { spec, status, .. }: ClusterQueue, _: &Key, _: &[u8]) -> Converted {
    let flavor = |written: &FlavorQuotas| {
        let quotas = || written.resources.iter();
        Ok(FlavorQuota {
            flavor: written.name.clone(),
            nominal: resources(quotas().filter_map(|quota| Some((&quota.name, quota.nominal_quota.as_ref()?))))?,
            borrowing_limits: resources(quotas().filter_map(|it| Some((&it.name, it.borrowing_limit.as_ref()?))))?,
        })
    };
    let group = |written: &ResourceGroup| {
        let flavors = written.flavors.iter().map(flavor).collect::<Result<_, String>>()?;
        Ok(model::ResourceGroup { covered: written.covered_resources.clone(), flavors })
    };
    let queue = model::ClusterQueue {
        stop_policy: stop_policy(&spec.stop_policy),
        cohort: spec.cohort_name.non_empty().or_else(|| spec.cohort.non_empty()),
        resource_groups: spec.resource_groups.iter().map(group).collect::<Result<_, String>>()?,
        has_admission_checks: !spec.admission_checks.is_empty() || spec.admission_checks_strategy.is_some(),
        inactive: condition(&status.conditions, "Active", "False").map(words),
        namespace_selector: spec.namespace_selector,
    };
    Ok(Some(queue.into()))
}

wire!(Flavor => |Flavor { spec, .. }, _, _| {
    let FlavorSpec { node_labels, node_taints, tolerations, topology_name } = spec;
    Ok(Some(ResourceFlavor { node_labels, node_taints, tolerations, has_topology: !topology_name.is_empty() }.into()))
});
