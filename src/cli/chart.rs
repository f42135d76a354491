//! `bayplan chart`: which Helm values set each workload's selector, tolerations and affinity.

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::input::read_settings;
use super::terminal::{self, Tone, paint, safe};
use crate::chart::{self, Field, Goal, Located, Release, Report, Workload};
use crate::engine::findings::Ignored;
use crate::engine::model::{Severity, Taint, Text, words};
use crate::engine::placement::proposal::{read_label, read_taint};
use crate::engine::settings::Settings;
use crate::query::{FindingJson, LocationJson};

/// In a log, progress takes a line, so only every so many renders get one.
const RENDERS_PER_LOG_LINE: usize = 10;

const EXAMPLES: &str = "\
Examples:
  bayplan chart ./shop -f production.yaml                  Which values place each workload?
  bayplan chart ./shop --select pool=platform -o values    The values file that moves them";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The chart: a folder, a .tgz, REPO/NAME or an oci:// URL
    chart: PathBuf,
    /// A values file that you install the chart with, or `-`; may be repeated
    #[arg(short = 'f', long, value_name = "FILE")]
    values: Vec<PathBuf>,
    /// A value that you install the chart with, as in helm; may be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// As --set, but always a string
    #[arg(long, value_name = "KEY=VALUE")]
    set_string: Vec<String>,
    /// Find the values that give every workload but DaemonSets this nodeSelector entry; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_delimiter = ',', value_parser = read_label)]
    select: Vec<(Text, Text)>,
    /// Find the values that let those workloads tolerate this taint; may be repeated
    #[arg(long, value_name = "KEY=VALUE:EFFECT", value_delimiter = ',', value_parser = read_taint)]
    tolerate: Vec<Taint>,
    /// The release's name, which is part of most workloads' names
    #[arg(long, value_name = "NAME", default_value = "release-name")]
    release: String,
    /// The release's namespace
    #[arg(short, long, default_value = "default")]
    namespace: String,
    /// The version of a chart from a repository [default: the latest]
    #[arg(long, value_name = "VERSION")]
    chart_version: Option<String>,
    /// The Kubernetes version to render for, as in helm
    #[arg(long, value_name = "VERSION")]
    kube_version: Option<String>,
    /// An API version that the cluster has, as in helm; may be repeated
    #[arg(long, value_name = "GROUP/VERSION")]
    api_versions: Vec<String>,
    /// The settings file, for its adapters and ignore rules
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Exit with status 1 on a finding of this severity or worse
    #[arg(long, value_name = "SEVERITY", default_value = "error", value_parser = super::check::severities())]
    fail_on: Severity,
    /// The form of the report; `values` prints only the values file, and needs --select or --tolerate
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
}

#[derive(clap::ValueEnum, Clone, Copy, PartialEq)]
enum Format {
    Text,
    Json,
    Values,
}

impl Args {
    fn goal(&self) -> Result<Goal> {
        let mut goal = Goal { taints: self.tolerate.clone(), ..Goal::default() };
        for (key, value) in &self.select {
            let earlier = goal.selector.insert(key.clone(), value.clone());
            ensure!(earlier.is_none_or(|it| it == *value), "--select gives {key} two values, and a node has only one");
        }
        ensure!(
            self.output != Format::Values || !goal.is_empty(),
            "-o values needs to know where the workloads should go: give --select, --tolerate or both"
        );
        Ok(goal)
    }

    fn release(&self) -> Release {
        let flags = |name: &str, values: &[String]| Vec::from_iter(values.iter().map(|it| format!("--{name}={it}")));
        Release {
            chart: self.chart.clone(),
            chart_version: self.chart_version.clone(),
            name: self.release.clone(),
            namespace: self.namespace.clone(),
            values_files: self.values.clone(),
            set_flags: [flags("set", &self.set), flags("set-string", &self.set_string)].concat(),
            capability_flags: [
                flags("kube-version", self.kube_version.as_slice()),
                flags("api-versions", &self.api_versions),
            ]
            .concat(),
        }
    }
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let goal = args.goal()?;
    let settings = Arc::new(args.config.as_deref().map(read_settings).transpose()?.unwrap_or_default());
    let report = chart::inspect(&args.release(), &goal, settings.clone(), &show_progress);
    if io::stderr().is_terminal() {
        write!(io::stderr(), "\r{:40}\r", "").ok();
    }
    let mut report = report?;
    apply_ignore_rules(&mut report, &settings);
    let written = match args.output {
        Format::Text => terminal::print(&text(&report)),
        Format::Json => terminal::print_json(&json(&report)),
        Format::Values => {
            write!(io::stderr(), "{}", findings_and_notes(&report, |_, text| safe(text))).ok();
            terminal::print(report.values_file.as_deref().unwrap_or_default())
        }
    };
    // A reader that stops early, such as `head`, must not turn a failure into a pass.
    if !written.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
        written.context("cannot write the report")?;
    }
    let fails = |it: &Located| it.finding.ignored.is_none() && it.finding.severity >= args.fail_on;
    let lacks_file = !goal.is_empty() && report.values_file.is_none();
    Ok(ExitCode::from(u8::from(lacks_file || report.findings.iter().any(fails))))
}

fn show_progress(render: usize) {
    if io::stderr().is_terminal() {
        write!(io::stderr(), "\rTrying values with helm: render {render}").ok();
    } else if render.is_multiple_of(RENDERS_PER_LOG_LINE) {
        writeln!(io::stderr(), "Trying values with helm: render {render}").ok();
    }
}

fn apply_ignore_rules(report: &mut Report, settings: &Settings) {
    let now = Timestamp::now();
    for Located { finding, .. } in &mut report.findings {
        let mut rules = settings.ignore.iter().filter(|rule| rule.expires().is_none_or(|end| now < end));
        let rule = rules.find(|rule| rule.names(finding.code, &finding.subject));
        finding.ignored = rule.map(|rule| Ignored { reason: rule.reason.clone(), until: rule.until });
    }
}

fn json(report: &Report) -> Value {
    let workload = |workload: &Workload| {
        let mut json = json!({"subject": workload.subject, "template": workload.template, "hook": workload.hook});
        for (field, paths) in Field::ALL.iter().zip(&workload.values) {
            json[field.name()] = json!(paths);
        }
        json
    };
    let finding = |Located { finding, place }: &Located| {
        let location = place.as_ref().map(|place| LocationJson {
            file: place.template.clone(),
            line: place.line,
            column: 1,
            template: Some(place.template.clone()),
        });
        FindingJson { location, since: None, ..FindingJson::from(finding) }
    };
    let (ignored, findings): (Vec<_>, Vec<_>) =
        report.findings.iter().map(finding).partition(|it| it.ignored.is_some());
    json!({
        "workloads": report.workloads.iter().map(workload).collect::<Value>(),
        "findings": findings,
        "ignored": ignored,
        "notes": report.notes,
        "valuesFile": report.values_file,
        "renders": report.renders,
    })
}

fn text(report: &Report) -> String {
    let mut text = String::new();
    for workload in &report.workloads {
        let hook = workload.hook.as_ref().map(|events| format!(" (hook: {})", safe(events))).unwrap_or_default();
        text += &format!("{}{hook}\n", paint(Tone::Strong, &workload.subject));
        for (field, paths) in Field::ALL.iter().zip(&workload.values) {
            let paths = if paths.is_empty() { paint(Tone::Faint, "no value") } else { safe(paths.join(", ")) };
            text += &format!("  {:14}{paths}\n", field.name());
        }
    }
    let mut blocks = vec![text, findings_and_notes(report, |tone, text| paint(tone, text))];
    blocks.extend(report.values_file.iter().map(|file| {
        let lines: String = file.lines().map(|line| format!("  {}\n", safe(line))).collect();
        format!("These values were checked by rendering them; `-o values` prints them alone:\n{lines}")
    }));
    let reached = report.workloads.iter().filter(|it| !it.values[Field::NodeSelector as usize].is_empty()).count();
    blocks.push(match report.workloads.len() {
        0 => "The chart renders no workloads with these values.\n".to_owned(),
        all => format!(
            "Values set the nodeSelector of {reached} of {} ({}).\n",
            words::count(all, "workload"),
            words::count(report.renders, "render")
        ),
    });
    blocks.retain(|block| !block.is_empty());
    blocks.join("\n")
}

fn findings_and_notes(report: &Report, paint: fn(Tone, &str) -> String) -> String {
    let findings = report.findings.iter().map(|Located { finding, place }| {
        let (code, subject) = (finding.code, safe(&finding.subject));
        if let Some(rule) = &finding.ignored {
            return format!("ignored[{code}]: {subject}: {}\n", safe(&rule.reason));
        }
        let tone = match finding.severity {
            Severity::Error => Tone::Error,
            Severity::Warning => Tone::Warning,
            Severity::Info => Tone::Info,
        };
        let label = paint(tone, &format!("{}[{code}]", finding.severity));
        let place = place.as_ref().map(|it| format!("{}:{}, ", safe(&it.template), it.line)).unwrap_or_default();
        format!("{label}: {}\n  --> {place}{subject}\n", safe(&finding.summary))
    });
    findings.chain(report.notes.iter().map(|note| format!("note: {}\n", safe(note)))).collect()
}
