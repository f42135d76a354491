//! Who gets in. Real tokens and RBAC are tried in `chart`; here the API server's answers are scripted.

use serde_json::json;

use crate::support::fake_api::Reply;
use crate::support::objects::node;
use crate::support::{Bayplan, FakeApi, Http, Response, Server, eventually, eventually_eq};

const TOKEN: &str = "s3cr3t-t0ken";
const FORM: (&str, &str) = ("content-type", "application/x-www-form-urlencoded");

/// Has the API server take every token for Ann's, and say whether she may list things.
pub fn answer_reviews(api: &FakeApi, authenticated: bool, allowed: bool) {
    api.script(move |request| {
        let (api_version, kind, status) = if request.is_for("tokenreviews") {
            (
                "authentication.k8s.io/v1",
                "TokenReview",
                json!({"authenticated": authenticated, "user": {"username": "ann"}}),
            )
        } else if request.is_for("subjectaccessreviews") {
            ("authorization.k8s.io/v1", "SubjectAccessReview", json!({"allowed": allowed}))
        } else {
            return None;
        };
        let review = json!({"apiVersion": api_version, "kind": kind, "metadata": {}, "spec": {}, "status": status});
        Some(Reply::Body(review.to_string()))
    });
}

fn guarded(bayplan: &Bayplan, more: &[&str]) -> (FakeApi, Server) {
    let api = FakeApi::start();
    api.put(&node("w1", json!({})));
    answer_reviews(&api, true, true);
    let args = ["serve", "--kubeconfig", api.kubeconfig(), "--auth=kubernetes", "--log-level=debug"];
    let server = bayplan.start(&[&args, more].concat());
    (api, server)
}

fn status_for(server: &Server, token: &str) -> u16 {
    server.send("GET", "/api/v1/nodes", &[("authorization", &format!("Bearer {token}"))], "").status
}

fn sign_in(server: &Server, next: &str, header: (&str, &str)) -> Response {
    server.send("POST", "/sign-in", &[FORM, header], &format!("token=+{TOKEN}%0A&next={next}"))
}

#[test]
fn no_default_opens_the_dashboard_to_other_machines() {
    for address in ["0.0.0.0:0", "[::]:0"] {
        let output = Bayplan::new().run(&["serve", "--listen", address]).expect_code(2);
        assert!(output.stderr.contains("--auth kubernetes") && output.stderr.lines().count() == 1, "{output:?}");
    }
}

#[test]
fn auth_is_never_dropped_for_want_of_an_api_server() {
    let bayplan = Bayplan::new();
    let cluster = bayplan.write("c.json", node("w1", json!({})).to_string());
    let output =
        bayplan.run(&["serve", "--from", &cluster, "--auth=kubernetes", "--listen=127.0.0.1:0"]).expect_code(2);
    assert!(output.stderr.contains("--auth kubernetes needs an API server"), "{output:?}");
}

#[test]
fn a_foreign_host_is_refused_unless_it_is_allowed() {
    let bayplan = Bayplan::new();
    let cluster = bayplan.write("c.json", node("w1", json!({})).to_string());
    let server = bayplan.start(&["serve", "--from", &cluster, "--allow-host", "plan.example"]);
    let status = |path, host| server.send("GET", path, &[("host", host)], "").status;
    for path in ["/", "/api/v1/nodes", "/api/v1/openapi.json", "/metrics"] {
        let hosts = ["other.example", "localhost.example:8080", "localhost:1", "plan.example"];
        assert_eq!(hosts.map(|host| status(path, host)), [403, 403, 200, 200], "{path}");
    }
    assert_eq!(status("/healthz", "other.example"), 200);
}

#[test]
fn a_browser_signs_in_and_out() {
    let bayplan = Bayplan::new();
    let (_api, server) = guarded(&bayplan, &["--db", &bayplan.path("h.db")]);
    let page = server.get("/nodes?pool=a");
    assert_eq!(page.status, 401);
    assert!(page.body.contains("/sign-in") && page.body.contains("/nodes?pool=a") && !page.body.contains("w1"));
    assert_eq!(server.get(&format!("/api/v1/nodes?token={TOKEN}&access_token={TOKEN}")).status, 401);

    assert_eq!(sign_in(&server, "/", ("sec-fetch-site", "cross-site")).status, 403);
    assert_eq!(sign_in(&server, "/", ("origin", "http://other.example")).status, 403);
    let proxied = sign_in(&server, "//other.example", ("x-forwarded-proto", "https"));
    assert_eq!((proxied.header("location"), proxied.header("set-cookie").ends_with("; Secure")), ("/", true));

    let entered = sign_in(&server, "/nodes", ("origin", &server.url));
    assert_eq!((entered.status, entered.header("location")), (303, "/nodes"));
    let (session, attributes) = entered.header("set-cookie").split_once(';').unwrap();
    assert!(attributes.contains("HttpOnly") && attributes.contains("SameSite=Lax") && !session.contains(TOKEN));
    let cookies = format!("theme=dark; {session}");
    let send = |method, path| server.send(method, path, &[("cookie", &cookies)], "").status;
    assert_eq!([send("GET", "/nodes"), send("GET", "/api/v1/nodes")], [200, 200]);
    assert_eq!([send("POST", "/sign-out"), send("GET", "/api/v1/nodes")], [303, 401]);

    assert!(!server.process.log().contains(TOKEN));
    server.stop();
    assert!(!String::from_utf8_lossy(&std::fs::read(bayplan.path("h.db")).unwrap()).contains(TOKEN));
}

#[test]
fn answers_are_cached_and_a_lost_right_is_noticed() {
    let (api, server) = guarded(&Bayplan::new(), &[]);
    assert_eq!([(); 10].map(|()| status_for(&server, TOKEN)), [200; 10]);
    assert!(api.requests().iter().filter(|request| request.is_for("tokenreviews")).count() < 5);
    answer_reviews(&api, false, true);
    assert_eq!(status_for(&server, "another"), 401);
    answer_reviews(&api, true, false);
    eventually_eq("the right to be lost", 403, || status_for(&server, TOKEN));
}

#[test]
fn in_an_outage_nobody_new_gets_in_and_the_others_stay() {
    let (api, server) = guarded(&Bayplan::new(), &[]);
    assert_eq!(status_for(&server, TOKEN), 200);
    api.script(|_| Some(Reply::Refuse(500)));
    let reviews = || api.requests().iter().filter(|request| request.is_for("tokenreviews")).count();
    let before = reviews();
    eventually("the token to be asked about again", || {
        assert_eq!(status_for(&server, TOKEN), 200);
        (reviews() > before).then_some(())
    });
    assert_eq!(status_for(&server, "newcomer"), 503);
}

#[test]
fn there_is_no_grace_when_the_api_server_refuses_bayplans_own_account() {
    let refused = [401, 403].map(|status| {
        let (api, server) = guarded(&Bayplan::new(), &[]);
        assert_eq!(status_for(&server, TOKEN), 200);
        api.script(move |request| request.is_for("tokenreviews").then_some(Reply::Refuse(status)));
        (api, server)
    });
    for (_, server) in &refused {
        eventually_eq("the cached answer to end", 503, || status_for(server, TOKEN));
    }
}

#[test]
fn the_metrics_port_is_open_and_has_nothing_else() {
    let (_api, server) = guarded(&Bayplan::new(), &["--metrics-listen=127.0.0.1:0"]);
    let url = eventually("the metrics address", || {
        Some(server.process.log().split_once("metrics at ")?.1.split_once("/metrics")?.0.to_owned())
    });
    let paths = ["/metrics", "/healthz", "/readyz", "/", "/api/v1/status"];
    assert_eq!(paths.map(|path| Http::plain().get(&format!("{url}{path}")).status), [200, 200, 200, 404, 404]);
    assert_eq!(paths.map(|path| server.get(path).status), [401, 200, 200, 401, 401]);
}
