//! The fixes for selectors that miss, safest first: the workload's own spec before any node.

use super::command::Kubectl;
use super::draft::{Draft, replace_requirement};
use super::nodes::{NodeFix, relabel};
use super::rehearsal::{Rehearsal, Remake};
use super::restart::all_of;
use crate::engine::findings::diagnosis::lost_label::former_nodes;
use crate::engine::findings::diagnosis::mismatch::{Demand, Mismatch};
use crate::engine::findings::diagnosis::near_miss::{Likeness, NearMiss, is_flag, is_slip};
use crate::engine::findings::{Fix, RuleContext, Spec};
use crate::engine::model::{Operator, Requirement, Text, label};
use crate::engine::placement::{NodeIndex, NodeSet, Origin, Profile};

pub fn for_mismatch(cx: &RuleContext, spec: &Spec, mismatch: &Mismatch) -> Vec<Option<Fix>> {
    let mut fixes = match mismatch {
        Mismatch::Near(misses, close) => for_near_misses(cx, spec, misses, &close.set),
        Mismatch::Absent { demands, rest, .. } => for_absent(cx, spec, demands, rest),
        Mismatch::Apart(_) => {
            // Dropping what the present pods' nodes lack moves nothing, so it comes first.
            let mut demands: Vec<Demand> = mismatch.blamed().into_iter().cloned().collect();
            demands.sort_by_key(|demand| demand.passing.intersects(&cx.occupied()));
            demands.chunks(1).map(|demand| dropping(cx, spec, demand)).collect()
        }
        Mismatch::NoNodes => Vec::new(),
        Mismatch::EmptyTerms => vec![
            Draft::new(cx, spec)
                .edit("remove the required node affinity".to_owned(), |own| own.affinity = None)
                .offer(),
        ],
    };
    if mismatch.blamed().iter().any(|demand| matches!(demand.origin, Origin::Namespace(_))) {
        fixes.push(without_namespace_selector(cx, spec));
    }
    fixes
}

fn for_near_misses(cx: &RuleContext, spec: &Spec, misses: &[(Demand, NearMiss)], close: &NodeSet) -> Vec<Option<Fix>> {
    let rewrite = |new: &dyn Fn(&Demand, &NearMiss) -> Requirement| {
        let edited = misses.iter().fold(Draft::new(cx, spec), |draft, (demand, miss)| {
            let (old, new) = (&demand.wanted, new(demand, miss));
            let step = match new.operator {
                Operator::Exists => format!("require {} with the operator Exists in place of {old}", new.key),
                _ => format!("select {new} in place of {old}"),
            };
            draft.edit(step, |own| replace_requirement(own, old, Some(&new)))
        });
        edited.tolerating_what_it_must().offer()
    };
    let as_present = |demand: &Demand, miss: &NearMiss| match demand.wanted.operator {
        Operator::Exists => Requirement::exists(&miss.key),
        _ => {
            let is_meant = |value: &&Text| miss.likeness == Likeness::ValueTypo && is_slip(value, &miss.value);
            let kept = demand
                .wanted
                .values
                .iter()
                .filter(|value| demand.wanted.values.len() > 1 && !is_meant(value) && **value != miss.value);
            Requirement {
                values: kept.cloned().chain([miss.value.clone()]).collect(),
                ..Requirement::equals(&miss.key, &miss.value)
            }
        }
    };
    let portable = |demand: &Demand, miss: &NearMiss| match is_flag(&miss.value)
        && (miss.likeness == Likeness::Equivalent || miss.key.starts_with(label::ROLE_PREFIX))
    {
        true => widened(
            &Requirement { key: miss.key.clone(), ..demand.wanted.clone() },
            std::slice::from_ref(miss),
            cx.nodes(),
        ),
        false => as_present(demand, miss),
    };
    let mut fixes = vec![rewrite(&portable), rewrite(&as_present)];
    // Writing a typo or a retired name onto nodes would only spread it.
    if let [(demand, miss)] = misses
        && (miss.likeness == Likeness::Equivalent
            || miss.likeness == Likeness::RenamedKey && label::replacement(&demand.wanted.key).is_none()
            || fixes.iter().all(Option::is_none))
    {
        fixes.push(labelling(cx, spec, close, &demand.wanted).map(|it| it.fix));
    }
    fixes
}

/// The requirement that also accepts these equivalent values: `Exists`, unless that would take in a node that opted out.
pub fn widened(wanted: &Requirement, misses: &[NearMiss], nodes: &NodeIndex) -> Requirement {
    let mut present = nodes.labels().get(&wanted.key).into_iter().flat_map(|values| values.keys());
    if wanted.values.iter().all(|value| is_flag(value)) && present.all(|value| is_flag(value)) {
        return Requirement::exists(&wanted.key);
    }
    let mut values: Vec<Text> = wanted.values.iter().chain(misses.iter().map(|miss| &miss.value)).cloned().collect();
    values.sort();
    values.dedup();
    Requirement { key: wanted.key.clone(), operator: Operator::In, values }
}

fn for_absent(cx: &RuleContext, spec: &Spec, demands: &[Demand], rest: &NodeSet) -> Vec<Option<Fix>> {
    let dropped = dropping(cx, spec, demands);
    let [Demand { wanted, .. }] = demands else { return vec![dropped] };
    let former = former_nodes(cx, wanted).or(&cx.occupied().and(rest));
    match labelling(cx, spec, &former, wanted) {
        Some(NodeFix { fix, is_harmless: true }) => vec![Some(fix), dropped],
        Some(NodeFix { fix, .. }) => vec![dropped, Some(fix)],
        None => vec![dropped, labelling_anew(cx, spec, wanted, rest)],
    }
}

/// Labels as few nodes as the replicas need, of those that have no value for the key.
fn labelling_anew(cx: &RuleContext, spec: &Spec, wanted: &Requirement, rest: &NodeSet) -> Option<Fix> {
    let nodes = cx.nodes();
    let mut profile = Profile::clone(&spec.profile);
    replace_requirement(&mut profile.own, wanted, None);
    profile.added.iter_mut().for_each(|added| added.node_selector.retain(|key, _| *key != wanted.key));
    profile.own.require(&Requirement { operator: Operator::DoesNotExist, ..Requirement::exists(&wanted.key) });
    profile.own.require(&Requirement {
        operator: Operator::NotIn,
        ..Requirement::equals(&label::OS.into(), &"windows".into())
    });
    let mut targets = profile.eligible(nodes).and(rest);
    if spec.is_scheduled() {
        let used = Rehearsal { profile: &profile, ..Rehearsal::unchanged(cx, spec) }.run(Remake::All)?.nodes;
        let first = || nodes.set(nodes.slotted(&targets).map(|(slot, _)| slot).take(1));
        targets = if used.is_empty() { first() } else { used };
    }
    let fix = labelling(cx, spec, &targets, wanted)?.fix;
    Some(Fix { summary: format!("{} Do this only where the label is true.", fix.summary), ..fix })
}

fn labelling(cx: &RuleContext, spec: &Spec, targets: &NodeSet, wanted: &Requirement) -> Option<NodeFix> {
    let value = match wanted.operator {
        Operator::In => wanted.values.first()?.clone(),
        Operator::Exists => "true".into(),
        _ => return None,
    };
    relabel(cx, spec, targets, &wanted.key, &value)
}

fn dropping(cx: &RuleContext, spec: &Spec, demands: &[Demand]) -> Option<Fix> {
    // A pod cannot do without its platform.
    if demands.iter().any(|demand| [label::OS, label::ARCH].contains(&label::current(&demand.wanted.key))) {
        return None;
    }
    let edited = demands.iter().fold(Draft::new(cx, spec), |draft, Demand { wanted, .. }| {
        draft.edit(format!("drop the requirement {wanted}"), |own| replace_requirement(own, wanted, None))
    });
    // An installer with no selector left would install on every node.
    edited
        .tolerating_what_it_must()
        .offer_if(|profile, _| spec.is_scheduled() || profile.own.requirements().next().is_some())
}

fn without_namespace_selector(cx: &RuleContext, spec: &Spec) -> Option<Fix> {
    let name = &cx.subject.key.namespace;
    let annotation = cx.cluster().namespace(name)?.selector_annotation;
    let mut profile = Profile::clone(&spec.profile);
    profile.added.retain(|added| !matches!(added.origin, Origin::Namespace(_)));
    let eligible = Some(profile.eligible(cx.nodes())).filter(|eligible| !eligible.is_empty())?;
    let placed = Rehearsal { profile: &profile, ..Rehearsal::unchanged(cx, spec) }.run(Remake::Only(&[]))?;
    let kubectl = Kubectl::of(cx);
    let annotate = kubectl.line("", &["annotate", "namespace", name, &format!("{annotation}="), "--overwrite"]);
    let stuck: Vec<_> = cx.subject.waiting_pods().filter(|pod| pod.owner.is_some()).map(|pod| &pod.key).collect();
    let summary = format!(
        "Clear the default selector of namespace {name}. That makes {} eligible, and applies to every other new pod of the namespace too.{} No running pod restarts.",
        cx.counted(&eligible),
        placed.caveat()
    );
    Some(Fix {
        steady: Some(summary.clone()),
        summary,
        command: all_of([annotate].into_iter().chain((!stuck.is_empty()).then(|| kubectl.delete(stuck)))),
        ..Fix::default()
    })
}
