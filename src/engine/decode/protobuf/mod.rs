//! Turns the API server's protobuf into the JSON that the decoders read, with only the fields in `messages`.
//!
//! Making JSON of pods and ReplicaSets is most of what a list costs the API server, and skipping their unread fields
//! most of what it costs Bayplan.

mod messages;

use jiff::Timestamp;
use serde_json::value::RawValue;

pub use self::messages::Message;
use self::messages::{Field, Type};
use crate::engine::model::Kind;

pub const MEDIA_TYPE: &str = "application/vnd.kubernetes.protobuf";

/// What a list of this kind is, if it can be read as protobuf.
pub fn list_message(kind: &str) -> Option<&'static Message> {
    match Kind::of(kind)? {
        Kind::Pod => Some(&messages::POD_LIST),
        Kind::ReplicaSet => Some(&messages::REPLICA_SET_LIST),
        _ => None,
    }
}

/// `None` if it is damaged, or has a field whose name the decoders would note: only JSON gives that.
pub fn list(answer: &[u8], message: &Message) -> Option<Vec<u8>> {
    let mut json = as_json(answer, message)?;
    // Protobuf leaves an empty list out, and without one the JSON would not pass for a list.
    if json.ends_with(b"}}") {
        json.splice(json.len() - 1.., *br#","items":[]}"#);
    }
    Some(json)
}

/// `None` for anything but a Status in protobuf.
pub fn status(answer: &[u8]) -> Option<Vec<u8>> {
    as_json(answer, &messages::STATUS)
}

fn as_json(answer: &[u8], message: &Message) -> Option<Vec<u8>> {
    // The envelope is a `runtime.Unknown`, with the object as its second field.
    let object = find(answer.strip_prefix(b"k8s\0")?, 2)??.bytes()?;
    let mut json = Vec::with_capacity(answer.len() / 2);
    write_object(object, message, &mut json)?;
    Some(json)
}

#[derive(Clone, Copy)]
enum Value<'a> {
    Number(u64),
    Bytes(&'a [u8]),
}

impl<'a> Value<'a> {
    fn number(self) -> Option<i64> {
        if let Self::Number(number) = self { Some(number.cast_signed()) } else { None }
    }

    fn bytes(self) -> Option<&'a [u8]> {
        if let Self::Bytes(bytes) = self { Some(bytes) } else { None }
    }
}

fn take_varint(rest: &mut &[u8]) -> Option<u64> {
    let last = rest.iter().take(10).position(|byte| *byte < 0x80)?;
    Some(rest.split_off(..=last)?.iter().rev().fold(0, |number, byte| number << 7 | u64::from(byte & 0x7f)))
}

/// A field's number and value. Kubernetes' core types use no other wire types than these two.
fn take_field<'a>(rest: &mut &'a [u8]) -> Option<(u64, Value<'a>)> {
    let (key, number) = (take_varint(rest)?, take_varint(rest)?);
    match key & 7 {
        0 => Some((key >> 3, Value::Number(number))),
        2 => Some((key >> 3, Value::Bytes(rest.split_off(..usize::try_from(number).ok()?)?))),
        _ => None,
    }
}

/// The inner `None` is a field that is absent.
fn find(mut message: &[u8], wanted: u64) -> Option<Option<Value<'_>>> {
    while !message.is_empty() {
        if let (number, value) = take_field(&mut message)?
            && number == wanted
        {
            return Some(Some(value));
        }
    }
    Some(None)
}

fn write_object(bytes: &[u8], message: &Message, json: &mut Vec<u8>) -> Option<()> {
    json.push(b'{');
    write_members(bytes, message, json)?;
    close(b'}', json);
    Some(())
}

/// Every value is followed by a comma, and the last one's is taken back.
fn close(bracket: u8, json: &mut Vec<u8>) {
    json.pop_if(|last| *last == b',');
    json.push(bracket);
}

fn write_members(bytes: &[u8], message: &Message, json: &mut Vec<u8>) -> Option<()> {
    let (mut rest, mut last) = (bytes, 0);
    while !rest.is_empty() {
        let (number, value) = take_field(&mut rest)?;
        let Some(Field(_, name, kind)) = message.fields.iter().find(|field| field.0 == number) else {
            message.only_others.is_none_or(|others| others.contains(&number)).then_some(())?;
            continue;
        };
        let kind = match kind {
            Type::Unless(other, _) if find(bytes, *other)?.is_some() => continue,
            Type::Unless(_, kind) => kind,
            kind => kind,
        };
        // Go writes the fields in order, so a list's items are together.
        (std::mem::replace(&mut last, number) < number).then_some(())?;
        if let Type::Inline(inner) = kind {
            write_members(value.bytes()?, inner, json)?;
            continue;
        }
        [b"\"", name.as_bytes(), b"\":"].iter().for_each(|part| json.extend_from_slice(part));
        match kind {
            Type::List(item) => {
                write_each((number, value), &mut rest, *b"[]", json, |value, json| write_value(value, item, json))?;
            }
            Type::Map(item) => write_each((number, value), &mut rest, *b"{}", json, |entry, json| {
                let part = |number| Some(find(entry.bytes()?, number)?.unwrap_or(Value::Bytes(b"")));
                write_value(part(1)?, &Type::String, json)?;
                json.push(b':');
                write_value(part(2)?, item, json)
            })?,
            kind => write_value(value, kind, json)?,
        }
        json.push(b',');
    }
    Some(())
}

/// Writes this field, and those after it that have its number.
fn write_each<'a>(
    (number, mut value): (u64, Value<'a>),
    rest: &mut &'a [u8],
    [opening, closing]: [u8; 2],
    json: &mut Vec<u8>,
    write: impl Fn(Value, &mut Vec<u8>) -> Option<()>,
) -> Option<()> {
    json.push(opening);
    loop {
        write(value, json)?;
        json.push(b',');
        let mut after = *rest;
        let Some((_, next)) = take_field(&mut after).filter(|(next, _)| *next == number) else { break };
        (value, *rest) = (next, after);
    }
    close(closing, json);
    Some(())
}

fn write_value(value: Value, kind: &Type, json: &mut Vec<u8>) -> Option<()> {
    match kind {
        Type::String => serde_json::to_writer(json, &String::from_utf8_lossy(value.bytes()?)).ok(),
        Type::Integer => serde_json::to_writer(json, &value.number()?).ok(),
        Type::Bool => serde_json::to_writer(json, &(value.number()? != 0)).ok(),
        Type::Quantity => write_value(find(value.bytes()?, 1)??, &Type::String, json),
        Type::Time => match find(value.bytes()?, 1)? {
            Some(seconds) => serde_json::to_writer(json, &Timestamp::from_second(seconds.number()?).ok()?).ok(),
            None => serde_json::to_writer(json, &()).ok(),
        },
        Type::Json => {
            serde_json::to_writer(json, serde_json::from_slice::<&RawValue>(find(value.bytes()?, 1)??.bytes()?).ok()?)
                .ok()
        }
        Type::Object(message) => write_object(value.bytes()?, message, json),
        Type::Inline(_) | Type::List(_) | Type::Map(_) | Type::Unless(..) => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn pod_list(answer: &[u8]) -> Option<Vec<u8>> {
        list(answer, &messages::POD_LIST)
    }

    fn field(number: u64, parts: &[&[u8]]) -> Vec<u8> {
        let content = parts.concat();
        [varint(number << 3 | 2), varint(content.len() as u64), content].concat()
    }

    fn integer(number: u64, value: i64) -> Vec<u8> {
        [varint(number << 3), varint(value.cast_unsigned())].concat()
    }

    fn varint(number: u64) -> Vec<u8> {
        if number < 0x80 { vec![number as u8] } else { [vec![number as u8 | 0x80], varint(number >> 7)].concat() }
    }

    fn list_of_one(spec: &[&[u8]]) -> Vec<u8> {
        let label = |key: &[u8], value: &[u8]| field(11, &[&field(1, &[key]), &field(2, &[value])]);
        let created = field(8, &[&integer(1, 86_400)]);
        let metadata = field(1, &[&field(1, &[b"web"]), &created, &label(b"a", b""), &label(b"b", b"\"\xff")]);
        let list = [&field(1, &[&field(2, &[b"7"])])[..], &field(2, &[&metadata, &field(2, spec)])];
        [b"k8s\0", &field(1, &[])[..], &field(2, &list), &field(3, &[])].concat()
    }

    #[test]
    fn a_list_becomes_json_without_the_fields_that_are_not_read() {
        let volume = |name: &[u8]| field(1, &[&field(1, &[name]), &field(2, &[&field(7, &[&field(1, &[b"host"])])])]);
        let answer = list_of_one(&[&volume(b"one"), &volume(b"two"), &field(3, &[b"Always"]), &integer(25, -5)]);
        let metadata =
            json!({"name": "web", "creationTimestamp": "1970-01-02T00:00:00Z", "labels": {"a": "", "b": "\"\u{fffd}"}});
        let spec = json!({"volumes": [{"name": "one", "nfs": {}}, {"name": "two", "nfs": {}}], "priority": -5});
        assert_eq!(
            serde_json::from_slice::<serde_json::Value>(&pod_list(&answer).unwrap()).unwrap(),
            json!({"metadata": {"resourceVersion": "7"}, "items": [{"metadata": metadata, "spec": spec}]})
        );
    }

    #[test]
    fn an_empty_list_has_items() {
        let answer = [b"k8s\0", &field(2, &[&field(1, &[&field(2, &[b"7"])])])[..]].concat();
        assert_eq!(pod_list(&answer).unwrap(), br#"{"metadata":{"resourceVersion":"7"},"items":[]}"#);
    }

    #[test]
    fn a_field_that_would_be_noted_as_unknown_is_left_to_json() {
        assert_eq!(pod_list(&list_of_one(&[&field(99, &[])])), None);
        assert_eq!(pod_list(&list_of_one(&[&field(1, &[&field(2, &[&field(3, &[])])])])), None);
    }

    #[test]
    fn damage_gives_nothing_or_json() {
        let whole = list_of_one(&[&field(10, &[b"node"]), &integer(25, 1)]);
        (0..whole.len() - 2).for_each(|end| assert_eq!(pod_list(&whole[..end]), None));
        for (at, byte) in (0..whole.len()).flat_map(|at| (0..=u8::MAX).map(move |byte| (at, byte))) {
            let mut damaged = whole.clone();
            damaged[at] = byte;
            pod_list(&damaged).inspect(|json| _ = serde_json::from_slice::<serde_json::Value>(json).unwrap());
        }
    }
}
