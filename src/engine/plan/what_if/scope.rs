//! Finds what a scenario names. A slip must be an error, since it would otherwise get an all-clear.

use std::fmt::Display;

use crate::engine::analysis::View;
use crate::engine::model::{Requirement, Text, words};
use crate::engine::placement::scenario::{Action, TaintEdit};
use crate::engine::placement::{LabelEdit, NodeIndex, NodeSet, Scenario};

pub const NOTHING_TO_TRY: &str =
    "there is nothing to try yet; give an action such as drain, a label, a taint or a selector";

/// The scenario with its nodes and workload under their full names, and the nodes that it chooses.
pub fn resolve(view: &View, scenario: &Scenario) -> Result<(Scenario, NodeSet), String> {
    let (nodes, mut scenario) = (&*view.nodes, scenario.clone());
    if let Some(written) = &mut scenario.workload {
        *written = view.find_subject(written.to_string().trim_start_matches('/'), None, None)?;
    }
    scenario.nodes = scenario.nodes.iter().map(|name| node_named(nodes, name)).collect::<Result<_, _>>()?;
    let mut targets = nodes.named(&scenario.nodes).or(&having(nodes, &scenario)?);
    for name in &scenario.pools {
        let unknown = || format!("there is no pool named {name:?}{}", alike(name, nodes.pools().keys()));
        targets = targets.or(&nodes.pools().get(name).ok_or_else(unknown)?.nodes);
    }
    if scenario.is_empty() {
        return Err(NOTHING_TO_TRY.to_owned());
    }
    if (scenario.edits_nodes() || scenario.action.is_some()) && targets.is_empty() {
        return Err("no node is chosen: name nodes, a pool that has some, or a label that they have".to_owned());
    }
    check_removals(nodes, &scenario, &targets)?;
    Ok((scenario, targets))
}

/// A roll's surge, and how many nodes may be unavailable. As on a managed pool, a surge alone takes none away.
pub fn pace(scenario: &Scenario) -> Result<(usize, usize), String> {
    let surge = scenario.surge.unwrap_or(0);
    match scenario.max_unavailable.unwrap_or((surge == 0).into()) {
        _ if scenario.action != Some(Action::Roll) && scenario.surge.or(scenario.max_unavailable).is_some() => {
            Err("surge and max-unavailable are for a roll".to_owned())
        }
        0 if surge == 0 => Err("a roll needs a surge or a max-unavailable of at least 1".to_owned()),
        unavailable => Ok((surge, unavailable)),
    }
}

/// Takes `node/NAME` too, and the start of one node's name up to a dot.
fn node_named(nodes: &NodeIndex, written: &Text) -> Result<Text, String> {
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

fn having(nodes: &NodeIndex, scenario: &Scenario) -> Result<NodeSet, String> {
    for (key, value) in &scenario.having {
        let unknown = || format!("no node has the label {key}{}", alike(key, nodes.labels().keys()));
        let values = nodes.labels().get(key).ok_or_else(unknown)?;
        if !values.contains_key(value) {
            let values = words::some(values.keys().map(|value| format!("{value:?}")));
            return Err(format!("no node has {key}={value:?}; the nodes have {values}"));
        }
    }
    match nodes.matching_labels(&scenario.having) {
        _ if scenario.having.is_empty() => Ok(nodes.none()),
        none if none.is_empty() => Err(format!("no node has all of {}", Requirement::describe_all(&scenario.having))),
        chosen => Ok(chosen),
    }
}

fn check_removals(nodes: &NodeIndex, scenario: &Scenario, targets: &NodeSet) -> Result<(), String> {
    let keys = || nodes.members(targets).flat_map(|node| node.labels.keys());
    for edit in &scenario.labels {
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
    for edit in &scenario.taints {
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
    let is_close = |name: &str| name.len().abs_diff(written.len()) <= 2 && strsim::osa_distance(name, written) <= 2;
    let is_near = |name: &str| name != written && (is_close(name) || name.rsplit('/').next() == Some(written));
    let mut near: Vec<T> = known.filter(|name| is_near(name.as_ref())).collect();
    near.sort();
    near.dedup();
    if near.is_empty() { String::new() } else { format!("; there is {}", words::some(near)) }
}
