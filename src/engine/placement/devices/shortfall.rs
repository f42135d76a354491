//! Why a pod's claims cannot be allocated on one node. The scheduler says only "cannot allocate all claims".

use std::collections::BTreeSet;
use std::fmt;

use super::allocator::{has_capacity, has_counters, share, solve};
use super::claims::UnallocatedClaim;
use super::inventory::{NodeDevice, NodeDevices};
use super::scheduler_bugs::SchedulerBug;
use super::selector::DeviceSelector;
use crate::engine::model::{
    DeviceConstraint, DeviceId, DeviceRequest, Key, ResourceClaimSpec, SelectorResult, Taint, Text, quantity, words,
};

const MAX_SELECTOR_CHARS: usize = 200;

#[derive(Clone, Debug, PartialEq)]
pub struct Shortfall {
    /// Its place among the pod's unallocated claims.
    pub claim: usize,
    /// The request's name; `None` when it is the claim as a whole that fails.
    pub request: Option<Text>,
    pub reason: Reason,
}

/// In order of how near the node comes to satisfying the claim.
#[derive(Clone, Debug, PartialEq)]
pub enum Reason {
    NoDevices,
    NoneOfClass {
        drivers: BTreeSet<Text>,
    },
    /// A noun phrase for a pool that the scheduler skips.
    UnusablePool(String),
    /// The selector that rules out the most devices of the class, and the values that it reads on those.
    NoMatch {
        selector: Option<Text>,
        present: BTreeSet<String>,
    },
    /// Too few would match even if all were free.
    TooFew {
        matching: usize,
    },
    Tainted(Taint),
    Constraint(DeviceConstraint),
    /// Each request could be satisfied alone.
    NotTogether {
        holders: BTreeSet<Key>,
    },
    Taken {
        matching: usize,
        free: usize,
        holders: BTreeSet<Key>,
    },
    /// A later scheduler would find the devices.
    SchedulerBug(SchedulerBug),
    /// The answer is not known, and why.
    NotModelled(String),
    /// The scheduler gives up on the pod, for this reason.
    Refused(String),
    /// The scheduler gives up on the pod.
    SelectorError {
        selector: Text,
        device: DeviceId,
        message: String,
    },
}

impl Reason {
    pub(super) fn of_selector(selector: &Text, device: &NodeDevice) -> Self {
        match DeviceSelector::compiled(selector).evaluate(&device.slice.driver, device.device) {
            Err(failure) if failure.is_error => {
                Self::SelectorError { selector: selector.clone(), device: device.id(), message: failure.message }
            }
            other => {
                let why = other.err().map(|failure| failure.message).unwrap_or_default();
                Self::NotModelled(format!("Bayplan cannot evaluate the selector {}: {why}", quote_selector(selector)))
            }
        }
    }

    /// Higher for a node that comes nearer.
    pub fn nearness(&self) -> u8 {
        match self {
            Self::NoDevices => 0,
            Self::NoneOfClass { .. } => 1,
            Self::NoMatch { .. } => 2,
            Self::UnusablePool(_) => 3,
            Self::TooFew { .. } => 4,
            Self::Tainted(_) => 5,
            Self::Constraint(_) => 6,
            Self::NotTogether { .. } => 7,
            Self::Taken { .. } => 8,
            Self::SchedulerBug(_) => 9,
            Self::NotModelled(_) => 10,
            Self::Refused(_) => 11,
            Self::SelectorError { .. } => 12,
        }
    }

    /// An error on one node fails the whole scheduling attempt.
    pub fn stops_every_node(&self) -> bool {
        matches!(self, Self::Refused(_) | Self::SelectorError { .. })
    }

    /// Whether the node would lack the devices even if all of its own were free.
    pub fn is_unpublished(&self) -> bool {
        matches!(self, Self::NoDevices | Self::NoneOfClass { .. } | Self::NoMatch { .. } | Self::TooFew { .. })
    }

    pub fn holders(&self) -> impl Iterator<Item = &Key> {
        match self {
            Self::Taken { holders, .. } | Self::NotTogether { holders } => Some(holders).into_iter().flatten(),
            _ => None.into_iter().flatten(),
        }
    }

    /// What keeps one request from the node's devices, if anything does when it is alone.
    fn of_request(request: &DeviceRequest, node: &NodeDevices) -> Option<Self> {
        let (wanted, class) = (request.count.unwrap_or(1), node.inventory.class_selectors(&request.class));
        let unusable = || {
            let skipped = node.pools.iter().find(|reached| !reached.is_usable)?;
            skipped.pool.defect().map(Self::UnusablePool)
        };
        let mut devices: Vec<(usize, &NodeDevice)> = node.devices.iter().enumerate().collect();
        devices.retain(|(_, device)| device.first_mismatch(class).is_none());
        if devices.is_empty() {
            let drivers: BTreeSet<Text> = node.devices.iter().map(|device| device.slice.driver.clone()).collect();
            return unusable().or(Some(if drivers.is_empty() {
                Self::NoDevices
            } else {
                Self::NoneOfClass { drivers }
            }));
        }
        let is_match = |device: &NodeDevice| {
            device.first_mismatch(&request.selectors).is_none_or(|(_, result)| result == SelectorResult::NotModelled)
                && (request.capacity.is_empty() || share(device, request).is_some())
        };
        if !devices.iter().any(|(_, device)| is_match(device)) {
            return Some(Self::no_match(request, devices.iter().map(|(_, device)| *device)));
        }
        devices.retain(|(_, device)| is_match(device));
        if devices.len() < wanted {
            return unusable().or(Some(Self::TooFew { matching: devices.len() }));
        }
        let wanted = request.count.unwrap_or(devices.len());
        let taint = devices.iter().find_map(|(_, device)| node.untolerated_taint(device, request));
        devices.retain(|(_, device)| node.untolerated_taint(device, request).is_none());
        if devices.len() < wanted {
            return taint.cloned().map(Self::Tainted);
        }
        let is_free = |(position, device): &&(usize, &NodeDevice)| {
            (request.admin_access || !device.is_taken())
                && has_capacity(device, request, std::iter::empty())
                && has_counters(node, *position, std::iter::empty())
        };
        let free = devices.iter().filter(is_free).count();
        (free < wanted).then(|| {
            // A device that shares counters is also used up by the other partitions of its hardware.
            let is_partitioned = devices.iter().any(|(_, device)| !device.device.consumes_counters.is_empty());
            let partitions = node.devices.iter().filter(|it| is_partitioned && !it.device.consumes_counters.is_empty());
            let holders = holders(devices.iter().map(|(_, device)| *device).chain(partitions));
            Self::Taken { matching: devices.len(), free, holders }
        })
    }

    fn no_match<'a>(request: &DeviceRequest, devices: impl Iterator<Item = &'a NodeDevice<'a>> + Clone) -> Self {
        let ruled_out = |selector: &&Text| {
            let result = |device: &NodeDevice| device.first_mismatch(std::slice::from_ref(selector)).map(|it| it.1);
            // The search meets no error on a device that is taken, but the selector is still at fault.
            let fails = |result| matches!(result, Some(SelectorResult::NoMatch | SelectorResult::Error));
            devices.clone().filter(|device| fails(result(device))).count()
        };
        let selector = request.selectors.iter().rev().max_by_key(ruled_out).filter(|it| ruled_out(it) > 0);
        let compiled = selector.map(DeviceSelector::compiled);
        let is_read = |name: &Text| compiled.as_ref().is_some_and(|selector| selector.reads(name));
        let mut values: Vec<(&Text, &dyn fmt::Display)> = Vec::new();
        let (mut attributes, mut capacities) = (BTreeSet::new(), BTreeSet::new());
        for device in devices.clone().map(|reached| reached.device) {
            for (name, value) in device.attributes.iter().filter(|(name, _)| is_read(name)) {
                values.extend(attributes.insert((name, value)).then_some((name, value as _)));
            }
            for (name, capacity) in device.capacity.iter().filter(|(name, _)| selector.is_none() || is_read(name)) {
                values.extend(capacities.insert((name, capacity.value)).then_some((name, capacity as _)));
            }
        }
        let pair = |(name, value): (&Text, _)| format!("{}={value}", name.rsplit('/').next().unwrap_or_default());
        Self::NoMatch { selector: selector.cloned(), present: values.into_iter().map(pair).collect() }
    }
}

fn holders<'a>(devices: impl Iterator<Item = &'a NodeDevice<'a>>) -> BTreeSet<Key> {
    devices.flat_map(|device| device.uses).flat_map(|held| held.holders()).cloned().collect()
}

pub fn quote_selector(selector: &str) -> String {
    format!("`{}`", words::one_line(selector, MAX_SELECTOR_CHARS))
}

impl Shortfall {
    /// For claims that have no solution on the node.
    pub(super) fn diagnose(claims: &[UnallocatedClaim], node: &NodeDevices) -> Self {
        let needed = || claims.iter().enumerate().filter(|(_, claim)| claim.is_needed_on(node.node));
        let of_requests = needed().flat_map(|(position, claim)| {
            claim.spec.requests.iter().filter_map(move |alternatives| {
                let shortfall = |request: &DeviceRequest| {
                    let reason = Reason::of_request(request, node)?;
                    Some(Self { claim: position, request: Some(request.name.clone()), reason })
                };
                let all: Vec<Self> = alternatives.iter().map(shortfall).collect::<Option<_>>()?;
                all.into_iter().rev().max_by_key(|shortfall| shortfall.reason.nearness())
            })
        });
        let of_constraint = |(position, claim): (usize, &UnallocatedClaim)| {
            let fails_with = |constraints: &[DeviceConstraint]| {
                let spec =
                    ResourceClaimSpec { requests: claim.spec.requests.clone(), constraints: constraints.to_vec() };
                let alone = [UnallocatedClaim { spec: spec.into(), ..claim.clone() }];
                matches!(solve(&alone, node, &[]), Ok(None))
            };
            let all = &claim.spec.constraints;
            let last = (0..all.len()).find(|last| fails_with(&all[..=*last])).filter(|_| !fails_with(&[]))?;
            Some(Self { claim: position, request: None, reason: Reason::Constraint(all[last].clone()) })
        };
        let together = || Self {
            claim: needed().next_back().map_or(0, |(position, _)| position),
            request: None,
            reason: Reason::NotTogether { holders: holders(node.devices.iter()) },
        };
        (of_requests.min_by_key(|shortfall| shortfall.reason.nearness()))
            .or_else(|| needed().find_map(of_constraint))
            .unwrap_or_else(together)
    }

    pub fn request<'a>(&self, claims: &'a [UnallocatedClaim]) -> Option<&'a DeviceRequest> {
        claims[self.claim].spec.requests.iter().flatten().find(|it| Some(&it.name) == self.request.as_ref())
    }

    /// What the failing request or claim asks for: `2 devices of DeviceClass gpu`.
    pub fn wanted(&self, claims: &[UnallocatedClaim]) -> String {
        let Some(request) = self.request(claims) else { return claims[self.claim].wanted() };
        let condition = match &self.reason {
            Reason::NoMatch { selector: Some(selector), .. } => format!(" where {}", quote_selector(selector)),
            _ => String::new(),
        };
        let is_alternative = request.name.contains('/');
        let others = if is_alternative { " (or another of its firstAvailable alternatives)" } else { "" };
        format!("{}{condition}{others}", describe(request))
    }

    /// A clause about the node: what it has, beside what is wanted.
    pub fn refusal(&self, claims: &[UnallocatedClaim]) -> String {
        let source = &claims[self.claim].source;
        let held = match words::some(self.reason.holders()) {
            holders if holders.is_empty() => holders,
            holders => format!(" (devices are held by {holders})"),
        };
        let has = match &self.reason {
            Reason::NoDevices => "has no device in any ResourceSlice".to_owned(),
            Reason::NoneOfClass { drivers } => format!("has only devices of driver {}", words::some(drivers)),
            Reason::UnusablePool(pool) => format!("has {pool}"),
            Reason::NoMatch { present, .. } if present.is_empty() => "has no matching device".to_owned(),
            Reason::NoMatch { present, .. } => format!("has devices with {}", words::some(present)),
            Reason::TooFew { matching } => format!("has only {}", words::count(*matching, "matching device")),
            Reason::Tainted(taint) => format!("has devices with the untolerated taint {taint}"),
            Reason::Constraint(constraint) => format!("has no free devices that satisfy {constraint}"),
            Reason::NotTogether { .. } => format!("has too few free devices for all of the pod's requests{held}"),
            Reason::Taken { matching, free, .. } => {
                format!("has {free} of {} free{held}", words::count(*matching, "matching device"))
            }
            Reason::SchedulerBug(bug) => return format!("has the devices, but is ruled out by {bug}"),
            Reason::NotModelled(why) => return format!("whether {source} can be allocated is not modelled: {why}"),
            Reason::Refused(why) => return format!("the scheduler fails the pod on {source}: {why}"),
            Reason::SelectorError { selector, device, message } => {
                let selector = quote_selector(selector);
                return format!("the selector {selector} for {source} fails on device {device} ({message})");
            }
        };
        format!("{has}, but the pod wants {} (for {source})", self.wanted(claims))
    }
}

fn describe(request: &DeviceRequest) -> String {
    let number = request.count.map_or_else(|| "all devices".to_owned(), |count| words::count(count, "device"));
    let amount = |(name, milli): (&Text, &i64)| format!("{} {name}", quantity::display_milli(*milli));
    let with = if request.capacity.is_empty() { "" } else { " with " };
    format!("{number} of DeviceClass {}{with}{}", request.class, words::all(request.capacity.iter().map(amount)))
}

impl UnallocatedClaim {
    /// `2 devices of DeviceClass gpu and 1 device of DeviceClass nic`.
    pub fn wanted(&self) -> String {
        let either =
            |alternatives: &Vec<DeviceRequest>| alternatives.iter().map(describe).collect::<Vec<_>>().join(" or ");
        words::some(self.spec.requests.iter().map(either))
    }
}
