//! Where the "Acknowledge" and "Take back" buttons post.

use axum::Extension;
use axum::body::Bytes;
use axum::extract::Path;
use axum::response::Redirect;

use super::page::url;
use crate::web::params::destination;
use crate::web::{App, Error, Params};

/// A refusal carries the form, for the error page to show again.
pub async fn submit(app: App, Path(cause): Path<String>, body: Bytes) -> Result<Redirect, (Extension<Params>, Error)> {
    let form = Params::read(&body);
    let done = match form.get("withdraw") {
        Some(_) => app.service.withdraw(&cause).await,
        None => app.service.acknowledge(&cause, form.get("note").unwrap_or_default(), false).await.map(drop),
    };
    match done {
        Ok(()) => Ok(Redirect::to(destination(form.get("next")))),
        Err(refusal) => Err((Extension(form), refusal)),
    }
}

/// Someone whose session had ended when they pressed the button comes here from signing in.
pub async fn show(app: App, Path(cause): Path<String>) -> Redirect {
    Redirect::to(&url(&(app.base + "/findings"), [("cause", &*cause)]))
}
