//! What the rules on taints share: which taints keep a pod off which nodes.

use std::collections::BTreeMap;

use crate::engine::findings::{Nodes, RuleContext, Spec, Wording};
use crate::engine::model::{FieldPath, Node, Taint, label, words};
use crate::engine::placement::{
    Category, NodeIndex, NodeSet, Profile, checks, extended_resource_tolerations, passing_all,
};

/// Nodes that the same taints keep a pod off.
#[derive(Clone, Debug)]
pub struct Blocked {
    pub taints: Vec<Taint>,
    pub nodes: Nodes,
}

impl Blocked {
    /// Nodes grouped by what blocks them, the nearest to usable first.
    pub fn among(nodes: &NodeIndex, profile: &Profile, among: &NodeSet) -> Vec<Self> {
        let mut groups: BTreeMap<Vec<Taint>, Vec<usize>> = BTreeMap::new();
        for (slot, node) in nodes.slotted(among) {
            groups.entry(profile.blockers(node)).or_default().push(slot);
        }
        let blocked = groups.into_iter().filter(|(taints, _)| !taints.is_empty());
        let mut groups: Vec<Self> =
            blocked.map(|(taints, slots)| Self { taints, nodes: Nodes::of(nodes, &nodes.set(slots)) }).collect();
        groups.sort_by_key(|group| {
            let is_for_a_role = group.lasting().any(|taint| taint.key.starts_with(label::ROLE_PREFIX));
            (group.lasting().count(), group.nodes.set.is_subset(nodes.windows()), is_for_a_role)
        });
        groups
    }

    pub fn lasting(&self) -> impl Iterator<Item = &Taint> {
        self.taints.iter().filter(|taint| !taint.is_transient())
    }

    /// What is so of each node: `is cordoned and has the untolerated taint a:NoSchedule`.
    pub fn obstacle(&self) -> String {
        let others: Vec<&Taint> = self.taints.iter().filter(|taint| **taint != Taint::cordon()).collect();
        let cordon = (others.len() < self.taints.len()).then(|| "is cordoned".to_owned());
        let tainted = (!others.is_empty()).then(|| {
            format!("has the untolerated {} {}", words::agree(others.len(), "taint", "taints"), words::all(&others))
        });
        words::all(cordon.into_iter().chain(tainted))
    }

    pub fn row(&self, wording: &Wording) -> (&'static str, String) {
        let name = |taint: &Taint| if *taint == Taint::cordon() { "a cordon".to_owned() } else { taint.to_string() };
        ("Kept off by", format!("{} on {}", words::all(self.taints.iter().map(name)), wording.counted(&self.nodes)))
    }
}

/// A node goes through several passing taints in one drain or outage, which is one cause.
pub fn cause(taints: &[Taint]) -> String {
    let lasting = taints.iter().find(|taint| !taint.is_transient());
    lasting.map_or_else(|| "nodes unavailable".to_owned(), |taint| format!("taint {taint}"))
}

/// The startup taints that a node has kept for `stallAfter`.
pub fn overdue_startup_taints(cx: &RuleContext, node: &Node) -> Vec<Taint> {
    // A readiness rule also taints a node that joined long ago and has since become unhealthy.
    let lingers = |taint: &&Taint| {
        taint.blocks() && taint.is_for_startup() && !(node.has_joined() && taint.key.starts_with("readiness."))
    };
    // With no date on the taint or the node, it may have joined a moment ago.
    let since = node.writers.joining_since;
    let is_overdue = |_: &&Taint| since.is_some() && cx.has_lasted(since, cx.settings.operands.stall_after);
    node.taints.iter().filter(lingers).filter(is_overdue).cloned().collect()
}

/// Where in a manifest a missing toleration shows.
pub fn path(spec: &Spec) -> Option<FieldPath> {
    if spec.written.profile.own.tolerations.is_empty() {
        spec.selector_path()
    } else {
        spec.written.fields.tolerations.clone()
    }
}

/// The nodes that labels and taints allow, if there are any.
pub fn open_nodes(profile: &Profile, nodes: &NodeIndex) -> Option<NodeSet> {
    let all = checks(profile, nodes);
    let open = passing_all(nodes, all.iter().filter(|check| check.rule.category() != Category::Storage));
    (!open.is_empty()).then_some(open)
}

/// With no pod to show otherwise, a GPU's taint is taken as tolerated by whoever requests the GPU.
pub fn with_assumed_tolerations(cx: &RuleContext, spec: &Spec) -> Option<Profile> {
    let template = spec.template.as_ref().filter(|_| spec.is_scheduled() && cx.subject.pods.is_empty())?;
    let added = Some(extended_resource_tolerations(&template.needs)).filter(|added| !added.is_empty())?;
    let mut assumed = Profile::clone(&spec.profile);
    assumed.own.tolerations.extend(added);
    are_extended_resources_tolerated(cx).then_some(assumed)
}

pub fn are_extended_resources_tolerated(cx: &RuleContext) -> bool {
    cx.shared_fact("extended resources are tolerated", || is_plugin_plausible(cx))
}

/// Whether no live pod shows that the ExtendedResourceToleration plugin is off.
fn is_plugin_plausible(cx: &RuleContext) -> bool {
    cx.cluster().pods(None).filter(|pod| pod.is_admitted()).all(|pod| {
        let tolerations = &pod.template.constraints.tolerations;
        extended_resource_tolerations(&pod.template.needs).iter().all(|added| tolerations.contains(added))
    })
}
