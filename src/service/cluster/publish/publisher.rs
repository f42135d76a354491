//! Publishes a watched cluster's views, in order, and says how current the latest is. Only the analyzer's task has one.

use std::collections::VecDeque;
use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use futures::future::OptionFuture;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep_until, timeout_at};

use super::published::Published;
use crate::engine::alerts::unlisted_essentials;
use crate::engine::analysis::View;
use crate::engine::model::Text;
use crate::notify::Peer;
use crate::service::cluster::clock::system_time;
use crate::source::live::Progress;

/// A view is stale once a change has waited this long to be in one.
pub const MAX_LAG: Duration = Duration::from_secs(5);
/// A view is published once it is in the database, so that its history is there too, or after this long if sooner.
const RECORDING_TIMEOUT: Duration = Duration::from_millis(300);
const FIRST_RECORDING_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Publisher {
    pub status: Arc<Published>,
    peer: Peer,
    unpublished: VecDeque<Unpublished>,
    has_published: bool,
    is_behind: bool,
    /// How often the connection has been lost.
    pub outages: u64,
}

struct Unpublished {
    view: Arc<View>,
    first_change: Instant,
    outages: u64,
    recorded: oneshot::Receiver<()>,
    deadline: Instant,
}

impl Publisher {
    pub fn new(status: Arc<Published>, peer: Peer) -> Self {
        Self { status, peer, unpublished: VecDeque::new(), has_published: false, is_behind: false, outages: 0 }
    }

    /// The view is published when the result is used or dropped. `outages` is the count as of the view's snapshot.
    pub fn publish_when_recorded(
        &mut self,
        view: Arc<View>,
        first_change: Instant,
        outages: u64,
    ) -> oneshot::Sender<()> {
        let (sender, recorded) = oneshot::channel();
        let deadline = Instant::now() + if self.has_published { RECORDING_TIMEOUT } else { FIRST_RECORDING_TIMEOUT };
        self.unpublished.push_back(Unpublished { view, first_change, outages, recorded, deadline });
        sender
    }

    /// Waits until there is a view to publish or the latest has become stale. It may be cancelled at any point.
    pub async fn step(&mut self, oldest_unanalyzed: Option<Instant>) {
        let oldest = self.unpublished.front().map(|next| next.first_change).or(oldest_unanalyzed);
        let lag = oldest.map(|oldest| oldest.elapsed()).filter(|lag| *lag >= MAX_LAG);
        if std::mem::replace(&mut self.is_behind, lag.is_some()) != lag.is_some() {
            self.status.report(|status| status.behind_since = lag.and_then(|lag| system_time().checked_sub(lag).ok()));
        } else if let Some(lag) = lag {
            self.status.count(|status| status.behind_since = system_time().checked_sub(lag).ok());
        }
        let falls_behind = oldest.filter(|_| !self.is_behind).map(|oldest| sleep_until(oldest + MAX_LAG));
        let recorded = self.unpublished.front_mut().map(|next| timeout_at(next.deadline, &mut next.recorded));
        tokio::select! {
            Some(_) = OptionFuture::from(recorded) => self.publish_next(),
            Some(()) = OptionFuture::from(falls_behind) => {}
            else => pending().await,
        }
    }

    fn publish_next(&mut self) {
        let Some(Unpublished { view, outages, .. }) = self.unpublished.pop_front() else { return };
        let is_connected = outages == self.outages;
        self.has_published = true;
        self.peer.update(|context| context.is_disconnected = !is_connected || unlisted_essentials(&view).is_some());
        self.status.set_view(view, |status| {
            (status.ready, status.restored) = (true, false);
            if is_connected {
                (status.connected, status.disconnect_cause) = (true, None);
            }
        });
    }

    /// Shows a view from the record, until there is one of the cluster.
    pub fn restore(&self, view: Arc<View>) {
        let time = view.time;
        if !self.has_published {
            self.status.set_view(view, |status| {
                (status.restored, status.last_contact) = (true, status.last_contact.or(Some(time)))
            });
        }
    }

    pub fn identify(&self, uid: Text) {
        self.peer.update(|context| context.uid = Some(uid.clone()));
        self.status.report(|status| status.uid = Some(uid));
    }

    pub fn set_listing(&self, progress: Option<Progress>) {
        self.status.report(|status| {
            status.disconnect_cause.take_if(|_| progress.is_some() && !self.has_published);
            status.listing = progress;
        });
    }

    /// The status stays disconnected until the view of a later snapshot is published.
    pub fn disconnect(&mut self, cause: String) {
        self.outages += 1;
        self.peer.update(|context| context.is_disconnected = true);
        self.status.report(|status| {
            status.disconnects += u64::from(status.connected);
            (status.connected, status.disconnect_cause, status.listing) = (false, Some(cause), None);
        });
    }
}
