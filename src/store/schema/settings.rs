//! The part `settings`. Adapters and receivers are as a settings file writes them. The rest is read without the checks
//! that such a file gets, so those may grow stricter.

use std::sync::Arc;

use jiff::SignedDuration;
use jiff::civil::Date;
use serde::{Deserialize, Serialize};

use super::constraints::Taint;
use super::convert::{Stored, forms};
use crate::engine::model::{Code, Labels, Text};
use crate::engine::settings::{self, Adapter, Receiver};

forms! {
    struct Settings for settings::Settings {
        pools: Pools,
        policies: Vec<Policy>,
        ignore: Vec<Ignore>,
        grace_period: Length,
        operands: Operands,
        history: History,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        notify: Vec<Receiver>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        assume: Vec<Assumption>,
        ..Default::default()
    }

    struct Assumption for settings::Assumption {
        harmless: Text,
        reason: Text,
    }

    struct Pools for settings::Pools {
        labels: Vec<Text>,
        declared: Vec<DeclaredPool>,
        ..Default::default()
    }

    struct DeclaredPool for settings::DeclaredPool {
        name: Text,
        labels: Labels,
        taints: Vec<Taint>,
        #[serde(default, skip_serializing_if = "crate::engine::model::is_default")]
        size: crate::engine::model::Resources,
    }

    struct Policy for settings::Policy {
        name: Text,
        namespaces: Vec<Text>,
        workloads: Vec<Text>,
        node_selector: Labels,
        exclusive: bool,
        every_node: bool,
        except: Vec<Text>,
    }

    struct Ignore for settings::Ignore {
        code: Option<Code>,
        subject: Option<Text>,
        reason: Text,
        until: Option<Date>,
    }

    struct Operands for settings::Operands {
        stall_after: Length,
        adapters: Vec<Arc<Adapter>>,
        ..Default::default()
    }

    struct History for settings::History {
        retention: Length,
        max_size: u64,
        ..Default::default()
    }
}

/// `400d` for whole days, else like `1h 30m`.
#[derive(Clone, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Length(SignedDuration);

const DAY: SignedDuration = SignedDuration::from_hours(24);

impl From<Length> for String {
    fn from(Length(length): Length) -> Self {
        match (length.as_millis() / DAY.as_millis(), length.as_millis() % DAY.as_millis()) {
            (days @ 1.., 0) => format!("{days}d"),
            _ => format!("{length:#}"),
        }
    }
}

impl TryFrom<String> for Length {
    type Error = jiff::Error;

    fn try_from(text: String) -> Result<Self, jiff::Error> {
        let days = text.strip_suffix('d').and_then(|days| DAY.checked_mul(days.parse().ok()?));
        days.map_or_else(|| text.parse(), Ok).map(Self)
    }
}

impl Stored for SignedDuration {
    type Form = Length;

    fn to_form(&self) -> Length {
        Length(*self)
    }

    fn from_form(form: Length) -> Self {
        form.0
    }
}
