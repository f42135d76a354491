//! `/acknowledgements`, the only routes that write.

use axum::Json;
use axum::body::Bytes;
use axum::extract::Path;
use axum::http::StatusCode;
use serde::Deserialize;
use utoipa::ToSchema;

use crate::query::AcknowledgementJson;
use crate::web::{App, Error};

#[derive(Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Note {
    #[schema(max_length = 500)]
    note: Option<String>,
}

/// Mark a cause as being dealt with, until it resolves
#[utoipa::path(
    put,
    path = "/acknowledgements/{cause}",
    params(("cause" = String, Path, description = "The `cause` of an open finding.")),
    request_body = Note,
    responses((status = OK, body = AcknowledgementJson))
)]
pub async fn acknowledge(app: App, Path(cause): Path<String>, body: Bytes) -> Result<Json<AcknowledgementJson>, Error> {
    let read = if body.is_empty() { Ok(Note::default()) } else { serde_json::from_slice(&body) };
    let Note { note } = read.map_err(|why| Error::bad_request(format!(r#"The body is not {{"note": "…"}}: {why}"#)))?;
    let taken = app.service.acknowledge(&cause, &note.unwrap_or_default(), true).await?;
    Ok(Json(AcknowledgementJson::new(&cause, &taken, app.service.namespaces().is_some())))
}

/// Take an acknowledgement back
#[utoipa::path(
    delete, path = "/acknowledgements/{cause}", params(("cause" = String, Path)), responses((status = NO_CONTENT))
)]
pub async fn withdraw(app: App, Path(cause): Path<String>) -> Result<StatusCode, Error> {
    app.service.withdraw(&cause).await?;
    Ok(StatusCode::NO_CONTENT)
}
