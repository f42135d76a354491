//! Passwords, TLS and names: what is taken, and what is refused with a reason.

use super::*;
use crate::support::objects::{merged, pod};
use crate::support::{Certificates, run};

#[track_caller]
fn assert_refused(output: Output, reason: &str) {
    let output = output.expect_code(2);
    assert!(output.stderr.contains(reason), "{output:?}");
    assert!(!format!("{output:?}").contains("hunter"), "{output:?}");
}

#[test]
fn a_url_in_the_wrong_form_or_place_is_refused_without_its_password() {
    let (bayplan, url) = (Bayplan::new(), "postgres://ann:hunter2@127.0.0.1:1/fleet");
    for (args, reason) in [
        (&["serve", "--no-watch", "--listen=127.0.0.1:0", "--db", &format!("{url}?sslmod=require")][..], "sslmode"),
        (&["verify", "--db", &url.replace("hunter2", "1/hunter2")], "percent-encode"),
        (&["verify", "--db", &url.replace("postgres", "mysql")], "postgres://"),
        (&["verify", "--db", "host=127.0.0.1 password=hunter2"], "postgres://"),
        (&["verify", url], "unexpected argument"),
        (&["backup", "copy.db", "--db", url], "pg_dump"),
        (&["backup", url, "--db=record.db"], "migrate"),
        (&["migrate", "--db", url, "--to", url], "pg_dump"),
        (&["migrate", "--db=record.db", "--to=other.db"], "postgres://"),
        (&["migrate", "--db=record.db", "--to", url], "record.db"),
    ] {
        assert_refused(bayplan.run(args), reason);
    }
}

#[test]
#[ignore = "needs PostgreSQL; run scripts/test"]
fn tls_and_passwords_work_as_in_libpq() {
    let Certificates { authority, certificate, key } = Certificates::for_loopback();
    let scene = Scene::on(PostgresServer::start_with(Some([&certificate, &key])));
    scene.bayplan.write("ca.crt", authority);
    scene.bayplan.write("other.crt", Certificates::for_loopback().authority);
    let url = scene.postgres.url();
    wait_until_recorded(&scene.serve(&format!("{url}?sslmode=verify-full&sslrootcert=ca.crt"), &["--log-level=debug"]));

    let (bare, password) = (url.replace(":hunter2", ""), ("PGPASSWORD", PostgresServer::PASSWORD));
    let verify = |url: &str, variables: &[(&str, &str)]| {
        run(scene.bayplan.command(&["verify", "--db", url]).envs(variables.iter().copied()))
    };
    verify(&url, &[("PGPASSWORD", "hunter3")]).success();
    verify(&bare, &[password, ("PGSSLMODE", "verify-ca"), ("PGSSLROOTCERT", "ca.crt")]).success();
    verify(&format!("{bare}?sslmode=require"), &[password]).success();
    let system_trusts_it = [("SSL_CERT_FILE", "ca.crt")];
    verify(&format!("{url}?sslmode=require&channel_binding=require"), &system_trusts_it).success();
    assert_refused(
        verify(&format!("{url}?sslmode=verify-full&sslrootcert=other.crt"), &system_trusts_it),
        "certificate",
    );
    let misnamed = format!("{url}?host=db.invalid&hostaddr=127.0.0.1&sslrootcert=ca.crt");
    verify(&format!("{misnamed}&sslmode=verify-ca"), &[]).success();
    assert_refused(verify(&format!("{misnamed}&sslmode=verify-full"), &[]), "not valid for name");
    verify(&format!("{url}?channel_binding=prefer&target_session_attrs=read-write"), &[]).success();
    assert_refused(verify(&format!("{url}?target_session_attrs=standby"), &[]), "target_session_attrs=standby");
    for (parameters, reason) in [
        ("sslmode=require&channel_binding=require", "channel_binding"),
        ("sslmode=disable", "no encryption"),
        ("sslmode=verify-full", "certificate"),
        ("sslmode=verify-full&sslrootcert=other.crt", "certificate"),
        ("sslmode=require&sslrootcert=other.crt", "certificate"),
        ("sslmode=verify-full&sslrootcert=missing.crt", "missing.crt"),
        ("password=hunter3", "password authentication failed"),
        ("dbname=none", "does not exist"),
    ] {
        let database = format!("--db={url}?{parameters}");
        let serve =
            ["serve", "--listen=127.0.0.1:0", "--log-level=debug", "--kubeconfig", scene.api.kubeconfig(), &database];
        assert_refused(scene.bayplan.run(&serve), reason);
    }
}

#[test]
#[ignore = "needs PostgreSQL and PgBouncer; run scripts/test"]
fn a_stock_pgbouncer_carries_a_collector() {
    let mut scene = Scene::new();
    let url = scene.postgres.start_pgbouncer();
    let server = scene.serve(&url, &[]);
    wait_until_recorded(&server);
    scene.strand("web");
    scene.wait_until_heard(&["web"]);
    server.stop();
    scene.bayplan.run(&["verify", "--db", &url]).success();
}

#[test]
#[ignore = "needs PostgreSQL; run scripts/test"]
fn another_clusters_name_and_a_later_format_are_refused() {
    let (scene, other) = (Scene::new(), FakeApi::start());
    let server = scene.collector();
    wait_until_recorded(&server);
    let url = scene.postgres.url();
    let serve = ["serve", "--listen=127.0.0.1:0", "--kubeconfig", other.kubeconfig(), "--db", &url];
    assert_refused(scene.bayplan.run(&serve), "belongs to another cluster");
    server.stop();
    assert_refused(scene.bayplan.run(&serve), "--cluster-name");
    scene.verify(&[]).success();

    scene.postgres.ask("INSERT INTO bayplan.formats SELECT max(format) + 1 FROM bayplan.formats");
    assert_refused(scene.bayplan.run(&serve), "newer release");
}

#[test]
#[ignore = "needs PostgreSQL; run scripts/test"]
fn a_name_that_no_index_could_hold_does_not_stop_the_record() {
    let scene = Scene::new();
    let long: String = std::iter::repeat_with(fastrand::alphanumeric).take(9000).collect();
    let owner = json!({"apiVersion": format!("{long}/v1"), "kind": "Thing", "name": long, "uid": "1"});
    scene
        .api
        .put(&merged(pod("shop", "odd", json!({"nodeName": "w2"})), json!({"metadata": {"ownerReferences": [owner]}})));
    let annotations = json!({"cluster.x-k8s.io/owner-name": long});
    scene.api.put(&merged(node("w2", json!({})), json!({"metadata": {"annotations": annotations}})));
    let server = scene.collector();
    wait_until_recorded(&server);
    assert_eq!(server.items(&format!("/api/v1/history?pool={}", &long[..512])).len(), 2);
}
