//! Runs the user's own `helm`, and sorts its errors.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::candidate::TemplateLine;
use super::package::parse_values;
use crate::engine::model::{FieldPath, words};
use crate::text;

const MAX_RENDERS: usize = 300;
const HELM_TIMEOUT: Duration = Duration::from_secs(300);
const POLL_INTERVAL: Duration = Duration::from_millis(5);

/// The arguments of `helm template`.
pub struct Release {
    /// A folder, an archive, `REPO/NAME` or a URL.
    pub chart: PathBuf,
    pub chart_version: Option<String>,
    pub name: String,
    pub namespace: String,
    pub values_files: Vec<PathBuf>,
    /// `--set` and its relatives, each as one word.
    pub set_flags: Vec<String>,
    /// `--kube-version` and `--api-versions`, each as one word.
    pub capability_flags: Vec<String>,
}

/// What `helm` said when it failed, on one line.
#[derive(Clone, Debug)]
pub struct HelmError(pub String);

impl HelmError {
    pub fn is_from_schema(&self) -> bool {
        self.0.contains("specifications of the schema")
    }

    pub fn mentions(&self, path: &FieldPath) -> bool {
        path.0.iter().all(|step| self.0.contains(step.as_str()))
    }

    /// The schema has no place for the value itself, whatever is in it.
    pub fn forbids(&self, path: &FieldPath) -> bool {
        let complaints = self.0.split("dditional propert").skip(1).filter_map(|rest| rest.split("not allowed").next());
        let mut names = complaints.flat_map(|names| names.split([' ', '\'', ',']));
        names.any(|name| {
            let at = path.0.iter().position(|step| step.as_str() == name);
            at.is_some_and(|at| self.mentions(&FieldPath(path.0[..at].to_vec())))
        })
    }

    /// The template called `fail` or `required`.
    pub fn is_deliberate(&self) -> bool {
        self.0.starts_with("execution error at")
    }

    pub fn is_broken_yaml(&self) -> bool {
        self.0.starts_with("YAML parse error on")
    }

    /// The innermost template that it names. The line is 0 for broken YAML, where Helm counts lines of the output.
    pub fn place(&self) -> Option<TemplateLine> {
        let mut words =
            self.0.split([' ', '(', ')']).filter(|word| word.contains("/templates/") && !word.contains('"'));
        let mut parts = words.next_back()?.split(':');
        let template = parts.next()?.to_owned();
        Some(TemplateLine { template, line: parts.next().and_then(|line| line.parse().ok()).unwrap_or(0) })
    }
}

pub struct Helm<'a> {
    release: &'a Release,
    /// The chart on this machine.
    pub chart: PathBuf,
    /// The user's `-f` and `--set`.
    value_flags: Vec<OsString>,
    folder: TempDir,
    pub renders: usize,
    on_render: &'a dyn Fn(usize),
}

impl<'a> Helm<'a> {
    /// `on_render` is told the number of each render as it starts.
    pub fn new(release: &'a Release, on_render: &'a dyn Fn(usize)) -> Result<Self> {
        let folder = TempDir::new().context("cannot create a temporary folder")?;
        let mut value_flags = Vec::new();
        // Copied, since a pipe can be read only once.
        for (number, file) in release.values_files.iter().enumerate() {
            let text = text::read(file)?;
            parse_values(&text).with_context(|| format!("{} is not a valid values file", text::name(file)))?;
            let copy = folder.path().join(format!("values-{number}.yaml"));
            fs::write(&copy, text).context("cannot write a temporary file")?;
            value_flags.extend(["--values".into(), copy.into()]);
        }
        value_flags.extend(release.set_flags.iter().map(OsString::from));
        let mut helm = Self { release, chart: release.chart.clone(), value_flags, folder, renders: 0, on_render };
        if !helm.chart.exists() {
            helm.chart = helm.pull()?;
        }
        Ok(helm)
    }

    /// Downloads a chart once, so that its files can be read and no render needs the network.
    fn pull(&self) -> Result<PathBuf> {
        let name = self.release.chart.to_string_lossy();
        let is_remote = name.contains("://") || (name.matches('/').count() == 1 && !name.starts_with(['.', '/']));
        ensure!(is_remote, "there is no chart at {name}");
        let destination = self.folder.path().join("pulled");
        fs::create_dir(&destination)?;
        let mut command = Command::new("helm");
        command.arg("pull").arg("--destination").arg(&destination);
        command.args(self.release.chart_version.iter().map(|version| format!("--version={version}")));
        if let Err(HelmError(why)) = self.run(command.arg("--").arg(&self.release.chart))? {
            bail!("there is no chart at {name}, and `helm pull` could not get it: {why}");
        }
        Ok(fs::read_dir(&destination)?.next().context("`helm pull` saved no chart")??.path())
    }

    /// The user's `-f` and `--set` merged by Helm itself, through a chart that only prints its values.
    pub fn user_values(&self) -> Result<Value> {
        if self.value_flags.is_empty() {
            return Ok(json!({}));
        }
        let chart = self.folder.path().join("print-values");
        fs::create_dir_all(chart.join("templates"))?;
        fs::write(chart.join("Chart.yaml"), "{apiVersion: v2, name: print-values, version: 1.0.0}")?;
        fs::write(chart.join("templates/values.yaml"), "json: {{ toJson .Values | toJson }}")?;
        let printed = self.run(Command::new("helm").arg("template").arg(chart).args(&self.value_flags))?;
        let printed = parse_values(&printed.map_err(|HelmError(why)| anyhow!("helm refuses the values: {why}"))?)?;
        serde_json::from_str(printed["json"].as_str().unwrap_or_default()).context("helm did not print the values")
    }

    /// Renders the chart with `overlay` as the last values file. The outer error means that it could not be tried.
    pub fn template(&mut self, overlay: &str, checks_schema: bool) -> Result<Result<String, HelmError>> {
        ensure!(
            self.renders < MAX_RENDERS,
            "gave up at the limit of {MAX_RENDERS} renders; run it on each subchart, or turn some off with --set"
        );
        self.renders += 1;
        (self.on_render)(self.renders);
        let file = self.folder.path().join("overlay.yaml");
        fs::write(&file, overlay).context("cannot write a temporary file")?;
        let mut command = Command::new("helm");
        command.arg("template").arg(format!("--namespace={}", self.release.namespace));
        command.args(&self.release.capability_flags).args(&self.value_flags).arg("--values").arg(file);
        command.args((!checks_schema).then_some("--skip-schema-validation"));
        self.run(command.arg("--").arg(&self.release.name).arg(&self.chart))
    }

    fn run(&self, command: &mut Command) -> Result<Result<String, HelmError>> {
        let [stdout, stderr] = ["stdout", "stderr"].map(|name| self.folder.path().join(name));
        command.stdin(Stdio::null()).stdout(File::create(&stdout)?).stderr(File::create(&stderr)?);
        // With it set, Helm adds stack traces to its errors.
        let mut child = command.env_remove("HELM_DEBUG").spawn().map_err(|error| match error.kind() {
            ErrorKind::NotFound => anyhow!("helm is not on PATH; install it from https://helm.sh/docs/intro/install/"),
            _ => anyhow!("cannot run helm: {error}"),
        })?;
        let started = Instant::now();
        let status = loop {
            if let Some(status) = child.try_wait()? {
                break status;
            }
            if started.elapsed() > HELM_TIMEOUT {
                child.kill().and_then(|()| child.wait())?;
                bail!("helm did not finish within {} seconds", HELM_TIMEOUT.as_secs());
            }
            std::thread::sleep(POLL_INTERVAL);
        };
        if status.success() {
            return text::read(&stdout).context("cannot read what helm printed").map(Ok);
        }
        // A helm that was killed says nothing about the chart.
        ensure!(status.code().is_some(), "helm was stopped ({status})");
        Ok(Err(error_in(&stderr)?))
    }
}

fn error_in(stderr: &Path) -> Result<HelmError> {
    let said = String::from_utf8_lossy(&fs::read(stderr)?).into_owned();
    let start = said.match_indices("Error: ").find(|(at, _)| *at == 0 || said[..*at].ends_with('\n'));
    let error = start.map_or(&*said, |(at, label)| &said[at + label.len()..]);
    Ok(HelmError(words::one_line(error.split("Use --debug flag").next().unwrap_or(error), 1500)))
}
