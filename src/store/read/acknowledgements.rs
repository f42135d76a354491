//! The acknowledgements that stand. Those that have ended are in the history.

use anyhow::{Context, Result};
use imbl::ordmap::DiffItem;

use crate::engine::alerts::{Acknowledgement, Acknowledgements};
use crate::engine::model::Text;
use crate::store::db::{Transaction, query};
use crate::store::read::record::Record;
use crate::store::schema::{from_json, to_json};
use crate::store::seal::tables::ACKNOWLEDGEMENTS;
use crate::store::seal::{Cell, Mark};

impl Record {
    pub fn acknowledgements(&self) -> Acknowledgements {
        self.head().acknowledgements.clone()
    }
}

pub async fn read(connection: &mut Transaction) -> Result<Acknowledgements> {
    let rows = query("SELECT cause, value FROM acknowledgements").all(connection).await?;
    let read = |(cause, json): (String, String)| -> Result<(Text, Acknowledgement)> {
        Ok((cause.into(), from_json(&json).context("an acknowledgement cannot be read")?))
    };
    rows.into_iter().map(read).collect()
}

pub async fn write(transaction: &mut Transaction, old: &Acknowledgements, new: &Acknowledgements) -> Result<Vec<Mark>> {
    let (changes, mut marks): (Vec<_>, _) = (old.diff(new).collect(), Vec::new());
    for DiffItem::Add(cause, _) | DiffItem::Update { new: (cause, _), .. } | DiffItem::Remove(cause, _) in changes {
        marks.extend(ACKNOWLEDGEMENTS.remove(transaction, "cause = $1", Cell::Text(cause)).await?.0);
        if let Some(json) = new.get(cause).map(to_json).transpose()? {
            marks.extend(ACKNOWLEDGEMENTS.insert(transaction, &[[Cell::Text(cause), Cell::Text(&json)]]).await?);
        }
    }
    Ok(marks)
}
