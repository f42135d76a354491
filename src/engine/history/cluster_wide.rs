//! Entries for the settings in force, and for which kinds can be read.

use std::collections::BTreeMap;

use serde_json::Value;

use super::difference::Step;
use super::entry::{Dating, Entry, EntryType};
use super::field::{Field, FieldChange};
use super::pairs::differing;
use crate::engine::model::{Text, Unread, words};
use crate::engine::settings::Settings;

pub fn entries(step: Step) -> Vec<Entry> {
    settings(step).into_iter().chain(visibility(step)).collect()
}

fn settings(Step { before, after, time, dating, .. }: Step) -> Option<Entry> {
    if before.settings == after.settings {
        return None;
    }
    let changes = differing(fields(&before.settings), fields(&after.settings));
    let changes: Vec<_> =
        changes.map(|(field, before, after)| FieldChange::new(Field::other(field), before, after)).collect();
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
    let [old, new] = [before, after].map(|view| view.cluster_wide.not_checked.iter().map(|it| (&it.kind, it)));
    let is_partial = |unread: &Option<&Unread>| unread.map(|unread| unread.partial);
    let changed: Vec<_> = differing(old, new).filter(|(_, old, new)| is_partial(old) != is_partial(new)).collect();
    let leads =
        [(Some(false), "cannot read"), (Some(true), "cannot read some objects of kind"), (None, "can again read")];
    let sentences = leads.into_iter().filter_map(|(partial, lead)| {
        let kinds = words::all(changed.iter().filter(|(_, _, new)| is_partial(new) == partial).map(|(kind, ..)| kind));
        (!kinds.is_empty()).then(|| format!("Bayplan {lead} {kinds}"))
    });
    let entry = Entry::new(time, EntryType::VisibilityChanged, None, sentences.collect::<Vec<_>>().join(". "));
    let change = |(kind, old, new): &(&Text, Option<&Unread>, Option<&Unread>)| {
        let [before, after] = [old, new].map(|unread| unread.map(|unread| &unread.reason));
        FieldChange::new(Field::other(format!("not checked {kind}")), before, after)
    };
    (!changed.is_empty()).then(|| entry.with_changes(changed.iter().map(change).collect()))
}
