//! A what-if's answer as JSON.

use serde::Serialize;
use utoipa::ToSchema;

use super::{FindingJson, strings};
use crate::engine::plan::what_if::{Displaced, WhatIf};
use crate::engine::simulation::{PodFate, PoolRoom, Room};

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Outcome)]
pub struct WhatIfJson {
    /// `blocked`, `breaks`, `uncertain` or `safe`.
    outcome: &'static str,
    /// The verdict in one sentence.
    summary: String,
    /// The smallest changes that would mend it.
    cures: Vec<String>,
    /// Which nodes are meant, and what the verdict assumes.
    notes: Vec<String>,
    /// The pods by cause, worst first.
    causes: Vec<CauseJson>,
    /// Every pod that must go, worst first.
    pods: Vec<PodJson>,
    /// Nodes that would make room for every pod.
    more_nodes: Vec<MoreNodesJson>,
    /// The pools that an autoscaler would have to grow.
    growth: Vec<GrowthJson>,
    /// The pools whose room would change.
    pools: Vec<PoolRoomJson>,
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
    deleted: Vec<DisplacedJson>,
    /// Pods that a `NoExecute` taint would evict, or that would go with their node.
    evicted: Vec<DisplacedJson>,
    /// The kinds that could not be read in full.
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
#[schema(as = PodFate)]
struct PodJson {
    pod: String,
    subject: String,
    /// `moves`, `waits`, `blocked`, `lost` or `unknown`.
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
    nodes: usize,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Growth)]
struct GrowthJson {
    pool: String,
    nodes: usize,
}

#[derive(Serialize, ToSchema)]
#[schema(as = PoolRoom)]
struct PoolRoomJson {
    name: String,
    before: RoomJson,
    /// In a roll, while its first nodes are away.
    after: RoomJson,
}

/// Of the nodes that take pods; CPU in millicores, and memory in bytes.
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Room)]
struct RoomJson {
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
#[schema(as = Displaced)]
struct DisplacedJson {
    pod: String,
    workload: String,
    node: String,
    reason: String,
}

impl From<&WhatIf> for WhatIfJson {
    fn from(answer: &WhatIf) -> Self {
        let WhatIf { forecast, aftermath, .. } = answer;
        let causes = forecast.rows().into_iter().map(|row| CauseJson {
            fate: row.cause.fate().as_str(),
            why: row.cause.to_string(),
            pod_count: row.pods,
            workloads: strings(row.workloads),
        });
        let more =
            answer.more_nodes.like.iter().map(|(like, nodes)| MoreNodesJson { like: like.to_string(), nodes: *nodes });
        let room = |PoolRoom { pool, before, after }: &PoolRoom| PoolRoomJson {
            name: pool.to_string(),
            before: before.into(),
            after: after.into(),
        };
        let moved =
            |(key, before, after): &(_, _, _)| Moved { subject: format!("{key}"), before: *before, after: *after };
        Self {
            outcome: answer.outcome.as_str(),
            summary: answer.sentence.clone(),
            cures: answer.cures.clone(),
            notes: answer.notes.clone(),
            causes: causes.collect(),
            pods: forecast.pods.iter().map(PodJson::from).collect(),
            more_nodes: more.collect(),
            growth: forecast
                .growth
                .iter()
                .map(|it| GrowthJson { pool: it.pool.to_string(), nodes: it.nodes })
                .collect(),
            pools: answer.rooms.iter().map(room).collect(),
            needs_force: strings(&answer.needs_force),
            needs_delete_emptydir_data: strings(&answer.needs_delete_emptydir_data),
            edited_nodes: strings(&answer.edited_nodes),
            opened: aftermath.opened.iter().map(FindingJson::from).collect(),
            closed: aftermath.closed.iter().map(FindingJson::from).collect(),
            stranded: strings(&aftermath.stranded),
            moved: aftermath.moved.iter().map(moved).collect(),
            topology_users: strings(&aftermath.topology_users),
            deleted: answer.deleted.iter().map(DisplacedJson::from).collect(),
            evicted: aftermath.evicted.iter().map(DisplacedJson::from).collect(),
            not_checked: strings(&answer.not_checked),
        }
    }
}

impl From<&PodFate> for PodJson {
    fn from(fate: &PodFate) -> Self {
        Self {
            pod: fate.pod.key.to_string(),
            subject: fate.subject.to_string(),
            fate: fate.fate().as_str(),
            from: fate.pod.node.as_ref().map(ToString::to_string),
            to: fate.to.as_ref().map(ToString::to_string),
            why: fate.why(),
        }
    }
}

impl From<&Room> for RoomJson {
    fn from(Room { nodes, cpu, memory }: &Room) -> Self {
        Self {
            nodes: *nodes,
            cpu_requested: cpu.0,
            cpu_allocatable: cpu.1,
            memory_requested: memory.0,
            memory_allocatable: memory.1,
        }
    }
}

impl From<&Displaced> for DisplacedJson {
    fn from(Displaced { pod, workload, node, why }: &Displaced) -> Self {
        Self { pod: pod.to_string(), workload: workload.to_string(), node: node.to_string(), reason: why.clone() }
    }
}
