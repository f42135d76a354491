//! The pages that are about several clusters, and the parts of them that other pages show.

mod causes;
mod health;
mod other_clusters;
mod overview;
mod search;
mod shell;
mod switcher;

use axum::Router;
use axum::routing::get;

pub use self::other_clusters::OtherClusters;
pub use self::search::Elsewhere;
pub use self::switcher::Switcher;
use crate::service::Fleet;

impl askama::filters::HtmlSafe for Elsewhere {}
impl askama::filters::HtmlSafe for OtherClusters {}
impl askama::filters::HtmlSafe for Switcher {}

pub const FOR_TEAMS: [&str; 2] = ["/fleet", "/fleet/search"];

pub fn router() -> Router<Fleet> {
    Router::new().route("/fleet", get(overview::show)).route("/fleet/search", get(search::show))
}
