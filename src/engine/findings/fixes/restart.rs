//! What each kind needs, after its template is edited, before its pods follow; and which of them that restarts.

use std::sync::Arc;

use serde_json::{Value, json};

use super::command::{Kubectl, Patch};
use super::installers::installer_patches;
use super::trial::{Recreate, Trial};
use crate::engine::findings::diagnosis::owner::operator_of;
use crate::engine::findings::diagnosis::rejection::Rejections;
use crate::engine::findings::{RuleContext, SpecSource};
use crate::engine::model::{Controller, FieldPath, Key, Kind, Pod, Quota, Strategy, words};
use crate::engine::placement::NodeSet;

/// The labels that tie a Job's pods to that one Job.
const JOB_LABELS: [&str; 2] = ["controller-uid", "batch.kubernetes.io/controller-uid"];

#[derive(Default)]
pub struct Restart {
    /// `None` when the change cannot be made by a command.
    pub command: Option<String>,
    /// Sentences, each after a space.
    pub said: String,
    /// A change to the rollout's strategy that belongs in the manifest too.
    pub strategy: Option<(FieldPath, Value)>,
}

/// `after` has been seen to work, and `patch` is the edit that leads to it.
pub fn restart(after: Trial, patch: Patch) -> Restart {
    let Trial { cx, spec, .. } = after;
    let (subject, fields) = (cx.subject, &spec.written.fields);
    let by_hand = |said: String| Restart { said, ..Restart::default() };
    match subject.controller {
        _ if subject.is_manifest() => Restart::default(),
        _ if subject.key.is_any(&[Kind::Pod, Kind::Job]) => create_again(after, patch),
        _ if spec.source != SpecSource::Written => {
            by_hand(format!(" Make the change wherever {} describes its pods.", subject.key.kind))
        }
        _ if fields.is_embedded => {
            by_hand(format!(" The fields are inside the text at {}: edit them there.", fields.base))
        }
        Some(_) if subject.key.is(Kind::CronJob) => next_runs(after, &patch),
        Some(controller) => roll_out(after, controller, patch),
        None => by_operator(after, &patch),
    }
}

impl Trial<'_> {
    /// Its pods that are Pending, or are on a node that the fix is to take them from.
    fn misplaced(&self) -> Vec<&Arc<Pod>> {
        let nodes = self.cx.nodes();
        let lost = NodeSet::clone(&self.spec.eligible).minus(&self.profile.eligible(nodes));
        let allowed = self.profile.reach(nodes).minus(&lost);
        let is_misplaced = |pod: &&Arc<Pod>| match &pod.node {
            Some(node) => nodes.slot(node).is_some_and(|slot| !allowed.contains(slot)),
            None => pod.is_waiting(),
        };
        self.cx.subject.live_pods().filter(is_misplaced).collect()
    }
}

fn names<'a>(keys: impl IntoIterator<Item = &'a Key>) -> String {
    words::some(keys.into_iter().map(|key| &key.name))
}

fn running(cx: &RuleContext) -> usize {
    cx.subject.live_pods().filter(|pod| pod.running).count()
}

pub fn all_of(commands: impl IntoIterator<Item = Option<String>>) -> Option<String> {
    Some(commands.into_iter().collect::<Option<Vec<_>>>()?.join(" && "))
}

/// Whether an old pod goes only once a new one runs beside it.
pub fn keeps_old_pods(key: &Key, controller: &Controller) -> bool {
    let Strategy::Rolling { max_surge, max_unavailable } = controller.rollout.strategy else { return false };
    let wanted = controller.wanted.max(1);
    max_surge.rounded_up(wanted) > 0 && (key.is(Kind::DaemonSet) || max_unavailable.rounded_down(wanted) == 0)
}

/// The edit that makes a rollout take an old pod down before it makes the new one.
pub fn old_pod_first(key: &Key) -> (FieldPath, Value) {
    let field = if key.is(Kind::Deployment) { "strategy" } else { "updateStrategy" };
    (FieldPath::of(&["spec", field, "rollingUpdate"]), json!({"maxSurge": 0, "maxUnavailable": 1}))
}

/// With no partition written, a StatefulSet makes a deleted pod from its old template.
pub fn write_partition(patch: &mut Patch, partition: u32) {
    patch.add(&FieldPath::of(&["spec", "updateStrategy", "rollingUpdate", "partition"]), partition.into());
}

/// Whether a new pod could start beside the old ones: it needs free resources, quota, and no volume that one node holds,
/// since the scheduler may put it on another.
fn can_surge(after: Trial) -> bool {
    let Trial { cx, template: Some(template), .. } = after else { return true };
    let mut claims =
        template.needs.claims.iter().filter_map(|name| cx.cluster().claim(&cx.subject.key.namespace, name));
    let is_held = claims.any(|claim| claim.access_modes.iter().all(|mode| mode.starts_with("ReadWriteOnce")))
        && cx.subject.live_pods().any(|pod| pod.node.is_some())
        && !cx.subject.is_daemon_set();
    !is_held && (old_pods_hold_nothing(cx) || after.run(Recreate::AllByItsStrategy).is_some())
}

/// A pod that its kubelet is about to reject takes nothing from a new pod, except quota.
fn old_pods_hold_nothing(cx: &RuleContext) -> bool {
    let about_to_fail: usize = Rejections::of(cx).iter().map(|it| it.next_pods.len()).sum();
    about_to_fail > 0
        && about_to_fail == cx.subject.live_pods().count()
        && cx.cluster().all::<Quota>(Some(&cx.subject.key.namespace)).next().is_none()
}

fn roll_out(after: Trial, controller: &Controller, mut patch: Patch) -> Restart {
    let (cx, key, rollout) = (after.cx, &after.cx.subject.key, controller.rollout);
    let (kubectl, mut restart) = (Kubectl::of(cx), Restart::default());
    let (is_stateful, misplaced) = (key.is(Kind::StatefulSet), after.misplaced());
    let doomed: Vec<&Arc<Pod>> = match rollout.strategy {
        Strategy::OnDelete => misplaced.clone(),
        // One pod that is not ready holds up the whole update, even of a corrected template.
        _ if is_stateful => cx.subject.live_pods().filter(|pod| !pod.ready).collect(),
        _ => Vec::new(),
    };
    let mut partition = rollout.partition;
    if is_stateful && rollout.strategy != Strategy::OnDelete {
        let ordinal =
            |pod: &Pod| pod.key.name.rsplit_once('-')?.1.parse::<u32>().ok()?.checked_sub(rollout.first_ordinal);
        let lowest_missing = (cx.subject.missing_pods() > 0).then_some(0);
        partition = misplaced.iter().filter_map(|pod| ordinal(pod)).chain(lowest_missing).fold(partition, u32::min);
        if partition < rollout.partition {
            restart.said += &format!(" The command lowers its partition from {} to {partition}.", rollout.partition);
        }
        if partition < rollout.partition || !doomed.is_empty() {
            write_partition(&mut patch, partition);
        }
    }
    if keeps_old_pods(key, controller) && !can_surge(after) {
        let (path, value) = old_pod_first(key);
        patch.add(&path, value.clone());
        restart.strategy = Some((path, value));
        restart.said += " A new pod could not start beside an old one, so the command also sets maxSurge to 0 and maxUnavailable to 1: each pod is down until its replacement is ready.";
    }
    let mut commands = vec![kubectl.patch(key, &patch)];
    if rollout.paused {
        commands.push(kubectl.on(key, &["rollout", "resume"], &[]));
        restart.said +=
            " It is paused, so the command also resumes it, which rolls out any other change made meanwhile.";
    }
    if !doomed.is_empty() {
        let keys = || doomed.iter().map(|pod| &pod.key);
        commands.push(kubectl.delete(keys()));
        let pods = words::agree(doomed.len(), "pod", "pods");
        restart.said += &format!(" The command deletes {pods} {}, which a {} would keep.", names(keys()), key.kind);
    }
    let stopped = doomed.iter().filter(|pod| pod.running).count();
    restart.said += &match (running(cx), rollout.strategy) {
        (0, _) => " No running pod restarts.".to_owned(),
        (_, Strategy::OnDelete) if stopped == 0 => " No running pod restarts.".to_owned(),
        (_, Strategy::OnDelete) => format!(" That restarts {} at once.", words::count(stopped, "running pod")),
        (_, Strategy::Rolling { .. }) if partition > 0 => format!(" It restarts its pods from number {partition} up."),
        (1, _) => " It restarts its running pod.".to_owned(),
        (pods, Strategy::Recreate) => format!(" It restarts its {pods} running pods at once."),
        (pods, Strategy::Rolling { .. }) => format!(" It restarts its {pods} running pods in a rolling update."),
    };
    Restart { command: all_of(commands), ..restart }
}

/// The Jobs of a CronJob that have not started, and will not: they keep the template that they were made from.
pub fn stuck_runs<'a>(cx: &RuleContext<'a>, misplaced: &[&Arc<Pod>]) -> Vec<&'a Key> {
    let has_no_node = cx.subject.specs.iter().any(|spec| spec.eligible.is_empty());
    let is_stuck = |(key, run): &&(&Key, &Controller)| {
        let mut pods = cx.subject.live_pods().filter(|pod| pod.owner.as_ref() == Some(*key)).peekable();
        has_no_node && run.wanted > 0 && pods.peek().is_none() || pods.any(|pod| !pod.ready && misplaced.contains(&pod))
    };
    cx.subject.runs.iter().filter(is_stuck).map(|(key, _)| *key).collect()
}

fn next_runs(after: Trial, patch: &Patch) -> Restart {
    let (kubectl, stuck) = (Kubectl::of(after.cx), stuck_runs(after.cx, &after.misplaced()));
    let delete = (!stuck.is_empty()).then(|| kubectl.delete(stuck.iter().copied()));
    let said = match stuck.len() {
        0 => " It applies from the next run, and nothing restarts.".to_owned(),
        1 => format!(
            " It applies from the next run. The command deletes the stuck Job {}, whose run is lost.",
            names(stuck)
        ),
        _ => format!(
            " It applies from the next run. The command deletes the stuck Jobs {}, whose runs are lost.",
            names(stuck)
        ),
    };
    let command = all_of([kubectl.patch(&after.cx.subject.key, patch)].into_iter().chain(delete));
    Restart { command, said, strategy: None }
}

fn create_again(after: Trial, mut patch: Patch) -> Restart {
    let (cx, key) = (after.cx, &after.cx.subject.key);
    let mut said = format!(" A {} cannot be patched: create it again with this change.", key.kind);
    // Work that runs where it should is not thrown away, and a static pod's copy is not the pod.
    let is_refused = cx.subject.live_pods().next().is_none() && after.spec.eligible.is_empty();
    let is_well = !is_refused && after.misplaced().is_empty() && Rejections::of(cx).is_empty();
    if let Some(owner) = operator_of(cx) {
        let said = format!(
            " {owner} created this {}, so make the change there: a copy would not be its operator's.",
            key.kind
        );
        return Restart { said, ..Restart::default() };
    }
    if is_well || cx.subject.pods.iter().any(|pod| pod.is_static) {
        return Restart { said, ..Restart::default() };
    }
    let gone: &[&[&str]] = if key.is(Kind::Job) {
        JOB_LABELS.iter().for_each(|label| {
            patch.add(&FieldPath::of(&["spec", "template", "metadata", "labels", label]), Value::Null)
        });
        JOB_LABELS.iter().for_each(|label| patch.add(&FieldPath::of(&["metadata", "labels", label]), Value::Null));
        &[&["spec", "selector"], &["spec", "manualSelector"]]
    } else {
        patch.add(&FieldPath::of(&["spec", "nodeName"]), json!(after.profile.own.node_name));
        &[&["spec", "ephemeralContainers"]]
    };
    gone.iter().for_each(|path| patch.add(&FieldPath::of(path), Value::Null));
    said += match running(cx) {
        0 => " The command deletes it and does so.",
        _ => " The command deletes it and does so, which restarts its work from the beginning.",
    };
    Restart { command: Kubectl::of(cx).replace(key, &patch), said, strategy: None }
}

fn by_operator(after: Trial, patch: &Patch) -> Restart {
    let (cx, key, kubectl) = (after.cx, &after.cx.subject.key, Kubectl::of(after.cx));
    let installers = installer_patches(cx, &after.profile.own);
    let is_stuck = |pod: &&Arc<Pod>| !pod.ready && pod.owner.as_ref().is_some_and(|owner| owner.kind == key.kind);
    let stuck: Vec<&Key> = after.misplaced().into_iter().filter(is_stuck).map(|pod| &pod.key).collect();
    let mut said = match installers.is_empty() {
        true if cx.subject.pods.iter().chain(&cx.subject.child_pods).any(|pod| pod.running) => {
            " Its operator may restart its pods."
        }
        true => "",
        false => {
            " The operator never updates its DaemonSets, so the command patches them too, which restarts their pods."
        }
    }
    .to_owned();
    let delete = (!stuck.is_empty()).then(|| {
        said +=
            &format!(" The command deletes the stuck {}, for the operator to recreate.", names(stuck.iter().copied()));
        kubectl.delete(stuck)
    });
    let command = all_of([kubectl.patch(key, patch)].into_iter().chain(installers).chain(delete));
    Restart { command, said, strategy: None }
}
