//! Slack's form. Only the link is markup: all else is `plain_text` and escaped, so the cluster's text pings nobody.

use serde_json::{Value, json};

use super::links::Links;
use super::wording;
use crate::engine::alerts::{Message, Notice, NoticeType};
use crate::engine::model::{Key, Kind, Severity, words};

/// Slack refuses a section of more characters.
const MAX_SECTION_CHARS: usize = 3000;
const MAX_LISTED: usize = 10;

pub fn body(message: &Message, links: &Links) -> Value {
    let (title, sections) = match &message.notices[..] {
        [one] => (title(one), details(one)),
        many => (wording::summary(message), list(many)),
    };
    // Slack refuses a header of over 150 characters.
    let title =
        links.cluster.iter().map(|name| format!("[{}] ", words::one_line(name, 60))).collect::<String>() + &title;
    let preview = match &message.notices[..] {
        [one] => format!("{title}: {}", one.summary),
        _ => title.clone(),
    };
    let plain = |text: &str| json!({"type": "plain_text", "text": escaped(text), "emoji": false});
    let link = format!("<{}|Open in Bayplan>", escaped(&links.about(&message.notices).replace('|', "%7C")));
    let mut blocks = vec![json!({"type": "header", "text": plain(&title)})];
    blocks.extend(sections.iter().map(|text| json!({"type": "section", "text": plain(text)})));
    blocks.push(json!({"type": "section", "text": {"type": "mrkdwn", "text": link, "verbatim": true}}));
    json!({"text": escaped(&preview), "mrkdwn": false, "unfurl_links": false, "unfurl_media": false, "blocks": blocks})
}

fn title(notice: &Notice) -> String {
    let lead = match notice.kind {
        NoticeType::Disconnected => return "Bayplan cannot read the cluster".to_owned(),
        NoticeType::Reconnected => return "Bayplan can read the cluster again".to_owned(),
        NoticeType::Checkpoint => return "A checkpoint of the record".to_owned(),
        NoticeType::Resolved if notice.remains.is_some() => "Closed",
        NoticeType::Resolved => "Resolved",
        NoticeType::Opened if notice.worsened => "Worse",
        NoticeType::Opened => match notice.severity {
            Severity::Error => "Error",
            Severity::Warning => "Warning",
            Severity::Info => "For information",
        },
    };
    let worsened = if notice.worsened { format!(" ({})", notice.severity) } else { String::new() };
    let is_node = |subject: &String| subject.parse::<Key>().is_ok_and(|key| key.is(Kind::Node));
    let noun = if notice.subjects.iter().all(is_node) { "node" } else { "workload" };
    format!("{lead}: {}{worsened} on {}", notice.code, words::count(notice.subject_count, noun))
}

fn details(notice: &Notice) -> Vec<String> {
    let (tense, connector) =
        if notice.kind == NoticeType::Resolved { ("It was: ", "It ended when") } else { ("", "Since") };
    let fix = notice.fix.as_ref().zip(notice.subjects.first()).map(|(fix, subject)| match notice.subject_count {
        1 => format!("Fix: {fix}"),
        _ => format!("Fix, as checked for {subject}: {fix}"),
    });
    let sections = [
        notice.remains.clone(),
        wording::new_namespaces(notice),
        Some(format!("{tense}{}", notice.summary)),
        (!notice.subjects.is_empty()).then(|| wording::subjects(notice, 3)),
        notice.change_with_author().map(|change| format!("{connector} {}.", change.trim_end_matches('.'))),
        fix,
        // Half a command is worse than none.
        notice.command.clone().filter(|command| !escaped(command).ends_with('…')),
        notice.acknowledged.clone(),
    ];
    sections.into_iter().flatten().filter(|text| !text.is_empty()).collect()
}

fn list(notices: &[Notice]) -> Vec<String> {
    let line = |notice: &Notice| format!("{}: {}", wording::subjects(notice, 1), words::one_line(&notice.summary, 300));
    let more = notices.len().saturating_sub(MAX_LISTED);
    notices.iter().take(MAX_LISTED).map(line).chain((more > 0).then(|| format!("And {more} more."))).collect()
}

/// Cut to fit a section, and never within an entity.
fn escaped(text: &str) -> String {
    let mut shown = String::new();
    for character in text.chars() {
        // Bytes are never fewer than characters, however Slack counts those.
        if shown.len() > MAX_SECTION_CHARS - "&amp;…".len() {
            shown.push('…');
            break;
        }
        match character {
            '&' => shown.push_str("&amp;"),
            '<' => shown.push_str("&lt;"),
            '>' => shown.push_str("&gt;"),
            other => shown.push(other),
        }
    }
    shown
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::alerts::tests::notice;

    fn texts(notices: Vec<Notice>) -> (Value, Vec<String>) {
        let message = Message { time: jiff::Timestamp::UNIX_EPOCH, is_initial: false, notices };
        let body = body(&message, &"https://plan.example/".parse().unwrap());
        let blocks = body["blocks"].as_array().unwrap().iter();
        let texts = blocks.map(|block| block["text"]["text"].as_str().unwrap().to_owned()).collect();
        (body, texts)
    }

    #[test]
    fn a_message_has_the_sentence_the_change_the_fix_and_a_link() {
        let (change, manager) = (Some("label disk was removed on w1".to_owned()), Some("kubectl-label".into()));
        let (fix, command) = (Some("Label w1.".to_owned()), Some("kubectl label node w1 disk=ssd".to_owned()));
        let expected = [
            "Error: no-matching-node on 30 workloads",
            "No node has disk=\"ssd\".",
            "Deployment/shop/w0, Deployment/shop/w1, Deployment/shop/w10 and 27 more",
            "Since label disk was removed on w1, written by kubectl-label.",
            "Fix, as checked for Deployment/shop/w0: Label w1.",
            "kubectl label node w1 disk=ssd",
            "<https://plan.example/findings?cause=disk|Open in Bayplan>",
        ];
        assert_eq!(texts(vec![Notice { change, manager, fix, command, ..notice() }]).1, expected);
        let of_node = Notice { subjects: vec!["Node/w1".to_owned()], subject_count: 1, ..notice() };
        assert!(texts(vec![of_node]).1[0].ends_with("on 1 node"));
    }

    #[test]
    fn outside_text_stays_text_and_within_slacks_limits() {
        let text = "<!channel> *&* <https://a.example|b> ".repeat(60);
        let some = Some(text.clone());
        let (change, fix, command, acknowledged) = (some.clone(), some.clone(), some.clone(), some);
        let loud =
            Notice { subjects: vec![text.clone()], summary: text, change, fix, command, acknowledged, ..notice() };
        for (count, blocks) in [(1, 7), (500, 13)] {
            let (body, texts) = texts(vec![loud.clone(); count]);
            assert_eq!(body.to_string().matches('<').count(), 1, "only the link");
            assert_eq!(body.to_string().matches(r#""type":"mrkdwn""#).count(), 1, "only the link");
            assert_eq!(texts.len(), blocks);
            assert!(texts.iter().all(|text| text.len() <= MAX_SECTION_CHARS));
        }
    }
}
