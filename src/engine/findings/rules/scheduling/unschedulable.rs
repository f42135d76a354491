//! `unschedulable`: a pod is Pending, and something other than labels and taints keeps it off every node.

use std::sync::Arc;

use crate::engine::findings::diagnosis::autoscaler::{NewNode, ScaleUp};
use crate::engine::findings::diagnosis::obstacle::{Obstacles, cause, provisioning_failure};
use crate::engine::findings::diagnosis::pending::{lower_ordinal, pending_groups, spec_of};
use crate::engine::findings::diagnosis::pod_group::{LostNode, Overflow, stuck_member};
use crate::engine::findings::diagnosis::taints::open_nodes;
use crate::engine::findings::{Evidence, Fault, Fix, Row, RuleContext, Spec, Wording, fixes};
use crate::engine::model::{Code, DeviceNeed, Key, Kind, Pod, ResourceClaim, Severity, Text, words};
use crate::engine::placement::devices::PodClaims;
use crate::engine::placement::{Check, Rule};

#[derive(Debug)]
struct Pending {
    /// Never empty. The evidence is that of the first.
    pods: Vec<Arc<Pod>>,
    /// The advice for when no fix works.
    next_step: Option<String>,
    /// How many later pods of a StatefulSet are not created until this one is Ready.
    later_ordinals: usize,
    /// A DaemonSet's pod could preempt others, if it had a priority above theirs.
    lacks_priority: bool,
    why: Why,
    lost_node: Option<LostNode>,
    scale_up: Option<ScaleUp>,
}

#[derive(Debug)]
enum Why {
    Blocked(Obstacles),
    /// It has preempted these pods on its nominated node, and they have not gone.
    Victims {
        node: Text,
        pods: Vec<Key>,
    },
    /// A ResourceClaim that is not allocated, and a clause on why Bayplan cannot tell what it lacks.
    NoDevice(Text, String),
    /// It fits, and this other pod of its group does not.
    StuckMember(Text, Option<Obstacles>),
    /// It fits, but not together with the rest of its group.
    Overflow(Arc<Overflow>),
    /// No resource claim has been made from this template.
    NoClaim(Text),
    /// A claim, and its provisioner's words.
    NoVolume(Text, Text),
    OtherScheduler(Text),
    /// It fits by every filter that is modelled.
    Unexplained,
}

pub fn check(cx: &RuleContext) -> Vec<Fault> {
    let mut found: Vec<(String, Pending, Spec)> = Vec::new();
    let groups = pending_groups(cx).into_iter().filter_map(|(spec, pods)| Some((check_pods(cx, &spec, &pods)?, spec)));
    let mut groups: Vec<_> = groups.collect();
    // The pods of a gang that fit join the finding of the pod that does not.
    groups.sort_by_key(|((_, pending), _)| matches!(pending.why, Why::StuckMember(..)));
    for ((mut cause, pending), spec) in groups {
        // Several obstacles of one workload have the same cause, and each needs a finding of its own.
        if found.iter().any(|(known, other, _)| *known == cause && other.kind() != pending.kind()) {
            cause = format!("{cause} {}", pending.kind());
        }
        match found.iter_mut().find(|(known, ..)| *known == cause) {
            Some((_, known, _)) => known.pods.extend(pending.pods),
            None => found.push((cause, pending, spec)),
        }
    }
    let fault = |(cause, pending, spec): (String, Pending, Spec)| {
        let (pods, severity) =
            (pending.pods.clone(), pending.scale_up.as_ref().map_or(Severity::Error, ScaleUp::severity));
        let since = pods.iter().filter_map(|pod| pod.since).min();
        Fault::new(Code::Unschedulable, cause, pending).graded(severity).since(since).for_pods(&pods).of(&spec)
    };
    found.into_iter().map(fault).collect()
}

/// `pods` are Pending, and all have the spec given. Returns the cause and the evidence.
fn check_pods(cx: &RuleContext, spec: &Spec, pods: &[&Arc<Pod>]) -> Option<(String, Pending)> {
    let overdue = || pods.iter().copied().filter(|pod| cx.is_overdue(pod));
    let preempting = overdue().find_map(|pod| Some((pod, victims(cx, pod)?)));
    let pod = preempting.as_ref().map(|(pod, _)| *pod).or_else(|| overdue().next())?;
    let open = open_nodes(&spec.profile, cx.nodes())?;
    let checks = cx.fit(&pod.key, &spec.profile, &pod.template, &[]);
    let mut member_spec = None;
    let stuck_member = || {
        let (member, obstacles) = stuck_member(cx, pod)?;
        member_spec = Some(spec_of(cx, &member));
        Some(Why::StuckMember(member.key.name.clone(), obstacles))
    };
    let why = (preempting.map(|(_, victims)| victims))
        .or_else(|| Obstacles::find(cx, &checks, &open).map(Why::Blocked))
        .or_else(stuck_member)
        .or_else(|| Overflow::of(cx, pod).map(Why::Overflow))
        .or_else(|| pod.template.needs.scheduler.clone().map(Why::OtherScheduler))
        .or_else(|| unmodelled(cx, pod, &checks))?;
    let cause = |spec: &Spec, obstacles: &Obstacles| match (obstacles.first(), obstacles.devices()) {
        (Rule::Devices(_), Some(shortage)) => shortage.cause(&cx.subject.key),
        (rule, _) => cause(cx, spec, rule),
    };
    let subject = &cx.subject.key;
    let (cause, a_node_would_help) = match &why {
        Why::Blocked(obstacles) | Why::StuckMember(_, Some(obstacles)) => {
            (cause(member_spec.as_ref().unwrap_or(spec), obstacles), obstacles.is_helped_by_a_node())
        }
        Why::StuckMember(..) => (format!("pod group {}", pod.group_key()?), false),
        Why::Overflow(overflow) => (format!("pod group {}", pod.group_key()?), overflow.is_helped_by_a_node()),
        Why::Victims { .. } => (format!("preemption {subject}"), false),
        Why::OtherScheduler(name) => (format!("not modelled {name}"), false),
        _ => (format!("not modelled {subject}"), false),
    };
    // Where the cause is not modelled or is a lack of devices, only the autoscaler's own word counts.
    let heeds_word = match &why {
        Why::Blocked(obstacles) => obstacles.devices().is_some_and(|shortage| shortage.is_lack_of_devices()),
        _ => true,
    };
    let is_word = |scale_up: &ScaleUp| heeds_word && matches!(scale_up, ScaleUp::Expected(NewNode::Coming, _));
    let scale_up =
        ScaleUp::of(cx, spec, pods).filter(|it| !cx.subject.is_daemon_set() && (a_node_would_help || is_word(it)));
    let obstacles = if let Why::Blocked(obstacles) = &why { Some(obstacles) } else { None };
    let lost_node = obstacles.and_then(|it| LostNode::of(cx, pod, it));
    let holds_others = lower_ordinal(cx).is_some_and(|lower| lower.key == pod.key);
    let others = pods.iter().copied().filter(|other| other.key != pod.key);
    let evidence = Pending {
        pods: [pod].into_iter().chain(others).cloned().collect(),
        next_step: match &why {
            Why::Overflow(_) => {
                Some("add nodes, move other pods off the eligible ones, or make the pod group smaller.".to_owned())
            }
            // The other members will not finish without this one.
            _ if lost_node.is_some() => lost_node.as_ref().map(LostNode::next_step),
            _ => obstacles.and_then(|it| it.next_step(cx, spec, pods.len())),
        },
        later_ordinals: if holds_others { cx.subject.absent_pods() as usize } else { 0 },
        lacks_priority: obstacles.is_some_and(|it| fixes::priority_class_for(cx, spec, pod, it).is_some()),
        lost_node,
        why,
        scale_up,
    };
    Some((cause, evidence))
}

/// While these are there, the scheduler preempts nowhere else either.
fn victims(cx: &RuleContext, pod: &Pod) -> Option<Why> {
    let node = pod.nominated.clone()?;
    let is_lower = |other: &Pod| other.preempted || other.template.needs.priority() < pod.template.needs.priority();
    let leaving = cx.cluster().pods_on(&node).iter().filter(|other| other.terminating && is_lower(other));
    let pods: Vec<Key> = leaving.map(|victim| victim.key.clone()).collect();
    (!pods.is_empty()).then_some(Why::Victims { node, pods })
}

fn unmodelled(cx: &RuleContext, pod: &Pod, checks: &[Check]) -> Option<Why> {
    let needs = &pod.template.needs;
    // A pod in a file written by hand has met no scheduler.
    if pod.since.is_none() && pod.scheduler_message.is_none() {
        return None;
    }
    let claims = PodClaims::of(cx.cluster(), &pod.key.namespace, needs);
    let unread = claims.unread.map(|kind| match claims.unallocated.first().filter(|_| kind == Kind::ResourceSlice) {
        Some(claim) => format!(
            "it needs {}, but {kind} objects were not read; if there are none, no driver has published any device",
            claim.wanted()
        ),
        None => format!("{kind} objects were not read"),
    });
    let doubt = unread.or_else(|| {
        checks.iter().find_map(|check| match &check.rule {
            Rule::Devices(demand) => Some(format!("it fits only by relying on {}", demand.version_caveat()?)),
            _ => None,
        })
    });
    let is_allocated =
        |name| cx.cluster().find::<ResourceClaim>(&pod.key.namespace, name).is_some_and(|it| it.allocated);
    let known = needs.devices.iter().find_map(|need| match need {
        DeviceNeed::Template(name) if name.is_empty() || pod.scheduler_message.is_some() => None,
        DeviceNeed::Template(name) => Some(Why::NoClaim(name.clone())),
        DeviceNeed::Claim(name) => Some(Why::NoDevice(name.clone(), doubt.clone().filter(|_| !is_allocated(name))?)),
    });
    let failure = |claim: &Text| Some(Why::NoVolume(claim.clone(), provisioning_failure(cx, claim)?));
    known.or_else(|| needs.claims.iter().find_map(failure)).or_else(|| {
        // After a fix the scheduler needs a moment, and until then its old message is still on the pod.
        cx.has_lasted(cx.notice("unexplained wait"), cx.settings.grace_period).then_some(Why::Unexplained)
    })
}

impl Pending {
    /// Equal for pods of which the same sentence is true, but for names and figures.
    fn kind(&self) -> String {
        match &self.why {
            Why::Blocked(obstacles) | Why::StuckMember(_, Some(obstacles)) => match obstacles.first() {
                Rule::Pvc(_, why) => why.clone(),
                Rule::Provisioning(_, class) => format!("class {class}"),
                Rule::Resource { .. } | Rule::Volume(_) | Rule::Repelled(_) | Rule::Devices(_) => String::new(),
                rule => rule.to_string(),
            },
            Why::NoVolume(..) => "provisioning".to_owned(),
            _ => String::new(),
        }
    }

    /// What follows `Pod x is Pending`.
    fn reason(&self, wording: &Wording) -> String {
        let said = self.pods[0].scheduler_message.as_deref().map(|message| wording.quote(message));
        let scheduler_says = said.as_ref().map(|said| format!(". FailedScheduling says: {said}")).unwrap_or_default();
        match (&self.why, said) {
            (Why::Blocked(obstacles), _) => format!(": {}", obstacles.say(wording)),
            (Why::Victims { node, pods }, _) => format!(
                ": it has preempted {} on {}, which {} still Terminating",
                wording.volatile(words::some(pods)),
                wording.node(node),
                words::agree(wording.volatile_count(pods.len()), "is", "are")
            ),
            (Why::NoDevice(claim, doubt), _) => {
                format!(
                    ": ResourceClaim {} is not allocated, and {}{scheduler_says}",
                    wording.volatile(claim),
                    wording.quote(doubt)
                )
            }
            (Why::StuckMember(member, obstacles), _) => {
                let why = obstacles.as_ref().map_or_else(|| "no node is eligible".to_owned(), |it| it.say(wording));
                format!(
                    " although it fits, because pod {} of its pod group fits on no node: {why}",
                    wording.volatile(member)
                )
            }
            (Why::Overflow(overflow), _) => format!(": {}", overflow.say(wording)),
            (Why::NoClaim(template), _) => {
                format!(": no ResourceClaim has been created from its template {template}, which may not exist")
            }
            (Why::NoVolume(claim, said), _) => {
                format!(": no volume can be provisioned for PVC {claim}: {}", wording.quote(said))
            }
            (Why::OtherScheduler(name), Some(said)) => {
                format!(", and scheduler {name}, which is not modelled, says: {said}")
            }
            (Why::OtherScheduler(name), None) => {
                format!(", and scheduler {name}, which is not modelled, has not reported on it and may not be running")
            }
            (Why::Unexplained, Some(_)) => {
                format!(", for a cause that is not known, perhaps one that is not modelled{scheduler_says}")
            }
            (Why::Unexplained, None) => {
                " although it fits: the scheduler has not reported on it, and may not be running".to_owned()
            }
        }
    }
}

impl Evidence for Pending {
    fn say(&self, wording: &Wording) -> String {
        let note = self.scale_up.as_ref().map(|scale_up| format!("; {}", scale_up.clause(wording))).unwrap_or_default();
        let mut said = format!("{}{}{note}.", wording.pods_are(&self.pods, "Pending"), self.reason(wording));
        if let Why::Blocked(obstacles) = &self.why {
            said += &obstacles.why_so_few(wording);
            said.extend(self.lost_node.iter().map(|lost| lost.sentence(wording)));
        }
        if let Why::Overflow(overflow) = &self.why {
            said.extend(overflow.lost_node.iter().map(|lost| lost.sentence(wording)));
        }
        if matches!(self.why, Why::Blocked(_) | Why::Overflow(_)) {
            said.extend(self.pods[0].template.needs.scheduler.iter().map(
                |name| match &self.pods[0].scheduler_message {
                    Some(message) => format!(
                        " That is by the default scheduler's filters; its scheduler {name} says: {}.",
                        wording.quote(message)
                    ),
                    None => format!(
                        " That is by the default scheduler's filters; its scheduler {name} has not reported on it."
                    ),
                },
            ));
        }
        if self.lacks_priority {
            said += " Its priority is no higher than that of the pods there, so it cannot preempt them.";
        }
        if self.later_ordinals > 0 {
            let later = wording.volatile(words::count(self.later_ordinals, "later pod"));
            said += &format!(" The StatefulSet will not create its {later} until this one is Ready.");
        }
        said
    }

    fn rows(&self, wording: &Wording) -> Vec<Row> {
        let mut rows = vec![("Pending pods", self.pods.len().to_string())];
        match &self.why {
            Why::Blocked(obstacles) => rows.extend(obstacles.rows(wording)),
            Why::Victims { pods, .. } => rows.push(("Still Terminating", words::some(pods))),
            _ => rows.extend([
                ("Scheduler", self.pods[0].template.needs.scheduler.as_deref().unwrap_or_default().to_owned()),
                ("FailedScheduling", wording.quote(self.pods[0].scheduler_message.as_deref().unwrap_or_default())),
            ]),
        }
        rows.extend(self.scale_up.iter().map(|scale_up| ("New nodes", scale_up.clause(wording))));
        rows
    }

    fn fixes(&self, cx: &RuleContext, spec: &Spec) -> Vec<Option<Fix>> {
        match &self.why {
            Why::Blocked(obstacles) => fixes::for_obstacles(cx, spec, &self.pods[0], obstacles),
            _ => Vec::new(),
        }
    }

    fn next_step(&self, _: &RuleContext, _: &Wording) -> Option<String> {
        // An autoscaler that is at work needs no advice.
        self.next_step.clone().filter(|_| self.scale_up.as_ref().is_none_or(|it| it.severity() > Severity::Info))
    }
}
