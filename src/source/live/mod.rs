//! Reads a running cluster: once, or for good through paged lists and watches. It only ever sends GET requests.

mod api;
mod backoff;
mod collection;
mod connection;
mod event;
mod failure;
mod follower;
mod link;
mod list;
mod once;
mod page;
mod session;
mod silence;
mod status;
mod stream;

pub use connection::{Connection, Connections, is_loopback, tls};
pub use event::{Event, Progress};
pub use failure::Failure;
pub use once::{Listing, list_all, load};
pub use session::watch;
