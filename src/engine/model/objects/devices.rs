//! Dynamic resource allocation (DRA): the devices that drivers publish, and the claims that ask for them.

use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use crate::engine::model::{Key, Labels, Shared, Taint, Term, Text, TextMap, Toleration, interned, quantity};

interned!(ResourceClaimSpec);

/// Amounts by name, in thousandths.
pub type Counters = TextMap<i64>;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ResourceSlice {
    pub driver: Text,
    pub pool: Text,
    pub generation: i64,
    /// How many slices the pool has at this generation.
    pub slice_count: usize,
    /// `None` when each device has its own selection.
    pub nodes: Option<NodeSelection>,
    pub devices: Box<[Device]>,
    pub counter_sets: Vec<(Text, Counters)>,
    pub selector_results: SelectorResults,
}

/// The nodes from which a device can be used.
#[derive(Clone, Debug, PartialEq)]
pub enum NodeSelection {
    Name(Text),
    Terms(Vec<Term>),
    All,
}

impl NodeSelection {
    pub fn includes(&self, name: &Text, labels: &Labels) -> bool {
        match self {
            Self::Name(only) => only == name,
            Self::Terms(terms) => terms.iter().any(|term| term.matches(name, labels)),
            Self::All => true,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Device {
    pub name: Text,
    /// By `domain/name`. A name that was written bare has the driver's domain.
    pub attributes: Box<[(Text, Attribute)]>,
    /// Named like the attributes.
    pub capacity: Box<[(Text, Capacity)]>,
    /// Only in a slice with `perDeviceNodeSelection`.
    pub nodes: Option<NodeSelection>,
    pub taints: Vec<Taint>,
    /// By counter set.
    pub consumes_counters: Vec<(Text, Counters)>,
    pub allows_multiple_allocations: bool,
    pub binds_to_node: bool,
}

impl Device {
    pub fn attribute(&self, qualified_name: &Text) -> Option<&Attribute> {
        self.attributes.iter().find(|(name, _)| name == qualified_name).map(|(_, value)| value)
    }
}

/// An attribute's or capacity's name with its domain.
pub fn qualified_name(driver: &str, name: &Text) -> Text {
    if name.contains('/') { name.clone() } else { format!("{driver}/{name}").into() }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Attribute {
    Int(i64),
    Bool(bool),
    String(Text),
    Version(Text),
    /// A list, or a type of a later Kubernetes.
    Unsupported,
}

impl fmt::Display for Attribute {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Int(number) => write!(f, "{number}"),
            Self::Bool(flag) => write!(f, "{flag}"),
            Self::String(text) => write!(f, "{text:?}"),
            Self::Version(version) => write!(f, "{version}"),
            Self::Unsupported => f.write_str("(a list)"),
        }
    }
}

/// Every amount is in thousandths.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Capacity {
    pub value: i64,
    pub policy: Option<Box<RequestPolicy>>,
}

impl fmt::Display for Capacity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&quantity::display_milli(self.value))
    }
}

/// How much of a shared device's capacity one request may take.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RequestPolicy {
    pub default: Option<i64>,
    pub valid_values: Vec<i64>,
    pub min: Option<i64>,
    pub max: Option<i64>,
    pub step: Option<i64>,
}

/// What a CEL selector says of one device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SelectorResult {
    Match,
    NoMatch,
    Error,
    NotModelled,
}

/// Each expression's results on a slice's devices. A slice never changes, so they hold as long as the slice does.
#[derive(Clone, Debug, Default)]
pub struct SelectorResults(Arc<Mutex<Vec<ExpressionResults>>>);

type ExpressionResults = (Text, Box<[SelectorResult]>);

impl SelectorResults {
    const MAX_EXPRESSIONS: usize = 128;

    pub fn get(
        &self,
        expression: &Text,
        device: usize,
        evaluate_all: impl FnOnce() -> Box<[SelectorResult]>,
    ) -> SelectorResult {
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, results)) = known.iter().rfind(|(evaluated, _)| evaluated == expression) {
            return results[device];
        }
        if known.len() == Self::MAX_EXPRESSIONS {
            known.pop();
        }
        let results = evaluate_all();
        let result = results[device];
        known.push((expression.clone(), results));
        result
    }
}

/// A cache is no part of its slice's value.
impl PartialEq for SelectorResults {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DeviceId {
    pub driver: Text,
    pub pool: Text,
    pub device: Text,
}

impl fmt::Display for DeviceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}/{}", self.driver, self.pool, self.device)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct DeviceClass {
    /// CEL expressions, all of which a device must satisfy.
    pub selectors: Vec<Text>,
    /// The extended resource that it supplies.
    pub resource: Option<Text>,
    pub created: Option<jiff::Timestamp>,
}

/// Taints every device that has the driver, pool and name given. A part that is absent matches any.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct DeviceTaintRule {
    pub driver: Option<Text>,
    pub pool: Option<Text>,
    pub device: Option<Text>,
    pub taint: Taint,
}

/// `spec.devices` of a ResourceClaim or a template.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct ResourceClaimSpec {
    /// Each request's alternatives in order of preference: only one, unless it has `firstAvailable`.
    pub requests: Vec<Vec<DeviceRequest>>,
    pub constraints: Vec<DeviceConstraint>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct DeviceRequest {
    /// `request`, or `request/subrequest`.
    pub name: Text,
    pub class: Text,
    pub selectors: Vec<Text>,
    /// `None` for `allocationMode: All`.
    pub count: Option<usize>,
    pub admin_access: bool,
    pub tolerations: Vec<Toleration>,
    pub capacity: Counters,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct DeviceConstraint {
    /// Empty for all of the claim's requests.
    pub requests: Vec<Text>,
    pub attribute: Text,
    /// `distinctAttribute`; otherwise `matchAttribute`.
    pub distinct: bool,
}

impl DeviceConstraint {
    pub fn covers(&self, request: &DeviceRequest) -> bool {
        let parent = request.name.split('/').next().unwrap_or_default();
        self.requests.is_empty() || self.requests.iter().any(|name| *name == request.name || name == parent)
    }
}

impl fmt::Display for DeviceConstraint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", if self.distinct { "distinctAttribute" } else { "matchAttribute" }, self.attribute)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ResourceClaimTemplate {
    pub spec: Shared<ResourceClaimSpec>,
}

/// A ResourceClaim.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ResourceClaim {
    pub spec: Shared<ResourceClaimSpec>,
    pub allocated: bool,
    pub devices: Vec<AllocatedDevice>,
    /// Where the allocated devices can be used; `None` is anywhere.
    pub nodes: Option<Vec<Term>>,
    pub reserved_for: Vec<Key>,
    /// The pod for which it was generated, and with which it is deleted.
    pub pod: Option<Text>,
    pub deleting: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct AllocatedDevice {
    pub id: DeviceId,
    /// Leaves the device free for other claims.
    pub admin_access: bool,
    /// The capacity taken from a device that allows multiple allocations; `None` takes the whole device.
    pub share: Option<Counters>,
}
