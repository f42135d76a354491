//! A made-up notification, to try a receiver with.

use jiff::{SignedDuration, Timestamp};

use super::alertmanager;
use super::destination::Destination;
use super::links::Links;
use crate::engine::alerts::{Message, Notice, NoticeType, alert_labels};
use crate::engine::settings::{Channel, Receiver};

/// Long enough to outlast a route's `group_wait`.
const FIRES_FOR: SignedDuration = SignedDuration::from_mins(5);

/// Tries once. The error is a clause with no secret in it.
pub async fn send_sample(receiver: &Receiver, links: &Links) -> Result<(), String> {
    let destination = Destination::read(receiver).await.map_err(|failure| failure.cause)?;
    let (now, id) = (Timestamp::now(), format!("msg_{:032x}", fastrand::u128(..)));
    // The sample should take the route that real alerts will.
    let literal = receiver.namespaces.iter().find(|pattern| !pattern.contains(['*', '?']));
    let namespace = literal.or(receiver.labels.get("namespace")).map_or("default", |name| name.as_str());
    let notice = Notice {
        severity: receiver.min_severity,
        labels: alert_labels(receiver, namespace, receiver.min_severity),
        subjects: vec![format!("Deployment/{namespace}/sample")],
        subject_count: 1,
        ..Notice::new(NoticeType::Opened, "test", "test", "This is a test from Bayplan. Nothing is wrong.", now)
    };
    let outcome = if receiver.channel() == Channel::Alertmanager {
        let mut alert = alertmanager::alert(&notice, &receiver.name, now, now, links);
        alert["endsAt"] = serde_json::json!(now.saturating_add(FIRES_FOR).unwrap_or(now));
        destination.send_alerts(&[alert]).await
    } else {
        destination.send(&id, &Message { time: now, is_initial: false, notices: vec![notice] }, links).await
    };
    outcome.unwrap_or_else(Some).map_or(Ok(()), |failure| Err(failure.cause))
}
