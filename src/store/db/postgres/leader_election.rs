//! Elects one writer among the replicas that watch a cluster, with a lease in the table `clusters`.

use std::time::Duration;

use anyhow::{Result, bail};
use tokio::time::{Instant, sleep};

use super::clusters::{check_name, record_id};
use super::follower::Follower;
use super::handle::Postgres;
use super::heartbeat::{EXPIRY, Renewal};
use crate::engine::model::Text;
use crate::store::db::{Source, query};
use crate::store::read::record::Record;

const STARTING: &str = "its collector has not recorded it yet";
const RELEASE_TIMEOUT: Duration = Duration::from_secs(2);
/// A second more than a request stands.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);
const POLL_INTERVAL: Duration = Duration::from_millis(100);

pub struct LeaderElector {
    pub postgres: Postgres,
    pub name: Text,
    url: String,
    /// Random, and this process's alone. A lease that is held under it may be acquired again at once.
    identity: i64,
    renewal: Option<Renewal>,
    /// What the table `clusters` says.
    trouble: Option<String>,
    pub follower: Follower,
    pub why_not_leading: Option<String>,
    /// Messages that were sent, and could not be taken from the outbox.
    pub delivered: Vec<i64>,
}

/// The database refuses transactions from either source once another process has taken over.
pub struct Lease {
    pub writing: Source,
    pub sending: Source,
}

impl LeaderElector {
    pub fn new(postgres: &Postgres, name: &Text, url: &str, record: &Record) -> Result<Self> {
        check_name(name)?;
        Ok(Self {
            postgres: postgres.clone(),
            name: name.clone(),
            url: url.to_owned(),
            identity: fastrand::i64(1..),
            renewal: None,
            trouble: None,
            follower: Follower::of(record.clone(), name),
            why_not_leading: None,
            delivered: Vec::new(),
        })
    }

    /// `None` while another process has the lease, or if the record is of a cluster other than `uid`.
    pub async fn try_acquire(&mut self, uid: Option<&str>, has_view: bool) -> Result<Option<Lease>> {
        let (id, mut connection) = (record_id(&self.name), self.postgres.statements().begin().await?);
        let enter = "WITH added AS (INSERT INTO clusters (id, name) VALUES (?, ?) ON CONFLICT DO NOTHING RETURNING id)
            INSERT INTO all_record (record_id) SELECT id FROM added";
        query(enter).bind(id).bind(self.name.as_str()).execute(&mut connection).await?;
        // A leader that keeps acquiring the lease again, and never writes a view, counts as having none.
        let claim = format!(
            "UPDATE clusters SET holder = ?2, renewed = now(), url = ?3, trouble = ?4,
                blind_since = CASE WHEN holder = ?2 AND trouble IS NOT NULL THEN coalesce(blind_since, now())
                    WHEN ?5 = 0 THEN now() END
            WHERE id = ?1 AND (holder IS NULL OR holder = ?2 OR renewed < {EXPIRY} OR ?5 = 1 AND blind_since < {EXPIRY})
            AND NOT EXISTS (SELECT FROM all_record WHERE record_id = ?1 AND cluster <> ?6)"
        );
        let trouble = self.why_not_leading.as_deref().unwrap_or(STARTING);
        let claim = query(claim).bind(id).bind(self.identity).bind(&self.url).bind(trouble);
        if claim.bind(i64::from(has_view)).bind(uid).execute(&mut connection).await? == 0 {
            return Ok(None);
        }
        (self.renewal, self.trouble) = (None, Some(trouble.to_owned()));
        self.renewal = Some(self.postgres.heartbeat.renew(id, self.identity));
        self.follower.forget();

        // The last writer may be paused in a transaction. Another role's is left to the session's own timeout.
        let evict = "SELECT pg_terminate_backend(pid) FROM pg_locks
            WHERE locktype = 'advisory' AND objsubid = 1 AND (classid::BIGINT << 32 | objid::BIGINT) = ?1
            AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
            AND EXISTS (SELECT FROM clusters WHERE id = ?1 AND holder = ?2)";
        let evicted = query(evict).bind(id).bind(self.identity).execute(&mut connection).await;
        evicted.inspect_err(|error| tracing::debug!(%error, "cannot end the last writer's transaction")).ok();
        let [writing, sending] = [true, false].map(|writes| self.postgres.fenced(&self.name, self.identity, writes));
        Ok(Some(Lease { writing, sending }))
    }

    /// Tells the hubs why the record is not of the present, or that it is.
    pub async fn report(&mut self, trouble: Option<&str>) -> Result<()> {
        if self.trouble.as_deref() != trouble {
            let update = "UPDATE clusters
                SET trouble = ?3, blind_since = CASE WHEN ?3 IS NOT NULL THEN coalesce(blind_since, now()) END
                WHERE id = ?1 AND holder = ?2";
            let update = query(update).bind(record_id(&self.name)).bind(self.identity).bind(trouble);
            update.execute(&mut self.postgres.statements().begin().await?).await?;
            self.trouble = trouble.map(str::to_owned);
        }
        Ok(())
    }

    /// Passes an acknowledgement that reached a standby to the leader, and waits until it is in the record. With no
    /// `note`, the cause's acknowledgement is taken back.
    pub async fn ask_leader(&mut self, cause: &Text, by: Option<&str>, note: Option<&str>) -> Result<()> {
        let before = self.follower.record().acknowledgements().remove(cause);
        let mut transaction = self.postgres.unfenced(&self.name).begin().await?;
        let insert = query("INSERT INTO requests (cause, username, note) VALUES (?, ?, ?)");
        insert.bind(cause.as_str()).bind(by).bind(note).execute(&mut transaction).await?;
        transaction.commit().await?;

        let deadline = Instant::now() + REQUEST_TIMEOUT;
        while Instant::now() < deadline {
            sleep(POLL_INTERVAL).await;
            self.follower.step().await?;
            let now = self.follower.record().acknowledgements().remove(cause);
            if now.is_some() == note.is_some() && (now.is_none() || now != before) {
                return Ok(());
            }
        }
        bail!("this replica stands by, and the one that writes did not answer")
    }

    pub fn stop_renewing(&mut self) {
        self.renewal = None;
    }

    /// Lets a standby take over at once. Failing that, the lease runs out.
    pub async fn release(&mut self) {
        if self.renewal.take().is_some() {
            let release = query("UPDATE clusters SET holder = NULL WHERE id = ? AND holder = ?");
            let release = release.bind(record_id(&self.name)).bind(self.identity);
            let released = async { release.execute(&mut self.postgres.statements().begin().await?).await };
            tokio::time::timeout(RELEASE_TIMEOUT, released).await.ok();
        }
    }
}

/// The cause, the user and the note of each acknowledgement that standbys passed on, oldest first.
pub async fn take_requests(writing: &Source) -> Result<Vec<(String, Option<String>, Option<String>)>> {
    let take = "WITH taken AS (DELETE FROM requests RETURNING *)
        SELECT cause, username, note FROM taken WHERE asked > now() - INTERVAL '4 seconds' ORDER BY number";
    let mut transaction = writing.begin().await?;
    let requests = query(take).all(&mut transaction).await?;
    transaction.commit().await?;
    Ok(requests)
}
