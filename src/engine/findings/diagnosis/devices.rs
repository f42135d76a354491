//! Why no node can satisfy a pod's ResourceClaims: the node that comes nearest, and the typo in a selector.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;

use super::near_miss::is_typo;
use super::queue::similar_name;
use crate::engine::findings::{Fix, Nodes, Row, RuleContext, Wording};
use crate::engine::model::{
    Attribute, Device, DeviceClass, DeviceNeed, DeviceRequest, Key, Needs, Node, ResourceClaim, ResourceClaimSpec,
    ResourceClaimTemplate, ResourceSlice, Text, quantity, words,
};
use crate::engine::placement::devices::{
    ClaimSource, DeviceSelector, NodeDevice, PodClaims, Reason, Shortfall, UnallocatedClaim, allocate, quote_selector,
    supplying_class,
};
use crate::engine::placement::filters::dynamic_resources::DeviceDemand;
use crate::engine::placement::{Check, NodeSet, Rule};

/// The nodes whose devices are described, and searched for a near miss.
const MAX_SAMPLED_NODES: usize = 16;

#[derive(Debug)]
pub struct DeviceShortage {
    demand: Arc<DeviceDemand>,
    /// Of the first of `nodes`.
    nearest: Arc<Shortfall>,
    /// The nodes that come equally near.
    nodes: Nodes,
    /// The values, drivers or holders on a sample of those nodes.
    present: BTreeSet<String>,
    /// The most devices that one of those nodes has for the request.
    most: usize,
    no_slices: bool,
    /// The ResourceClaimTemplate from which the failing claim was generated.
    template: Option<Text>,
    typo: Option<Typo>,
    unknown_domain: Option<UnknownDomain>,
    /// Nodes whose devices would do, and why the first of them is not eligible.
    elsewhere: Option<(Nodes, String)>,
    /// No eligible node has a device of the class, and those `elsewhere` have only ones that are taken or do not match.
    is_only_class_elsewhere: bool,
}

/// A word in a selector, and a like one with which the selector matches a device.
#[derive(Debug)]
struct Typo {
    written: String,
    meant: String,
    selector: Text,
    corrected: Text,
}

/// A domain that a selector looks up, and in which no device of the cluster has an attribute or a capacity.
#[derive(Debug)]
struct UnknownDomain {
    written: String,
    /// The domains of the devices on a sample of the nearest nodes.
    present: BTreeSet<String>,
}

impl UnknownDomain {
    fn find(cx: &RuleContext, reason: &Reason, among: &NodeSet) -> Option<Self> {
        let (Reason::NoMatch { selector: Some(selector), .. } | Reason::SelectorError { selector, .. }) = reason else {
            return None;
        };
        let is_unknown = |domain: &&String| {
            let mut devices = cx.cluster().all::<ResourceSlice>(None).flat_map(|(_, slice)| &slice.devices);
            !devices.any(|device| domains_of(device).any(|known| known == domain.as_str()))
        };
        let written = DeviceSelector::compiled(selector).domains.iter().find(is_unknown)?.clone();
        let (inventory, usage) = (cx.state().device_inventory(), cx.state().device_usage());
        let mut present = BTreeSet::new();
        for node in cx.nodes().members(among).take(MAX_SAMPLED_NODES) {
            let reached = inventory.on_node(node, &usage);
            present.extend(reached.devices.iter().flat_map(|it| domains_of(it.device)).map(str::to_owned));
        }
        Some(Self { written, present })
    }

    fn clause(&self) -> String {
        let lead = format!("; the selector names the domain {:?}, which no device has", self.written);
        match words::some(self.present.iter().map(|domain| format!("{domain:?}"))) {
            none if none.is_empty() => lead,
            present => format!("{lead}: the devices there have {present}"),
        }
    }
}

/// The names of its attributes and capacities, each as `domain/name`.
fn names_of(device: &Device) -> impl Iterator<Item = &Text> {
    device.attributes.iter().map(|(name, _)| name).chain(device.capacity.iter().map(|(name, _)| name))
}

fn domains_of(device: &Device) -> impl Iterator<Item = &str> {
    names_of(device).filter_map(|name| Some(name.split_once('/')?.0))
}

/// Those of `among` that have the devices which a pod with these checks asks for, free or not.
pub fn with_devices(cx: &RuleContext, checks: &[Check], among: &NodeSet) -> NodeSet {
    let has = |check: &Check, slot: usize, node: &Node| match &check.rule {
        Rule::Devices(demand) => !demand.shortfall(slot).is_some_and(|it| it.reason.is_unpublished()),
        Rule::Resource { name, requested, .. } if quantity::is_extended(name) => {
            node.allocatable.get(name).is_some_and(|amount| amount >= requested)
                || supplying_class(cx.cluster(), name).is_some()
        }
        _ => true,
    };
    let equipped = cx.nodes().slotted(among).filter(|(slot, node)| checks.iter().all(|check| has(check, *slot, node)));
    cx.nodes().set(equipped.map(|(slot, _)| slot))
}

impl DeviceShortage {
    /// `failing` are the eligible nodes that the claims rule out, and `checks` are all of the pod's.
    pub fn of(cx: &RuleContext, demand: &Arc<DeviceDemand>, failing: &NodeSet, checks: &[Check]) -> Option<Self> {
        let index = cx.nodes();
        let all = || index.slotted(failing).filter_map(|(slot, _)| Some((slot, demand.shortfall(slot)?)));
        let (_, nearest) = demand.fatal().or_else(|| all().min_by_key(|(_, it)| Reverse(it.reason.nearness())))?;
        let is_alike = |other: &Shortfall| {
            (other.claim, &other.request, other.reason.nearness())
                == (nearest.claim, &nearest.request, nearest.reason.nearness())
        };
        let (mut slots, mut present, mut most) = (Vec::new(), BTreeSet::new(), 0);
        for (slot, shortfall) in all().filter(|(_, shortfall)| is_alike(shortfall)) {
            slots.push(slot);
            if let Reason::TooFew { matching: count } | Reason::Taken { free: count, .. } = shortfall.reason {
                most = most.max(count);
            }
            match &shortfall.reason {
                _ if slots.len() > MAX_SAMPLED_NODES => {}
                Reason::NoMatch { present: values, .. } => present.extend(values.iter().cloned()),
                Reason::NoneOfClass { drivers } => present.extend(drivers.iter().map(Text::to_string)),
                reason => present.extend(reason.holders().map(Key::to_string)),
            }
        }
        let lacks_class = |it: &Arc<Shortfall>| matches!(it.reason, Reason::NoDevices | Reason::NoneOfClass { .. });
        let is_only_class_elsewhere = demand.satisfied_on().is_empty() && lacks_class(nearest);
        let with_class =
            index.iter().map(|(slot, _)| slot).filter(|it| demand.shortfall(*it).is_some_and(|it| !lacks_class(it)));
        let suitable = &if is_only_class_elsewhere { index.set(with_class) } else { demand.satisfied_on().clone() };
        let nodes = index.set(slots);
        let obstacle = |(slot, node): (usize, &Arc<Node>)| {
            let check = checks.iter().find(|check| check.lasting && !check.passing.contains(slot))?;
            Some((Nodes::of(index, &suitable.clone().minus(&check.passing)), check.rule.refusal(node, slot)))
        };
        let unknown_domain = UnknownDomain::find(cx, &nearest.reason, &nodes);
        Some(Self {
            typo: find_typo(cx, &demand.claims, nearest, &nodes, unknown_domain.as_ref()),
            unknown_domain,
            elsewhere: index.slotted(suitable).find_map(obstacle).filter(|_| demand.fatal().is_none()),
            template: template_of(cx, &demand.claims[nearest.claim]),
            no_slices: cx.state().device_inventory().is_empty(),
            nodes: Nodes::of(index, &nodes),
            demand: demand.clone(),
            nearest: nearest.clone(),
            is_only_class_elsewhere,
            present,
            most,
        })
    }

    fn claim(&self) -> &UnallocatedClaim {
        &self.demand.claims[self.nearest.claim]
    }

    /// Whether more nodes with such devices would let the pod run.
    pub fn is_lack_of_devices(&self) -> bool {
        self.typo.is_none() && !self.nearest.reason.stops_every_node()
    }

    /// Whether no node of the cluster, eligible or not, publishes enough such devices, free or not.
    pub fn is_unpublished(&self, cx: &RuleContext) -> bool {
        cx.nodes().iter().all(|(slot, _)| self.demand.shortfall(slot).is_some_and(|it| it.reason.is_unpublished()))
    }

    pub fn is_modelled(&self) -> bool {
        !matches!(self.nearest.reason, Reason::NotModelled(_))
    }

    /// Whether it may be only other pods that stand in the way.
    pub fn is_for_now(&self) -> bool {
        self.nearest.reason.holders().next().is_some()
    }

    /// Shared by the findings that one change would fix.
    pub fn cause(&self, subject: &Key) -> String {
        let Some(request) = self.nearest.request(&self.demand.claims) else { return format!("devices {subject}") };
        let (class, selectors) = (&request.class, words::one_line(&words::all(&request.selectors), 200));
        match self.nearest.reason {
            _ if self.elsewhere.is_some() && !self.is_for_now() => format!("devices {subject}"),
            Reason::NoDevices | Reason::NoneOfClass { .. } | Reason::UnusablePool(_) => {
                format!("devices missing {class}")
            }
            Reason::NoMatch { .. } | Reason::SelectorError { .. } => format!("devices selector {class} {selectors}"),
            Reason::Taken { .. } => format!("devices taken {class} {selectors}"),
            _ => format!("devices {subject}"),
        }
    }

    /// `ruled_out` is a noun phrase for the nodes that fail.
    pub fn say(&self, wording: &Wording, ruled_out: &str) -> String {
        let source = match (&self.claim().source, &self.template) {
            (ClaimSource::Claim(name), Some(template)) => {
                format!("ResourceClaim {} (from ResourceClaimTemplate {template})", wording.volatile(name))
            }
            (source, _) => source.to_string(),
        };
        let (wanted, present) = (self.nearest.wanted(&self.demand.claims), words::some(&self.present));
        // The sentences that name these nodes are negative.
        let ruled_out = match ruled_out.split_once(' ') {
            Some(("all", nodes)) => format!("any of the {nodes}"),
            Some(("both", nodes)) => format!("either of the {nodes}"),
            _ => ruled_out.to_owned(),
        };
        let on = wording.volatile(wording.counted(&self.nodes));
        let held = match self.nodes.len() {
            _ if present.is_empty() || !wording.names_nodes() => String::new(),
            ..=MAX_SAMPLED_NODES => wording.volatile(format!("; devices there are held by {present}")),
            _ => wording.volatile(format!(
                "; devices there are held by {} and others",
                words::all(self.present.iter().take(3))
            )),
        };
        let but = match &self.nearest.reason {
            Reason::NoDevices if self.no_slices => "no driver has published a device in any ResourceSlice".to_owned(),
            Reason::NoDevices => format!("no ResourceSlice lists a device on {ruled_out}"),
            Reason::NoneOfClass { .. } => {
                format!("no device on {ruled_out} is of that class: the ResourceSlices there are from driver {present}")
            }
            Reason::NoMatch { .. } if present.is_empty() => format!("none of the class's devices on {on} matches"),
            Reason::NoMatch { .. } => format!("none matches: the class's devices on {on} have {present}"),
            Reason::UnusablePool(pool) => format!("the scheduler skips {}", wording.quote(pool)),
            Reason::TooFew { .. } => {
                format!("one node must have them all: there are at most {} on each of {on}", self.most)
            }
            Reason::Tainted(taint) => {
                format!("devices on {on} have the taint {taint}, which the request does not tolerate")
            }
            Reason::Constraint(constraint) => format!("the free devices on {on} do not satisfy its {constraint}"),
            Reason::NotTogether { .. } => {
                format!("too few are free on {on} for all of the pod's requests together{held}")
            }
            Reason::Taken { .. } if wording.volatile_count(self.most + 1) == 1 => {
                format!("all matching devices on {on} are taken{held}")
            }
            Reason::Taken { .. } => format!("too many are taken: each of {on} has at most {} free{held}", self.most),
            Reason::SchedulerBug(bug) => format!("the devices on {on} would do, but for {bug}"),
            Reason::NotModelled(why) => format!("whether any matches is not modelled ({why})"),
            Reason::Refused(why) => {
                format!("the scheduler fails the pod on every node, because {}", wording.quote(why))
            }
            Reason::SelectorError { selector, device, message } => format!(
                "the selector {} fails on device {} ({message}), which stops the pod on every node",
                quote_selector(selector),
                wording.quote(&device.to_string())
            ),
        };
        let typo = self
            .typo
            .iter()
            .filter(|typo| self.unknown_domain.as_ref().is_none_or(|domain| domain.written != typo.written))
            .map(|it| format!("; the selector says {:?} where the devices say {:?}", it.written, it.meant))
            .chain(self.unknown_domain.iter().map(UnknownDomain::clause));
        let elsewhere = self.elsewhere.iter().filter(|_| wording.names_nodes()).map(|(nodes, why)| {
            let (have, each) = (words::agree(nodes.len(), "has", "have"), words::agree(nodes.len(), "it", "the first"));
            let devices = if self.is_only_class_elsewhere { "devices of that class" } else { "such devices free" };
            wording
                .volatile(format!("; {} {have} {devices}, but {each} is not eligible ({why})", wording.counted(nodes)))
        });
        format!("{source} needs {wanted}, and {but}{}", typo.chain(elsewhere).collect::<String>())
    }

    /// What a person can change, where no fix was seen to work.
    pub fn next_step(&self) -> Option<&'static str> {
        Some(match self.nearest.reason {
            _ if self.typo.is_some() => "correct the selector. The pod also needs a matching device to be free.",
            _ if self.unknown_domain.is_some() => {
                "correct the domain in the selector, or add a node with such devices."
            }
            _ if self.elsewhere.is_some() && !self.is_for_now() => {
                "let the pod select and tolerate the nodes that have the devices."
            }
            Reason::NoDevices | Reason::NoneOfClass { .. } | Reason::UnusablePool(_) => {
                "check that the DRA driver runs on the nodes that have the devices, and what `kubectl get resourceslices` lists."
            }
            Reason::NoMatch { .. } => "change the request to what the devices have, or add a node with such devices.",
            Reason::TooFew { .. } | Reason::Constraint(_) => {
                "ask for less in one pod, or add a node whose devices satisfy it."
            }
            Reason::Tainted(_) => "repair the devices and remove the taint, or add a toleration to the request.",
            Reason::Taken { .. } | Reason::NotTogether { .. } => {
                "wait for the pods that hold the devices to finish, scale them down, or add a node with such devices."
            }
            Reason::SelectorError { .. } => {
                "correct the selector, and guard each attribute that a device may lack with has(...)."
            }
            Reason::SchedulerBug(_) => "upgrade the control plane, or change the request so that it avoids the bug.",
            Reason::NotModelled(_) | Reason::Refused(_) => return None,
        })
    }

    pub fn rows(&self, wording: &Wording) -> Vec<Row> {
        let name = match self.nearest.reason {
            Reason::NoDevices | Reason::SchedulerBug(_) => return Vec::new(),
            Reason::NoneOfClass { .. } => "Drivers there",
            Reason::NoMatch { .. } => "Devices there have",
            _ => "Devices there are held by",
        };
        vec![("Nodes with devices", wording.counted(&self.nodes)), (name, words::some(&self.present))]
    }

    /// Corrects the typo, if the pod's claims would then be allocated on one of the nearest nodes.
    pub fn fix(&self, cx: &RuleContext) -> Option<Fix> {
        let (typo, state) = (self.typo.as_ref()?, cx.state());
        let class = &self.nearest.request(&self.demand.claims)?.class;
        let (mut inventory, usage) = (state.device_inventory(), state.device_usage());
        let correct = |selector: &mut Text| {
            if *selector == typo.selector {
                selector.clone_from(&typo.corrected);
            }
        };
        let mut claims = self.demand.claims.clone();
        let (place, then) = if inventory.class_selectors(class).contains(&typo.selector) {
            let mut corrected = DeviceClass::clone(cx.cluster().find::<DeviceClass>("", class)?);
            corrected.selectors.iter_mut().for_each(correct);
            Arc::make_mut(&mut inventory).set_class(class, corrected);
            (format!("DeviceClass {class}"), "")
        } else {
            let mut spec = ResourceClaimSpec::clone(&self.claim().spec);
            spec.requests.iter_mut().flatten().flat_map(|request| &mut request.selectors).for_each(correct);
            claims[self.nearest.claim].spec = spec.into();
            let is_generated = |name: &Text| {
                cx.cluster().find::<ResourceClaim>(&cx.subject.key.namespace, name).is_some_and(|it| it.pod.is_some())
            };
            match (&self.claim().source, &self.template) {
                (_, Some(template)) | (ClaimSource::Template(template), _) => (
                    format!("ResourceClaimTemplate {template}"),
                    " Its spec is immutable, so recreate the template, and then any Pending pod that uses it.",
                ),
                (ClaimSource::Claim(name), None) if is_generated(name) => (
                    format!("the template from which ResourceClaim {name} was generated"),
                    " If it has been corrected since, delete the Pending pod, whose replacement gets a new claim.",
                ),
                (source, _) => (source.to_string(), " Its spec is immutable, so recreate the ResourceClaim."),
            }
        };
        let mut nodes = cx.nodes().members(&self.nodes.set);
        nodes.find(|node| allocate(&claims, &inventory.on_node(node, &usage)).is_ok())?;
        Some(Fix {
            summary: format!("In the selector of {place}, change {:?} to {:?}.{then}", typo.written, typo.meant),
            yaml: serde_saphyr::to_string(&serde_json::json!({"cel": {"expression": typo.corrected}})).ok(),
            ..Fix::default()
        })
    }
}

/// What a person can change when a claim keeps the pod off all of `open` before any device is looked for.
pub fn next_step_for_resource_claims(cx: &RuleContext, needs: &Needs, open: &NodeSet) -> Option<String> {
    let claims = PodClaims::of(cx.cluster(), &cx.subject.key.namespace, needs);
    if let Some(missing) = &claims.missing {
        let create = format!("create {} {}", missing.kind, missing.name);
        return Some(match similar_name(cx, missing) {
            Some(alike) => format!("if {alike} was meant, correct the name. Otherwise {create}."),
            None => format!("{create}."),
        });
    }
    let is_out_of_reach =
        |claim: &ResourceClaim| claim.nodes.as_ref().is_some_and(|it| !cx.nodes().matching_terms(it).intersects(open));
    let (name, claim) = claims.allocated.iter().find(|(_, claim)| is_out_of_reach(claim))?;
    let users = match words::some(&claim.reserved_for) {
        none if none.is_empty() => none,
        users => format!(" It stays allocated while it is reserved for {users}."),
    };
    Some(format!(
        "make the node with the devices of ResourceClaim {name} eligible, or give the pod a claim of its own.{users}"
    ))
}

/// A generated claim does not name its template, but has the same spec. The workload's own templates come first.
fn template_of(cx: &RuleContext, claim: &UnallocatedClaim) -> Option<Text> {
    let (cluster, namespace) = (cx.cluster(), &cx.subject.key.namespace);
    let own = || cx.subject.specs.iter().flat_map(|spec| &spec.template).flat_map(|it| &it.needs.devices);
    let is_generated = cluster.find::<ResourceClaim>(namespace, claim.source.claim()?)?.pod.is_some();
    let alike =
        cluster.all::<ResourceClaimTemplate>(Some(namespace)).filter(|(_, it)| is_generated && it.spec == claim.spec);
    alike
        .map(|(key, _)| key.name.clone())
        .min_by_key(|name| !own().any(|need| *need == DeviceNeed::Template(name.clone())))
}

fn find_typo(
    cx: &RuleContext,
    claims: &[UnallocatedClaim],
    nearest: &Shortfall,
    among: &NodeSet,
    domain: Option<&UnknownDomain>,
) -> Option<Typo> {
    let (inventory, usage) = (cx.state().device_inventory(), cx.state().device_usage());
    let is_nearest = |request: &DeviceRequest| Some(&request.name) == nearest.request.as_ref();
    let alternatives = claims[nearest.claim].spec.requests.iter().filter(|all| all.iter().any(is_nearest)).flatten();
    let selectors: Vec<&Text> = match &nearest.reason {
        Reason::NoMatch { selector: Some(selector), .. } => [selector]
            .into_iter()
            .chain(alternatives.filter(|it| !is_nearest(it)).flat_map(|it| &it.selectors))
            .collect(),
        Reason::SelectorError { selector, .. } => vec![selector],
        Reason::NoneOfClass { .. } => inventory.class_selectors(&nearest.request(claims)?.class).iter().collect(),
        _ => return None,
    };
    let search = |selector: &Text| {
        let (compiled, mut unlike) = (DeviceSelector::compiled(selector), BTreeSet::new());
        cx.nodes().members(among).take(MAX_SAMPLED_NODES).find_map(|node| {
            let reached = inventory.on_node(node, &usage);
            reached.devices.iter().find_map(|device| {
                device.first_mismatch(std::slice::from_ref(selector))?;
                let in_domain = |it: &UnknownDomain| {
                    it.present.iter().find_map(|meant| Typo::tried(selector, &it.written, meant, device))
                };
                domain.and_then(in_domain).or_else(|| slip_on(selector, &compiled, device, &mut unlike))
            })
        })
    };
    selectors.into_iter().find_map(search)
}

fn word_like<'a>(selector: &'a DeviceSelector, meant: &str) -> Option<&'a String> {
    selector.words.iter().find(|written| written.eq_ignore_ascii_case(meant) || is_typo(written, meant))
}

/// Whether a node's devices have a value that the selector which rules them out seems to misspell.
pub fn is_near_device(reason: &Reason) -> bool {
    let Reason::NoMatch { selector: Some(selector), present } = reason else { return false };
    let compiled = DeviceSelector::compiled(selector);
    let mut values = present.iter().filter_map(|pair| pair.split_once("=\"")?.1.strip_suffix('"'));
    values.any(|value| !compiled.words.contains(value) && word_like(&compiled, value).is_some())
}

/// `unlike` remembers the devices' words that are like none of the selector's.
fn slip_on(
    selector: &Text,
    compiled: &DeviceSelector,
    device: &NodeDevice,
    unlike: &mut BTreeSet<String>,
) -> Option<Typo> {
    let (attributes, names) = (&device.device.attributes, names_of(device.device));
    let values = attributes.iter().filter_map(|(name, value)| match value {
        Attribute::String(text) if compiled.reads(name) => Some(text.as_str()),
        _ => None,
    });
    let present = values.chain([device.slice.driver.as_str()]).chain(names.flat_map(|name| name.split('/')));
    present.filter(|meant| !compiled.words.contains(*meant)).find_map(|meant| {
        if unlike.contains(meant) {
            return None;
        }
        let Some(written) = word_like(compiled, meant) else {
            unlike.insert(meant.to_owned());
            return None;
        };
        Typo::tried(selector, written, meant, device)
    })
}

impl Typo {
    /// `None` unless the selector matches the device once `written` is replaced.
    fn tried(selector: &Text, written: &str, meant: &str, device: &NodeDevice) -> Option<Self> {
        // A domain is always quoted, and may end with the word that it replaces.
        let forms = ["\"_\"", "'_'"].into_iter().chain((!meant.contains('.')).then_some("._"));
        let replace = |text: String, form: &str| text.replace(&form.replace('_', written), &form.replace('_', meant));
        let corrected = Text::from(forms.fold(selector.to_string(), replace));
        let matches = device.first_mismatch(std::slice::from_ref(&corrected)).is_none();
        matches.then(|| Self {
            written: written.to_owned(),
            meant: meant.to_owned(),
            selector: selector.clone(),
            corrected,
        })
    }
}
