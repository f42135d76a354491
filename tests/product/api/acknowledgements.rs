//! Acknowledging a cause, through the API and with the button.

use scraper::Html;
use serde_json::{Value, json};

use super::small_cluster;
use crate::access::answer_reviews;
use crate::pages::{assert_says, texts};
use crate::support::objects::{deployment, node};
use crate::support::{Bayplan, FakeApi, Server, text};

fn lost(server: &Server) -> Value {
    server.item("findings", "Deployment/shop/lost")
}

#[test]
fn an_acknowledgement_shows_as_text_and_hides_nothing() {
    let server = small_cluster();
    let path = format!("/api/v1/acknowledgements/{}", text(&lost(&server)["cause"]));
    let shown = || texts(&server.html("/"), "h1, .stats, #causes .summary");
    let (before, note) = (shown(), "<b>Ann</b> is on it");
    let taken = server.send("PUT", &path, &[], &json!({"note": note}).to_string()).success().json();
    assert_eq!((&taken["note"], &taken["by"]), (&json!(note), &Value::Null));
    assert_eq!(lost(&server)["acknowledged"], taken);
    assert_eq!(shown(), before);
    for page in ["/", "/findings", "/workloads/Deployment/shop/lost"] {
        assert_says(&server.html(page), ".acknowledgement .note", note);
    }
    assert!(texts(&server.html(&format!("/?at={}", text(&taken["time"]))), ".acknowledgement").is_empty());

    for (path, body, status, phrase) in [
        (&*path, "on it".to_owned(), 400, "note"),
        (&path, json!({"notes": "x"}).to_string(), 400, "notes"),
        (&path, json!({"note": "x".repeat(501)}).to_string(), 400, "500 characters"),
        ("/api/v1/acknowledgements/none", String::new(), 404, "no open finding"),
    ] {
        let response = server.send("PUT", path, &[], &body);
        assert!(response.status == status && response.body.contains(phrase), "{response:?}");
    }
    assert_eq!(lost(&server)["acknowledged"], taken);
    assert_eq!(server.send("DELETE", &path, &[], "").status, 204);
    assert!(lost(&server)["acknowledged"].is_null());
}

#[test]
fn only_someone_signed_in_on_this_site_acknowledges_and_is_named() {
    let api = FakeApi::start();
    api.put(&node("a", json!({})));
    api.put(&deployment("shop", "lost", json!({"nodeSelector": {"disk": "ssd"}})));
    answer_reviews(&api, true, true);
    let server = Bayplan::new().start(&["serve", "--kubeconfig", api.kubeconfig(), "--auth=kubernetes"]);
    let token = ("authorization", "Bearer t");
    let finding = || server.send("GET", "/api/v1/findings", &[token], "").json()["items"][0].clone();
    let form = format!("/acknowledgements/{}", text(&finding()["cause"]));
    let route = format!("/api/v1{form}");
    for (method, path) in [("POST", &form), ("PUT", &route), ("DELETE", &route)] {
        assert_eq!(server.send(method, path, &[], "").status, 401, "{method}");
        assert_eq!(server.send(method, path, &[token, ("sec-fetch-site", "cross-site")], "").status, 403, "{method}");
    }
    assert!(finding()["acknowledged"].is_null());

    let posted = server.send("POST", &form, &[token], "note=on+it&next=//elsewhere.example");
    assert_eq!((posted.status, posted.header("location")), (303, "/"));
    assert_eq!(finding()["acknowledged"]["by"], "ann");
    assert_says(&Html::parse_document(&server.send("GET", "/", &[token], "").body), ".note", "Acknowledged by ann");
}

#[test]
fn a_second_note_from_a_page_does_not_replace_the_first() {
    let server = Bayplan::new().start(&["demo"]);
    let cause = text(&server.items("/api/v1/findings?severity=error")[0]["cause"]).to_owned();
    let form = [("content-type", "application/x-www-form-urlencoded")];
    let post = |body| server.send("POST", &format!("/acknowledgements/{cause}"), &form, body);
    assert!(post("note=first").status < 400);
    let second = post("note=second");
    assert_eq!(second.status, 409);
    assert!(second.body.contains("second"), "{}", second.body);
    assert!(server.get(&format!("/findings?cause={cause}")).body.contains(": first"));
}
