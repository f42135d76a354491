//! How an acknowledgement that reaches a standby gets to the writer.

use std::time::Duration;

use anyhow::{Result, bail};
use tokio::time::{Instant, sleep};

use super::seat::Seat;
use crate::engine::model::Text;
use crate::store::db::{Source, query};

/// A second more than a request stands.
const PATIENCE: Duration = Duration::from_secs(5);
const POLL_EVERY: Duration = Duration::from_millis(100);

impl Seat {
    /// Returns once it is in the record. With no `note`, it asks that the cause's acknowledgement be taken back.
    pub async fn ask_writer(&mut self, cause: &Text, by: Option<&str>, note: Option<&str>) -> Result<()> {
        let before = self.follower.record().acknowledgements().remove(cause);
        let mut transaction = self.postgres.unfenced(&self.name).begin().await?;
        let insert = query("INSERT INTO requests (cause, username, note) VALUES (?, ?, ?)");
        insert.bind(cause.as_str()).bind(by).bind(note).execute(&mut transaction).await?;
        transaction.commit().await?;

        let deadline = Instant::now() + PATIENCE;
        while Instant::now() < deadline {
            sleep(POLL_EVERY).await;
            self.follower.step().await?;
            let now = self.follower.record().acknowledgements().remove(cause);
            if now.is_some() == note.is_some() && (now.is_none() || now != before) {
                return Ok(());
            }
        }
        bail!("this replica stands by, and the one that writes did not answer")
    }
}

/// The cause, the user and the note of each, oldest first.
pub async fn take_requests(writing: &Source) -> Result<Vec<(String, Option<String>, Option<String>)>> {
    let take = "WITH taken AS (DELETE FROM requests RETURNING *)
        SELECT cause, username, note FROM taken WHERE asked > now() - INTERVAL '4 seconds' ORDER BY number";
    let mut transaction = writing.begin().await?;
    let requests = query(take).all(&mut transaction).await?;
    transaction.commit().await?;
    Ok(requests)
}
