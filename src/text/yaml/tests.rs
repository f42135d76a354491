//! Expected values are what kubectl 1.34 makes of the same text.

use fastrand::Rng;
use serde_json::{Value as Json, json};

use super::parse::MAX_DEPTH;
use super::*;

fn parse(document: Document) -> Result<Node, Error> {
    super::parse(document, &mut Allowance::for_file())
}

fn read(text: &str) -> Result<Json, Error> {
    parse(Document { text, first_line: 1 }).map(|node| node.to_json())
}

#[test]
fn unquoted_words_mean_what_they_do_to_kubectl() {
    let typed = json!({
        "y": true, "yes": true, "On": true, "TRUE": true, "N": false, "OFF": false, "~": null, "Null": null, "": null,
        "0755": 493, "0o17": 15, "0x1F": 31, "-0b11": -3, "1_000": 1000, "+7": 7, "089": 89, "1e3": 1000, "1.": 1,
        "1.10": 1.1, ".5": 0.5, "18446744073709551615": u64::MAX, "!!int '3'": 3, "!!str 3": "3", "'yes'": "yes",
    });
    for (word, value) in typed.as_object().unwrap() {
        assert_eq!(&read(&format!("a: {word}")).unwrap()["a"], value, "{word}");
    }
    for word in ["yEs", "tRue", "=", "1:30", "1.2.3", "2024-01-01", "1234e567", "0x", "0x+1", "-inf", "nan", "_1", "."]
    {
        assert_eq!(read(&format!("a: {word}")).unwrap()["a"], word);
    }
}

#[test]
fn keys_are_resolved_and_the_last_one_wins() {
    assert_eq!(read("on: a\n1.10: b\nk: c\nk: d").unwrap(), json!({"true": "a", "1.1": "b", "k": "d"}));
}

#[test]
fn a_merge_overrides_what_is_before_it() {
    let read = read("a: &a {k: 1}\nb: &b {k: 2}\nc: {<<: *a, k: 3}\nd: {k: 3, <<: *a}\ne: {<<: [*b, *a]}").unwrap();
    assert_eq!([&read["c"]["k"], &read["d"]["k"], &read["e"]["k"]], [3, 1, 2]);
}

#[test]
fn what_only_kubectl_accepts_is_read_its_way() {
    let text = "a: \"x\"# note\nb: [-, c]#\nd: \"it\\'s \\\\'\"\ne:\n  f:\n  |\n    x\ng: |#\n  y\n";
    let expected = json!({"a": "x", "b": ["-", "c"], "d": "it's \\'", "e": {"f": "x\n"}, "g": "y\n"});
    assert_eq!(read(text).unwrap(), expected);
}

#[test]
fn what_kubectl_refuses_is_a_syntax_error() {
    for text in ["a: .inf", "~: a", "a: {{ b }}", "<<: 1", "a: &a [*a]", "a: *b", "--- a: b", "a: !!int b"] {
        assert!(matches!(read(text), Err(Error { problem: Problem::Syntax(_), .. })), "{text}");
    }
}

#[test]
fn documents_fail_alone_and_keep_the_lines_of_the_file() {
    let text = "%YAML 1.1\n---\na: |\n  ---\n--- # note\nb: [\n---\n# only this\n---#\nc: 1\n...\n";
    let read: Vec<_> = documents(text).map(parse).collect();
    let values: Vec<_> = read.iter().map(|node| node.as_ref().ok().map(Node::to_json)).collect();
    assert_eq!(json!(values), json!([null, {"a": "---\n"}, null, null, {"c": 1}]));
    assert_eq!(read[2].as_ref().unwrap_err().at.line, 6);
    assert_eq!(read[4].as_ref().unwrap().entries()[0].key.span.start, Position { line: 10, column: 0 });
}

#[test]
fn json_values_in_a_row_are_documents() {
    let read = documents("{\n\t\"a\":\t\"\\/\\ud83d\\udea2\"\n}\n{\"b\":2}{\"c\":3}\n").map(parse);
    let values: Vec<_> = read.map(|node| node.unwrap().to_json()).collect();
    assert_eq!(json!(values), json!([{"a": "/🚢"}, {"b": 2}, {"c": 3}]));
}

#[test]
fn limits_stop_bombs_and_let_honest_input_through() {
    let levels = (1..10).map(|level| format!("l{level}: &l{level} [{}]\n", format!("*l{},", level - 1).repeat(9)));
    let bomb = format!("l0: &l0 x\n{}", levels.collect::<String>());
    let long_scalar = format!("a: &a {}\nb: [{}]", "x".repeat(1 << 20), "*a,".repeat(99));
    let chain: String = (1..300).map(|level| format!("l{level}: &l{level} [*l{}]\n", level - 1)).collect();
    for text in [bomb, long_scalar, "[".repeat(5000), "- ".repeat(5000), format!("l0: &l0 x\n{chain}")] {
        assert!(matches!(read(&text), Err(Error { problem: Problem::Limit(_), .. })), "{}", &text[..30]);
    }
    assert!(read(&format!("{}x", "- ".repeat(MAX_DEPTH))).is_ok());
    assert!(read(&format!("a: &a {{k: v}}\nb: [{}]", "*a,".repeat(5000))).is_ok());
}

#[test]
fn small_bombs_in_one_file_add_up() {
    let text = format!("a: &a {}\nb: [{}]", "x".repeat(10_000), "*a,".repeat(1000));
    let mut allowance = Allowance::for_file();
    let passes = [(); 2].map(|()| super::parse(Document { text: &text, first_line: 1 }, &mut allowance).is_ok());
    assert_eq!(passes, [true, false]);
}

fn random_value(rng: &mut Rng, depth: usize) -> Json {
    let words = ["yes", "1.10", "", "a: b", "# c", "---", "two\nlines", "é船", "<<", "null", "plain"];
    match rng.u8(..if depth < 4 { 7 } else { 4 }) {
        0 => Json::Null,
        1 => rng.bool().into(),
        2 => rng.i64(..).into(),
        3 => words[rng.usize(..words.len())].into(),
        4 => (0..rng.usize(..4)).map(|_| random_value(rng, depth + 1)).collect(),
        _ => (0..rng.usize(..4)).map(|_| (words[rng.usize(..words.len())], random_value(rng, depth + 1))).collect(),
    }
}

fn block_style(value: &Json, indent: usize) -> String {
    let line = |head: String, value| format!("\n{:indent$}{head} {}", "", block_style(value, indent + 2));
    match value {
        Json::Array(items) if !items.is_empty() => items.iter().map(|item| line("-".into(), item)).collect(),
        Json::Object(map) if !map.is_empty() => {
            map.iter().map(|(key, it)| line(format!("{}:", json!(key)), it)).collect()
        }
        other => other.to_string(),
    }
}

#[test]
fn random_values_survive_either_style_whole_or_streamed() {
    for seed in 0..300 {
        let mut rng = Rng::with_seed(seed);
        let items: Json = (0..rng.usize(..4)).map(|_| random_value(&mut rng, 0)).collect();
        let list = json!({"items": items, "kind": "List"});
        for text in [block_style(&list, 0), format!("{list:#}")] {
            assert_eq!(read(&text).unwrap(), list, "seed {seed}");
            let mut streamed = Vec::new();
            let rest =
                parse_list(text.chars(), 1, &mut Allowance::for_file(), &mut |item| streamed.push(item.to_json()))
                    .unwrap();
            assert_eq!((&json!(streamed), rest.text("kind")), (&items, Some("List")), "seed {seed}");
        }
    }
}

#[test]
fn any_text_splits_without_loss_and_fails_inside_its_document() {
    let pieces = ["---", "\n", " ", "a", ": ", "- ", "{", "}", "[", "&a ", "*a", "<<", "\"", "|", "#", "é", "\t"];
    for seed in 0..3000 {
        let mut rng = Rng::with_seed(seed);
        let text: String = (0..rng.usize(..30)).map(|_| pieces[rng.usize(..pieces.len())]).collect();
        let documents: Vec<_> = documents(&text).collect();
        assert_eq!(documents.iter().map(|document| document.text).collect::<String>(), text, "seed {seed}");
        for document in documents {
            if let Err(error) = parse(document) {
                let lines = document.first_line..=document.first_line + document.text.lines().count();
                assert!(lines.contains(&error.at.line), "seed {seed}");
            }
        }
    }
}
