//! Receivers on loopback: one that keeps what it is sent, and the real Alertmanager.

use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use axum::extract::State;
use axum::response::IntoResponse;
use base64::prelude::{BASE64_STANDARD, Engine};
use http::{HeaderMap, StatusCode, Uri};
use ring::hmac;
use serde_json::{Value, json};

use crate::support::{Bayplan, Http, Process, elements, eventually, free_port, serve, tool};

/// In the path of each inbox's URL. It must reach no log, page or record.
pub const TOKEN: &str = "hunter2";
pub const KEY: &[u8] = b"the key that signs these webhooks";

#[derive(Clone, Debug)]
pub struct Post {
    pub time: Instant,
    pub path: String,
    pub headers: HeaderMap,
    pub text: String,
    pub body: Value,
    pub answer: u16,
}

impl Post {
    pub fn header(&self, name: &str) -> &str {
        self.headers[name].to_str().unwrap()
    }

    pub fn is_signed_with(&self, key: &[u8]) -> bool {
        let signed = format!("{}.{}.{}", self.header("webhook-id"), self.header("webhook-timestamp"), self.text);
        let signature = BASE64_STANDARD.encode(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), signed.as_bytes()));
        self.header("webhook-signature").split(' ').any(|given| given == format!("v1,{signature}"))
    }
}

type Script = Box<dyn FnMut(&Value) -> u16 + Send>;

struct Kept {
    posts: Vec<Post>,
    /// They are always taken, and kept apart.
    checkpoints: Vec<String>,
    script: Script,
}

pub struct Inbox {
    pub url: String,
    kept: Arc<Mutex<Kept>>,
    _listener: Box<dyn std::any::Any>,
}

impl Inbox {
    pub fn start() -> Self {
        let kept = Arc::new(Mutex::new(Kept { posts: Vec::new(), checkpoints: Vec::new(), script: Box::new(|_| 200) }));
        let listener = serve(axum::Router::new().fallback(keep).with_state(kept.clone()));
        Self { url: format!("{}/{TOKEN}", listener.url), kept, _listener: Box::new(listener) }
    }

    /// `script` gives the status for each body. A 429 asks for two seconds' rest, a 400 for an hour's, and a 307 points
    /// elsewhere here.
    pub fn answer(&self, script: impl FnMut(&Value) -> u16 + Send + 'static) {
        self.kept.lock().unwrap().script = Box::new(script);
    }

    pub fn posts(&self) -> Vec<Post> {
        self.kept.lock().unwrap().posts.clone()
    }

    pub fn checkpoints(&self) -> Vec<String> {
        self.kept.lock().unwrap().checkpoints.clone()
    }

    /// The bodies that it answered with 200.
    pub fn taken(&self) -> Vec<Value> {
        self.posts().into_iter().filter(|post| post.answer == 200).map(|post| post.body).collect()
    }

    /// Its settings as Slack, with the URL in a file as Windows saves it.
    pub fn as_slack(&self, bayplan: &Bayplan) -> Value {
        let file = bayplan.write("slack", format!("\u{feff}{}\r\n", self.url));
        json!({"name": "chat", "slack": {"urlFile": file}, "after": "0s"})
    }

    pub fn as_webhook(&self, bayplan: &Bayplan) -> Value {
        let file = bayplan.write("key", secret(KEY));
        json!({"name": "tickets", "webhook": {"url": self.url, "secretFile": file}, "after": "0s"})
    }
}

/// A line of a `secretFile`.
pub fn secret(key: &[u8]) -> String {
    format!("whsec_{}\n", BASE64_STANDARD.encode(key))
}

async fn keep(State(kept): State<Arc<Mutex<Kept>>>, uri: Uri, headers: HeaderMap, text: String) -> impl IntoResponse {
    let (mut kept, body): (_, Value) = (kept.lock().unwrap(), serde_json::from_str(&text).unwrap());
    let answer = if body["type"] == "checkpoint" { 200 } else { (kept.script)(&body) };
    match body["checkpoint"].as_str() {
        Some(checkpoint) => kept.checkpoints.push(checkpoint.to_owned()),
        None => kept.posts.push(Post { time: Instant::now(), path: uri.to_string(), headers, text, body, answer }),
    }
    let advice = match answer {
        429 => ("retry-after", "2"),
        400 => ("retry-after", "3600"),
        _ => ("location", "/elsewhere"),
    };
    (StatusCode::from_u16(answer).unwrap(), [advice], format!("You asked for {uri}"))
}

pub struct Alertmanager {
    pub url: String,
    _process: Process,
    _folder: Bayplan,
}

impl Alertmanager {
    pub fn start() -> Self {
        Self::start_on(free_port())
    }

    pub fn start_on(port: u16) -> Self {
        Self::start_with(port, "{route: {receiver: nobody}, receivers: [{name: nobody}]}")
    }

    pub fn start_with(port: u16, config: &str) -> Self {
        let (folder, url) = (Bayplan::new(), format!("http://127.0.0.1:{port}"));
        folder.write("alertmanager.yml", config);
        let process = Process::spawn(Command::new(tool("alertmanager")).current_dir(folder.home()).args([
            "--config.file=alertmanager.yml",
            "--storage.path=data",
            "--cluster.listen-address=",
            &format!("--web.listen-address=127.0.0.1:{port}"),
        ]));
        let ready = || Http::plain().try_send("GET", &format!("{url}/-/ready"), &[], "").ok();
        eventually("Alertmanager to be ready", || ready().filter(|answer| answer.status == 200));
        Self { url, _process: process, _folder: folder }
    }

    pub fn firing(&self) -> Vec<Value> {
        elements(&Http::plain().get(&format!("{}/api/v2/alerts", self.url)).success().json()).to_vec()
    }
}
