//! What evaluating one subject has read, and so what must change before it is worth evaluating again.

use std::sync::Arc;

use jiff::Timestamp;

use crate::engine::model::{Shared, TopicId};
use crate::engine::placement::{NodeIndex, Profile};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reads {
    /// In order.
    pub topics: Arc<[TopicId]>,
    /// Whether some topic is about other workloads. Few are, and every analysis looks for them.
    pub is_of_others: bool,
    pub answers: Vec<Answer>,
    /// The next moment at which the time alone changes something.
    pub review: Option<Timestamp>,
    /// The states that it is in and the cluster gives no date for, each with when it was first seen so.
    pub noticed: Vec<(&'static str, Timestamp)>,
}

/// It captures nothing, so it can be asked again of other nodes, and once for all who share the profile.
pub type Question = fn(&Profile, &NodeIndex) -> bool;

#[derive(Clone, Debug)]
pub struct Answer {
    pub profile: Shared<Profile>,
    pub question: Question,
    pub holds: bool,
}

impl PartialEq for Answer {
    fn eq(&self, other: &Self) -> bool {
        (&self.profile, self.question as usize, self.holds) == (&other.profile, other.question as usize, other.holds)
    }
}
