//! The flags that say which cluster and which settings, and loading both once.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, anyhow, ensure};
use jiff::Timestamp;

use super::progress;
use crate::engine::analysis::{self, View};
use crate::engine::model::Cluster;
use crate::engine::settings::Settings;
use crate::source::files;
use crate::source::live::{self, Connection, Connections};
use crate::text;

#[derive(clap::Args, Clone, Debug)]
pub struct Input {
    /// The kubeconfig file; by default as in kubectl, or the service account inside a pod
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context to use; `serve` and `check` take several
    #[arg(long, value_name = "NAME")]
    pub context: Vec<String>,
    /// Read the cluster from a saved file or folder, or `-`, and not from an API server; may be repeated
    #[arg(long, value_name = "PATH")]
    pub from: Vec<PathBuf>,
    /// Take the saved files to hold the whole cluster, so that a kind which they lack has no objects
    #[arg(long, requires = "from")]
    pub assume_complete: bool,
    /// The settings file: pools, policies, ignore rules and adapters
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
}

impl Input {
    pub fn settings(&self) -> Result<Arc<Settings>> {
        Ok(Arc::new(self.config.as_deref().map(read_settings).transpose()?.unwrap_or_default()))
    }

    pub fn context(&self) -> Result<Option<&str>> {
        ensure!(self.context.len() <= 1, "this command reads one cluster, so give --context once");
        Ok(self.context.first().map(String::as_str))
    }

    pub async fn connection(&self) -> Result<Connection> {
        Connection::find(self.kubeconfig.as_deref(), self.context()?).await
    }

    /// Each context by name, if several are asked for.
    pub fn fleet(&self, all_contexts: bool) -> Result<Option<Connections>> {
        if !all_contexts && self.context.len() <= 1 {
            return Ok(None);
        }
        ensure!(self.from.is_empty(), "--from is one cluster, so it cannot go with several contexts");
        Connection::find_each(self.kubeconfig.as_deref(), &self.context).map(Some)
    }

    /// The cluster, and the moment to evaluate it at: now, unless a snapshot says when it was taken.
    pub async fn cluster(&self, settings: &Arc<Settings>) -> Result<(Cluster, Timestamp)> {
        if self.from.is_empty() {
            let mut cluster = live::load(&self.connection().await?, settings.clone(), progress::count_object).await?;
            cluster.set_context(self.context()?);
            return Ok((cluster, Timestamp::now()));
        }
        progress::show("Reading the files");
        let (mut cluster, taken) = files::load(&self.from, settings)?;
        cluster.set_context(self.context()?);
        if self.assume_complete {
            cluster.assume_complete();
        }
        Ok((cluster, taken.unwrap_or_else(Timestamp::now)))
    }

    pub async fn view(&self, settings: &Arc<Settings>) -> Result<View> {
        let (cluster, now) = self.cluster(settings).await?;
        progress::show("Checking every workload");
        let view = analysis::analyze(&cluster, settings, None, now);
        // The process ends with the command, and freeing a large cluster first would only delay that.
        std::mem::forget(cluster);
        Ok(view)
    }
}

pub fn read_settings(path: &Path) -> Result<Settings> {
    Settings::parse(&text::read(path)?)
        .map_err(|cause| anyhow!("the settings in {} are not valid: {cause}", text::name(path)))
}
