//! Renders a chart with extra values, and compares the result with the chart as the user has it.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Result, bail};
use rustc_hash::FxHashSet;
use serde_json::Value;

use super::helm::{Helm, HelmError};
use super::workload::Object;
use crate::engine::decode::Decoder;
use crate::engine::model::{Key, subject_kind};
use crate::engine::settings::Settings;
use crate::lint::{self, Manifests};
use crate::text::yaml;

/// A rendered object with a fault that `check` reports as `invalid-manifest`.
#[derive(Clone, Debug)]
pub struct Malformed {
    pub subject: Option<Key>,
    pub template: String,
    pub summary: String,
}

#[derive(Clone, Debug)]
pub enum Failure {
    Helm(HelmError),
    Malformed(Malformed),
}

impl Failure {
    pub fn template(&self) -> Option<String> {
        match self {
            Self::Helm(error) => error.place().map(|place| place.template),
            Self::Malformed(malformed) => Some(malformed.template.clone()),
        }
    }
}

/// One output of `helm template`.
#[derive(Default)]
pub struct Output {
    pub objects: Vec<Object>,
    pub malformed: Vec<Malformed>,
    /// Every template that rendered something.
    pub templates: BTreeSet<String>,
}

pub struct Renderer<'a> {
    pub helm: Helm<'a>,
    settings: Arc<Settings>,
    namespace: &'a str,
    /// The chart with the user's values alone.
    pub baseline: Output,
    /// The baseline's documents that place no pods. Some are megabytes of CRDs, so they are parsed only once.
    irrelevant: FxHashSet<String>,
    /// The baseline's objects whose names were seen to change between renders.
    pub renamed: BTreeSet<usize>,
}

impl<'a> Renderer<'a> {
    pub fn new(helm: Helm<'a>, settings: Arc<Settings>, namespace: &'a str) -> Result<Self> {
        let (baseline, irrelevant, renamed) = Default::default();
        let mut renderer = Self { helm, settings, namespace, baseline, irrelevant, renamed };
        match renderer.helm.template("{}", true)? {
            Ok(text) => renderer.baseline = renderer.parse(&text)?,
            Err(error) => bail!("{}", explain_baseline(&error, &renderer.helm.chart.display().to_string())),
        }
        Ok(renderer)
    }

    /// Each of the baseline's objects as it is with `overlay`; `None` where it is no longer rendered.
    pub fn render(&mut self, overlay: &str, checks_schema: bool) -> Result<Result<Vec<Option<Object>>, Failure>> {
        let output = match self.helm.template(overlay, checks_schema)? {
            Ok(text) => self.parse(&text)?,
            Err(error) => return Ok(Err(Failure::Helm(error))),
        };
        // Summaries may quote line numbers, which move with the values.
        let gist = |it: &Malformed| (it.template.clone(), it.summary.replace(|c: char| c.is_ascii_digit(), ""));
        let known: BTreeSet<_> = self.baseline.malformed.iter().map(gist).collect();
        if let Some(malformed) = output.malformed.into_iter().find(|it| !known.contains(&gist(it))) {
            return Ok(Err(Failure::Malformed(malformed)));
        }
        Ok(Ok(self.pair(output.objects)))
    }

    /// Objects are paired by name, and those with random names by their order within their template.
    fn pair(&mut self, objects: Vec<Object>) -> Vec<Option<Object>> {
        let mut unpaired: Vec<_> = objects.into_iter().map(Some).collect();
        let mut take = |old: &Object, by_name: bool| {
            let is_same = |new: &mut Object| {
                (new.key == old.key || (!by_name && new.key.kind == old.key.kind)) && new.template == old.template
            };
            unpaired.iter_mut().find_map(|slot| slot.take_if(is_same))
        };
        let mut paired: Vec<_> = self.baseline.objects.iter().map(|old| take(old, true)).collect();
        for (index, slot) in paired.iter_mut().enumerate().filter(|(_, slot)| slot.is_none()) {
            *slot = take(&self.baseline.objects[index], false);
            self.renamed.extend(slot.is_some().then_some(index));
        }
        paired
    }

    fn parse(&mut self, text: &str) -> Result<Output> {
        let (mut output, mut template) = (Output::default(), String::new());
        let decoder = Decoder::for_manifests(self.settings.clone(), self.namespace);
        let is_baseline = self.helm.renders == 1;
        for document in yaml::documents(text).filter(|document| !document.text.trim().is_empty()) {
            if let Some(source) = lint::helm_source(document.text) {
                template = source.to_string();
            }
            if self.irrelevant.contains(document.text) {
                continue;
            }
            output.templates.insert(template.clone());
            let bodies = yaml::parse(document, &mut yaml::Allowance::for_file()).map(|root| items(root.to_json()));
            let keyed = |body: Value| {
                let kind = subject_kind(body["apiVersion"].as_str().unwrap_or_default(), body["kind"].as_str()?);
                let identity = serde_json::json!({"metadata": body["metadata"]}).to_string();
                let key = decoder.key_of(&kind, identity.as_bytes());
                Object::new(key.clone(), template.clone(), body.clone(), &self.settings).map(|_| (key, body))
            };
            let relevant: Vec<_> = bodies.iter().flatten().cloned().filter_map(keyed).collect();
            if bodies.is_ok() && relevant.is_empty() {
                self.irrelevant.extend(is_baseline.then(|| document.text.to_owned()));
                continue;
            }
            // The linter also finds the pod templates in custom resources that have no adapter.
            let mut manifests = Manifests::new(self.settings.clone(), self.namespace);
            manifests.add_file(template.clone(), document.text.to_owned())?;
            let object = |(key, body)| Object::new(key, template.clone(), body, &manifests.settings);
            output.objects.extend(relevant.into_iter().filter_map(object));
            output.malformed.extend(manifests.invalid.iter().map(|invalid| Malformed {
                subject: invalid.subject.clone(),
                template: template.clone(),
                summary: invalid.summary.clone(),
            }));
        }
        Ok(output)
    }
}

/// The objects of a `List`, or the document itself.
fn items(mut document: Value) -> Vec<Value> {
    let is_list = document["kind"].as_str().is_some_and(|kind| kind.ends_with("List"));
    match document.get_mut("items").and_then(Value::as_array_mut).filter(|_| is_list) {
        Some(list) => std::mem::take(list).into_iter().flat_map(items).collect(),
        None => vec![document],
    }
}

fn explain_baseline(error: &HelmError, chart: &str) -> String {
    let HelmError(said) = error;
    if let Some((_, missing)) = said.split_once("missing in charts/ directory: ") {
        format!("the chart's dependencies are missing ({missing}); run `helm dependency build {chart}` first")
    } else if error.is_deliberate() || error.is_from_schema() {
        format!("the chart requires other values; give them with -f or --set. Helm says: {said}")
    } else if said.contains("kubeVersion") {
        format!("the chart is for another version of Kubernetes; give one with --kube-version. Helm says: {said}")
    } else {
        format!("the chart does not render with the values given, before any was changed. Helm says: {said}")
    }
}
