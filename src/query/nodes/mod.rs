//! Which pools and nodes there are.

mod baseline;
mod health;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

pub use self::baseline::{Difference, PoolBaseline};
pub use self::health::{Health, requested};
use super::{Error, LabelFilter, List, Moment, Paging, Search, strings};
use crate::engine::analysis::View;
use crate::engine::model::{Key, Kind, Labels, Node, Text, named_enum};
use crate::engine::placement::{NodeSet, Pool};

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

pub fn pools(moment: &Moment, paging: &Paging) -> Result<List<PoolJson>, Error> {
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
        pod_count: moment.pods_by_pool().get(&pool.name).copied().unwrap_or(0),
    };
    paging.page(moment, view.nodes.pools().values().filter(is_wanted), |pool| pool.name.clone(), json)
}

named_enum! {
    pub enum NodeState {
        Troubled = "troubled",
        UnlikeItsPool = "unlike-its-pool",
        Tainted = "tainted",
    }
}

impl NodeState {
    fn nodes(self, view: &View) -> NodeSet {
        let nodes = &view.nodes;
        match self {
            Self::Troubled => {
                let health = Health::of(view);
                nodes.set(nodes.iter().map(|(slot, _)| slot).filter(|slot| health.trouble(*slot).is_some()))
            }
            Self::UnlikeItsPool => nodes.set(nodes.pools().values().flat_map(|pool| {
                let baseline = PoolBaseline::of(nodes, &pool.nodes);
                let unlike = nodes.slotted(&pool.nodes).filter(move |(_, node)| !baseline.differences(node).is_empty());
                unlike.map(|(slot, _)| slot)
            })),
            Self::Tainted => nodes.filter(|node| !node.taints.is_empty()),
        }
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct NodeFilter {
    /// Only the nodes of this pool.
    pool: Option<String>,
    /// Only nodes that match this label selector, as kubectl takes it.
    #[param(value_type = Option<String>)]
    label: Option<LabelFilter>,
    /// `troubled` (NotReady, cordoned, taking no pods, or with pods that should not be there), `unlike-its-pool` or
    /// `tainted`.
    #[param(value_type = Option<String>)]
    state: Option<NodeState>,
    /// Words to find in the name.
    q: Option<String>,
}

impl NodeFilter {
    pub fn select(&self, view: &View) -> NodeSet {
        let is_named = Search::new(self.q.as_deref()).object_matcher();
        let named = view.nodes.filter(|node| is_named(&Key::node(&node.name)));
        let selected = self.label.iter().fold(named, |named, label| named.and(&label.nodes(&view.nodes)));
        let selected = self.state.iter().fold(selected, |selected, state| selected.and(&state.nodes(view)));
        self.pool.iter().fold(selected, |selected, pool| selected.and(&pool_nodes(view, pool)))
    }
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
    /// What pods do not request of that. Only for a team, which cannot add up other namespaces' pods.
    #[serde(skip_serializing_if = "Option::is_none")]
    free: Option<BTreeMap<String, i64>>,
    /// Bound, unfinished pods.
    pod_count: usize,
}

pub fn list(moment: &Moment, filter: &NodeFilter, paging: &Paging) -> Result<List<NodeJson>, Error> {
    let (view, index) = (&moment.view, &moment.view.nodes);
    let wanted = paging.subject.as_ref().map_or_else(|| index.all(), |subject| nodes_of(view, subject));
    let wanted = wanted.and(&filter.select(view));
    let pods = moment.pods_by_node();
    let free = |node: &Node| {
        let left =
            |(name, amount): (&Text, &i64)| Some((name.to_string(), amount - moment.requested(&node.name, name)?));
        node.allocatable.iter().map(left).collect()
    };
    paging.page(
        moment,
        index.members(&wanted),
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
            free: moment.namespaces().and_then(|_| free(node)),
            pod_count: pods.get(&node.name).copied().unwrap_or(0),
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
