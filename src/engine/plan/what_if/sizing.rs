//! New nodes: those that a proposal adds, and how many more it would need.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::scope::{alike, node_named};
use crate::engine::analysis::View;
use crate::engine::model::{Node, PoolSource, Resources, Text, label};
use crate::engine::placement::{NodeSet, Proposal};
use crate::engine::simulation::{Baseline, Cause, Change, Forecast, MoreNodes, NodesLike, Outcome, Scenario, Step};

/// Kubernetes supports no larger cluster.
const MAX_ADDED: usize = 5000;
/// The kubelet's default `maxPods`.
const DEFAULT_POD_SLOTS: i64 = 110;

#[derive(Debug, Default)]
pub struct Sizing {
    /// With these, no pod is Pending.
    pub more_nodes: MoreNodes,
    /// What surviving the loss of one node would add to those. `None` where the question is not one of size, or no nodes help.
    pub to_lose_one: Option<MoreNodes>,
}

impl Sizing {
    pub fn describe_loss_of_one(&self) -> Option<String> {
        self.to_lose_one.as_ref().map(|more| match more.count() {
            0 => "No further node is needed to survive the loss of one.".to_owned(),
            _ => format!("To survive the loss of one node, add {more} besides."),
        })
    }
}

/// The nodes that the proposal adds. Those of a pool go round its zones.
pub fn added_nodes(view: &View, proposal: &Proposal) -> Result<Vec<Change>, String> {
    let (count, like) = match (proposal.add, &proposal.like) {
        (Some(count @ 1..=MAX_ADDED), Some(like)) => (count, like),
        (Some(_), Some(_)) => return Err(format!("add from 1 to {MAX_ADDED} nodes")),
        (None, None) if proposal.size.is_empty() => return Ok(Vec::new()),
        _ => return Err("to add nodes, say how many, and which node or pool they are like".to_owned()),
    };
    let templates = match view.nodes.pools().get(like) {
        Some(pool) if !pool.nodes.is_empty() => one_for_each_zone(view, &pool.nodes),
        _ if view.nodes.scalable().iter().any(|pool| pool.name == *like) => {
            let unsized_pool = || format!("pool {like} has no node to copy, so give the new nodes' size");
            vec![from_description(view, like, &proposal.size).ok_or_else(unsized_pool)?]
        }
        _ => {
            let near = alike(like, view.nodes.pools().keys());
            let name = node_named(&view.nodes, like).map_err(|why| format!("{why}, nor such a pool{near}"))?;
            view.nodes.get(&name).cloned().into_iter().collect()
        }
    };
    let share = |at: usize| (count + templates.len() - 1 - at) / templates.len();
    let add = |(at, like): (usize, &Arc<Node>)| Change::AddNodes {
        like: like.clone(),
        count: share(at),
        size: proposal.size.clone(),
    };
    Ok(templates.iter().enumerate().map(add).collect())
}

fn one_for_each_zone(view: &View, set: &NodeSet) -> Vec<Arc<Node>> {
    let mut by_zone = BTreeMap::new();
    view.nodes.members(set).for_each(|node| _ = by_zone.entry(node.labels.get(label::ZONE)).or_insert(node));
    by_zone.into_values().cloned().collect()
}

/// A node of a pool that has none, if its size is known.
fn from_description(view: &View, name: &Text, size: &Resources) -> Option<Arc<Node>> {
    let pool = view.nodes.scalable().iter().find(|pool| pool.name == *name)?;
    let mut allocatable: Resources = [("pods".into(), DEFAULT_POD_SLOTS)].into();
    allocatable.extend(pool.size.clone().into_iter().chain(size.clone()));
    // Unless it says otherwise, a pool is taken to be like the nodes that there are.
    let usual =
        |key: &str| Some((key.into(), view.nodes.labels().get(key)?.iter().max_by_key(|(_, it)| it.len())?.0.clone()));
    let stated = pool.requirements.iter().filter_map(|it| {
        Some((it.key.clone(), it.values.first()?.clone())).filter(|(_, value)| it.accepts(Some(value)))
    });
    let labels = [label::OS, label::ARCH, label::ZONE].into_iter().filter_map(usual).chain(stated).collect();
    let (taints, annotated_pool) = (pool.taints.clone(), Some(name.clone()));
    let node = Node { name: name.clone(), labels, taints, annotated_pool, allocatable, ready: true, ..Node::default() };
    node.allocatable.contains_key("cpu").then(|| node.into())
}

/// A copy of a node that only the search has added is named after what the user can ask for: a real node, or the pool.
fn add_to(total: &mut MoreNodes, more: MoreNodes, view: &View, proposal: &Proposal) {
    let is_alike = |one: &Node, other: &Node| {
        one.allocatable == other.allocatable && one.labels.get(label::ZONE) == other.labels.get(label::ZONE)
    };
    total.is_lower_bound |= more.is_lower_bound;
    for mut like in more.like {
        if view.nodes.get(&like.node.name).is_none() {
            let mut members =
                view.nodes.pools().get(&like.pool).into_iter().flat_map(|pool| view.nodes.members(&pool.nodes));
            let real = members.find(|node| is_alike(node, &like.node)).cloned();
            let described =
                || from_description(view, &like.pool, &proposal.size).filter(|node| is_alike(node, &like.node));
            like.node = real.or_else(described).unwrap_or(like.node);
        }
        match total.like.iter_mut().find(|known| known.node.name == like.node.name) {
            Some(known) => known.count += like.count,
            None => total.like.push(like),
        }
    }
}

fn needs_nodes(forecast: &Forecast) -> bool {
    forecast.pods.iter().any(|pod| pod.cause.unschedulable().is_some() || matches!(pod.cause, Cause::Autoscaler { .. }))
}

/// No node in `not_like` is copied.
pub fn size(
    (view, baseline): (&View, &Baseline),
    (proposal, scenario): (&Proposal, &Scenario),
    forecast: &Forecast,
    not_like: &NodeSet,
) -> Sizing {
    // A pool with no node has none to copy, so it is given its first.
    let is_empty = |name: &Text| view.nodes.pools().get(name).is_none_or(|pool| pool.nodes.is_empty());
    let is_described =
        |name: &Text| view.nodes.scalable().iter().any(|it| it.name == *name && it.source != PoolSource::Karpenter);
    let empty = forecast.growth.iter().map(|growth| &growth.pool).filter(|name| is_empty(name) && is_described(name));
    let first = empty.filter_map(|pool| {
        Some(NodesLike { node: from_description(view, pool, &Resources::new())?, pool: pool.clone(), count: 1 })
    });
    let mut more_nodes = MoreNodes { like: first.collect(), is_lower_bound: false };
    let with = |known: &MoreNodes| Vec::from_iter(scenario.changes.iter().cloned().chain(known.changes()));
    let more_after = |known: &MoreNodes, steps: &[Step]| {
        baseline.after(&with(known), |simulator| match needs_nodes(&simulator.forecast(steps)) {
            true => simulator.more_nodes(steps, not_like),
            false => MoreNodes::default(),
        })
    };
    if needs_nodes(forecast) {
        let more = more_after(&more_nodes, &scenario.steps);
        add_to(&mut more_nodes, more, view, proposal);
    }
    let is_about_size = proposal.add.is_some()
        || proposal.policy.is_some()
        || proposal.replicas.is_some()
        || proposal.workloads.len() > 1;
    let to_lose_one = is_about_size.then(|| {
        let losses: Option<Vec<Text>> = baseline.after(&with(&more_nodes), |simulator| {
            let with_more = (more_nodes.count() > 0).then(|| simulator.forecast(&scenario.steps));
            let forecast =
                Some(with_more.as_ref().unwrap_or(forecast)).filter(|it| it.outcome <= Outcome::Uncertain)?;
            let workloads = proposal.workloads.iter().filter_map(|subject| view.workloads.get(subject));
            let staying = workloads.filter(|_| proposal.select.is_empty()).flat_map(|it| it.pods_by_node.iter());
            let used = staying.map(|(node, _)| node).chain(forecast.pods.iter().filter_map(|pod| pod.to.as_ref()));
            let used = used.filter_map(|node| simulator.cluster().find::<Node>("", node));
            // The worst to lose is taken to be the largest of some zone.
            let mut largest: BTreeMap<Option<&Text>, &Arc<Node>> = BTreeMap::new();
            for node in used {
                let known = largest.entry(node.labels.get(label::ZONE)).or_insert(node);
                *known = std::cmp::max_by_key(node, *known, |node| node.allocatable.get("cpu"));
            }
            largest.into_values().map(|node| node.name.clone()).collect::<Vec<_>>().into()
        });
        let losses: Vec<Text> = losses?;
        let lose = |node: Text| Step::Outage { nodes: vec![node], is_out_of_service: true };
        // Any one of them may be lost, so what each loss needs is added to what the others did.
        let mut extra = MoreNodes::default();
        for node in losses {
            let known = MoreNodes { like: [&more_nodes.like[..], &extra.like].concat(), is_lower_bound: false };
            add_to(&mut extra, more_after(&known, &[&scenario.steps[..], &[lose(node)]].concat()), view, proposal);
        }
        Some(extra)
    });
    Sizing { more_nodes, to_lose_one: to_lose_one.flatten() }
}
