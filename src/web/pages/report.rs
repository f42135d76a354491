//! `/history/report`: a period on one page, for print.

use askama::Template;
use jiff::{SignedDuration, Timestamp};

use super::parts::{Filters, clip, exact};
use super::policies::rule;
use super::{Answer, Page};
use crate::engine::history::Gap;
use crate::engine::model::{Text, words};
use crate::engine::settings::{Policy, Settings};
use crate::store::{Period, Record, Span};
use crate::web::Error;

const MOST_ROWS: usize = 20_000;
const USUAL_LENGTH: SignedDuration = SignedDuration::from_hours(30 * 24);
const MOST_AUDIT_PERIODS: usize = 5;

#[derive(Template)]
#[template(path = "report.html")]
struct Report<'a> {
    page: &'a Page,
    filters: Filters,
    period: [String; 2],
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

pub async fn show(page: Page) -> Answer {
    let to = page.params.time("to")?.unwrap_or(page.now).min(page.now);
    let (usual, earliest) = (to.checked_sub(USUAL_LENGTH).unwrap_or(to), page.record().earliest());
    let asked = page.params.time("from")?;
    if asked.is_some_and(|from| from > to) {
        return Err(Error::bad_request("from: it is later than to, or than now"));
    }
    let start = asked.unwrap_or(earliest.map_or(usual, |earliest| earliest.max(usual)).min(to));
    let mut warnings = Vec::new();
    let (period, gaps) = match earliest.filter(|earliest| *earliest <= to) {
        Some(earliest) => {
            if start.as_second() < earliest.as_second() {
                warnings
                    .push(format!("The record begins at {}. Nothing is known of the time before.", exact(earliest)));
            }
            let from = start.max(earliest);
            (Some(page.record().period(from, to, MOST_ROWS).await?), page.record().gaps(from, to).await?)
        }
        None => {
            warnings.push("The record has nothing of this period.".to_owned());
            (None, Vec::new())
        }
    };
    if period.as_ref().is_some_and(|period| period.is_cut_short) {
        warnings.push(format!("This report is not complete: a list ends at {MOST_ROWS} rows. Pick a shorter period."));
    }
    page.render(move |page| {
        let (record, seal) = (page.record(), page.record().seal());
        let fields =
            vec![page.time_field("from", "From (UTC)", Some(start)), page.time_field("to", "To (UTC)", Some(to))];
        let sections = |period: &Period| {
            policies(period)
                .into_iter()
                .chain([exceptions(period, start, to), installs(period), of_gaps(&gaps)])
                .collect()
        };
        Ok(Report {
            page,
            filters: page.filters(fields),
            period: [start, to].map(exact),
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
    let earlier = times.drain(..times.len().saturating_sub(MOST_AUDIT_PERIODS)).count();
    times.extend((earlier > 0).then(|| format!("in {}", words::count(earlier, "earlier period"))));
    match times.is_empty() {
        true => "No audit events were received for this time, so no change in it has an actor.".to_owned(),
        false => format!("Audit events were received {}. A change at another time has no actor.", words::all(times)),
    }
}

pub fn about_migration(record: &Record) -> Option<String> {
    let time = exact(record.seal().migrated()?);
    Some(format!("The record was migrated, and is sealed from {time}. An alteration before then would not show."))
}

fn row(cells: &[&dyn ToString], since: Timestamp, until: Option<Timestamp>) -> Vec<String> {
    let times = [exact(since), until.map_or_else(|| "still so".to_owned(), exact)];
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

fn policies(period: &Period) -> Vec<Section> {
    let mut versions: Vec<Span<&Policy>> = in_force(period, |settings| settings.policies.iter().collect());
    versions.sort_by_key(|version| &version.value.name);
    let section =
        |title, lines, rows, when_empty| Section { title, lines, columns: &["Workload", "Breach"], rows, when_empty };
    let of_policy = |versions: &[Span<&Policy>]| {
        let name: &Text = &versions[0].value.name;
        let line = |Span { value, since, until }: &Span<&Policy>| {
            let end = until.map(|until| format!(" to {}", exact(until))).unwrap_or_default();
            format!("From {}{end}: {}", exact(*since), rule(value))
        };
        let breaches = period.breaches.iter().filter(|breach| breach.value.1 == *name);
        let rows = breaches.map(|Span { value, since, until }| row(&[&value.0, &value.2], *since, *until)).collect();
        section(format!("Policy {name}"), versions.iter().map(line).collect(), rows, "No breach is recorded.")
    };
    match versions.is_empty() {
        true => vec![section("Policies".to_owned(), Vec::new(), Vec::new(), "No policy was in force.")],
        false => versions.chunk_by(|a, b| a.value.name == b.value.name).map(of_policy).collect(),
    }
}

fn exceptions(period: &Period, from: Timestamp, to: Timestamp) -> Section {
    let excepted = in_force(period, |settings| {
        settings.policies.iter().flat_map(|policy| policy.except.iter().map(|whom| (&policy.name, whom))).collect()
    });
    let excepted = excepted.into_iter().map(|Span { value: (policy, whom), since, until }| {
        row(&[whom, &format!("policy {policy}"), &"Listed under the policy's except"], since, until)
    });
    let ignored = in_force(period, |settings| settings.ignore.iter().collect()).into_iter().filter_map(|span| {
        let (rule, expires) = (span.value, span.value.expires().filter(|expires| *expires <= to));
        let until = span.until.into_iter().chain(expires).min();
        let code = rule.code.map_or_else(|| "every finding".to_owned(), |code| code.to_string());
        let reason = format!("{}{}", rule.reason, rule.until.map(|day| format!(" (until {day})")).unwrap_or_default());
        let whom = rule.subject.as_deref().unwrap_or("Everything");
        until.is_none_or(|until| until > from.max(span.since)).then(|| row(&[&whom, &code, &reason], span.since, until))
    });
    Section {
        title: "Exceptions in force".to_owned(),
        lines: Vec::new(),
        columns: &["For", "Exempt from", "Reason"],
        rows: excepted.chain(ignored).collect(),
        when_empty: "There were none.",
    }
}

fn installs(period: &Period) -> Section {
    let spans = period.installs.iter();
    Section {
        title: "Operand installs by node".to_owned(),
        lines: Vec::new(),
        columns: &["Operand", "Node", "Stage"],
        rows: spans.map(|Span { value, since, until }| row(&[&value.0, &value.1, &value.2], *since, *until)).collect(),
        when_empty: "None is recorded.",
    }
}

fn of_gaps(gaps: &[Gap]) -> Section {
    let caution = "What was done and undone within a gap is in none of the lists above.";
    Section {
        title: "Gaps in the record".to_owned(),
        lines: gaps.first().map(|_| caution.to_owned()).into_iter().collect(),
        columns: &["Cause"],
        rows: gaps.iter().map(|gap| row(&[&gap.cause], gap.since, gap.until)).collect(),
        when_empty: "There were none.",
    }
}
