//! `bayplan notify --test`.

use std::io::{BufRead, BufReader};
use std::net::TcpListener;

use axum_server::tls_rustls::RustlsConfig;
use serde_json::{Value, json};

use super::receivers::{Alertmanager, Inbox, KEY, TOKEN, secret};
use super::write_settings;
use crate::support::{Bayplan, Certificates, Output, eventually, free_port, run, text};

fn try_receivers(bayplan: &Bayplan, receivers: &[Value]) -> Output {
    let settings = write_settings(bayplan, receivers);
    let output = bayplan.run(&["notify", "--test", "--config", &settings, "--external-url=https://plan.example/"]);
    assert!(!format!("{output:?}").contains(TOKEN), "{output:?}");
    output
}

#[test]
#[ignore = "needs alertmanager; run scripts/test"]
fn each_receiver_gets_a_sample() {
    let (bayplan, pager, chat, tickets) = (Bayplan::new(), Alertmanager::start(), Inbox::start(), Inbox::start());
    let alerts = json!({"name": "pager", "alertmanager": {"urls": [pager.url]}});
    let output = try_receivers(&bayplan, &[alerts, chat.as_slack(&bayplan), tickets.as_webhook(&bayplan)]).success();
    assert_eq!(output.stdout, "pager (alertmanager): sent\nchat (slack): sent\ntickets (webhook): sent\n");

    let ([alert], [message], [ticket]) = (&pager.firing()[..], &chat.posts()[..], &tickets.posts()[..]) else {
        panic!("each should have one");
    };
    assert_eq!(alert["labels"]["code"], "test");
    assert!(text(&message.body["text"]).contains("This is a test") && message.path == format!("/{TOKEN}"));
    assert!(ticket.is_signed_with(KEY) && text(&ticket.body["url"]).starts_with("https://plan.example/findings"));
}

#[test]
fn a_secret_file_may_hold_a_password_or_two_keys() {
    let (bayplan, inbox, newer) = (Bayplan::new(), Inbox::start(), [7; 24]);
    bayplan.write("url", inbox.url.replace("://", "://ana:p%40ss@"));
    bayplan.write("keys", secret(&newer) + &secret(KEY));
    try_receivers(&bayplan, &[json!({"name": "a", "webhook": {"urlFile": "url", "secretFile": "keys"}})]).success();
    let post = &inbox.posts()[0];
    assert!(post.is_signed_with(KEY) && post.is_signed_with(&newer));
    assert_eq!(post.header("authorization"), "Basic YW5hOnBAc3M=");
}

#[test]
fn a_receiver_that_fails_is_named_with_the_cause_and_no_secret() {
    let (bayplan, sound, moved) = (Bayplan::new(), Inbox::start(), Inbox::start());
    moved.answer(|_| 307);
    bayplan.write("closed", format!("http://127.0.0.1:{}/{TOKEN}", free_port()));
    bayplan.write("no-tls", moved.url.replace("http:", "https:"));
    bayplan.write("word", TOKEN);
    bayplan.write("empty", "\n");
    for (webhook, cause) in [
        (json!({"url": moved.url}), "answered 307"),
        (json!({"urlFile": "closed"}), "the URL in closed cannot be reached: Connection refused"),
        (json!({"urlFile": "no-tls"}), "cannot be reached"),
        (json!({"urlFile": "absent"}), "cannot read absent"),
        (json!({"urlFile": "empty"}), "empty is empty"),
        (json!({"urlFile": "word"}), "word, line 1: this is not a URL"),
        (json!({"url": moved.url, "secretFile": "word"}), "word, line 1: a secret is whsec_"),
    ] {
        let receivers = [json!({"name": "bad", "webhook": webhook}), sound.as_slack(&bayplan)];
        let output = try_receivers(&bayplan, &receivers).expect_code(2);
        assert_eq!(output.stdout, "bad (webhook): failed\nchat (slack): sent\n");
        assert!(output.stderr.contains(cause), "{output:?}");
    }
    assert_eq!(moved.posts().len(), 1, "a redirect is not followed");
    assert!(try_receivers(&bayplan, &[]).expect_code(2).stderr.contains("no receiver"));
}

#[test]
fn https_is_verified_and_goes_through_the_proxy() {
    let (bayplan, Certificates { authority, certificate, key }) = (Bayplan::new(), Certificates::for_loopback());
    let (runtime, port) = (tokio::runtime::Runtime::new().unwrap(), free_port());
    let tls = runtime.block_on(RustlsConfig::from_pem(certificate.into(), key.into())).unwrap();
    let server = axum_server::bind_rustls(std::net::SocketAddr::from(([127, 0, 0, 1], port)), tls);
    runtime.spawn(server.serve(axum::Router::new().fallback(async |_: String| "ok").into_make_service()));
    eventually("the receiver", || std::net::TcpStream::connect(("127.0.0.1", port)).ok());

    let proxy = TcpListener::bind("127.0.0.1:0").unwrap();
    let proxy_url = format!("http://{}", proxy.local_addr().unwrap());
    let try_host = |host: &str, authority: &str| {
        let url = format!("https://{host}:{port}/{TOKEN}");
        let settings = write_settings(&bayplan, &[json!({"name": "a", "webhook": {"url": url}})]);
        let variables = [("SSL_CERT_FILE", &bayplan.write("ca.pem", authority)), ("HTTPS_PROXY", &proxy_url)];
        run(bayplan.command(&["notify", "--test", "--config", &settings]).envs(variables))
    };
    try_host("127.0.0.1", &authority).success();
    assert!(
        try_host("127.0.0.1", &Certificates::for_loopback().authority).expect_code(2).stderr.contains("certificate")
    );

    let asked = std::thread::spawn(move || BufReader::new(proxy.accept().unwrap().0).lines().next().unwrap().unwrap());
    // The same receiver, by a name that is not taken for this machine's.
    try_host("receiver.localhost", &authority).expect_code(2);
    eventually("the proxy to be asked", || asked.is_finished().then_some(()));
    assert_eq!(asked.join().unwrap(), format!("CONNECT receiver.localhost:{port} HTTP/1.1"));
}
