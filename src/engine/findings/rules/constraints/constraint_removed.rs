//! `constraint-removed`: a manifest drops a selector that the object in the cluster has, which makes more nodes eligible.

use crate::engine::findings::fixes::Draft;
use crate::engine::findings::{Evidence, Fault, Fix, Nodes, Row, RuleContext, Spec, Wording};
use crate::engine::model::{Code, Operator, Requirement, label};
use crate::engine::placement::NodeSet;

#[derive(Debug)]
struct Removed {
    wanted: Requirement,
    opened: Nodes,
}

pub fn check(cx: &RuleContext) -> Vec<Fault> {
    cx.next_specs().flat_map(|spec| check_spec(cx, spec)).collect()
}

fn check_spec(cx: &RuleContext, spec: &Spec) -> Vec<Fault> {
    let is_same_part = |old: &&Spec| {
        old.written.name == spec.written.name
            && (!old.written.name.is_empty() || old.written.fields.base == spec.written.fields.base)
    };
    let Some(old) = cx.subject.replaces.iter().flatten().find(is_same_part) else { return Vec::new() };
    let is_kept = |wanted: &Requirement| {
        spec.profile.requirements().any(|new| label::current(&new.key) == label::current(&wanted.key))
    };
    let fault = |wanted: Requirement| {
        let matching = cx.nodes().matching(&wanted);
        let opened = NodeSet::clone(&spec.eligible).minus(&old.eligible).minus(&matching);
        // Dropping a selector that matched nothing is a repair.
        if opened.is_empty() || matching.is_empty() {
            return None;
        }
        let (key, evidence) = (wanted.key.clone(), Removed { wanted, opened: Nodes::of(cx.nodes(), &opened) });
        let fault = Fault::new(Code::ConstraintRemoved, format!("removed {key}"), evidence);
        Some(fault.of(spec).about([key]).at(spec.selector_path()))
    };
    old.written.profile.own.requirements().filter(|wanted| !is_kept(wanted)).filter_map(fault).collect()
}

impl Evidence for Removed {
    fn say(&self, wording: &Wording) -> String {
        let (wanted, part, opened) = (&self.wanted, wording.part(), wording.counted(&self.opened));
        format!("It drops {wanted}{part}, although the object in the cluster has it, which makes {opened} eligible.")
    }

    fn rows(&self, wording: &Wording) -> Vec<Row> {
        vec![("Drops", self.wanted.to_string()), ("Newly eligible", wording.counted(&self.opened))]
    }

    fn fixes(&self, cx: &RuleContext, spec: &Spec) -> Vec<Option<Fix>> {
        let (draft, wanted) = (Draft::new(cx, spec), &self.wanted);
        vec![match (wanted.operator, &wanted.values[..]) {
            (Operator::In, [value]) => draft.pin(&wanted.key, value).offer(),
            _ => draft.require(wanted).offer(),
        }]
    }
}
