//! The id, status and digest of each cluster in a database, which are read without loading its view.

use anyhow::{Result, bail};
use jiff::Timestamp;
use sha2::{Digest as _, Sha256};

use super::heartbeat::EXPIRY;
use crate::engine::alerts::Digest;
use crate::engine::analysis::View;
use crate::engine::model::Text;
use crate::store::db::file::short_hash;
use crate::store::db::{NotSetUp, Query, Source, Transaction, query};
use crate::store::read::record::timestamp;
use crate::store::schema::to_json;

const MAX_NAME_BYTES: usize = 512;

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

/// How a cluster and its collector are doing.
#[derive(Clone, Debug, PartialEq)]
pub struct CollectorStatus {
    pub name: Text,
    pub uid: Option<Text>,
    pub last_contact: Option<Timestamp>,
    /// Why the record is not of the present.
    pub trouble: Option<String>,
    /// The address of its collector's pages.
    pub collector: Option<String>,
    /// Changes when the digest does.
    pub digest_hash: Option<String>,
}

/// Of one cluster, or of all in order of name.
pub async fn collector_statuses(connection: &mut Transaction, only: Option<&str>) -> Result<Vec<CollectorStatus>> {
    let select = format!(
        "SELECT name, cluster, alive, url, digest_hash, CASE
            WHEN holder IS NULL THEN 'no collector is running'
            WHEN renewed < {EXPIRY} THEN 'its collector is silent'
            ELSE trouble END
        FROM clusters JOIN all_record ON record_id = id WHERE ?1 IS NULL OR id = ?1 ORDER BY name"
    );
    let rows: Vec<(String, Option<String>, Option<i64>, _, _, _)> =
        query(select).bind(only.map(record_id)).all(connection).await?;
    let collector_statuses =
        rows.into_iter().map(|(name, uid, alive, collector, digest_hash, trouble)| CollectorStatus {
            name: name.into(),
            uid: uid.map(Text::from),
            last_contact: alive.map(timestamp),
            trouble,
            collector,
            digest_hash,
        });
    Ok(collector_statuses.collect())
}

/// For the transaction that stores the view.
pub fn store_digest(view: &View) -> Result<Query> {
    let json = to_json(&Digest::of(view))?;
    let update = query("UPDATE record SET digest_hash = ?1, digest = ?2 WHERE digest_hash IS DISTINCT FROM ?1");
    Ok(update.bind(short_hash(&json, 8)).bind(json))
}

/// `None` before any collector has been there.
pub async fn begin(source: &Source) -> Result<Option<Transaction>> {
    source.begin().await.map(Some).or_else(|error| if error.is::<NotSetUp>() { Ok(None) } else { Err(error) })
}
