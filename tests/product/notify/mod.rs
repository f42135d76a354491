//! Notifications and acknowledgements, against a real Alertmanager and receivers of the tests' own.

mod acknowledgements;
mod delivery;
mod live;
pub mod receivers;
mod routing;
mod sample;
pub mod scene;

use serde_json::{Value, json};

pub use self::receivers::Inbox;
use crate::support::Bayplan;

pub fn write_settings(bayplan: &Bayplan, receivers: &[Value]) -> String {
    bayplan.write("settings.yaml", json!({"notify": receivers}).to_string())
}
