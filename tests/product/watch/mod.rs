//! Staying truthful while the API server misbehaves: the last view is kept, marked stale, and nothing is invented.

mod connecting;
mod real;
mod scripted;

use crate::support::{Bayplan, Server, text};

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
