//! `bayplan snapshot`: saves a cluster with only the fields that Bayplan reads.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result};
use flate2::Compression;
use flate2::write::GzEncoder;
use jiff::Timestamp;
use serde_json::Value;

use super::input::Input;
use crate::engine::decode::{Decoder, feeds};
use crate::engine::model::{Change, subject_kind};
use crate::engine::settings::Settings;
use crate::source::files::{self, Receipt};
use crate::source::live::{self, Listing};

const EXAMPLES: &str = "\
Examples:
  bayplan snapshot cluster.json.gz        Save the cluster
  bayplan check --from cluster.json.gz    Use the file later, with no credentials";

#[derive(clap::Args, Debug)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Where to save it, as JSON; compressed if the name ends in .gz
    #[arg(value_name = "FILE|-", default_value = "-")]
    file: PathBuf,
    #[command(flatten)]
    input: Input,
}

#[derive(Default)]
struct Snapshot {
    receipt: Receipt,
    /// One object's JSON each.
    lines: Vec<String>,
}

/// What is kept of an object: its line, or the fact that it cannot be read.
type Kept = Result<String, Change>;

pub async fn run(args: Args) -> Result<ExitCode> {
    let settings = args.input.settings()?;
    let mut snapshot = match args.input.from.as_slice() {
        [] => of_cluster(&args.input, &settings).await?,
        paths => of_files(paths, &settings)?,
    };
    snapshot.close_receipt(&settings);
    if args.file == Path::new("-") {
        snapshot.write(io::stdout().lock())?;
    } else {
        snapshot.save(&args.file).with_context(|| format!("cannot write {}", args.file.display()))?;
    }
    Ok(ExitCode::SUCCESS)
}

async fn of_cluster(input: &Input, settings: &Arc<Settings>) -> Result<Snapshot> {
    let (decoder, connection) = (Decoder::new(settings.clone()), input.connection().await?);
    let listings =
        live::list_all(&connection, settings, |feed, api_version, json| keep(&decoder, api_version, &feed.kind, json));
    let mut snapshot = Snapshot::default();
    for Listing { feed, objects } in listings.await? {
        let kept = objects.unwrap_or_else(|why| {
            tracing::warn!("the snapshot has no {}: {why}", feed.scope.kind);
            vec![Err(Change::Unlisted(feed.scope, why))]
        });
        kept.into_iter().for_each(|kept| snapshot.add(kept));
    }
    snapshot.receipt.taken = Some(Timestamp::now());
    Ok(snapshot)
}

fn of_files(paths: &[PathBuf], settings: &Arc<Settings>) -> Result<Snapshot> {
    let (decoder, mut snapshot, mut lines) = (Decoder::new(settings.clone()), Snapshot::default(), Vec::new());
    let mut on_raw = |api_version: &str, kind: &str, json: &[u8]| {
        lines.extend(keep(&decoder, api_version, kind, json).and_then(Result::ok));
    };
    snapshot.receipt.taken = files::read(paths, settings, &mut |change| snapshot.add(Err(change)), &mut on_raw)?;
    Ok(Snapshot { lines, ..snapshot })
}

fn keep(decoder: &Decoder, api_version: &str, kind: &str, json: &[u8]) -> Option<Kept> {
    let subject_kind = subject_kind(api_version, kind);
    match decoder.prune(&subject_kind, json) {
        Some(pruned) => Some(Ok(line(api_version, kind, pruned))),
        None => decoder.decode(&subject_kind, json).map(Err),
    }
}

fn line(api_version: &str, kind: &str, mut object: Value) -> String {
    if let Some(fields) = object.as_object_mut() {
        fields.extend([("apiVersion".into(), api_version.into()), ("kind".into(), kind.into())]);
    }
    object.to_string()
}

impl Snapshot {
    fn add(&mut self, kept: Kept) {
        match kept {
            Ok(line) => self.lines.push(line),
            Err(Change::Unlisted(scope, why)) => _ = self.receipt.unlisted.insert(scope.kind, why),
            Err(Change::Unreadable(key, cause)) => _ = self.receipt.unreadable.insert(key, cause),
            Err(_) => {}
        }
    }

    fn close_receipt(&mut self, settings: &Settings) {
        let kinds = feeds(settings).into_iter().map(|feed| feed.scope.kind);
        self.receipt.listed = kinds.filter(|kind| !self.receipt.unlisted.contains_key(kind)).collect();
    }

    fn save(&self, path: &Path) -> io::Result<()> {
        let file = File::create(path)?;
        if path.extension().is_none_or(|extension| extension != "gz") {
            return self.write(file);
        }
        let mut gzip = GzEncoder::new(file, Compression::default());
        self.write(&mut gzip)?;
        gzip.try_finish()
    }

    /// One object a line, so that `grep` and `diff` work on it.
    fn write(&self, out: impl Write) -> io::Result<()> {
        let mut out = BufWriter::new(out);
        let mut receipt = serde_json::to_value(&self.receipt)?;
        receipt["metadata"]["name"] = "snapshot".into();
        writeln!(out, r#"{{"apiVersion":"v1","kind":"List","items":["#)?;
        write!(out, "{}", line(Receipt::API_VERSION, Receipt::KIND, receipt))?;
        self.lines.iter().try_for_each(|line| write!(out, ",\n{line}"))?;
        writeln!(out, "\n]}}")?;
        out.flush()
    }
}
