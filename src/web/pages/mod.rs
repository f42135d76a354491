//! The dashboard: one module and one template a page, rendered on the server from a single view.

mod acknowledge;
mod assets;
mod compare;
mod findings;
mod fleet;
mod frame;
mod help;
mod history;
mod labels;
mod move_plan;
mod nodes;
mod notices;
mod operands;
mod overview;
mod page;
mod parts;
mod policies;
mod pools;
mod render;
mod report;
mod resilience;
mod route;
mod search;
mod version;
mod what_if;
mod workload;
mod workloads;

use axum::Router;
use axum::extract::MatchedPath;
use axum::routing::{MethodRouter, get};

pub use assets::assets;
pub use notices::{error, sign_in};
pub use render::frame_errors;

use crate::service::Fleet;
use page::Page;
use render::Answer;
use route::{Route, Routes};

const WHAT_IF_PARAMETERS: &[&str] = &[
    "node",
    "pool",
    "having",
    "action",
    "max-unavailable",
    "surge",
    "label",
    "taint",
    "workload",
    "select",
    "tolerate",
    "constraints",
    "replicas",
    "policy",
    "add",
    "like",
    "size",
];

/// Stands in for an address that has no page, so that its error has a frame.
static UNKNOWN: Route = Route::new("", "Not found", MethodRouter::new).frozen().without_cluster();

/// In the order of the navigation.
static ROUTES: &[Route] = &[
    Route::new("/", "Overview", || get(overview::show)).for_teams().in_nav("overview"),
    Route::new("/findings", "Findings", || get(findings::list))
        .with_form(findings::filters)
        .for_teams()
        .taking(&["q", "severity", "code", "namespace", "subject", "cause", "managedBy"])
        .in_nav("warning"),
    Route::new("/acknowledgements/{cause}", "Acknowledge", || get(acknowledge::show).post(acknowledge::submit))
        .for_teams(),
    Route::new("/workloads", "Workloads", || get(workloads::list))
        .with_form(workloads::filters)
        .for_teams()
        .taking(&[
            "q",
            "namespace",
            "kind",
            "pool",
            "state",
            "label",
            "node",
            "eligiblePool",
            "managedBy",
            "policy",
            "verdict",
            "subject",
            "sort",
        ])
        .in_nav("workloads"),
    Route::new("/workloads/{*subject}", "Workload", || get(workload::show))
        .for_teams()
        .taking(&["node", "part", "evidence"])
        .needing_live("where a pod fits"),
    Route::new("/operands", "Operands", || get(operands::list))
        .with_form(operands::filters)
        .for_teams()
        .taking(&["q", "phase", "namespace"])
        .in_nav("operands"),
    Route::new("/operands/{*subject}", "Operand", || get(operands::show)).for_teams().taking(&["range"]),
    Route::new("/pools", "Pools", || get(pools::list))
        .with_form(pools::filters)
        .taking(&["q", "by", "label"])
        .in_nav("pools"),
    Route::new("/pools/{*name}", "Pool", || get(pools::show)),
    Route::new("/nodes", "Nodes", || get(nodes::list))
        .with_form(nodes::filters)
        .taking(&["q", "pool", "label", "state", "sort"])
        .in_nav("nodes"),
    Route::new("/nodes/{name}", "Node", || get(nodes::show)),
    Route::new("/labels", "Labels", || get(labels::list))
        .with_form(labels::filters)
        .taking(&["q", "sort"])
        .in_nav("labels"),
    Route::new("/labels/{*key}", "Label", || get(labels::show)),
    Route::new("/policies", "Policies", || get(policies::list)).in_nav("policies"),
    Route::new("/policies/{*name}", "Policy", || get(policies::show))
        .with_form(policies::filters)
        .taking(&["q", "verdict"]),
    Route::new("/resilience", "Resilience", || get(resilience::show))
        .with_form(resilience::filters)
        .taking(&["q", "outcome"])
        .in_nav("resilience")
        .present_only()
        .needing_live("resilience"),
    Route::new("/what-if", "What-if", || get(what_if::show))
        .with_form(what_if::as_filters)
        .for_teams()
        .taking(WHAT_IF_PARAMETERS)
        .in_nav("what-if")
        .frozen()
        .present_only()
        .needing_live("a what-if"),
    Route::new("/history", "History", || get(history::list))
        .with_form(history::filters)
        .for_teams()
        .taking(&["from", "to", "type", "subject", "namespace", "pool", "actor", "cursor"])
        .in_nav("history")
        .without_cluster(),
    Route::new("/history/export", "Export", || get(history::export)).for_teams().frozen().without_cluster(),
    Route::new("/history/compare", "Compare two moments", || get(compare::show))
        .with_form(|page| page.filters(history::entry_fields(page, None)))
        .taking(&["from", "to", "type", "subject", "namespace", "pool"])
        .frozen()
        .without_cluster(),
    Route::new("/history/report", "Report", || get(report::show))
        .with_form(|page| page.filters(page.period_fields(None)))
        .taking(&["from", "to"])
        .frozen()
        .without_cluster(),
    Route::new("/search", "Search", || get(search::show)).for_teams().taking(&["q"]),
    Route::new("/help/{code}", "Help", || get(help::show)).for_teams().without_cluster(),
];

pub fn router() -> Router<Fleet> {
    ROUTES.iter().fold(fleet::router(), |router, route| router.route(route.path, (route.handler)()))
}

pub fn is_for_teams(path: &str) -> bool {
    fleet::FOR_TEAMS.contains(&path) || ROUTES.iter().any(|route| route.path == path && route.is_for_teams)
}

fn routes_of(matched: Option<&MatchedPath>) -> Routes {
    let current = ROUTES.iter().find(|route| matched.is_some_and(|path| path.as_str() == route.path));
    Routes { all: ROUTES, current: current.unwrap_or(&UNKNOWN) }
}
