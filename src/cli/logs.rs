//! Logs on stderr, as text or JSON.

use std::io;

use anyhow::Context;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use super::terminal;

#[derive(clap::Args)]
#[command(next_help_heading = "Logs")]
#[group(skip)]
pub struct Args {
    /// The form of log lines
    #[arg(long, global = true, value_enum, value_name = "FORMAT", default_value_t = Format::Text)]
    log_format: Format,
    /// off, error, warn, info or debug [default: info for serve and demo, else warn]
    #[arg(long, global = true, value_name = "LEVEL")]
    log_level: Option<LevelFilter>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

impl Args {
    pub fn is_json(&self) -> bool {
        self.log_format == Format::Json
    }

    pub fn start(&self, is_server: bool) -> anyhow::Result<()> {
        let level = self.log_level.unwrap_or(if is_server { LevelFilter::INFO } else { LevelFilter::WARN });
        // Libraries stay silent at every level: they repeat our errors, and can quote a request with a token in it.
        let ours = Targets::new().with_target(env!("CARGO_CRATE_NAME"), level);
        let lines =
            tracing_subscriber::fmt::layer().with_writer(io::stderr).with_target(false).log_internal_errors(false);
        let lines = match self.log_format {
            Format::Text => lines.with_ansi(terminal::has_colour(&io::stderr())).boxed(),
            Format::Json => lines.json().flatten_event(true).boxed(),
        };
        tracing_subscriber::registry().with(lines).with(ours).try_init().context("cannot start logging")
    }
}
