//! `rollout-deadlock`: a new pod needs what an old pod still holds, and the strategy keeps the old one.

mod contest;
mod next_rollout;

use std::sync::Arc;

use contest::{contested, is_met_by_a_new_node, wanted};

use crate::engine::findings::diagnosis::autoscaler::ScaleUp;
use crate::engine::findings::diagnosis::pending::{spec_of, waiting_shapes};
use crate::engine::findings::diagnosis::spread::ClosedDomain;
use crate::engine::findings::{Evidence, Fault, Fix, Row, RuleContext, Spec, Wording, fixes};
use crate::engine::model::{Activity, Amount, Code, Controller, FieldPath, Kind, Pod, Severity, Strategy, words};
use crate::engine::placement::{Rule, could_add_node};

#[derive(Debug)]
struct Deadlock {
    /// The new pod that waits; `None` for a rollout that has not begun.
    pod: Option<Arc<Pod>>,
    rule: Rule,
    /// Set when the spread allows too few pods whatever the strategy.
    closed_domain: Option<ClosedDomain>,
    max_surge: Amount,
    max_unavailable: Amount,
    /// `None` for a DaemonSet.
    replicas: Option<u32>,
}

pub fn check(cx: &RuleContext) -> Vec<Fault> {
    let subject = cx.subject;
    let rolls = subject.key.is_any(&[Kind::Deployment, Kind::DaemonSet]) && subject.activity == Activity::Active;
    subject.controller.filter(|_| rolls).and_then(|own| check_rollout(cx, own)).into_iter().collect()
}

fn check_rollout(cx: &RuleContext, own: &Controller) -> Option<Fault> {
    let subject = cx.subject;
    let Strategy::Rolling { max_surge, max_unavailable } = own.rollout.strategy else { return None };
    let (pod, rule) = match subject.waiting_pods().next() {
        Some(_) => stuck(cx, own, max_unavailable).map(|(pod, rule)| (Some(pod), rule))?,
        None => (None, foreseen(cx, own)?),
    };
    let (since, severity) =
        (pod.as_ref().and_then(|pod| pod.since), if pod.is_some() { Severity::Error } else { Severity::Info });
    let field = if own.replicas.is_some() { "strategy" } else { "updateStrategy" };
    // A rollout that is stuck is news, even where it was foreseen.
    let cause = format!("{} {}", if pod.is_some() { "rollout" } else { "next rollout" }, subject.key);
    let closed_domain = closed_domain(cx, own, pod.as_deref(), &rule);
    let evidence = Deadlock { pod, rule, closed_domain, max_surge, max_unavailable, replicas: own.replicas };
    let fault = Fault::new(Code::RolloutDeadlock, cause, evidence);
    Some(fault.graded(severity).since(since).at(Some(FieldPath::of(&["spec", field]))))
}

fn closed_domain(cx: &RuleContext, own: &Controller, pod: Option<&Pod>, rule: &Rule) -> Option<ClosedDomain> {
    let Rule::Spread(spread, _) = rule else { return None };
    let spec = pod.map(|pod| spec_of(cx, pod)).or_else(|| cx.subject.specs.first().cloned())?;
    let (template, replicas) = (spec.template.as_ref()?, own.replicas? as usize);
    let counts_itself = spread.label_selector.as_ref()?.matches(&template.labels);
    let checks = cx.fit(&cx.subject.key, &spec.profile, template, &[]);
    ClosedDomain::of(cx, rule, &checks, &spec.eligible).filter(|domain| counts_itself && domain.max_pods < replicas)
}

fn foreseen(cx: &RuleContext, own: &Controller) -> Option<Rule> {
    let subject = cx.subject;
    let is_settled = subject.is_manifest() || subject.is_daemon_set() || subject.pods.len() == own.wanted as usize;
    let spec = subject.specs.first().filter(|_| is_settled && fixes::keeps_old_pods(&subject.key, own))?;
    let rule = next_rollout::needed_from_old_pod(cx, spec, own)?;
    let can_grow = || cx.ask(&spec.profile, |profile, nodes| could_add_node(profile, nodes).is_some());
    (subject.is_daemon_set() || !is_met_by_a_new_node(&rule) || !can_grow()).then_some(rule)
}

fn stuck(cx: &RuleContext, own: &Controller, max_unavailable: Amount) -> Option<(Arc<Pod>, Rule)> {
    let is_daemon_set = cx.subject.is_daemon_set();
    waiting_shapes(cx).into_iter().find_map(|(spec, pods)| {
        let is_overdue = |pod: &Pod| pod.nominated.is_none() && cx.is_overdue(pod);
        let pod = *pods.iter().find(|pod| pod.template.needs.scheduler.is_none() && is_overdue(pod))?;
        let old = if is_daemon_set { kept_on_node(cx, own, pod) } else { kept(cx, own, max_unavailable, pod) }?;
        let rule = contested(cx, &spec.profile, &pod.template, &old)?;
        let scale_up = ScaleUp::of(cx, &spec, &pods).filter(|_| !is_daemon_set && is_met_by_a_new_node(&rule));
        scale_up.is_none_or(|scale_up| scale_up.severity() == Severity::Error).then(|| (pod.clone(), rule))
    })
}

/// The old pod that a DaemonSet keeps until the new one on its node is ready.
fn kept_on_node(cx: &RuleContext, own: &Controller, new: &Pod) -> Option<Vec<Arc<Pod>>> {
    let node = new.intended_node().filter(|_| fixes::keeps_old_pods(&cx.subject.key, own))?;
    Some(vec![cx.subject.live_pods().find(|pod| pod.node.as_ref() == Some(node))?.clone()])
}

/// A Deployment's old pods, if it may remove none of them until this one is ready.
fn kept(cx: &RuleContext, own: &Controller, max_unavailable: Amount, new: &Pod) -> Option<Vec<Arc<Pod>>> {
    let subject = cx.subject;
    let revision = subject.runs.iter().find(|(key, _)| new.owner.as_ref() == Some(*key)).map(|(_, run)| run.revision);
    let is_newest = subject.runs.iter().all(|(_, run)| revision.is_none_or(|own| run.revision <= own));
    let (alike, old): (Vec<&Arc<Pod>>, Vec<_>) = subject.pods.iter().partition(|pod| pod.owner == new.owner);
    // A pod that is starting or leaving will move the rollout on, and an old Pending pod shows a plain shortage.
    let is_moving = alike.iter().any(|pod| pod.node.is_some() && !pod.ready)
        || old.iter().any(|pod| pod.terminating && !cx.has_lasted(pod.gone_by, cx.settings.grace_period));
    let old: Vec<Arc<Pod>> = old.into_iter().filter(|pod| !pod.terminating).cloned().collect();
    let serving = old.len() + alike.iter().filter(|pod| pod.ready).count();
    let least = own.wanted.saturating_sub(max_unavailable.rounded_down(own.wanted)) as usize;
    (is_newest && !is_moving && serving <= least && old.iter().all(|pod| pod.node.is_some())).then_some(old)
}

impl Deadlock {
    /// Why no old pod goes first.
    fn strategy(&self) -> String {
        let Self { max_surge, max_unavailable, .. } = self;
        match (self.replicas, max_unavailable) {
            (None, _) => {
                format!("maxSurge {max_surge} with maxUnavailable 0 keeps the old one until the new one is ready")
            }
            (Some(all), _) if max_unavailable.rounded_down(all) > 0 => {
                format!("maxUnavailable {max_unavailable} lets no more old pods be deleted")
            }
            (Some(all), Amount::Percent(1..)) => {
                let all = words::count(all as usize, "replica");
                format!("maxUnavailable {max_unavailable} of {all} rounds down to 0, so no old pod is deleted first")
            }
            _ => "maxUnavailable is 0, so no old pod is deleted first".to_owned(),
        }
    }
}

impl Evidence for Deadlock {
    fn say(&self, wording: &Wording) -> String {
        let lead = match &self.pod {
            Some(pod) => format!("Its rollout is stuck: the new pod {} needs", wording.volatile(&pod.key.name)),
            None => "Its next rollout would be stuck: a new pod needs".to_owned(),
        };
        if let Some(domain) = &self.closed_domain {
            return format!(
                "{lead} {}. The spread counts {}, so it allows only {}, even once the old pods are deleted.",
                wanted(&self.rule),
                domain.say(wording),
                words::count(wording.volatile_count(domain.max_pods), "replica")
            );
        }
        format!(
            "{lead} {}, which is free only once an old pod is deleted, and {}.",
            wanted(&self.rule),
            self.strategy()
        )
    }

    fn rows(&self, _: &Wording) -> Vec<Row> {
        vec![
            ("Pending pod", self.pod.as_ref().map(|pod| pod.key.name.to_string()).unwrap_or_default()),
            ("Needs", wanted(&self.rule)),
            ("maxSurge", self.max_surge.to_string()),
            ("maxUnavailable", self.replicas.map_or(Amount::Count(0), |_| self.max_unavailable).to_string()),
        ]
    }

    fn fixes(&self, cx: &RuleContext, spec: &Spec) -> Vec<Option<Fix>> {
        if self.closed_domain.is_some() { Vec::new() } else { vec![fixes::old_pod_first(cx, spec)] }
    }

    fn next_step(&self, _: &RuleContext, _: &Wording) -> Option<String> {
        Some(self.closed_domain.as_ref()?.next_step().to_owned())
    }
}
