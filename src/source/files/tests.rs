//! Every way of saving the same objects must read as the same objects.

use fastrand::Rng;
use serde_json::{Value as Json, json};

use super::list::Found;
use super::{folder, stream};

/// Each object as `apiVersion kind name`, and each typed list as `all kind`.
fn read(text: &str) -> Result<Vec<String>, String> {
    let mut found = Vec::new();
    let outcome = stream::read(&mut text.as_bytes(), &mut |next| {
        found.push(match next {
            Found::Object { api_version, kind, json } => {
                format!("{api_version} {kind} {}", serde_json::from_slice::<Json>(json)?["metadata"]["name"])
            }
            Found::ListOf { kind, .. } => format!("all {kind}"),
        });
        Ok(())
    });
    outcome.map(|()| found).map_err(|error| format!("{error:#}"))
}

fn written(rng: &mut Rng, value: &Json) -> String {
    let text = match rng.u8(..3) {
        0 => value.to_string(),
        1 => format!("{value:#}\n"),
        _ => format!("\n---\n# saved\n{}\n---\n", serde_saphyr::to_string(value).unwrap()),
    };
    if rng.bool() { text.replace('\n', "\r\n") } else { text }
}

#[test]
fn any_mix_of_forms_gives_the_same_objects() {
    let names = ["a", "}]", "\"kind\":\"Pod\"", "back\\", "é船", "---", "==== START logs"];
    for seed in 0..400 {
        let mut rng = Rng::with_seed(seed);
        let (mut text, mut expected) = (String::new(), Vec::new());
        for _ in 0..rng.usize(..5) {
            let bare: Vec<_> = (0..rng.usize(..4))
                .map(|_| json!({"a": {"kind": "Decoy"}, "metadata": {"name": names[rng.usize(..names.len())]}}))
                .collect();
            expected.extend(bare.iter().map(|item| format!("apps/v1 DaemonSet {}", item["metadata"]["name"])));
            let mut typed = bare.clone();
            for item in &mut typed {
                (item["apiVersion"], item["kind"]) = (json!("apps/v1"), json!("DaemonSet"));
            }
            let list = json!({"apiVersion": "v1", "items": typed, "kind": "List"});
            let typed_list = json!({"apiVersion": "apps/v1", "items": bare, "kind": "DaemonSetList"});
            text += &match rng.u8(..5) {
                0 => typed.iter().map(|item| written(&mut rng, item)).collect(),
                1 => written(&mut rng, &list),
                2 => written(&mut rng, &typed_list),
                3 => written(&mut rng, &json!({"items": [typed_list], "kind": "List"})),
                _ => format!(r#"{{"kind": "DaemonSetList", "apiVersion": "apps/v1", "items": {}}}"#, json!(bare)),
            };
            if rng.bool() {
                text += "\n==== START logs for container c of pod n/p ====\n{\"kind\":\"Node\"}\n---\n\"{[";
                text += "==== END logs for container c of pod n/p ====\n";
            }
        }
        let mut found = read(&text).unwrap_or_else(|error| panic!("seed {seed}: {error}"));
        found.retain(|line| line != "all DaemonSet");
        assert_eq!(found, expected, "seed {seed}");
    }
}

#[test]
fn an_empty_typed_list_still_shows_that_its_kind_was_saved() {
    let text = "{\"kind\":\"PodList\",\"apiVersion\":\"v1\",\"items\":null}\nitems: null\nkind: JobList\n";
    assert_eq!(read(text).unwrap(), ["all Pod", "all Job"]);
}

#[test]
fn flow_style_arrays_and_anchors_across_items_are_read() {
    for text in [
        "# saved\r---\ra: b\r---\rapiVersion: v1\rkind: Node\rmetadata: {name: a}\r",
        "{apiVersion: v1, kind: Node, metadata: {name: a}}",
        r#"[{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "a"}}]"#,
        "  apiVersion: v1\n  kind: Node\n  metadata: {name: a}\nCluster info dumped to standard output\n",
        "items:\n- metadata: &m {name: a}\n- {apiVersion: v1, kind: Node, metadata: *m}\nkind: List",
    ] {
        assert_eq!(read(text).unwrap(), ["v1 Node \"a\""], "{text}");
    }
}

#[test]
fn a_list_cut_short_anywhere_is_an_error() {
    let text = r#"{"items": [{"kind": "Node", "metadata": {"name": "a\"b"}}, {"kind": "Pod"}], "size": 12}"#;
    for length in 1..text.len() {
        assert!(read(&text[..length]).is_err(), "{length}");
    }
}

#[test]
fn errors_give_the_line_in_the_file() {
    assert!(read("kind: A\n---\na: 1\n b: 2\n").unwrap_err().starts_with("line 4"));
    assert!(read("{\"items\": [\n{}\n{}]}").unwrap_err().starts_with("line 3"));
    assert!(read("{\"items\": [\n\n{\"a\": b}], \"kind\": \"PodList\"}").unwrap_err().starts_with("the Pod on line 3"));
}

#[test]
fn random_damage_never_panics_or_hangs() {
    let sound = "{\"items\":[{\"kind\":\"List\",\"items\":[1]},{}],\"kind\":\"AList\"}\n---\nitems:\n- kind: B\n";
    assert!(read(sound).is_ok());
    for seed in 0..3000 {
        let (mut rng, mut bytes) = (Rng::with_seed(seed), sound.as_bytes().to_vec());
        for _ in 0..rng.usize(1..4) {
            bytes[rng.usize(..sound.len())] = rng.choice(*b"{}[]\",:\\\n\r\0 -#").unwrap();
        }
        if let Err(error) = read(str::from_utf8(&bytes).unwrap()) {
            assert!(error.contains("line "), "seed {seed}: {error}");
        }
    }
}

#[test]
fn a_folder_gives_its_objects_whatever_their_extension() {
    let root = tempfile::tempdir().unwrap();
    let object = "# saved\napiVersion: v1\nkind: Node\n";
    for (name, content) in [
        ("b.YAML", ""),
        ("a/nodes", object),
        ("a/pod/logs.txt", object),
        (".git/c.yaml", object),
        ("README.md", "# Title\nText\napiVersion: v1\n"),
        ("b.yaml.bak", object),
    ] {
        let path = root.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
    }
    #[cfg(unix)]
    std::os::unix::fs::symlink(root.path(), root.path().join("a/loop")).unwrap();
    assert_eq!(folder::expand(root.path()).unwrap(), [root.path().join("a/nodes"), root.path().join("b.YAML")]);
}
