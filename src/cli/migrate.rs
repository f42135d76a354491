//! `bayplan migrate`: moves a record from a file to PostgreSQL.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, bail};

use super::backup::Database;
use super::terminal;
use crate::engine::model::words;
use crate::store::{Altered, Location, Migrated, migrate};

const EXAMPLES: &str = "\
Examples:
  bayplan migrate --db record.db --to postgres://bayplan@db/bayplan
      Move a file to PostgreSQL

Exit status: 0 moved, 1 moved but altered beforehand, 2 could not run.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    database: Database,
    /// The PostgreSQL database, as postgres://USER@HOST/NAME
    #[arg(long, value_name = "URL")]
    to: PathBuf,
    /// What to call the cluster there [default: what `serve` last called it, or the file's name]
    #[arg(long, value_name = "NAME")]
    cluster_name: Option<String>,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let Location::Postgres(postgres) = Location::parse(&args.to).context("--to")? else {
        bail!("--to takes a URL that begins with postgres://; to copy to a file, use `bayplan backup`");
    };
    let Location::File(path) = args.database.locate().await? else {
        bail!("--db takes the file to move; to move from one PostgreSQL to another, use pg_dump");
    };
    let Migrated { name, key, verdict } = migrate(&postgres, &path, args.cluster_name.map(Into::into)).await?;
    let (state, code) = match verdict {
        Ok(whole) => {
            let rows = words::count(usize::try_from(whole.rows).unwrap_or(usize::MAX), "row");
            (format!("The record is whole there: {rows}."), ExitCode::SUCCESS)
        }
        Err(Altered(place)) => (format!("The record was altered before it was moved: {place}."), ExitCode::FAILURE),
    };
    let key = if key.is_file() { key.display().to_string() } else { "FILE".to_owned() };
    let lines = [
        format!("Copied {} to {postgres}, as the cluster {name:?}. The file is as it was.", path.display()),
        state,
        format!("To go on with the same record and key, give `serve` --cluster-name {name:?} --signing-key {key}"),
    ];
    lines.into_iter().try_for_each(|line| writeln!(io::stdout(), "{}", terminal::safe(line))).ok();
    Ok(code)
}
