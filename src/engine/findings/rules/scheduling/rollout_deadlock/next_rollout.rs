//! Whether a workload's next rollout would be stuck. This is asked of every healthy Deployment, so the simulator, which
//! reads every pod, is asked only about one whose own pods could take up every place that it has.

use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::contest::contested;
use crate::engine::findings::{RuleContext, Spec};
use crate::engine::model::{
    Amount, Controller, Labels, Needs, Pod, PodTerm, Rollout, Strategy, Template, Text, label, quantity,
};
use crate::engine::placement::filters::inter_pod_affinity::selects;
use crate::engine::placement::{NodeSet, Rule, Unschedulable};
use crate::engine::simulation::{Cause, Change};

/// How many eligible nodes, beyond its own, may all be closed to it by other workloads' pods.
const FEW_NODES: usize = 8;

const REVISION_LABEL: &str = "pod-template-hash";

/// What the first pod of the next rollout would need from an old one.
pub fn needed_from_old_pod(cx: &RuleContext, spec: &Spec, own: &Controller) -> Option<Rule> {
    let present = spec.template.as_ref().filter(|it| it.needs.scheduler.is_none() && !spec.eligible.is_empty())?;
    if cx.subject.is_daemon_set() {
        let port = present.needs.ports.first().map(|port| Rule::HostPort(port.clone(), None));
        return port.or_else(|| own_repulsions(cx, present).next().cloned().map(Rule::PodAntiAffinity));
    }
    if !is_likely(cx, spec, present, own.wanted as usize) {
        return None;
    }
    if cx.subject.is_manifest() {
        // The admission webhook has no time for it, and shows no information.
        return cx.offers_fixes().then(|| after_manifest(cx, present, own))?;
    }
    let mut labels = Labels::clone(&present.labels);
    labels.insert(REVISION_LABEL.into(), "next".into());
    let next = Template { labels: labels.into(), ..present.clone() };
    let old: Vec<Arc<Pod>> = cx.subject.pods.iter().filter(|pod| pod.node.is_some()).cloned().collect();
    let rule = contested(cx, &spec.profile, &next, &old).filter(|_| old.len() == own.wanted as usize)?;
    // The filters know nothing of preemption.
    let forecast = cx.simulate(cx.nodes(), &[Change::Restart(cx.subject.key.clone())]);
    let mut new_pods = forecast.pods.iter().filter(|pod| pod.subject == cx.subject.key);
    let needs_a_node = |cause: &Cause| cause.unschedulable().is_some() || matches!(cause, Cause::Autoscaler { .. });
    new_pods.any(|pod| needs_a_node(&pod.cause)).then_some(rule)
}

/// What a manifest's replicas would take the last of: they all fit, and one more would not.
fn after_manifest(cx: &RuleContext, template: &Template, own: &Controller) -> Option<Rule> {
    let (key, needs) = (&cx.subject.key, &template.needs);
    let strategy = Strategy::Rolling { max_surge: Amount::Count(0), max_unavailable: Amount::Percent(100) };
    let more =
        Controller { wanted: own.wanted.checked_add(1)?, rollout: Rollout { strategy, ..own.rollout }, ..own.clone() };
    let forecast = cx.simulate(cx.nodes(), &[Change::Apply(key.clone(), more.into()), Change::Retry(key.clone())]);
    let mut reasons =
        forecast.pods.iter().filter(|pod| pod.subject == *key).filter_map(|pod| pod.cause.unschedulable());
    match (reasons.next()?, reasons.next()) {
        (_, Some(_)) => None,
        (Unschedulable::HostPort(port), _) => Some(Rule::HostPort(port.clone(), None)),
        (Unschedulable::ClaimInUse(claim), _) => Some(Rule::Pvc(claim.clone(), String::new())),
        (Unschedulable::AntiAffinity(pod), _) => own_repulsions(cx, template)
            .find(|term| term.topology_key == pod.topology_key)
            .cloned()
            .map(Rule::PodAntiAffinity),
        (Unschedulable::Spread { topology_key, .. }, _) => {
            let mut spreads =
                needs.spread.iter().filter(|it| !it.match_label_keys.iter().any(|key| key == REVISION_LABEL));
            spreads.find(|it| it.topology_key == *topology_key).map(|spread| Rule::Spread(spread.clone(), None))
        }
        (Unschedulable::Resource(name), _) => {
            let requested = cx.next_needs(template).requests.get(name).copied().unwrap_or(1);
            Some(Rule::Resource { name: name.clone(), requested, free: Arc::default() })
        }
        _ => None,
    }
}

/// The terms by which a new pod avoids the pods of the revision before it.
fn own_repulsions<'a>(cx: &'a RuleContext, template: &'a Template) -> impl Iterator<Item = &'a PodTerm> {
    let namespace = &cx.subject.key.namespace;
    let is_by_revision = |key: &Text| key == REVISION_LABEL || key == "controller-revision-hash";
    template.needs.anti_affinity.iter().filter(move |term| {
        !term.match_label_keys.iter().any(is_by_revision)
            && selects(cx.state(), term, namespace, namespace, &template.labels)
    })
}

fn sole_claim<'a>(cx: &RuleContext, needs: &'a Needs) -> Option<&'a Text> {
    needs.claims.iter().find(|name| {
        let claim = cx.cluster().claim(&cx.subject.key.namespace, *name);
        claim.is_some_and(|claim| claim.access_modes.iter().any(|mode| mode == "ReadWriteOncePod"))
    })
}

/// How many pods that avoid each other these nodes can take; `None` when that is over `max`.
fn places(cx: &RuleContext, term: &PodTerm, among: &NodeSet, max: usize) -> Option<usize> {
    let mut domains = FxHashSet::default();
    for node in among.iter().filter_map(|slot| cx.nodes().at(slot)) {
        domains.insert(node.labels.get(&term.topology_key)?);
        (domains.len() <= max).then_some(())?;
    }
    Some(domains.len())
}

fn is_likely(cx: &RuleContext, spec: &Spec, template: &Template, replicas: usize) -> bool {
    let needs = &template.needs;
    let has_few_nodes = spec.eligible.is_at_most(replicas + FEW_NODES);
    let is_by_zone = needs.anti_affinity.iter().any(|term| term.topology_key != label::HOSTNAME);
    let fills = |term| places(cx, term, &spec.eligible, replicas + usize::from(has_few_nodes) * 2).is_some();
    // Pods that are spread evenly leave a place open, unless the spread counts nodes that they cannot use.
    let is_lopsided = || {
        needs.spread.iter().any(|spread| spread.min_domains.is_some())
            || cx.ask(&spec.profile, |profile, nodes| !profile.selected(nodes).is_subset(&profile.eligible(nodes)))
    };
    has_few_nodes && !needs.ports.is_empty()
        || sole_claim(cx, needs).is_some()
        || (has_few_nodes || is_by_zone) && own_repulsions(cx, template).any(fills)
        || has_few_nodes && !needs.spread.is_empty() && is_lopsided()
        || (has_few_nodes || needs.requests.keys().any(|name| quantity::is_extended(name)))
            && (cx.subject.is_manifest() || is_crowded(cx))
}

/// Whether none of its pods has the free resources for a twin on its own node.
fn is_crowded(cx: &RuleContext) -> bool {
    cx.subject.live_pods().all(|pod| {
        pod.template.needs.requests.iter().any(|(name, amount)| {
            pod.node.as_ref().and_then(|node| cx.node(node)).is_some_and(|node| {
                let size = node.allocatable.get(name).copied().unwrap_or(0);
                cx.cluster().requested(&node.name, name).saturating_add(*amount) > size
            })
        })
    })
}
