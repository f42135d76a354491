//! `bayplan verify`: whether a record is as it was sealed.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, anyhow, bail, ensure};

use super::backup::Database;
use super::terminal;
use crate::engine::model::words;
use crate::store::{self, Altered, Checkpoint, Location, Postgres, PublicKey, Trust, Verified};
use crate::text;

const EXAMPLES: &str = "\
Examples:
  bayplan verify --db copy.db    Was any row edited, deleted or inserted?
  bayplan verify --db copy.db --public-key prod.pub --checkpoint march.checkpoint
                                 Also: was it rebuilt or rolled back?

Exit status: 0 not altered, 1 altered, 2 could not run.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    database: Database,
    /// With PostgreSQL, the one cluster to check [default: each]
    #[arg(long, value_name = "NAME")]
    cluster_name: Option<String>,
    /// A checkpoint that was kept elsewhere, or `-` for standard input; may be repeated
    #[arg(long, value_name = "FILE")]
    checkpoint: Vec<PathBuf>,
    /// The key that must have signed the record, or a file with it; repeat it if the key was changed
    #[arg(long, value_name = "KEY")]
    public_key: Vec<String>,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let trust = Trust {
        checkpoints: args.checkpoint.iter().map(|path| read_checkpoint(path)).collect::<Result<_>>()?,
        keys: args.public_key.iter().map(|given| read_key(given)).collect::<Result<_>>()?,
    };
    let is_whole = match args.database.locate().await? {
        Location::File(path) => report("", store::verify(&path, &trust).await?, &trust),
        Location::Postgres(postgres) => verify_each(&postgres, args.cluster_name.as_deref(), &trust).await?,
    };
    Ok(if is_whole { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

async fn verify_each(postgres: &Postgres, only: Option<&str>, trust: &Trust) -> Result<bool> {
    let all: Vec<_> = postgres.collector_statuses().await?.into_iter().map(|state| state.name).collect();
    ensure!(!all.is_empty(), "nothing is recorded in {postgres}");
    let names: Vec<_> = all.iter().filter(|name| only.is_none_or(|only| *name == only)).collect();
    if let Some(only) = only.filter(|_| names.is_empty()) {
        bail!("{postgres} has no cluster named {only:?}; it has {}", words::some(&all));
    }
    ensure!(
        names.len() == 1 || trust.checkpoints.is_empty(),
        "a checkpoint is of one cluster, and {postgres} has {}; name it with --cluster-name",
        words::some(&all)
    );
    let mut is_whole = true;
    for name in names {
        let verdict =
            postgres.verify(name, trust).await.map_err(|error| anyhow!("{name}: {}", store::plain_cause(&error)))?;
        is_whole &= report(&format!("{name}: "), verdict, trust);
    }
    Ok(is_whole)
}

/// Returns whether it is whole.
fn report(prefix: &str, verdict: Result<Verified, Altered>, trust: &Trust) -> bool {
    let lines = match &verdict {
        Ok(whole) => describe(whole, trust),
        Err(Altered(place)) => vec![format!("The record was altered: {place}.")],
    };
    // A closed pipe must not turn "altered" into success.
    lines.into_iter().try_for_each(|line| writeln!(io::stdout(), "{}", terminal::safe(format!("{prefix}{line}")))).ok();
    verdict.is_ok()
}

fn read_checkpoint(path: &Path) -> Result<(String, Checkpoint)> {
    let name = text::name(path);
    let checkpoint = text::read(path)?.parse().map_err(|why| anyhow!("{name} is not a checkpoint: {why}"))?;
    Ok((name, checkpoint))
}

fn read_key(given: &str) -> Result<PublicKey> {
    let key = if Path::new(given).is_file() { text::read(given.as_ref())?.parse() } else { given.parse() };
    key.map_err(|why| anyhow!("--public-key: {why}"))
}

fn describe(whole: &Verified, trust: &Trust) -> Vec<String> {
    let Some(checkpoint) = whole.seal.checkpoint() else { return vec!["The record is empty.".to_owned()] };
    let count = |number: u64, noun| words::count(usize::try_from(number).unwrap_or(usize::MAX), noun);
    let (rows, commits) = (count(whole.rows, "row"), count(checkpoint.size.unsigned_abs(), "commit"));
    let mut lines = vec![format!("The record is whole: {rows}, sealed by {commits}.")];
    lines.extend(whole.seal.migrated().map(|time| {
        format!(
            "It was migrated from format 1, and is sealed from {time:.0}. An alteration before then would not show."
        )
    }));
    let leftovers = if whole.is_being_pruned { " What is left of it was not checked." } else { "" };
    lines.extend(whole.pruned.map(|time| format!("History before {time:.0} was pruned.{leftovers}")));
    lines.extend(whole.movements_pruned.map(|time| format!("Pod movements before {time:.0} were pruned.{leftovers}")));
    lines.extend(whole.keys.iter().map(|(key, since)| format!("From {since:.0} it is signed by {key}")));
    lines.extend(trust.checkpoints.iter().map(|(name, kept)| match whole.outdated.contains(name) {
        true => format!("It continues the checkpoint {name}, but the commits that this covers have been pruned."),
        false => {
            format!("It continues the checkpoint {name}, which covers {}.", count(kept.size.unsigned_abs(), "commit"))
        }
    }));
    if trust.checkpoints.is_empty() && !trust.keys.is_empty() && !trust.names(&checkpoint.origin) {
        lines.push(format!(
            "No key that was given is named for this log, {}. If one was saved from this cluster, the record has been \
             started again since.",
            checkpoint.origin
        ));
    }
    if trust.checkpoints.is_empty() {
        let who = if trust.keys.is_empty() { "with a key of their own" } else { "by whoever holds the key" };
        lines.push(format!("With no --checkpoint, a rollback would not show, nor a rewrite {who}."));
    }
    lines
}
