//! Takes the names of nodes and hosts out of text.

use crate::engine::placement::NodeIndex;

pub const HIDDEN: &str = "<node>";

/// More than any warning shows.
const MAX_BYTES: usize = 2048;
const MAX_NAME_LENGTH: usize = 253;
const JOINTS: [char; 3] = ['-', '.', '_'];

/// In our own sentence, a plain word is English unless it stands as a value.
pub fn hide_in_sentence(text: &str, nodes: &NodeIndex) -> String {
    hide(text, nodes, |before| before.ends_with(['"', '=']))
}

pub fn hide_in_message(text: &str, nodes: &NodeIndex) -> String {
    hide(text, nodes, |_| true)
}

fn hide(text: &str, nodes: &NodeIndex, may_be_plain_after: fn(&str) -> bool) -> String {
    let mut shown = String::new();
    for piece in text.split_inclusive(|c: char| !c.is_ascii_alphanumeric() && !JOINTS.contains(&c)) {
        let word = piece.trim_end_matches(|c: char| !c.is_ascii_alphanumeric());
        let is_hidden = may_be_plain_after(&shown) && is_host(word, nodes) || holds_host(word, nodes);
        shown.extend([if is_hidden { HIDDEN } else { word }, &piece[word.len()..]]);
        if shown.len() > MAX_BYTES {
            break;
        }
    }
    shown
}

/// Whether some run of its parts, other than a plain word or number, is a host: `rack1-w1`, `w1.example.com`.
fn holds_host(word: &str, nodes: &NodeIndex) -> bool {
    let joints = || word.match_indices(JOINTS).map(|(at, _)| at);
    let runs = |start: usize| joints().chain([word.len()]).filter_map(move |end| word.get(start..end));
    let is_plain = |run: &str| run.chars().all(|c| c.is_ascii_alphabetic()) || run.chars().all(|c| c.is_ascii_digit());
    word.len() <= MAX_NAME_LENGTH
        && [0]
            .into_iter()
            .chain(joints().map(|at| at + 1))
            .flat_map(runs)
            .any(|run| !is_plain(run) && is_host(run, nodes))
}

/// A node's name, with or without its domain, or the value of a label for host names.
fn is_host(word: &str, nodes: &NodeIndex) -> bool {
    let (lower, all) = (word.to_ascii_lowercase(), nodes.nodes());
    let first_from = |name: &str| all.get(all.partition_point(|node| node.name.as_str() < name));
    let with_domain = format!("{lower}.");
    let mut of_hosts = nodes.labels().iter().filter(|(key, _)| key.ends_with("hostname"));
    !word.is_empty()
        && (first_from(&lower).is_some_and(|node| node.name.as_str() == lower)
            || first_from(&with_domain).is_some_and(|node| node.name.starts_with(&with_domain))
            || of_hosts.any(|(_, values)| values.contains_key(word) || values.contains_key(lower.as_str())))
}
