//! Keeps one sender running for each receiver in the settings, and shows how each is doing in the status.

use std::collections::BTreeMap;
use std::sync::Arc;

use tokio::sync::{mpsc, watch};
use tokio::task::{AbortHandle, JoinSet};

use super::clock::system_time;
use super::publish::{Published, Status};
use super::recorder::Command;
use crate::engine::model::Text;
use crate::engine::settings::{Receiver, Settings};
use crate::notify::{Links, Peer, ReceiverStatus, Report, Sender};
use crate::store::Record;

#[derive(Clone)]
pub struct Senders {
    pub links: Links,
    pub peer: Peer,
    pub published: Arc<Published>,
    pub commands: mpsc::UnboundedSender<Command>,
}

impl Senders {
    /// Runs until it is dropped, which also ends the senders.
    pub async fn run(self, record: Record, mut settings: watch::Receiver<Arc<Settings>>) {
        let mut tasks = JoinSet::new();
        let mut running: BTreeMap<Text, (watch::Sender<Receiver>, AbortHandle)> = BTreeMap::new();
        loop {
            let receivers = settings.borrow_and_update().notify.clone();
            self.published.report(|status| list(status, &receivers));
            let mut earlier = std::mem::take(&mut running);
            for receiver in receivers {
                let (updates, task) = earlier.remove(&receiver.name).unwrap_or_else(|| {
                    let (updates, own) = watch::channel(receiver.clone());
                    let (this, name) = (self.clone(), receiver.name.clone());
                    let report = move |report| this.handle(&name, report);
                    let sender = Sender::new(own, record.clone(), self.links.clone(), self.peer.clone(), report);
                    (updates, tasks.spawn(sender.run()))
                });
                updates.send_if_modified(|known| std::mem::replace(known, receiver.clone()) != receiver);
                running.insert(receiver.name, (updates, task));
            }
            earlier.values().for_each(|(_, task)| task.abort());
            while tasks.try_join_next().is_some() {}
            if settings.changed().await.is_err() {
                return std::future::pending().await;
            }
        }
    }

    fn handle(&self, name: &Text, report: Report) {
        if let Report::Finished(number) = report {
            // If the recorder has stopped, the message is sent again at the next start.
            self.commands.send(Command::RemoveFromOutbox(number)).ok();
            return;
        }
        let mut was_failing = false;
        self.published.report(|status| {
            if let Some(receiver) = status.receivers.iter_mut().find(|receiver| receiver.name == *name) {
                was_failing = receiver.failure.is_some();
                receiver.update(&report, system_time());
            }
        });
        match report {
            Report::Failed(cause) if !was_failing => tracing::warn!("cannot notify {name}: {cause}; retrying"),
            Report::GivenUp(why) => tracing::error!("gave up a notification to {name}: {why}"),
            Report::Healthy if was_failing => tracing::info!("no notification to {name} is failing any more"),
            _ => {}
        }
    }
}

/// Receivers that stay keep their counts.
fn list(status: &mut Status, receivers: &[Receiver]) {
    let of = |receiver: &Receiver| {
        let known = status.receivers.iter().find(|known| known.name == receiver.name).cloned();
        ReceiverStatus { name: receiver.name.clone(), kind: receiver.channel().as_str(), ..known.unwrap_or_default() }
    };
    status.receivers = receivers.iter().map(of).collect();
}
