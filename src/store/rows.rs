//! A view as rows of subject, part, item and JSON value, and back. This is the stored format: it may only be added to.

use std::sync::Arc;

use anyhow::{Context, Result};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::file::short_hash;
use crate::analysis::history::{changed_nodes, changed_workloads, differing};
use crate::analysis::{Facts, Surroundings, View, Workload};
use crate::model::{Node, Shared, Stage, Text};
use crate::operands::{NodeStage, Operand};
use crate::placement::Profile;
use crate::settings::Settings;

/// Rows are sent to SQLite in batches of about this many bytes.
const BATCH: usize = 256 << 10;

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Part {
    Settings,
    Surroundings,
    Node,
    Workload,
    /// The id of a row in `profiles`.
    Profile,
    Findings,
    Operand,
    /// The item is a node.
    Pods,
    /// The item is a node.
    Stage,
    /// The item is a policy.
    Verdict,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct StageRow {
    stage: Stage,
    why: Text,
}

/// A JSON array that grows.
#[derive(Default)]
pub struct JsonArray(String);

impl JsonArray {
    pub fn push(&mut self, element: &impl Serialize) -> Result<()> {
        self.0.push(if self.0.is_empty() { '[' } else { ',' });
        self.0 += &serde_json::to_string(element)?;
        Ok(())
    }

    pub fn is_full(&self) -> bool {
        self.0.len() >= BATCH
    }

    /// `None` for an empty one.
    pub fn finish(self) -> Option<String> {
        (!self.0.is_empty()).then(|| self.0 + "]")
    }
}

/// Some of the rows that differ between two views.
#[derive(Default)]
pub struct Batch {
    /// Subject, part and item.
    pub ended: JsonArray,
    /// Subject, part, item and value.
    pub begun: JsonArray,
    /// Id and value.
    pub profiles: JsonArray,
    profile_ids: FxHashMap<Shared<Profile>, String>,
}

/// Every row that differs, a batch at a time. With no earlier view, every row.
pub fn changes<'a>(before: Option<&'a View>, after: &'a View) -> impl Iterator<Item = Result<Batch>> + Send + 'a {
    static NOTHING: std::sync::LazyLock<View> = std::sync::LazyLock::new(View::default);
    let mut nodes = changed_nodes(before.unwrap_or(&NOTHING), after).into_iter();
    let mut workloads = changed_workloads(before.unwrap_or(&NOTHING), after).into_iter();
    let mut is_first = true;
    std::iter::from_fn(move || {
        let mut fill = || {
            let mut batch = Batch::default();
            if std::mem::take(&mut is_first) {
                batch.set("", Part::Settings, "", before.map(|view| &view.settings), Some(&after.settings))?;
                batch.set(
                    "",
                    Part::Surroundings,
                    "",
                    before.map(|view| &view.surroundings),
                    Some(&after.surroundings),
                )?;
            }
            while !batch.begun.is_full() && !batch.ended.is_full() {
                if let Some((old, new)) = nodes.next() {
                    batch.node(old, new)?;
                } else if let Some((old, new)) = workloads.next() {
                    batch.workload(old, new)?;
                } else {
                    break;
                }
            }
            Ok((!batch.begun.0.is_empty() || !batch.ended.0.is_empty()).then_some(batch))
        };
        fill().transpose()
    })
}

impl Batch {
    fn set<T: Serialize + PartialEq>(
        &mut self,
        subject: &str,
        part: Part,
        item: &str,
        old: Option<T>,
        new: Option<T>,
    ) -> Result<()> {
        if old == new {
            return Ok(());
        }
        // Values may differ only in fields that are not stored.
        let [old, new] = [old, new].map(|side| side.as_ref().map(serde_json::to_string).transpose());
        let (old, new) = (old?, new?);
        if old.is_some() && old != new {
            self.ended.push(&(subject, part, item))?;
        }
        if new.is_some() && old != new {
            self.begun.push(&(subject, part, item, new))?;
        }
        Ok(())
    }

    fn node(&mut self, old: Option<&Node>, new: Option<&Node>) -> Result<()> {
        new.or(old).map_or(Ok(()), |node| self.set(&node_subject(node), Part::Node, "", old, new))
    }

    fn workload(&mut self, old: Option<&Workload>, new: Option<&Workload>) -> Result<()> {
        let Some(workload) = new.or(old) else { return Ok(()) };
        let (subject, sides) = (&workload.subject.to_string(), [old, new]);

        let [old, new] = sides.map(|side| side.map(|w| Facts { verdicts: Default::default(), ..w.facts.clone() }));
        self.set(subject, Part::Workload, "", old, new)?;
        let [old, new] = sides.map(|side| side.map(|w| &w.profile));
        if old != new {
            self.profile(subject, old.is_some(), new)?;
        }
        let [old, new] = sides.map(|side| side.map(|w| &w.findings).filter(|findings| !findings.is_empty()));
        self.set(subject, Part::Findings, "", old, new)?;
        let [old, new] = sides.map(|side| side.into_iter().flat_map(|w| &w.pods_by_node).map(|(node, n)| (node, n)));
        differing(old, new).try_for_each(|(node, old, new)| self.set(subject, Part::Pods, node, old, new))?;
        let [old, new] = sides.map(|side| side.into_iter().flat_map(|w| &w.facts.verdicts));
        differing(old, new).try_for_each(|(policy, old, new)| self.set(subject, Part::Verdict, policy, old, new))?;

        let sides = sides.map(|side| side.and_then(|w| w.operand.as_ref()));
        self.set(subject, Part::Operand, "", sides[0], sides[1])?;
        let [old, new] = sides.map(|side| {
            let nodes = side.into_iter().flat_map(|operand| &operand.nodes);
            nodes.map(|NodeStage { node, stage, why }| (node, StageRow { stage: *stage, why: why.clone() }))
        });
        differing(old, new).try_for_each(|(node, old, new)| self.set(subject, Part::Stage, node, old, new))
    }

    fn profile(&mut self, subject: &str, had_one: bool, new: Option<&Shared<Profile>>) -> Result<()> {
        if had_one {
            self.ended.push(&(subject, Part::Profile, ""))?;
        }
        let Some(new) = new else { return Ok(()) };
        if !self.profile_ids.contains_key(new) {
            let json = serde_json::to_string(new)?;
            let id = short_hash(&json, 12);
            self.profiles.push(&(&id, json))?;
            self.profile_ids.insert(new.clone(), id);
        }
        self.begun.push(&(subject, Part::Profile, "", self.profile_ids.get(new)))
    }
}

pub fn node_subject(node: &Node) -> String {
    format!("Node/{}", node.name)
}

/// A part, an item and a value.
pub type Row<'a> = (Part, &'a Text, &'a RawValue);

/// What rows add up to.
#[derive(Default)]
pub struct Assembly {
    pub settings: Arc<Settings>,
    pub surroundings: Surroundings,
    pub nodes: Vec<Arc<Node>>,
    pub workloads: Vec<Workload>,
    profiles: FxHashMap<String, Shared<Profile>>,
}

impl Assembly {
    /// Adds a subject from all its rows.
    pub fn add(&mut self, subject: &str, rows: Vec<Row>) -> Result<()> {
        let (mut facts, mut profile, mut operand) = (None::<Facts>, None, None::<Operand>);
        let (mut findings, mut pods, mut stages, mut verdicts) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for (part, item, value) in rows {
            let (item, json) = (item.clone(), value.get());
            match part {
                Part::Settings => self.settings = serde_json::from_str(json)?,
                Part::Surroundings => self.surroundings = serde_json::from_str(json)?,
                Part::Node => self.nodes.push(serde_json::from_str(json)?),
                Part::Workload => facts = Some(serde_json::from_str(json)?),
                Part::Profile => profile = Some(self.profile(json)?),
                Part::Findings => findings = serde_json::from_str(json)?,
                Part::Operand => operand = Some(serde_json::from_str(json)?),
                Part::Pods => pods.push((item, json.parse::<u32>()?)),
                Part::Verdict => verdicts.push((item, serde_json::from_str(json)?)),
                Part::Stage => {
                    let StageRow { stage, why } = serde_json::from_str(json)?;
                    stages.push(NodeStage { node: item, stage, why });
                }
            }
        }
        let Some(mut facts) = facts else { return Ok(()) };
        facts.verdicts.extend(verdicts);
        pods.sort();
        pods.shrink_to_fit();
        stages.sort_by(|a, b| a.node.cmp(&b.node));
        let subject = subject.parse().map_err(anyhow::Error::msg)?;
        let mut workload = Workload::stored(subject, facts, profile.context("it has no profile")?);
        workload.operand = operand.map(|operand| Operand { nodes: stages, ..operand });
        (workload.findings, workload.pods_by_node) = (findings, pods);
        self.workloads.push(workload);
        Ok(())
    }

    fn profile(&mut self, json: &str) -> Result<Shared<Profile>> {
        if let Some(known) = self.profiles.get(json) {
            return Ok(known.clone());
        }
        let profile: Shared<Profile> = serde_json::from_str(json)?;
        self.profiles.insert(json.to_owned(), profile.clone());
        Ok(profile)
    }
}
