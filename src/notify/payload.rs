//! Keeps each request to Slack or a webhook under the 20 kB that Standard Webhooks recommends.

use super::links::Links;
use super::{slack, webhook};
use crate::engine::alerts::{Message, Notice};
use crate::engine::model::words;
use crate::engine::settings::Channel;

const MAX_BYTES: usize = 20_000;
/// What each text is cut to when leaving out subjects is not enough.
const SHORT_TEXT_CHARS: usize = 200;

/// The same message always gives the same parts, so their ids hold across restarts. No cause is left out.
pub fn split(message: Message, channel: Channel, links: &Links) -> Vec<Message> {
    let fits = |message: &Message| match channel {
        Channel::Alertmanager => true,
        Channel::Slack => slack::body(message, links).to_string().len() < MAX_BYTES,
        Channel::Webhook => webhook::body(message, links).to_string().len() < MAX_BYTES,
    };
    let (mut parts, mut rest) = (Vec::new(), vec![message]);
    while let Some(mut part) = rest.pop() {
        match &mut part {
            part if fits(part) => {}
            Message { time, is_initial, notices } if notices.len() > 1 => {
                let second =
                    Message { time: *time, is_initial: *is_initial, notices: notices.split_off(notices.len() / 2) };
                rest.extend([second, part]);
                continue;
            }
            part => while shorten(&mut part.notices[0]) && !fits(part) {},
        }
        parts.push(part);
    }
    parts
}

/// Returns whether it can be shortened further.
fn shorten(notice: &mut Notice) -> bool {
    if notice.subjects.len() > 1 {
        notice.subjects.truncate(notice.subjects.len() / 2);
        return true;
    }
    (notice.command, notice.actor) = (None, None);
    let texts = [&mut notice.change, &mut notice.fix, &mut notice.acknowledged, &mut notice.remains];
    for text in texts.into_iter().flatten().chain([&mut notice.summary]) {
        *text = words::one_line(text, SHORT_TEXT_CHARS);
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::alerts::tests::notice;

    #[test]
    fn the_largest_notices_fit_and_none_is_lost() {
        let (links, text): (Links, _) = ("https://plan.example".parse().unwrap(), Some("𝕏&".repeat(600)));
        let large = Notice {
            subjects: vec![format!("Deployment/{}/{}", "n".repeat(63), "w".repeat(253)); 100],
            summary: "𝕏".repeat(1200),
            command: Some("\u{1}".repeat(2000)),
            change: text.clone(),
            fix: text.clone(),
            acknowledged: text,
            ..notice()
        };
        let notices = [large.clone(), notice(), notice(), large].to_vec();
        let message = Message { time: jiff::Timestamp::UNIX_EPOCH, is_initial: false, notices };
        let parts = split(message, Channel::Webhook, &links);
        assert!(parts.iter().all(|part| webhook::body(part, &links).to_string().len() < MAX_BYTES));
        let notices: Vec<_> = parts.iter().flat_map(|part| &part.notices).collect();
        assert_eq!((notices.len(), notices[1], notices[0].subject_count), (4, &notice(), 30));
    }
}
