//! `bayplan explain`: which nodes a workload may use, and why not the others.

use std::collections::BTreeMap;
use std::io::{self, BufWriter, Write};
use std::process::ExitCode;

use anyhow::Result;
use serde::Serialize;

use super::input::Input;
use super::terminal::{Tone, paint, safe};
use super::{progress, subject};
use crate::engine::analysis::{Explanation, View};
use crate::engine::findings::Account;
use crate::engine::model::{Code, Key, Severity, Text, words};
use crate::engine::placement::{Check, NodeIndex, NodeSet};
use crate::query::explanation::{ExplanationJson, ReplicasJson, open_findings, stuck_pod};
use crate::query::{FindingJson, Moment};

const MAX_GROUPS: usize = 20;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

const EXAMPLES: &str = "\
Examples:
  bayplan explain pod/kafka-2 -n events    Why is this pod Pending?
  bayplan explain deploy/web -n shop       Where can it run, and how many more replicas fit?
  bayplan explain --all -o json            Every workload, for a script";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Kind/namespace/name, or as kubectl takes it: deploy/web -n shop
    #[arg(value_name = "SUBJECT", required_unless_present = "all", conflicts_with = "all")]
    subjects: Vec<String>,
    /// Explain every workload, or with -n every one in that namespace
    #[arg(long, short = 'A')]
    all: bool,
    /// The namespace of subjects that name none
    #[arg(long, short)]
    namespace: Option<String>,
    #[arg(long, short, value_enum, default_value = "text")]
    output: Format,
    #[command(flatten)]
    input: Input,
}

/// With `--all`, every node's reasons would outweigh the cluster itself.
#[derive(Serialize)]
struct Brief<'a> {
    subject: &'a Key,
    eligible: Vec<&'a Text>,
    fits: Vec<&'a Text>,
    #[serde(flatten)]
    replicas: ReplicasJson,
    caveats: &'a [String],
    findings: Vec<FindingJson>,
    #[serde(skip_serializing_if = "str::is_empty")]
    part: &'a str,
    #[serde(rename = "otherParts", skip_serializing_if = "Vec::is_empty")]
    other_parts: Vec<Brief<'a>>,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let moment = Moment::of_view(args.input.view(&args.input.settings()?).await?);
    let default_namespace = subject::usual_namespace(&args.input).await;
    progress::clear();
    write(&args, &moment, default_namespace.as_deref(), &mut BufWriter::new(io::stdout().lock()))?;
    Ok(ExitCode::SUCCESS)
}

pub fn write(args: &Args, moment: &Moment, default_namespace: Option<&str>, mut out: &mut impl Write) -> Result<()> {
    let view = &*moment.view;
    let namespace = args.namespace.as_deref();
    let subjects: Vec<Key> = match args.all {
        true => view
            .workloads
            .keys()
            .filter(|key| namespace.is_none_or(|wanted| key.namespace == wanted))
            .cloned()
            .collect(),
        false => subject::resolve_all(view, &args.subjects, namespace, default_namespace)?,
    };
    let mut separator = "";
    if args.output == Format::Json {
        out.write_all(b"{\"workloads\": [\n")?;
    }
    moment.explain_each(&subjects, |explanation| -> Result<()> {
        out.write_all(separator.as_bytes())?;
        separator = if args.output == Format::Json { ",\n" } else { "\n" };
        match args.output {
            Format::Text => out.write_all(text(moment, &explanation, args.all).as_bytes())?,
            Format::Json if args.all => {
                let findings = open_findings(view, &explanation.subject).map(FindingJson::from).collect();
                serde_json::to_writer(&mut out, &Brief { findings, ..brief(view, &explanation) })?;
            }
            Format::Json => serde_json::to_writer_pretty(&mut out, &ExplanationJson::new(view, &explanation))?,
        }
        Ok(())
    })?;
    match (args.output, view.not_checked()) {
        (Format::Json, kinds) => writeln!(out, "\n], \"notChecked\": {}}}", serde_json::to_string(&kinds)?)?,
        (Format::Text, kinds) if kinds.is_empty() => {}
        (Format::Text, kinds) => {
            writeln!(out, "\n{}", paint(Tone::Faint, format!("Not checked: {}.", words::all(kinds))))?
        }
    }
    Ok(out.flush()?)
}

fn brief<'a>(view: &'a View, explanation: &'a Explanation) -> Brief<'a> {
    Brief {
        subject: &explanation.subject,
        eligible: view.nodes.names(&explanation.eligible).collect(),
        fits: explanation.fits.iter().flat_map(|fits| view.nodes.names(fits)).collect(),
        replicas: explanation.into(),
        caveats: &explanation.caveats,
        findings: Vec::new(),
        part: &explanation.part,
        other_parts: explanation.other_parts.iter().map(|part| brief(view, part)).collect(),
    }
}

/// `has_obstacle` says that a finding keeps its pods from running, whatever the scheduler's filters say.
fn part_lines(view: &View, explanation: &Explanation, has_obstacle: bool, is_brief: bool) -> Vec<String> {
    let nodes = &view.nodes;
    let describe = |set: &NodeSet| {
        let pools = nodes.by_pool(set).map(|(pool, _)| {
            format!("\n    {}: {}", safe(&pool.name), safe(words::some(nodes.names(&set.clone().and(&pool.nodes)))))
        });
        format!("{} of {}{}", set.len(), words::count(nodes.nodes().len(), "node"), pools.collect::<String>())
    };
    let mut lines =
        Vec::from_iter(explanation.part.non_empty().map(|part| paint(Tone::Strong, format!("  For {part}"))));
    lines.push(format!("  Eligible: {}", describe(&explanation.eligible)));
    lines.extend(explanation.fits.as_ref().map(|fits| match *fits == explanation.eligible && !fits.is_empty() {
        true if has_obstacle => {
            "  Fits now: by the scheduler's filters all of them, but see the error below".to_owned()
        }
        true => "  Fits now: all of them".to_owned(),
        false => format!("  Fits now: {}", describe(fits)),
    }));
    lines.extend(explanation.more_replicas.iter().map(|more| format!("  {}", safe(&more.summary))));
    lines.extend(if is_brief { refusals_by_check(nodes, explanation) } else { refusals_by_node(nodes, explanation) });
    lines.extend(explanation.scheduler_message.iter().map(|message| format!("  Kubernetes says: {}", safe(message))));
    lines.extend(explanation.caveats.iter().map(|caveat| format!("  Note: {}", safe(caveat))));
    lines
}

/// With `--all`, where wording every node's reasons for every workload would take minutes.
fn refusals_by_check(nodes: &NodeIndex, explanation: &Explanation) -> Vec<String> {
    let line = |check: &Check| {
        let failing = nodes.outside(&check.passing);
        let (slot, node) = nodes.slotted(&failing).next()?;
        let others = match failing.len() - 1 {
            0 => String::new(),
            others => format!(" (this rules out {})", words::count(others, "more node")),
        };
        Some(safe(format!("    {}: {}{others}", node.name, check.rule.refusal(node, slot))))
    };
    let lines: Vec<String> = explanation.checks.iter().filter_map(line).collect();
    (!lines.is_empty()).then(|| "  Why not:".to_owned()).into_iter().chain(lines).collect()
}

fn refusals_by_node(nodes: &NodeIndex, explanation: &Explanation) -> Vec<String> {
    let distances = explanation.distances(nodes);
    let mut groups: BTreeMap<Vec<String>, (u32, Vec<&Text>)> = BTreeMap::new();
    for (slot, node) in nodes.iter() {
        let failed = explanation.checks.iter().filter(|check| !check.passing.contains(slot));
        let reasons = failed.map(|check| check.rule.refusal(node, slot)).collect();
        let (least, names) = groups.entry(reasons).or_insert((u32::MAX, vec![]));
        *least = distances[slot].min(*least);
        names.push(&node.name);
    }
    let mut groups: Vec<_> = groups.into_iter().filter(|(reasons, _)| !reasons.is_empty()).collect();
    groups.sort_by_key(|(_, (least, names))| (*least, std::cmp::Reverse(names.len())));
    let mut lines = Vec::from_iter((!groups.is_empty()).then(|| "  Why not, closest first:".to_owned()));
    for (reasons, (_, names)) in groups.iter().take(MAX_GROUPS) {
        lines.push(format!("    {}", safe(words::some(names))));
        lines.extend(reasons.iter().map(|reason| format!("      - {}", safe(reason))));
    }
    let unlisted: usize = groups.iter().skip(MAX_GROUPS).map(|(_, (_, names))| names.len()).sum();
    lines.extend((unlisted > 0).then(|| format!("    and {unlisted} more; -o json has every node")));
    lines
}

fn account_lines(Account { wanted, running, shortages }: &Account) -> Vec<String> {
    let head =
        (!shortages.is_empty()).then(|| format!("  Running: {running} of {}", words::count(*wanted as usize, "pod")));
    let each = shortages.iter().map(|it| format!("    {}. {}", it.clause(), safe(&it.detail)).trim_end().to_owned());
    head.into_iter().chain(each).collect()
}

fn text(moment: &Moment, explanation: &Explanation, is_brief: bool) -> String {
    let (view, stuck) = (&*moment.view, stuck_pod(moment, explanation));
    let mut lines = vec![paint(Tone::Strong, &explanation.subject)];
    lines.extend(view.workloads.get(&explanation.subject).into_iter().flat_map(|it| account_lines(&it.account)));
    lines.extend(
        stuck.iter().map(|pod| format!("  A new pod would fit, but {} does not. For that pod:", safe(&pod.subject))),
    );
    let parts = [stuck.as_ref().unwrap_or(explanation)].into_iter().chain(&explanation.other_parts);
    let has_obstacle = open_findings(view, &explanation.subject).any(|it| {
        it.severity == Severity::Error
            && (it.code.keeps_pods_off() || !it.pods.is_empty() || it.code == Code::PodRejected)
    });
    lines.extend(parts.flat_map(|part| part_lines(view, part, has_obstacle, is_brief)));
    for finding in open_findings(view, &explanation.subject) {
        lines.push(format!("  {} {}", label(finding.severity, finding.code), safe(&finding.summary)));
        for fix in &finding.fixes {
            let lead = if fix.command.is_none() && fix.yaml.is_none() { "" } else { "fix: " };
            lines.push(format!("    {lead}{}", safe(&fix.summary)));
            lines.extend(fix.command.iter().map(|command| format!("      {}", safe(command))));
        }
    }
    lines.join("\n") + "\n"
}

pub fn label(severity: Severity, code: Code) -> String {
    let tone = match severity {
        Severity::Error => Tone::Error,
        Severity::Warning => Tone::Warning,
        Severity::Info => Tone::Info,
    };
    paint(tone, format!("{severity}[{code}]"))
}
