//! The specs that ask for a node: the subject's own, and those of its waiting pods, which may be earlier ones.

use std::sync::Arc;

use super::taints::open_nodes;
use crate::engine::findings::{Eligible, Evidence, Fault, Fix, Row, RuleContext, Spec, SpecSource, Voice, fixes};
use crate::engine::model::{Pod, words};
use crate::engine::operands::Placement;
use crate::engine::placement::admit_pod;

/// Distinct waiting pods to judge in one workload; a DaemonSet or StatefulSet can have thousands.
const MOST_WAITING_SHAPES: usize = 8;

/// Its waiting pods in groups that are alike, each with their own spec.
pub fn waiting_shapes<'a>(cx: &RuleContext<'a>) -> Vec<(Spec, Vec<&'a Arc<Pod>>)> {
    let mut shapes: Vec<Vec<&Arc<Pod>>> = Vec::new();
    for pod in cx.subject.waiting_pods() {
        let is_alike = |other: &Pod| {
            other.template.constraints == pod.template.constraints && other.template.needs == pod.template.needs
        };
        match shapes.iter().position(|shape| is_alike(shape[0])) {
            Some(known) => shapes[known].push(pod),
            None if shapes.len() < MOST_WAITING_SHAPES => shapes.push(vec![pod]),
            None => {}
        }
    }
    shapes.into_iter().map(|pods| (spec_of(cx, pods[0]), pods)).collect()
}

pub fn spec_of(cx: &RuleContext, pod: &Pod) -> Spec {
    let profile = admit_pod(cx.state(), pod);
    let written = Placement { profile: profile.clone(), ..Placement::default() };
    let profile = profile.into();
    Spec {
        written,
        source: SpecSource::Inferred,
        eligible: Eligible::new(cx.eligible(&profile), &cx.cluster().log),
        profile,
        template: Some(pod.template.clone()),
        is_witnessed: true,
    }
}

/// Checks each of its specs, and each earlier one for which labels and taints leave a waiting pod no node.
pub fn check_specs(cx: &RuleContext, check: fn(&RuleContext, &Spec, &[&Arc<Pod>]) -> Option<Fault>) -> Vec<Fault> {
    let waiting: Vec<&Arc<Pod>> = cx.subject.waiting_pods().collect();
    let mut faults: Vec<Fault> = cx.next_specs().filter_map(|spec| Some(check(cx, spec, &waiting)?.of(spec))).collect();
    if faults.is_empty() && !cx.subject.is_daemon_set() {
        let mut shapes = waiting_shapes(cx);
        shapes.retain(|(spec, _)| !cx.ask(&spec.profile, |profile, nodes| open_nodes(profile, nodes).is_some()));
        faults.extend(shapes.into_iter().filter_map(|(spec, pods)| {
            let fault = check(cx, &spec, &pods)?;
            let evidence = OfEarlierSpec { fault: fault.evidence, pods: pods.into_iter().cloned().collect() };
            Some(Fault { evidence: Arc::new(evidence), spec: Some(spec), is_of_earlier_spec: true, ..fault })
        }));
    }
    faults
}

#[derive(Debug)]
struct OfEarlierSpec {
    fault: Arc<dyn Evidence>,
    pods: Vec<Arc<Pod>>,
}

impl OfEarlierSpec {
    fn names(&self, voice: &Voice) -> String {
        voice.passing(words::some(self.pods.iter().map(|pod| &pod.key.name)))
    }
}

impl Evidence for OfEarlierSpec {
    fn say(&self, voice: &Voice) -> String {
        let (said, names) = (self.fault.say(voice), self.names(voice));
        format!("{}, for the waiting pod {names}, which differs from the workload's spec.", said.trim_end_matches('.'))
    }

    fn rows(&self, voice: &Voice) -> Vec<Row> {
        [vec![("Pods of an earlier spec", self.names(voice))], self.fault.rows(voice)].concat()
    }

    fn fixes(&self, cx: &RuleContext, spec: &Spec) -> Vec<Option<Fix>> {
        [vec![fixes::replace_stuck(cx, &self.pods)], self.fault.fixes(cx, spec)].concat()
    }
}
