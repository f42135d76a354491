//! `node-not-joining`: a node has kept a startup taint for `stallAfter`. The one finding whose subject is a node.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use crate::engine::findings::Analysis;
use crate::engine::findings::{Evidence, Fault, Finding, Ignored, Row, Voice};
use crate::engine::model::{Code, Key, Node, Taint, Text, words};

#[derive(Debug)]
struct NotJoining {
    node: Text,
    taints: Vec<Taint>,
    stall_after: SignedDuration,
}

/// The node's finding, and the next moment at which the time alone changes it.
pub fn judge_node(analysis: &Analysis, node: &Arc<Node>, earlier: &[Finding]) -> (Option<Finding>, Option<Timestamp>) {
    let (now, stall_after) = (analysis.now, analysis.settings.operands.stall_after);
    // A readiness rule also taints a node that joined long ago and has fallen ill.
    let lingers = |taint: &&Taint| {
        taint.blocks() && taint.is_for_startup() && !(node.has_joined() && taint.key.starts_with("readiness."))
    };
    let taints: Vec<Taint> = node.taints.iter().filter(lingers).cloned().collect();
    // With no date on the taint or the node, it may have joined a moment ago.
    let since = node.writers.joining_since;
    let Some((first, due)) = taints.first().zip(since.and_then(|since| since.checked_add(stall_after).ok())) else {
        return (None, None);
    };
    if due > now {
        return (None, Some(due));
    }
    let (key, cause, keys) = (Key::node(&node.name), format!("startup taint {}", first.key), [first.key.clone()]);
    let fault = Fault::new(Code::NodeNotJoining, cause, NotJoining { node: node.name.clone(), taints, stall_after });
    let mut finding = Finding::of(fault.about(keys).since(since), &key, Vec::new(), now);
    finding.since = earlier.iter().find(|before| before.is_same(&finding)).map_or(finding.since, |before| before.since);
    let mut named = analysis.settings.ignore.iter().filter(|rule| rule.names(finding.code, &key));
    let in_force = named.find(|rule| rule.expires().is_none_or(|moment| moment > now));
    finding.ignored = in_force.map(|rule| Ignored { reason: rule.reason.clone(), until: rule.until });
    (Some(finding), in_force.and_then(|rule| rule.expires()))
}

impl Evidence for NotJoining {
    fn say(&self, voice: &Voice) -> String {
        format!(
            "Node {} has kept the startup {} {} for over {}, so it takes no work: the agent that should lift it has not.",
            voice.node(&self.node),
            words::agree(self.taints.len(), "taint", "taints"),
            words::all(&self.taints),
            words::duration(self.stall_after)
        )
    }

    fn rows(&self, _: &Voice) -> Vec<Row> {
        vec![("Startup taints", words::all(&self.taints))]
    }
}
