//! Limits the view of every acceptance case to each of its namespaces in turn.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::Timestamp;

use super::limited::LimitedView;
use super::redact::{HIDDEN, Redactor, Words};
use crate::engine::analysis::{View, analyze};
use crate::engine::model::{Key, Kind, Text};
use crate::engine::settings::Settings;
use crate::query::explanation::ExplanationJson;
use crate::source::files;

fn cases() -> impl Iterator<Item = PathBuf> {
    let cases = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cases")).unwrap();
    cases.map(|entry| entry.unwrap().path())
}

fn view_of(case: &Path) -> Option<Arc<View>> {
    let settings = std::fs::read_to_string(case.join("bayplan.yaml")).map(|text| Settings::parse(&text).unwrap());
    let settings = Arc::new(settings.unwrap_or_default());
    let saved = Some(case.join("cluster.yaml")).filter(|path| path.exists())?;
    let (cluster, taken) = files::load(&[saved], &settings).ok()?;
    Some(analyze(&cluster, &settings, None, taken.unwrap_or_else(Timestamp::now)).into())
}

fn words(text: &str) -> BTreeSet<&str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '-').collect()
}

/// The first half keeps names in. The second keeps the redactor from eating sentences that have nothing to hide.
#[test]
fn a_team_learns_no_foreign_name_and_loses_nothing_else() {
    let (mut problems, mut findings) = (Vec::new(), 0);
    for (case, whole) in cases().filter_map(|case| Some((case.clone(), view_of(&case)?))) {
        let case = case.file_name().unwrap().display();
        let namespaces: BTreeSet<Text> = whole.workloads.keys().filter_map(|key| key.namespace.non_empty()).collect();
        for namespace in namespaces {
            let limited = LimitedView::of(&whole, &Arc::new([namespace.clone()].into()), None);
            let objects = whole.cluster.as_ref().unwrap().objects().map(|(key, _)| key).chain(whole.workloads.keys());
            let (own, foreign): (Vec<&Key>, _) = objects.partition(|key| key.namespace == namespace);
            assert!(limited.view.workloads.keys().all(|key| own.contains(&key)));
            for (subject, workload) in &limited.view.workloads {
                findings += workload.findings.len();
                let json = |view: &View, explanation| {
                    serde_json::to_string(&ExplanationJson::new(view, &explanation)).unwrap()
                };
                let Some(explanation) = whole.explain(subject) else { continue };
                let shown = json(&limited.view, limited.explanation(whole.explain(subject).unwrap()));
                let full = json(&whole, explanation);
                // A team can neither read a webhook's configuration nor patch a flavor.
                let mut of_admins = foreign
                    .iter()
                    .filter(|key| key.is_any(&[Kind::MutatingWebhookConfiguration, Kind::ResourceFlavor]));
                let is_for_admins = of_admins.any(|key| words(&full).contains(&*key.name));
                let foreign = foreign.iter().filter(|key| !key.namespace.is_empty());
                let leaks = foreign.filter(|key| shown.contains(&format!("{}/{}", key.namespace, key.name)));
                problems.extend(leaks.map(|key| format!("{case}: {subject} names {key}")));
                let outside: BTreeSet<&str> =
                    whole.workloads.keys().filter(|key| key.namespace != namespace).map(|key| &*key.name).collect();
                let has_secret = is_for_admins
                    || shown.contains("another namespace")
                    || !words(&full).is_disjoint(&outside)
                    || whole.workloads[subject].facts.verdicts != workload.facts.verdicts;
                let commands =
                    |json: &str| json.matches("\"command\":\"").count() + json.matches("\"yaml\":\"").count();
                if !has_secret && (shown.contains(HIDDEN) || commands(&shown) < commands(&full)) {
                    let lost = Vec::from_iter(words(&full).difference(&words(&shown)).copied());
                    problems.push(format!("{case}: {subject} loses {lost:?}"));
                }
            }
        }
    }
    assert!(findings > 50, "{findings}");
    assert!(problems.is_empty(), "if these are Bayplan's own words, update words.txt: {problems:#?}");
}

/// Whatever name of another namespace is hidden for being unknown, is hidden too if it is one of Bayplan's words.
#[test]
fn a_foreign_name_is_hidden_even_if_it_is_an_ordinary_word() {
    const WORD: &str = "prices";
    let (mut leaks, mut tried) = (BTreeSet::new(), 0);
    for whole in cases().filter_map(|case| view_of(&case)) {
        let objects = whole.cluster.as_ref().unwrap().objects().map(|(key, _)| key).chain(whole.workloads.keys());
        let names: BTreeSet<&str> =
            objects.filter(|key| !key.namespace.is_empty()).flat_map(|key| [&*key.namespace, &*key.name]).collect();
        // Any sentence could be about another team's object, so none of these counts as known.
        let redactor = Redactor::new(Arc::default(), Words::default());
        for finding in &whole.totals().findings {
            let fixes = finding.fixes.iter().flat_map(|fix| fix.command.iter().chain([&fix.summary]));
            for text in fixes.chain([&finding.summary]) {
                let is_joined = |c: char| c.is_alphanumeric() || "-_".contains(c);
                for name in names.iter().filter(|name| redactor.text(name) == HIDDEN) {
                    let places = text.match_indices(name).map(|(at, _)| (&text[..at], &text[at + name.len()..]));
                    for (before, after) in places.filter(|(a, b)| !a.ends_with(is_joined) && !b.starts_with(is_joined))
                    {
                        tried += 1;
                        let shown = redactor.text(&format!("{before}{WORD}{after}"));
                        leaks.extend(words(&shown).contains(WORD).then_some(shown));
                    }
                }
            }
        }
    }
    assert!(tried > 100 && Redactor::new(Arc::default(), Words::default()).is_clean(WORD), "{tried}");
    assert!(leaks.is_empty(), "{leaks:#?}");
}
