//! `not-admitted`: a Kueue queue or a scheduling gate holds the workload.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::json;

use crate::engine::findings::diagnosis::mismatch::Mismatch;
use crate::engine::findings::diagnosis::queue::{Admission, Barrier, Unfit, against_flavor, against_nodes};
use crate::engine::findings::fixes::{Kubectl, Patch, with_lasting_change};
use crate::engine::findings::{Evidence, Fault, Fix, Row, RuleContext, Spec, Wording};
use crate::engine::model::{
    Activity, ClusterQueue, Code, Constraints, Controller, FieldPath, Key, Kind, LocalQueue, Pod, PodSet,
    QueueCondition, QueuedWorkload, ResourceFlavor, Severity, Taint, Text, Toleration, words,
};

const KUEUE_GATE_PREFIX: &str = "kueue.x-k8s.io/";
/// The Kueue Workloads to assess for one subject. Each pod of a Deployment has its own, and they are alike.
const MAX_ASSESSED: usize = 4;
/// The state of a subject that has a SchedulingGated pod.
const GATED: &str = "gated";
/// The state of a subject whose SchedulingGated pod has been deleted, until the next is created.
const BETWEEN_PODS: &str = "between gated pods";

pub fn check(cx: &RuleContext) -> Vec<Fault> {
    // The clock runs on between the deletion of a gated pod and the creation of its replacement.
    if gated_since(cx).is_none() && lacks_gated_pod(cx) {
        cx.notice_from(GATED, cx.now);
    }
    let queued = queued(cx);
    let held_by_kueue = !queued.is_empty();
    let queued = queued.into_iter().map(|(owner, workload)| in_queue(cx, owner, workload));
    queued.rev().max_by_key(|fault| fault.severity).into_iter().chain(gated(cx, held_by_kueue)).collect()
}

fn lacks_gated_pod(cx: &RuleContext) -> bool {
    cx.was_noticed(GATED) && cx.subject.absent_pods() > 0
}

/// Whether its last gated pod has just gone, and its controller is about to create the next. Nothing shows the gates
/// meanwhile, as a webhook may add them.
pub fn is_between_pods(cx: &RuleContext) -> bool {
    // A pod that is not Ready is still gated, or has just been let through.
    lacks_gated_pod(cx)
        && cx.subject.live_pods().all(|pod| pod.ready)
        && !cx.has_lasted(cx.notice(BETWEEN_PODS), cx.settings.grace_period)
}

fn gated_pods<'a>(cx: &RuleContext<'a>) -> impl Iterator<Item = &'a Arc<Pod>> + Clone + use<'a> {
    cx.subject.live_pods().filter(|pod| pod.node.is_none() && !pod.template.needs.gates.is_empty())
}

/// Since when a pod has been gated, or one pod after another with none let through meanwhile. `None` with no gated pod.
fn gated_since(cx: &RuleContext) -> Option<Timestamp> {
    let oldest = gated_pods(cx).map(|pod| pod.since.unwrap_or(Timestamp::MIN)).min()?;
    let ungated = cx.subject.live_pods().filter(|pod| pod.template.needs.gates.is_empty());
    let unbroken = ungated.filter_map(|pod| pod.since).fold(cx.notice_from(GATED, oldest), Timestamp::max);
    Some(oldest.min(unbroken))
}

/// The subject's Kueue Workloads that are not admitted, each with the object that it stands for.
fn queued(cx: &RuleContext) -> Vec<(Key, Arc<QueuedWorkload>)> {
    let (subject, cluster) = (cx.subject, cx.cluster());
    let suspended = subject.runs.iter().filter(|(_, run)| run.suspended && run.activity != Activity::Finished);
    let owners = std::iter::once(&subject.key).chain(suspended.map(|(key, _)| *key));
    let owners = owners.chain(gated_pods(cx).map(|pod| &pod.key)).filter(|_| !subject.is_manifest());
    let mut known = owners.flat_map(|owner| cluster.queued_workloads(owner).map(move |(_, it)| (owner, it))).peekable();
    if known.peek().is_some() {
        let held = known.filter(|(_, workload)| !workload.admitted).take(MAX_ASSESSED);
        return held.map(|(owner, workload)| (owner.clone(), workload.clone())).collect();
    }
    expected_workload(cx).map(|(owner, workload)| (owner.clone(), workload.into())).into_iter().collect()
}

/// The Workload that Kueue would make, for a manifest, or where the real one was not read.
fn expected_workload<'a>(cx: &RuleContext<'a>) -> Option<(&'a Key, QueuedWorkload)> {
    let subject = cx.subject;
    let is_queued = |(key, own): &(&Key, &Controller)| {
        let is_held = key.is(Kind::Job) && own.suspended && own.activity != Activity::Finished;
        // Without Kueue, the label on a workload that is not suspended means nothing.
        let has_kueue = || cx.cluster().all::<ClusterQueue>(None).next().is_some();
        own.queue.is_some() && (is_held || subject.is_manifest() && has_kueue())
    };
    let mut controllers =
        subject.controller.map(|own| (&subject.key, own)).into_iter().chain(subject.runs.iter().copied());
    let (owner, queue, template, min_count, since) = match (controllers.find(is_queued), gated_pods(cx).next()) {
        (Some((key, own)), _) => {
            let pods = if key.is(Kind::Job) { own.wanted.max(own.suspended_pods) } else { 1 };
            (key, own.queue.as_ref()?, &own.template, pods, own.suspended_since.or(own.meta.created))
        }
        (None, Some(pod)) => (&pod.key, pod.template.labels.get(LocalQueue::LABEL)?, &pod.template, 1, pod.since),
        (None, None) => return None,
    };
    let pod_sets = vec![PodSet { name: "main".into(), min_count, template: template.clone(), ..PodSet::default() }];
    Some((owner, QueuedWorkload { queue: queue.clone(), pod_sets, queued_since: since, ..Default::default() }))
}

#[derive(Debug)]
struct InQueue {
    /// The Job, custom resource or pod that the Workload stands for.
    owner: Key,
    since: Option<Timestamp>,
    is_manifest: bool,
    workload: Arc<QueuedWorkload>,
    admission: Admission,
}

/// Kueue makes a new Workload for each new pod, and for a Job that is edited, but the wait goes on.
fn queued_since(cx: &RuleContext, owner: &Key, workload: &QueuedWorkload) -> Option<Timestamp> {
    let of_owner = match cx.subject.controllers().find(|(key, _)| *key == owner) {
        Some((_, job)) => job.suspended_since,
        None => gated_since(cx).filter(|since| owner.is(Kind::Pod) && *since != Timestamp::MIN),
    };
    workload.queued_since.into_iter().chain(of_owner).min()
}

fn in_queue(cx: &RuleContext, owner: Key, workload: Arc<QueuedWorkload>) -> Fault {
    let mut admission = Admission::of(cx, &workload);
    if workload.quota_reserved {
        admission = Admission { cluster_queue: admission.cluster_queue, ..Admission::default() };
    }
    let since = queued_since(cx, &owner, &workload);
    let evidence = InQueue { owner, since, is_manifest: cx.subject.is_manifest(), workload, admission };
    // A queue and its first job are often applied together.
    let is_never =
        evidence.is_never_admitted() && (evidence.is_manifest || cx.has_lasted(since, cx.settings.grace_period));
    let severity = if is_never { Severity::Error } else { severity_of_gate(cx) };
    let fault = Fault::new(Code::NotAdmitted, evidence.cause(&cx.subject.key), evidence);
    fault.graded_or_excused(severity).since(since)
}

/// `LocalQueue batch`.
fn named(object: &Key, name: &str) -> String {
    format!("{} {name}", object.kind.split('.').next().unwrap_or_default())
}

fn since_clause(wording: &Wording, since: Option<Timestamp>) -> String {
    since.map(|time| wording.volatile(time.strftime(" since %Y-%m-%d %H:%M UTC"))).unwrap_or_default()
}

impl InQueue {
    /// Kueue itself has deactivated the Workload, or one of its admission checks has rejected it.
    fn is_given_up(&self) -> bool {
        let QueuedWorkload { deactivated, evicted, open_checks, .. } = &*self.workload;
        *deactivated && evicted.as_ref().is_some_and(|evicted| evicted.reason.starts_with("DeactivatedDueTo"))
            || open_checks.iter().any(|(_, check)| check.reason == "Rejected")
    }

    /// Kueue's own verdict, for the faults that only it can see.
    fn is_hopeless_to_kueue(&self) -> bool {
        let reasons = ["ExceedsMaxQuota", "NoMatchingFlavor", "Misconfigured"];
        // Before 0.19 the reason is only Inadmissible or Pending.
        let phrases = ["doesn't exist", "namespace doesn't match"];
        self.workload.pending.as_ref().is_some_and(|pending| {
            reasons.contains(&pending.reason.as_str()) || phrases.iter().any(|phrase| pending.message.contains(phrase))
        })
    }

    fn is_never_admitted(&self) -> bool {
        let is_paused = self.workload.deactivated || self.admission.stopped.is_some();
        self.is_given_up() || !is_paused && (self.admission.barrier.is_some() || self.is_hopeless_to_kueue())
    }

    fn cause(&self, subject: &Key) -> String {
        let queue = self.admission.cluster_queue.as_ref().unwrap_or(&self.workload.queue);
        match &self.admission.barrier {
            Some(Barrier::Missing { object, .. }) => format!("missing {object}"),
            Some(Barrier::Inactive(_)) => format!("queue inactive {queue}"),
            Some(Barrier::Namespace(_)) => format!("queue namespace {queue} {}", subject.namespace),
            Some(Barrier::NotCovered(resource)) => format!("queue resource {queue} {resource}"),
            Some(Barrier::Flavors { unfit, .. }) => match &unfit[..] {
                [(flavor, Unfit::NoNode(mismatch))] => format!("flavor {flavor} {}", mismatch.cause()),
                [(flavor, Unfit::UndeclaredTaints(_))] => format!("flavor {flavor} taints"),
                _ => format!("flavors {subject}"),
            },
            _ if self.is_never_admitted() => format!("queue {subject}"),
            _ => format!("queue wait {queue}"),
        }
    }

    fn barrier(&self, wording: &Wording, barrier: &Barrier) -> String {
        let queue = format!("ClusterQueue {}", self.admission.cluster_queue.as_deref().unwrap_or_default());
        let never = |why: String| format!("can never be admitted: {why}");
        match barrier {
            Barrier::NoQueueNamed => never(format!("it has no {} label", LocalQueue::LABEL)),
            Barrier::Missing { object, alike } => {
                let alike = alike.as_ref().map(|alike| format!(" (there is {alike})")).unwrap_or_default();
                never(format!("{} does not exist{alike}", named(object, &object.name)))
            }
            Barrier::Inactive(condition) => {
                never(format!("{queue} is not active ({}: {})", condition.reason, wording.quote(&condition.message)))
            }
            Barrier::Namespace(None) => never(format!("{queue} has no namespaceSelector, so it admits no namespace")),
            Barrier::Namespace(Some(selector)) => never(format!(
                "the namespaceSelector of {queue} wants {selector}, which namespace {} does not have",
                self.owner.namespace
            )),
            Barrier::NotCovered(resource) => never(format!("it requests {resource}, for which {queue} has no quota")),
            Barrier::Flavors { pod_set, unfit } => {
                let name = &self.workload.pod_sets[*pod_set].name;
                let whose =
                    if self.workload.pod_sets.len() > 1 { format!("for pod set {name}, ") } else { String::new() };
                let each: Vec<String> = unfit.iter().take(3).map(|(flavor, why)| why.say(wording, flavor)).collect();
                let more = unfit.len().checked_sub(3).filter(|more| *more > 0);
                let more = more.map(|more| format!("; and so on for {}", words::count(more, "more flavor")));
                let why = format!("{whose}{}{}", each.join("; "), more.unwrap_or_default());
                match unfit.iter().all(|(_, why)| why.is_seen_by_kueue()) {
                    true => never(why),
                    false => format!("could not run even if Kueue admitted it: {why}"),
                }
            }
        }
    }

    /// A predicate about the workload.
    fn state(&self, wording: &Wording) -> String {
        let (workload, admission) = (&self.workload, &self.admission);
        let check = |(name, check): &(Text, QueueCondition)| format!("{name} ({})", check.reason);
        let checks = || words::some(workload.open_checks.iter().map(check));
        match (&admission.stopped, &admission.barrier) {
            _ if workload.deactivated => "is deactivated (spec.active is false on its Workload)".to_owned(),
            _ if self.is_given_up() => format!("is rejected by admission check {}", checks()),
            (Some((queue, policy)), _) => {
                format!("is held while {} has stopPolicy {policy}", named(queue, &queue.name))
            }
            (_, Some(barrier)) => self.barrier(wording, barrier),
            _ if self.is_hopeless_to_kueue() => "can never be admitted".to_owned(),
            _ if workload.quota_reserved && !workload.open_checks.is_empty() => {
                format!("has quota and waits for admission check {}", checks())
            }
            _ if self.is_manifest => "would wait there until Kueue admits it".to_owned(),
            _ if admission.cluster_queue.is_none() && workload.pending.is_none() => {
                "is waiting for Kueue, whose queues were not read".to_owned()
            }
            _ => "is waiting its turn".to_owned(),
        }
    }

    fn kueue_says(&self, wording: &Wording) -> Option<String> {
        let QueuedWorkload { pending, evicted, open_checks, deactivated, .. } = &*self.workload;
        let of_check = open_checks.iter().map(|(_, check)| check).find(|check| !check.message.is_empty());
        let said = evicted.as_ref().filter(|_| *deactivated).or(pending.as_ref()).or(of_check).or(evicted.as_ref())?;
        let parts = [wording.volatile(&said.reason), wording.quote(&said.message)];
        Some(parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(": "))
    }

    /// A suspended Job of its own, whose queue label and tolerations may still be changed.
    fn editable_job<'a>(&self, cx: &RuleContext<'a>) -> Option<&'a Controller> {
        cx.subject.controller.filter(|_| self.owner.is(Kind::Job) && self.owner == cx.subject.key && !self.is_manifest)
    }

    fn rename_queue(&self, cx: &RuleContext, queue: &Text) -> Option<Fix> {
        let renamed = QueuedWorkload { queue: queue.clone(), pending: None, ..QueuedWorkload::clone(&self.workload) };
        let label = format!("{}={queue}", LocalQueue::LABEL);
        let change = format!("Set its label {label}.");
        let command =
            self.editable_job(cx).and_then(|_| Kubectl::of(cx).on(&self.owner, &["label"], &[&label, "--overwrite"]));
        let fix = Fix { summary: change.clone(), command, ..Fix::default() };
        Admission::of(cx, &renamed).barrier.is_none().then(|| with_lasting_change(cx, fix, &change, None))
    }

    fn tolerate(&self, cx: &RuleContext, pod_set: usize, flavor: &Text, taints: &[Taint]) -> Option<Fix> {
        let mut edited = QueuedWorkload { pending: None, ..QueuedWorkload::clone(&self.workload) };
        let (template, added) =
            (&mut edited.pod_sets[pod_set].template, Vec::from_iter(taints.iter().map(Toleration::of)));
        let tolerations = [&template.constraints.tolerations[..], &added].concat();
        template.constraints = Constraints { tolerations, ..Constraints::clone(&template.constraints) }.into();
        let command = self.editable_job(cx).and_then(|job| {
            let all = [&job.template.constraints.tolerations[..], &added].concat();
            let path = FieldPath::of(&["spec", "template", "spec", "tolerations"]);
            Kubectl::of(cx).patch(&self.owner, &Patch::new(&json!({}), &[(path, json!(all))]))
        });
        let change =
            format!("If it is meant for ResourceFlavor {flavor}, let its pods tolerate {}.", words::all(taints));
        let yaml = serde_saphyr::to_string(&json!({"tolerations": added})).ok();
        let fix = Fix { summary: change.clone(), yaml, command, ..Fix::default() };
        Admission::of(cx, &edited).barrier.is_none().then(|| with_lasting_change(cx, fix, &change, None))
    }

    fn correct_flavor(&self, cx: &RuleContext, pod_set: usize, name: &Text, mismatch: &Mismatch) -> Option<Fix> {
        let Mismatch::Near(misses, _) = mismatch else { return None };
        let (flavor, pod_set) = (cx.cluster().find::<ResourceFlavor>("", name)?, &self.workload.pod_sets[pod_set]);
        let mut corrected = ResourceFlavor::clone(flavor);
        for (demand, miss) in misses {
            corrected.node_labels.remove(&demand.wanted.key)?;
            corrected.node_labels.insert(miss.key.clone(), miss.value.clone());
        }
        let (old, path) = (json!({"spec": {"nodeLabels": flavor.node_labels}}), FieldPath::of(&["spec", "nodeLabels"]));
        let patch = Patch::new(&old, &[(path, json!(corrected.node_labels))]);
        let labels = misses.iter().map(|(_, miss)| format!("{}={:?}", miss.key, miss.value));
        let unfit =
            against_flavor(pod_set, &corrected).or_else(|| against_nodes(cx, pod_set, &corrected, std::iter::empty()));
        unfit.is_none().then(|| Fix {
            summary: format!("Set {} in the nodeLabels of ResourceFlavor {name}.", words::all(labels)),
            // A flavor with a topology is immutable.
            command: Kubectl::of(cx)
                .patch(&Key::of(Kind::ResourceFlavor, "", name), &patch)
                .filter(|_| !flavor.has_topology),
            ..Fix::default()
        })
    }
}

impl Evidence for InQueue {
    fn say(&self, wording: &Wording) -> String {
        let owner = named(&self.owner, &wording.volatile(&self.owner.name));
        let held = match self.owner.is(Kind::Pod) {
            _ if self.is_manifest => "It would be queued".to_owned(),
            true => format!("{owner} has been SchedulingGated"),
            false => format!("{owner} has been Suspended"),
        };
        let local = self.workload.queue.non_empty().map(|queue| format!(" in LocalQueue {queue}")).unwrap_or_default();
        let queue = self.admission.cluster_queue.as_ref().map(|it| format!(" (ClusterQueue {it})")).unwrap_or_default();
        let since = since_clause(wording, self.since.filter(|_| !self.is_manifest));
        let first = self.admission.unusable_first.iter().filter(|_| self.admission.barrier.is_none());
        let first = first.map(|(flavor, why)| {
            format!(" Kueue may assign a flavor that does not work: {}.", why.say(wording, flavor))
        });
        let said = self.kueue_says(wording).map(|said| wording.volatile(format!(" Kueue says: {said}.")));
        format!("{held}{local}{queue}{since}, and {}.{}", self.state(wording), first.chain(said).collect::<String>())
    }

    fn rows(&self, wording: &Wording) -> Vec<Row> {
        vec![
            ("LocalQueue", self.workload.queue.to_string()),
            ("ClusterQueue", self.admission.cluster_queue.as_deref().unwrap_or_default().to_owned()),
            ("Kueue says", self.kueue_says(wording).unwrap_or_default()),
        ]
    }

    fn next_step(&self, _: &RuleContext, _: &Wording) -> Option<String> {
        Some(match self.admission.barrier.as_ref()? {
            Barrier::NoQueueNamed => format!("name a LocalQueue in the label {}.", LocalQueue::LABEL),
            Barrier::Missing { object, .. } => format!("create {}, or correct the name.", named(object, &object.name)),
            Barrier::Inactive(_) => "see what `kubectl describe clusterqueue` says is missing.".to_owned(),
            Barrier::Namespace(_) => {
                "let the ClusterQueue's namespaceSelector select this namespace, or use another queue.".to_owned()
            }
            Barrier::NotCovered(resource) => format!("add a quota for {resource} to the ClusterQueue."),
            Barrier::Flavors { unfit, .. } => match unfit.first()?.1 {
                Unfit::OverQuota { .. } => "run fewer or smaller pods, or raise the flavor's quota.",
                Unfit::TooLarge { .. } => "lower the pods' requests, or use a queue with a flavor for larger nodes.",
                _ => "change the pods' selector and tolerations to suit a flavor, or use another queue.",
            }
            .to_owned(),
        })
    }

    /// Each is offered only if the workload, assessed again with the change, meets no barrier.
    fn fixes(&self, cx: &RuleContext, _: &Spec) -> Vec<Option<Fix>> {
        match &self.admission.barrier {
            Some(Barrier::Missing { object, alike: Some(alike) }) if object.is(Kind::LocalQueue) => {
                vec![self.rename_queue(cx, alike)]
            }
            Some(Barrier::Flavors { pod_set, unfit }) => {
                let fix = |(flavor, why): &(Text, Unfit)| match why {
                    Unfit::DeclaredTaint(taint) => self.tolerate(cx, *pod_set, flavor, std::slice::from_ref(taint)),
                    Unfit::UndeclaredTaints(it) => {
                        self.tolerate(cx, *pod_set, flavor, &Vec::from_iter(it.lasting().cloned()))
                    }
                    Unfit::NoNode(mismatch) => self.correct_flavor(cx, *pod_set, flavor, mismatch),
                    _ => None,
                };
                unfit.iter().map(fix).collect()
            }
            _ => Vec::new(),
        }
    }
}

/// A warning once gates have kept a service short of pods for `stallAfter`. A batch job may wait for any time.
fn severity_of_gate(cx: &RuleContext) -> Severity {
    let subject = cx.subject;
    let services =
        [Kind::Deployment, Kind::ReplicaSet, Kind::StatefulSet, Kind::DaemonSet, Kind::ReplicationController];
    let of_runs = subject.runs.iter().filter(|(key, _)| key.is_any(&services)).map(|(_, run)| run.wanted).max();
    let wanted = subject.controller.filter(|_| subject.key.is_any(&services)).map(|own| own.wanted).or(of_runs);
    let ungated = subject.live_pods().count() - gated_pods(cx).count();
    let is_short = wanted.is_some_and(|wanted| ungated < wanted as usize);
    let is_stalled =
        is_short && gated_since(cx).is_some_and(|since| cx.has_lasted(Some(since), cx.settings.operands.stall_after));
    if is_stalled { Severity::Warning } else { Severity::Info }
}

#[derive(Debug)]
struct Gated {
    example: Text,
    count: usize,
    gates: BTreeSet<Text>,
    since: Option<Timestamp>,
}

/// Kueue's own gates are left out when its queue is reported.
fn gated(cx: &RuleContext, held_by_kueue: bool) -> Option<Fault> {
    let is_reported = |gate: &&Text| !(held_by_kueue && gate.starts_with(KUEUE_GATE_PREFIX));
    let pods = gated_pods(cx).filter(|pod| pod.template.needs.gates.iter().any(|gate| is_reported(&gate)));
    let oldest = pods.clone().min_by_key(|pod| pod.since)?;
    let since = gated_since(cx).filter(|since| *since != Timestamp::MIN);
    if !cx.has_lasted(since, cx.settings.grace_period) {
        return None;
    }
    let gates: BTreeSet<Text> =
        pods.clone().flat_map(|pod| &pod.template.needs.gates).filter(is_reported).cloned().collect();
    let cause = format!("gate {}", gates.first()?);
    let evidence = Gated { example: oldest.key.name.clone(), count: pods.count(), gates, since };
    Some(Fault::new(Code::NotAdmitted, cause, evidence).graded(severity_of_gate(cx)).since(since))
}

impl Evidence for Gated {
    fn say(&self, wording: &Wording) -> String {
        let name = wording.volatile(&self.example);
        let who = match wording.volatile_count(self.count) {
            1 => format!("Pod {name} has"),
            many => format!("{many} pods, such as {name}, have"),
        };
        format!(
            "{who} been SchedulingGated{} by the scheduling {} {}. The scheduler ignores a pod until a controller removes its \
             gates.",
            since_clause(wording, self.since),
            words::agree(self.gates.len(), "gate", "gates"),
            words::some(&self.gates)
        )
    }

    fn rows(&self, _: &Wording) -> Vec<Row> {
        vec![("Gated pods", self.count.to_string()), ("Scheduling gates", words::all(&self.gates))]
    }
}

/// Names the flavor in a fault of an admitted workload, when the flavor is why its pods have no node.
pub fn blame_flavor(cx: &RuleContext, fault: Fault) -> Fault {
    let unfit = fault.code.keeps_pods_off().then(|| unfit_assigned_flavor(cx)).flatten();
    fault.with_note(unfit.map(|(flavor, why)| OfFlavor { flavor, why }))
}

fn unfit_assigned_flavor(cx: &RuleContext) -> Option<(Text, Unfit)> {
    let pod = cx.subject.waiting_pods().next()?;
    let owners = pod.owner.iter().chain([&pod.key, &cx.subject.key]);
    let workloads = owners.flat_map(|owner| cx.cluster().queued_workloads(owner));
    workloads.filter(|(_, workload)| workload.admitted).flat_map(|(_, workload)| &workload.pod_sets).find_map(
        |pod_set| {
            let find = |name: &Text| cx.cluster().find::<ResourceFlavor>("", name);
            let all = || pod_set.flavors.values();
            all()
                .find_map(|name| Some((name.clone(), against_nodes(cx, pod_set, find(name)?, all().filter_map(find))?)))
        },
    )
}

#[derive(Debug)]
struct OfFlavor {
    flavor: Text,
    why: Unfit,
}

impl Evidence for OfFlavor {
    fn say(&self, wording: &Wording) -> String {
        let why = match self.why {
            Unfit::NoNode(_) => format!("ResourceFlavor {} matches no node that the pods can use", self.flavor),
            _ => self.why.say(wording, &self.flavor),
        };
        format!(" Kueue admitted it, although {why}.")
    }

    fn rows(&self, _: &Wording) -> Vec<Row> {
        vec![("ResourceFlavor", self.flavor.to_string())]
    }
}
