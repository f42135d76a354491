//! Bare pages, until the real ones are in.

use axum::Router;
use axum::http::StatusCode;
use axum::response::Html;

use super::App;

pub fn router() -> Router<App> {
    Router::new()
}

pub fn assets() -> Router<App> {
    Router::new()
}

pub fn error(status: StatusCode, _message: &str) -> Html<String> {
    Html(status.to_string())
}

pub fn sign_in(_next: &str, _problem: Option<&str>) -> Html<String> {
    Html("Sign in".to_owned())
}
