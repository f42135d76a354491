//! `placement-drift`: a pod runs on a node whose labels no longer satisfy the pod's own spec.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::engine::findings::diagnosis::lost_label::seen_to_lose;
use crate::engine::findings::diagnosis::mismatch::cause_of;
use crate::engine::findings::diagnosis::pending::spec_of;
use crate::engine::findings::{Evidence, Fault, Fix, Nodes, Row, RuleContext, Spec, Wording, fixes};
use crate::engine::model::{Code, Node, Operator, Pod, Requirement, Text, label, words};

#[derive(Debug)]
struct Drifted {
    wanted: Requirement,
    /// Never empty.
    pods: Vec<Arc<Pod>>,
    nodes: Nodes,
    /// What those nodes have for the key.
    present: BTreeSet<Option<Text>>,
}

pub fn check(cx: &RuleContext) -> Vec<Fault> {
    let mut drifted: BTreeMap<Requirement, Vec<(&Arc<Pod>, &Node)>> = BTreeMap::new();
    // Its controller deletes a DaemonSet's pod as soon as the labels stop matching.
    for pod in cx.subject.live_pods().filter(|_| !cx.subject.is_daemon_set()) {
        let constraints = &pod.template.constraints;
        let Some(node) = pod.node.as_ref().and_then(|name| cx.node(name)) else { continue };
        if !constraints.selects(&node.name, &node.labels)
            && let Some(unmet) = constraints.requirements().find(|wanted| !wanted.matches(&node.labels))
        {
            drifted.entry(unmet).or_default().push((pod, node));
        }
    }
    drifted.into_iter().map(|(wanted, pods)| fault(cx, wanted, &pods)).collect()
}

fn fault(cx: &RuleContext, wanted: Requirement, pods: &[(&Arc<Pod>, &Node)]) -> Fault {
    let (cause, key) = (cause_of(&wanted), wanted.key.clone());
    let evidence = Drifted {
        wanted,
        pods: pods.iter().map(|(pod, _)| Arc::clone(pod)).collect(),
        nodes: Nodes::of(cx.nodes(), &cx.nodes().named(pods.iter().map(|(_, node)| &node.name))),
        present: pods.iter().map(|(_, node)| node.labels.get(&key).cloned()).collect(),
    };
    Fault::new(Code::PlacementDrift, cause, evidence).about([key])
}

impl Drifted {
    fn values(&self) -> String {
        let values = self.present.iter().flatten().map(|value| format!("{value:?}"));
        words::some(values.chain(self.present.contains(&None).then(|| "no such label".to_owned())))
    }
}

impl Evidence for Drifted {
    fn say(&self, wording: &Wording) -> String {
        let pods = wording.volatile_count(self.pods.len());
        format!(
            "{} {}, but {} on {} with {}{}, and cannot be rescheduled there.",
            if pods == 1 { "A pod requires".to_owned() } else { format!("{pods} pods require") },
            self.wanted,
            words::agree(pods, "runs", "run"),
            words::count(self.nodes.len(), "node"),
            self.values(),
            wording.which(&self.nodes),
        )
    }

    fn rows(&self, wording: &Wording) -> Vec<Row> {
        vec![
            ("Wants", self.wanted.to_string()),
            ("Pods", words::some(self.pods.iter().map(|pod| &pod.key.name))),
            ("On", wording.counted(&self.nodes)),
            ("Those have", self.values()),
        ]
    }

    fn fixes(&self, cx: &RuleContext, _: &Spec) -> Vec<Option<Fix>> {
        let wanted = &self.wanted;
        let value = wanted.values.first().filter(|_| wanted.operator == Operator::In && wanted.key != label::HOSTNAME);
        let spec = spec_of(cx, &self.pods[0]);
        let seen = seen_to_lose(cx, wanted);
        let former = seen.clone().or(&self.nodes.set);
        let restore = value.and_then(|value| fixes::restore_label(cx, &spec, &former, &wanted.key, value));
        let moved = fixes::move_pods(cx, &spec, &self.pods);
        match restore {
            // Undoing the change comes first, and deleting every pod at once is an outage.
            Some(it) if it.is_harmless && (!seen.is_empty() || self.pods.len() == cx.subject.live_pods().count()) => {
                vec![Some(it.fix), moved]
            }
            other => vec![moved, other.map(|it| it.fix)],
        }
    }
}
