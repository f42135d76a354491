//! `bayplan what-if`: what a drain, an outage, an upgrade or an edit would do.

pub mod verdict;

use std::process::ExitCode;
use std::sync::atomic::AtomicBool;

use anyhow::Result;

use self::verdict::{OutcomeGate, not_checked, outcome_label};
use super::explain::{Format, label};
use super::input::Input;
use super::progress;
use super::subject;
use super::terminal::{self, Tone, paint, safe};
use crate::engine::findings::Finding;
use crate::engine::model::{Key, words};
use crate::engine::placement::Proposal;
use crate::engine::plan::remedies::Remedy;
use crate::engine::plan::what_if::{DeletedPod, WhatIf, is_pattern};
use crate::engine::simulation::{PodResult, PoolUsage};
use crate::query::command::Printed;
use crate::query::{Error, Moment, WhatIfJson, scenario};

/// A longer section is cut short; `-o json` has all of it.
const MAX_LINES: usize = 100;

const EXAMPLES: &str = "\
Examples:
  bayplan what-if --node w1 --drain                               Is it safe to drain this node?
  bayplan what-if --pool general --roll --surge 1 --require safe  Gate an upgrade
  bayplan what-if --having topology.kubernetes.io/zone=a --outage Lose a zone
  bayplan what-if --workload deploy/web -n shop --select disk=ssd Move a workload
  bayplan what-if --policy platform                               How many nodes does its pool need?
  bayplan what-if --pool old --drain --add 3 --like old --size cpu=8,memory=32Gi
                                                                  Replace a pool by another size";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES, group(clap::ArgGroup::new("workloads").multiple(true)))]
pub struct Args {
    /// A node to change or take away; may be repeated
    #[arg(long, value_name = "NAME")]
    node: Vec<String>,
    /// Every node of this pool, as well
    #[arg(long, value_name = "NAME")]
    pool: Vec<String>,
    /// Every node that matches this label selector, as well; a repeated key takes either value
    #[arg(long, value_name = "SELECTOR")]
    having: Vec<String>,
    /// Set a node label, or remove it with KEY-
    #[arg(long, value_name = "KEY=VALUE")]
    label: Vec<String>,
    /// Set a taint, or remove it with KEY-
    #[arg(long, value_name = "KEY=VALUE:EFFECT")]
    taint: Vec<String>,
    /// Cordon the nodes
    #[arg(long, group = "action")]
    cordon: bool,
    /// Uncordon the nodes
    #[arg(long, group = "action")]
    uncordon: bool,
    /// Drain the nodes, as `kubectl drain --ignore-daemonsets` does
    #[arg(long, group = "action")]
    drain: bool,
    /// Make the nodes unreachable, with their Node objects still there
    #[arg(long, group = "action")]
    outage: bool,
    /// Delete the Node objects
    #[arg(long, group = "action")]
    remove: bool,
    /// Upgrade the nodes: each is drained in turn, and comes back empty
    #[arg(long, group = "action")]
    roll: bool,
    /// In a roll, how many new nodes are added before old ones go, such as 1 or 10% [default: 0]
    #[arg(long, value_name = "N")]
    surge: Option<String>,
    /// In a roll, how many nodes may be down at once, such as 2 or 25% [default: 1, or 0 with a surge]
    #[arg(long, value_name = "N")]
    max_unavailable: Option<String>,
    /// A workload to change; may be repeated, and may have * in any part
    #[arg(long, value_name = "SUBJECT", group = "workloads")]
    workload: Vec<String>,
    /// Move every workload of this policy to its nodes
    #[arg(long, value_name = "NAME", group = "workloads")]
    policy: Option<String>,
    /// Scale the workloads
    #[arg(long, value_name = "N", requires = "workloads")]
    replicas: Option<String>,
    /// Add this many nodes, each with its DaemonSets' pods
    #[arg(long, value_name = "N", requires = "like")]
    add: Option<String>,
    /// The node or pool that the new nodes are like
    #[arg(long, value_name = "NODE|POOL", requires = "add")]
    like: Option<String>,
    /// The new nodes' allocatable resources, where they differ, such as cpu=8,memory=32Gi
    #[arg(long, value_name = "RESOURCES", requires = "add")]
    size: Option<String>,
    /// Set an entry of the workload's selector, or remove it with KEY-
    #[arg(long, value_name = "KEY=VALUE", requires = "workloads")]
    select: Vec<String>,
    /// Let the workload tolerate this taint
    #[arg(long, value_name = "KEY=VALUE:EFFECT", requires = "workloads")]
    tolerate: Vec<String>,
    /// The workload's namespace, if its subject names none
    #[arg(long, short)]
    namespace: Option<String>,
    /// List every pod, and not only each cause
    #[arg(long, short)]
    verbose: bool,
    #[arg(long, short, value_enum, default_value = "text")]
    output: Format,
    #[command(flatten)]
    requirement: OutcomeGate,
    #[command(flatten)]
    input: Input,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    // A mistake in the flags is reported before the cluster is read.
    proposal(&args)?;
    let moment = Moment::of_view(args.input.view(&args.input.settings()?).await?);
    let default_namespace = subject::usual_namespace(&args.input).await;
    progress::show("Simulating");
    terminal::finish(answer(&args, &moment, default_namespace.as_deref(), &AtomicBool::new(false))?)
}

pub fn answer(
    args: &Args,
    moment: &Moment,
    default_namespace: Option<&str>,
    cancelled: &AtomicBool,
) -> Result<Printed, Error> {
    let (mut proposal, mut exit_code) = (proposal(args)?, 0);
    for written in args.workload.iter().flat_map(|list| list.split(',')) {
        let (key, namespace) = (scenario::read_workload(written), args.namespace.as_deref());
        proposal.workloads.push(match is_pattern(&key) {
            true => {
                Key { namespace: key.namespace.non_empty().or(namespace.map(Into::into)).unwrap_or_default(), ..key }
            }
            false => moment.view.find_subject(written, namespace, default_namespace).map_err(Error::bad_request)?,
        });
    }
    let stdout = scenario::answer(moment, &proposal, cancelled, |answer| {
        exit_code = args.requirement.exit_code(answer.outcome);
        match args.output {
            Format::Json => terminal::json(&WhatIfJson::from(answer)),
            Format::Text => Ok(text(answer, args.verbose)),
        }
    })?;
    Ok(Printed { stdout, exit_code })
}

fn proposal(args: &Args) -> Result<Proposal, Error> {
    let lists = [
        ("node", &args.node),
        ("pool", &args.pool),
        ("having", &args.having),
        ("label", &args.label),
        ("taint", &args.taint),
        ("select", &args.select),
        ("tolerate", &args.tolerate),
    ];
    let actions = [
        ("cordon", args.cordon),
        ("uncordon", args.uncordon),
        ("drain", args.drain),
        ("outage", args.outage),
        ("remove", args.remove),
        ("roll", args.roll),
    ];
    let actions = actions.into_iter().filter(|(_, given)| *given).map(|(action, _)| ("action", action));
    let pairs = lists.into_iter().flat_map(|(name, values)| values.iter().map(move |value| (name, value.as_str())));
    let single = [
        ("surge", &args.surge),
        ("max-unavailable", &args.max_unavailable),
        ("policy", &args.policy),
        ("replicas", &args.replicas),
        ("add", &args.add),
        ("like", &args.like),
        ("size", &args.size),
    ];
    let single = single.into_iter().filter_map(|(name, value)| Some((name, value.as_deref()?)));
    scenario::read(pairs.chain(actions).chain(single)).map_err(|why| Error::bad_request(format!("--{why}")))
}

fn text(answer: &WhatIf, lists_pods: bool) -> String {
    let WhatIf { forecast, impact, .. } = answer;
    let finding = |found: &Finding| {
        format!("{} {}: {}", label(found.severity, found.code), safe(&found.subject), safe(&found.summary))
    };
    let deleted = |gone: &DeletedPod| safe(format!("{} on {}: {}", gone.pod, gone.node, gone.why));
    let causes = forecast.by_cause().into_iter().map(|group| {
        let pods = if group.pods > 0 { format!("{}: ", words::count(group.pods, "pod")) } else { String::new() };
        let workloads =
            if group.workloads.is_empty() { String::new() } else { format!(" ({})", words::some(&group.workloads)) };
        safe(format!("{:<11}  {pods}{}{workloads}", group.cause.pod_outcome().label(), group.cause))
    });
    let moved = |(subject, old, new): &(Key, usize, usize)| safe(format!("{subject}: {old} -> {new}"));
    // When nodes go, nearly every workload has fewer.
    let is_edit = answer.action.is_none();
    let sections: [(&str, Vec<String>); 11] = [
        ("Remedies, each with the outcome after it", answer.remedies.iter().map(remedy).collect()),
        ("By cause", causes.collect()),
        ("Each pod", forecast.pods.iter().filter(|_| lists_pods).map(pod).collect()),
        ("Workloads with no ready pod meanwhile", forecast.details.unavailable.iter().map(safe).collect()),
        ("Requested resources in each pool, before and after", forecast.details.pools.iter().map(usage).collect()),
        ("Findings that would open", impact.opened.iter().map(finding).collect()),
        ("Findings that would close", impact.closed.iter().map(finding).collect()),
        ("Workloads that would lose their last node", impact.stranded.iter().map(safe).collect()),
        ("Workloads that use the label as a topologyKey", impact.topology_users.iter().map(safe).collect()),
        ("DaemonSet pods that would be deleted", answer.deleted.iter().map(deleted).collect()),
        ("Eligible nodes", impact.moved.iter().filter(|_| is_edit).map(moved).collect()),
    ];
    let mut lines = vec![format!("{} {}", outcome_label(answer.outcome), safe(&answer.summary))];
    lines.extend(answer.notes.iter().map(|note| paint(Tone::Faint, note)));
    for (title, items) in sections.into_iter().filter(|(_, items)| !items.is_empty()) {
        lines.push(format!("\n{}", paint(Tone::Strong, format!("{title} ({})", items.len()))));
        lines.extend(items.iter().take(MAX_LINES).map(|item| format!("  {item}")));
        let more = items.len().checked_sub(MAX_LINES).filter(|more| *more > 0);
        lines.extend(more.map(|more| format!("  and {more} more, which `-o json` lists")));
    }
    lines.extend(not_checked(&answer.not_checked));
    lines.join("\n") + "\n"
}

pub fn remedy(Remedy { summary, command, outcome }: &Remedy) -> String {
    let command = command.as_ref().map(|command| format!("\n    {}", safe(command))).unwrap_or_default();
    format!("{} {}{command}", outcome_label(*outcome), safe(summary))
}

fn pod(result: &PodResult) -> String {
    let to = result.to.as_ref().map(|node| format!(" -> {node}")).unwrap_or_default();
    safe(format!("{:<11}  {}{to}: {}", result.outcome().label(), result.pod.key, result.why()))
}

fn usage(PoolUsage { pool, before, after }: &PoolUsage) -> String {
    let bar = |percent: Option<usize>| match percent {
        Some(percent) => format!("[{:<10}] {percent:>3}%", "#".repeat(percent.div_ceil(10).min(10))),
        None => format!("{:<17}", "no nodes"),
    };
    let [(old_cpu, old_memory), (cpu, memory)] = [before, after].map(|usage| usage.percents());
    let (cpu, memory) =
        (format!("{} -> {}", bar(old_cpu), bar(cpu)), format!("{} -> {}", bar(old_memory), bar(memory)));
    format!(
        "{}: {} -> {}\n    cpu    {cpu}\n    memory {memory}",
        safe(pool),
        before.nodes,
        words::count(after.nodes, "node")
    )
}
