//! Turns a proposal into a scenario, has the simulator play it, and compares the views before and after.

mod answer;
mod edits;
mod impact;
mod scope;
mod sizing;
mod workloads;

use std::sync::atomic::AtomicBool;

pub use self::answer::{DeletedPod, WhatIf};
pub use self::edits::with_template;
pub use self::scope::NOTHING_TO_TRY;
pub use self::workloads::is_pattern;
use super::remedies;
use crate::engine::analysis::View;
use crate::engine::placement::Proposal;
use crate::engine::simulation::Scenario;

impl View {
    /// The error says what is wrong with the proposal, or that a past view has no what-if. The work stops soon after
    /// `cancelled` is set.
    pub fn what_if(&self, proposal: &Proposal, cancelled: &AtomicBool) -> Result<WhatIf, String> {
        let baseline = self
            .baseline()
            .ok_or("what-if needs the present state of the cluster, and this view is from the record")?;
        let baseline = baseline.cancelled_by(cancelled);
        let is_in_bulk = proposal.policy.is_some() || proposal.workloads.iter().any(is_pattern);
        let (proposal, targets) = scope::resolve(self, &workloads::resolve(self, proposal)?)?;
        let steps = scope::step(self, &proposal, &targets)?.into_iter().collect();
        let scenario = Scenario { changes: edits::changes(self, &proposal, &targets, is_in_bulk)?, steps };
        let not_like = scope::nodes_not_to_copy(self, &proposal, &targets);
        let (forecast, impact) = baseline.after(&scenario.changes, |simulator| {
            let forecast = simulator.forecast_in_detail(&scenario.steps);
            let impact = impact::compare(self, &proposal, &targets, simulator, &forecast);
            (forecast, impact)
        });
        let sizing = sizing::size((self, &baseline), (&proposal, &scenario), &forecast, &not_like);
        let advice = remedies::find(self, &baseline, &scenario, &forecast, &sizing.more_nodes);
        Ok(WhatIf::new(self, (&proposal, &scenario, &targets), (forecast, sizing, advice), impact))
    }
}
