//! The parts `workload`, `findings`, `operand` and `stage`.

use std::collections::BTreeMap;

use jiff::Timestamp;
use jiff::civil::Date;

use super::convert::{Stored, enum_forms, forms};
use crate::engine::findings::{self, Verdict};
use crate::engine::model::{self, Code, FieldPath, Key, Phase, Severity, Stage, Text};
use crate::engine::{analysis, operands};

/// An operand's stage on the node that the row's item names.
#[derive(PartialEq)]
pub struct StageOnNode {
    pub stage: Stage,
    pub why: Text,
}

forms! {
    #[derive(Default)]
    #[serde(default)]
    struct Facts for analysis::Facts {
        uid: Text,
        managed_by: Option<ManagedBy>,
        activity: Activity,
        unbound: u32,
        had_nodes: bool,
        /// Always empty: each has a row of its own.
        verdicts: BTreeMap<Text, Verdict>,
        ..Default::default()
    }

    struct Finding for findings::Finding {
        code: Code,
        severity: Severity,
        subject: Key,
        cause: Text,
        summary: String,
        #[serde(default)]
        fixes: Vec<Fix>,
        since: Timestamp,
        #[serde(default)]
        keys: Vec<Text>,
        path: Option<FieldPath>,
        ignored: Option<Ignored>,
        #[serde(skip_serializing_if = "Option::is_none")]
        gist: Option<u64>,
        ..blank_finding()
    }

    #[derive(Default)]
    #[serde(default)]
    struct Fix for findings::Fix {
        summary: String,
        command: Option<String>,
        yaml: Option<String>,
        what_if: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        restores: Option<LostLabel>,
        ..Default::default()
    }

    struct LostLabel for findings::LostLabel {
        key: Text,
        value: Text,
        nodes: Vec<Text>,
    }

    struct Ignored for findings::Ignored {
        reason: Text,
        until: Option<Date>,
    }

    struct Operand for operands::Operand {
        phase: Phase,
        reason: String,
        since: Timestamp,
        progressed: Timestamp,
        #[serde(default)]
        blocked: bool,
        #[serde(default)]
        runtime_classes: Vec<(Text, Option<bool>)>,
        #[serde(default)]
        reported: Vec<(Text, Text)>,
        #[serde(default)]
        notes: Vec<String>,
        ..blank_operand()
    }

    struct StageRow for StageOnNode {
        stage: Stage,
        why: Text,
    }
}

enum_forms! {
    enum ManagedBy for model::ManagedBy {
        Helm(release: Text) = "helm",
        ArgoCd(application: Text) = "argoCd",
        Flux(name: Text) = "flux",
        Owner(owner: Key) = "owner",
    }

    #[derive(Default)]
    enum Activity for model::Activity {
        #[default]
        Active = "active",
        Idle = "idle",
        Finished = "finished",
    }
}

fn blank_finding() -> findings::Finding {
    let (subject, since) = Default::default();
    findings::Finding::new(Code::NoMatchingNode, Severity::Info, &subject, "", String::new(), since)
}

fn blank_operand() -> operands::Operand {
    let (reason, since, progressed, blocked, nodes, runtime_classes, reported, notes) = Default::default();
    let phase = Phase::Unknown;
    operands::Operand { phase, reason, since, progressed, blocked, nodes, runtime_classes, reported, notes }
}
