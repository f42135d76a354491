//! `node-not-joining`: a node has kept a startup taint for `stallAfter`. Its subject is the node.

use jiff::SignedDuration;

use crate::engine::findings::diagnosis::plugin::Plugin;
use crate::engine::findings::diagnosis::supplier::Supplier;
use crate::engine::findings::diagnosis::taints::overdue_startup_taints;
use crate::engine::findings::{Evidence, Fault, Row, RuleContext, Wording};
use crate::engine::model::{Code, Taint, Text, words};

#[derive(Debug)]
struct NotJoining {
    node: Text,
    taints: Vec<Taint>,
    stall_after: SignedDuration,
    agent: Option<Supplier>,
}

pub fn check(cx: &RuleContext) -> Vec<Fault> {
    let Some(node) = cx.node(&cx.subject.key.name) else { return Vec::new() };
    let taints = overdue_startup_taints(cx, node);
    let Some(first) = taints.first().cloned() else { return Vec::new() };
    let agent = Supplier::of_startup_taint(cx, &first, node);
    let shared_fixes = agent.as_ref().map(|agent| agent.fixes(cx)).unwrap_or_default();
    let evidence = NotJoining { node: node.name.clone(), taints, stall_after: cx.settings.operands.stall_after, agent };
    let fault = Fault::new(Code::NodeNotJoining, format!("startup taint {}", first.key), evidence);
    vec![Fault { shared_fixes, ..fault }.about([first.key]).since(node.writers.joining_since)]
}

impl Evidence for NotJoining {
    fn say(&self, wording: &Wording) -> String {
        format!(
            "Node {} has kept the startup {} {} for over {}, so no pods are scheduled there. {}",
            wording.node(&self.node),
            words::agree(self.taints.len(), "taint", "taints"),
            words::all(&self.taints),
            words::duration(self.stall_after),
            match &self.agent {
                Some(agent) => agent.say_of("remove it", wording),
                None => "The agent that should remove it has not done so.".to_owned(),
            }
        )
    }

    fn rows(&self, _: &Wording) -> Vec<Row> {
        vec![("Startup taints", words::all(&self.taints))]
    }

    fn next_step(&self, cx: &RuleContext, _: &Wording) -> Option<String> {
        Some(match &self.agent {
            Some(agent) => agent.next_step(cx, &Plugin::Runtime),
            None => "find the agent that the taint is named after, and see why it has not finished on this node. Do not remove the taint by hand: it keeps pods off a node that is not ready for them.".to_owned(),
        })
    }
}
