//! How far an install has come on each node, and why a node waits.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use serde::Deserialize;

use super::{Install, NodeStage, predicate};
use crate::engine::model::{Kind, Labels, Node, Pod, Stage, Text, words};
use crate::engine::placement::NodeSet;
use crate::engine::settings::{NodeTest, StageRule};

impl Install<'_> {
    pub fn stages(&self) -> Vec<NodeStage> {
        let rules = self.rules().map_or(&[][..], |rules| &rules.stages);
        let in_force = rules.iter().filter(|rule| predicate::all_hold(&rule.when, self.body));
        let by_rule: Vec<(&StageRule, NodeSet)> = in_force.map(|rule| (rule, self.passing(&rule.node))).collect();
        let mut pods_by_node: FxHashMap<&Text, Vec<&Arc<Pod>>> = FxHashMap::default();
        for pod in &self.pods {
            if let Some(node) = pod.intended_node() {
                pods_by_node.entry(node).or_default().push(pod);
            }
        }
        let nodes = self.state.nodes;
        let stage = |(slot, node): (usize, &Arc<Node>)| {
            let rule = by_rule.iter().find(|(_, passing)| passing.contains(slot)).map(|(rule, _)| *rule);
            let pods = pods_by_node.get(&node.name).map_or(&[][..], Vec::as_slice);
            let failing = pods.iter().find_map(|pod| Some((&pod.key.name, pod.trouble.as_ref()?)));
            let said = rule.map(|rule| (rule.stage, rule.why.clone().unwrap_or_default()));
            let (stage, why) = match (said, failing) {
                (Some(said @ (Stage::Uninstalling | Stage::Failed, _)), _) => said,
                _ if self.meta.deleting => (Stage::Uninstalling, Text::default()),
                (Some(said @ (Stage::Done, _)), _) => said,
                (_, Some((pod, trouble))) => (Stage::Failed, format!("pod {pod}: {}", trouble.reason).into()),
                (Some(said), _) => said,
                (None, _) => self.stage_by_pods(slot, node, pods, rules.is_empty()),
            };
            NodeStage { node: node.name.clone(), stage, why }
        };
        nodes.slotted(&self.targeted).map(stage).collect()
    }

    fn passing(&self, test: &NodeTest) -> NodeSet {
        let nodes = self.state.nodes;
        let own = test.labels_at.as_ref().and_then(|path| Labels::deserialize(path.get(self.body)?).ok());
        let labels = own.filter(|own| !own.is_empty()).unwrap_or_else(|| {
            let suffix = self.adapter.names.iter().find_map(|name| self.key.name.strip_prefix(name.strip_suffix('*')?));
            let fill = |key: &Text| key.replace("{suffix}", suffix.unwrap_or("default")).into();
            test.labels.iter().map(|(key, value)| (fill(key), value.clone())).collect()
        });
        let mut passing = nodes.matching_labels(&labels);
        if let Some(prefix) = &test.without_prefix {
            passing =
                passing.minus(&nodes.filter(|node| node.labels.keys().any(|key| key.starts_with(prefix.as_str()))));
        }
        if let Some(path) = &test.listed_at {
            let names: Vec<Text> =
                path.get(self.body).and_then(|list| Deserialize::deserialize(list).ok()).unwrap_or_default();
            passing = passing.and(&nodes.named(&names));
        }
        passing
    }

    fn stage_by_pods(&self, slot: usize, node: &Node, pods: &[&Arc<Pod>], pods_decide: bool) -> (Stage, Text) {
        if let Some(waiting) = pods.iter().find(|pod| pod.node.is_none()) {
            return (Stage::Waiting, format!("pod {} is Pending", waiting.key.name).into());
        }
        if !pods.is_empty() {
            let at_work = self
                .installers
                .iter()
                .filter(|installer| pods.iter().any(|pod| pod.owner.as_ref() == Some(installer.key)));
            let stage = at_work.map(|installer| installer.stage).max().unwrap_or(Stage::Installing);
            return (
                if pods_decide && pods.iter().all(|pod| pod.ready) { Stage::Done } else { stage },
                Text::default(),
            );
        }
        let blockers = self.profile.blockers(node);
        let why = match self.outdated_installers().find(|installer| !installer.eligible.contains(slot)) {
            _ if !blockers.is_empty() => format!("the taint {} is not tolerated", words::all(blockers)),
            Some(installer) => format!("DaemonSet {} keeps an earlier spec, which leaves it out", installer.key.name),
            None if !self.state.cluster.is_listed(Kind::Pod) => "its pods could not be checked".to_owned(),
            None => "no installer has started on it".to_owned(),
        };
        (Stage::Waiting, why.into())
    }
}
