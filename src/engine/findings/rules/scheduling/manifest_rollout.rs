//! The pods that the simulator leaves Pending or not created once manifests are applied, as findings.

use std::mem::discriminant;

use crate::engine::findings::diagnosis::obstacle::{Obstacles, resource_cause};
use crate::engine::findings::diagnosis::taints::open_nodes;
use crate::engine::findings::{Evidence, Fault, Prediction, Row, RuleContext, Spec, Wording};
use crate::engine::model::{Code, Key, Kind, Quota, Severity, quantity, words};
use crate::engine::placement::admission::denial::Plugin;
use crate::engine::placement::filters::volume_binding::reaches;
use crate::engine::placement::{Category, Profile, Unschedulable};
use crate::engine::simulation::{Cause, Outcome, PodResult};

#[derive(Debug)]
struct NotRunning {
    pods: usize,
    cause: Cause,
    /// What the cause is true after, if applying the manifests is not enough.
    condition: Option<&'static str>,
    preempted_by: Option<Key>,
    /// The amounts behind the cause, as a sentence.
    figures: Option<String>,
    /// Which volume is in the way and where it is, which the cause does not tell.
    storage: Option<Obstacles>,
    /// A StatefulSet's replicas that wait for these pods.
    later_replicas: usize,
    /// These pods were to replace running ones.
    stops_rollout: bool,
}

pub fn check(cx: &RuleContext) -> Vec<Fault> {
    let Some((prediction, spec)) = cx.subject.prediction.zip(cx.subject.specs.first()) else { return Vec::new() };
    let sort = |pod: &PodResult| (discriminant(pod.cause.at_worst()), pod.cause.unschedulable().map(discriminant));
    let mut groups: Vec<Vec<&PodResult>> = Vec::new();
    for pod in prediction.pods.iter().copied().filter(|pod| code(&pod.cause).is_some()) {
        match groups.iter_mut().find(|group| sort(group[0]) == sort(pod)) {
            Some(group) => group.push(pod),
            None => groups.push(vec![pod]),
        }
    }
    let waiting = groups.iter().position(|group| matches!(group[0].cause.at_worst(), Cause::AfterReplica(_)));
    let later_replicas = waiting.filter(|_| groups.len() > 1).map_or(0, |at| groups.remove(at).len());
    groups.iter().filter_map(|pods| fault(cx, spec, prediction, pods, later_replicas)).collect()
}

/// `None` for a cause that only makes the outcome uncertain, with no sign that a pod would fail.
fn code(cause: &Cause) -> Option<Code> {
    match cause.at_worst() {
        Cause::Unschedulable(_)
        | Cause::PendingMeanwhile(_)
        | Cause::DaemonPodPreempted
        | Cause::Autoscaler { .. }
        | Cause::AfterJobPods => Some(Code::Unschedulable),
        Cause::MultiAttach { .. } => Some(Code::VolumeHeld),
        Cause::RolloutWaitsFor(_) => Some(Code::RolloutDeadlock),
        other => (other.outcome() >= Outcome::Breaks).then_some(Code::PodsNotCreated),
    }
}

fn fault(
    cx: &RuleContext,
    spec: &Spec,
    prediction: &Prediction,
    pods: &[&PodResult],
    later_replicas: usize,
) -> Option<Fault> {
    let (key, first, code) = (&cx.subject.key, pods[0], code(&pods[0].cause)?);
    // A pod of negative priority is there to be preempted, as a placeholder is.
    let is_expendable = prediction.is_outside_manifests && first.pod.template.needs.priority() < 0;
    let is_certain = first.cause.outcome() >= Outcome::Breaks && !prediction.is_conditional && !is_expendable;
    let (cause, field) = match (first.cause.at_worst(), first.cause.unschedulable()) {
        (_, Some(Unschedulable::Resource(name))) => (resource_cause(spec, name), Some("containers")),
        (_, Some(Unschedulable::Volume(_))) => (format!("volume {key}"), Some("nodeSelector")),
        (Cause::Quota { quota, .. }, _) => (Plugin::Quota(quota.name.clone()).cause(key), Some("containers")),
        (Cause::Autoscaler { pool }, _) => (format!("autoscaler {pool}"), None),
        (other, _) => (format!("{other} {key}"), None),
    };
    let condition = match Kind::of(&key.kind) {
        _ if !prediction.is_conditional => None,
        Some(Kind::CronJob) => Some("At its next run"),
        Some(Kind::Job | Kind::Pod) if !prediction.is_outside_manifests => Some("If it is created again"),
        _ if prediction.is_outside_manifests || !prediction.is_unchanged => {
            Some("If every restart that may happen does")
        }
        _ => Some("If this restarts its pods, as a new image or env value does"),
    };
    let evidence = NotRunning {
        pods: pods.len(),
        cause: first.cause.clone(),
        condition,
        preempted_by: first.preempted_by.clone(),
        figures: figures(cx, prediction, first),
        storage: storage(cx, spec, first),
        later_replicas,
        stops_rollout: is_certain && pods.iter().any(|it| it.pod.node.is_some() && it.preempted_by.is_none()),
    };
    let fault = Fault { is_fallback: true, ..Fault::new(code, cause, evidence) };
    let severity = if is_certain { Severity::Error } else { Severity::Warning };
    Some(fault.graded(severity).of(spec).at(field.map(|field| spec.written.fields.base.child(field))))
}

fn figures(cx: &RuleContext, prediction: &Prediction, pod: &PodResult) -> Option<String> {
    if let Some(Unschedulable::Resource(name)) = pod.cause.unschedulable() {
        let requested = pod.next.as_ref()?.needs.requests.get(name)?;
        return Some(format!("Each pod requests {} {name}.", quantity::display(name, *requested)));
    }
    let Cause::Quota { quota, .. } = pod.cause.at_worst() else { return None };
    let hard = &cx.cluster().find::<Quota>(&quota.namespace, &quota.name)?.hard;
    let amounts = prediction.quota_needed?.get(quota)?.iter().filter_map(|(name, needed)| {
        let [needed, hard] = [needed, hard.get(name)?].map(|amount| quantity::display(name, *amount));
        Some(format!("{needed} {name} of the {hard} that it allows"))
    });
    Some(format!("The namespace would need {}.", words::all(amounts)))
}

fn storage(cx: &RuleContext, spec: &Spec, pod: &PodResult) -> Option<Obstacles> {
    let is_storage = matches!(
        pod.cause.unschedulable()?,
        Unschedulable::Volume(_) | Unschedulable::Pvc(..) | Unschedulable::Storage(_)
    );
    let (key, next) = (&cx.subject.key, pod.next.as_ref().filter(|_| is_storage && spec.is_scheduled())?);
    let profile =
        Profile { volumes: reaches(cx.state(), &key.namespace, &next.needs), ..Profile::clone(&spec.profile) };
    let mut checks = cx.fit(key, &profile, next, &cx.subject.pods);
    checks.retain(|check| [Category::Labels, Category::Taints, Category::Storage].contains(&check.rule.category()));
    Obstacles::find(cx, &checks, &open_nodes(&profile, cx.nodes())?)
}

impl NotRunning {
    fn why(&self, wording: &Wording) -> String {
        match (self.cause.at_worst(), &self.storage) {
            (_, Some(obstacles)) => obstacles.say(wording),
            // Anyone who reaches the admission port can name any namespace, so its limits and usage are left out.
            (Cause::Quota { .. }, _) if !wording.names_nodes() => {
                "they need more than the namespace's ResourceQuota has left".to_owned()
            }
            _ => self.cause.to_string(),
        }
    }
}

impl Evidence for NotRunning {
    fn say(&self, wording: &Wording) -> String {
        let pods = if wording.names_nodes() { words::count(self.pods, "pod") } else { "Some pods".to_owned() };
        let verb = if self.cause.outcome() >= Outcome::Breaks { "would" } else { "may" };
        let state = match code(&self.cause) {
            Some(Code::Unschedulable) => "be Pending",
            Some(Code::VolumeHeld) => "stay in ContainerCreating",
            Some(Code::RolloutDeadlock) => "not be updated",
            _ => "not be created",
        };
        let condition = self.condition.map(|condition| format!("{condition}, ")).unwrap_or_default();
        let preempted = self.preempted_by.as_ref().map(|by| format!("be preempted by {by}, and then {verb} "));
        let preempted = preempted.unwrap_or_default();
        let mut said = format!("{condition}{pods} {verb} {preempted}{state}: {}.", self.why(wording));
        if wording.names_nodes() {
            said.extend(self.figures.iter().map(|figures| format!(" {figures}")));
        }
        if self.later_replicas > 0 {
            let later = words::count(self.later_replicas, "later replica");
            said += &format!(" The StatefulSet would not create its {later}.");
        }
        if self.stops_rollout {
            said += " The rollout would not finish.";
        }
        said
    }

    fn rows(&self, wording: &Wording) -> Vec<Row> {
        vec![("Pods", self.pods.to_string()), ("Because", self.why(wording))]
    }
}
