//! What requests read of a cluster: its latest view, and its status.

mod published;
mod publisher;
mod status;

pub use self::published::Published;
pub use self::publisher::{MAX_LAG, Publisher};
pub use self::status::Status;
