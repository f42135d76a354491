//! Asking the API server whose a token is, and whether they may see what Bayplan shows.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::authentication::v1::{TokenReview, UserInfo};
use k8s_openapi::api::authorization::v1::SubjectAccessReview;
use k8s_openapi::api::core::v1::Namespace;
use kube::api::PostParams;
use kube::{Api, Client};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::Mutex;

use crate::engine::model::Text;
use crate::query::Grants;
use crate::service::Fleet;
use crate::source::live::{Connection, Failure};

const REVIEW_TIMEOUT: Duration = Duration::from_secs(4);
const REVIEWS_AT_ONCE: usize = 16;

const OWN_NAMESPACES: &str = "/bayplan/own-namespaces";

/// Whoever is signed in, as the API server knows them.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct User(Arc<UserInfo>);

impl User {
    pub fn name(&self) -> &str {
        self.0.username.as_deref().unwrap_or_default()
    }

    /// The same for all of a user's tokens that have the same rights.
    pub fn identity(&self) -> String {
        let UserInfo { username, uid, groups, extra } = &*self.0;
        // These say which token it is, and which pod it was made for.
        let extra = extra.iter().flatten().filter(|(key, _)| !key.starts_with("authentication.kubernetes.io/"));
        json!([username, uid, groups, Vec::from_iter(extra)]).to_string()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Access {
    Allowed(User, Arc<Grants>),
    Forbidden(User),
    Invalid,
    /// The API server is up, and Bayplan's own account cannot ask it. No grace applies.
    CannotReview(String),
}

enum ReviewError {
    Unreachable(String),
    OwnAccount(String),
}

pub struct Reviewer {
    connection: Connection,
    fleet: Fleet,
    client: Mutex<Option<Client>>,
}

impl Reviewer {
    pub fn new(connection: Connection, fleet: Fleet) -> Self {
        Self { connection, fleet, client: Mutex::default() }
    }

    /// `None` when the API server cannot be reached, or fails.
    pub async fn review(&self, token: &str) -> Option<Access> {
        let (cause, access) = match tokio::time::timeout(REVIEW_TIMEOUT, self.ask(token)).await {
            Ok(Ok(access)) => return Some(access),
            Ok(Err(ReviewError::OwnAccount(cause))) => (cause.clone(), Some(Access::CannotReview(cause))),
            Ok(Err(ReviewError::Unreachable(cause))) => (cause, None),
            Err(_) => ("the API server does not answer".to_owned(), None),
        };
        tracing::warn!("cannot check a sign-in: {cause}");
        // The next try gets new connections, and credentials as they are then.
        if let Ok(mut client) = self.client.try_lock() {
            *client = None;
        }
        access
    }

    /// `None` when the API server cannot be asked.
    pub async fn may_list_pods(&self, user: &User, namespace: Text) -> Option<bool> {
        let attributes = json!({"verb": "list", "group": "", "resource": "pods", "namespace": namespace});
        let review = async { may(&self.client().await?, &user.0, json!({"resourceAttributes": attributes})).await };
        tokio::time::timeout(REVIEW_TIMEOUT, review).await.ok()?.ok()
    }

    async fn client(&self) -> Result<Client, ReviewError> {
        let mut kept = self.client.lock().await;
        let client = match kept.take() {
            Some(client) => client,
            None => self.connection.client().await.map_err(|_| no_credentials())?,
        };
        Ok(kept.insert(client).clone())
    }

    /// The names that the home cluster has here. A hub watches none, and knows its own by the uid, if it may read that.
    async fn homes(&self, client: &Client) -> Vec<Text> {
        if let Some(watched) = self.fleet.home() {
            return vec![watched.clone()];
        }
        let system = Api::<Namespace>::all(client.clone()).get("kube-system").await.ok();
        let uid = system.and_then(|system| system.metadata.uid).map(Text::from);
        self.fleet.recorded().into_iter().filter(|it| uid.is_some() && it.uid == uid).map(|it| it.name).collect()
    }

    async fn ask(&self, token: &str) -> Result<Access, ReviewError> {
        let client = self.client().await?;
        let review: TokenReview = create(&client, json!({"token": token})).await?;
        let status = review.status.unwrap_or_default();
        let Some(info) = status.user.filter(|_| status.authenticated == Some(true)) else {
            return Ok(Access::Invalid);
        };
        let list = |resource| json!({"resourceAttributes": {"verb": "list", "group": "", "resource": resource}});
        let (nodes, pods) = tokio::try_join!(may(&client, &info, list("nodes")), may(&client, &info, list("pods")))?;
        let homes = self.homes(&client).await;
        let (home, others): (Vec<_>, _) = self.fleet.names().into_iter().partition(|name| homes.contains(name));
        let mut grants =
            Grants { whole: granted(&client, &info, "/bayplan", others.clone()).await?, ..Grants::default() };
        let is_whole_at_home = nodes && pods;
        let closed: Vec<Text> = others.into_iter().filter(|name| !grants.whole.contains(name)).collect();
        let is_limited = !is_whole_at_home && may(&client, &info, get(OWN_NAMESPACES)).await?;
        if is_limited {
            grants.limited = granted(&client, &info, OWN_NAMESPACES, closed).await?;
            grants.limited.extend(home);
        } else if is_whole_at_home {
            grants.whole.extend(home);
        }
        let user = User(info.into());
        Ok(if is_whole_at_home || is_limited || !grants.whole.is_empty() {
            Access::Allowed(user, grants.into())
        } else {
            Access::Forbidden(user)
        })
    }
}

fn get(path: &str) -> Value {
    json!({"nonResourceAttributes": {"verb": "get", "path": path}})
}

/// Those of `clusters` for which the user may get `ROOT/clusters/NAME`. A rule for all of them saves asking about each.
async fn granted(
    client: &Client,
    user: &UserInfo,
    root: &str,
    clusters: Vec<Text>,
) -> Result<BTreeSet<Text>, ReviewError> {
    let get = |name: &str| get(&format!("{root}/clusters/{name}"));
    if clusters.is_empty() || clusters.len() > REVIEWS_AT_ONCE && may(client, user, get("*")).await? {
        return Ok(clusters.into_iter().collect());
    }
    let ask = |name: Text| async move { Ok(may(client, user, get(&name)).await?.then_some(name)) };
    let answers = stream::iter(clusters).map(ask).buffer_unordered(REVIEWS_AT_ONCE);
    answers.try_filter_map(|name| async { Ok(name) }).try_collect().await
}

async fn may(client: &Client, user: &UserInfo, mut spec: Value) -> Result<bool, ReviewError> {
    for (field, value) in [("user", json!(user.username)), ("uid", json!(user.uid)), ("groups", json!(user.groups))] {
        spec[field] = value;
    }
    spec["extra"] = json!(user.extra);
    let review: SubjectAccessReview = create(client, spec).await?;
    Ok(review.status.is_some_and(|status| status.allowed))
}

/// The error holds nothing that the server said, as that could quote the token.
async fn create<R>(client: &Client, spec: Value) -> Result<R, ReviewError>
where
    R: kube::Resource<DynamicType = ()> + Clone + std::fmt::Debug + serde::Serialize + DeserializeOwned,
{
    let kind = R::kind(&());
    let review = serde_json::from_value(json!({"metadata": {}, "spec": spec}));
    let review: R = review.map_err(|_| ReviewError::OwnAccount(format!("cannot write a {kind}")))?;
    Api::all(client.clone()).create(&PostParams::default(), &review).await.map_err(|error| match error {
        kube::Error::Api(status) if status.code == 403 => ReviewError::OwnAccount(format!(
            "Bayplan's own account may not create a {kind}; bind it to the ClusterRole system:auth-delegator"
        )),
        kube::Error::Api(status) => {
            let cause = format!("the API server answers Bayplan's {kind} with status {}", status.code);
            let is_outage = matches!(status.code, 408 | 429 | 500..);
            if is_outage { ReviewError::Unreachable(cause) } else { ReviewError::OwnAccount(cause) }
        }
        kube::Error::Auth(_) => no_credentials(),
        error if Failure::of_transport(&error).is_about_credentials() => no_credentials(),
        _ => ReviewError::Unreachable("the API server cannot be reached".to_owned()),
    })
}

fn no_credentials() -> ReviewError {
    ReviewError::OwnAccount("Bayplan's own credentials cannot be loaded".to_owned())
}
