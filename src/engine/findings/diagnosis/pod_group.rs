//! A pod group (gang) runs whole or not at all: which member fits nowhere, and what the others hold meanwhile.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;

use super::obstacle::Obstacles;
use super::pending::spec_of;
use super::taints::open_nodes;
use crate::engine::findings::{Nodes, RuleContext, Wording};
use crate::engine::model::{Key, Pod, ResourceClaim, Resources, Text, quantity, words};
use crate::engine::placement::Rule;

/// Distinct Pending members to try; a gang has a few roles and many replicas.
const MAX_SHAPES: usize = 8;

fn other_members<'a>(cx: &RuleContext<'a>, pod: &Pod) -> impl Iterator<Item = &'a Arc<Pod>> + use<'a> {
    let (cluster, own) = (cx.cluster(), pod.key.clone());
    let all = pod.group_key().into_iter().flat_map(move |group| cluster.pods_in_group(&group));
    all.filter(move |member| member.key != own && !member.terminating)
}

/// The members of a pod's group that have a node.
#[derive(Debug)]
pub struct BoundMembers {
    group: Text,
    count: usize,
    nodes: Nodes,
    /// Their extended resources and devices or, with none, their CPU and memory.
    holdings: Vec<String>,
}

impl BoundMembers {
    pub fn of(cx: &RuleContext, pod: &Pod) -> Option<Self> {
        let bound: Vec<&Arc<Pod>> = other_members(cx, pod).filter(|member| member.node.is_some()).collect();
        let group = pod.group.clone().filter(|_| !bound.is_empty())?;
        let mut total = Resources::new();
        for (name, amount) in bound.iter().flat_map(|it| &it.template.needs.requests).filter(|(_, amount)| **amount > 0)
        {
            let sum = total.entry(name.clone()).or_default();
            *sum = sum.saturating_add(*amount);
        }
        let names: BTreeSet<&Text> =
            bound.iter().flat_map(|it| &it.template.needs.devices).filter_map(|it| it.claim()).collect();
        let claims = names.into_iter().filter_map(|name| cx.cluster().find::<ResourceClaim>(&pod.key.namespace, name));
        let devices: usize = claims.map(|claim| claim.devices.len()).sum();
        if devices > 0 || total.keys().any(|name| quantity::is_extended(name)) {
            total.retain(|name, _| quantity::is_extended(name));
        }
        let amounts = total.iter().map(|(name, amount)| format!("{} {name}", quantity::display(name, *amount)));
        Some(Self {
            group,
            count: bound.len(),
            nodes: Nodes::of(cx.nodes(), &cx.nodes().named(bound.iter().filter_map(|member| member.node.as_ref()))),
            holdings: amounts.chain((devices > 0).then(|| words::count(devices, "device"))).collect(),
        })
    }

    pub fn sentence(&self, wording: &Wording) -> String {
        let held = if self.holdings.is_empty() { "pod slots".to_owned() } else { words::all(&self.holdings) };
        wording.volatile(format!(
            " Meanwhile {} of pod group {} {} {held} on {}.",
            words::count(self.count, "other pod"),
            self.group,
            words::agree(self.count, "holds", "hold"),
            wording.counted(&self.nodes)
        ))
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
        let Rule::Resource { name, requested, free } = obstacles.first() else { return None };
        pod.group.as_ref()?;
        let ours = cx.nodes().named(other_members(cx, pod).filter_map(|member| member.node.as_ref()));
        let others = obstacles.open.set.clone().minus(&ours);
        let short = cx.nodes().slotted(&others).filter(|(slot, _)| free[*slot] < *requested);
        let large = short.filter(|(_, node)| node.allocatable.get(name) >= Some(requested));
        let (_, node) = large.min_by_key(|(slot, _)| Reverse(free[*slot]))?;
        let holding =
            cx.cluster().pods_on(&node.name).iter().filter(|it| it.template.needs.requests.get(name) > Some(&0));
        let holders: Vec<Key> = holding.map(|other| other.key.clone()).collect();
        (!holders.is_empty()).then(|| Self { node: node.name.clone(), resource: name.clone(), holders })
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
