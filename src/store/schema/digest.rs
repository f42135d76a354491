//! PostgreSQL's column `record.digest`.

use jiff::Timestamp;

use super::convert::{forms, sparse_forms};
use crate::engine::alerts;
use crate::engine::model::{Code, Key, Phase, Severity, Text};

sparse_forms! {
    struct Digest for alerts::Digest {
        nodes: usize,
        pods: usize,
        short: usize,
        failing: usize,
        errors: usize,
        warnings: usize,
        not_checked: Vec<Text>,
        causes: Vec<Cause>,
        operands: Vec<(Key, Phase)>,
    }
}

forms! {
    #[derive(PartialEq)]
    struct Cause for alerts::CauseDigest {
        cause: Text,
        code: Code,
        severity: Severity,
        summary: String,
        subject: Key,
        subject_count: usize,
        since: Timestamp,
    }
}
