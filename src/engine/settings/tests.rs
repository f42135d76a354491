use super::*;
use crate::engine::model::{Code, kind_info};

const FULL: &str = r#"
pools:
  labels: [team.example.com/pool]
  declared:
    - {name: gpu, labels: {accelerator: a100}, taints: [{key: nvidia.com/gpu, effect: NoSchedule}]}
policies:
  - {name: platform, namespaces: ["knative-*"], nodeSelector: {apl: core}, exclusive: true, except: [Job/knative-a/x]}
  - {name: agents, workloads: ["DaemonSet/monitoring/*"], everyNode: true}
ignore:
  - {code: deprecated-label, subject: "Deployment/legacy/*", reason: being retired, until: 2027-03-31}
gracePeriod: 1m30s
operands: {stallAfter: 1h, adapters: [{group: example.com, kind: Widget, placements: [{nodeSelector: spec.nodes}]}]}
history: {retention: 30d, maxSize: 1Gi}
notify:
  - {name: pager, alertmanager: {urls: ["http://a:9093", "http://b:9093"]}}
  - {name: chat, slack: {urlFile: /secrets/slack}, minSeverity: warning, namespaces: ["shop*"], after: 30s}
"#;

#[test]
fn every_setting_is_read_and_survives_storage() {
    let settings = Settings::parse(FULL).unwrap();
    assert_eq!(settings.grace_period.as_secs(), 90);
    assert_eq!(settings.history, History { retention: SignedDuration::from_hours(720), max_size: 1 << 30 });
    assert!(settings.policies[0].covers(&Key::new("Job", "knative-a", "y")));
    assert!(!settings.policies[0].covers(&Key::new("Job", "knative-a", "x")));
    assert!(settings.ignore[0].names(Code::DeprecatedLabel, &Key::new("Deployment", "legacy", "a")));
    assert_eq!(settings.ignore[0].expires().unwrap().to_string(), "2027-04-01T00:00:00Z");
    let [pager, chat] = &settings.notify[..] else { panic!("two receivers") };
    assert_eq!((pager.min_severity.as_str(), pager.after.as_secs(), pager.urls().len()), ("error", 60, 2));
    assert!(pager.covers("") && chat.covers("shop-eu") && !chat.covers("bank") && !chat.covers(""));
    assert_eq!(serde_json::from_str::<Settings>(&serde_json::to_string(&settings).unwrap()).unwrap(), settings);
}

#[test]
fn a_secret_in_a_receiver_is_neither_recorded_nor_quoted() {
    let parse = |receiver: &str| Settings::parse(&format!("notify:\n- name: a\n  {receiver}"));
    let settings = parse("webhook: {url: 'https://tickets.example/hunter2?token=hunter2'}").unwrap();
    assert_eq!(settings.notify[0].urls()[0].expose(""), "https://tickets.example/hunter2?token=hunter2");
    assert!(!format!("{settings:?} {}", serde_json::to_string(&settings).unwrap()).contains("hunter2"));
    for (receiver, cause) in [
        ("webhook: {url: 'https://ana:hunter2@tickets.example'}", "urlFile"),
        ("webhook: {url: 'https://ana:hunter2/x@tickets.example'}", "not a URL"),
        ("webhook: {url: 'tickets.example/hunter2'}", "not a URL"),
        ("webhook: {url: 'https://tickets.example', secretFile: whsec_hunter2}", "not a file's name"),
        ("webhook: {url: 'https://tickets.example', secret: hunter2}", "secretFile"),
        ("slack: {urlFile: 'https://hooks.example/hunter2'}", "not a file's name"),
        ("slack: {url: 'https://hooks.example/hunter2'}", "urlFile"),
        ("slack: https://hooks.example/hunter2", "mapping"),
        ("alertmanager: {urls: 'http://pager/hunter2'}", "sequence"),
    ] {
        let error = parse(receiver).unwrap_err();
        assert!(error.contains(cause) && error.contains("line 3") && !error.contains("hunter2"), "{receiver}: {error}");
    }
}

#[test]
fn alertmanagers_path_follows_its_prefix_once() {
    for url in ["http://[::1]:9093/am", "http://[::1]:9093/am/", "http://[::1]:9093/am/api/v2/alerts"] {
        assert_eq!(url.parse::<Url>().unwrap().expose("/api/v2/alerts"), "http://[::1]:9093/am/api/v2/alerts");
    }
}

#[test]
fn empty_files_and_sections_give_the_defaults() {
    for text in ["", "# nothing\n", "---\n", "policies:\nignore:\npools:\n"] {
        assert_eq!(Settings::parse(text), Ok(Settings::default()), "{text:?}");
    }
}

#[test]
fn a_mistake_is_named_with_its_line() {
    for (text, cause, line) in [
        ("pools: {}\npolicy: []", "policy", 2),
        ("pools: {}\n\ngracePeriod: soon", "not a duration", 3),
        ("pools: {}\ngracePeriod: 120", "not a duration", 2),
        ("policies:\n- name: a\n  namespaces: [x]\n  nodeSelector: {worker: true}", "in quotes", 4),
        ("policies:\n- name: a\n  everyNode: true\n- name: b\n  namespaces: [x]", "asks for nothing", 4),
        ("policies:\n- name: a\n  everyNode: true\n  exclusiv: true", "exclusiv", 4),
        ("policies:\n- name: a\n  namespaces: 7", "sequence", 3),
        ("ignore:\n- {code: no-such-code, reason: x}", "no-such-code", 2),
        ("ignore:\n- {code: off-policy}", "reason", 2),
        ("ignore:\n- code: off-policy\n  reason: x\n  until: someday", "someday", 4),
        ("pools:\n  declared:\n  - name: a\n    taints: [{key: a, effect: Never}]", "Never", 4),
        ("operands:\n  adapters:\n  - {kind: Secret}", "never reads Secrets", 3),
        ("operands:\n  adapters:\n  - {kind: ConfigMap}", "exact names", 3),
        ("notify:\n- {name: a, slack: {urlFile: a}}\n- {name: b}", "exactly one of", 3),
        ("notify:\n- {name: a, slack: {urlFile: a}, webhook: {urlFile: a}}", "exactly one of", 2),
        ("notify:\n- {name: a, alertmanager: {urls: []}}", "either urls or urlFile", 2),
        ("notify:\n- {name: a, webhook: {url: 'http://a', urlFile: a}}", "either url or urlFile", 2),
        ("notify:\n- {name: '', slack: {urlFile: a}}", "needs a name", 2),
        ("notify:\n- name: a\n  slack: {urlFile: a}\n  minSeverity: fatal", "fatal", 4),
        ("notify:\n- name: a\n  slack: {urlFile: a}\n  after: -1m", "not a duration", 4),
        ("notify: [{name: a, slack: {urlFile: a}}, {name: a, slack: {urlFile: b}}]", "two receivers", 1),
    ] {
        let error = Settings::parse(text).unwrap_err();
        assert!(error.contains(cause) && error.contains(&format!("line {line}")), "{text:?} gave {error}");
    }
}

#[test]
fn a_built_in_adapter_says_where_its_kind_is_served() {
    for adapter in Settings::default().adapters() {
        match kind_info(&adapter.subject_kind()) {
            Some(info) => assert_eq!(adapter.cluster_scoped, !info.namespaced),
            None => assert!(adapter.plural.is_some(), "{} needs a plural", adapter.kind),
        }
    }
}

#[test]
fn the_example_in_the_docs_shows_the_defaults() {
    let example =
        include_str!("../../../docs/reference/settings.md").split("```").nth(1).unwrap().trim_start_matches("yaml");
    let shown = Settings {
        pools: Pools::default(),
        policies: Vec::new(),
        ignore: Vec::new(),
        assume: Vec::new(),
        notify: Vec::new(),
        ..Settings::parse(example).unwrap()
    };
    assert_eq!(shown, Settings::default());
}
