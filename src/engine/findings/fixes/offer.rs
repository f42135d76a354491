//! Turns a draft into a fix, once it is seen to work and to break nothing else.

use serde_json::{Value, json};

use super::command::Patch;
use super::draft::Draft;
use super::managed::with_lasting_change;
use super::restart::restart;
use super::trial::{Recreate, Trial};
use crate::engine::findings::{Fix, SpecSource};
use crate::engine::model::{FieldPath, words};
use crate::engine::placement::{NodeSet, Profile, Proposal, passing_all};

impl Draft<'_> {
    /// The fix, if every replica would then have a node.
    pub fn offer(self) -> Option<Fix> {
        self.offer_if(|_, _| true)
    }

    /// The fix, if every replica would then have a node and the goal holds of its new profile and eligible nodes.
    pub fn offer_if(self, goal: impl Fn(&Profile, &NodeSet) -> bool) -> Option<Fix> {
        let draft = self.within_bounds()?;
        let Self { cx, spec, .. } = draft;
        let (mut edits, profile) = (draft.edits()?, draft.profile()?);
        let eligible = profile.eligible(cx.nodes());
        let has_nodes = profile.refusal.is_none() && eligible.intersects(&profile.selected(cx.nodes()));
        if edits.is_empty() && draft.items.is_none() || !has_nodes || !goal(&profile, &eligible) {
            return None;
        }
        let after = Trial { cx, spec, profile: &profile, template: draft.template.as_ref(), others: &[] };
        let placed = after.run(Recreate::All).filter(|_| !after.is_refused())?;
        let opened = eligible.clone().minus(&spec.eligible);
        let resized = draft.template.as_ref().filter(|new| Some(*new) != spec.template.as_ref());
        let holding =
            resized.map(|new| passing_all(cx.nodes(), &cx.fit(&cx.subject.key, &profile, new, &cx.subject.pods)));
        let effect = match opened.is_empty() {
            true if let Some(holding) = holding.as_ref().filter(|nodes| !nodes.is_empty()) => {
                format!("It then fits on {}.", cx.counted(holding))
            }
            true => format!("It can then use {}.", cx.counted(&eligible)),
            false => format!("That makes {} eligible.", cx.counted(&opened)),
        };
        let steady = Some(format!("{} {}", if holding.is_some() { "" } else { &effect }, json!(edits)));
        let restart = restart(after, draft.patch(&edits));
        let mut change = format!("{}. {effect}{}", words::all(&draft.steps), placed.caveat());
        if let Some(first) = change.get_mut(..1) {
            first.make_ascii_uppercase();
        }
        let summary = format!("{change}{}", restart.said);
        let mut patch = draft.patch(&edits);
        restart.strategy.iter().for_each(|(path, value)| patch.add(path, value.clone()));
        // A what-if changes the constraints alone, so it cannot show a fix that also changes how they are rolled out.
        let has_partition = cx.subject.controller.is_some_and(|own| own.rollout.partition > 0);
        let what_if = draft.what_if().filter(|_| restart.strategy.is_none() && !has_partition);
        edits.extend(draft.items.clone());
        let fields = &spec.written.fields;
        let base =
            if cx.subject.resource.is_some() && !fields.is_embedded { &FieldPath::default() } else { &fields.base };
        let strategy = restart.strategy.and_then(|edit| yaml(&FieldPath::of(&["spec"]), &[edit]));
        let yaml = yaml(base, &edits).map(|text| text + &strategy.unwrap_or_default());
        let fix = Fix { summary, command: restart.command, yaml, what_if, steady, ..Fix::default() };
        let can_be_patched = spec.source == SpecSource::Written && !fields.is_embedded;
        Some(with_lasting_change(cx, fix, &change, can_be_patched.then_some(&patch)))
    }

    fn patch(&self, edits: &[(FieldPath, Value)]) -> Patch {
        let written = &self.spec.written;
        let mut patch = match self.cx.subject.resource {
            Some(resource) => Patch::new(&resource.body, edits),
            None => Patch::of_template(&written.fields, &written.profile.own, edits),
        };
        self.items.iter().for_each(|(path, items)| patch.add_items(path, items.clone()));
        patch
    }

    fn what_if(&self) -> Option<String> {
        let subject = self.cx.subject;
        let (workload, constraints) = (Some(subject.key.clone()), Some(self.own.clone()));
        let is_own_spec =
            !subject.is_manifest() && self.spec.source != SpecSource::Inferred && subject.specs.len() == 1;
        (is_own_spec && self.items.is_none()).then(|| {
            Proposal { workloads: workload.into_iter().collect(), constraints, ..Proposal::default() }.query_string()
        })
    }
}

/// The edited fields as they should read under `base`.
pub fn yaml(base: &FieldPath, edits: &[(FieldPath, Value)]) -> Option<String> {
    let (mut fields, mut notes) = (json!({}), String::new());
    for (path, value) in edits {
        let in_list = path.0.iter().rposition(|step| step.parse::<usize>().is_ok()).map(|at| at + 1);
        let skipped = in_list.unwrap_or(0).max(base.0.len());
        let inner = FieldPath(path.0.get(skipped..)?.to_vec());
        if notes.is_empty() && skipped > 0 {
            notes = format!("# under {}\n", FieldPath(path.0.get(..skipped)?.to_vec()));
        }
        match value {
            Value::Null => notes.push_str(&format!("# remove {inner}\n")),
            _ => inner.set(&mut fields, value.clone()),
        }
    }
    let body = if fields == json!({}) { String::new() } else { serde_saphyr::to_string(&fields).ok()? };
    Some(notes + &body)
}
