//! Which pool a node is in.

use super::NodeSet;
use crate::engine::model::{Node, Text, label, provider};

#[derive(Clone, Debug, PartialEq)]
pub struct Pool {
    pub name: Text,
    /// The label key that names it, or `annotation`, `role` or `autoscaler`.
    pub named_by: Text,
    pub autoscaled: bool,
    pub nodes: NodeSet,
}

const GENERIC_LABELS: &[&str] = &["agentpool", "nodepool"];

pub fn is_pool_label(key: &str) -> bool {
    provider::POOL_LABELS.contains(&key) || GENERIC_LABELS.contains(&key)
}

/// Whether a cloud or an autoscaler makes the node from a template, and replaces it with a new one in an upgrade.
pub fn is_managed(node: &Node) -> bool {
    node.annotated_pool.is_some() || provider::POOL_LABELS.iter().any(|key| node.labels.contains_key(*key))
}

/// The keys of the labels that a managed node's replacement will lack, since kubectl set them.
pub fn kubectl_labels(node: &Node) -> impl Iterator<Item = &Text> {
    let writers = &node.writers.labels;
    // A Node that was itself created with kubectl has all its labels from there.
    let creator = || provider::POOL_LABELS.iter().find_map(|key| writers.get(*key));
    let by_kubectl = writers.iter().filter(|(_, writer)| writer.starts_with("kubectl"));
    by_kubectl.filter(move |(_, writer)| is_managed(node) && Some(*writer) != creator()).map(|(key, _)| key)
}

/// The pool's name, and what gave it.
pub fn name(node: &Node, configured: &[Text]) -> (Text, Text) {
    let by_label = |key: &str| Some((node.labels.get(key)?.non_empty()?, Text::from(key)));
    (configured.iter().map(Text::as_str).chain(provider::POOL_LABELS.iter().copied()).find_map(by_label))
        .or_else(|| by_label(label::COMPUTE_TYPE).filter(|(kind, _)| kind == "fargate"))
        .or_else(|| Some((node.annotated_pool.clone()?, "annotation".into())))
        .or_else(|| GENERIC_LABELS.iter().copied().find_map(by_label))
        .unwrap_or_else(|| {
            let platform = [node.os(), node.arch()].into_iter().flatten().map(Text::as_str);
            (std::iter::once(role(node)).chain(platform).collect::<Vec<_>>().join("-").into(), "role".into())
        })
}

fn role(node: &Node) -> &str {
    let held = node.labels.iter().filter(|(_, value)| *value != "false");
    let roles: Vec<&str> = held.filter_map(|(key, _)| key.strip_prefix(label::ROLE_PREFIX)).collect();
    if roles.iter().any(|role| ["control-plane", "controlplane", "master"].contains(role))
        || node.labels.contains_key("node.kubernetes.io/microk8s-controlplane")
    {
        return "control-plane";
    }
    roles.into_iter().find(|role| !["worker", "node"].contains(role)).unwrap_or("worker")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pool(labels: &[(&str, &str)], annotated: Option<&str>) -> String {
        let labels = labels.iter().map(|(key, value)| ((*key).into(), (*value).into())).collect();
        name(&Node { labels, annotated_pool: annotated.map(Text::from), ..Node::default() }, &["mine".into()])
            .0
            .to_string()
    }

    #[test]
    fn the_most_specific_source_names_the_pool() {
        assert_eq!(pool(&[("mine", "a"), (label::KARPENTER_POOL, "b")], None), "a");
        assert_eq!(
            pool(&[("mine", ""), (label::KARPENTER_POOL, "b"), ("eks.amazonaws.com/nodegroup", "c")], None),
            "b"
        );
        assert_eq!(pool(&[("eks.amazonaws.com/nodegroup", "c"), ("alpha.eksctl.io/nodegroup-name", "d")], None), "c");
        assert_eq!(pool(&[(label::COMPUTE_TYPE, "fargate")], None), "fargate");
        assert_eq!(pool(&[("nodepool", "e")], Some("f")), "f");
        assert_eq!(pool(&[("agentpool", "e")], None), "e");
        assert_eq!(
            pool(&[("node-role.kubernetes.io/master", "true"), (label::OS, "linux")], None),
            "control-plane-linux"
        );
        assert_eq!(pool(&[(label::OS, "windows"), (label::ARCH, "amd64")], None), "worker-windows-amd64");
    }
}
