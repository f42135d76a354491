//! What a page about the whole fleet starts from. It has no view, and so no past.

use axum::extract::FromRequestParts;
use axum::response::{Html, IntoResponse};
use http::header::{ETAG, IF_NONE_MATCH};
use http::request::Parts;
use http::{HeaderValue, StatusCode};

use super::Switcher;
use super::health::worst_first;
use crate::service::{Fleet, Member};
use crate::web::pages::Answer;
use crate::web::pages::page::url;
use crate::web::pages::parts::{Pager, id};
use crate::web::{Error, Params, Viewer, blocking};

pub struct Shell {
    pub fleet: Viewer,
    /// Worst first.
    pub members: Vec<Member>,
    pub params: Params,
    pub user: Option<String>,
    path: String,
    /// The version of the page that the browser has.
    known: Option<HeaderValue>,
}

impl FromRequestParts<Fleet> for Shell {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, fleet: &Fleet) -> Result<Self, Error> {
        let fleet = Viewer::from_request_parts(parts, fleet).await?;
        Ok(Self {
            members: worst_first(fleet.members()),
            user: fleet.user.clone(),
            fleet,
            params: Params::of(&parts.uri),
            path: parts.uri.path().to_owned(),
            known: parts.headers.get(IF_NONE_MATCH).cloned(),
        })
    }
}

impl Shell {
    pub fn switcher(&self) -> Switcher {
        Switcher::new("All clusters", self.members.clone(), |_| "/".to_owned())
    }

    pub fn paged<T>(&self, parameter: &str, items: Vec<T>, size: usize) -> (Vec<T>, Pager) {
        let to = |number: &str| {
            url(&self.path, self.params.pairs().filter(|(name, _)| *name != parameter).chain([(parameter, number)]))
        };
        Pager::cut(items, size, self.params.get(parameter), to)
    }

    pub async fn render(self, draw: impl FnOnce(&Self) -> askama::Result<String> + Send + 'static) -> Answer {
        blocking(move || {
            let html = draw(&self)?;
            let tag = format!("W/\"{}\"", id(&html));
            Ok(match self.known.is_some_and(|known| known == *tag) {
                true => (StatusCode::NOT_MODIFIED, [(ETAG, tag)]).into_response(),
                false => ([(ETAG, tag)], Html(html)).into_response(),
            })
        })
        .await?
    }
}
