//! The specs that ask for a node: the subject's own, and those of its Pending pods, which may be earlier ones.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::taints::open_nodes;
use crate::engine::findings::{Eligible, Evidence, Fault, Fix, Row, RuleContext, Spec, SpecSource, Wording, fixes};
use crate::engine::model::{
    Constraints, DeviceNeed, Labels, Needs, Operator, Pod, Pvc, Requirement, ResourceClaim, ResourceClaimSpec, Shared,
    Template, Term, Text, Volume, words,
};
use crate::engine::operands::Placement;
use crate::engine::placement::{Check, admit_pod};

/// Groups of Pending pods to evaluate in one workload. Each costs a pass over every node.
const MAX_SHAPES: usize = 32;

/// What the scheduler sees of a PVC.
#[derive(PartialEq, Eq, Hash)]
enum ClaimShape<'a> {
    Bound {
        affinity: &'a Option<Vec<Term>>,
        labels: &'a Labels,
        driver: &'a Option<Text>,
    },
    Unbound(&'a Pvc),
    /// Its state is its own.
    Named(&'a Text),
}

fn claim_shape<'a>(cx: &RuleContext<'a>, pod: &'a Pod, name: &'a Text) -> ClaimShape<'a> {
    let claim = cx.cluster().claim(&pod.key.namespace, name);
    let claim =
        claim.filter(|it| !it.deleting && !it.lost && it.access_modes.iter().all(|mode| mode != "ReadWriteOncePod"));
    let shape = claim.and_then(|claim| match &claim.volume {
        Some(volume) => {
            let Volume { affinity, labels, driver, .. } = &**cx.cluster().volume(volume).filter(|_| claim.bound)?;
            Some(ClaimShape::Bound { affinity, labels, driver })
        }
        None => Some(ClaimShape::Unbound(claim)),
    });
    shape.unwrap_or(ClaimShape::Named(name))
}

/// Replicas' generated ResourceClaims differ only in name, until they are allocated.
fn device_shape<'a>(
    cx: &RuleContext<'a>,
    pod: &Pod,
    need: &'a DeviceNeed,
) -> Result<&'a Shared<ResourceClaimSpec>, &'a DeviceNeed> {
    let claim = need.claim().and_then(|name| cx.cluster().find::<ResourceClaim>(&pod.key.namespace, name));
    claim.filter(|it| it.pod.is_some() && !it.allocated && !it.deleting).map(|claim| &claim.spec).ok_or(need)
}

/// Its Pending pods in groups that the scheduler cannot tell apart, each with its spec.
pub fn waiting_shapes<'a>(cx: &RuleContext<'a>) -> Vec<(Spec, Vec<&'a Arc<Pod>>)> {
    let mut shapes: Vec<Vec<&Arc<Pod>>> = Vec::new();
    let mut positions = FxHashMap::default();
    for pod in cx.subject.waiting_pods() {
        let Template { constraints, needs, .. } = &pod.template;
        let claims: Vec<_> = needs.claims.iter().map(|name| claim_shape(cx, pod, name)).collect();
        let devices: Vec<_> = needs.devices.iter().map(|need| device_shape(cx, pod, need)).collect();
        let needs = match claims.is_empty() && devices.is_empty() {
            true => needs.clone(),
            false => Needs { claims: Vec::new(), devices: Vec::new(), ..Needs::clone(needs) }.into(),
        };
        match *positions.entry((constraints, needs, claims, devices)).or_insert(shapes.len()) {
            known if known < shapes.len() => shapes[known].push(pod),
            MAX_SHAPES => {}
            _ => shapes.push(vec![pod]),
        }
    }
    shapes.into_iter().map(|pods| (spec_of(cx, pods[0]), pods)).collect()
}

/// As `waiting_shapes`, but a DaemonSet's pods, each made for one node, are grouped by the check that they fail.
pub fn pending_groups<'a>(cx: &RuleContext<'a>) -> Vec<(Spec, Vec<&'a Arc<Pod>>)> {
    let pods = cx.subject.waiting_pods();
    if !cx.subject.is_daemon_set()
        || pods.clone().nth(1).is_none()
        || pods.clone().any(|pod| pod.intended_node().is_none())
    {
        return waiting_shapes(cx);
    }
    let for_nodes = |pod: &Pod, names: Option<Vec<Text>>| {
        let named = |values| Requirement { key: "metadata.name".into(), operator: Operator::In, values };
        let affinity = names.map(|names| vec![Term { match_fields: vec![named(names)], ..Term::default() }]);
        let constraints = Constraints { affinity, ..Constraints::clone(&pod.template.constraints) }.into();
        spec_of(cx, &Pod { template: Template { constraints, ..pod.template.clone() }, ..pod.clone() })
    };
    let mut revisions: Vec<(&Pod, Vec<Check>)> = Vec::new();
    let mut groups: BTreeMap<_, Vec<&Arc<Pod>>> = BTreeMap::new();
    for pod in pods {
        let known = revisions.iter().position(|(first, _)| first.template.needs == pod.template.needs);
        if known.is_none() && revisions.len() < MAX_SHAPES {
            revisions.push((pod, cx.fit(&pod.key, &for_nodes(pod, None).profile, &pod.template, &[])));
        }
        let revision = known.unwrap_or(revisions.len() - 1);
        let slot = pod.intended_node().and_then(|name| cx.nodes().slot(name));
        let failed = revisions[revision].1.iter().position(|it| slot.is_none_or(|slot| !it.passing.contains(slot)));
        groups.entry((revision, failed)).or_default().push(pod);
    }
    let with_spec = |pods: Vec<&'a Arc<Pod>>| {
        (for_nodes(pods[0], Some(pods.iter().filter_map(|pod| pod.intended_node().cloned()).collect())), pods)
    };
    groups.into_values().map(with_spec).collect()
}

/// The lowest pod of an `OrderedReady` StatefulSet that is not Ready, if the next pod is missing behind it.
pub fn lower_ordinal<'a>(cx: &RuleContext<'a>) -> Option<&'a Arc<Pod>> {
    let first = cx.subject.controller.filter(|own| own.rollout.ordered)?.rollout.first_ordinal;
    let ordinal = |pod: &'a Arc<Pod>| Some((pod.key.name.rsplit_once('-')?.1.parse::<u32>().ok()?, pod));
    let by_ordinal: BTreeMap<u32, &Arc<Pod>> = cx.subject.live_pods().filter_map(ordinal).collect();
    let unbroken = (first..u32::MAX).map_while(|ordinal| by_ordinal.get(&ordinal).copied());
    unbroken.into_iter().find(|pod| !pod.ready).filter(|_| cx.subject.absent_pods() > 0)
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
    }
}

/// Checks each of its specs, and each earlier one for which labels and taints leave a Pending pod no node.
pub fn check_specs(cx: &RuleContext, check: fn(&RuleContext, &Spec, &[&Arc<Pod>]) -> Option<Fault>) -> Vec<Fault> {
    let waiting: Vec<&Arc<Pod>> = cx.subject.waiting_pods().collect();
    let mut faults: Vec<Fault> = cx.next_specs().filter_map(|spec| Some(check(cx, spec, &waiting)?.of(spec))).collect();
    if faults.is_empty() && !cx.subject.is_daemon_set() {
        let mut shapes = waiting_shapes(cx);
        shapes.retain(|(spec, _)| !cx.ask(&spec.profile, |profile, nodes| open_nodes(profile, nodes).is_some()));
        faults.extend(shapes.into_iter().filter_map(|(spec, pods)| {
            let fault = check(cx, &spec, &pods)?.for_pods(pods.iter().copied());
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
    fn names(&self, wording: &Wording) -> String {
        wording.volatile(words::some(self.pods.iter().map(|pod| &pod.key.name)))
    }
}

impl Evidence for OfEarlierSpec {
    fn say(&self, wording: &Wording) -> String {
        let (said, names) = (self.fault.say(wording), self.names(wording));
        format!("Pod {names} is Pending, and its spec differs from the workload's. {said}")
    }

    fn rows(&self, wording: &Wording) -> Vec<Row> {
        [vec![("Pods of an earlier spec", self.names(wording))], self.fault.rows(wording)].concat()
    }

    fn fixes(&self, cx: &RuleContext, spec: &Spec) -> Vec<Option<Fix>> {
        [vec![fixes::replace_stuck(cx, &self.pods)], self.fault.fixes(cx, spec)].concat()
    }

    fn next_step(&self, cx: &RuleContext, wording: &Wording) -> Option<String> {
        self.fault.next_step(cx, wording)
    }
}
