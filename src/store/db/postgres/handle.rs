//! One process's connections to a database, whatever the number of its clusters.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use tokio::sync::OnceCell;

use super::clusters::{CollectorStatus, begin, collector_statuses, record_id};
use super::heartbeat::Heartbeat;
use crate::engine::alerts::Digest;
use crate::engine::model::{Key, Text};
use crate::store::db::{Address, Pool, Purpose, Refused, Server, Source, error_code, file, query};
use crate::store::schema::from_json;
use crate::store::seal::{self, Altered, SigningKey, Trust, Verified};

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
    pub async fn verify(&self, name: &Text, trust: &Trust) -> Result<Result<Verified, Altered>> {
        seal::check(&mut self.reader(name).begin().await?, trust).await
    }

    /// In order of name.
    pub async fn collector_statuses(&self) -> Result<Vec<CollectorStatus>> {
        let Some(mut connection) = begin(&self.control).await? else { return Ok(Vec::new()) };
        collector_statuses(&mut connection, None).await
    }

    /// Each digest with its cluster and its hash. A digest that cannot be read is left out.
    pub async fn digests(&self, names: &[Text]) -> Result<Vec<(Text, String, Digest)>> {
        let mut select = query("SELECT name, digest_hash, digest FROM clusters JOIN all_record ON record_id = id");
        select.push(" WHERE digest IS NOT NULL AND id IN ").push_list(names.iter().map(|name| record_id(name)));
        let rows: Vec<(String, String, String)> = select.all(&mut self.control.begin().await?).await?;
        Ok(rows
            .into_iter()
            .filter_map(|(name, hash, json)| Some((name.into(), hash, from_json(&json).ok()?)))
            .collect())
    }

    /// The nodes and workloads of these clusters whose subjects contain the text, in order of subject.
    pub async fn search(&self, text: &str, among: &[Text], limit: usize) -> Result<Vec<(Text, Key)>> {
        self.present("strpos(lower(subject), ?) > 0", text.to_ascii_lowercase(), among, limit).await
    }

    /// Those of these clusters that have this subject now, in order.
    pub async fn holders(&self, subject: &Key, among: &[Text]) -> Result<Vec<Text>> {
        let found = self.present("subject = ?", subject.to_string(), among, among.len()).await?;
        Ok(found.into_iter().map(|(name, _)| name).collect())
    }

    async fn present(&self, condition: &str, text: String, among: &[Text], limit: usize) -> Result<Vec<(Text, Key)>> {
        let Some(mut snapshot) = begin(&self.reader("")).await? else { return Ok(Vec::new()) };
        // The sum keeps the planner on the index of subjects.
        let select = format!(
            "SELECT name, subject FROM (
                SELECT record_id, subject FROM all_present WHERE part IN ('node', 'workload') AND {condition}
                AND record_id + 0 = ANY (string_to_array(?, ',')::BIGINT[]) ORDER BY subject LIMIT ?
            ) AS found JOIN clusters ON id = record_id ORDER BY subject, name"
        );
        let ids = among.iter().map(|name| record_id(name).to_string()).collect::<Vec<_>>().join(",");
        let select = query(select).bind(text).bind(ids).bind(i64::try_from(limit).unwrap_or(i64::MAX));
        let rows: Vec<(String, String)> = select.all(&mut snapshot).await?;
        Ok(rows.into_iter().filter_map(|(name, subject)| Some((name.into(), subject.parse().ok()?))).collect())
    }

    /// The key of session cookies. It is never in the database, and the same in every process that has this key file,
    /// since Ed25519 signatures are deterministic.
    pub fn session_secret(key_file: Option<&Path>) -> Result<Vec<u8>> {
        let default = file::data_folder().map(|folder| folder.join("session.key"));
        let path =
            key_file.or(default.as_deref()).context("there is no home folder for a key; pass --signing-key FILE")?;
        Ok(SigningKey::open(path)?.sign("Bayplan's session cookies"))
    }

    pub async fn sign_out(&self, cookie_hash: &str) -> Result<()> {
        query("CALL sign_out(?)").bind(cookie_hash).execute(&mut self.control.begin().await?).await.map(drop)
    }

    /// The hashes of the cookies that were signed out.
    pub async fn signed_out(&self) -> Result<Vec<String>> {
        let Some(mut connection) = begin(&self.control).await? else { return Ok(Vec::new()) };
        match query("SELECT cookie_hash FROM signed_out WHERE expires > now()").all(&mut connection).await {
            // undefined_table: no collector has migrated the database from format 1 yet.
            Err(error) if error_code(&error).is_some_and(|code| code == "42P01") => Ok(Vec::new()),
            outcome => outcome,
        }
    }
}

impl fmt::Display for Postgres {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.server.address.fmt(f)
    }
}
