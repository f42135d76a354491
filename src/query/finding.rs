//! A finding as JSON, the same from `check` and from the API. Fields may be added, and never renamed.

use serde::Serialize;
use utoipa::ToSchema;

use super::AcknowledgementJson;
use crate::engine::findings::Finding;

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Finding)]
pub struct FindingJson {
    #[schema(example = "no-matching-node")]
    pub code: &'static str,
    /// `error`, `warning` or `info`.
    pub severity: &'static str,
    #[schema(example = "Deployment/shop/web")]
    pub subject: String,
    /// Opaque, and the same for findings that have the same cause.
    pub cause: String,
    pub summary: String,
    /// The safest first.
    pub fixes: Vec<FixJson>,
    /// When it was first seen. `check` has no past, and leaves it out.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(format = DateTime)]
    pub since: Option<String>,
    /// The ignore rule that hides it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ignored: Option<IgnoredJson>,
    /// Set while someone is dealing with its cause.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub acknowledged: Option<AcknowledgementJson>,
    /// Only when `check` is given several contexts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster: Option<String>,
    /// Only for checked files.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub location: Option<LocationJson>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Fix)]
pub struct FixJson {
    pub summary: String,
    /// A shell line, safely quoted.
    pub command: Option<String>,
    /// What to put in the chart or manifest.
    pub yaml: Option<String>,
    /// The query string of the what-if that makes this change.
    pub what_if: Option<String>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Ignored)]
pub struct IgnoredJson {
    pub reason: String,
    /// The last day, in UTC, on which the rule holds.
    #[schema(format = Date)]
    pub until: Option<String>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Location)]
pub struct LocationJson {
    pub file: String,
    /// From 1.
    pub line: usize,
    /// From 1, in characters.
    pub column: usize,
    /// The Helm template that the document was rendered from.
    pub template: Option<String>,
}

impl From<&Finding> for FindingJson {
    fn from(finding: &Finding) -> Self {
        let fixes = finding.fixes.iter().map(|fix| FixJson {
            summary: fix.summary.clone(),
            command: fix.command.clone(),
            yaml: fix.yaml.clone(),
            what_if: fix.what_if.clone(),
        });
        Self {
            code: finding.code.as_str(),
            severity: finding.severity.as_str(),
            subject: finding.subject.to_string(),
            cause: finding.cause.to_string(),
            summary: finding.summary.clone(),
            fixes: fixes.collect(),
            since: Some(finding.since.to_string()),
            ignored: finding.ignored.as_ref().map(|ignored| IgnoredJson {
                reason: ignored.reason.to_string(),
                until: ignored.until.map(|day| day.to_string()),
            }),
            acknowledged: None,
            cluster: None,
            location: None,
        }
    }
}
