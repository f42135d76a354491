//! Explains a document that does not parse. For bad indentation it tries moving the lines near the
//! error, and reports the move after which the document parses and makes the most sense.

use super::fault::Fault;
use super::stray::under;
use super::values::shortened;
use crate::engine::model::label::check_key;
use crate::text::yaml::{self, Document, Node, Position, Span};

/// How many lines before the error may be the one at fault.
const LOOK_BACK: usize = 12;

pub struct Explainer<'a> {
    /// How much is amiss in a document that parses; less is better.
    pub problem_count: &'a dyn Fn(&Node) -> usize,
    /// How many more bytes may be parsed in trials, so that a file full of faults still ends quickly.
    pub budget: &'a mut usize,
}

#[derive(Clone, Copy)]
struct Line<'a> {
    number: usize,
    indent: usize,
    content: &'a str,
}

#[derive(Clone, Copy)]
struct Move<'a> {
    first: Line<'a>,
    last_number: usize,
    indent: usize,
}

impl Explainer<'_> {
    /// The fault, and as much of the document as could be read, to tell whose fault it is.
    pub fn explain(&mut self, document: Document, at: Position, message: &str) -> (Fault, Option<Node>) {
        let lines: Vec<_> = significant_lines(document).collect();
        let index = lines.iter().rposition(|line| line.number <= at.line).unwrap_or(0);
        let line = lines.get(index).copied().unwrap_or(Line { number: at.line, indent: 0, content: "" });
        let before = index.checked_sub(1).and_then(|index| lines.get(index)).copied();
        let start = self.parse_until(document, line.number);
        let place = start.as_ref().map(|root| trail(root, line.number).0).filter(|path| !path.is_empty());
        let place = place.map(|path| format!(" after `{path}`")).unwrap_or_default();

        if let Some((line, complaint)) = plain_slip(line, before, at) {
            return (fault(line, format!("{}{place} {complaint}.", named(line))), start);
        }
        if let Some((best, root)) = self.best_move(document, &lines, index) {
            let summary = format!(
                "{} is indented {} spaces, which breaks the YAML; {} {}, indented {}.",
                named(best.first),
                best.first.indent,
                match best.last_number - best.first.number {
                    0 => "it belongs".to_owned(),
                    _ => format!("lines {} to {} belong", best.first.number, best.last_number),
                },
                under(&trail(&root, best.first.number).0),
                best.indent,
            );
            return (fault(best.first, summary), Some(root));
        }
        let summary = format!("The YAML is broken at {}{place}: {message}.", named(line));
        (fault(line, summary), start)
    }

    fn parse(&mut self, text: &str, first_line: usize) -> Option<Result<Node, yaml::Error>> {
        *self.budget = self.budget.checked_sub(text.len())?;
        Some(yaml::parse(Document { text, first_line }, &mut yaml::Allowance::default()))
    }

    fn parse_until(&mut self, document: Document, end: usize) -> Option<Node> {
        let lines = document.text.split_inclusive('\n').take(end.saturating_sub(document.first_line));
        self.parse(document.text.get(..lines.map(str::len).sum())?, document.first_line)?.ok()
    }

    fn best_move<'t>(&mut self, document: Document, lines: &[Line<'t>], index: usize) -> Option<(Move<'t>, Node)> {
        let error_line = lines.get(index)?.number;
        let floor = *self.budget / 2;
        let mut best = None;
        for candidate in moves(lines, index) {
            if self.budget.saturating_sub(document.text.len()) < floor {
                break;
            }
            let text = moved(document, candidate);
            let (root, unread) = match self.parse(&text, document.first_line) {
                Some(Ok(root)) => (Some(root), 0),
                // A second fault further on must not keep the first from being explained.
                Some(Err(next)) if next.at.line > error_line.max(candidate.last_number) + 1 => {
                    (self.parse_until(Document { text: &text, ..document }, next.at.line), usize::MAX - next.at.line)
                }
                _ => continue,
            };
            let Some(root) = root else { continue };
            let (_, Some(parent_column)) = trail(&root, candidate.first.number) else { continue };
            let oddness = match candidate.indent.saturating_sub(parent_column) {
                0 | 2 => 0,
                4 => 1,
                _ => 2,
            };
            let rank = (unread, (self.problem_count)(&root), oddness);
            if best.as_ref().is_none_or(|(best_rank, _)| rank < *best_rank) {
                best = Some((rank, (candidate, root)));
            }
            if rank == (0, 0, 0) {
                break;
            }
        }
        best.map(|(_, found)| found)
    }
}

fn significant_lines(document: Document<'_>) -> impl Iterator<Item = Line<'_>> {
    document.text.lines().zip(document.first_line..).filter_map(|(text, number)| {
        let content = text.trim_start_matches(' ');
        let is_blank = content.trim().is_empty() || content.starts_with('#') || text.trim_end() == "---";
        (!is_blank).then_some(Line { number, indent: text.len() - content.len(), content: content.trim_end() })
    })
}

/// Faults that can be told from the line alone.
fn plain_slip<'t>(line: Line<'t>, before: Option<Line<'t>>, at: Position) -> Option<(Line<'t>, String)> {
    let entry = line.content.trim_start_matches(['-', ' ']);
    let value = entry.split_once(": ").map(|(_, value)| value.trim_start());
    let is_past_key = at.line == line.number && at.column > line.indent + entry.find(": ").unwrap_or(0) + 1;
    let complaint = if line.content.starts_with('\t') {
        "is indented with a tab, and YAML allows only spaces"
    } else if let Some(line) = before.into_iter().chain([line]).find(|line| has_no_break_space(line.content)) {
        return Some((line, "has a no-break space, as copied from a web page, where YAML needs a plain one".into()));
    } else if line.indent == 0 && line.content.starts_with("---") {
        "shares its line with `---`, where kubectl allows only a comment"
    } else if value.unwrap_or(entry).starts_with("{{") {
        "is a template that has not been rendered; check the output of `helm template` instead"
    } else if line.content.contains("map[") && !line.content.contains('"') {
        "holds a value as Go prints it; pass it through `toYaml` in the template"
    } else if is_past_key && value.is_some_and(opens_a_collection) {
        "has the first entry of its value on the key's own line; start it on the next line, indented \
         (`nindent` in a template), or quote the value if it is text"
    } else {
        let neighbour = before.filter(|before| before.indent == line.indent);
        return [line].into_iter().chain(neighbour).find_map(|line| {
            let (key, value) = line.content.split_once(':').filter(|(key, _)| check_key(key).is_ok())?;
            let is_glued = !value.is_empty() && !value.starts_with([' ', '\t', '/']);
            is_glued.then(|| (line, format!("lacks the space after its colon; write `{key}: {}`", shortened(value))))
        });
    };
    Some((line, complaint.into()))
}

fn has_no_break_space(content: &str) -> bool {
    content.starts_with('\u{a0}') || content.contains(":\u{a0}")
}

fn opens_a_collection(value: &str) -> bool {
    let value = value.split(" #").next().unwrap_or(value);
    let has_key =
        if value.starts_with('"') { value.contains("\": ") } else { value.contains(": ") || value.ends_with(':') };
    value.starts_with("- ") || (has_key && !value.starts_with(['{', '[', '\'']))
}

/// Each line that is near the error or encloses it: alone, with its children, and with its later siblings too.
/// The smallest moves come first.
fn moves<'t>(lines: &[Line<'t>], index: usize) -> Vec<Move<'t>> {
    let mut moves = Vec::new();
    let error_line = lines.get(index).map_or(0, |line| line.number);
    let mut enclosing_indent = usize::MAX;
    for (start, line) in lines.iter().enumerate().take(index + 1).rev() {
        let encloses = start < index && line.indent < enclosing_indent;
        if encloses {
            enclosing_indent = line.indent;
        } else if start + LOOK_BACK < index {
            continue;
        }
        let Some((above, [first, below @ ..])) = lines.split_at_checked(start) else { continue };
        let end_while = |goes_on: &dyn Fn(&Line) -> bool| below.iter().take_while(|line| goes_on(line)).last();
        let is_item = |line: &Line| line.content.starts_with("- ");
        let mut ends: Vec<_> = [
            None,
            end_while(&|line| line.indent >= first.indent && line.number < error_line),
            end_while(&|line| line.indent > first.indent),
            end_while(&|line| line.indent > first.indent || (line.indent == first.indent && is_item(line))),
            end_while(&|line| line.indent == first.indent),
            end_while(&|line| line.indent >= first.indent),
        ]
        .map(|end| end.unwrap_or(first).number)
        .into();
        ends.sort_unstable();
        ends.dedup();

        let mut indents: Vec<_> = below.first().map(|line| line.indent).into_iter().collect();
        let mut ceiling = usize::MAX;
        for line in above.iter().rev() {
            if line.indent < ceiling {
                ceiling = line.indent;
                indents.extend([line.indent, line.indent + 2]);
                indents.extend((is_item(line) && line.content.ends_with(':')).then_some(line.indent + 4));
            }
        }
        indents.sort_unstable_by_key(|&indent| (indent.abs_diff(first.indent), indent));
        indents.dedup();
        indents.retain(|&indent| indent != first.indent);
        for last_number in ends {
            moves.extend(indents.iter().map(|&indent| Move { first: *first, last_number, indent }));
        }
    }
    moves.sort_by_key(|candidate| candidate.last_number - candidate.first.number);
    moves
}

fn moved(document: Document, candidate: Move) -> String {
    let mut text = String::with_capacity(document.text.len());
    for (line, number) in document.text.split_inclusive('\n').zip(document.first_line..) {
        if (candidate.first.number..=candidate.last_number).contains(&number) {
            let content = line.trim_start_matches(' ');
            text += &" ".repeat((line.len() - content.len() + candidate.indent).saturating_sub(candidate.first.indent));
            text += content;
        } else {
            text += line;
        }
    }
    text
}

/// The path, inside its object, to what holds `line`. If a key or item starts there, also the column of its holder.
fn trail(root: &Node, line: usize) -> (String, Option<usize>) {
    let (mut node, mut path, mut column) = (root, String::new(), 0);
    loop {
        let entry = node.entries().iter().rfind(|entry| !entry.merged && entry.key.span.start.line <= line);
        let item = node.items().iter().enumerate().rfind(|(_, item)| item.span.start.line <= line);
        let (step, start, next) = match (entry, item) {
            (Some(entry), _) => (format!(".{}", shortened(&entry.name)), entry.key.span.start, &entry.value),
            (_, Some((index, item))) => (format!("[{index}]"), item.span.start, item),
            _ => return (path.trim_start_matches('.').to_owned(), None),
        };
        if start.line == line {
            return (path.trim_start_matches('.').to_owned(), Some(column));
        }
        let is_object = path == ".items" || (item.is_some() && std::ptr::eq(node, root));
        path = if is_object { String::new() } else { path + &step };
        (node, column) = (next, start.column);
    }
}

fn named(line: Line) -> String {
    let content = line.content.trim_start();
    let key = content.split_once(": ").map_or(content.trim_end_matches(':'), |(key, _)| key);
    format!("`{}`", shortened(if content.starts_with("- ") { content } else { key.trim_matches(['"', '\'']) }))
}

fn fault(line: Line, summary: String) -> Fault {
    let start = Position { line: line.number, column: line.indent };
    Fault {
        span: Span { start, end: Position { column: line.indent + line.content.chars().count(), ..start } },
        summary,
    }
}
