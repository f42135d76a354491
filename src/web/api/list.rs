//! Reads a list's parameters from a request, and sends its answer.

use axum::Json;
use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use serde::de::DeserializeOwned;
use utoipa::openapi::path::{Parameter, ParameterBuilder, ParameterIn};
use utoipa::{IntoParams, PartialSchema};

use crate::query::{Error, Params};
pub use crate::query::{Freshness, List, Paging, cursor_of};

pub type Listed<T> = Result<List<T>, Error>;

impl<T: Serialize> IntoResponse for List<T> {
    fn into_response(self) -> Response {
        Json(self).into_response()
    }
}

/// Typed query parameters. A blank one counts as none.
pub struct Asked<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Asked<T> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Error> {
        Params::of(&parts.uri).typed().map(Self)
    }
}

/// `at`, for the OpenAPI document. `Moment` reads it.
pub struct At;

impl IntoParams for At {
    fn into_params(_: impl Fn() -> Option<ParameterIn>) -> Vec<Parameter> {
        let at = ParameterBuilder::new()
            .name("at")
            .parameter_in(ParameterIn::Query)
            .description(Some("An RFC 3339 time: answer as the cluster was then."))
            .schema(Some(String::schema()));
        vec![at.build()]
    }
}
