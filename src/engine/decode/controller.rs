//! The kinds that have a pod template.

use jiff::Timestamp;

use super::meta::meta;
use super::pod_spec::{self, PodSpec};
use super::unknown_fields::WithUnknown;
use super::wire::{Condition, Converted, IntOrPercent, Metadata, ShortCondition, annotation, wire};
use super::{managers, storage, template_digest};
use crate::engine::model::{
    self, Activity, Amount, FailureAction, Key, Kind, Labels, Meta, Object, Retries, Rollout, Shared, Strategy, Text,
    Writers, kubernetes_form,
};

kubernetes_form! {
    pub struct Controller { metadata: Metadata, spec: Spec, status: Status }
    pub struct Spec {
        replicas: Option<u32>,
        parallelism: Option<u32>,
        completions: Option<u32>,
        backoff_limit: Option<u32>,
        backoff_limit_per_index: Option<u32>,
        pod_failure_policy: Option<FailurePolicy>,
        managed_by: Text,
        pod_replacement_policy: Text,
        min_ready_seconds: u32,
        suspend: bool,
        paused: bool,
        strategy: UpdateStrategy,
        update_strategy: UpdateStrategy,
        pod_management_policy: Text,
        ordinals: Ordinals,
        template: Option<PodTemplate>,
        job_template: Option<Box<Controller>>,
        volume_claim_templates: Vec<storage::Pvc>,
    }
    pub struct UpdateStrategy { r#type: Text, rolling_update: RollingUpdate }
    pub struct RollingUpdate { max_surge: Option<IntOrPercent>, max_unavailable: Option<IntOrPercent>, partition: u32 }
    pub struct FailurePolicy { rules: Vec<FailureRule> }
    pub struct FailureRule { action: Text, on_exit_codes: Option<ExitCodes>, on_pod_conditions: Vec<ShortCondition> }
    pub struct ExitCodes { operator: Text, values: Vec<i64> }
    pub struct Ordinals { start: u32 }
    pub struct PodTemplate { metadata: Metadata, spec: WithUnknown<PodSpec> }
    pub struct Uncounted { succeeded: Vec<String>, failed: Vec<String> }
    pub struct Status {
        observed_generation: i64,
        conditions: Vec<Condition>,
        replicas: Option<u32>,
        update_revision: Text,
        active: Active,
        succeeded: u32,
        failed: u32,
        uncounted_terminated_pods: Uncounted,
        start_time: Option<Timestamp>,
        completion_time: Option<Timestamp>,
        last_schedule_time: Option<Timestamp>,
        desired_number_scheduled: u32,
        current_number_scheduled: u32,
        number_misscheduled: u32,
    }
}

/// A Job's number of active pods. A CronJob has a list under that name, which counts as none.
#[derive(Clone, Debug, Default, PartialEq, serde::Serialize)]
pub struct Active(u32);

impl<'de> serde::Deserialize<'de> for Active {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let number = serde_json::Value::deserialize(deserializer)?.as_u64();
        Ok(Self(number.and_then(|number| number.try_into().ok()).unwrap_or(0)))
    }
}

wire!(Controller => controller);

fn controller(controller: Controller, key: &Key, json: &[u8]) -> Converted {
    let Controller { metadata, mut spec, status } = controller;
    // Kubernetes' Job controller leaves such a Job alone. MultiKueue, for one, runs it in another cluster.
    if !["", "kubernetes.io/job-controller"].contains(&spec.managed_by.as_str()) {
        return Ok(None);
    }
    let template = spec.template.take().or_else(|| spec.job_template.take()?.spec.template);
    let template = template.ok_or("it has no pod template")?;
    let holds = |name: &str| status.conditions.iter().find(|c| c.r#type == name && c.status == "True");
    let replicas = (!key.is_any(&[Kind::DaemonSet, Kind::Job, Kind::CronJob])).then(|| spec.replicas.unwrap_or(1));
    let ended =
        ["Complete", "Failed", "SuccessCriteriaMet", "FailureTarget"].into_iter().any(|name| holds(name).is_some());
    let activity = if key.is(Kind::Job) && (ended || status.completion_time.is_some()) {
        Activity::Finished
    } else if spec.suspend || replicas == Some(0) || spec.parallelism == Some(0) {
        Activity::Idle
    } else {
        Activity::Active
    };
    let is_edited_directly = metadata.owner_references.is_empty() || !key.is_any(&[Kind::ReplicaSet, Kind::Job]);
    let writers = if is_edited_directly { managers::of_controller(json) } else { Writers::default() };
    let revision = [annotation::REVISION, annotation::DEPLOYMENT_CONFIG_REVISION].map(|key| metadata.annotation(key));
    let counted = status.replicas.unwrap_or(status.current_number_scheduled.max(status.active.0));
    let rolls_out = key.is_any(&[Kind::Deployment, Kind::StatefulSet, Kind::DaemonSet]);
    let revision_hash = status.update_revision.non_empty();
    let has_stale_revision = revision_hash.is_some() && (1..metadata.generation).contains(&status.observed_generation);
    let controller = model::Controller {
        activity,
        replicas,
        omits_replicas: replicas.is_some() && spec.replicas.is_none(),
        digest: rolls_out.then(|| template_digest::of_controller(json)).flatten(),
        wanted: match activity {
            Activity::Active if key.is(Kind::Job) => left_to_run(&spec, status.succeeded),
            Activity::Active => replicas.unwrap_or(status.desired_number_scheduled),
            _ => 0,
        },
        suspended_pods: match activity {
            Activity::Idle if key.is(Kind::Job) => left_to_run(&spec, status.succeeded),
            _ => 0,
        },
        counted: (status != Status::default()).then_some(counted),
        rollout: rollout(key, &spec),
        revision: revision.into_iter().flatten().find_map(|number| number.parse().ok()).unwrap_or(0),
        current_label: (revision_hash
            .filter(|_| !has_stale_revision)
            .map(|hash| ("controller-revision-hash".into(), hash)))
        .or_else(|| {
            Some(("pod-template-generation".into(), metadata.annotation(annotation::TEMPLATE_GENERATION)?.clone()))
        }),
        has_stale_revision,
        counts_nodes: [status.desired_number_scheduled, status.current_number_scheduled, status.number_misscheduled]
            != [0; 3],
        refusal: holds("ReplicaFailure").map(|condition| condition.message.as_str().into()),
        refused_since: holds("ReplicaFailure").and_then(|condition| condition.last_transition_time),
        last_run: status.last_schedule_time,
        retries: key.is(Kind::Job).then(|| retries(&spec, status.failed)),
        waits_for_failure: spec.pod_replacement_policy == "Failed" || spec.pod_failure_policy.is_some(),
        may_back_off: status.failed > 0 || status.uncounted_terminated_pods != Uncounted::default(),
        min_ready: spec.min_ready_seconds,
        suspended: spec.suspend,
        suspended_since: holds("Suspended").and_then(|condition| condition.last_transition_time),
        queue: metadata.labels.get(model::LocalQueue::LABEL).cloned(),
        template: pod_spec::template(template.metadata, template.spec, &spec.volume_claim_templates)?,
        meta: meta(key, &metadata, writers),
    };
    let is_kept_for_rollback = key.is(Kind::ReplicaSet)
        && controller.meta.owner.as_ref().is_some_and(|owner| owner.is(Kind::Deployment))
        && (replicas, counted) == (Some(0), 0);
    Ok(Some(if is_kept_for_rollback { without_identity(controller) } else { controller.into() }))
}

/// Most controllers in a cluster are old revisions. Without what tells them apart, a Deployment's can share one value.
fn without_identity(revision: model::Controller) -> Object {
    let model::Controller { meta, mut template, activity, replicas, counted, .. } = revision;
    let mut labels = Labels::clone(&template.labels);
    labels.remove("pod-template-hash");
    template.labels = labels.into();
    let meta = Meta { uid: Text::default(), created: None, ..meta };
    let shared = Shared::from(model::Controller { meta, template, activity, replicas, counted, ..Default::default() });
    Object::Controller(shared.into_arc())
}

fn retries(job: &Spec, failed: u32) -> Retries {
    let limit = job.backoff_limit.unwrap_or(if job.backoff_limit_per_index.is_some() { u32::MAX } else { 6 });
    let on_disruption = job.pod_failure_policy.as_ref().map(on_disruption);
    Retries {
        backoff_limit: limit,
        left: limit.saturating_sub(failed),
        per_index: job.backoff_limit_per_index,
        on_disruption,
    }
}

/// The first rule that matches decides. A disrupted container exits with 143 after SIGTERM, or 137 after SIGKILL.
fn on_disruption(policy: &FailurePolicy) -> FailureAction {
    let mut may_count = false;
    for rule in &policy.rules {
        let is_sure = rule.on_pod_conditions.iter().any(|it| it.r#type == "DisruptionTarget" && it.status != "False");
        let may_match =
            |codes: &ExitCodes| [137, 143].iter().any(|code| codes.values.contains(code) == (codes.operator == "In"));
        let is_possible = rule.on_exit_codes.as_ref().is_some_and(may_match);
        match rule.action.as_str() {
            "Ignore" if is_sure && !may_count => return FailureAction::Ignore,
            "Ignore" | "Count" if is_sure => return FailureAction::Count,
            "Ignore" => {}
            "Count" => may_count |= is_possible,
            _ if is_sure => return FailureAction::Fail,
            _ if is_possible => return FailureAction::FailByExitCode,
            _ => {}
        }
    }
    FailureAction::Count
}

/// With no number of completions, a Job starts nothing new once one pod has succeeded.
fn left_to_run(job: &Spec, succeeded: u32) -> u32 {
    let left = job.completions.map_or(if succeeded > 0 { 0 } else { u32::MAX }, |all| all.saturating_sub(succeeded));
    job.parallelism.unwrap_or(1).min(left)
}

fn rollout(key: &Key, spec: &Spec) -> Rollout {
    let written = if key.is(Kind::Deployment) { &spec.strategy } else { &spec.update_strategy };
    let RollingUpdate { max_surge, max_unavailable, partition } = written.rolling_update;
    let rolling = |surge, unavailable| Strategy::Rolling {
        max_surge: max_surge.map_or(surge, |written| written.0),
        max_unavailable: max_unavailable.map_or(unavailable, |written| written.0),
    };
    let strategy = match (Kind::of(&key.kind), written.r#type.as_str()) {
        (_, "Recreate") => Strategy::Recreate,
        (_, "OnDelete") => Strategy::OnDelete,
        (Some(Kind::Deployment), _) => rolling(Amount::Percent(25), Amount::Percent(25)),
        (Some(Kind::DaemonSet), _) => rolling(Amount::Count(0), Amount::Count(1)),
        (Some(Kind::StatefulSet), _) => {
            Strategy::Rolling { max_surge: Amount::Count(0), max_unavailable: Amount::Count(1) }
        }
        _ => Strategy::OnDelete,
    };
    let ordered = key.is(Kind::StatefulSet) && spec.pod_management_policy != "Parallel";
    Rollout { strategy, paused: spec.paused, ordered, partition, first_ordinal: spec.ordinals.start }
}
