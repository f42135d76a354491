//! A receiver with its secrets. They are read for each message, so that a rotated one needs no restart.

use std::path::Path;

use futures::future::join_all;
use jiff::Timestamp;
use ring::hmac;
use serde_json::Value;

use super::client::{self, Failure};
use super::links::Links;
use super::{alertmanager, slack, webhook};
use crate::engine::alerts::Message;
use crate::engine::settings::{Channel, Receiver, Url};
use crate::text;

pub struct Destination {
    receiver: Receiver,
    /// Only Alertmanager has more than one.
    pub urls: Vec<Url>,
    keys: Vec<hmac::Key>,
}

/// `Ok` if any URL took the request, with the first failure if another did not.
pub type Outcome = Result<Option<Failure>, Failure>;

impl Destination {
    pub async fn read(receiver: &Receiver) -> Result<Self, Failure> {
        let receiver = receiver.clone();
        let read = tokio::task::spawn_blocking(move || {
            let urls =
                receiver.url_file().map_or_else(|| Ok(receiver.urls().to_vec()), |file| lines(file, str::parse))?;
            if urls.len() > 1 && receiver.channel() != Channel::Alertmanager {
                return Err(format!("{} has more than one URL", receiver.url_file().unwrap_or_default()));
            }
            let keys = receiver.secret_file().map_or(Ok(Vec::new()), |file| lines(file, webhook::key))?;
            Ok(Self { receiver, urls, keys })
        });
        Ok(read.await.map_err(|error| error.to_string())??)
    }

    /// `id` is the same whenever this message is sent.
    pub async fn send(&self, id: &str, message: &Message, links: &Links) -> Outcome {
        let now = Timestamp::now();
        match self.receiver.channel() {
            Channel::Alertmanager => {
                let alert = |notice| alertmanager::alert(notice, &self.receiver.name, message.time, now, links);
                self.send_alerts(&message.notices.iter().map(alert).collect::<Vec<_>>()).await
            }
            Channel::Slack => self.post("", &[], slack::body(message, links).to_string()).await,
            Channel::Webhook => {
                let body = webhook::body(message, links).to_string();
                self.post("", &webhook::headers(id, now.as_second(), &body, &self.keys), body).await
            }
        }
    }

    pub async fn send_alerts(&self, alerts: &[Value]) -> Outcome {
        self.post(alertmanager::PATH, &[], Value::from(alerts).to_string()).await
    }

    async fn post(&self, path: &str, headers: &[(&'static str, String)], body: String) -> Outcome {
        let answers = join_all(self.urls.iter().map(|url| client::post(url, path, headers, body.clone()))).await;
        let is_taken = answers.iter().any(Result::is_ok);
        let failure = self.urls.iter().zip(answers).enumerate().find_map(|(index, (url, answer))| {
            let failure = answer.err()?;
            let name = match self.receiver.url_file() {
                Some(file) if self.urls.len() > 1 => format!("URL {} in {file}", index + 1),
                Some(file) => format!("the URL in {file}"),
                None => url.to_string(),
            };
            Some(Failure { cause: format!("{name} {}", failure.cause), ..failure })
        });
        match failure {
            Some(failure) if !is_taken => Err(failure),
            missed => Ok(missed),
        }
    }
}

/// Each line of a secret file that is not blank.
fn lines<T>(file: &str, parse: impl Fn(&str) -> Result<T, &'static str>) -> Result<Vec<T>, String> {
    let text = text::read(Path::new(file)).map_err(|error| format!("{error:#}"))?;
    let filled = text.lines().map(str::trim).zip(1..).filter(|(line, _)| !line.is_empty());
    let read = filled.map(|(line, number)| parse(line).map_err(|why| format!("{file}, line {number}: {why}")));
    Some(read.collect::<Result<Vec<T>, _>>()?).filter(|read| !read.is_empty()).ok_or_else(|| format!("{file} is empty"))
}
