//! From a request to a `Page`, and from a drawn page to a response.

use std::time::Instant;

use axum::extract::{FromRequestParts, Request, State};
use axum::middleware::Next;
use axum::response::{Html, IntoResponse, Redirect, Response};
use http::header::{ETAG, IF_NONE_MATCH};
use http::request::Parts;
use http::{Method, StatusCode, Uri};
use jiff::Timestamp;

use super::version::Version;
use super::{Page, notices, routes_of};
use crate::service::Fleet;
use crate::web::error::is_for_programs;
use crate::web::{App, Error, Moment, Params, app, blocking};

pub type Answer = Result<Response, Error>;

/// Answers by itself when the browser already has this version of the page, and during the first sync.
impl FromRequestParts<Fleet> for Page {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, fleet: &Fleet) -> Result<Self, Response> {
        let found = App::find(parts, fleet).await.map_err(IntoResponse::into_response)?;
        let app = found.ok_or_else(|| to_fleet(&parts.uri))?;
        // Read before the view: a change in between then costs one more refresh, and is never missed.
        let listed = app.service.status().listing.map_or(0, |listing| listing.objects);
        let (version, known) =
            (Version::new(app.service.versions(), listed, Timestamp::now()), parts.headers.get(IF_NONE_MATCH));
        if let Some(etag) = known.filter(|it| it.to_str().is_ok_and(|etag| version.is_met_by(etag, Timestamp::now()))) {
            return Err((StatusCode::NOT_MODIFIED, [(ETAG, etag.clone())]).into_response());
        }
        let opening = async {
            let params = Params::of(&parts.uri);
            let paging = params.pairs().map(|(name, _)| name).filter(|name| *name == "page" || name.ends_with("-page"));
            let own = routes_of(parts.extensions.get()).current.parameters.iter().copied();
            params.refuse_unknown(&Vec::from_iter(own.chain(["at"]).chain(paging)))?;
            Self::open(app, parts, params.time("at")?, version).await
        };
        let page = opening.await.map_err(IntoResponse::into_response)?;
        if page.at.is_none() && page.routes.current.needs_cluster && !page.has_synced() {
            return Err(page.render(|page| Ok(notices::syncing(page)?)).await.into_response());
        }
        Ok(page)
    }
}

/// Draws a page's error inside the frame, so that the reader keeps the menu and what they typed.
pub async fn frame_errors(State(fleet): State<Fleet>, request: Request, next: Next) -> Response {
    if is_for_programs(request.uri().path()) {
        return next.run(request).await;
    }
    let (mut parts, body) = request.into_parts();
    let response = next.run(Request::from_parts(parts.clone(), body)).await;
    // Any other refused POST may have left its body unread, which the layer outside deals with.
    let is_for_page = parts.method == Method::GET || response.extensions().get::<Params>().is_some();
    let Some(error) = response.extensions().get::<Error>().filter(|_| is_for_page).cloned() else { return response };
    // The frame is fit for teams, whatever the page is.
    let Ok(viewer) = app::viewer(&parts, &fleet, true).await else { return response };
    parts.extensions.insert(viewer);
    let Ok(Some(app)) = App::find(&mut parts, &fleet).await else { return response };
    let at = Params::of(&parts.uri).time("at").ok().flatten().filter(|_| error.status.is_client_error());
    let Ok(mut page) = Page::open(app, &parts, at, Version::default()).await else { return response };
    if let Some(posted) = response.extensions().get::<Params>() {
        page.params = posted.clone();
    }
    page.render(|_| Err(error)).await.unwrap_or(response)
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
    async fn open(app: App, parts: &Parts, at: Option<Timestamp>, version: Version) -> Result<Self, Error> {
        let (App { service, name: cluster, base, fleet }, now) = (app, Timestamp::now());
        let mut page = Self {
            moment: Moment::of(&service, at).await?,
            params: Params::of(&parts.uri),
            path: parts.uri.path().to_owned(),
            routes: routes_of(parts.extensions.get()),
            now: at.map_or(now, |at| at.min(now)),
            user: fleet.user.clone(),
            holders: Vec::new(),
            service,
            cluster,
            base,
            fleet,
            version,
        };
        if let Some(workload) = page.workload().filter(|_| page.fleet.is_named()) {
            page.holders = page.fleet.holders(&workload).await;
        }
        Ok(page)
    }

    /// Renders off the async threads.
    pub async fn render(self, draw: impl FnOnce(&Self) -> Result<String, Error> + Send + 'static) -> Answer {
        self.render_with_status(|page| Ok((StatusCode::OK, draw(page)?))).await
    }

    pub async fn render_with_status(
        self,
        draw: impl FnOnce(&Self) -> Result<(StatusCode, String), Error> + Send + 'static,
    ) -> Answer {
        blocking(move || {
            let started = Instant::now();
            let (status, html) = match draw(&self) {
                Ok(drawn) => drawn,
                Err(error) => (error.status, notices::problem(&self, &error)?),
            };
            Ok((status, [(ETAG, self.version.etag(started.elapsed(), Timestamp::now()))], Html(html)).into_response())
        })
        .await?
    }

    pub async fn not_found(self, what: String) -> Answer {
        self.render(move |page| Err(page.missing(&what))).await
    }
}
