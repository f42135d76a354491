//! Proof that the record was not altered. Each commit is a leaf of a Merkle log, and lists a hash of every row that it
//! wrote. The hashes are of the rows' values alone, so they hold in any database. docs/reference/seal.md has the formats.

mod baseline;
mod carry;
mod checkpoint;
mod fingerprint;
mod key;
mod leaf;
mod log;
mod mark;
mod rows;
mod state;
pub(super) mod tables;
mod terms;
mod tree;
mod verify;

pub(super) use self::baseline::seal_migrated;
pub(super) use self::carry::{carry, sweep};
pub use self::checkpoint::Checkpoint;
pub(super) use self::fingerprint::Fingerprint;
pub use self::key::{PublicKey, SigningKey};
pub(super) use self::mark::{Cell, Kind, Mark, Marks, ShortHash};
pub use self::state::Seal;
pub(super) use self::terms::{Extent, Movements, Terms};
pub(super) use self::verify::check;
pub use self::verify::{Altered, Trust, Verified};
