//! Sends checkpoints off the machine: to the log, and to webhook receivers.

use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;

use crate::engine::settings::Receiver;
use crate::store::{Record, Writer};

const INTERVAL: Duration = Duration::from_mins(15);

#[derive(Default)]
pub struct Checkpoints {
    /// The size of the last that was logged, and when.
    last: Option<(i64, Instant)>,
}

impl Checkpoints {
    pub async fn send_if_due(&mut self, writer: &mut Writer, receivers: &[Receiver], now: Timestamp) {
        if self.last.is_none_or(|(_, sent)| sent.elapsed() >= INTERVAL)
            && let Some(checkpoint) = self.log(writer.record())
            && let Err(error) = writer.queue_checkpoint(&checkpoint, receivers, now).await
        {
            tracing::warn!("cannot queue the checkpoint for its receivers: {error:#}");
        }
    }

    /// Gives the checkpoint, unless it was logged before.
    pub fn log(&mut self, record: &Record) -> Option<String> {
        let seal = record.seal();
        let checkpoint = seal.checkpoint().filter(|new| self.last.is_none_or(|(size, _)| size != new.size))?;
        if self.last.replace((checkpoint.size, Instant::now())).is_none() {
            tracing::info!("the record's public key is {}", seal.public_key()?);
        }
        let checkpoint = checkpoint.to_string();
        tracing::info!(checkpoint, "a checkpoint of the record, to be kept elsewhere");
        Some(checkpoint)
    }
}
