//! Who is dealing with a cause.

use serde::Serialize;
use utoipa::ToSchema;

use crate::engine::alerts::Acknowledgement;

#[derive(Serialize, ToSchema)]
#[schema(as = Acknowledgement)]
pub struct AcknowledgementJson {
    cause: String,
    /// Null where nobody signs in.
    by: Option<String>,
    note: String,
    #[schema(format = DateTime)]
    time: String,
}

impl AcknowledgementJson {
    pub fn new(cause: &str, Acknowledgement { by, note, time, .. }: &Acknowledgement) -> Self {
        Self {
            cause: cause.to_owned(),
            by: by.as_deref().map(str::to_owned),
            note: note.clone(),
            time: time.to_string(),
        }
    }
}
