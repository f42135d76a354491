//! What a new pod and an old one both need.

use std::sync::Arc;

use crate::engine::findings::RuleContext;
use crate::engine::model::{Pod, Template, label};
use crate::engine::placement::{Check, Profile, Rule, passing_all};

/// What keeps a pod of this template off the nodes that it would fit on without `old`, which is in order of key.
/// `None` if it fits now, or would not even then.
pub fn contested(cx: &RuleContext, profile: &Profile, template: &Template, old: &[Arc<Pod>]) -> Option<Rule> {
    old.first()?;
    let now = cx.fit(&cx.subject.key, profile, template, &[]);
    if !passing_all(cx.nodes(), &now).is_empty() {
        return None;
    }
    let freed = passing_all(cx.nodes(), &cx.fit(&cx.subject.key, profile, template, old));
    let in_the_way = now.into_iter().filter(|check| !freed.is_subset(&check.passing));
    // Room is named last: more of it would not help while something else is in the way too.
    let rank = |check: &Check| (check.passing.intersects(&freed), matches!(check.rule, Rule::Resource { .. }));
    in_the_way.min_by_key(|check| (is_met_by_a_new_node(&check.rule), rank(check))).map(|check| check.rule)
}

/// A new node is taken to be in one of the zones that there are.
pub fn is_met_by_a_new_node(rule: &Rule) -> bool {
    match rule {
        Rule::Pvc(..) => false,
        Rule::PodAntiAffinity(term) => term.topology_key == label::HOSTNAME,
        _ => true,
    }
}

/// A noun phrase for what the new pod needs.
pub fn wanted(rule: &Rule) -> String {
    match rule {
        Rule::HostPort(port, _) => format!("host port {port}"),
        Rule::Resource { name, .. } if name != "pods" => format!("{rule} free"),
        Rule::PodAntiAffinity(term) => format!("a {} that its anti-affinity allows", term.topology_key),
        Rule::Repelled(_) => "a node that the old pods' anti-affinity allows".to_owned(),
        Rule::Spread(spread, _) => {
            format!("a node that its topology spread over {} (maxSkew {}) allows", spread.topology_key, spread.max_skew)
        }
        Rule::Pvc(claim, _) => format!("the ReadWriteOncePod PVC {claim}"),
        _ => rule.to_string(),
    }
}
