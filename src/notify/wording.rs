//! The sentences that the receivers' forms share.

use crate::engine::alerts::{Message, Notice};
use crate::engine::model::words;

/// `a, b, c and 27 more`, naming at most `limit`.
pub fn subjects(notice: &Notice, limit: usize) -> String {
    let named = &notice.subjects[..notice.subjects.len().min(limit)];
    let more = notice.subject_count.saturating_sub(named.len());
    words::all(named.iter().cloned().chain((more > 0).then(|| format!("{more} more"))))
}

pub fn new_namespaces(notice: &Notice) -> Option<String> {
    let names = &notice.new_namespaces;
    let noun = words::agree(names.len(), "namespace", "namespaces");
    (!names.is_empty()).then(|| format!("It has now reached the {noun} {}.", words::all(names)))
}

/// What a message of several causes says.
pub fn summary(message: &Message) -> String {
    let causes = words::count(message.notices.len(), "cause");
    let remaining = message.notices.iter().filter(|notice| notice.remains.is_some()).count();
    match message.notices.iter().any(Notice::is_firing) {
        true if message.is_initial => format!("{causes} were already open when notifications began."),
        true => format!("{causes} opened at about the same time."),
        false if remaining > 0 => {
            format!("{causes} closed, {remaining} of them still there but ignored, milder or elsewhere.")
        }
        false => format!("{causes} resolved."),
    }
}
