//! `bayplan backup`: a consistent copy of a database, also while it is being written.

use std::fs::{self, File};
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail};

use crate::source::live::Connection;
use crate::store::{self, Location};

const EXAMPLES: &str = "\
Examples:
  bayplan backup copy.db                                 The history of your kubeconfig's cluster
  bayplan backup --db record.db - | gzip > copy.db.gz    A named database, to standard output";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Where to put the copy, or `-` for standard output; it must not exist yet
    file: PathBuf,
    #[command(flatten)]
    database: Database,
}

#[derive(clap::Args)]
pub struct Database {
    /// The database; by default the one that `serve` keeps for the kubeconfig's cluster
    #[arg(long, value_name = "FILE")]
    db: Option<PathBuf>,
    /// The kubeconfig file; by default as in kubectl
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context to use
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
}

impl Database {
    pub async fn locate(self) -> Result<Location> {
        let Some(given) = self.db else {
            let connection = Connection::find(self.kubeconfig.as_deref(), self.context.as_deref()).await;
            let server = connection.context("cannot tell which database is meant; name it with --db")?.server();
            return store::default_path(&server).map(Location::File);
        };
        Location::parse(&given).context("--db")
    }
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let Location::File(database) = args.database.locate().await? else {
        bail!("`backup` copies a file; back PostgreSQL up with its own tools, such as pg_dump --schema=bayplan");
    };
    if !matches!(Location::parse(&args.file), Ok(Location::File(_))) {
        bail!("a backup is a file; to copy a record to PostgreSQL, use `bayplan migrate`");
    }
    if args.file == Path::new("-") {
        to_standard_output(&database).await?;
    } else {
        store::backup(&database, &args.file).await?;
        writeln!(io::stdout(), "Copied {} to {}", database.display(), args.file.display())?;
    }
    Ok(ExitCode::SUCCESS)
}

/// By way of a file beside the database, since in a pod no other folder may be writable.
async fn to_standard_output(database: &Path) -> Result<()> {
    if io::stdout().is_terminal() {
        bail!("a database is not for a terminal; redirect the output to a file");
    }
    let copy = database.with_file_name(format!("bayplan-backup-{:08x}", fastrand::u32(..)));
    store::backup(database, &copy).await?;
    let opened = File::open(&copy);
    fs::remove_file(&copy)?;
    io::copy(&mut opened?, &mut io::stdout().lock())?;
    Ok(io::stdout().flush()?)
}
