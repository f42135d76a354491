//! History entries for small views that are put together by hand.

use std::sync::Arc;

use jiff::Timestamp;

use super::last_known::with_last_known;
use super::*;
use crate::engine::analysis::{ClusterWide, Facts, View, Workload};
use crate::engine::findings::{Finding, Ignored, Verdict};
use crate::engine::model::{
    Change, Cluster, Code, Constraints, Controller, Key, Labels, Node, Phase, Scope, Severity, Stage, Taint, Unread,
};
use crate::engine::operands::{NodeStage, Operand};
use crate::engine::placement::Profile;
use crate::engine::settings::Settings;

pub fn labels(pairs: &[(&str, &str)]) -> Labels {
    pairs.iter().map(|(key, value)| ((*key).into(), (*value).into())).collect()
}

pub fn node(name: &str, pairs: &[(&str, &str)]) -> Node {
    Node { name: name.into(), labels: labels(pairs), ready: true, ..Node::default() }
}

pub fn workload(subject: &str, selector: &[(&str, &str)], pods: &[(&str, u32)]) -> Workload {
    let own = Constraints { node_selector: labels(selector), ..Constraints::default() };
    let profile = Profile { own, ..Profile::default() };
    let mut workload =
        Workload::stored(subject.parse().unwrap(), Facts { uid: "1".into(), ..Facts::default() }, profile.into());
    workload.pods_by_node = pods.iter().map(|(node, count)| ((*node).into(), *count)).collect();
    workload
}

/// With a `no-matching-node` finding that turns on the label `disk`.
pub fn stranded(mut workload: Workload, since: Timestamp) -> Workload {
    let summary = "No node has disk=\"ssd\".".to_owned();
    let finding = Finding::new(Code::NoMatchingNode, Severity::Error, &workload.subject, "disk", summary, since);
    workload.findings.push(Finding { keys: vec!["disk".into()], ..finding });
    workload
}

/// Gives a node of the view a finding about its first taint.
pub fn not_joining(view: &mut View, node: &Node) {
    let (subject, summary) = (Key::new("Node", "", &node.name), "It has not joined.".to_owned());
    let finding = Finding::new(Code::NodeNotJoining, Severity::Warning, &subject, "taint", summary, view.time);
    view.node_findings.insert(subject, vec![Finding { keys: vec![node.taints[0].key.clone()], ..finding }]);
}

pub fn installing(mut workload: Workload, phase: Phase, stages: &[(&str, Stage)]) -> Workload {
    let stage = |(node, stage): &(&str, Stage)| NodeStage { node: (*node).into(), stage: *stage, why: "".into() };
    workload.operand = Some(Operand {
        phase,
        reason: "It says so.".to_owned(),
        since: Timestamp::UNIX_EPOCH,
        progressed: Timestamp::UNIX_EPOCH,
        nodes: stages.iter().map(stage).collect(),
        blocked: false,
        runtime_classes: Vec::new(),
        reported: Vec::new(),
        notes: Vec::new(),
    });
    workload
}

pub fn view(nodes: &[Node], workloads: &[Workload]) -> View {
    let nodes = nodes.iter().cloned().map(Arc::new).collect();
    View::restore(Timestamp::UNIX_EPOCH, Arc::default(), ClusterWide::default(), nodes, workloads.iter().cloned())
}

/// As after a start at which the kind could not be listed.
fn unable_to_list(kind: &str, mut view: View) -> View {
    let mut cluster = Cluster::default();
    cluster.apply(Change::Unlisted(Scope { kind: kind.into(), name: None }, "forbidden".into()));
    for subject in view.workloads.keys().filter(|subject| subject.kind != kind) {
        cluster.apply(Change::Apply(subject.clone(), Controller::default().into()));
    }
    view.cluster_wide.not_checked = vec![Unread { kind: kind.into(), reason: "forbidden".into(), partial: false }];
    view.cluster = Some(cluster);
    view
}

fn web(pods: &[(&str, u32)]) -> Workload {
    workload("Deployment/shop/web", &[("disk", "ssd")], pods)
}

fn told(entries: &[Entry]) -> Vec<String> {
    entries.iter().map(|entry| format!("{}: {}", entry.kind, entry.summary)).collect()
}

/// The entries that the record makes on going from one view to the other.
fn step(before: &View, after: &View) -> Vec<Entry> {
    entries(before, with_last_known(before, after).as_ref().unwrap_or(after), after.time, Dating::Observed)
}

fn kinds(before: &View, after: &View) -> Vec<&'static str> {
    step(before, after).iter().map(|entry| entry.kind.as_str()).collect()
}

#[test]
fn a_finding_is_linked_to_the_relabel_that_took_its_last_node() {
    let before = view(&[node("w0", &[("disk", "a")]), node("w1", &[("disk", "ssd")])], &[web(&[])]);
    let mut relabelled = node("w1", &[("disk", "hdd")]);
    relabelled.writers.labels = labels(&[("disk", "kubectl-label")]).into();
    let after = view(&[node("w0", &[("disk", "b")]), relabelled], &[stranded(web(&[]), before.time)]);

    let entries = step(&before, &after);
    assert_eq!(
        told(&entries),
        [
            r#"node-changed: Node w0: label disk went from "a" to "b""#,
            r#"node-changed: Node w1: label disk went from "ssd" to "hdd", written by kubectl-label"#,
            "finding-opened: no-matching-node: No node has disk=\"ssd\". \
             Since label disk went from \"ssd\" to \"hdd\" on w1, written by kubectl-label."
        ]
    );
    assert_eq!(entries[2].manager.as_deref(), Some("kubectl-label"));
    let resolved = step(&after, &before).pop().unwrap();
    assert_eq!(resolved.kind, EntryType::FindingResolved);
    assert_eq!(resolved.detail.trigger.unwrap().summary, r#"label disk went from "hdd" to "ssd" on w1"#);
}

#[test]
fn a_finding_is_linked_to_an_edit_or_a_removal_but_not_to_a_bystander() {
    let nodes = [node("w1", &[("disk", "hdd")])];
    let after = view(&nodes, &[stranded(web(&[]), Timestamp::UNIX_EPOCH)]);
    let trigger = |before: View| step(&before, &after).pop().unwrap().detail.trigger.map(|found| found.summary);

    let edited = trigger(view(&nodes, &[workload("Deployment/shop/web", &[("disk", "hdd")], &[])]));
    assert_eq!(edited.unwrap(), r#"nodeSelector disk went from "hdd" to "ssd""#);
    let removed = trigger(view(&[nodes[0].clone(), node("w2", &[("disk", "ssd")])], &[web(&[])]));
    assert_eq!(removed.unwrap(), "node w2 was removed");
    assert_eq!(trigger(view(&[node("w1", &[("disk", "hdd"), ("rack", "7")])], &[web(&[])])), None);
}

#[test]
fn an_empty_value_is_not_an_absent_one_and_a_removal_has_no_manager() {
    let mut tainted =
        Node { taints: vec![Taint::new("gpu", "", "NoSchedule")], cordoned: true, ..node("w1", &[("a", "")]) };
    tainted.writers.fields = labels(&[("taints", "kubectl-taint")]).into();
    let plain = Node { writers: tainted.writers.clone(), ..node("w1", &[]) };
    let (before, after) = (view(&[plain], &[]), view(&[tainted], &[]));

    let entry = step(&before, &after).remove(0);
    let changes: Vec<_> =
        entry.detail.changes.iter().map(|c| (c.field.clone(), c.before.as_deref(), c.after.as_deref())).collect();
    let cordon = (Field::Cordoned, Some("false"), Some("true"));
    assert_eq!(
        changes,
        [(Field::from("label a"), None, Some("")), (Field::from("taint gpu:NoSchedule"), None, Some("")), cordon]
    );
    assert_eq!(entry.manager.as_deref(), Some("kubectl-taint"));
    assert_eq!(step(&after, &before)[0].manager, None);
}

#[test]
fn placement_is_news_only_when_a_node_or_pool_is_entered_or_left() {
    let nodes = |pool| [node("w1", &[("nodepool", "a")]), node("w2", &[("nodepool", pool)])];
    let before = view(&nodes("b"), &[web(&[("w2", 1)])]);
    assert_eq!(step(&before, &view(&nodes("b"), &[web(&[("w2", 3)])])), []);

    let moved = step(&before, &view(&nodes("b"), &[web(&[("w1", 1)])]));
    assert_eq!(
        told(&moved),
        [
            "placement-changed: Deployment/shop/web now has pods on w1 and no longer has pods on w2; it is on 1 node in pool a"
        ]
    );
    assert_eq!(moved[0].pools, ["a", "b"]);
    assert_eq!(kinds(&before, &view(&nodes("c"), &[web(&[("w2", 1)])])), ["node-changed", "placement-changed"]);
}

#[test]
fn a_finding_that_is_only_reworded_is_no_news() {
    let first = stranded(web(&[]), Timestamp::UNIX_EPOCH);
    let with = |edit: fn(&mut Finding)| {
        let mut second = first.clone();
        edit(&mut second.findings[0]);
        kinds(&view(&[], std::slice::from_ref(&first)), &view(&[], &[second]))
    };
    assert!(with(|finding| finding.summary.push('!')).is_empty());
    assert_eq!(with(|finding| finding.severity = Severity::Warning), ["finding-changed"]);
    assert_eq!(
        with(|finding| finding.ignored = Some(Ignored { reason: "old".into(), until: None })),
        ["finding-changed"]
    );
    assert_eq!(with(|finding| finding.cause = "other".into()), ["finding-resolved", "finding-opened"]);
}

#[test]
fn verdicts_settings_and_installs_are_recorded() {
    let runtime = |phase, stage| installing(workload("CcRuntime/cc", &[], &[]), phase, &[("w1", stage)]);
    let mut outside = web(&[]);
    outside.facts.verdicts.insert("platform".into(), Verdict::Outside);
    let before = view(&[], &[runtime(Phase::Installing, Stage::Installing), web(&[])]);
    let mut after = view(&[], &[runtime(Phase::Ready, Stage::Done), outside]);
    after.settings = Settings::parse("policies: [{name: platform, nodeSelector: {a: b}}]").unwrap().into();
    assert_eq!(
        told(&step(&before, &after)),
        [
            "settings-changed: The settings changed: policy platform",
            "operand-changed: CcRuntime/cc went from installing to ready: It says so.",
            "verdict-changed: Deployment/shop/web violates policy platform"
        ]
    );
    assert_eq!(kinds(&before, &view(&[], &[web(&[])])), ["workload-removed", "operand-changed"]);
}

#[test]
fn the_first_sync_and_a_gap_date_nothing_as_happening_then() {
    let after = view(&[node("w1", &[])], &[stranded(web(&[("w1", 1)]), Timestamp::UNIX_EPOCH)]);
    let first = entries(&View::default(), &after, after.time, Dating::FirstSeen);
    let kinds: Vec<_> = first.iter().map(|entry| entry.kind.as_str()).collect();
    assert_eq!(kinds, ["first-seen", "first-seen", "finding-opened"]);
    assert!(first.iter().all(|entry| entry.summary.contains("first seen") && entry.detail.trigger.is_none()));

    let later = entries(&View::default(), &after, after.time, Dating::AfterGap);
    assert_eq!(later.len(), 4);
    assert!(later.iter().all(|entry| entry.dating == Dating::AfterGap && entry.summary.contains("noticed")));
}

#[test]
fn what_cannot_be_read_is_neither_removed_nor_resolved() {
    let nodes = [node("w1", &[])];
    let known = view(&nodes, &[stranded(web(&[("w1", 1)]), Timestamp::UNIX_EPOCH)]);
    let only_pods = Workload { facts: Facts::default(), ..workload("Deployment/shop/web", &[], &[("w1", 1)]) };
    for unread in [
        unable_to_list("Deployment", view(&nodes, std::slice::from_ref(&only_pods))),
        unable_to_list("Node", view(&[], &[web(&[("w1", 1)])])),
        unable_to_list("Pod", view(&nodes, &[stranded(web(&[]), Timestamp::UNIX_EPOCH)])),
    ] {
        assert_eq!(kinds(&known, &unread), ["visibility-changed"]);
        assert_eq!(kinds(&with_last_known(&known, &unread).unwrap(), &known), ["visibility-changed"]);
    }
    let unsure = unable_to_list("RuntimeClass", view(&nodes, &[web(&[("w1", 1)])]));
    assert_eq!(kinds(&known, &unsure), ["visibility-changed", "finding-changed"]);

    let kept = with_last_known(&known, &unable_to_list("Deployment", view(&nodes, &[]))).unwrap();
    let removal = step(&kept, &view(&nodes, &[])).remove(1);
    assert_eq!((removal.kind, removal.dating), (EntryType::WorkloadRemoved, Dating::AfterGap));
}

#[test]
fn pods_are_followed_when_only_their_owner_cannot_be_read() {
    let nodes = [node("w1", &[]), node("w2", &[])];
    let of_pods = |pods| Workload { facts: Facts::default(), ..workload("Cluster/shop/db", &[], pods) };
    let [first, moved] =
        [of_pods(&[("w1", 1)]), of_pods(&[("w2", 1)])].map(|db| unable_to_list("Cluster", view(&nodes, &[db])));
    assert_eq!(kinds(&first, &moved), ["placement-changed"]);
    assert_eq!(kinds(&moved, &unable_to_list("Cluster", view(&nodes, &[]))), ["placement-changed"]);

    let once_read = view(&nodes, &[workload("Cluster/shop/db", &[("disk", "ssd")], &[("w1", 1)])]);
    assert_eq!(kinds(&once_read, &moved), ["visibility-changed", "placement-changed"]);
}

#[test]
fn a_nodes_finding_opens_and_ends_as_a_workloads_does() {
    let nodes = [Node { taints: vec![Taint::new("cni", "", "NoSchedule")], ..node("w1", &[("nodepool", "a")]) }];
    let (new, mut stuck) = (view(&nodes, &[]), view(&nodes, &[]));
    not_joining(&mut stuck, &nodes[0]);
    let opened = step(&new, &stuck);
    assert_eq!(told(&opened), ["finding-opened: node-not-joining: It has not joined."]);
    assert_eq!(opened[0].pools, ["a"]);

    let ending = |after: View| step(&stuck, &after).pop().unwrap().detail.trigger.unwrap().summary;
    assert_eq!(ending(view(&[node("w1", &[("nodepool", "a")])], &[])), "taint cni:NoSchedule was removed on w1");
    assert_eq!(ending(view(&[], &[])), "node w1 was removed");
    assert_eq!(kinds(&stuck, &unable_to_list("Node", view(&[], &[]))), ["visibility-changed"]);
}

#[test]
fn a_replica_set_that_stood_in_for_its_deployment_is_not_removed_when_it_can_be_read() {
    let stand_in = Workload { facts: Facts::default(), ..workload("ReplicaSet/shop/web-5d8f", &[], &[("w1", 1)]) };
    let with_object = || unable_to_list("Deployment", view(&[node("w1", &[])], std::slice::from_ref(&stand_in)));
    let mut after = with_object();
    after.workloads.clear();
    assert_eq!(told(&step(&with_object(), &after)), [""; 0]);
}

/// The change that is blamed when `Deployment/shop/web` has a Pending pod after these views, each at its second.
fn blamed(views: &[(i64, View)], waits_from: i64) -> Option<String> {
    let at = |second| Timestamp::from_second(second).unwrap();
    let mut record: Vec<Entry> =
        views.windows(2).flat_map(|pair| entries(&pair[0].1, &pair[1].1, at(pair[1].0), Dating::Observed)).collect();
    record.iter_mut().zip(1..).for_each(|(entry, id)| entry.id = id);
    let subject = web(&[]).subject;
    let finding = Finding::new(Code::Unschedulable, Severity::Error, &subject, "cpu", String::new(), at(waits_from));
    let opened = Entry::new(at(waits_from), EntryType::FindingOpened, Some(&subject), String::new());
    let mut search = TriggerSearch::new(&views.last().unwrap().1, &finding, opened);
    while let Some(subject) = search.next_subject() {
        search.consider(record.iter().filter(|entry| entry.subject.as_ref() == Some(&subject)).cloned().collect());
    }
    search.finish().detail.trigger.map(|trigger| trigger.summary)
}

#[test]
fn a_pending_pod_is_not_blamed_on_a_node_that_it_could_not_use() {
    let [old, a, b] = [("old", "hdd"), ("a", "ssd"), ("b", "ssd")].map(|(name, disk)| node(name, &[("disk", disk)]));
    let (all, moved) = ([old.clone(), a.clone(), b.clone()], [web(&[("a", 1), ("b", 1)])]);
    let after = |nodes: &[Node], waits_from| {
        let views = [
            (0, view(&all, &[workload("Deployment/shop/web", &[("disk", "hdd")], &[("old", 2)])])),
            (10, view(&all, &[web(&[("old", 2)])])),
            (20, view(&all, &moved)),
            (waits_from, view(nodes, &moved)),
        ];
        blamed(&views, waits_from)
    };
    let cordoned = |node: &Node| Node { cordoned: true, ..node.clone() };
    let tainted = |effect| Node { taints: vec![Taint::new("x", "", effect)], ..b.clone() };
    assert_eq!(after(&all[1..], 60), None);
    assert_eq!(after(&[cordoned(&old), a.clone(), b.clone()], 60), None);
    assert_eq!(after(&[a.clone(), tainted("PreferNoSchedule")], 60), None);
    assert_eq!(after(&[a.clone(), cordoned(&b)], 60).unwrap(), "node b was cordoned");
    assert_eq!(after(&all[..2], 60).unwrap(), "node b was removed");
    assert!(after(&[a.clone(), tainted("NoSchedule")], 60).unwrap().starts_with("taint x:NoSchedule"));
    assert_eq!(after(&all[1..], 21).unwrap(), r#"nodeSelector disk went from "hdd" to "ssd""#);
}
