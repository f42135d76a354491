//! One POST, and what came of it. It follows no redirect, and quotes nothing of the URL or the answer.

use std::sync::LazyLock;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures::FutureExt;
use http::header::{AUTHORIZATION, CONTENT_TYPE, RETRY_AFTER, USER_AGENT};
use http::{Request, StatusCode, Uri};
use hyper_rustls::{ConfigBuilderExt, HttpsConnectorBuilder};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::legacy::connect::{Connect, HttpConnector};
use hyper_util::client::proxy::matcher::Matcher;
use hyper_util::rt::{TokioExecutor, TokioIo};
use jiff::Timestamp;
use percent_encoding::percent_decode_str;
use rustls::{ClientConfig, RootCertStore};
use tokio::net::TcpStream;
use tower::{BoxError, ServiceExt};

use crate::engine::model::words;
use crate::engine::settings::Url;
use crate::source::live::is_loopback;

const TIMEOUT: Duration = Duration::from_secs(15);

/// Without the system's authorities, plain HTTP still works.
#[expect(deprecated, reason = "ring has no post-quantum key exchange, and is the only provider that is built in")]
static TLS: LazyLock<ClientConfig> = LazyLock::new(|| {
    let trusting_none = |_| ClientConfig::builder().with_root_certificates(RootCertStore::empty());
    ClientConfig::builder().with_native_roots().unwrap_or_else(trusting_none).with_no_client_auth()
});

#[derive(Clone, Debug, Default)]
pub struct Failure {
    /// A clause with no secret in it.
    pub cause: String,
    pub status: Option<StatusCode>,
    pub retry_after: Option<Duration>,
}

impl Failure {
    /// The receiver works, and will not take this message.
    pub fn is_refusal(&self) -> bool {
        self.status.is_some_and(|status| matches!(status.as_u16(), 400 | 409 | 413 | 422))
    }

    /// A firewall's 403 or a handler's 500 can also be about one message.
    pub fn may_be_refusal(&self) -> bool {
        let is_of_receiver = |status: StatusCode| matches!(status.as_u16(), 408 | 410 | 429 | 502..=504);
        self.retry_after.is_none() && self.status.is_some_and(|status| !is_of_receiver(status))
    }
}

impl From<String> for Failure {
    fn from(cause: String) -> Self {
        Self { cause, ..Self::default() }
    }
}

/// A failure's cause starts with its verb.
pub async fn post(url: &Url, path: &str, headers: &[(&'static str, String)], body: String) -> Result<(), Failure> {
    let mut request = Request::post(url.expose(path))
        .header(CONTENT_TYPE, "application/json")
        .header(USER_AGENT, concat!("bayplan/", env!("CARGO_PKG_VERSION")));
    if let Some(credentials) = url.credentials() {
        let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
        let decoded: Vec<u8> = percent_decode_str(&format!("{user}:{password}")).collect();
        request = request.header(AUTHORIZATION, format!("Basic {}", BASE64_STANDARD.encode(decoded)));
    }
    let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, value));
    let request = request.body(body).map_err(|error| format!("cannot be asked: {error}"))?;
    let host = request.uri().host().unwrap_or_default().to_owned();

    let answer = tokio::time::timeout(TIMEOUT, http_client().request(request)).await;
    let answer = answer.map_err(|_| format!("did not answer within {}s", TIMEOUT.as_secs()))?.map_err(|error| {
        let cause = anyhow::Error::from(error).root_cause().to_string().replace(&host, "its host");
        format!("cannot be reached: {}", words::one_line(&cause, 200))
    })?;

    let status = answer.status();
    if status.is_success() {
        return Ok(());
    }
    let asked = answer.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok());
    let retry_after = asked.and_then(|asked| retry_after(asked, Timestamp::now()));
    Err(Failure { cause: format!("answered {status}"), status: Some(status), retry_after })
}

/// It trusts the system's authorities, and follows no redirect.
pub fn http_client() -> Client<impl Connect + Clone + Send + Sync + 'static, String> {
    let tls = HttpsConnectorBuilder::new().with_tls_config(TLS.clone()).https_or_http().enable_http1();
    let connector = tls.wrap_connector(tower::service_fn(|uri| connect(uri).boxed()));
    Client::builder(TokioExecutor::new()).pool_max_idle_per_host(0).build(connector)
}

/// Through `HTTPS_PROXY`, unless `NO_PROXY` names the host or it is this machine.
async fn connect(uri: Uri) -> Result<TokioIo<TcpStream>, BoxError> {
    let mut direct = HttpConnector::new();
    direct.enforce_http(false);
    let may_use_proxy = uri.scheme_str() == Some("https") && !is_loopback(&uri);
    let Some(proxy) = Matcher::from_env().intercept(&uri).filter(|_| may_use_proxy) else {
        return Ok(direct.oneshot(uri).await?);
    };
    let mut tunnel = Tunnel::new(proxy.uri().clone(), direct);
    if let Some(credentials) = proxy.basic_auth() {
        tunnel = tunnel.with_auth(credentials.clone());
    }
    Ok(tunnel.oneshot(uri).await?)
}

/// Seconds, or an HTTP date.
fn retry_after(asked: &str, now: Timestamp) -> Option<Duration> {
    asked.trim().parse().map(Duration::from_secs).ok().or_else(|| {
        let time = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(asked).ok()?;
        time.duration_since(now).try_into().ok()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date() {
        let now = "2026-10-21T07:27:00Z".parse().unwrap();
        let seconds = |asked| retry_after(asked, now).map(|wait| wait.as_secs());
        assert_eq!(["30", "Wed, 21 Oct 2026 07:28:00 GMT"].map(seconds), [Some(30), Some(60)]);
        assert_eq!(["-1", "soon", "Wed, 21 Oct 2026 07:00:00 GMT"].map(seconds), [None; 3]);
    }
}
