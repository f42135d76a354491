//! A proposal's edits of labels, taints and constraints, as changes for the simulator.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::scope::alike;
use super::sizing::added_nodes;
use crate::engine::analysis::View;
use crate::engine::model::{
    Activity, Cluster, Constraints, Controller, Key, Kind, Node, Object, Pod, Resource, Strategy, Template, words,
};
use crate::engine::operands::placements;
use crate::engine::placement::proposal::TaintEdit;
use crate::engine::placement::{LabelEdit, NodeSet, Owners, Proposal};
use crate::engine::simulation::Change;

/// Of workloads that are named `in_bulk`, by a pattern or a policy, those to which the edit makes no difference are
/// passed over.
pub fn changes(view: &View, proposal: &Proposal, targets: &NodeSet, in_bulk: bool) -> Result<Vec<Change>, String> {
    let Some(cluster) = &view.cluster else { return Ok(Vec::new()) };
    let (owners, mut changes) = (Owners { cluster, settings: &view.settings }, added_nodes(view, proposal)?);
    if proposal.edits_workload() && proposal.workloads.is_empty() && proposal.policy.is_none() {
        return Err("name the workload that is to change".to_owned());
    }
    check_tolerations(view, proposal)?;
    let (mut refusal, count) = (None, changes.len());
    for key in proposal.workloads.iter().filter(|_| proposal.edits_workload()) {
        match edit_workload(view, owners, key, proposal) {
            Ok(own) => changes.extend(own),
            Err(why) if in_bulk => refusal = refusal.or(Some(why)),
            Err(why) => return Err(why),
        }
    }
    if let Some(why) = refusal.filter(|_| changes.len() == count && proposal.policy.is_none()) {
        return Err(why);
    }
    if proposal.edits_nodes() {
        changes.extend(edit_nodes(view, cluster, &Proposal { action: None, ..proposal.clone() }, targets)?);
    }
    Ok(changes)
}

fn edit_nodes(view: &View, cluster: &Cluster, proposal: &Proposal, targets: &NodeSet) -> Result<Vec<Change>, String> {
    let old = view.nodes.names(targets).filter_map(|name| cluster.find::<Node>("", name));
    let edited = old.filter_map(|old| proposal.edit_node(old).filter(|new| new != &**old));
    let changes: Vec<Change> = edited.map(|new| Change::Apply(Key::node(&new.name), new.into())).collect();
    if changes.is_empty() {
        let (nodes, verb) = (words::some(view.nodes.names(targets)), words::agree(targets.len(), "is", "are"));
        return Err(format!("this changes nothing: {nodes} {verb} so already"));
    }
    Ok(changes)
}

fn edit_workload(view: &View, owners: Owners, key: &Key, proposal: &Proposal) -> Result<Vec<Change>, String> {
    let checked = |old: &Constraints| check(key, proposal, old).map(|()| proposal.edit_constraints(old));
    let edited =
        |old: &Template| Template { constraints: proposal.edit_constraints(&old.constraints).into(), ..old.clone() };
    let recreate = |pod: &Arc<Pod>| Change::Recreate { pod: pod.key.clone(), template: Some(edited(&pod.template)) };
    match owners.cluster.get(key) {
        Some(Object::Controller(old)) if old.replicas.is_some() || proposal.replicas.is_none() => {
            let activity = |count| if count == 0 { Activity::Idle } else { Activity::Active };
            let scaled = proposal.replicas.filter(|count| Some(*count) != old.replicas);
            let new = scaled.map(|count| Controller {
                replicas: Some(count),
                wanted: count,
                activity: activity(count),
                ..Controller::clone(old)
            });
            match new {
                Some(new) if !proposal.changes_constraints() => {
                    Ok(vec![Change::Apply(key.clone(), new.into()), Change::Retry(key.clone())])
                }
                None if !proposal.changes_constraints() => {
                    Err(format!("this changes nothing: {key} has that many replicas"))
                }
                new => {
                    checked(&old.template.constraints)?;
                    Ok(with_template(owners, key, new.as_ref().unwrap_or(old), edited(&old.template)))
                }
            }
        }
        _ if proposal.replicas.is_some() => Err(format!("{key} has no replicas that Bayplan can scale")),
        Some(Object::Pod(pod)) => checked(&pod.template.constraints).map(|_| vec![recreate(pod)]),
        Some(Object::Resource(old)) => {
            let parts = view.settings.adapter_for(key).map(|adapter| placements(adapter, &old.body)).transpose()?;
            let part =
                parts.into_iter().flatten().next().ok_or_else(|| format!("{key} has no constraints to change"))?;
            let edits = part.fields.edits(&part.profile.own, &checked(&part.profile.own)?);
            let mut body = old.body.clone();
            for (path, value) in edits.ok_or_else(|| format!("a {} cannot express that change", key.kind))? {
                path.set(&mut body, value);
            }
            let members = owners.members(key);
            let mut changes = vec![Change::Apply(key.clone(), Resource { body, meta: old.meta.clone() }.into())];
            changes.extend(members.pods.iter().filter(|pod| !pod.terminating).map(recreate));
            // With several children, there is no telling which of them the constraints are for.
            if let [child] = &members.children[..]
                && let Some(old) = owners.cluster.controller(child)
            {
                changes.extend(with_template(owners, child, old, edited(&old.template)));
            }
            Ok(changes)
        }
        _ => Err(format!("there is no workload {key} whose constraints Bayplan reads")),
    }
}

/// Gives a controller a new template, and deletes the pods that it would not replace by itself.
pub fn with_template(owners: Owners, key: &Key, old: &Controller, template: Template) -> Vec<Change> {
    let rolls_out = old.rollout.strategy != Strategy::OnDelete && !old.rollout.paused;
    let is_set = key.is(Kind::StatefulSet);
    let must_be_deleted = |pod: &Arc<Pod>| match pod.node {
        _ if pod.terminating => false,
        // A StatefulSet waits for ever for a Pending pod, even with a corrected template.
        None => !rolls_out || is_set,
        // A Job's pod runs to its end as it is.
        Some(_) => !rolls_out && !pod.owner.as_ref().is_some_and(|owner| owner.is(Kind::Job)),
    };
    let recreate =
        |pod: Arc<Pod>| Change::Recreate { pod: pod.key.clone(), template: (!is_set).then(|| template.clone()) };
    let mut changes: Vec<Change> = owners.members(key).pods.into_iter().filter(must_be_deleted).map(recreate).collect();
    changes.push(Change::Apply(key.clone(), Controller { template, ..old.clone() }.into()));
    changes
}

fn check(key: &Key, proposal: &Proposal, old: &Constraints) -> Result<(), String> {
    let selector = &proposal.constraints.as_ref().unwrap_or(old).node_selector;
    for edit in &proposal.select {
        if let LabelEdit::Remove(label) = edit
            && !selector.contains_key(label)
        {
            let near = alike(label, selector.keys());
            return Err(format!("{key} does not select by {label}, so removing it changes nothing{near}"));
        }
    }
    match proposal.edit_constraints(old) == *old {
        true => Err(format!("this changes nothing: {key} has these constraints already")),
        false => Ok(()),
    }
}

fn check_tolerations(view: &View, proposal: &Proposal) -> Result<(), String> {
    let added =
        proposal.taints.iter().filter_map(|edit| if let TaintEdit::Set(taint) = edit { Some(taint) } else { None });
    let of_pools = view.nodes.scalable().iter().flat_map(|pool| &pool.taints);
    let of_nodes = view.nodes.nodes().iter().flat_map(|node| &node.taints).chain(view.nodes.taints().keys());
    let known = of_nodes.chain(of_pools).chain(added);
    if let Some(unknown) =
        proposal.tolerate.iter().find(|it| !known.clone().any(|taint| taint.to_string() == it.to_string()))
    {
        let same_key: BTreeSet<_> = known.clone().filter(|it| it.key == unknown.key).collect();
        return Err(match same_key.is_empty() {
            true => format!("no node has a taint {}{}", unknown.key, alike(&unknown.key, known.map(|it| &it.key))),
            false => format!("no node has the taint {unknown}; there is {}", words::some(same_key)),
        });
    }
    Ok(())
}
