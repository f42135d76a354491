//! From a request to a `Page`, and from a drawn page to a response.

use axum::Extension;
use axum::extract::FromRequestParts;
use axum::response::{Html, IntoResponse, Redirect, Response};
use http::header::{ETAG, IF_NONE_MATCH};
use http::request::Parts;
use http::{StatusCode, Uri};
use jiff::Timestamp;

use super::route::Routes;
use super::{Page, notices};
use crate::service::Fleet;
use crate::web::{App, Error, Moment, Params, blocking};

/// How long a page's relative times may stand before an open browser is sent new ones.
const SECONDS_FRESH: i64 = 10;

pub type Answer = Result<Response, Error>;

/// Answers by itself when the browser already has this version of the page, and during the first sync.
impl FromRequestParts<Fleet> for Page {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, fleet: &Fleet) -> Result<Self, Response> {
        let found = App::find(parts, fleet).await.map_err(IntoResponse::into_response)?;
        let App { service, name: cluster, base, fleet: viewer } = found.ok_or_else(|| to_fleet(&parts.uri))?;
        let now = Timestamp::now();
        // Read before the view: a change in between then costs one more refresh, and is never missed.
        let version = service.version();
        let listed = service.status().listing.map_or(0, |listing| listing.objects);
        let tag = format!("W/\"{version}-{listed}-{}\"", now.as_second() / SECONDS_FRESH);
        if parts.headers.get(IF_NONE_MATCH).is_some_and(|known| *known == *tag) {
            return Err((StatusCode::NOT_MODIFIED, [(ETAG, tag)]).into_response());
        }
        let params = Params::of(&parts.uri);
        let at = params.time("at").map_err(IntoResponse::into_response)?;
        let moment = Moment::of(&service, at).await.map_err(IntoResponse::into_response)?;
        let user = viewer.user.clone();
        let (path, now) = (parts.uri.path().to_owned(), at.map_or(now, |at| at.min(now)));
        let Extension(routes) =
            Extension::<Routes>::from_request_parts(parts, fleet).await.map_err(IntoResponse::into_response)?;
        let page = Self { moment, params, path, routes, now, user, service, cluster, base, fleet: viewer, tag };
        if at.is_none() && routes.current.needs_cluster && !page.has_synced() {
            return Err(page.render(|page| Ok(notices::syncing(page)?)).await.into_response());
        }
        Ok(page)
    }
}

/// Where a plain route leads when it could be any cluster's.
fn to_fleet(uri: &Uri) -> Response {
    let search = uri.query().filter(|_| uri.path() == "/search").map(|query| format!("/fleet/search?{query}"));
    Redirect::to(search.as_deref().unwrap_or("/fleet")).into_response()
}

impl From<askama::Error> for Error {
    fn from(cause: askama::Error) -> Self {
        anyhow::Error::from(cause).into()
    }
}

impl Page {
    /// Renders off the async threads.
    pub async fn render(self, draw: impl FnOnce(&Self) -> Result<String, Error> + Send + 'static) -> Answer {
        self.render_with_status(|page| Ok((StatusCode::OK, draw(page)?))).await
    }

    pub async fn render_with_status(
        self,
        draw: impl FnOnce(&Self) -> Result<(StatusCode, String), Error> + Send + 'static,
    ) -> Answer {
        blocking(move || {
            let (status, html) = match draw(&self) {
                Ok(drawn) => drawn,
                Err(error) => (error.status, notices::problem(&self, &error)?),
            };
            Ok((status, [(ETAG, self.tag)], Html(html)).into_response())
        })
        .await?
    }

    pub async fn not_found(self, what: String) -> Answer {
        self.render(move |page| Err(page.missing(&what))).await
    }
}
