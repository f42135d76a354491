//! The end of the log: reading it, and adding a commit to it.

use std::time::{Duration, Instant};

use anyhow::Result;
use jiff::Timestamp;

use super::checkpoint::Checkpoint;
use super::fingerprint::Fingerprint;
use super::key::{SigningKey, VerifyingKey};
use super::leaf::Leaf;
use super::mark::Mark;
use super::terms::{Extent, Terms};
use super::tree::{Tree, leaf_hash, sha256};
use crate::store::db::{Transaction, query};
use crate::store::read::record::timestamp;

type Columns = (Text, Time, Time, Time, Text, Time, Text, Bytes, Bytes, Bytes, i64);
type Text = Option<String>;
type Time = Option<i64>;
type Bytes = Option<Vec<u8>>;

#[derive(Clone, Debug, Default)]
pub struct Seal {
    pub(in crate::store) terms: Terms,
    pub(super) tree: Tree,
    /// The time of the latest commit. No later one may have an earlier time.
    pub time: i64,
    checkpoint: Checkpoint,
    /// Only a writer has one, once it has read the state.
    pub(in crate::store) fingerprint: Option<Fingerprint>,
    /// What sealing has taken in this run.
    pub cost: Duration,
}

impl Seal {
    /// `None` until the first commit.
    pub fn checkpoint(&self) -> Option<&Checkpoint> {
        (self.tree.size() > 0).then_some(&self.checkpoint)
    }

    /// The key of the latest checkpoint.
    pub fn public_key(&self) -> Option<String> {
        self.key().map(|key| key.named(&self.terms.origin))
    }

    /// When a record of format 1 was sealed as it stood.
    pub fn migrated(&self) -> Option<Timestamp> {
        self.terms.migrated.map(timestamp)
    }

    pub fn found_broken(&self) -> Option<Timestamp> {
        self.terms.broken.map(timestamp)
    }

    pub(in crate::store) fn key(&self) -> Option<&VerifyingKey> {
        self.terms.keys.last().map(|(key, _)| key)
    }

    /// As much of the seal as can be read, and its fault if it has one. The terms' extent is that of the columns, sound or not.
    pub(in crate::store) async fn read(connection: &mut Transaction) -> Result<(Self, Option<&'static str>)> {
        let columns = "SELECT cluster, began, latest, alive, interruption, pruned, terms, frontier, signature, pulse,
            (SELECT count(*) FROM record) FROM record";
        let Some(row) = query(columns).optional::<Columns>(connection).await? else {
            return Ok((Self::default(), Some("the row of the table `record` is missing")));
        };
        let (cluster, began, latest, alive, interruption, pruned, json, frontier, signature, pulse, rows) = row;
        let extent = Extent { cluster, began, latest, alive, interruption, pruned };
        let last = "SELECT number, body FROM commits WHERE number BETWEEN 0 AND ? ORDER BY number DESC LIMIT 1";
        let last: Option<(i64, Vec<u8>)> = query(last).bind(1_i64 << 60).optional(connection).await?;

        let (json, frontier) = (json.unwrap_or_default(), frontier.unwrap_or_default());
        let sealed: Terms = serde_json::from_str(&json).unwrap_or_default();
        let mut seal = Self { terms: Terms { extent: extent.clone(), ..sealed.clone() }, ..Self::default() };
        let Some((number, body)) = last else {
            let is_new = json.is_empty() && extent == Extent::default();
            return Ok((seal, (!is_new).then_some("the record has no sealed commits")));
        };
        seal.tree = Tree::restore(number, &frontier);
        let is_frontier_whole = seal.tree.frontier() == frontier;
        seal.tree.push(leaf_hash(&body));
        seal.checkpoint = Checkpoint::of(&sealed.origin, &seal.tree, signature.unwrap_or_default());
        let leaf = Leaf::decode(&body).filter(|leaf| leaf.terms == sha256(&[json.as_bytes()]));
        let is_signed = is_frontier_whole && seal.key().is_some_and(|key| seal.checkpoint.is_signed_by(key));
        seal.time = leaf.as_ref().filter(|_| is_signed).map_or(0, |leaf| leaf.time);

        let mut vouched = sealed.extent;
        let is_pulse_signed =
            pulse.zip(seal.key()).map(|(pulse, key)| key.has_signed(&seal.heartbeat_message(), &pulse));
        if is_pulse_signed == Some(true) {
            (vouched.alive, vouched.interruption) = (extent.alive, extent.interruption.clone());
        }
        let fault = match () {
            _ if !is_signed => Some("the signed checkpoint is not that of the latest commit"),
            _ if leaf.is_none() => Some("the terms of the seal are not those of the latest commit"),
            _ if vouched != extent || is_pulse_signed == Some(false) || rows != 1 => {
                Some("the table `record`, which says what time the record covers, was edited")
            }
            _ => None,
        };
        Ok((seal, fault))
    }

    /// Seals `marks`, and the terms as they stand.
    pub(in crate::store) async fn append(
        &mut self,
        transaction: &mut Transaction,
        key: &SigningKey,
        time: i64,
        marks: Vec<Mark>,
    ) -> Result<()> {
        self.append_leaf(transaction, key, Leaf { is_migrated: false, time, terms: Default::default(), marks }).await
    }

    pub(super) async fn append_leaf(
        &mut self,
        transaction: &mut Transaction,
        key: &SigningKey,
        leaf: Leaf,
    ) -> Result<()> {
        let started = Instant::now();
        if self.terms.origin.is_empty() {
            self.terms.origin = format!("bayplan/{:016x}", fastrand::u64(..));
        }
        if self.key() != Some(&key.public) {
            self.terms.keys.push((key.public.clone(), leaf.time));
        }
        self.terms.fingerprint = self.fingerprint.as_ref().map(Fingerprint::digest);
        let (terms, frontier) = (serde_json::to_string(&self.terms)?, self.tree.frontier().to_vec());
        self.time = leaf.time;
        let body = Leaf { terms: sha256(&[terms.as_bytes()]), ..leaf }.encode();
        let hash = leaf_hash(&body);
        let insert = query("INSERT INTO commits (number, hash, body) VALUES ($1, $2, $3)");
        insert.bind(self.tree.size()).bind(&hash[..]).bind(body).execute(transaction).await?;
        self.tree.push(hash);
        self.checkpoint = Checkpoint::sign(&self.terms.origin, &self.tree, key);
        self.cost += started.elapsed();

        let Extent { cluster, began, latest, alive, interruption, pruned } = &self.terms.extent;
        let update =
            "UPDATE record SET cluster = $1, began = $2, latest = $3, alive = $4, interruption = $5, pruned = $6,
            terms = $7, frontier = $8, signature = $9, pulse = NULL";
        let update = query(update).bind(cluster.as_deref()).bind(*began).bind(*latest).bind(*alive);
        let update = update.bind(interruption.as_deref()).bind(*pruned);
        update.bind(terms).bind(frontier).bind(&self.checkpoint.signature[..]).execute(transaction).await?;
        Ok(())
    }

    /// Stores `alive` and `interruption`. They move every few seconds, so they are signed and make no commit.
    pub(in crate::store) async fn write_heartbeat(&self, connection: &mut Transaction, key: &SigningKey) -> Result<()> {
        let Extent { alive, interruption, .. } = &self.terms.extent;
        let update = query("UPDATE record SET alive = $1, interruption = $2, pulse = $3");
        update
            .bind(*alive)
            .bind(interruption.as_deref())
            .bind(key.sign(&self.heartbeat_message()))
            .execute(connection)
            .await?;
        Ok(())
    }

    fn heartbeat_message(&self) -> String {
        let Extent { alive, interruption, .. } = &self.terms.extent;
        format!("pulse\n{}{}\n", self.checkpoint.body(), serde_json::json!([alive, interruption]))
    }
}
