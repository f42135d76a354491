//! Fixes that let the API server take a workload's pods as they are. The caller has seen that nothing else refuses them.

use std::collections::BTreeMap;

use serde_json::Value;

use super::command::{Kubectl, Patch};
use super::rehearsal::{Rehearsal, Remake};
use super::restart::all_of;
use crate::engine::findings::{Fix, RuleContext, Spec};
use crate::engine::model::{FieldPath, Key, Kind, Resources, Text, quantity, words};

const RETRY: &str =
    "Nothing is restarted; a controller whose pods have long been refused may take 17 minutes to try again.";

/// `None` unless the missing pods would then have nodes.
fn offer(cx: &RuleContext, spec: &Spec, change: &str, command: Option<String>) -> Option<Fix> {
    let placed = Rehearsal::unchanged(cx, spec).run(Remake::Only(&[]))?;
    Some(Fix { summary: format!("{change} {RETRY}{}", placed.caveat()), command, ..Fix::default() })
}

pub fn create_account(cx: &RuleContext, spec: &Spec, name: &Text) -> Option<Fix> {
    let command = Kubectl::of(cx).on(&Key::of(Kind::ServiceAccount, &cx.subject.key.namespace, name), &["create"], &[]);
    offer(cx, spec, &format!("Create ServiceAccount {name}, which gives it no permissions of its own."), command)
}

/// `limits` are the new ones, by quota.
pub fn raise_quotas(cx: &RuleContext, spec: &Spec, limits: &BTreeMap<Key, Resources>) -> Option<Fix> {
    limits.first_key_value()?;
    let changes = limits.iter().map(|(key, hard)| {
        let amounts = hard.iter().map(|(name, amount)| format!("{} {name}", exactly(name, *amount)));
        format!("ResourceQuota {} to {}", key.name, words::all(amounts))
    });
    let patches = limits.iter().map(|(key, hard)| {
        let edit =
            |(name, amount): (&Text, &i64)| (FieldPath::of(&["spec", "hard", name]), exactly(name, *amount).into());
        Kubectl::of(cx).patch(key, &Patch::new(&Value::Null, &hard.iter().map(edit).collect::<Vec<_>>()))
    });
    let fix = offer(cx, spec, &format!("Raise {}.", words::all(changes)), all_of(patches))?;
    Some(Fix { steady: Some("raise the quota".to_owned()), ..fix })
}

/// As a person would write it, unless that would round it.
fn exactly(resource: &str, amount: i64) -> String {
    let shown = quantity::display(resource, amount);
    match amount % (1 << 20) {
        _ if quantity::parse(resource, &shown) == Some(amount) => shown,
        0 => format!("{}Mi", amount >> 20),
        _ => amount.to_string(),
    }
}
