//! `unschedulable`: a pod waits, and something other than labels and taints keeps it off every node.

use std::sync::Arc;

use crate::engine::findings::diagnosis::autoscaler::{Help, Outlook};
use crate::engine::findings::diagnosis::obstacle::{Obstacles, cause, provisioning_failure};
use crate::engine::findings::diagnosis::pending::waiting_shapes;
use crate::engine::findings::diagnosis::taints::open_nodes;
use crate::engine::findings::{Evidence, Fault, Fix, Row, RuleContext, Spec, Voice, fixes};
use crate::engine::model::{Code, DeviceClaim, DeviceNeed, Key, Pod, Severity, Text, words};

#[derive(Debug)]
struct Waits {
    /// One of the `waiting`.
    pod: Arc<Pod>,
    waiting: usize,
    why: Why,
    outlook: Option<Outlook>,
}

#[derive(Debug)]
enum Why {
    Blocked(Obstacles),
    /// It has preempted these pods on its nominated node, and they have not gone.
    Victims {
        node: Text,
        pods: Vec<Key>,
    },
    /// Its resource claims that have no device, each with its device classes.
    NoDevice(Vec<(Text, Vec<Text>)>),
    /// No resource claim has been made from this template.
    NoClaim(Text),
    /// A claim, and its provisioner's words.
    NoVolume(Text, Text),
    OtherScheduler(Text),
    /// It fits by every filter that is modelled.
    Unexplained,
}

pub fn check(cx: &RuleContext) -> Vec<Fault> {
    waiting_shapes(cx).iter().filter_map(|(spec, pods)| Some(check_pods(cx, spec, pods)?.of(spec))).collect()
}

/// `pods` wait, and all have the spec given.
fn check_pods(cx: &RuleContext, spec: &Spec, pods: &[&Arc<Pod>]) -> Option<Fault> {
    let overdue = || pods.iter().copied().filter(|pod| cx.has_lasted(pod.since, cx.settings.grace_period));
    let preempting = overdue().find_map(|pod| Some((pod, victims(cx, pod)?)));
    let pod = preempting.as_ref().map(|(pod, _)| *pod).or_else(|| overdue().next())?;
    let open = open_nodes(&spec.profile, cx.nodes())?;
    let why = match (preempting, &pod.template.needs.scheduler) {
        (Some((_, victims)), _) => victims,
        (None, Some(name)) => Why::OtherScheduler(name.clone()),
        (None, None) => match Obstacles::find(cx, &cx.fit(&pod.key, &spec.profile, &pod.template, &[]), &open) {
            Some(obstacles) => Why::Blocked(obstacles),
            None => unmodelled(cx, pod)?,
        },
    };
    let subject = &cx.subject.key;
    let (cause, a_node_would_help) = match &why {
        Why::Blocked(obstacles) => (cause(cx, spec, obstacles.first()), obstacles.is_helped_by_a_node()),
        Why::Victims { .. } => (format!("preemption {subject}"), false),
        Why::OtherScheduler(name) => (format!("not modelled {name}"), false),
        _ => (format!("not modelled {subject}"), false),
    };
    // Where the cause is not modelled, only the autoscaler's own word counts.
    let is_word =
        |outlook: &Outlook| !matches!(why, Why::Blocked(_)) && matches!(outlook, Outlook::Help(Help::Coming, _));
    let outlook =
        Outlook::of(cx, spec, pods).filter(|it| !cx.subject.is_daemon_set() && (a_node_would_help || is_word(it)));
    let severity = outlook.as_ref().map_or(Severity::Error, Outlook::severity);
    let evidence = Waits { pod: pod.clone(), waiting: cx.subject.waiting_pods().count(), why, outlook };
    Some(
        Fault::new(Code::Unschedulable, cause, evidence)
            .graded(severity)
            .since(pods.iter().filter_map(|pod| pod.since).min()),
    )
}

/// While these are there, the scheduler preempts nowhere else either.
fn victims(cx: &RuleContext, pod: &Pod) -> Option<Why> {
    let node = pod.nominated.clone()?;
    let is_lower = |other: &Pod| other.preempted || other.template.needs.priority() < pod.template.needs.priority();
    let leaving = cx.cluster().pods_on(&node).iter().filter(|other| other.terminating && is_lower(other));
    let pods: Vec<Key> = leaving.map(|victim| victim.key.clone()).collect();
    (!pods.is_empty()).then_some(Why::Victims { node, pods })
}

fn unmodelled(cx: &RuleContext, pod: &Pod) -> Option<Why> {
    let (needs, mut without_device) = (&pod.template.needs, Vec::new());
    // A pod in a file written by hand has met no scheduler.
    if pod.since.is_none() && pod.scheduler_message.is_none() {
        return None;
    }
    for need in &needs.devices {
        match need {
            DeviceNeed::Template(name) if name.is_empty() || pod.scheduler_message.is_some() => {}
            DeviceNeed::Template(name) => return Some(Why::NoClaim(name.clone())),
            DeviceNeed::Claim(name) => match cx.cluster().find::<DeviceClaim>(&pod.key.namespace, name) {
                Some(claim) if claim.allocated => {}
                claim => without_device.push((name.clone(), claim.map(|it| it.classes.clone()).unwrap_or_default())),
            },
        }
    }
    let failure = |claim: &Text| Some(Why::NoVolume(claim.clone(), provisioning_failure(cx, claim)?));
    let known = (!without_device.is_empty()).then_some(Why::NoDevice(without_device));
    known.or_else(|| needs.claims.iter().find_map(failure)).or_else(|| {
        // After a fix the scheduler needs a moment, and until then its old message is still on the pod.
        cx.has_lasted(cx.notice("unexplained wait"), cx.settings.grace_period).then_some(Why::Unexplained)
    })
}

impl Waits {
    /// What follows `Pod x waits`.
    fn reason(&self, voice: &Voice) -> String {
        let said = self.pod.scheduler_message.as_deref().map(|message| voice.quote(message));
        let scheduler_says = said.as_ref().map(|said| format!("; the scheduler says: {said}")).unwrap_or_default();
        match (&self.why, said) {
            (Why::Blocked(obstacles), _) => format!(": {}", obstacles.say(voice)),
            (Why::Victims { node, pods }, _) => format!(
                ": it has preempted {} on {}, which {} still terminating",
                voice.passing(words::some(pods)),
                voice.node(node),
                words::agree(voice.tally(pods.len()), "is", "are")
            ),
            (Why::NoDevice(claims), _) => {
                let claims = claims.iter().map(|(claim, classes)| match classes.is_empty() {
                    true => voice.passing(claim),
                    false => format!("{} (device class {})", voice.passing(claim), words::all(classes)),
                });
                format!(
                    ": resource claim {} has no device, and which would suit is not modelled{scheduler_says}",
                    words::all(claims)
                )
            }
            (Why::NoClaim(template), _) => {
                format!(": no resource claim has been made from its template {template}, which may not exist")
            }
            (Why::NoVolume(claim, said), _) => {
                format!(": no volume can be made for claim {claim}: {}", voice.quote(said))
            }
            (Why::OtherScheduler(name), Some(said)) => {
                format!(", and scheduler {name}, which is not modelled, says: {said}")
            }
            (Why::OtherScheduler(name), None) => {
                format!(", and scheduler {name}, which is not modelled, has not taken it up and may not be running")
            }
            (Why::Unexplained, Some(_)) => format!(", and the cause is not modelled{scheduler_says}"),
            (Why::Unexplained, None) => {
                " although it fits: the scheduler has said nothing of it, and may not be running".to_owned()
            }
        }
    }
}

impl Evidence for Waits {
    fn say(&self, voice: &Voice) -> String {
        let name = voice.passing(&self.pod.key.name);
        let who = match (voice.tally(self.waiting), &self.why) {
            (many @ 2.., Why::Blocked(_)) => format!("{many} pods wait, such as {name}"),
            _ => format!("Pod {name} waits"),
        };
        let note = self.outlook.as_ref().map(|outlook| format!("; {}", outlook.clause(voice))).unwrap_or_default();
        format!("{who}{}{note}.", self.reason(voice))
    }

    fn rows(&self, voice: &Voice) -> Vec<Row> {
        let mut rows = vec![("Waiting pods", self.waiting.to_string())];
        match &self.why {
            Why::Blocked(obstacles) => rows.extend(obstacles.rows(voice)),
            Why::Victims { pods, .. } => rows.push(("Still terminating", words::some(pods))),
            _ => rows.extend([
                ("Scheduler", self.pod.template.needs.scheduler.as_deref().unwrap_or_default().to_owned()),
                ("The scheduler says", voice.quote(self.pod.scheduler_message.as_deref().unwrap_or_default())),
            ]),
        }
        rows.extend(self.outlook.iter().map(|outlook| ("New nodes", outlook.clause(voice))));
        rows
    }

    fn fixes(&self, cx: &RuleContext, spec: &Spec) -> Vec<Option<Fix>> {
        match &self.why {
            Why::Blocked(obstacles) => fixes::for_obstacles(cx, spec, &self.pod, obstacles),
            _ => Vec::new(),
        }
    }
}
