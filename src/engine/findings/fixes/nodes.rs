//! Fixes that edit nodes, with what they would do to every other workload.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::NodeEditEffect;
use super::command::{Kubectl, name};
use super::restart::all_of;
use super::trial::{Recreate, Trial};
use crate::engine::findings::{Fix, LostLabel, RuleContext, Spec};
use crate::engine::model::{Key, Requirement, Text, label, words};
use crate::engine::placement::{LabelEdit, NodeSet, Proposal, is_managed, is_pool_label};

/// More nodes than this are selected by a label, if one will do.
const FEW_NAMES: usize = 50;
/// More names than this make no pasteable line.
const MAX_NAMES: usize = 500;

pub struct NodeFix {
    pub fix: Fix,
    /// It takes no node from another workload.
    pub is_harmless: bool,
}

/// Sets a label on nodes, unless it states a fact that only the kubelet or the provider can know.
pub fn relabel(cx: &RuleContext, spec: &Spec, targets: &NodeSet, key: &Text, value: &Text) -> Option<NodeFix> {
    let facts =
        [label::OS, label::ARCH, label::HOSTNAME, label::ZONE, label::REGION, label::INSTANCE_TYPE, "metadata.name"];
    let overrules_an_opt_out = cx.nodes().matching(&Requirement::equals(key, &"false".into())).intersects(targets);
    if overrules_an_opt_out
        || facts.contains(&label::current(key))
        || is_pool_label(key)
        || label::check_key(key).and(label::check_value(value)).is_err()
    {
        return None;
    }
    let proposal = Proposal { labels: vec![LabelEdit::Set(key.clone(), value.clone())], ..Proposal::default() };
    let step = format!("Label {} with {key}={value:?}.", cx.counted(targets));
    let mut labelled = edit_nodes(
        cx,
        spec,
        targets,
        proposal,
        &step,
        (&["label", "nodes"], &[&format!("{key}={value}"), "--overwrite"]),
    )?;
    let managed = cx.nodes().members(targets).filter(|node| is_managed(node));
    let pools: BTreeSet<&Text> = managed.filter_map(|node| cx.nodes().pool_of(&node.name)).collect();
    if !pools.is_empty() {
        labelled.fix.summary += &format!(
            " An upgrade replaces these nodes and loses a label set with kubectl, so add it to the settings of {} {} too.",
            words::agree(pools.len(), "pool", "pools"),
            words::some(&pools)
        );
    }
    Some(labelled)
}

/// Puts a label back on the nodes that had it.
pub fn restore_label(cx: &RuleContext, spec: &Spec, former: &NodeSet, key: &Text, value: &Text) -> Option<NodeFix> {
    let mut restored = relabel(cx, spec, former, key, value)?;
    let nodes = cx.nodes().names(former).take(MAX_NAMES).cloned().collect();
    restored.fix.restores = Some(LostLabel { key: key.clone(), value: value.clone(), nodes });
    Some(restored)
}

/// The fix, if it makes one of the edited nodes eligible and every replica would then have a node.
pub fn edit_nodes(
    cx: &RuleContext,
    spec: &Spec,
    targets: &NodeSet,
    mut proposal: Proposal,
    step: &str,
    (verb, arguments): (&[&str], &[&str]),
) -> Option<NodeFix> {
    let (nodes, key) = (cx.nodes(), &cx.subject.key);
    let named = choose(cx, targets, &mut proposal)?;
    let effect = cx.node_edit(&proposal, || NodeEditEffect::of(cx, &proposal, targets));
    let opened = spec.profile.eligible(&effect.edited).and(&spec.profile.selected(&effect.edited));
    if opened.is_empty() || effect.stranded.contains(key) {
        return None;
    }
    // What admission refuses of its own pods is another finding's business.
    if effect.not_running.iter().any(|(subject, cause)| subject != key || cause.unschedulable().is_some()) {
        return None;
    }
    // An index of every node is costly, and needed only where the other nodes count.
    let trial = Trial::unchanged(cx, spec);
    let on_edited = trial.is_per_node().then(|| trial.run_on(&effect.edited, Recreate::None));
    let placed = on_edited.flatten().or_else(|| {
        let edit = |(slot, node): (usize, &Arc<_>)| match targets.contains(slot) {
            true => proposal.edit_node(node).map(Arc::new),
            false => Some(node.clone()),
        };
        let all =
            effect.whole.get_or_init(|| nodes.followed_by(nodes.iter().filter_map(edit).collect(), &[], Vec::new()));
        trial.run_on(all, Recreate::None)
    })?;
    let opened = match opened.len() == targets.len() {
        true => words::agree(opened.len(), "it", "them").to_owned(),
        false => cx.counted(&nodes.named(effect.edited.names(&opened))),
    };
    let others = |subjects: &[Key]| words::some(subjects.iter().filter(|subject| *subject != key));
    let (stranded, shrunk) = (others(&effect.stranded), others(&effect.shrunk));
    let mut summary = match stranded.is_empty() {
        true => format!("{step} That makes {opened} eligible, and leaves no other workload without a node."),
        false => format!("{step} That makes {opened} eligible, but leaves {stranded} with no eligible node."),
    };
    if !shrunk.is_empty() {
        summary += &format!(" It takes nodes away from {shrunk}.");
    }
    let (kubectl, is_harmless) = (Kubectl::of(cx), stranded.is_empty() && shrunk.is_empty());
    summary.extend([placed.caveat(), if is_harmless { " Nothing restarts." } else { "" }]);
    let named: Vec<&str> = named.iter().map(String::as_str).collect();
    let mut commands = vec![kubectl.line("", &[verb, &named, arguments].concat())];
    if cx.subject.controller.is_some_and(|own| own.rollout.paused)
        && cx.subject.runs.is_empty()
        && !cx.subject.is_manifest()
    {
        summary += " It is paused and has created no pod, so the command also resumes it.";
        commands.push(kubectl.on(key, &["rollout", "resume"], &[]));
    }
    let what_if = (proposal.nodes.len() <= FEW_NAMES).then(|| proposal.query_string());
    Some(NodeFix { fix: Fix { summary, command: all_of(commands), what_if, ..Fix::default() }, is_harmless })
}

/// Has the proposal choose these nodes, and gives the words by which kubectl does.
fn choose(cx: &RuleContext, targets: &NodeSet, proposal: &mut Proposal) -> Option<Vec<String>> {
    let nodes = cx.nodes();
    let labels = nodes.members(targets).next()?.labels.iter().filter(|_| targets.len() > FEW_NAMES);
    let mut shared = labels.filter(|(key, value)| nodes.matching(&Requirement::equals(key, value)) == *targets);
    if let Some((key, value)) = shared.next() {
        proposal.having = [(key.clone(), value.clone())].into();
        return Some(vec!["-l".to_owned(), format!("{key}={value}")]);
    }
    proposal.nodes = nodes.names(targets).cloned().collect();
    proposal.nodes.iter().map(|node| name(node).filter(|_| targets.len() <= MAX_NAMES).map(str::to_owned)).collect()
}
