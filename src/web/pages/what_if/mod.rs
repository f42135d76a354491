//! `/what-if`: what a drain, an outage, an upgrade or an edit would do. The URL holds the whole scenario.

mod answer;
mod team;

use askama::Template;
use http::StatusCode;

use self::answer::Prediction;
use self::team::TeamPrediction;
use super::parts::{Field, Filters};
use super::{Answer, Page};
use crate::engine::plan::what_if::NOTHING_TO_TRY;
use crate::query::{Error, scenario};

#[derive(Template)]
#[template(path = "what_if.html")]
struct WhatIfPage<'a> {
    page: &'a Page,
    groups: Vec<(&'static str, Vec<Field>)>,
    /// With its tone.
    message: Option<(&'static str, String)>,
    answer: Option<Prediction>,
    team_answer: Option<TeamPrediction>,
}

pub async fn show(page: Page) -> Answer {
    let request = scenario::CancelOnDrop::default();
    let cancelled = request.flag();
    page.render_with_status(move |page| {
        let is_asked = page.params.pairs().any(|(name, _)| name != "at");
        let result = scenario::read(page.params.pairs()).map_err(Error::bad_request).and_then(|proposal| {
            if page.namespaces().is_some() {
                return Ok((None, Some(TeamPrediction::new(page, &proposal, &cancelled)?)));
            }
            let answer = page.view.what_if(&proposal, &cancelled).map_err(Error::bad_request)?;
            Ok((Some(Prediction::new(page, &answer)), None))
        });
        let (status, message, (answer, team_answer)) = match result {
            _ if !is_asked => (StatusCode::OK, Some(("info", NOTHING_TO_TRY.to_owned())), (None, None)),
            Ok(answers) => (StatusCode::OK, None, answers),
            // Other pages link here with only a node or a workload filled in.
            Err(Error { message, .. }) if message == NOTHING_TO_TRY || page.at.is_some() => {
                (StatusCode::OK, Some(("info", message)), (None, None))
            }
            Err(Error { status, message }) => (status, Some(("error", message)), (None, None)),
        };
        let message = message.map(|(tone, why)| (tone, format!("Nothing was tried: {}.", why.trim_end_matches('.'))));
        Ok((status, WhatIfPage { page, groups: form(page), message, answer, team_answer }.render()?))
    })
    .await
}

/// For an error that is found before the page is drawn.
pub fn as_filters(page: &Page) -> Filters {
    page.filters(form(page).into_iter().flat_map(|(_, fields)| fields).collect())
}

fn form(page: &Page) -> Vec<(&'static str, Vec<Field>)> {
    let nodes = vec![
        page.pool_choice().hinted("None"),
        page.text_field("node", "And these nodes", "worker-1, worker-2"),
        page.text_field("having", "And all nodes with these labels", "topology.kubernetes.io/zone=a"),
    ];
    let action = vec![
        page.choice("action", "Action", ["drain", "outage", "remove", "roll", "cordon", "uncordon"]).hinted("None"),
        page.text_field("max-unavailable", "In a roll: maxUnavailable", "1 or 25%"),
        page.text_field("surge", "In a roll: maxSurge", "0 or 10%"),
    ];
    let edits = vec![
        page.text_field("label", "Labels: set, or remove with key-", "disk=nvme, legacy-"),
        page.text_field("taint", "Taints: set, or remove with key-", "dedicated=data:NoExecute"),
    ];
    let mut workload = vec![
        page.text_field("workload", "Workloads, with * if you like", "Deployment/shop/web"),
        page.text_field("policy", "Or move all of this policy", "platform"),
        page.text_field("replicas", "Replicas", "10"),
        page.text_field("select", "Selector: set, or remove with key-", "disk=ssd, zone-"),
        page.text_field("tolerate", "Tolerate a taint", "dedicated=data:NoSchedule"),
    ];
    workload.extend(
        page.params.get("constraints").map(|_| page.text_field("constraints", "All its constraints, as JSON", "")),
    );
    if page.namespaces().is_some() {
        return vec![("Edit a workload", workload)];
    }
    let added = vec![
        page.text_field("add", "How many", "3"),
        page.text_field("like", "Like this node or pool", "general"),
        page.text_field("size", "Allocatable, if it differs", "cpu=8, memory=32Gi"),
    ];
    vec![
        ("Choose nodes", nodes),
        ("Take them away", action),
        ("Or edit them", edits),
        ("Edit workloads", workload),
        ("Add nodes", added),
    ]
}
