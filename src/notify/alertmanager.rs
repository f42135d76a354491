//! Alertmanager's form. The labels are an alert's identity, so whatever can change is an annotation.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::links::Links;
use super::wording;
use crate::engine::alerts::Notice;

pub const PATH: &str = "/api/v2/alerts";
/// How long an alert fires if it is not sent again. With Alertmanager's five minutes, a dead Bayplan would resolve all.
pub const LIFETIME: SignedDuration = SignedDuration::from_hours(24);

/// A resolved alert ended at `time`; a firing alert lasts from `now`.
pub fn alert(notice: &Notice, receiver: &str, time: Timestamp, now: Timestamp, links: &Links) -> Value {
    let ends = if notice.is_firing() { now.saturating_add(LIFETIME).unwrap_or(now) } else { time.min(now) };
    let annotations = [
        ("summary", Some(notice.summary.clone())),
        ("subjects", Some(wording::subjects(notice, 20))),
        ("change", notice.change_with_author()),
        ("fix", notice.fix.clone()),
        ("command", notice.command.clone()),
        ("acknowledged", notice.acknowledged.clone()),
        ("remains", notice.remains.clone()),
    ];
    // Later labels win.
    let routed = notice.labels.iter().map(|(name, value)| (name.as_str(), Some(value.to_string())));
    let labels = [("severity", Some(notice.severity.to_string()))].into_iter().chain(routed).chain([
        ("alertname", Some(if notice.is_about_findings() { "BayplanFinding" } else { "BayplanBlind" }.to_owned())),
        ("code", Some(notice.code.to_string())),
        ("cause", Some(notice.cause.to_string())),
        // Else another receiver or cluster with the same cause would resolve this one's alert.
        ("receiver", Some(receiver.to_owned())),
        ("cluster", links.cluster.as_ref().map(ToString::to_string)),
        ("cluster_uid", notice.cluster.as_ref().map(ToString::to_string)),
    ]);
    json!({
        "labels": present(labels),
        "annotations": present(annotations),
        "startsAt": notice.since.min(ends).min(now),
        "endsAt": ends,
        "generatorURL": links.about(std::slice::from_ref(notice)),
    })
}

fn present<'a>(fields: impl IntoIterator<Item = (&'a str, Option<String>)>) -> Value {
    fields.into_iter().filter_map(|(name, value)| Some((name, value.filter(|value| !value.is_empty())?))).collect()
}
