//! Every cluster in a PostgreSQL database: a row for each in memory, and a service for those that were lately viewed.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::sync::OnceCell;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::member::Member;
use super::{Service, mirror};
use crate::engine::alerts::Digest;
use crate::engine::model::Text;
use crate::store::{Postgres, Standing, plain_cause};

/// After this long with no answer, the database counts as away.
const PATIENCE: Duration = Duration::from_secs(10);
const DIGESTS_AT_A_TIME: usize = 200;
const MOST_VIEWED: usize = 16;
const VIEWED_FOR: Duration = Duration::from_mins(5);

#[derive(Clone)]
pub struct Hub(Arc<Shared>);

struct Shared {
    postgres: Postgres,
    roster: Mutex<Roster>,
    cookie_secret: OnceCell<String>,
    /// The latest first.
    viewed: Mutex<VecDeque<Viewed>>,
}

/// A cluster, and when it was last asked for.
type Viewed = (Text, Instant, Arc<OnceCell<Service>>);

#[derive(Default)]
struct Roster {
    /// In order of name.
    members: Vec<Member>,
    trouble: Option<String>,
    is_ready: bool,
}

/// By name, each with its hash.
type Digests = BTreeMap<Text, (String, Arc<Digest>)>;

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Hub {
    /// Does not wait for the database, and never writes to it.
    pub fn start(postgres: Postgres, shutdown: CancellationToken) -> Self {
        let (roster, cookie_secret, viewed) = Default::default();
        let hub = Self(Arc::new(Shared { postgres, roster, cookie_secret, viewed }));
        tokio::spawn(shutdown.run_until_cancelled_owned(hub.clone().follow()));
        hub
    }

    /// In order of name. While the database is away they are as last read, and none is connected.
    pub fn members(&self) -> Vec<Member> {
        lock(&self.0.roster).members.clone()
    }

    /// Why the database cannot be read.
    pub fn trouble(&self) -> Option<String> {
        lock(&self.0.roster).trouble.clone()
    }

    /// Whether the database has ever been read.
    pub fn is_ready(&self) -> bool {
        lock(&self.0.roster).is_ready
    }

    /// The same in every process on this database, once it has been read.
    pub fn cookie_secret(&self) -> Option<&str> {
        self.0.cookie_secret.get().map(String::as_str)
    }

    pub fn database(&self) -> &Postgres {
        &self.0.postgres
    }

    /// It only reads, and follows the record for as long as anyone holds it. `None` for a name that is not there.
    pub async fn service(&self, name: &str) -> Result<Option<Service>> {
        let name = {
            let roster = lock(&self.0.roster);
            match (roster.members.iter().find(|member| member.name == name), &roster.trouble) {
                (Some(member), _) => member.name.clone(),
                (None, _) if roster.is_ready => return Ok(None),
                (None, trouble) => anyhow::bail!("{}", trouble.as_deref().unwrap_or("the database is being read")),
            }
        };
        let cell = {
            let mut viewed = lock(&self.0.viewed);
            let earlier = viewed.iter().position(|(known, ..)| *known == name).and_then(|place| viewed.remove(place));
            let cell = earlier.map(|(.., cell)| cell).unwrap_or_default();
            viewed.push_front((name.clone(), Instant::now(), cell.clone()));
            viewed.truncate(MOST_VIEWED);
            cell
        };
        cell.get_or_try_init(|| mirror::start(&self.0.postgres, &name)).await.cloned().map(Some)
    }

    async fn follow(self) {
        let mut digests = Digests::new();
        loop {
            let read = timeout(PATIENCE, self.read(&mut digests)).await.ok().context("PostgreSQL does not answer");
            self.post(read.flatten().map_err(|error| plain_cause(&error)));
            lock(&self.0.viewed).retain(|(_, since, _)| since.elapsed() < VIEWED_FOR);
            sleep(mirror::POLL_EVERY).await;
        }
    }

    async fn read(&self, digests: &mut Digests) -> Result<Vec<Member>> {
        let standings = self.0.postgres.standings().await?;
        if self.cookie_secret().is_none()
            && let Some(secret) = self.0.postgres.cookie_secret().await?
        {
            self.0.cookie_secret.set(secret).ok();
        }
        let is_new = |it: &&Standing| it.digest_hash.as_ref() != digests.get(&it.name).map(|(hash, _)| hash);
        let changed: Vec<Text> = standings.iter().filter(is_new).map(|it| it.name.clone()).collect();
        for names in changed.chunks(DIGESTS_AT_A_TIME) {
            let read = self.0.postgres.digests(names).await?;
            names.iter().for_each(|name| _ = digests.remove(name));
            digests.extend(read.into_iter().map(|(name, hash, digest)| (name, (hash, digest.into()))));
        }
        let member = |Standing { name, uid, last_contact, trouble, collector, .. }| {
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
        Ok(standings.into_iter().map(member).collect())
    }

    fn post(&self, read: Result<Vec<Member>, String>) {
        let mut roster = lock(&self.0.roster);
        let trouble = read.as_ref().err().cloned();
        match (&roster.trouble, &trouble) {
            (None, Some(cause)) => tracing::warn!("the fleet cannot be read: {cause}"),
            (Some(_), None) => tracing::info!("the fleet can be read again"),
            _ => {}
        }
        let unknown = |member: &Member| Member { connected: false, trouble: trouble.clone(), ..member.clone() };
        let members = read.unwrap_or_else(|_| roster.members.iter().map(unknown).collect());
        *roster = Roster { members, is_ready: roster.is_ready || trouble.is_none(), trouble };
    }
}
