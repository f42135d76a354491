//! Writers that share a record in PostgreSQL: one writes, and the others follow it until its lease runs out.

use std::path::Path;

use anyhow::{Context, Result};
use jiff::Timestamp;

use crate::engine::model::Text;
use crate::store::db::file;
use crate::store::db::postgres::{Postgres, Seat, take_requests};
use crate::store::seal::SigningKey;
use crate::store::write::opening::STOPPED;
use crate::store::write::writer::Writer;

const HANDED_OVER: &str = "Bayplan was not running, until another replica took over";

#[derive(Debug, PartialEq)]
pub enum Turn {
    /// With whether the record has changed.
    Writes(bool),
    /// It has read the record anew, and the time since that was last complete is an open gap.
    TookOver,
    /// With whether the record has changed.
    StandsBy(bool),
}

impl Writer {
    /// It writes nothing until `take_turn` has said so. `url` is where its pages are. A database that is away is no
    /// error, and one that refuses it is.
    pub async fn open_shared(postgres: &Postgres, name: &Text, url: &str, key: Option<&Path>) -> Result<Self> {
        let usual = file::data_folder().map(|folder| folder.join("postgres.key"));
        let key = key.or(usual.as_deref()).context("there is no home folder for a key; pass --signing-key FILE")?;
        postgres.check_writable().await?;
        let mut writer = Self::standing_by(postgres.reader(name), SigningKey::open(key)?);
        writer.seat = Some(Seat::new(postgres, name, url, &writer.record)?);
        Ok(writer)
    }

    /// To be called every second or so. One that `has_view` takes over from a writer that has long had none.
    pub async fn take_turn(&mut self, has_view: bool, now: Timestamp) -> Result<Turn> {
        if self.is_writing() {
            let requests = take_requests(&self.connection).await;
            let requests = self.note_failure(requests)?;
            for (cause, by, note) in &requests {
                // Whoever asked sees from the record whether it was done.
                self.acknowledge(&cause.as_str().into(), by.as_deref(), note.as_deref(), now).await.ok();
            }
            return Ok(Turn::Writes(!requests.is_empty()));
        }
        let turn = self.try_taking_over(has_view).await;
        self.note_failure(turn)
    }

    async fn try_taking_over(&mut self, has_view: bool) -> Result<Turn> {
        let seat = self.seat.as_mut().context("the database is closed")?;
        let Some(lease) = seat.claim(self.cluster.as_deref(), has_view).await? else {
            let is_news = seat.follower.step().await?.is_some_and(|(_, is_news)| is_news);
            seat.absence = Some(HANDED_OVER.to_owned());
            return Ok(Turn::StandsBy(is_news));
        };
        let ending = seat.absence.clone().unwrap_or_else(|| STOPPED.to_owned());
        self.connection = lease.writing;
        self.resume(&ending).await?;
        self.seat.iter_mut().for_each(|seat| seat.absence = None);
        self.turn.send_replace(Some(self.record.through(lease.sending)));
        Ok(Turn::TookOver)
    }

    /// With PostgreSQL, any failure ends the turn, and the record is read anew before the next.
    pub(in crate::store) fn step_down(&mut self, cause: &str) {
        let Some(seat) = &mut self.seat else { return };
        seat.absence.get_or_insert_with(|| cause.to_owned());
        seat.stop_renewing();
        self.turn.send_if_modified(|turn| turn.take().is_some());
    }
}
