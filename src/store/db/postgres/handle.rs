//! One process's connections to a database, whatever the number of its clusters.

use std::fmt;
use std::sync::Arc;

use anyhow::{Result, bail};
use sha2::{Digest, Sha256};
use tokio::sync::OnceCell;

use super::heartbeat::Heartbeat;
use crate::engine::model::Text;
use crate::store::db::{Address, Pool, Purpose, Refused, Server, Source};
use crate::store::seal::{self, Altered, Trust, Whole};

const MAX_NAME_BYTES: usize = 512;

/// Displays as its URL, without the password. Clones share their connections.
#[derive(Clone)]
pub struct Postgres {
    server: Arc<Server>,
    readers: Arc<Pool>,
    writers: Arc<Pool>,
    pub(super) control: Source,
    pub(super) heartbeat: Arc<Heartbeat>,
    refusal: Arc<OnceCell<Option<String>>>,
}

/// Where each statement is a transaction of its own, and so a process that is paused holds no lock.
fn without_transaction(pool: Arc<Pool>) -> Source {
    Source::Postgres(pool, "SELECT".into())
}

/// Known without asking the database, which may be down.
pub fn record_id(name: &str) -> i64 {
    i64::from_be_bytes(*Sha256::digest(name).first_chunk().unwrap_or(&[0; 8])) & i64::MAX
}

pub fn check_name(name: &str) -> Result<()> {
    if name.is_empty() || name.len() > MAX_NAME_BYTES || name.contains(char::is_control) {
        bail!("a cluster's name must have 1 to {MAX_NAME_BYTES} bytes, and no control character; pass --cluster-name");
    }
    Ok(())
}

impl Postgres {
    pub(in crate::store) fn new(url: &str) -> Result<Self> {
        let server = Server::new(Address::parse(url)?);
        let [readers, writers, control] =
            [Purpose::Reading, Purpose::Writing, Purpose::Control].map(|purpose| Pool::new(&server, purpose));
        let control = without_transaction(control);
        let heartbeat = Heartbeat::new(control.clone());
        Ok(Self { server, readers, writers, control, heartbeat, refusal: Arc::default() })
    }

    /// Fails if the database answers with a refusal, and not if it is down. The database is asked once for all clusters.
    pub(in crate::store) async fn check_writable(&self) -> Result<()> {
        let ask = async || self.statements().begin().await.err()?.downcast().ok().map(|Refused(cause)| cause);
        self.refusal.get_or_init(ask).await.as_ref().map_or(Ok(()), |cause| bail!("{cause}"))
    }

    pub(super) fn statements(&self) -> Source {
        without_transaction(self.writers.clone())
    }

    /// Snapshots of one cluster's record.
    pub(in crate::store) fn reader(&self, name: &str) -> Source {
        Self::on_record(&self.readers, "ISOLATION LEVEL REPEATABLE READ, READ ONLY", name, "")
    }

    /// For what needs no lease.
    pub(in crate::store) fn unfenced(&self, name: &str) -> Source {
        Self::on_record(&self.writers, "", name, "")
    }

    /// Transactions that begin only while the lease has this token.
    pub(super) fn fenced(&self, name: &str, token: i64, writes: bool) -> Source {
        let pool = if writes { &self.writers } else { &self.readers };
        Self::on_record(pool, "", name, &format!("CALL fence({token}, {writes})"))
    }

    fn on_record(pool: &Arc<Pool>, mode: &str, name: &str, then: &str) -> Source {
        let opening = format!("BEGIN {mode}; SET LOCAL bayplan.record = '{}'; {then}", record_id(name));
        Source::Postgres(pool.clone(), opening.into())
    }

    /// Reads one snapshot, so the writer may carry on.
    pub async fn verify(&self, name: &Text, trust: &Trust) -> Result<Result<Whole, Altered>> {
        seal::check(&mut self.reader(name).begin().await?, trust).await
    }
}

impl fmt::Display for Postgres {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.server.address.fmt(f)
    }
}
