//! `/audit`, where the API server posts its audit events.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use axum::Router;
use axum::body::{HttpBody, to_bytes};
use axum::extract::{Request, State};
use axum::routing::post;
use http::{StatusCode, header};
use sha2::{Digest, Sha256};
use tokio::sync::Semaphore;
use tokio::time::timeout;

use crate::service::{AuditIntake, AuditRefusal};
use crate::text;

const MAX_BODY_BYTES: usize = 32 << 20;
/// How many bodies may be in memory.
const AT_ONCE: usize = 3;
/// The API server waits for 30 seconds.
const MAX_TIME: Duration = Duration::from_secs(25);

type Answer = (StatusCode, String);

/// A file that is read for each request, so that the token can be changed.
#[derive(Clone)]
pub struct Token(PathBuf);

impl Token {
    pub fn open(path: PathBuf) -> Result<Self> {
        let token = Self(path);
        token.read().context("--audit-token-file")?;
        Ok(token)
    }

    fn read(&self) -> Result<String> {
        let token = text::read(&self.0)?.trim().to_owned();
        if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            bail!("{} must hold one token, on one line and with no spaces", self.0.display());
        }
        Ok(token)
    }
}

struct Receiver {
    intake: AuditIntake,
    token: Token,
    turns: Semaphore,
}

pub fn router(intake: AuditIntake, token: Token) -> Router {
    let receiver = Receiver { intake, token, turns: Semaphore::new(AT_ONCE) };
    let answer = async |State(receiver): State<Arc<Receiver>>, request: Request| {
        let outcome = timeout(MAX_TIME, receiver.take(request)).await;
        let outcome = outcome.unwrap_or_else(|_| Err(unavailable("Bayplan is busy, or has not seen its cluster yet")));
        // A body that was left unread may end the connection, so the client must not send another request on it.
        outcome.map_err(|(status, why)| (status, [(header::CONNECTION, "close")], why + "\n"))
    };
    Router::new().route("/audit", post(answer)).with_state(Arc::new(receiver))
}

fn unavailable(why: impl std::fmt::Display) -> Answer {
    (StatusCode::SERVICE_UNAVAILABLE, format!("The events were not recorded: {why}."))
}

impl Receiver {
    async fn take(&self, request: Request) -> Result<(), Answer> {
        let given = request.headers().get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        let given = given.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map_or("", |(_, token)| token);
        let token = self.token.read().inspect_err(|error| tracing::warn!("audit events are refused: {error:#}"));
        // Comparing hashes tells nothing by how long it takes.
        if Sha256::digest(token.map_err(|_| unavailable("the token cannot be read"))?) != Sha256::digest(given.trim()) {
            return Err((
                StatusCode::UNAUTHORIZED,
                "Send the token of --audit-token-file as a bearer token.".to_owned(),
            ));
        }
        let too_large = || {
            let why = format!("A body may have {} MiB; lower --audit-webhook-batch-max-size.", MAX_BODY_BYTES >> 20);
            tracing::warn!("audit events are refused: {why}");
            (StatusCode::PAYLOAD_TOO_LARGE, why)
        };
        if request.body().size_hint().lower() > MAX_BODY_BYTES as u64 {
            return Err(too_large());
        }
        let _turn = self.turns.acquire().await;
        let body =
            to_bytes(request.into_body(), MAX_BODY_BYTES).await.map_err(|error| match error
                .into_inner()
                .is::<http_body_util::LengthLimitError>(
            ) {
                true => too_large(),
                false => (StatusCode::BAD_REQUEST, "The body broke off.".to_owned()),
            })?;
        self.intake.receive(body).await.map_err(|refusal| match refusal {
            AuditRefusal::Unreadable(why) => (StatusCode::BAD_REQUEST, format!("The body is refused, as {why}.")),
            AuditRefusal::NotRecorded(error) => unavailable(format!("{error:#}")),
        })
    }
}
