//! `--server`: both ends of a command that asks a running Bayplan.
//!
//! The client passes the command's flags on as they were given. The server parses them again, and calls the same
//! function that the command calls when it has read the cluster itself.

mod client;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::atomic::AtomicBool;

use anyhow::{Result, bail};
use clap::parser::ValueSource;
use clap::{Arg, ArgMatches};

use self::client::Server;
use super::check::Rendered;
use super::{capacity, check, explain, resilience, terminal, what_if};
use crate::query::command::{Command, Printed};
use crate::query::{Error, Moment, Reader};
use crate::source::live::Connection;

const COMMANDS: [&str; 5] = ["check", "explain", "what-if", "resilience", "capacity"];

/// The flags that say which cluster to read, and with what settings. A server has its own of both.
const LOCAL_FLAGS: [&str; 7] =
    ["kubeconfig", "context", "all-contexts", "from", "config", "offline", "assume-complete"];

/// Gives the flag to the commands that a server can answer.
pub fn with_server_flag(command: clap::Command) -> clap::Command {
    let help =
        "Ask the Bayplan at this address, with the Kubernetes token in BAYPLAN_TOKEN, and do not read the cluster";
    let flag = Arg::new("server").long("server").value_name("URL").help(help);
    if COMMANDS.contains(&command.get_name()) { command.arg(flag) } else { command }
}

/// The client's end: a command line that has `--server`.
pub struct Call<'a> {
    url: &'a str,
    definition: &'a clap::Command,
    matches: &'a ArgMatches,
}

impl<'a> Call<'a> {
    pub fn find(program: &'a clap::Command, matches: &'a ArgMatches) -> Option<Self> {
        let (name, matches) = matches.subcommand().filter(|(name, _)| COMMANDS.contains(name))?;
        Some(Self { url: matches.get_one::<String>("server")?, definition: program.find_subcommand(name)?, matches })
    }

    pub async fn send(self) -> Result<ExitCode> {
        let (server, args) = (Server::new(self.url)?, arguments(self.definition, self.matches)?);
        let paths = self.matches.try_get_many::<PathBuf>("files").ok().flatten().into_iter().flatten();
        let command = Command {
            args,
            default_namespace: Connection::find(None, None).await.ok().map(|found| found.namespace().to_owned()),
            colour: terminal::colour(),
            manifests: Rendered::read(&Vec::from_iter(paths.cloned()))?.0,
        };
        server.run(self.definition.get_name(), &command).await
    }
}

/// What was given on the command line or in `BAYPLAN_*` variables, spelt so that it parses the same anywhere.
fn arguments(definition: &clap::Command, matches: &ArgMatches) -> Result<Vec<String>> {
    let (mut flags, mut positionals) = (Vec::new(), vec!["--".to_owned()]);
    for arg in definition.get_arguments().filter(|arg| !arg.is_global_set() && arg.get_id() != "server") {
        let id = arg.get_id().as_str();
        if matches.value_source(id).is_none_or(|source| source == ValueSource::DefaultValue) {
            continue;
        }
        let values = matches.get_raw(id).into_iter().flatten().map(|value| value.to_string_lossy());
        match (arg.get_long(), arg.get_action().takes_values()) {
            (None, _) => positionals.extend(values.map(String::from)),
            (Some(_), false) if matches.try_get_one::<bool>(id).is_ok_and(|is_set| is_set == Some(&false)) => {}
            (Some("context" | "all-contexts"), _) => {
                bail!(
                    "--server cannot go with a context; to choose a cluster of a fleet, end the URL in /clusters/NAME"
                )
            }
            (Some(flag), _) if LOCAL_FLAGS.contains(&flag) => {
                bail!("--server answers from the server's cluster and settings, so it cannot go with --{flag}")
            }
            (Some(flag), false) => flags.push(format!("--{flag}")),
            (Some(flag), true) => flags.extend(values.map(|value| format!("--{flag}={value}"))),
        }
    }
    Ok([flags, positionals].concat())
}

/// The server's end.
pub fn answer(
    name: &str,
    command: Command,
    reader: &Reader,
    moment: &Moment,
    cancelled: &AtomicBool,
) -> Result<Printed, Error> {
    let Command { args, default_namespace, colour, manifests } = command;
    let namespace = default_namespace.as_deref();
    terminal::with_colour(colour, || match name {
        "check" => check::answer(&parse(&args)?, &Rendered(manifests), moment, namespace),
        "explain" => {
            let mut stdout = Vec::new();
            explain::write(&parse(&args)?, moment, namespace, &mut stdout).map_err(command_error)?;
            Ok(Printed { stdout: String::from_utf8_lossy(&stdout).into(), exit_code: 0 })
        }
        "what-if" => what_if::answer(&parse(&args)?, moment, namespace, cancelled),
        "resilience" => resilience::answer(&parse(&args)?, reader, moment),
        "capacity" => capacity::answer(&parse(&args)?, reader, moment),
        _ => Err(Error::not_found(format!("There is no command {name}."))),
    })
}

/// What the command would have said on its way out.
pub fn command_error(error: anyhow::Error) -> Error {
    Error::bad_request(format!("{error:#}"))
}

impl From<Error> for anyhow::Error {
    fn from(error: Error) -> Self {
        Self::msg(error.message)
    }
}

/// No `BAYPLAN_*` variable of the server's counts, and the `Input` among the flags is never opened.
fn parse<T: clap::Args>(args: &[String]) -> Result<T, Error> {
    let definition = T::augment_args(clap::Command::new("bayplan").no_binary_name(true).disable_help_flag(true));
    match definition.try_get_matches_from(args).and_then(|matches| T::from_arg_matches(&matches)) {
        Ok(args) => Ok(args),
        Err(error) => {
            let error = error.to_string();
            let cause = error.lines().next().unwrap_or_default().trim_start_matches("error: ");
            Err(Error::bad_request(format!(
                "the server, which runs Bayplan {}, says: {cause}",
                env!("CARGO_PKG_VERSION")
            )))
        }
    }
}
