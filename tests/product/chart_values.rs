//! `bayplan chart`, on small charts and a real helm.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::support::{Bayplan, Output, run, tool};

const GOAL: [&str; 4] = ["--select", "pool=platform", "--tolerate", "dedicated=platform:NoSchedule"];

/// A chart in the folder `app` of a user's home.
struct Chart(Bayplan);

impl Chart {
    fn new(values: &str) -> Self {
        let chart = Self(Bayplan::new());
        chart.file("Chart.yaml", "{apiVersion: v2, name: app, version: 1.0.0}").file("values.yaml", values);
        chart
    }

    fn file(&self, path: &str, text: &str) -> &Self {
        self.0.write(&format!("app/{path}"), text);
        self
    }

    fn workload(&self, kind: &str, name: &str, pod_spec: &str) -> &Self {
        self.file(&format!("templates/{name}.yaml"), &workload(kind, name, pod_spec))
    }

    fn run(&self, args: &[&str]) -> Output {
        self.0.run(&[&["chart", "app"], args].concat())
    }

    fn report(&self, args: &[&str]) -> Value {
        self.run(&[&["-o", "json"], args].concat()).json()
    }

    fn helm(&self, args: &[&str]) -> String {
        let mut helm = std::process::Command::new(tool("helm"));
        run(helm.args(args).current_dir(self.0.home()).env("HOME", self.0.home())).success().stdout
    }

    /// The file that `-o values` prints, and each workload's pod spec when helm renders it.
    fn moved(&self, args: &[&str]) -> (Value, BTreeMap<String, Value>) {
        let file = self.run(&[&["-o", "values"], &GOAL[..], args].concat()).success().stdout;
        self.0.write("moved.yaml", &file);
        let rendered = self.helm(&[&["template", "app"], args, &["-f", "moved.yaml"]].concat());
        let objects: Vec<Value> = serde_saphyr::from_multiple(&rendered).unwrap();
        let spec =
            |it: &Value| (it["metadata"]["name"].as_str().unwrap().into(), it["spec"]["template"]["spec"].clone());
        (serde_saphyr::from_str(&file).unwrap(), objects.iter().map(spec).collect())
    }
}

/// `pod_spec` starts on line 8.
fn workload(kind: &str, name: &str, pod_spec: &str) -> String {
    let api = if kind == "Job" { "batch/v1" } else { "apps/v1" };
    let pod_spec: String = pod_spec.lines().map(|line| format!("      {line}\n")).collect();
    format!(
        "apiVersion: {api}\nkind: {kind}\nmetadata:\n  name: {name}\nspec:\n  template:\n    spec:\n{pod_spec}      \
         containers: [{{name: main, image: app}}]\n"
    )
}

/// The usual three lines that print an expression as a field.
fn field(name: &str, expression: &str) -> String {
    format!("{{{{- with {expression} }}}}\n{name}: {{{{- toYaml . | nindent 8 }}}}\n{{{{- end }}}}\n")
}

/// The selector and the tolerations; `FIELD` in the expression stands for each.
fn both(expression: &str) -> String {
    ["nodeSelector", "tolerations"].map(|name| field(name, &expression.replace("FIELD", name))).concat()
}

/// The values of one field, by the workload's name.
fn paths(report: &Value, field: &str) -> Value {
    let name = |workload: &Value| workload["subject"].as_str().unwrap().rsplit('/').next().unwrap().to_owned();
    report["workloads"].as_array().unwrap().iter().map(|it| (name(it), it[field].clone())).collect()
}

fn findings(report: &Value) -> Vec<String> {
    let line = |it: &Value| ["severity", "code", "subject"].map(|name| it[name].as_str().unwrap()).join(" ");
    report["findings"].as_array().unwrap().iter().map(line).collect()
}

fn toleration() -> Value {
    json!({"key": "dedicated", "operator": "Equal", "value": "platform", "effect": "NoSchedule"})
}

#[test]
#[ignore = "needs helm"]
fn values_are_found_wherever_they_are_declared_or_read() {
    let chart = Chart::new(
        "global: {}\nweb: {nodeSelector: {}}\nworker: {image: x}\ndb: {placement: {}, nodeSelector: null}\n\
         queues: [{name: fast}, {name: slow}]\nuseNodeSelector: true",
    );
    let web = both(".Values.web.FIELD | default .Values.global.FIELD") + &field("affinity", ".Values.web.affinity");
    let queue = workload("Deployment", "{{ .name }}", &both(".FIELD"));
    chart
        .workload("Deployment", "web", &web)
        .file("templates/_helpers.tpl", &format!("{{{{ define \"place\" }}}}\n{}{{{{ end }}}}", both(".part.FIELD")))
        .workload("Deployment", "worker", r#"{{- include "place" (dict "part" .Values.worker) | nindent 6 }}"#)
        .workload("StatefulSet", "db", &field("nodeSelector", ".Values.db.placement"))
        .workload(
            "StatefulSet",
            "text",
            "nodeSelector: {{- tpl (.Values.db.nodeSelector | default \"\") . | nindent 8 }}",
        )
        .workload("Job", "fixed", "nodeSelector: {kubernetes.io/os: linux}")
        .file("templates/queues.yaml", &format!("{{{{- range .Values.queues }}}}\n---\n{queue}{{{{- end }}}}"));
    let report = chart.report(&[]);
    assert_eq!(
        paths(&report, "nodeSelector"),
        json!({
            "web": ["global.nodeSelector", "web.nodeSelector"], "worker": ["worker.nodeSelector"], "fixed": [],
            "db": ["db.placement"], "text": ["db.nodeSelector"],
            "fast": ["queues[0].nodeSelector"], "slow": ["queues[1].nodeSelector"],
        })
    );
    assert_eq!(paths(&report, "tolerations")["web"], json!(["global.tolerations", "web.tolerations"]));
    assert_eq!(paths(&report, "affinity")["web"], json!(["web.affinity"]));
    assert_eq!(findings(&report), ["warning value-missing Job/default/fixed"]);
    chart.run(&["--fail-on", "warning"]).expect_code(1);
}

#[test]
#[ignore = "needs helm"]
fn subcharts_are_followed_through_archives_aliases_and_conditions() {
    let chart = Chart::new("spare: {enabled: false}");
    let cache = workload("Deployment", "{{ .Chart.Name }}", &both("coalesce .Values.FIELD .Values.global.FIELD"));
    chart.0.write("cache/Chart.yaml", "{apiVersion: v2, name: cache, version: 1.0.0}");
    chart.0.write("cache/templates/cache.yaml", cache);
    chart.helm(&["package", "cache", "--destination", "app/charts"]);
    let uses = ["hot", "cold", "spare"].map(
        |alias| json!({"name": "cache", "version": "1.0.0", "alias": alias, "condition": format!("{alias}.enabled")}),
    );
    let metadata = json!({"apiVersion": "v2", "name": "app", "version": "1.0.0", "dependencies": uses});
    chart.file("Chart.yaml", &metadata.to_string()).helm(&["package", "app"]);

    let report = chart.0.run(&["chart", "app-1.0.0.tgz", "-o", "json"]).success().json();
    let expected = json!({"hot": ["global.nodeSelector", "hot.nodeSelector"], "cold": ["cold.nodeSelector", "global.nodeSelector"]});
    assert_eq!(paths(&report, "nodeSelector"), expected);
    assert!(report["notes"][0].as_str().unwrap().contains("Subchart spare renders nothing"));
    let (file, specs) = chart.moved(&["--set", "spare.enabled=true"]);
    assert_eq!(file, json!({"global": {"nodeSelector": {"pool": "platform"}, "tolerations": [toleration()]}}));
    assert_eq!(specs["spare"]["nodeSelector"], json!({"pool": "platform"}));

    std::fs::remove_dir_all(chart.0.path("app/charts")).unwrap();
    assert!(chart.run(&[]).expect_code(2).stderr.contains("run `helm dependency build app`"));
}

#[test]
#[ignore = "needs helm"]
fn the_values_file_keeps_defaults_and_spares_daemon_sets_and_default_templates() {
    let chart = Chart::new("global: {}\nweb: {tolerations: [{key: spot, operator: Exists}]}\napi: {}\nshared: {}");
    let web = r#"nodeSelector: {{- .Values.web.nodeSelector | default (dict "kubernetes.io/os" "linux") | toYaml | nindent 8 }}"#;
    let defaults = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: config-defaults}\ndata:\n  default-pod-template: |\n    \
                    nodeSelector: {{ toJson .Values.shared.nodeSelector }}";
    chart
        .workload("Deployment", "web", &format!("{web}\n{}", field("tolerations", ".Values.web.tolerations")))
        .workload("Deployment", "api", &both(".Values.api.FIELD | default .Values.global.FIELD"))
        .workload("DaemonSet", "agent", &both(".Values.global.FIELD"))
        .workload("Deployment", "controller", &both(".Values.shared.FIELD"))
        .file("templates/defaults.yaml", defaults);
    assert_eq!(
        findings(&chart.report(&[])),
        [
            "warning pool-intruder ConfigMap/default/config-defaults",
            "warning constraint-removed Deployment/default/web",
            "info coverage-gap DaemonSet/default/agent",
        ]
    );
    chart.0.write("mine.yaml", "\u{feff}api:\r\n  tolerations: [{key: mine, operator: Exists}]\r\n");
    let (_, specs) = chart.moved(&["-f", "mine.yaml"]);
    assert_eq!(specs["web"]["nodeSelector"], json!({"kubernetes.io/os": "linux", "pool": "platform"}));
    assert_eq!(specs["web"]["tolerations"], json!([{"key": "spot", "operator": "Exists"}, toleration()]));
    assert_eq!(specs["api"]["tolerations"], json!([{"key": "mine", "operator": "Exists"}, toleration()]));
    assert_eq!(specs["api"]["nodeSelector"], json!({"pool": "platform"}));
    for unchanged in
        [&specs["agent"]["nodeSelector"], &specs["agent"]["tolerations"], &specs["controller"]["nodeSelector"]]
    {
        assert_eq!(*unchanged, Value::Null);
    }
    let file = std::fs::read_to_string(chart.0.path("moved.yaml")).unwrap();
    assert!(file.starts_with("# Not set by this file: the nodeSelector of Deployment/default/controller\n"), "{file}");
}

#[test]
#[ignore = "needs helm"]
fn a_value_that_breaks_or_strays_is_named_with_its_line_and_hides_no_other() {
    let chart = Chart::new(
        "good: {nodeSelector: {}}\nbroken: {nodeSelector: {}}\nnested: {nodeSelector: {}}\nstray: {nodeSelector: {}}",
    );
    let broken = "nodeSelector:\n  kubernetes.io/os: linux\n  {{- with .Values.broken.nodeSelector }}\n  {{- toYaml . | nindent 3 }}\n  {{- end }}";
    let nested = "securityContext:\n  runAsUser: 1\n  {{- with .Values.nested.nodeSelector }}\n  nodeSelector: {{ toJson . }}\n  {{- end }}";
    let stray = workload("Deployment", "stray", "").replace(
        "  template:\n",
        "  template:\n    metadata:\n      labels: {{ toJson .Values.stray.nodeSelector }}\n",
    );
    chart
        .workload("Deployment", "good", &both(".Values.good.FIELD"))
        .workload("Deployment", "broken", broken)
        .workload("Deployment", "nested", nested)
        .file("templates/stray.yaml", &stray);
    let report = chart.run(&["-o", "json"]).expect_code(1).json();
    assert_eq!(
        paths(&report, "nodeSelector"),
        json!({"good": ["good.nodeSelector"], "broken": [], "nested": [], "stray": []})
    );
    let found = findings(&report);
    assert_eq!(found[0], "error value-breaks-chart Deployment/default/broken");
    assert!(report["findings"][0]["summary"].as_str().unwrap().contains("`broken.nodeSelector`"));
    let location = &report["findings"][0]["location"];
    assert_eq!((&location["template"], &location["line"]), (&json!("app/templates/broken.yaml"), &json!(11)));
    for name in ["nested", "stray"] {
        let blames_value = |it: &Value| it["summary"].as_str().unwrap().contains(&format!("`{name}.nodeSelector`"));
        assert!(report["findings"].as_array().unwrap().iter().any(blames_value), "{name}: {found:?}");
    }
}

#[test]
#[ignore = "needs helm"]
fn a_file_that_would_not_work_is_not_passed() {
    let chart = Chart::new("nodeSelector: {}");
    chart.workload(
        "Deployment",
        "web",
        "nodeSelector:\n{{- range $k, $v := .Values.nodeSelector }}\n  {{ $k }}: {{ $v }}\n{{- end }}",
    );
    let unquoted = chart.run(&["--select", "platform=true", "-o", "values"]).expect_code(1);
    assert!(unquoted.stdout.is_empty() && unquoted.stderr.contains("There is no values file"), "{unquoted:?}");
    assert_eq!(findings(&chart.report(&GOAL))[0], "error taint-not-tolerated Deployment/default/web");
}

#[test]
#[ignore = "needs helm"]
fn a_schema_may_refuse_the_marker_but_decides_which_values_exist() {
    let chart = Chart::new("web: {nodeSelector: {}}\nworker: {}");
    let pools =
        json!({"type": "object", "additionalProperties": false, "properties": {"pool": {"enum": ["platform"]}}});
    let schema = json!({"properties": {
        "web": {"properties": {"nodeSelector": pools}},
        "worker": {"type": "object", "additionalProperties": false},
    }});
    chart.file("values.schema.json", &schema.to_string());
    chart.workload("Deployment", "web", &both(".Values.web.FIELD"));
    chart.workload("Deployment", "worker", &field("nodeSelector", ".Values.worker.nodeSelector"));
    let report = chart.report(&["--select", "pool=platform"]);
    assert_eq!(paths(&report, "nodeSelector"), json!({"web": ["web.nodeSelector"], "worker": []}));
    assert_eq!(findings(&report), ["warning value-missing Deployment/default/worker"]);
    assert!(report["valuesFile"].as_str().unwrap().contains("pool: platform"));
    assert_eq!(chart.report(&["--select", "pool=other"])["valuesFile"], Value::Null);
}

#[test]
#[ignore = "needs helm"]
fn hooks_random_names_and_custom_resources_are_workloads() {
    let chart = Chart::new("hook: {}\nmetrics: {}\nqueue: {}");
    let hook = "migrate-{{ randAlphaNum 8 | lower }}\n  annotations: {helm.sh/hook: pre-install}";
    let test = "apiVersion: v1\nkind: Pod\nmetadata: {name: smoke, annotations: {helm.sh/hook: test}}\n\
                spec: {containers: [{name: main, image: app}]}";
    let resource = |api: &str, kind: &str, name: &str| {
        let selector = field("  nodeSelector", &format!(".Values.{name}.nodeSelector"));
        format!("apiVersion: {api}\nkind: {kind}\nmetadata: {{name: {name}}}\nspec:\n  replicas: 1\n{selector}")
    };
    chart
        .file("templates/hook.yaml", &workload("Job", hook, &both(".Values.hook.FIELD")))
        .file("templates/tests/smoke.yaml", test)
        .file("templates/metrics.yaml", &resource("monitoring.coreos.com/v1", "Prometheus", "metrics"))
        .file("templates/queue.yaml", &resource("example.com/v1", "Queue", "queue"));
    let report = chart.report(&["--select", "pool=platform"]);
    let selectors: Vec<_> = report["workloads"].as_array().unwrap().iter().map(|it| &it["nodeSelector"]).collect();
    assert_eq!(json!(selectors), json!([["hook.nodeSelector"], [], ["metrics.nodeSelector"], ["queue.nodeSelector"]]));
    assert_eq!(findings(&report), ["info value-missing Pod/default/smoke"]);
    assert!(report["notes"][0].as_str().unwrap().contains("random"));
    assert_eq!(report["valuesFile"].as_str().unwrap().matches("pool: platform").count(), 3);
}

#[test]
#[ignore = "needs helm"]
fn a_map_that_is_printed_whole_counts_only_where_its_reader_is_known() {
    let chart = Chart::new("db: {affinity: {topologyKey: zone}}\nroute: {spec: {port: 80}}\nextraPodSpec: {}");
    let db = "apiVersion: postgresql.cnpg.io/v1\nkind: Cluster\nmetadata: {name: db}\n\
              spec:\n  affinity: {{- toYaml .Values.db.affinity | nindent 4 }}";
    let route = "apiVersion: example.com/v1\nkind: Route\nmetadata: {name: route}\n\
                 spec: {{- toYaml .Values.route.spec | nindent 2 }}";
    chart.file("templates/db.yaml", db).file("templates/route.yaml", route);
    chart.workload("Deployment", "web", "{{- with .Values.extraPodSpec }}{{ toYaml . | nindent 6 }}{{ end }}");
    let report = chart.report(&GOAL);
    let expected = json!({"db": ["db.affinity.nodeSelector"], "web": ["extraPodSpec.nodeSelector"]});
    assert_eq!(paths(&report, "nodeSelector"), expected);
    assert_eq!(report["findings"], json!([]));
    assert!(!report["valuesFile"].as_str().unwrap().contains("route"));
}

#[test]
#[ignore = "needs helm"]
fn fields_that_are_named_in_a_list_or_spliced_in_are_found() {
    let chart = Chart::new("web: {}\nscheduling: {}");
    let listed = r#"{{- range $field := list "nodeSelector" "tolerations" }}
{{- with index $.Values.web $field }}
{{ $field }}: {{ toJson . }}
{{- end }}
{{- end }}"#;
    chart.workload("Deployment", "web", listed);
    chart.workload("Deployment", "spliced", "{{- with .Values.scheduling }}{{ toYaml . | nindent 6 }}{{ end }}");
    let expected = json!({"web": ["web.tolerations"], "spliced": ["scheduling.tolerations"]});
    assert_eq!(paths(&chart.report(&[]), "tolerations"), expected);
}

#[test]
#[ignore = "needs helm"]
fn a_selector_that_breaks_only_with_a_second_entry_is_a_warning() {
    let chart = Chart::new("nodeSelector: {}");
    chart.workload("Deployment", "web", "nodeSelector:\n  {{ toYaml .Values.nodeSelector }}");
    let report = chart.report(&[]);
    assert_eq!(paths(&report, "nodeSelector"), json!({"web": ["nodeSelector"]}));
    assert_eq!(findings(&report), ["warning value-breaks-chart Deployment/default/web"]);
}

#[test]
#[ignore = "needs helm"]
fn renders_grow_slowly_with_the_number_of_workloads() {
    let parts: Value = (0..32).map(|number| (format!("part{number}"), json!({"replicas": 1}))).collect();
    let chart = Chart::new(&json!({"parts": parts, "global": {}}).to_string());
    let part = workload("Deployment", "{{ $name }}", &both("$part.FIELD | default $.Values.global.FIELD"));
    chart.file(
        "templates/parts.yaml",
        &format!("{{{{- range $name, $part := .Values.parts }}}}\n---\n{part}{{{{- end }}}}"),
    );
    let report = chart.report(&[]);
    for (name, found) in paths(&report, "tolerations").as_object().unwrap() {
        assert_eq!(*found, json!(["global.tolerations", format!("parts.{name}.tolerations")]));
    }
    assert!(report["renders"].as_u64().unwrap() <= 17, "{}", report["renders"]);
}

#[test]
#[ignore = "needs helm"]
fn what_stops_it_is_said_plainly() {
    let chart = Chart::new("");
    chart.workload("Deployment", "web", r#"hostname: {{ required "domain is required" .Values.domain }}"#);
    chart.0.write("bad.yaml", "a: [");
    let without_helm = run(chart.0.command(&["chart", "app"]).env("PATH", chart.0.home()));
    for (output, advice) in [
        (without_helm, "helm is not on PATH"),
        (chart.run(&[]), "give them with -f or --set"),
        (chart.run(&["-f", "bad.yaml"]), "bad.yaml is not a valid values file"),
        (chart.run(&["-o", "values"]), "give --select"),
        (chart.run(&["--select", "a=1,a=2"]), "two values"),
        (chart.0.run(&["chart", "./absent"]), "there is no chart at ./absent"),
        (chart.0.run(&["chart", "app/templates"]), "it has no Chart.yaml"),
    ] {
        assert!(output.stderr.contains(advice), "{output:?}");
        output.expect_code(2);
    }
    let piped = chart.0.run_with_input(&["chart", "app", "-f", "-"], "domain: shop").success();
    assert!(piped.stdout.contains("Values set the nodeSelector of 0 of 1 workload"), "{piped:?}");
}
