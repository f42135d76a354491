//! Chooses the fewest values that move a chart's workloads, and proves the choice by rendering it.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use anyhow::Result;
use serde::Deserialize;
use serde_json::{Value, json};

use super::candidate::to_yaml;
use super::field::Field;
use super::probe::{ProbeResults, Target, ValueId};
use super::render::{Failure, Renderer};
use super::workload::{Object, Role};
use crate::engine::model::{Labels, Taint, Toleration};

/// What every workload should get.
#[derive(Default)]
pub struct Goal {
    pub selector: Labels,
    pub taints: Vec<Taint>,
}

impl Goal {
    pub fn is_empty(&self) -> bool {
        self.selector.is_empty() && self.taints.is_empty()
    }

    /// The entries that a field with `present` in it still needs.
    fn lacking(&self, field: Field, present: &[Value]) -> Vec<Value> {
        match field {
            Field::NodeSelector => {
                let labels = self.selector.iter().map(|(key, value)| json!({key.as_str(): value}));
                labels.filter(|label| !present.contains(label)).collect()
            }
            Field::Tolerations => {
                let present: Vec<_> = present.iter().filter_map(|it| Toleration::deserialize(it).ok()).collect();
                let is_tolerated =
                    |taint| present.iter().any(|it| it.tolerates(taint) && it.toleration_seconds.is_none());
                self.taints.iter().filter(|taint| !is_tolerated(taint)).map(|it| json!(Toleration::of(it))).collect()
            }
            Field::Affinity => Vec::new(),
        }
    }

    /// Whether the goal gives this entry's label another value.
    fn overrides(&self, field: Field, entry: &Value) -> bool {
        field == Field::NodeSelector && self.selector.keys().any(|key| entry.get(key.as_str()).is_some())
    }
}

/// Why a values file cannot be offered.
pub enum NotOffered {
    Failure(Failure),
    /// It renders, but does this to the baseline's object at this index.
    Wrong {
        object: usize,
        effect: String,
    },
}

pub struct ValuesFile {
    pub yaml: String,
    pub chosen: Vec<ValueId>,
    /// The targets, by index, that the file leaves without a field of the goal.
    pub unmet: BTreeSet<(usize, Field)>,
    pub disproof: Option<NotOffered>,
}

impl ValuesFile {
    pub fn build(goal: &Goal, results: &ProbeResults, values: &Value, renderer: &mut Renderer) -> Result<Self> {
        let chooser = Chooser { goal, results, baseline: &renderer.baseline.objects };
        let (mut overlay, mut chosen, mut unmet) = (json!({}), Vec::new(), BTreeSet::new());
        for field in [Field::NodeSelector, Field::Tolerations] {
            let (ids, left) = chooser.choose(field);
            for &id in &ids {
                let entries = [chooser.restored(id), goal.lacking(field, &[])].concat();
                results.candidates[id].write(&entries, values, &mut overlay);
            }
            chosen.extend(ids);
            unmet.extend(left.into_iter().map(|target| (target, field)));
        }
        let mut file = Self { yaml: to_yaml(&overlay), chosen, unmet, disproof: None };
        file.disproof = match renderer.render(&file.yaml, true)? {
            Ok(objects) => file.compare(goal, results, &renderer.baseline.objects, &objects),
            Err(failure) => Some(NotOffered::Failure(failure)),
        };
        Ok(file)
    }

    fn compare(
        &self,
        goal: &Goal,
        results: &ProbeResults,
        before: &[Object],
        after: &[Option<Object>],
    ) -> Option<NotOffered> {
        results.targets.iter().enumerate().find_map(|(index, Target { object, placement, .. })| {
            let wrong = |effect: String| Some(NotOffered::Wrong { object: *object, effect });
            let Some(now) = &after[*object] else { return wrong("is no longer rendered".into()) };
            Field::ALL.into_iter().find_map(|field| {
                let (old, new) = (placement.entries(field, &before[*object].body), placement.entries(field, &now.body));
                let is_replaced = |entry| placement.role.should_move() && goal.overrides(field, entry);
                if let Some(lost) = old.iter().find(|entry| !new.contains(entry) && !is_replaced(entry)) {
                    return wrong(format!("loses {lost} from its {}", field.name()));
                }
                if !placement.role.should_move() {
                    let is_changed = old.len() != new.len() && !may_also_reach(placement.role, field);
                    return is_changed.then(|| wrong(format!("has its {} changed too", field.name())))?;
                }
                let lacking = goal.lacking(field, &new).pop().filter(|_| !self.unmet.contains(&(index, field)))?;
                wrong(format!("does not get {lacking} in its {}", field.name()))
            })
        })
    }
}

/// One more toleration takes a DaemonSet off no node.
fn may_also_reach(role: Role, field: Field) -> bool {
    role.should_move() || (role == Role::PerNode && field == Field::Tolerations)
}

struct Chooser<'a> {
    goal: &'a Goal,
    results: &'a ProbeResults,
    baseline: &'a [Object],
}

impl Chooser<'_> {
    fn entries(&self, target: &Target, field: Field) -> Vec<Value> {
        target.placement.entries(field, &self.baseline[target.object].body)
    }

    /// The defaults that setting the value would remove, and that it must therefore repeat.
    fn restored(&self, id: ValueId) -> Vec<Value> {
        let field = self.results.candidates[id].field;
        let removed = self.results.reached_by(id).flat_map(|target| &target.reached_by[&id]);
        removed.filter(|entry| !self.goal.overrides(field, entry)).cloned().collect()
    }

    /// Whether the value also changes what should stay, or spreads one workload's default to another.
    fn has_side_effects(&self, id: ValueId) -> bool {
        let (field, restored) = (self.results.candidates[id].field, self.restored(id));
        self.results.reached_by(id).any(|target| {
            let entries = self.entries(target, field);
            !target.placement.role.should_move() || restored.iter().any(|entry| !entries.contains(entry))
        })
    }

    /// The values to set, and the targets that none of them reaches.
    fn choose(&self, field: Field) -> (Vec<ValueId>, BTreeSet<usize>) {
        let ProbeResults { candidates, targets, .. } = self.results;
        let is_needed = |index: &usize| {
            let target = &targets[*index];
            target.placement.role.should_move() && !self.goal.lacking(field, &self.entries(target, field)).is_empty()
        };
        let needed: BTreeSet<usize> = (0..targets.len()).filter(is_needed).collect();
        let usable: BTreeSet<_> = needed.iter().flat_map(|at| self.results.reaching(&targets[*at], field)).collect();
        let is_harmless =
            |id: &ValueId| self.results.reached_by(*id).all(|it| may_also_reach(it.placement.role, field));
        let (last_resort, clean): (Vec<_>, Vec<_>) =
            usable.into_iter().filter(is_harmless).partition(|id| self.has_side_effects(*id));

        let reaches = |id: ValueId, target: usize| targets[target].reached_by.contains_key(&id);
        let (mut chosen, mut left) = (Vec::new(), needed.clone());
        for ids in [clean, last_resort] {
            loop {
                let gain = |id: ValueId| left.iter().filter(|target| reaches(id, **target)).count();
                let merit = |id: &ValueId| {
                    let candidate = &candidates[*id];
                    let is_read = !candidate.read_at.is_empty();
                    (gain(*id), Reverse(self.restored(*id).len()), is_read, candidate.basis, Reverse(*id))
                };
                let Some(best) = ids.iter().copied().filter(|id| gain(*id) > 0).max_by_key(merit) else { break };
                left.retain(|target| !reaches(best, *target));
                chosen.push(best);
            }
        }
        // A later choice may have made an earlier one needless.
        for id in chosen.clone() {
            let is_covered = |target: &usize| chosen.iter().any(|other| *other != id && reaches(*other, *target));
            if needed.iter().filter(|target| reaches(id, **target)).all(is_covered) {
                chosen.retain(|other| *other != id);
            }
        }
        (chosen, left)
    }
}
