//! Pages, API, metrics and webhook.

pub mod export;
pub mod pages;
pub mod webhook;
