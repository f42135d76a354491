//! The acknowledgements that stand. Those that have ended are in the history.

use anyhow::{Context, Result};

use crate::engine::alerts::{Acknowledgement, Acknowledgements};
use crate::engine::model::Text;
use crate::store::db::{Transaction, query};
use crate::store::schema::{from_json, to_json};
use crate::store::seal::tables::ACKNOWLEDGEMENTS;
use crate::store::seal::{Cell, ShortHash};

pub async fn read(connection: &mut Transaction) -> Result<Acknowledgements> {
    let rows = query("SELECT cause, value FROM acknowledgements").all(connection).await?;
    let read = |(cause, json): (String, String)| -> Result<(Text, Acknowledgement)> {
        Ok((cause.into(), from_json(&json).context("an acknowledgement cannot be read")?))
    };
    rows.into_iter().map(read).collect()
}

/// The hashes of their rows, for the fingerprint.
pub fn hashes(all: &Acknowledgements) -> Result<Vec<ShortHash>> {
    let hash = |(cause, given): (&Text, &Acknowledgement)| {
        Ok(ACKNOWLEDGEMENTS.mark(&[Cell::Text(cause), Cell::Text(&to_json(given)?)]).hash)
    };
    all.iter().map(hash).collect()
}
