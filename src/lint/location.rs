//! Ties a place in a tree to its file, its lines, and the Helm template that it came from.

use std::rc::Rc;

use super::fault::span_of;
use crate::engine::model::FieldPath;
use crate::text::yaml::{Node, Span};

pub struct File {
    pub name: String,
    text: String,
    line_starts: Vec<usize>,
}

impl File {
    pub fn new(name: String, text: String) -> Self {
        let line_starts = [0].into_iter().chain(memchr::memchr_iter(b'\n', text.as_bytes()).map(|end| end + 1));
        Self { name, line_starts: line_starts.collect(), text }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// Counted from 1, and without its line end.
    pub fn line(&self, number: usize) -> Option<&str> {
        let start = *self.line_starts.get(number.checked_sub(1)?)?;
        self.text.get(start..self.line_starts.get(number).map_or(self.text.len(), |next| next - 1))
    }
}

/// Where a document came from.
#[derive(Clone)]
pub struct Origin {
    pub file: Rc<File>,
    pub template: Option<Rc<str>>,
}

#[derive(Clone)]
pub struct Location {
    pub file: Rc<File>,
    /// From Helm's `# Source:` comment.
    pub template: Option<Rc<str>>,
    pub span: Span,
    /// Its lines must not be shown.
    pub is_secret: bool,
}

impl Origin {
    pub fn at(&self, span: Span) -> Location {
        Location { file: self.file.clone(), template: self.template.clone(), span, is_secret: false }
    }
}

pub fn helm_source(document: &str) -> Option<Rc<str>> {
    let mut heading = document.lines().take_while(|line| line.trim().is_empty() || line.starts_with(['#', '-']));
    heading.find_map(|line| line.strip_prefix("# Source: ")).map(|template| template.trim().into())
}

/// The last step of `path` that is written; the object's name for an empty path.
pub fn nearest(root: &Node, path: &FieldPath) -> Span {
    let name = root.get("metadata").and_then(|metadata| metadata.entry("name")).or_else(|| root.entry("kind"));
    let (mut node, mut span) = (root, name.map_or(root.span, span_of));
    for step in &path.0 {
        let item = step.parse().ok().and_then(|index: usize| node.items().get(index));
        (node, span) = match (node.entry(step), item) {
            (Some(entry), _) => (&entry.value, span_of(entry)),
            (_, Some(item)) => (item, item.span),
            _ => break,
        };
    }
    span
}
