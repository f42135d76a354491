//! `taint-not-tolerated`: nodes match, but a taint or a cordon keeps the pods off each.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::findings::fixes::{Draft, edit_nodes};
use crate::findings::{Finding, Fix, Judge, Spec};
use crate::model::{Code, Pod, Severity, Taint, label, words};
use crate::placement::{Category, NodeSet, Profile, Scenario, checks, extended_resource_tolerations, passing_all};

/// The nodes that labels and taints allow, if there are any.
pub fn open_nodes(judge: &Judge, profile: &Profile) -> Option<NodeSet> {
    let all = checks(profile, judge.nodes);
    let open = passing_all(judge.nodes, all.iter().filter(|check| check.rule.category() != Category::Storage));
    (!open.is_empty()).then_some(open)
}

pub fn check(judge: &Judge, spec: &Spec, waiting: &[&Arc<Pod>]) -> Option<Finding> {
    if !spec.eligible.is_empty()
        || open_nodes(judge, &spec.profile).is_some()
        || may_be_tolerated_at_admission(judge, spec)
    {
        return None;
    }
    let mut matching = spec.profile.selected(judge.nodes);
    if let Some(name) = &spec.profile.own.node_name {
        matching = matching.and(&judge.nodes.named([name]));
    }
    let groups = by_blockers(judge, spec, &matching);
    let (taints, closest) = groups.first()?;
    let is_passing = taints.iter().all(Taint::is_passing);
    let is_still_there = judge.case.pods.iter().any(|pod| pod.node.is_some()) && waiting.is_empty();
    let (severity, note) = judge.autoscaler(spec, waiting).unwrap_or(match (is_passing, is_still_there) {
        (true, true) => (Severity::Warning, "; its pods could not come back after a restart".to_owned()),
        (true, false) if !spec.is_scheduled() => (Severity::Info, String::new()),
        _ => (Severity::Error, String::new()),
    });
    let obstacles = groups.iter().map(|(taints, nodes)| format!("{} ({})", obstacle(taints), judge.place(nodes)));
    let lead = if matching.len() == 1 {
        "The one node that matches".to_owned()
    } else {
        format!("Each of the {} nodes that match", matching.len())
    };
    let summary = format!("{lead}{} {}{note}.", spec.part(), obstacles.take(3).collect::<Vec<_>>().join(" or "));
    let keys = groups.iter().flat_map(|(taints, _)| taints).map(|taint| taint.key.clone());
    let finding = judge.finding(Code::TaintNotTolerated, severity, &cause(taints), summary).about(keys).at(path(spec));
    Some(judge.with_fixes(finding, || {
        let tolerable = groups.iter().filter(|(taints, _)| !is_passing && !taints.iter().any(Taint::is_passing));
        let tolerate = tolerable.take(2).map(|(taints, _)| Draft::new(judge, spec).tolerate(taints).offer());
        tolerate.chain([uncordon(judge, spec, taints, closest)]).collect()
    }))
}

pub fn path(spec: &Spec) -> Option<crate::model::FieldPath> {
    if spec.written.profile.own.tolerations.is_empty() {
        spec.selector_path()
    } else {
        spec.written.fields.tolerations.clone()
    }
}

/// With no pod to show otherwise, a GPU's taint is taken as tolerated by whoever requests the GPU.
fn may_be_tolerated_at_admission(judge: &Judge, spec: &Spec) -> bool {
    let Some(template) = spec.template.as_ref().filter(|_| spec.is_scheduled() && judge.case.pods.is_empty()) else {
        return false;
    };
    let mut assumed = Profile::clone(&spec.profile);
    assumed.own.tolerations.extend(extended_resource_tolerations(&template.needs));
    open_nodes(judge, &assumed).is_some() && {
        judge.depend_on_everything();
        judge.cx.site.cluster.pods(None).filter(|pod| pod.is_admitted()).all(|pod| {
            let tolerations = &pod.template.constraints.tolerations;
            extended_resource_tolerations(&pod.template.needs).iter().all(|added| tolerations.contains(added))
        })
    }
}

/// Nodes grouped by what blocks them, the nearest to usable first.
pub fn by_blockers(judge: &Judge, spec: &Spec, among: &NodeSet) -> Vec<(Vec<Taint>, NodeSet)> {
    let mut groups: BTreeMap<Vec<Taint>, Vec<usize>> = BTreeMap::new();
    for (position, node) in among.iter().zip(judge.nodes.members(among)) {
        groups.entry(spec.profile.blockers(node)).or_default().push(position);
    }
    let blocked = groups.into_iter().filter(|(taints, _)| !taints.is_empty());
    let mut groups: Vec<_> = blocked.map(|(taints, positions)| (taints, judge.nodes.set(positions))).collect();
    groups.sort_by_key(|(taints, nodes)| {
        let lasting = || taints.iter().filter(|taint| !taint.is_passing());
        (
            lasting().count(),
            nodes.is_subset(judge.nodes.windows()),
            lasting().any(|taint| taint.key.starts_with(label::ROLE_PREFIX)),
        )
    });
    groups
}

/// A node goes through several passing taints in one drain or outage, which is one cause.
pub fn cause(taints: &[Taint]) -> String {
    taints
        .iter()
        .find(|taint| !taint.is_passing())
        .map_or_else(|| "nodes unavailable".to_owned(), |taint| format!("taint {taint}"))
}

pub fn obstacle(taints: &[Taint]) -> String {
    let others: Vec<&Taint> = taints.iter().filter(|taint| **taint != Taint::cordon()).collect();
    let cordon = (others.len() < taints.len()).then(|| "is cordoned".to_owned());
    let tainted = (!others.is_empty()).then(|| {
        format!("has the untolerated {} {}", words::agree(others.len(), "taint", "taints"), words::all(&others))
    });
    words::all(cordon.into_iter().chain(tainted))
}

fn uncordon(judge: &Judge, spec: &Spec, taints: &[Taint], nodes: &NodeSet) -> Option<Fix> {
    let scenario = Scenario { cordon: Some(false), ..Scenario::default() };
    let step = format!("Uncordon {} once the maintenance is over.", judge.counted(nodes));
    (taints == [Taint::cordon()])
        .then(|| edit_nodes(judge, &spec.profile, nodes, scenario, &step, (&["uncordon"], &[])))?
}
