//! Joins audit events to an entry. Who is named does not depend on their order, nor on how often each comes.

use jiff::{SignedDuration, Timestamp};

use super::actor::{Actor, AuditEvent, Match, Verb};
use super::expected_write::ExpectedWrite;

/// How far the API server's clock may be ahead, for a match by time.
const MAX_CLOCK_SKEW: SignedDuration = SignedDuration::from_secs(5);

/// Who caused an entry, by the audit events so far.
#[derive(Clone, Debug, PartialEq)]
pub enum Attribution {
    /// The actor, and the time of their event.
    Known(Actor, Timestamp),
    /// Several users could have done it.
    Ambiguous,
}

impl Attribution {
    /// A write that is this much later than an entry did not cause it, whatever its version.
    pub const MAX_LATENESS: SignedDuration = SignedDuration::from_mins(1);

    /// The attribution after one more event.
    pub fn update(known: Option<Self>, expected: &ExpectedWrite, event: &AuditEvent) -> Option<Self> {
        let Some(matched) = matches(expected, event) else { return known };
        let (user, acting_as, audit_id) = (event.user.clone(), event.acting_as.clone(), event.id.clone());
        let new = Actor { user, acting_as, audit_id, matched };
        // The version that a list or a crowded batch ends on does not rule out another writer before it.
        let is_proof =
            |actor: &Actor| actor.matched == Match::Exact && (expected.edit.is_alone || happens_once(expected.verb));
        Some(match known {
            None => Self::Known(new, event.time),
            Some(Self::Ambiguous) if is_proof(&new) => Self::Known(new, event.time),
            Some(Self::Ambiguous) => Self::Ambiguous,
            Some(Self::Known(old, time)) => {
                let is_other_user = (&old.user, &old.acting_as) != (&new.user, &new.acting_as);
                if is_other_user && !is_proof(&old) && !is_proof(&new) {
                    Self::Ambiguous
                // A write that changes nothing repeats the version, so the first with it is its author.
                } else if (new.matched, event.time, &new.audit_id) < (old.matched, time, &old.audit_id) {
                    Self::Known(new, event.time)
                } else {
                    Self::Known(old, time)
                }
            }
        })
    }
}

fn happens_once(verb: Verb) -> bool {
    matches!(verb, Verb::Create | Verb::Delete)
}

fn matches(expected: &ExpectedWrite, event: &AuditEvent) -> Option<Match> {
    let same_uid = expected.uid.as_ref().zip(event.uid.as_ref()).map(|(ours, theirs)| ours == theirs);
    let same_version = expected.edit.version.as_ref().zip(event.version.as_ref()).map(|(ours, theirs)| ours == theirs);
    let lateness = event.time.duration_since(expected.seen);
    if event.object != expected.object || same_uid == Some(false) || lateness > Attribution::MAX_LATENESS {
        return None;
    }
    let is_same_verb = event.verb == expected.verb;
    let is_version_proof = event.verb != Verb::Delete && (expected.edit.is_alone || is_same_verb);
    match (same_uid, same_version) {
        (Some(true), _) if is_same_verb && happens_once(expected.verb) => Some(Match::Exact),
        (_, Some(true)) if is_version_proof => Some(Match::Exact),
        (_, Some(false)) if expected.edit.is_alone => None,
        _ => (is_same_verb && expected.since <= event.time && lateness <= MAX_CLOCK_SKEW).then_some(Match::Likely),
    }
}

#[cfg(test)]
mod tests {
    use super::super::edits::Edit;
    use super::*;

    fn second(number: i64) -> Timestamp {
        Timestamp::from_second(1_700_000_000 + number).unwrap()
    }

    fn expected(verb: Verb, version: Option<&str>, is_alone: bool) -> ExpectedWrite {
        let (object, edit) = ("Node/w1".parse().unwrap(), Edit { version: version.map(Into::into), is_alone });
        ExpectedWrite { entry: 1, object, verb, since: second(-10), seen: second(0), uid: Some("u1".into()), edit }
    }

    fn by(user: &str, verb: Verb, time: i64, version: Option<&str>) -> AuditEvent {
        AuditEvent {
            id: format!("{user}{time}"),
            time: second(time),
            user: user.to_owned(),
            acting_as: None,
            verb,
            object: "Node/w1".parse().unwrap(),
            uid: None,
            version: version.map(Into::into),
        }
    }

    /// Who is named, the same in every order and with repeats.
    #[track_caller]
    fn named(expected: &ExpectedWrite, events: &[AuditEvent]) -> Option<String> {
        let update = |events: &[AuditEvent]| {
            events.iter().fold(None, |known, event| Attribution::update(known, expected, event))
        };
        let (mut random, mut twice) = (fastrand::Rng::with_seed(1), [events, events].concat());
        for _ in 0..50 {
            random.shuffle(&mut twice);
            assert_eq!(update(&twice), update(events));
        }
        match update(events)? {
            Attribution::Known(actor, _) => Some(actor.to_string()),
            Attribution::Ambiguous => None,
        }
    }

    #[test]
    fn the_first_write_with_the_version_is_its_author() {
        let watched = expected(Verb::Edit, Some("7"), true);
        let events = [
            by("earlier", Verb::Edit, -3, Some("6")),
            by("alice", Verb::Edit, -2, Some("7")),
            by("repeater", Verb::Edit, -1, Some("7")),
            by("vague", Verb::Edit, -4, None),
            by("vaguer", Verb::Edit, 0, None),
        ];
        assert_eq!(named(&watched, &events).unwrap(), "alice");
        assert_eq!(named(&watched, &events[..1]), None);
        assert_eq!(named(&watched, &[by("much later", Verb::Edit, 600, Some("7"))]), None);
        let elsewhere = AuditEvent { uid: Some("u2".into()), ..events[1].clone() };
        assert_eq!(named(&watched, &[elsewhere]), None);
    }

    #[test]
    fn by_name_and_time_one_user_is_likely_and_two_are_nobody() {
        let watched = expected(Verb::Edit, Some("7"), true);
        let mut events = vec![
            by("alice", Verb::Edit, -1, None),
            by("kubelet", Verb::Status, 0, None),
            by("last month", Verb::Edit, -2_600_000, None),
            by("later", Verb::Edit, 30, None),
        ];
        assert_eq!(named(&watched, &events).unwrap(), "alice (a likely match)");
        events.push(by("bob", Verb::Edit, -2, None));
        assert_eq!(named(&watched, &events), None);
    }

    #[test]
    fn after_a_gap_the_last_writer_is_named_only_if_there_was_no_other() {
        let listed = expected(Verb::Edit, Some("7"), false);
        let events = [by("alice", Verb::Edit, -2, Some("7")), by("bob", Verb::Edit, -5, Some("6"))];
        assert_eq!(named(&listed, &events[..1]).unwrap(), "alice");
        assert_eq!(named(&listed, &events[1..]).unwrap(), "bob (a likely match)");
        assert_eq!(named(&listed, &events), None);
    }

    #[test]
    fn a_deletion_is_by_whoever_first_asked_for_it() {
        let with_uid = |event| AuditEvent { uid: Some("u1".into()), ..event };
        let events = [
            with_uid(by("alice", Verb::Delete, -900, Some("8"))),
            with_uid(by("finalizer", Verb::Edit, -1, Some("9"))),
            with_uid(by("kubelet", Verb::Delete, 0, None)),
        ];
        assert_eq!(named(&expected(Verb::Delete, None, false), &events).unwrap(), "alice");
    }
}
