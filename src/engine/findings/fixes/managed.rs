//! Fixes for an object that Helm, Argo CD, Flux or an operator manages, where a patch would not last.

use serde_json::json;

use super::command::{Patch, name, shell_line};
use crate::engine::findings::{Fix, RuleContext};
use crate::engine::model::{ChartSource, Key, ManagedBy, kind_info};

const HELM_UPGRADE: &str = "If the chart gives a patched field another value, the next `helm upgrade` fails with a \
    conflict until the values agree or --force-conflicts is given; a release from Helm 3 reverts the field instead.";
const ARGO_SYNC: &str =
    "Argo CD shows the application as OutOfSync, and reverts the patch at the next sync, or by itself with selfHeal.";

/// Marks a fix that edits the subject as a stopgap if the subject is managed, and attaches the lasting change.
/// `change` is its summary without what its command does. `patch` makes the edit, unless it is inside a string or in fields that are not known.
pub fn with_lasting_change(cx: &RuleContext, fix: Fix, change: &str, patch: Option<&Patch>) -> Fix {
    let Some(meta) = cx.subject.meta.filter(|_| !cx.subject.is_manifest()) else { return fix };
    let Some(manager) = &meta.managed_by else { return fix };
    // What a Flux Kustomization applies is plain YAML, even if a chart once rendered it.
    let (key, chart) = (&cx.subject.key, meta.chart.as_deref().filter(|_| !matches!(manager, ManagedBy::Flux(_))));
    let flux_release = chart.and_then(|chart| chart.flux_release.as_ref());
    let (place, consequence) = match (manager, flux_release) {
        (ManagedBy::Helm(_), Some(name)) => (
            format!("the values of Flux HelmRelease {name} ({manager})"),
            format!("Flux reverts the patch if drift detection is on. {HELM_UPGRADE}"),
        ),
        (ManagedBy::Helm(_), None) => (format!("the values of {manager}"), HELM_UPGRADE.to_owned()),
        (ManagedBy::ArgoCd(_), _) => (format!("the source of {manager}"), ARGO_SYNC.to_owned()),
        (ManagedBy::Flux(_), _) => {
            (format!("the source of {manager}"), "Flux reverts the patch at its next reconciliation.".to_owned())
        }
        (ManagedBy::Owner(_), _) => {
            let caveat = fix.command.as_ref().map_or("", |_| " The command is a stopgap, which the owner may revert.");
            return Fix {
                summary: format!("Change its {manager}, so that the fix lasts. {}{caveat}", fix.summary),
                ..fix
            };
        }
    };

    let change = if fix.command.is_some() { change } else { &fix.summary };
    let mut lasting =
        Fix { summary: format!("Change {place}, so that the fix lasts. {change}"), command: None, ..fix.clone() };
    match (chart, patch) {
        (Some(chart), _) if fix.yaml.as_deref().is_some_and(sets_placement) => {
            lasting.command = chart_command(cx, manager, chart);
            lasting.summary +=
                " `bayplan chart` finds the value to set; put the chart's folder or name in place of CHART.";
        }
        (None, Some(patch)) => {
            lasting.yaml = kustomize_patch(key, patch);
            lasting.summary += " Edit the manifest there, or add the YAML to its kustomization.yaml.";
        }
        _ => {}
    }
    if fix.command.is_none() {
        return lasting;
    }
    Fix {
        summary: format!("Stopgap, until {manager} is changed: {} {consequence}", lowercase_first(&fix.summary)),
        lasting: Some(Box::new(lasting)),
        ..fix
    }
}

/// Puts the lasting change before the first stopgap. Later stopgaps are other edits, and keep their own YAML.
pub fn lead_with_lasting_change(fixes: &mut Vec<Fix>) {
    let lasting: Vec<_> = fixes.iter_mut().map(|fix| fix.lasting.take()).collect();
    if let Some((index, fix)) = lasting.into_iter().enumerate().find_map(|(index, fix)| Some((index, fix?))) {
        (fixes[index].yaml, fixes[index].what_if) = (None, None);
        fixes.insert(index, *fix);
    }
}

/// Whether the edit is to a field whose values `bayplan chart` finds.
fn sets_placement(yaml: &str) -> bool {
    let yaml = yaml.to_lowercase();
    ["nodeselector", "affinity", "tolerations"].iter().any(|field| yaml.contains(field))
}

fn lowercase_first(sentence: &str) -> String {
    let mut characters = sentence.chars();
    characters.next().into_iter().flat_map(char::to_lowercase).chain(characters).collect()
}

fn chart_command(cx: &RuleContext, manager: &ManagedBy, chart: &ChartSource) -> Option<String> {
    let namespace = name(chart.namespace.as_ref().unwrap_or(&cx.subject.key.namespace))?;
    let scope = if namespace.is_empty() { Vec::new() } else { vec!["-n", namespace] };
    let inspect = |flags: &[&str]| shell_line(&[&["bayplan", "chart", "CHART"], flags, &scope].concat());
    match manager {
        ManagedBy::Helm(release) => {
            let context = Vec::from_iter(cx.cluster().context().into_iter().flat_map(|it| ["--kube-context", it]));
            let values = [&["helm", "get", "values", name(release)?, "-o", "yaml"], &scope[..], &context].concat();
            Some(format!("{} | {}", shell_line(&values)?, inspect(&["-f", "-", "--release", release])?))
        }
        // Argo CD keeps no Helm release to ask for the values.
        _ => inspect(&[]),
    }
}

fn kustomize_patch(key: &Key, patch: &Patch) -> Option<String> {
    let known = || (key.kind.as_str(), kind_info(&key.kind).map_or("", |info| info.group));
    let (kind, group) = key.kind.split_once('.').unwrap_or_else(known);
    let mut body = patch.body().clone();
    // Kustomize wants a merge patch to look like an object, but takes its version and name from the target.
    if body.is_object() {
        body["apiVersion"] = format!("{group}/v1").trim_start_matches('/').into();
        body["kind"] = kind.into();
        body["metadata"]["name"] = json!(key.name);
    }
    let entry = json!({"target": {"kind": kind, "name": key.name}, "patch": serde_saphyr::to_string(&body).ok()?});
    serde_saphyr::to_string(&json!({"patches": [entry]})).ok()
}
