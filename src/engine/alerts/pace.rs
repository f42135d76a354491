//! Keeps many causes from becoming a storm of messages.

use jiff::{SignedDuration, Timestamp};

/// Messages of their own within `WINDOW`.
pub const MOST_SINGLY: usize = 10;
const WINDOW: SignedDuration = SignedDuration::from_mins(1);
/// After a summary, what follows is gathered for this long.
const GATHERING: SignedDuration = SignedDuration::from_secs(15);

#[derive(Clone, Debug, Default)]
pub struct Pace {
    singles: Vec<Timestamp>,
    summarised: Option<Timestamp>,
}

pub enum Turn {
    Singly,
    Together,
    NotBefore(Timestamp),
}

impl Pace {
    /// How `count` notices may go now. More than `most` never go singly.
    pub fn take(&mut self, count: usize, most: usize, now: Timestamp) -> Turn {
        let is_within = |length, time: &Timestamp| (SignedDuration::ZERO..length).contains(&now.duration_since(*time));
        if let Some(time) = self.summarised.filter(|time| is_within(GATHERING, time)) {
            return Turn::NotBefore(time.saturating_add(GATHERING).unwrap_or(now));
        }
        self.singles.retain(|time| is_within(WINDOW, time));
        if count <= most && self.singles.len() + count <= MOST_SINGLY {
            self.singles.extend(std::iter::repeat_n(now, count));
            return Turn::Singly;
        }
        self.summarised = Some(now);
        Turn::Together
    }
}
