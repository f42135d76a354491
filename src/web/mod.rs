//! Pages, API, metrics and webhook. Handlers read a request, ask `query`, and render its answer.

pub mod access;
mod address;
mod api;
mod app;
pub mod audit;
mod error;
mod export;
mod limits;
mod listener;
mod metrics;
mod pages;
mod params;
mod routes;
pub mod webhook;

use self::address::Addressed;
pub use self::app::App;
pub use self::limits::blocking;
pub use self::listener::Listener;
pub use self::routes::Routers;
use crate::query::{Error, Moment, Params, Viewer};
