//! The sealed tables, and the marks that their rows stand for.

use std::collections::HashSet;

use anyhow::Result;

use super::mark::{Cell, Kind, Mark};
use crate::store::db::{Query, Row, Transaction, Value, query};

pub const IDS_PER_MILLISECOND: i64 = 1_000_000;
/// Few enough for any database's limit on parameters.
const ROWS_PER_STATEMENT: usize = 500;

pub struct Table {
    pub name: &'static str,
    /// In the order in which they are hashed. The first gives the row's time.
    columns: &'static [&'static str],
    kind: Kind,
}

macro_rules! tables {
    ($($constant:ident: $name:literal as $kind:ident ($($column:ident),*);)*) => {
        $(pub static $constant: Table =
            Table { name: $name, columns: &[$(stringify!($column)),*], kind: Kind::$kind };)*
        pub static ALL: &[&Table] = &[$(&$constant),*];
    };
}

tables! {
    HISTORY: "history" as Entry (id, type, subject, namespace, summary, manager, dating, pools, detail);
    BY_POOL: "history_by_pool" as Pool (id, pool, type, namespace);
    PRESENT: "present" as Begun (since, subject, part, item, value);
    PAST: "past" as Begun (since, subject, part, item, value, until, longest);
    ACTORS: "actors" as Actor (entry, revision, username, acting_as, audit_id, matched, microseconds);
    EXPECTED_WRITES: "clues" as ExpectedWrite (entry, object, verb, since, uid, version, alone);
    AUDIT_EVENTS: "audit_events" as AuditEvent (received, object, microseconds, audit_id, username, acting_as, verb,
        uid, version);
    AUDIT_MINUTES: "audit_minutes" as AuditMinute (minute);
    TALLIES: "tallies" as Tally (minute, most_errors, most_warnings, most_infos, errors, warnings, infos);
    ACKNOWLEDGEMENTS: "acknowledgements" as Acknowledgement (cause, value);
}

/// A value that is neither a number nor text equals none that was sealed.
pub fn cells(row: &Row) -> Vec<Cell<'_>> {
    let cells = row.0.iter().map(|value| match value {
        Value::Null => Cell::Null,
        Value::Number(number) => Cell::Number(*number),
        Value::Text(text) => Cell::Text(text),
        Value::Bytes(_) | Value::Garbled => Cell::Number(i64::MIN),
    });
    cells.collect()
}

impl From<&Cell<'_>> for Value {
    fn from(cell: &Cell) -> Self {
        match *cell {
            Cell::Null => Self::Null,
            Cell::Number(number) => number.into(),
            Cell::Text(text) => text.into(),
        }
    }
}

impl Table {
    pub fn select(&self, rest: &str) -> Query {
        query(format!("SELECT {} FROM {} {rest}", self.columns.join(", "), self.name))
    }

    pub fn mark(&self, row: &[Cell]) -> Mark {
        let time = match self.kind {
            Kind::Begun => return Mark::begun(row[0].number(), state_name(row), row[4].text()),
            Kind::Entry | Kind::Pool | Kind::Actor | Kind::ExpectedWrite => {
                row[0].number().div_euclid(IDS_PER_MILLISECOND)
            }
            // It is never pruned.
            Kind::Acknowledgement => i64::MAX,
            _ => row[0].number(),
        };
        Mark::new(self.kind, time, row)
    }

    /// For a row of `past`.
    pub fn end_mark(&self, row: &[Cell]) -> Option<Mark> {
        (self.name == PAST.name).then(|| Mark::ended(row[5].number(), state_name(row)))
    }

    /// Returns the mark of every row, even if the database skipped or changed it: only tampering does that.
    pub async fn insert<const N: usize>(
        &self,
        transaction: &mut Transaction,
        rows: &[[Cell<'_>; N]],
    ) -> Result<Vec<Mark>> {
        self.insert_new(transaction, rows).await?;
        Ok(rows.iter().map(|row| self.mark(row)).collect())
    }

    /// For rows that may have come before. Skips those whose key is taken, and returns the marks of the rest.
    pub async fn insert_new<const N: usize>(
        &self,
        transaction: &mut Transaction,
        rows: &[[Cell<'_>; N]],
    ) -> Result<Vec<Mark>> {
        let (mut marks, names) = (Vec::new(), self.columns.join(", "));
        for rows in rows.chunks(ROWS_PER_STATEMENT) {
            let mut insert = query(format!("INSERT INTO {} ({names})", self.name));
            insert.push_rows(rows).push(" ON CONFLICT DO NOTHING RETURNING ").push(&names);
            let given: HashSet<Mark> = rows.iter().map(|row| self.mark(row)).collect();
            let added = insert.rows(transaction).await?;
            // A trigger may have rewritten a row, and only what the writer made is signed.
            marks.extend(added.iter().map(|row| self.mark(&cells(row))).filter(|mark| given.contains(mark)));
        }
        Ok(marks)
    }

    /// `condition` has `bound` as `$1`. Gives the marks of the removal, and the rows.
    pub async fn remove(
        &self,
        transaction: &mut Transaction,
        condition: &'static str,
        bound: Cell<'_>,
    ) -> Result<(Vec<Mark>, Vec<Row>)> {
        let delete = format!("DELETE FROM {} WHERE {condition} RETURNING {}", self.name, self.columns.join(", "));
        let delete = match bound {
            Cell::Number(number) => query(delete).bind(number),
            _ => query(delete).bind(bound.text()),
        };
        let rows = delete.rows(transaction).await?;
        Ok((rows.iter().map(|row| Mark { is_removal: true, ..self.mark(&cells(row)) }).collect(), rows))
    }
}

fn state_name<'a>(row: &[Cell<'a>]) -> [&'a str; 3] {
    [1, 2, 3].map(|place| row[place].text())
}
