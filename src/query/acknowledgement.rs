//! Who is dealing with a cause.

use serde::Serialize;
use utoipa::ToSchema;

use crate::engine::alerts::Acknowledgement;

#[derive(Serialize, ToSchema)]
#[schema(as = Acknowledgement)]
pub struct AcknowledgementJson {
    cause: String,
    /// Set when it covers the cause in this namespace only.
    #[serde(skip_serializing_if = "Option::is_none")]
    namespace: Option<String>,
    /// Null where nobody signs in.
    by: Option<String>,
    note: String,
    #[schema(format = DateTime)]
    time: String,
}

impl AcknowledgementJson {
    pub fn new(
        cause: &str,
        Acknowledgement { by, note, time, subject, .. }: &Acknowledgement,
        is_for_namespace: bool,
    ) -> Self {
        Self {
            cause: cause.to_owned(),
            namespace: is_for_namespace.then(|| subject.namespace.to_string()),
            by: by.as_deref().map(str::to_owned),
            note: note.clone(),
            time: time.to_string(),
        }
    }
}
