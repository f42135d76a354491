//! Whole incidents on a real control plane, from the fault to the fixed cluster and its history.

mod after_binding;
mod cc_runtime;
mod fixes;
mod lost_label;
mod matrix;
mod refusals;
mod what_if;

use serde_json::Value;

use crate::support::{Bayplan, ControlPlane, elements};

const WORKER: &str = "node.kubernetes.io/worker";

/// The findings of `bayplan check` on the live cluster.
fn check(plane: &ControlPlane) -> Vec<Value> {
    let user = Bayplan::new();
    let settings = user.write("bayplan.yaml", "gracePeriod: 0s\n");
    let output = user.run(&["check", "--kubeconfig", plane.kubeconfig(), "--config", &settings, "-o", "json"]);
    elements(&output.json()["findings"]).to_vec()
}
