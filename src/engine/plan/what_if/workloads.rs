//! Finds the workloads that a proposal names: one by one, by a pattern, or by a policy.

use super::scope::alike;
use crate::engine::analysis::{View, Workload};
use crate::engine::model::{Activity, Key, Kind, ManagedBy, Taint, label};
use crate::engine::placement::{LabelEdit, Mode, Proposal};
use crate::engine::settings::{Policy, glob};

pub fn is_pattern(key: &Key) -> bool {
    [&key.kind, &key.namespace, &key.name].iter().any(|part| part.contains('*'))
}

/// The proposal with its patterns and policy replaced by the workloads and the edits that they stand for.
pub fn resolve(view: &View, proposal: &Proposal) -> Result<Proposal, String> {
    let (mut proposal, mut found) = (proposal.clone(), Vec::new());
    for written in &proposal.workloads {
        if !is_pattern(written) {
            let namespace = written.namespace.non_empty().filter(|_| written.kind.is_empty());
            let name = if written.kind.is_empty() { written.name.to_string() } else { written.to_string() };
            found.push(view.find_subject(&name, namespace.as_deref(), None)?);
            continue;
        }
        let names_kind = !written.kind.is_empty() && !written.kind.contains('*');
        let matches = |key: &Key| {
            (written.kind.is_empty() || key.is_kind(&written.kind) || glob(&written.kind, &key.kind))
                && (written.namespace.is_empty() || glob(&written.namespace, &key.namespace))
                && glob(&written.name, &key.name)
                && (names_kind || !key.is(Kind::DaemonSet))
        };
        let count = found.len();
        found.extend(editable(view).map(|workload| &workload.subject).filter(|key| matches(key)).cloned());
        if found.len() == count {
            return Err(format!("no workload matches {}", written.to_string().trim_start_matches('/')));
        }
    }
    if let Some(name) = proposal.policy.clone() {
        let policies = &view.settings.policies;
        let unknown =
            || format!("there is no policy named {name:?}{}", alike(&name, policies.iter().map(|it| &it.name)));
        let policy = policies.iter().find(|policy| policy.name == name).ok_or_else(unknown)?;
        if policy.every_node {
            return Err(format!("policy {name} puts DaemonSets on every node, and so moves no workload"));
        }
        found.extend(covered(view, policy).map(|workload| workload.subject.clone()));
        proposal
            .select
            .extend(policy.node_selector.iter().map(|(key, value)| LabelEdit::Set(key.clone(), value.clone())));
        proposal.tolerate.extend(shared_taints(view, policy));
    }
    found.sort();
    found.dedup();
    Ok(Proposal { workloads: found, ..proposal })
}

/// Those that a person would edit, and not their operator or a kubelet's file.
fn editable(view: &View) -> impl Iterator<Item = &Workload> {
    let is_own =
        |it: &&Workload| !matches!(&it.facts.managed_by, Some(ManagedBy::Owner(owner)) if is_editable(view, owner));
    let all = view.workloads.values().map(|workload| &**workload);
    all.filter(|it| it.facts.activity != Activity::Finished && it.profile.mode != Mode::Static).filter(is_own)
}

fn is_editable(view: &View, owner: &Key) -> bool {
    view.cluster.as_ref().is_some_and(|cluster| cluster.get(owner).is_some())
}

/// The workloads that a policy wants on its nodes.
fn covered<'v>(view: &'v View, policy: &'v Policy) -> impl Iterator<Item = &'v Workload> {
    editable(view).filter(|workload| policy.covers(&workload.subject) && workload.profile.mode == Mode::Scheduled)
}

/// The lasting taints that all of the policy's nodes have or, where it has none yet, those of its declared pool.
fn shared_taints(view: &View, policy: &Policy) -> Vec<Taint> {
    let members = view.nodes.matching_labels(&policy.node_selector);
    if members.is_empty() {
        let is_its_pool = |labels| label::contains_all(labels, &policy.node_selector);
        let pool = view.settings.pools.declared.iter().find(|pool| is_its_pool(&pool.labels));
        return pool.map(|pool| pool.taints.clone()).unwrap_or_default();
    }
    let shared = view.nodes.taints().iter().filter(|(taint, nodes)| taint.blocks() && members.is_subset(nodes));
    shared.map(|(taint, _)| taint).filter(|taint| !taint.is_transient()).cloned().collect()
}
