//! Who a request comes from, and which cluster and moment it is about.

use axum::extract::FromRequestParts;
use axum::http::request::Parts;

use super::{Addressed, User};
use crate::engine::model::Text;
use crate::notify::cluster_path;
use crate::query::{Error, Moment, Params, Reader, Viewer};
use crate::service::Fleet;

#[derive(Clone)]
pub struct App {
    pub service: Reader,
    pub name: Text,
    /// What its paths begin with: nothing, when it was reached by a plain route.
    pub base: String,
    pub fleet: Viewer,
}

impl App {
    /// `None` for a plain route of a fleet.
    pub async fn find(parts: &mut Parts, fleet: &Fleet) -> Result<Option<Self>, Error> {
        let viewer = Viewer::from_request_parts(parts, fleet).await?;
        let (name, base) = match (parts.extensions.get::<Addressed>(), viewer.only()) {
            (Some(Addressed(name)), _) => (name.clone(), cluster_path(name)),
            (None, Some(only)) => (only, String::new()),
            _ => return Ok(None),
        };
        Ok(Some(Self { service: viewer.cluster(&name).await?, name, base, fleet: viewer }))
    }
}

impl FromRequestParts<Fleet> for Viewer {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, fleet: &Fleet) -> Result<Self, Error> {
        let user = parts.extensions.get::<User>().map(|user| user.name().to_owned());
        Ok(Self::new(fleet.clone(), user, parts.extensions.get::<super::access::Grants>().cloned()))
    }
}

impl FromRequestParts<Fleet> for App {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, fleet: &Fleet) -> Result<Self, Error> {
        Self::find(parts, fleet).await?.ok_or_else(|| {
            Error::not_found("This is a fleet, so put /clusters/NAME before this path; /api/v1/clusters has the names.")
        })
    }
}

impl FromRequestParts<Fleet> for Moment {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, fleet: &Fleet) -> Result<Self, Error> {
        let app = App::from_request_parts(parts, fleet).await?;
        Self::of(&app.service, Params::of(&parts.uri).time("at")?).await?.known()
    }
}
