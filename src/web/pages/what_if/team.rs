//! A what-if's answer for a viewer who is limited to their namespaces. It is drawn from the API's redacted JSON, so
//! it can show nothing that the API would not.

use std::sync::atomic::AtomicBool;

use askama::Template;
use serde::Deserialize;

use crate::engine::model::Severity;
use crate::engine::placement::Proposal;
use crate::engine::simulation::Outcome;
use crate::query::{Error, WhatIfJson, scenario};
use crate::web::pages::Page;
use crate::web::pages::parts::Badge;

/// The longest that a list gets.
const MAX_ROWS: usize = 30;

#[derive(Deserialize, Template)]
#[template(path = "parts/team_prediction.html")]
pub struct TeamPrediction {
    outcome: Outcome,
    summary: String,
    notes: Vec<String>,
    remedies: Vec<Remedy>,
    causes: Vec<Cause>,
    opened: Vec<Finding>,
    closed: Vec<Finding>,
}

impl askama::filters::HtmlSafe for TeamPrediction {}

#[derive(Deserialize)]
struct Remedy {
    summary: String,
    command: Option<String>,
    outcome: Outcome,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Cause {
    why: String,
    pod_count: usize,
}

#[derive(Deserialize)]
struct Finding {
    severity: Severity,
    subject: String,
    summary: String,
}

impl TeamPrediction {
    pub fn new(page: &Page, proposal: &Proposal, cancelled: &AtomicBool) -> Result<Self, Error> {
        let json =
            scenario::answer(page, proposal, cancelled, |answer| serde_json::to_string(&WhatIfJson::from(answer)))?;
        Ok(serde_json::from_str(&json).map_err(anyhow::Error::from)?)
    }

    fn badge(&self, outcome: &Outcome) -> Badge {
        (*outcome).into()
    }

    fn findings(&self) -> impl Iterator<Item = (&str, Vec<(Badge, &Finding)>, usize)> {
        let lists = [("Findings that would open", &self.opened), ("Findings that would close", &self.closed)];
        lists.into_iter().filter(|(_, all)| !all.is_empty()).map(|(title, all)| {
            (
                title,
                all.iter().take(MAX_ROWS).map(|it| (it.severity.into(), it)).collect(),
                all.len().saturating_sub(MAX_ROWS),
            )
        })
    }
}
