//! `placement-drift`: a pod runs on a node whose labels no longer satisfy the pod's own spec.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::findings::fixes::{delete_pods, relabel};
use crate::findings::mismatch::cause_of;
use crate::findings::{Finding, Fix, Judge};
use crate::model::{Code, Constraints, Node, Operator, Pod, Requirement, Severity, Shared, label, words};
use crate::placement::{NodeSet, Profile, passing_all};

pub fn check(judge: &Judge, known: &[Finding]) -> Vec<Finding> {
    // Its controller deletes a DaemonSet's pod as soon as the labels stop matching.
    if judge.case.is_daemon_set() {
        return Vec::new();
    }
    let mut adrift: BTreeMap<Requirement, Vec<(&Pod, &Node)>> = BTreeMap::new();
    let mut selected: FxHashMap<&Shared<Constraints>, NodeSet> = FxHashMap::default();
    for pod in judge.case.live_pods() {
        let constraints = &pod.template.constraints;
        let Some(position) = pod.node.as_ref().and_then(|name| judge.nodes.position(name)) else { continue };
        if !selected.entry(constraints).or_insert_with(|| judge.nodes.selected_by(constraints)).contains(position) {
            let node = &*judge.nodes.nodes()[position];
            let unmet = constraints.requirements().find(|wanted| !wanted.matches(&node.labels));
            unmet.into_iter().for_each(|wanted| adrift.entry(wanted).or_default().push((pod, node)));
        }
    }
    let is_said = |wanted: &Requirement| {
        known.iter().any(|finding| {
            finding.code == Code::NoMatchingNode
                && finding.severity > Severity::Info
                && finding.keys.contains(&wanted.key)
        })
    };
    adrift.iter().filter(|(wanted, _)| !is_said(wanted)).map(|(wanted, pods)| finding(judge, wanted, pods)).collect()
}

fn finding(judge: &Judge, wanted: &Requirement, pods: &[(&Pod, &Node)]) -> Finding {
    let nodes = judge.nodes.named(pods.iter().map(|(_, node)| &node.name));
    let mut present: Vec<String> = pods
        .iter()
        .map(|(_, node)| node.labels.get(&wanted.key).map_or("no such label".to_owned(), |value| format!("{value:?}")))
        .collect();
    present.sort();
    present.dedup();
    let summary = format!(
        "{} {wanted}, but {} on {} with {} ({}), and could not come back there.",
        if pods.len() == 1 { "A pod requires".to_owned() } else { format!("{} pods require", pods.len()) },
        words::agree(pods.len(), "runs", "run"),
        words::count(nodes.len(), "node"),
        words::some(present),
        judge.place(&nodes),
    );
    let finding =
        judge.finding(Code::PlacementDrift, Severity::Warning, &cause_of(wanted), summary).about([wanted.key.clone()]);
    judge.with_fixes(finding, || {
        let value = wanted.values.first().filter(|_| wanted.operator == Operator::In && wanted.key != label::HOSTNAME);
        let restore = pods.first().zip(value).and_then(|((pod, _), value)| {
            let profile = Profile { own: (*pod.template.constraints).clone(), ..Profile::default() };
            relabel(judge, &profile, &nodes, &wanted.key, value)
        });
        vec![move_pods(judge, pods), restore]
    })
}

fn move_pods(judge: &Judge, pods: &[(&Pod, &Node)]) -> Option<Fix> {
    let (pod, _) = pods.first().filter(|(pod, _)| pod.owner.as_ref().is_some_and(|owner| owner.kind != "Job"))?;
    judge.depend_on_everything();
    let profile = judge.spec_of(pod).profile;
    let mut leaving: Vec<_> = judge.case.pods.clone();
    leaving.retain(|known| known.key == pod.key);
    let fits = passing_all(judge.nodes, &judge.cx.fit(&pod.key, &profile, &pod.template, &leaving));
    (!fits.is_empty()).then(|| Fix {
        summary: format!("Delete pod {}: its replacement fits on {}.", pod.key.name, judge.counted(&fits)),
        command: delete_pods([&pod.key]),
        ..Fix::default()
    })
}
