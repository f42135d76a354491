//! What a fleet's page needs of one cluster, small enough to keep for a thousand.

use std::cmp::Reverse;

use jiff::Timestamp;

use super::causes::by_cause;
use crate::engine::analysis::View;
use crate::engine::findings::PodState;
use crate::engine::model::{Code, Key, Phase, Severity, Text, words};

const MAX_CAUSES: usize = 50;
const MAX_OPERANDS: usize = 100;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Digest {
    pub nodes: usize,
    /// Unfinished, bound or not.
    pub pods: usize,
    /// Pods that are Pending or not created.
    pub short: usize,
    /// Pods that have a node, and crash or cannot pull their image.
    pub failing: usize,
    /// Findings that no rule ignores.
    pub errors: usize,
    pub warnings: usize,
    pub not_checked: Vec<Text>,
    /// The worst of the errors and warnings, in order.
    pub causes: Vec<CauseDigest>,
    /// Those that are not ready come first.
    pub operands: Vec<(Key, Phase)>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct CauseDigest {
    pub cause: Text,
    pub code: Code,
    pub severity: Severity,
    pub summary: String,
    /// The subject that the summary is about.
    pub subject: Key,
    pub subject_count: usize,
    pub since: Timestamp,
}

impl Digest {
    pub fn of(view: &View) -> Self {
        let totals = view.totals();
        let count = |severity| totals.findings.iter().filter(|finding| finding.severity == severity).count();
        let causes = by_cause(view, |finding| finding.ignored.is_none() && finding.severity > Severity::Info);
        let mut causes: Vec<_> = causes.into_values().collect();
        causes.sort_by_key(|cause| Reverse((cause.lead.severity, cause.lead.since)));
        let causes = causes.into_iter().take(MAX_CAUSES).map(|cause| CauseDigest {
            cause: cause.lead.cause.clone(),
            code: cause.lead.code,
            severity: cause.lead.severity,
            summary: words::one_line(&cause.lead.summary, 400),
            subject: cause.lead.subject.clone(),
            subject_count: cause.subjects.len(),
            since: cause.lead.since,
        });
        let phase_of = |key: &Key| Some((key.clone(), view.workloads.get(key)?.operand.as_ref()?.phase));
        let mut operands: Vec<_> = totals.operands.iter().filter_map(phase_of).collect();
        operands.sort_by_key(|(_, phase)| *phase == Phase::Ready);
        operands.truncate(MAX_OPERANDS);
        Self {
            nodes: view.nodes.nodes().len(),
            pods: totals.pod_count,
            short: view.workloads.values().map(|it| it.account.unplaced() as usize).sum(),
            failing: view.workloads.values().map(|it| it.account.count(PodState::Failing) as usize).sum(),
            errors: count(Severity::Error),
            warnings: count(Severity::Warning),
            not_checked: view.not_checked(),
            causes: causes.collect(),
            operands,
        }
    }
}
