//! Whatever is done to a record behind the writer's back, `verify` notices; and whatever the writer does, it passes.

use std::path::Path;

use sqlx::{ConnectOptions, Connection, Executor};

use super::*;
use crate::engine::history::{AuditEvent, Verb};
use crate::source::audit::Batch;
use crate::store::seal::tables::HISTORY;
use crate::store::seal::{Cell, Seal, check, sweep};

on_both_databases! {
    the_first_alteration_is_named,
    what_is_left_by_pruning_verifies_against_every_checkpoint,
    a_write_between_a_cut_and_its_sweep_verifies,
    the_oldest_hashes_are_folded_and_the_rest_still_verifies,
    neither_a_restart_nor_pruning_makes_an_alteration_good,
    a_change_of_key_must_be_known_to_whoever_verifies,
}

/// They are not part of the record. Every other table is sealed, so a new one cannot be forgotten.
const UNSEALED: [&str; 7] =
    ["_sqlx_migrations", "label", "sqlite_sequence", "vocabulary", "outbox", "announced", "audit_files"];

pub struct Recording<'a> {
    place: &'a Place,
    pub writer: Writer,
    world: World,
    step: i64,
}

impl<'a> Recording<'a> {
    pub async fn start(place: &'a Place, seed: u64) -> Self {
        let mut writer = place.new_record().await;
        writer.identify("cluster").unwrap();
        Self { place, writer, world: World::new(seed), step: 0 }
    }

    pub fn now(&self) -> Timestamp {
        second(self.step * 20)
    }

    /// Changes, gaps, audit events and acknowledgements.
    pub async fn run(&mut self, steps: usize) {
        for _ in 0..steps {
            self.step += 1;
            let (now, step, writer) = (self.now(), self.step, &mut self.writer);
            let view = write(writer, now, self.world.step()).await;
            let event = |(name, verb): (&&str, Verb)| AuditEvent {
                id: format!("{step}{verb}"),
                time: now,
                user: format!("user\0{}", step % 3),
                acting_as: (step % 2 == 0).then(|| "bob".to_owned()),
                verb,
                object: format!("Node/{name}").parse().unwrap(),
                uid: None,
                version: Some("1".into()),
            };
            let events = World::NODES.iter().flat_map(|name| [(name, Verb::Create), (name, Verb::Delete)]).map(event);
            let batch = Batch { events: events.collect(), minutes: [now.as_millisecond()].into(), ..Batch::default() };
            writer.add_audit_write(&AuditWrite { batch, ..AuditWrite::default() }, now).await.unwrap();
            if let Some(finding) = view.totals().findings.first() {
                let commit =
                    commits::of_acknowledgement(writer.head(), &finding.cause, Some("carol"), Some("mine\0"), now);
                writer.apply_acknowledgement(commit.unwrap().unwrap()).await.unwrap();
            }
            writer.mark_alive(now + SignedDuration::from_secs(1)).await.unwrap();
            if step % 10 == 0 {
                writer.interrupt("it rained").await;
            }
        }
    }

    /// Verifies after each piece, as the process may die after any.
    pub async fn prune(&mut self, steps_kept: i64) {
        let limits = History { retention: SignedDuration::from_secs(steps_kept * 20), ..History::default() };
        while self.writer.prune(&limits, self.now(), self.now()).await.unwrap() {
            self.verify(&Trust::default()).await.unwrap();
        }
    }

    pub async fn verify(&self, trust: &Trust) -> Result<Verified, String> {
        self.place.verify(trust).await.unwrap().map_err(|Altered(place)| place)
    }

    pub fn kept(&self) -> Trust {
        let seal = self.writer.record().seal();
        let keys = vec![seal.public_key().unwrap().parse().unwrap()];
        Trust { checkpoints: vec![("kept".to_owned(), seal.checkpoint().unwrap().clone())], keys }
    }

    /// What `verify` says after some SQL, which is then undone. `None` if the database refused it.
    pub async fn after(&mut self, sql: &str) -> Option<Result<Verified, String>> {
        let mut transaction = self.writer.connection.begin().await.unwrap();
        for statement in sql.split(';') {
            query(statement).execute(&mut transaction).await.ok().filter(|rows| *rows > 0)?;
        }
        Some(check(&mut transaction, &Trust::default()).await.unwrap().map_err(|Altered(place)| place))
    }

    /// Runs statements behind the writer's back. Each must change a row.
    pub async fn tamper(&self, sql: &str) {
        let mut transaction = self.writer.connection.begin().await.unwrap();
        for statement in sql.split(';') {
            assert!(query(statement).execute(&mut transaction).await.unwrap() > 0, "{statement}");
        }
        transaction.commit().await.unwrap();
    }

    pub async fn list(&mut self, sql: &str) -> Vec<String> {
        ask(&self.writer, query(sql)).await
    }

    pub async fn restart(self, meanwhile: impl AsyncFnOnce(&Path)) -> Self {
        self.writer.close().await.unwrap();
        meanwhile(&self.place.path()).await;
        Self { writer: self.place.reopen().await, ..self }
    }
}

pub async fn edit(path: &Path, sql: &'static str) {
    let mut connection = file::options(path).connect().await.unwrap();
    assert!(connection.execute(sql).await.unwrap().rows_affected() > 0);
    connection.close().await.unwrap();
}

#[tokio::test]
async fn every_column_of_every_sealed_table_is_missed_when_it_is_altered() {
    let place = &Place::sqlite();
    let (mut recording, mut random) = (Recording::start(place, 3).await, fastrand::Rng::with_seed(16));
    recording.run(25).await;
    recording.prune(12).await;
    while recording.writer.record().acknowledgements().is_empty() {
        recording.run(1).await;
    }
    recording.verify(&recording.kept()).await.unwrap();

    let tables = recording.list("SELECT name FROM sqlite_schema WHERE type = 'table'").await;
    for table in tables.iter().filter(|table| !UNSEALED.contains(&table.as_str())) {
        let columns = recording.list(&format!("SELECT name FROM pragma_table_info('{table}')")).await;
        let types = recording.list(&format!("SELECT type FROM pragma_table_info('{table}')")).await;
        let key = recording.list(&format!("SELECT name FROM pragma_table_info('{table}') WHERE pk")).await.join(", ");
        let key = if key.is_empty() { "rowid" } else { &key };
        let altered = |(column, of_type): (&String, &String)| match of_type.as_str() {
            "INTEGER" => format!("coalesce({column}, 0) + 1"),
            "TEXT" => format!("coalesce({column}, '') || ' '"),
            _ => format!("unhex(hex({column}) || '00')"),
        };
        let altered: Vec<String> = columns.iter().zip(&types).map(altered).collect();
        let mut alterations: Vec<String> = columns
            .iter()
            .zip(&altered)
            .map(|(column, value)| format!("UPDATE {table} SET {column} = {value}"))
            .collect();
        alterations.push(format!("DELETE FROM {table}"));
        alterations.push(format!("INSERT INTO {table} SELECT {} FROM {table}", altered.join(", ")));
        for alteration in alterations {
            // A row's new key may be taken, and the last row's never is.
            let mut outcome = None;
            for place in [random.u32(..), 0] {
                let pick = format!("ORDER BY 1 DESC LIMIT 1 OFFSET {place} % (SELECT count(*) FROM {table})");
                let sql = format!("{alteration} WHERE ({key}) = (SELECT {key} FROM {table} {pick})");
                outcome = recording.after(&sql).await;
                if outcome.is_some() {
                    break;
                }
            }
            assert!(outcome.unwrap_or_else(|| panic!("not done: {alteration}")).is_err(), "missed: {alteration}");
        }
    }
}

async fn the_first_alteration_is_named(place: &Place) {
    let mut recording = Recording::start(place, 3).await;
    recording.run(30).await;
    let ids = recording.list("SELECT id || '' FROM history WHERE id % 10 = 1 ORDER BY id").await;
    let (early, late) = (&ids[1], &ids[ids.len() - 1]);
    let swap = format!(
        "UPDATE history SET id = 1 WHERE id = {early}; UPDATE history SET id = {early} WHERE id = {late};
        UPDATE history SET id = {late} WHERE id = 1"
    );
    let insert = format!(
        "INSERT INTO history (id, type, subject, namespace, summary, manager, dating, pools, detail)
        SELECT id + 500, type, '', '', '', NULL, '', '[]', '' FROM history WHERE id = {early}"
    );
    let entry = format!("history entry {early} ");
    for (sql, place, write_verb) in [
        (format!("UPDATE history SET summary = '' WHERE id IN ({late}, {early})"), &*entry, "edited"),
        (format!("DELETE FROM history WHERE id IN ({late}, {early})"), &entry, "deleted"),
        (swap, &entry, "edited"),
        (insert, "501 ", "inserted"),
        ("UPDATE past SET value = '{}' WHERE part = 'node'".to_owned(), " node, in the table `past`)", "edited"),
        ("UPDATE actors SET username = 'mallory'".to_owned(), "the actor of an entry", "edited"),
    ] {
        let told = recording.after(&sql).await.expect(&sql).unwrap_err();
        assert!(told.contains(place) && told.contains(write_verb), "{sql}: {told}");
    }
}

async fn what_is_left_by_pruning_verifies_against_every_checkpoint(place: &Place) {
    for seed in 0..2 {
        let (mut recording, mut trust) = (Recording::start(place, seed).await, Trust::default());
        for steps_kept in [9, 3, 14, 1] {
            recording.run(12).await;
            trust.checkpoints.extend(recording.kept().checkpoints);
            recording.prune(steps_kept).await;
            recording = recording.restart(async |_| {}).await;
            let whole = recording.verify(&trust).await.unwrap();
            assert!(whole.pruned.is_some() && !whole.is_being_pruned);
        }
        assert_eq!(recording.verify(&trust).await.unwrap().outdated.len(), 3);
    }
}

async fn a_write_between_a_cut_and_its_sweep_verifies(place: &Place) {
    let mut recording = Recording::start(place, 0).await;
    let web = workload("Deployment/shop/web", &[], &[]);
    let (sound, broken) = (|| view(&[], std::slice::from_ref(&web)), || view(&[], &[stranded(web.clone(), second(0))]));
    let (writer, limits) =
        (&mut recording.writer, History { retention: SignedDuration::from_secs(1), ..History::default() });
    write(writer, second(0), broken()).await;
    write(writer, second(1), sound()).await;
    assert!(writer.prune(&limits, second(110), second(110)).await.unwrap());
    // Its tally is of the minute that the cut falls in.
    write(writer, second(111), broken()).await;
    while writer.prune(&limits, second(110), second(110)).await.unwrap() {}
    recording.verify(&Trust::default()).await.unwrap();
}

async fn the_oldest_hashes_are_folded_and_the_rest_still_verifies(place: &Place) {
    let mut recording = Recording::start(place, 1).await;
    recording.run(2).await;
    let first = recording.kept();
    let mut seal = Seal::clone(&recording.writer.record().seal());
    let mut transaction = recording.writer.connection.begin().await.unwrap();
    for _ in 0..1100 {
        seal.append(&mut transaction, &recording.writer.key, seal.time, Vec::new()).await.unwrap();
    }
    transaction.commit().await.unwrap();
    recording = recording.restart(async |_| {}).await;
    let later = recording.kept();
    recording.run(3).await;
    recording.prune(1).await;
    let seal = recording.writer.record().seal();
    let mut transaction = recording.writer.connection.begin().await.unwrap();
    assert!(sweep(&seal, &mut transaction, 10).await.unwrap());
    transaction.commit().await.unwrap();
    assert_eq!(recording.list("SELECT span || '' FROM pruned_commits WHERE span > 1").await, ["1024"]);
    recording.verify(&later).await.unwrap();
    assert!(place.verify(&first).await.unwrap_err().to_string().contains("too old"));
}

async fn neither_a_restart_nor_pruning_makes_an_alteration_good(place: &Place) {
    for sql in ["UPDATE present SET since = 1 WHERE part = 'surroundings'", "UPDATE record SET alive = alive + 5000"] {
        let mut recording = Recording::start(place, 2).await;
        recording.run(5).await;
        recording.tamper(sql).await;
        recording = recording.restart(async |_| {}).await;
        recording.run(5).await;
        let limits = History { retention: SignedDuration::from_secs(20), ..History::default() };
        while recording.writer.prune(&limits, recording.now(), recording.now()).await.unwrap() {}
        assert!(recording.verify(&Trust::default()).await.is_err(), "{sql}");
    }
}

#[tokio::test]
async fn a_kept_checkpoint_shows_a_rollback_and_a_rewrite_with_the_key() {
    let place = &Place::sqlite();
    let mut recording = Recording::start(place, 4).await;
    recording.run(3).await;
    let copy = place.folder.path().join("copy.db");
    backup(&place.path(), &copy).await.unwrap();
    recording.run(3).await;
    let kept = recording.kept();
    recording = recording.restart(async |path| std::fs::rename(&copy, path).unwrap()).await;
    recording.verify(&Trust::default()).await.unwrap();
    assert!(recording.verify(&kept).await.unwrap_err().contains("rolled back"));
    recording.run(9).await;
    recording.verify(&Trust::default()).await.unwrap();
    assert!(recording.verify(&kept).await.unwrap_err().contains("rewritten"));

    let (kept, mut seal) = (recording.kept(), Seal::clone(&recording.writer.record().seal()));
    let mut row = [Cell::Text("[]"); 9];
    row[0] = Cell::Number(entries::first_id(START));
    let mut transaction = recording.writer.connection.begin().await.unwrap();
    let marks = HISTORY.insert(&mut transaction, &[row]).await.unwrap();
    seal.append(&mut transaction, &recording.writer.key, seal.time, marks).await.unwrap();
    transaction.commit().await.unwrap();
    assert!(recording.verify(&kept).await.unwrap_err().contains("another time than its own"));
}

async fn a_change_of_key_must_be_known_to_whoever_verifies(place: &Place) {
    let mut recording = Recording::start(place, 5).await;
    recording.run(2).await;
    let mut trust = recording.kept();
    recording = recording.restart(async |path| std::fs::remove_file(path.with_extension("db.key")).unwrap()).await;
    recording.run(2).await;
    assert!(recording.verify(&trust).await.unwrap_err().contains("a key that was not given"));
    assert!(recording.verify(&recording.kept()).await.is_err());
    trust.keys.push(recording.kept().keys.remove(0));
    assert_eq!(recording.verify(&trust).await.unwrap().keys.len(), 2);
}

#[tokio::test]
async fn a_migrated_record_is_sealed_as_it_stood_and_can_be_pruned() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("old.db");
    fixtures::unpack("format-1.db", &path);
    // As if the last run had died while it pruned.
    edit(&path, "UPDATE record SET pruned = began + (latest - began) / 4").await;
    let mut writer = Writer::open(Some(&path)).await.unwrap();
    let whole = verify(&path, &Trust::default()).await.unwrap().unwrap();
    let now = whole.seal.migrated().unwrap() + SignedDuration::from_secs(5);

    let entries = all(writer.record(), &Filter::default(), 1000).await;
    let edited = entries.iter().find(|entry| entry.kind == EntryType::ConstraintsChanged).unwrap();
    let event = AuditEvent {
        id: "old".to_owned(),
        time: edited.time,
        user: "alice".to_owned(),
        acting_as: None,
        verb: Verb::Edit,
        object: edited.subject.clone().unwrap(),
        uid: None,
        version: Some("1".into()),
    };
    let batch = Batch { events: vec![event], ..Batch::default() };
    writer.add_audit_write(&AuditWrite { batch, ..AuditWrite::default() }, now).await.unwrap();
    let hers = all(writer.record(), &Filter { actor: Some("alice".to_owned()), ..Filter::default() }, 10).await;
    assert_eq!(hers.last().map(|entry| entry.id), Some(edited.id));

    for retention in [now.duration_since(entries[entries.len() / 3].time), SignedDuration::from_secs(1)] {
        while writer.prune(&History { retention, ..History::default() }, now, now).await.unwrap() {
            verify(&path, &Trust::default()).await.unwrap().unwrap();
        }
    }
    assert!(writer.record().seal().terms.dropped > 0);
}
