//! Tells the items of a list apart by their indentation alone, for a list that does not parse.

use crate::text::yaml::Document;

/// The keys of an object, and of a list.
const HEAD_KEYS: [&str; 3] = ["apiVersion", "kind", "metadata"];

#[derive(Clone, Copy)]
struct Line<'a> {
    offset: usize,
    number: usize,
    indent: usize,
    content: &'a str,
}

/// Each item as a document of its own. `None` unless this is a list, in block YAML or indented JSON, of several.
pub fn of(list: Document<'_>) -> Option<Vec<Document<'_>>> {
    let lines: Vec<_> = lines(list).collect();
    let root_indent = lines.iter().find(|line| key(line.content).is_some())?.indent;
    let opening = lines.iter().position(|line| line.indent == root_indent && key(line.content) == Some("items"))?;
    let lines = &lines[opening + 1..];
    let first = lines.first().filter(|line| opens_an_item(line))?;
    let closes = |line: &Line| {
        let is_lists_own = key(line.content).is_some_and(|key| HEAD_KEYS.contains(&key));
        line.indent <= root_indent && (is_lists_own || line.content.starts_with(']'))
    };
    let (lines, after) = lines.split_at(lines.iter().position(closes).unwrap_or(lines.len()));

    // A container that has slipped to the items' depth is still part of its object.
    let pieces = lines.chunk_by(|_, next| next.indent != first.indent || !opens_an_item(next));
    let starts = pieces.filter(|piece| piece[0].offset == first.offset || is_an_object(piece)).map(|piece| piece[0]);
    let starts: Vec<_> = starts.collect();
    let last_end = after.first().map_or(list.text.len(), |line| line.offset);
    let items =
        starts.iter().zip(starts.iter().skip(1).map(|line| line.offset).chain([last_end])).map(|(start, end)| {
            let text = &list.text[start.offset..end];
            let before_comma = text.trim_end().strip_suffix(',').filter(|_| start.content.starts_with('{'));
            Document { text: before_comma.unwrap_or(text), first_line: start.number }
        });
    (starts.len() > 1).then(|| items.collect())
}

/// The list's text with empty lines in place of these items, which are in order.
pub fn without(list: Document, items: &[Document]) -> String {
    let mut gaps = items.iter().map(|item| item.first_line..item.first_line + item.text.lines().count()).peekable();
    let lines = list.text.split_inclusive('\n').zip(list.first_line..).map(|(line, number)| {
        gaps.next_if(|gap| gap.end <= number);
        if gaps.peek().is_some_and(|gap| gap.contains(&number)) { "\n" } else { line }
    });
    lines.collect()
}

fn lines(list: Document<'_>) -> impl Iterator<Item = Line<'_>> {
    let all = list.text.split_inclusive('\n').zip(list.first_line..).scan(0, |end, (text, number)| {
        let offset = std::mem::replace(end, *end + text.len());
        Some(Line { offset, number, indent: text.len() - text.trim_start().len(), content: text.trim() })
    });
    all.filter(|line| !line.content.is_empty() && !line.content.starts_with('#'))
}

fn key(content: &str) -> Option<&str> {
    Some(content.split_once(':')?.0.trim_matches('"'))
}

fn opens_an_item(line: &Line) -> bool {
    line.content == "-" || line.content.starts_with("- ") || line.content.starts_with('{')
}

fn is_an_object(piece: &[Line]) -> bool {
    let has_head_key =
        |line: &Line| key(line.content.trim_start_matches(['-', ' ', '{'])).is_some_and(|key| HEAD_KEYS.contains(&key));
    piece.iter().any(has_head_key)
}
