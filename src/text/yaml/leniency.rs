//! Spellings that the YAML standard forbids and kubectl accepts, rewritten into what it takes them for.

use serde_saphyr::granit_parser::{ErrorKind, ScanError};

/// `text` with the place of `error` repaired and its lines unmoved, if kubectl would have read past it.
pub fn repair(text: &str, error: &ScanError) -> Option<String> {
    let (before, after) = text.split_at_checked(error.marker().byte_offset()?)?;
    let repaired = match error.kind() {
        ErrorKind::CommentNotSeparated if after.starts_with('#') => format!(" {after}"),
        ErrorKind::UnknownQuotedScalarEscape => without_escaped_apostrophe(after)?,
        ErrorKind::PlainScalarStartsWithDashFlowIndicator => format!("\"-\"{}", after.strip_prefix('-')?),
        // The header of a block scalar, alone on its line and no deeper than its key.
        ErrorKind::SimpleKeyExpected | ErrorKind::ExpectedBlockMappingKey
            if after.starts_with(['|', '>']) && before.trim_end().ends_with(':') =>
        {
            let key_line = before.trim_end().lines().next_back()?;
            let key_column = key_line.len() - key_line.trim_start_matches([' ', '-']).len();
            (error.marker().col() == key_column).then(|| format!(" {after}"))?
        }
        _ => return None,
    };
    Some(format!("{before}{repaired}"))
}

/// Rewrites each `\'` in the double-quoted string that `text` starts with.
fn without_escaped_apostrophe(text: &str) -> Option<String> {
    let mut characters = text.strip_prefix('"')?.chars();
    let mut repaired = String::from('"');
    loop {
        match characters.next()? {
            '\\' => match characters.next()? {
                '\'' => repaired.push('\''),
                escaped => repaired.extend(['\\', escaped]),
            },
            '"' => break,
            other => repaired.push(other),
        }
    }
    repaired.extend(['"'].into_iter().chain(characters));
    (repaired.len() < text.len()).then_some(repaired)
}
