//! "Plan the move" on a policy's page: what is left to edit, and whether the policy's nodes can take it.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;

use askama::Template;

use super::Page;
use super::parts::{Badge, Bar, Few, Gauge, Pager, SubjectLink, clip};
use crate::engine::analysis::PolicyReport;
use crate::engine::findings::Verdict;
use crate::engine::model::Key;
use crate::engine::placement::Proposal;

/// On a larger cluster the move is simulated only when its link is followed, and not at each refresh.
const MAX_NODES: usize = 200;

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
    pub fn of(page: &Page, report: &PolicyReport) -> Option<Self> {
        let mut releases: BTreeMap<String, (usize, Vec<&Key>)> = BTreeMap::new();
        for (workload, verdict) in report.workloads.iter().filter(|(_, verdict)| *verdict != Verdict::Intruder) {
            let manager = workload.facts.managed_by.as_ref();
            let (total, left) =
                releases.entry(manager.map_or("Edited directly".into(), ToString::to_string)).or_default();
            *total += 1;
            left.extend((*verdict != Verdict::Compliant).then_some(&workload.subject));
        }
        let is_done = releases.values().all(|(_, left)| left.is_empty());
        if is_done || report.policy.every_node || page.view.cluster.is_none() {
            return None;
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
            prediction: (page.view.nodes.nodes().len() <= MAX_NODES).then(|| predict(page, report)).flatten(),
            releases: releases.into_iter().map(release).collect(),
            pager,
        })
    }
}

fn predict(page: &Page, report: &PolicyReport) -> Option<(Badge, Vec<String>)> {
    let proposal = Proposal { policy: Some(report.policy.name.clone()), ..Proposal::default() };
    let answer = page.view.what_if(&proposal, &AtomicBool::new(false)).ok()?;
    let remedy = answer.remedies.first().map(|it| format!("{} The move is then {}.", it.summary, it.outcome));
    let sentences = [answer.summary.clone()].into_iter().chain(remedy).chain(answer.sizing.describe_loss_of_one());
    Some((answer.outcome.into(), sentences.map(|sentence| clip(&sentence, 800)).collect()))
}
