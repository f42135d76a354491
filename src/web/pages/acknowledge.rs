//! Where the "Acknowledge" and "Take back" buttons post.

use axum::body::Bytes;
use axum::extract::Path;
use axum::response::Redirect;

use super::page::url;
use crate::web::params::destination;
use crate::web::{App, Error, Params};

pub async fn submit(app: App, Path(cause): Path<String>, body: Bytes) -> Result<Redirect, Error> {
    let form = Params::read(&body);
    match form.get("withdraw") {
        Some(_) => app.service.withdraw(&cause).await?,
        None => drop(app.service.acknowledge(&cause, form.get("note").unwrap_or_default(), false).await?),
    }
    Ok(Redirect::to(destination(form.get("next"))))
}

/// Someone whose session had ended when they pressed the button comes here from signing in.
pub async fn show(app: App, Path(cause): Path<String>) -> Redirect {
    Redirect::to(&url(&(app.base + "/findings"), [("cause", &*cause)]))
}
