//! What waits for receivers, and who is credited with an entry.

use super::*;
use crate::engine::history::{AuditEvent, Verb};
use crate::source::audit::{Batch, Position};

on_both_databases! {
    a_message_waits_through_a_restart_until_it_is_delivered_and_is_queued_once,
    an_actor_and_the_position_in_its_log_outlast_a_restart,
}

/// With a receiver `chat`, and a cause for each name.
pub fn alarming(names: &[&str]) -> View {
    let broken = |name: &&str| {
        let mut broken = stranded(workload(&format!("Deployment/shop/{name}"), &[], &[]), second(0));
        broken.findings[0].cause = (*name).into();
        broken
    };
    let mut view = view(&[node("w1", &[])], &names.iter().map(broken).collect::<Vec<_>>());
    view.settings = Settings::parse("notify: [{name: chat, webhook: {url: 'http://chat'}, after: 0s}]").unwrap().into();
    view
}

pub async fn waiting(record: &Record) -> Vec<String> {
    let queued = record.queued("chat", 0, 10).await.unwrap();
    queued.iter().flat_map(|it| &it.message.notices).map(|it| format!("{:?} {}", it.kind, it.cause)).collect()
}

async fn a_message_waits_through_a_restart_until_it_is_delivered_and_is_queued_once(place: &Place) {
    let mut writer = place.new_record().await;
    for (step, names) in (0..).zip([&[][..], &["a"], &["a", "b"]]) {
        write(&mut writer, second(step * 600), alarming(names)).await;
    }
    let first = writer.record().queued("chat", 0, 1).await.unwrap().remove(0);
    writer.close().await.unwrap();

    let mut writer = place.reopen().await;
    write(&mut writer, second(1800), alarming(&["a", "b"])).await;
    assert_eq!(waiting(writer.record()).await, ["Opened a", "Opened b"]);
    assert_eq!(writer.record().queued("chat", 0, 1).await.unwrap()[0].id, first.id);
    writer.mark_delivered(first.number).await.unwrap();
    write(&mut writer, second(2400), alarming(&["b"])).await;
    writer.notify(second(3000)).await.unwrap();
    assert_eq!(waiting(writer.record()).await, ["Opened b", "Resolved a"]);
    assert_eq!(writer.record().outbox().borrow().waiting["chat"], 2);
    assert_eq!(writer.record().firing("chat").await.unwrap().len(), 1);
}

async fn an_actor_and_the_position_in_its_log_outlast_a_restart(place: &Place) {
    let mut writer = place.new_record().await;
    write(&mut writer, second(0), view(&[node("w1", &[]), node("w2", &[])], &[])).await;
    write(&mut writer, second(10), view(&[node("w2", &[])], &[])).await;
    let event = AuditEvent {
        id: "1".to_owned(),
        time: second(9),
        user: "a\0nn".to_owned(),
        acting_as: None,
        verb: Verb::Delete,
        object: "Node/w1".parse().unwrap(),
        uid: None,
        version: None,
    };
    for offset in [5, 7] {
        let batch = Batch { events: vec![event.clone()], minutes: [START].into(), ..Batch::default() };
        let position = Some(Position { file: "log".to_owned(), offset, sample: String::new() });
        writer.add_audit_write(&AuditWrite { batch, position, gone: Vec::new() }, second(11)).await.unwrap();
    }
    writer.close().await.unwrap();

    let writer = place.reopen().await;
    let hers = all(writer.record(), &Filter { actor: Some(event.user.clone()), ..Filter::default() }, 10).await;
    assert!(matches!(&hers[..], [only] if only.actor.as_ref().unwrap().user == event.user), "{hers:?}");
    assert!(matches!(&writer.record().audit_positions().await.unwrap()[..], [only] if only.offset == 7));
    assert_eq!(writer.record().audited().len(), 1);
}
