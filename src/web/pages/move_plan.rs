//! "Plan the move" on a policy's page: what is left to edit, and whether the policy's nodes can take it.

use std::collections::BTreeMap;

use askama::Template;

use super::Page;
use super::parts::{Badge, Bar, Few, Gauge, Pager, SubjectLink, clip};
use crate::engine::analysis::PolicyReport;
use crate::engine::findings::Verdict;
use crate::engine::model::Key;
use crate::engine::plan::policy_moves::PolicyMove;

#[derive(Template)]
#[template(path = "parts/move_plan.html")]
pub struct MovePlan {
    what_if: String,
    prediction: Option<(Badge, Vec<String>)>,
    releases: Vec<Release>,
    pager: Pager,
}

impl askama::filters::HtmlSafe for MovePlan {}

/// What is edited in one place, such as a Helm release.
struct Release {
    name: String,
    progress: Gauge,
    left: Few<SubjectLink>,
}

impl MovePlan {
    /// `None` when nothing is left to move.
    pub fn of(page: &Page, report: &PolicyReport, prediction: Option<&PolicyMove>) -> Option<Self> {
        if !report.has_workloads_to_move() || page.view.cluster.is_none() {
            return None;
        }
        let mut releases: BTreeMap<String, (usize, Vec<&Key>)> = BTreeMap::new();
        for (workload, verdict) in report.workloads.iter().filter(|(_, verdict)| *verdict != Verdict::Intruder) {
            let manager = workload.facts.managed_by.as_ref();
            let (total, left) =
                releases.entry(manager.map_or("Edited directly".into(), ToString::to_string)).or_default();
            *total += 1;
            left.extend((*verdict != Verdict::Compliant).then_some(&workload.subject));
        }
        let mut releases = Vec::from_iter(releases);
        releases.sort_by_key(|(_, (_, left))| left.is_empty());
        let (releases, pager) = page.paged("releases-page", releases, 8);
        let release = |(name, (total, left)): (String, (usize, Vec<&Key>))| {
            let moved = total - left.len();
            Release {
                name: clip(&name, 300),
                progress: Gauge { bar: Bar::of(moved, total, "ok"), text: format!("{moved} of {total}") },
                left: Few::of(left, 4).map(|subject| page.subject(subject)),
            }
        };
        Some(Self {
            what_if: page.url("/what-if", [("policy", &*report.policy.name)]) + "#answer",
            prediction: prediction.map(|it| (it.outcome.into(), it.sentences.iter().map(|it| clip(it, 800)).collect())),
            releases: releases.into_iter().map(release).collect(),
            pager,
        })
    }
}
