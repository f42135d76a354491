//! A finding as it is served: a fault put into words, with its fixes.

use std::sync::Arc;

use jiff::Timestamp;
use jiff::civil::Date;
use serde::{Deserialize, Serialize};

use super::wording::Audience;
use super::{Evidence, Fault, Fix, Row, Wording};
use crate::engine::model::{Code, FieldPath, Key, Severity, Text};
use crate::engine::placement::NodeIndex;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Finding {
    pub code: Code,
    pub severity: Severity,
    pub subject: Key,
    /// Opaque, and shared by findings that have the same cause.
    pub cause: Text,
    pub summary: String,
    /// The safest first.
    #[serde(default)]
    pub fixes: Vec<Fix>,
    pub since: Timestamp,
    /// The label and taint keys that it turns on: a change to one of them may have opened or closed it.
    #[serde(default)]
    pub keys: Vec<Text>,
    /// The field to point at in the object's manifest. It may be absent there: use its nearest parent.
    #[serde(default)]
    pub path: Option<FieldPath>,
    #[serde(default)]
    pub ignored: Option<Ignored>,
    /// A hash of its summary and fixes without their passing figures.
    #[serde(default)]
    pub gist: Option<u64>,
    /// The names of the pods that it keeps from running, in order. Empty when it is about the whole subject, and when
    /// it was read back from the store.
    #[serde(skip)]
    pub pods: Arc<[Text]>,
    /// `None` when it was read back from the store.
    #[serde(skip)]
    pub evidence: Option<FaultEvidence>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ignored {
    pub reason: Text,
    pub until: Option<Date>,
}

/// A fault's evidence, and the part of an operand that it is about.
#[derive(Clone, Debug)]
pub struct FaultEvidence {
    evidence: Arc<dyn Evidence>,
    part: Text,
}

impl FaultEvidence {
    pub(super) fn of(fault: &Fault) -> Self {
        let part = fault.spec.as_ref().map(|spec| spec.written.name.clone()).unwrap_or_default();
        Self { evidence: fault.evidence.clone(), part }
    }

    pub(super) fn say(&self, audience: Audience) -> String {
        let wording = Wording { audience, part: &self.part };
        wording.finish(self.evidence.say(&wording))
    }

    fn rows(&self) -> Vec<Row> {
        let all = [("Part", self.part.to_string())].into_iter().chain(self.evidence.rows(&Wording::READER));
        all.filter(|(_, value)| !value.is_empty()).collect()
    }
}

/// By what it shows, since the slots in its sets of nodes differ from run to run.
impl PartialEq for FaultEvidence {
    fn eq(&self, other: &Self) -> bool {
        self.rows() == other.rows()
    }
}

/// FNV-1a: these hashes are stored, so it must never change.
fn hash<'a>(texts: impl IntoIterator<Item = &'a str>) -> u64 {
    let bytes = texts.into_iter().flat_map(str::bytes);
    bytes.fold(0xcbf2_9ce4_8422_2325, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3))
}

pub(super) fn cause_id(cause: &str) -> Text {
    format!("{:016x}", hash([cause])).into()
}

impl Finding {
    /// A finding with no evidence and no fixes. `cause` must hold no node names or counts.
    pub fn new(code: Code, severity: Severity, subject: &Key, cause: &str, summary: String, since: Timestamp) -> Self {
        Self {
            code,
            severity,
            subject: subject.clone(),
            cause: cause_id(cause),
            summary,
            fixes: Vec::new(),
            since,
            keys: Vec::new(),
            path: None,
            ignored: None,
            gist: None,
            pods: Arc::default(),
            evidence: None,
        }
    }

    pub(super) fn of(fault: Fault, subject: &Key, fixes: Vec<Fix>, now: Timestamp) -> Self {
        let evidence = FaultEvidence::of(&fault);
        let steady = evidence.say(Audience::Record);
        let of_fixes = fixes.iter().flat_map(|fix| match &fix.steady {
            Some(steady) => [Some(steady), None, None],
            None => [Some(&fix.summary), fix.command.as_ref(), fix.yaml.as_ref()],
        });
        let gist = Some(hash(of_fixes.flatten().chain([&steady]).map(String::as_str)));
        let since = fault.since.map_or(now, |since| since.min(now));
        let told = Self::new(fault.code, fault.severity, subject, &fault.cause, evidence.say(Audience::Reader), since);
        let (cause, pods) = (fault.cause_id(), fault.pods.into());
        Self { cause, pods, fixes, keys: fault.keys, path: fault.path, gist, evidence: Some(evidence), ..told }
    }

    pub(super) fn tells_of(&self, fault: &Fault) -> bool {
        (self.code, self.severity) == (fault.code, fault.severity) && self.cause == fault.cause_id()
    }

    pub fn names_pod(&self, name: &Text) -> bool {
        self.pods.binary_search(name).is_ok()
    }

    /// False when it is only about other pods of the workload.
    pub fn bears_on_pod(&self, name: &Text) -> bool {
        self.pods.is_empty() || self.names_pod(name)
    }

    /// Its facts as rows of name and value; none when it was read back from the store.
    pub fn facts(&self) -> Vec<(&'static str, String)> {
        self.evidence.as_ref().map(FaultEvidence::rows).unwrap_or_default()
    }

    /// Its summary for someone who must not learn what these nodes are called.
    pub fn without_node_names(&self, nodes: &NodeIndex) -> Option<String> {
        Some(self.evidence.as_ref()?.say(Audience::AdmissionRequester(nodes)))
    }

    /// Whether both are the same finding, whatever has changed in the telling.
    pub fn is_same(&self, other: &Self) -> bool {
        self.code == other.code && self.subject == other.subject && self.cause == other.cause
    }

    /// Whether they differ in nothing but passing figures, such as free CPU and the number of pods.
    pub fn is_unchanged(&self, other: &Self) -> bool {
        let is_told_alike = match self.gist.zip(other.gist) {
            Some((own, other)) => own == other,
            None => self.summary == other.summary && self.fixes == other.fixes,
        };
        self.is_same(other)
            && is_told_alike
            && (self.severity, self.since, &self.keys) == (other.severity, other.since, &other.keys)
            && (&self.path, &self.ignored) == (&other.path, &other.ignored)
    }
}
