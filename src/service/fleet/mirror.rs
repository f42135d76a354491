//! A service for a cluster that another process watches. It follows the record in PostgreSQL.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use tokio::time::sleep;

use crate::engine::model::Text;
use crate::service::cluster::{Published, Service, Status};
use crate::store::{Follower, Postgres, plain_cause};

pub const POLL_INTERVAL: Duration = Duration::from_millis(500);

/// The work ends when the last handle is dropped.
pub async fn start(postgres: &Postgres, name: &Text) -> Result<Service> {
    let mut follower = Follower::new(postgres, name);
    let published =
        Published::new(Arc::default(), Status { is_copy: true, server: name.to_string(), ..Status::default() });
    refresh(&mut follower, &published).await?;

    let (record, weak) = (follower.record().clone(), Arc::downgrade(&published));
    tokio::spawn(async move {
        loop {
            sleep(POLL_INTERVAL).await;
            let Some(published) = weak.upgrade() else { return };
            if let Err(error) = refresh(&mut follower, &published).await {
                published
                    .report(|status| (status.connected, status.disconnect_cause) = (false, Some(error.to_string())));
            }
        }
    });
    Ok(Service::read_only(record, published, "only the cluster's collector writes its record, so do it there"))
}

async fn refresh(follower: &mut Follower, published: &Published) -> Result<()> {
    let stepped = follower.step().await.map_err(|error| anyhow!(plain_cause(&error)))?;
    let (state, has_changed) = stepped.ok_or_else(|| anyhow!("the cluster is no longer in the database"))?;
    if has_changed {
        published.set_view(follower.view(), |_| {});
    }
    published.count(|status| status.last_contact = state.last_contact);
    published.report(|status| {
        let has_begun = state.last_contact.is_some();
        (status.ready, status.restored, status.connected) = (has_begun, has_begun, state.trouble.is_none());
        (status.uid, status.disconnect_cause, status.collector) = (state.uid, state.trouble, state.collector);
    });
    Ok(())
}
