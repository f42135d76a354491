//! A service for a cluster that another process watches. It follows the record in PostgreSQL.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use tokio::sync::{mpsc, watch};
use tokio::time::timeout;

use super::Service;
use super::audit::AuditIntake;
use super::published::Published;
use super::queue::Errand;
use super::status::Status;
use crate::engine::alerts::Refusal;
use crate::engine::model::Text;
use crate::store::{Follower, Postgres, plain_cause};

pub const POLL_EVERY: Duration = Duration::from_millis(500);

/// The work ends when the last handle is dropped.
pub async fn start(postgres: &Postgres, name: &Text) -> Result<Service> {
    let mut follower = Follower::new(postgres, name);
    let status = Status { is_copy: true, server: name.to_string(), ..Status::default() };
    let published = Arc::new(Published::new(Arc::default(), status));
    refresh(&mut follower, &published).await?;

    let (errands, mut asked) = mpsc::unbounded_channel();
    let (deliveries, settings) = (mpsc::channel(1).0, watch::channel(Arc::default()).1);
    let audit = AuditIntake { deliveries, settings, published: published.clone() };
    let service = Service::new(follower.record().clone(), errands, audit);
    tokio::spawn(async move {
        loop {
            match timeout(POLL_EVERY, asked.recv()).await {
                Ok(None) => return,
                Ok(Some(Errand::Acknowledge(_, reply))) => {
                    let why = "only the cluster's collector writes its record, so do it there";
                    reply.send(Err(Refusal::NotRecorded(why.to_owned()))).ok();
                }
                _ => {}
            }
            if let Err(error) = refresh(&mut follower, &published).await {
                published
                    .report(|status| (status.connected, status.disconnect_cause) = (false, Some(error.to_string())));
            }
        }
    });
    Ok(service)
}

async fn refresh(follower: &mut Follower, published: &Published) -> Result<()> {
    let stepped = follower.step().await.map_err(|error| anyhow!(plain_cause(&error)))?;
    let (standing, is_news) = stepped.ok_or_else(|| anyhow!("the cluster is no longer in the database"))?;
    if is_news {
        published.restore(follower.view());
    }
    published.count(|status| status.last_contact = standing.last_contact);
    published.report(|status| {
        let has_begun = standing.last_contact.is_some();
        (status.ready, status.restored, status.connected) = (has_begun, has_begun, standing.trouble.is_none());
        (status.uid, status.disconnect_cause, status.collector) = (standing.uid, standing.trouble, standing.collector);
    });
    Ok(())
}
