//! A view as rows of subject, part, item and JSON value.

use anyhow::Result;
use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::engine::analysis::{Facts, View, Workload};
use crate::engine::history::{changed_node_findings, changed_nodes, changed_workloads, differing};
use crate::engine::model::{Node, Shared, named_enum};
use crate::engine::operands::NodeStage;
use crate::engine::placement::Profile;
use crate::store::db::file::short_hash;
use crate::store::schema::{StageOnNode, Stored, to_json};
use crate::store::seal::{Mark, Marks, ShortHash};

/// Rows are sent to SQLite in batches of about this many bytes.
const BATCH: usize = 256 << 10;

named_enum! {
    /// What a row says of its subject.
    pub enum Part {
        Settings = "settings",
        ClusterWide = "surroundings",
        Node = "node",
        Workload = "workload",
        /// The id of a row in `profiles`.
        Profile = "profile",
        Findings = "findings",
        Operand = "operand",
        /// The item is a node.
        Pods = "pods",
        /// The item is a node.
        Stage = "stage",
        /// The item is a policy.
        Verdict = "verdict",
    }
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
    pub marks: Marks,
    /// The hash of each row that ended or began, for the fingerprint.
    pub toggled: Vec<ShortHash>,
    time: i64,
    profile_ids: FxHashMap<Shared<Profile>, String>,
}

/// Every row that differs, a batch at a time. With no earlier view, every row.
pub fn changes<'a>(
    before: Option<&'a View>,
    after: &'a View,
    time: i64,
) -> impl Iterator<Item = Result<Batch>> + Send + 'a {
    static NOTHING: std::sync::LazyLock<View> = std::sync::LazyLock::new(View::default);
    let mut nodes = changed_nodes(before.unwrap_or(&NOTHING), after).into_iter();
    let mut workloads = changed_workloads(before.unwrap_or(&NOTHING), after).into_iter();
    let mut node_findings = changed_node_findings(before.unwrap_or(&NOTHING), after);
    let mut is_first = true;
    std::iter::from_fn(move || {
        let mut fill = || {
            let mut batch = Batch { time, ..Batch::default() };
            if std::mem::take(&mut is_first) {
                batch.set("", Part::Settings, "", before.map(|view| &*view.settings), Some(&*after.settings))?;
                batch.set(
                    "",
                    Part::ClusterWide,
                    "",
                    before.map(|view| &view.cluster_wide),
                    Some(&after.cluster_wide),
                )?;
            }
            while !batch.begun.is_full() && !batch.ended.is_full() {
                if let Some((old, new)) = nodes.next() {
                    batch.node(old, new)?;
                } else if let Some((node, sides)) = node_findings.next() {
                    let [old, new] = sides.map(|findings| (!findings.is_empty()).then(|| findings.to_vec()));
                    batch.set(&node.to_string(), Part::Findings, "", old.as_ref(), new.as_ref())?;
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
    fn set<T: Stored + PartialEq>(
        &mut self,
        subject: &str,
        part: Part,
        item: &str,
        old: Option<&T>,
        new: Option<&T>,
    ) -> Result<()> {
        if old == new {
            return Ok(());
        }
        // Values may differ only in fields that are not stored.
        let [old, new] = [old, new].map(|side| side.map(to_json).transpose());
        let (old, new) = (old?, new?);
        if let Some(value) = old.as_ref().filter(|_| old != new) {
            self.end(subject, part, item, value)?;
        }
        match new.as_ref().filter(|_| old != new) {
            Some(value) => self.begin(subject, part, item, value),
            None => Ok(()),
        }
    }

    fn end(&mut self, subject: &str, part: Part, item: &str, value: &str) -> Result<()> {
        self.marks.add(|| Mark::ended(self.time, [subject, part.as_str(), item]));
        self.toggled.push(Mark::begun(self.time, [subject, part.as_str(), item], value).hash);
        self.ended.push(&(subject, part, item))
    }

    fn begin(&mut self, subject: &str, part: Part, item: &str, value: &str) -> Result<()> {
        self.marks.add(|| Mark::begun(self.time, [subject, part.as_str(), item], value));
        self.toggled.extend(self.marks.list.last().map(|mark| mark.hash));
        self.begun.push(&(subject, part, item, value))
    }

    fn node(&mut self, old: Option<&Node>, new: Option<&Node>) -> Result<()> {
        new.or(old).map_or(Ok(()), |node| self.set(&node_subject(node), Part::Node, "", old, new))
    }

    fn workload(&mut self, old: Option<&Workload>, new: Option<&Workload>) -> Result<()> {
        let Some(workload) = new.or(old) else { return Ok(()) };
        let (subject, sides) = (&workload.subject.to_string(), [old, new]);

        let [old, new] = sides.map(|side| side.map(|w| Facts { verdicts: Default::default(), ..w.facts.clone() }));
        self.set(subject, Part::Workload, "", old.as_ref(), new.as_ref())?;
        let [old, new] = sides.map(|side| side.map(|w| &w.profile));
        if old != new {
            self.profile(subject, old, new)?;
        }
        let [old, new] = sides.map(|side| side.map(|w| &w.findings).filter(|findings| !findings.is_empty()));
        self.set(subject, Part::Findings, "", old, new)?;
        let [old, new] = sides.map(|side| side.into_iter().flat_map(|w| &*w.pods_by_node).map(|(node, n)| (node, n)));
        differing(old, new).try_for_each(|(node, old, new)| self.set(subject, Part::Pods, node, old, new))?;
        let [old, new] = sides.map(|side| side.into_iter().flat_map(|w| &w.facts.verdicts));
        differing(old, new).try_for_each(|(policy, old, new)| self.set(subject, Part::Verdict, policy, old, new))?;

        let sides = sides.map(|side| side.and_then(|w| w.operand.as_ref()));
        self.set(subject, Part::Operand, "", sides[0], sides[1])?;
        let [old, new] = sides.map(|side| {
            let nodes = side.into_iter().flat_map(|operand| &operand.nodes);
            nodes.map(|NodeStage { node, stage, why }| (node, StageOnNode { stage: *stage, why: why.clone() }))
        });
        differing(old, new)
            .try_for_each(|(node, old, new)| self.set(subject, Part::Stage, node, old.as_ref(), new.as_ref()))
    }

    fn profile(&mut self, subject: &str, old: Option<&Shared<Profile>>, new: Option<&Shared<Profile>>) -> Result<()> {
        if let Some(old) = old {
            self.end(subject, Part::Profile, "", &profile_id(&to_json(&**old)?))?;
        }
        let Some(new) = new else { return Ok(()) };
        if !self.profile_ids.contains_key(new) {
            let json = to_json(&**new)?;
            let id = profile_id(&json);
            self.profiles.push(&(&id, json))?;
            self.profile_ids.insert(new.clone(), id);
        }
        self.begin(subject, Part::Profile, "", &self.profile_ids[new].clone())
    }
}

pub fn profile_id(json: &str) -> String {
    short_hash(json, 12)
}

pub fn node_subject(node: &Node) -> String {
    format!("Node/{}", node.name)
}
