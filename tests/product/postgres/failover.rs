//! Two replicas on one cluster, and a database that comes and goes.

use super::*;
use crate::support::Process;

/// The writer and the standby, once `a` has been stranded and told of.
fn replicas(scene: &Scene) -> (Server, Server) {
    let writer = scene.collector();
    wait_until_recorded(&writer);
    scene.strand("a");
    scene.wait_until_heard(&["a"]);
    let standby = scene.collector();
    wait_until_standing_by(&standby);
    (writer, standby)
}

fn finding(server: &Server, name: &str) -> Value {
    server.items(&format!("/api/v1/findings?subject=Deployment/shop/{name}")).pop().unwrap_or_default()
}

#[test]
#[ignore = "needs PostgreSQL; run scripts/test"]
fn a_standby_takes_over_from_a_killed_writer_and_hands_over_when_it_is_stopped() {
    let scene = Scene::new();
    let (writer, standby) = replicas(&scene);
    let first = finding(&writer, "a");
    let path = format!("/api/v1/acknowledgements/{}", text(&first["cause"]));
    standby.send("PUT", &path, &[("content-type", "application/json")], r#"{"note": "mine"}"#).success();
    assert_eq!(finding(&writer, "a")["acknowledged"]["note"], "mine");

    drop(writer);
    scene.strand("b");
    scene.wait_until_heard(&["a", "b"]);
    assert_eq!(opened(&standby), ["a", "b"]);
    assert_eq!(gaps(&standby).len(), 1);
    assert_eq!(finding(&standby, "a")["since"], first["since"]);

    let third = scene.collector();
    wait_until_standing_by(&third);
    standby.stop();
    scene.strand("c");
    scene.wait_until_heard(&["a", "b", "c"]);
    assert_eq!(opened(&third), ["a", "b", "c"]);
    scene.verify(&[]).success();
}

#[test]
#[ignore = "needs PostgreSQL; run scripts/test"]
fn a_writer_that_is_paused_in_a_transaction_is_replaced_and_wakes_as_a_standby() {
    let scene = Scene::new();
    let (writer, standby) = replicas(&scene);
    // The lock holds the writer up after it has stored its entries, and before it seals them.
    let lock = "BEGIN; LOCK bayplan.all_commits IN SHARE MODE; SELECT pg_sleep(120)";
    let _holder = Process::spawn(&mut scene.postgres.psql("fleet", lock));
    let waiting =
        |event| scene.postgres.ask(&format!("SELECT count(*) FROM pg_stat_activity WHERE wait_event = '{event}'"));
    eventually_eq("the lock", "1", || waiting("PgSleep"));
    scene.strand("b");
    eventually_eq("the writer to wait", "1", || waiting("relation"));
    writer.process.signal("STOP");
    scene.postgres.ask("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE wait_event = 'PgSleep'");

    scene.wait_until_heard(&["a", "b"]);
    writer.process.signal("CONT");
    wait_until_standing_by(&writer);
    scene.strand("c");
    scene.wait_until_heard(&["a", "b", "c"]);
    for replica in [&writer, &standby] {
        assert_eq!(opened(replica), ["a", "b", "c"]);
        assert_eq!((gaps(replica).len(), status(replica, "writeFailure")), (1, Value::Null));
    }
    assert_eq!(status(&standby, "standsBy"), false);
    scene.verify(&[]).success();
}

#[test]
#[ignore = "needs PostgreSQL; run scripts/test"]
fn the_pages_stay_live_while_the_database_is_away_and_recording_resumes_behind_a_gap() {
    let mut scene = Scene::new();
    scene.postgres.stop();
    let server = scene.collector();
    assert!(text(&status(&server, "writeFailure")).contains("Connection refused"));
    scene.postgres.start_again();
    wait_until_recorded(&server);
    scene.strand("a");
    scene.wait_until_heard(&["a"]);

    scene.postgres.stop();
    scene.strand("b");
    eventually("the finding", || finding(&server, "b").as_object().map(drop));
    eventually("the overview to say so", || {
        server.get("/").body.contains("History is not being recorded").then_some(())
    });
    for page in ["/", "/findings", "/workloads/Deployment/shop/b", "/nodes/w1", "/pools", "/operands", "/policies"] {
        server.get(page).success();
    }
    let shown = ["/", "/history", "/metrics", "/api/v1/status", "/api/v1/history"].map(|path| server.get(path).body);
    assert!(!(shown.concat() + &server.process.log()).contains(PostgresServer::PASSWORD));

    scene.postgres.start_again();
    scene.wait_until_heard(&["a", "b"]);
    assert_eq!(opened(&server), ["a", "b"]);
    assert!(matches!(&gaps(&server)[..], [gap] if text(&gap["summary"]).contains("could not be written")));
    eventually_eq("the trouble to end", Value::Null, || status(&server, "writeFailure"));
    scene.verify(&[]).success();
}

#[test]
#[ignore = "needs PostgreSQL; run scripts/test"]
fn the_overview_is_drawn_without_history_while_the_database_is_paused() {
    let scene = Scene::new();
    let server = scene.collector();
    wait_until_recorded(&server);
    let overview = scene.postgres.while_paused(|| {
        scene.strand("a");
        eventually("the finding", || finding(&server, "a").as_object().map(drop));
        server.get("/").success().body
    });
    assert!(overview.contains("History cannot be read now") && overview.contains("shop/a"), "{overview}");
    eventually("history to return", || (!server.get("/").body.contains("History cannot be read")).then_some(()));
}
