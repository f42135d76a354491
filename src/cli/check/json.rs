//! The report as JSON.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::plan::not_modelled;
use super::report::{Pools, Reach, Report, Reported};
use crate::engine::model::Text;
use crate::engine::plan::manifests::{PlannedWorkload, WorkloadState};
use crate::engine::simulation::Forecast;
use crate::query::workloads::ShortageJson;
use crate::query::{FindingJson, LocationJson, PodJson, PoolUsageJson, RemedyJson};

pub fn of(reports: &[Report]) -> Value {
    let each = |items: fn(&Report) -> Vec<Value>| reports.iter().flat_map(items).collect::<Value>();
    let mut all = json!({
        "findings": each(|report| report.findings.iter().map(|it| finding(report, it)).collect()),
        "ignored": each(|report| report.ignored.iter().map(|it| finding(report, it)).collect()),
        "shortages": each(shortages),
        "notChecked": reports.iter().flat_map(not_checked).collect::<BTreeSet<_>>(),
        "notes": each(|report| report.notes.iter().map(|note| report.placed(note).into()).collect()),
        "workloads": each(|report| report.reach.iter().zip(report.plan.iter().flat_map(|plan| &plan.workloads)).map(|it| workload(report, it)).collect()),
    });
    let plans = reports.iter().filter_map(|report| Some((report, report.plan.as_ref()?)));
    if let Some((report, worst)) = plans.clone().rev().max_by_key(|(_, plan)| plan.outcome) {
        let plan = json!({
            "outcome": worst.outcome.as_str(),
            "summary": report.placed(&worst.summary),
            "objects": {"judged": report.evaluated, "passedOver": report.passed_over},
            "pods": each(|report| of_forecast(report, |it| it.pods.iter().map(|pod| json!(PodJson::from(pod))).collect())),
            "pools": each(|report| of_forecast(report, |it| it.details.pools.iter().map(|pool| json!(PoolUsageJson::from(pool))).collect())),
            "remedies": each(|report| report.plan.iter().flat_map(|plan| &plan.remedies).map(|it| placed(report, json!(RemedyJson::from(it)))).collect()),
            "otherWorkloads": each(|report| report.plan.iter().flat_map(|plan| &plan.other_workloads).map(|it| placed(report, change(it))).collect()),
            "unavailable": each(|report| of_forecast(report, |it| it.details.unavailable.iter().map(|key| json!(key)).collect())),
            "notModelled": plans.flat_map(|(_, plan)| not_modelled(plan)).collect::<BTreeSet<_>>(),
        });
        all = merged(all, plan);
    }
    if reports.iter().any(|report| report.cluster.is_some()) {
        let cluster = |it: &Report| {
            let outcome = it.plan.as_ref().map(|plan| json!({"outcome": plan.outcome.as_str()}));
            merged(json!({"name": it.cluster, "error": it.failure, "notChecked": not_checked(it)}), outcome.into())
        };
        all["clusters"] = reports.iter().map(cluster).collect();
    }
    all
}

/// Adds the fields of `more`, where both are objects.
fn merged(mut object: Value, more: Value) -> Value {
    if let (Some(fields), Value::Object(more)) = (object.as_object_mut(), more) {
        fields.extend(more);
    }
    object
}

/// Names the item's cluster, where there are several.
fn placed(report: &Report, item: Value) -> Value {
    merged(item, report.cluster.as_ref().map(|cluster| json!({"cluster": cluster})).into())
}

fn of_forecast(report: &Report, items: fn(&Forecast) -> Vec<Value>) -> Vec<Value> {
    let forecast = report.plan.iter().flat_map(|plan| &plan.forecast);
    forecast.flat_map(items).map(|item| placed(report, item)).collect()
}

fn shortages(report: &Report) -> Vec<Value> {
    let of_workloads =
        report.short.iter().flat_map(|workload| ShortageJson::all(workload).map(|it| (&workload.subject, it)));
    let rows = of_workloads.map(|(subject, shortage)| {
        let mut row = json!(shortage);
        row["subject"] = json!(subject);
        if let Some(cluster) = &report.cluster {
            row["cluster"] = json!(cluster);
        }
        row
    });
    rows.collect()
}

fn not_checked(report: &Report) -> BTreeSet<&Text> {
    report.not_checked.iter().map(|unread| &unread.kind).collect()
}

fn finding(report: &Report, reported: &Reported) -> Value {
    let location = reported.location.as_ref().map(|location| LocationJson {
        file: location.file.name.clone(),
        line: location.span.start.line,
        column: location.span.start.column + 1,
        template: location.template.as_deref().map(String::from),
    });
    let finding = json!(FindingJson {
        location,
        cluster: report.cluster.clone(),
        since: None,
        ..FindingJson::from(&reported.finding)
    });
    let release = reported.release.as_ref().filter(|_| reported.location.is_some());
    merged(finding, release.map(|release| json!({"release": release})).into())
}

fn change(workload: &PlannedWorkload) -> Value {
    let state =
        |it: &WorkloadState| json!({"replicas": it.replicas, "requests": it.requests, "podsByPool": it.pods_by_pool});
    json!({
        "subject": workload.evaluated.subject,
        "change": workload.effect.as_str(),
        "before": state(&workload.before),
        "after": state(&workload.after),
        "restarts": workload.restarts,
        "possibleRestarts": workload.possible_restarts,
        "preempted": workload.preempted,
    })
}

fn workload(report: &Report, (reach, planned): (&Reach, &PlannedWorkload)) -> Value {
    let mut workload = placed(report, merged(eligible("subject", json!(reach.subject), &reach.pools), change(planned)));
    if !reach.parts.is_empty() {
        workload["parts"] = reach.parts.iter().map(|(name, pools)| eligible("name", json!(name), pools)).collect();
    }
    workload
}

fn eligible(field: &str, name: Value, pools: &Pools) -> Value {
    let by_pool: BTreeMap<_, _> = pools.iter().map(|(pool, eligible, _)| (pool, *eligible)).collect();
    json!({field: name, "eligibleNodeCount": by_pool.values().sum::<usize>(), "eligibleByPool": by_pool})
}
