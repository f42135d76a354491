//! `bayplan notify`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail};
use futures::future::join_all;

use super::input::read_settings;
use super::terminal::{self, Tone};
use crate::notify::{Links, send_sample};

const EXAMPLES: &str = "\
Examples:
  bayplan notify --test --config settings.yaml    Send a sample to each receiver";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Send a sample to each receiver
    #[arg(long, required = true)]
    test: bool,
    /// The settings file that names the receivers
    #[arg(long, value_name = "FILE")]
    config: PathBuf,
    /// The dashboard's address, for the sample's link
    #[arg(long, value_name = "URL", default_value = "http://127.0.0.1:8080")]
    external_url: Links,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let receivers = read_settings(&args.config)?.notify;
    if receivers.is_empty() {
        bail!("the settings in {} name no receiver; add one under `notify`", args.config.display());
    }
    let outcomes = join_all(receivers.iter().map(|receiver| send_sample(receiver, &args.external_url))).await;
    let (mut lines, mut failures) = (String::new(), Vec::new());
    for (receiver, outcome) in receivers.iter().zip(outcomes) {
        let told = outcome.as_ref().map_or_else(|_| terminal::paint(Tone::Error, "failed"), |()| "sent".to_owned());
        lines += &format!("{} ({}): {told}\n", terminal::safe(&receiver.name), receiver.channel().as_str());
        failures.extend(outcome.err().map(|cause| format!("{}: {cause}", receiver.name)));
    }
    let printed = terminal::print(&lines);
    if !failures.is_empty() {
        bail!("cannot notify {}", failures.join("; "));
    }
    printed?;
    Ok(ExitCode::SUCCESS)
}
