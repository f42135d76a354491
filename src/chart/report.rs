//! Puts the results of probing into words: the values of each workload, and the findings.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use jiff::Timestamp;
use serde_json::Value;

use super::candidate::{Basis, Form, TemplateLine};
use super::field::Field;
use super::package::Package;
use super::probe::{ProbeResults, Target, ValueId};
use super::render::{Failure, Renderer};
use super::values_file::{Goal, NotOffered, ValuesFile};
use super::workload::{Object, Role};
use crate::engine::findings::Finding;
use crate::engine::model::{Code, Key, Severity, words};

pub struct Workload {
    pub subject: Key,
    pub template: String,
    /// The events of a Helm hook.
    pub hook: Option<String>,
    /// For each of `Field::ALL`, the dotted paths of the values that reach it.
    pub values: [Vec<String>; 3],
}

pub struct Located {
    pub finding: Finding,
    pub place: Option<TemplateLine>,
}

#[derive(Default)]
pub struct Report {
    pub workloads: Vec<Workload>,
    /// The most severe first.
    pub findings: Vec<Located>,
    pub notes: Vec<String>,
    /// Set if there is a goal, and a render has proved the file.
    pub values_file: Option<String>,
    pub renders: usize,
}

pub struct Reporter<'a> {
    pub package: &'a Package,
    pub values: &'a Value,
    pub renderer: &'a Renderer<'a>,
    pub results: &'a ProbeResults,
    pub now: Timestamp,
    pub report: Report,
}

impl<'a> Reporter<'a> {
    pub fn finish(mut self, goal: &Goal, file: Option<ValuesFile>) -> Report {
        self.list_workloads();
        for malformed in &self.renderer.baseline.malformed {
            let subject = malformed.subject.clone().unwrap_or_else(|| self.chart_key());
            let place = self.place_in(&malformed.template, &subject);
            self.add(Code::InvalidManifest, Severity::Error, &subject, malformed.summary.clone(), Some(place));
        }
        for (id, failure) in &self.results.failures {
            self.report_failure(*id, failure);
        }
        for (id, failure) in &self.results.failures_with_two {
            let subject = self.subject_of(failure);
            let place = failure.template().map(|template| self.place_of(*id, &template, &subject));
            let summary = format!("Giving {} more than one entry {}", self.name(*id), describe(failure, ""));
            self.add(Code::ValueBreaksChart, Severity::Warning, &subject, summary, place);
        }
        self.report_strays();
        for target in &self.results.targets {
            self.report_missing(target, Field::NodeSelector);
            self.report_replaced_defaults(target);
            self.report_shared_values(target);
        }
        if let Some(file) = file {
            self.report_file(goal, file);
        }
        self.note_unrendered(self.package, &self.package.name);
        self.report.findings.sort_by_key(|located| Reverse(located.finding.severity));
        Report { renders: self.renderer.helm.renders, ..self.report }
    }

    fn object(&self, index: usize) -> &'a Object {
        &self.renderer.baseline.objects[index]
    }

    fn chart_key(&self) -> Key {
        Key::new("Chart", "", &self.package.name)
    }

    fn add(&mut self, code: Code, severity: Severity, subject: &Key, summary: String, place: Option<TemplateLine>) {
        let template = place.as_ref().map_or("", |place| &place.template);
        let finding = Finding::new(code, severity, subject, &format!("{code} {template} {summary}"), summary, self.now);
        if !self.report.findings.iter().any(|known| known.finding.is_same(&finding)) {
            self.report.findings.push(Located { finding, place });
        }
    }

    /// The line of the template on which the object's kind is written, or else its first.
    fn place_in(&self, template: &str, subject: &Key) -> TemplateLine {
        let kind = format!("kind: {}", subject.kind.split('.').next().unwrap_or_default());
        let text = self.package.template(template).unwrap_or_default();
        let lines: Vec<_> = (1..).zip(text.lines()).filter(|(_, line)| line.trim_end() == kind).collect();
        let alike =
            self.renderer.baseline.objects.iter().filter(|it| it.template == template && it.key.kind == subject.kind);
        let line = lines.get(alike.take_while(|it| it.key != *subject).count()).or(lines.first());
        TemplateLine { template: template.to_owned(), line: line.map_or(1, |(number, _)| *number) }
    }

    /// Where the object's template reads the value, or where a named template does.
    fn place_of(&self, id: ValueId, template: &str, subject: &Key) -> TemplateLine {
        let read_at = &self.results.candidates[id].read_at;
        let in_helper = || read_at.iter().find(|place| place.template.contains("/_"));
        let place = read_at.iter().find(|place| place.template == template).or_else(in_helper);
        place.cloned().unwrap_or_else(|| self.place_in(template, subject))
    }

    fn name(&self, id: ValueId) -> String {
        format!("`{}`", self.results.candidates[id].path)
    }

    fn list_workloads(&mut self) {
        let listed: Vec<_> =
            self.results.targets.iter().filter(|it| it.placement.role != Role::DefaultPodTemplate).collect();
        for targets in listed.chunk_by(|a, b| a.object == b.object) {
            let object = self.object(targets[0].object);
            let values = Field::ALL.map(|field| {
                let ids: BTreeSet<_> = targets.iter().flat_map(|target| self.results.reaching(target, field)).collect();
                ids.into_iter().map(|id| self.results.candidates[id].path.to_string()).collect()
            });
            let (subject, template) = (object.key.clone(), object.template.clone());
            if self.renderer.renamed.contains(&targets[0].object) {
                self.report.notes.push(format!(
                    "{subject} has a random or generated name, which changes between renders. It was recognised by \
                     its position in {template}."
                ));
            }
            self.report.workloads.push(Workload { subject, template, hook: object.hook().map(String::from), values });
        }
        self.report.workloads.sort_by(|a, b| a.subject.cmp(&b.subject));
        let takes_text = |id: &ValueId| {
            self.results.candidates[*id].form == Form::Text && self.results.reached_by(*id).next().is_some()
        };
        let texts = words::all((0..self.results.candidates.len()).filter(takes_text).map(|id| self.name(id)));
        self.report.notes.extend((!texts.is_empty()).then(|| format!("Write {texts} as a string that holds YAML.")));
    }

    /// The workload that a failure is about, if it names exactly one.
    fn subject_of(&self, failure: &Failure) -> Key {
        let template = failure.template().unwrap_or_default();
        let objects = self.results.targets.iter().map(|target| self.object(target.object));
        let mut keys: BTreeSet<_> = objects.filter(|it| it.template == template).map(|it| &it.key).collect();
        if let Failure::Malformed(malformed) = failure
            && keys.len() != 1
        {
            keys = malformed.subject.iter().collect();
        }
        keys.first().filter(|_| keys.len() == 1).map_or_else(|| self.chart_key(), |key| (*key).clone())
    }

    fn report_failure(&mut self, id: ValueId, failure: &Failure) {
        let (candidate, name, subject) = (&self.results.candidates[id], self.name(id), self.subject_of(failure));
        if candidate.basis == Basis::Guess {
            return;
        }
        let mut place = failure.template().map(|template| self.place_of(id, &template, &subject));
        let mut severity = Severity::Error;
        if let Failure::Helm(error) = failure.clone()
            && !error.is_broken_yaml()
        {
            // Setting `a.nodeSelector` where there is no `a` may turn on a part that needs more values.
            let parent = candidate.path.parent();
            let is_new_part = parent.get(self.values).is_none_or(|it| it.as_object().is_some_and(|map| map.is_empty()))
                && !parent.0.is_empty();
            let is_refused = error.is_deliberate() || error.is_from_schema() || error.0.contains("unknown flag");
            if is_new_part || (is_refused && candidate.basis != Basis::Declared) {
                return self.report.notes.push(format!("{name} cannot be set by itself. Helm says: {}", error.0));
            }
            if is_refused {
                severity = Severity::Warning;
            }
            place = error.place().filter(|place| place.line > 0).or(place);
        }
        let at = place.as_ref().map(|place| format!(" at {}:{}", place.template, place.line)).unwrap_or_default();
        let summary = format!("Setting {name} {}", describe(failure, &at));
        self.add(Code::ValueBreaksChart, severity, &subject, summary, place);
    }

    fn report_strays(&mut self) {
        for (&(id, index), path) in &self.results.strays {
            let (candidate, object) = (&self.results.candidates[id], self.object(index));
            // An operator may be given the value, for the pods that it creates.
            let is_argument = path.0.iter().any(|step| ["args", "command", "env"].contains(&step.as_str()));
            if candidate.basis > Basis::Guess
                && !is_argument
                && self.results.reached_by(id).all(|target| target.object != index)
            {
                let (name, field) = (self.name(id), candidate.field.name());
                let summary = format!("{name} lands in the wrong place: in `{path}`, and not in the pod's {field}.");
                let place = self.place_of(id, &object.template, &object.key);
                self.add(Code::SelectorIgnored, Severity::Warning, &object.key, summary, Some(place));
            }
        }
    }

    fn report_missing(&mut self, target: &Target, field: Field) {
        let (object, role) = (self.object(target.object), target.placement.role);
        if self.results.reaching(target, field).next().is_some() || role == Role::DefaultPodTemplate {
            return;
        }
        let is_one_of_several = self.results.targets.iter().filter(|other| other.object == target.object).count() > 1;
        let part = if is_one_of_several { format!(" under `{}`", target.placement.at) } else { String::new() };
        let (severity, advice) = match role {
            Role::PerNode => (Severity::Info, "That matters only if it should stay off some nodes."),
            _ if object.is_test() => (Severity::Info, "It runs only during `helm test`."),
            _ => (Severity::Warning, "Add a value to the template, or patch the output with a post-renderer."),
        };
        let summary = format!("No value sets the {} of {}{part}. {advice}", field.name(), object.key);
        self.add(
            Code::ValueMissing,
            severity,
            &object.key,
            summary,
            Some(self.place_in(&object.template, &object.key)),
        );
    }

    fn report_replaced_defaults(&mut self, target: &Target) {
        let object = self.object(target.object);
        for (&id, removed) in target.reached_by.iter().filter(|(_, removed)| !removed.is_empty()) {
            let (name, field, removed) = (self.name(id), self.results.candidates[id].field.name(), words::all(removed));
            let summary =
                format!("Setting {name} replaces the default {field} {removed}. Repeat it in the value to keep it.");
            let place = self.place_of(id, &object.template, &object.key);
            self.add(Code::ConstraintRemoved, Severity::Warning, &object.key, summary, Some(place));
        }
    }

    /// Reports the selectors that move workloads, and also pin this target, which should stay where it is.
    fn report_shared_values(&mut self, target: &Target) {
        let (results, object) = (self.results, self.object(target.object));
        let (code, harm) = match target.placement.role {
            Role::PerNode => (Code::CoverageGap, "would then leave every other node"),
            Role::DefaultPodTemplate => {
                (Code::PoolIntruder, "is the default pod template for users' pods in every namespace")
            }
            Role::Workload | Role::PodTemplate => return,
        };
        for id in results.reaching(target, Field::NodeSelector) {
            let moved: Vec<_> = results.reached_by(id).filter(|other| other.placement.role.should_move()).collect();
            let is_shared = |other: ValueId| results.reached_by(other).any(|it| !it.placement.role.should_move());
            let stuck = moved.iter().filter(|other| results.reaching(other, Field::NodeSelector).all(is_shared));
            let stuck = stuck.filter(|other| !self.object(other.object).is_test());
            let stuck = words::some(stuck.map(|other| &self.object(other.object).key));
            let (severity, way_out) = match stuck.is_empty() {
                _ if moved.is_empty() => continue,
                true => (Severity::Info, "Set the workloads' own values instead.".to_owned()),
                false => (Severity::Warning, format!("No value moves {stuck} without doing so.")),
            };
            let summary = format!("{} also pins {}, which {harm}. {way_out}", self.name(id), object.key);
            let place = self.place_of(id, &object.template, &object.key);
            self.add(code, severity, &object.key, summary, Some(place));
        }
    }

    fn report_file(&mut self, goal: &Goal, file: ValuesFile) {
        let names = words::some(file.chosen.iter().map(|id| self.name(*id)));
        if let Some(disproof) = &file.disproof {
            let (subject, template, effect) = match disproof {
                NotOffered::Failure(failure) => (self.subject_of(failure), failure.template(), describe(failure, "")),
                NotOffered::Wrong { object, effect } => {
                    let Object { key, template, .. } = self.object(*object);
                    (key.clone(), Some(template.clone()), format!("does not work: {key} {effect}."))
                }
            };
            let place = template.map(|template| {
                let mut reads = file.chosen.iter().flat_map(|id| &self.results.candidates[*id].read_at);
                reads.find(|it| it.template == template).cloned().unwrap_or_else(|| self.place_in(&template, &subject))
            });
            let summary = format!("There is no values file, because setting {names} as asked {effect}");
            return self.add(Code::ValueBreaksChart, Severity::Error, &subject, summary, place);
        }
        let mut comments = String::new();
        for &(index, field) in &file.unmet {
            let target = &self.results.targets[index];
            let object = self.object(target.object);
            comments +=
                &words::one_line(&format!("# Not set by this file: the {} of {}", field.name(), object.key), 400);
            comments.push('\n');
            if file.unmet.contains(&(index, Field::NodeSelector)) {
                continue;
            }
            self.report_missing(target, field);
            let keeps_off = words::all(goal.taints.iter().filter(|taint| taint.effect != "PreferNoSchedule"));
            if !goal.selector.is_empty() && !keeps_off.is_empty() {
                let summary = format!(
                    "The values file gives {} the selector, but cannot make it tolerate {keeps_off}. Its pods would \
                     stay Pending if all the selected nodes are tainted.",
                    object.key
                );
                let severity = if object.is_test() { Severity::Warning } else { Severity::Error };
                let place = self.place_in(&object.template, &object.key);
                self.add(Code::TaintNotTolerated, severity, &object.key, summary, Some(place));
            }
        }
        self.report.values_file = Some(comments + &file.yaml);
    }

    fn note_unrendered(&mut self, package: &Package, folder: &str) {
        for subchart in package.subcharts.iter().filter(|subchart| !subchart.is_library) {
            let folder = format!("{folder}/charts/{}", subchart.name);
            if self.renderer.baseline.templates.iter().any(|template| template.starts_with(&format!("{folder}/"))) {
                self.note_unrendered(subchart, &folder);
            } else if !subchart.templates.is_empty() {
                let name = &subchart.name;
                self.report
                    .notes
                    .push(format!("Subchart {name} renders nothing with these values, so it is not listed."));
            }
        }
    }
}

/// Ends a sentence that starts with what was set.
fn describe(failure: &Failure, at: &str) -> String {
    match failure {
        Failure::Helm(error) => format!("breaks the render{at}. Helm says: {}", error.0),
        Failure::Malformed(malformed) => format!("renders a manifest that is not valid{at}. {}", malformed.summary),
    }
}
