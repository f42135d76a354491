//! For each policy that some workload is not yet within: whether its nodes can take them all.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;

use crate::engine::analysis::{PolicyReport, View};
use crate::engine::findings::Verdict;
use crate::engine::model::Text;
use crate::engine::placement::Proposal;
use crate::engine::simulation::Outcome;

/// By the policy's name.
pub type PolicyMoves = BTreeMap<Text, PolicyMove>;

pub struct PolicyMove {
    pub outcome: Outcome,
    pub sentences: Vec<String>,
}

impl PolicyReport<'_> {
    pub fn has_workloads_to_move(&self) -> bool {
        let is_left = |verdict: &Verdict| ![Verdict::Compliant, Verdict::Intruder].contains(verdict);
        !self.policy.every_node && self.workloads.iter().any(|(_, verdict)| is_left(verdict))
    }
}

impl View {
    pub fn policy_moves(&self) -> PolicyMoves {
        let predict = |report: PolicyReport| {
            let proposal = Proposal { policy: Some(report.policy.name.clone()), ..Proposal::default() };
            let answer = self.what_if(&proposal, &AtomicBool::new(false)).ok()?;
            let remedy = answer.remedies.first().map(|it| format!("{} The move is then {}.", it.summary, it.outcome));
            let sentences = [answer.summary].into_iter().chain(remedy).chain(answer.sizing.describe_loss_of_one());
            Some((proposal.policy?, PolicyMove { outcome: answer.outcome, sentences: sentences.collect() }))
        };
        self.policies().into_iter().filter(PolicyReport::has_workloads_to_move).filter_map(predict).collect()
    }
}
