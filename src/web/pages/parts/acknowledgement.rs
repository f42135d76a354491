//! Who is dealing with a cause, or the button with which to say so.

use askama::Template;

use super::{Icon, Time};
use crate::engine::alerts::MAX_NOTE_LENGTH;
use crate::engine::findings::Finding;
use crate::engine::model::{Severity, Text};
use crate::web::pages::Page;
use crate::web::params::destination;

#[derive(Template)]
#[template(path = "parts/acknowledgement.html")]
pub struct AcknowledgementForm {
    /// `None` where the record cannot be written.
    action: Option<String>,
    /// Where to come back to.
    next: String,
    is_signed_in: bool,
    /// By whom, with what note, and when.
    taken: Option<(Option<Text>, String, Time)>,
    /// Set when that covers one namespace of the cause.
    namespace: Option<Text>,
    may_withdraw: bool,
    may_acknowledge: bool,
    /// A note that could not be saved.
    typed: String,
}

impl AcknowledgementForm {
    /// `None` in the past, and for a finding that troubles nobody.
    pub fn new(page: &Page, finding: &Finding, anchor: &str) -> Option<Self> {
        let taken = page.service.acknowledgement(finding);
        let (is_limited, is_for_namespace) = (page.namespaces().is_some(), taken.as_ref().is_some_and(|it| it.1));
        let is_alarm = finding.severity > Severity::Info && finding.ignored.is_none();
        (page.at.is_none() && (is_alarm && !page.status.is_copy || taken.is_some())).then(|| Self {
            action: (!page.status.is_copy).then(|| page.url(&format!("/acknowledgements/{}", finding.cause), [])),
            next: format!("{}#{anchor}", page.with(&[])),
            is_signed_in: page.user.is_some(),
            namespace: is_for_namespace.then(|| finding.subject.namespace.clone()),
            may_withdraw: !page.status.is_copy && (is_for_namespace || !is_limited),
            may_acknowledge: !page.status.is_copy && (taken.is_none() || is_for_namespace && !is_limited),
            typed: String::new(),
            taken: taken.map(|(taken, _)| (taken.by, taken.note, page.time(taken.time))),
        })
    }

    /// For the error page of a form that was posted with a note.
    pub fn again(page: &Page) -> Option<Self> {
        Some(Self {
            typed: page.params.get("note")?.to_owned(),
            action: Some(page.url(&page.path, [])),
            next: destination(page.params.get("next")).to_owned(),
            is_signed_in: page.user.is_some(),
            taken: None,
            namespace: None,
            may_withdraw: false,
            may_acknowledge: true,
        })
    }
}
