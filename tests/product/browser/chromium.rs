//! Headless Chromium, driven through chromedriver from tests that are not async.

use std::os::unix::fs::MetadataExt;
use std::process::Command;

use fantoccini::{Client, ClientBuilder, Locator};
use hyper_util::client::legacy::connect::HttpConnector;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::runtime::Runtime;

use crate::support::{Http, Process, eventually, free_port, tool};

pub struct Browser {
    runtime: Runtime,
    client: Client,
    session: String,
    _driver: Process,
    _profile: TempDir,
}

impl Browser {
    pub fn start() -> Self {
        let (port, profile) = (free_port(), TempDir::new().unwrap());
        let driver = Process::spawn(Command::new(tool("chromedriver")).arg(format!("--port={port}")));
        eventually("chromedriver", || std::net::TcpStream::connect(("127.0.0.1", port)).ok());
        let mut args = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
            --disable-component-update --disable-sync --disable-dev-shm-usage --window-size=1400,900"
            .split_whitespace()
            .map(str::to_owned)
            .collect::<Vec<_>>();
        args.push(format!("--user-data-dir={}", profile.path().display()));
        // Chromium's sandbox does not start as root.
        args.extend((profile.path().metadata().unwrap().uid() == 0).then(|| "--no-sandbox".to_owned()));
        let capabilities = json!({
            "goog:chromeOptions": {"binary": tool("chromium"), "args": args},
            "timeouts": {"script": 120_000},
        });
        let (runtime, url) = (Runtime::new().unwrap(), format!("http://127.0.0.1:{port}"));
        let mut builder = ClientBuilder::new(HttpConnector::new());
        builder.capabilities(capabilities.as_object().unwrap().clone());
        let client = runtime.block_on(builder.connect(&url)).unwrap();
        let session = format!("{url}/session/{}", runtime.block_on(client.session_id()).unwrap().unwrap());
        Self { runtime, client, session, _driver: driver, _profile: profile }
    }

    pub fn open(&self, url: &str) {
        self.runtime.block_on(self.client.goto(url)).unwrap();
    }

    /// Runs a function's body, and waits for the promise that it may return.
    #[track_caller]
    pub fn run(&self, script: &str) -> Value {
        self.runtime.block_on(self.client.execute(script, Vec::new())).unwrap()
    }

    /// The visible text of everything that a CSS selector finds, a line each.
    pub fn text(&self, selector: &str) -> String {
        let visible = format!("[...document.querySelectorAll({selector:?})].filter(e => e.checkVisibility())");
        let text = self.run(&format!("return {visible}.map(e => e.innerText).join('\\n')"));
        text.as_str().unwrap().to_owned()
    }

    #[track_caller]
    pub fn wait_for(&self, selector: &str, phrase: &str) {
        eventually(&format!("{phrase:?} in {selector}"), || self.text(selector).contains(phrase).then_some(()));
    }

    /// Tries again if a live update moves the element away from under the pointer.
    #[track_caller]
    pub fn click(&self, selector: &str) {
        self.run(&format!("document.querySelector({selector:?}).scrollIntoView({{block: 'center'}})"));
        let click = || async { self.client.find(Locator::Css(selector)).await?.click().await };
        eventually(&format!("a click on {selector}"), || self.runtime.block_on(click()).ok());
    }

    /// Types into whatever has the focus.
    pub fn press(&self, keys: &str) {
        self.runtime.block_on(async { self.client.active_element().await?.send_keys(keys).await }).unwrap();
    }

    pub fn emulate(&self, width: u32, scheme: &str) {
        let screen = json!({"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": false});
        self.devtools("Emulation.setDeviceMetricsOverride", &screen);
        self.devtools(
            "Emulation.setEmulatedMedia",
            &json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]}),
        );
    }

    pub fn devtools(&self, command: &str, params: &Value) {
        let body = json!({"cmd": command, "params": params}).to_string();
        Http::plain().send("POST", &format!("{}/goog/cdp/execute", self.session), &[], &body).success();
    }
}

/// Closing the session ends Chromium, which killing chromedriver would not.
impl Drop for Browser {
    fn drop(&mut self) {
        self.runtime.block_on(self.client.clone().close()).ok();
    }
}
