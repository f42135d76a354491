//! Each fault must give one finding, on its line, that names the key and what to do; sound input, none.

use std::sync::Arc;

use fastrand::Rng;

use super::*;
use crate::text::yaml;

/// Each kind, and the keys that lead to its pod spec.
const KINDS: [(&str, &str, &[&str]); 9] = [
    ("v1", "Pod", &["spec"]),
    ("apps/v1", "Deployment", &["spec", "template", "spec"]),
    ("apps/v1", "StatefulSet", &["spec", "template", "spec"]),
    ("apps/v1", "DaemonSet", &["spec", "template", "spec"]),
    ("apps/v1", "ReplicaSet", &["spec", "template", "spec"]),
    ("v1", "ReplicationController", &["spec", "template", "spec"]),
    ("batch/v1", "Job", &["spec", "template", "spec"]),
    ("batch/v1", "CronJob", &["spec", "jobTemplate", "spec", "template", "spec"]),
    ("argoproj.io/v1alpha1", "Rollout", &["spec", "template", "spec"]),
];

const SOUND_FIELDS: &str = r#"nodeSelector:
  kubernetes.io/os: linux
  worker: "true"
tolerations:
  - key: dedicated
    operator: Equal
    value: web
    effect: NoSchedule
  - operator: Exists
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms:
        - matchExpressions:
            - key: disk
              operator: In
              values:
                - ssd
  podAntiAffinity:
    preferredDuringSchedulingIgnoredDuringExecution:
      - weight: 100
        podAffinityTerm:
          topologyKey: kubernetes.io/hostname
          labelSelector:
            matchLabels:
              app: web
topologySpreadConstraints:
  - maxSkew: 1
    topologyKey: topology.kubernetes.io/zone
    whenUnsatisfiable: DoNotSchedule
"#;

fn read(text: &str) -> Manifests {
    let mut manifests = Manifests::new(Arc::default(), "default");
    manifests.add_file("test.yaml".into(), text.into()).unwrap();
    manifests
}

/// A workload with `fields` after its containers. A line that starts with `<` is two spaces further out for each.
fn workload((api_version, kind, keys): (&str, &str, &[&str]), fields: &str) -> String {
    let mut text = format!("apiVersion: {api_version}\nkind: {kind}\nmetadata:\n  name: web\n");
    for (depth, key) in keys.iter().enumerate() {
        text += &format!("{}{key}:\n", "  ".repeat(depth));
    }
    for line in "containers:\n  - name: main\n    image: web:1".lines().chain(fields.lines()) {
        let content = line.trim_start_matches('<');
        text += &format!("{}{content}\n", "  ".repeat(keys.len() - (line.len() - content.len())));
    }
    text
}

fn in_list(object: &str) -> String {
    format!("apiVersion: v1\nkind: List\nitems:\n  - {}\n", object.trim_end().replace('\n', "\n    "))
}

/// The line at fault ends in `#!`.
#[track_caller]
fn assert_one_fault(text: &str, mentions: &[&str]) {
    let line = 1 + text.lines().position(|line| line.ends_with(" #!")).unwrap();
    let manifests = read(&text.replace(" #!", ""));
    let found: Vec<_> = manifests.invalid.iter().map(|it| (it.location.span.start.line, &it.summary)).collect();
    let is_right = |(at, summary): &(usize, &String)| *at == line && mentions.iter().all(|it| summary.contains(it));
    assert!(found.len() == 1 && is_right(&found[0]), "wanted {mentions:?} on line {line}, got {found:#?} in\n{text}");
    assert!(manifests.sound.is_empty() && manifests.invalid[0].subject.is_some(), "{text}");
}

#[track_caller]
fn assert_sound(text: &str) -> Manifests {
    let manifests = read(text);
    let found: Vec<_> = manifests.invalid.iter().map(|invalid| &invalid.summary).collect();
    assert!(found.is_empty(), "{found:#?} in\n{text}");
    manifests
}

/// Cases are parted by an empty line. The first line of each has the texts to mention, parted by ` & `.
fn cases(table: &str) -> impl Iterator<Item = (Vec<&str>, &str)> {
    table
        .split("\n\n")
        .map(|case| case.split_once('\n').unwrap())
        .map(|(first, rest)| (first.split(" & ").collect(), rest))
}

#[test]
fn faulty_pod_fields_are_explained_in_every_kind() {
    for (mentions, fields) in cases(include_str!("cases/pod-fields.txt")) {
        for kind in KINDS {
            assert_one_fault(&workload(kind, fields), &mentions);
            assert_one_fault(&in_list(&workload(kind, fields)), &mentions);
        }
    }
}

/// The line and subject of each fault, and the names of the objects that were evaluated.
fn outcome(text: &str) -> (Vec<String>, Vec<String>) {
    let manifests = read(text);
    let subject = |it: &Invalid| it.subject.as_ref().map_or("", |key| key.name.as_str()).to_owned();
    let faults = manifests.invalid.iter().map(|it| format!("{} {}", it.location.span.start.line, subject(it)));
    (faults.collect(), manifests.sound.iter().map(|manifest| manifest.key.name.to_string()).collect())
}

#[test]
fn a_fault_in_one_item_of_a_list_hides_no_other() {
    let neighbour = |name| workload(KINDS[0], "").replace("name: web", &format!("name: {name}"));
    for (mentions, fields) in cases(include_str!("cases/pod-fields.txt")) {
        let objects = [neighbour("before"), workload(KINDS[1], fields), neighbour("after")];
        let items: String = objects.iter().map(|it| format!("- {}\n", it.trim_end().replace('\n', "\n  "))).collect();
        let text = format!("apiVersion: v1\nitems:\n{items}kind: List\nmetadata: {{}}\n");
        let line = 1 + text.lines().position(|line| line.ends_with(" #!")).unwrap();
        let text = text.replace(" #!", "");
        assert_eq!(outcome(&text), (vec![format!("{line} web")], vec!["before".into(), "after".into()]), "{text}");
        let summary = &read(&text).invalid[0].summary;
        assert!(mentions.iter().all(|mention| summary.contains(mention)), "wanted {mentions:?} in {summary}");
    }
}

#[test]
fn every_form_of_a_broken_list_keeps_its_sound_items() {
    let typed = "kind: PodList\napiVersion: v1\nitems:\n";
    let pod = |name: &str, rest: &str| format!("  - metadata: {{name: {name}}}\n    {rest}\n");
    let (a, b, c) = (pod("a", "spec: &s {nodeName: x}"), pod("b", "spec: a: b"), pod("c", "spec: *s"));
    let json =
        |name: &str, end: &str| format!("    {{\"kind\": \"Pod\", \"metadata\": {{\"name\": \"{name}\"}}{end}\n");
    let in_json = |items: &[String]| format!("{{\n  \"items\": [\n{}  ],\n  \"kind\": \"List\"\n}}", items.concat());
    for (text, faults, evaluated) in [
        (format!("{typed}{a}{b}{c}"), &["7 b"][..], &["a", "c"][..]),
        (format!("{typed}{b}{a}{b}"), &["5 b", "9 b"], &["a"]),
        (format!("{typed}{}{c}{}", pod("b", "spec: &s a: b"), pod("d", "")), &["5 b"], &["d"]),
        (format!("{typed}{a}{}  - name: slipped\n      image: a\n{c}", pod("b", "")), &["9 "], &["a", "c"]),
        (in_json(&[json("a", "},"), json("b", "]},"), json("c", "}")]), &["4 "], &["a", "c"]),
        (in_json(&[json("a", "}"), json("c", "}")]), &["4 "], &["a", "c"]),
    ] {
        let found = outcome(&text);
        assert!(found.0 == faults && found.1 == evaluated, "{found:?} in\n{text}");
    }
}

#[test]
fn a_broken_secret_is_not_quoted_wherever_its_kind_is_written() {
    let secret = "data:\n  a: hunter2: x\nkind: Secret\n";
    for text in [secret.to_owned(), in_list(secret) + "  - kind: Pod\n    metadata: {name: a}\n"] {
        let invalid = read(&text).invalid;
        assert!(invalid.len() == 1 && invalid[0].location.is_secret && invalid[0].summary.contains("Secret"), "{text}");
    }
}

#[test]
fn faulty_objects_are_explained() {
    for (mentions, text) in cases(include_str!("cases/objects.txt")) {
        assert_one_fault(text, &mentions);
    }
}

#[test]
fn a_key_that_falls_out_of_its_field_is_traced_to_it() {
    for kind in KINDS.into_iter().filter(|(_, kind, _)| *kind != "Rollout") {
        for depth in 0..=kind.2.len() {
            let out = "<".repeat(depth);
            assert_one_fault(
                &workload(kind, &format!("nodeSelector:\n{out}worker: a #!\n{out}disk: b")),
                &["`worker`", "nodeSelector", "indent"],
            );
            assert_one_fault(
                &workload(kind, &format!("nodeSelector:\n  disk: b\n{out}worker: a #!")),
                &["`worker`", "nodeSelector"],
            );
            if depth > 0 {
                let home = format!("belongs under `{}`", kind.2.join("."));
                assert_one_fault(&workload(kind, &format!("{out}nodeSelector: #!\n{out}  disk: b")), &[&home]);
            }
        }
    }
}

#[test]
fn sound_workloads_have_no_fault() {
    let harmless = [
        SOUND_FIELDS,
        "nodeSelector:\ntolerations:\naffinity:\nrestartPolicy: Always",
        "nodeSelector: {}\ntolerations: []\naffinity: {nodeAffinity: null, podAffinity: {}}\nnodeName:",
        "nodeSelector: {a: '', b: 1.2.3, c: 2024-01-01, 1: x, hostname: h, os: linux, priority: high}\nfutureField: x",
        "tolerations:\n- {key: a, value: null, effect: ''}\n\
         - {operator: Exists, effect: NoExecute, tolerationSeconds: 5}",
        "x-base: &base {a: b}\nnodeSelector:\n  <<: *base\n  a: c",
        "dnsPolicy: Default\ndnsPolicy: Default\n\
         volumes:\n- name: a\n  csi: {volumeAttributes: {nodeName: a, affinity: b}}",
    ];
    for (kind, fields) in KINDS.into_iter().flat_map(|kind| harmless.map(|fields| (kind, fields))) {
        assert_eq!(assert_sound(&workload(kind, fields)).sound.len(), 1, "{kind:?} {fields}");
    }
}

#[test]
fn what_only_looks_like_placement_is_left_alone() {
    let manifests = assert_sound(include_str!("cases/sound.yaml"));
    let evaluated: Vec<_> = manifests.sound.iter().map(|manifest| manifest.key.kind.as_str()).collect();
    assert_eq!(evaluated, ["Deployment", "Prometheus", "Cluster", "ConfigMap", "ConfigMap"]);
    assert_eq!(manifests.skipped.len(), 2);
}

#[test]
fn a_misspelt_workload_kind_is_said_to_be_unchecked() {
    for (kind, meant) in [("deployment", Some("Deployment")), ("Daemonset", Some("DaemonSet")), ("Role", None)] {
        let skipped = read(&workload(("apps/v1", kind, &["spec"]), "")).skipped;
        assert_eq!(skipped.first().and_then(|skipped| skipped.kind.as_deref()), meant);
    }
}

#[test]
fn a_field_is_located_inside_an_embedded_document_and_its_template_named() {
    let text = "---\n# Source: a/b.yaml\nkind: ConfigMap\nmetadata: {name: config-defaults}\ndata:\n  \
        default-pod-template: |\n\n    nodeSelector:\n      a: b\n";
    let location = read(text).sound[0].locate(&"data.default-pod-template.nodeSelector.a.deeper".parse().unwrap());
    assert_eq!(location.span.start, yaml::Position { line: 9, column: 6 });
    assert_eq!(location.template.as_deref(), Some("a/b.yaml"));
}

/// Moves one line sideways. Whatever comes of it is one finding at most, and never hides the next document.
#[test]
fn a_slipped_line_never_gives_a_cascade() {
    for seed in 0..400 {
        let mut rng = Rng::with_seed(seed);
        let sound = workload(KINDS[rng.usize(..8)], SOUND_FIELDS);
        let mut lines: Vec<String> = sound.lines().map(String::from).collect();
        let index = lines.len() - rng.usize(1..=SOUND_FIELDS.lines().count());
        let indent = lines[index].len() - lines[index].trim_start().len();
        lines[index] =
            format!("{}{}", " ".repeat(rng.usize(indent.saturating_sub(4)..indent + 5)), lines[index].trim_start());
        let text = format!("{}\n---\n{}", lines.join("\n"), workload(KINDS[0], ""));
        let manifests = read(&text);
        let found: Vec<_> = manifests.invalid.iter().map(|invalid| &invalid.summary).collect();
        assert_eq!(found.len() + manifests.sound.len(), 2, "seed {seed}: {found:#?} in\n{text}");
    }
}

#[test]
fn random_damage_is_reported_inside_the_file() {
    let pieces = ["\n", " ", "  ", "\t", ":", "- ", "{", "]", "\"", "é", "*a", "|", "#", "\n---\n", "nodeSelector:"];
    let samples = [workload(KINDS[7], SOUND_FIELDS), include_str!("cases/sound.yaml").to_owned()];
    for seed in 0..150 {
        let mut rng = Rng::with_seed(seed);
        let mut text = samples[rng.usize(..2)].clone();
        for _ in 0..rng.usize(1..4) {
            text.insert_str(text.floor_char_boundary(rng.usize(..text.len())), pieces[rng.usize(..pieces.len())]);
        }
        for Invalid { location, .. } in read(&text).invalid {
            assert!(location.file.line(location.span.start.line).is_some(), "seed {seed}");
        }
    }
}

#[test]
fn a_dotted_config_map_key_after_a_selector_is_no_stray_label() {
    let text = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: trivy-operator}\ndata:\n  \
                scanJob.nodeSelector: '{\"pool\": \"scans\"}'\n  scanJob.compressLogs: 'true'\n";
    let manifests = read(text);
    assert_eq!((manifests.sound.len(), manifests.invalid.len()), (1, 0));
}
