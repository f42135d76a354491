//! How the service is doing, for pages, probes and metrics. Tasks only write it: none decides anything by it.

use std::time::Duration;

use jiff::Timestamp;

use crate::engine::model::{Text, words};
use crate::notify::ReceiverStatus;
use crate::source::live::Progress;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Status {
    /// A full view from the source is being served. It stays true through an outage.
    pub ready: bool,
    /// The view is the last one in the database, from before this start.
    pub restored: bool,
    /// Always true for files and the demo.
    pub connected: bool,
    /// While changes have waited over 5 s to be in a view, when the oldest arrived.
    pub behind_since: Option<Timestamp>,
    /// For a restored view, when the last run last heard from the cluster.
    pub last_contact: Option<Timestamp>,
    /// Why it is not connected; `None` also until the first attempt has ended.
    pub disconnect_cause: Option<String>,
    /// The server's URL, the names of the files, or "sample cluster".
    pub server: String,
    /// That of `kube-system`, once this run has read it.
    pub uid: Option<Text>,
    pub sample: bool,
    pub from_files: bool,
    /// A record is served as it stands, and no cluster is watched.
    pub is_copy: bool,
    /// For a record that another process writes, the address of the cluster's pages there.
    pub collector: Option<String>,
    /// While lists are under way, at the start or later.
    pub listing: Option<Progress>,
    /// Changes received from the source since the start.
    pub events: u64,
    /// How often contact has been lost since the start.
    pub disconnects: u64,
    /// Another replica writes the record, and sends the notifications.
    pub stands_by: bool,
    /// Why history is not being recorded.
    pub write_failure: Option<String>,
    pub write_failures: u64,
    /// Why the settings file was not reloaded. The last good settings are in force.
    pub settings_error: Option<String>,
    /// In the order of the settings.
    pub receivers: Vec<ReceiverStatus>,
    pub database_bytes: u64,
    pub evaluations: u64,
    pub evaluation_total: Duration,
    pub last_evaluation: Duration,
    /// What recording views has taken, sealing included.
    pub recording_total: Duration,
    pub audit: AuditStatus,
}

impl Status {
    /// Whether the view is of the cluster as it is now.
    pub fn is_current(&self) -> bool {
        self.ready && self.connected && self.behind_since.is_none()
    }

    /// A sentence, if the cluster is connected and the view is late.
    pub fn lag(&self, now: Timestamp) -> Option<String> {
        let lag = words::duration(now.duration_since(self.behind_since.filter(|_| self.connected)?));
        Some(format!("Bayplan is {lag} behind the cluster: it is still analyzing the changes since."))
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct AuditStatus {
    pub is_on: bool,
    /// Events of any kind since the start.
    pub events: u64,
    pub unreadable: u64,
    /// What is wrong with `--audit-log`.
    pub trouble: Option<String>,
}
