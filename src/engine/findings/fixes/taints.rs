//! The fixes for nodes that match, but are tainted or cordoned.

use super::draft::Draft;
use super::nodes::edit_nodes;
use crate::engine::findings::diagnosis::taints::Blocked;
use crate::engine::findings::{Fix, RuleContext, Spec, Wording};
use crate::engine::model::Taint;
use crate::engine::placement::Proposal;

/// `groups` has the nearest to usable first.
pub fn for_taints(cx: &RuleContext, spec: &Spec, groups: &[Blocked]) -> Vec<Option<Fix>> {
    let Some(closest) = groups.first() else { return Vec::new() };
    if closest.lasting().next().is_none() {
        return vec![uncordon(cx, spec, closest)];
    }
    let tolerable = groups.iter().filter(|group| !group.taints.iter().any(Taint::is_transient));
    tolerable.take(2).map(|group| Draft::new(cx, spec).tolerate(&group.taints).offer()).collect()
}

fn uncordon(cx: &RuleContext, spec: &Spec, Blocked { taints, nodes }: &Blocked) -> Option<Fix> {
    let proposal = (*taints == [Taint::cordon()]).then(|| Proposal { cordon: Some(false), ..Proposal::default() })?;
    let step = format!("Uncordon {} once the maintenance is over.", Wording::READER.counted(nodes));
    edit_nodes(cx, spec, &nodes.set, proposal, &step, (&["uncordon"], &[])).map(|it| it.fix)
}
