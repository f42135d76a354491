//! Finding the cluster and the credentials for it, as kubectl does.

mod client;
mod kubeconfig;
mod plugin;
mod proxy;
pub mod tls;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, ensure};
use kube::{Client, Config};

use self::kubeconfig::Contexts;
pub use self::proxy::is_loopback;
use super::failure::Failure;
use crate::engine::model::words;

/// Each has a socket for every kind, and up to three threads for its record.
const MAX_CONTEXTS: usize = 250;

/// By context.
pub type Connections = Vec<(String, Result<Connection>)>;

/// Where a cluster is and how to sign in to it. Making one sends no request.
#[derive(Clone)]
pub struct Connection {
    /// The kubeconfig files and the context in them; `None` inside a pod.
    origin: Option<(Vec<PathBuf>, String)>,
    config: Config,
}

impl Connection {
    /// Takes `--kubeconfig`, else `KUBECONFIG`, else `~/.kube/config`, else the pod's service account.
    pub async fn find(kubeconfig: Option<&Path>, context: Option<&str>) -> Result<Self> {
        let files = match files(kubeconfig) {
            Err(_) if context.is_none() && std::env::var_os("KUBERNETES_SERVICE_HOST").is_some() => {
                let config = Config::incluster().map_err(|error| {
                    anyhow!(
                        "no kubeconfig, and no service account in this pod ({error}); mount its token or pass --kubeconfig"
                    )
                })?;
                return Ok(Self { origin: None, config });
            }
            files => files?,
        };
        let contexts = Contexts::read(&files)?;
        let context = contexts.pick(context)?;
        Ok(Self { config: contexts.config(context)?, origin: Some((files, context.name.clone())) })
    }

    /// One for each name, or with no names for each context. A context that cannot be used fails by itself.
    pub fn find_each(kubeconfig: Option<&Path>, names: &[String]) -> Result<Connections> {
        let files = files(kubeconfig)?;
        let contexts = Contexts::read(&files)?;
        let (mut names, mut seen) = (if names.is_empty() { contexts.names() } else { names.to_vec() }, BTreeSet::new());
        names.retain(|name| seen.insert(name.clone()));
        if names.is_empty() {
            contexts.pick(None)?;
        }
        ensure!(names.len() <= MAX_CONTEXTS, "there are over {MAX_CONTEXTS} contexts; choose some with --context");
        let connect = |name: String| {
            let config = contexts.config(contexts.pick(Some(&name))?);
            Ok((name.clone(), config.map(|config| Self { origin: Some((files.clone(), name)), config })))
        };
        names.into_iter().map(connect).collect()
    }

    /// `None` inside a pod.
    pub fn context(&self) -> Option<&str> {
        self.origin.as_ref().map(|(_, context)| context.as_str())
    }

    /// The API server's URL, without any password in it.
    pub fn server(&self) -> String {
        let url = &self.config.cluster_url;
        let address = url.authority().and_then(|authority| authority.as_str().rsplit('@').next()).unwrap_or_default();
        format!("{}://{address}{}", url.scheme_str().unwrap_or("https"), url.path().trim_end_matches('/'))
    }

    /// What tells its API server from another, which may have the same address inside its own cluster.
    pub fn fingerprint(&self) -> Vec<u8> {
        let name = format!("{} {:?}", self.server(), self.config.tls_server_name).into_bytes();
        name.into_iter().chain(self.config.root_cert.iter().flatten().flatten().copied()).collect()
    }

    /// Where kubectl would put an object that names no namespace.
    pub fn namespace(&self) -> &str {
        &self.config.default_namespace
    }

    /// A client with no open connections and with the credentials as they are now, so that signing in again or
    /// rotating a token needs no restart. It retries nothing and has no deadlines.
    pub async fn client(&self) -> Result<Client, Failure> {
        let mut config = self.reread().unwrap_or_else(|| self.config.clone());
        // Compressing a list costs the API server more time than a fast network saves.
        config.disable_compression |= self.origin.is_none() || proxy::is_loopback(&config.cluster_url);
        client::build(config).await
    }

    fn reread(&self) -> Option<Config> {
        let Some((files, context)) = &self.origin else { return Config::incluster().ok() };
        // A pipe can be read only once.
        files.iter().all(|file| file.is_file()).then_some(())?;
        let contexts = Contexts::read(files).ok()?;
        contexts.config(contexts.pick(Some(context)).ok()?).ok()
    }
}

fn files(kubeconfig: Option<&Path>) -> Result<Vec<PathBuf>> {
    let candidates = kubeconfig.map_or_else(kubeconfig::default_files, |file| vec![file.to_owned()]);
    let files: Vec<_> = candidates.iter().filter(|file| kubeconfig.is_some() || file.exists()).cloned().collect();
    ensure!(
        !files.is_empty(),
        "no kubeconfig at {}; pass --kubeconfig FILE, read a saved cluster with --from, or try `bayplan demo`",
        words::all(candidates.iter().map(|file| file.display()))
    );
    Ok(files)
}
