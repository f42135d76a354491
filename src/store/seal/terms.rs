//! What the latest commit says of the record as a whole. Its leaf has a hash of this JSON.

use serde::{Deserialize, Serialize};

use super::key::VerifyingKey;
use super::mark::{Kind, Mark};

/// The columns of the table `record`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Extent {
    pub cluster: Option<String>,
    pub began: Option<i64>,
    pub latest: Option<i64>,
    pub alive: Option<i64>,
    pub interruption: Option<String>,
    pub pruned: Option<i64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Terms {
    pub origin: String,
    /// Each key that has signed, and from when.
    pub keys: Vec<(VerifyingKey, i64)>,
    /// When a record of format 1 was sealed as it stood.
    pub migrated: Option<i64>,
    /// When the writer first found the seal broken. It keeps signing, so nothing else would show the break.
    pub broken: Option<i64>,
    pub extent: Extent,
    /// `pruned`, once the last row before it has been deleted.
    pub swept: Option<i64>,
    /// The minute of the tally that held at `pruned`.
    pub first_tally: Option<i64>,
    /// How many commits are pruned.
    pub dropped: i64,
    /// A hash of the row in `carried`, in base64.
    pub carried: Option<String>,
    /// The size and root, in base64, of the log as the last pruning read it.
    pub carried_from: Option<(i64, String)>,
    /// `None` until a view is recorded in SQLite's format 3 or PostgreSQL's format 2.
    pub movements: Option<Movements>,
    /// The digest of the writer's `Fingerprint`.
    pub fingerprint: Option<String>,
}

/// The entries that only say that pods moved, from the time that their marks were flagged as such.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Movements {
    pub since: i64,
    /// Those before this time are pruned.
    pub pruned: i64,
    /// Those before this time are also deleted.
    pub swept: i64,
}

impl Terms {
    /// Whether pruning has passed a mark. A row that began before the cut may hold still, and is then carried.
    pub fn has_pruned(&self, mark: &Mark) -> bool {
        match mark.kind {
            Kind::Begun | Kind::Ended => Some(mark.time) <= self.extent.pruned,
            Kind::Tally => Some(mark.time) < self.first_tally,
            _ => Some(mark.time) < self.extent.pruned,
        }
    }

    pub fn has_pruned_movement(&self, mark: &Mark) -> bool {
        mark.is_movement && self.movements.is_some_and(|movements| mark.time < movements.pruned)
    }

    /// Whether a pod movement of this time is pruned, but may not be deleted yet.
    pub fn is_sweeping_movements_at(&self, time: i64) -> bool {
        self.movements.is_some_and(|movements| (movements.swept..movements.pruned).contains(&time))
    }

    pub fn is_swept(&self) -> bool {
        self.swept == self.extent.pruned
    }
}
