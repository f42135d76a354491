//! Finds the values that a Go template reads, following `with`, `range` and variables.
//!
//! It only proposes candidates, and may be wrong in both directions: a render decides what each value does.

use std::collections::{BTreeMap, BTreeSet};

use super::field::Field;
use crate::engine::model::FieldPath;

/// An expression such as `coalesce` has several possible sources; more than this are dropped.
const MAX_SOURCES: usize = 8;

/// The values that an expression may stand for, from `.Values` down. `*` is each item of a `range`. Empty if unknown.
type Sources = Vec<FieldPath>;

pub struct Read {
    pub path: FieldPath,
    pub line: usize,
    /// The action writes to the output, as opposed to testing or assigning.
    pub is_printed: bool,
    /// The YAML key in whose block the action is the first to print.
    pub under_key: Option<String>,
    /// The action prints this value and no other, as the first thing under that key.
    pub fills_key: bool,
    /// The value is handed to a named template, which may read anything under it.
    pub is_passed_on: bool,
}

#[derive(Default)]
pub struct Reads {
    pub values: Vec<Read>,
    /// Placement names that are read from something unknown, as in `.component.nodeSelector` in a named template.
    pub unresolved: BTreeSet<String>,
}

impl Reads {
    pub fn of(template: &str) -> Self {
        let mut scanner = Scanner { line: 1, ..Scanner::default() };
        let mut rest = template;
        while let Some((text, after)) = rest.split_once("{{") {
            scanner.text(text);
            let (tokens, length) = tokenize(after);
            scanner.action(&tokens);
            scanner.line += after[..length].matches('\n').count();
            rest = &after[length..];
        }
        scanner.reads
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Token<'a> {
    Word(&'a str),
    Quoted(&'a str),
    Open,
    /// With the fields that follow it, as in `(.Values.a).b`.
    Close(&'a str),
    Pipe,
    Assign,
}

/// The tokens of the action that `text` starts with, and its length up to and including `}}`.
fn tokenize(text: &str) -> (Vec<Token<'_>>, usize) {
    let mut rest = text.trim_start_matches('-').trim_start();
    if rest.starts_with("/*") {
        rest = rest.split_once("*/").map_or("", |(_, after)| after);
    }
    let word_length =
        |text: &str| text.find(|c: char| !c.is_alphanumeric() && !"_.$".contains(c)).unwrap_or(text.len());
    let mut tokens = Vec::new();
    while let Some(first) = rest.chars().next().filter(|_| !rest.starts_with("}}")) {
        let after = &rest[first.len_utf8()..];
        let (token, next) = match first {
            '"' | '`' | '\'' => {
                let mut is_escaped = false;
                let end = after.find(|c| {
                    let is_end = c == first && !is_escaped;
                    is_escaped = c == '\\' && first != '`' && !is_escaped;
                    is_end
                });
                end.map_or((None, ""), |end| (Some(Token::Quoted(&after[..end])), &after[end + 1..]))
            }
            ')' => {
                let (fields, next) = after.split_at(word_length(after));
                (Some(Token::Close(fields)), next)
            }
            '(' => (Some(Token::Open), after),
            '|' => (Some(Token::Pipe), after),
            '=' => (Some(Token::Assign), after),
            _ => match rest.split_at(word_length(rest)) {
                ("", _) => (None, after),
                (word, next) => (Some(Token::Word(word)), next),
            },
        };
        tokens.extend(token);
        rest = next;
    }
    (tokens, text.len() - rest.strip_prefix("}}").unwrap_or(rest).len())
}

#[derive(Default)]
struct Operand<'a> {
    sources: Sources,
    literal: Option<&'a str>,
}

/// The last YAML key that opened a block, until an action prints in it.
struct OpenKey {
    name: String,
    indent: usize,
    is_empty: bool,
}

#[derive(Default)]
struct Scanner {
    reads: Reads,
    line: usize,
    /// What `.` stands for in each open block.
    dots: Vec<Sources>,
    variables: BTreeMap<String, Sources>,
    key: Option<OpenKey>,
    /// What the current action has read.
    action_reads: Sources,
}

impl Scanner {
    fn text(&mut self, text: &str) {
        for (number, line) in text.split('\n').enumerate() {
            self.line += usize::from(number > 0);
            let (content, indent) = (line.trim(), line.len() - line.trim_start().len());
            if let Some(name) = content.strip_suffix(':').filter(|name| !name.is_empty()) {
                self.key = Some(OpenKey { name: name.trim_matches(['-', ' ', '"']).into(), indent, is_empty: true });
            } else if !content.is_empty() && number > 0 {
                self.key = self.key.take().filter(|key| indent > key.indent || content.starts_with('-'));
                self.key.iter_mut().for_each(|key| key.is_empty = false);
            }
        }
    }

    fn action(&mut self, tokens: &[Token]) {
        let is_else = tokens.first() == Some(&Token::Word("else"));
        let tokens = if is_else { &tokens[1..] } else { tokens };
        let (keyword, rest) = match tokens.split_first() {
            Some((Token::Word(word @ ("if" | "with" | "range" | "define" | "block" | "end")), rest)) => (*word, rest),
            _ => ("", tokens),
        };
        if is_else || keyword == "end" {
            self.dots.pop();
        }
        let assignment = rest.iter().position(|token| *token == Token::Assign);
        let mut sources = self.pipeline(&mut rest[assignment.map_or(0, |at| at + 1)..].iter(), 0).sources;
        if keyword == "range" {
            sources = sources.iter().map(|path| path.child("*")).collect();
        }
        if let Some(Token::Word(variable)) = assignment.and_then(|at| rest[..at].last()) {
            self.variables.insert((*variable).to_owned(), sources.clone());
        }
        match keyword {
            "with" | "range" => self.dots.push(sources),
            "define" | "block" => self.dots.push(Sources::new()),
            _ if keyword == "if" || is_else => self.dots.push(self.dots.last().cloned().unwrap_or_default()),
            _ => {}
        }

        let is_printed = keyword == "range" || (keyword.is_empty() && assignment.is_none());
        let is_passed_on =
            tokens.iter().any(|token| matches!(token, Token::Word("include" | "template" | "dict" | "pick" | "pluck")));
        let paths = std::mem::take(&mut self.action_reads);
        let key =
            self.key.take_if(|_| (is_printed && !tokens.is_empty()) || keyword == "define").filter(|_| is_printed);
        let fills_key = paths.len() == 1 && !is_passed_on && key.as_ref().is_some_and(|key| key.is_empty);
        let under_key = key.map(|key| key.name);
        let line = self.line;
        let read = |path| Read { path, line, is_printed, under_key: under_key.clone(), fills_key, is_passed_on };
        self.reads.values.extend(paths.into_iter().map(read));
    }

    /// Evaluates up to the closing parenthesis or the end.
    fn pipeline<'a>(&mut self, tokens: &mut std::slice::Iter<Token<'a>>, depth: usize) -> Operand<'a> {
        const MAX_NESTING: usize = 100;
        let (mut function, mut arguments, mut piped) = ("", Vec::new(), None);
        loop {
            match tokens.next() {
                Some(Token::Word(word)) if word.starts_with(['.', '$']) => {
                    let (variable, fields) = word.split_once('.').unwrap_or((word, ""));
                    let base = if variable.is_empty() { self.dots.last() } else { self.variables.get(variable) };
                    let sources = self.descend(base.cloned().unwrap_or_default(), fields.split('.'));
                    arguments.push(Operand { sources, literal: None });
                }
                Some(Token::Word(word)) if function.is_empty() && arguments.is_empty() => function = word,
                Some(Token::Quoted(text)) => arguments.push(Operand { sources: Vec::new(), literal: Some(text) }),
                Some(Token::Open) if depth < MAX_NESTING => arguments.push(self.pipeline(tokens, depth + 1)),
                Some(Token::Word(_) | Token::Open | Token::Assign) => arguments.push(Operand::default()),
                end => {
                    arguments.extend(piped.take());
                    let mut sources = self.call(std::mem::take(&mut function), std::mem::take(&mut arguments));
                    match end {
                        Some(Token::Pipe) => piped = Some(Operand { sources, literal: None }),
                        _ => {
                            if let Some(Token::Close(fields)) = end.filter(|end| **end != Token::Close("")) {
                                sources = self.descend(sources, fields.split('.'));
                            }
                            return Operand { sources, literal: None };
                        }
                    }
                }
            }
        }
    }

    fn call(&mut self, function: &str, arguments: Vec<Operand>) -> Sources {
        if matches!(function, "list" | "tuple" | "pick" | "pluck") {
            let names = arguments.iter().filter_map(|argument| argument.literal);
            self.reads.unresolved.extend(names.filter(|name| Field::of_key(name).is_some()).map(String::from));
        }
        let (base, keys) = match (function, &arguments[..]) {
            ("index" | "get", [base, keys @ ..]) | ("dig", [keys @ .., _, base]) => (base, keys),
            ("include" | "template" | "dict" | "printf", _) => return Sources::new(),
            _ => return arguments.into_iter().flat_map(|argument| argument.sources).take(MAX_SOURCES).collect(),
        };
        self.action_reads.retain(|path| !base.sources.contains(path));
        self.descend(base.sources.clone(), keys.iter().map(|key| key.literal.unwrap_or("*")))
    }

    fn descend<'a>(&mut self, mut sources: Sources, steps: impl Iterator<Item = &'a str>) -> Sources {
        for step in steps.filter(|step| !step.is_empty()) {
            if step == "Values" {
                sources = vec![FieldPath::default()];
                continue;
            }
            if sources.is_empty() && Field::suggested_by(step).is_some() {
                self.reads.unresolved.insert(step.to_owned());
            }
            sources.iter_mut().for_each(|path| path.0.push(step.into()));
        }
        self.action_reads.extend(sources.iter().cloned());
        sources
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scopes_and_lookups_are_followed() {
        for (template, path) in [
            ("{{ with .Values.a }}{{ if .on }}{{ end }}{{ toYaml .b }}{{ end }}", "a.b"),
            ("{{ range $name, $it := $.Values.a }}{{ $it.b | toYaml }}{{ end }}", "a[*].b"),
            (r#"{{ index .Values "a-1" "b" }}"#, "a-1.b"),
            (r#"{{ .Values.a | dig "b" "c" dict }}"#, "a.b.c"),
            ("{{ (.Values.a | default dict).b }}", "a.b"),
            (r#"{{/* }} " */}}{{ print "}}" }}{{ .context.Values.a }}"#, "a"),
        ] {
            assert_eq!(Reads::of(template).values.last().unwrap().path.to_string(), path, "{template}");
        }
    }

    #[test]
    fn any_text_can_be_scanned() {
        let pieces = ["{{", "}}", "(", ")", "\"", "`", "\\", "é", ".Values.a", " ", "=", "end", "else", "dig", "/*"];
        for seed in 0..2000 {
            let mut random = fastrand::Rng::with_seed(seed);
            let template: String = (0..30).filter_map(|_| random.choice(pieces)).collect();
            assert!(Reads::of(&template).values.iter().all(|read| read.line == 1), "{template}");
        }
    }
}
