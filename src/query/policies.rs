//! How each policy stands, and when it was broken.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Serialize;
use utoipa::ToSchema;

use super::{Error, List, Moment, Paging, Reader};
use crate::engine::analysis::PolicyReport;
use crate::engine::findings::Verdict;
use crate::engine::settings::Policy;
use crate::store::Breach;

const MAX_BREACHES: usize = 50_000;

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Policy)]
pub struct PolicyJson {
    name: String,
    /// As in the settings.
    #[schema(value_type = Object)]
    definition: Policy,
    /// The nodes that its selector matches.
    node_count: usize,
    /// How many workloads are `compliant`, `lucky`, `held`, `nowhere`, `outside` and `intruder`. `/workloads?policy=` lists them.
    verdicts: BTreeMap<&'static str, usize>,
    /// Faults of the policy itself.
    notes: Vec<String>,
}

pub fn list(moment: &Moment, paging: &Paging) -> Result<List<PolicyJson>, Error> {
    let is_wanted = |report: &PolicyReport| {
        paging.subject.is_none() || report.workloads.iter().any(|(workload, _)| paging.takes(&workload.subject))
    };
    let json = |report: PolicyReport| {
        let count = |verdict| report.workloads.iter().filter(|(_, has)| *has == verdict).count();
        PolicyJson {
            name: report.policy.name.to_string(),
            definition: report.policy.clone(),
            node_count: report.nodes.len(),
            verdicts: Verdict::ALL.iter().map(|verdict| (verdict.as_str(), count(*verdict))).collect(),
            notes: report.notes,
        }
    };
    paging.page(moment, moment.view.policies().into_iter().filter(is_wanted), |report| report.policy.name.clone(), json)
}

#[derive(Serialize, ToSchema)]
#[schema(as = Breach)]
pub struct BreachJson {
    subject: String,
    /// `outside` or `intruder`.
    verdict: &'static str,
    #[schema(format = DateTime)]
    since: String,
    /// Null while it lasts.
    #[schema(format = DateTime)]
    until: Option<String>,
}

pub async fn breaches(
    reader: &Reader,
    moment: &Moment,
    name: &str,
    paging: &Paging,
) -> Result<List<BreachJson>, Error> {
    let all = reader.record().whole()?.breaches(name, moment.at.unwrap_or_else(Timestamp::now), MAX_BREACHES).await?;
    if all.is_empty() && moment.view.settings.policies.iter().all(|policy| policy.name != name) {
        return Err(moment.lacks("policy", name));
    }
    let is_cut = all.len() == MAX_BREACHES;
    let wanted = all.into_iter().filter(|breach| paging.takes(&breach.value.0));
    let json = |Breach { value: (subject, verdict), since, until }| BreachJson {
        subject: subject.to_string(),
        verdict: verdict.as_str(),
        since: since.to_string(),
        until: until.map(|until| until.to_string()),
    };
    let mut page = paging.page(moment, wanted, |breach| (Reverse(breach.since), breach.value.clone()), json)?;
    if is_cut {
        page.freshness.warn(format!("Only the latest {MAX_BREACHES} breaches are listed; `at` reaches earlier ones."));
    }
    Ok(page)
}
