//! The dashboard: one module and one template a page, rendered on the server from a single view.

mod assets;
mod compare;
mod findings;
mod frame;
mod help;
mod history;
mod labels;
mod nodes;
mod notices;
mod operands;
mod overview;
mod page;
mod parts;
mod policies;
mod pools;
mod search;
mod what_if;
mod workload;
mod workloads;

use axum::Router;
use axum::routing::get;

pub use assets::assets;
pub use notices::{error, sign_in};

use super::App;
use page::{Answer, Page};

pub fn router() -> Router<App> {
    Router::new()
        .route("/", get(overview::show))
        .route("/findings", get(findings::list))
        .route("/workloads", get(workloads::list))
        .route("/workloads/{*subject}", get(workload::show))
        .route("/operands", get(operands::list))
        .route("/operands/{*subject}", get(operands::show))
        .route("/pools", get(pools::list))
        .route("/pools/{*name}", get(pools::show))
        .route("/nodes", get(nodes::list))
        .route("/nodes/{name}", get(nodes::show))
        .route("/labels", get(labels::list))
        .route("/labels/{*key}", get(labels::show))
        .route("/policies", get(policies::list))
        .route("/policies/{*name}", get(policies::show))
        .route("/what-if", get(what_if::show))
        .route("/history", get(history::list))
        .route("/history/compare", get(compare::show))
        .route("/search", get(search::show))
        .route("/help/{code}", get(help::show))
}
