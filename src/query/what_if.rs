//! A what-if's answer as JSON.

use serde::Serialize;
use utoipa::ToSchema;

use super::{FindingJson, strings};
use crate::engine::model::label;
use crate::engine::plan::remedies::Remedy;
use crate::engine::plan::what_if::{DeletedPod, WhatIf};
use crate::engine::simulation::{MoreNodes, NodesLike, PodResult, PoolUsage, Unknown, Usage};

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Outcome)]
pub struct WhatIfJson {
    /// `blocked`, `breaks`, `uncertain` or `safe`.
    outcome: &'static str,
    /// The verdict in one sentence.
    summary: String,
    /// Changes that have been simulated and give a better outcome, the best first.
    remedies: Vec<RemedyJson>,
    /// The workloads that have no ready pod at some moment.
    unavailable: Vec<String>,
    /// What the simulator met and does not model, as the setting `assume` names it.
    not_modelled: Vec<String>,
    /// What the answer takes as harmless, because the setting `assume` lists it.
    assumed: Vec<String>,
    /// Which nodes are meant, and what the verdict assumes.
    notes: Vec<String>,
    /// The pods by cause, worst first.
    causes: Vec<CauseJson>,
    /// Every pod that must move or is created, worst first.
    pods: Vec<PodJson>,
    /// Nodes with which every pod would fit.
    more_nodes: Vec<MoreNodesJson>,
    /// What surviving the loss of one node would add to those; null unless the question is one of size.
    more_nodes_to_lose_one: Option<Vec<MoreNodesJson>>,
    /// The pools that an autoscaler would have to grow.
    growth: Vec<GrowthJson>,
    /// The pools whose requested or allocatable resources would change.
    pools: Vec<PoolUsageJson>,
    /// Pods that `kubectl drain` refuses without `--force`.
    needs_force: Vec<String>,
    /// Pods that `kubectl drain` refuses without `--delete-emptydir-data`.
    needs_delete_emptydir_data: Vec<String>,
    edited_nodes: Vec<String>,
    opened: Vec<FindingJson>,
    closed: Vec<FindingJson>,
    /// Workloads that, or one of whose pods, would lose their last eligible node.
    stranded: Vec<String>,
    /// Workloads whose number of eligible nodes would change.
    moved: Vec<Moved>,
    /// Workloads that use an edited label as a `topologyKey`.
    topology_users: Vec<String>,
    /// DaemonSet pods that their controller would delete.
    deleted: Vec<DeletedPodJson>,
    /// The kinds that bear on the answer, and could not be read in full.
    not_checked: Vec<String>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = PodCause)]
struct CauseJson {
    fate: &'static str,
    why: String,
    pod_count: usize,
    workloads: Vec<String>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = PodResult)]
pub struct PodJson {
    pod: String,
    subject: String,
    /// `moves` (runs again), `waits` (Pending), `blocked` (not evicted), `lost` (not recreated) or `unknown`.
    fate: &'static str,
    from: Option<String>,
    /// An example node.
    to: Option<String>,
    why: String,
}

#[derive(Serialize, ToSchema)]
#[schema(as = MoreNodes)]
struct MoreNodesJson {
    /// The node that they are to be like.
    like: String,
    pool: String,
    zone: Option<String>,
    nodes: usize,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Growth)]
struct GrowthJson {
    pool: String,
    nodes: usize,
}

#[derive(Serialize, ToSchema)]
#[schema(as = PoolUsage)]
pub struct PoolUsageJson {
    name: String,
    before: UsageJson,
    /// In a roll, while its first nodes are away.
    after: UsageJson,
}

/// Of the nodes that take pods; CPU in millicores, and memory in bytes.
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Usage)]
struct UsageJson {
    nodes: usize,
    cpu_requested: i64,
    cpu_allocatable: i64,
    memory_requested: i64,
    memory_allocatable: i64,
}

#[derive(Serialize, ToSchema)]
struct Moved {
    subject: String,
    before: usize,
    after: usize,
}

#[derive(Serialize, ToSchema)]
#[schema(as = DeletedPod)]
struct DeletedPodJson {
    pod: String,
    workload: String,
    node: String,
    reason: String,
}

impl From<&WhatIf> for WhatIfJson {
    fn from(answer: &WhatIf) -> Self {
        let WhatIf { forecast, impact, .. } = answer;
        let causes = forecast.by_cause().into_iter().map(|row| CauseJson {
            fate: row.cause.pod_outcome().as_str(),
            why: row.cause.to_string(),
            pod_count: row.pods,
            workloads: strings(row.workloads),
        });
        let like = |NodesLike { node, pool, count }: &NodesLike| MoreNodesJson {
            like: node.name.to_string(),
            pool: pool.to_string(),
            zone: node.labels.get(label::ZONE).map(ToString::to_string),
            nodes: *count,
        };
        let more = |more: &MoreNodes| more.like.iter().map(like).collect::<Vec<_>>();
        let moved =
            |(key, before, after): &(_, _, _)| Moved { subject: format!("{key}"), before: *before, after: *after };
        Self {
            outcome: answer.outcome.as_str(),
            summary: answer.summary.clone(),
            remedies: answer.remedies.iter().map(RemedyJson::from).collect(),
            unavailable: strings(&forecast.details.unavailable),
            not_modelled: forecast.not_modelled.iter().map(Unknown::name).collect(),
            assumed: forecast.assumed.keys().map(Unknown::name).collect(),
            notes: answer.notes.clone(),
            causes: causes.collect(),
            pods: forecast.pods.iter().map(PodJson::from).collect(),
            more_nodes: more(&answer.sizing.more_nodes),
            more_nodes_to_lose_one: answer.sizing.to_lose_one.as_ref().map(more),
            growth: forecast
                .growth
                .iter()
                .map(|it| GrowthJson { pool: it.pool.to_string(), nodes: it.nodes })
                .collect(),
            pools: forecast.details.pools.iter().map(PoolUsageJson::from).collect(),
            needs_force: strings(&answer.needs_force),
            needs_delete_emptydir_data: strings(&answer.needs_delete_emptydir_data),
            edited_nodes: strings(&answer.edited_nodes),
            opened: impact.opened.iter().map(FindingJson::from).collect(),
            closed: impact.closed.iter().map(FindingJson::from).collect(),
            stranded: strings(&impact.stranded),
            moved: impact.moved.iter().map(moved).collect(),
            topology_users: strings(&impact.topology_users),
            deleted: answer.deleted.iter().map(DeletedPodJson::from).collect(),
            not_checked: strings(&answer.not_checked),
        }
    }
}

#[derive(Serialize, ToSchema)]
#[schema(as = Remedy)]
pub struct RemedyJson {
    summary: String,
    /// A shell line; null where kubectl cannot make the change.
    command: Option<String>,
    /// The outcome once it is made.
    outcome: &'static str,
}

impl From<&Remedy> for RemedyJson {
    fn from(Remedy { summary, command, outcome }: &Remedy) -> Self {
        Self { summary: summary.clone(), command: command.clone(), outcome: outcome.as_str() }
    }
}

impl From<&PodResult> for PodJson {
    fn from(result: &PodResult) -> Self {
        Self {
            pod: result.pod.key.to_string(),
            subject: result.subject.to_string(),
            fate: result.outcome().as_str(),
            from: result.pod.node.as_ref().map(ToString::to_string),
            to: result.to.as_ref().map(ToString::to_string),
            why: result.why(),
        }
    }
}

impl From<&PoolUsage> for PoolUsageJson {
    fn from(PoolUsage { pool, before, after }: &PoolUsage) -> Self {
        Self { name: pool.to_string(), before: before.into(), after: after.into() }
    }
}

impl From<&Usage> for UsageJson {
    fn from(Usage { nodes, cpu, memory }: &Usage) -> Self {
        Self {
            nodes: *nodes,
            cpu_requested: cpu.0,
            cpu_allocatable: cpu.1,
            memory_requested: memory.0,
            memory_allocatable: memory.1,
        }
    }
}

impl From<&DeletedPod> for DeletedPodJson {
    fn from(DeletedPod { pod, workload, node, why }: &DeletedPod) -> Self {
        Self { pod: pod.to_string(), workload: workload.to_string(), node: node.to_string(), reason: why.clone() }
    }
}
