//! Makes a scenario's edits on a copy of the cluster, has the simulator place what they displace, and compares views.

mod aftermath;
mod answer;
mod edits;
mod scope;

use std::sync::Arc;

pub use self::answer::{Displaced, WhatIf};
use self::edits::Edited;
pub use self::scope::NOTHING_TO_TRY;
use crate::engine::analysis::View;
use crate::engine::model::{Cluster, OfKind, Pod};
use crate::engine::placement::{ClusterState, Owners, Scenario};
use crate::engine::simulation::{Cause, MoreNodes, Plan, Simulator, WorkloadEdit};

impl View {
    /// The error says what is wrong with the scenario, or that a past view has no what-if.
    pub fn what_if(&self, scenario: &Scenario) -> Result<WhatIf, String> {
        let before = self
            .cluster
            .as_ref()
            .ok_or("what-if needs the present state of the cluster, and this view is from the record")?;
        let (scenario, targets) = scope::resolve(self, scenario)?;
        let edited = Edited::new(self, before, &scenario, &targets)?;
        let nodes = edited.nodes.as_ref().unwrap_or(&self.nodes);
        let (state, owners) =
            (ClusterState::new(&edited.cluster, nodes), Owners { cluster: &edited.cluster, settings: &self.settings });
        let rollout =
            WorkloadEdit { scenario: &scenario, pods: &edited.rolled_out, keeps_old_pods: edited.keeps_old_pods };
        let rollout = scenario.edits_workload().then_some(rollout);
        let mut simulator = Simulator::new(&state, owners, &self.waiting_pods(before), rollout);
        let (surge, max_unavailable) = scope::pace(&scenario)?;
        let plan =
            Plan { action: scenario.action, nodes: &targets, surge, max_unavailable, evicted: &edited.tainted_off };
        let mut rooms = Vec::new();
        let forecast = simulator.forecast(&plan, Some(&mut rooms));
        let lacks_a_node = |cause: &Cause| matches!(cause.at_worst(), Cause::NoNode(_));
        let more_nodes = match forecast.pods.iter().any(|pod| lacks_a_node(&pod.cause)) {
            true => simulator.more_nodes(&plan),
            false => MoreNodes::default(),
        };
        drop(simulator);
        let aftermath = aftermath::compare(self, &scenario, &targets, &edited, &forecast);
        Ok(WhatIf::new(self, (&scenario, &plan), edited.deleted.clone(), (forecast, rooms, more_nodes), aftermath))
    }

    pub(super) fn waiting_pods(&self, cluster: &Cluster) -> Vec<Arc<Pod>> {
        let (owners, mut pods) = (Owners { cluster, settings: &self.settings }, Vec::new());
        for workload in self.workloads.values().filter(|workload| workload.facts.unbound > 0) {
            pods.extend(cluster.get(&workload.subject).and_then(Pod::within).cloned());
            pods.extend(owners.members(&workload.subject).pods);
        }
        pods.retain(|pod| pod.is_waiting());
        pods
    }
}
