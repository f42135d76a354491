//! `/findings`.

use std::cmp::Reverse;

use serde::Deserialize;
use utoipa::IntoParams;

use super::list::{Asked, At, List, Listed, Paging, passes};
use crate::engine::findings::Finding;
use crate::engine::model::{Code, Severity};
use crate::query::{AcknowledgementJson, FindingJson};
use crate::web::{App, Moment};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct FindingFilter {
    /// Such as `no-matching-node`.
    #[param(value_type = Option<String>)]
    code: Option<Code>,
    /// `error`, `warning` or `info`.
    #[param(value_type = Option<String>)]
    severity: Option<Severity>,
    namespace: Option<String>,
    cause: Option<String>,
    /// `true` gives the findings that ignore rules hide, in place of the others.
    ignored: Option<bool>,
}

/// Open findings, worst first, with those of one cause together
#[utoipa::path(
    get, path = "/findings", params(Paging, At, FindingFilter), responses((status = OK, body = List<FindingJson>))
)]
pub async fn findings(
    app: App,
    Asked(paging): Asked<Paging>,
    Asked(filter): Asked<FindingFilter>,
    moment: Moment,
) -> Listed<FindingJson> {
    let totals = moment.view.totals();
    let all = if filter.ignored == Some(true) { &totals.ignored } else { &totals.findings };
    let all = all.iter().filter(|finding| {
        paging.takes(&finding.subject)
            && passes(&finding.code, filter.code)
            && passes(&finding.severity, filter.severity)
            && passes(&finding.subject.namespace, filter.namespace.as_deref())
            && passes(&finding.cause, filter.cause.as_deref())
    });
    let key =
        |finding: &&Finding| (Reverse(finding.severity), finding.cause.clone(), finding.subject.clone(), finding.code);
    let acknowledgements = if moment.at.is_none() { app.service.acknowledgements() } else { Default::default() };
    paging.page(&moment, all, key, |finding| FindingJson {
        acknowledged: acknowledgements.get(&finding.cause).map(|taken| AcknowledgementJson::new(&finding.cause, taken)),
        ..finding.into()
    })
}
