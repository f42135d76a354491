//! Sets a distinct marker at each candidate, renders, and records where the markers land.
//!
//! One render tries many values. A value can hide another, as in `.Values.web.nodeSelector | default
//! .Values.global.nodeSelector`, so a field is settled only by renders without the values known to reach it.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use fixedbitset::FixedBitSet;
use serde_json::{Value, json};

use super::candidate::{Basis, Candidate, Form};
use super::field::Field;
use super::render::{Failure, Renderer};
use super::workload::{Object, Placement};
use crate::engine::model::FieldPath;

const MARKER_PREFIX: &str = "bayplan-marker-";

/// An index into the candidates.
pub type ValueId = usize;

/// A placement in one of the baseline's objects, with the values that reach it.
pub struct Target {
    /// An index into the baseline's objects.
    pub object: usize,
    pub placement: Placement,
    /// For each value, the entries of the baseline that setting it removes.
    pub reached_by: BTreeMap<ValueId, Vec<Value>>,
    /// The values that may yet turn out to reach it.
    unsettled: FixedBitSet,
}

/// What the renders showed.
pub struct ProbeResults {
    pub candidates: Vec<Candidate>,
    pub targets: Vec<Target>,
    /// The values that cannot be set.
    pub failures: BTreeMap<ValueId, Failure>,
    /// The selectors that work with one entry, and fail with two.
    pub failures_with_two: BTreeMap<ValueId, Failure>,
    /// Where a value lands in a workload, outside its placement fields, by the index of the object.
    pub strays: BTreeMap<(ValueId, usize), FieldPath>,
}

impl ProbeResults {
    pub fn run(renderer: &mut Renderer, candidates: Vec<Candidate>, values: &Value) -> Result<Self> {
        let count = candidates.len();
        let results = Self {
            candidates,
            targets: Vec::new(),
            failures: BTreeMap::new(),
            failures_with_two: BTreeMap::new(),
            strays: BTreeMap::new(),
        };
        let none = FixedBitSet::with_capacity(count);
        let mut probe =
            Probe { renderer, values, results, rendered: none.clone(), refused_by_schema: none.clone(), dropped: none };
        for (index, object) in probe.renderer.baseline.objects.clone().iter().enumerate() {
            for placement in object.placements.iter().filter(|placement| !placement.is_tentative) {
                probe.target(index, placement);
            }
        }
        // Each field alone at first, so that a selector that shows only while tolerations are set does not count.
        for field in Field::ALL {
            probe.try_values(&Vec::from_iter((0..count).filter(|id| probe.results.candidates[*id].field == field)))?;
        }
        loop {
            let batch: Vec<_> = Field::ALL.into_iter().flat_map(|field| probe.next_batch(field)).collect();
            if batch.is_empty() {
                break;
            }
            probe.try_values(&batch)?;
        }
        let selectors =
            probe.results.targets.iter().flat_map(|target| probe.results.reaching(target, Field::NodeSelector));
        let selectors: BTreeSet<_> =
            selectors.filter(|id| !probe.dropped[*id] && !probe.refused_by_schema[*id]).collect();
        probe.try_two_entries(&Vec::from_iter(selectors))?;
        let Probe { mut results, dropped, renderer, .. } = probe;
        for target in &mut results.targets {
            target.reached_by.retain(|id, _| !dropped[*id]);
            // It failed in one form, but works in another.
            results.failures.retain(|id, _| !target.reached_by.contains_key(id));
        }
        // Any key of a map that is printed whole lands in the object, whether or not its operator reads it.
        results.targets.retain(|Target { object, placement, reached_by, .. }| {
            let is_written = |field| !placement.entries(field, &renderer.baseline.objects[*object].body).is_empty();
            let is_proof = |id: &ValueId| {
                let candidate = &results.candidates[*id];
                candidate.basis > Basis::Guess || is_written(candidate.field)
            };
            !placement.is_tentative || reached_by.keys().any(is_proof)
        });
        results.targets.sort_by_key(|target| target.object);
        Ok(results)
    }

    /// The values that set this field of the target.
    pub fn reaching<'a>(&'a self, target: &'a Target, field: Field) -> impl Iterator<Item = ValueId> + 'a {
        target.reached_by.keys().copied().filter(move |id| self.candidates[*id].field == field)
    }

    pub fn reached_by(&self, id: ValueId) -> impl Iterator<Item = &Target> {
        self.targets.iter().filter(move |target| target.reached_by.contains_key(&id))
    }
}

struct Probe<'a, 'helm> {
    renderer: &'a mut Renderer<'helm>,
    values: &'a Value,
    results: ProbeResults,
    /// The values that have been in a render that succeeded.
    rendered: FixedBitSet,
    /// The schema allows these values, but not a marker in them.
    refused_by_schema: FixedBitSet,
    /// The values that fail in every form.
    dropped: FixedBitSet,
}

impl Probe<'_, '_> {
    fn try_values(&mut self, batch: &[ValueId]) -> Result<()> {
        if batch.is_empty() {
            return Ok(());
        }
        let mut overlay = json!({});
        for &id in batch {
            let candidate = &self.results.candidates[id];
            candidate.write(
                &[candidate.field.marked_entry(&format!("{MARKER_PREFIX}{id}"))],
                self.values,
                &mut overlay,
            );
        }
        let checks_schema = !batch.iter().any(|id| self.refused_by_schema[*id]);
        match (self.renderer.render(&overlay.to_string(), checks_schema)?, batch) {
            (Ok(objects), _) => self.record(batch, &objects),
            (Err(failure), &[id]) => match self.find_another_way(id, failure) {
                true => self.try_values(batch)?,
                false => self.dropped.insert(id),
            },
            (Err(failure), _) => {
                let is_forbidden = |id: &ValueId| {
                    let Candidate { basis, path, .. } = &self.results.candidates[*id];
                    *basis == Basis::Guess && matches!(&failure, Failure::Helm(error) if error.forbids(path))
                };
                let (forbidden, rest): (Vec<_>, Vec<_>) = batch.iter().copied().partition(is_forbidden);
                if !forbidden.is_empty() {
                    self.dropped.extend(forbidden);
                    return self.try_values(&rest);
                }
                let (suspects, others) = self.split(batch, &failure);
                self.try_values(&others)?;
                self.try_values(&suspects)?;
            }
        }
        Ok(())
    }

    /// `toYaml` with no `indent` after it puts only the first line in the right place.
    fn try_two_entries(&mut self, batch: &[ValueId]) -> Result<()> {
        if batch.is_empty() {
            return Ok(());
        }
        let entries = ["first", "second"].map(|key| Field::NodeSelector.marked_entry(key));
        let mut overlay = json!({});
        batch.iter().for_each(|id| self.results.candidates[*id].write(&entries, self.values, &mut overlay));
        match (self.renderer.render(&overlay.to_string(), true)?, batch) {
            (Ok(_), _) => {}
            (Err(failure), &[id]) => drop(self.results.failures_with_two.insert(id, failure)),
            (Err(failure), _) => {
                let (suspects, others) = self.split(batch, &failure);
                self.try_two_entries(&others)?;
                self.try_two_entries(&suspects)?;
            }
        }
        Ok(())
    }

    /// Sets apart the values that the error points to, or else half.
    fn split(&self, batch: &[ValueId], failure: &Failure) -> (Vec<ValueId>, Vec<ValueId>) {
        let template = failure.template();
        let is_named = |candidate: &Candidate| match failure {
            Failure::Helm(error) if error.is_from_schema() => error.mentions(&candidate.path),
            _ => candidate.read_at.iter().any(|place| Some(&place.template) == template.as_ref()),
        };
        let is_guess = |candidate: &Candidate| candidate.basis == Basis::Guess;
        let tests: [&dyn Fn(&Candidate) -> bool; 2] = [&is_guess, &is_named];
        let mut splits = tests.iter().map(|test| batch.iter().partition(|id| test(&self.results.candidates[**id])));
        let (first, second) = batch.split_at(batch.len() / 2);
        let is_useful = |(suspects, others): &(Vec<_>, Vec<_>)| !suspects.is_empty() && !others.is_empty();
        splits.find(is_useful).unwrap_or_else(|| (first.to_vec(), second.to_vec()))
    }

    /// After a value has failed alone: whether there is another way to write it.
    fn find_another_way(&mut self, id: ValueId, failure: Failure) -> bool {
        let candidate = &mut self.results.candidates[id];
        let said = if let Failure::Helm(error) = &failure { error.0.to_lowercase() } else { String::new() };
        let is_schema = matches!(&failure, Failure::Helm(error) if error.is_from_schema());
        let wants_text = ["expected string", "expected: string", "object, want string", "array, want string"];
        let current = candidate.path.get(self.values);
        let other_form = match candidate.form {
            _ if self.results.failures.contains_key(&id) => None,
            Form::Plain if wants_text.iter().any(|phrase| said.contains(phrase)) => Some(Form::Text),
            _ if candidate.basis == Basis::Guess => None,
            Form::Plain if candidate.field == Field::NodeSelector && current.is_some_and(Value::is_array) => {
                Some(Form::Pairs)
            }
            Form::Plain if current.is_none() && !is_schema => Some(Form::Text),
            Form::Text if current.is_some_and(|text| text == "") && !is_schema => Some(Form::Plain),
            _ => None,
        };
        let is_forbidden = matches!(&failure, Failure::Helm(error) if error.forbids(&candidate.path));
        if other_form.is_none() && is_schema && !is_forbidden && !self.refused_by_schema[id] {
            self.refused_by_schema.insert(id);
            return true;
        }
        self.results.failures.entry(id).or_insert(failure);
        other_form.inspect(|form| candidate.form = *form).is_some()
    }

    fn target(&mut self, object: usize, placement: &Placement) -> &mut Target {
        let targets = &mut self.results.targets;
        let known = targets.iter().position(|target| target.object == object && target.placement.at == placement.at);
        let index = known.unwrap_or_else(|| {
            let mut unsettled = self.rendered.clone();
            unsettled.toggle_range(..);
            targets.push(Target { object, placement: placement.clone(), reached_by: BTreeMap::new(), unsettled });
            targets.len() - 1
        });
        &mut targets[index]
    }

    fn record(&mut self, batch: &[ValueId], objects: &[Option<Object>]) {
        let mut occupied = BTreeSet::new();
        for (index, object) in objects.iter().enumerate().filter_map(|(index, it)| Some((index, it.as_ref()?))) {
            let mut markers = Vec::new();
            find_markers(&object.body, &mut FieldPath::default(), &mut markers);
            for (id, path) in markers.into_iter().filter(|(id, _)| batch.contains(id)) {
                let field = self.results.candidates[id].field;
                let is_in =
                    |placement: &Placement, field| placement.path(field).is_some_and(|it| path.0.starts_with(&it.0));
                if let Some(placement) = object.placements.iter().find(|placement| is_in(placement, field)) {
                    let now = placement.entries(field, &object.body);
                    let mut removed = placement.entries(field, &self.renderer.baseline.objects[index].body);
                    removed.retain(|entry| !now.iter().any(|kept| includes(kept, entry)));
                    let target = self.target(index, placement);
                    if target.unsettled[id] {
                        target.unsettled.remove(id);
                        target.reached_by.insert(id, removed);
                    }
                    if target.reached_by.contains_key(&id) {
                        occupied.insert((index, placement.at.to_string(), field));
                    }
                // Some charts turn a selector into node affinity on purpose.
                } else if object.is_built_in() && !object.placements.iter().any(|it| is_in(it, Field::Affinity)) {
                    self.results.strays.entry((id, index)).or_insert(path);
                }
            }
        }
        for target in &mut self.results.targets {
            let is_free =
                Field::ALL.map(|field| !occupied.contains(&(target.object, target.placement.at.to_string(), field)));
            let settled = batch.iter().filter(|id| is_free[self.results.candidates[**id].field as usize]);
            settled.for_each(|id| target.unsettled.remove(*id));
        }
        self.rendered.extend(batch.iter().copied());
    }

    /// The values to set so that the next render settles as much of a field as it can. Empty when all is settled.
    fn next_batch(&self, field: Field) -> Vec<ValueId> {
        let ProbeResults { candidates, targets, .. } = &self.results;
        let mut left_out = self.dropped.clone();
        left_out.extend((0..candidates.len()).filter(|id| candidates[*id].field != field));
        let (mut chosen, mut settled) = (Vec::new(), 0);
        for target in targets {
            let mut without = left_out.clone();
            without.extend(target.reached_by.keys().copied());
            let count = chosen.iter().chain([&target]).map(|it| it.unsettled.difference_count(&without)).sum();
            if count > settled {
                (left_out, settled) = (without, count);
                chosen.push(target);
            }
        }
        let batch: BTreeSet<_> = chosen.iter().flat_map(|target| target.unsettled.difference(&left_out)).collect();
        batch.into_iter().collect()
    }
}

/// Whether an entry is still there, perhaps with a marker added to its expressions.
fn includes(now: &Value, before: &Value) -> bool {
    match (now["matchExpressions"].as_array(), before["matchExpressions"].as_array()) {
        (Some(now), Some(before)) => before.iter().all(|expression| now.contains(expression)),
        _ => now == before,
    }
}

/// Each marker that is a whole key or a whole string, with the path of the map that holds it.
fn find_markers(value: &Value, path: &mut FieldPath, found: &mut Vec<(ValueId, FieldPath)>) {
    let id_in = |text: &str| text.strip_prefix(MARKER_PREFIX)?.parse::<ValueId>().ok();
    let children: Vec<(String, &Value)> = match value {
        Value::Object(map) => map.iter().map(|(key, child)| (key.clone(), child)).collect(),
        Value::Array(items) => items.iter().enumerate().map(|(index, item)| (index.to_string(), item)).collect(),
        _ => return,
    };
    for (step, child) in children {
        found.extend(id_in(&step).or_else(|| id_in(child.as_str()?)).map(|id| (id, path.clone())));
        path.0.push(step.into());
        find_markers(child, path, found);
        path.0.pop();
    }
}
