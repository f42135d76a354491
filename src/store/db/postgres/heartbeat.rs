//! Renews all of a process's leases in one statement, apart from the writes, which may take longer than a lease lasts.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, Once, PoisonError, Weak};
use std::time::Duration;

use anyhow::Result;

use crate::store::db::{Source, query};

const RENEW_INTERVAL: Duration = Duration::from_secs(1);
/// A lease that was last renewed before this has run out. Only the database's clock counts.
pub const EXPIRY: &str = "now() - INTERVAL '8 seconds'";

pub struct Heartbeat {
    control: Source,
    /// The id of each lease's cluster, by the lease's token.
    leases: Mutex<BTreeMap<i64, i64>>,
    started: Once,
}

/// The lease is renewed until this is dropped.
pub struct Renewal(Arc<Heartbeat>, i64);

impl Heartbeat {
    pub fn new(control: Source) -> Arc<Self> {
        Arc::new(Self { control, leases: Mutex::default(), started: Once::new() })
    }

    pub fn renew(self: &Arc<Self>, id: i64, token: i64) -> Renewal {
        self.started.call_once(|| _ = tokio::spawn(run(Arc::downgrade(self))));
        self.leases().insert(token, id);
        Renewal(self.clone(), token)
    }

    fn leases(&self) -> MutexGuard<'_, BTreeMap<i64, i64>> {
        self.leases.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn beat(&self) -> Result<()> {
        let leases: Vec<_> = self.leases().iter().map(|(token, id)| [*id, *token]).collect();
        if !leases.is_empty() {
            let mut update = query("UPDATE clusters SET renewed = now() WHERE (id, holder) IN (");
            update.push_rows(leases).push(")");
            update.execute(&mut self.control.begin().await?).await?;
        }
        Ok(())
    }
}

async fn run(heartbeat: Weak<Heartbeat>) {
    loop {
        tokio::time::sleep(RENEW_INTERVAL).await;
        let Some(heartbeat) = heartbeat.upgrade() else { return };
        heartbeat.beat().await.inspect_err(|error| tracing::debug!(%error, "cannot renew the leases")).ok();
    }
}

impl Drop for Renewal {
    fn drop(&mut self) {
        self.0.leases().remove(&self.1);
    }
}
