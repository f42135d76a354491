//! The report as SARIF 2.1.0, for code-scanning services. Ignored findings are left out, because GitHub does not read
//! `suppressions` and would open alerts for them.

use std::collections::BTreeSet;
use std::path::Path;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::report::{Report, Reported};
use super::text::not_checked_sentences;
use crate::engine::model::{Code, Key, Severity};
use crate::lint::Location;

const URI_PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

pub fn of(reports: &[Report]) -> Value {
    let findings = reports.iter().flat_map(|report| report.findings.iter().map(move |reported| (report, reported)));
    let codes: BTreeSet<_> = findings.clone().map(|(_, reported)| reported.finding.code).collect();
    let rules = codes.into_iter().map(rule);
    let driver = json!({"name": "bayplan", "version": env!("CARGO_PKG_VERSION"), "rules": rules.collect::<Value>()});
    let notes = reports.iter().flat_map(|report| {
        let notes = report.notes.iter().cloned().chain(not_checked_sentences(report)).map(|note| ("note", note));
        let all = notes.chain(report.failure.clone().map(|why| ("error", why)));
        all.map(|(level, note)| json!({"level": level, "message": {"text": report.placed(&note)}}))
    });
    let is_whole = reports.iter().all(|report| report.failure.is_none());
    json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": driver},
            "invocations": [{"executionSuccessful": is_whole, "toolExecutionNotifications": notes.collect::<Value>()}],
            "columnKind": "unicodeCodePoints",
            "results": findings.map(result).collect::<Value>(),
        }],
    })
}

fn rule(code: Code) -> Value {
    json!({
        "id": code,
        "shortDescription": {"text": code.help()},
        "fullDescription": {"text": code.help()},
        "help": {"text": code.help()},
        "defaultConfiguration": {"level": level(code.severity())},
    })
}

fn level(severity: Severity) -> &'static str {
    if severity == Severity::Info { "note" } else { severity.as_str() }
}

fn result((report, Reported { finding, location, .. }): (&Report, &Reported)) -> Value {
    let mut text = report.placed(&format!("{}: {}", finding.subject, finding.summary));
    text.extend(finding.fixes.first().map(|fix| format!("\nFix: {}", fix.summary)));
    text.extend(
        location.iter().filter_map(|at| at.template.as_ref()).map(|template| format!("\nRendered from {template}.")),
    );
    let mut fingerprint = format!("{}:{}:{}", finding.code, finding.subject, finding.cause);
    fingerprint.extend(report.cluster.iter().map(|cluster| format!(":{cluster}")));
    let place = json!({
        "logicalLocations": [{"fullyQualifiedName": finding.subject, "kind": "resource"}],
        "physicalLocation": location.as_ref().map_or_else(|| in_cluster(&finding.subject), in_file),
    });
    json!({
        "ruleId": finding.code,
        "level": level(finding.severity),
        "message": {"text": text},
        "locations": [place],
        "partialFingerprints": {"bayplan/v1": fingerprint},
    })
}

/// GitHub refuses a whole upload for one result with no file, so an object in the cluster is given a path of its own.
fn in_cluster(subject: &Key) -> Value {
    let uri = format!("cluster/{}", utf8_percent_encode(&subject.to_string(), URI_PATH));
    json!({"artifactLocation": {"uri": uri}, "region": {"startLine": 1}})
}

fn in_file(location: &Location) -> Value {
    let name = location.file.name.replace(std::path::MAIN_SEPARATOR, "/");
    let scheme = if Path::new(&name).is_absolute() { "file://" } else { "" };
    let uri =
        format!("{scheme}{}", utf8_percent_encode(name.trim_start_matches("./").trim_matches(['<', '>']), URI_PATH));
    let (start, end) = (location.span.start, location.span.end.max(location.span.start));
    let region = json!({
        "startLine": start.line, "startColumn": start.column + 1, "endLine": end.line, "endColumn": end.column + 1,
    });
    json!({"artifactLocation": {"uri": uri}, "region": region})
}
