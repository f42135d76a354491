//! Small pieces of English that sentences everywhere share.

use std::fmt::Display;

use jiff::SignedDuration;

/// `1 node`, `2 nodes`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", agree(number, "", "s"))
}

pub fn agree(number: usize, one: &'static str, many: &'static str) -> &'static str {
    if number == 1 { one } else { many }
}

/// `a, b and c`.
pub fn all<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    join(items, usize::MAX)
}

/// `a, b, c and 7 more`.
pub fn some<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    join(items, 3)
}

fn join<T: Display>(items: impl IntoIterator<Item = T>, most: usize) -> String {
    let mut items = items.into_iter();
    let mut named: Vec<String> = items.by_ref().take(most).map(|item| item.to_string()).collect();
    let next = items.next();
    let (least, at_most) = items.size_hint();
    match (next, if at_most == Some(least) { least } else { items.count() }) {
        (None, _) => {}
        (Some(last), 0) => named.push(last.to_string()),
        (Some(_), others) => named.push(format!("{} more", others + 1)),
    }
    match named.pop() {
        Some(last) if !named.is_empty() => format!("{} and {last}", named.join(", ")),
        last => last.unwrap_or_default(),
    }
}

/// The two largest units: `45s`, `3m 5s`, `2d 4h`.
pub fn duration(length: SignedDuration) -> String {
    let seconds = length.as_secs().unsigned_abs();
    let parts = [(seconds / 86_400, 'd'), (seconds / 3600 % 24, 'h'), (seconds / 60 % 60, 'm'), (seconds % 60, 's')];
    let shown = parts.iter().skip_while(|(amount, _)| *amount == 0).take(2).filter(|(amount, _)| *amount > 0);
    let text = shown.map(|(amount, unit)| format!("{amount}{unit}")).collect::<Vec<_>>().join(" ");
    if text.is_empty() { "0s".to_owned() } else { text }
}

/// Text from the cluster as one line of at most `most` characters, with no control characters.
pub fn one_line(text: &str, most: usize) -> String {
    let words: Vec<&str> =
        text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|w| !w.is_empty()).collect();
    let line = words.join(" ");
    if line.chars().count() <= most { line } else { line.chars().take(most.saturating_sub(1)).chain(['…']).collect() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_and_lengths_read_as_english() {
        assert_eq!(some(["a"]), "a");
        assert_eq!(some(["a", "b", "c", "d"]), "a, b, c and d");
        assert_eq!(some(["a", "b", "c", "d", "e"]), "a, b, c and 2 more");
        assert_eq!(duration(SignedDuration::from_secs(3605)), "1h");
        assert_eq!(duration(SignedDuration::from_secs(185)), "3m 5s");
        assert_eq!(one_line("a\n\u{1b}[31mlong", 6), "a [31…");
    }
}
