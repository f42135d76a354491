//! What only PostgreSQL has: replicas, followers, the list of clusters, and records that move in.

use super::outbox::{alarming, waiting};
use super::seal::Recording;
use super::*;
use crate::engine::alerts::Digest;

fn age_the_leases(place: &Place, column: &str) {
    place.shared.as_ref().unwrap().0.ask(&format!("UPDATE bayplan.clusters SET {column} = {column} - INTERVAL '1h'"));
}

#[tokio::test]
#[ignore = "needs PostgreSQL; run scripts/test"]
async fn a_writer_that_was_replaced_in_a_transaction_can_neither_commit_nor_write_nor_send() {
    let place = Place::postgres().await;
    let (mut old, mut new) = (place.new_record().await, place.replica().await);
    write(&mut old, second(0), alarming(&[])).await;
    write(&mut old, second(600), alarming(&["a"])).await;
    assert_eq!(new.elect(true).await.unwrap(), Leadership::Following { changed: true });
    let sending = old.leading().borrow().clone().unwrap();
    let mut paused = old.connection.begin().await.unwrap();
    query("UPDATE record SET alive = 1").execute(&mut paused).await.unwrap();

    old.elector.as_mut().unwrap().stop_renewing();
    while new.elect(true).await.unwrap() != Leadership::Acquired {
        age_the_leases(&place, "renewed");
    }
    assert!(paused.commit().await.is_err());
    assert!(sending.queued("chat", 0, 1).await.is_err());
    let refusal = old.write(alarming(&["a", "b"]).into(), When::at(second(700))).await.unwrap_err();
    assert!(refusal.to_string().contains("another replica has taken over") && !old.is_leader(), "{refusal}");

    write(&mut new, second(1200), alarming(&["a", "b"])).await;
    assert_eq!(old.elect(true).await.unwrap(), Leadership::Following { changed: true });
    assert_eq!(waiting(new.record()).await, ["Opened a", "Opened b"]);
    assert!(matches!(old.record().at(second(900)).await.unwrap().coverage, Coverage::InGap(_)));
    place.verify(&Trust::default()).await.unwrap().unwrap();
}

#[tokio::test]
#[ignore = "needs PostgreSQL; run scripts/test"]
async fn a_writer_with_no_view_gives_way_only_to_one_that_sees_the_same_cluster() {
    let place = Place::postgres().await;
    let (mut blind, mut other, mut stranger) = (place.new_record().await, place.replica().await, place.replica().await);
    blind.identify("ours").unwrap();
    write(&mut blind, second(0), alarming(&[])).await;
    blind.interrupt("it rained").await;
    age_the_leases(&place, "blind_since");
    stranger.identify("theirs").unwrap();
    assert_eq!(stranger.elect(true).await.unwrap(), Leadership::Following { changed: true });
    assert!(stranger.check_identity().unwrap_err().to_string().contains("uid ours, not theirs"));
    assert_eq!(other.elect(false).await.unwrap(), Leadership::Following { changed: true });
    assert_eq!(other.elect(true).await.unwrap(), Leadership::Acquired);

    other.step_down("its writes fail");
    assert_eq!(other.elect(true).await.unwrap(), Leadership::Acquired);
    age_the_leases(&place, "blind_since");
    assert_eq!(place.replica().await.elect(true).await.unwrap(), Leadership::Acquired);
}

#[tokio::test]
#[ignore = "needs PostgreSQL; run scripts/test"]
async fn a_follower_has_each_view_that_is_written_and_the_list_has_its_digest() {
    let place = Place::postgres().await;
    let (mut world, mut writer, postgres) = (World::new(4), place.new_record().await, place.database());
    let mut follower = Follower::new(postgres, &place.name());
    for step in 0..60 {
        let served = write(&mut writer, second(step), world.step()).await;
        if world.random.bool() {
            assert_eq!(follower.step().await.unwrap().unwrap().0.trouble, None);
            assert_same(&follower.view(), &served);
            assert_eq!(postgres.digests(&[place.name()]).await.unwrap()[0].2, Digest::of(&served));
        }
    }
    write(&mut writer, second(60), alarming(&["Web"])).await;
    let web: crate::engine::model::Key = "Deployment/shop/Web".parse().unwrap();
    assert_eq!(postgres.search("P/wE", &[place.name()], 10).await.unwrap(), [(place.name(), web.clone())]);
    assert_eq!(postgres.holders(&web, &[place.name()]).await.unwrap(), [place.name()]);
    assert_eq!(postgres.search("%", &[place.name()], 10).await.unwrap(), []);
    assert_eq!(postgres.search("web", &["another".into()], 10).await.unwrap(), []);

    writer.interrupt("it rained").await;
    assert_eq!(follower.step().await.unwrap().unwrap().0.trouble.as_deref(), Some("it rained"));
    assert!(matches!(follower.record().at(second(61)).await.unwrap().coverage, Coverage::InGap(_)));
    writer.close().await.unwrap();
    place.shared.as_ref().unwrap().0.ask(&format!("DELETE FROM bayplan.clusters WHERE name = '{}'", place.name()));
    assert!(follower.step().await.unwrap().is_none());
    assert_eq!(postgres.collector_statuses().await.unwrap().len(), 1);
}

#[tokio::test]
#[ignore = "needs PostgreSQL; run scripts/test"]
async fn a_record_of_any_format_moves_in_whole() {
    let (file, place) = (Place::sqlite(), Place::postgres().await);
    let (mut recording, postgres) = (Recording::start(&file, 3).await, place.database());
    recording.writer.label(Some("prod".into()));
    recording.run(25).await;
    recording.prune(12).await;
    let (kept, entries) = (recording.kept(), all(recording.writer.record(), &Filter::default(), 1000).await);
    assert!(migrate(postgres, &file.path(), None).await.err().unwrap().to_string().contains("in use"));
    recording.writer.close().await.unwrap();

    let moved = migrate(postgres, &file.path(), None).await.unwrap();
    assert_eq!((moved.name.as_str(), moved.verdict.is_ok()), ("prod", true));
    postgres.verify(&moved.name, &kept).await.unwrap().unwrap();
    assert_eq!(all(Follower::new(postgres, &moved.name).record(), &Filter::default(), 1000).await, entries);
    assert!(migrate(postgres, &file.path(), None).await.err().unwrap().to_string().contains("already"));

    let old = place.folder.path().join("old.db");
    fixtures::unpack("format-1.db", &old);
    let bytes = std::fs::read(&old).unwrap();
    let moved = migrate(postgres, &old, None).await.unwrap();
    assert!(moved.name == "old" && moved.verdict.unwrap().seal.migrated().is_some());
    assert!(std::fs::read(old).unwrap() == bytes);
}
