//! Fixes that leave the template alone, and only have pods recreated.

use std::sync::Arc;

use serde_json::Value;

use super::command::{Kubectl, Patch};
use super::managed::with_lasting_change;
use super::offer::yaml;
use super::restart::{self, keeps_old_pods};
use super::trial::{Recreate, Trial};
use crate::engine::findings::{Fix, RuleContext, Spec, SpecSource};
use crate::engine::model::{FieldPath, Kind, Pod, Strategy, words};

fn own_spec<'a>(cx: &RuleContext<'a>) -> Option<&'a Spec> {
    cx.subject.specs.first().filter(|spec| spec.template.is_some() && spec.source == SpecSource::Written)
}

/// `spec` is that of the pods, which are where they cannot be rescheduled. A Job would count each as a failure.
pub fn move_pods(cx: &RuleContext, spec: &Spec, pods: &[Arc<Pod>]) -> Option<Fix> {
    let owner = pods.first()?.owner.as_ref().filter(|owner| !owner.is(Kind::Job))?;
    // A ReplicaSet recreates the same pod, and the others go by their present template.
    let spec = own_spec(cx).filter(|_| *owner == cx.subject.key).unwrap_or(spec);
    let present = Trial::unchanged(cx, spec);
    let placed = present.run(Recreate::Only(pods)).filter(|_| !present.is_refused())?;
    let (noun, names) = (words::agree(pods.len(), "pod", "pods"), words::some(pods.iter().map(|pod| &pod.key.name)));
    let restarts = match cx.subject.live_pods().count() {
        all if all == pods.len() => "the whole workload".to_owned(),
        all => format!("{} of its {all} pods", pods.len()),
    };
    let (usable, caveat) = (cx.counted(&spec.eligible), placed.caveat());
    Some(Fix {
        summary: format!("Delete {noun} {names}, which restarts {restarts} at once. It can use {usable}.{caveat}"),
        command: Some(Kubectl::of(cx).delete(pods.iter().map(|pod| &pod.key))?),
        steady: Some(usable),
        ..Fix::default()
    })
}

/// The workload's present spec has nodes, so the pods that are stuck with an earlier one only need to be recreated.
pub fn replace_stuck(cx: &RuleContext, pods: &[Arc<Pod>]) -> Option<Fix> {
    let (spec, controller) = (own_spec(cx)?, cx.subject.controller?);
    let (key, kubectl, present) = (&cx.subject.key, Kubectl::of(cx), Trial::unchanged(cx, spec));
    // A Deployment's old ReplicaSet would only recreate the same pod.
    let recreate = if key.is(Kind::Deployment) { Recreate::All } else { Recreate::Only(pods) };
    let placed = present.run(recreate).filter(|_| !spec.eligible.is_empty() && !present.is_refused())?;
    let usable = format!("the next pod can use {}.{}", cx.counted(&spec.eligible), placed.caveat());
    let (summary, command) = if key.is(Kind::Deployment) {
        controller.rollout.paused.then_some(())?;
        let summary = format!("It is paused: resume it, which restarts its pods from the present template; {usable}");
        (summary, kubectl.on(key, &["rollout", "resume"], &[]))
    } else if key.is(Kind::CronJob) {
        let runs = restart::stuck_runs(cx, &pods.iter().collect::<Vec<_>>());
        (format!("Delete the stuck Job, whose run is lost; {usable}"), kubectl.delete(runs))
    } else {
        // Below its partition, a StatefulSet would only recreate the same pod.
        let delete = kubectl.delete(pods.iter().map(|pod| &pod.key)).filter(|_| controller.rollout.partition == 0)?;
        let mut patch = Patch::new(&Value::Null, &[]);
        restart::write_partition(&mut patch, 0);
        let is_rolling = key.is(Kind::StatefulSet) && controller.rollout.strategy != Strategy::OnDelete;
        let command = restart::all_of(is_rolling.then(|| kubectl.patch(key, &patch)).into_iter().chain([Some(delete)]));
        (format!("Delete the stuck pods, which restarts no running pod; {usable}"), command)
    };
    Some(Fix { steady: Some(summary.clone()), summary, command: Some(command?), ..Fix::default() })
}

/// The fix for a rollout whose new pod needs what an old pod holds.
pub fn old_pod_first(cx: &RuleContext, spec: &Spec) -> Option<Fix> {
    let key = &cx.subject.key;
    let controller = cx.subject.controller.filter(|controller| keeps_old_pods(key, controller))?;
    let placed = Trial::unchanged(cx, spec).run(Recreate::All)?;
    let (edit, kubectl) = ([restart::old_pod_first(key)], Kubectl::of(cx));
    let patch = Patch::new(&Value::Null, &edit);
    let resume = controller.rollout.paused.then(|| kubectl.on(key, &["rollout", "resume"], &[]));
    let paused = if resume.is_some() { " It is paused, so the command also resumes it." } else { "" };
    let change = format!(
        "Set maxSurge to 0 and maxUnavailable to 1, so that a rollout takes an old pod down first. Each pod that it restarts is down until its replacement is ready.{}",
        placed.caveat()
    );
    let fix = Fix {
        summary: format!("{change}{paused}"),
        command: restart::all_of([kubectl.patch(key, &patch)].into_iter().chain(resume))
            .filter(|_| !cx.subject.is_manifest()),
        yaml: yaml(&FieldPath::of(&["spec"]), &edit),
        ..Fix::default()
    };
    Some(with_lasting_change(cx, fix, &change, Some(&patch)))
}

/// For pods that run where the workload's present spec would not put them.
pub fn renew(cx: &RuleContext, pods: &[Arc<Pod>]) -> Option<Fix> {
    match pods.first()?.owner.as_ref()? {
        _ if cx.subject.key.is(Kind::Deployment) => replace_stuck(cx, pods),
        owner if *owner == cx.subject.key => move_pods(cx, own_spec(cx)?, pods),
        _ => None,
    }
}
