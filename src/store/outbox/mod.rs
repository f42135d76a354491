//! The messages that wait for each receiver, and what each has been told.

mod notifier;

use std::collections::BTreeMap;

use anyhow::{Context, Result};

pub use self::notifier::Notifier;
use crate::engine::alerts::{AlertState, Message, Notice, NotificationLog, Plan};
use crate::store::db::{Transaction, query};
use crate::store::schema::{from_json, to_json};

/// For one receiver. Past this, its oldest messages go.
const MAX_WAITING: i64 = 10_000;

#[derive(Default)]
pub struct Outbox {
    /// Grows, and wakes those who watch, when a message is queued or what was told changes.
    pub version: u64,
    /// How many messages, by receiver.
    pub waiting: BTreeMap<String, u64>,
}

pub struct Queued {
    /// The order in the outbox.
    pub number: i64,
    /// The same whenever it is sent, and unlike any other database's.
    pub id: String,
    pub message: Message,
}

/// A receiver's oldest messages with a number above `after`.
pub async fn queued(snapshot: &mut Transaction, receiver: &str, after: i64, limit: usize) -> Result<Vec<Queued>> {
    let select = "SELECT number, id, message FROM outbox WHERE receiver = ? AND number > ? ORDER BY number LIMIT ?";
    let select = query(select).bind(receiver).bind(after).bind(i64::try_from(limit)?);
    let rows: Vec<(i64, String, String)> = select.all(snapshot).await?;
    rows.into_iter().map(|(number, id, json)| Ok(Queued { number, id, message: from_json(&json)? })).collect()
}

/// What a receiver has been told is open.
pub async fn firing(snapshot: &mut Transaction, receiver: &str) -> Result<Vec<Notice>> {
    let select = query("SELECT value FROM announced WHERE receiver = ?").bind(receiver);
    let rows: Vec<String> = select.all(snapshot).await?;
    let alerts = rows.iter().map(|json| from_json(json)).collect::<Result<Vec<AlertState>, _>>()?;
    Ok(alerts.iter().filter_map(|alert| alert.sent.as_deref()).cloned().collect())
}

async fn read_log(connection: &mut Transaction) -> Result<NotificationLog> {
    let select = query("SELECT receiver, cause, value FROM announced");
    let (rows, mut log): (Vec<(String, String, String)>, _) =
        (select.all(connection).await?, NotificationLog::default());
    for (receiver, cause, json) in rows {
        let alert = from_json(&json).with_context(|| format!("what {receiver} was told cannot be read"))?;
        log.insert(receiver.into(), cause.into(), alert);
    }
    Ok(log)
}

/// By receiver.
pub async fn count(connection: &mut Transaction) -> Result<BTreeMap<String, u64>> {
    let select = query("SELECT receiver, count(*) FROM outbox GROUP BY receiver");
    Ok(select.all::<(String, u64)>(connection).await?.into_iter().collect())
}

/// `log` is the one that is stored.
async fn write(transaction: &mut Transaction, log: &NotificationLog, plan: &Plan) -> Result<()> {
    for (receiver, cause, alert) in plan.log.changes_since(log) {
        let named = |sql| query(sql).bind(receiver.as_str()).bind(cause.as_str());
        named("DELETE FROM announced WHERE receiver = ? AND cause = ?").execute(transaction).await?;
        if let Some(alert) = alert {
            let insert = named("INSERT INTO announced (receiver, cause, value) VALUES (?, ?, ?)");
            insert.bind(to_json(alert)?).execute(transaction).await?;
        }
    }
    for (receiver, message) in &plan.messages {
        enqueue(transaction, receiver, message).await?;
    }
    Ok(())
}

async fn enqueue(transaction: &mut Transaction, receiver: &str, message: &Message) -> Result<()> {
    let insert = query("INSERT INTO outbox (receiver, id, message) VALUES (?, ?, ?)").bind(receiver);
    insert.bind(format!("msg_{:032x}", fastrand::u128(..))).bind(to_json(message)?).execute(transaction).await?;
    let trim = "DELETE FROM outbox WHERE receiver = ?1
        AND number <= (SELECT number FROM outbox WHERE receiver = ?1 ORDER BY number DESC LIMIT 1 OFFSET ?2)";
    if query(trim).bind(receiver).bind(MAX_WAITING).execute(transaction).await? > 0 {
        tracing::warn!("{MAX_WAITING} messages wait for {receiver}, so its oldest is dropped");
    }
    Ok(())
}

pub async fn remove(connection: &mut Transaction, number: i64) -> Result<()> {
    query("DELETE FROM outbox WHERE number = ?").bind(number).execute(connection).await?;
    Ok(())
}
