//! What a commit says of one row: its kind, its time, and a hash of its values.

use std::time::{Duration, Instant};

use serde::Serialize;

use super::tree::sha256;

/// Each number is part of the format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    Entry = 1,
    /// A row of `present` or `past`, without its end.
    Begun = 2,
    /// The end of a row of `past`.
    Ended = 3,
    Actor = 4,
    ExpectedWrite = 5,
    AuditEvent = 6,
    AuditMinute = 7,
    Tally = 8,
    Acknowledgement = 9,
    /// No commit has these: they follow from the entries.
    Pool = 10,
    /// The hash of a row that the writer read back to name an actor. Some commit must have added that row.
    Evidence = 11,
}

impl Kind {
    pub const STORED: [Self; 10] = [
        Self::Entry,
        Self::Begun,
        Self::Ended,
        Self::Actor,
        Self::ExpectedWrite,
        Self::AuditEvent,
        Self::AuditMinute,
        Self::Tally,
        Self::Acknowledgement,
        Self::Evidence,
    ];

    /// Whether such a row always has the time of its commit, so that none can be put into the past.
    pub fn is_of_its_commit(self) -> bool {
        matches!(self, Self::Entry | Self::Begun | Self::Ended)
    }

    /// Whether anything but pruning removes such a row.
    pub fn is_removable(self) -> bool {
        matches!(self, Self::AuditEvent | Self::Tally | Self::Acknowledgement)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Cell<'a> {
    Null,
    Number(i64),
    Text(&'a str),
}

impl<'a> Cell<'a> {
    pub fn maybe(text: Option<&'a str>) -> Self {
        text.map_or(Self::Null, Self::Text)
    }

    pub fn number(self) -> i64 {
        if let Self::Number(number) = self { number } else { 0 }
    }

    pub fn text(self) -> &'a str {
        if let Self::Text(text) = self { text } else { "" }
    }
}

pub type ShortHash = [u8; 16];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Mark {
    pub time: i64,
    pub kind: Kind,
    pub is_removal: bool,
    /// An entry that only says that pods moved. These are pruned before the rest.
    pub is_movement: bool,
    pub hash: ShortHash,
    /// For `Begun`, the `hash` that its `Ended` will have.
    pub end: ShortHash,
}

impl Mark {
    pub fn new(kind: Kind, time: i64, row: &[Cell]) -> Self {
        Self { time, kind, is_removal: false, is_movement: false, hash: hash(kind, row), end: ShortHash::default() }
    }

    /// `name` is the subject, part and item.
    pub fn begun(since: i64, name: [&str; 3], value: &str) -> Self {
        let [subject, part, item] = name;
        let row = [subject, part, item, value].map(Cell::Text);
        Self { end: Self::ended(since, name).hash, ..Self::new(Kind::Begun, since, &row) }
    }

    pub fn ended(until: i64, name: [&str; 3]) -> Self {
        Self::new(Kind::Ended, until, &name.map(Cell::Text))
    }

    pub fn as_evidence(self) -> Self {
        Self { kind: Kind::Evidence, ..self }
    }

    /// The mark of the row itself, and what this one adds to the number of such rows.
    pub fn counted(self) -> (Self, i64) {
        (Self { is_removal: false, is_movement: false, ..self }, if self.is_removal { -1 } else { 1 })
    }
}

/// With what it took to work them out.
#[derive(Default)]
pub struct Marks {
    pub list: Vec<Mark>,
    pub cost: Duration,
}

impl Marks {
    pub fn add(&mut self, make: impl FnOnce() -> Mark) {
        let started = Instant::now();
        self.list.push(make());
        self.cost += started.elapsed();
    }

    pub fn append(&mut self, other: Self) {
        self.list.extend(other.list);
        self.cost += other.cost;
    }
}

fn hash(kind: Kind, row: &[Cell]) -> ShortHash {
    let mut bytes = Vec::with_capacity(1 + row.iter().map(|cell| 9 + cell.text().len()).sum::<usize>());
    bytes.push(kind as u8);
    for cell in row {
        let (tag, number) = match *cell {
            Cell::Null => (0, 0),
            Cell::Number(number) => (1, number),
            Cell::Text(text) => (2, text.len() as i64),
        };
        bytes.push(tag);
        bytes.extend_from_slice(&number.to_be_bytes());
        bytes.extend_from_slice(cell.text().as_bytes());
    }
    *sha256(&[&bytes]).first_chunk().unwrap_or(&ShortHash::default())
}
