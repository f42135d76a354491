//! The workloads that have fewer Running pods than they want, each with its account.

use crate::engine::analysis::Workload;
use crate::engine::findings::{Finding, PodState, Shortage};
use crate::engine::model::{Severity, words};
use crate::web::pages::Page;
use crate::web::pages::parts::{Few, SubjectLink, clip, natural_subject};

const MAX_ROWS: usize = 6;

pub struct Shortfall {
    pub short_rows: Few<Row>,
    pub failing_rows: Few<Row>,
}

pub struct Row {
    pub subject: SubjectLink,
    pub pods: String,
    pub why: String,
}

impl Shortfall {
    pub fn of(page: &Page) -> Self {
        let rows = |is_failing: bool| {
            let shortages = |workload| of_kind(workload, is_failing);
            let all = page.view.workloads.values().map(|workload| &**workload);
            let mut short: Vec<&Workload> = all.filter(|workload| shortages(workload).next().is_some()).collect();
            // What the list of causes does not tell comes first.
            short.sort_by_cached_key(|workload| {
                let is_listed = |it| {
                    finding(page, workload, it).is_some_and(|it| it.severity > Severity::Info && it.ignored.is_none())
                };
                (shortages(workload).all(is_listed), natural_subject(&workload.subject))
            });
            Few::of(short, MAX_ROWS).map(|workload| Row::new(page, workload, shortages(workload).collect()))
        };
        Self { short_rows: rows(false), failing_rows: rows(true) }
    }
}

fn of_kind(workload: &Workload, is_failing: bool) -> impl Iterator<Item = &Shortage> {
    workload.account.mentioned().filter(move |it| (it.state == PodState::Failing) == is_failing)
}

fn finding<'a>(page: &Page, workload: &'a Workload, shortage: &Shortage) -> Option<&'a Finding> {
    match page.view.cluster {
        Some(_) => workload.findings.get(shortage.finding?),
        // The record does not keep which finding was about which pod.
        None => workload.findings.iter().find(|finding| finding.code.keeps_pods_off()),
    }
}

impl Row {
    fn new(page: &Page, workload: &Workload, shortages: Vec<&Shortage>) -> Self {
        let grace = words::duration(page.view.settings.grace_period);
        let mut reasons: Vec<String> = Vec::new();
        for shortage in &shortages {
            let why = match finding(page, workload, shortage) {
                Some(finding) if finding.ignored.is_some() => format!("Ignored by the settings: {}", finding.summary),
                Some(finding) => finding.summary.clone(),
                None if shortage.is_within_grace => {
                    format!("Still within the grace period of {grace}. {}", shortage.detail)
                }
                None => shortage.detail.clone(),
            };
            reasons.extend(Some(clip(&why, 400)).filter(|why| !reasons.contains(why)));
        }
        let count = |same: &[&Shortage]| match (same.iter().map(|it| it.pods as usize).sum(), same[0].state) {
            (pods, PodState::Failing) => words::count(pods, "pod"),
            (pods, state) => format!("{pods} {}", state.label()),
        };
        let pods = words::all(shortages.chunk_by(|a, b| a.state == b.state).map(count));
        Self { subject: page.subject(&workload.subject), pods, why: reasons.join(" ") }
    }
}
