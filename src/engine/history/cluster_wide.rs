//! Entries for the settings in force, and for which kinds can be read.

use std::collections::BTreeMap;

use serde_json::Value;

use super::entry::{Dating, Entry, EntryType, FieldChange};
use super::pairs::differing;
use super::step::Step;
use crate::engine::analysis::View;
use crate::engine::model::{Text, Unread, words};
use crate::engine::settings::Settings;

pub fn entries(step: Step) -> Vec<Entry> {
    settings(step).into_iter().chain(visibility(step)).collect()
}

/// The kinds that could not be listed in one view, and could in the other.
pub fn only_unlisted_in(view: &View, other: &View) -> Vec<Text> {
    unlisted(view).filter(|kind| !unlisted(other).any(|known| known == *kind)).cloned().collect()
}

fn unlisted(view: &View) -> impl Iterator<Item = &Text> {
    view.cluster_wide.not_checked.iter().filter(|unread| !unread.partial).map(|unread| &unread.kind)
}

fn settings(Step { before, after, time, dating }: Step) -> Option<Entry> {
    if before.settings == after.settings {
        return None;
    }
    let changes = differing(fields(&before.settings), fields(&after.settings));
    let changes: Vec<_> = changes.map(|(field, before, after)| FieldChange::new(field, before, after)).collect();
    let lead = if dating == Dating::FirstSeen { "Settings in force" } else { "The settings changed" };
    let summary = format!("{lead}: {}", words::some(changes.iter().map(|change| &change.field)));
    (!changes.is_empty()).then(|| Entry::new(time, EntryType::SettingsChanged, None, summary).with_changes(changes))
}

/// Each policy by its name, and the rest by its path in the file.
fn fields(settings: &Settings) -> BTreeMap<String, String> {
    fn flatten(path: String, value: &Value, fields: &mut BTreeMap<String, String>) {
        match value {
            Value::Array(policies) if path == "policies" => {
                let name = |policy: &Value| format!("policy {}", policy["name"].as_str().unwrap_or_default());
                fields.extend(policies.iter().map(|policy| (name(policy), policy.to_string())));
            }
            Value::Array(items) if items.is_empty() => {}
            Value::Object(inner) => inner.iter().for_each(|(key, value)| {
                flatten(if path.is_empty() { key.clone() } else { format!("{path}.{key}") }, value, fields);
            }),
            Value::String(text) => _ = fields.insert(path, text.clone()),
            other => _ = fields.insert(path, other.to_string()),
        }
    }
    let mut fields = BTreeMap::new();
    flatten(String::new(), &serde_json::to_value(settings).unwrap_or_default(), &mut fields);
    fields
}

fn visibility(Step { before, after, time, .. }: Step) -> Option<Entry> {
    let [old, new] = [before, after].map(|view| {
        let unread = view.cluster_wide.not_checked.iter();
        unread.map(|Unread { kind, reason, .. }| (kind, reason))
    });
    let unread: Vec<_> = differing(old, new).filter(|(_, before, after)| before.and(*after).is_none()).collect();
    let clauses = [("Not checked", true), ("Checked again", false)].into_iter().filter_map(|(lead, is_unread)| {
        let kinds =
            words::some(unread.iter().filter(|(_, _, after)| after.is_some() == is_unread).map(|unread| unread.0));
        (!kinds.is_empty()).then(|| format!("{lead}: {kinds}"))
    });
    let summary = clauses.collect::<Vec<_>>().join(". ");
    let change = |(kind, before, after): &(_, _, _)| FieldChange::new(format!("not checked {kind}"), *before, *after);
    let entry = Entry::new(time, EntryType::VisibilityChanged, None, summary);
    (!unread.is_empty()).then(|| entry.with_changes(unread.iter().map(change).collect()))
}
