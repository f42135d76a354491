//! `--server`, and `POST /api/v1/check`.

use serde_json::json;

use super::{Scene, two_teams};
use crate::support::fake_api::Reply;
use crate::support::objects::{deployment, node};
use crate::support::{Bayplan, Output, eventually_eq, run, serve, text};

impl Scene {
    pub fn run(&self, user: &str, args: &str) -> Output {
        let mut command = self.user.command(&Vec::from_iter(args.split(' ')));
        run(command.args(["--server", &self.server.url]).env("BAYPLAN_TOKEN", user))
    }
}

/// Without the times, which are those of the run.
fn timeless(output: &str) -> String {
    output.lines().filter(|line| !line.contains("\"since\"") && !line.contains("\"asOf\"")).collect()
}

#[test]
fn a_command_prints_what_it_would_have_printed() {
    let scene = Scene::start(&two_teams(), "{}");
    scene.user.write("new.json", deployment("shop", "new", json!({"nodeSelector": {"disk": "sdd"}})).to_string());
    for args in [
        "check",
        "check -n shop -o json --fail-on=info",
        "check new.json",
        "check new.json -o sarif",
        "explain deploy web -n shop",
        "explain -A -o json",
        "explain wef",
        "what-if --node w1 --drain --require safe",
        "what-if --workload web --select disk=ssd -o json",
        "what-if --node w9 --drain",
        "resilience --all",
    ] {
        let mut local = scene.user.command(&Vec::from_iter(args.split(' ')));
        let (local, remote) = (run(local.env("KUBECONFIG", scene.api.kubeconfig())), scene.run("admin", args));
        let shown = |output: &Output| (output.code, timeless(&output.stdout), output.stderr.clone());
        assert_eq!(shown(&remote), shown(&local), "{args}");
        assert!(!local.stdout.is_empty() || local.stderr.contains("there is no"), "{args}: {local:?}");
    }
}

#[test]
fn a_team_is_held_to_its_namespaces() {
    let scene = Scene::start(&two_teams(), "{}");
    assert!(scene.run("ann", "explain edge").success().stdout.contains("a pod in another namespace"));
    let missing = scene.run("ann", "explain deploy/vaulx -n bank").expect_code(2).stderr;
    assert_eq!(scene.run("ann", "explain deploy/vault -n bank").stderr, missing.replace("vaulx", "vault"));
    assert!(scene.run("ann", "resilience").expect_code(2).stderr.contains("only your own namespaces"));

    let misspelt = |namespace| deployment(namespace, "fresh", json!({"nodeSelector": {"disk": "sdd"}})).to_string();
    scene.user.write("own.json", misspelt("shop"));
    let printed = scene.run("ann", "check own.json").expect_code(1).stdout;
    assert!(printed.contains("no-matching-node") && !printed.contains("[hidden]"), "{printed}");
    let check = |body: &str| scene.send("ann", "POST", "/api/v1/check?namespace=shop", body);
    let unplaced = misspelt("shop").replace(r#","namespace":"shop""#, "");
    assert_eq!(check(&unplaced).success().json()["findings"][0]["subject"], "Deployment/shop/fresh");
    for body in [misspelt("bank"), misspelt("nowhere"), node("w1", json!({})).to_string()] {
        let refusal = check(&body);
        assert!(refusal.status == 403 && refusal.body.contains("only for your own namespaces"), "{refusal:?}");
    }
}

#[test]
fn posted_manifests_have_the_limits_of_files() {
    let scene = Scene::start(&two_teams(), "{}");
    let check = |body: &str| scene.send("admin", "POST", "/api/v1/check", body);
    let manifest = deployment("shop", "new", json!({})).to_string();
    check(&format!("\u{feff}{}{manifest}\r\n", "# padding\r\n".repeat(20_000))).success();
    for (body, cause) in [("", "no Kubernetes object"), ("a: \0", "not text")] {
        let refusal = check(body);
        assert!(refusal.status == 400 && text(&refusal.json()["error"]).contains(cause), "{refusal:?}");
    }
    // The server must not open a path that a caller names.
    let command = json!({"args": ["--from=settings.yaml", "--config=/nowhere", "settings.yaml"]}).to_string();
    let headers = [("authorization", "Bearer admin"), ("content-type", "application/vnd.bayplan.command+json")];
    let answer = scene.server.send("POST", "/api/v1/check", &headers, &command).success().json();
    assert!(text(&answer["stdout"]).contains("0 objects"), "{answer}");
}

#[test]
fn a_mistake_is_named_and_the_token_stays_safe() {
    let scene = Scene::start(&two_teams(), "{}");
    for (user, args, cause) in [
        ("", "check", "put one in BAYPLAN_TOKEN"),
        ("bob", "check", "auth.ownNamespaces.groups"),
        ("ann", "check --from c.json", "cannot go with --from"),
        ("ann", "explain web --context prod", "/clusters/NAME"),
    ] {
        let output = scene.run(user, args).expect_code(2);
        assert!(output.stderr.contains(cause), "{output:?}");
    }
    let ask = |url: &str| {
        run(Bayplan::new().command(&["check", "--server", url]).env("BAYPLAN_TOKEN", "ann")).expect_code(2).stderr
    };
    let target = format!("{}/api/v1/check", scene.server.url);
    let proxy = serve(axum::Router::new().fallback(async move || axum::response::Redirect::temporary(&target)));
    assert!(ask(&proxy.url).contains("307"));
}

#[test]
fn a_refused_command_points_to_the_server_and_a_stale_server_passes_no_gate() {
    let scene = Scene::start(&two_teams(), "{}");
    scene.run("admin", "explain web").success();
    scene.api.script(|request| request.is_for("nodes").then_some(Reply::Refuse(403)));
    let refused = scene.user.run(&["explain", "web", "--kubeconfig", scene.api.kubeconfig()]).expect_code(2);
    assert!(refused.stderr.contains("--server"), "{refused:?}");

    scene.api.script(|_| Some(Reply::Refuse(500)));
    scene.api.end_watches();
    eventually_eq("the view to be stale", true, || {
        scene.run("admin", "explain web").stderr.contains("present state is not known")
    });
}
