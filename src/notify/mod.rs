//! Sends what the store has queued. No URL's path, password or key leaves this module but in a request.

mod alertmanager;
mod backlog;
mod client;
mod destination;
mod links;
mod payload;
mod peers;
mod repeats;
mod sample;
mod sender;
mod slack;
mod status;
mod webhook;
mod wording;

pub use self::client::http_client;
pub use self::links::{Links, cluster_path};
pub use self::peers::Peer;
pub use self::sample::send_sample;
pub use self::sender::{Report, Sender};
pub use self::status::ReceiverStatus;
