//! The command line: parsing, logs, and how a command's result becomes an exit status.

mod backup;
mod capacity;
mod chart;
mod check;
mod completions;
mod demo;
mod explain;
mod input;
mod logs;
mod migrate;
mod notify;
mod progress;
mod remote;
mod resilience;
mod serve;
mod server;
mod snapshot;
mod subject;
mod terminal;
mod verify;
mod what_if;

use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use clap::error::{ContextKind, ContextValue};
use clap::{Arg, ArgAction, ArgMatches, CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::engine::model::words;

const COULD_NOT_RUN: u8 = 2;
const PLUGIN_NAME: &str = "kubectl-bayplan";

const EXAMPLES: &str = "\
Examples:
  bayplan demo                          Try the dashboard, with no cluster
  bayplan check                         Why are pods Pending or not created?
  bayplan explain deploy/web -n shop    Where can it run, and why not elsewhere?
  bayplan what-if --node w1 --drain     Is it safe to drain this node?

Exit status: 0 fine, 1 findings at or above --fail-on or an outcome worse than --require, 2 could not run.";

/// Shows where Kubernetes workloads run, where they may run, why not elsewhere, and since when.
#[derive(Parser)]
#[command(name = "bayplan", version, propagate_version = true, arg_required_else_help = true)]
#[command(after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    logs: logs::Args,
}

#[derive(Subcommand)]
enum Command {
    /// Find why pods are Pending or not created, or predict what applying manifests would do
    Check(check::Args),
    /// Show which nodes a workload may use, and why not the others
    Explain(explain::Args),
    /// Predict what a drain, an upgrade, an outage or an edit would do, without making it
    WhatIf(what_if::Args),
    /// Run the dashboard on your cluster
    Serve(serve::Args),
    /// Run the dashboard on a built-in sample cluster
    Demo(demo::Args),
    /// Show which nodes cannot be drained, and which zones and pools cannot be lost
    Resilience(resilience::Args),
    /// Show which nodes can be removed, and what keeps the others
    Capacity(capacity::Args),
    /// Find the Helm values that set each workload's selector and tolerations
    Chart(chart::Args),
    /// Save the cluster, with only the fields that Bayplan reads, for use with --from
    Snapshot(snapshot::Args),
    /// Send a test notification to each receiver in the settings
    Notify(notify::Args),
    /// Copy the history database, even while it is in use
    Backup(backup::Args),
    /// Check that the signed history was not altered
    Verify(verify::Args),
    /// Move the history from a file to PostgreSQL
    Migrate(migrate::Args),
    /// Print a shell's completion script
    Completions(completions::Args),
}

impl Command {
    async fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Demo(args) => demo::run(args).await,
            Self::Serve(args) => serve::run(args).await,
            Self::Check(args) => check::run(args).await,
            Self::Chart(args) => chart::run(&args),
            Self::Explain(args) => explain::run(args).await,
            Self::WhatIf(args) => what_if::run(args).await,
            Self::Resilience(args) => resilience::run(args).await,
            Self::Capacity(args) => capacity::run(args).await,
            Self::Notify(args) => notify::run(args).await,
            Self::Snapshot(args) => snapshot::run(args).await,
            Self::Backup(args) => backup::run(args).await,
            Self::Verify(args) => verify::run(args).await,
            Self::Migrate(args) => migrate::run(args).await,
            Self::Completions(args) => completions::run(args),
        }
    }

    fn is_server(&self) -> bool {
        matches!(self, Self::Demo(_) | Self::Serve(_))
    }
}

pub fn main() -> ExitCode {
    let mut definition = interface();
    let parsed = definition.try_get_matches_from_mut(std::env::args_os());
    let parsed = parsed.and_then(|matches| Ok((Cli::from_arg_matches(&matches)?, matches)));
    let (cli, matches) = parsed.unwrap_or_else(|error| without_urls(error).exit());
    let logs_json = cli.logs.is_json() && cli.command.is_server();
    match run(cli, &definition, &matches) {
        Ok(code) => code,
        Err(error) if is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            let line = terminal::safe(words::one_line(&format!("{error:#}"), 2000));
            if logs_json && tracing::enabled!(tracing::Level::ERROR) {
                tracing::error!("{line}");
            } else {
                // With stderr closed, the exit status is all that is left to tell it.
                writeln!(io::stderr(), "bayplan: {line}").ok();
            }
            ExitCode::from(COULD_NOT_RUN)
        }
    }
}

/// clap quotes what it cannot place, and a database's URL may hold a password.
fn without_urls(mut error: clap::Error) -> clap::Error {
    for kind in [ContextKind::InvalidArg, ContextKind::InvalidValue, ContextKind::InvalidSubcommand] {
        if error.get(kind).is_some_and(|quoted| quoted.to_string().starts_with("postgres")) {
            error.insert(kind, ContextValue::String("postgres://…".to_owned()));
        }
    }
    error
}

fn run(cli: Cli, definition: &clap::Command, matches: &ArgMatches) -> anyhow::Result<ExitCode> {
    cli.logs.start(cli.command.is_server())?;
    if cli.command.is_server() {
        // By default it waits a second to return freed memory, in which the next large task has begun.
        mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, 0);
    }
    // Each cluster takes some 35 files and sockets, and the usual soft limit is 1,024, or 256 on macOS.
    rlimit::increase_nofile_limit(1 << 16).ok();
    // Idle threads are woken in rotation, so after a burst all of them would stay, with a MiB each.
    let mut threads = tokio::runtime::Builder::new_multi_thread();
    let runtime = threads.enable_all().thread_keep_alive(Duration::from_millis(100)).build();
    let runtime = runtime.context("cannot start threads")?;
    let result = match remote::Call::find(definition, matches) {
        Some(call) => runtime.block_on(call.send()),
        None => runtime.block_on(cli.command.run()),
    };
    progress::clear();
    // A blocked read, of stdin or from a credential plugin, must not keep the process alive.
    runtime.shutdown_background();
    result
}

/// The whole command line, named as the user called it.
fn interface() -> clap::Command {
    let program = std::env::args_os().next().unwrap_or_default();
    let is_plugin = Path::new(&program).file_stem().is_some_and(|name| name == PLUGIN_NAME);
    Cli::command()
        .bin_name(if is_plugin { "kubectl bayplan" } else { "bayplan" })
        .mut_args(with_variable)
        .mut_subcommands(|command| remote::with_server_flag(command).display_name("bayplan").mut_args(with_variable))
}

/// Lets `--fail-on` come from `BAYPLAN_FAIL_ON`, and so on for every long flag.
fn with_variable(arg: Arg) -> Arg {
    let Some(flag) = arg.get_long() else { return arg };
    let name = format!("BAYPLAN_{}", flag.to_uppercase().replace('-', "_"));
    // CI systems and charts set a variable to nothing to mean that it is unset.
    if std::env::var_os(&name).is_some_and(|value| value.is_empty()) {
        return arg.env(None);
    }
    let is_switch = matches!(arg.get_action(), ArgAction::SetTrue);
    let arg = arg.env(&*name.leak()).hide_env_values(true);
    if is_switch { arg.value_parser(clap::builder::BoolishValueParser::new()) } else { arg }
}

fn is_closed_pipe(error: &anyhow::Error) -> bool {
    // Only a bare error is from writing the output: one with a context may be a broken connection to the cluster.
    let kind = error.chain().next().and_then(|top| {
        let written = top.downcast_ref::<io::Error>().map(io::Error::kind);
        written.or_else(|| top.downcast_ref::<serde_json::Error>()?.io_error_kind())
    });
    kind == Some(io::ErrorKind::BrokenPipe)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_flags_are_consistent() {
        interface().debug_assert();
    }

    #[test]
    fn a_broken_connection_is_not_a_closed_pipe() {
        let broken = || anyhow::Error::from(io::Error::from(io::ErrorKind::BrokenPipe));
        assert!(is_closed_pipe(&broken()));
        assert!(!is_closed_pipe(&broken().context("cannot list pods")));
    }
}
