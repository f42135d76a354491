//! `/pools` and `/nodes`.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::list::{Asked, At, List, Listed, Paging};
use crate::engine::analysis::View;
use crate::engine::model::{Key, Kind, Labels, Text};
use crate::engine::placement::{NodeSet, Pool};
use crate::query::strings;
use crate::web::{Moment, has_label};

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Pool)]
pub struct PoolJson {
    name: String,
    /// The label key that names it, or `annotation`, `role` or `autoscaler`.
    named_by: String,
    autoscaled: bool,
    node_count: usize,
    /// Bound, unfinished pods.
    pod_count: usize,
}

/// Node pools, by name
///
/// `subject` takes `Pool/NAME`, a node, or a workload, which gives the pools that it runs on.
#[utoipa::path(get, path = "/pools", params(Paging, At), responses((status = OK, body = List<PoolJson>)))]
pub async fn pools(Asked(paging): Asked<Paging>, moment: Moment) -> Listed<PoolJson> {
    let view = &moment.view;
    let wanted = paging.subject.as_ref().map(|subject| (pool_name(subject), nodes_of(view, subject)));
    let is_wanted = |pool: &&Pool| {
        wanted.as_ref().is_none_or(|(name, nodes)| name.as_deref() == Some(&pool.name) || pool.nodes.intersects(nodes))
    };
    let json = |pool: &Pool| PoolJson {
        name: pool.name.to_string(),
        named_by: pool.named_by.to_string(),
        autoscaled: pool.autoscaled,
        node_count: pool.nodes.len(),
        pod_count: view.totals().pods_by_pool.get(&pool.name).copied().unwrap_or(0),
    };
    paging.page(&moment, view.nodes.pools().values().filter(is_wanted), |pool| pool.name.clone(), json)
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct NodeFilter {
    /// Only the nodes of this pool.
    pool: Option<String>,
    /// Only nodes that pass this test of a label: `key`, `!key`, `key=value` or `key!=value`.
    label: Option<String>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Node)]
pub struct NodeJson {
    subject: String,
    name: String,
    pool: String,
    #[schema(value_type = BTreeMap<String, String>)]
    labels: Labels,
    /// Each as `key=value:Effect`.
    taints: Vec<String>,
    cordoned: bool,
    ready: bool,
    /// `cpu` in millicores, and the rest in bytes or pieces.
    allocatable: BTreeMap<String, i64>,
    /// Bound, unfinished pods.
    pod_count: usize,
}

/// Nodes, by name
///
/// `subject` takes a node, `Pool/NAME`, or a workload, which gives the nodes that it runs on.
#[utoipa::path(get, path = "/nodes", params(Paging, At, NodeFilter), responses((status = OK, body = List<NodeJson>)))]
pub async fn nodes(Asked(paging): Asked<Paging>, Asked(filter): Asked<NodeFilter>, moment: Moment) -> Listed<NodeJson> {
    let (view, index) = (&moment.view, &moment.view.nodes);
    let mut wanted = paging.subject.as_ref().map_or_else(|| index.all(), |subject| nodes_of(view, subject));
    if let Some(pool) = &filter.pool {
        wanted = wanted.and(&pool_nodes(view, pool));
    }
    // The present knows each node's pods; the past has only each workload's nodes.
    let mut past_pods: FxHashMap<&Text, usize> = FxHashMap::default();
    if view.cluster.is_none() {
        for (node, count) in view.workloads.values().flat_map(|workload| &*workload.pods_by_node) {
            *past_pods.entry(node).or_default() += *count as usize;
        }
    }
    let pod_count = |node: &Text| match &view.cluster {
        Some(cluster) => cluster.pods_on(node).len(),
        None => past_pods.get(node).copied().unwrap_or(0),
    };
    let all =
        index.members(&wanted).filter(|node| filter.label.as_ref().is_none_or(|label| has_label(&node.labels, label)));
    paging.page(
        &moment,
        all,
        |node| node.name.clone(),
        |node| NodeJson {
            subject: Key::node(&node.name).to_string(),
            name: node.name.to_string(),
            pool: index.pool_of(&node.name).map(Text::to_string).unwrap_or_default(),
            labels: node.labels.clone(),
            taints: strings(&node.taints),
            cordoned: node.cordoned,
            ready: node.ready,
            allocatable: node.allocatable.iter().map(|(name, amount)| (name.to_string(), *amount)).collect(),
            pod_count: pod_count(&node.name),
        },
    )
}

/// No nodes for a pool that is not there.
pub fn pool_nodes(view: &View, name: &str) -> NodeSet {
    view.nodes.pools().get(name).map_or_else(|| view.nodes.none(), |pool| pool.nodes.clone())
}

fn pool_name(subject: &Key) -> Option<String> {
    subject.to_string().strip_prefix("Pool/").map(str::to_owned)
}

fn nodes_of(view: &View, subject: &Key) -> NodeSet {
    match (pool_name(subject), view.workloads.get(subject)) {
        (Some(pool), _) => pool_nodes(view, &pool),
        (_, Some(workload)) => view.nodes.named(workload.pods_by_node.iter().map(|(node, _)| node)),
        _ => view.nodes.named((subject.is(Kind::Node)).then_some(&subject.name)),
    }
}
