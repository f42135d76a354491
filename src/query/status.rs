//! How Bayplan itself is doing.

use std::collections::BTreeMap;

use serde::Serialize;
use utoipa::ToSchema;

use super::{Freshness, Moment, Reader, strings};
use crate::notify::ReceiverStatus;

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Status)]
pub struct StatusJson {
    version: &'static str,
    /// The API server's URL, or what stands in its place.
    server: String,
    /// The data is the demo's.
    sample: bool,
    /// A full view has been read since the start.
    ready: bool,
    connected: bool,
    disconnect_cause: Option<String>,
    #[schema(format = DateTime)]
    last_contact: Option<String>,
    /// The kinds that are being listed.
    waiting_for: Vec<String>,
    node_count: usize,
    /// Unfinished pods, bound or not.
    pod_count: usize,
    workload_count: usize,
    /// Why each kind in `notChecked` is there.
    not_checked_reasons: BTreeMap<String, String>,
    /// The earliest moment that `at` can show.
    #[schema(format = DateTime)]
    record_begins: Option<String>,
    /// The key that signs the record's checkpoints.
    public_key: Option<String>,
    /// For a record that is older than its seal, when it was sealed.
    #[schema(format = DateTime)]
    sealed_since: Option<String>,
    /// The start and end of each time for which audit events were received; the latest 1,000.
    audited: Vec<[String; 2]>,
    /// What is wrong with `--audit-log`.
    audit_failure: Option<String>,
    /// Another replica writes the record, and sends the notifications.
    stands_by: bool,
    /// Why history is not being recorded.
    write_failure: Option<String>,
    /// Why the settings file was not reloaded.
    settings_error: Option<String>,
    database_bytes: u64,
    /// Those under `notify` in the settings.
    receivers: Vec<ReceiverJson>,
    #[serde(flatten)]
    freshness: Freshness,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Receiver)]
struct ReceiverJson {
    name: String,
    /// `alertmanager`, `slack` or `webhook`.
    kind: &'static str,
    /// Why the last attempt failed; null if it did not.
    failure: Option<String>,
    #[schema(format = DateTime)]
    failing_since: Option<String>,
    /// Messages in its queue.
    waiting: u64,
    /// Messages since the start.
    delivered: u64,
    /// Failed attempts since the start.
    failures: u64,
    /// Messages since the start that were given up.
    dropped: u64,
}

impl From<ReceiverStatus> for ReceiverJson {
    fn from(
        ReceiverStatus { name, kind, failure, failing_since, waiting, delivered, failures, dropped, .. }: ReceiverStatus,
    ) -> Self {
        let failing_since = failing_since.map(|time| time.to_string());
        Self { name: name.to_string(), kind, failure, failing_since, waiting, delivered, failures, dropped }
    }
}

pub fn of(reader: &Reader, moment: Moment) -> StatusJson {
    let freshness = Freshness::from(&moment);
    let Moment { view, status, .. } = moment;
    let unread = view.cluster_wide.not_checked.iter();
    let (seal, audited) = (reader.record().seal(), reader.record().audited());
    let audited = audited.iter().skip(audited.len().saturating_sub(1000));
    StatusJson {
        version: env!("CARGO_PKG_VERSION"),
        server: status.server,
        sample: status.sample,
        ready: status.ready,
        connected: status.connected,
        disconnect_cause: status.disconnect_cause,
        last_contact: status.last_contact.map(|time| time.to_string()),
        waiting_for: strings(status.listing.iter().flat_map(|progress| &progress.waiting_for)),
        node_count: view.nodes.nodes().len(),
        pod_count: view.totals().pod_count,
        workload_count: view.workloads.len(),
        not_checked_reasons: unread.map(|unread| (unread.kind.to_string(), unread.reason.to_string())).collect(),
        record_begins: reader.record().earliest().map(|time| time.to_string()),
        public_key: seal.public_key,
        sealed_since: seal.migrated.map(|time| time.to_string()),
        audited: audited.map(|(since, until)| [since, until].map(ToString::to_string)).collect(),
        audit_failure: status.audit.trouble,
        stands_by: status.stands_by,
        write_failure: status.write_failure,
        settings_error: status.settings_error,
        database_bytes: status.database_bytes,
        receivers: status.receivers.into_iter().map(ReceiverJson::from).collect(),
        freshness,
    }
}
