//! The task that joins source, analysis and store, and the handle through which the rest reads its results.

mod status;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use jiff::Timestamp;
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

pub use self::status::Status;
use crate::analysis::View;
use crate::model::Change;
use crate::settings::Settings;
use crate::store::Record;

/// A step of a script: a batch of changes, or `None` for a loss of contact that lasts until the next step.
pub type Step = (Timestamp, Option<Vec<Change>>);

pub enum Source {
    Live {
        kubeconfig: Option<PathBuf>,
        context: Option<String>,
    },
    Files(Vec<PathBuf>),
    /// In order of time, and possibly endless. Steps in the past are played at once, and the others when due.
    Sample(Box<dyn Iterator<Item = Step> + Send>),
}

pub struct Options {
    pub source: Source,
    pub settings: Arc<Settings>,
    /// The file that `settings` came from, to reload when it changes.
    pub settings_file: Option<PathBuf>,
    /// By default a live cluster has a file in the user's data folder, and the other sources keep nothing.
    pub database: Option<PathBuf>,
}

#[derive(Clone, Default)]
pub struct Service {
    record: Record,
}

impl Service {
    /// The task ends with `Ok` once `shutdown` is cancelled and the database closed, or early with why it cannot go on.
    pub async fn start(_options: Options, shutdown: CancellationToken) -> Result<(Self, JoinHandle<Result<()>>)> {
        let task = async move {
            shutdown.cancelled().await;
            Ok(())
        };
        Ok((Self::default(), tokio::spawn(task)))
    }

    pub fn view(&self) -> Arc<View> {
        Arc::default()
    }

    pub fn status(&self) -> Status {
        Status::default()
    }

    pub fn changes(&self) -> watch::Receiver<u64> {
        watch::channel(0).1
    }

    pub fn record(&self) -> &Record {
        &self.record
    }
}
