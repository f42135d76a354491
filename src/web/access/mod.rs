//! Who may read: the `Host` check, and sign-in with a Kubernetes token. No token is ever logged or put in a URL.

mod cipher;
mod cookies;
mod hosts;
mod memory;
mod namespaces;
mod review;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Router;
use axum::body::Bytes;
use axum::extract::{OriginalUri, Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use futures::future::join_all;
use jiff::Timestamp;

use self::cipher::CookieCipher;
pub use self::hosts::{Hosts, is_loopback};
use self::memory::{Answers, SESSION_LENGTH, Sessions, Users, hex_hash};
pub use self::namespaces::Needed;
use self::review::{Access, Reviewer, User};
use super::error::is_for_programs;
use super::params::destination;
use super::{Error, Params, pages};
use crate::engine::model::Text;
use crate::query::Grants;
use crate::service::Fleet;
use crate::source::live::Connection;

const CHALLENGE: [(header::HeaderName, &str); 1] = [(header::WWW_AUTHENTICATE, "Bearer realm=\"bayplan\"")];

pub struct SignIn {
    /// To the home cluster, which reviews tokens.
    pub connection: Connection,
    /// While the API server cannot be reached, its last yes holds for this long.
    pub grace: Duration,
    /// With PostgreSQL: what replicas encrypt session cookies with.
    pub session_secret: Option<Vec<u8>>,
}

/// Lets in those to whom the home cluster grants some cluster.
pub struct Gate {
    reviewer: Reviewer,
    answers: Answers,
    sessions: Sessions,
    users: Users,
    fleet: Fleet,
    /// `None` where there can be no other replica.
    cipher: Option<CookieCipher>,
}

impl Gate {
    pub fn new(SignIn { connection, grace, session_secret }: SignIn, fleet: Fleet) -> Self {
        let cipher = session_secret.and_then(|secret| CookieCipher::new(&secret, &connection.fingerprint()));
        let reviewer = Reviewer::new(connection, fleet.clone());
        Self {
            reviewer,
            answers: Answers::new(grace),
            sessions: Sessions::default(),
            users: Users::new(grace),
            fleet,
            cipher,
        }
    }

    async fn identify(&self, token: &str) -> Result<(User, Arc<Grants>), Error> {
        match self.answers.access(token, Instant::now(), self.reviewer.review(token)).await {
            Some(Access::Allowed(user, grants)) => Ok((user, grants)),
            Some(Access::Forbidden(user)) => Err(Error::forbidden(format!(
                "{} may not list nodes and the pods of all namespaces. To let a team see its own namespaces, an admin \
                 adds its group to the chart's auth.ownNamespaces.groups.",
                user.name()
            ))),
            Some(Access::Invalid) => Err(Error::new(
                StatusCode::UNAUTHORIZED,
                "The cluster does not accept this token. It may have expired.",
            )),
            Some(Access::CannotReview(cause)) => Err(Error::unavailable(format!("No token can be checked: {cause}."))),
            None => {
                Err(Error::unavailable("The API server cannot be asked about this token, so nobody new can sign in."))
            }
        }
    }

    fn token(&self, headers: &HeaderMap) -> Option<String> {
        let authorization = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok());
        let decrypt = |cookie: &str| {
            let token = self.cipher.as_ref()?.decrypt(cookie, Timestamp::now())?;
            (!self.fleet.hub()?.is_signed_out(&hex_hash(cookie))).then_some(token)
        };
        let open = |cookie: String| self.sessions.token(&cookie, Instant::now()).or_else(|| decrypt(&cookie));
        authorization.and_then(bearer).map(str::to_owned).or_else(|| cookies::read(headers).find_map(open))
    }

    /// Returns whether the session has ended on every replica.
    async fn close_session(&self, cookie: &str) -> bool {
        self.sessions.close(cookie);
        // Anyone may post a sign-out, so only real sessions reach the database.
        let is_shared = self.cipher.as_ref().is_some_and(|cipher| cipher.decrypt(cookie, Timestamp::now()).is_some());
        match self.fleet.hub().filter(|_| is_shared) {
            Some(hub) => hub.sign_out(hex_hash(cookie)).await,
            None => true,
        }
    }

    /// The cookie's value.
    fn open_session(&self, token: &str) -> String {
        let cipher = self.cipher.as_ref().filter(|_| self.fleet.hub().is_some_and(|hub| hub.shares_sessions()));
        let encrypted = cipher.and_then(|cipher| cipher.encrypt(token, Timestamp::now() + SESSION_LENGTH));
        encrypted
            .filter(|cookie| cookie.len() <= cookies::MAX_BYTES)
            .unwrap_or_else(|| self.sessions.open(token, Instant::now()))
    }
}

/// Whoever is signed in. It is in the extensions of their requests.
#[derive(Clone)]
pub struct SignedIn {
    user: User,
    pub grants: Arc<Grants>,
    gate: Arc<Gate>,
}

impl SignedIn {
    pub fn name(&self) -> &str {
        self.user.name()
    }

    /// The namespaces in which they are known to be allowed to list pods, once `needed` has been asked about.
    pub async fn namespaces(&self, needed: &Needed) -> Result<Arc<BTreeSet<Text>>, Error> {
        let rights = self.gate.users.rights(&self.user.identity(), Instant::now());
        let review = |namespace| self.gate.reviewer.may_list_pods(&self.user, namespace);
        let allowed = rights.allowed(needed, Instant::now(), review).await;
        allowed.ok_or_else(|| Error::unavailable("The API server cannot be asked which namespaces you may see."))
    }
}

/// Puts `private` behind the gate, if there is one, and adds the ways in and out.
pub fn guard(private: Router<Fleet>, gate: Option<Gate>) -> Router<Fleet> {
    let Some(gate) = gate.map(Arc::new) else { return private };
    let form = async |params: Params| pages::sign_in(destination(params.get("next")), None);
    let doors = Router::new().route("/sign-in", get(form).post(sign_in)).route("/sign-out", post(sign_out));
    private.layer(from_fn_with_state(gate.clone(), require_user)).merge(doors.with_state(gate))
}

async fn require_user(State(gate): State<Arc<Gate>>, mut request: Request, next: Next) -> Response {
    let refusal = match gate.token(request.headers()) {
        None => None,
        Some(token) => match gate.identify(&token).await {
            Ok((user, grants)) => {
                request.extensions_mut().insert(SignedIn { user, grants, gate });
                return next.run(request).await;
            }
            Err(refusal) => Some(refusal),
        },
    };
    // A link to an export is an API route that a person opens in a browser.
    let wants_page =
        request.headers().get(header::ACCEPT).is_some_and(|kinds| kinds.as_bytes().starts_with(b"text/html"));
    if is_for_programs(request.uri().path()) && !wants_page {
        let missing =
            || Error::new(StatusCode::UNAUTHORIZED, "Send a Kubernetes token as Authorization: Bearer TOKEN.");
        return (CHALLENGE, refusal.unwrap_or_else(missing)).into_response();
    }
    let whole = request.extensions().get::<OriginalUri>().map_or(request.uri(), |original| &original.0);
    sign_in_page(whole.path_and_query().map(|url| url.as_str()), refusal)
}

fn sign_in_page(next: Option<&str>, refusal: Option<Error>) -> Response {
    let status = refusal.as_ref().map_or(StatusCode::UNAUTHORIZED, |refusal| refusal.status);
    let page = pages::sign_in(destination(next), refusal.as_ref().map(|refusal| &*refusal.message));
    (status, CHALLENGE, page).into_response()
}

async fn sign_in(State(gate): State<Arc<Gate>>, headers: HeaderMap, body: Bytes) -> Response {
    let form = Params::read(&body);
    let Some(pasted) = form.get("token") else { return sign_in_page(form.get("next"), None) };
    let token = bearer(pasted).unwrap_or(pasted);
    match gate.identify(token).await {
        Ok((user, _)) => {
            tracing::info!(user = user.name(), "signed in");
            let cookie = cookies::write(&gate.open_session(token), SESSION_LENGTH, &headers);
            (cookie, Redirect::to(destination(form.get("next")))).into_response()
        }
        Err(refusal) => sign_in_page(form.get("next"), Some(refusal)),
    }
}

async fn sign_out(State(gate): State<Arc<Gate>>, headers: HeaderMap) -> Response {
    let (sessions, removal) = (Vec::from_iter(cookies::read(&headers)), cookies::write("", Duration::ZERO, &headers));
    if join_all(sessions.iter().map(|cookie| gate.close_session(cookie))).await.contains(&false) {
        let problem = "You are signed out here, but the database cannot be written, so other replicas do not know yet.";
        return (removal, sign_in_page(None, Some(Error::unavailable(problem)))).into_response();
    }
    (removal, Redirect::to("/sign-in")).into_response()
}

fn bearer(authorization: &str) -> Option<&str> {
    let (scheme, token) = authorization.trim().split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some(token.trim())
}
