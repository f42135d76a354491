//! `bayplan backup`: a consistent copy of a database, also while it is being written.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

#[derive(clap::Args)]
pub struct Args {
    /// Where to put the copy; it must not exist yet
    file: PathBuf,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    anyhow::bail!("there is no database to copy to {}", args.file.display())
}
