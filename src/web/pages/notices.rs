//! The pages that stand in for another: errors, signing in, and the first sync.

use askama::Template;
use axum::response::Html;
use http::StatusCode;

use super::page::Page;
use super::parts::{AcknowledgementForm, Bar, Filters, Link};
use crate::engine::model::words;
use crate::web::Error;

#[derive(Template)]
#[template(path = "error.html")]
struct Failure<'a> {
    title: &'a str,
    message: &'a str,
    advice: &'a str,
}

#[derive(Template)]
#[template(path = "sign_in.html")]
struct SignIn<'a> {
    next: &'a str,
    problem: Option<&'a str>,
}

#[derive(Template)]
#[template(path = "problem.html")]
struct Problem<'a> {
    page: &'a Page,
    title: &'a str,
    message: &'a str,
    /// What was asked, to be corrected.
    form: Option<Filters>,
    acknowledgement: Option<AcknowledgementForm>,
    links: Vec<Link>,
}

#[derive(Template)]
#[template(path = "syncing.html")]
struct Syncing<'a> {
    page: &'a Page,
    bar: Bar,
    progress: String,
}

fn title(status: StatusCode) -> &'static str {
    match status {
        StatusCode::NOT_FOUND => "Not found",
        StatusCode::FORBIDDEN => "Not allowed",
        _ if status.is_client_error() => "That request cannot be answered",
        _ => "Bayplan cannot answer",
    }
}

/// Holds nothing of the cluster, as those who are not signed in see it too.
pub fn error(status: StatusCode, message: &str) -> Html<String> {
    let advice = match status {
        StatusCode::FORBIDDEN => "Ask whoever runs Bayplan for access.",
        _ if status.is_client_error() => "Check the address, or start again from the overview.",
        _ => "Try again in a moment.",
    };
    Html(Failure { title: title(status), message, advice }.to_string())
}

pub fn sign_in(next: &str, problem: Option<&str>) -> Html<String> {
    Html(SignIn { next, problem }.to_string())
}

/// An error inside the frame, which says what moment is shown and how fresh it is.
pub fn problem(page: &Page, error: &Error) -> askama::Result<String> {
    let (section, name) = page.section_and_name();
    let subject = match section {
        "/nodes" => Some(format!("Node/{name}")),
        "/workloads" | "/operands" => Some(name.clone()),
        _ => None,
    };
    let history = subject
        .filter(|_| !name.is_empty() && error.status == StatusCode::NOT_FOUND)
        .map(|subject| Link::new(page.url("/history", [("subject", &*subject)]), "See its history"));
    let list = page
        .routes
        .all
        .iter()
        .find(|route| route.path == section && route.icon.is_some() && !name.is_empty() && page.may_open(section));
    let back = match list {
        Some(list) => Link::new(page.link(list.path, &[]), "Back to the list"),
        None => Link::new(page.link("/", &[]), "Go to the overview"),
    };
    let links = history.into_iter().chain([back]).collect();
    let is_missing_item = error.status == StatusCode::NOT_FOUND && page.routes.current.path.contains('{');
    let may_retry = error.status != StatusCode::FORBIDDEN && !is_missing_item;
    let form = may_retry.then(|| page.form_to_correct()).filter(|form| !form.is_empty());
    let acknowledgement = AcknowledgementForm::again(page).filter(|_| may_retry && section == "/acknowledgements");
    Problem { page, title: title(error.status), message: &error.message, form, acknowledgement, links }.render()
}

pub fn syncing(page: &Page) -> askama::Result<String> {
    let (bar, progress) = match &page.status.listing {
        None => (Bar::of(0, 1, "busy"), "Connecting to the API server.".to_owned()),
        Some(listing) => {
            let done = listing.feeds.saturating_sub(listing.waiting_for.len());
            let (objects, left) = (words::count(listing.objects, "object"), words::some(&listing.waiting_for));
            let waiting = if left.is_empty() { left } else { format!(" Waiting for {left}.") };
            let progress = format!("{done} of {} lists read, {objects} so far.{waiting}", listing.feeds);
            (Bar::of(done, listing.feeds, "busy"), progress)
        }
    };
    Syncing { page, bar, progress }.render()
}
