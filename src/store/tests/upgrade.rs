//! Records as the releases wrote them open whole, can be added to and pruned, and still verify under the public key
//! and the checkpoint that the release gave out.

use std::fs::read_to_string;

use super::seal::Recording;
use super::*;

/// `demo` is `format-2.db`, and in `postgres-format-1.sql` also the cluster that `migrate` made of it. `upgraded` is
/// the cluster that it made of `format-1.db`, with a pruning under way.
fn kept_from_the_release(name: &str) -> Trust {
    let read = |extension| read_to_string(fixtures::folder().join(name).with_extension(extension)).unwrap();
    let checkpoints = vec![(name.to_owned(), read("checkpoint").parse().unwrap())];
    Trust { checkpoints, keys: vec![read("pub").parse().unwrap()] }
}

/// Adds a view and prunes the older half. Returns `trust` with the writer's own key added.
async fn carry_on(mut writer: Writer, entries_before: &[Entry], mut trust: Trust) -> Trust {
    assert!(entries_before.len() > 50 && writer.record().seal().found_broken().is_none());
    assert_eq!(all(writer.record(), &Filter::default(), 1000).await, entries_before);
    let now = Timestamp::now();
    write(&mut writer, now, World::new(1).step()).await;
    let retention = now.duration_since(entries_before[entries_before.len() / 3].time);
    while writer.prune(&History { retention, ..History::default() }, now, now).await.unwrap() {}
    trust.keys.push(writer.record().seal().public_key().unwrap().parse().unwrap());
    writer.close().await.unwrap();
    trust
}

#[tokio::test]
async fn sqlite_files_of_formats_1_and_2() {
    for format in [1, 2] {
        let place = Place::sqlite();
        fixtures::unpack(&format!("format-{format}.db"), &place.path());
        let entries = all(&Record::open_copy(&place.path()).await.unwrap().0, &Filter::default(), 1000).await;
        let trust = if format == 1 { Trust::default() } else { kept_from_the_release("demo") };
        if format == 2 {
            place.verify(&trust).await.unwrap().unwrap();
            place.reopen().await.close().await.unwrap();
            place.verify(&trust).await.unwrap().unwrap();
        }
        let trust = carry_on(place.reopen().await, &entries, trust).await;
        assert!(place.verify(&trust).await.unwrap().unwrap().pruned.is_some());
    }
}

#[tokio::test]
async fn a_crash_between_the_upgrade_of_format_1_and_its_seal_does_no_harm() {
    let place = Place::sqlite();
    fixtures::unpack("format-1.db", &place.path());
    let upgraded = file::Database::open(&place.path(), u64::MAX).await.unwrap();
    upgraded.connection.close().await;
    drop(upgraded);
    place.reopen().await.close().await.unwrap();
    assert!(place.verify(&Trust::default()).await.unwrap().unwrap().seal.migrated().is_some());
}

#[tokio::test]
#[ignore = "needs PostgreSQL; run scripts/test"]
async fn a_postgres_database_of_format_1() {
    let (server, folder) = (server::PostgresServer::start(), tempfile::tempdir().unwrap());
    let (dump, key) = (folder.path().join("dump.sql"), folder.path().join("key"));
    fixtures::unpack("postgres-format-1.sql", &dump);
    let mut restore = server.psql("fleet", "SET ROLE bayplan");
    restore.args(["--set=ON_ERROR_STOP=1", "--file=-"]).stdin(std::fs::File::open(dump).unwrap());
    let restored = restore.output().unwrap();
    assert!(restored.status.success(), "{restored:?}");
    let Ok(Location::Postgres(postgres)) = Location::parse(server.url().as_ref()) else { panic!("not a URL") };

    let mut before = Vec::new();
    for name in ["demo", "upgraded"].map(Text::from) {
        postgres.verify(&name, &kept_from_the_release(&name)).await.unwrap().unwrap();
        before.push((all(Follower::new(&postgres, &name).record(), &Filter::default(), 1000).await, name));
    }
    assert_eq!(postgres.signed_out().await.unwrap(), [""; 0]);
    assert_eq!(server.ask("SELECT max(format) FROM bayplan.formats"), "1", "readers do not migrate");
    for (entries, name) in before {
        let mut writer = Writer::open_shared(&postgres, &name, "", Some(&key)).await.unwrap();
        assert_eq!(writer.elect(true).await.unwrap(), Leadership::Acquired);
        postgres.verify(&name, &kept_from_the_release(&name)).await.unwrap().unwrap();
        let trust = carry_on(writer, &entries, kept_from_the_release(&name)).await;
        assert!(postgres.verify(&name, &trust).await.unwrap().unwrap().pruned.is_some());
    }
    assert_eq!(server.ask("SELECT max(format) FROM bayplan.formats"), "2");
}

/// If the fingerprint differed, every start would verify the whole record.
#[tokio::test]
async fn a_restart_finds_the_fingerprint_that_was_sealed() {
    let place = &Place::sqlite();
    let mut recording = Recording::start(place, 3).await;
    write_demo(&mut recording.writer).await;
    for _ in 0..4 {
        recording = recording.restart(async |_| {}).await;
        let seal = recording.writer.record().seal();
        assert_eq!(seal.terms.fingerprint, Some(seal.fingerprint.as_ref().unwrap().digest()));
        recording.run(8).await;
    }
}
