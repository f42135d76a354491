//! `bayplan completions`.

use std::process::ExitCode;

use clap_complete::Shell;

use super::terminal;

#[derive(clap::Args)]
pub struct Args {
    shell: Shell,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    // The generator panics when it cannot write, so it never gets the pipe itself.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut super::interface(), "bayplan", &mut script);
    terminal::print(&String::from_utf8_lossy(&script))?;
    Ok(ExitCode::SUCCESS)
}
