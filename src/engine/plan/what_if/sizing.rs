//! New nodes: those that a proposal adds, and how many more it would need.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::scope::{alike, node_named};
use crate::engine::analysis::View;
use crate::engine::model::{Key, Kind, Node, PoolSource, Resources, Text, label, words};
use crate::engine::placement::{NodeSet, Proposal};
use crate::engine::simulation::{
    Baseline, Cause, Change, Forecast, MoreNodes, NodesLike, Outcome, Scenario, Simulator, Step,
};

/// Kubernetes supports no larger cluster.
const MAX_ADDED: usize = 5000;
/// The kubelet's default `maxPods`.
const DEFAULT_POD_SLOTS: i64 = 110;
/// The loss of each of this many nodes is tried. With more, it is tried for each zone's largest, and then up to this work.
const FEW_NODES: usize = 24;
const MAX_LOSS_WORK: usize = 4_000_000;

#[derive(Debug, Default)]
pub struct Sizing {
    /// With these, no pod is Pending.
    pub more_nodes: MoreNodes,
    /// What surviving the loss of one node would add to those. `None` where the question is not one of size, or no nodes help.
    pub to_lose_one: Option<MoreNodes>,
    /// The workloads that could be left with a Pending pod without those.
    spare_is_for: BTreeSet<Key>,
    /// Only the loss of the largest and busiest nodes was tried.
    is_loss_sampled: bool,
}

impl Sizing {
    pub fn describe_loss_of_one(&self) -> Option<String> {
        let one = if self.is_loss_sampled { "one of the largest and busiest nodes" } else { "one node" };
        let why = format!(
            "Otherwise, depending on where pods run by then, {} could have a Pending pod.",
            words::some(&self.spare_is_for)
        );
        self.to_lose_one.as_ref().map(|more| match (more.count(), self.more_nodes.count()) {
            (0, 0) => format!("No further node is needed to survive the loss of {one}."),
            (0, _) => format!("With the nodes that this needs, no further one is needed to survive the loss of {one}."),
            (_, 0) => format!("To survive the loss of {one}, add {more}. {why}"),
            _ => format!("To survive the loss of {one}, add {more} on top of the nodes that this needs. {why}"),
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

/// The workloads that more nodes could help.
fn short_of_nodes(forecast: &Forecast) -> BTreeSet<Key> {
    let pods =
        forecast.pods.iter().filter(|pod| pod.cause.may_need_a_node() || matches!(pod.cause, Cause::Autoscaler { .. }));
    pods.map(|pod| pod.subject.clone()).collect()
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
    if !short_of_nodes(forecast).is_empty() {
        let more = baseline
            .after(&with_nodes(scenario, [&more_nodes]), |simulator| more_for(simulator, &scenario.steps, not_like));
        add_to(&mut more_nodes, more.unwrap_or_default().0, view, proposal);
    }
    let is_about_size = proposal.add.is_some()
        || proposal.policy.is_some()
        || proposal.replicas.is_some()
        || proposal.workloads.len() > 1;
    let question = (proposal, scenario, forecast);
    let spare = is_about_size.then(|| spare_nodes((view, baseline), question, &more_nodes, not_like)).flatten();
    Sizing { more_nodes, ..spare.unwrap_or_default() }
}

fn with_nodes<'a>(scenario: &Scenario, more: impl IntoIterator<Item = &'a MoreNodes>) -> Vec<Change> {
    scenario.changes.iter().cloned().chain(more.into_iter().flat_map(MoreNodes::changes)).collect()
}

/// With the workloads that need them. `None` if these steps leave no pod without a node.
fn more_for(simulator: &mut Simulator, steps: &[Step], not_like: &NodeSet) -> Option<(MoreNodes, BTreeSet<Key>)> {
    let short = short_of_nodes(&simulator.forecast(steps));
    (!short.is_empty()).then(|| (simulator.more_nodes(steps, not_like), short))
}

/// What surviving the loss of any one node adds to `needed`. `None` if no nodes would do.
fn spare_nodes(
    (view, baseline): (&View, &Baseline),
    (proposal, scenario, forecast): (&Proposal, &Scenario, &Forecast),
    needed: &MoreNodes,
    not_like: &NodeSet,
) -> Option<Sizing> {
    let by_zone = baseline.after(&with_nodes(scenario, [needed]), |simulator| {
        let with_needed = (needed.count() > 0).then(|| simulator.forecast(&scenario.steps));
        let forecast = Some(with_needed.as_ref().unwrap_or(forecast)).filter(|it| it.outcome <= Outcome::Uncertain)?;
        Some(nodes_in_use(view, (proposal, scenario, forecast), simulator))
    })?;
    // Otherwise a replica that is Pending today would make up for one that the loss leaves Pending.
    let used: BTreeSet<&Text> = by_zone.iter().flatten().collect();
    let short = view.workloads.values().filter(|it| it.facts.unbound > 0 && !it.subject.is(Kind::DaemonSet));
    let short = short.filter(|it| it.pods_by_node.iter().any(|(node, _)| used.contains(node)));
    let changes = scenario.changes.iter().cloned().chain(short.map(|it| Change::Retry(it.subject.clone())));
    let scenario = &Scenario { changes: changes.collect(), steps: scenario.steps.clone() };
    let (count, limit) = (by_zone.iter().map(Vec::len).sum::<usize>(), baseline.work() + MAX_LOSS_WORK);
    let rounds = 0..by_zone.iter().map(Vec::len).max().unwrap_or(0);
    let rounds = rounds.take_while(|round| *round == 0 || count <= FEW_NODES || baseline.work() < limit);
    let mut losses = rounds.flat_map(|round| by_zone.iter().filter_map(move |nodes| nodes.get(round)));
    let (mut spare, mut spare_is_for, mut tried) = (MoreNodes::default(), BTreeSet::new(), 0);
    // Any one of them may be lost, so what each loss needs is added to what the others did.
    while let Some((more, workloads)) = baseline.after(&with_nodes(scenario, [needed, &spare]), |simulator| {
        losses.by_ref().inspect(|_| tried += 1).find_map(|node| {
            let loss = Step::Outage { nodes: vec![node.clone()], is_out_of_service: true };
            more_for(simulator, &[&scenario.steps[..], &[loss]].concat(), not_like)
        })
    }) {
        add_to(&mut spare, Some(more).filter(|more| more.count() > 0)?, view, proposal);
        spare_is_for.extend(workloads);
    }
    Some(Sizing { to_lose_one: Some(spare), spare_is_for, is_loss_sampled: tried < count, ..Sizing::default() })
}

/// The nodes that the question is about, zone by zone, with the largest and then the busiest first.
fn nodes_in_use(
    view: &View,
    (proposal, scenario, forecast): (&Proposal, &Scenario, &Forecast),
    simulator: &Simulator,
) -> Vec<Vec<Text>> {
    let (index, cluster) = (simulator.changed_nodes().unwrap_or(&view.nodes), simulator.cluster());
    let workloads = proposal.workloads.iter().filter_map(|subject| view.workloads.get(subject));
    let staying = workloads.filter(|_| proposal.select.is_empty()).flat_map(|it| it.pods_by_node.iter());
    let moved_to = forecast.pods.iter().filter_map(|pod| pod.to.as_ref());
    let mut used = index.named(staying.map(|(node, _)| node).chain(moved_to));
    if proposal.workloads.is_empty() {
        let added = index.filter(|node| view.nodes.get(&node.name).is_none());
        used = index.by_pool(&added).fold(used, |used, (pool, _)| used.or(&pool.nodes));
    }
    let used = used.minus(&index.named(scenario.steps.iter().flat_map(Step::nodes)));
    let mut nodes: Vec<&Arc<Node>> = index.members(&used).collect();
    nodes.sort_by_cached_key(|node| {
        (node.labels.get(label::ZONE), Reverse((node.allocatable.get("cpu"), cluster.requested(&node.name, "cpu"))))
    });
    let zones = nodes.chunk_by(|a, b| a.labels.get(label::ZONE) == b.labels.get(label::ZONE));
    zones.map(|nodes| nodes.iter().map(|node| node.name.clone()).collect()).collect()
}
