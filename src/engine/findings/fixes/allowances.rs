//! Fixes that let the API server take a workload's pods as they are. The caller has seen that nothing else refuses them.

use std::collections::BTreeMap;

use serde_json::Value;

use super::command::{Kubectl, Patch};
use super::restart::all_of;
use super::trial::{Recreate, Trial};
use crate::engine::findings::{Fix, RuleContext, Spec};
use crate::engine::model::quantity::exactly;
use crate::engine::model::{FieldPath, Key, Kind, Quota, Resources, ServiceAccount, Text, words};
use crate::engine::simulation::Change;

const RETRY: &str =
    "Nothing is restarted; a controller whose pods have long been refused may take 17 minutes to try again.";

/// `None` unless the missing pods would then have nodes.
fn offer(cx: &RuleContext, spec: &Spec, others: &[Change], change: &str, command: Option<String>) -> Option<Fix> {
    let placed = Trial { others, ..Trial::unchanged(cx, spec) }.run(Recreate::None)?;
    Some(Fix { summary: format!("{change} {RETRY}{}", placed.caveat()), command, ..Fix::default() })
}

pub fn create_account(cx: &RuleContext, spec: &Spec, name: &Text) -> Option<Fix> {
    let key = Key::of(Kind::ServiceAccount, &cx.subject.key.namespace, name);
    let command = Kubectl::of(cx).on(&key, &["create"], &[]);
    offer(
        cx,
        spec,
        &[Change::Apply(key, ServiceAccount.into())],
        &format!("Create ServiceAccount {name}, which gives it no permissions of its own."),
        command,
    )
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
    let raised = limits.iter().filter_map(|(key, hard)| {
        let mut quota = Quota::clone(cx.cluster().find(&key.namespace, &key.name)?);
        quota.hard.extend(hard.clone());
        Some(Change::Apply(key.clone(), quota.into()))
    });
    let why = "That is enough for every workload that it refuses now, and for their next rollouts.";
    let fix = offer(
        cx,
        spec,
        &raised.collect::<Vec<_>>(),
        &format!("Raise {}. {why}", words::all(changes)),
        all_of(patches),
    )?;
    Some(Fix { steady: Some("raise the quota".to_owned()), ..fix })
}
