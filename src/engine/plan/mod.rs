//! The questions that are put to the simulator about a view.

pub mod capacity;
pub mod manifests;
pub mod remedies;
pub mod resilience;
pub mod what_if;

use crate::engine::analysis::View;
use crate::engine::model::{OfKind, Pod};
use crate::engine::placement::Owners;
use crate::engine::simulation::Baseline;

impl View {
    /// What scenarios start from; `None` for a past view.
    pub fn baseline(&self) -> Option<Baseline<'_>> {
        let cluster = self.cluster.as_ref()?;
        let (owners, mut pending) = (Owners { cluster, settings: &self.settings }, Vec::new());
        for workload in self.workloads.values().filter(|workload| workload.facts.unbound > 0) {
            pending.extend(cluster.get(&workload.subject).and_then(Pod::within).cloned());
            pending.extend(owners.members(&workload.subject).pods);
        }
        pending.retain(|pod| pod.is_waiting());
        Some(Baseline::new(owners, &self.nodes, pending))
    }
}
