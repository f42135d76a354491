//! The API server's admission: what it adds to a new pod, and what makes it refuse one.

pub mod denial;
pub mod kueue;
pub(super) mod mutating;
pub(super) mod needs;
pub mod new_pod;
pub mod quota;
pub mod validating;

use self::denial::Denial;
use self::new_pod::NewPod;
use crate::engine::model::{Cluster, Template, Text};

/// Why every pod of this template would be refused, however few there are.
pub fn refusal_of(cluster: &Cluster, namespace: &Text, template: &Template) -> Option<Denial> {
    validating::denials(cluster, &NewPod::of(cluster, namespace, template)?).into_iter().next()
}
