//! `/`: what is broken now, since when, and what changed just before.

mod headline;
mod shortfall;

use askama::Template;
use jiff::SignedDuration;
use rustc_hash::FxHashMap;

use super::operands::OperandRow;
use super::parts::{Entries, Few, FindingItem, Pager, Stat, Stats, Trend, natural_subject};
use super::{Answer, Page};
use crate::engine::findings::{Finding, PodState};
use crate::engine::history::EntryType;
use crate::engine::model::{Phase, Severity, words};
use crate::store::Filter;
use crate::web::Error;
use crate::web::error::unless_away;
use headline::Headline;
use shortfall::Shortfall;

#[derive(Template)]
#[template(path = "overview.html")]
struct Overview<'a> {
    page: &'a Page,
    headline: Headline,
    stats: Stats,
    causes: Vec<FindingItem>,
    pager: Pager,
    shortfall: Shortfall,
    /// The findings that are no row here.
    aside: String,
    installs: Few<OperandRow>,
    trend: Option<Trend>,
    changes: Entries,
}

pub async fn show(page: Page) -> Answer {
    let totals = page.view.totals();
    let all = by_cause(&totals.findings);
    let severities: Vec<Severity> = all.iter().filter_map(|cause| cause.iter().map(|f| f.severity).max()).collect();
    let (shown, pager) = page.paged("page", all, 20);
    let mut causes = Vec::new();
    for findings in &shown {
        // The one that has stood longest tells when the cause began.
        let worst = findings.iter().min_by_key(|finding| {
            (std::cmp::Reverse(finding.severity), finding.since, natural_subject(&finding.subject))
        });
        if let Some(first) = worst {
            causes.push(FindingItem::of_cause(&page, first, findings).await?);
        }
    }
    let trend = trend(&page).await?;
    // Pods come and go all the time, and would crowd out the changes that someone made.
    let is_news = |kind: &EntryType| !matches!(kind, EntryType::PlacementChanged | EntryType::FirstSeen);
    let types = EntryType::ALL.iter().copied().filter(is_news).collect();
    let changes = Entries::latest(&page, Filter { types, ..Filter::default() }, 6).await?.brief();
    page.render(move |page| {
        let totals = page.view.totals();
        let installs = Few::of(OperandRow::worst_first(page, |phase| phase != Phase::Ready), 5);
        let notes = totals.findings.iter().filter(|finding| finding.severity == Severity::Info).count();
        let aside =
            [(notes, "for information"), (totals.ignored.len(), "ignored")].into_iter().filter(|(count, _)| *count > 0);
        let aside = words::all(aside.map(|(count, kind)| format!("{count} {kind}")));
        let installs = installs.map(|(key, operand)| OperandRow::new(page, key, operand));
        let shortfall = Shortfall::of(page);
        let (headline, stats) = (Headline::new(page, &severities), stats(page));
        Ok(Overview { page, headline, stats, causes, pager, shortfall, aside, installs, trend, changes }.render()?)
    })
    .await
}

/// Errors and warnings by cause: the worst first, and among equals the newest.
fn by_cause(findings: &[Finding]) -> Vec<Vec<&Finding>> {
    let mut causes: FxHashMap<&str, Vec<&Finding>> = FxHashMap::default();
    for finding in findings.iter().filter(|finding| finding.severity > Severity::Info) {
        causes.entry(&finding.cause).or_default().push(finding);
    }
    let mut causes: Vec<_> = causes.into_iter().collect();
    causes.sort_by_cached_key(|(cause, findings)| {
        let (severity, since) = (findings.iter().map(|f| f.severity).max(), findings.iter().map(|f| f.since).min());
        (std::cmp::Reverse((severity, since)), *cause)
    });
    causes.into_iter().map(|(_, findings)| findings).collect()
}

fn stats(page: &Page) -> Stats {
    let (view, totals) = (&page.view, page.view.totals());
    let findings = |label, severity: Severity| {
        let count = totals.findings.iter().filter(|finding| finding.severity == severity).count();
        let href = page.link("/findings", &[("severity", severity.as_str())]);
        Stat::new(label, count).toned_if(count > 0, severity.as_str()).linked(href)
    };
    let pods = |label, count, state| Stat::new(label, count).linked(page.link("/workloads", &[("state", state)]));
    let short = |state| totals.shortages.get(&state).copied().unwrap_or(0);
    let others = totals.shortages.values().sum::<usize>() - short(PodState::Pending) - short(PodState::Failing);
    let unusual =
        [("Failing pods", short(PodState::Failing), "failing"), ("Other pods not running", others, "short-of-pods")];
    let unusual =
        unusual.into_iter().filter(|(_, count, _)| *count > 0).map(|(label, count, state)| pods(label, count, state));
    let troubles = [
        findings("Error findings", Severity::Error),
        findings("Warning findings", Severity::Warning),
        pods("Pending pods", short(PodState::Pending), "waiting"),
    ];
    let size = |label, count, section| match page.may_open(section) {
        true => Stat::new(label, count).linked(page.link(section, &[])),
        false => Stat::new(label, count),
    };
    let sizes = [
        size("Pools", view.nodes.pools().len(), "/pools"),
        size("Nodes", view.nodes.nodes().len(), "/nodes"),
        Stat::new("Pods", totals.pod_count).linked(page.link("/workloads", &[("sort", "-pods")])),
    ];
    Stats(troubles.into_iter().chain(unusual).chain(sizes).collect())
}

/// The last week, or as much of it as is recorded.
async fn trend(page: &Page) -> Result<Option<Trend>, Error> {
    // The record counts the causes of all namespaces together.
    let Ok(record) = page.record().whole() else { return Ok(None) };
    let week_ago = page.now.checked_sub(SignedDuration::from_hours(7 * 24)).unwrap_or(page.now);
    let Some(from) = page.record().earliest().map(|first| first.max(week_ago)).filter(|from| *from < page.now) else {
        return Ok(None);
    };
    let points = unless_away(record.trend(from, page.now, 56).await)?;
    Ok(Some(Trend::new(&points, &unless_away(record.gaps(from, page.now).await)?, from, page.now)))
}
