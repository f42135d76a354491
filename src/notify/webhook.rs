//! The form and the signature of a Standard Webhook.

use base64::prelude::{BASE64_STANDARD, Engine};
use ring::hmac;
use serde_json::{Value, json};

use super::links::Links;
use super::wording;
use crate::engine::alerts::{Message, Notice, NoticeType};

const MAX_SUBJECTS: usize = 100;

pub fn body(message: &Message, links: &Links) -> Value {
    let mut body = match &message.notices[..] {
        [one] if one.kind == NoticeType::Checkpoint => json!({
            "type": one.kind.as_str(),
            "cause": one.cause,
            "summary": "A signed checkpoint of the record. Keep it, for `bayplan verify --checkpoint`.",
            "subjects": [],
            "checkpoint": one.summary,
            "clusterUid": one.cluster,
            "url": links.about(&message.notices),
        }),
        [one] => of_one(one, links),
        many => json!({
            "type": many.first().map(|first| first.kind.as_str()),
            "cause": "several",
            "severity": many.iter().map(|notice| notice.severity).max(),
            "summary": wording::summary(message),
            "subjects": many.iter().flat_map(|notice| notice.subjects.first()).take(MAX_SUBJECTS).collect::<Vec<_>>(),
            "url": links.about(many),
            "causes": many.iter().map(|notice| of_one(notice, links)).collect::<Vec<_>>(),
        }),
    };
    body["cluster"] = json!(links.cluster);
    body["timestamp"] = json!(message.time);
    body
}

/// Fields may be added, and never renamed.
fn of_one(notice: &Notice, links: &Links) -> Value {
    json!({
        "type": notice.kind.as_str(),
        "cause": notice.cause,
        "code": notice.code,
        "severity": notice.severity,
        "summary": notice.summary,
        "subjects": notice.subjects,
        "subjectCount": notice.subject_count,
        "since": notice.since,
        "change": notice.change.as_ref().map(|change| {
            json!({"summary": change, "manager": notice.manager, "actor": notice.actor})
        }),
        "fix": notice.fix.as_ref().map(|fix| json!({"summary": fix, "command": notice.command})),
        "worsened": notice.worsened,
        "newNamespaces": notice.new_namespaces,
        "acknowledged": notice.acknowledged,
        "remains": notice.remains,
        "clusterUid": notice.cluster,
        "url": links.about(std::slice::from_ref(notice)),
    })
}

/// The error does not quote the secret.
pub fn key(secret: &str) -> Result<hmac::Key, &'static str> {
    let bytes = BASE64_STANDARD.decode(secret.strip_prefix("whsec_").unwrap_or(secret)).ok();
    let bytes = bytes.filter(|bytes| (24..=64).contains(&bytes.len()));
    Ok(hmac::Key::new(hmac::HMAC_SHA256, &bytes.ok_or("a secret is whsec_ and the base64 of 24 to 64 bytes")?))
}

/// There is a signature for each key, so that a key can be rotated.
pub fn headers(id: &str, second: i64, body: &str, keys: &[hmac::Key]) -> Vec<(&'static str, String)> {
    let signed = format!("{id}.{second}.{body}");
    let sign = |key| format!("v1,{}", BASE64_STANDARD.encode(hmac::sign(key, signed.as_bytes())));
    let mut headers = vec![("webhook-id", id.to_owned()), ("webhook-timestamp", second.to_string())];
    if !keys.is_empty() {
        headers.push(("webhook-signature", keys.iter().map(sign).collect::<Vec<_>>().join(" ")));
    }
    headers
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_signature_is_that_of_the_reference_libraries() {
        let key = key("whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw").unwrap();
        let headers = headers("msg_p5jXN8AQM9LWM0D4loKWxJek", 1_614_265_330, r#"{"test": 2432232314}"#, &[key]);
        assert_eq!(headers[2], ("webhook-signature", "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE=".to_owned()));
    }
}
