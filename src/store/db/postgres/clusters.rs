//! Queries over all the clusters in a database. None of them loads a view.

use anyhow::Result;
use jiff::Timestamp;

use super::handle::{Postgres, record_id};
use super::heartbeat::EXPIRY;
use crate::engine::alerts::Digest;
use crate::engine::analysis::View;
use crate::engine::model::{Key, Text};
use crate::store::db::file::short_hash;
use crate::store::db::{NotSetUp, Query, Source, Transaction, query};
use crate::store::read::record::timestamp;
use crate::store::schema::{from_json, to_json};

/// How a cluster and its collector are doing.
#[derive(Clone, Debug, PartialEq)]
pub struct Standing {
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
pub async fn standings(connection: &mut Transaction, only: Option<&str>) -> Result<Vec<Standing>> {
    let select = format!(
        "SELECT name, cluster, alive, url, digest_hash, CASE
            WHEN holder IS NULL THEN 'no collector is running'
            WHEN renewed < {EXPIRY} THEN 'its collector is silent'
            ELSE trouble END
        FROM clusters JOIN all_record ON record_id = id WHERE ?1 IS NULL OR id = ?1 ORDER BY name"
    );
    let rows: Vec<(String, Option<String>, Option<i64>, _, _, _)> =
        query(select).bind(only.map(record_id)).all(connection).await?;
    let standings = rows.into_iter().map(|(name, uid, alive, collector, digest_hash, trouble)| Standing {
        name: name.into(),
        uid: uid.map(Text::from),
        last_contact: alive.map(timestamp),
        trouble,
        collector,
        digest_hash,
    });
    Ok(standings.collect())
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

impl Postgres {
    /// In order of name.
    pub async fn standings(&self) -> Result<Vec<Standing>> {
        let Some(mut connection) = begin(&self.control).await? else { return Ok(Vec::new()) };
        standings(&mut connection, None).await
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
}
