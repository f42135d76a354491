//! An error as a response.

use axum::Json;
use axum::response::{IntoResponse, Response};

use crate::query::Error;
pub use crate::query::unless_away;

/// The JSON form. The error rides along, so that a layer can make a page of it.
impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let mut response = (self.status, Json(&self)).into_response();
        response.extensions_mut().insert(self);
        response
    }
}

/// Whether a program, and not a person, reads what this path answers.
pub fn is_for_programs(path: &str) -> bool {
    path.starts_with("/api/") || ["/metrics", "/healthz", "/readyz"].contains(&path)
}
