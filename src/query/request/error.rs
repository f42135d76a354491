//! The one error type of pages, the API and commands that ask a server.

use http::StatusCode;
use serde::Serialize;
use utoipa::ToSchema;

use crate::engine::alerts::Refusal;
use crate::engine::model::words;
use crate::store::Unavailable;

/// Why a request failed.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Error {
    #[serde(skip)]
    pub status: StatusCode,
    /// One sentence that names the cause.
    #[serde(rename = "error")]
    pub message: String,
}

impl Error {
    pub fn new(status: StatusCode, message: impl AsRef<str>) -> Self {
        Self { status, message: words::one_line(message.as_ref(), 600) }
    }

    pub fn bad_request(message: impl AsRef<str>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    pub fn forbidden(message: impl AsRef<str>) -> Self {
        Self::new(StatusCode::FORBIDDEN, message)
    }

    pub fn not_found(message: impl AsRef<str>) -> Self {
        Self::new(StatusCode::NOT_FOUND, message)
    }

    pub fn unavailable(message: impl AsRef<str>) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, message)
    }
}

/// The cause goes to the log only: it can hold paths and SQL.
impl From<anyhow::Error> for Error {
    fn from(cause: anyhow::Error) -> Self {
        if let Some(unavailable) = cause.downcast_ref::<Unavailable>() {
            return Self::unavailable(format!("The record cannot be read now: {unavailable}"));
        }
        tracing::error!("a request failed: {}", words::one_line(&format!("{cause:#}"), 1000));
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, "Bayplan could not answer. Its log has the cause.")
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        let status = match refusal {
            Refusal::NoSuchCause => StatusCode::NOT_FOUND,
            Refusal::AlreadyAcknowledged { .. } => StatusCode::CONFLICT,
            Refusal::NoteTooLong => StatusCode::BAD_REQUEST,
            Refusal::NotRecorded(_) => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self::new(status, format!("Nothing has changed: {refusal}."))
    }
}

/// For what the record only adds to a live page, which does without while PostgreSQL is unavailable.
pub fn unless_away<T: Default>(read: anyhow::Result<T>) -> Result<T, Error> {
    read.or_else(|cause| if cause.is::<Unavailable>() { Ok(T::default()) } else { Err(cause.into()) })
}
