//! The sidecar's arguments, in the real oauth2-proxy, against a small OpenID issuer on loopback.

use std::process::Command;
use std::sync::Arc;

use axum::Json;
use axum::http::HeaderMap;
use axum::routing::{get, post};
use k8s_openapi::ByteString;
use rcgen::{KeyPair, SigningKey};
use serde_json::{Value, json};

use super::{arguments, pod_spec, render};
use crate::access::answer_reviews;
use crate::support::objects::{merged, node};
use crate::support::{
    Bayplan, FakeApi, Http, Process, Response, Server, elements, eventually, free_port, serve, text, tool,
};

const HOST: &str = "plan.example";

fn base64_url(bytes: impl AsRef<[u8]>) -> String {
    text(&json!(ByteString(bytes.as_ref().to_vec()))).replace('+', "-").replace('/', "_").replace('=', "")
}

fn parameter(query: &str, name: &str) -> String {
    form_urlencoded::parse(query.as_bytes()).find(|(known, _)| known == name).unwrap().1.into_owned()
}

/// Takes any code, for a user whose one group is that code.
fn issuer() -> axum::Router {
    let key = Arc::new(KeyPair::generate_for(&rcgen::PKCS_ED25519).unwrap());
    let keys = json!({"keys": [{"kty": "OKP", "crv": "Ed25519", "kid": "1", "x": base64_url(key.public_key_raw())}]});
    let url = |headers: &HeaderMap| format!("http://{}", headers["host"].to_str().unwrap());
    let discovery = move |headers: HeaderMap| async move {
        let url = url(&headers);
        Json(json!({
            "issuer": url,
            "authorization_endpoint": format!("{url}/authorize"),
            "token_endpoint": format!("{url}/token"),
            "jwks_uri": format!("{url}/keys"),
            "id_token_signing_alg_values_supported": ["EdDSA"],
        }))
    };
    let token = move |headers: HeaderMap, form: String| async move {
        let claims = json!({
            "iss": url(&headers),
            "aud": "bayplan",
            "sub": "ann",
            "email": "ann@example.com",
            "groups": [parameter(&form, "code")],
            "exp": jiff::Timestamp::now().as_second() + 3600,
        });
        let signed = format!("{}.{}", base64_url(r#"{"alg":"EdDSA","kid":"1"}"#), base64_url(claims.to_string()));
        let id_token = format!("{signed}.{}", base64_url(key.sign(signed.as_bytes()).unwrap()));
        Json(json!({"access_token": "a", "token_type": "Bearer", "expires_in": 3600, "id_token": id_token}))
    };
    axum::Router::new()
        .route("/.well-known/openid-configuration", get(discovery))
        .route("/keys", get(Json(keys)))
        .route("/token", post(token))
}

/// The chart's two containers, as processes.
struct Pod {
    url: String,
    _proxy: Process,
    _bayplan: Server,
}

impl Pod {
    fn start(api: &FakeApi, issuer_url: &str, values: Value) -> Self {
        let proxy = json!({"enabled": true, "issuerUrl": issuer_url, "existingSecret": "sso"});
        let objects =
            render(&merged(json!({"ingress": {"enabled": true, "host": HOST}, "oauth2Proxy": proxy}), values));
        let containers = elements(&pod_spec(&objects)["containers"]);

        let bayplan = Bayplan::new();
        let settings = bayplan.write("settings.yaml", "{}");
        let mut args = arguments(&containers[0], &[("/etc/bayplan/settings/settings.yaml", &settings)]);
        let listen = args.iter().position(|arg| arg == "--listen=127.0.0.1:8080").expect("Bayplan is on loopback");
        args[listen] = format!("--kubeconfig={}", api.kubeconfig());
        let server = bayplan.start(&args.iter().map(String::as_str).collect::<Vec<_>>());

        let address = format!("127.0.0.1:{}", free_port());
        let local = [("http://127.0.0.1:8080", &*server.url), ("=:4180", &format!("={address}"))];
        let mut command = Command::new(tool("oauth2-proxy"));
        command.env_clear().args(arguments(&containers[1], &local));
        for variable in elements(&containers[1]["env"]) {
            let is_id = variable["valueFrom"]["secretKeyRef"]["key"] == "client-id";
            command.env(text(&variable["name"]), if is_id { "bayplan" } else { "0123456789abcdef0123456789abcdef" });
        }
        let (mut proxy, url) = (Process::spawn(&mut command), format!("http://{address}"));
        eventually("oauth2-proxy", || {
            assert!(proxy.is_running(), "oauth2-proxy exited");
            Http::plain().try_send("GET", &format!("{url}/ping"), &[], "").ok()
        });
        // The kubelet names the pod's address as the host, and does not sign in.
        let probe = format!("{url}{}", text(&containers[0]["livenessProbe"]["httpGet"]["path"]));
        assert_eq!(Http::plain().send("GET", &probe, &[("host", "pod.example:4180")], "").body, "ok\n");
        Self { url, _proxy: proxy, _bayplan: server }
    }

    fn get(&self, path: &str, cookies: &str) -> Response {
        Http::plain().send("GET", &format!("{}{path}", self.url), &[("host", HOST), ("cookie", cookies)], "")
    }

    /// Does what a browser would, and gives the cookies that it is left with.
    fn sign_in(&self, group: &str) -> String {
        let sent_away = self.get("/nodes", "");
        let (_, query) = sent_away.header("location").split_once("/authorize?").unwrap();
        assert_eq!(parameter(query, "redirect_uri"), format!("https://{HOST}/oauth2/callback"));
        let mut callback = form_urlencoded::Serializer::new(String::new());
        callback.append_pair("code", group).append_pair("state", &parameter(query, "state"));
        cookies(&self.get(&format!("/oauth2/callback?{}", callback.finish()), &cookies(&sent_away)))
    }
}

fn cookies(response: &Response) -> String {
    let lines = response.headers.get_all("set-cookie").iter();
    lines.map(|line| line.to_str().unwrap().split(';').next().unwrap()).collect::<Vec<_>>().join("; ")
}

#[test]
#[ignore = "needs helm and oauth2-proxy; run scripts/test"]
fn the_sidecar_signs_people_in() {
    let (api, issuer) = (FakeApi::start(), serve(issuer()));
    api.put(&node("w1", json!({})));
    api.put(&crate::support::objects::namespace("shop"));

    let pod =
        Pod::start(&api, &issuer.url, json!({"auth": {"mode": "none"}, "oauth2Proxy": {"allowedGroups": ["sre"]}}));
    assert_eq!(["/", "/api/v1/nodes", "/metrics"].map(|path| pod.get(path, "").status), [302, 401, 401]);
    let history = scraper::Html::parse_document(&pod.get("/history", &pod.sign_in("sre")).success().body);
    let links = scraper::Selector::parse("a[href*='format=csv']").unwrap();
    let export = history.select(&links).next().unwrap().attr("href").unwrap();
    assert!(pod.get(export, "").header("location").contains("/authorize?"));
    assert!(pod.get(export, &pod.sign_in("sre")).success().body.starts_with("time,type,"));
    assert_eq!(pod.get("/api/v1/nodes", &pod.sign_in("guests")).status, 401);
    assert_eq!(pod.get("/api/v1/nodes", &pod.sign_in("sre")).success().json()["total"], 1);

    // By default the ID token is passed on, and the cluster decides.
    let pod = Pod::start(&api, &issuer.url, json!({}));
    let session = pod.sign_in("anyone");
    answer_reviews(&api, true, false);
    assert_eq!(pod.get("/api/v1/nodes", &session).status, 403);
    answer_reviews(&api, true, true);
    eventually("the right to be noticed", || (pod.get("/api/v1/nodes", &session).status == 200).then_some(()));

    // A team is limited behind the proxy as it is without one.
    crate::teams::answer_reviews(&api);
    let status = || pod.get("/api/v1/status", &session).json();
    eventually("the limit", || (status()["namespaces"] == json!(["shop"])).then_some(()));
    assert_eq!(pod.get("/metrics", &session).status, 403);
}
