//! Finding and running programs. Nothing started here outlives its handle.

use std::collections::BTreeSet;
use std::io::Write;
use std::net::TcpListener;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;

use serde_json::Value;
use tempfile::NamedTempFile;

use super::eventually;

/// Finds a program in `KUBEBUILDER_ASSETS`, then on `PATH`.
#[track_caller]
pub fn tool(name: &str) -> PathBuf {
    let assets = std::env::var_os("KUBEBUILDER_ASSETS").map(PathBuf::from);
    let path = std::env::var_os("PATH").unwrap_or_default();
    let found = assets.into_iter().chain(std::env::split_paths(&path)).map(|dir| dir.join(name)).find(|f| f.is_file());
    found.unwrap_or_else(|| panic!("{name} is neither in KUBEBUILDER_ASSETS nor on PATH; scripts/test installs it"))
}

/// A loopback port for a program that cannot choose its own. It lies below the range that the kernel hands out, so no
/// outgoing connection takes it while the program is starting or stopped.
pub fn free_port() -> u16 {
    static GIVEN: Mutex<BTreeSet<u16>> = Mutex::new(BTreeSet::new());
    std::iter::repeat_with(|| fastrand::u16(12_000..32_000))
        .take(1000)
        .find(|&port| GIVEN.lock().unwrap().insert(port) && TcpListener::bind(("127.0.0.1", port)).is_ok())
        .expect("a free port")
}

/// What a finished program left behind.
#[derive(Debug)]
pub struct Output {
    /// `None` when a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    #[track_caller]
    pub fn expect_code(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "stdout:\n{}\nstderr:\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn success(self) -> Self {
        self.expect_code(0)
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("not JSON ({error}): {self:?}"))
    }
}

/// Runs a program to its end.
pub fn run(command: &mut Command) -> Output {
    run_with_input(command, b"")
}

pub fn run_with_input(command: &mut Command, input: &[u8]) -> Output {
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"));
    let mut stdin = child.stdin.take().unwrap();
    let output = std::thread::scope(|scope| {
        // A program may rightly exit before it has read everything.
        scope.spawn(move || stdin.write_all(input).ok());
        child.wait_with_output().unwrap()
    });
    Output {
        code: output.status.code(),
        stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
        stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
    }
}

/// A program in the background: killed on drop, with the end of its log printed if the test is failing.
pub struct Process {
    name: String,
    child: Child,
    log: NamedTempFile,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        let log = NamedTempFile::new().unwrap();
        let sink = log.reopen().unwrap();
        command.stdin(Stdio::null()).stdout(sink.try_clone().unwrap()).stderr(sink);
        let child = command.spawn().unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"));
        Self { name: command.get_program().to_string_lossy().into_owned(), child, log }
    }

    /// Its stdout and stderr so far.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(self.log.path()).unwrap_or_default()).into_owned()
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    /// Sends a signal by name: `TERM`, `STOP`, `CONT`.
    pub fn signal(&self, name: &str) {
        run(Command::new("sh").arg("-c").arg(format!("kill -s {name} {}", self.id()))).success();
    }

    /// Waits for it to end, and gives its exit code.
    #[track_caller]
    pub fn wait(&mut self) -> Option<i32> {
        eventually(&format!("{} to exit", self.name), || self.child.try_wait().unwrap()).code()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
        if std::thread::panicking() {
            let log = self.log();
            let lines: Vec<&str> = log.lines().collect();
            eprintln!("--- the last lines from {}\n{}", self.name, lines[lines.len().saturating_sub(15)..].join("\n"));
        }
    }
}
