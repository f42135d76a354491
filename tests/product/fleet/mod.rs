//! Several clusters in one process.

mod check;
mod contexts;
mod pages;
mod real;

use serde_json::{Value, json};

use crate::support::objects::{deployment, kubeconfig_of, node};
use crate::support::{Bayplan, FakeApi, Server, eventually_eq, text};

const EKS: &str = "arn:aws:eks:eu-west-1:1:cluster/prod";
const EKS_PATH: &str = "/clusters/arn:aws:eks:eu-west-1:1:cluster%2Fprod";

pub fn demo() -> Server {
    let server = Bayplan::new().start(&["demo", "--fleet"]);
    eventually_eq("the sample clusters", 3, || connected(&server).len());
    server
}

/// Selects `disk=ssd`.
fn web() -> Value {
    deployment("default", "web", json!({"nodeSelector": {"disk": "ssd"}}))
}

fn cluster_with_disk(disk: &str) -> FakeApi {
    let api = FakeApi::start();
    api.put(&node("w1", json!({"disk": disk})));
    api
}

pub fn write_contexts(user: &Bayplan, contexts: &[(&str, &str)]) {
    user.write(".kube/config", kubeconfig_of(contexts.iter().copied()));
}

fn connected(server: &Server) -> Vec<String> {
    let clusters = server.items("/api/v1/clusters");
    clusters.iter().filter(|it| it["connected"] == true).map(|it| text(&it["name"]).to_owned()).collect()
}
