//! Short questions to a running server's API.

use serde_json::Value;

use super::{Server, elements, eventually, text};

impl Server {
    pub fn status(&self) -> Value {
        self.json("/api/v1/status")
    }

    #[track_caller]
    pub fn wait_until_connected(&self, connected: bool) {
        eventually(&format!("connected to be {connected}"), || (self.status()["connected"] == connected).then_some(()));
    }

    pub fn not_checked(&self) -> Vec<String> {
        elements(&self.status()["notChecked"]).iter().map(|kind| text(kind).to_owned()).collect()
    }

    /// The item of a list, such as `workloads`, that is about `subject`; null if there is none.
    pub fn item(&self, list: &str, subject: &str) -> Value {
        self.items(&format!("/api/v1/{list}?subject={subject}")).into_iter().next().unwrap_or_default()
    }

    /// The open errors and warnings, each as `code subject`, sorted.
    pub fn alarms(&self) -> Vec<String> {
        alarms(&self.items("/api/v1/findings"))
    }

    /// The history entries of one type, oldest first.
    pub fn history(&self, of_type: &str) -> Vec<Value> {
        self.items("/api/v1/history").into_iter().rev().filter(|entry| entry["type"] == of_type).collect()
    }
}

/// The errors and warnings among `findings`, each as `code subject`, sorted.
pub fn alarms(findings: &[Value]) -> Vec<String> {
    let loud = findings.iter().filter(|finding| finding["severity"] != "info");
    let mut alarms: Vec<_> =
        loud.map(|finding| format!("{} {}", text(&finding["code"]), text(&finding["subject"]))).collect();
    alarms.sort();
    alarms
}
