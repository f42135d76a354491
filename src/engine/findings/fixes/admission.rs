//! The fixes for pods that never reach the scheduler, or reach it with more than their template says.

use super::draft::Draft;
use crate::engine::findings::diagnosis::near_miss::is_typo;
use crate::engine::findings::{Fix, RuleContext, Spec};
use crate::engine::model::{Kind, Requirement};
use crate::engine::placement::{NodeSet, Refusal};

pub fn for_refusal(cx: &RuleContext, spec: &Spec, refusal: &Refusal) -> Option<Fix> {
    let draft = Draft::new(cx, spec);
    match refusal {
        Refusal::UnknownRuntimeClass(name) => {
            let meant =
                cx.cluster().of_kind(Kind::RuntimeClass).map(|(key, _)| &key.name).find(|it| is_typo(it, name))?;
            draft.edit(format!("use RuntimeClass {meant}"), |own| own.runtime_class = Some(meant.clone())).offer()
        }
        Refusal::Clash { key, .. } => draft
            .edit(format!("drop {key} from its own selector"), |own| own.node_selector.retain(|own, _| own != key))
            .tolerating_what_it_must()
            .offer(),
    }
}

pub fn without_node_name(cx: &RuleContext, spec: &Spec) -> Option<Fix> {
    Draft::new(cx, spec).edit("remove the nodeName".to_owned(), |own| own.node_name = None).offer()
}

/// Writes into the template what admission adds, so that no pod is made for the `stuck` nodes.
pub fn narrowed_to(cx: &RuleContext, spec: &Spec, added: &Requirement, stuck: &NodeSet) -> Option<Fix> {
    Draft::new(cx, spec).pin(&added.key, added.values.first()?).offer_if(|_, eligible| !eligible.intersects(stuck))
}
