//! `bayplan check`: the findings of a cluster, or the plan for applying manifests to it.

mod json;
mod markdown;
mod plan;
mod rendered;
mod report;
mod sarif;
mod text;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Result, anyhow, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use futures::{StreamExt, stream};
use jiff::Timestamp;

pub use self::rendered::Rendered;
use self::report::Report;
use super::input::Input;
use super::progress;
use super::remote::command_error;
use super::terminal;
use crate::engine::analysis::{self, View};
use crate::engine::decode::feeds;
use crate::engine::model::{Change, Cluster, Kind, Severity, words};
use crate::engine::settings::Settings;
use crate::lint::Manifests;
use crate::query::command::Printed;
use crate::query::{Error, Moment};
use crate::source::live::{self, Connection, Connections};

const CLUSTERS_AT_ONCE: usize = 8;

const EXAMPLES: &str = "\
Examples:
  bayplan check                                   Why are pods Pending or not created?
  bayplan check -n shop                           The same, for one namespace
  helm template ./chart | bayplan check -         What would applying this chart do?
  bayplan check deploy/ --from cluster.json.gz    In CI, against a snapshot
  bayplan check deploy/ --offline                 Only what needs no cluster";

#[derive(clap::Args, Debug)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Manifests to evaluate as if applied: files, folders, or `-` for standard input. Without any, the cluster is checked
    #[arg(value_name = "FILE|DIR|-")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    input: Input,
    /// Check against every context of the kubeconfig
    #[arg(long, conflicts_with = "context")]
    all_contexts: bool,
    /// The namespace of manifests that name none; without manifests, the only namespace to report on
    #[arg(short, long)]
    namespace: Option<String>,
    /// Check the manifests alone, with no cluster, and say what that leaves unchecked
    #[arg(long)]
    offline: bool,
    /// Exit with status 1 on a finding of this severity or worse
    #[arg(long, value_name = "SEVERITY", default_value = "error")]
    #[arg(value_parser = severities())]
    fail_on: Severity,
    /// The form of the report
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
}

#[derive(clap::ValueEnum, Clone, Copy, Debug)]
enum Format {
    Text,
    /// For a comment on a pull request
    Markdown,
    Json,
    Sarif,
}

pub fn severities() -> impl TypedValueParser<Value = Severity> {
    PossibleValuesParser::new(["error", "warning", "info"]).try_map(|name| name.parse::<Severity>())
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let paths = args.files.iter().chain(&args.input.from).chain(&args.input.config);
    ensure!(
        paths.filter(|path| *path == Path::new("-")).count() <= 1,
        "`-` can be given only once; save the other to a file"
    );
    ensure!(
        !args.offline || !args.files.is_empty(),
        "--offline checks manifests alone, so name some: FILE, DIR or `-`"
    );
    ensure!(!args.offline || args.input.from.is_empty(), "--offline uses no cluster, so it cannot go with --from");
    ensure!(
        !args.offline || !args.all_contexts && args.input.context.len() <= 1,
        "--offline uses no cluster, so it cannot go with several contexts"
    );
    let settings = args.input.settings()?;
    let rendered = Rendered::read(&args.files)?;
    let reports = match args.input.fleet(args.all_contexts)? {
        Some(contexts) => check_fleet(&args, contexts, &rendered, &settings).await?,
        None if args.files.is_empty() => {
            vec![Report::of_cluster(&args.input.view(&settings).await?, args.namespace.as_deref())]
        }
        None => vec![check_manifests(&args, &rendered, settings).await?],
    };

    let exit_code = terminal::finish(Printed { stdout: args.render(&reports)?, exit_code: args.exit_code(&reports) })?;
    let failed = reports
        .iter()
        .filter_map(|report| Some(format!("{} ({})", report.cluster.as_ref()?, report.failure.as_ref()?)));
    let failed = words::some(failed);
    ensure!(failed.is_empty(), "could not check {failed}");
    let incomplete = words::some(reports.iter().filter_map(|report| Some(report.placed(report.incomplete.as_ref()?))));
    ensure!(incomplete.is_empty(), "{incomplete}");
    Ok(exit_code)
}

/// The same command on a server, for the viewer of `moment`.
pub fn answer(
    args: &Args,
    rendered: &Rendered,
    moment: &Moment,
    default_namespace: Option<&str>,
) -> Result<Printed, Error> {
    if args.files.is_empty() {
        let reports = [Report::of_cluster(&moment.view, args.namespace.as_deref())];
        if let Some(why) = &reports[0].incomplete {
            return Err(command_error(anyhow!("{why}")));
        }
        return Ok(Printed { stdout: args.render(&reports)?, exit_code: args.exit_code(&reports) });
    }
    let (namespace, mut exit_code) = (args.namespace.as_deref().or(default_namespace).unwrap_or("default"), 0);
    let stdout = moment.redacted(rendered.texts().chain([namespace]), |view| {
        let manifests = rendered.manifests(view.settings.clone(), namespace).map_err(command_error)?;
        let invalid = manifests.invalid.iter().filter_map(|invalid| invalid.subject.as_ref());
        manifests
            .sound
            .iter()
            .map(|manifest| &manifest.key)
            .chain(invalid)
            .try_for_each(|key| moment.may_apply(key))?;
        let cluster = view.cluster.clone().ok_or_else(|| Error::unavailable("The cluster has not been read yet."))?;
        let mut reports = [evaluate(cluster, &manifests, Some(view), Timestamp::now())];
        exit_code = args.exit_code(&reports);
        // The verdict still counts another team's pods, but their sizes and places are not the viewer's to know.
        let [Report { findings, ignored, plan, .. }] = &mut reports;
        let is_visible = |it: &report::Reported| it.location.is_some() || moment.may_see(&it.finding.subject);
        [findings, ignored].into_iter().for_each(|list| list.retain(is_visible));
        plan.iter_mut().for_each(|plan| plan.other_workloads.retain(|it| moment.may_see(&it.evaluated.subject)));
        Ok(args.render(&reports)?)
    })?;
    Ok(Printed { stdout, exit_code })
}

impl Args {
    fn render(&self, reports: &[Report]) -> Result<String> {
        Ok(match self.output {
            Format::Text => text::of(reports),
            Format::Markdown => markdown::of(reports),
            Format::Json => terminal::json(&json::of(reports))?,
            Format::Sarif => terminal::json(&sarif::of(reports))?,
        })
    }

    fn exit_code(&self, reports: &[Report]) -> u8 {
        let mut findings = reports.iter().flat_map(|report| &report.findings);
        findings.any(|reported| reported.finding.severity >= self.fail_on).into()
    }
}

async fn check_manifests(args: &Args, rendered: &Rendered, settings: Arc<Settings>) -> Result<Report> {
    let is_live = !args.offline && args.input.from.is_empty();
    // Input that cannot be read is reported first, even with no cluster to be had.
    let connection = if is_live { Some(args.input.connection().await) } else { None };
    let usual = connection.iter().flatten().next().map_or("default", Connection::namespace);
    let manifests = rendered.manifests(settings.clone(), args.namespace.as_deref().unwrap_or(usual))?;
    let (mut cluster, now) = match connection {
        Some(connection) => {
            let cluster = async { live::load(&connection?, settings, progress::count_object).await }.await;
            (
                cluster.map_err(|error| anyhow!("{error:#} (--offline checks manifests without a cluster)"))?,
                Timestamp::now(),
            )
        }
        None if args.offline => no_cluster(&settings),
        None => args.input.cluster(&settings).await?,
    };
    cluster.set_context(args.input.context()?);
    progress::show("Simulating the rollout");
    Ok(evaluate(cluster, &manifests, None, now))
}

/// One report for each context, in order.
async fn check_fleet(
    args: &Args,
    contexts: Connections,
    rendered: &Rendered,
    settings: &Arc<Settings>,
) -> Result<Vec<Report>> {
    // Input that cannot be read is no cluster's fault.
    rendered.manifests(settings.clone(), "default")?;
    let check = async |context: &str, connection: Connection| {
        let (mut cluster, now) =
            (live::load(&connection, settings.clone(), progress::count_object).await?, Timestamp::now());
        cluster.set_context(Some(context));
        if args.files.is_empty() {
            return Ok(Report::of_cluster(
                &analysis::analyze(&cluster, settings, None, now),
                args.namespace.as_deref(),
            ));
        }
        let namespace = args.namespace.as_deref().unwrap_or(connection.namespace());
        Ok(evaluate(cluster, &rendered.manifests(settings.clone(), namespace)?, None, now))
    };
    let named = async |(context, connection): (String, Result<Connection>)| {
        let report: Result<Report> = async { check(&context, connection?).await }.await;
        let report = report.unwrap_or_else(|why| Report { failure: Some(format!("{why:#}")), ..Report::default() });
        Report { cluster: Some(context), ..report }
    };
    Ok(stream::iter(contexts).map(named).buffered(CLUSTERS_AT_ONCE).collect().await)
}

/// `known` is a view of the cluster whose results can be reused.
fn evaluate(mut cluster: Cluster, manifests: &Manifests, known: Option<&View>, now: Timestamp) -> Report {
    // What workloads refer to, such as a RuntimeClass, is not missing just because its manifest has a fault.
    for key in manifests.invalid.iter().filter_map(|invalid| invalid.subject.as_ref()) {
        if Kind::of(&key.kind).is_some_and(|kind| !kind.info().warned) {
            cluster.apply(Change::Unreadable(key.clone(), "its manifest is not valid".into()));
        }
    }
    Report::of_manifests(&analysis::analyze(&cluster, &manifests.settings, known, now), manifests)
}

fn no_cluster(settings: &Settings) -> (Cluster, Timestamp) {
    let mut cluster = Cluster::default();
    for feed in feeds(settings) {
        cluster.apply(Change::Unlisted(feed.scope, "--offline".into()));
    }
    (cluster, Timestamp::now())
}
