//! `bayplan resilience`: which nodes cannot be drained now, and which zones and pools cannot be lost.

use std::process::ExitCode;

use anyhow::{Context, Result};
use serde::Serialize;

use super::explain::Format;
use super::input::Input;
use super::progress;
use super::terminal::{self, Tone, paint, safe};
use super::what_if::verdict::{OutcomeGate, not_checked, outcome_label};
use crate::engine::model::Text;
use crate::engine::plan::resilience::Resilience;
use crate::engine::simulation::Outcome;
use crate::query::command::Printed;
use crate::query::{Error, LossJson, Moment, Reader};

const NOT_KNOWN: &str = "the present state of the cluster is not known";

const EXAMPLES: &str = "\
Examples:
  bayplan resilience                  What cannot be drained, upgraded or lost
  bayplan resilience --all -o json    Every row, for a script";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// List what is safe too
    #[arg(long, short = 'A')]
    all: bool,
    #[arg(long, short, value_enum, default_value = "text")]
    output: Format,
    #[command(flatten)]
    requirement: OutcomeGate,
    #[command(flatten)]
    input: Input,
}

/// The API's list, as one page.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Table<'a> {
    items: Vec<LossJson>,
    total: usize,
    next: Option<String>,
    as_of: String,
    not_checked: &'a [Text],
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let view = args.input.view(&args.input.settings()?).await?;
    progress::show("Simulating every drain, upgrade and outage");
    terminal::finish(print(&args, &view.resilience().context(NOT_KNOWN)?)?)
}

/// On a server, whose own table is used if the cluster has not changed since it was worked out.
pub fn answer(args: &Args, reader: &Reader, moment: &Moment) -> Result<Printed, Error> {
    Ok(match reader.resilience()?.latest().filter(|table| !table.is_behind(&moment.view)) {
        Some(table) => print(args, &table.result)?,
        None => print(args, &moment.view.resilience().context(NOT_KNOWN)?)?,
    })
}

fn print(args: &Args, table: &Resilience) -> Result<Printed> {
    let stdout = match args.output {
        Format::Text => text(table, args.all),
        Format::Json => terminal::json(&Table {
            items: table.losses.iter().map(LossJson::from).collect(),
            total: table.losses.len(),
            next: None,
            as_of: table.time.to_string(),
            not_checked: &table.not_checked,
        })?,
    };
    Ok(Printed { stdout, exit_code: args.requirement.exit_code(table.outcome()) })
}

fn text(table: &Resilience, all: bool) -> String {
    let mut lines = vec![safe(table.summary())];
    for kind in Resilience::KINDS {
        let wanted = table.losses.iter().filter(|it| it.lost.kind == kind && (all || it.outcome != Outcome::Safe));
        let rows: Vec<String> =
            wanted.map(|it| format!("  {} {}", outcome_label(it.outcome), safe(&it.summary))).collect();
        if !rows.is_empty() {
            lines.push(format!("\n{}", paint(Tone::Strong, format!("{} ({})", Resilience::title(kind), rows.len()))));
            lines.extend(rows);
        }
    }
    lines.extend(not_checked(&table.not_checked));
    lines.join("\n") + "\n"
}
