//! Plays the demo's script: its past at once, through the real analysis and store, and the rest as it comes due.

use std::iter::Peekable;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use tokio::sync::mpsc;

use super::saved::HEARTBEAT_INTERVAL;
use crate::demo::Step;
use crate::engine::analysis::{View, analyze};
use crate::engine::model::Cluster;
use crate::engine::settings::Settings;
use crate::service::cluster::clock::system_time;
use crate::service::cluster::{When, commits};
use crate::source::live::Event;
use crate::store::Writer;

const OUTAGE: &str = "the API server could not be reached";

/// Gives the cluster and the view as they are after the steps that lie in the past.
pub async fn replay(
    script: &mut Peekable<impl Iterator<Item = Step>>,
    context: Option<&str>,
    settings: &Arc<Settings>,
    writer: &mut Writer,
) -> Result<(Cluster, Option<Arc<View>>)> {
    let (mut cluster, mut view, start) = (Cluster::default(), None::<Arc<View>>, system_time());
    cluster.set_context(context);
    while let Some(Step { time, changes, gap_since }) = script.next_if(|step| step.time <= start) {
        let watched_until = gap_since.unwrap_or(time);
        while let Some(review) = view
            .as_ref()
            .and_then(|view| view.next_review.filter(|review| view.time < *review && *review < watched_until))
        {
            view = Some(record(&cluster, settings, view, review, writer).await?);
        }
        if let Some(since) = gap_since {
            writer.mark_alive(since).await?;
            writer.interrupt(OUTAGE).await;
        }
        changes.into_iter().for_each(|change| _ = cluster.apply(change));
        view = Some(record(&cluster, settings, view, time, writer).await?);
    }
    Ok((cluster, view))
}

async fn record(
    cluster: &Cluster,
    settings: &Arc<Settings>,
    previous: Option<Arc<View>>,
    time: Timestamp,
    writer: &mut Writer,
) -> Result<Arc<View>> {
    let view = Arc::new(analyze(cluster, settings, previous.as_deref(), time));
    writer.apply(commits::of_view(writer.head(), view.clone(), When::at(time), Default::default())).await?;
    Ok(view)
}

/// Runs until nothing reads the events any more, or the script ends.
pub async fn follow(script: impl Iterator<Item = Step>, events: mpsc::Sender<Event>) -> Result<()> {
    events.send(Event::Synced).await?;
    for step in script {
        while let Ok(wait) = Duration::try_from(step.time.duration_since(system_time()))
            && !wait.is_zero()
        {
            tokio::time::sleep(wait.min(HEARTBEAT_INTERVAL)).await;
            events.send(Event::Contact(system_time())).await?;
        }
        events.send(Event::Changes(step.changes)).await?;
    }
    Ok(())
}
