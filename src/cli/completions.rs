//! `bayplan completions`.

use std::process::ExitCode;

use clap_complete::Shell;

use super::terminal;

const EXAMPLES: &str = "\
Examples:
  source <(bayplan completions bash)    For this shell
  bayplan completions fish > ~/.config/fish/completions/bayplan.fish
                                        For every fish shell";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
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
