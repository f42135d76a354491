//! `bayplan capacity`: which nodes can go, and why the others stay.

use std::process::ExitCode;

use anyhow::{Context, Result};
use serde::Serialize;

use super::explain::Format;
use super::input::Input;
use super::progress;
use super::terminal::{self, Tone, paint, safe};
use crate::engine::analysis::View;
use crate::engine::model::words;
use crate::engine::plan::capacity::{Capacity, PoolCapacity};
use crate::query::capacity::PoolCapacityJson;
use crate::query::command::Printed;
use crate::query::{Error, Moment, Reader};

/// A pool's other causes are left to `-v`.
const MAX_CAUSES: usize = 10;

const EXAMPLES: &str = "\
Examples:
  bayplan capacity                    Which nodes can go, and what keeps the others
  bayplan capacity --pool general -v  Each node of one pool, with every reason";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Only this pool; may be repeated
    #[arg(long, value_name = "NAME")]
    pool: Vec<String>,
    /// List each node that stays, and not only each cause
    #[arg(long, short)]
    verbose: bool,
    #[arg(long, short, value_enum, default_value = "text")]
    output: Format,
    #[command(flatten)]
    input: Input,
}

/// The API's list, as one page.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Table {
    items: Vec<PoolCapacityJson>,
    total: usize,
    next: Option<String>,
    as_of: String,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let view = args.input.view(&args.input.settings()?).await?;
    progress::show("Finding the nodes that can be removed");
    terminal::finish(print(&args, &work_out(&view)?)?)
}

/// On a server, whose own table is used if the cluster has not changed since it was worked out.
pub fn answer(args: &Args, reader: &Reader, moment: &Moment) -> Result<Printed, Error> {
    match reader.capacity()?.latest().filter(|table| !table.is_behind(&moment.view)) {
        Some(table) => print(args, &table.result),
        None => print(args, &work_out(&moment.view)?),
    }
}

fn work_out(view: &View) -> Result<Capacity> {
    view.drains().and_then(|drains| view.capacity(&drains)).context("the present state of the cluster is not known")
}

fn print(args: &Args, capacity: &Capacity) -> Result<Printed, Error> {
    if let Some(unknown) = args.pool.iter().find(|name| capacity.pool(name).is_none()) {
        let known = words::some(capacity.pools.iter().map(|pool| &pool.name));
        return Err(Error::bad_request(format!("there is no pool with nodes named {unknown:?}; there are {known}")));
    }
    let is_wanted = |pool: &&PoolCapacity| args.pool.is_empty() || args.pool.iter().any(|name| pool.name == **name);
    let pools: Vec<&PoolCapacity> = capacity.pools.iter().filter(is_wanted).collect();
    let stdout = match args.output {
        Format::Text if pools.is_empty() => "The cluster has no nodes.\n".to_owned(),
        Format::Text => pools.iter().map(|pool| text(pool, args.verbose)).collect::<Vec<_>>().join("\n"),
        Format::Json => {
            let (items, as_of) = (pools.iter().map(|pool| (*pool).into()).collect(), capacity.time.to_string());
            terminal::json(&Table { items, total: pools.len(), next: None, as_of }).map_err(anyhow::Error::from)?
        }
    };
    Ok(Printed { stdout, exit_code: 0 })
}

fn text(pool: &PoolCapacity, lists_nodes: bool) -> String {
    let mut lines = vec![format!("{} {}", paint(Tone::Strong, format!("Pool {}.", pool.name)), pool.summary())];
    if !pool.removable.is_empty() {
        lines.push(format!("  Removable together: {}", safe(words::all(&pool.removable))));
    }
    lines.extend(pool.describe_unusable().map(|sentence| format!("  {sentence}")));
    let causes = pool.causes();
    if lists_nodes {
        for (node, reasons) in &pool.kept {
            lines.push(format!("  {} stays:", safe(node)));
            for reason in reasons {
                let since = reason.since.map(|time| format!(" (since {time})")).unwrap_or_default();
                lines.push(format!("    - {}{since}", safe(&reason.why)));
            }
        }
    } else {
        for (why, nodes) in causes.iter().take(MAX_CAUSES) {
            let kept = words::count(nodes.len(), "node");
            lines.push(safe(format!("  Keeps {kept} ({}): {why}", words::some(nodes))));
        }
        let more = causes.len().saturating_sub(MAX_CAUSES);
        lines.extend((more > 0).then(|| format!("  and {}, which -v lists", words::count(more, "more cause"))));
    }
    lines.extend(pool.autoscaler.map(|it| paint(Tone::Faint, format!("  {}", it.assumed_defaults()))));
    lines.join("\n") + "\n"
}
