//! The objects by which the API server changes or refuses a new pod.

use super::wire::{Converted, Metadata, Quantities, annotation, pairs, resources, wire};
use crate::engine::model::{self, Key, Labels, Operator, Requirement, Text, Toleration, kubernetes_form, quantity};

kubernetes_form! {
    pub struct Namespace { metadata: Metadata }
    pub struct OpenShiftScheduler { metadata: Metadata, spec: SchedulerSpec }
    pub struct SchedulerSpec { default_node_selector: Text }

    pub struct RuntimeClass { metadata: Metadata, handler: Text, scheduling: Scheduling, overhead: Overhead }
    pub struct Scheduling { node_selector: Labels, tolerations: Vec<Toleration> }
    pub struct Overhead { pod_fixed: Quantities }

    pub struct LimitRange { metadata: Metadata, spec: LimitRangeSpec }
    pub struct LimitRangeSpec { limits: Vec<Limit> }
    pub struct Limit {
        r#type: Text,
        default_request: Quantities,
        default: Quantities,
        max: Quantities,
        min: Quantities,
        max_limit_request_ratio: Quantities,
    }

    pub struct Quota { metadata: Metadata, spec: QuotaSpec, status: QuotaStatus }
    pub struct QuotaSpec { hard: Quantities, scopes: Vec<Text>, scope_selector: ScopeSelector }
    pub struct ScopeSelector { match_expressions: Vec<Scope> }
    pub struct Scope { scope_name: Text, operator: Operator, values: Vec<Text> }
    pub struct QuotaStatus { used: Quantities }

    pub struct ServiceAccount { metadata: Metadata }
    pub struct PriorityClass { metadata: Metadata, value: i32, global_default: bool, preemption_policy: Text }
}

wire!(Namespace => namespace);

fn namespace(Namespace { metadata }: Namespace, key: &Key, _: &[u8]) -> Converted {
    let keys = [annotation::NODE_SELECTOR, annotation::OPENSHIFT_NODE_SELECTOR];
    let has = |key: &&str| metadata.annotation(key).is_some();
    let tolerations =
        metadata.annotation(annotation::DEFAULT_TOLERATIONS).and_then(|json| serde_json::from_str(json).ok());
    let mut namespace = model::Namespace {
        selector_annotation: keys.into_iter().rfind(has).unwrap_or(annotation::OPENSHIFT_NODE_SELECTOR),
        is_annotated: keys.iter().any(has),
        node_selector: keys.iter().filter_map(|key| metadata.annotation(key)).flat_map(|text| pairs(text)).collect(),
        tolerations: tolerations.unwrap_or_default(),
        is_openshift: [annotation::OPENSHIFT_NODE_SELECTOR, annotation::OPENSHIFT_UID_RANGE].iter().any(has),
        deleting: metadata.deletion_timestamp.is_some(),
        labels: metadata.labels,
    };
    namespace.labels.insert("kubernetes.io/metadata.name".into(), key.name.clone());
    Ok(Some(namespace.into()))
}

wire!(OpenShiftScheduler => |it, _, _| Ok(Some(model::DefaultSelector(pairs(&it.spec.default_node_selector).collect()).into())));

wire!(RuntimeClass => |class, _, _| {
    let Scheduling { node_selector, tolerations } = class.scheduling;
    let overhead = resources(&class.overhead.pod_fixed)?;
    Ok(Some(model::RuntimeClass { handler: class.handler, node_selector, tolerations, overhead }.into()))
});

wire!(LimitRange => |range, _, _| {
    Ok(Some(model::LimitRange { container: limits(&range, "Container")?, pod: limits(&range, "Pod")? }.into()))
});

/// The API server defaults a missing `default` from `max`, and a missing `defaultRequest` from that, then from `min`.
fn limits(range: &LimitRange, of: &str) -> Result<model::Limits, String> {
    let all = || range.spec.limits.iter().filter(|limit| limit.r#type == of);
    let ratios = all().flat_map(|limit| &limit.max_limit_request_ratio);
    Ok(model::Limits {
        min: resources(all().flat_map(|limit| &limit.min))?,
        max: resources(all().flat_map(|limit| &limit.max))?,
        default_limit: resources(all().flat_map(|limit| [&limit.max, &limit.default]).flatten())?,
        default_request: resources(
            all().flat_map(|it| [&it.min, &it.max, &it.default, &it.default_request]).flatten(),
        )?,
        max_ratio: ratios.filter_map(|(name, ratio)| Some((name.clone(), quantity::parse("cpu", &ratio.0)?))).collect(),
    })
}

wire!(Quota => |Quota { spec, status, .. }, _, _| {
    let selected = spec.scope_selector.match_expressions.into_iter();
    let selected = selected.map(|Scope { scope_name, operator, values }| Requirement { key: scope_name, operator, values });
    let scopes = spec.scopes.iter().map(Requirement::exists).chain(selected).collect();
    Ok(Some(model::Quota { hard: resources(&spec.hard)?, used: resources(&status.used)?, scopes }.into()))
});

wire!(ServiceAccount => |_, _, _| Ok(Some(model::ServiceAccount.into())));

wire!(PriorityClass => |PriorityClass { value, global_default, preemption_policy, .. }, _, _| {
    let never_preempts = preemption_policy == "Never";
    Ok(Some(model::PriorityClass { value, is_default: global_default, never_preempts }.into()))
});
