//! Why a workload, or one of its pods, can and cannot use each node.

use std::sync::Arc;

use super::View;
use crate::engine::findings::{Analysis, Spec, gather, spec_of_pod};
use crate::engine::model::{Cluster, Key, Kind, Needs, Object, Pod, Template, Text, words};
use crate::engine::placement::Owners;
use crate::engine::placement::devices::uses_devices;
use crate::engine::placement::{Check, ClusterState, Mode, NodeSet, Rule, checks, passing_all};

#[derive(Debug, Default)]
pub struct Explanation {
    pub subject: Key,
    /// Which of an operand's several sets of constraints this is about; otherwise empty.
    pub part: Text,
    /// The same for each of its other sets.
    pub other_parts: Vec<Explanation>,
    /// Every constraint with the nodes that pass it. In a past view, only those that need nothing but the nodes.
    pub checks: Vec<Check>,
    pub eligible: NodeSet,
    /// `None` in a past view.
    pub fits: Option<NodeSet>,
    /// Sentences on what is not modelled or not checked for this workload.
    pub caveats: Vec<String>,
    /// The scheduler's own words on a waiting pod, or the API server's on refusing one.
    pub scheduler_message: Option<Text>,
    /// Its pods that have no node yet; each can be explained in turn.
    pub waiting_pods: Vec<Key>,
    /// The simulator's to fill in. `None` in a past view, and for what has no replicas.
    pub more_replicas: Option<ReplicaCount>,
}

#[derive(Debug)]
pub struct ReplicaCount {
    pub count: usize,
    /// What stops the next replica. Without it, the count is a lower bound.
    pub limited_by: Option<String>,
    pub summary: String,
    /// Its HorizontalPodAutoscaler's maximum is out of reach.
    pub is_below_hpa_maximum: bool,
}

impl View {
    /// `None` when the subject is neither a workload nor a pod.
    pub fn explain(&self, subject: &Key) -> Option<Explanation> {
        let Some(cluster) = &self.cluster else { return self.explain_past(subject) };
        explain(&Analysis::new(ClusterState::new(cluster, &self.nodes), &self.settings, self.time), subject)
    }

    /// Explains many subjects of a present view, one at a time and with the work shared.
    pub fn explain_each<E>(&self, subjects: &[Key], take: impl FnMut(Explanation) -> Result<(), E>) -> Result<(), E> {
        let Some(cluster) = &self.cluster else { return Ok(()) };
        let analysis = Analysis::new(ClusterState::new(cluster, &self.nodes), &self.settings, self.time);
        subjects.iter().filter_map(|subject| explain(&analysis, subject)).try_for_each(take)
    }

    fn explain_past(&self, subject: &Key) -> Option<Explanation> {
        let workload = self.workloads.get(subject)?;
        Some(Explanation {
            subject: subject.clone(),
            checks: checks(&workload.profile, &self.nodes),
            eligible: NodeSet::clone(&workload.eligible),
            ..Explanation::default()
        })
    }
}

fn explain<'a>(analysis: &'a Analysis<'a>, key: &Key) -> Option<Explanation> {
    let cluster = analysis.state.cluster;
    let (specs, pods) = match cluster.get(key) {
        Some(Object::Pod(pod)) => (vec![spec_of_pod(analysis, pod, false)], vec![pod.clone()]),
        object => {
            let is_run = matches!(object, Some(Object::Controller(_)))
                && Owners { cluster, settings: analysis.settings }.workload_of(key) != *key;
            let subject = gather(analysis, key, object, is_run)?;
            (subject.specs, subject.pods)
        }
    };
    let mut first = explain_part(analysis, key, specs.first(), &pods);
    if let [own, others @ ..] = &specs[..]
        && !others.is_empty()
    {
        let other = |spec: &Spec| Explanation { part: spec.name(), ..explain_part(analysis, key, Some(spec), &[]) };
        (first.part, first.other_parts) = (own.name(), others.iter().map(other).collect());
    }
    Some(first)
}

fn explain_part(analysis: &Analysis, key: &Key, spec: Option<&Spec>, pods: &[Arc<Pod>]) -> Explanation {
    let cluster = analysis.state.cluster;
    let profile = spec.map(|spec| spec.profile.clone()).unwrap_or_default();
    let template = spec.and_then(|spec| spec.template.clone()).or_else(|| {
        // A replica's claims are its own, so the next one's are not known.
        let template = &pods.iter().max_by_key(|pod| pod.since)?.template;
        Some(Template {
            needs: Needs { claims: Vec::new(), ..Needs::clone(&template.needs) }.into(),
            ..template.clone()
        })
    });
    let mut caveats = match &template {
        Some(template) => unmodelled(cluster, template),
        None => vec!["Its operator decides what its pods request, so free CPU and memory are not checked.".to_owned()],
    };
    // A pod, or a DaemonSet, does not compete with itself.
    let leave_out = if key.is(Kind::Pod) || profile.mode != Mode::Scheduled { pods } else { &[] };
    let checks = analysis.fit(key, &profile, &template.unwrap_or_default(), leave_out);
    caveats.extend(checks.iter().find_map(|check| match &check.rule {
        Rule::Devices(demand) => Some(format!("It fits by relying on {}.", demand.version_caveat()?)),
        _ => None,
    }));
    let waiting = || pods.iter().filter(|pod| pod.node.is_none());
    let refusal = || cluster.controller(key)?.refusal.clone();
    Explanation {
        subject: key.clone(),
        eligible: NodeSet::clone(&analysis.eligible(&profile)),
        fits: Some(passing_all(analysis.state.nodes, &checks)),
        checks,
        caveats,
        scheduler_message: waiting().find_map(|pod| pod.scheduler_message.clone()).or_else(refusal),
        waiting_pods: waiting().map(|pod| pod.key.clone()).collect(),
        ..Explanation::default()
    }
}

fn unmodelled(cluster: &Cluster, template: &Template) -> Vec<String> {
    let needs = &template.needs;
    let uses_devices = uses_devices(cluster, needs);
    let kinds = [
        (Kind::Node, true),
        (Kind::Pod, true),
        (Kind::RuntimeClass, template.constraints.runtime_class.is_some()),
        (Kind::PersistentVolumeClaim, !needs.claims.is_empty()),
        (Kind::PersistentVolume, needs.uses_storage()),
        (Kind::StorageClass, needs.uses_storage()),
        (Kind::CSINode, needs.uses_storage()),
        (Kind::ResourceClaim, uses_devices),
        (Kind::ResourceClaimTemplate, needs.devices.iter().any(|need| need.claim().is_none())),
        (Kind::ResourceSlice, uses_devices),
        (Kind::DeviceClass, uses_devices),
    ];
    let unlisted: Vec<Kind> = kinds
        .into_iter()
        .filter(|(kind, matters)| *matters && !cluster.is_listed(kind))
        .map(|(kind, _)| kind)
        .collect();
    let caveats = [
        needs
            .scheduler
            .as_ref()
            .map(|name| format!("Scheduler {name} is not modelled: this is what the default scheduler would do.")),
        (!needs.gates.is_empty()).then(|| {
            let gates = words::all(&needs.gates);
            format!("It has scheduling gates ({gates}): it is not scheduled until they are removed, and may gain selectors before then.")
        }),
        (!unlisted.is_empty()).then(|| format!("Not checked, though it bears on this: {}.", words::all(&unlisted))),
    ];
    caveats.into_iter().flatten().collect()
}
