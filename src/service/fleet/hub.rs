//! Every cluster in a PostgreSQL database: a row for each in memory, and a service for those that were lately viewed.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::sync::{OnceCell, watch};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::member::Member;
use super::mirror;
use crate::engine::alerts::Digest;
use crate::engine::model::Text;
use crate::service::Service;
use crate::store::{CollectorStatus, Postgres, plain_cause};

/// After this long with no answer, the database counts as away.
const READ_TIMEOUT: Duration = Duration::from_secs(10);
const DIGEST_BATCH_SIZE: usize = 200;
const MAX_VIEWED: usize = 16;
const VIEWED_FOR: Duration = Duration::from_mins(5);

#[derive(Clone)]
pub struct Hub(Arc<Shared>);

struct Shared {
    postgres: Postgres,
    members: Mutex<Members>,
    sign_outs: watch::Sender<SignOuts>,
    /// The latest first.
    viewed: Mutex<VecDeque<Viewed>>,
}

/// A cluster, and when it was last asked for.
type Viewed = (Text, Instant, Arc<OnceCell<Service>>);

#[derive(Default)]
struct Members {
    /// In order of name.
    all: Vec<Member>,
    trouble: Option<String>,
    is_ready: bool,
}

/// The hashes of session cookies.
#[derive(Default)]
struct SignOuts {
    /// `None` until the database has been read.
    stored: Option<BTreeSet<String>>,
    unstored: BTreeSet<String>,
}

/// By name, each with its hash.
type Digests = BTreeMap<Text, (String, Arc<Digest>)>;

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Hub {
    /// Does not wait for the database, and writes only sign-outs to it.
    pub fn start(postgres: Postgres, shutdown: CancellationToken) -> Self {
        let (members, sign_outs, viewed) = Default::default();
        let hub = Self(Arc::new(Shared { postgres, members, sign_outs, viewed }));
        tokio::spawn(shutdown.run_until_cancelled_owned(hub.clone().follow()));
        hub
    }

    /// In order of name. While the database is away they are as last read, and none is connected.
    pub fn members(&self) -> Vec<Member> {
        lock(&self.0.members).all.clone()
    }

    /// Why the database cannot be read.
    pub fn trouble(&self) -> Option<String> {
        lock(&self.0.members).trouble.clone()
    }

    /// Whether the database has ever been read.
    pub fn is_ready(&self) -> bool {
        lock(&self.0.members).is_ready
    }

    /// Whether sign-outs have been read, without which a session cannot be shared between replicas.
    pub fn shares_sessions(&self) -> bool {
        self.0.sign_outs.borrow().stored.is_some()
    }

    /// Until the database has been read, every cookie may have been.
    pub fn is_signed_out(&self, cookie_hash: &str) -> bool {
        let SignOuts { stored, unstored } = &*self.0.sign_outs.borrow();
        stored.as_ref().is_none_or(|stored| stored.contains(cookie_hash)) || unstored.contains(cookie_hash)
    }

    /// Returns whether the other replicas have had time to learn of it. If not, storing it is retried.
    pub async fn sign_out(&self, cookie_hash: String) -> bool {
        self.0.sign_outs.send_modify(|sign_outs| _ = sign_outs.unstored.insert(cookie_hash.clone()));
        let mut sign_outs = self.0.sign_outs.subscribe();
        let is_stored =
            timeout(READ_TIMEOUT, sign_outs.wait_for(|all| !all.unstored.contains(&cookie_hash))).await.is_ok();
        sleep(2 * mirror::POLL_INTERVAL).await;
        is_stored
    }

    async fn sync_sign_outs(&self) -> Result<()> {
        let unstored = self.0.sign_outs.borrow().unstored.clone();
        for cookie_hash in &unstored {
            // A read-only replica of the database refuses this, and can still be read.
            if let Err(error) = self.0.postgres.sign_out(cookie_hash).await {
                tracing::debug!(%error, "cannot store a sign-out");
                break;
            }
        }
        let stored = BTreeSet::from_iter(self.0.postgres.signed_out().await?);
        self.0.sign_outs.send_modify(|sign_outs| {
            sign_outs.unstored.retain(|cookie_hash| !stored.contains(cookie_hash));
            sign_outs.stored = Some(stored);
        });
        Ok(())
    }

    pub fn database(&self) -> &Postgres {
        &self.0.postgres
    }

    /// It only reads, and follows the record for as long as anyone holds it. `None` for a name that is not there.
    pub async fn service(&self, name: &str) -> Result<Option<Service>> {
        let name = {
            let members = lock(&self.0.members);
            match (members.all.iter().find(|member| member.name == name), &members.trouble) {
                (Some(member), _) => member.name.clone(),
                (None, _) if members.is_ready => return Ok(None),
                (None, trouble) => anyhow::bail!("{}", trouble.as_deref().unwrap_or("the database is being read")),
            }
        };
        let cell = {
            let mut viewed = lock(&self.0.viewed);
            let earlier = viewed.iter().position(|(known, ..)| *known == name).and_then(|place| viewed.remove(place));
            let cell = earlier.map(|(.., cell)| cell).unwrap_or_default();
            viewed.push_front((name.clone(), Instant::now(), cell.clone()));
            viewed.truncate(MAX_VIEWED);
            cell
        };
        cell.get_or_try_init(|| mirror::start(&self.0.postgres, &name)).await.cloned().map(Some)
    }

    async fn follow(self) {
        let mut digests = Digests::new();
        loop {
            let read = timeout(READ_TIMEOUT, self.read(&mut digests)).await.ok().context("PostgreSQL does not answer");
            self.update(read.flatten().map_err(|error| plain_cause(&error)));
            lock(&self.0.viewed).retain(|(_, since, _)| since.elapsed() < VIEWED_FOR);
            sleep(mirror::POLL_INTERVAL).await;
        }
    }

    async fn read(&self, digests: &mut Digests) -> Result<Vec<Member>> {
        let collector_statuses = self.0.postgres.collector_statuses().await?;
        // A database that no collector has upgraded yet has no table for them.
        self.sync_sign_outs().await.unwrap_or_else(|error| tracing::debug!(%error, "cannot read the sign-outs"));
        let is_new = |it: &&CollectorStatus| it.digest_hash.as_ref() != digests.get(&it.name).map(|(hash, _)| hash);
        let changed: Vec<Text> = collector_statuses.iter().filter(is_new).map(|it| it.name.clone()).collect();
        for names in changed.chunks(DIGEST_BATCH_SIZE) {
            let read = self.0.postgres.digests(names).await?;
            names.iter().for_each(|name| _ = digests.remove(name));
            digests.extend(read.into_iter().map(|(name, hash, digest)| (name, (hash, digest.into()))));
        }
        let member = |CollectorStatus { name, uid, last_contact, trouble, collector, .. }| {
            let digest = digests.get(&name).map(|(_, digest)| digest.clone());
            Member {
                connected: trouble.is_none() && digest.is_some(),
                name,
                uid,
                digest,
                last_contact,
                trouble,
                collector,
            }
        };
        Ok(collector_statuses.into_iter().map(member).collect())
    }

    fn update(&self, read: Result<Vec<Member>, String>) {
        let mut members = lock(&self.0.members);
        let trouble = read.as_ref().err().cloned();
        match (&members.trouble, &trouble) {
            (None, Some(cause)) => tracing::warn!("the fleet cannot be read: {cause}"),
            (Some(_), None) => tracing::info!("the fleet can be read again"),
            _ => {}
        }
        let unknown = |member: &Member| Member { connected: false, trouble: trouble.clone(), ..member.clone() };
        let all = read.unwrap_or_else(|_| members.all.iter().map(unknown).collect());
        *members = Members { all, is_ready: members.is_ready || trouble.is_none(), trouble };
    }
}
