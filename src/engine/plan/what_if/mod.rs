//! Turns a proposal into a scenario, has the simulator play it, and compares the views before and after.

mod aftermath;
mod answer;
mod edits;
mod scope;

use std::sync::atomic::AtomicBool;

pub use self::answer::{DeletedPod, WhatIf};
pub use self::edits::with_template;
pub use self::scope::NOTHING_TO_TRY;
use super::remedies;
use crate::engine::analysis::View;
use crate::engine::placement::Proposal;
use crate::engine::simulation::{Cause, MoreNodes, Scenario};

impl View {
    /// The error says what is wrong with the proposal, or that a past view has no what-if. The work stops soon after
    /// `cancelled` is set.
    pub fn what_if(&self, proposal: &Proposal, cancelled: &AtomicBool) -> Result<WhatIf, String> {
        let baseline = self
            .baseline()
            .ok_or("what-if needs the present state of the cluster, and this view is from the record")?;
        let baseline = baseline.cancelled_by(cancelled);
        let (proposal, targets) = scope::resolve(self, proposal)?;
        let steps = scope::step(self, &proposal, &targets)?.into_iter().collect();
        let scenario = Scenario { changes: edits::changes(self, &proposal, &targets)?, steps };
        let not_like = scope::nodes_not_to_copy(self, &proposal, &targets);
        let (forecast, more_nodes, aftermath) = baseline.after(&scenario.changes, |simulator| {
            let forecast = simulator.forecast_in_detail(&scenario.steps);
            let needs_a_node =
                |cause: &Cause| cause.unschedulable().is_some() || matches!(cause, Cause::Autoscaler { .. });
            let more_nodes = match forecast.pods.iter().any(|pod| needs_a_node(&pod.cause)) {
                true => simulator.more_nodes(&scenario.steps, &not_like),
                false => MoreNodes::default(),
            };
            let aftermath = aftermath::compare(self, &proposal, &targets, simulator, &forecast);
            (forecast, more_nodes, aftermath)
        });
        let advice = remedies::find(self, &baseline, &scenario, &forecast, &more_nodes);
        Ok(WhatIf::new(self, (&proposal, &scenario, &targets), (forecast, more_nodes, advice), aftermath))
    }
}
