//! Reads a request's parameters, and checks where a form asks to be sent next.

use std::convert::Infallible;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;

use crate::query::Params;

impl<S: Sync> FromRequestParts<S> for Params {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Infallible> {
        Ok(Self::of(&parts.uri))
    }
}

/// `next` if it is a path on this site. Browsers read a backslash as a slash, and drop tabs and line breaks.
pub fn destination(next: Option<&str>) -> &str {
    let is_plain = |next: &str| next.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\');
    let has_token = |next: &str| next.contains("token=");
    next.filter(|next| next.starts_with('/') && !next.starts_with("//") && is_plain(next) && !has_token(next))
        .unwrap_or("/")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_form_never_leads_off_the_site() {
        assert_eq!(destination(Some("/findings?code=a&b=%2F")), "/findings?code=a&b=%2F");
        for next in ["//a.example", "/\\a.example", "/\t/a.example", "https://a.example", "a.example", "/?token=t"] {
            assert_eq!(destination(Some(next)), "/", "{next}");
        }
    }
}
