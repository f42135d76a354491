//! The commands.

mod backup;
mod check;
mod explain;
mod input;
mod snapshot;
mod what_if;

pub fn main() -> std::process::ExitCode {
    std::process::ExitCode::from(2)
}
