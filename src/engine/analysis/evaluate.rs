//! Evaluates subjects, and makes a workload of each result.

use std::collections::{BTreeMap, BTreeSet};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use imbl::OrdMap;
use jiff::Timestamp;
use rustc_hash::FxHashSet;

use super::{Facts, Part, View, Workload};
use crate::engine::findings::{self, Analysis, Finding, Peer, Reads, RuleContext, Subject, gather};
use crate::engine::model::{Key, Template, Text, Topic, TopicId};
use crate::engine::placement::VolumeAffinity;

type Workloads = OrdMap<Key, Arc<Workload>>;

/// The workloads of `previous`, with these evaluated again, and whoever read them.
pub fn evaluate_all(analysis: &Analysis, mut keys: BTreeSet<Key>, previous: Option<&View>) -> Workloads {
    let mut workloads = previous.map(|view| view.workloads.clone()).unwrap_or_default();
    let (log, mut gathered) = (&analysis.state.cluster.log, Vec::new());
    let mut due: Vec<Key> = keys.iter().cloned().collect();
    while !due.is_empty() {
        let mut disturbed = FxHashSet::default();
        for key in due {
            disturbed.insert(Topic::Workload(&key).id());
            let gathering = || gather(analysis, &key, analysis.state.cluster.get(&key), false);
            let peer_before = workloads.get(&key).and_then(|known| known.as_peer());
            let Some((subject, topics)) = guarded(|| log.apart(gathering)) else {
                mark_failed(&mut workloads, key);
                continue;
            };
            disturbed.extend((subject.as_ref().and_then(Subject::as_peer) != peer_before).then(|| Topic::Peers.id()));
            match subject {
                Some(subject) => gathered.push((subject, topics)),
                None => drop(workloads.remove(&key)),
            }
        }
        let readers =
            workloads.values().filter(|workload| workload.reads.is_of_others && workload.has_read(&disturbed));
        due = readers.map(|workload| workload.subject.clone()).filter(|key| keys.insert(key.clone())).collect();
    }
    if let Some(view) =
        previous.filter(|view| !analysis.is_what_if && !std::ptr::eq(&*view.nodes, analysis.state.nodes))
    {
        let rest = view.workloads.values().filter(|workload| !keys.contains(&workload.subject));
        workloads.extend(rest.filter_map(|it| Some((it.subject.clone(), Arc::new(with_present_nodes(analysis, it)?)))));
    }
    let unchanged = workloads.values().filter(|workload| !keys.contains(&workload.subject));
    let renewed = |peer: Peer| {
        if analysis.is_what_if { Peer { eligible: analysis.eligible(&peer.profile), ..peer } } else { peer }
    };
    let peers = unchanged
        .filter_map(|workload| workload.as_peer())
        .map(renewed)
        .chain(gathered.iter().filter_map(|it| it.0.as_peer()));
    analysis.peers.get_or_init(|| peers.collect());
    // An operand's phase depends on the findings of the workloads that it owns.
    gathered.sort_by_key(|(subject, _)| !subject.children.is_empty());
    for (mut subject, topics) in gathered {
        let known = previous.and_then(|view| view.workloads.get(&subject.key)).map(|known| &**known);
        let uid = subject.meta.map(|meta| meta.uid.clone()).unwrap_or_default();
        let same_object = known.filter(|known| known.facts.uid == uid);
        if let Some((view, known)) = previous.zip(same_object) {
            subject.had_nodes = still_had_nodes(analysis, &subject, view, known);
        }
        let watched = previous.filter(|view| view.cluster.is_some());
        subject.noticed = watched.map(|_| same_object.map(|known| known.reads.noticed.clone()).unwrap_or_default());
        let children = subject.children.iter().filter_map(|child| workloads.get(child));
        let of_children: Vec<&Finding> = children.flat_map(|child| &child.findings).collect();
        let earlier = known.map_or(&[][..], |known| &known.findings);
        match guarded(|| evaluate(analysis, &subject, &topics, earlier, same_object, &of_children)) {
            Some(workload) if known == Some(&workload) => {}
            Some(workload) => drop(workloads.insert(subject.key, workload.into())),
            None => mark_failed(&mut workloads, subject.key),
        }
    }
    workloads
}

/// `None` if the work panicked. A bug in one rule then costs one subject, and not the whole view.
pub fn guarded<T>(work: impl FnOnce() -> T) -> Option<T> {
    catch_unwind(AssertUnwindSafe(work)).ok()
}

/// A node's findings, and the next moment at which the time alone changes them.
pub fn evaluate_node(analysis: &Analysis, node: &Subject, earlier: &[Finding]) -> (Vec<Finding>, Option<Timestamp>) {
    #[cfg(test)]
    crate::engine::tests::on_evaluating(node);
    let cx = RuleContext::new(analysis, node);
    let findings = findings::evaluate(&cx, earlier, None, &[]).findings;
    (findings, cx.into_reads().review)
}

/// `None` if it has them already.
fn with_present_nodes(analysis: &Analysis, known: &Workload) -> Option<Workload> {
    known.all_parts().any(|(profile, eligible)| analysis.eligible(profile) != *eligible).then(|| {
        let part = |part: &Part| Part { eligible: analysis.eligible(&part.profile), ..part.clone() };
        Workload {
            eligible: analysis.eligible(&known.profile),
            parts: known.parts.iter().map(part).collect(),
            ..known.clone()
        }
    })
}

/// A fault in Bayplan costs one subject its evaluation. What was known of it stays, and any change tries it again.
fn mark_failed(workloads: &mut Workloads, subject: Key) {
    let known = workloads.get(&subject).map(|known| Workload::clone(known)).unwrap_or_default();
    let reads = Reads { topics: [Topic::Everything.id()].into(), ..Reads::default() };
    workloads.insert(subject.clone(), Workload { subject, has_failed: true, reads, ..known }.into());
}

/// Nodes that were scaled away are no loss, unlike nodes that are still there and no longer match.
fn still_had_nodes(analysis: &Analysis, subject: &Subject, before: &View, known: &Workload) -> bool {
    let nodes = analysis.state.nodes;
    let Some(spec) = subject.specs.first().filter(|spec| !spec.is_scheduled()) else { return false };
    if !spec.eligible.is_empty() || known.profile != spec.profile {
        return subject.had_nodes || known.facts.had_nodes;
    }
    let selected = known.profile.selected(&before.nodes);
    let is_scaled_away = !selected.is_empty() && before.nodes.names(&selected).all(|name| nodes.slot(name).is_none());
    known.facts.had_nodes && !is_scaled_away
}

/// `topics` are what gathering the subject has read.
pub fn evaluate(
    analysis: &Analysis,
    subject: &Subject,
    topics: &[TopicId],
    earlier: &[Finding],
    known: Option<&Workload>,
    of_children: &[&Finding],
) -> Workload {
    #[cfg(test)]
    crate::engine::tests::on_evaluating(subject);
    let placed = subject.pods.iter().filter(|pod| !analysis.state.cluster.is_about_to_be_rejected(pod));
    let (mut nodes, of_owners) =
        analysis.state.cluster.log.apart(|| placed.filter_map(|pod| pod.node.as_ref()).collect::<Vec<&Text>>());
    nodes.sort_unstable();
    let pods_by_node: Arc<[_]> = nodes.chunk_by(|a, b| a == b).map(|on| (on[0].clone(), on.len() as u32)).collect();
    let (cx, log) = (RuleContext::new(analysis, subject), &analysis.state.cluster.log);
    let ((evaluation, volume_affinities), topics) = log.apart(|| {
        log.note_all(topics);
        log.note_all(&of_owners);
        pods_by_node.iter().for_each(|(node, _)| log.note(Topic::Node(node)));
        let own = subject.pods.iter().filter(|pod| pod.owner.as_ref() == Some(&subject.key));
        let volume_affinities =
            own.filter_map(|pod| Some((pod.node.clone()?, VolumeAffinity::of(&analysis.state, pod)?))).collect();
        (
            findings::evaluate(&cx, earlier, known.and_then(|known| known.operand.as_ref()), of_children),
            volume_affinities,
        )
    });
    let profile = subject.specs.first().map(|spec| spec.profile.clone()).unwrap_or_default();
    let meta = subject.meta.cloned().unwrap_or_default();
    let parts = subject.specs.iter().filter(|_| subject.specs.len() > 1);
    let mut workload = Workload {
        subject: subject.key.clone(),
        facts: Facts {
            uid: meta.uid,
            managed_by: meta.managed_by,
            activity: subject.activity,
            unbound: subject.pods.iter().filter(|pod| pod.node.is_none()).count() as u32,
            had_nodes: subject.had_nodes,
            verdicts: evaluation.verdicts,
        },
        eligible: analysis.eligible(&profile),
        profile,
        parts: parts
            .map(|it| Part { name: it.name(), profile: it.profile.clone(), eligible: it.eligible.unnoted().clone() })
            .collect(),
        pods_by_node,
        volume_affinities,
        topology: topology(subject),
        account: evaluation.account,
        findings: evaluation.findings,
        operand: evaluation.operand,
        writers: meta.writers,
        preferences: preferences(subject),
        reads: Reads {
            is_of_others: topics.last().is_some_and(|it| it.is_of_workloads()),
            topics: topics.into(),
            ..cx.into_reads()
        },
        ..Workload::default()
    };
    workload.count_by_pool(analysis.state.nodes);
    workload
}

fn topology(subject: &Subject) -> Arc<[(Text, bool)]> {
    let newest = || subject.pods.iter().max_by_key(|pod| pod.since).map(|pod| &pod.template);
    let Some(Template { needs, .. }) = subject.controller.map(|it| &it.template).or_else(newest) else {
        return Arc::default();
    };
    // Anti-affinity does not need the label: without it, it keeps nothing apart.
    let mut keys: BTreeMap<&Text, bool> = needs.anti_affinity.iter().map(|term| (&term.topology_key, false)).collect();
    keys.extend(needs.affinity.iter().map(|term| (&term.topology_key, true)));
    keys.extend(needs.spread.iter().map(|spread| (&spread.topology_key, true)));
    keys.into_iter().map(|(key, is_needed)| (key.clone(), is_needed)).collect()
}

fn preferences(subject: &Subject) -> Arc<[Text]> {
    let needs = subject.controller.map(|controller| &controller.template.needs);
    let Some(needs) = needs.filter(|it| it.preferred_labels.len() + it.soft_spread.len() > 0) else {
        return Arc::default();
    };
    needs.preferred_labels.iter().chain(needs.soft_spread.iter().map(|spread| &spread.topology_key)).cloned().collect()
}
