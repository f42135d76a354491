//! The bytes of one commit in the log.

use super::mark::{Kind, Mark, ShortHash};
use super::tree::Hash;

const ORDINARY: u8 = 1;
const MIGRATED: u8 = 2;
/// Added to the kind of a group of removals.
const REMOVAL: u8 = 128;
/// Added to the kind of a group of pod movements.
const MOVEMENT: u8 = 64;

#[derive(Debug)]
pub struct Leaf {
    /// It lists rows that were there before the record was sealed.
    pub is_migrated: bool,
    pub time: i64,
    pub terms: Hash,
    pub marks: Vec<Mark>,
}

impl Leaf {
    pub fn encode(&self) -> Vec<u8> {
        let form = if self.is_migrated { MIGRATED } else { ORDINARY };
        with_marks([&[form][..], &self.time.to_be_bytes(), &self.terms].concat(), &self.marks)
    }

    pub fn decode(mut body: &[u8]) -> Option<Self> {
        let ([form], time, terms) = (take(&mut body)?, i64::from_be_bytes(take(&mut body)?), take(&mut body)?);
        let is_migrated = [ORDINARY, MIGRATED].contains(&form).then_some(form == MIGRATED)?;
        Some(Self { is_migrated, time, terms, marks: decode_marks(body)? })
    }
}

pub fn encode_marks(marks: &[Mark]) -> Vec<u8> {
    with_marks(Vec::new(), marks)
}

fn with_marks(mut bytes: Vec<u8>, marks: &[Mark]) -> Vec<u8> {
    bytes.reserve(marks.len() * 33);
    let group = |mark: &Mark| {
        (mark.kind as u8 + REMOVAL * u8::from(mark.is_removal) + MOVEMENT * u8::from(mark.is_movement), mark.time)
    };
    for run in marks.chunk_by(|a, b| group(a) == group(b)).flat_map(|run| run.chunks(u8::MAX.into())) {
        let (kind, time) = group(&run[0]);
        bytes.extend([kind, run.len() as u8]);
        bytes.extend_from_slice(&time.to_be_bytes());
        for mark in run {
            bytes.extend_from_slice(&mark.hash);
            bytes.extend_from_slice(if mark.kind == Kind::Begun { &mark.end } else { &[] });
        }
    }
    bytes
}

pub fn decode_marks(mut bytes: &[u8]) -> Option<Vec<Mark>> {
    let mut marks = Vec::new();
    while !bytes.is_empty() {
        let ([code, count], time) = (take(&mut bytes)?, i64::from_be_bytes(take(&mut bytes)?));
        let kind = Kind::STORED.into_iter().find(|kind| *kind as u8 == code % MOVEMENT)?;
        for _ in 0..count {
            let hash = take(&mut bytes)?;
            let end = if kind == Kind::Begun { take(&mut bytes)? } else { ShortHash::default() };
            marks.push(Mark {
                time,
                kind,
                is_removal: code & REMOVAL != 0,
                is_movement: code & MOVEMENT != 0,
                hash,
                end,
            });
        }
    }
    Some(marks)
}

fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    let (first, rest) = bytes.split_first_chunk()?;
    *bytes = rest;
    Some(*first)
}
