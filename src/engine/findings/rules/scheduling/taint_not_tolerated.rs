//! `taint-not-tolerated`: nodes match, but a taint or a cordon keeps the pods off each.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::engine::findings::diagnosis::autoscaler::ScaleUp;
use crate::engine::findings::diagnosis::owner::LostToleration;
use crate::engine::findings::diagnosis::pending::check_specs;
use crate::engine::findings::diagnosis::taints::{self, Blocked, open_nodes, with_assumed_tolerations};
use crate::engine::findings::{Evidence, Fault, Fix, Row, RuleContext, Spec, Wording, fixes};
use crate::engine::model::{Code, Pod, Requirement, Severity, Taint, Text, label, words};
use crate::engine::settings::Role;

const MAX_GROUPS: usize = 3;

#[derive(Debug)]
struct Untolerated {
    wanted: Vec<Requirement>,
    /// How many nodes match.
    matching: usize,
    /// The nearest to usable first.
    groups: Vec<Blocked>,
    note: Option<Note>,
}

#[derive(Debug)]
enum Note {
    Autoscaler(ScaleUp),
    Fargate,
    StillThere,
    Lost(LostToleration),
}

pub fn check(cx: &RuleContext) -> Vec<Fault> {
    check_specs(cx, check_spec)
}

fn check_spec(cx: &RuleContext, spec: &Spec, waiting: &[&Arc<Pod>]) -> Option<Fault> {
    let profile = &spec.profile;
    if cx.ask(profile, |profile, nodes| !profile.eligible(nodes).is_empty() || open_nodes(profile, nodes).is_some())
        || with_assumed_tolerations(cx, spec).is_some_and(|assumed| open_nodes(&assumed, cx.nodes()).is_some())
    {
        return None;
    }
    let mut matching = profile.selected(cx.nodes());
    if let Some(name) = &profile.own.node_name {
        matching = matching.and(&cx.nodes().named([name]));
    }
    let groups = Blocked::among(cx.nodes(), profile, &matching);
    let closest = groups.first()?;
    let (severity, note) = grade(cx, spec, waiting, closest);
    let keys: Vec<Text> = groups.iter().flat_map(|group| &group.taints).map(|taint| taint.key.clone()).collect();
    let lost = groups.iter().find_map(|group| LostToleration::find(cx, spec, &group.taints));
    // The node's own finding has this cause too.
    let startup = cx.nodes().members(&closest.nodes.set).next().map(|node| taints::overdue_startup_taints(cx, node));
    let cause = match (&lost, startup.as_deref()) {
        (Some(lost), _) => format!("lost toleration {}", lost.owner),
        (_, Some([first, ..])) if closest.lasting().next().is_none() => format!("startup taint {}", first.key),
        _ => taints::cause(&closest.taints),
    };
    let note = lost.map(Note::Lost).or(note);
    let evidence = Untolerated { wanted: profile.requirements().collect(), matching: matching.len(), groups, note };
    let fault = Fault::new(Code::TaintNotTolerated, cause, evidence);
    Some(fault.graded_or_excused(severity).about(keys).at(taints::path(spec)))
}

fn grade(cx: &RuleContext, spec: &Spec, waiting: &[&Arc<Pod>], closest: &Blocked) -> (Severity, Option<Note>) {
    let subject = cx.subject;
    let is_transient = closest.lasting().next().is_none();
    let scale_up = ScaleUp::of(cx, spec, waiting).filter(|_| spec.is_scheduled() || is_transient);
    if let Some(help) = scale_up.clone().filter(ScaleUp::is_expected) {
        return (help.severity(), Some(Note::Autoscaler(help)));
    }
    let is_waiting = !waiting.is_empty() || subject.child_pods.iter().any(|pod| pod.is_waiting());
    let is_still_there = !is_waiting && subject.pods.iter().chain(&subject.child_pods).any(|pod| pod.node.is_some());
    let is_template = subject.role().is_some_and(|role| role != Role::Operand);
    // Fargate's scheduler makes a node for each pod, whatever the pod tolerates.
    let is_fargate = closest.taints.iter().all(|taint| taint.key == label::COMPUTE_TYPE && taint.value == "fargate");
    match (is_transient, is_still_there) {
        _ if is_fargate && waiting.iter().all(|pod| pod.template.needs.scheduler.is_some()) => {
            (Severity::Info, Some(Note::Fargate))
        }
        (true, true) => (Severity::Warning, Some(Note::StillThere)),
        (true, false) if !spec.is_scheduled() => (Severity::Info, None),
        (true, false) if is_template => (Severity::Warning, None),
        (true, false) => (Severity::Error, scale_up.map(Note::Autoscaler)),
        (false, _) => (Severity::Error, None),
    }
}

impl Evidence for Untolerated {
    fn say(&self, wording: &Wording) -> String {
        let lead = match self.matching {
            1 => "The only node that matches".to_owned(),
            many => format!("Each of the {many} nodes that match"),
        };
        let wanted = if self.wanted.is_empty() { String::new() } else { format!(" {}", words::some(&self.wanted)) };
        let obstacles =
            self.groups.iter().take(MAX_GROUPS).map(|group| group.obstacle() + &wording.which(&group.nodes));
        let rest = self.groups.iter().skip(MAX_GROUPS).map(|group| group.nodes.len()).sum();
        let others: BTreeSet<&Taint> = self.groups.iter().skip(MAX_GROUPS).flat_map(|group| &group.taints).collect();
        let obstacles = obstacles
            .chain((rest > 0).then(|| format!("has {} ({})", words::some(others), words::count(rest, "node"))));
        let note = match &self.note {
            Some(Note::Lost(lost)) => format!(". {}", lost.clause()),
            Some(Note::Autoscaler(scale_up)) => format!("; {}", scale_up.clause(wording)),
            Some(Note::Fargate) => "; Fargate is not modelled".to_owned(),
            Some(Note::StillThere) => "; its pods are running, but cannot be rescheduled".to_owned(),
            None => String::new(),
        };
        format!("{lead}{wanted}{} {}{note}.", wording.part(), obstacles.collect::<Vec<_>>().join(" or "))
    }

    fn rows(&self, wording: &Wording) -> Vec<Row> {
        let own = [("Wants", words::some(&self.wanted)), ("Matches", words::count(self.matching, "node"))];
        own.into_iter().chain(self.groups.iter().take(MAX_GROUPS).map(|group| group.row(wording))).collect()
    }

    fn fixes(&self, cx: &RuleContext, spec: &Spec) -> Vec<Option<Fix>> {
        match self.note {
            // The spec is right already.
            Some(Note::Lost(_)) => Vec::new(),
            _ => fixes::for_taints(cx, spec, &self.groups),
        }
    }

    fn next_step(&self, cx: &RuleContext, wording: &Wording) -> Option<String> {
        let closest = self.groups.first()?;
        match &self.note {
            Some(Note::Lost(lost)) => Some(lost.next_step(cx)),
            _ if closest.lasting().next().is_some() => None,
            _ => Some(format!(
                "find out why {} {}, and fix that. Tolerating it would send pods to a node that is not fit for them.",
                wording.named(&closest.nodes),
                if closest.nodes.len() == 1 { closest.obstacle() } else { format!("each {}", closest.obstacle()) }
            )),
        }
    }
}
