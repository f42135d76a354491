//! An edit to a workload's own spec that has not been verified yet.

use serde_json::{Value, json};

use crate::engine::findings::{RuleContext, Spec, SpecSource};
use crate::engine::model::{
    Constraints, FieldPath, Labels, Needs, Operator, Requirement, Taint, Template, Term, Text, Toleration, label, words,
};
use crate::engine::operands::{Placement, placements};
use crate::engine::placement::{Origin, Profile, admit};

#[derive(Clone)]
pub struct Draft<'a> {
    pub(super) cx: &'a RuleContext<'a>,
    pub(super) spec: &'a Spec,
    pub(super) own: Constraints,
    /// For its needs: the constraints in it are not edited.
    pub(super) template: Option<Template>,
    /// A list in the pod spec, and the items to merge into it.
    pub(super) items: Option<(FieldPath, Value)>,
    /// What is done, as clauses of one sentence.
    pub(super) steps: Vec<String>,
}

impl<'a> Draft<'a> {
    pub fn new(cx: &'a RuleContext<'a>, spec: &'a Spec) -> Self {
        let (own, template) = (spec.written.profile.own.clone(), spec.template.clone());
        Self { cx, spec, own, template, items: None, steps: Vec::new() }
    }

    #[must_use]
    pub fn edit(mut self, step: String, edit: impl FnOnce(&mut Constraints)) -> Self {
        edit(&mut self.own);
        self.steps.push(step);
        self
    }

    #[must_use]
    pub fn tolerate(self, taints: &[Taint]) -> Self {
        if taints.is_empty() {
            return self;
        }
        self.edit(format!("tolerate {}", words::all(taints)), |own| {
            own.tolerations.extend(taints.iter().map(Toleration::of))
        })
    }

    #[must_use]
    pub fn require(self, wanted: &Requirement) -> Self {
        self.edit(format!("require {wanted}"), |own| own.require(wanted))
    }

    /// Drops these of its own requirements, but never the platform, which a pod cannot do without.
    #[must_use]
    pub fn drop_where(self, is_unwanted: impl Fn(&Requirement) -> bool) -> Self {
        let own = self.spec.written.profile.own.requirements();
        own.filter(|wanted| is_unwanted(wanted) && ![label::OS, label::ARCH].contains(&label::current(&wanted.key)))
            .fold(self, |draft, wanted| {
                draft.edit(format!("drop the requirement {wanted}"), |own| replace_requirement(own, &wanted, None))
            })
    }

    #[must_use]
    pub fn without_wildcard(self) -> Self {
        self.edit("remove the toleration with no key".to_owned(), |own| own.tolerations.retain(|t| !t.is_wildcard()))
    }

    /// Adds the fewest tolerations that open one of the selected nodes, if none is open without them.
    #[must_use]
    pub fn tolerating_what_it_must(self) -> Self {
        let Some(profile) = self.profile().filter(|profile| profile.eligible(self.cx.nodes()).is_empty()) else {
            return self;
        };
        let selected = profile.selected(self.cx.nodes());
        let blockers = self.cx.nodes().members(&selected).map(|node| profile.blockers(node));
        let fewest = blockers.filter(|taints| !taints.iter().any(Taint::is_transient)).min_by_key(Vec::len);
        self.tolerate(&fewest.unwrap_or_default())
    }

    /// The profile that the next pod would have, read back from the edited object.
    pub(super) fn profile(&self) -> Option<Profile> {
        let Self { cx, spec, .. } = *self;
        let mut written = Profile { own: self.own.clone(), ..spec.written.profile.clone() };
        if let (Some(resource), Some(adapter), SpecSource::Written) =
            (cx.subject.resource, cx.subject.adapter, spec.source)
        {
            let mut body = resource.body.clone();
            for (path, value) in self.edits()? {
                path.set(&mut body, value);
            }
            let same_part = |part: &Placement| part.fields.base == spec.written.fields.base;
            // Embedded text that constrains nothing any more is no longer a part.
            written = placements(adapter, &body).ok()?.into_iter().find(same_part).unwrap_or_default().profile;
        }
        let none = Needs::default();
        let needs = spec.template.as_ref().map_or(&none, |template| &template.needs);
        let mut profile = admit(cx.state(), &cx.subject.key.namespace, written, needs, None);
        // What live pods have shown about admission still holds.
        let is_shown = |origin: &Origin| matches!(origin, Origin::Namespace(_) | Origin::Admission);
        profile.added.retain(|added| !is_shown(&added.origin));
        profile.added.extend(spec.profile.added.iter().filter(|added| is_shown(&added.origin)).cloned());
        Some(profile)
    }

    /// `None` when the change cannot be written in this object.
    pub(super) fn edits(&self) -> Option<Vec<(FieldPath, Value)>> {
        let written = &self.spec.written;
        let mut old = written.profile.own.clone();
        if written.is_default && (old == self.own || old.node_selector != self.own.node_selector) {
            old.node_selector = Default::default();
        }
        written.fields.edits(&old, &self.own)
    }

    #[must_use]
    pub fn pin(self, key: &str, value: &str) -> Self {
        self.edit(format!("select {key}={value:?}"), |own| own.node_selector.extend([(key.into(), value.into())]))
    }

    #[must_use]
    pub fn pin_all(self, selector: &Labels) -> Self {
        let pin = |draft: Self, (key, value): (&Text, &Text)| {
            if draft.own.node_selector.get(key) == Some(value) { draft } else { draft.pin(key, value) }
        };
        selector.iter().fold(self, pin)
    }

    /// Edits an item of one of the pod spec's lists, which gives it this template.
    #[must_use]
    pub(super) fn edit_item(mut self, step: String, template: Template, list: &str, item: Value) -> Self {
        self.steps.push(step);
        Self {
            template: Some(template),
            items: Some((self.spec.written.fields.base.child(list), json!([item]))),
            ..self
        }
    }
}

/// Replaces or drops a requirement wherever it is written, and keeps everything else.
pub fn replace_requirement(own: &mut Constraints, old: &Requirement, new: Option<&Requirement>) {
    for term in own.affinity.iter_mut().flatten() {
        for list in [&mut term.match_expressions, &mut term.match_fields] {
            *list = list.iter().filter_map(|wanted| if wanted == old { new } else { Some(wanted) }).cloned().collect();
        }
    }
    // A term with nothing left would match no node, where the meaning is every node.
    if new.is_none() && own.affinity.as_ref().is_some_and(|terms| terms.iter().any(Term::is_empty)) {
        own.affinity = None;
    }
    if Requirement::each_of(&own.node_selector).any(|wanted| wanted == *old) {
        own.node_selector.remove(&old.key);
        match new.map(|new| (new, new.operator, &new.values[..])) {
            Some((new, Operator::In, [value])) => own.node_selector.extend([(new.key.clone(), value.clone())]),
            Some((new, ..)) => own.require(new),
            None => {}
        }
    }
}
