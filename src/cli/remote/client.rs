//! Sends a command to a running Bayplan, and prints its answer.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderValue, Request, StatusCode, Uri};
use http_body_util::{BodyExt, Limited};
use serde_json::Value;

use crate::cli::terminal;
use crate::notify::http_client;
use crate::query::command::{Command, MEDIA_TYPE};
use crate::source::live::is_loopback;

const TOKEN_VARIABLE: &str = "BAYPLAN_TOKEN";
const TIMEOUT: Duration = Duration::from_secs(120);
const MAX_ANSWER_BYTES: usize = 1 << 30;

pub struct Server {
    /// With no slash at the end.
    url: String,
    token: Option<HeaderValue>,
}

impl Server {
    pub fn new(url: &str) -> Result<Self> {
        Self::with_token(url, &std::env::var_os(TOKEN_VARIABLE).unwrap_or_default().to_string_lossy())
    }

    fn with_token(url: &str, token: &str) -> Result<Self> {
        let url = url.trim().trim_end_matches('/');
        let parsed = url.parse::<Uri>().ok().filter(|uri| matches!(uri.scheme_str(), Some("http" | "https")));
        // The URL is not quoted, as it may hold a password.
        let uri = parsed.filter(|uri| uri.query().is_none() && !url.contains('#')).context(
            "--server takes Bayplan's address, such as https://bayplan.example.com or https://bayplan.example.com/clusters/NAME",
        )?;
        ensure!(
            uri.authority().is_some_and(|authority| !authority.as_str().contains('@')),
            "--server cannot hold a user or password; put the token in {TOKEN_VARIABLE}"
        );
        let token = authorization(token)?;
        ensure!(
            token.is_none() || uri.scheme_str() == Some("https") || is_loopback(&uri),
            "{TOKEN_VARIABLE} is never sent over plain HTTP to another machine; use https://, or kubectl port-forward \
             and http://localhost"
        );
        Ok(Self { url: url.to_owned(), token })
    }

    pub async fn run(&self, name: &str, command: &Command) -> Result<ExitCode> {
        let url = &self.url;
        let exchange = tokio::time::timeout(TIMEOUT, self.post(name, command)).await;
        let exchange = exchange.map_err(|_| anyhow!("{url} did not answer within {} seconds", TIMEOUT.as_secs()))?;
        let (status, body) = exchange.map_err(|error| anyhow!("cannot reach {url}: {}", error.root_cause()))?;
        match serde_json::from_slice(&body) {
            Ok(printed) if status.is_success() => terminal::finish(printed),
            _ => bail!(self.failure(status, &body)),
        }
    }

    /// It follows no redirect, which could lead the token elsewhere.
    async fn post(&self, name: &str, command: &Command) -> Result<(StatusCode, Vec<u8>)> {
        let request = Request::post(format!("{}/api/v1/{name}", self.url)).header(CONTENT_TYPE, MEDIA_TYPE);
        let request = self.token.iter().fold(request, |request, token| request.header(AUTHORIZATION, token));
        let (head, body) = http_client().request(request.body(serde_json::to_string(command)?)?).await?.into_parts();
        let body = Limited::new(body, MAX_ANSWER_BYTES).collect().await.map_err(anyhow::Error::from_boxed)?;
        Ok((head.status, body.to_bytes().into()))
    }

    fn failure(&self, status: StatusCode, body: &[u8]) -> String {
        let url = &self.url;
        let said = serde_json::from_slice::<Value>(body).ok().and_then(|body| Some(body["error"].as_str()?.to_owned()));
        match (status, said) {
            (StatusCode::UNAUTHORIZED, _) if self.token.is_none() => {
                format!("{url} needs a Kubernetes token; put one in {TOKEN_VARIABLE}")
            }
            (StatusCode::UNAUTHORIZED, _) => format!("{url} does not accept {TOKEN_VARIABLE}; it may have expired"),
            (StatusCode::METHOD_NOT_ALLOWED, Some(_)) => {
                format!("{url} runs a release of Bayplan that has no --server")
            }
            // The command's own error, as it would have been printed.
            (StatusCode::BAD_REQUEST, Some(said)) => said,
            (_, Some(said)) => format!("{url} answered {status}: {said}"),
            (_, None) => format!("{url} answered {status}, and not as Bayplan does; check the address"),
        }
    }
}

fn authorization(given: &str) -> Result<Option<HeaderValue>> {
    let token = given.trim().trim_start_matches("Bearer ");
    if token.is_empty() {
        return Ok(None);
    }
    ensure!(token.bytes().all(|byte| byte.is_ascii_graphic()), "{TOKEN_VARIABLE} must hold one token, with no spaces");
    let mut header = HeaderValue::from_str(&format!("Bearer {token}"))?;
    header.set_sensitive(true);
    Ok(Some(header))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_goes_only_over_https_or_to_this_machine() {
        for url in
            ["https://plan.example/clusters/prod/", "http://localhost:8080", "http://127.0.0.1", "http://[::1]:1"]
        {
            assert!(
                Server::with_token(url, "Bearer t\n").is_ok_and(|server| server.token.unwrap() == "Bearer t"),
                "{url}"
            );
        }
        for (url, cause) in [
            ("http://plan.example", "never sent over plain HTTP"),
            ("HTTP://localhost.plan.example", "never sent over plain HTTP"),
            ("http://127.0.0.1.plan.example", "never sent over plain HTTP"),
            ("http://localhost:secret@plan.example", "cannot hold a user"),
            ("plan.example", "such as https://"),
        ] {
            let refusal = Server::with_token(url, "t").err().unwrap().to_string();
            assert!(refusal.contains(cause) && !refusal.contains("secret"), "{url}: {refusal}");
        }
        assert!(Server::with_token("http://plan.example", "").is_ok());
    }
}
