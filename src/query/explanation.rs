//! Which nodes a workload may use, the same from `explain` and from the API.

use std::collections::BTreeMap;

use serde::Serialize;
use utoipa::ToSchema;

use super::workloads::ShortageJson;
use super::{Error, FindingJson, Freshness, Moment, strings};
use crate::engine::analysis::{Explanation, View};
use crate::engine::findings::Finding;
use crate::engine::model::{Key, Kind, OfKind, Pod, Text};
use crate::engine::placement::{Check, NodeSet, Owners};

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Explanation)]
pub struct ExplanationJson {
    subject: String,
    /// The nodes that its lasting constraints allow.
    eligible: Vec<String>,
    /// The eligible nodes that would take one more pod now; null for the past.
    fits: Option<Vec<String>>,
    #[serde(flatten)]
    replicas: ReplicasJson,
    checks: Vec<CheckJson>,
    /// Every reason of each node that fails a check.
    refusals: BTreeMap<String, Vec<String>>,
    /// What is not modelled or not checked.
    caveats: Vec<String>,
    scheduler_message: Option<String>,
    /// Subjects that can be explained in turn.
    waiting_pods: Vec<String>,
    /// The open findings of the workload, or of the workload that the pod belongs to, with their fixes.
    findings: Vec<FindingJson>,
    /// Why the workload's wanted pods are not Running; empty for a pod.
    shortages: Vec<ShortageJson>,
    /// Which of an operand's several sets of constraints this is about.
    #[serde(skip_serializing_if = "Option::is_none")]
    part: Option<String>,
    /// The same for each of its other sets.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(no_recursion, required = false)]
    other_parts: Vec<ExplanationJson>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Check)]
struct CheckJson {
    /// `admission`, `labels`, `taints`, `room`, `neighbours` or `storage`.
    category: &'static str,
    wants: String,
    /// It counts toward `eligible`, and not only toward `fits`.
    lasting: bool,
    passing_node_count: usize,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Replicas)]
pub struct ReplicasJson {
    /// How many more replicas would run now; null for the past, and for what has no replicas.
    more_replicas: Option<usize>,
    /// What stops the next one. When null, `moreReplicas` is a lower bound.
    limited_by: Option<String>,
    /// The same in sentences, with any preemption, and any HorizontalPodAutoscaler whose maximum is out of reach.
    replicas_summary: Option<String>,
}

impl From<&Explanation> for ReplicasJson {
    fn from(explanation: &Explanation) -> Self {
        let more = explanation.more_replicas.as_ref();
        Self {
            more_replicas: more.map(|more| more.count),
            limited_by: more.and_then(|more| more.limited_by.clone()),
            replicas_summary: more.map(|more| more.summary.clone()),
        }
    }
}

#[derive(Serialize, ToSchema)]
pub struct Explained {
    #[serde(flatten)]
    explanation: ExplanationJson,
    #[serde(flatten)]
    freshness: Freshness,
}

impl Explained {
    pub fn new(moment: &Moment, subject: &Key) -> Result<Self, Error> {
        let explanation = moment.explain(subject).ok_or_else(|| moment.lacks("workload or pod", subject))?;
        Ok(Self { explanation: ExplanationJson::new(&moment.view, &explanation), freshness: moment.into() })
    }
}

/// The workload that a pod, ReplicaSet or Job counts toward, which has its findings and history. Otherwise the subject.
pub fn workload_of(view: &View, subject: &Key) -> Key {
    let Some(cluster) = view.cluster.as_ref().filter(|_| !view.workloads.contains_key(subject)) else {
        return subject.clone();
    };
    let owners = Owners { cluster, settings: &view.settings };
    cluster
        .get(subject)
        .and_then(Pod::within)
        .map_or_else(|| owners.workload_of(subject), |pod| owners.workload_of_pod(pod))
}

/// A Pending pod that fits nowhere although a new pod of its workload would, as when its own volume is out of reach.
pub fn stuck_pod(moment: &Moment, workload: &Explanation) -> Option<Explanation> {
    let fits_nowhere = |explanation: &Explanation| explanation.fits.as_ref().is_some_and(NodeSet::is_empty);
    let pod = workload.waiting_pods.first().filter(|pod| !fits_nowhere(workload) && **pod != workload.subject)?;
    moment.explain(pod).filter(fits_nowhere)
}

/// The findings that `explain` shows for a subject.
pub fn open_findings<'a>(view: &'a View, subject: &Key) -> impl Iterator<Item = &'a Finding> + use<'a> {
    let all = view.workloads.get(&workload_of(view, subject)).into_iter().flat_map(|workload| &workload.findings);
    let pod = (subject.is(Kind::Pod) && !view.workloads.contains_key(subject)).then(|| subject.name.clone());
    all.filter(move |finding| finding.ignored.is_none() && pod.as_ref().is_none_or(|pod| finding.bears_on_pod(pod)))
}

impl ExplanationJson {
    pub fn new(view: &View, explanation: &Explanation) -> Self {
        let findings = open_findings(view, &explanation.subject).map(FindingJson::from).collect();
        let shortages =
            view.workloads.get(&explanation.subject).into_iter().flat_map(|it| ShortageJson::all(it)).collect();
        Self { findings, shortages, ..Self::of_part(view, explanation) }
    }

    fn of_part(view: &View, explanation: &Explanation) -> Self {
        let refusals = view.nodes.iter().filter_map(|(slot, node)| {
            let failed = explanation.checks.iter().filter(|check| !check.passing.contains(slot));
            let reasons: Vec<String> = failed.map(|check| check.rule.refusal(node, slot)).collect();
            (!reasons.is_empty()).then(|| (node.name.to_string(), reasons))
        });
        let check = |check: &Check| CheckJson {
            category: check.rule.category().as_str(),
            wants: check.rule.to_string(),
            lasting: check.lasting,
            passing_node_count: check.passing.len(),
        };
        Self {
            subject: explanation.subject.to_string(),
            eligible: strings(view.nodes.names(&explanation.eligible)),
            fits: explanation.fits.as_ref().map(|fits| strings(view.nodes.names(fits))),
            replicas: explanation.into(),
            checks: explanation.checks.iter().map(check).collect(),
            refusals: refusals.collect(),
            caveats: explanation.caveats.clone(),
            scheduler_message: explanation.scheduler_message.as_ref().map(Text::to_string),
            waiting_pods: strings(&explanation.waiting_pods),
            findings: Vec::new(),
            shortages: Vec::new(),
            part: explanation.part.non_empty().map(|part| part.to_string()),
            other_parts: explanation.other_parts.iter().map(|part| Self::of_part(view, part)).collect(),
        }
    }
}
