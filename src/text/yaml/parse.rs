//! Builds one document's tree from parser events: scalars, aliases and merges, within limits.

use std::borrow::Cow;
use std::fmt;
use std::rc::Rc;

use rustc_hash::FxHashMap;
use serde_saphyr::granit_parser::{
    self as granit, BorrowedInput, ErrorKind, Event, Marker, Options, Parser, ScalarStyle, ScanError, Tag,
};

use super::documents::{Document, is_separator};
use super::tree::{Entry, Node, Position, Span, Value};
use super::{leniency, scalar};

/// The most text that is held in memory at once: a manifest file, or one object of a snapshot.
pub const MAX_BYTES: usize = 64 << 20;
/// In one object. The API server takes no request that could hold many more, and each costs some 80 bytes here.
const MAX_VALUES: usize = 1_000_000;
pub const MAX_DEPTH: usize = 200;
/// Aliases may add this much to a file, and `ALIAS_FACTOR` times what has been written out.
const ALIAS_BYTES: usize = 16 << 20;
const ALIAS_FACTOR: usize = 10;
/// What a value counts for beside its text.
const NODE_BYTES: usize = 8;
/// Each repair means parsing the document again, so both their number and the bytes read again are capped.
const MAX_REPAIRS: usize = 256;

#[derive(Clone, Debug, PartialEq)]
pub struct Error {
    pub at: Position,
    pub problem: Problem,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Problem {
    /// kubectl would refuse it too.
    Syntax(String),
    /// It may be sound, but it is more than Bayplan will read.
    Limit(String),
}

impl Error {
    /// Such a text may be sound as part of a larger one.
    pub fn is_unknown_anchor(&self) -> bool {
        matches!(&self.problem, Problem::Syntax(message) if *message == ErrorKind::UnknownAnchor.to_string())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let (Problem::Syntax(message) | Problem::Limit(message)) = &self.problem;
        write!(out, "line {}: {message}", self.at.line)
    }
}

impl std::error::Error for Error {}

/// What aliases may still add. One is shared by all of a file's documents, so that many small bombs add up.
#[derive(Clone, Copy, Default)]
pub struct Allowance {
    free_bytes: usize,
    written_bytes: usize,
    aliased_bytes: usize,
}

impl Allowance {
    /// The default, for text inside a file, has only what its own size earns.
    pub fn for_file() -> Self {
        Self { free_bytes: ALIAS_BYTES, ..Self::default() }
    }
}

/// An empty document is null.
pub fn parse(document: Document, allowance: &mut Allowance) -> Result<Node, Error> {
    let opening = document.text.lines().next().filter(|line| is_separator(line.as_bytes()));
    let trailer = opening.and_then(|line| line.get(3..)).unwrap_or_default().trim();
    if !trailer.is_empty() && !trailer.starts_with('#') {
        let at = Position { line: document.first_line, column: 0 };
        return Err(syntax(at, "only a comment may follow `---` on its line"));
    }
    // A directive belongs to the separator after it, from which the split has parted it.
    let skippable = |line: &str| line.trim().is_empty() || line.starts_with(['#', '%']);
    let text = if document.text.lines().all(skippable) { "" } else { document.text };
    let text = text.strip_prefix("---").filter(|rest| rest.starts_with('#')).unwrap_or(text);
    let mut text = Cow::Borrowed(text);
    let allowance_before = *allowance;
    let mut repairs_left = MAX_BYTES / text.len().max(MAX_BYTES / MAX_REPAIRS);
    loop {
        let parser = Parser::new_from_str_with_options(&text, options());
        let (outcome, refusal) = Builder::new(parser, document.first_line, allowance, None).finish();
        let repaired = refusal.filter(|_| repairs_left > 0).and_then(|error| leniency::repair(&text, &error));
        let Some(repaired) = repaired else { return outcome };
        *allowance = allowance_before;
        text = Cow::Owned(repaired);
        repairs_left -= 1;
    }
}

/// Parses a document of any size: each of its top-level `items` goes to `on_item` and is left out of the result.
pub fn parse_list(
    text: impl Iterator<Item = char>,
    first_line: usize,
    allowance: &mut Allowance,
    on_item: &mut dyn FnMut(Node),
) -> Result<Node, Error> {
    Builder::new(Parser::new_from_iter_with_options(text, options()), first_line, allowance, Some(on_item)).document()
}

fn options() -> Options {
    granit::options! { emit_comments: false }
}

fn syntax(at: Position, message: impl Into<String>) -> Error {
    Error { at, problem: Problem::Syntax(message.into()) }
}

fn too_deep(at: Position) -> Error {
    Error { at, problem: Problem::Limit(format!("values are nested deeper than the limit of {MAX_DEPTH} levels")) }
}

struct Anchored {
    value: Value,
    bytes: usize,
    height: usize,
}

struct Builder<'input, 'sink, T: BorrowedInput<'input>> {
    parser: Parser<'input, T>,
    first_line: usize,
    on_item: Option<&'sink mut dyn FnMut(Node)>,
    anchors: FxHashMap<usize, Anchored>,
    allowance: &'sink mut Allowance,
    /// What was in earlier documents or in a list's earlier objects.
    released_bytes: usize,
    /// Of the object being built.
    values: usize,
    /// The deepest level reached inside the value being built, aliases included.
    deepest: usize,
    /// Why the parser stopped, if it did.
    refusal: Option<ScanError>,
}

impl<'input, 'sink, T: BorrowedInput<'input>> Builder<'input, 'sink, T> {
    fn new(
        parser: Parser<'input, T>,
        first_line: usize,
        allowance: &'sink mut Allowance,
        on_item: Option<&'sink mut dyn FnMut(Node)>,
    ) -> Self {
        let anchors = FxHashMap::default();
        Self {
            parser,
            first_line,
            on_item,
            anchors,
            released_bytes: allowance.written_bytes + allowance.aliased_bytes,
            allowance,
            values: 0,
            deepest: 0,
            refusal: None,
        }
    }

    fn finish(mut self) -> (Result<Node, Error>, Option<ScanError>) {
        (self.document(), self.refusal)
    }

    fn document(&mut self) -> Result<Node, Error> {
        let mut root = Node { value: Value::Null, span: Span::default() };
        loop {
            match self.next()? {
                (Event::StreamStart | Event::DocumentStart(..), _) => {}
                (Event::StreamEnd, _) => return Ok(root),
                // kubectl stops here and silently drops the rest, which is nearly always a key indented too little.
                (Event::DocumentEnd, _) => match self.next()? {
                    (Event::StreamEnd, _) => return Ok(root),
                    (_, span) => return Err(syntax(span.start, "more follows the end of the document, with no `---`")),
                },
                (event, span) => root = self.node(event, span, 0, true)?,
            }
        }
    }

    fn position(&self, marker: &Marker) -> Position {
        Position { line: (self.first_line + marker.line()).saturating_sub(1), column: marker.col() }
    }

    fn next(&mut self) -> Result<(Event<'input>, Span), Error> {
        match self.parser.next_event() {
            Some(Ok((event, span))) => {
                Ok((event, Span { start: self.position(&span.start), end: self.position(&span.end) }))
            }
            Some(Err(error)) => Err(self.refuse(error)),
            None => Err(syntax(Position { line: self.first_line, column: 0 }, "the document ends too early")),
        }
    }

    fn refuse(&mut self, error: ScanError) -> Error {
        let at = self.position(error.marker());
        let error = self.refusal.insert(error);
        if matches!(error.kind(), ErrorKind::RecursionLimitExceeded) { too_deep(at) } else { syntax(at, error.info()) }
    }

    fn expanded_bytes(&self) -> usize {
        self.allowance.written_bytes + self.allowance.aliased_bytes
    }

    /// `holds_objects` marks the places where a list is one of objects: the root, and its `items`.
    fn node(&mut self, event: Event, mut span: Span, depth: usize, holds_objects: bool) -> Result<Node, Error> {
        let bytes_before = self.expanded_bytes();
        let deepest_before = std::mem::replace(&mut self.deepest, depth);
        self.allowance.written_bytes += NODE_BYTES;
        self.values += 1;
        self.keep_within_limits(span.start)?;
        let (value, anchor) = match event {
            Event::Scalar(text, style, anchor, tag) => {
                self.allowance.written_bytes += text.len();
                (resolve(&text, style, tag.as_deref(), span.start)?, anchor)
            }
            Event::SequenceStart(_, anchor, _) => (self.list(&mut span, depth, holds_objects)?, anchor),
            Event::MappingStart(_, anchor, _) => (self.map(&mut span, depth)?, anchor),
            Event::Alias(anchor) => (self.alias(anchor, span.start, depth)?, 0),
            _ => return Err(syntax(span.start, "a value is missing")),
        };
        if anchor != 0 {
            let (bytes, height) = (self.expanded_bytes() - bytes_before, self.deepest - depth);
            self.anchors.insert(anchor, Anchored { value: value.clone(), bytes, height });
        }
        self.deepest = self.deepest.max(deepest_before);
        Ok(Node { value, span })
    }

    fn keep_within_limits(&self, at: Position) -> Result<(), Error> {
        let message = if self.deepest > MAX_DEPTH {
            return Err(too_deep(at));
        } else if self.allowance.aliased_bytes > self.allowance.free_bytes + ALIAS_FACTOR * self.allowance.written_bytes
        {
            let mebibytes = ALIAS_BYTES >> 20;
            format!("aliases expand past the limit of {mebibytes} MiB plus {ALIAS_FACTOR} times the file's size")
        } else if self.values > MAX_VALUES {
            format!("one object has more keys and values than the limit of {MAX_VALUES}")
        } else if self.expanded_bytes() - self.released_bytes > MAX_BYTES {
            format!("one object is larger than the limit of {} MiB", MAX_BYTES >> 20)
        } else {
            return Ok(());
        };
        Err(Error { at, problem: Problem::Limit(message) })
    }

    fn alias(&mut self, anchor: usize, at: Position, depth: usize) -> Result<Value, Error> {
        let anchored = self.anchors.get(&anchor).ok_or_else(|| syntax(at, "an anchor contains an alias of itself"))?;
        self.allowance.aliased_bytes += anchored.bytes;
        self.deepest = depth + anchored.height;
        self.keep_within_limits(at)?;
        Ok(anchored.value.clone())
    }

    fn list(&mut self, span: &mut Span, depth: usize, holds_objects: bool) -> Result<Value, Error> {
        let mut items = Vec::new();
        loop {
            let (event, at) = self.next()?;
            if event == Event::SequenceEnd {
                return Ok(Value::List(items.into()));
            }
            let (bytes_before, values_before) = (self.expanded_bytes(), self.values);
            let item = self.node(event, at, depth + 1, false)?;
            span.end = item.span.end;
            if holds_objects {
                self.released_bytes += self.expanded_bytes() - bytes_before;
                self.values = values_before + usize::from(self.on_item.is_none());
            }
            match &mut self.on_item {
                Some(on_item) if holds_objects => on_item(item),
                _ => items.push(item),
            }
        }
    }

    fn map(&mut self, span: &mut Span, depth: usize) -> Result<Value, Error> {
        let mut entries = Vec::new();
        loop {
            let (event, at) = self.next()?;
            if event == Event::MappingEnd {
                return Ok(Value::Map(entries.into()));
            }
            let is_merge = event.scalar() == Some(("<<", ScalarStyle::Plain));
            let key = self.node(event, at, depth + 1, false)?;
            let name = key_name(&key)?;
            let (event, at) = self.next()?;
            let mut value = self.node(event, at, depth + 1, depth == 0 && &*name == "items")?;
            if value.is_null() {
                // The parser places an absent value at whatever comes next.
                value.span = key.span;
            }
            span.end = value.span.end;
            if is_merge {
                merge(&value, &mut entries)?;
            } else {
                entries.push(Entry { name, key, value, merged: false });
            }
        }
    }
}

/// A merge overrides the keys before it, and in a list of maps the first has the last word.
fn merge(source: &Node, entries: &mut Vec<Entry>) -> Result<(), Error> {
    let maps = if let Value::List(items) = &source.value { items } else { std::slice::from_ref(source) };
    for map in maps.iter().rev() {
        if !matches!(map.value, Value::Map(_)) {
            return Err(syntax(map.span.start, "`<<` takes a map or a list of maps"));
        }
        entries.extend(map.entries().iter().map(|entry| Entry { merged: true, ..entry.clone() }));
    }
    Ok(())
}

fn key_name(key: &Node) -> Result<Rc<str>, Error> {
    match &key.value {
        Value::Text(text) => Ok(text.clone()),
        Value::Typed(value, _) => Ok(value.to_string().into()),
        Value::Null => Err(syntax(key.span.start, "a key is empty or null")),
        Value::List(_) | Value::Map(_) => Err(syntax(key.span.start, "a map or list is used as a key")),
    }
}

fn resolve(text: &str, style: ScalarStyle, tag: Option<&Tag>, at: Position) -> Result<Value, Error> {
    let typed_tag = tag.and_then(Tag::core_suffix).filter(|name| matches!(*name, "null" | "bool" | "int" | "float"));
    if typed_tag.is_none() && (tag.is_some() || style != ScalarStyle::Plain) {
        return Ok(Value::Text(text.into()));
    }
    if scalar::is_not_finite(text) {
        return Err(syntax(at, format!("`{text}` is a number that JSON cannot carry; quote it")));
    }
    match (scalar::resolve(text), typed_tag) {
        (Some(serde_json::Value::Null), _) => Ok(Value::Null),
        (Some(value), _) => Ok(Value::Typed(value, text.into())),
        (None, Some(tag)) => Err(syntax(at, format!("the value is not the `!!{tag}` that its tag says"))),
        (None, None) => Ok(Value::Text(text.into())),
    }
}
