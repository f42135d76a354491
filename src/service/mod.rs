//! The tasks that join source, analysis and store, and the handle through which everything else reads their results.

mod board;
mod engine;
mod pace;
mod recorder;
mod reload;
mod sample;
mod saved;
mod status;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use self::board::Board;
use self::engine::Engine;
use self::recorder::{Note, Notes, Recorder};
pub use self::status::Status;
use crate::analysis::View;
use crate::model::{Cluster, words};
use crate::settings::Settings;
use crate::source::demo;
use crate::source::live::{self, Connection};
use crate::source::yaml::text;
use crate::store::{self, Record, Writer};

/// An event can hold a page of objects, so few may wait.
const WAITING_EVENTS: usize = 8;

pub enum Source {
    Live { kubeconfig: Option<PathBuf>, context: Option<String> },
    Files(Vec<PathBuf>),
    Sample,
}

pub struct Options {
    pub source: Source,
    pub settings: Arc<Settings>,
    /// The file that `settings` came from, to reload when it changes.
    pub settings_file: Option<PathBuf>,
    /// By default a live cluster has a file in the user's data folder, and the other sources keep nothing.
    pub database: Option<PathBuf>,
}

#[derive(Clone)]
pub struct Service {
    board: Arc<Board>,
    record: Record,
}

impl Service {
    /// Does not wait for an API server. The task ends with `Ok` once `shutdown` is cancelled and the database closed,
    /// or early with why it cannot go on.
    pub async fn start(options: Options, shutdown: CancellationToken) -> Result<(Self, JoinHandle<Result<()>>)> {
        let Options { source, settings, settings_file, database } = options;
        let (reloaded, in_force) = watch::channel(settings.clone());
        let (sender, events) = mpsc::channel(WAITING_EVENTS);
        let (writer, board, state) = match source {
            Source::Live { kubeconfig, context } => {
                let connection = Connection::find(kubeconfig.as_deref(), context.as_deref()).await?;
                let server = connection.server();
                let path = database.map_or_else(|| store::default_path(&server), Ok)?;
                let writer = Writer::open(Some(&path)).await?;
                tracing::info!("keeping history in {}", path.display());
                tokio::spawn(live::watch(connection, in_force.clone(), sender));
                let (board, restored) =
                    (first_board(&writer, settings, Status { server, ..Status::default() }), writer.restored());
                (writer, board, (Cluster::default(), restored, None))
            }
            Source::Files(paths) => {
                let saved = saved::load(paths.clone(), settings.clone()).await?;
                let mut writer = Writer::open(database.as_deref()).await?;
                writer.identify(&saved.identity)?;
                let server = words::some(paths.iter().map(|path| text::name(path)));
                let status = Status { server, from_files: true, connected: true, ..Status::default() };
                let (board, restored) = (first_board(&writer, settings, status), writer.restored());
                tokio::spawn(saved::follow(paths, in_force.clone(), sender, board.clone()));
                (writer, board, (saved.cluster, restored, saved.taken))
            }
            Source::Sample => {
                let (mut writer, mut script) = (Writer::open(None).await?, demo::script(engine::now()).peekable());
                let (cluster, view) = sample::replay(&mut script, &settings, &mut writer).await?;
                tokio::spawn(sample::follow(script, sender));
                let status =
                    Status { server: demo::NAME.to_owned(), sample: true, connected: true, ..Status::default() };
                let board = Arc::new(Board::new(view.clone().unwrap_or_default(), Status { ready: true, ..status }));
                (writer, board, (cluster, view, None))
            }
        };
        // A pipe, as in `--config <(...)`, cannot be read twice.
        if let Some(path) = settings_file.filter(|path| path.is_file()) {
            tokio::spawn(reload::follow(path, reloaded, board.clone()));
        }

        let (service, notes) =
            (Self { board: board.clone(), record: writer.record().clone() }, Arc::<Notes>::default());
        let recording = Recorder::new(writer, board.clone()).run(notes.clone());
        let engine = Engine::new(state, in_force, board, notes.clone());
        let analysing = async move {
            let outcome = engine.run(events, shutdown).await;
            notes.push(Note::Stop);
            Ok(outcome)
        };
        let recording = async { tokio::spawn(recording).await? };
        let task = tokio::spawn(async { tokio::try_join!(analysing, recording)?.0 });
        Ok((service, task))
    }

    /// The latest view. Until the status is `ready` it is the one restored from the database, or empty.
    pub fn view(&self) -> Arc<View> {
        self.board.view()
    }

    pub fn status(&self) -> Status {
        self.board.status()
    }

    /// A number that grows whenever the view, the history or what pages show of the status changes.
    pub fn changes(&self) -> watch::Receiver<u64> {
        self.board.changes()
    }

    pub fn record(&self) -> &Record {
        &self.record
    }
}

fn first_board(writer: &Writer, settings: Arc<Settings>, status: Status) -> Arc<Board> {
    let restored = writer.restored();
    let status =
        Status { restored: restored.is_some(), last_contact: restored.as_ref().map(|view| view.time), ..status };
    let empty = || Arc::new(View::restore(engine::now(), settings, Default::default(), Vec::new(), []));
    Arc::new(Board::new(restored.unwrap_or_else(empty), status))
}
