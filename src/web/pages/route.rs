//! A row of the table of pages: all that the router, the navigation and the frame know about one.

use axum::routing::MethodRouter;

use super::Page;
use super::parts::Filters;
use crate::service::Fleet;

pub struct Route {
    pub path: &'static str,
    /// In the navigation, and in the browser's tab unless the page's template has a title of its own.
    pub title: &'static str,
    pub handler: fn() -> MethodRouter<Fleet>,
    /// Set for those in the navigation.
    pub icon: Option<&'static str>,
    /// Its query parameters, beside `at` and those that turn a page.
    pub parameters: &'static [&'static str],
    /// Its form, which an error page shows too.
    pub form: Option<fn(&Page) -> Filters>,
    /// Whether a viewer who is limited to their namespaces may open it.
    pub is_for_teams: bool,
    pub is_live: bool,
    pub has_past: bool,
    pub needs_cluster: bool,
    /// The part of it that a record cannot answer.
    pub needs_live: Option<&'static str>,
}

impl Route {
    pub const fn new(path: &'static str, title: &'static str, handler: fn() -> MethodRouter<Fleet>) -> Self {
        Self {
            path,
            title,
            handler,
            icon: None,
            parameters: &[],
            form: None,
            is_for_teams: false,
            is_live: true,
            has_past: true,
            needs_cluster: true,
            needs_live: None,
        }
    }

    /// `icon` is a symbol of `templates/parts/icons.html`.
    pub const fn in_nav(self, icon: &'static str) -> Self {
        Self { icon: Some(icon), ..self }
    }

    pub const fn taking(self, parameters: &'static [&'static str]) -> Self {
        Self { parameters, ..self }
    }

    pub const fn with_form(self, form: fn(&Page) -> Filters) -> Self {
        Self { form: Some(form), ..self }
    }

    /// It makes sense with only the viewer's own workloads in the view.
    pub const fn for_teams(self) -> Self {
        Self { is_for_teams: true, ..self }
    }

    /// It answers a question that was asked once, and costs too much to answer every second.
    pub const fn frozen(self) -> Self {
        Self { is_live: false, ..self }
    }

    /// The record cannot answer it, so its link leaves the past.
    pub const fn present_only(self) -> Self {
        Self { has_past: false, ..self }
    }

    pub const fn needing_live(self, what: &'static str) -> Self {
        Self { needs_live: Some(what), ..self }
    }

    /// It has something to show before the first view of the cluster.
    pub const fn without_cluster(self) -> Self {
        Self { needs_cluster: false, ..self }
    }
}

/// The table, and the row that a request came by.
#[derive(Clone, Copy)]
pub struct Routes {
    pub all: &'static [Route],
    pub current: &'static Route,
}
