//! The capacity table as JSON.

use serde::Serialize;
use utoipa::ToSchema;

use super::background_table::{self, TableAge};
use super::{Error, List, Moment, Paging, Reader, strings};
use crate::engine::model::Text;
use crate::engine::plan::capacity::{PoolCapacity, Reason};

#[derive(Serialize, ToSchema)]
pub struct Capacities {
    #[serde(flatten)]
    list: List<PoolCapacityJson>,
    #[serde(flatten)]
    age: TableAge,
}

pub async fn list(reader: &Reader, moment: Moment, paging: &Paging) -> Result<Capacities, Error> {
    let (moment, table) = background_table::latest(reader, moment, Reader::capacity).await?;
    let wanted = table.result.pools.iter().filter(|pool| pool.subjects().any(|subject| paging.takes(&subject)));
    let list = paging.page(&moment, wanted, |pool: &&PoolCapacity| pool.name.clone(), PoolCapacityJson::from)?;
    Ok(Capacities {
        list,
        age: TableAge { as_of: table.result.time.to_string(), behind: table.is_behind(&moment.view) },
    })
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = PoolCapacity)]
pub struct PoolCapacityJson {
    name: String,
    summary: String,
    /// How many of its nodes can be lost at once, with a node left for every pod.
    tolerates: usize,
    /// Nodes that can all be drained together, along with those of every other pool.
    removable: Vec<String>,
    /// Each other node, with every reason.
    kept: Vec<KeptJson>,
    /// The same reasons, each with the nodes that it keeps, the most first.
    causes: Vec<CauseJson>,
    unusable: UnusableJson,
    /// `cluster-autoscaler` or `Karpenter`, if one owns the pool.
    autoscaler: Option<&'static str>,
    /// The autoscaler's defaults that the reasons rest on.
    assumes: Option<&'static str>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = KeptNode)]
struct KeptJson {
    node: String,
    reasons: Vec<ReasonJson>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = KeptReason)]
struct ReasonJson {
    why: String,
    /// When the pod that keeps the node came there.
    #[schema(format = DateTime)]
    since: Option<String>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = KeptCause)]
struct CauseJson {
    why: String,
    nodes: Vec<String>,
}

/// What is free on the nodes where no eligible workload's pod fits.
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Unusable)]
struct UnusableJson {
    cpu_millicores: i64,
    memory_bytes: i64,
}

impl From<&PoolCapacity> for PoolCapacityJson {
    fn from(pool: &PoolCapacity) -> Self {
        let reason = |it: &Reason| ReasonJson { why: it.why.clone(), since: it.since.map(|time| time.to_string()) };
        let kept = |(node, reasons): &(Text, Vec<Reason>)| KeptJson {
            node: node.to_string(),
            reasons: reasons.iter().map(reason).collect(),
        };
        let cause = |(why, nodes): (&str, Vec<&Text>)| CauseJson { why: why.to_owned(), nodes: strings(nodes) };
        Self {
            name: pool.name.to_string(),
            summary: pool.summary(),
            tolerates: pool.tolerates,
            removable: strings(&pool.removable),
            kept: pool.kept.iter().map(kept).collect(),
            causes: pool.causes().into_iter().map(cause).collect(),
            unusable: UnusableJson { cpu_millicores: pool.unusable[0], memory_bytes: pool.unusable[1] },
            autoscaler: pool.autoscaler.map(|it| it.as_str()),
            assumes: pool.autoscaler.map(|it| it.assumed_defaults()),
        }
    }
}
