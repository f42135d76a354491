//! Brings audit events to the recorder, from the webhook and from files.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::runtime::Handle;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::spawn_blocking;

use super::publish::Published;
use crate::engine::settings::Settings;
use crate::source::audit::{Batch, Follower, Kinds};
use crate::store::{AuditWrite, Record};

const POLL_INTERVAL: Duration = Duration::from_secs(1);

/// Audit events, and where to say whether they were recorded.
pub type AuditRequest = (AuditWrite, oneshot::Sender<Result<()>>);

#[derive(Clone)]
pub struct AuditIntake {
    pub(super) requests: mpsc::Sender<AuditRequest>,
    pub(super) settings: watch::Receiver<Arc<Settings>>,
    pub(super) published: Arc<Published>,
}

pub enum AuditRefusal {
    Unreadable(&'static str),
    /// It may be sent again.
    NotRecorded(anyhow::Error),
}

impl AuditIntake {
    /// From now on, pages say so if no events come.
    pub fn turn_on(&self) {
        self.published.report(|status| status.audit.is_on = true);
    }

    /// Returns once the events are in the record.
    pub async fn receive(&self, body: impl AsRef<[u8]> + Send + 'static) -> Result<(), AuditRefusal> {
        let settings = self.settings.borrow().clone();
        let read = spawn_blocking(move || {
            let mut batch = Batch::default();
            batch.add(body.as_ref(), &Kinds::new(&settings)).map(|()| batch)
        });
        let batch = read.await.map_err(|panic| AuditRefusal::NotRecorded(panic.into()))?;
        let batch = batch.inspect_err(|_| self.published.count(|status| status.audit.unreadable += 1));
        let write = AuditWrite { batch: batch.map_err(AuditRefusal::Unreadable)?, ..AuditWrite::default() };
        self.deliver(write).await.map_err(AuditRefusal::NotRecorded)
    }

    async fn deliver(&self, write: AuditWrite) -> Result<()> {
        let (read, unreadable, (reply, answer)) = (write.batch.read, write.batch.unreadable, oneshot::channel());
        self.requests.send((write, reply)).await.ok();
        answer.await.ok().context("Bayplan is stopping")??;
        self.published.count(|status| {
            status.audit.events += read;
            status.audit.unreadable += unreadable;
        });
        Ok(())
    }

    /// Runs until it is dropped.
    pub(super) async fn follow(self, path: PathBuf, record: Record) -> Result<()> {
        // Without them, all is read again.
        let mut follower = Follower::new(path, record.audit_positions().await.unwrap_or_default());
        loop {
            let this = self.clone();
            let trouble;
            (follower, trouble) = spawn_blocking(move || {
                let trouble = this.poll(&mut follower).err().map(|error| format!("{error:#}"));
                let trouble = trouble.or_else(|| follower.trouble());
                (follower, trouble)
            })
            .await?;
            self.published.report(|status| {
                if let Some(trouble) = trouble.as_ref().filter(|_| trouble != status.audit.trouble) {
                    tracing::warn!("audit events may be missing: {trouble}");
                }
                status.audit.trouble = trouble;
            });
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }

    fn poll(&self, follower: &mut Follower) -> Result<()> {
        let deliver = |write| Handle::current().block_on(self.deliver(write));
        let kinds = Kinds::new(&self.settings.borrow().clone());
        follower.poll(&kinds, &mut |batch, position| deliver(AuditWrite { batch, position, gone: Vec::new() }))?;
        match follower.forget_missing() {
            gone if gone.is_empty() => Ok(()),
            gone => deliver(AuditWrite { gone, ..AuditWrite::default() }),
        }
    }
}
