//! The overview's first line, which is also the title of its tab.

use crate::engine::findings::PodState;
use crate::engine::model::Severity;
use crate::engine::model::words::{self, agree, count};
use crate::web::pages::Page;

pub struct Headline {
    pub tone: &'static str,
    pub text: String,
    pub detail: String,
}

impl Headline {
    /// Never green unless everything was checked, is current, and has its pods. `causes` has each one's severity.
    pub fn new(page: &Page, causes: &[Severity]) -> Self {
        let (view, totals) = (&page.view, page.view.totals());
        let findings = [Severity::Error, Severity::Warning].map(|severity| {
            let number = totals.findings.iter().filter(|finding| finding.severity == severity).count();
            (number > 0).then(|| count(number, &format!("{severity} finding")))
        });
        let scope =
            format!("{} on {}", count(view.workloads.len(), "workload"), count(view.nodes.nodes().len(), "node"));
        let short = totals.shortages.iter().filter(|(state, _)| **state != PodState::Failing);
        let short = words::all(short.map(|(state, pods)| state.clause(*pods)));
        let failing = totals.shortages.get(&PodState::Failing).copied().unwrap_or(0);
        let among = match causes.len() {
            0 => format!("No placement errors or warnings among {scope}."),
            all => {
                let findings = words::all(findings.into_iter().flatten());
                format!("{} {} {findings}, among {scope}.", count(all, "cause"), agree(all, "explains", "explain"))
            }
        };
        let is_unexplained = [PodState::NotKnown, PodState::CannotStart, PodState::NodeNotReady]
            .iter()
            .any(|state| totals.shortages.contains_key(state));
        let last_seen = "What follows is how it was last seen.".to_owned();
        let (tone, text, detail) = match () {
            _ if page.is_unrecorded() => {
                ("idle", "Nothing is known of this moment".into(), "Pick a later time.".into())
            }
            _ if causes.contains(&Severity::Error) => {
                let text =
                    format!("{} {} attention", count(causes.len(), "cause"), agree(causes.len(), "needs", "need"));
                let detail = if short.is_empty() { among } else { format!("{short}. {among}") };
                ("error", text, if page.is_stale() { last_seen } else { detail })
            }
            _ if page.is_stale() => ("warning", "The cluster’s state is unknown".into(), last_seen),
            _ if !short.is_empty() => {
                (if causes.is_empty() && !is_unexplained { "busy" } else { "warning" }, short, among)
            }
            _ if !causes.is_empty() => {
                ("warning", format!("No errors, but {} of warnings", count(causes.len(), "cause")), among)
            }
            _ if failing > 0 => (
                "info",
                format!("{} {} failing, but not for placement", count(failing, "pod"), agree(failing, "is", "are")),
                among,
            ),
            _ if !view.cluster_wide.not_checked.is_empty() => {
                ("idle", "No problems in what could be checked".into(), format!("Checked: {scope}."))
            }
            _ => ("ok", "All is well".into(), among),
        };
        Self { tone, text, detail }
    }
}
