//! The session's cookie. A browser keeps only 4 KB under one name, so a longer value comes in parts.

use std::time::Duration;

use axum::http::{HeaderMap, HeaderName, header};
use axum::response::AppendHeaders;

const NAMES: [&str; 4] = ["bayplan_session", "bayplan_session_2", "bayplan_session_3", "bayplan_session_4"];
const PART: usize = 3800;
pub const MAX_BYTES: usize = PART * NAMES.len();

fn values<'a>(headers: &'a HeaderMap, name: &'a str) -> impl Iterator<Item = &'a str> {
    // Split as bytes, since another program's cookie on the same host need not be text.
    let cookies = headers.get_all(header::COOKIE).iter().flat_map(|line| line.as_bytes().split(|byte| *byte == b';'));
    cookies.filter_map(move |cookie| str::from_utf8(cookie).ok()?.trim().strip_prefix(name)?.strip_prefix('='))
}

pub fn read(headers: &HeaderMap) -> impl Iterator<Item = String> {
    let rest: String = NAMES[1..].iter().filter_map(|name| values(headers, name).next()).collect();
    values(headers, NAMES[0]).map(move |first| format!("{first}{rest}"))
}

/// An empty `value` removes it. `Lax`, so that a link in an alert or a chat opens signed in.
pub fn write(value: &str, lifetime: Duration, request: &HeaderMap) -> AppendHeaders<Vec<(HeaderName, String)>> {
    let says_https = |name| request.get(name).is_some_and(|value| value.as_bytes().starts_with(b"https"));
    let secure = if says_https("origin") || says_https("x-forwarded-proto") { "; Secure" } else { "" };
    let set = |(place, name): (usize, &str)| {
        let part = value.get(place * PART..value.len().min((place + 1) * PART)).unwrap_or_default();
        let seconds = if part.is_empty() { 0 } else { lifetime.as_secs() };
        let cookie = format!("{name}={part}; Path=/; Max-Age={seconds}; HttpOnly; SameSite=Lax{secure}");
        (!part.is_empty() || values(request, name).next().is_some()).then_some((header::SET_COOKIE, cookie))
    };
    AppendHeaders(NAMES.into_iter().enumerate().filter_map(set).collect())
}
