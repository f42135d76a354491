//! Who a request comes from, and which cluster and moment it is about.

use axum::extract::{FromRequestParts, MatchedPath};
use axum::http::Method;
use axum::http::request::Parts;
use percent_encoding::percent_decode_str;

use super::access::{Needed, SignedIn};
use super::{Addressed, api, pages};
use crate::engine::model::{Key, Text};
use crate::notify::cluster_path;
use crate::query::{Error, Moment, Params, Reader, Viewer, needs_whole_cluster};
use crate::service::Fleet;

const MAX_NAMESPACE_LENGTH: usize = 63;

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
        if let Some(known) = parts.extensions.get::<Self>() {
            return Ok(known.clone());
        }
        let route = parts.extensions.get::<MatchedPath>().map_or("", MatchedPath::as_str);
        let is_for_teams = pages::is_for_teams(route) || api::FOR_TEAMS.contains(&route);
        let viewer = viewer(parts, fleet, is_for_teams).await?;
        parts.extensions.insert(viewer.clone());
        Ok(viewer)
    }
}

/// Only a route that has declared itself fit for teams gets to read a cluster that the viewer sees in part.
pub async fn viewer(parts: &Parts, fleet: &Fleet, is_for_teams: bool) -> Result<Viewer, Error> {
    let Some(signed_in) = parts.extensions.get::<SignedIn>() else { return Ok(Viewer::new(fleet.clone(), None, None)) };
    let mut viewer = Viewer::new(fleet.clone(), Some(signed_in.name().to_owned()), Some(signed_in.grants.clone()));
    match (signed_in.grants.limited.is_empty(), is_for_teams) {
        (false, false) if signed_in.grants.whole.is_empty() => return Err(needs_whole_cluster()),
        (true, _) | (_, false) => return Ok(viewer),
        (false, true) => {}
    }
    let all = viewer.load_limited(parts.extensions.get().map(|Addressed(name)| name)).await;
    let needed = named_namespace(parts).map_or(Needed::Among(all), |namespace| Needed::Named(vec![namespace]));
    Ok(viewer.within(signed_in.namespaces(&needed).await?))
}

/// The one namespace that the answer can be about, if the address says so.
fn named_namespace(parts: &Parts) -> Option<Text> {
    let route = parts.extensions.get::<MatchedPath>()?.as_str();
    let named = match route.strip_suffix("{*subject}") {
        Some(start) => {
            percent_decode_str(parts.uri.path().strip_prefix(start)?).decode_utf8().ok()?.parse::<Key>().ok()?.namespace
        }
        // In a POST, it is only the default for manifests that name none.
        None => Params::of(&parts.uri).get("namespace").filter(|_| parts.method == Method::GET)?.into(),
    };
    // A review with no namespace would be about all of them.
    named.non_empty().filter(|name| name.len() <= MAX_NAMESPACE_LENGTH)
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
