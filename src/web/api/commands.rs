//! The routes that commands post to with `--server`. `/check` also takes plain manifests.

use axum::body::{Body, Bytes, to_bytes};
use axum::extract::{FromRequest, MatchedPath, Request};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json, RequestExt};
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::query::command::{Command, MEDIA_TYPE, ManifestArgument, ManifestFile, Printed, Runner};
use crate::query::scenario::CancelOnDrop;
use crate::query::{Error, Moment, Params};
use crate::service::Fleet;
use crate::text;
use crate::web::{App, blocking, limits};

/// A body can be as large as a file that `check` reads, so few may be in memory at once.
static LARGE_BODIES: Semaphore = Semaphore::const_new(2);

/// What a request to one of these routes brings.
pub struct Posted {
    name: String,
    app: App,
    runner: Runner,
    is_command: bool,
    body: Bytes,
    permit: Option<SemaphorePermit<'static>>,
}

impl FromRequest<Fleet> for Posted {
    type Rejection = Error;

    async fn from_request(mut request: Request, fleet: &Fleet) -> Result<Self, Error> {
        let app: App = request.extract_parts_with_state(fleet).await?;
        let Extension(runner) = request.extract_parts().await.map_err(anyhow::Error::from)?;
        let route: MatchedPath = request.extract_parts().await.map_err(anyhow::Error::from)?;
        let is_command = request.headers().get(header::CONTENT_TYPE).is_some_and(|kind| kind == MEDIA_TYPE);
        let max_bytes = limits::max_body_bytes(route.as_str());
        let body: Body = request.into_body();
        let is_small = axum::body::HttpBody::size_hint(&body).upper().is_some_and(|size| size <= 1 << 20);
        let permit = if is_small { None } else { LARGE_BODIES.acquire().await.ok() };
        let body = to_bytes(body, max_bytes).await.map_err(|_| limits::too_large(max_bytes))?;
        let name = route.as_str().rsplit('/').next().unwrap_or_default().to_owned();
        Ok(Self { name, app, runner, is_command, body, permit })
    }
}

impl Posted {
    async fn run(self, read: impl FnOnce(&[u8]) -> Result<Command, Error> + Send + 'static) -> Result<Printed, Error> {
        let Self { name, app, runner, body, permit, .. } = self;
        let moment = Moment::of(&app.service, None).await?.known()?.live()?.current()?;
        let request = CancelOnDrop::default();
        let cancelled = request.flag();
        blocking(move || {
            let _permit = permit;
            runner(&name, read(&body)?, &app.service, &moment, &cancelled)
        })
        .await?
    }

    async fn run_command(self) -> Result<Json<Printed>, Error> {
        if !self.is_command {
            return Err(Error::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, format!("This address takes {MEDIA_TYPE}.")));
        }
        let read = |body: &[u8]| {
            serde_json::from_slice(body).map_err(|why| Error::bad_request(format!("The body is not a command: {why}")))
        };
        self.run(read).await.map(Json)
    }
}

/// What applying manifests would do, as `bayplan check -o json` says it
///
/// The body is YAML or JSON. With a command as its body, this answers `bayplan check --server`.
#[utoipa::path(
    post,
    path = "/check",
    params(("namespace" = Option<String>, Query, description = "The namespace of manifests that name none.")),
    request_body(content((String = "application/yaml"), (Command = "application/vnd.bayplan.command+json"))),
    responses((status = OK, body = Object))
)]
pub async fn check(params: Params, posted: Posted) -> Result<Response, Error> {
    if posted.is_command {
        return Ok(posted.run_command().await?.into_response());
    }
    let read = move |body: &[u8]| {
        let name = || "<request>".to_owned();
        let text =
            text::read_all(body).map_err(|why| Error::bad_request(format!("The body cannot be read: {why:#}")))?;
        Ok(Command {
            args: vec!["--output=json".to_owned(), name()],
            default_namespace: params.get("namespace").map(str::to_owned),
            manifests: vec![ManifestArgument { name: name(), files: vec![ManifestFile { name: name(), text }] }],
            colour: false,
        })
    };
    Ok(([(header::CONTENT_TYPE, "application/json")], posted.run(read).await?.stdout).into_response())
}

macro_rules! command_route {
    ($handler:ident, $path:literal, $summary:literal) => {
        #[utoipa::path(
                            post,
                            path = $path,
                            summary = $summary,
                            request_body(content = Command, content_type = "application/vnd.bayplan.command+json"),
                            responses((status = OK, body = Printed))
                        )]
        pub async fn $handler(posted: Posted) -> Result<Json<Printed>, Error> {
            posted.run_command().await
        }
    };
}

command_route!(run_explain, "/explain", "Answers `bayplan explain --server`");
command_route!(run_what_if, "/what-if", "Answers `bayplan what-if --server`");
command_route!(run_resilience, "/resilience", "Answers `bayplan resilience --server`");
command_route!(run_capacity, "/capacity", "Answers `bayplan capacity --server`");
