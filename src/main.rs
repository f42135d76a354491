//! Bayplan: where every Kubernetes workload runs, where it may run, why not elsewhere, and since when.

mod cli;
mod notify;
mod query;
mod service;
mod store;
mod web;

cfg_select! {
    // As one crate, unit tests share their helpers and clippy finds unused code.
    any(test, clippy) => {
        mod chart;
        mod demo;
        mod engine;
        mod lint;
        mod source;
        mod text;
    }
    _ => {
        use bayplan::{chart, demo, engine, lint, source, text};
    }
}

// glibc keeps what a thread has freed for that thread, so each large what-if would add to the last.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    cli::main()
}
