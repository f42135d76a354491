//! Patches for the DaemonSets of an operator that never updates them.

use super::command::{Kubectl, Patch};
use crate::engine::findings::{Fix, RuleContext, Spec};
use crate::engine::model::{Constraints, Kind};
use crate::engine::operands::Fields;
use crate::engine::placement::NodeSet;

pub fn update_installers(cx: &RuleContext, spec: &Spec, left_out: &NodeSet) -> Option<Fix> {
    let summary = format!(
        "Give its DaemonSets the present selector and tolerations, which restarts their pods. That makes {} eligible.",
        cx.counted(left_out)
    );
    let patches: Vec<String> = installer_patches(cx, &spec.profile.own).into_iter().collect::<Option<_>>()?;
    (!patches.is_empty()).then(|| Fix { summary, command: Some(patches.join(" && ")), ..Fix::default() })
}

/// The commands that give each such DaemonSet this selector and these tolerations.
pub fn installer_patches(cx: &RuleContext, wanted: &Constraints) -> Vec<Option<String>> {
    let install = cx.install().filter(|install| install.rules().is_some_and(|rules| rules.installers_are_fixed));
    let fields = Fields::of_kind(Kind::DaemonSet.as_str());
    let patches = install.iter().flat_map(|install| &install.installers).filter_map(|installer| {
        let old = &*installer.controller.template.constraints;
        let (node_selector, tolerations) = (wanted.node_selector.clone(), wanted.tolerations.clone());
        let edits = fields.edits(old, &Constraints { node_selector, tolerations, ..old.clone() })?;
        (!edits.is_empty()).then(|| Kubectl::of(cx).patch(installer.key, &Patch::of_template(&fields, old, &edits)))
    });
    patches.collect()
}
