//! One process's place among those that watch a cluster, and its lease on the record.

use std::time::Duration;

use anyhow::Result;

use super::follower::Follower;
use super::handle::{Postgres, check_name, record_id};
use super::heartbeat::{EXPIRY, Renewal};
use crate::engine::model::Text;
use crate::store::db::{Source, query};
use crate::store::read::record::Record;

const STARTING: &str = "its collector has not recorded it yet";
const PARTING: Duration = Duration::from_secs(2);

pub struct Seat {
    pub postgres: Postgres,
    pub name: Text,
    url: String,
    /// It is this process's alone, so the lease that has it may be taken again at once.
    token: i64,
    renewal: Option<Renewal>,
    /// What the table `clusters` says.
    trouble: Option<String>,
    pub follower: Follower,
    /// Why this process has not been writing.
    pub absence: Option<String>,
    /// Messages that were sent, and could not be taken from the outbox.
    pub delivered: Vec<i64>,
}

/// The database refuses both once another process has taken over.
pub struct Lease {
    pub writing: Source,
    pub sending: Source,
}

impl Seat {
    pub fn new(postgres: &Postgres, name: &Text, url: &str, record: &Record) -> Result<Self> {
        check_name(name)?;
        Ok(Self {
            postgres: postgres.clone(),
            name: name.clone(),
            url: url.to_owned(),
            token: fastrand::i64(1..),
            renewal: None,
            trouble: None,
            follower: Follower::of(record.clone(), name),
            absence: None,
            delivered: Vec::new(),
        })
    }

    /// `None` while another process has the lease, or if the record is of a cluster other than `uid`.
    pub async fn claim(&mut self, uid: Option<&str>, has_view: bool) -> Result<Option<Lease>> {
        let (id, mut connection) = (record_id(&self.name), self.postgres.statements().begin().await?);
        let enter = "WITH added AS (INSERT INTO clusters (id, name) VALUES (?, ?) ON CONFLICT DO NOTHING RETURNING id)
            INSERT INTO all_record (record_id) SELECT id FROM added";
        query(enter).bind(id).bind(self.name.as_str()).execute(&mut connection).await?;
        // One that keeps coming back, and never writes a view, counts as blind.
        let claim = format!(
            "UPDATE clusters SET holder = ?2, renewed = now(), url = ?3, trouble = ?4,
                blind_since = CASE WHEN holder = ?2 AND trouble IS NOT NULL THEN coalesce(blind_since, now())
                    WHEN ?5 = 0 THEN now() END
            WHERE id = ?1 AND (holder IS NULL OR holder = ?2 OR renewed < {EXPIRY} OR ?5 = 1 AND blind_since < {EXPIRY})
            AND NOT EXISTS (SELECT FROM all_record WHERE record_id = ?1 AND cluster <> ?6)"
        );
        let trouble = self.absence.as_deref().unwrap_or(STARTING);
        let claim = query(claim).bind(id).bind(self.token).bind(&self.url).bind(trouble);
        if claim.bind(i64::from(has_view)).bind(uid).execute(&mut connection).await? == 0 {
            return Ok(None);
        }
        (self.renewal, self.trouble) = (None, Some(trouble.to_owned()));
        self.renewal = Some(self.postgres.heartbeat.renew(id, self.token));
        self.follower.forget();

        // The last writer may be paused in a transaction. Another role's is left to the session's own timeout.
        let evict = "SELECT pg_terminate_backend(pid) FROM pg_locks
            WHERE locktype = 'advisory' AND objsubid = 1 AND (classid::BIGINT << 32 | objid::BIGINT) = ?1
            AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
            AND EXISTS (SELECT FROM clusters WHERE id = ?1 AND holder = ?2)";
        let evicted = query(evict).bind(id).bind(self.token).execute(&mut connection).await;
        evicted.inspect_err(|error| tracing::debug!(%error, "cannot end the last writer's transaction")).ok();
        let [writing, sending] = [true, false].map(|writes| self.postgres.fenced(&self.name, self.token, writes));
        Ok(Some(Lease { writing, sending }))
    }

    /// Tells the hubs why the record is not of the present, or that it is.
    pub async fn report(&mut self, trouble: Option<&str>) -> Result<()> {
        if self.trouble.as_deref() != trouble {
            let update = "UPDATE clusters
                SET trouble = ?3, blind_since = CASE WHEN ?3 IS NOT NULL THEN coalesce(blind_since, now()) END
                WHERE id = ?1 AND holder = ?2";
            let update = query(update).bind(record_id(&self.name)).bind(self.token).bind(trouble);
            update.execute(&mut self.postgres.statements().begin().await?).await?;
            self.trouble = trouble.map(str::to_owned);
        }
        Ok(())
    }

    pub fn stop_renewing(&mut self) {
        self.renewal = None;
    }

    /// Lets a standby take over at once. Failing that, the lease runs out.
    pub async fn leave(&mut self) {
        if self.renewal.take().is_some() {
            let release = query("UPDATE clusters SET holder = NULL WHERE id = ? AND holder = ?");
            let release = release.bind(record_id(&self.name)).bind(self.token);
            let released = async { release.execute(&mut self.postgres.statements().begin().await?).await };
            tokio::time::timeout(PARTING, released).await.ok();
        }
    }
}
