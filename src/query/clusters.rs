//! Which clusters the fleet has.

use serde::Serialize;
use utoipa::ToSchema;

use super::{Error, Freshness, List, Paging, Viewer, strings};
use crate::service::Member;

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Cluster)]
pub struct ClusterJson {
    /// Its routes are under `/clusters/{name}`.
    name: String,
    /// That of `kube-system`. Two names with one uid are one cluster.
    uid: Option<String>,
    /// If false, the counts are as last seen, or null.
    connected: bool,
    disconnect_cause: Option<String>,
    #[schema(format = DateTime)]
    last_contact: Option<String>,
    node_count: Option<usize>,
    pod_count: Option<usize>,
    /// Findings that no rule ignores.
    errors: Option<usize>,
    warnings: Option<usize>,
    not_checked: Vec<String>,
    /// For a cluster that another process watches, its address there.
    collector: Option<String>,
}

impl From<Member> for ClusterJson {
    fn from(member: Member) -> Self {
        let digest = member.digest.as_deref();
        Self {
            name: member.name.to_string(),
            uid: member.uid.map(|uid| uid.to_string()),
            connected: member.connected,
            disconnect_cause: member.trouble,
            last_contact: member.last_contact.map(|time| time.to_string()),
            node_count: digest.map(|digest| digest.nodes),
            pod_count: digest.map(|digest| digest.pods),
            errors: digest.map(|digest| digest.errors),
            warnings: digest.map(|digest| digest.warnings),
            not_checked: strings(digest.iter().flat_map(|digest| &digest.not_checked)),
            collector: member.collector,
        }
    }
}

pub fn list(viewer: &Viewer, paging: &Paging) -> Result<List<ClusterJson>, Error> {
    let mut freshness = Freshness::default();
    if let Some(trouble) = viewer.trouble() {
        freshness.stale = true;
        freshness.warn(trouble);
    }
    paging.page(freshness, viewer.members().into_iter(), |member| member.name.clone(), ClusterJson::from)
}
