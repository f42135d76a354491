//! The pods that a workload would make from a template, each with its own volumes.

use std::rc::Rc;
use std::sync::Arc;

use crate::engine::findings::{RuleContext, Spec};
use crate::engine::model::{Key, Kind, Labels, Needs, Node, Pod, Shared, Template, Text};

/// A workload that wants more is judged on this many.
const MAX_REPLICAS: usize = 10_000;

#[derive(Clone)]
pub struct Replica<'a> {
    pub labels: Shared<Labels>,
    /// After admission.
    pub needs: Rc<Needs>,
    /// The bound pod that it would replace.
    pub pod: Option<&'a Arc<Pod>>,
    /// The node that a DaemonSet makes it for.
    pub only: Option<&'a Text>,
}

/// `template` stands in for the spec's, and `nodes` are those that a DaemonSet would make pods for.
pub fn replicas<'a>(
    cx: &RuleContext<'a>,
    spec: &Spec,
    template: Option<&Template>,
    nodes: impl Iterator<Item = &'a Arc<Node>>,
) -> Vec<Replica<'a>> {
    let subject = cx.subject;
    let Some(template) = template else { return of_operand(cx, spec) };
    let mut bound: Vec<&Arc<Pod>> = subject.pods.iter().filter(|pod| pod.node.is_some() && !pod.terminating).collect();
    let blank =
        Replica { labels: template.labels.clone(), needs: needs(cx, spec, template).into(), pod: None, only: None };
    if subject.is_daemon_set() {
        bound.sort_by_key(|pod| &pod.node);
        let on =
            |node: &Text| bound.binary_search_by_key(&Some(node), |pod| pod.node.as_ref()).ok().map(|at| bound[at]);
        return nodes.map(|node| Replica { pod: on(&node.name), only: Some(&node.name), ..blank.clone() }).collect();
    }
    let own = subject.controller.filter(|_| !subject.key.is(Kind::CronJob));
    let wanted = own.map_or_else(|| subject.live_pods().count(), |own| own.wanted as usize).clamp(1, MAX_REPLICAS);
    if !subject.key.is(Kind::StatefulSet) {
        return (0..wanted).map(|number| Replica { pod: bound.get(number).copied(), ..blank.clone() }).collect();
    }
    let first = own.map_or(0, |own| own.rollout.first_ordinal as usize);
    let replica = |ordinal| {
        let key = Key::of(Kind::Pod, &subject.key.namespace, &format!("{}-{ordinal}", subject.key.name));
        let pod = bound.binary_search_by_key(&&key, |pod| &pod.key).ok().map(|at| bound[at]);
        Replica { pod, needs: with_own_claims(cx, &blank.needs, &key), ..blank.clone() }
    };
    (first..first + wanted).map(replica).collect()
}

/// A live pod shows what a webhook adds to the requests.
fn needs(cx: &RuleContext, spec: &Spec, template: &Template) -> Needs {
    let mut needs = cx.next_needs(template);
    let newest = cx.subject.live_pods().max_by_key(|pod| pod.since).filter(|_| spec.is_witnessed);
    if let (Some(pod), Some(present)) = (newest, &spec.template) {
        let written = cx.next_needs(present).requests;
        for (name, amount) in &pod.template.needs.requests {
            let added = amount.saturating_sub(written.get(name).copied().unwrap_or(0)).max(0);
            let request = needs.requests.entry(name.clone()).or_default();
            *request = request.saturating_add(added);
        }
    }
    needs
}

/// A StatefulSet's claims outlive its pods, and are found by name.
fn with_own_claims(cx: &RuleContext, needs: &Rc<Needs>, pod: &Key) -> Rc<Needs> {
    let mut own = needs.clone();
    for (template, _) in &needs.claim_templates {
        let name = Text::from(format!("{template}-{}", pod.name));
        if cx.cluster().claim(&pod.namespace, &name).is_some() {
            let own = Rc::make_mut(&mut own);
            own.claim_templates.retain(|(other, _)| other != template);
            own.claims.push(name);
        }
    }
    own
}

/// An operator is taken to make the same pods again. Where it has parts, there is no telling which pod is of which.
fn of_operand<'a>(cx: &RuleContext<'a>, spec: &Spec) -> Vec<Replica<'a>> {
    let subject = cx.subject;
    let is_known = spec.is_scheduled() && subject.specs.len() == 1 && spec.written.name.is_empty();
    let pods = subject.pods.iter().chain(&subject.child_pods).filter(|pod| is_known && !pod.terminating);
    let replica = |pod: &'a Arc<Pod>| Replica {
        labels: pod.template.labels.clone(),
        needs: cx.next_needs(&pod.template).into(),
        pod: Some(pod).filter(|pod| pod.node.is_some()),
        only: None,
    };
    pods.map(replica).collect()
}
