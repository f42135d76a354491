//! `/workloads`, and the row by which other pages list a workload.

use askama::Template;
use std::collections::BTreeSet;

use super::parts::{Badge, Column, Field, Filters, Link, Pager, SubjectLink, by_name, clip, natural_subject};
use super::{Answer, Page};
use crate::engine::analysis::Workload;
use crate::engine::findings::PodState;
use crate::engine::model::{Activity, Kind, Pod, Severity, Startup, Text};
use crate::engine::placement::NodeSet;
use crate::query::workloads::{WorkloadFilter, WorkloadState};
pub use crate::query::workloads::{only_steers, runs_nowhere, worst};

const USUAL_ORDER: &str = "-status";

#[derive(Template)]
#[template(path = "workloads.html")]
struct Workloads<'a> {
    page: &'a Page,
    filters: Filters,
    total: usize,
    columns: Vec<Column>,
    rows: Vec<WorkloadRow>,
    pager: Pager,
}

pub struct WorkloadRow {
    pub subject: SubjectLink,
    pub status: Badge,
    pub pods: usize,
    pub pools: Vec<Link>,
    pub more_pools: usize,
    /// What to say when `pools` is empty.
    pub no_pools: &'static str,
    pub eligible: usize,
    pub managed_by: String,
}

impl WorkloadRow {
    pub fn new(page: &Page, workload: &Workload) -> Self {
        let pool =
            |(name, count): &(Text, u32)| Link { text: format!("{name} ×{count}"), ..page.item("/pools", name) };
        Self {
            subject: page.subject(&workload.subject),
            status: status(workload),
            pods: workload.bound_pods(),
            pools: by_name(&workload.pods_by_pool, |(name, _)| name).into_iter().take(3).map(pool).collect(),
            more_pools: workload.pods_by_pool.len().saturating_sub(3),
            no_pools: match () {
                _ if only_steers(workload) => "through others",
                _ if crate::query::workloads::is_between_runs(workload) => "between runs",
                _ => "nowhere",
            },
            eligible: workload.eligible.len(),
            managed_by: workload.facts.managed_by.as_ref().map(|tool| clip(&tool.to_string(), 200)).unwrap_or_default(),
        }
    }
}

pub fn status(workload: &Workload) -> Badge {
    match (worst(workload), workload.account.mentioned().next(), workload.facts.activity) {
        (Some(severity), ..) if severity > Severity::Info => severity.into(),
        (_, Some(shortage), _) => state_badge(shortage.state),
        (Some(severity), ..) => severity.into(),
        _ if workload.bound_pods() > 0 => Badge::new("ok", "placed"),
        _ if only_steers(workload) => {
            workload.operand.as_ref().map_or_else(|| Badge::new("idle", "template"), |operand| operand.phase.into())
        }
        (.., Activity::Finished) => Badge::new("idle", "finished"),
        (.., Activity::Idle) if workload.subject.is_any(&[Kind::Job, Kind::CronJob]) => Badge::new("idle", "Suspended"),
        (.., Activity::Idle) => Badge::new("idle", "scaled to 0"),
        (.., Activity::Active) => Badge::new("idle", "no pods"),
    }
}

fn state_badge(state: PodState) -> Badge {
    match state {
        PodState::Failing => Badge::new("info", "failing"),
        PodState::Rejected => Badge::new("busy", "rejected"),
        PodState::CannotStart => Badge::new("warning", "cannot start"),
        PodState::NodeNotReady => Badge::new("warning", "node NotReady"),
        PodState::NotKnown => Badge::new("warning", "unknown"),
        state => Badge::new("busy", state.label()),
    }
}

pub fn pod_status(pod: &Pod) -> Badge {
    let tone = match () {
        _ if pod.terminating => "idle",
        _ if pod.trouble.is_some() => "info",
        _ if pod.running => "ok",
        _ => "busy",
    };
    Badge::new(tone, kubectl_status(pod))
}

/// As the STATUS column of `kubectl get pods` has it.
pub fn kubectl_status(pod: &Pod) -> &str {
    match &pod.trouble {
        _ if pod.terminating => "Terminating",
        Some(trouble) => &trouble.reason,
        None if pod.running => "Running",
        None if pod.node.is_none() && !pod.is_waiting() => "SchedulingGated",
        None if pod.startup == Startup::NotAccepted => "Pending",
        None => "ContainerCreating",
    }
}

/// How many of its pods are on these nodes.
pub fn pods_within(page: &Page, workload: &Workload, nodes: &NodeSet) -> usize {
    let is_within = |node: &Text| page.view.nodes.slot(node).is_some_and(|slot| nodes.contains(slot));
    workload.pods_by_node.iter().filter(|(node, _)| is_within(node)).map(|(_, count)| *count as usize).sum()
}

pub fn manager_choice(page: &Page) -> Field {
    let managers = page.view.workloads.values().filter_map(|workload| workload.facts.managed_by.as_ref());
    let names = Vec::from_iter(BTreeSet::from_iter(managers).into_iter().map(ToString::to_string));
    page.choice("managedBy", "Managed by", names.iter().map(String::as_str))
}

pub async fn list(page: Page) -> Answer {
    page.render(|page| {
        let mut wanted = page.params.typed::<WorkloadFilter>()?.select(&page.view);
        wanted.sort_by_cached_key(|workload| natural_subject(&workload.subject));
        page.sort(&mut wanted, USUAL_ORDER, |column, workload| match column {
            "status" => match worst(workload) {
                Some(severity) if severity > Severity::Info => 2 + severity as usize,
                _ if workload.account.mentioned().next().is_some() => 2,
                info => info.is_some().into(),
            },
            "pods" => workload.bound_pods(),
            "eligible" => workload.eligible.len(),
            _ => 0,
        });
        let total = wanted.len();
        let (shown, pager) = page.paged("page", wanted, 50);
        let filters = filters(page);
        let columns = [
            ("Status", "-status", "tight"),
            ("Workload", "name", "name"),
            ("Pods", "-pods", "number"),
            ("Runs on", "", ""),
            ("Eligible nodes", "eligible", "number"),
            ("Managed by", "", ""),
        ];
        let rows = shown.into_iter().map(|workload| WorkloadRow::new(page, workload)).collect();
        Ok(Workloads { page, filters, total, columns: page.columns(USUAL_ORDER, &columns), rows, pager }.render()?)
    })
    .await
}

pub fn filters(page: &Page) -> Filters {
    let filters = page.filters(vec![
        page.text_field("q", "Search", "Name"),
        page.choice("namespace", "Namespace", page.view.workloads.keys().map(|key| key.namespace.as_str())),
        page.choice("kind", "Kind", page.view.workloads.keys().map(|key| key.kind.as_str())),
        page.pool_choice(),
        manager_choice(page),
        page.choice("state", "State", WorkloadState::ALL.iter().map(|state| state.as_str())),
    ]);
    filters.showing(page, "label", |label| format!("Only on nodes with {label}"))
}
