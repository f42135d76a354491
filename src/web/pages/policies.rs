//! `/policies` and `/policies/{name}`: how far each policy is kept, what to edit, and when it was broken.

use askama::Template;

use super::move_plan::MovePlan;
use super::parts::{
    Badge, Bar, Few, Filters, Gauge, Link, Pager, Stat, Stats, SubjectLink, clip, exact, id, natural_subject,
};
use super::report::about_unobserved;
use super::workloads::WorkloadRow;
use super::{Answer, Page};
use crate::engine::analysis::{PolicyReport, Workload};
use crate::engine::findings::Verdict;
use crate::engine::model::{Requirement, words};
use crate::engine::settings::Policy;
use crate::web::error::unless_away;

const WORST_FIRST: [Verdict; 6] = [
    Verdict::Outside,
    Verdict::Intruder,
    Verdict::Nowhere,
    Verdict::NotPinned,
    Verdict::PinnedByVolumes,
    Verdict::Compliant,
];
const MAX_BREACHES: usize = 1000;

struct Summary {
    id: String,
    name: Link,
    rule: String,
    status: Badge,
    progress: Gauge,
    notes: Vec<String>,
    rows: Few<(Badge, WorkloadRow)>,
}

#[derive(Template)]
#[template(path = "policies.html")]
struct Policies<'a> {
    page: &'a Page,
    policies: Vec<Summary>,
    pager: Pager,
}

#[derive(Template)]
#[template(path = "policy.html")]
struct PolicyPage<'a> {
    page: &'a Page,
    policy: Summary,
    stats: Stats,
    move_plan: Option<MovePlan>,
    filters: Filters,
    pager: Pager,
    breaches: Vec<Breach>,
    breaches_pager: Pager,
    is_cut: bool,
    /// About the times in which a breach could not have been seen.
    caveat: Option<String>,
}

struct Breach {
    subject: SubjectLink,
    verdict: Badge,
    since: String,
    until: Option<String>,
    length: String,
}

fn count(report: &PolicyReport, verdict: Verdict) -> usize {
    report.workloads.iter().filter(|(_, has)| *has == verdict).count()
}

fn worst_first<'a>(report: &PolicyReport<'a>, keep: impl Fn(Verdict) -> bool) -> Vec<(&'a Workload, Verdict)> {
    let mut kept: Vec<_> = report.workloads.iter().copied().filter(|(_, verdict)| keep(*verdict)).collect();
    kept.sort_by_cached_key(|(workload, verdict)| {
        (WORST_FIRST.iter().position(|known| known == verdict), natural_subject(&workload.subject))
    });
    kept
}

/// The policy as a sentence.
pub fn rule(policy: &Policy) -> String {
    let namespaces =
        (!policy.namespaces.is_empty()).then(|| format!("workloads in {}", words::all(&policy.namespaces)));
    let covered = words::all(namespaces.into_iter().chain(policy.workloads.iter().map(ToString::to_string)));
    let selector = Requirement::describe_all(&policy.node_selector);
    let place = match (policy.every_node, selector.is_empty()) {
        (true, true) => "every node".to_owned(),
        (true, false) => format!("every node with {selector}"),
        (false, _) => format!("nodes with {selector}"),
    };
    let alone = if policy.exclusive { ", and nothing else does" } else { "" };
    let except =
        if policy.except.is_empty() { String::new() } else { format!(" Except {}.", words::all(&policy.except)) };
    clip(&format!("Covers {covered}. They belong on {place}{alone}.{except}"), 1200)
}

impl Summary {
    fn new(page: &Page, report: &PolicyReport, rows: Few<(&Workload, Verdict)>) -> Self {
        let [outside, intruding, nowhere, not_pinned, held, compliant] =
            WORST_FIRST.map(|verdict| count(report, verdict));
        let covered = outside + nowhere + not_pinned + held + compliant;
        let row = |(workload, verdict): (&Workload, Verdict)| (verdict.into(), WorkloadRow::new(page, workload));
        Self {
            id: id(&report.policy.name),
            name: page.item("/policies", &report.policy.name),
            rule: rule(report.policy),
            status: match () {
                _ if outside + intruding > 0 => Badge::new("error", "broken"),
                _ if !report.notes.is_empty() => Badge::new("warning", "check the policy"),
                _ if nowhere > 0 => Badge::new("warning", "not all can run"),
                _ if not_pinned + held > 0 => Badge::new("warning", "not enforced"),
                _ => Badge::new("ok", "kept"),
            },
            progress: Gauge {
                bar: Bar::stacked(
                    [(compliant, "ok"), (held, "info"), (not_pinned, "warning"), (outside + nowhere, "error")],
                    covered,
                ),
                text: format!("{compliant} of {covered} compliant"),
            },
            notes: report.notes.iter().map(|note| clip(note, 600)).collect(),
            rows: rows.map(row),
        }
    }
}

pub async fn list(page: Page) -> Answer {
    page.render(|page| {
        let (reports, pager) = page.paged("page", page.view.policies(), 10);
        let summary = |report: &PolicyReport| {
            Summary::new(page, report, Few::of(worst_first(report, |verdict| verdict != Verdict::Compliant), 8))
        };
        Ok(Policies { page, policies: reports.iter().map(summary).collect(), pager }.render()?)
    })
    .await
}

pub async fn show(page: Page) -> Answer {
    let (_, name) = page.section_and_name();
    let breaches = unless_away(page.record().whole()?.breaches(&name, page.now, MAX_BREACHES).await)?;
    let interruptions = unless_away(page.record().interruptions().await)?;
    let moves = page.latest(page.service.policy_moves()?).await;
    page.render(move |page| {
        let report = page.view.policies().into_iter().find(|report| report.policy.name == *name);
        let report = report.ok_or_else(|| page.missing(&format!("policy {name}")))?;
        let (wanted, is_sought) = (page.params.parse::<Verdict>("verdict")?, page.params.object_searcher());
        let mut rows = worst_first(&report, |verdict| wanted.is_none_or(|wanted| wanted == verdict));
        rows.retain(|(workload, _)| is_sought(&workload.subject));
        let (rows, pager) = page.paged("page", rows, 40);
        let stat = |label, verdict: Verdict| {
            let number = count(&report, verdict);
            let stat = Stat::new(label, number).toned_if(number > 0, Badge::from(verdict).tone);
            stat.linked(page.with(&[("verdict", verdict.as_str()), ("page", "")]))
        };
        let stats = Stats(vec![
            stat("Compliant", Verdict::Compliant),
            stat("Not pinned", Verdict::NotPinned),
            stat("Pinned by volumes", Verdict::PinnedByVolumes),
            stat("With no node", Verdict::Nowhere),
            stat("Outside", Verdict::Outside),
            stat("Intruders", Verdict::Intruder),
            Stat::new("Its nodes", report.nodes.len()),
        ]);
        let is_cut = breaches.len() >= MAX_BREACHES;
        let (breaches, breaches_pager) = page.paged("breaches-page", breaches, 25);
        let breach = |span: crate::store::Breach| {
            let since = interruptions.bounds(span.since);
            let until = span.until.filter(|until| *until <= page.now).map(|until| interruptions.bounds(until));
            Breach {
                subject: page.subject(&span.value.0),
                verdict: span.value.1.into(),
                since: since.describe(exact),
                until: until.map(|until| until.describe(exact)),
                length: since.length_until(until.unwrap_or_else(|| interruptions.bounds_of_now(page.now))),
            }
        };
        Ok(PolicyPage {
            page,
            policy: Summary::new(page, &report, Few { items: rows, more: 0 }),
            stats,
            move_plan: MovePlan::of(
                page,
                &report,
                moves.as_ref().and_then(|table| table.result.get(&report.policy.name)),
            ),
            filters: filters(page),
            pager,
            breaches: breaches.into_iter().map(breach).collect(),
            breaches_pager,
            is_cut,
            caveat: about_unobserved(&interruptions.of_placement(jiff::Timestamp::MIN, page.now)),
        }
        .render()?)
    })
    .await
}

pub fn filters(page: &Page) -> Filters {
    let verdicts = page.choice("verdict", "Verdict", Verdict::ALL.iter().map(|verdict| verdict.as_str()));
    let verdicts = verdicts.labelled(|name| name.parse().ok().map(Verdict::label));
    page.filters(vec![page.text_field("q", "Search", "Name"), verdicts])
}
