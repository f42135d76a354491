//! `/history/report`: a period on one page, for print.

use askama::Template;
use jiff::{SignedDuration, Timestamp};

use super::parts::{Filters, clip, exact};
use super::policies::rule;
use super::{Answer, Page};
use crate::engine::history::{Gap, Interruptions};
use crate::engine::model::{Text, words};
use crate::engine::settings::{Policy, Settings};
use crate::query::Record;
use crate::query::history::range;
use crate::store::{Period, Span};
use crate::web::Error;

const MAX_ROWS: usize = 20_000;
const DEFAULT_LENGTH: SignedDuration = SignedDuration::from_hours(30 * 24);
const MAX_AUDIT_PERIODS: usize = 5;

#[derive(Template)]
#[template(path = "report.html")]
struct Report<'a> {
    page: &'a Page,
    filters: Filters,
    cluster: String,
    period: [String; 2],
    generated: String,
    warnings: Vec<String>,
    sections: Vec<Section>,
    notes: Vec<String>,
    checkpoint: Option<String>,
    public_key: Option<String>,
}

struct Section {
    title: String,
    lines: Vec<String>,
    /// `From` and `To` follow them.
    columns: &'static [&'static str],
    rows: Vec<Vec<String>>,
    when_empty: &'static str,
}

/// What the sections are made from.
struct Sections<'a> {
    period: &'a Period,
    interruptions: &'a Interruptions,
    from: Timestamp,
    to: Timestamp,
}

pub async fn show(page: Page) -> Answer {
    let (asked, to) = range(&page.params)?;
    let to = to.unwrap_or(page.now).min(page.now);
    let (usual, earliest) = (to.checked_sub(DEFAULT_LENGTH).unwrap_or(to), page.record().earliest());
    if asked.is_some_and(|from| from > to) {
        return Err(Error::bad_request("from: it is in the future"));
    }
    let start = asked.unwrap_or(earliest.map_or(usual, |earliest| earliest.max(usual)).min(to));
    let mut warnings = Vec::new();
    let interruptions = page.record().interruptions().await?;
    let period = match earliest.filter(|earliest| *earliest <= to) {
        Some(earliest) => {
            if start.as_second() < earliest.as_second() {
                warnings
                    .push(format!("The record begins at {}. Nothing is known of the time before.", exact(earliest)));
            }
            Some(page.record().whole()?.period(start.max(earliest), to, MAX_ROWS).await?)
        }
        None => {
            warnings.push("The record has nothing of this period.".to_owned());
            None
        }
    };
    if period.as_ref().is_some_and(|period| period.is_cut_short) {
        warnings.push(format!("This report is not complete: a list ends at {MAX_ROWS} rows. Pick a shorter period."));
    }
    page.render(move |page| {
        let (record, seal) = (page.record(), page.record().whole()?.seal());
        let fields = page.period_fields(Some([start, to]));
        let sections = |period: &Period| Sections { period, interruptions: &interruptions, from: start, to }.all();
        let uid = page.status.uid.as_ref().map(|uid| format!("kube-system UID {uid}"));
        let server = if page.status.sample { "sample data" } else { &page.status.server };
        let details: Vec<_> = [server.to_owned()].into_iter().chain(uid).collect();
        Ok(Report {
            page,
            filters: page.filters(fields),
            cluster: format!("{} ({})", page.cluster, details.join(", ")),
            period: [start, to].map(exact),
            generated: exact(Timestamp::now()),
            warnings,
            sections: period.as_ref().map(sections).unwrap_or_default(),
            notes: [about_audit(&record.audited(), start, to)].into_iter().chain(about_migration(record)).collect(),
            checkpoint: seal.checkpoint().map(ToString::to_string),
            public_key: seal.public_key(),
        }
        .render()?)
    })
    .await
}

pub fn about_audit(audited: &[(Timestamp, Timestamp)], from: Timestamp, to: Timestamp) -> String {
    let within = audited.iter().filter(|(since, until)| *since <= to && from < *until);
    let mut times: Vec<_> =
        within.map(|(since, until)| format!("from {} to {}", exact(from.max(*since)), exact(to.min(*until)))).collect();
    let earlier = times.drain(..times.len().saturating_sub(MAX_AUDIT_PERIODS)).count();
    times.extend((earlier > 0).then(|| format!("in {}", words::count(earlier, "earlier period"))));
    match times.is_empty() {
        true => "No audit events were received for this time, so no change in it has an actor.".to_owned(),
        false => format!("Audit events were received {}. A change at another time has no actor.", words::all(times)),
    }
}

pub fn about_migration(record: &Record) -> Option<String> {
    let time = exact(record.seal().migrated?);
    Some(format!("The record was migrated, and is sealed from {time}. An alteration before then would not show."))
}

/// What an empty list of breaches cannot rule out. `None` if Bayplan saw the whole time.
pub fn about_unobserved(gaps: &[Gap]) -> Option<String> {
    let first = gaps.first()?;
    let until = first.until.map_or_else(|| "now".to_owned(), exact);
    let others = (gaps.len() > 1).then(|| format!(", and in {}", words::count(gaps.len() - 1, "later gap")));
    Some(format!(
        "A breach may have gone unseen from {} to {until} ({}){}.",
        exact(first.since),
        clip(&first.cause, 200),
        others.unwrap_or_default()
    ))
}

fn row(cells: &[&dyn ToString], since: String, until: Option<String>) -> Vec<String> {
    let times = [since, until.unwrap_or_else(|| "ongoing".to_owned())];
    cells.iter().map(|cell| clip(&cell.to_string(), 600)).chain(times).collect()
}

/// The times in which each of the things that `pick` finds in the settings was in force.
fn in_force<'a, T: PartialEq>(period: &'a Period, pick: impl Fn(&'a Settings) -> Vec<T>) -> Vec<Span<T>> {
    let mut spans: Vec<Span<T>> = Vec::new();
    for Span { value: settings, since, until } in &period.settings {
        for value in pick(settings) {
            match spans.iter_mut().find(|span| span.until == Some(*since) && span.value == value) {
                Some(continued) => continued.until = *until,
                None => spans.push(Span { value, since: *since, until: *until }),
            }
        }
    }
    spans
}

impl Sections<'_> {
    fn all(&self) -> Vec<Section> {
        self.policies().into_iter().chain([self.exceptions(), self.phases(), self.installs(), self.gaps()]).collect()
    }

    /// A row for something that was observed in the cluster, with bounds for a time that fell in a gap.
    fn observed<T>(&self, cells: &[&dyn ToString], span: &Span<T>) -> Vec<String> {
        let time = |time| self.interruptions.bounds(time).describe(exact);
        let last_seen = self.interruptions.bounds_of_now(self.to).earliest.filter(|seen| *seen < self.to);
        let unknown_end = last_seen.map(|seen| format!("not known after {}", exact(seen.max(span.since))));
        row(cells, time(span.since), span.until.map(time).or(unknown_end))
    }

    fn policies(&self) -> Vec<Section> {
        let mut versions: Vec<Span<&Policy>> = in_force(self.period, |settings| settings.policies.iter().collect());
        versions.sort_by_key(|version| &version.value.name);
        let section = |title, lines, rows, when_empty| Section {
            title,
            lines,
            columns: &["Workload", "Breach"],
            rows,
            when_empty,
        };
        let caveat = about_unobserved(&self.interruptions.of_placement(self.from, self.to));
        let when_empty =
            if caveat.is_some() { "None was seen in the rest of the time." } else { "No breach is recorded." };
        let of_policy = |versions: &[Span<&Policy>]| {
            let name: &Text = &versions[0].value.name;
            let line = |Span { value, since, until }: &Span<&Policy>| {
                let end = until.map(|until| format!(" to {}", exact(until))).unwrap_or_default();
                format!("From {}{end}: {}", exact(*since), rule(value))
            };
            let breaches = self.period.breaches.iter().filter(|breach| breach.value.1 == *name);
            let rows =
                breaches.map(|breach| self.observed(&[&breach.value.0, &breach.value.2.label()], breach)).collect();
            section(
                format!("Policy {name}"),
                versions.iter().map(line).chain(caveat.clone()).collect(),
                rows,
                when_empty,
            )
        };
        match versions.is_empty() {
            true => vec![section("Policies".to_owned(), Vec::new(), Vec::new(), "No policy was in force.")],
            false => versions.chunk_by(|a, b| a.value.name == b.value.name).map(of_policy).collect(),
        }
    }

    fn exceptions(&self) -> Section {
        let excepted = in_force(self.period, |settings| {
            settings.policies.iter().flat_map(|policy| policy.except.iter().map(|whom| (&policy.name, whom))).collect()
        });
        let excepted = excepted.into_iter().map(|Span { value: (policy, whom), since, until }| {
            row(
                &[whom, &format!("policy {policy}"), &"Listed under the policy's except"],
                exact(since),
                until.map(exact),
            )
        });
        let ignored =
            in_force(self.period, |settings| settings.ignore.iter().collect()).into_iter().filter_map(|span| {
                let (rule, expires) = (span.value, span.value.expires().filter(|expires| *expires <= self.to));
                let until = span.until.into_iter().chain(expires).min();
                let code = rule.code.map_or_else(|| "every finding".to_owned(), |code| code.to_string());
                let reason =
                    format!("{}{}", rule.reason, rule.until.map(|day| format!(" (until {day})")).unwrap_or_default());
                let whom = rule.subject.as_deref().unwrap_or("Everything");
                let was_in_force = until.is_none_or(|until| until > self.from.max(span.since));
                was_in_force.then(|| row(&[&whom, &code, &reason], exact(span.since), until.map(exact)))
            });
        Section {
            title: "Exceptions in force".to_owned(),
            lines: Vec::new(),
            columns: &["For", "Exempt from", "Reason"],
            rows: excepted.chain(ignored).collect(),
            when_empty: "There were none.",
        }
    }

    /// An operand that targets no node is in no other list.
    fn phases(&self) -> Section {
        Section {
            title: "Operands".to_owned(),
            lines: Vec::new(),
            columns: &["Operand", "Phase"],
            rows: self.period.phases.iter().map(|span| self.observed(&[&span.value.0, &span.value.1], span)).collect(),
            when_empty: "None is recorded.",
        }
    }

    fn installs(&self) -> Section {
        let spans = self.period.installs.iter();
        Section {
            title: "Operand installs by node".to_owned(),
            lines: Vec::new(),
            columns: &["Operand", "Node", "Stage"],
            rows: spans.map(|span| self.observed(&[&span.value.0, &span.value.1, &span.value.2], span)).collect(),
            when_empty: "None is recorded.",
        }
    }

    fn gaps(&self) -> Section {
        let gaps = self.interruptions.within(self.from, self.to);
        let caution = "What was done and undone within a gap is in none of the lists above.";
        Section {
            title: "Gaps in the record".to_owned(),
            lines: gaps.first().map(|_| caution.to_owned()).into_iter().collect(),
            columns: &["Cause"],
            rows: gaps.iter().map(|gap| row(&[&gap.cause], exact(gap.since), gap.until.map(exact))).collect(),
            when_empty: "There were none.",
        }
    }
}
