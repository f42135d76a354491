//! What the engine and others tell the recorder. The engine never waits for it, so a slow or full disk stops nothing else.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use jiff::Timestamp;
use tokio::sync::{Notify, oneshot, watch};

use crate::engine::alerts::{Acknowledgement, Refusal};
use crate::engine::analysis::View;
use crate::engine::history::Edits;
use crate::engine::model::Text;
use crate::store::{Audited, When};

/// Past this many waiting messages, a new view takes the place of the last.
pub const BACKLOG: usize = 32;

pub enum Message {
    Identified(Text, oneshot::Sender<Result<()>>),
    Seen(Observation),
    /// The last view still held at this time.
    Alive(Timestamp),
    /// Nothing is known from here to the next view, and why.
    Interrupted(String),
    /// As `Interrupted`, when the source is out of contact.
    Lost(String),
    /// The views that follow go on from the recollection with this number.
    Recalled(u64),
    Stop,
}

/// What the recorder does for others than the engine.
pub enum Errand {
    /// By its number in the outbox.
    Delivered(i64),
    Acknowledge(Acknowledging, oneshot::Sender<Result<Option<Acknowledgement>, Refusal>>),
}

/// Audit events, and where to say whether they were recorded.
pub type Delivery = (Audited, oneshot::Sender<Result<()>>);

pub struct Acknowledging {
    pub cause: Text,
    pub by: Option<String>,
    /// `None` takes it back.
    pub note: Option<String>,
}

#[derive(Clone)]
pub struct Observation {
    pub view: Arc<View>,
    /// Its place among the engine's evaluations, from 1. One that is skipped was served, and never recorded.
    pub number: u64,
    pub when: When,
    /// The writes to the cluster since the view before.
    pub edits: Edits,
}

#[derive(Default)]
pub struct Queue {
    messages: Mutex<VecDeque<Message>>,
    arrived: Notify,
    recollection: watch::Sender<Recollection>,
}

/// Its number, and the last view in the record if there is one.
pub type Recollection = (u64, Option<Arc<View>>);

impl Queue {
    fn messages(&self) -> MutexGuard<'_, VecDeque<Message>> {
        self.messages.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn push(&self, message: Message) {
        let mut messages = self.messages();
        if messages.len() >= BACKLOG {
            match (messages.back(), &message) {
                (_, Message::Alive(_)) => return,
                (Some(Message::Seen(_)), Message::Seen(_)) => drop(messages.pop_back()),
                _ => {}
            }
        }
        messages.push_back(message);
        self.arrived.notify_one();
    }

    /// Fails if the database is another cluster's.
    pub async fn identify(&self, cluster: Text) -> Result<()> {
        let (reply, answer) = oneshot::channel();
        self.push(Message::Identified(cluster, reply));
        answer.await?
    }

    /// The one word that goes back to the engine.
    pub fn recall(&self, number: u64, view: Option<Arc<View>>) {
        self.recollection.send_replace((number, view));
    }

    /// Each is given once.
    pub async fn recollection(&self) -> Recollection {
        self.recollection.subscribe().wait_for(|(number, _)| *number > 0).await.ok();
        self.recollection.send_replace(Recollection::default())
    }

    pub async fn next(&self) -> Message {
        loop {
            if let Some(message) = self.messages().pop_front() {
                return message;
            }
            self.arrived.notified().await;
        }
    }
}
