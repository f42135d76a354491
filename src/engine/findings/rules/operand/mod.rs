//! `operand-stalled` and `operand-failed`, which follow from the operand's phase.

pub mod stuck_install;

use std::sync::Arc;

use crate::engine::findings::diagnosis::supplier::logs_command;
use crate::engine::findings::fixes::Kubectl;
use crate::engine::findings::{Evidence, Fault, Row, RuleContext, Wording};
use crate::engine::model::{Code, Phase, Pod, Requirement, Stage, Text};
use crate::engine::operands::{Install, NodeStage, Operand, Progress};

/// As its adapter reads it.
#[derive(Debug)]
struct Stopped {
    phase: Phase,
    reason: String,
    targeted: usize,
    done: usize,
    unfinished_node: Option<Text>,
}

/// `own` and `of_child` say what keeps its pods, or those of a workload that it owns, from their nodes.
pub fn assess(
    cx: &RuleContext,
    install: &Install,
    previous: Option<&Operand>,
    own: Option<String>,
    of_child: Option<String>,
) -> (Operand, Option<Fault>) {
    let mut stages = install.stages();
    mark_not_working(cx, install, &mut stages);
    let is_finished = !stages.is_empty() && stages.iter().all(|node| node.stage == Stage::Done);
    let blocked = own.or(of_child.filter(|_| !is_finished));
    let (now, stall_after) = (cx.now, cx.settings.operands.stall_after);
    let (mut operand, deadline) =
        install.assess(stages, &Progress { blocked: blocked.as_deref(), previous, now, stall_after });
    let default = cx.subject.specs.first().filter(|spec| spec.written.is_default && !spec.is_scheduled());
    let default = default.map(|spec| Requirement::describe_all(&spec.profile.own.node_selector));
    operand.notes.extend(default.map(|it| format!("It has no selector, so the operator's default applies: {it}.")));
    let is_overdue = deadline.is_some_and(|deadline| cx.is_due(deadline));
    let code = match operand.phase {
        Phase::Failed => Code::OperandFailed,
        _ if is_overdue => Code::OperandStalled,
        _ => return (operand, None),
    };
    let (targeted, done) = (operand.nodes.len(), operand.count(Stage::Done));
    let unfinished_node = operand.nodes.iter().find(|it| it.stage != Stage::Done).map(|it| it.node.clone());
    let evidence = Stopped { phase: operand.phase, reason: operand.reason.clone(), targeted, done, unfinished_node };
    (operand, Some(Fault::new(code, format!("{code} {}", cx.subject.key), evidence)))
}

/// A kubelet reports new handlers and devices some seconds after the installer has labelled its node.
fn mark_not_working(cx: &RuleContext, install: &Install, stages: &mut [NodeStage]) {
    let (not_working, grace) = (install.not_working(stages), cx.settings.grace_period);
    if not_working.is_empty() {
        return;
    }
    let newest_pod = install.pods.iter().filter_map(|pod| pod.since).max();
    let is_overdue = cx.has_lasted(cx.notice("not working").or(newest_pod), grace);
    for (position, why) in not_working {
        let stage = &mut stages[position];
        (stage.stage, stage.why) = (if is_overdue { Stage::Failed } else { Stage::Installing }, why);
    }
}

impl Evidence for Stopped {
    fn say(&self, _: &Wording) -> String {
        self.reason.clone()
    }

    fn next_step(&self, cx: &RuleContext, _: &Wording) -> Option<String> {
        let install = cx.install()?;
        let is_unfinished = |pod: &&&Arc<Pod>| !pod.ready || pod.node.is_some() && pod.node == self.unfinished_node;
        Some(match install.pods.iter().find(is_unfinished) {
            Some(pod) => format!("read the log of pod {} with `{}`.", pod.key.name, logs_command(cx, &pod.key)?),
            None => format!(
                "read its operator's log, and its status with `{}`.",
                Kubectl::of(cx).on(install.key, &["describe"], &[])?
            ),
        })
    }

    fn rows(&self, _: &Wording) -> Vec<Row> {
        let nodes = (self.targeted > 0).then(|| ("Nodes done", format!("{} of {}", self.done, self.targeted)));
        [("Phase", self.phase.to_string())].into_iter().chain(nodes).collect()
    }
}
