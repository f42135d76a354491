//! Decides which notifications to send to which receiver. It compares what each receiver was last sent with the
//! current findings, so whatever a crash or an outage skipped is sent at the next step.

mod acknowledgement;
mod causes;
mod digest;
mod log;
mod notice;
mod plan;
mod rate_limit;
#[cfg(test)]
pub mod tests;

pub use self::acknowledgement::{Acknowledgement, Acknowledgements, MAX_NOTE_LENGTH, Refusal, outlived};
pub use self::causes::{cause_key, unlisted_essentials};
pub use self::digest::{CauseDigest, Digest};
pub use self::log::{AlertState, NotificationLog};
pub use self::notice::{Message, Notice, NoticeType};
pub use self::plan::{Plan, PlanInput, Step, alert_labels};
