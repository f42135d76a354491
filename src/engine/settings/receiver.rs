//! Who is notified, and of what. Settings are recorded, so a secret is only ever a file's name.

use jiff::SignedDuration;
use serde::{Deserialize, Deserializer, Serialize, de};

use super::policy::{glob, validated};
use super::url::Url;
use crate::engine::model::{Labels, Severity, Text, is_default, or_default};

const MAX_NAME_CHARS: usize = 63;
/// The labels that tell Bayplan's alerts apart, which a receiver's own must not replace.
const RESERVED_LABELS: [&str; 6] = ["alertname", "cause", "cluster_uid", "code", "receiver", "severity"];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(remote = "Self", deny_unknown_fields, rename_all = "camelCase")]
pub struct Receiver {
    pub name: Text,
    #[serde(skip_serializing_if = "Option::is_none")]
    alertmanager: Option<Alertmanager>,
    #[serde(skip_serializing_if = "Option::is_none")]
    slack: Option<Slack>,
    #[serde(skip_serializing_if = "Option::is_none")]
    webhook: Option<Webhook>,
    #[serde(default = "errors")]
    pub min_severity: Severity,
    #[serde(default, deserialize_with = "or_default")]
    pub namespaces: Vec<Text>,
    /// How long a cause must last before it is sent.
    #[serde(default = "a_minute", with = "super::units::duration")]
    pub after: SignedDuration,
    /// Added to each of Alertmanager's alerts.
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "is_default")]
    pub labels: Labels,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Alertmanager {
    #[serde(default, deserialize_with = "or_default")]
    urls: Vec<Url>,
    url_file: Option<FileName>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Slack {
    url_file: FileName,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Webhook {
    url: Option<Url>,
    url_file: Option<FileName>,
    secret_file: Option<FileName>,
    #[serde(default, skip_serializing_if = "is_default")]
    checkpoints: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(remote = "Self", transparent)]
struct FileName(String);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Channel {
    Alertmanager,
    Slack,
    Webhook,
}

impl Channel {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Alertmanager => "alertmanager",
            Self::Slack => "slack",
            Self::Webhook => "webhook",
        }
    }
}

fn errors() -> Severity {
    Severity::Error
}

fn a_minute() -> SignedDuration {
    SignedDuration::from_mins(1)
}

impl Receiver {
    pub fn channel(&self) -> Channel {
        match self {
            Self { alertmanager: Some(_), .. } => Channel::Alertmanager,
            Self { slack: Some(_), .. } => Channel::Slack,
            _ => Channel::Webhook,
        }
    }

    /// Empty when they are in `url_file`.
    pub fn urls(&self) -> &[Url] {
        let replicas = self.alertmanager.as_ref().map(|alertmanager| &alertmanager.urls[..]);
        replicas.or_else(|| Some(self.webhook.as_ref()?.url.as_slice())).unwrap_or_default()
    }

    pub fn url_file(&self) -> Option<&str> {
        let file = (self.slack.as_ref().map(|slack| &slack.url_file))
            .or_else(|| self.alertmanager.as_ref()?.url_file.as_ref())
            .or_else(|| self.webhook.as_ref()?.url_file.as_ref());
        Some(&file?.0)
    }

    pub fn secret_file(&self) -> Option<&str> {
        Some(&self.webhook.as_ref()?.secret_file.as_ref()?.0)
    }

    pub fn wants_checkpoints(&self) -> bool {
        self.webhook.as_ref().is_some_and(|webhook| webhook.checkpoints)
    }

    pub fn covers(&self, namespace: &str) -> bool {
        self.namespaces.is_empty() || self.namespaces.iter().any(|pattern| glob(pattern, namespace))
    }

    fn validate(&self) -> Result<(), String> {
        let channels = [self.alertmanager.is_some(), self.slack.is_some(), self.webhook.is_some()];
        let length = self.name.trim().chars().count();
        let fault = if !(1..=MAX_NAME_CHARS).contains(&length) || self.name.contains(char::is_control) {
            &format!("needs a name of 1 to {MAX_NAME_CHARS} characters, on one line")
        } else if channels.into_iter().filter(|is_given| *is_given).count() != 1 {
            "needs exactly one of alertmanager, slack and webhook"
        } else if self.urls().is_empty() == self.url_file().is_none() {
            match self.channel() {
                Channel::Alertmanager => "needs either urls or urlFile",
                _ => "needs either url or urlFile",
            }
        } else if !self.labels.is_empty() && self.channel() != Channel::Alertmanager {
            "has labels, which only an alertmanager receiver takes"
        } else if let Some(name) = self.labels.keys().find(|name| !is_prometheus_label(name)) {
            &format!("has the label {name:?}: a name is letters, digits and _, and starts with neither a digit nor __")
        } else if let Some(name) = self.labels.keys().find(|name| RESERVED_LABELS.contains(&name.as_str())) {
            &format!("has the label {name:?}, which Bayplan sets itself")
        } else {
            return Ok(());
        };
        Err(format!("receiver {:?} {fault}", self.name))
    }
}

fn is_prometheus_label(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_ascii_digit())
        && !name.starts_with("__")
        && name.chars().all(|character| character.is_ascii_alphanumeric() || character == '_')
}

impl FileName {
    fn validate(&self) -> Result<(), &'static str> {
        if self.0.contains("://") || self.0.starts_with("whsec_") {
            Err("this is a secret, not a file's name: put it in a file, and name that")
        } else if ["", "-"].contains(&self.0.trim()) {
            Err("this is not a file's name")
        } else {
            Ok(())
        }
    }
}

validated!(Receiver, FileName);

pub fn distinct<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Receiver>, D::Error> {
    let receivers: Vec<Receiver> = or_default(deserializer)?;
    match super::policy::repeated(receivers.iter().map(|receiver| &receiver.name)) {
        Some(name) => Err(de::Error::custom(format!("two receivers are named {name:?}"))),
        None => Ok(receivers),
    }
}
