//! What each receiver has been told, and what it is about to be.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;

use super::notice::Notice;
use super::pace::Pace;
use crate::engine::model::Text;

/// By receiver. One that has left the settings keeps its account, so that it is put right if it returns.
#[derive(Clone, Debug, Default)]
pub struct Ledger(pub(super) BTreeMap<Text, Account>);

#[derive(Clone, Debug, Default)]
pub(super) struct Account {
    /// By cause.
    pub tracks: BTreeMap<Text, Track>,
    pub openings: Pace,
    pub endings: Pace,
}

/// One cause, for one receiver.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Track {
    /// Since when there has been news of it that was not sent yet.
    pub news_since: Option<Timestamp>,
    /// It was there before the receiver was.
    pub standing: bool,
    /// The kinds that could not be read when it was last seen.
    pub unread: Vec<Text>,
    /// What was sent. For Alertmanager, which is told again and again, it is kept up to date.
    pub told: Option<Arc<Notice>>,
    pub told_at: Option<Timestamp>,
    /// It has ended, and this waits for its turn.
    pub ending: Option<Arc<Notice>>,
}

impl Ledger {
    pub fn insert(&mut self, receiver: Text, cause: Text, track: Track) {
        self.0.entry(receiver).or_default().tracks.insert(cause, track);
    }

    fn get(&self, receiver: &Text, cause: &Text) -> Option<&Track> {
        self.0.get(receiver)?.tracks.get(cause)
    }

    fn tracks(&self) -> impl Iterator<Item = (&Text, &Text, &Track)> {
        let accounts = self.0.iter();
        accounts.flat_map(|(name, account)| account.tracks.iter().map(move |(cause, track)| (name, cause, track)))
    }

    /// The receiver, the cause and the present track, if any, of each that differs.
    pub fn changes_since<'a>(
        &'a self,
        earlier: &'a Self,
    ) -> impl Iterator<Item = (&'a Text, &'a Text, Option<&'a Track>)> {
        let gone = earlier.tracks().filter(|(receiver, cause, _)| self.get(receiver, cause).is_none());
        let changed = self.tracks().filter(|(receiver, cause, track)| earlier.get(receiver, cause) != Some(track));
        (gone.map(|(receiver, cause, _)| (receiver, cause, None)))
            .chain(changed.map(|(receiver, cause, track)| (receiver, cause, Some(track))))
    }
}
