//! A pod group (gang) runs whole or not at all: which member fits nowhere, and what the others hold meanwhile.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;

use super::obstacle::Obstacles;
use super::pending::spec_of;
use super::taints::open_nodes;
use crate::engine::findings::{Evidence, Fault, Nodes, Row, RuleContext, Wording};
use crate::engine::model::{Key, Needs, Node, Pod, ResourceClaim, Resources, Text, quantity, words};
use crate::engine::placement::{NodeSet, Rule, Unschedulable, admit_pod};
use crate::engine::scheduler::{Cache, Delta, Filter, QueuedPod, QueuedPods};

/// Distinct Pending members to try; a gang has a few roles and many replicas.
const MAX_SHAPES: usize = 8;
/// The nodes from which to start placing a group whose members differ.
const MAX_ATTEMPTS: usize = 16;

fn other_members<'a>(cx: &RuleContext<'a>, pod: &Pod) -> impl Iterator<Item = &'a Arc<Pod>> + use<'a> {
    let (cluster, own) = (cx.cluster(), pod.key.clone());
    let all = pod.group_key().into_iter().flat_map(move |group| cluster.pods_in_group(&group));
    all.filter(move |member| member.key != own && !member.terminating)
}

/// What some members of a group take up.
#[derive(Debug)]
struct Holdings {
    pods: usize,
    nodes: Nodes,
    /// Their extended resources and devices or, with none, their CPU and memory.
    amounts: Vec<String>,
}

impl Holdings {
    fn of<'a>(cx: &RuleContext, members: &[&Arc<Pod>], nodes: impl Iterator<Item = &'a Text>) -> Self {
        let mut total = Resources::new();
        for (name, amount) in
            members.iter().flat_map(|it| &it.template.needs.requests).filter(|(_, amount)| **amount > 0)
        {
            total.add(name, *amount);
        }
        let names: BTreeSet<(&Text, &Text)> = members
            .iter()
            .flat_map(|pod| pod.template.needs.devices.iter().filter_map(|it| Some((&pod.key.namespace, it.claim()?))))
            .collect();
        let claims =
            names.into_iter().filter_map(|(namespace, name)| cx.cluster().find::<ResourceClaim>(namespace, name));
        let asked = |claim: &ResourceClaim| {
            claim.spec.requests.iter().map(|it| it.first().and_then(|it| it.count).unwrap_or(1)).sum()
        };
        let devices: usize = claims.map(|claim| if claim.allocated { claim.devices.len() } else { asked(claim) }).sum();
        if devices > 0 || total.keys().any(|name| quantity::is_extended(name)) {
            total.retain(|name, _| quantity::is_extended(name));
        }
        let amounts = total.iter().map(|(name, amount)| format!("{} {name}", quantity::display(name, *amount)));
        Self {
            pods: members.len(),
            nodes: Nodes::of(cx.nodes(), &cx.nodes().named(nodes)),
            amounts: amounts.chain((devices > 0).then(|| words::count(devices, "device"))).collect(),
        }
    }

    /// `8 nvidia.com/gpu on 2 nodes (a and b)`.
    fn say(&self, wording: &Wording) -> String {
        let held = if self.amounts.is_empty() { "pod slots".to_owned() } else { words::all(&self.amounts) };
        format!("{held} on {}", wording.counted(&self.nodes))
    }
}

/// The members of a pod's group that have a node.
#[derive(Debug)]
struct BoundMembers {
    group: Text,
    held: Holdings,
}

/// Adds to the fault of a Pending member what the rest of its group holds meanwhile.
pub fn note_bound_members(cx: &RuleContext, fault: Fault) -> Fault {
    let is_affected = |pod: &&Arc<Pod>| fault.pods.is_empty() || fault.pods.binary_search(&pod.key.name).is_ok();
    let pod = fault.code.keeps_pods_off().then(|| cx.subject.waiting_pods().find(is_affected)).flatten();
    let note = pod.and_then(|pod| {
        let bound: Vec<&Arc<Pod>> = other_members(cx, pod).filter(|member| member.node.is_some()).collect();
        let group = pod.group.clone().filter(|_| !bound.is_empty())?;
        Some(BoundMembers { group, held: Holdings::of(cx, &bound, bound.iter().filter_map(|it| it.node.as_ref())) })
    });
    fault.with_note(note)
}

impl Evidence for BoundMembers {
    fn rows(&self, _: &Wording) -> Vec<Row> {
        Vec::new()
    }

    fn say(&self, wording: &Wording) -> String {
        wording.volatile(format!(
            " Meanwhile {} of pod group {} {} {}.",
            words::count(self.held.pods, "other pod"),
            self.group,
            words::agree(self.held.pods, "holds", "hold"),
            self.held.say(wording)
        ))
    }
}

/// A group's Pending members, which each fit alone but not all together.
#[derive(Debug)]
pub struct Overflow {
    group: Text,
    pending: usize,
    /// The most members that could be placed.
    placed: Holdings,
    /// The first of the others.
    left_over: Text,
    why: Unschedulable,
    pub lost_node: Option<LostNode>,
}

impl Overflow {
    pub fn of(cx: &RuleContext, pod: &Pod) -> Option<Arc<Self>> {
        let group = pod.group_key()?;
        cx.overflow_of(&group, || Self::work_out(cx, &group).map(Arc::new))
    }

    /// Places the members in turn, the largest first.
    fn work_out(cx: &RuleContext, group: &Key) -> Option<Self> {
        let mut members: Vec<&Arc<Pod>> =
            cx.cluster().pods_in_group(group).filter(|it| it.is_waiting() && !it.terminating).collect();
        members.get(1)?;
        let (state, node_count) = (cx.state(), cx.nodes().nodes().len());
        let (mut cache, mut factory) = (Cache::new(state), QueuedPods::default());
        members.sort_by_cached_key(|it| Reverse(size(it)));
        let queue = |member: &&Arc<Pod>| {
            let info = cache.pod_info(&member.key.namespace, member.template.clone(), Vec::new());
            factory.make(&mut cache, admit_pod(state, member), info.into())
        };
        let queued: Vec<QueuedPod> = members.iter().map(queue).collect();
        // Where the first pod goes can decide whether the rest fit, unless they are alike and indifferent to each other.
        let is_plain = members.iter().all(|it| it.template.needs.affinity.is_empty() && size(it) == size(members[0]));
        let starts = (0..node_count).step_by(node_count.div_ceil(if is_plain { 1 } else { MAX_ATTEMPTS }).max(1));
        let attempts: Option<Vec<Attempt>> = starts.map(|start| Attempt::from(&mut cache, &queued, start)).collect();
        let best =
            attempts?.into_iter().min_by_key(|it| Reverse(it.placed.len())).filter(|it| !it.placed.is_empty())?;
        let (placed, nodes): (Vec<&Arc<Pod>>, Vec<&Text>) =
            best.placed.iter().map(|(member, node)| (members[*member], &state.nodes.nodes()[*node].name)).unzip();
        let lost_node = match &best.why {
            Unschedulable::Resource(name) => {
                let unused =
                    queued[best.left_over].eligible.now.clone().minus(&cx.nodes().named(nodes.iter().copied()));
                LostNode::among(cx, members[best.left_over], name, unused)
            }
            _ => None,
        };
        Some(Self {
            lost_node,
            group: group.name.clone(),
            pending: members.len(),
            placed: Holdings::of(cx, &placed, nodes.into_iter()),
            left_over: members[best.left_over].key.name.clone(),
            why: best.why,
        })
    }

    pub fn is_helped_by_a_node(&self) -> bool {
        matches!(self.why, Unschedulable::Resource(_) | Unschedulable::HostPort(_) | Unschedulable::AntiAffinity { .. })
    }

    /// A clause.
    pub fn say(&self, wording: &Wording) -> String {
        let (placed, group) = (wording.volatile_count(self.placed.pods), &self.group);
        format!(
            "the {} Pending pods of pod group {group} each fit alone, but only {placed} {} at once. {} would hold {}, and \
             then pod {} fits on no node: {}",
            wording.volatile(self.pending),
            words::agree(placed, "fits", "fit"),
            words::agree(placed, "It", "They"),
            wording.volatile(self.placed.say(wording)),
            wording.volatile(&self.left_over),
            wording.quote(&self.why.to_string())
        )
    }
}

/// For ordering pods: the scarcest kind of request counts most.
fn size(pod: &Pod) -> (usize, i64, Option<i64>, Option<i64>) {
    let Needs { requests, devices, .. } = &*pod.template.needs;
    let extended = requests.iter().filter(|(name, _)| quantity::is_extended(name)).map(|(_, amount)| *amount);
    (
        devices.len(),
        extended.fold(0, i64::saturating_add),
        requests.get("cpu").copied(),
        requests.get("memory").copied(),
    )
}

/// One way to place a group's members that leaves some over.
struct Attempt {
    /// Each member's position with its node.
    placed: Vec<(usize, usize)>,
    left_over: usize,
    why: Unschedulable,
}

impl Attempt {
    /// Fills one node after another, beginning with `start`. `None` if every member finds a node.
    fn from(cache: &mut Cache, members: &[QueuedPod], mut start: usize) -> Option<Self> {
        let (mark, node_count) = (cache.mark(), cache.nodes.all().len());
        let (mut placed, mut first_left) = (Vec::new(), None);
        for (position, member) in members.iter().enumerate() {
            let filter = Filter::new(cache, member);
            match (start..node_count).chain(0..start).find(|node| filter.allows(*node)) {
                Some(node) => {
                    cache.update(&member.info, node, Delta::ASSUME);
                    placed.push((position, node));
                    start = node;
                }
                None => _ = first_left.get_or_insert_with(|| (position, filter.reason(0..node_count))),
            }
        }
        cache.rewind(mark);
        first_left.map(|(left_over, why)| Self { placed, left_over, why })
    }
}

/// Another Pending member of the pod's group that fits on no node, with what stops it unless that is labels or taints.
pub fn stuck_member(cx: &RuleContext, pod: &Pod) -> Option<(Arc<Pod>, Option<Obstacles>)> {
    let mut shapes: Vec<&Arc<Pod>> = Vec::new();
    for member in other_members(cx, pod).filter(|member| member.is_waiting()) {
        let is_alike = |known: &&Arc<Pod>| {
            known.template.constraints == member.template.constraints && known.template.needs == member.template.needs
        };
        if shapes.len() < MAX_SHAPES && !shapes.iter().any(is_alike) {
            shapes.push(member);
        }
    }
    shapes.into_iter().find_map(|member| {
        let profile = spec_of(cx, member).profile;
        let Some(open) = open_nodes(&profile, cx.nodes()) else { return Some((member.clone(), None)) };
        let obstacles = Obstacles::find(cx, &cx.fit(&member.key, &profile, &member.template, &[]), &open)?;
        Some((member.clone(), Some(obstacles)))
    })
}

/// The node on which a member is short of a resource only through pods from outside its group.
#[derive(Debug)]
pub struct LostNode {
    node: Text,
    resource: Text,
    holders: Vec<Key>,
}

impl LostNode {
    pub fn of(cx: &RuleContext, pod: &Pod, obstacles: &Obstacles) -> Option<Self> {
        let Rule::Resource { name, .. } = obstacles.first() else { return None };
        Self::among(cx, pod, name, obstacles.open.set.clone())
    }

    fn among(cx: &RuleContext, pod: &Pod, name: &Text, nodes: NodeSet) -> Option<Self> {
        let requested = pod.group.as_ref().and(pod.template.needs.requests.get(name))?;
        let others = nodes.minus(&cx.nodes().named(other_members(cx, pod).filter_map(|member| member.node.as_ref())));
        let free = |node: &Node| {
            node.allocatable.get(name).unwrap_or(&0).saturating_sub(cx.cluster().requested(&node.name, name))
        };
        let large = cx.nodes().members(&others).filter(|node| node.allocatable.get(name) >= Some(requested));
        let node = large.filter(|node| free(node) < *requested).min_by_key(|node| Reverse(free(node)))?;
        let holding =
            cx.cluster().pods_on(&node.name).iter().filter(|it| it.template.needs.requests.get(name) > Some(&0));
        let holders: Vec<Key> = holding.map(|other| other.key.clone()).collect();
        (!holders.is_empty()).then(|| Self { node: node.name.clone(), resource: name.clone(), holders })
    }

    pub fn next_step(&self) -> String {
        format!("move other pods that request {0} off the eligible nodes, or add a node that has {0}.", self.resource)
    }

    pub fn sentence(&self, wording: &Wording) -> String {
        let (node, resource, holders) = (&self.node, &self.resource, words::some(&self.holders));
        match wording.names_nodes() {
            true => {
                wording.volatile(format!(" Node {node} is large enough, but its {resource} is in use by {holders}."))
            }
            false => String::new(),
        }
    }
}
