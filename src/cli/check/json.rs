//! The report as JSON.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::report::{Pools, Reach, Report, Reported};
use crate::engine::model::Text;
use crate::query::{FindingJson, LocationJson};

pub fn of(reports: &[Report]) -> Value {
    let each = |items: fn(&Report) -> Vec<Value>| reports.iter().flat_map(items).collect::<Value>();
    let mut all = json!({
        "findings": each(|report| report.findings.iter().map(|it| json!(finding(report, it))).collect()),
        "ignored": each(|report| report.ignored.iter().map(|it| json!(finding(report, it))).collect()),
        "notChecked": reports.iter().flat_map(not_checked).collect::<BTreeSet<_>>(),
        "notes": each(|report| report.notes.iter().map(|note| report.placed(note).into()).collect()),
        "workloads": each(|report| report.reach.iter().map(|reach| workload(report, reach)).collect()),
    });
    if reports.iter().any(|report| report.cluster.is_some()) {
        let cluster = |it: &Report| json!({"name": it.cluster, "error": it.failure, "notChecked": not_checked(it)});
        all["clusters"] = reports.iter().map(cluster).collect();
    }
    all
}

fn not_checked(report: &Report) -> BTreeSet<&Text> {
    report.not_checked.iter().map(|unread| &unread.kind).collect()
}

fn finding(report: &Report, reported: &Reported) -> FindingJson {
    let location = reported.location.as_ref().map(|location| LocationJson {
        file: location.file.name.clone(),
        line: location.span.start.line,
        column: location.span.start.column + 1,
        template: location.template.as_deref().map(String::from),
    });
    FindingJson { location, cluster: report.cluster.clone(), since: None, ..FindingJson::from(&reported.finding) }
}

fn workload(report: &Report, reach: &Reach) -> Value {
    let mut workload = eligible("subject", json!(reach.subject), &reach.pools);
    if let Some(cluster) = &report.cluster {
        workload["cluster"] = json!(cluster);
    }
    if !reach.parts.is_empty() {
        workload["parts"] = reach.parts.iter().map(|(name, pools)| eligible("name", json!(name), pools)).collect();
    }
    workload
}

fn eligible(field: &str, name: Value, pools: &Pools) -> Value {
    let by_pool: BTreeMap<_, _> = pools.iter().map(|(pool, eligible, _)| (pool, *eligible)).collect();
    json!({field: name, "eligibleNodeCount": by_pool.values().sum::<usize>(), "eligibleByPool": by_pool})
}
