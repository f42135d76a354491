//! Black-box tests of the built binary. Those that need other programs are ignored; `scripts/test` runs them.

mod access;
mod api;
mod architecture;
mod browser;
mod cases;
mod chart;
mod chart_values;
mod check;
mod conventions;
mod database;
mod differential;
mod disruption;
mod engine;
mod evidence;
mod fleet;
mod history;
mod incidents;
mod notify;
mod pages;
mod postgres;
mod release;
mod scale_to_zero;
mod snapshots;
mod support;
mod watch;
mod webhook;
