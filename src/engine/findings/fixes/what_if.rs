//! The what-if that makes a fix's change.

use crate::engine::placement::Scenario;

/// Its query string, for the edits that fixes make.
pub fn what_if_query(scenario: &Scenario) -> String {
    let mut query = form_urlencoded::Serializer::new(String::new());
    query.extend_pairs(scenario.nodes.iter().map(|node| ("node", node.as_str())));
    query.extend_pairs(scenario.having.iter().map(|(key, value)| ("having", format!("{key}={value}"))));
    query.extend_pairs(scenario.labels.iter().map(|edit| ("label", edit.to_string())));
    query.extend_pairs(scenario.cordon.map(|on| ("action", if on { "cordon" } else { "uncordon" })));
    query.extend_pairs(scenario.workloads.iter().map(|workload| ("workload", workload.to_string())));
    let constraints = scenario.constraints.iter().filter_map(|constraints| serde_json::to_string(constraints).ok());
    query.extend_pairs(constraints.map(|json| ("constraints", json))).finish()
}
