//! The what-if that makes a fix's change.

use crate::engine::placement::Proposal;

/// Its query string, for the edits that fixes make.
pub fn what_if_query(proposal: &Proposal) -> String {
    let mut query = form_urlencoded::Serializer::new(String::new());
    query.extend_pairs(proposal.nodes.iter().map(|node| ("node", node.as_str())));
    query.extend_pairs(proposal.having.iter().map(|(key, value)| ("having", format!("{key}={value}"))));
    query.extend_pairs(proposal.labels.iter().map(|edit| ("label", edit.to_string())));
    query.extend_pairs(proposal.cordon.map(|on| ("action", if on { "cordon" } else { "uncordon" })));
    query.extend_pairs(proposal.workloads.iter().map(|workload| ("workload", workload.to_string())));
    let constraints = proposal.constraints.iter().filter_map(|constraints| serde_json::to_string(constraints).ok());
    query.extend_pairs(constraints.map(|json| ("constraints", json))).finish()
}
