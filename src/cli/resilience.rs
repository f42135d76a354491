//! `bayplan resilience`: which nodes cannot be drained now, and which zones and pools cannot be lost.

use std::process::ExitCode;

use anyhow::{Context, Result};
use serde::Serialize;

use super::explain::Format;
use super::input::Input;
use super::terminal::{self, Tone, paint, safe};
use super::what_if::verdict::{OutcomeGate, not_checked, outcome_label};
use crate::engine::model::Text;
use crate::engine::plan::resilience::Resilience;
use crate::engine::simulation::Outcome;
use crate::query::LossJson;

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
    let table = view.resilience().context("the present state of the cluster is not known")?;
    let printed = match args.output {
        Format::Text => terminal::print(&text(&table, args.all)),
        Format::Json => terminal::print_json(&Table {
            items: table.losses.iter().map(LossJson::from).collect(),
            total: table.losses.len(),
            next: None,
            as_of: table.time.to_string(),
            not_checked: &table.not_checked,
        }),
    };
    args.requirement.judge(table.outcome(), printed)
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
