//! What people expect of any command-line program and server.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::support::objects::{self, deployment, node};
use crate::support::{Bayplan, Output, eventually, eventually_eq, free_port, run, text, tool};

/// A user with `cluster.json`, which has one error in it.
fn user() -> Bayplan {
    let bayplan = Bayplan::new();
    let lost = deployment("shop", "lost", json!({"nodeSelector": {"disk": "SSD"}}));
    bayplan.write("cluster.json", objects::list(&[node("w1", json!({"disk": "ssd"})), lost]));
    bayplan
}

#[track_caller]
fn assert_refusal(output: Output, advice: &str) {
    let output = output.expect_code(2);
    let lines: Vec<_> = output.stderr.lines().filter(|line| line.starts_with("bayplan: ")).collect();
    assert!(matches!(lines[..], [line] if line.contains(advice)), "{output:?}");
    assert!(output.stdout.is_empty() && !output.stderr.contains("panicked"), "{output:?}");
}

#[test]
fn it_tells_its_version_and_completes_its_flags() {
    let bayplan = Bayplan::new();
    assert_eq!(bayplan.run(&["--version"]).success().stdout, format!("bayplan {}\n", env!("CARGO_PKG_VERSION")));
    for shell in ["bash", "zsh", "fish"] {
        assert!(bayplan.run(&["completions", shell]).success().stdout.contains("metrics-listen"), "{shell}");
    }
    assert!(bayplan.run(&["serve", "--lisen"]).expect_code(2).stderr.contains("--listen"));
}

#[test]
fn the_manual_has_every_command_and_every_flag_of_serve() {
    let (bayplan, manual) = (Bayplan::new(), include_str!("../../docs/reference/commands.md"));
    let help = bayplan.run(&["--help"]).stdout;
    let commands =
        help.lines().skip_while(|line| *line != "Commands:").skip(1).map_while(|line| line.split_whitespace().next());
    let flags = bayplan.run(&["serve", "-h"]).stdout;
    let flags = flags.lines().filter_map(|line| line.split_whitespace().next()).filter(|word| word.starts_with("--"));
    let names: Vec<_> = commands.filter(|name| *name != "help").chain(flags).collect();
    assert!(names.contains(&"serve") && names.contains(&"--auth"), "{names:?}");
    for name in names {
        assert!(manual.contains(&format!("`{name}")), "docs/reference/commands.md lacks {name}");
    }
}

#[test]
fn flags_come_from_variables_and_the_command_line_wins() {
    let bayplan = user();
    let check = |args: &[&str], output| {
        let variables = [("BAYPLAN_FROM", "cluster.json"), ("BAYPLAN_OUTPUT", output), ("BAYPLAN_CONFIG", "")];
        run(bayplan.command(args).envs(variables)).expect_code(1)
    };
    assert_eq!(check(&["check"], "json").json()["findings"][0]["code"], "no-matching-node");
    assert!(check(&["check", "-o", "json"], "text").json()["findings"].is_array());
}

#[test]
fn colour_is_only_for_those_who_want_it() {
    let bayplan = user();
    let is_coloured = |variables: &[(&str, &str)]| {
        let mut command = bayplan.command(&["check", "--from", "cluster.json"]);
        run(command.envs(variables.iter().copied())).stdout.contains('\u{1b}')
    };
    assert!(!is_coloured(&[]));
    assert!(is_coloured(&[("CLICOLOR_FORCE", "1")]));
    assert!(!is_coloured(&[("CLICOLOR_FORCE", "1"), ("NO_COLOR", "1")]));
}

#[test]
fn a_closed_pipe_is_a_quiet_exit() {
    let bayplan = user();
    for (args, code) in [
        ("completions bash", 0),
        ("--help", 0),
        ("explain --all --from cluster.json", 0),
        ("explain --all --from cluster.json -o json", 0),
        ("check --from cluster.json", 1),
    ] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut command = bayplan.command(&args.split(' ').collect::<Vec<_>>());
        let output = command.stdout(writer).stderr(Stdio::piped()).output().unwrap();
        assert_eq!((output.status.code(), &*String::from_utf8_lossy(&output.stderr)), (Some(code), ""), "{args}");
    }
}

#[test]
fn logs_are_json_on_request() {
    let mut server = user().start(&["serve", "--from", "cluster.json", "--log-format", "json"]);
    server.process.signal("INT");
    assert_eq!(server.process.wait(), Some(0));
    let lines: Vec<Value> = server.process.log().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(lines.iter().all(|line| line["timestamp"].is_string() && line["level"].is_string()));
    assert!(lines.iter().any(|line| text(&line["message"]).contains(&server.url)), "{lines:?}");
}

#[test]
fn a_start_that_fails_says_what_to_do() {
    let bayplan = user();
    let serve = |args: &[&str]| run(bayplan.command(&["serve"]).env("BAYPLAN_LISTEN", "127.0.0.1:0").args(args));
    assert_refusal(serve(&[]), "--kubeconfig");

    let server = format!("http://127.0.0.1:{}", free_port());
    let kubeconfig = bayplan.write("kubeconfig", objects::kubeconfig(json!({"server": server}), json!({})).to_string());
    let waiting = bayplan.spawn(bayplan.command(&["serve", "--kubeconfig", &kubeconfig]));
    let advises = |line: &str| line.contains(&server) && line.contains("kubectl get nodes");
    eventually("a word on the server", || waiting.process.log().lines().any(advises).then_some(()));
    assert_eq!(["/healthz", "/readyz", "/api/v1/history"].map(|path| waiting.get(path).status), [200, 503, 200]);

    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    for flag in ["--listen", "--metrics-listen"] {
        assert_refusal(serve(&["--from=cluster.json", flag, &taken.local_addr().unwrap().to_string()]), flag);
    }
    assert_refusal(serve(&["--from=cluster.json", "--db=cluster.json/history.db"]), "--db");
}

#[test]
fn open_connections_do_not_hold_up_a_stop() {
    let server = user().start(&["serve", "--from", "cluster.json"]);
    let open = |request: &str| {
        let mut connection = TcpStream::connect(server.url.trim_start_matches("http://")).unwrap();
        connection.write_all(request.as_bytes()).unwrap();
        connection
    };
    let _unfinished = open("GET / HT");
    let mut idle = open("GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n");
    let mut start = [0; 12];
    idle.read_exact(&mut start).unwrap();
    assert_eq!(&start, b"HTTP/1.1 200");
    server.stop();
}

#[test]
fn settings_reload_and_a_bad_edit_keeps_the_old_ones() {
    let bayplan = user();
    let settings = bayplan.write("settings.yaml", "{}");
    let server = bayplan.start(&["serve", "--from", "cluster.json", "--config", &settings]);
    let pool = || server.json("/api/v1/pools")["items"][0]["name"].clone();
    bayplan.write("settings.yaml", "pools: {labels: [disk]}");
    eventually_eq("the new pool", "ssd", pool);
    bayplan.write("settings.yaml", "pools: {lables: [zone]}");
    eventually("the complaint", || text(&server.status()["settingsError"]).contains("lables").then_some(()));
    assert_eq!(pool(), "ssd");
    assert!(server.get("/metrics").body.contains("\nbayplan_settings_valid 0\n"));
}

#[test]
#[ignore = "needs kubectl; run scripts/test"]
fn it_works_as_a_kubectl_plugin() {
    let bayplan = user();
    std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_bayplan"), bayplan.path("kubectl-bayplan")).unwrap();
    let kubectl = |args: &[&str]| {
        run(Command::new(tool("kubectl"))
            .env_clear()
            .env("PATH", bayplan.home())
            .current_dir(bayplan.home())
            .args(args))
    };
    assert!(kubectl(&["bayplan", "check", "--help"]).success().stdout.contains("Usage: kubectl bayplan check"));
    let checked = kubectl(&["bayplan", "check", "--from", "cluster.json"]).expect_code(1);
    assert!(checked.stdout.contains("no-matching-node"));
}

#[test]
fn check_promises_nothing_of_a_namespace_that_is_not_there_and_counts_pods_in_their_grace_period() {
    let bayplan = user();
    let misspelt = bayplan.run(&["check", "--from", "cluster.json", "-n", "shpo"]).expect_code(2);
    assert!(misspelt.stderr.contains("namespace shpo") && misspelt.stderr.contains("there is shop"), "{misspelt:?}");
    let created = json!({"metadata": {"creationTimestamp": format!("{:.0}", jiff::Timestamp::now())}});
    let fresh = objects::merged(objects::pod("shop", "fresh", json!({})), created);
    bayplan.write("fresh.json", objects::list(&[node("w1", json!({})), fresh]));
    let said = bayplan.run(&["check", "--from", "fresh.json"]).success().stdout;
    assert!(said.ends_with(": 1 pod is Pending within the grace period.\n"), "{said}");
}
