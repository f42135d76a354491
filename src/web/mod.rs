//! Pages, API, metrics and webhook.

mod error;
pub mod export;
pub mod pages;
mod params;
pub mod webhook;

pub use error::Error;
pub use params::Params;
pub mod wire;
