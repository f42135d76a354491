//! Whether Kueue can ever admit a workload, and whether its pods could then run. Kueue compares a workload only with
//! its ResourceFlavors; this also compares the flavors with the nodes. Fair sharing and preemption are not modelled.

use std::sync::Arc;

use super::mismatch::{Mismatch, diagnose};
use super::near_miss::is_typo;
use super::taints::{Blocked, are_extended_resources_tolerated};
use crate::engine::findings::{RuleContext, Wording};
use crate::engine::model::{
    ClusterQueue, Constraints, FlavorQuota, Key, Kind, Labels, LocalQueue, Node, Pod, PodSet, QueueCondition,
    QueuedWorkload, Requirement, ResourceFlavor, ResourceGroup, Resources, Selector, Taint, Text, quantity, words,
};
use crate::engine::placement::filters::node_resources::is_from_devices;
use crate::engine::placement::{Added, NodeSet, Profile, ScaleUpBlocker, admit, extended_resource_tolerations, growth};

/// What keeps a workload from ever running, until someone changes something.
#[derive(Debug)]
pub enum Barrier {
    NoQueueNamed,
    Missing {
        object: Key,
        alike: Option<Text>,
    },
    Inactive(QueueCondition),
    /// The ClusterQueue's `namespaceSelector`, if it has one.
    Namespace(Option<Selector>),
    NotCovered(Text),
    /// Every flavor of one resource group is unfit.
    Flavors {
        pod_set: usize,
        unfit: Vec<(Text, Unfit)>,
    },
}

/// Why a flavor is of no use to a pod set.
#[derive(Debug)]
pub enum Unfit {
    /// One of its `nodeTaints`.
    DeclaredTaint(Taint),
    /// Its `nodeLabels`, which the pod's selector or affinity contradicts.
    Labels(Labels),
    OverQuota {
        resource: Text,
        requested: i64,
        most: Option<i64>,
    },
    NoNode(Mismatch),
    UndeclaredTaints(Blocked),
    TooLarge {
        resource: Text,
        requested: i64,
        largest: i64,
    },
}

impl Unfit {
    /// Otherwise Kueue would assign the flavor, and the pods would be Pending.
    pub fn is_seen_by_kueue(&self) -> bool {
        matches!(self, Self::DeclaredTaint(_) | Self::Labels(_) | Self::OverQuota { .. })
    }

    /// A clause that starts with the flavor.
    pub fn say(&self, wording: &Wording, flavor: &str) -> String {
        let amount = |resource: &Text, amount: &i64| format!("{} {resource}", quantity::display(resource, *amount));
        let fault = match self {
            Self::DeclaredTaint(taint) => format!("has the taint {taint}, which the pods do not tolerate"),
            Self::Labels(labels) => {
                format!(
                    "is for nodes with {}, which the pods' node selector or affinity rules out",
                    Requirement::describe_all(labels)
                )
            }
            Self::OverQuota { resource, requested, most } => {
                let most =
                    most.map_or("less".to_owned(), |most| format!("at most {}", quantity::display(resource, most)));
                format!("cannot give the {} that it requests, as the quota allows {most}", amount(resource, requested))
            }
            Self::NoNode(mismatch) => {
                let sentence = mismatch.say(wording, false);
                let (first, rest) = sentence.split_at_checked(1).unwrap_or_default();
                format!("matches no node that the pods can use: {}{rest}", first.to_lowercase())
            }
            Self::UndeclaredTaints(blocked) => format!(
                "does not declare the taint {} on its {}, which the pods do not tolerate",
                words::all(blocked.lasting()),
                wording.counted(&blocked.nodes)
            ),
            Self::TooLarge { resource, requested, largest } if largest < requested => format!(
                "has no node large enough: one pod requests {}, and the most that a node has is {} after its DaemonSet pods",
                amount(resource, requested),
                quantity::display(resource, *largest)
            ),
            Self::TooLarge { resource, requested, .. } => {
                format!("has no node with {} together with one pod's other requests", amount(resource, requested))
            }
        };
        format!("ResourceFlavor {flavor} {fault}")
    }
}

/// A workload's way through its queues.
#[derive(Debug, Default)]
pub struct Admission {
    pub cluster_queue: Option<Text>,
    /// The queue that is stopped, and its `stopPolicy`.
    pub stopped: Option<(Key, Text)>,
    pub barrier: Option<Barrier>,
    /// A flavor that Kueue tries before one that works, although the pods could not run on its nodes.
    pub unusable_first: Option<(Text, Unfit)>,
}

impl Admission {
    pub fn of(cx: &RuleContext, workload: &QueuedWorkload) -> Self {
        let (cluster, namespace) = (cx.cluster(), &cx.subject.key.namespace);
        if workload.queue.is_empty() {
            return Self { barrier: Some(Barrier::NoQueueNamed), ..Self::default() };
        }
        let local_key = Key::of(Kind::LocalQueue, namespace, &workload.queue);
        let Some(local) = cluster.find::<LocalQueue>(namespace, &workload.queue) else {
            return Self { barrier: missing(cx, local_key), ..Self::default() };
        };
        let mut admission = Self { cluster_queue: Some(local.cluster_queue.clone()), ..Self::default() };
        let queue_key = Key::of(Kind::ClusterQueue, "", &local.cluster_queue);
        let Some(queue) = cluster.find::<ClusterQueue>("", &local.cluster_queue) else {
            return Self { barrier: missing(cx, queue_key), ..admission };
        };
        let stopped = [(local_key, &local.stop_policy), (queue_key, &queue.stop_policy)];
        admission.stopped = stopped.into_iter().find_map(|(key, policy)| Some((key, policy.clone()?)));
        admission.barrier = of_queue(cx, queue).or_else(|| {
            (0..workload.pod_sets.len())
                .find_map(|at| of_pod_set(cx, workload, at, queue, &mut admission.unusable_first))
        });
        admission
    }
}

fn missing(cx: &RuleContext, object: Key) -> Option<Barrier> {
    cx.cluster().lacks(&object).then(|| Barrier::Missing { alike: similar_name(cx, &object), object })
}

/// The name of an object of the same kind and namespace that this one's may be a typo for.
pub fn similar_name(cx: &RuleContext, missing: &Key) -> Option<Text> {
    let others =
        cx.cluster().of_kind(&missing.kind).map(|(key, _)| key).filter(|key| key.namespace == missing.namespace);
    others.map(|key| key.name.clone()).find(|name| is_typo(name, &missing.name))
}

fn of_queue(cx: &RuleContext, queue: &ClusterQueue) -> Option<Barrier> {
    let mut quotas = queue.resource_groups.iter().flat_map(|group| &group.flavors);
    let inactive = queue.inactive.clone().filter(|condition| condition.reason != "Stopped");
    let namespace = cx.cluster().namespace(&cx.subject.key.namespace);
    let is_selected = (queue.namespace_selector.as_ref())
        .is_some_and(|selector| namespace.is_none_or(|namespace| selector.matches(&namespace.labels)));
    (quotas.find_map(|quota| missing(cx, Key::of(Kind::ResourceFlavor, "", &quota.flavor))))
        .or_else(|| inactive.map(Barrier::Inactive))
        .or_else(|| (!is_selected).then(|| Barrier::Namespace(queue.namespace_selector.clone())))
}

fn of_pod_set(
    cx: &RuleContext,
    workload: &QueuedWorkload,
    position: usize,
    queue: &ClusterQueue,
    unusable_first: &mut Option<(Text, Unfit)>,
) -> Option<Barrier> {
    let pod_set = Some(&workload.pod_sets[position]).filter(|pod_set| pod_set.min_count > 0)?;
    let requests = requests(cx, pod_set);
    // Kueue's configuration can exclude or rename a resource, so its own message has the last word.
    let is_counted = |name: &Text| match workload.pending_message() {
        "" => name == "cpu" || name == "memory" || quantity::is_extended(name),
        said => said.contains(&format!("resource {name} unavailable")),
    };
    let is_covered = |name: &Text| queue.resource_groups.iter().any(|group| group.covered.contains(name));
    if let Some(name) = requests.keys().find(|name| !is_covered(name) && is_counted(name)) {
        return Some(Barrier::NotCovered(name.clone()));
    }
    let is_used =
        |group: &&ResourceGroup| group.covered.iter().any(|name| name == "pods" || requests.contains_key(name));
    let used: Vec<&ResourceGroup> = queue.resource_groups.iter().filter(is_used).collect();
    used.iter().find_map(|group| {
        let mut unfit: Vec<(Text, Unfit)> = Vec::new();
        for quota in &group.flavors {
            let flavor = cx.cluster().find::<ResourceFlavor>("", &quota.flavor)?;
            let for_kueue =
                against_flavor(pod_set, flavor).or_else(|| over_quota(cx, workload, position, queue, quota));
            // An admission check may provision nodes, or send the workload to another cluster.
            let on_nodes = || {
                let others =
                    used.iter().filter(|other| !std::ptr::eq(**other, *group)).flat_map(|other| &other.flavors);
                let others = others.filter_map(|other| cx.cluster().find::<ResourceFlavor>("", &other.flavor));
                (!queue.has_admission_checks).then(|| against_nodes(cx, pod_set, flavor, others))?
            };
            let Some(why) = for_kueue.or_else(on_nodes) else {
                *unusable_first = unusable_first.take().or(unfit.into_iter().find(|(_, why)| !why.is_seen_by_kueue()));
                return None;
            };
            unfit.push((quota.flavor.clone(), why));
        }
        (!unfit.is_empty()).then_some(Barrier::Flavors { pod_set: position, unfit })
    })
}

fn requests(cx: &RuleContext, pod_set: &PodSet) -> Resources {
    let mut requests = cx.next_needs(&pod_set.template).requests;
    requests.retain(|_, amount| *amount > 0);
    requests
}

/// Kueue's own test. It ignores whatever the pod asks of labels that the flavor does not have.
pub fn against_flavor(pod_set: &PodSet, flavor: &ResourceFlavor) -> Option<Unfit> {
    let Constraints { node_selector, affinity, tolerations, .. } = &*pod_set.template.constraints;
    let is_untolerated =
        |taint: &&Taint| taint.blocks() && !taint.is_tolerated_by(tolerations.iter().chain(&flavor.tolerations));
    if let Some(taint) = flavor.node_taints.iter().find(is_untolerated) {
        return Some(Unfit::DeclaredTaint(taint.clone()));
    }
    let accepts =
        |wanted: &Requirement| !flavor.node_labels.contains_key(&wanted.key) || wanted.matches(&flavor.node_labels);
    let is_selected = Requirement::each_of(node_selector).all(|wanted| accepts(&wanted))
        && affinity.as_ref().is_none_or(|terms| terms.iter().any(|term| term.match_expressions.iter().all(accepts)));
    (!is_selected).then(|| Unfit::Labels(flavor.node_labels.clone()))
}

/// Whether the pod set needs more than the flavor could give with nothing else admitted.
fn over_quota(
    cx: &RuleContext,
    workload: &QueuedWorkload,
    position: usize,
    queue: &ClusterQueue,
    quota: &FlavorQuota,
) -> Option<Unfit> {
    quota.nominal.iter().find_map(|(resource, nominal)| {
        let total = |pod_set: &PodSet| {
            let each = if resource == "pods" { 1 } else { requests(cx, pod_set).get(resource).copied().unwrap_or(0) };
            each.saturating_mul(pod_set.min_count.into())
        };
        // With one flavor for the resource, every pod set draws on it.
        let is_only = queue.resource_groups.iter().any(|it| it.covered.contains(resource) && it.flavors.len() == 1);
        let drawing = if is_only { &workload.pod_sets[..] } else { &workload.pod_sets[position..=position] };
        let requested = drawing.iter().map(total).fold(0, i64::saturating_add);
        let most = match queue.cohort {
            Some(_) => quota.borrowing_limits.get(resource).map(|limit| nominal.saturating_add(*limit)),
            None => Some(*nominal),
        };
        let most = most.filter(|most| requested > *most);
        // Only Kueue knows what a cohort can lend.
        let is_over_for_kueue = || {
            let about = format!("quota for {resource} in flavor {},", quota.flavor);
            let mut reasons = workload.pending_message().split("insufficient ");
            reasons.any(|reason| reason.starts_with(&about) && reason.contains("> maximum capacity"))
        };
        let is_over = most.is_some() || requested > *nominal && is_over_for_kueue();
        is_over.then(|| Unfit::OverQuota { resource: resource.clone(), requested, most })
    })
}

/// `others` are the flavors that it may get for its other resources, whose tolerations count too.
pub fn against_nodes<'a>(
    cx: &RuleContext,
    pod_set: &PodSet,
    flavor: &ResourceFlavor,
    others: impl Iterator<Item = &'a Arc<ResourceFlavor>>,
) -> Option<Unfit> {
    let (nodes, template) = (cx.nodes(), &pod_set.template);
    if nodes.nodes().is_empty() {
        return None;
    }
    let written = Profile { own: Constraints::clone(&template.constraints), ..Profile::default() };
    let mut profile = admit(cx.state(), &cx.subject.key.namespace, written, &template.needs, None);
    let tolerations = others.flat_map(|other| other.tolerations.clone()).chain(flavor.tolerations.clone());
    let assumed =
        extended_resource_tolerations(&template.needs).into_iter().filter(|_| are_extended_resources_tolerated(cx));
    let tolerations = tolerations.chain(assumed).collect();
    profile.added.push(Added { tolerations, ..Added::default() });
    profile.own.node_selector.extend(flavor.node_labels.clone());
    let mut requests = requests(cx, pod_set);
    requests.retain(|name, _| !is_from_devices(cx.cluster(), name));
    if growth(&profile, &requests, nodes)
        .is_some_and(|(_, bar)| bar.is_none_or(|bar| matches!(bar, ScaleUpBlocker::Limit { .. })))
    {
        return None;
    }
    let (selected, reach) = (profile.selected(nodes), profile.reach(nodes));
    if selected.is_empty() {
        return Some(Unfit::NoNode(diagnose(&profile, nodes)));
    }
    if reach.is_empty() {
        return Blocked::among(nodes, &profile, &selected).into_iter().next().map(Unfit::UndeclaredTaints);
    }
    too_large(cx, &reach, &requests, cx.next_needs(template).priority())
}

/// A DaemonSet's pod never leaves its node, unless a pod of higher priority preempts it.
fn too_large(cx: &RuleContext, among: &NodeSet, requests: &Resources, priority: i32) -> Option<Unfit> {
    let stays = |pod: &&Arc<Pod>| {
        pod.owner.as_ref().is_some_and(|it| it.is(Kind::DaemonSet))
            && !pod.terminating
            && pod.template.needs.priority() >= priority
    };
    let has = |node: &Node, name: &Text| {
        let taken =
            cx.cluster().pods_on(&node.name).iter().filter(stays).filter_map(|it| it.template.needs.requests.get(name));
        taken.fold(node.allocatable.get(name).copied().unwrap_or(0), |left, it| left.saturating_sub(*it)).max(0)
    };
    let nodes = || cx.nodes().members(among);
    // A node that lists nothing is of unknown size.
    if nodes().any(|node| node.allocatable.is_empty() || requests.iter().all(|(name, it)| has(node, name) >= *it)) {
        return None;
    }
    let short = requests.iter().filter(|(name, amount)| nodes().any(|node| has(node, name) < **amount));
    let with_largest =
        short.map(|(name, amount)| (name, *amount, nodes().map(|node| has(node, name)).max().unwrap_or(0)));
    let (resource, requested, largest) = with_largest.min_by_key(|(_, requested, largest)| largest >= requested)?;
    Some(Unfit::TooLarge { resource: resource.clone(), requested, largest })
}
