//! `bayplan demo`.

use std::process::ExitCode;

use super::server::{self, Clusters, Dashboard};
use crate::demo::{self, Sample};
use crate::engine::model::Text;
use crate::service::{Options, Source};

const EXAMPLES: &str = "\
Examples:
  bayplan demo            Open http://127.0.0.1:8080; it needs no cluster
  bayplan demo --fleet    Three sample clusters";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    dashboard: Dashboard,
    /// Show three clusters, as a fleet
    #[arg(long)]
    fleet: bool,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let ports = args.dashboard.bind()?;
    let options = |sample: Sample, name: Option<Text>| Options {
        source: Source::Sample(sample),
        name,
        settings: sample.settings(),
        settings_file: None,
        database: None,
        signing_key: None,
        audit_log: None,
        links: ports.links(),
    };
    let named = |(name, sample): (&str, Sample)| (name.into(), Ok(options(sample, Some(name.into()))));
    let clusters = match args.fleet {
        true => Clusters::Several(demo::FLEET.map(named).into()),
        false => Clusters::One(demo::NAME.into(), options(Sample::Production, None).into()),
    };
    server::run(clusters, None, ports).await
}
