//! Staying truthful while the API server misbehaves: the last view is kept, marked stale, and nothing is invented.

mod connecting;
mod kinds;
mod like_kubectl;
mod plugins;
mod protobuf;
mod real;
mod relay;
mod scripted;
mod stalls;

use serde_json::{Value, json};

use crate::support::fake_api::Request;
use crate::support::objects::{merged, node};
use crate::support::{Bayplan, ControlPlane, FakeApi, Server, arg, text};

fn cluster_with(nodes: &[&str]) -> FakeApi {
    let api = FakeApi::start();
    for name in nodes {
        api.put(&node(name, json!({})));
    }
    api
}

fn requests(api: &FakeApi, wanted: impl Fn(&Request) -> bool) -> Vec<Request> {
    api.requests().into_iter().filter(wanted).collect()
}

/// A ClusterRole with these rules, and the kubeconfig of an account that has no other.
fn reader(plane: &ControlPlane, rules: Value) -> (Value, String) {
    let rbac = json!({"apiVersion": "rbac.authorization.k8s.io/v1", "metadata": {"name": "reader"}});
    let role = plane.api.create(&merged(rbac.clone(), json!({"kind": "ClusterRole", "rules": rules})));
    let binding = json!({
        "kind": "ClusterRoleBinding",
        "roleRef": {"kind": "ClusterRole", "name": "reader"},
        "subjects": [{"kind": "ServiceAccount", "namespace": "default", "name": "reader"}],
    });
    plane.api.create(&merged(rbac, binding));
    (role, arg(&plane.kubeconfig_with_token(&plane.token_for("default", "reader"))).to_owned())
}

fn serve(kubeconfig: &str) -> Server {
    Bayplan::new().start(&["serve", "--kubeconfig", kubeconfig])
}

/// What history says of a subject, newest first. A false deletion would add to it.
fn story(server: &Server, subject: &str) -> Vec<String> {
    let entries = server.items(&format!("/api/v1/history?subject={subject}"));
    entries.iter().map(|entry| text(&entry["summary"]).to_owned()).collect()
}

fn node_count(server: &Server) -> u64 {
    server.status()["nodeCount"].as_u64().unwrap()
}
