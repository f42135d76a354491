//! `bayplan serve`.

mod clusters;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use jiff::SignedDuration;

use super::server::{self, Clusters, Dashboard, address};
use crate::notify::Links;
use crate::store::{Location, Postgres};
use crate::web::access::{SignIn, is_loopback};
use crate::web::{Listener, audit, webhook};

const EXAMPLES: &str = "\
Examples:
  bayplan serve                                     Your kubeconfig's cluster, at http://127.0.0.1:8080
  bayplan serve --config settings.yaml              With policies and notifications
  bayplan serve --listen :8080 --auth kubernetes    For other people, who sign in with a token
  bayplan serve --all-contexts                      Every cluster of the kubeconfig";

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("tls").args(["webhook_listen", "audit_listen"]).multiple(true)))]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    clusters: clusters::Args,
    /// The address that takes the API server's audit webhook, at /audit
    #[arg(long, value_name = "ADDR", value_parser = address, requires_all = ["audit_token_file", "tls_cert", "tls_key"])]
    audit_listen: Option<SocketAddr>,
    /// The bearer token that the audit webhook must send; read again when it changes
    #[arg(long, value_name = "FILE", requires = "audit_listen")]
    audit_token_file: Option<PathBuf>,
    #[command(flatten)]
    dashboard: Dashboard,
    /// The dashboard's address as people reach it, for links in notifications [default: that of --listen]
    #[arg(long, value_name = "URL")]
    external_url: Option<Links>,
    /// Who may read; required unless --listen is on loopback, where the default is none
    #[arg(long, value_enum, value_name = "MODE")]
    auth: Option<Auth>,
    /// How long those who are signed in stay in while the API server cannot be asked
    #[arg(long, value_name = "DURATION", default_value = "1h", value_parser = duration)]
    auth_grace: Duration,
    /// Another address, with only /metrics and the probes, and no sign-in
    #[arg(long, value_name = "ADDR", value_parser = address)]
    metrics_listen: Option<SocketAddr>,
    /// The address of the admission webhook, at /admit
    #[arg(long, value_name = "ADDR", value_parser = address, requires_all = ["tls_cert", "tls_key"])]
    webhook_listen: Option<SocketAddr>,
    /// The webhooks' certificate chain, in PEM; reloaded when it changes
    #[arg(long, value_name = "FILE", requires = "tls")]
    tls_cert: Option<PathBuf>,
    /// The webhooks' private key, in PEM
    #[arg(long, value_name = "FILE", requires = "tls")]
    tls_key: Option<PathBuf>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Auth {
    /// Whoever can connect
    None,
    /// Those with a Kubernetes token that may list nodes and all pods
    Kubernetes,
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    let length = text.parse::<SignedDuration>().ok().and_then(|length| length.try_into().ok());
    length.ok_or("write it like 90s, 15m or 1h")
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let Args { clusters, dashboard, .. } = args;
    if args.auth.is_none() && !is_loopback(dashboard.listen.ip()) {
        bail!(
            "{} is open to other machines, so choose who may read: --auth kubernetes, or --auth none behind a proxy \
             that signs people in",
            dashboard.listen
        );
    }
    let settings = clusters.input.settings()?;

    let mut ports = dashboard.bind()?;
    ports.metrics = args.metrics_listen.map(|address| Listener::bind(address, "--metrics-listen")).transpose()?;
    let secure = async |address, flag| {
        let (certificate, key) = (args.tls_cert.clone().unwrap_or_default(), args.tls_key.clone().unwrap_or_default());
        webhook::Listener::bind(address, flag, certificate, key).await
    };
    if let Some(address) = args.webhook_listen {
        ports.webhook = Some(secure(address, "--webhook-listen").await?);
    }
    if let Some((address, token)) = args.audit_listen.zip(args.audit_token_file) {
        let token = audit::Token::open(token)?;
        ports.audit = Some((secure(address, "--audit-listen").await?, token));
    }

    let links = args.external_url.unwrap_or_else(|| ports.links());
    let database = clusters.database()?;
    let chosen = clusters.choose(database.clone(), &settings, &links).await?;
    ensure!(
        matches!(chosen, Clusters::One(..)) || ports.webhook.is_none() && ports.audit.is_none(),
        "a webhook answers one cluster, so --webhook-listen and --audit-listen cannot go with several contexts"
    );
    let shared = if let Some(Location::Postgres(postgres)) = database { Some(postgres) } else { None };
    if let Some(Auth::Kubernetes) = args.auth {
        let connection = clusters.home(&chosen).await.context("--auth kubernetes needs an API server to ask")?;
        let session_secret =
            shared.as_ref().map(|_| Postgres::session_secret(clusters.signing_key.as_deref())).transpose()?;
        ports.sign_in = Some(SignIn { connection, grace: args.auth_grace, session_secret });
    }
    server::run(chosen, shared, ports).await
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use k8s_openapi::api::rbac::v1::ClusterRole;
    use serde_json::Value;

    use crate::engine::decode::feeds;
    use crate::engine::settings::Settings;

    #[test]
    fn the_cluster_role_grants_exactly_what_is_asked_for() {
        let manifest = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/deploy/bayplan.yaml")).unwrap();
        let objects: Vec<Value> = serde_saphyr::from_multiple(&manifest).unwrap();
        let role = objects.into_iter().find(|object| object["kind"] == "ClusterRole").unwrap();
        let mut granted = BTreeSet::new();
        for rule in serde_json::from_value::<ClusterRole>(role).unwrap().rules.unwrap() {
            let group = rule.api_groups.unwrap().join(",");
            for resource in rule.resources.unwrap() {
                for name in rule.resource_names.clone().unwrap_or(vec![String::new()]) {
                    granted.extend(rule.verbs.iter().map(|verb| format!("{verb} {group}/{resource}/{name}")));
                }
            }
        }

        let mut asked = BTreeSet::from([
            "get /namespaces/kube-system".to_owned(),
            "create authentication.k8s.io/tokenreviews/".to_owned(),
            "create authorization.k8s.io/subjectaccessreviews/".to_owned(),
        ]);
        for feed in feeds(&Settings::default()) {
            let (plural, name) = (feed.plural.unwrap(), feed.scope.name.unwrap_or_default());
            asked.extend(["list", "watch"].map(|verb| format!("{verb} {}/{plural}/{name}", feed.group)));
        }
        assert_eq!(granted, asked);
    }
}
