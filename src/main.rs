//! Bayplan: where every Kubernetes workload runs, where it may run, why not elsewhere, and since when.

mod analysis;
mod cli;
#[cfg(test)]
mod engine_tests;
mod findings;
mod model;
mod operands;
mod placement;
mod service;
mod settings;
mod source;
mod store;
mod web;

fn main() -> std::process::ExitCode {
    cli::main()
}
