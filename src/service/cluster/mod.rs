//! One cluster's tasks, and the handle through which everything else reads their results.
//!
//! A source sends events to the `analyzer`, which publishes each view and queues it for the `recorder`. The recorder
//! writes history and the outbox, and `senders` deliver the outbox.

mod analyzer;
mod audit;
mod background_tables;
mod checkpoints;
mod clock;
pub mod commits;
mod publish;
mod queue;
mod recorder;
mod senders;
mod sources;
#[cfg(test)]
mod tests;
mod throttle;

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use self::analyzer::{Analyzer, Start};
pub use self::audit::{AuditIntake, AuditRefusal};
pub use self::background_tables::{Table, Tables};
pub use self::clock::When;
use self::clock::{Clock, system_time};
use self::publish::Publisher;
pub use self::publish::{Published, Status};
use self::queue::{Message, Queue};
use self::recorder::{Command, Recorder};
use self::senders::Senders;
use self::sources::{sample, saved, settings_file};
use crate::demo;
use crate::engine::alerts::{Acknowledgement, Acknowledgements, Refusal};
use crate::engine::analysis::{View, analyze};
use crate::engine::model::{Cluster, Text, words};
use crate::engine::plan::capacity::Capacity;
use crate::engine::plan::policy_moves::PolicyMoves;
use crate::engine::plan::resilience::Resilience;
use crate::engine::settings::Settings;
use crate::notify::{Links, Peer};
use crate::source::live::{self, Connection};
use crate::store::{self, Location, Record, Writer};
use crate::text;

/// An event can hold a page of objects, so few may wait.
const MAX_WAITING_EVENTS: usize = 8;

pub enum Source {
    Live {
        connection: Box<Connection>,
        /// What the commands of fixes carry.
        context: Option<String>,
    },
    Files {
        paths: Vec<PathBuf>,
        assume_complete: bool,
    },
    Sample(demo::Sample),
    /// The database, as it stands.
    Copy(PathBuf),
}

pub struct Options {
    pub source: Source,
    /// What the cluster is called. Always set in a fleet, and with PostgreSQL.
    pub name: Option<Text>,
    pub settings: Arc<Settings>,
    /// The file that `settings` came from, to reload when it changes.
    pub settings_file: Option<PathBuf>,
    /// By default a live cluster has a file in the user's data folder, and the other sources keep nothing.
    pub database: Option<Location>,
    /// By default beside the database.
    pub signing_key: Option<PathBuf>,
    /// A file or a folder.
    pub audit_log: Option<PathBuf>,
    pub links: Links,
}

#[derive(Clone)]
pub struct Service {
    published: Arc<Published>,
    record: Record,
    resilience: Tables<Resilience>,
    /// Kept up to date once anyone has asked for it.
    capacity: Arc<OnceLock<Tables<Capacity>>>,
    policy_moves: Arc<OnceLock<Tables<PolicyMoves>>>,
    /// Or why nothing can be written here.
    commands: Result<mpsc::UnboundedSender<Command>, &'static str>,
    audit: AuditIntake,
}

impl Service {
    /// Does not wait for an API server. The task ends with `Ok` once `shutdown` is cancelled and the database closed,
    /// or early with why it cannot go on.
    pub async fn start(
        options: Options,
        peer: Peer,
        shutdown: CancellationToken,
    ) -> Result<(Self, JoinHandle<Result<()>>)> {
        let Options { source, name, settings, settings_file, database, signing_key, audit_log, links } = options;
        let (reloaded, in_force) = watch::channel(settings.clone());
        let (sender, events) = mpsc::channel(MAX_WAITING_EVENTS);
        let key = signing_key.as_deref();
        let (writer, published, (cluster, previous, frozen)) = match source {
            Source::Live { connection, context } => {
                let server = connection.server();
                let database = database.map_or_else(|| store::default_path(&server).map(Location::File), Ok)?;
                let known_as = name.clone().or(connection.context().map(Text::from));
                let mut writer = open_writer(Some(database), known_as, &links, key).await?;
                writer.expect_whole_views();
                tokio::spawn(live::watch(*connection, in_force.clone(), sender));
                let (published, restored) =
                    (first_published(&writer, settings, Status { server, ..Status::default() }), writer.restored());
                let mut cluster = Cluster::default();
                cluster.set_context(context.as_deref());
                (writer, published, (cluster, restored, None))
            }
            Source::Files { paths, assume_complete } => {
                let mut saved = saved::load(paths.clone(), settings.clone()).await?;
                if assume_complete {
                    saved.cluster.assume_complete();
                }
                let mut writer = open_writer(database, name, &links, key).await?;
                writer.identify(&saved.identity)?;
                let server = words::some(paths.iter().map(|path| text::name(path)));
                let status = Status { server, from_files: true, connected: true, ..Status::default() };
                let (published, restored) = (first_published(&writer, settings, status), writer.restored());
                tokio::spawn(saved::follow(paths, in_force.clone(), sender, published.clone()));
                (writer, published, (saved.cluster, restored, saved.taken))
            }
            Source::Copy(path) => {
                let task = tokio::spawn(async move {
                    shutdown.cancelled().await;
                    Ok(())
                });
                return Ok((Self::of_copy(&path).await?, task));
            }
            Source::Sample(sample) => {
                let (mut writer, mut script) =
                    (Writer::open(None).await?, demo::script(sample, system_time()).peekable());
                let (cluster, view) = sample::replay(&mut script, name.as_deref(), &settings, &mut writer).await?;
                tokio::spawn(sample::follow(script, sender));
                let status =
                    Status { server: demo::NAME.to_owned(), sample: true, connected: true, ..Status::default() };
                let published = Published::new(view.clone().unwrap_or_default(), Status { ready: true, ..status });
                (writer, published, (cluster, view, None))
            }
        };
        // A pipe, as in `--config <(...)`, cannot be read twice.
        if let Some(path) = settings_file.filter(|path| path.is_file()) {
            tokio::spawn(settings_file::follow(path, reloaded, published.clone()));
        }

        let ((commands, received_commands), (requests, audit_requests)) = (mpsc::unbounded_channel(), mpsc::channel(1));
        let audit = AuditIntake { requests, settings: in_force.clone(), published: published.clone() };
        if let Some(path) = audit_log {
            audit.turn_on();
            let audit = audit.clone();
            spawn_while_leading(&writer, &shutdown, move |record| audit.clone().follow(path.clone(), record));
        }
        let senders = Senders { links, peer: peer.clone(), published: published.clone(), commands: commands.clone() };
        let settings = in_force.clone();
        spawn_while_leading(&writer, &shutdown, move |record| senders.clone().run(record, settings.clone()));
        let service = Self::new(writer.record().clone(), Ok(commands), audit);

        let clock = Arc::new(Clock::of_system(writer.restored().map(|view| view.time)));
        let queue = Arc::<Queue>::default();
        let recorder = Recorder::new(writer, clock.clone(), published.clone(), peer.clone(), in_force.clone());
        let recording = recorder.run(queue.clone(), received_commands, audit_requests);
        let start = Start { cluster, previous, frozen, analyze };
        let analyzer = Analyzer::new(start, in_force, clock, Publisher::new(published, peer), queue.clone());
        let analyzing = async move {
            let outcome = analyzer.run(events, shutdown).await;
            queue.push(Message::Stop);
            Ok(outcome)
        };
        let recording = async { tokio::spawn(recording).await? };
        Ok((service, tokio::spawn(async { tokio::try_join!(analyzing, recording)?.0 })))
    }

    fn new(record: Record, commands: Result<mpsc::UnboundedSender<Command>, &'static str>, audit: AuditIntake) -> Self {
        let published = audit.published.clone();
        let resilience = Tables::of_resilience(published.clone());
        Self { resilience, capacity: Arc::default(), policy_moves: Arc::default(), published, record, commands, audit }
    }

    /// `why` is what a write is refused with.
    pub(super) fn read_only(record: Record, published: Arc<Published>, why: &'static str) -> Self {
        let (requests, settings) = (mpsc::channel(1).0, watch::channel(Arc::default()).1);
        Self::new(record, Err(why), AuditIntake { requests, settings, published })
    }

    async fn of_copy(path: &Path) -> Result<Self> {
        let (record, view) = Record::open_copy(path).await?;
        let (server, last_contact) = (text::name(path), Some(view.time));
        let status = Status { ready: true, restored: true, is_copy: true, server, last_contact, ..Status::default() };
        Ok(Self::read_only(record, Published::new(view, status), "this is a copy of the record"))
    }

    pub fn audit(&self) -> &AuditIntake {
        &self.audit
    }

    /// The latest view. Until the status is `ready` it is the one restored from the database, or empty.
    pub fn view(&self) -> Arc<View> {
        self.published.view()
    }

    pub fn status(&self) -> Status {
        let (mut status, outbox) = (self.published.status(), self.record.outbox());
        for receiver in &mut status.receivers {
            receiver.waiting = outbox.borrow().waiting.get(receiver.name.as_str()).copied().unwrap_or_default();
        }
        status
    }

    /// See `Published::versions`.
    pub fn versions(&self) -> [u64; 2] {
        self.published.versions()
    }

    pub fn capacity(&self) -> &Tables<Capacity> {
        self.capacity.get_or_init(|| Tables::of_capacity(self.published.clone(), self.resilience.clone()))
    }

    pub fn policy_moves(&self) -> &Tables<PolicyMoves> {
        self.policy_moves.get_or_init(|| Tables::of_policy_moves(self.published.clone()))
    }

    pub fn resilience(&self) -> &Tables<Resilience> {
        &self.resilience
    }

    pub fn record(&self) -> &Record {
        &self.record
    }

    /// Those that stand now.
    pub fn acknowledgements(&self) -> Acknowledgements {
        self.record.acknowledgements()
    }

    /// Returns once the acknowledgement is in the record, in place of any earlier one.
    pub async fn acknowledge(&self, cause: &str, by: Option<&str>, note: &str) -> Result<Acknowledgement, Refusal> {
        self.ask_recorder(cause, by, Some(note)).await?.ok_or(Refusal::NoSuchCause)
    }

    /// Succeeds too if the cause is open and has no acknowledgement.
    pub async fn withdraw(&self, cause: &str, by: Option<&str>) -> Result<(), Refusal> {
        self.ask_recorder(cause, by, None).await.map(drop)
    }

    async fn ask_recorder(
        &self,
        cause: &str,
        by: Option<&str>,
        note: Option<&str>,
    ) -> Result<Option<Acknowledgement>, Refusal> {
        let (not_recorded, (reply, answer)) = (|why: &str| Refusal::NotRecorded(why.to_owned()), oneshot::channel());
        let command =
            Command::Acknowledge { cause: cause.into(), by: by.map(Into::into), note: note.map(Into::into), reply };
        self.commands.as_ref().map_err(|why| not_recorded(why))?.send(command).ok();
        answer.await.unwrap_or_else(|_| Err(not_recorded("Bayplan is stopping")))
    }
}

/// Starts `work` each time that this replica becomes the writer, and drops it when the replica no longer is.
fn spawn_while_leading<F: Future + Send>(
    writer: &Writer,
    shutdown: &CancellationToken,
    work: impl Fn(Record) -> F + Send + 'static,
) {
    let mut leading = writer.leading();
    tokio::spawn(shutdown.clone().run_until_cancelled_owned(async move {
        loop {
            let working = leading.borrow_and_update().clone().map(&work);
            let working = async {
                futures::future::OptionFuture::from(working).await;
                std::future::pending().await
            };
            tokio::select! {
                () = working => {}
                changed = leading.changed() => if changed.is_err() { return },
            }
        }
    }));
}

async fn open_writer(
    database: Option<Location>,
    name: Option<Text>,
    links: &Links,
    key: Option<&Path>,
) -> Result<Writer> {
    match database {
        Some(Location::Postgres(postgres)) => {
            let name = name.context("with PostgreSQL, the cluster needs a name; pass --cluster-name")?;
            let writer = Writer::open_shared(&postgres, &name, &links.root, key).await?;
            tracing::info!("keeping the history of {name} in {postgres}");
            Ok(writer)
        }
        Some(Location::File(path)) => {
            let mut writer = Writer::open_with_key(Some(&path), key).await?;
            writer.label(name);
            tracing::info!("keeping history in {}", path.display());
            Ok(writer)
        }
        None => Writer::open_with_key(None, key).await,
    }
}

fn first_published(writer: &Writer, settings: Arc<Settings>, status: Status) -> Arc<Published> {
    let restored = writer.restored();
    let status =
        Status { restored: restored.is_some(), last_contact: restored.as_ref().map(|view| view.time), ..status };
    let empty = || Arc::new(View::restore(system_time(), settings, Default::default(), Vec::new(), []));
    Published::new(restored.unwrap_or_else(empty), status)
}
