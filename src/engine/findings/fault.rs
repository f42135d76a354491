//! What a rule reports: facts, and no sentences.

use std::fmt::Debug;
use std::sync::Arc;

use jiff::Timestamp;

use super::finding::cause_id;
use super::{Fix, RuleContext, Spec, Wording};
use crate::engine::model::{Code, FieldPath, Pod, Severity, Text};

/// A fact's name and value.
pub type Row = (&'static str, String);

/// The facts of one fault. Nodes, passing figures and Kubernetes' own words are said through the voice.
pub trait Evidence: Debug + Send + Sync {
    /// One or two plain sentences.
    fn say(&self, wording: &Wording) -> String;

    /// The same facts for a page to lay out. Empty values are left out.
    fn rows(&self, wording: &Wording) -> Vec<Row>;

    /// The safest first; `None` for one that the engine did not see work.
    fn fixes(&self, _cx: &RuleContext, _spec: &Spec) -> Vec<Option<Fix>> {
        Vec::new()
    }

    /// What a person can do when no fix could be tested.
    fn next_step(&self, _cx: &RuleContext, _voice: &Wording) -> Option<String> {
        None
    }
}

pub struct Fault {
    pub code: Code,
    pub severity: Severity,
    /// Shared by the faults that have one cause, so it holds no node names or counts. It is stored: never change one.
    pub cause: String,
    pub evidence: Arc<dyn Evidence>,
    /// The constraints at fault, if not simply the subject's first.
    pub spec: Option<Spec>,
    /// Those are a waiting pod's, and the workload's have changed since.
    pub is_of_earlier_spec: bool,
    pub keys: Vec<Text>,
    pub path: Option<FieldPath>,
    /// When it began, if the cluster shows that.
    pub since: Option<Timestamp>,
    /// The names of the pods that it keeps from running; empty when it is about the whole subject.
    pub pods: Vec<Text>,
    /// The id of another subject's cause, which stands in place of `cause`.
    pub shared_cause: Option<Text>,
    /// Fixes of another subject, which come before its own.
    pub shared_fixes: Vec<Fix>,
    pub wants_fixes: bool,
    /// No rule says why: it gives way to one that does, and goes on under the cause of an earlier finding of its code.
    pub is_fallback: bool,
}

impl Fault {
    /// With its code's usual severity.
    pub fn new(code: Code, cause: impl Into<String>, evidence: impl Evidence + 'static) -> Self {
        Self {
            code,
            severity: code.severity(),
            cause: cause.into(),
            evidence: Arc::new(evidence),
            spec: None,
            is_of_earlier_spec: false,
            keys: Vec::new(),
            path: None,
            since: None,
            pods: Vec::new(),
            shared_cause: None,
            shared_fixes: Vec::new(),
            wants_fixes: true,
            is_fallback: false,
        }
    }

    #[must_use]
    pub fn graded(self, severity: Severity) -> Self {
        Self { severity, ..self }
    }

    /// For a fault that needs no fix when it is only information.
    #[must_use]
    pub fn graded_or_excused(self, severity: Severity) -> Self {
        Self { severity, wants_fixes: severity > Severity::Info, ..self }
    }

    #[must_use]
    pub fn of(self, spec: &Spec) -> Self {
        Self { spec: Some(spec.clone()), ..self }
    }

    /// The label and taint keys that it turns on.
    #[must_use]
    pub fn about(mut self, keys: impl IntoIterator<Item = Text>) -> Self {
        self.keys.extend(keys);
        self.keys.sort();
        self.keys.dedup();
        self
    }

    #[must_use]
    pub fn for_pods<'p>(mut self, pods: impl IntoIterator<Item = &'p Arc<Pod>>) -> Self {
        self.pods.extend(pods.into_iter().map(|pod| pod.key.name.clone()));
        self.pods.sort();
        self.pods.dedup();
        self
    }

    /// The note's sentence, which starts with a space, and its rows follow the fault's own.
    #[must_use]
    pub fn with_note(self, note: Option<impl Evidence + 'static>) -> Self {
        let Some(note) = note else { return self };
        Self { evidence: Arc::new(WithNote { fault: self.evidence.clone(), note }), ..self }
    }

    pub fn cause_id(&self) -> Text {
        self.shared_cause.clone().unwrap_or_else(|| cause_id(&self.cause))
    }

    /// The field to point at in a manifest.
    #[must_use]
    pub fn at(self, path: Option<FieldPath>) -> Self {
        Self { path, ..self }
    }

    #[must_use]
    pub fn since(self, since: Option<Timestamp>) -> Self {
        Self { since, ..self }
    }
}

#[derive(Debug)]
struct WithNote<N> {
    fault: Arc<dyn Evidence>,
    note: N,
}

impl<N: Evidence> Evidence for WithNote<N> {
    fn say(&self, wording: &Wording) -> String {
        self.fault.say(wording) + &self.note.say(wording)
    }

    fn rows(&self, wording: &Wording) -> Vec<Row> {
        [self.fault.rows(wording), self.note.rows(wording)].concat()
    }

    fn fixes(&self, cx: &RuleContext, spec: &Spec) -> Vec<Option<Fix>> {
        self.fault.fixes(cx, spec)
    }

    fn next_step(&self, cx: &RuleContext, wording: &Wording) -> Option<String> {
        self.fault.next_step(cx, wording)
    }
}
