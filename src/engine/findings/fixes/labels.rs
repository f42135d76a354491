//! The fixes for selectors that miss, safest first: the workload's own spec before any node.

use std::sync::Arc;

use super::command::Kubectl;
use super::draft::{Draft, replace_requirement};
use super::nodes::{NodeFix, relabel, restore_label};
use super::restart::all_of;
use super::trial::{Recreate, Trial};
use crate::engine::findings::diagnosis::lost_label::{former_nodes, seen_to_lose, stranded};
use crate::engine::findings::diagnosis::mismatch::{Demand, Mismatch};
use crate::engine::findings::diagnosis::near_miss::{NearMiss, Similarity, is_flag, is_typo};
use crate::engine::findings::{Fix, RuleContext, Spec};
use crate::engine::model::{Key, Kind, Namespace, Node, Operator, Requirement, Text, label};
use crate::engine::placement::{NodeIndex, NodeSet, Origin, Profile};
use crate::engine::simulation::Change;

/// With this many workloads stranded by one label, the nodes have changed and the workloads have not.
const MANY_WORKLOADS: usize = 3;
/// A new label goes on some of the first this many nodes that would do.
const MAX_CANDIDATES: usize = 200;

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
    // Undoing the change comes first, whatever else the mismatch looks like.
    if !matches!(mismatch, Mismatch::Absent { demands, .. } if demands.len() == 1) {
        let restored = mismatch.blamed().into_iter().find_map(|Demand { wanted, .. }| {
            let was_lost = !seen_to_lose(cx, wanted).is_empty() || stranded(cx, &wanted.key).count >= MANY_WORKLOADS;
            let former = was_lost.then(|| former_nodes(cx, wanted).minus(&cx.nodes().matching(wanted)))?;
            restoring(cx, spec, &former, wanted).filter(|it| it.is_harmless)
        });
        fixes.insert(0, restored.map(|it| it.fix));
    }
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
            let is_meant = |value: &&Text| miss.similarity == Similarity::ValueTypo && is_typo(value, &miss.value);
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
        && (miss.similarity == Similarity::Equivalent || miss.key.starts_with(label::ROLE_PREFIX))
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
        && (miss.similarity == Similarity::Equivalent
            || miss.similarity == Similarity::RenamedKey && label::replacement(&demand.wanted.key).is_none()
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
    let former = former_nodes(cx, wanted);
    let label = if former.is_empty() { labelling } else { restoring };
    match label(cx, spec, &former.or(&cx.occupied().and(rest)), wanted) {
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
        let trial = Trial::unchanged(cx, spec);
        let candidates = if trial.is_per_node() { trial.with_space(nodes, &targets).0 } else { targets.clone() };
        let labelled = nodes.members(&candidates).take(MAX_CANDIDATES).filter_map(|node| {
            let labels = node.labels.clone().into_iter().chain([(wanted.key.clone(), value_for(wanted)?)]).collect();
            Some(Arc::new(Node { labels, ..Node::clone(node) }))
        });
        let used = trial.run_on(&NodeIndex::sample(labelled.collect()), Recreate::None)?.nodes;
        let first = || nodes.set(nodes.slotted(&targets).map(|(slot, _)| slot).take(1));
        targets = if used.is_empty() { first() } else { used };
    }
    let fix = labelling(cx, spec, &targets, wanted)?.fix;
    Some(Fix { summary: format!("{} Do this only where the label is true.", fix.summary), ..fix })
}

fn value_for(wanted: &Requirement) -> Option<Text> {
    match wanted.operator {
        Operator::In => wanted.values.first().cloned(),
        Operator::Exists => Some("true".into()),
        _ => None,
    }
}

fn labelling(cx: &RuleContext, spec: &Spec, targets: &NodeSet, wanted: &Requirement) -> Option<NodeFix> {
    relabel(cx, spec, targets, &wanted.key, &value_for(wanted)?)
}

fn restoring(cx: &RuleContext, spec: &Spec, former: &NodeSet, wanted: &Requirement) -> Option<NodeFix> {
    restore_label(cx, spec, former, &wanted.key, &value_for(wanted).filter(|_| !former.is_empty())?)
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
    let namespace = cx.cluster().namespace(name)?;
    let annotation = namespace.selector_annotation;
    let mut profile = Profile::clone(&spec.profile);
    profile.added.retain(|added| !matches!(added.origin, Origin::Namespace(_)));
    let eligible = Some(profile.eligible(cx.nodes())).filter(|eligible| !eligible.is_empty())?;
    let cleared = Namespace { is_annotated: true, node_selector: Default::default(), ..Namespace::clone(namespace) };
    let others = &[Change::Apply(Key::of(Kind::Namespace, "", name), cleared.into())];
    let pending: Vec<_> = cx.subject.waiting_pods().filter(|pod| pod.owner.is_some()).cloned().collect();
    let placed = Trial { profile: &profile, others, ..Trial::unchanged(cx, spec) }.run(Recreate::Only(&pending))?;
    let kubectl = Kubectl::of(cx);
    let annotate = kubectl.line("", &["annotate", "namespace", name, &format!("{annotation}="), "--overwrite"]);
    let stuck: Vec<_> = pending.iter().map(|pod| &pod.key).collect();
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
