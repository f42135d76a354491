//! The report for a person at a terminal, in the manner of a compiler.

use std::collections::{BTreeMap, BTreeSet};

use annotate_snippets::{AnnotationKind, Element, Group, Level, Origin, Renderer, Snippet};

use super::plan::{POOL_COLUMNS, WORKLOAD_COLUMNS, pool_rows, remarks, workload_rows};
use super::report::{Reach, Report, Reported};
use crate::cli::terminal::{self, Tone, paint, safe};
use crate::cli::what_if::remedy;
use crate::cli::what_if::verdict::outcome_label;
use crate::engine::findings::{Fix, Shortage};
use crate::engine::model::{Severity, words};
use crate::engine::plan::manifests::Plan;
use crate::engine::simulation::Outcome;
use crate::lint::Location;

const MAX_SHORTAGES: usize = 20;
const LINES_BEFORE: usize = 2;
/// Longer lines, such as a whole object in JSON, make no useful excerpt.
const MAX_LINE_BYTES: usize = 1000;
const MAX_FIXES: usize = 3;

pub fn of(reports: &[Report]) -> String {
    let (mut details, mut rows) = (String::new(), Vec::new());
    for report in reports {
        let Some(cluster) = &report.cluster else { return of_one(report) };
        if report.failure.is_none() {
            details += &format!("== {} ==\n{}\n", safe(cluster), of_one(report));
        }
        rows.push([safe(cluster), safe(verdict(report))]);
    }
    details + &columns(["Cluster", "Result"], rows).join("\n") + "\n"
}

/// One cluster's result in a line.
pub fn verdict(report: &Report) -> String {
    if let Some(why) = &report.failure {
        return format!("not checked: {}", words::one_line(why, 300));
    }
    let is_stuck = |it: &&Reported| it.finding.code.keeps_pods_off() && it.finding.severity > Severity::Info;
    let stuck: BTreeSet<_> = report.findings.iter().filter(is_stuck).map(|it| &it.finding.subject).collect();
    let stuck = (!stuck.is_empty()).then(|| format!("would not schedule: {}", words::some(stuck)));
    let unread = report.not_checked.iter().map(|unread| &unread.kind);
    let unread = (!report.not_checked.is_empty()).then(|| format!("not checked: {}", words::some(unread)));
    let outcome = report.plan.as_ref().map(|plan| plan.outcome.to_string());
    [outcome, Some(tally(report)), stuck, unread].into_iter().flatten().collect::<Vec<_>>().join("; ")
}

fn of_one(report: &Report) -> String {
    let renderer = if terminal::colour() { Renderer::styled() } else { Renderer::plain() };
    let mut release = None;
    let diagnostics = report.groups().into_iter().map(|group| {
        let is_next = std::mem::replace(&mut release, group[0].release.as_ref()) != release;
        let heading = is_next
            .then(|| paint(Tone::Strong, format!("{}:", release.map_or("In no release", String::as_str))) + "\n");
        heading.unwrap_or_default() + &renderer.render(&[diagnostic(group[0], &group[1..])]) + "\n"
    });
    let remedies = report.plan.iter().filter(|plan| !plan.remedies.is_empty()).map(|plan| {
        let lines = plan.remedies.iter().map(|it| format!("  {}\n", remedy(it))).collect::<String>();
        format!("{}\n{lines}", paint(Tone::Strong, "Remedies, each with the outcome after it"))
    });
    let lead = report.plan.iter().map(|plan| overview(report, plan));
    let ignored = report.ignored.iter().filter_map(|Reported { finding, .. }| {
        let rule = finding.ignored.as_ref()?;
        let until = rule.until.map(|day| format!(" (until {day})")).unwrap_or_default();
        Some(format!("ignored[{}]: {}: {}{until}", finding.code, finding.subject, rule.reason))
    });
    let notes = report.notes.iter().cloned().chain(not_checked_sentences(report)).map(|note| format!("note: {note}"));
    let short = report
        .unexplained()
        .take(MAX_SHORTAGES)
        .map(|(subject, it)| format!("note: {subject}: {}. {}", it.clause(), it.detail));
    let more = report.unexplained().count().saturating_sub(MAX_SHORTAGES);
    let notes = short.chain((more > 0).then(|| format!("note: and {more} more; -o json has them all"))).chain(notes);
    let closing = [format!("Checked {}: {}.", report.scope, tally(report))].into_iter().chain(table(&report.reach));
    lead.chain(diagnostics)
        .chain(remedies)
        .chain(ignored.chain(notes).chain(closing).map(safe))
        .map(|block| block + "\n")
        .collect()
}

/// The verdict, and what changes.
fn overview(report: &Report, plan: &Plan) -> String {
    let errors = report.count(Severity::Error);
    let besides = (errors > 0 && plan.outcome < Outcome::Breaks)
        .then(|| format!(" The manifests have {} besides.", words::count(errors, "error")));
    let verdict = format!("{} {}{}", outcome_label(plan.outcome), safe(&plan.summary), besides.unwrap_or_default());
    let blocks = [
        vec![verdict],
        columns(WORKLOAD_COLUMNS, workload_rows(plan)),
        remarks(plan).into_iter().map(safe).collect(),
        columns(POOL_COLUMNS, pool_rows(plan)),
    ];
    let blocks = blocks.into_iter().filter(|lines| !lines.is_empty()).map(|lines| lines.join("\n") + "\n");
    blocks.collect::<Vec<_>>().join("\n")
}

/// One sentence for each reason.
pub fn not_checked_sentences(report: &Report) -> Vec<String> {
    let mut kinds_by_reason = BTreeMap::<_, Vec<_>>::new();
    for unread in &report.not_checked {
        kinds_by_reason.entry((unread.partial, &unread.reason)).or_default().push(&unread.kind);
    }
    let sentences = kinds_by_reason.into_iter().map(|((is_partial, reason), kinds)| match is_partial {
        true => format!("Not checked: {reason}."),
        false => format!("Not checked ({reason}): {}.", words::all(kinds)),
    });
    sentences.collect()
}

pub fn tally(report: &Report) -> String {
    let counts = [(Severity::Error, "error"), (Severity::Warning, "warning"), (Severity::Info, "info finding")];
    let counts =
        counts.map(|(severity, noun)| (report.count(severity), noun)).into_iter().filter(|(count, _)| *count > 0);
    let found = words::all(counts.map(|(count, noun)| words::count(count, noun)));
    let ignored = if report.ignored.is_empty() { String::new() } else { format!("; {} ignored", report.ignored.len()) };
    let mut pods = BTreeMap::<_, u32>::new();
    for (_, shortage) in report.unexplained() {
        let total = pods.entry((shortage.state, shortage.is_within_grace)).or_default();
        *total = total.saturating_add(shortage.pods);
    }
    let short = pods.into_iter().map(|((state, is_within_grace), pods)| {
        Shortage { state, pods, is_within_grace, finding: None, detail: String::new() }.clause()
    });
    let parts: Vec<String> = [found, words::all(short)].into_iter().filter(|part| !part.is_empty()).collect();
    match (parts.is_empty(), &report.incomplete) {
        (true, None) => format!("no findings{ignored}"),
        (true, Some(_)) => format!("incomplete{ignored}"),
        (false, _) => parts.join("; ") + &ignored,
    }
}

fn diagnostic(Reported { finding, location, .. }: &Reported, others: &[&Reported]) -> Group<'static> {
    let level = match finding.severity {
        Severity::Error => Level::ERROR,
        Severity::Warning => Level::WARNING,
        Severity::Info => Level::INFO,
    };
    let subject = safe(&finding.subject);
    let title = level.primary_title(safe(&finding.summary)).id(finding.code.as_str());
    let mut group = title.element(match location {
        Some(location) => excerpt(location, subject),
        None => Origin::path(subject).into(),
    });
    if let Some(template) = location.as_ref().and_then(|location| location.template.as_deref()) {
        group = group.element(Level::NOTE.message(format!("rendered from {}", safe(template))));
    }
    if !others.is_empty() {
        let subject = |other: &&Reported| {
            let place = other.location.as_ref().map(|at| format!(" ({}:{})", at.file.name, at.span.start.line));
            format!("\n{}", safe(format!("{}{}", other.finding.subject, place.unwrap_or_default())))
        };
        let hint = if location.is_none() { ", and `bayplan explain` gives their fixes" } else { "" };
        let subjects = others.iter().map(subject).collect::<String>();
        group = group.element(Level::NOTE.message(format!("the same is true of these{hint}:{subjects}")));
    }
    let fixes = finding.fixes.iter().take(MAX_FIXES);
    group.elements(fixes.map(|fix| Level::HELP.message(help(fix, location.is_some()))))
}

/// A manifest is fixed in its file, and a cluster with a command.
fn help(fix: &Fix, is_for_manifest: bool) -> String {
    let (first, second) = if is_for_manifest { (&fix.yaml, &fix.command) } else { (&fix.command, &fix.yaml) };
    let lines = first.iter().chain(second).take(1).flat_map(|how| how.lines());
    safe(&fix.summary) + &lines.map(|line| format!("\n  {}", safe(line))).collect::<String>()
}

fn excerpt(location: &Location, label: String) -> Element<'static> {
    let Location { file, span, .. } = location;
    let (path, first) = (safe(&file.name), span.start.line.saturating_sub(LINES_BEFORE).max(1));
    let showable = |number| file.line(number).filter(|line| line.len() <= MAX_LINE_BYTES && !location.is_secret);
    let Some(line) = showable(span.start.line) else {
        return Origin::path(path).line(span.start.line).char_column(span.start.column + 1).into();
    };
    // The lines above give the field its setting, as far as they belong to the same document.
    let above = (first..span.start.line).rev().map_while(|number| showable(number).filter(|it| !it.starts_with("---")));
    let mut above: Vec<_> = above.map(|line| safe(line) + "\n").collect();
    above.reverse();
    let (first, above) = (span.start.line - above.len(), above.concat());
    let offset = |column| above.len() + safe(line.chars().take(column).collect::<String>()).len();
    let end = if span.end.line == span.start.line { span.end.column.max(span.start.column) } else { usize::MAX };
    let mark = AnnotationKind::Primary.span(offset(span.start.column)..offset(end)).label(label);
    Snippet::source(above.clone() + &safe(line)).path(path).line_start(first).fold(false).annotation(mark).into()
}

fn table(reach: &[Reach]) -> Vec<String> {
    let sets = reach.iter().flat_map(|Reach { subject, pools, parts }| match parts.is_empty() {
        true => vec![(subject.to_string(), pools)],
        false => parts.iter().map(|(name, pools)| (format!("{subject} ({name})"), pools)).collect(),
    });
    let rows = sets.map(|(name, pools)| {
        let pools =
            pools.iter().map(|(pool, eligible, all)| format!("{pool} ({eligible} of {})", words::count(*all, "node")));
        let pools = pools.collect::<Vec<_>>().join(", ");
        [name, if pools.is_empty() { "nowhere".to_owned() } else { pools }]
    });
    let lines = columns(["Workload", "Could run in"], rows.collect());
    if reach.is_empty() { Vec::new() } else { [String::new()].into_iter().chain(lines).collect() }
}

/// Nothing, if there are no rows.
fn columns<const N: usize>(titles: [&str; N], rows: Vec<[String; N]>) -> Vec<String> {
    let heading = (!rows.is_empty()).then(|| titles.map(str::to_uppercase));
    let rows: Vec<[String; N]> = heading.into_iter().chain(rows.into_iter().map(|row| row.map(safe))).collect();
    let widths: [usize; N] =
        std::array::from_fn(|at| rows.iter().map(|row| row[at].chars().count()).max().unwrap_or(0).min(80));
    let line = |row: &[String; N]| {
        let cells = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  "));
        cells.collect::<String>().trim_end().to_owned()
    };
    rows.iter().map(line).collect()
}
