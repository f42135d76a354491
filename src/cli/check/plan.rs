//! A plan's rows in words, the same for the terminal and for Markdown.

use std::collections::BTreeSet;

use crate::engine::model::{Kind, Text, quantity, words};
use crate::engine::plan::manifests::{Effect, Plan, PlannedWorkload, WorkloadState};
use crate::engine::simulation::{PoolUsage, Usage};

pub const WORKLOAD_COLUMNS: [&str; 5] = ["Workload", "Replicas", "Requests per pod", "Pods by pool", "Restarts"];
pub const POOL_COLUMNS: [&str; 4] = ["Pool", "Nodes", "CPU requested", "Memory requested"];

/// The workloads that change: those of the manifests, and then the others.
pub fn workload_rows(plan: &Plan) -> Vec<[String; 5]> {
    let own = plan.workloads.iter().filter(|it| it.changes()).map(|it| row(it, false));
    own.chain(plan.other_workloads.iter().filter(|it| it.changes()).map(|it| row(it, true))).collect()
}

fn row(workload: &PlannedWorkload, is_outside_manifests: bool) -> [String; 5] {
    let PlannedWorkload { evaluated, effect, before, after, restarts, possible_restarts, preempted } = workload;
    let mark = match effect {
        _ if is_outside_manifests => " (not in the manifests)",
        Effect::Create => " (new)",
        _ => "",
    };
    let restarts = match (restarts, possible_restarts, preempted) {
        (0, _, 1..) => format!("{preempted} preempted"),
        (0, 1.., _) => format!("0 or {possible_restarts}"),
        _ => restarts.to_string(),
    };
    let both = |cell: fn(&WorkloadState) -> String| match effect {
        Effect::Create => cell(after),
        _ => from_to(cell(before), cell(after)),
    };
    let cells = [both(|it| it.replicas.to_string()), both(requests), both(pools), restarts];
    let is_simulated =
        is_outside_manifests || Kind::of(&evaluated.subject.kind).is_some_and(|kind| kind != Kind::CronJob);
    let [replicas, _, pools, restarts] = cells.clone().map(|cell| if is_simulated { cell } else { "-".to_owned() });
    let requests = if is_simulated || evaluated.subject.is(Kind::CronJob) { &cells[1] } else { "-" }.to_owned();
    [format!("{}{mark}", evaluated.subject), replicas, requests, pools, restarts]
}

fn from_to(before: String, after: String) -> String {
    if before == after { after } else { format!("{before} → {after}") }
}

fn listed(items: impl Iterator<Item = String>) -> String {
    Some(items.collect::<Vec<_>>().join(", ")).filter(|all| !all.is_empty()).unwrap_or_else(|| "none".to_owned())
}

fn requests(state: &WorkloadState) -> String {
    listed(state.requests.iter().map(|(name, amount)| format!("{} {name}", quantity::display(name, *amount))))
}

fn pools(state: &WorkloadState) -> String {
    listed(state.pods_by_pool.iter().map(|(pool, pods)| format!("{pods} in {pool}")))
}

pub fn pool_rows(plan: &Plan) -> Vec<[String; 4]> {
    let row = |PoolUsage { pool, before, after }: &PoolUsage| {
        let both = |cell: &dyn Fn(&Usage) -> String| from_to(cell(before), cell(after));
        let percent = |share: Option<usize>| share.map_or("-".to_owned(), |share| format!("{share}%"));
        let nodes = both(&|it| it.nodes.to_string());
        [pool.to_string(), nodes, both(&|it| percent(it.percents().0)), both(&|it| percent(it.percents().1))]
    };
    plan.forecast.iter().flat_map(|forecast| &forecast.details.pools).map(row).collect()
}

/// Sentences on the workloads that have no row, and on those that are down meanwhile.
pub fn remarks(plan: &Plan) -> Vec<String> {
    let unchanged = plan.workloads.iter().filter(|it| !it.changes());
    let (may_restart, same): (Vec<_>, Vec<_>) = unchanged.partition(|it| it.possible_restarts > 0);
    let pods = words::count(may_restart.iter().map(|it| it.possible_restarts).sum(), "pod");
    let may_restart = words::some(may_restart.iter().map(|it| &it.evaluated.subject));
    let down = words::some(plan.forecast.iter().flat_map(|forecast| &forecast.details.unavailable));
    let remarks = [
        (!may_restart.is_empty()).then(|| {
            format!(
                "Up to {pods} may restart with the same placement, for a change such as an env value: {may_restart}."
            )
        }),
        (!same.is_empty()).then(|| format!("No change to the pods of {}.", words::count(same.len(), "workload"))),
        (!down.is_empty()).then(|| format!("No pod is ready for a while in {down}.")),
    ];
    remarks.into_iter().flatten().collect()
}

/// The names by which the setting `assume` knows what was not modelled.
pub fn not_modelled(plan: &Plan) -> BTreeSet<Text> {
    plan.forecast.iter().flat_map(|forecast| &forecast.not_modelled).map(|unknown| unknown.name().into()).collect()
}
