//! Bayplan: where every Kubernetes workload runs, where it may run, why not elsewhere, and since when.

mod chart;
mod cli;
mod demo;
mod engine;
mod lint;
mod notify;
mod query;
mod service;
mod source;
mod store;
mod text;
mod web;

// glibc keeps what a thread has freed for that thread, so each large what-if would add to the last.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    cli::main()
}
