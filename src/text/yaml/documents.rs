//! Splits a stream into documents before any parsing, as kubectl does, so that each fails alone.

use serde::de::IgnoredAny;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Document<'a> {
    pub text: &'a str,
    /// The line of the file on which `text` starts, from 1.
    pub first_line: usize,
}

/// Whether a line ends the document before it. An indented `---` is content.
pub fn is_separator(line: &[u8]) -> bool {
    line.starts_with(b"---")
}

/// Each document keeps the separator that opens it. JSON values that follow one another are documents too.
pub fn documents(text: &str) -> impl ExactSizeIterator<Item = Document<'_>> {
    let mut starts = vec![0];
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    let follows = |offset: usize| text.get(offset..).is_some_and(|rest| rest.trim_start().starts_with('{'));
    while follows(values.byte_offset()) && matches!(values.next(), Some(Ok(_))) && follows(values.byte_offset()) {
        starts.push(values.byte_offset());
    }
    let lines = memchr::memchr_iter(b'\n', text.as_bytes()).map(|end| end + 1);
    starts.extend(lines.filter(|&start| text.as_bytes().get(start..).is_some_and(is_separator)));
    starts.push(text.len());

    let mut first_line = 1;
    (1..starts.len()).map(move |index| {
        let text = text.get(starts[index - 1]..starts[index]).unwrap_or_default();
        let document = Document { text, first_line };
        first_line += text.matches('\n').count();
        document
    })
}
