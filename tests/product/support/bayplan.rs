//! Running the built binary as a user would, in a home folder of its own.

use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use serde_json::Value;
use tempfile::TempDir;

use super::{Http, Output, Process, Response, arg, elements, eventually, run, run_with_input, text};

/// A user with an empty home folder, which is also the working folder. What one run leaves there, such as the default
/// database, the next run finds.
#[derive(Clone)]
pub struct Bayplan {
    home: Arc<TempDir>,
}

impl Bayplan {
    pub fn new() -> Self {
        Self { home: Arc::new(TempDir::new().unwrap()) }
    }

    pub fn home(&self) -> &Path {
        self.home.path()
    }

    /// The absolute path of a file in the home folder.
    pub fn path(&self, name: &str) -> String {
        arg(&self.home().join(name)).to_owned()
    }

    /// Writes a file under the home folder, and gives its absolute path.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        let path = self.path(name);
        std::fs::create_dir_all(Path::new(&path).parent().unwrap()).unwrap();
        std::fs::write(&path, content).unwrap();
        path
    }

    /// A command that inherits nothing but `PATH`: no kubeconfig, proxy or `BAYPLAN_*` variable of the developer's.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_bayplan"));
        command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        command.env("HOME", self.home()).current_dir(self.home()).args(args);
        command
    }

    pub fn run(&self, args: &[&str]) -> Output {
        run(&mut self.command(args))
    }

    pub fn run_with_input(&self, args: &[&str], input: impl AsRef<[u8]>) -> Output {
        run_with_input(&mut self.command(args), input.as_ref())
    }

    /// Starts `serve ...` or `demo ...` on a free port, and waits until it is ready.
    #[track_caller]
    pub fn start(&self, args: &[&str]) -> Server {
        let server = self.spawn(self.command(args));
        server.wait_until_ready();
        server
    }

    /// Starts a server from [`Self::command`], and waits only until it listens.
    #[track_caller]
    pub fn spawn(&self, mut command: Command) -> Server {
        let has_address = command.get_args().any(|arg| arg == "--listen")
            || command.get_envs().any(|(name, _)| name == "BAYPLAN_LISTEN");
        if !has_address {
            command.args(["--listen", "127.0.0.1:0"]);
        }
        let mut process = Process::spawn(&mut command);
        let url = eventually("bayplan to listen", || {
            let running = process.is_running();
            let url = dashboard_url(&process.log());
            assert!(running || url.is_some(), "bayplan exited before it listened");
            url
        });
        Server { url, process, http: Http::plain(), _home: self.home.clone() }
    }
}

fn dashboard_url(log: &str) -> Option<String> {
    let whole_lines = log.split_inclusive('\n').filter(|line| line.ends_with('\n'));
    whole_lines.filter(|line| line.to_lowercase().contains("listening")).find_map(|line| {
        let (_, rest) = line.split_once("http://127.0.0.1:")?;
        let port: String = rest.chars().take_while(char::is_ascii_digit).collect();
        Some(format!("http://127.0.0.1:{port}"))
    })
}

/// A running `bayplan serve` or `bayplan demo`. Dropping it is `kill -9`.
pub struct Server {
    /// With no slash at the end.
    pub url: String,
    pub process: Process,
    http: Http,
    _home: Arc<TempDir>,
}

impl Server {
    #[track_caller]
    pub fn wait_until_ready(&self) {
        eventually("/readyz", || (self.get("/readyz").status == 200).then_some(()));
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Response {
        self.send("GET", path, &[], "")
    }

    #[track_caller]
    pub fn send(&self, method: &str, path: &str, headers: &[(&str, &str)], body: &str) -> Response {
        self.http.send(method, &format!("{}{path}", self.url), headers, body)
    }

    #[track_caller]
    pub fn json(&self, path: &str) -> Value {
        self.get(path).success().json()
    }

    #[track_caller]
    pub fn html(&self, path: &str) -> scraper::Html {
        scraper::Html::parse_document(&self.get(path).success().body)
    }

    /// Every item of a list route, through all of its pages.
    #[track_caller]
    pub fn items(&self, path: &str) -> Vec<Value> {
        let first = format!("{path}{}limit=1000", if path.contains('?') { '&' } else { '?' });
        let mut page = self.json(&first);
        let mut items = elements(&page["items"]).to_vec();
        while !page["next"].is_null() {
            let cursor: String = form_urlencoded::byte_serialize(text(&page["next"]).as_bytes()).collect();
            page = self.json(&format!("{first}&cursor={cursor}"));
            items.extend_from_slice(elements(&page["items"]));
        }
        items
    }

    /// Sends SIGTERM, and expects a clean exit.
    #[track_caller]
    pub fn stop(mut self) {
        self.process.signal("TERM");
        assert_eq!(self.process.wait(), Some(0), "the exit status after SIGTERM");
    }
}
