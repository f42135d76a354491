//! What the recorder is sent. The analyzer never waits for the recorder, so a slow or full disk stops nothing else.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use jiff::Timestamp;
use tokio::sync::{Notify, oneshot, watch};

use crate::engine::analysis::View;
use crate::engine::history::Edits;
use crate::engine::model::Text;
use crate::service::cluster::When;

/// Past this many waiting messages, a new view takes the place of the last.
pub const MAX_WAITING: usize = 32;

pub enum Message {
    Identified(Text, oneshot::Sender<Result<()>>),
    Seen(Observation),
    /// The last view still held at this time.
    Alive(Timestamp),
    /// Nothing is known from here to the next view, and why.
    Interrupted(String),
    /// As `Interrupted`, when the source is disconnected.
    Lost(String),
    /// The views that follow answer the `request_resume` with this number.
    Resumed(u64),
    Stop,
}

pub struct Observation {
    pub view: Arc<View>,
    pub when: When,
    /// The writes to the cluster since the view before.
    pub edits: Edits,
    /// Why states since the view before are missing, if some are.
    pub gap: Option<&'static str>,
    /// The publisher waits a moment for this.
    pub recorded: oneshot::Sender<()>,
}

#[derive(Default)]
pub struct Queue {
    messages: Mutex<VecDeque<Message>>,
    arrived: Notify,
    resume_request: watch::Sender<(u64, Option<Arc<View>>)>,
}

impl Queue {
    fn messages(&self) -> MutexGuard<'_, VecDeque<Message>> {
        self.messages.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn push(&self, mut message: Message) {
        let mut messages = self.messages();
        if messages.len() >= MAX_WAITING {
            match (messages.back(), &mut message) {
                (_, Message::Alive(_)) => return,
                (Some(Message::Seen(_)), Message::Seen(new)) => {
                    messages.pop_back();
                    new.gap = Some("the database could not keep up");
                }
                _ => {}
            }
        }
        messages.push_back(message);
        self.arrived.notify_one();
    }

    /// Fails if the database is another cluster's.
    pub async fn identify(&self, uid: Text) -> Result<()> {
        let (reply, answer) = oneshot::channel();
        self.push(Message::Identified(uid, reply));
        answer.await?
    }

    /// Asks the analyzer to go on from the record's last view, which knows since when each finding is open.
    pub fn request_resume(&self, number: u64, view: Option<Arc<View>>) {
        self.resume_request.send_replace((number, view));
    }

    /// Each request is given once.
    pub async fn resume_request(&self) -> (u64, Option<Arc<View>>) {
        self.resume_request.subscribe().wait_for(|(number, _)| *number > 0).await.ok();
        self.resume_request.send_replace((0, None))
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
