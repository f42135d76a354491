//! Why a request to the API server failed, in one line.

use std::error::Error;
use std::fmt;
use std::time::Duration;

use http::StatusCode;
use kube::client::AuthError;
use serde::Deserialize;

use crate::engine::decode::Feed;
use crate::engine::model::words;

#[derive(Clone, Debug)]
pub enum Failure {
    Refused { code: u16, message: String, retry_after: Option<Duration> },
    Network(String),
    Silence(Duration),
    Credentials(String),
    Garbled(String),
    OtherCluster { ours: String, theirs: String },
}

impl Failure {
    /// From a `Status` object, or from a body that is none. A watch's `ERROR` event has no `code` but its own.
    pub(super) fn of_status(code: Option<u16>, body: &[u8], retry_after: Option<u64>) -> Self {
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Status {
            code: u16,
            message: String,
            details: Option<Details>,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Details {
            retry_after_seconds: Option<u64>,
        }
        // `/readyz` answers in plain text, with a line such as `[-]etcd failed: reason withheld` for each failed check.
        let failed_checks = || {
            let lines = str::from_utf8(body).unwrap_or_default().lines();
            Status {
                message: words::all(lines.filter_map(|line| line.strip_prefix("[-]")?.split(':').next())),
                ..Status::default()
            }
        };
        let status: Status = serde_json::from_slice(body).unwrap_or_else(|_| failed_checks());
        let retry_after = retry_after.or(status.details.and_then(|details| details.retry_after_seconds));
        Self::Refused {
            code: code.unwrap_or(status.code),
            message: words::one_line(&status.message, 300),
            retry_after: retry_after.map(Duration::from_secs),
        }
    }

    pub fn of_transport(error: &kube::Error) -> Self {
        match error {
            kube::Error::Service(inner) if let Some(ours) = inner.downcast_ref::<Self>() => ours.clone(),
            kube::Error::Service(inner) if let Some(error) = inner.downcast_ref() => Self::of_provider(error),
            _ => Self::Network(root_cause(error)),
        }
    }

    pub(super) fn of_credentials(error: &anyhow::Error) -> Self {
        match error.downcast_ref() {
            Some(kube::Error::Auth(error)) => Self::of_provider(error),
            Some(error) => Self::Credentials(words::one_line(&error.to_string(), 300)),
            None => Self::Credentials(words::one_line(&format!("{error:#}"), 300)),
        }
    }

    /// kube's own message quotes the output of an `auth-provider` command, which may be a token.
    fn of_provider(error: &AuthError) -> Self {
        let cause = match error {
            AuthError::AuthExecRun { cmd, out } => {
                format!("{cmd} failed with {}: {}", out.status, String::from_utf8_lossy(&out.stderr))
            }
            other => other.to_string(),
        };
        Self::Credentials(words::one_line(&cause, 300))
    }

    pub(super) fn is(&self, status: StatusCode) -> bool {
        matches!(self, Self::Refused { code, .. } if *code == status.as_u16())
    }

    pub fn is_about_credentials(&self) -> bool {
        self.is(StatusCode::UNAUTHORIZED) || matches!(self, Self::Credentials(_))
    }

    pub(super) fn is_of_etcd(&self) -> bool {
        matches!(self, Self::Refused { code: 500, message, .. } if message.contains("etcd"))
    }

    /// The version or token that was sent is too old for the server, or too new.
    pub(super) fn needs_new_list(&self) -> bool {
        self.is(StatusCode::GONE)
            || matches!(self, Self::Refused { message, .. } if message.contains("Too large resource version"))
    }

    /// The whole story for a user: what failed at which server, why, and what to do.
    pub(super) fn explain(&self, server: &str, feed: Option<&Feed>) -> String {
        let advice = match self {
            Self::OtherCluster { .. } => "start Bayplan with another --db to record the new one",
            Self::Network(cause) if cause.contains("certificate") => "check the kubeconfig's certificate authority",
            _ if self.is(StatusCode::BAD_REQUEST) && server.starts_with("http:") => {
                "if it speaks TLS, start its address in the kubeconfig with https://"
            }
            _ if self.is_about_credentials() => "sign in again, or check the credentials in the kubeconfig",
            _ if self.is(StatusCode::FORBIDDEN) => "ask for the right to list and watch them",
            _ => "check that `kubectl get nodes` works with the same kubeconfig and context",
        };
        let attempt = match (feed, self) {
            (Some(feed), _) => format!("read the {}", feed.plural.as_ref().unwrap_or(&feed.kind)),
            (None, Self::Network(_) | Self::Silence(_)) => "reach the API server".to_owned(),
            (None, _) => "read the cluster".to_owned(),
        };
        format!("cannot {attempt} at {server}: {self}; {advice}")
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Refused { code: 401, .. } => f.write_str("the credentials were refused (401 Unauthorized)"),
            Self::Refused { code, message, .. } => {
                let reason = StatusCode::from_u16(*code).ok().and_then(|status| status.canonical_reason());
                let status = reason.map_or(format!("status {code}"), |reason| format!("{code} {reason}"));
                if message.is_empty() { f.write_str(&status) } else { write!(f, "{message} ({status})") }
            }
            Self::Network(cause) => f.write_str(cause),
            Self::Silence(length) => write!(f, "no answer for {}s", length.as_secs()),
            Self::Credentials(cause) => write!(f, "no usable credentials ({cause})"),
            Self::Garbled(cause) => write!(f, "the answer is not a Kubernetes API server's ({cause})"),
            Self::OtherCluster { ours, theirs } => {
                write!(f, "another cluster answers there now (its kube-system uid is {theirs}, not {ours})")
            }
        }
    }
}

impl Error for Failure {}

impl From<serde_json::Error> for Failure {
    fn from(error: serde_json::Error) -> Self {
        Self::Garbled(words::one_line(&error.to_string(), 120))
    }
}

pub(super) fn root_cause(error: &(dyn Error + 'static)) -> String {
    let root = std::iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error);
    words::one_line(&root.to_string(), 300)
}
