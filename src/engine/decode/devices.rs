//! The kinds of `resource.k8s.io`, in `v1` and both beta versions.

use std::collections::BTreeMap;

use super::meta::as_name;
use super::wire::{Converted, Metadata, NodeSelector, Quantities, Quantity, wire};
use crate::engine::model::{
    self, AllocatedDevice, Counters, DeviceClass, DeviceConstraint, DeviceId, DeviceRequest, DeviceTaintRule, Key,
    Kind, NodeSelection, RequestPolicy, ResourceClaim, ResourceClaimSpec, ResourceClaimTemplate, ResourceSlice, Shared,
    Taint, Text, Toleration, kubernetes_form, qualified_name, quantity,
};

kubernetes_form! {
    pub struct Claim { metadata: Metadata, spec: ClaimSpec, status: ClaimStatus }
    pub struct ClaimSpec { devices: Devices }
    pub struct Devices { requests: Vec<Request>, constraints: Vec<Constraint> }
    /// Also the form of `exactly` and of a subrequest. In `v1beta1` a request has those fields itself.
    pub struct Request {
        name: Text,
        exactly: Option<Box<Request>>,
        first_available: Vec<Request>,
        device_class_name: Text,
        selectors: Vec<Selector>,
        allocation_mode: Text,
        count: usize,
        admin_access: bool,
        tolerations: Vec<Toleration>,
        capacity: CapacityRequests,
    }
    pub struct CapacityRequests { requests: Quantities }
    pub struct Selector { cel: Cel }
    pub struct Cel { expression: Text }
    pub struct Constraint { requests: Vec<Text>, match_attribute: Text, distinct_attribute: Text }
    pub struct ClaimStatus { allocation: Option<Allocation>, reserved_for: Vec<Consumer> }
    pub struct Consumer { resource: Text, name: Text }
    pub struct Allocation { devices: Results, node_selector: Option<NodeSelector> }
    pub struct Results { results: Vec<DeviceResult> }
    pub struct DeviceResult {
        driver: Text,
        pool: Text,
        device: Text,
        admin_access: bool,
        share_id as "shareID": String,
        consumed_capacity: Quantities,
    }

    pub struct ClaimTemplate { metadata: Metadata, spec: ClaimTemplateSpec }
    pub struct ClaimTemplateSpec { spec: ClaimSpec }

    pub struct Class { metadata: Metadata, spec: ClassSpec }
    pub struct ClassSpec { selectors: Vec<Selector>, extended_resource_name: Text }

    pub struct Slice { metadata: Metadata, spec: SliceSpec }
    pub struct SliceSpec {
        driver: Text,
        pool: Pool,
        node_name: Text,
        node_selector: Option<NodeSelector>,
        all_nodes: bool,
        devices: Vec<Device>,
        shared_counters: Vec<CounterSet>,
    }
    pub struct Pool { name: Text, generation: i64, resource_slice_count: usize }
    /// In `v1beta1` everything but the name is under `basic`.
    pub struct Device {
        name: Text,
        basic: Option<Box<Device>>,
        attributes: BTreeMap<Text, Attribute>,
        capacity: BTreeMap<Text, Capacity>,
        node_name: Text,
        node_selector: Option<NodeSelector>,
        all_nodes: bool,
        taints: Vec<Taint>,
        consumes_counters: Vec<CounterSet>,
        allow_multiple_allocations: bool,
        binds_to_node: bool,
    }
    pub struct Attribute { int: Option<i64>, bool: Option<bool>, string: Option<Text>, version: Option<Text> }
    pub struct Capacity { value: Option<Quantity>, request_policy: Option<Policy> }
    pub struct Policy { default: Option<Quantity>, valid_values: Vec<Quantity>, valid_range: Range }
    pub struct Range { min: Option<Quantity>, max: Option<Quantity>, step: Option<Quantity> }
    /// A slice's set has `name`, and a device's use of a set has `counterSet`.
    pub struct CounterSet { name: Text, counter_set: Text, counters: BTreeMap<Text, Capacity> }

    pub struct TaintRule { metadata: Metadata, spec: TaintRuleSpec }
    pub struct TaintRuleSpec { device_selector: Option<TaintSelector>, taint: Taint }
    pub struct TaintSelector { driver: Text, pool: Text, device: Text }
}

wire!(Claim => claim);

fn claim(Claim { metadata, spec, status }: Claim, key: &Key, _: &[u8]) -> Converted {
    let spec = claim_spec(spec)?;
    let results = status.allocation.iter().flat_map(|allocation| &allocation.devices.results);
    let consumer = |consumer: &Consumer| {
        let kind = if consumer.resource == "pods" { Kind::Pod.as_str() } else { &consumer.resource };
        Key::new(kind, &key.namespace, &consumer.name)
    };
    let pod = metadata.owner_references.iter().find(|owner| owner.kind == Kind::Pod);
    let claim = ResourceClaim {
        spec,
        allocated: status.allocation.is_some(),
        devices: results.map(allocated_device).collect::<Result<_, _>>()?,
        nodes: status.allocation.and_then(|allocation| Some(allocation.node_selector?.node_selector_terms)),
        reserved_for: status.reserved_for.iter().map(consumer).collect(),
        pod: pod.map(|owner| as_name(&owner.name)),
        deleting: metadata.deletion_timestamp.is_some(),
    };
    Ok(Some(claim.into()))
}

fn allocated_device(result: &DeviceResult) -> Result<AllocatedDevice, String> {
    let consumed = result.consumed_capacity.iter();
    let consumed = consumed.map(|(name, amount)| Ok((qualified_name(&result.driver, name), milli(amount)?)));
    Ok(AllocatedDevice {
        id: DeviceId { driver: result.driver.clone(), pool: result.pool.clone(), device: result.device.clone() },
        admin_access: result.admin_access,
        share: (!result.share_id.is_empty()).then(|| consumed.collect::<Result<_, String>>()).transpose()?,
    })
}

fn claim_spec(ClaimSpec { devices }: ClaimSpec) -> Result<Shared<ResourceClaimSpec>, String> {
    let alternatives = |parent: &Request| match &parent.first_available[..] {
        [] => Ok(vec![request(parent.name.clone(), parent.exactly.as_deref().unwrap_or(parent))?]),
        several => several.iter().map(|sub| request(format!("{}/{}", parent.name, sub.name).into(), sub)).collect(),
    };
    let constraint = |written: &Constraint| DeviceConstraint {
        requests: written.requests.clone(),
        attribute: written.match_attribute.non_empty().unwrap_or_else(|| written.distinct_attribute.clone()),
        distinct: written.match_attribute.is_empty(),
    };
    let spec = ResourceClaimSpec {
        requests: devices.requests.iter().map(alternatives).collect::<Result<_, String>>()?,
        constraints: devices.constraints.iter().map(constraint).collect(),
    };
    Ok(spec.into())
}

fn request(name: Text, written: &Request) -> Result<DeviceRequest, String> {
    let capacity = written.capacity.requests.iter().map(|(name, amount)| Ok((name.clone(), milli(amount)?)));
    Ok(DeviceRequest {
        class: written.device_class_name.clone(),
        selectors: expressions(&written.selectors),
        count: match written.allocation_mode.as_str() {
            "" | "ExactCount" => Some(written.count.max(1)),
            "All" => None,
            other => return Err(format!("request {name}: allocationMode {other:?} is neither ExactCount nor All")),
        },
        admin_access: written.admin_access,
        tolerations: written.tolerations.clone(),
        capacity: capacity.collect::<Result<_, String>>()?,
        name,
    })
}

fn expressions(selectors: &[Selector]) -> Vec<Text> {
    selectors.iter().map(|selector| selector.cel.expression.clone()).collect()
}

wire!(ClaimTemplate => |template, _, _| Ok(Some(ResourceClaimTemplate { spec: claim_spec(template.spec.spec)? }.into())));

wire!(Class => |Class { metadata, spec }, _, _| {
    let class = DeviceClass {
        selectors: expressions(&spec.selectors),
        resource: spec.extended_resource_name.non_empty(),
        created: metadata.creation_timestamp,
    };
    Ok(Some(class.into()))
});

wire!(Slice => |Slice { spec, .. }, _, _| {
    let slice = ResourceSlice {
        nodes: node_selection(&spec.node_name, spec.node_selector, spec.all_nodes),
        devices: spec.devices.into_iter().map(|written| device(&spec.driver, written)).collect::<Result<_, _>>()?,
        counter_sets: counter_sets(&spec.shared_counters)?,
        driver: spec.driver,
        pool: spec.pool.name,
        generation: spec.pool.generation,
        slice_count: spec.pool.resource_slice_count,
        selector_results: Default::default(),
    };
    Ok(Some(slice.into()))
});

fn node_selection(name: &Text, selector: Option<NodeSelector>, all_nodes: bool) -> Option<NodeSelection> {
    (name.non_empty().map(NodeSelection::Name))
        .or_else(|| Some(NodeSelection::Terms(selector?.node_selector_terms)))
        .or_else(|| all_nodes.then_some(NodeSelection::All))
}

fn device(driver: &str, mut written: Device) -> Result<model::Device, String> {
    let name = written.name.clone();
    let written = written.basic.take().map_or(written, |basic| *basic);
    let attribute = |(name, value): (Text, Attribute)| {
        let value = (value.int.map(model::Attribute::Int))
            .or(value.bool.map(model::Attribute::Bool))
            .or(value.string.map(model::Attribute::String))
            .or(value.version.map(model::Attribute::Version));
        (qualified_name(driver, &name), value.unwrap_or(model::Attribute::Unsupported))
    };
    let capacities = written.capacity.iter().map(|(name, it)| Ok((qualified_name(driver, name), capacity(it)?)));
    Ok(model::Device {
        name,
        attributes: written.attributes.into_iter().map(attribute).collect(),
        capacity: capacities.collect::<Result<_, String>>()?,
        nodes: node_selection(&written.node_name, written.node_selector, written.all_nodes),
        taints: written.taints,
        consumes_counters: counter_sets(&written.consumes_counters)?,
        allows_multiple_allocations: written.allow_multiple_allocations,
        binds_to_node: written.binds_to_node,
    })
}

fn capacity(written: &Capacity) -> Result<model::Capacity, String> {
    let optional = |amount: &Option<Quantity>| amount.as_ref().map(milli).transpose();
    let policy = |policy: &Policy| {
        Ok::<_, String>(Box::new(RequestPolicy {
            default: optional(&policy.default)?,
            valid_values: policy.valid_values.iter().map(milli).collect::<Result<_, _>>()?,
            min: optional(&policy.valid_range.min)?,
            max: optional(&policy.valid_range.max)?,
            step: optional(&policy.valid_range.step)?,
        }))
    };
    Ok(model::Capacity {
        value: optional(&written.value)?.unwrap_or(0),
        policy: written.request_policy.as_ref().map(policy).transpose()?,
    })
}

fn counter_sets(written: &[CounterSet]) -> Result<Vec<(Text, Counters)>, String> {
    let set = |set: &CounterSet| {
        let counters = set.counters.iter().map(|(name, counter)| Ok((name.clone(), capacity(counter)?.value)));
        let name = set.counter_set.non_empty().unwrap_or_else(|| set.name.clone());
        Ok((name, counters.collect::<Result<_, String>>()?))
    };
    written.iter().map(set).collect()
}

fn milli(Quantity(text): &Quantity) -> Result<i64, String> {
    quantity::parse_milli(text).ok_or_else(|| format!("{text:?} is not a quantity"))
}

// A rule without a selector taints nothing.
wire!(TaintRule => |TaintRule { spec, .. }, _, _| {
    Ok(spec.device_selector.map(|TaintSelector { driver, pool, device }| {
        let (driver, pool, device) = (driver.non_empty(), pool.non_empty(), device.non_empty());
        DeviceTaintRule { driver, pool, device, taint: spec.taint }.into()
    }))
});
