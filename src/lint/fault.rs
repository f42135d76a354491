//! One thing that is wrong in a manifest, and where to point at it.

use crate::text::yaml::{Entry, Span};

/// One `invalid-manifest` diagnosis.
#[derive(Clone, Debug)]
pub struct Fault {
    pub span: Span,
    pub summary: String,
}

/// A key, with its value if that is one word.
pub fn span_of(entry: &Entry) -> Span {
    let is_short = !entry.value.is_collection() && entry.value.span.end.line <= entry.key.span.start.line + 1;
    Span { end: if is_short { entry.value.span.end } else { entry.key.span.end }, ..entry.key.span }
}
