//! Manifests as a plan: they are applied to a copy together, and the simulator rolls them out.

mod apply;
mod workloads;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;

use self::apply::Applied;
pub use self::apply::Effect;
pub use self::workloads::{PlannedWorkload, WorkloadState};
use super::remedies::{self, Remedy};
use crate::engine::analysis::{View, preview};
use crate::engine::findings::{Finding, Prediction};
use crate::engine::model::{Code, Key, Kind, Object, Quota, Severity, words};
use crate::engine::placement::NodeIndex;
use crate::engine::settings::Role;
use crate::engine::simulation::{Cause, Forecast, MoreNodes, Outcome, PodOutcome, Scenario, Unknown};

const ACTION: &str = "Applying these manifests";
/// The webhook simulates no workload with more replicas.
const MAX_REVIEWED_REPLICAS: u32 = 1000;

pub struct Plan {
    pub outcome: Outcome,
    /// The verdict in one sentence.
    pub summary: String,
    /// The index that the workloads' eligible nodes refer to.
    pub nodes: Arc<NodeIndex>,
    /// Those of the manifests, in order.
    pub workloads: Vec<PlannedWorkload>,
    /// The cluster's other workloads whose pods would be preempted or left down.
    pub other_workloads: Vec<PlannedWorkload>,
    /// Of what is sure to happen. `None` with no nodes to simulate on.
    pub forecast: Option<Forecast>,
    pub remedies: Vec<Remedy>,
    /// Sentences on what the verdict rests on.
    pub notes: Vec<String>,
}

impl View {
    /// `manifests` has each object once. The workloads in `unapplied` are evaluated, but create no pods.
    pub fn plan(&self, manifests: &[(Key, Object)], unapplied: &BTreeSet<&Key>) -> Plan {
        let cluster = self.cluster.clone().unwrap_or_default();
        let applied = Applied::new(self, &cluster, manifests, unapplied);
        let knows_nodes =
            self.nodes.nodes().iter().any(|node| !node.allocatable.is_empty()) || !self.nodes.scalable().is_empty();
        let baseline = self.baseline().filter(|_| knows_nodes);
        let (mut forecast, mut possible, mut advice) = (None, None, remedies::Advice::default());
        if let Some(baseline) = &baseline {
            let (certain, more_nodes) = baseline.after(&applied.changes, |simulator| {
                let forecast = simulator.forecast_in_detail(&[]);
                let needs_nodes = forecast.pods.iter().any(|pod| pod.cause.unschedulable().is_some());
                (
                    forecast,
                    if needs_nodes { simulator.more_nodes(&[], &self.nodes.none()) } else { MoreNodes::default() },
                )
            });
            if !applied.possible_changes.is_empty() {
                let changes = [&applied.changes[..], &applied.possible_changes].concat();
                possible = Some(baseline.forecast(&Scenario { changes, steps: Vec::new() }));
            }
            let scenario = Scenario { changes: applied.changes.clone(), steps: Vec::new() };
            let in_files = manifests.iter().map(|(key, _)| key).collect();
            advice = remedies::find_with_manifests(self, baseline, &scenario, &certain, &more_nodes, &in_files);
            forecast = Some(certain);
        }
        let predictions = predictions(&applied, forecast.as_ref(), possible.as_ref());
        let evaluated = preview(self, &applied.objects, &predictions, true, self.time);
        let planned = workloads::compare(self, &applied, evaluated.workloads, forecast.as_ref(), possible.as_ref());
        let (other_workloads, workloads) = planned
            .into_iter()
            .partition(|it| predictions.get(&it.evaluated.subject).is_some_and(|it| it.is_outside_manifests));
        let mut plan = Plan {
            outcome: Outcome::Uncertain,
            summary: format!("{ACTION} was not simulated, since no node's size is known."),
            nodes: evaluated.nodes,
            workloads,
            other_workloads,
            forecast,
            remedies: advice.remedies,
            notes: Vec::new(),
        };
        plan.conclude(self, possible.as_ref());
        let immutable =
            manifests.iter().filter(|(key, new)| cluster.get(key).is_some_and(|old| edits_claim_spec(old, new)));
        if let Some(keys) = Some(words::some(immutable.map(|(key, _)| key))).filter(|keys| !keys.is_empty()) {
            let why =
                format!("the spec of {keys} is immutable, so the API server refuses this unless that is deleted first");

            plan.worsen(Outcome::Uncertain, &why);
        }
        plan
    }

    /// The findings of one object, for the admission webhook. The filters evaluate its next pod, and only a quota is worth
    /// a short simulation.
    pub fn review(&self, key: Key, object: Object, now: Timestamp) -> Vec<Finding> {
        let Some(cluster) = &self.cluster else { return Vec::new() };
        let is_small = !matches!(&object, Object::Controller(it) if it.wanted > MAX_REVIEWED_REPLICAS);
        let has_quota = cluster.all::<Quota>(Some(&key.namespace)).next().is_some();
        let applied = Applied::new(self, cluster, &[(key, object)], &BTreeSet::new());
        let mut changes = applied.changes.clone();
        // Both templates are as the API server stores them, so a possible restart is a real one.
        changes.extend(applied.possible_changes.iter().cloned());
        let baseline = (has_quota && is_small && !changes.is_empty()).then(|| self.baseline()).flatten();
        let forecast = baseline.map(|baseline| {
            let mut forecast = baseline.in_haste().forecast(&Scenario { changes, steps: Vec::new() });
            forecast.pods.retain(|pod| matches!(pod.cause, Cause::Quota { .. }));
            forecast
        });
        let mut predictions = predictions(&applied, forecast.as_ref(), None);
        predictions.retain(|_, prediction| !prediction.is_outside_manifests);
        let evaluated = preview(self, &applied.objects, &predictions, false, now);
        evaluated.workloads.into_iter().flat_map(|workload| workload.findings).collect()
    }
}

fn edits_claim_spec(old: &Object, new: &Object) -> bool {
    match (old, new) {
        (Object::ResourceClaim(old), Object::ResourceClaim(new)) => old.spec != new.spec,
        (Object::ResourceClaimTemplate(old), Object::ResourceClaimTemplate(new)) => old.spec != new.spec,
        _ => false,
    }
}

/// What is sure to fail stands in place of what may.
fn predictions<'a>(
    applied: &Applied,
    certain: Option<&'a Forecast>,
    possible: Option<&'a Forecast>,
) -> BTreeMap<Key, Prediction<'a>> {
    let of_manifest = |(key, effect): (&Key, &Effect)| {
        (key.clone(), Prediction { is_unchanged: *effect <= Effect::MayRestart, ..Prediction::default() })
    };
    let mut all: BTreeMap<Key, Prediction> = applied.effects.iter().map(of_manifest).collect();
    let in_files: BTreeSet<&Key> = applied.objects.iter().map(|(key, _)| key).collect();
    let fails = |cause: &Cause| cause.pod_outcome() != PodOutcome::Runs && !matches!(cause, Cause::NotModelled(_));
    for (forecast, is_conditional) in [(certain, false), (possible, true)] {
        let Some(forecast) = forecast else { continue };
        for pod in forecast.pods.iter().filter(|pod| fails(&pod.cause) || pod.preempted_by.is_some() && !is_conditional)
        {
            let prediction = all.entry(pod.subject.clone()).or_default();
            prediction.is_outside_manifests = !in_files.contains(&pod.subject);
            if fails(&pod.cause) && (prediction.pods.is_empty() || prediction.is_conditional == is_conditional) {
                (prediction.is_conditional, prediction.quota_needed) = (is_conditional, Some(&forecast.quota_needed));
                prediction.pods.push(pod);
            }
        }
    }
    all
}

impl Plan {
    pub fn findings(&self) -> impl Iterator<Item = &Finding> {
        self.workloads.iter().chain(&self.other_workloads).flat_map(|workload| &workload.evaluated.findings)
    }

    /// Makes this the verdict, if it is worse than the present one.
    pub fn worsen(&mut self, outcome: Outcome, why: &str) {
        if outcome > self.outcome {
            let verb = if outcome == Outcome::Uncertain { "may not be safe" } else { "would fail" };
            (self.outcome, self.summary) = (outcome, format!("{ACTION} {verb}: {}.", why.trim_end_matches('.')));
        }
    }

    fn conclude(&mut self, view: &View, possible: Option<&Forecast>) {
        if let Some(forecast) = &self.forecast {
            (self.outcome, self.summary) = (forecast.outcome, forecast.summary(ACTION));
            self.notes.extend(forecast.growth.iter().map(ToString::to_string));
            self.notes.extend(forecast.assumptions());
        }
        let keeps_pods_off = |it: &&Finding| it.code.keeps_pods_off() || it.code == Code::WrongPlatform;
        let error =
            self.findings().filter(keeps_pods_off).find(|it| it.severity == Severity::Error && it.ignored.is_none());
        if let Some(why) = error.map(|finding| format!("{} has the error {}", finding.subject, finding.code)) {
            self.worsen(Outcome::Breaks, &why);
        }
        if let Some(group) =
            possible.filter(|it| it.outcome > Outcome::Safe).and_then(|it| it.by_cause().into_iter().next())
        {
            let workloads = words::some(&group.workloads);
            self.worsen(Outcome::Uncertain, &format!("if pods restart or a Job runs, {} ({workloads})", group.cause));
        }
        self.doubt_custom_resources(view);
        for PlannedWorkload { evaluated, effect, .. } in &self.workloads {
            let pending = view.workloads.get(&evaluated.subject).map_or(0, |live| live.facts.unbound) as usize;
            if pending > 0 && *effect <= Effect::MayRestart {
                let pods = words::count(pending, "Pending pod");
                self.notes.push(format!("{} has {pods} already, which this leaves as it is.", evaluated.subject));
            }
        }
    }

    /// What an operator makes of a custom resource is not modelled.
    fn doubt_custom_resources(&mut self, view: &View) {
        let mut unknown = Vec::new();
        for PlannedWorkload { evaluated, effect, .. } in &self.workloads {
            let (key, name) = (&evaluated.subject, Unknown::Owner(evaluated.subject.kind.clone()).name());
            let is_template = view.settings.adapter_for(key).is_some_and(|it| it.role == Role::DefaultTemplate);
            if Kind::of(&key.kind).is_none() && !is_template && *effect != Effect::Nothing {
                match view.settings.assume.iter().find(|assumption| assumption.covers(&name)) {
                    Some(_) => self.notes.push(format!("The settings assume that {name} is harmless, for {key}.")),
                    None => unknown.push(key.clone()),
                }
            }
        }
        if !unknown.is_empty() {
            let why = format!("the pods that an operator creates for {} are not simulated", words::some(&unknown));
            self.worsen(Outcome::Uncertain, &why);
        }
    }
}
