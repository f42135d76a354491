//! What to tell whom. It compares what each receiver was told with what holds now, so a step that was missed, by a
//! crash or an outage, is made up for at the next.

mod acknowledgement;
mod causes;
mod digest;
mod ledger;
mod notice;
mod pace;
mod plan;
#[cfg(test)]
pub mod tests;

pub use self::acknowledgement::{Acknowledgement, Acknowledgements, LONGEST_NOTE, Refusal, outlived};
pub use self::causes::unlisted_essentials;
pub use self::digest::{CauseDigest, Digest};
pub use self::ledger::{Ledger, Track};
pub use self::notice::{Message, Notice, NoticeType};
pub use self::plan::{Occasion, Plan, Step};
