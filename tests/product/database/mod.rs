//! The database file: what is refused, what survives a crash or a full disk, and backups.

mod crashes;

use std::fs::{self, File};

use serde_json::json;
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{ConnectOptions, Connection, Executor};

use crate::history::{cluster, nth, record, serve, w1};
use crate::support::{Bayplan, FakeApi, Server, eventually, free_port, objects, text};

/// Runs SQL as another program would, and gives the first column of its last row, if that is text.
pub fn sql(path: &str, statements: &'static str) -> Option<String> {
    let run = async {
        let mut connection = SqliteConnectOptions::new().filename(path).create_if_missing(true).connect().await?;
        let rows = connection.fetch_all(statements).await?;
        connection.close().await.map(|()| rows.last().and_then(|row| sqlx::Row::try_get(row, 0).ok()))
    };
    tokio::runtime::Runtime::new().unwrap().block_on(run).unwrap()
}

/// A user with a closed database at `record.db`.
fn recorded(api: &FakeApi) -> (Bayplan, String) {
    let user = Bayplan::new();
    let path = user.path("record.db");
    serve(&user, api, &["--db", &path]).stop();
    (user, path)
}

/// Serves a database while its cluster cannot be reached.
fn serve_offline(user: &Bayplan, path: &str) -> Server {
    let nowhere = objects::kubeconfig(json!({"server": format!("http://127.0.0.1:{}", free_port())}), json!({}));
    user.spawn(user.command(&["serve", "--db", path, "--kubeconfig", &user.write("nowhere", nowhere.to_string())]))
}

#[track_caller]
fn assert_refused(user: &Bayplan, source: [&str; 2], path: &str, why: &str) {
    let before = fs::read(path).ok();
    let output = user.run(&["serve", source[0], source[1], "--db", path, "--listen", "127.0.0.1:0"]).expect_code(2);
    let line = output.stderr.lines().last().unwrap();
    assert!(line.contains(why) && line.contains(path), "{line}");
    assert!(fs::read(path).ok() == before, "the file was changed");
}

#[test]
fn a_corrupt_file_is_refused_and_untouched() {
    let api = cluster();
    let (user, path) = recorded(&api);
    let sound = fs::read(&path).unwrap();
    let mut overwritten = sound.clone();
    overwritten[sound.len() / 2..].fill(0xa5);
    let truncated = sound[..sound.len() / 2].to_vec();
    for bytes in [b"x".to_vec(), b"not a database\n".repeat(999), overwritten, truncated] {
        fs::write(&path, bytes).unwrap();
        assert_refused(&user, ["--kubeconfig", api.kubeconfig()], &path, "corrupt");
    }
    fs::write(&path, sound).unwrap();
    sql(&path, "UPDATE present SET value = '{' WHERE part = 'node'");
    assert_refused(&user, ["--kubeconfig", api.kubeconfig()], &path, "corrupt");
}

#[test]
fn a_newer_or_foreign_or_unwritable_file_is_refused_and_untouched() {
    let api = cluster();
    let ((user, path), source) = (recorded(&api), ["--kubeconfig", api.kubeconfig()]);
    sql(
        &path,
        "INSERT INTO _sqlx_migrations (version, description, success, checksum, execution_time) VALUES (999, '', 1, x'00', 0)",
    );
    assert_refused(&user, source, &path, "newer release");

    sql(&user.path("recipes.db"), "CREATE TABLE recipes (name)");
    assert_refused(&user, source, &user.path("recipes.db"), "not a Bayplan database");
    assert_refused(&user, source, &format!("{path}/inside-a-file.db"), "cannot write");
}

#[test]
fn a_second_writer_is_refused_by_any_name() {
    let (user, api) = (Bayplan::new(), cluster());
    let (path, link) = (user.path("record.db"), user.path("link.db"));
    let server = serve(&user, &api, &["--db", &path]);
    std::os::unix::fs::symlink(&path, &link).unwrap();
    for name in [&path, &link] {
        let second = user.run(&["serve", "--kubeconfig", api.kubeconfig(), "--db", name, "--listen", "127.0.0.1:0"]);
        assert!(second.expect_code(2).stderr.contains("in use by another process"));
    }
    api.put(&w1("hdd"));
    nth(&server, "finding-opened", 0);
}

#[test]
fn another_clusters_file_is_refused_and_untouched() {
    let api = cluster();
    let (user, path) = recorded(&api);
    api.replace_cluster();
    api.put(&w1("ssd"));
    assert_refused(&user, ["--kubeconfig", api.kubeconfig()], &path, "another cluster");
    assert_refused(&user, ["--from", &user.write("saved.json", objects::list(&[w1("ssd")]))], &path, "another cluster");
}

#[test]
fn saved_files_keep_nothing_unless_asked() {
    let user = Bayplan::new();
    let saved = user.write("saved.json", objects::list(&[w1("ssd")]));
    user.start(&["serve", "--from", &saved]).stop();
    assert_eq!(fs::read_dir(user.home()).unwrap().count(), 1);

    user.start(&["serve", "--from", &saved, "--db", "record.db"]).stop();
    user.write("saved.json", objects::list(&[w1("hdd")]));
    let server = user.start(&["serve", "--from", &saved, "--db", "record.db"]);
    assert_eq!(nth(&server, "node-changed", 0)["changes"][0]["before"], "ssd");
}

#[test]
fn a_backup_of_a_live_database_has_its_history() {
    let (user, api) = (Bayplan::new(), cluster());
    let backup = |file| user.command(&["backup", file, "--kubeconfig", api.kubeconfig()]);
    let refusal = |file| crate::support::run(&mut backup(file)).expect_code(2).stderr;
    assert!(refusal("copy.db").contains("there is no database"));

    let server = serve(&user, &api, &[]);
    api.put(&w1("hdd"));
    nth(&server, "finding-opened", 0);
    crate::support::run(&mut backup("copy.db")).success();
    assert!(backup("-").stdout(File::create(user.path("piped.db")).unwrap()).status().unwrap().success());
    assert!(refusal("copy.db").contains("exists already"));
    assert!(refusal("missing/copy.db").contains("cannot write"));

    for copy in ["copy.db", "piped.db"] {
        assert_eq!(record(&serve_offline(&user, copy)), record(&server));
    }
    let restored = serve(&user, &api, &["--db", "copy.db"]);
    let gap = nth(&restored, "watch-gap", 0);
    assert_eq!(record(&restored), [record(&server), vec![gap]].concat());
}

#[test]
fn a_database_of_the_first_format_is_served() {
    let user = Bayplan::new();
    let packed = File::open(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/databases/format-1.db.gz")).unwrap();
    std::io::copy(&mut flate2::read::GzDecoder::new(packed), &mut File::create(user.path("old.db")).unwrap()).unwrap();
    let server = serve_offline(&user, "old.db");

    assert_eq!(server.history("watch-gap").len(), 1);
    let resolved = server.history("finding-resolved").remove(0);
    let opened =
        server.history("finding-opened").into_iter().find(|entry| entry["subject"] == resolved["subject"]).unwrap();
    let causes_at = |entry: &serde_json::Value| -> Vec<_> {
        let findings =
            server.items(&format!("/api/v1/findings?subject={}&at={}", text(&entry["subject"]), text(&entry["time"])));
        findings.iter().map(|finding| finding["cause"].clone()).collect()
    };
    assert!(causes_at(&opened).contains(&opened["finding"]["cause"]));
    assert!(!causes_at(&resolved).contains(&resolved["finding"]["cause"]));
    assert!(!server.items("/api/v1/operands").is_empty());
}

#[test]
fn a_size_cap_that_cuts_the_retention_short_is_told_on_the_overview_and_in_a_metric() {
    let (user, api) = (Bayplan::new(), cluster());
    let settings = user.write("settings.yaml", "history: {maxSize: 1Mi}");
    let server = serve(&user, &api, &["--db", &user.path("record.db"), "--config", &settings]);
    let is_at_risk = || server.get("/metrics").body.contains("\nbayplan_retention_at_risk 1");
    assert!(!is_at_risk() && !server.get("/").body.contains("Raise history.maxSize"));

    let labels: serde_json::Map<_, _> = (0..50).map(|n| (format!("label-{n}"), json!("x".repeat(60)))).collect();
    (0..200).for_each(|n| api.put(&objects::node(&format!("large-{n}"), labels.clone().into())));
    eventually("the metric", || is_at_risk().then_some(()));
    assert!(server.get("/").body.contains("Raise history.maxSize"));
}
