//! The column `history.detail`.

use jiff::Timestamp;

use super::convert::{Stored, forms};
use crate::engine::history;
use crate::engine::model::{Code, Key, Severity, Text};

/// By its name.
#[derive(serde::Serialize, serde::Deserialize)]
pub struct Field(String);

impl Stored for history::Field {
    type Form = Field;

    fn to_form(&self) -> Field {
        Field(self.to_string())
    }

    fn from_form(Field(name): Field) -> Self {
        name.as_str().into()
    }
}

forms! {
    struct Detail for history::Detail {
        #[serde(default)]
        changes: Vec<FieldChange>,
        #[serde(skip_serializing_if = "Option::is_none")]
        finding: Option<FindingName>,
        #[serde(skip_serializing_if = "Option::is_none")]
        trigger: Option<Trigger>,
        #[serde(skip_serializing_if = "Option::is_none")]
        gap: Option<Gap>,
    }

    struct FieldChange for history::FieldChange {
        field: Field,
        before: Option<String>,
        after: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        manager: Option<Text>,
    }

    struct FindingName for history::FindingName {
        code: Code,
        severity: Severity,
        cause: Text,
    }

    struct Trigger for history::Trigger {
        subject: Option<Key>,
        summary: String,
        manager: Option<Text>,
    }

    struct Gap for history::Gap {
        since: Timestamp,
        until: Option<Timestamp>,
        cause: String,
    }
}
