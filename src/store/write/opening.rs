//! Makes a writer, and has it take up a record where that was left.

use std::path::Path;

use anyhow::Result;
use tokio::sync::watch;

use crate::store::db::Source;
use crate::store::db::file::{self, Database};
use crate::store::outbox;
use crate::store::read::record::{Head, Record};
use crate::store::seal::SigningKey;
use crate::store::write::resume;
use crate::store::write::writer::Writer;

pub const STOPPED: &str = "Bayplan was not running";

impl Writer {
    /// With no path, the record is kept in memory. Whatever time has passed since the last run is an open gap.
    pub async fn open(path: Option<&Path>) -> Result<Self> {
        Self::open_with_key(path, None).await
    }

    /// The signing key is by default beside the file, and for a record in memory it is kept nowhere.
    pub async fn open_with_key(path: Option<&Path>, key: Option<&Path>) -> Result<Self> {
        match path {
            Some(path) => Self::open_file(path, key, file::CHECKED_AT_START).await,
            None => {
                let key = key.map_or_else(SigningKey::passing, SigningKey::open)?;
                Self::of_sqlite(Database::in_memory().await?, key).await
            }
        }
    }

    /// A file of more than `checked_at_start` bytes is left to `remaining_check`.
    pub async fn open_file(path: &Path, key: Option<&Path>, checked_at_start: u64) -> Result<Self> {
        let database = Database::open(&std::path::absolute(path)?, checked_at_start).await?;
        let key = SigningKey::open(key.unwrap_or(&file::default_key(path)?))?;
        let writer = Self::of_sqlite(database, key).await.map_err(|error| file::refusal(path, &error))?;
        Ok(Self { path: Some(path.to_owned()), ..writer })
    }

    async fn of_sqlite(Database { connection, readers, lock, is_checked }: Database, key: SigningKey) -> Result<Self> {
        let mut writer = Self { connection, is_checked, _lock: lock, ..Self::standing_by(readers, key) };
        writer.resume(STOPPED).await?;
        writer.turn.send_replace(Some(writer.record.clone()));
        Ok(writer)
    }

    /// One that cannot write yet.
    pub(in crate::store) fn standing_by(readers: Source, key: SigningKey) -> Self {
        Self {
            connection: readers.clone(),
            record: Record::new(readers, Head::default()),
            turn: watch::Sender::default(),
            path: None,
            seat: None,
            key,
            pruning: Default::default(),
            edits: Default::default(),
            notifying: Default::default(),
            cluster: None,
            name: None,
            causes: 0,
            is_checked: true,
            _lock: None,
        }
    }

    /// Reads all that it knows of the record anew. `ending` is why the record stops where it does.
    pub(in crate::store) async fn resume(&mut self, ending: &str) -> Result<()> {
        let mut transaction = self.connection.begin().await?;
        let seal = resume::take_seal(&mut transaction, &self.record.source, &self.key).await?;
        let head = resume::read_head(&mut transaction, seal, ending, None).await?;
        for number in self.seat.iter().flat_map(|seat| &seat.delivered).copied().collect::<Vec<_>>() {
            outbox::remove(&mut transaction, number).await?;
        }
        let (log, waiting) = (outbox::read_log(&mut transaction).await?, outbox::count(&mut transaction).await?);
        transaction.commit().await?;

        self.seat.iter_mut().for_each(|seat| seat.delivered.clear());
        self.cluster = self.cluster.take().or_else(|| head.seal.terms.extent.cluster.clone());
        (self.causes, self.edits) = (head.open_gap.iter().count(), Default::default());
        (self.notifying.log, self.notifying.next) = (log.into(), None);
        *self.record.head() = head;
        self.record.outbox.send_modify(|outbox| outbox.waiting = waiting);
        Ok(())
    }

    /// Checks a file that was too large to check at the start, on a connection of its own. Gives what is wrong with it.
    pub fn remaining_check(&self) -> impl Future<Output = Option<anyhow::Error>> + use<> {
        let path = self.path.clone().filter(|_| !self.is_checked);
        async move { file::find_damage(&path?).await }
    }
}
