//! `bayplan demo`.

use std::process::ExitCode;

use super::server::{self, Dashboard};
use crate::service::{Options, Source};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    dashboard: Dashboard,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let options = Options {
        source: Source::Sample(Box::new(std::iter::empty())),
        settings: Default::default(),
        settings_file: None,
        database: None,
    };
    server::run(options, args.dashboard.bind()?).await
}
