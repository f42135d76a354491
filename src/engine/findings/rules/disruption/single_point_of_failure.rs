//! `single-point-of-failure`: every one of several replicas is on one node, although others are eligible.

use crate::engine::findings::diagnosis::devices::with_devices;
use crate::engine::findings::{Evidence, Fault, Row, RuleContext, Spec, Wording};
use crate::engine::model::{Code, Kind, Pod, Template, Text, label, quantity, words};
use crate::engine::placement::devices::PodClaims;

#[derive(Debug)]
struct Colocated {
    node: Text,
    replicas: usize,
}

pub fn check(cx: &RuleContext) -> Vec<Fault> {
    let (subject, pods) = (cx.subject, cx.subject.live_pods());
    let (Some(spec), Some(first)) = (subject.specs.first(), pods.clone().next()) else { return Vec::new() };
    let (Some(node), replicas) = (&first.node, pods.clone().count()) else { return Vec::new() };
    let is_run = |pod: &Pod| pod.owner.as_ref().is_some_and(|owner| owner.is(Kind::Job));
    if replicas < 2 || !spec.is_scheduled() || pods.clone().any(|pod| pod.node != first.node || is_run(pod)) {
        return Vec::new();
    }
    // The old and the new pod of a lone replica's rollout are not several, and a scale-up may yet spread out.
    let wanted = cx.cluster().controller(&subject.key).map_or(replicas, |controller| controller.wanted as usize);
    let shares_a_disk = |claim: &Text| {
        let modes = cx.cluster().claim(&first.key.namespace, claim).map(|claim| &claim.access_modes);
        pods.clone().all(|pod| pod.template.needs.claims.contains(claim))
            && modes.is_some_and(|modes| !modes.iter().any(|mode| mode.ends_with("Many")))
    };
    let needs = &first.template.needs;
    let is_meant = needs.affinity.iter().any(|term| term.topology_key == label::HOSTNAME);
    if !(2..=replicas).contains(&wanted)
        || is_meant
        || needs.claims.iter().any(shares_a_disk)
        || !cx.ask(&spec.profile, |profile, nodes| profile.eligible(nodes).len() > 1)
        || is_tied_by_devices(cx, spec, spec.template.as_ref().unwrap_or(&first.template))
    {
        return Vec::new();
    }
    vec![Fault::new(Code::SinglePointOfFailure, subject.key.to_string(), Colocated { node: node.clone(), replicas })]
}

/// Whether at most one eligible node has its devices, or can reach those of a claim that its pods share.
fn is_tied_by_devices(cx: &RuleContext, spec: &Spec, template: &Template) -> bool {
    let (key, needs) = (&cx.subject.key, &template.needs);
    if needs.devices.is_empty() && !needs.requests.keys().any(|name| quantity::is_extended(name)) {
        return false;
    }
    let equipped = with_devices(cx, &cx.fit(key, &spec.profile, template, &[]), &spec.eligible);
    let claims = PodClaims::of(cx.cluster(), &key.namespace, needs);
    let reaches = claims.allocated.iter().filter_map(|(_, claim)| claim.nodes.as_ref());
    reaches.fold(equipped, |set, terms| set.and(&cx.nodes().matching_terms(terms))).len() < 2
}

impl Evidence for Colocated {
    fn say(&self, wording: &Wording) -> String {
        let (replicas, node) = (wording.volatile(words::count(self.replicas, "replica")), wording.node(&self.node));
        format!(
            "Its {replicas} are all on {node}, although other nodes are eligible: losing that node takes them all down."
        )
    }

    fn next_step(&self, _: &RuleContext, _: &Wording) -> Option<String> {
        Some("add a topologySpreadConstraints entry over kubernetes.io/hostname, with whenUnsatisfiable: ScheduleAnyway so that it leaves no pod Pending. The scheduler never moves a running pod, so they spread only as they are recreated.".to_owned())
    }

    fn rows(&self, wording: &Wording) -> Vec<Row> {
        vec![("Replicas", wording.volatile(self.replicas)), ("All on", wording.node(&self.node).to_owned())]
    }
}
