//! Which findings are open.

use std::cmp::Reverse;

use serde::Deserialize;
use utoipa::IntoParams;

use super::workloads::is_managed_by;
use super::{AcknowledgementJson, Error, FindingJson, List, Moment, Paging, Reader, Search, passes};
use crate::engine::analysis::View;
use crate::engine::findings::Finding;
use crate::engine::model::{Code, Key, Severity};

#[derive(Clone, Deserialize, IntoParams)]
#[serde(rename_all = "camelCase")]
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
    /// Only those of workloads that this manages: `helm`, `argoCd`, `flux` or `owner`, or a name as in `helm/shop`.
    managed_by: Option<String>,
    /// `true` gives the findings that ignore rules hide, in place of the others.
    pub ignored: Option<bool>,
    /// Words to find in the subject or the summary.
    q: Option<String>,
    #[param(ignore, value_type = Option<String>)]
    subject: Option<Key>,
}

impl FindingFilter {
    pub fn select<'a>(&self, view: &'a View) -> Vec<&'a Finding> {
        let search = Search::new(self.q.as_deref());
        let (has_words, is_named) = (search.text_matcher(), search.object_matcher());
        let all = if self.ignored == Some(true) { &view.totals().ignored } else { &view.totals().findings };
        let selected = all.iter().filter(|finding| {
            passes(&finding.subject, self.subject.clone())
                && passes(&finding.code, self.code)
                && passes(&finding.severity, self.severity)
                && passes(&finding.subject.namespace, self.namespace.as_deref())
                && self.managed_by.as_ref().is_none_or(|filter| {
                    view.workloads.get(&finding.subject).is_some_and(|workload| is_managed_by(workload, filter))
                })
                && passes(&finding.cause, self.cause.as_deref())
                && (is_named(&finding.subject) || has_words(&format_args!("{} {}", finding.subject, finding.summary)))
        });
        selected.collect()
    }
}

pub fn list(
    reader: &Reader,
    moment: &Moment,
    filter: &FindingFilter,
    paging: &Paging,
) -> Result<List<FindingJson>, Error> {
    let key =
        |finding: &&Finding| (Reverse(finding.severity), finding.cause.clone(), finding.subject.clone(), finding.code);
    let acknowledgement = |finding| reader.acknowledgement(finding).filter(|_| moment.at.is_none());
    paging.page(moment, filter.select(&moment.view).into_iter(), key, |finding| FindingJson {
        acknowledged: acknowledgement(finding)
            .map(|(given, is_for_namespace)| AcknowledgementJson::new(&finding.cause, &given, is_for_namespace)),
        ..finding.into()
    })
}
