//! One page of a list, cut into objects as it arrives, so that no page is ever held whole.

use serde::Deserialize;

use super::failure::Failure;
use crate::source::json::{self, Piece, Splitter};

/// An object that has not arrived whole is searched again, so each round waits for at least this much.
const ROUND: usize = if cfg!(test) { 1 } else { 32 << 10 };

#[derive(Default)]
pub struct Page {
    /// What has arrived and has not been read.
    pub buffer: Vec<u8>,
    splitter: Splitter,
    next_round: usize,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Position {
    pub resource_version: Option<String>,
    pub r#continue: Option<String>,
}

impl Page {
    /// Passes on the objects that have arrived, once there are enough of them.
    pub fn advance(&mut self, each: &mut impl FnMut(&[u8])) -> Result<(), Failure> {
        if self.buffer.len() >= self.next_round {
            self.take_objects(each)?;
            self.next_round = 2 * self.buffer.len() + ROUND;
        }
        Ok(())
    }

    pub fn finish(mut self, each: &mut impl FnMut(&[u8])) -> Result<Position, Failure> {
        self.take_objects(each)?;
        if !self.splitter.is_done() {
            return Err(garbled("it is cut short"));
        }
        self.position()
    }

    /// An error until the list's metadata has arrived.
    pub fn position(&self) -> Result<Position, Failure> {
        // Any other JSON must not pass for an empty list.
        let members = self.splitter.members();
        let is_list = self.splitter.has_items() || json::at(&members, &["items"]) == Some(b"null");
        let metadata =
            json::at(&members, &["metadata"]).filter(|_| is_list).ok_or_else(|| garbled("it is not a list"))?;
        Ok(serde_json::from_slice(metadata)?)
    }

    fn take_objects(&mut self, each: &mut impl FnMut(&[u8])) -> Result<(), Failure> {
        let mut at = 0;
        while let Some(piece) = self.splitter.next(&self.buffer[at..]) {
            at += match piece.map_err(garbled)? {
                Piece::Other(length) => length,
                Piece::Item(length) => {
                    let item = String::from_utf8_lossy(&self.buffer[at..at + length]);
                    if !item.starts_with('{') {
                        return Err(garbled("an item is not an object"));
                    }
                    each(item.as_bytes());
                    length
                }
            };
        }
        self.buffer.drain(..at);
        Ok(())
    }
}

fn garbled(cause: &str) -> Failure {
    Failure::Garbled(cause.to_owned())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn read(text: &str, random: &mut fastrand::Rng) -> Result<(Vec<Value>, Position), Failure> {
        let (mut page, mut objects, mut rest) = (Page::default(), Vec::new(), text.as_bytes());
        let mut each = |json: &[u8]| objects.push(serde_json::from_slice(json).unwrap());
        while !rest.is_empty() {
            page.buffer.extend_from_slice(rest.split_off(..random.usize(1..=rest.len().min(9))).unwrap());
            page.advance(&mut each)?;
        }
        page.finish(&mut each).map(|position| (objects, position))
    }

    #[test]
    fn a_page_reads_the_same_however_it_is_cut() {
        let items = vec![
            json!({"a": "]}\"items\":[{é\u{1}\\", "items": [{"b": [-1e22, true, null, 0.25, -7]}]}),
            json!({}),
            json!({"n": -12}),
        ];
        let list =
            json!({"a": ["\"items\":["], "items": items, "metadata": {"continue": "{[", "resourceVersion": "7"}});
        for seed in 0..2000 {
            let text = if seed % 2 == 0 { list.to_string() } else { format!("{list:#}") };
            let (objects, position) = read(&text, &mut fastrand::Rng::with_seed(seed)).unwrap();
            assert_eq!(objects, items, "seed {seed}");
            assert_eq!((position.resource_version.unwrap(), position.r#continue.unwrap()), ("7".into(), "{[".into()));
        }
    }

    #[test]
    fn only_a_whole_list_passes() {
        let (whole, random) = (r#"{"metadata": {}, "items": [{"a": 1}, {}]}"#, &mut fastrand::Rng::with_seed(1));
        for end in 0..whole.len() {
            assert!(read(&whole[..end], random).is_err(), "{}", &whole[..end]);
        }
        for bad in [r#""items": [{},]"#, r#""items": [{} {}]"#, r#""items": ["x"]"#, r#""kind": "Status""#] {
            assert!(read(&format!(r#"{{"metadata": {{}}, {bad}}}"#), random).is_err(), "{bad}");
        }
        assert!(read(r#"{"metadata": {}, "items": null}"#, random).unwrap().0.is_empty());
    }
}
