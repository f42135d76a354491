//! The search for devices: depth first over all of a pod's unallocated claims, and the first solution wins.

use std::collections::BTreeSet;

use super::claims::UnallocatedClaim;
use super::inventory::{NodeDevice, NodeDevices, consumed_counters};
use super::scheduler_bugs::SchedulerBug;
use super::shortfall::{Reason, Shortfall};
use crate::engine::model::{
    AllocatedDevice, Capacity, Counters, DeviceRequest, NodeSelection, Requirement, ResourceClaim, SelectorResult,
    Term, Text, qualified_name,
};

/// The API's limit on the devices of one claim.
const MAX_DEVICES: usize = 32;
/// On one node. The scheduler's own limit is 10 seconds.
const MAX_STEPS: usize = 20_000;

/// The devices that a pod's claims would get on one node.
pub struct Allocation<'a> {
    node: &'a NodeDevices<'a>,
    picks: Vec<Pick<'a>>,
    /// There would be no solution without it.
    relies_on: Option<SchedulerBug>,
}

struct Pick<'a> {
    claim: usize,
    request: &'a DeviceRequest,
    /// Its place among the node's devices.
    device: usize,
    share: Option<Counters>,
}

impl Allocation<'_> {
    /// The claim at this position, once allocated.
    pub fn claim(&self, position: usize, claim: ResourceClaim) -> ResourceClaim {
        let picks = || self.picks.iter().filter(|pick| pick.claim == position);
        let allocated = |pick: &Pick| AllocatedDevice {
            id: self.node.devices[pick.device].id(),
            admin_access: pick.request.admin_access,
            share: pick.share.clone(),
        };
        let mut term = Term::default();
        for device in picks().map(|pick| &self.node.devices[pick.device]) {
            if device.device.binds_to_node || matches!(device.nodes, NodeSelection::Name(_)) {
                term.match_fields = vec![Requirement::equals(&"metadata.name".into(), &self.node.node.name)];
            } else if let NodeSelection::Terms(terms) = device.nodes {
                term.match_expressions.extend(terms.iter().flat_map(|it| it.match_expressions.iter().cloned()));
                term.match_fields.extend(terms.iter().flat_map(|it| it.match_fields.iter().cloned()));
            }
        }
        let nodes = (!term.is_empty()).then(|| vec![term]);
        ResourceClaim { allocated: true, devices: picks().map(allocated).collect(), nodes, ..claim }
    }

    /// Whether the claim at this position gets any device.
    pub fn serves(&self, position: usize) -> bool {
        self.picks.iter().any(|pick| pick.claim == position)
    }

    /// Why a later scheduler may refuse it, as a noun phrase for what it relies on.
    pub fn version_caveat(&self) -> Option<String> {
        let pool =
            self.picks.iter().find_map(|pick| self.node.pools[self.node.devices[pick.device].pool].pool.defect());
        pool.map(|pool| format!("{pool}, which Kubernetes skips from 1.35 on"))
            .or_else(|| Some(self.relies_on?.to_string()))
    }
}

/// A pure function of the claims, and of the node's devices and who holds them.
pub fn allocate<'a>(claims: &'a [UnallocatedClaim], node: &'a NodeDevices<'a>) -> Result<Allocation<'a>, Shortfall> {
    let bugs = SchedulerBug::met_by(claims, node);
    let solution = solve(claims, node, &bugs)?;
    let decisive = bugs.iter().copied().find(|bug| {
        let others: Vec<SchedulerBug> = bugs.iter().copied().filter(|other| other != bug).collect();
        matches!(solve(claims, node, &others), Ok(Some(_))) != solution.is_some()
    });
    match (solution, decisive) {
        (Some(allocation), relies_on) => Ok(Allocation { relies_on, ..allocation }),
        (None, Some(bug)) => {
            Err(Shortfall { claim: claims.len() - 1, request: None, reason: Reason::SchedulerBug(bug) })
        }
        (None, None) => Err(Shortfall::diagnose(claims, node)),
    }
}

/// Whether the scheduler could meet an error on the node, whichever devices are taken.
pub fn may_meet_error(claims: &[UnallocatedClaim], node: &NodeDevices) -> bool {
    claims.iter().any(|claim| {
        claim.spec.requests.iter().flatten().any(|request| {
            let class = node.inventory.class_selectors(&request.class);
            let fails = |device: &NodeDevice| {
                let mismatch = device.first_mismatch(class).or_else(|| device.first_mismatch(&request.selectors));
                mismatch.is_some_and(|(_, result)| result == SelectorResult::Error)
            };
            let cannot_take_all = || {
                !claim.spec.constraints.is_empty()
                    || node.devices.len() > MAX_DEVICES
                    || node.pools.iter().any(|reached| reached.pool.defect().is_some())
            };
            request.count.is_none() && cannot_take_all() || node.devices.iter().any(fails)
        })
    })
}

/// `Ok(None)` when there is no solution, and `Err` when the search ends without an answer.
pub(super) fn solve<'a>(
    claims: &'a [UnallocatedClaim],
    node: &'a NodeDevices<'a>,
    bugs: &[SchedulerBug],
) -> Result<Option<Allocation<'a>>, Shortfall> {
    let mut requests = Vec::new();
    let is_needed =
        |claim: &UnallocatedClaim| claim.is_needed_on(node.node) || bugs.contains(&SchedulerBug::ExtendedResourceTwice);
    let mixes_alternatives = bugs.contains(&SchedulerBug::AllInFirstAvailable);
    for (position, claim) in claims.iter().enumerate().filter(|(_, claim)| is_needed(claim)) {
        let first = requests.len();
        for alternatives in &claim.spec.requests {
            let reuses_results = mixes_alternatives && alternatives.iter().take(2).all(|it| it.count.is_none());
            let options = alternatives.iter().enumerate().map(|(at, request)| {
                Choice::new(node, position, request, if at == 1 && reuses_results { &alternatives[0] } else { request })
            });
            requests.push(options.collect::<Result<Vec<_>, _>>()?);
        }
        let fewest = |choices: &Vec<Choice>| choices.iter().map(|choice| choice.count).min().unwrap_or(0);
        if requests[first..].iter().map(fewest).fold(0, usize::saturating_add) > MAX_DEVICES {
            let reason = Reason::Refused(format!("it asks for more than the limit of {MAX_DEVICES} devices"));
            return Err(Shortfall { claim: position, request: None, reason });
        }
    }
    if is_outnumbered(node, &requests) {
        return Ok(None);
    }
    if mixes_alternatives {
        requests.iter_mut().for_each(|choices| mix_with_first(choices));
    }
    let mut search = Search { claims, node, bugs, picks: Vec::new(), steps: 0 };
    Ok(search.fill(&requests)?.then_some(Allocation { node, picks: search.picks, relies_on: None }))
}

/// See [`SchedulerBug::AllInFirstAvailable`].
fn mix_with_first(choices: &mut [Choice]) {
    let Some((first, later)) = choices.split_first_mut() else { return };
    for choice in later.iter_mut().filter(|choice| choice.request.count.is_none()) {
        choice.count = choice.count.min(first.count).min(1);
        let candidates = first.candidates.iter().skip(usize::from(first.request.count.is_none())).copied().collect();
        choice.rest = Some(Choice { candidates, rest: None, ..*first }.into());
    }
}

/// One way to satisfy a request.
struct Choice<'a> {
    claim: usize,
    request: &'a DeviceRequest,
    count: usize,
    /// In the scheduler's order: the devices that its selectors do not rule out, each with the selector that fails on
    /// it, if one does. Only `All` keeps the devices that are taken.
    candidates: Vec<(usize, Option<&'a Text>)>,
    /// Supplies all devices after the first, in a scheduler that mixes up alternatives.
    rest: Option<Box<Self>>,
}

impl<'a> Choice<'a> {
    /// The class and the selectors are those of `selecting`.
    fn new(
        node: &'a NodeDevices<'a>,
        claim: usize,
        request: &'a DeviceRequest,
        selecting: &'a DeviceRequest,
    ) -> Result<Self, Shortfall> {
        let class = node.inventory.class_selectors(&selecting.class);
        let candidate = |(position, device): (usize, &NodeDevice)| {
            if request.count.is_some() && !request.admin_access && device.is_taken() {
                return None;
            }
            match device.first_mismatch(class).or_else(|| device.first_mismatch(&selecting.selectors)) {
                None => has_capacity(device, request, std::iter::empty()).then_some((position, None)),
                Some((_, SelectorResult::NoMatch)) => None,
                Some((selector, _)) => Some((position, Some(selector))),
            }
        };
        let candidates: Vec<_> = node.devices.iter().enumerate().filter_map(candidate).collect();
        let choice = Self { claim, request, count: request.count.unwrap_or(candidates.len()), candidates, rest: None };
        if request.count.is_none() {
            if let Some(pool) = node.pools.iter().find_map(|reached| reached.pool.defect()) {
                return Err(choice.shortfall(Reason::Refused(format!("it asks for all devices, and there is {pool}"))));
            }
            choice.candidates.iter().try_for_each(|candidate| choice.check_selector(node, candidate))?;
        }
        Ok(choice)
    }

    fn shortfall(&self, reason: Reason) -> Shortfall {
        Shortfall { claim: self.claim, request: Some(self.request.name.clone()), reason }
    }

    fn check_selector(&self, node: &NodeDevices, (device, failing): &(usize, Option<&Text>)) -> Result<(), Shortfall> {
        failing.map_or(Ok(()), |selector| Err(self.shortfall(Reason::of_selector(selector, &node.devices[*device]))))
    }
}

/// Whether some requests need more devices than they have between them, which the search would take long to find.
fn is_outnumbered(node: &NodeDevices, requests: &[Vec<Choice>]) -> bool {
    // The search decides whether a failing selector is reached.
    if requests.len() < 2 || requests.iter().flatten().flat_map(|it| &it.candidates).any(|(_, it)| it.is_some()) {
        return false;
    }
    let exclusive = |choices: &Vec<Choice>| {
        let devices: BTreeSet<usize> =
            choices.iter().flat_map(|it| &it.candidates).map(|(device, _)| *device).collect();
        let is_shared = choices.iter().any(|choice| choice.request.admin_access || choice.request.count.is_none())
            || devices.iter().any(|device| node.devices[*device].device.allows_multiple_allocations);
        (!is_shared).then(|| (choices.iter().map(|choice| choice.count).min().unwrap_or(0), devices))
    };
    let demands: Vec<(usize, BTreeSet<usize>)> = requests.iter().filter_map(exclusive).collect();
    let all: BTreeSet<usize> = demands.iter().flat_map(|(_, devices)| devices).copied().collect();
    demands.iter().map(|(_, devices)| devices).chain([&all]).any(|among| {
        let confined = demands.iter().filter(|(_, devices)| devices.is_subset(among));
        confined.map(|(count, _)| count).sum::<usize>() > among.len()
    })
}

struct Search<'a, 'b> {
    claims: &'a [UnallocatedClaim],
    node: &'a NodeDevices<'a>,
    bugs: &'b [SchedulerBug],
    picks: Vec<Pick<'a>>,
    steps: usize,
}

impl<'a> Search<'a, '_> {
    /// Satisfies these requests in turn, or leaves the picks as they were.
    fn fill(&mut self, requests: &[Vec<Choice<'a>>]) -> Result<bool, Shortfall> {
        let Some((choices, later)) = requests.split_first() else { return Ok(true) };
        for choice in choices {
            let picked = self.picks.iter().filter(|pick| pick.claim == choice.claim).count();
            let is_possible = choice.count > 0 && choice.count <= MAX_DEVICES.saturating_sub(picked);
            if is_possible && self.pick(choice, choice.count, &choice.candidates, later)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Picks `wanted` more devices from `candidates`, then goes on to the later requests.
    fn pick(
        &mut self,
        choice: &Choice<'a>,
        wanted: usize,
        candidates: &[(usize, Option<&'a Text>)],
        later: &[Vec<Choice<'a>>],
    ) -> Result<bool, Shortfall> {
        if wanted == 0 {
            return match &choice.rest {
                Some(rest) => self.pick(rest, rest.count - 1, &rest.candidates, later),
                None => self.fill(later),
            };
        }
        let takes_all = choice.request.count.is_none();
        for (at, candidate) in candidates.iter().enumerate().take(if takes_all { 1 } else { usize::MAX }) {
            self.steps += 1;
            if self.steps > MAX_STEPS {
                return Err(choice.shortfall(Reason::NotModelled("there are too many combinations to try".into())));
            }
            if !self.is_free(choice, candidate.0) {
                continue;
            }
            choice.check_selector(self.node, candidate)?;
            // Too few are left to succeed, but the scheduler would still meet a selector that fails on one of them.
            if candidates.len() - at < wanted && !takes_all || !self.can_take(choice, candidate.0) {
                continue;
            }
            let device = &self.node.devices[candidate.0];
            if !self.meets_constraints(choice, candidate.0) {
                if takes_all {
                    let why = format!("it asks for all devices, and {} breaks one of its constraints", device.id());
                    return Err(choice.shortfall(Reason::Refused(why)));
                }
                continue;
            }
            if self.bugs.contains(&SchedulerBug::CapacityOfOtherDevice)
                && self.node.find(device.slice, choice.count - wanted).is_some_and(|it| !self.has_capacity(choice, it))
            {
                continue;
            }
            let share = device.device.allows_multiple_allocations.then(|| share(device, choice.request)).flatten();
            self.picks.push(Pick { claim: choice.claim, request: choice.request, device: candidate.0, share });
            if self.pick(choice, wanted - 1, &candidates[at + 1..], later)? {
                return Ok(true);
            }
            self.picks.pop();
        }
        Ok(false)
    }

    fn is_free(&self, choice: &Choice, device: usize) -> bool {
        let mut whole = self.picks.iter().filter(|pick| pick.device == device && pick.share.is_none());
        match choice.request.admin_access {
            true => !whole.any(|pick| pick.claim == choice.claim),
            false => whole.next().is_none() && !self.node.devices[device].is_taken(),
        }
    }

    fn can_take(&self, choice: &Choice, position: usize) -> bool {
        self.node.untolerated_taint(&self.node.devices[position], choice.request).is_none()
            && self.has_capacity(choice, position)
            && has_counters(self.node, position, self.picks.iter().map(|pick| pick.device))
    }

    fn has_capacity(&self, choice: &Choice, position: usize) -> bool {
        let shares = self.picks.iter().filter(|pick| pick.device == position).filter_map(|pick| pick.share.as_ref());
        has_capacity(&self.node.devices[position], choice.request, shares)
    }

    fn meets_constraints(&self, choice: &Choice, position: usize) -> bool {
        let constraints = self.claims[choice.claim].spec.constraints.iter();
        constraints.filter(|constraint| constraint.covers(choice.request)).all(|constraint| {
            let value = |device: usize| self.node.devices[device].device.attribute(&constraint.attribute);
            let goes_with = |earlier: &Pick| match constraint.distinct {
                true if self.bugs.contains(&SchedulerBug::DistinctAttribute) => earlier.device != position,
                distinct => (value(earlier.device) == value(position)) != distinct,
            };
            let mut earlier =
                self.picks.iter().filter(|pick| pick.claim == choice.claim && constraint.covers(pick.request));
            value(position).is_some() && earlier.all(goes_with)
        })
    }
}

/// Whether the pool's shared counters cover a device beside those in use and those `picked`.
pub fn has_counters(node: &NodeDevices, position: usize, picked: impl Iterator<Item = usize>) -> bool {
    let device = &node.devices[position];
    if device.device.consumes_counters.is_empty() {
        return true;
    }
    let mut unpaid: BTreeSet<usize> = picked.chain([position]).collect();
    unpaid.retain(|other| node.devices[*other].pool == device.pool && node.devices[*other].uses.is_empty());
    consumed_counters(device.device).all(|(counter, _)| {
        let consumed = unpaid.iter().flat_map(|other| consumed_counters(node.devices[*other].device));
        let wanted = consumed.filter(|(other, _)| *other == counter).fold(0, |sum: i64, it| sum.saturating_add(it.1));
        node.pools[device.pool].free_counters.get(&counter).is_some_and(|free| wanted <= *free)
    })
}

/// Whether the request's share fits beside those of other claims and those `picked`.
pub(super) fn has_capacity<'s>(
    device: &'s NodeDevice,
    request: &DeviceRequest,
    picked: impl Iterator<Item = &'s Counters>,
) -> bool {
    if request.capacity.is_empty() && !device.device.allows_multiple_allocations {
        return true;
    }
    let Some(mut total) = share(device, request) else { return false };
    for (name, amount) in device.uses.iter().filter_map(|held| held.share()).chain(picked).flatten() {
        total.add(name, *amount);
    }
    device.device.capacity.iter().all(|(name, capacity)| total.get(name).is_none_or(|sum| *sum <= capacity.value))
}

/// What a request takes of each of a device's capacities. `None` if the device cannot grant that, however free it is.
pub(super) fn share(device: &NodeDevice, request: &DeviceRequest) -> Option<Counters> {
    let qualify = |(name, amount): (&Text, &i64)| (qualified_name(&device.slice.driver, name), *amount);
    let mut asked: Counters = request.capacity.iter().map(qualify).collect();
    let granted = |(name, capacity): &(Text, Capacity)| {
        Some((name.clone(), rounded(asked.remove(name), capacity).filter(|amount| *amount <= capacity.value)?))
    };
    device.device.capacity.iter().map(granted).collect::<Option<Counters>>().filter(|_| asked.is_empty())
}

/// Rounds an amount up to what the capacity's request policy allows.
fn rounded(asked: Option<i64>, capacity: &Capacity) -> Option<i64> {
    let Some(policy) = &capacity.policy else { return asked.or(Some(capacity.value)) };
    let Some(asked) = asked else { return policy.default.or(Some(capacity.value)) };
    let Some(min) = policy.min else {
        let valid = policy.valid_values.iter().copied().find(|valid| *valid >= asked);
        return if policy.valid_values.is_empty() { Some(asked) } else { valid };
    };
    let above = (asked - min).max(0).cast_unsigned().next_multiple_of(policy.step.unwrap_or(1).max(1).cast_unsigned());
    min.checked_add_unsigned(above).filter(|amount| policy.max.is_none_or(|max| *amount <= max))
}
