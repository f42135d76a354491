//! The report as a comment on a pull request. Whatever comes from a cluster or a manifest stays text: it makes no link,
//! mention, image or markup.

use super::plan::{POOL_COLUMNS, WORKLOAD_COLUMNS, pool_rows, remarks, workload_rows};
use super::report::{Report, Reported};
use super::text::{not_checked_sentences, tally};
use crate::cli::terminal::safe;
use crate::engine::model::words;
use crate::engine::plan::remedies::Remedy;

/// GitHub refuses a comment of more than 65,536 characters. The rest is left for what a workflow adds.
const MAX_BYTES: usize = 60_000;
/// Kept back in each report for the headings and for the lines that say what was left out.
const RESERVED_BYTES: usize = 1000;
/// With less than this for each cluster, a fleet gets only the verdicts.
const MIN_REPORT_BYTES: usize = 5000;
const MAX_SENTENCE_CHARS: usize = 600;

pub fn of(reports: &[Report]) -> String {
    if let [report @ Report { cluster: None, .. }] = reports {
        return of_one(report, MAX_BYTES);
    }
    let row = |report: &Report| [report.cluster.clone().unwrap_or_default(), super::text::verdict(report)];
    let mut whole = Page { text: "### Bayplan\n".to_owned(), limit: MAX_BYTES };
    whole.table(["Cluster", "Result"], reports.iter().map(row).collect(), MAX_BYTES / 2);
    let checked: Vec<&Report> = reports.iter().filter(|report| report.failure.is_none()).collect();
    let each = (MAX_BYTES - whole.text.len()) / checked.len().max(1);
    checked
        .iter()
        .filter(|_| each >= MIN_REPORT_BYTES)
        .for_each(|it| whole.text += &format!("\n{}", of_one(it, each - 1)));
    whole.text
}

fn of_one(report: &Report, max_bytes: usize) -> String {
    let mut page = Page { text: String::new(), limit: max_bytes - RESERVED_BYTES };
    let place =
        report.cluster.iter().map(|name| format!(" on {}", text(&words::one_line(name, 60)))).collect::<String>();
    let verdict = report.plan.as_ref().map_or_else(|| tally(report), |plan| plan.outcome.to_string());
    page.text = format!("### Bayplan{place}: {verdict}\n");
    let checked = format!("Checked {}: {}.", report.scope, tally(report));
    let lead = report.plan.iter().map(|plan| &plan.summary).chain([&checked]);
    page.blocks(lead.map(|sentence| format!("\n{}\n", text(sentence))).collect(), "sentence", max_bytes);
    if let Some(plan) = &report.plan {
        page.table(WORKLOAD_COLUMNS, workload_rows(plan), max_bytes / 4);
        page.blocks(remarks(plan).iter().map(|it| format!("\n{}\n", text(it))).collect(), "remark", max_bytes / 20);
        page.table(POOL_COLUMNS, pool_rows(plan), max_bytes / 10);
    }
    let mut release = None;
    let findings = report.groups().into_iter().map(|group| {
        let name = group[0].release.as_deref().unwrap_or("Findings");
        let heading = (release.replace(name) != Some(name)).then(|| format!("\n#### {}\n\n", text(name)));
        heading.unwrap_or_default() + &finding(&group)
    });
    page.blocks(findings.collect(), "finding", max_bytes / 2);
    let remedies = report.plan.iter().flat_map(|plan| &plan.remedies).map(remedy);
    page.list("Remedies", remedies.collect(), "remedy item");
    let notes = report.notes.iter().cloned().chain(not_checked_sentences(report));
    page.list("Notes", notes.map(|note| format!("- Note: {}\n", text(&note))).collect(), "note");
    page.text
}

/// A text that stays within a limit by leaving out whole rows and items.
struct Page {
    text: String,
    limit: usize,
}

impl Page {
    /// Adds the first blocks, up to `max_bytes` of them, and says how many more there are.
    fn blocks(&mut self, blocks: Vec<String>, noun: &str, max_bytes: usize) {
        let limit = self.limit.min(self.text.len() + max_bytes);
        for (shown, block) in blocks.iter().enumerate() {
            if self.text.len() + block.len() > limit {
                let more = words::count(blocks.len() - shown, &format!("more {noun}"));
                self.text += &format!("\n…and {more}; `-o json` has them all.\n");
                return;
            }
            self.text += block;
        }
    }

    fn list(&mut self, title: &str, items: Vec<String>, noun: &str) {
        if !items.is_empty() {
            self.text += &format!("\n#### {title}\n\n");
            self.blocks(items, noun, self.limit / 10);
        }
    }

    fn table<const N: usize>(&mut self, columns: [&str; N], rows: Vec<[String; N]>, max_bytes: usize) {
        if !rows.is_empty() {
            self.text += &format!("\n| {} |\n|{}\n", columns.join(" | "), " --- |".repeat(N));
            let row = |cells: &[String; N]| format!("| {} |\n", cells.each_ref().map(|cell| text(cell)).join(" | "));
            self.blocks(rows.iter().map(row).collect(), "row", max_bytes);
        }
    }
}

fn finding(group: &[&Reported]) -> String {
    let first = &group[0].finding;
    let subjects = group.iter().map(|Reported { finding, location, .. }| {
        let place = location.as_ref().map(|at| match &at.template {
            Some(template) => format!(" ({template})"),
            None => format!(" ({}:{})", at.file.name, at.span.start.line),
        });
        format!("{}{}", finding.subject, place.unwrap_or_default())
    });
    let subjects = subjects.map(|subject| text(&subject)).collect::<Vec<_>>();
    let subjects = if subjects.len() > 20 { words::some(subjects) } else { words::all(subjects) };
    let fix = first.fixes.first().map(|fix| format!("  - Fix: {}\n", text(&fix.summary))).unwrap_or_default();
    format!("- **{}** `{}` {subjects}: {}\n{fix}", first.severity, first.code, text(&first.summary))
}

fn remedy(Remedy { summary, command, outcome }: &Remedy) -> String {
    let command = command.as_ref().map(|command| format!(" {}", code(&safe(command)))).unwrap_or_default();
    format!("- **{outcome}** after this: {}{command}\n", text(summary))
}

/// Plain words stay as they are, and every other word is set as code.
fn text(sentence: &str) -> String {
    let word = |word: &str| {
        let inner = word.trim_start_matches('(');
        let core = inner.trim_end_matches(['.', ',', ';', ':', ')']);
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "%'-→…".contains(c);
        let (before, after) = (&word[..word.len() - inner.len()], &inner[core.len()..]);
        match core.chars().all(is_plain) {
            true => word.to_owned(),
            false => format!(
                "{before}{}{after}",
                code(core.strip_prefix('`').and_then(|it| it.strip_suffix('`')).unwrap_or(core))
            ),
        }
    };
    words::one_line(&safe(sentence), MAX_SENTENCE_CHARS).split(' ').map(word).collect::<Vec<_>>().join(" ")
}

/// Backticks cannot hold every text, least of all in a table, so the unusual is written in HTML entities.
fn code(text: &str) -> String {
    let is_tame = |c: char| c.is_ascii_alphanumeric() || " ./=:_\"'%,+-{}".contains(c);
    if !text.is_empty() && text.chars().all(is_tame) {
        return format!("`{text}`");
    }
    let escaped = |c: char| if c.is_ascii_punctuation() { format!("&#{};", c as u32) } else { c.to_string() };
    format!("<code>{}</code>", text.chars().map(escaped).collect::<String>())
}
