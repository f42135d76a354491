//! The questions that are put to the simulator about a view.

pub mod capacity;
pub mod manifests;
pub mod policy_moves;
pub mod remedies;
pub mod resilience;
pub mod what_if;

use crate::engine::analysis::View;
use crate::engine::placement::Owners;
use crate::engine::simulation::Baseline;

impl View {
    /// What scenarios start from; `None` for a past view.
    pub fn baseline(&self) -> Option<Baseline<'_>> {
        let cluster = self.cluster.as_ref()?;
        let (owners, pending) =
            (Owners { cluster, settings: &self.settings }, cluster.waiting_pods().cloned().collect());
        Some(Baseline::new(owners, &self.nodes, pending))
    }
}
