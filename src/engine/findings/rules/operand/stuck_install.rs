//! Installs that can never finish, although the operand has nodes.

use crate::engine::findings::diagnosis::taints::{self, Blocked};
use crate::engine::findings::fixes::{self, Draft};
use crate::engine::findings::{Evidence, Fault, Fix, Nodes, Row, RuleContext, Spec, Wording};
use crate::engine::model::{Code, Labels, Requirement, Stage, Taint, Text, words};
use crate::engine::operands::Install;
use crate::engine::placement::NodeSet;

#[derive(Debug)]
enum StuckInstall {
    /// The operator waits for nodes that its pods can never reach.
    TaintedNodes { stuck: NodeSet, closest: Blocked, lasting: Vec<Taint> },
    /// Where the selectors are equal, the tolerations differ.
    OutdatedInstaller { name: Text, has: Labels, should_have: Labels, left_out: Nodes },
}

fn unfinished(cx: &RuleContext, install: &Install) -> NodeSet {
    cx.nodes().named(install.stages().iter().filter(|node| node.stage != Stage::Done).map(|node| &node.node))
}

pub fn tainted_nodes(cx: &RuleContext) -> Vec<Fault> {
    let (Some(install), Some(spec)) = (cx.install(), cx.subject.specs.first()) else { return Vec::new() };
    let stuck = unfinished(cx, &install).minus(&spec.profile.reach(cx.nodes()));
    let groups = Blocked::among(cx.nodes(), &spec.profile, &stuck);
    let mut lasting: Vec<Taint> = groups.iter().flat_map(Blocked::lasting).cloned().collect();
    lasting.sort();
    lasting.dedup();
    let Some(closest) = groups.into_iter().next() else { return Vec::new() };
    let (cause, keys) = (taints::cause(&closest.taints), lasting.clone().into_iter().map(|taint| taint.key));
    let fault = Fault::new(Code::TaintNotTolerated, cause, StuckInstall::TaintedNodes { stuck, closest, lasting });
    vec![fault.about(keys).at(taints::path(spec))]
}

pub fn outdated_installer(cx: &RuleContext) -> Vec<Fault> {
    let (Some(install), Some(spec)) = (cx.install(), cx.subject.specs.first()) else { return Vec::new() };
    let mut installers = install.outdated_installers().peekable();
    let Some(reachable) = installers.peek().map(|_| unfinished(cx, &install).and(&spec.eligible)) else {
        return Vec::new();
    };
    let Some(installer) = installers.find(|installer| !reachable.is_subset(&installer.eligible)) else {
        return Vec::new();
    };
    let evidence = StuckInstall::OutdatedInstaller {
        name: installer.key.name.clone(),
        has: installer.controller.template.constraints.node_selector.clone(),
        should_have: spec.profile.own.node_selector.clone(),
        left_out: Nodes::of(cx.nodes(), &reachable.minus(&installer.eligible)),
    };
    let cause = format!("outdated installer {}", cx.subject.key);
    vec![Fault::new(Code::OperandStalled, cause, evidence).at(spec.selector_path())]
}

impl Evidence for StuckInstall {
    fn say(&self, wording: &Wording) -> String {
        match self {
            Self::TaintedNodes { closest, .. } => format!(
                "The install cannot finish: the operator waits for every matching node, and {} {}{}.",
                words::agree(closest.nodes.len(), "one", "each of several"),
                closest.obstacle(),
                wording.which(&closest.nodes)
            ),
            Self::OutdatedInstaller { name, has, should_have, left_out } => {
                let kept = match [has, should_have].map(Requirement::describe_all) {
                    [old, new] if old == new => "its earlier tolerations".to_owned(),
                    [old, new] => format!("the earlier selector {old}, where the spec says {new}"),
                };
                let left_out = wording.counted(left_out);
                format!("The operator never updates DaemonSet {name}, which keeps {kept}, and so misses {left_out}.")
            }
        }
    }

    fn rows(&self, wording: &Wording) -> Vec<Row> {
        match self {
            Self::TaintedNodes { closest, .. } => vec![closest.row(wording)],
            Self::OutdatedInstaller { name, has, should_have, left_out } => vec![
                ("DaemonSet", name.to_string()),
                ("It selects", Requirement::describe_all(has)),
                ("The spec selects", Requirement::describe_all(should_have)),
                ("Misses", wording.counted(left_out)),
            ],
        }
    }

    fn fixes(&self, cx: &RuleContext, spec: &Spec) -> Vec<Option<Fix>> {
        vec![match self {
            Self::TaintedNodes { stuck, lasting, .. } => Draft::new(cx, spec)
                .tolerate(lasting)
                .offer_if(|profile, _| stuck.is_subset(&profile.reach(cx.nodes()))),
            Self::OutdatedInstaller { left_out, .. } => fixes::update_installers(cx, spec, &left_out.set),
        }]
    }
}
