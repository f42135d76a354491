//! What a workload holds of its namespace's quotas, and what it asks for.

use std::ops::Range;

use super::shortfall::{Short, shorts};
use crate::engine::findings::RuleContext;
use crate::engine::findings::fixes::keeps_old_pods;
use crate::engine::model::{Controller, Key, Kind, Quota, Resources, Text};
use crate::engine::placement::admission::denial::{Denial, NEXT_JOB_NEEDS, NEXT_POD_NEEDS};
use crate::engine::placement::admission::new_pod::NewPod;
use crate::engine::placement::admission::quota::{Charges, QuotaCost, charged};

/// A StatefulSet's claims are looked up by name, for no more replicas than this.
const MAX_LOOKED_UP: usize = 10_000;

fn no_cost<'a>(cx: &RuleContext<'a>) -> QuotaCost<'a> {
    QuotaCost::new(cx.cluster(), &cx.subject.key.namespace)
}

/// Adds the claims that a StatefulSet would make for the replicas at these places.
fn add_claims(cx: &RuleContext, cost: &mut QuotaCost, own: &Controller, places: Range<u32>) {
    let (key, cluster) = (&cx.subject.key, cx.cluster());
    let present = cluster.controller(key);
    for (name, claim) in own.template.needs.claim_templates.iter().filter(|_| key.is(Kind::StatefulSet)) {
        let exists = |place: &u32| match cluster.is_listed(Kind::PersistentVolumeClaim) {
            true => {
                let ordinal = place.saturating_add(own.rollout.first_ordinal);
                cluster.claim(&key.namespace, format!("{name}-{}-{ordinal}", key.name)).is_some()
            }
            false => present.is_some(),
        };
        cost.claims(claim, (places.len() - places.clone().take(MAX_LOOKED_UP).filter(exists).count()) as u32);
    }
}

/// What its present pods count for. A pod keeps no record of its limits, so this goes by the templates.
fn held(cx: &RuleContext) -> Charges {
    let (subject, cluster, mut cost) = (cx.subject, cx.cluster(), no_cost(cx));
    let own = cluster.controller(&subject.key).filter(|_| subject.runs.is_empty()).map(|own| (&subject.key, &**own));
    for (key, maker) in subject.runs.iter().copied().chain(own) {
        let made = if own.is_some() { subject.pods.len() } else { cluster.pods_owned_by(key).len() };
        if let Some(pod) = NewPod::of(cluster, &key.namespace, &maker.template) {
            cost.pods(&pod, maker.counted.unwrap_or(0).max(made as u32));
        }
    }
    cost.charges
}

/// What a live controller needs for its next `count` pods.
fn of_next<'a>(cx: &RuleContext<'a>, short: &Short<'a>, pod: &NewPod, count: u32) -> QuotaCost<'a> {
    let mut cost = no_cost(cx);
    match Kind::of(&short.key.kind) {
        Some(Kind::CronJob) => cost.object(Kind::Job),
        Some(Kind::Deployment) if cx.subject.runs.is_empty() && cx.cluster().is_listed(Kind::ReplicaSet) => {
            cost.object(Kind::ReplicaSet);
        }
        Some(Kind::StatefulSet) => {
            let next = short.next_place(cx);
            let end = if count == 1 { next.saturating_add(1) } else { short.controller.wanted };
            add_claims(cx, &mut cost, short.controller, next..end);
        }
        _ => {}
    }
    cost.pods(pod, if short.key.is(Kind::CronJob) { 0 } else { count });
    cost
}

pub fn refusing_next<'a>(cx: &RuleContext<'a>, short: &Short<'a>, pod: &NewPod) -> Vec<Denial> {
    let asker = if short.key.is(Kind::CronJob) { NEXT_JOB_NEEDS } else { NEXT_POD_NEEDS };
    of_next(cx, short, pod, 1).denials(asker, |_, _| 0)
}

/// What the workload needs beyond what it holds, for every missing pod to be created and for a rollout to run to its end.
/// Empty unless a quota refuses it now.
fn demand(cx: &RuleContext) -> Charges {
    let refused = shorts(cx).into_iter().find_map(|short| {
        let pod = NewPod::of(cx.cluster(), &short.key.namespace, &short.controller.template)?;
        (!refusing_next(cx, &short, &pod).is_empty()).then_some((short, pod))
    });
    let Some((short, pod)) = refused else { return Charges::new() };
    let (mut at_peak, held, mut asked) = (no_cost(cx), held(cx), of_next(cx, &short, &pod, short.missing).charges);
    if let Some(own) = cx.subject.controller.filter(|_| cx.subject.key.is(Kind::Deployment)) {
        at_peak.pods(&pod, own.wanted.saturating_add(keeps_old_pods(&cx.subject.key, own).into()));
    }
    for (key, amounts) in &mut asked {
        for (name, amount) in amounts.iter_mut().filter(|(_, amount)| **amount > 0) {
            *amount = charged(&at_peak.charges, key, name).saturating_sub(charged(&held, key, name)).max(*amount);
        }
    }
    asked
}

/// The limits that the quotas which count this workload must be raised to, for all the workloads that they refuse.
pub fn needed_limits(cx: &RuleContext) -> Charges {
    let own = demand(cx);
    if own.is_empty() {
        return own;
    }
    let raised = |(key, asked): (Key, Resources)| {
        let quota = cx.cluster().find::<Quota>(&key.namespace, &key.name).filter(|_| own.contains_key(&key))?;
        let limit = |(name, asked): (Text, i64)| {
            let needed = quota.used.get(&name)?.saturating_add(asked);
            (asked > 0 && needed > *quota.hard.get(&name)?).then_some((name, needed))
        };
        let limits: Resources = asked.into_iter().filter_map(limit).collect();
        (!limits.is_empty()).then_some((key, limits))
    };
    cx.quota_demand_of_namespace(demand).into_iter().filter_map(raised).collect()
}
