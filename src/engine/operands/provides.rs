//! Whether a node bears out an install that its labels or its operator call done.

use std::collections::BTreeMap;

use super::{Install, NodeStage, predicate};
use crate::engine::model::{Event, EventReason, Node, Pod, Stage, Text, label};
use crate::engine::settings::{Provides, Test};

impl Install<'_> {
    /// The positions of the done nodes that lack what the install provides, each with what it lacks.
    pub fn not_working(&self, stages: &[NodeStage]) -> Vec<(usize, Text)> {
        let provides = self.rules().and_then(|rules| rules.provides.as_ref());
        let Some(provides) = provides.filter(|it| predicate::all_hold(&it.when, self.body)) else { return Vec::new() };
        let failures = self.sandbox_failures(provides);
        let done = stages.iter().enumerate().filter(|(_, it)| it.stage == Stage::Done);
        let lacking = done.filter_map(|(position, stage)| {
            let node = self.state.nodes.get(&stage.node)?;
            let is_evaluated = node.ready && label::contains_all(&node.labels, &provides.node_selector);
            let why = is_evaluated.then(|| lack(provides, node).or_else(|| failures.get(&node.name).cloned()))??;
            Some((position, format!("labelled, but not working: {why}").into()))
        });
        lacking.collect()
    }

    /// By node, for runtimes that do not report their handlers.
    fn sandbox_failures(&self, provides: &Provides) -> BTreeMap<Text, String> {
        let cluster = self.state.cluster;
        let Some(pattern) = &provides.handler else { return BTreeMap::new() };
        let events = cluster.all::<Event>(None).filter(|(_, event)| event.reason == EventReason::FailedSandbox);
        let failures = events.filter_map(|(_, event)| {
            let handler =
                event.unknown_handler().filter(|handler| Test::suits(std::slice::from_ref(pattern), handler))?;
            let pod =
                cluster.find::<Pod>(&event.about.namespace, &event.about.name).filter(|pod| pod.lacks_sandbox())?;
            let node = self.state.nodes.get(pod.node.as_ref()?).filter(|node| node.runtime_handlers.is_empty())?;
            Some((node.name.clone(), format!("FailedCreatePodSandBox says that handler {handler} is not configured")))
        });
        failures.collect()
    }
}

fn lack(provides: &Provides, node: &Node) -> Option<String> {
    let suits = |pattern: &Text, name: &Text| Test::suits(std::slice::from_ref(pattern), name);
    let handlers = &node.runtime_handlers;
    let handler =
        provides.handler.as_ref().filter(|it| !handlers.is_empty() && !handlers.iter().any(|name| suits(it, name)));
    let resource = provides
        .resource
        .as_ref()
        .filter(|it| !node.allocatable.iter().any(|(name, amount)| *amount > 0 && suits(it, name)));
    (handler.map(|pattern| format!("the node's runtimeHandlers have no {pattern}")))
        .or_else(|| resource.map(|pattern| format!("no {pattern} is allocatable")))
}
