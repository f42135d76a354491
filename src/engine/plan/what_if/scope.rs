//! Finds what a proposal names. A typo must be an error, since it would otherwise get an all-clear.

use std::collections::BTreeMap;
use std::fmt::Display;

use crate::engine::analysis::View;
use crate::engine::model::{Amount, Operator, Requirement, Text, words};
use crate::engine::placement::proposal::{Action, TaintEdit};
use crate::engine::placement::{LabelEdit, NodeIndex, NodeSet, Proposal};
use crate::engine::simulation::Step;

pub const NOTHING_TO_TRY: &str =
    "there is nothing to try yet; give an action such as drain, a label, a taint or a selector";

/// The proposal with its nodes under their full names, and the nodes that it chooses.
pub fn resolve(view: &View, proposal: &Proposal) -> Result<(Proposal, NodeSet), String> {
    let (nodes, mut proposal) = (&*view.nodes, proposal.clone());
    proposal.nodes = proposal.nodes.iter().map(|name| node_named(nodes, name)).collect::<Result<_, _>>()?;
    let mut targets = nodes.named(&proposal.nodes).or(&having(nodes, &proposal)?);
    for name in &proposal.pools {
        let unknown = || format!("there is no pool named {name:?}{}", alike(name, nodes.pools().keys()));
        targets = targets.or(&nodes.pools().get(name).ok_or_else(unknown)?.nodes);
    }
    if proposal.is_empty() {
        return Err(NOTHING_TO_TRY.to_owned());
    }
    if (proposal.edits_nodes() || proposal.action.is_some()) && targets.is_empty() {
        return Err("no node is chosen: name nodes, a pool that has some, or a label that they have".to_owned());
    }
    if !proposal.edits_nodes() && proposal.action.is_none() && !targets.is_empty() {
        let pool = proposal.pools.first().and_then(|name| nodes.pools().get(name));
        let label = pool.filter(|pool| nodes.labels().contains_key(&pool.named_by));
        let example = label.map(|pool| format!(", such as {}={}", pool.named_by, pool.name)).unwrap_or_default();
        return Err(format!(
            "nodes are chosen, and nothing is done to them; to move the workload there, select a label of theirs{example}"
        ));
    }
    check_removals(nodes, &proposal, &targets)?;
    Ok((proposal, targets))
}

/// The proposal's action as a step. As on a managed pool, a surge alone takes no node away, a percentage of surge is
/// rounded up, and one of unavailable nodes down, to at least one node.
pub fn step(view: &View, proposal: &Proposal, targets: &NodeSet) -> Result<Option<Step>, String> {
    if proposal.action != Some(Action::Roll) && proposal.surge.or(proposal.max_unavailable).is_some() {
        return Err("surge and max-unavailable are for a roll".to_owned());
    }
    let Some(action) = proposal.action else { return Ok(None) };
    let (nodes, total) = (view.nodes.names(targets).cloned().collect(), targets.len() as u32);
    let surge = proposal.surge.map_or(0, |surge| surge.rounded_up(total)) as usize;
    let max_unavailable = match proposal.max_unavailable {
        Some(share @ Amount::Percent(1..)) => share.rounded_down(total).max(1) as usize,
        Some(count) => count.rounded_down(total) as usize,
        None => (surge == 0).into(),
    };
    Ok(Some(match action {
        Action::Drain => Step::Drain(nodes),
        Action::Outage => Step::Outage { nodes, is_out_of_service: false },
        Action::Remove => Step::Remove(nodes),
        Action::Roll if surge + max_unavailable == 0 => {
            return Err("a roll needs a surge or a max-unavailable of at least 1".to_owned());
        }
        Action::Roll => Step::Roll { nodes, surge, max_unavailable },
    }))
}

/// Advice to add nodes must not grow a pool that is being retired, nor a zone that is down.
pub fn nodes_not_to_copy(view: &View, proposal: &Proposal, targets: &NodeSet) -> NodeSet {
    let nodes = &*view.nodes;
    match proposal.action {
        None | Some(Action::Roll) => nodes.none(),
        Some(Action::Outage) if targets.len() > 1 => targets.clone(),
        Some(_) => {
            let leaving = nodes.pools().values().filter(|pool| pool.nodes.is_subset(targets));
            let retired = leaving.filter(|pool| pool.nodes.len() > 1 || proposal.pools.contains(&pool.name));
            retired.fold(nodes.none(), |set, pool| set.or(&pool.nodes))
        }
    }
}

/// What `having` asks of a node: for each key, one of its values.
pub fn requirements(proposal: &Proposal) -> Vec<Requirement> {
    let mut by_key: BTreeMap<&Text, Vec<Text>> = BTreeMap::new();
    proposal.having.iter().for_each(|(key, value)| by_key.entry(key).or_default().push(value.clone()));
    let sets = by_key.into_iter().map(|(key, values)| Requirement { key: key.clone(), operator: Operator::In, values });
    sets.chain(proposal.matching.iter().cloned()).collect()
}

/// Takes `node/NAME` too, and the start of one node's name up to a dot.
pub fn node_named(nodes: &NodeIndex, written: &Text) -> Result<Text, String> {
    if nodes.slot(written).is_some() {
        return Ok(written.clone());
    }
    let lower = written.to_lowercase();
    let short = lower.strip_prefix("node/").unwrap_or(&lower);
    let names = || nodes.nodes().iter().map(|node| &node.name);
    let begins = |name: &&Text| name.strip_prefix(short).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'));
    match names().filter(begins).collect::<Vec<_>>()[..] {
        [] => Err(format!("there is no node named {written:?}{}", alike(written, names()))),
        [only] => Ok(only.clone()),
        ref several => Err(format!("node {written:?} could be {}", words::some(several))),
    }
}

fn having(nodes: &NodeIndex, proposal: &Proposal) -> Result<NodeSet, String> {
    for (key, value) in &proposal.having {
        let unknown = || format!("no node has the label {key}{}", alike(key, nodes.labels().keys()));
        let values = nodes.labels().get(key).ok_or_else(unknown)?;
        if !values.contains_key(value) {
            let values = words::some(values.keys().map(|value| format!("{value:?}")));
            return Err(format!("no node has {key}={value:?}; the nodes have {values}"));
        }
    }
    let wanted = requirements(proposal);
    match wanted.iter().fold(nodes.all(), |set, wanted| set.and(&nodes.matching(wanted))) {
        _ if wanted.is_empty() => Ok(nodes.none()),
        none if none.is_empty() => Err(format!("no node has all of {}", words::all(&wanted))),
        chosen => Ok(chosen),
    }
}

fn check_removals(nodes: &NodeIndex, proposal: &Proposal, targets: &NodeSet) -> Result<(), String> {
    let keys = || nodes.members(targets).flat_map(|node| node.labels.keys());
    for edit in &proposal.labels {
        if let LabelEdit::Remove(key) = edit
            && !keys().any(|known| known == key)
        {
            return Err(format!(
                "no chosen node has the label {key}, so removing it changes nothing{}",
                alike(key, keys())
            ));
        }
    }
    let taints = || nodes.members(targets).flat_map(|node| &node.taints);
    for edit in &proposal.taints {
        if let TaintEdit::Remove(key, effect) = edit
            && !taints().any(|taint| taint.key == *key && (effect.is_empty() || taint.effect == *effect))
        {
            let (taint, near) = (edit.to_string(), alike(key, taints().map(|taint| &taint.key)));
            let taint = taint.trim_end_matches('-');
            return Err(format!("no chosen node has the taint {taint}, so removing it changes nothing{near}"));
        }
    }
    Ok(())
}

/// `; there is a and b`, or nothing.
pub fn alike<T: AsRef<str> + Display + Ord>(written: &str, known: impl Iterator<Item = T>) -> String {
    let is_close = |name: &str| {
        name.eq_ignore_ascii_case(written)
            || name.len().abs_diff(written.len()) <= 2 && strsim::osa_distance(name, written) <= 2
    };
    let is_near = |name: &str| name != written && (is_close(name) || name.rsplit('/').next() == Some(written));
    let mut near: Vec<T> = known.filter(|name| is_near(name.as_ref())).collect();
    near.sort();
    near.dedup();
    if near.is_empty() { String::new() } else { format!("; there is {}", words::some(near)) }
}
