//! The clusters that one process serves. Each has a service of its own, and one that fails takes no other with it.

mod hub;
mod member;
mod mirror;

use std::sync::Arc;

use anyhow::Result;
use futures::future::join_all;
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use self::hub::Hub;
pub use self::member::Member;
use super::{Options, Service};
use crate::engine::alerts::Digest;
use crate::engine::model::{Key, Text};
use crate::notify::Peer;
use crate::store::{Postgres, plain_cause};

#[derive(Clone)]
pub struct Fleet {
    /// The first is the home cluster.
    watched: Arc<[Watched]>,
    hub: Option<Hub>,
    /// Metrics say which cluster they are of.
    pub is_named: bool,
}

struct Watched {
    name: Text,
    /// Or why it has none.
    service: watch::Sender<Result<Service, String>>,
}

impl Fleet {
    /// Whatever stops its one cluster's service ends the task.
    pub async fn of_one(
        name: Text,
        options: Options,
        shutdown: CancellationToken,
    ) -> Result<(Self, JoinHandle<Result<()>>)> {
        let is_named = options.name.is_some();
        let (service, task) = Service::start(options, Peer::alone(), shutdown).await?;
        Ok((
            Self { watched: [Watched { name, service: watch::Sender::new(Ok(service)) }].into(), hub: None, is_named },
            task,
        ))
    }

    /// Returns at once. The task ends when `shutdown` is cancelled and every database is closed.
    pub fn of_several(
        clusters: Vec<(Text, Result<Options>)>,
        shutdown: CancellationToken,
    ) -> (Self, JoinHandle<Result<()>>) {
        let starting = |(name, _): &(Text, _)| Watched {
            name: name.clone(),
            service: watch::Sender::new(Err("its record is being opened".to_owned())),
        };
        let fleet = Self { watched: clusters.iter().map(starting).collect(), hub: None, is_named: true };
        let run = |(index, (peer, (_, options)))| {
            tokio::spawn(fleet.clone().run(index, options, peer, shutdown.child_token()))
        };
        let tasks = join_all(Peer::group(clusters.len()).into_iter().zip(clusters).enumerate().map(run));
        let task = tokio::spawn(async move {
            tokio::join!(tasks, shutdown.cancelled());
            Ok(())
        });
        (fleet, task)
    }

    async fn run(self, index: usize, options: Result<Options>, peer: Peer, shutdown: CancellationToken) {
        let watched = &self.watched[index];
        let work = async {
            let Some(started) =
                shutdown.run_until_cancelled(Service::start(options?, peer.clone(), shutdown.clone())).await
            else {
                return Ok(());
            };
            let (service, task) = started?;
            watched.service.send_modify(|own| *own = Ok(service.clone()));
            task.await?
        };
        if let Err::<(), anyhow::Error>(error) = work.await {
            tracing::error!("{} is not watched: {error:#}", watched.name);
            watched.service.send_modify(|own| *own = Err(format!("{error:#}")));
            peer.update(|context| context.is_disconnected = true);
            shutdown.cancel();
        }
    }

    /// The clusters that this process watches, as far as their services run.
    pub fn watched(&self) -> impl Iterator<Item = (&Text, Service)> {
        self.watched.iter().filter_map(|watched| Some((&watched.name, watched.service.borrow().clone().ok()?)))
    }

    /// It also serves every cluster that is recorded in this database.
    pub fn with_hub(self, postgres: Postgres, shutdown: CancellationToken) -> Self {
        Self { hub: Some(Hub::start(postgres, shutdown)), ..self }
    }

    /// The watched cluster that signs people in.
    pub fn home(&self) -> Option<&Text> {
        self.watched.first().map(|watched| &watched.name)
    }

    /// The clusters that are known only from the database.
    pub fn recorded(&self) -> Vec<Member> {
        let mut members = self.hub.as_ref().map(Hub::members).unwrap_or_default();
        members.retain(|member| self.watched.iter().all(|watched| watched.name != member.name));
        members
    }

    pub fn names(&self) -> Vec<Text> {
        let watched = self.watched.iter().map(|watched| watched.name.clone());
        watched.chain(self.recorded().into_iter().map(|member| member.name)).collect()
    }

    /// The cluster that the plain routes are about, unless that would be a guess.
    pub fn only(&self) -> Option<Text> {
        match &*self.watched {
            [only] => Some(only.name.clone()),
            _ => <[Text; 1]>::try_from(self.names()).ok().map(|[only]| only),
        }
    }

    pub fn is_ready(&self) -> bool {
        self.watched().any(|(_, service)| service.status().ready)
            || self.watched.is_empty() && self.hub.as_ref().is_some_and(Hub::is_ready)
    }

    /// Why there may be clusters that it does not know of.
    pub fn trouble(&self) -> Option<String> {
        let hub = self.hub.as_ref()?;
        hub.trouble().or_else(|| (!hub.is_ready()).then(|| "the database is being read".to_owned()))
    }

    pub fn hub(&self) -> Option<&Hub> {
        self.hub.as_ref()
    }

    pub fn members(&self) -> Vec<Member> {
        self.watched.iter().map(Watched::member).chain(self.recorded()).map(Member::unless_forbidden).collect()
    }

    /// The database, and those of its clusters that are wanted, if there are any to ask it about.
    fn database_of(&self, is_wanted: impl Fn(&Text) -> bool) -> Option<(&Postgres, Vec<Text>)> {
        let names: Vec<Text> = self.recorded().into_iter().map(|member| member.name).filter(is_wanted).collect();
        Some((self.hub.as_ref().filter(|hub| !names.is_empty() && hub.trouble().is_none())?.database(), names))
    }

    /// The wanted clusters that have this workload now, as far as is known.
    pub async fn holders(&self, subject: &Key, is_wanted: impl Fn(&Text) -> bool) -> Vec<Text> {
        let holding = self.watched().filter(|(name, it)| is_wanted(name) && it.view().workloads.contains_key(subject));
        let mut names: Vec<Text> = holding.map(|(name, _)| name.clone()).collect();
        if let Some((database, among)) = self.database_of(is_wanted) {
            names.extend(database.holders(subject, &among).await.unwrap_or_default());
        }
        names
    }

    /// The first nodes and workloads of the wanted recorded clusters whose subjects contain the text.
    pub async fn search_records(
        &self,
        text: &str,
        is_wanted: impl Fn(&Text) -> bool,
        limit: usize,
    ) -> Result<Vec<(Text, Key)>> {
        let Some((database, among)) = self.database_of(is_wanted) else { return Ok(Vec::new()) };
        database.search(text, &among, limit).await
    }

    /// `None` for a name that is not in the fleet.
    pub async fn service(&self, name: &str) -> Option<Result<Service, String>> {
        match self.watched.iter().find(|watched| watched.name == name) {
            Some(watched) => Some(watched.service.borrow().clone()),
            None => self.hub.as_ref()?.service(name).await.map_err(|error| plain_cause(&error)).transpose(),
        }
    }
}

impl Watched {
    fn member(&self) -> Member {
        let unknown = Member { name: self.name.clone(), ..Member::default() };
        let service = match self.service.borrow().clone() {
            Ok(service) => service,
            Err(why) => return Member { trouble: Some(why), ..unknown },
        };
        // In this order, a status that says "ready" is never paired with the empty view from before.
        let (status, view) = (service.status(), service.view());
        let (connected, lag) = (status.is_current(), status.lag(jiff::Timestamp::now()));
        Member {
            uid: status.uid,
            digest: (status.ready || status.restored).then(|| Digest::of(&view).into()),
            connected,
            last_contact: status.last_contact,
            trouble: status.disconnect_cause.or(lag),
            ..unknown
        }
    }
}
