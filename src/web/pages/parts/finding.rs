//! A finding as an item of a list: alone, standing for all that share its cause, or with its fixes.

use askama::Template;

use super::{AcknowledgementForm, Badge, Icon, Link, SubjectLink, Time, clip, id, natural_subject};
use crate::engine::findings::{Finding, Fix};
use crate::engine::history::{Dating, Trigger};
use crate::web::Error;
use crate::web::error::unless_away;
use crate::web::pages::Page;

const MAX_NAMED: usize = 3;

#[derive(Template)]
#[template(path = "parts/finding.html")]
pub struct FindingItem {
    id: String,
    badge: Badge,
    summary: String,
    /// Its evidence and fixes, when they are on another page.
    href: Option<String>,
    explanation: Link,
    subjects: Vec<SubjectLink>,
    others: Option<Link>,
    since: Option<Time>,
    /// What `since` means: the record cannot always tell when it began.
    dated: &'static str,
    trigger: Option<String>,
    ignored: Option<String>,
    acknowledgement: Option<AcknowledgementForm>,
    facts: Vec<(&'static str, String)>,
    fixes: Vec<Fix>,
    /// What the paths of its cluster begin with.
    base: String,
}

fn anchor(finding: &Finding) -> String {
    id((finding.code, &finding.subject, &finding.cause))
}

pub fn tell(trigger: &Trigger) -> String {
    let manager = trigger.manager.as_ref().map(|manager| format!(", written by {manager}")).unwrap_or_default();
    clip(&format!("{}{manager}", trigger.summary), 400)
}

impl FindingItem {
    pub fn new(page: &Page, finding: &Finding) -> Self {
        let subject = page.subject(&finding.subject);
        let is_as_old_as_record =
            page.record().earliest().is_some_and(|began| began.as_millisecond() == finding.since.as_millisecond());
        let ignored = finding.ignored.as_ref().map(|rule| {
            let until = rule.until.map(|day| format!(" until {day}")).unwrap_or_default();
            clip(&format!("Ignored{until}: {}", rule.reason), 300)
        });
        Self {
            id: anchor(finding),
            badge: if ignored.is_some() { Badge::new("idle", "ignored") } else { finding.severity.into() },
            summary: clip(&finding.summary, 900),
            href: Some(subject.href.clone()),
            explanation: page.item("/help", finding.code.as_str()),
            subjects: vec![subject],
            others: None,
            since: Some(page.time(finding.since)),
            dated: if is_as_old_as_record { "First seen" } else { "Began" },
            trigger: None,
            ignored,
            acknowledgement: AcknowledgementForm::new(page, finding, &anchor(finding)),
            facts: Vec::new(),
            fixes: Vec::new(),
            base: page.base.clone(),
        }
    }

    /// One that a what-if foresees, and so has no past.
    pub fn foreseen(page: &Page, finding: &Finding) -> Self {
        Self { since: None, acknowledgement: None, ..Self::new(page, finding) }
    }

    /// With the change that opened it.
    async fn traced(page: &Page, finding: &Finding) -> Result<Self, Error> {
        let item = Self::new(page, finding);
        let Some(opening) = unless_away(page.record().opening(finding).await)? else { return Ok(item) };
        let dated = if opening.dating == Dating::AfterGap { "Noticed at the end of a gap" } else { item.dated };
        let actor = opening.actor.map(|actor| format!(", made by {actor}")).unwrap_or_default();
        Ok(Self { trigger: opening.detail.trigger.as_ref().map(|trigger| tell(trigger) + &actor), dated, ..item })
    }

    /// Stands for `first` and the rest of `all`, which share its cause.
    pub async fn of_cause(page: &Page, first: &Finding, all: &[&Finding]) -> Result<Self, Error> {
        let mut subjects: Vec<_> = all.iter().map(|finding| &finding.subject).collect();
        subjects.sort_by_cached_key(|subject| (**subject != first.subject, natural_subject(subject), *subject));
        subjects.dedup();
        let more = subjects.len().saturating_sub(MAX_NAMED);
        let others = Link::new(page.link("/findings", &[("cause", &first.cause)]), format!("and {more} more"));
        Ok(Self {
            subjects: subjects.into_iter().take(MAX_NAMED).map(|subject| page.subject(subject)).collect(),
            others: (more > 0).then_some(others),
            ..Self::traced(page, first).await?
        })
    }

    /// A subject's findings with their fixes, worst first.
    pub async fn in_full(page: &Page, mut findings: Vec<&Finding>) -> Result<Vec<Self>, Error> {
        findings.sort_by_key(|finding| (finding.ignored.is_some(), std::cmp::Reverse(finding.severity)));
        let mut items = Vec::new();
        // A command may name thousands of nodes, and half a command is worse than none.
        let mut bytes_left: usize = 25_000;
        for finding in findings.into_iter().take(12) {
            let mut fixes = finding.fixes.clone();
            for fix in &mut fixes {
                fix.summary = clip(&fix.summary, 1200);
                let size = fix.command.iter().chain(&fix.yaml).chain(&fix.what_if).map(String::len).sum();
                match bytes_left.checked_sub(size) {
                    Some(left) => bytes_left = left,
                    None => {
                        let summary = format!("{} (Too long to show: `bayplan check` prints it.)", fix.summary);
                        *fix = Fix { summary, ..Fix::default() };
                    }
                }
            }
            let facts = finding.facts().into_iter().map(|(name, value)| (name, clip(&value, 400))).collect();
            items.push(Self { href: None, subjects: Vec::new(), facts, fixes, ..Self::traced(page, finding).await? });
        }
        Ok(items)
    }
}
