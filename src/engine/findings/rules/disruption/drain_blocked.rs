//! `drain-blocked`: one of the workload's pods cannot be evicted. A warning while a drain is waiting for that.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::engine::findings::fixes::Kubectl;
use crate::engine::findings::{Evidence, Fault, Fix, Row, RuleContext, Spec, Wording};
use crate::engine::model::{Code, Key, Node, Pdb, Pod, Severity, Text, provider, words};
use crate::engine::simulation::{PdbCounts, covered_pods, karpenter_blocks, operator_of, relaxed};

#[derive(Debug)]
struct Blocked {
    by: Blocker,
    /// The cordoned or deleting node that waits for the eviction, and the pod there.
    held: Option<(Text, Key)>,
}

#[derive(Debug)]
enum Blocker {
    /// With no counts, the PDB cannot count its pods' replicas. `spec` is a patch that lets one pod go.
    Always {
        pdb: Key,
        counts: Option<PdbCounts>,
        spec: Option<Value>,
    },
    Unready {
        pdb: Key,
        ready: usize,
        desired: u32,
        is_pod_ready: bool,
    },
    Overlap(Vec<Key>),
    DoNotDisrupt,
}

pub fn check(cx: &RuleContext) -> Vec<Fault> {
    let cluster = cx.cluster();
    let is_evicted = |pod: &&Arc<Pod>| pod.node.is_some() && !pod.is_static && !cx.subject.is_daemon_set();
    let pods: Vec<&Arc<Pod>> = cx.subject.live_pods().filter(is_evicted).collect();
    let mut faults: Vec<Fault> = held_by_annotation(cx).into_iter().collect();
    let covers = |pdb: &Pdb, pod: &Pod| pdb.selector.as_ref().is_some_and(|by| by.matches(&pod.template.labels));
    let mut unlike = pods.clone();
    unlike.dedup_by(|a, b| a.template.labels == b.template.labels);
    let covered = |pdb: &Pdb| pods.iter().copied().filter(|pod| covers(pdb, pod)).collect::<Vec<_>>();
    let mut pdbs = BTreeMap::new();
    for pod in &unlike {
        let covering = cluster.pdbs_covering(&pod.key.namespace, &pod.template.labels);
        if let [(_, first), _, ..] = covering[..] {
            let keys: Vec<Key> = covering.iter().map(|(key, _)| (*key).clone()).collect();
            faults.push(fault(words::all(&keys), Blocker::Overlap(keys), held_pod(cx, &covered(first))));
            return faults;
        }
        pdbs.extend(covering);
    }
    faults.extend(pdbs.into_iter().filter_map(|(key, pdb)| check_pdb(cx, key, pdb, &covered(pdb))));
    faults
}

fn fault(cause: String, by: Blocker, held: Option<&Arc<Pod>>) -> Fault {
    let severity = if held.is_some() { Severity::Warning } else { Severity::Info };
    let held = held.and_then(|pod| Some((pod.node.clone()?, pod.key.clone())));
    Fault::new(Code::DrainBlocked, cause, Blocked { by, held }).graded(severity)
}

/// Since when a node has been cordoned or deleting; the inner `None` is a date that is not known.
fn leaving_since(node: &Node) -> Option<Option<Timestamp>> {
    node.deleted_at.map(Some).or(node.cordoned.then_some(node.writers.cordoned_at))
}

/// A pod on a node that has been cordoned or deleting for longer than the grace period. An eviction never asks a PDB
/// about a pod that is Pending.
fn held_pod<'p>(cx: &RuleContext, pods: &[&'p Arc<Pod>]) -> Option<&'p Arc<Pod>> {
    pods.iter().copied().filter(|pod| pod.running || pod.ready).find(|pod| {
        let since = pod.node.as_ref().and_then(|name| cx.node(name)).and_then(|node| leaving_since(node));
        since.is_some_and(|since| cx.has_lasted(since, cx.settings.grace_period))
    })
}

fn held_by_annotation(cx: &RuleContext) -> Option<Fault> {
    let mut annotated =
        cx.subject.live_pods().filter(|it| it.template.needs.annotations.contains_key(provider::DO_NOT_DISRUPT));
    let pod = annotated.find(|pod| {
        pod.node.as_ref().and_then(|name| cx.node(name)).is_some_and(|node| {
            node.deleted_at.is_some()
                && karpenter_blocks(cx.cluster(), node, pod)
                && cx.has_lasted(node.deleted_at, cx.settings.grace_period)
        })
    })?;
    Some(fault(format!("do-not-disrupt {}", cx.subject.key), Blocker::DoNotDisrupt, Some(pod)))
}

fn check_pdb(cx: &RuleContext, key: &Key, pdb: &Pdb, own: &[&Arc<Pod>]) -> Option<Fault> {
    let cluster = cx.cluster();
    let allows = |counts: Option<PdbCounts>| counts.is_some_and(|counts| !counts.never_allows());
    // An operator that lifts its PDB takes its time, and a patch would only weaken its protection.
    if own.iter().any(|pod| operator_of(cluster, pod).is_some()) {
        return None;
    }
    let held = held_pod(cx, own);
    // Other workloads' pods can only add to what it allows, so they are read only where that could matter.
    if held.is_none() && allows(PdbCounts::of(cluster, pdb, own)) {
        return None;
    }
    let all = covered_pods(cluster, key, pdb);
    let counts = PdbCounts::of(cluster, pdb, &all);
    if !allows(counts) {
        let spec = relaxed(cluster, pdb, &all, 1).filter(|_| !pdb.is_managed()).map(|(_, spec)| spec);
        return Some(fault(key.to_string(), Blocker::Always { pdb: key.clone(), counts, spec }, held));
    }
    let (pod, desired) = (held?, counts?.desired);
    let ready = all.iter().filter(|pod| pod.ready && !pod.terminating).count();
    let may_go = match pod.ready {
        true => ready > desired as usize,
        false => pdb.always_allows_unhealthy || ready >= desired as usize,
    };
    // In an ordinary drain, the PDB is closed for as long as the last replacement takes to start.
    let is_stuck = !may_go && cx.has_lasted(all.iter().filter_map(|pod| pod.since).max(), cx.settings.grace_period);
    let blocker = Blocker::Unready { pdb: key.clone(), ready, desired, is_pod_ready: pod.ready };
    is_stuck.then(|| fault(key.to_string(), blocker, held))
}

impl Evidence for Blocked {
    fn say(&self, wording: &Wording) -> String {
        let why = match &self.by {
            Blocker::Always { pdb, counts: Some(PdbCounts { desired, expected }), .. } => {
                let (desired, expected) =
                    (wording.volatile(desired), wording.volatile(words::count(*expected as usize, "pod")));
                format!(
                    "PodDisruptionBudget {} wants {desired} of {expected} available, and so allows no eviction",
                    pdb.name
                )
            }
            Blocker::Always { pdb, .. } => {
                format!("PodDisruptionBudget {} cannot count its pods' replicas, and so allows no eviction", pdb.name)
            }
            Blocker::Unready { pdb, ready, desired, .. } => {
                let (ready, desired) =
                    (wording.volatile(ready), wording.volatile(words::count(*desired as usize, "pod")));
                format!(
                    "PodDisruptionBudget {} wants {desired} ready and has {ready}, and so allows no eviction",
                    pdb.name
                )
            }
            Blocker::Overlap(pdbs) => {
                let names = words::all(pdbs.iter().map(|pdb| &pdb.name));
                format!(
                    "PodDisruptionBudgets {names} cover the same pod, and the API server evicts none that has several"
                )
            }
            Blocker::DoNotDisrupt => {
                format!("Its pod has {}, and the NodePool has no terminationGracePeriod", provider::DO_NOT_DISRUPT)
            }
        };
        match &self.held {
            Some((node, _)) => format!("{why}: the drain of node {} is waiting for it.", wording.node(node)),
            None => format!("{why}: a drain of its node would never finish."),
        }
    }

    fn rows(&self, wording: &Wording) -> Vec<Row> {
        let mut rows = match &self.by {
            Blocker::Always { pdb, counts, .. } => vec![
                ("PodDisruptionBudget", pdb.name.to_string()),
                ("Pods expected", counts.map(|counts| wording.volatile(counts.expected)).unwrap_or_default()),
                ("Must stay available", counts.map(|counts| wording.volatile(counts.desired)).unwrap_or_default()),
            ],
            Blocker::Unready { pdb, ready, desired, .. } => vec![
                ("PodDisruptionBudget", pdb.name.to_string()),
                ("Pods ready", wording.volatile(ready)),
                ("Must stay available", wording.volatile(desired)),
            ],
            Blocker::Overlap(pdbs) => vec![("PodDisruptionBudgets", words::all(pdbs.iter().map(|pdb| &pdb.name)))],
            Blocker::DoNotDisrupt => vec![("Annotation", provider::DO_NOT_DISRUPT.to_owned())],
        };
        rows.extend(self.held.iter().map(|(node, _)| ("Node", wording.node(node).to_owned())));
        rows
    }

    fn fixes(&self, cx: &RuleContext, _: &Spec) -> Vec<Option<Fix>> {
        let kubectl = Kubectl::of(cx);
        let patch = |pdb, spec: &Value| {
            kubectl.on(pdb, &["patch"], &["--type", "merge", "-p", &json!({"spec": spec}).to_string()])
        };
        let (summary, command) = match (&self.by, &self.held) {
            (Blocker::Always { pdb, spec: Some(spec), .. }, _) => (
                format!(
                    "Let PDB {} have one pod unavailable at a time. A single replica is down while it moves.",
                    pdb.name
                ),
                patch(pdb, spec),
            ),
            (Blocker::Unready { pdb, is_pod_ready: false, .. }, _) => (
                format!(
                    "Let PDB {} evict pods that are not ready, with unhealthyPodEvictionPolicy: AlwaysAllow.",
                    pdb.name
                ),
                patch(pdb, &json!({"unhealthyPodEvictionPolicy": "AlwaysAllow"})),
            ),
            (Blocker::DoNotDisrupt, Some((_, pod))) => (
                "Once its work may be interrupted, remove the annotation from the pod.".to_owned(),
                kubectl.on(pod, &["annotate"], &[&format!("{}-", provider::DO_NOT_DISRUPT)]),
            ),
            _ => return Vec::new(),
        };
        vec![Some(Fix { summary, command, ..Fix::default() })]
    }
}
