//! Which operands there are, and how the install of one has gone.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{Error, Freshness, List, Moment, Paging, Reader, Search, passes};
use crate::engine::model::{Key, Phase, Stage};
use crate::engine::operands::Operand;
use crate::store::Span;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct OperandFilter {
    /// Such as `stalled`.
    #[param(value_type = Option<String>)]
    phase: Option<Phase>,
    namespace: Option<String>,
    /// Words to find in the kind, namespace or name.
    q: Option<String>,
}

impl OperandFilter {
    pub fn matcher(&self) -> impl Fn(&Key, &Operand) -> bool {
        let is_named = Search::new(self.q.as_deref()).object_matcher();
        move |subject, operand| {
            passes(&operand.phase, self.phase)
                && passes(&subject.namespace, self.namespace.as_deref())
                && is_named(subject)
        }
    }
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Operand)]
pub struct OperandJson {
    subject: String,
    /// `pending`, `installing`, `ready`, `degraded`, `stalled`, `failed`, `uninstalling` or `unknown`.
    phase: &'static str,
    reason: String,
    /// When the phase began.
    #[schema(format = DateTime)]
    since: String,
    nodes: NodeCounts,
    /// Whether each RuntimeClass that it should have exists; null is not checked.
    runtime_classes: BTreeMap<String, Option<bool>>,
    /// The operator's own status.
    reported: BTreeMap<String, String>,
    notes: Vec<String>,
}

#[derive(Serialize, ToSchema)]
struct NodeCounts {
    targeted: usize,
    done: usize,
    failed: usize,
}

impl From<(&Key, &Operand)> for OperandJson {
    fn from((subject, operand): (&Key, &Operand)) -> Self {
        let (done, failed) = (operand.count(Stage::Done), operand.count(Stage::Failed));
        Self {
            subject: subject.to_string(),
            phase: operand.phase.as_str(),
            reason: operand.reason.clone(),
            since: operand.since.to_string(),
            nodes: NodeCounts { targeted: operand.nodes.len(), done, failed },
            runtime_classes: operand.runtime_classes.iter().map(|(name, has)| (name.to_string(), *has)).collect(),
            reported: operand.reported.iter().map(|(field, value)| (field.to_string(), value.to_string())).collect(),
            notes: operand.notes.clone(),
        }
    }
}

pub fn list(moment: &Moment, filter: &OperandFilter, paging: &Paging) -> Result<List<OperandJson>, Error> {
    let matches = filter.matcher();
    let all = moment.view.workloads.iter().filter_map(|(subject, found)| Some((subject, found.operand.as_ref()?)));
    let all = all.filter(|(subject, operand)| paging.takes(subject) && matches(subject, operand));
    paging.page(moment, all, |(subject, _)| Key::clone(subject), OperandJson::from)
}

#[derive(Serialize, ToSchema)]
pub struct OperandLife {
    #[serde(flatten)]
    operand: OperandJson,
    /// Oldest first.
    phases: Vec<PhaseSpan>,
    /// Each targeted node, by name.
    stages: Vec<NodeStage>,
    #[serde(flatten)]
    freshness: Freshness,
}

#[derive(Serialize, ToSchema)]
struct PhaseSpan {
    phase: &'static str,
    #[schema(format = DateTime)]
    since: String,
    /// Null while it holds.
    #[schema(format = DateTime)]
    until: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct NodeStage {
    node: String,
    /// `waiting`, `pre-install`, `installing`, `done`, `failed` or `uninstalling`.
    stage: &'static str,
    /// Why it waits or has failed.
    reason: Option<String>,
}

pub async fn life(reader: &Reader, moment: &Moment, subject: Key) -> Result<OperandLife, Error> {
    let operand = moment.view.workloads.get(&subject).and_then(|workload| workload.operand.as_ref());
    let operand = operand.ok_or_else(|| moment.lacks("operand", &subject))?;
    let timeline = reader.record().timeline(&subject, moment.at.unwrap_or_else(Timestamp::now)).await?;
    let phases = timeline.phases.iter().map(|Span { value, since, until }| PhaseSpan {
        phase: value.as_str(),
        since: since.to_string(),
        until: until.map(|until| until.to_string()),
    });
    let stages = operand.nodes.iter().map(|on| NodeStage {
        node: on.node.to_string(),
        stage: on.stage.as_str(),
        reason: on.why.non_empty().map(|why| why.to_string()),
    });
    Ok(OperandLife {
        operand: (&subject, operand).into(),
        phases: phases.collect(),
        stages: stages.collect(),
        freshness: moment.into(),
    })
}
