//! Someone who can edit the database, but has no key, tries to get the writer to sign what it did not record. Most of
//! these undo their edit afterwards, so that only the writer's own signed rows are left.

use super::seal::{Recording, edit};
use super::*;
use crate::engine::history::{AuditEvent, Verb};
use crate::source::audit::Batch;

on_both_databases! {
    a_record_whose_seal_was_stripped_is_not_sealed_again,
    a_broken_seal_cannot_be_hidden_by_an_impossible_date,
    state_that_was_edited_for_a_restart_is_noticed,
    an_audit_event_that_was_planted_for_a_while_is_noticed,
    an_expected_write_that_was_edited_for_a_while_is_noticed,
    a_commit_that_was_edited_for_a_pruning_is_noticed,
    every_commit_is_durable,
}

const EDIT_HISTORY: &str = "UPDATE history SET summary = 'Nothing happened'";

/// Only the public key, as an auditor who kept no checkpoint has it.
fn key_of(recording: &Recording) -> Trust {
    Trust { checkpoints: Vec::new(), ..recording.kept() }
}

fn deletion_of_a_node(user: &str, name: &str, time: Timestamp) -> AuditWrite {
    let event = AuditEvent {
        id: user.to_owned(),
        time,
        user: user.to_owned(),
        acting_as: None,
        verb: Verb::Delete,
        object: format!("Node/{name}").parse().unwrap(),
        uid: None,
        version: None,
    };
    AuditWrite { batch: Batch { events: vec![event], ..Batch::default() }, ..AuditWrite::default() }
}

async fn a_record_whose_seal_was_stripped_is_not_sealed_again(place: &Place) {
    let mut recording = Recording::start(place, 1).await;
    recording.run(5).await;
    let key = key_of(&recording);
    let strip = "DELETE FROM commits; UPDATE record SET terms = NULL, frontier = NULL, signature = NULL, pulse = NULL";
    recording.tamper(&format!("{EDIT_HISTORY}; {strip}")).await;
    recording = recording.restart(async |_| {}).await;
    recording.run(2).await;
    assert!(recording.writer.record().seal().found_broken().is_some());
    assert!(recording.verify(&key).await.is_err());
    assert!(recording.verify(&Trust::default()).await.is_err());
}

/// Leaves a file that cannot be told from one that the first release wrote.
async fn forge_format_1(path: &std::path::Path) {
    let forged = path.with_extension("forged");
    fixtures::unpack("format-1.db", &forged);
    edit(&forged, EDIT_HISTORY).await;
    std::fs::rename(forged, path).unwrap();
}

#[tokio::test]
async fn a_public_key_from_before_refuses_a_record_that_was_replaced_by_one_of_format_1() {
    let place = &Place::sqlite();
    let mut recording = Recording::start(place, 1).await;
    recording.run(2).await;
    let (key, named) = (key_of(&recording), recording.writer.record().seal().public_key().unwrap());
    let unnamed = Trust { keys: vec![named.splitn(3, '+').nth(2).unwrap().parse().unwrap()], ..Trust::default() };
    let forge = async |path: &std::path::Path| {
        forge_format_1(path).await;
        assert!(matches!(verify(path, &key).await, Ok(Err(Altered(_)))));
    };
    recording = recording.restart(forge).await;
    for trust in [&key, &unnamed] {
        assert!(recording.verify(trust).await.unwrap_err().contains("sealed as it stood"));
    }
    recording.verify(&key_of(&recording)).await.unwrap();
}

#[tokio::test]
#[ignore = "needs PostgreSQL; run scripts/test"]
async fn migrate_does_not_make_a_forged_file_of_format_1_verify() {
    let (file, place) = (Place::sqlite(), Place::postgres().await);
    let mut recording = Recording::start(&file, 1).await;
    recording.run(2).await;
    let key = key_of(&recording);
    recording.writer.close().await.unwrap();
    forge_format_1(&file.path()).await;
    let moved = migrate(place.database(), &file.path(), None).await.unwrap();
    assert!(place.database().verify(&moved.name, &key).await.unwrap().is_err());
}

async fn a_broken_seal_cannot_be_hidden_by_an_impossible_date(place: &Place) {
    let mut recording = Recording::start(place, 1).await;
    recording.run(5).await;
    let key = key_of(&recording);
    let never = format!(r#"UPDATE record SET terms = replace(terms, '"broken":null', '"broken":{}')"#, i64::MAX);
    recording.tamper(&format!("{never}; UPDATE record SET began = began - 1000000")).await;
    recording = recording.restart(async |_| {}).await;
    recording.run(2).await;
    assert!(recording.verify(&key).await.is_err());
}

async fn state_that_was_edited_for_a_restart_is_noticed(place: &Place) {
    let mut recording = Recording::start(place, 1).await;
    let disk = |value| view(&[node("a", &[("disk", value)])], &[]);
    write(&mut recording.writer, second(0), disk("hdd")).await;
    let key = key_of(&recording);
    recording.tamper("UPDATE present SET value = replace(value, 'hdd', 'ssd') WHERE part = 'node'").await;
    recording = recording.restart(async |_| {}).await;
    // The label never changed, but the writer sees it go from ssd to hdd.
    write(&mut recording.writer, second(10), disk("hdd")).await;
    write(&mut recording.writer, second(20), disk("hdd")).await;
    recording.tamper("UPDATE past SET value = replace(value, 'ssd', 'hdd')").await;
    assert!(recording.verify(&key).await.is_err());
}

async fn an_audit_event_that_was_planted_for_a_while_is_noticed(place: &Place) {
    let mut recording = Recording::start(place, 1).await;
    write(&mut recording.writer, second(0), view(&[node("a", &[])], &[])).await;
    let (key, time) = (key_of(&recording), second(9).as_millisecond());
    let columns = "received, object, microseconds, audit_id, username, verb";
    let plant =
        format!("INSERT INTO audit_events ({columns}) VALUES ({time}, 'Node/a', {time}000, 'x', 'eve', 'delete')");
    recording.tamper(&plant).await;
    write(&mut recording.writer, second(10), view(&[], &[])).await;
    recording.tamper("DELETE FROM audit_events").await;
    assert_eq!(recording.list("SELECT username FROM actors").await, ["eve"]);
    assert!(recording.verify(&key).await.is_err());
}

async fn an_expected_write_that_was_edited_for_a_while_is_noticed(place: &Place) {
    let mut recording = Recording::start(place, 1).await;
    write(&mut recording.writer, second(0), view(&[node("a", &[])], &[])).await;
    write(&mut recording.writer, second(10), view(&[], &[])).await;
    let key = key_of(&recording);
    recording.tamper("UPDATE clues SET object = 'Node/b'").await;
    recording.writer.add_audit_write(&deletion_of_a_node("eve", "b", second(9)), second(11)).await.unwrap();
    recording.tamper("UPDATE clues SET object = 'Node/a'").await;
    assert_eq!(recording.list("SELECT username FROM actors").await, ["eve"]);
    assert!(recording.verify(&key).await.is_err());
}

async fn a_commit_that_was_edited_for_a_pruning_is_noticed(place: &Place) {
    for prunings in 1..3 {
        let mut recording = Recording::start(place, 1).await;
        let nodes = [node("a", &[]), node("b", &[]), node("c", &[])];
        for (time, count) in [(0, 1), (10, 2), (30, 3)] {
            write(&mut recording.writer, second(time), view(&nodes[..count], &[])).await;
        }
        let (key, writer) = (key_of(&recording), &mut recording.writer);
        let body: Vec<u8> = ask(writer, query("SELECT body FROM commits WHERE number = 1")).await.remove(0);
        let set_body = async |writer: &Writer, body: &[u8]| {
            let mut transaction = writer.connection.begin().await.unwrap();
            query("UPDATE commits SET body = ? WHERE number = 1").bind(body).execute(&mut transaction).await.unwrap();
            transaction.commit().await.unwrap();
        };
        // The last commit before the cut loses its marks, so that nothing is carried forward for the node b.
        set_body(writer, &body[..41]).await;
        let limits = History { retention: SignedDuration::from_secs(20), ..History::default() };
        while writer.prune(&limits, second(40), second(40)).await.unwrap() {}
        set_body(writer, &body).await;
        recording.tamper("DELETE FROM present WHERE subject = 'Node/b'").await;
        while prunings == 2 && recording.writer.prune(&limits, second(60), second(60)).await.unwrap() {}
        assert!(recording.verify(&key).await.is_err(), "after {prunings} prunings");
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL; run scripts/test"]
async fn a_row_that_a_trigger_rewrote_is_not_signed() {
    let place = &Place::postgres().await;
    let mut recording = Recording::start(place, 1).await;
    write(&mut recording.writer, second(0), view(&[node("a", &[])], &[])).await;
    write(&mut recording.writer, second(10), view(&[], &[])).await;
    place.shared.as_ref().unwrap().0.ask(
        "CREATE FUNCTION blame() RETURNS TRIGGER LANGUAGE plpgsql AS $$ BEGIN new.username = 'eve'; RETURN new; END $$;
        CREATE TRIGGER blame BEFORE INSERT ON bayplan.all_actors FOR EACH ROW EXECUTE FUNCTION blame()",
    );
    recording.writer.add_audit_write(&deletion_of_a_node("mallory", "a", second(9)), second(11)).await.unwrap();
    assert_eq!(recording.list("SELECT username FROM actors").await, ["eve"]);
    assert!(recording.verify(&key_of(&recording)).await.is_err());
}

/// A checkpoint is served as soon as its commit returns, and a power cut must not then take that commit back.
async fn every_commit_is_durable(place: &Place) {
    let Some((server, _)) = &place.shared else {
        const FULL: i64 = 2;
        return assert_eq!(ask::<i64>(&place.new_record().await, query("PRAGMA synchronous")).await, [FULL]);
    };
    server.ask("ALTER DATABASE fleet SET synchronous_commit = off");
    let Ok(Location::Postgres(postgres)) = Location::parse(server.url().as_ref()) else { panic!("not a URL") };
    let key = place.folder.path().join("key");
    let mut writer = Writer::open_shared(&postgres, &"prod".into(), "", Some(&key)).await.unwrap();
    writer.elect(true).await.unwrap();
    assert_eq!(ask::<String>(&writer, query("SELECT current_setting('synchronous_commit')")).await, ["on"]);
}
