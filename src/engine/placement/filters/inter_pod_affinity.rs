//! InterPodAffinity: the candidate's required affinity and anti-affinity, and other pods' against it.

use rustc_hash::FxHashSet;

use crate::engine::model::{AntiAffinity, Labels, Node, Pod, PodTerm, Requirement, Text};
use crate::engine::placement::{Candidate, Check, ClusterState, NodeSet, Rule};

/// Pairs of topology key and value.
type Domains<'a> = FxHashSet<(&'a Text, &'a Text)>;

pub fn checks(state: &ClusterState, candidate: &Candidate) -> Vec<Check> {
    let avoided = candidate.needs.anti_affinity.iter().map(|term| {
        let pods = matching_all(state, candidate, std::slice::from_ref(term));
        let domains: Domains = pods.filter_map(|(_, node)| domain(term, node)).collect();
        Check::for_now(Rule::PodAntiAffinity(term.clone()), state.nodes.outside(&within(state, &domains)))
    });
    affinity(state, candidate).into_iter().chain(avoided).chain(repelled(state, candidate)).collect()
}

fn affinity(state: &ClusterState, candidate: &Candidate) -> Option<Check> {
    let terms = &candidate.needs.affinity;
    terms.first()?;
    let pods = matching_all(state, candidate, terms);
    let domains: Domains = pods.flat_map(|(_, node)| terms.iter().filter_map(move |term| domain(term, node))).collect();
    // Otherwise the first pod of a group that attracts itself could never start.
    let is_first = domains.is_empty()
        && terms.iter().all(|term| selects(state, term, candidate.namespace, candidate.namespace, candidate.labels));
    let suiting = |term: &PodTerm| match is_first {
        true => state.nodes.matching(&Requirement::exists(&term.topology_key)),
        false => within(state, &domains.iter().copied().filter(|(key, _)| **key == term.topology_key).collect()),
    };
    let passing = terms.iter().fold(state.nodes.all(), |set, term| set.and(&suiting(term)));
    Some(Check::for_now(Rule::PodAffinity(terms.clone()), passing))
}

/// The anti-affinities of bound pods that select such a pod.
pub fn repelling<'a>(state: &ClusterState<'a>, namespace: &Text, labels: &Labels) -> Vec<&'a AntiAffinity> {
    let near = state.cluster.anti_affinities_near(namespace, labels);
    near.filter(|it| selects(state, &it.term, &it.namespace, namespace, labels)).collect()
}

fn repelled(state: &ClusterState, candidate: &Candidate) -> Option<Check> {
    let (mut examples, mut domains) = (Vec::new(), Domains::default());
    for AntiAffinity { term, pods, .. } in repelling(state, candidate.namespace, candidate.labels) {
        let mut placed = state.placed(candidate, pods.iter()).peekable();
        examples.extend(placed.peek().map(|(pod, _)| &pod.key));
        domains.extend(placed.filter_map(|(_, node)| domain(term, node)));
    }
    let rule = Rule::Repelled(examples.into_iter().min()?.clone());
    Some(Check::for_now(rule, state.nodes.outside(&within(state, &domains))))
}

fn matching_all<'a>(
    state: &'a ClusterState,
    candidate: &'a Candidate,
    terms: &'a [PodTerm],
) -> impl Iterator<Item = (&'a Pod, &'a Node)> {
    let namespace = terms.iter().any(PodTerm::is_local).then_some(candidate.namespace);
    let near = terms[0].label_selector.as_ref().map(|selector| state.cluster.pods_matching(namespace, selector));
    let pods = near.into_iter().flatten().filter(move |pod| {
        terms.iter().all(|term| selects(state, term, candidate.namespace, &pod.key.namespace, &pod.template.labels))
    });
    state.placed(candidate, pods)
}

/// Whether a term, written in the namespace `home`, selects a pod.
pub fn selects(state: &ClusterState, term: &PodTerm, home: &Text, namespace: &Text, labels: &Labels) -> bool {
    if term.is_local() && home != namespace
        || !term.label_selector.as_ref().is_some_and(|selector| selector.matches(labels))
    {
        return false;
    }
    match &term.namespace_selector {
        _ if term.namespaces.contains(namespace) => true,
        None => term.namespaces.is_empty(),
        Some(selector) => match state.cluster.namespace(namespace) {
            Some(known) => selector.matches(&known.labels),
            None => selector.matches(&[("kubernetes.io/metadata.name".into(), namespace.clone())].into()),
        },
    }
}

fn domain<'a>(term: &PodTerm, node: &'a Node) -> Option<(&'a Text, &'a Text)> {
    node.labels.get_key_value(&term.topology_key)
}

fn within(state: &ClusterState, domains: &Domains) -> NodeSet {
    state.nodes.labelled(domains.iter().copied())
}
