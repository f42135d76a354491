//! Builds a view from its rows, which may come in any order.

use std::borrow::Cow;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Deserialize;
use serde_json::from_str;
use serde_json::value::RawValue;

use crate::engine::analysis::{ClusterWide, Facts, View, Workload};
use crate::engine::findings::{Finding, Verdict};
use crate::engine::model::{Node, Shared, Text};
use crate::engine::operands::{NodeStage, Operand};
use crate::engine::placement::Profile;
use crate::engine::settings::Settings;
use crate::store::schema::rows::{Part, node_subject};
use crate::store::schema::{StageOnNode, from_json};

/// JSON arrays of the rows' subjects, parts, items and values, with each profile in place of its id.
pub type Columns = (String, String, String, String);

/// Interning each row's text would take longer than all the rest.
#[derive(Deserialize)]
struct Borrowed<'a>(#[serde(borrow)] Cow<'a, str>);

#[derive(Default)]
pub struct ViewBuilder {
    /// Every subject that differs from the present, if only by not being there.
    subjects: FxHashMap<Text, Box<Parts>>,
    settings: Option<Arc<Settings>>,
    cluster_wide: Option<ClusterWide>,
    nodes: Vec<Arc<Node>>,
    items: FxHashSet<Text>,
    profiles: FxHashMap<String, Shared<Profile>>,
}

#[derive(Default)]
struct Parts {
    facts: Option<Facts>,
    profile: Option<Shared<Profile>>,
    findings: Vec<Finding>,
    operand: Option<Box<Operand>>,
    pods: Vec<(Text, u32)>,
    stages: Vec<NodeStage>,
    verdicts: Vec<(Text, Verdict)>,
}

impl ViewBuilder {
    /// Adds subjects that may have no rows, and lists all so far.
    pub fn expect(&mut self, subjects: Vec<Text>) -> Vec<Text> {
        subjects.into_iter().for_each(|subject| _ = self.subjects.entry(subject).or_default());
        let mut all: Vec<Text> = self.subjects.keys().cloned().collect();
        all.sort_unstable();
        all
    }

    pub fn add(&mut self, (subjects, parts, items, values): &Columns) -> Result<()> {
        let (subjects, items): (Vec<Borrowed>, Vec<Borrowed>) = (from_str(subjects)?, from_str(items)?);
        let (parts, values): (Vec<Part>, Vec<&RawValue>) =
            (from_str(parts)?, from_str(values).context("a row is not JSON")?);
        ensure!(values.len() == subjects.len(), "a row is not one JSON value");
        for (((Borrowed(subject), part), Borrowed(item)), value) in subjects.iter().zip(parts).zip(items).zip(values) {
            self.add_row(subject, part, &item, value.get())
                .with_context(|| format!("the rows of {subject:?} cannot be read"))?;
        }
        Ok(())
    }

    fn add_row(&mut self, subject: &str, part: Part, item: &str, json: &str) -> Result<()> {
        let item = self.items.get(item).cloned().unwrap_or_else(|| {
            self.items.insert(item.into());
            item.into()
        });
        let parts = match self.subjects.get_mut(subject) {
            Some(known) => known,
            None => self.subjects.entry(subject.into()).or_default(),
        };
        match part {
            Part::Settings => self.settings = Some(Arc::new(from_json(json)?)),
            Part::ClusterWide => self.cluster_wide = Some(from_json(json)?),
            Part::Node => self.nodes.push(Arc::new(from_json(json)?)),
            Part::Workload => parts.facts = Some(from_json(json)?),
            Part::Profile => {
                if !self.profiles.contains_key(json) {
                    self.profiles.insert(json.to_owned(), from_json::<Profile>(json)?.into());
                }
                parts.profile = self.profiles.get(json).cloned();
            }
            Part::Findings => parts.findings = from_json(json)?,
            Part::Operand => parts.operand = Some(Box::new(from_json(json)?)),
            Part::Pods => parts.pods.push((item, json.parse()?)),
            Part::Verdict => parts.verdicts.push((item, from_json(json)?)),
            Part::Stage => {
                let StageOnNode { stage, why } = from_json(json)?;
                parts.stages.push(NodeStage { node: item, stage, why });
            }
        }
        Ok(())
    }

    /// Subjects with no row so far are taken from `present`.
    pub fn finish(mut self, time: Timestamp, present: &View) -> Result<View> {
        let is_unchanged = |subject: String| !self.subjects.contains_key(subject.as_str());
        self.nodes.extend(present.nodes.nodes().iter().filter(|node| is_unchanged(node_subject(node))).cloned());
        let unchanged = present.workloads.values().filter(|workload| is_unchanged(workload.subject.to_string()));
        let mut workloads: Vec<Workload> = unchanged.map(|workload| Workload::clone(workload)).collect();
        let unchanged = present.node_findings.iter().filter(|(node, _)| is_unchanged(node.to_string()));
        let mut node_findings: Vec<_> = unchanged.map(|(node, findings)| (node.clone(), findings.clone())).collect();
        for (subject, parts) in self.subjects {
            if let Some(first) = parts.findings.first().filter(|_| parts.facts.is_none()) {
                node_findings.push((first.subject.clone(), parts.findings));
                continue;
            }
            workloads
                .extend(parts.workload(&subject).with_context(|| format!("the rows of {subject:?} cannot be read"))?);
        }
        let settings = self.settings.unwrap_or_else(|| present.settings.clone());
        let cluster_wide = self.cluster_wide.unwrap_or_else(|| present.cluster_wide.clone());
        let mut view = View::restore(time, settings, cluster_wide, self.nodes, workloads);
        view.node_findings.extend(node_findings);
        Ok(view)
    }
}

impl Parts {
    fn workload(mut self, subject: &str) -> Result<Option<Workload>> {
        let Some(mut facts) = self.facts else { return Ok(None) };
        facts.verdicts.extend(self.verdicts);
        self.pods.sort_unstable();
        self.stages.sort_by(|a, b| a.node.cmp(&b.node));
        let subject = subject.parse().map_err(anyhow::Error::msg)?;
        let mut workload = Workload::stored(subject, facts, self.profile.context("it has no profile")?);
        workload.operand = self.operand.map(|operand| Operand { nodes: self.stages, ..*operand });
        (workload.findings, workload.pods_by_node) = (self.findings, self.pods.into());
        Ok(Some(workload))
    }
}
