//! Lets a writer that starts prove that the state it has read is the state that was sealed, without reading the log.
//! History is the difference from that state, so an edited row would otherwise become a false, signed entry.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::key::SigningKey;
use super::mark::ShortHash;
use super::tree::{Hash, sha256};

/// The XOR of a keyed hash of each current row. The XOR is never stored, and the hashes need the signing key, so
/// nobody else can work out another set of rows with the same fingerprint.
#[derive(Clone, Debug, Default)]
pub struct Fingerprint(Hash);

impl Fingerprint {
    /// Adds the rows that were not in the set, and removes those that were.
    pub fn toggle(&mut self, key: &SigningKey, rows: impl IntoIterator<Item = ShortHash>) {
        for row in rows {
            self.0.iter_mut().zip(key.keyed_hash(&row)).for_each(|(sum, byte)| *sum ^= byte);
        }
    }

    /// What the terms hold.
    pub fn digest(&self) -> String {
        BASE64_STANDARD.encode(sha256(&[&self.0]))
    }
}
