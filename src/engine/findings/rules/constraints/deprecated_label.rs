//! `deprecated-label`: a constraint uses a deprecated well-known label or taint.

use crate::engine::findings::fixes::{Draft, replace_requirement};
use crate::engine::findings::{Evidence, Fault, Fix, Row, RuleContext, Spec, Wording};
use crate::engine::model::{Code, Requirement, Text, Toleration, label};
use crate::engine::placement::Mode;

#[derive(Debug)]
struct Deprecated {
    is_taint: bool,
    old: Text,
    new: &'static str,
}

pub fn check(cx: &RuleContext) -> Vec<Fault> {
    cx.subject.specs.iter().filter(|spec| spec.profile.mode != Mode::Static).flat_map(check_spec).collect()
}

fn check_spec(spec: &Spec) -> Vec<Fault> {
    let own = &spec.written.profile.own;
    let topology = spec.template.iter().map(|template| &template.needs).flat_map(|needs| {
        let of_terms = needs.affinity.iter().chain(&needs.anti_affinity).map(|term| &term.topology_key);
        of_terms.chain(needs.spread.iter().map(|spread| &spread.topology_key))
    });
    let labels: Vec<Text> = own.requirements().map(|wanted| wanted.key).chain(topology.cloned()).collect();
    let taints: Vec<Text> = own.tolerations.iter().map(|toleration| toleration.key.clone()).collect();
    let mut faults = Vec::new();
    for (keys, is_taint) in [(labels, false), (taints, true)] {
        for old in &keys {
            // Naming both is how a chart serves old and new clusters.
            let Some(new) = label::replacement(old).filter(|new| !keys.iter().any(|key| key == new)) else { continue };
            let wanted = own.requirements().find(|wanted| wanted.key == *old);
            let path = wanted.map_or_else(|| spec.written.fields.tolerations.clone(), |wanted| spec.path_of(&wanted));
            let evidence = Deprecated { is_taint, old: old.clone(), new };
            faults.push(Fault::new(Code::DeprecatedLabel, format!("deprecated {old}"), evidence).of(spec).at(path));
        }
    }
    faults
}

impl Evidence for Deprecated {
    fn say(&self, wording: &Wording) -> String {
        let noun = if self.is_taint { "taint" } else { "label" };
        format!("It uses the deprecated {noun} {}{}; its successor is {}.", self.old, wording.part(), self.new)
    }

    fn rows(&self, _: &Wording) -> Vec<Row> {
        vec![("Deprecated", self.old.to_string()), ("Successor", self.new.to_owned())]
    }

    fn fixes(&self, cx: &RuleContext, spec: &Spec) -> Vec<Option<Fix>> {
        let (old, new, own) = (&self.old, self.new, &spec.written.profile.own);
        let draft = Draft::new(cx, spec).edit(format!("use {new} for {old}"), |edited| {
            for wanted in own.requirements().filter(|wanted| wanted.key == *old) {
                replace_requirement(edited, &wanted, Some(&Requirement { key: new.into(), ..wanted.clone() }));
            }
            let tolerated = own.tolerations.iter().filter(|toleration| toleration.key == *old);
            edited.tolerations.extend(tolerated.map(|toleration| Toleration { key: new.into(), ..toleration.clone() }));
        });
        vec![draft.offer_if(|_, eligible| spec.eligible.is_subset(eligible))]
    }
}
