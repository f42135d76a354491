//! Who made a change, as the API server's audit events tell it.

use std::fmt::{self, Display};

use jiff::Timestamp;
use serde::Serialize;

use crate::engine::model::{Key, Text, named_enum, words};

const SERVICE_ACCOUNT: &str = "system:serviceaccount:";

named_enum! {
    /// What a request did to its object.
    pub enum Verb {
        Create = "create",
        /// An update or a patch.
        Edit = "edit",
        /// An edit of a node's status.
        Status = "status",
        /// Also an eviction.
        Delete = "delete",
    }
}

named_enum! {
    /// How an audit event was joined to an entry.
    pub enum Match {
        /// By resource version or, for a creation or deletion, by uid.
        Exact = "exact",
        /// By name and time.
        Likely = "likely",
    }
}

/// All that is kept of a write that the API server carried out.
#[derive(Clone, Debug, PartialEq)]
pub struct AuditEvent {
    pub id: String,
    /// When the answer was complete.
    pub time: Timestamp,
    pub user: String,
    pub acting_as: Option<String>,
    pub verb: Verb,
    pub object: Key,
    pub uid: Option<Text>,
    /// The resource version that the answer had.
    pub version: Option<Text>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Actor {
    /// Who was authenticated.
    pub user: String,
    /// Whom they impersonated.
    pub acting_as: Option<String>,
    #[serde(rename = "auditID")]
    pub audit_id: String,
    #[serde(rename = "match")]
    pub matched: Match,
}

/// `alice`, or `alice, acting as bob (a likely match)`.
impl Display for Actor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&describe(&self.user))?;
        self.acting_as.iter().try_for_each(|other| write!(f, ", acting as {}", describe(other)))?;
        f.write_str(if self.matched == Match::Likely { " (a likely match)" } else { "" })
    }
}

fn is_program(user: &str) -> bool {
    [SERVICE_ACCOUNT, "system:node:", "system:kube-", "system:apiserver"].iter().any(|start| user.starts_with(start))
        || user.ends_with(".gserviceaccount.com")
}

fn describe(user: &str) -> String {
    let user = words::one_line(user, 200);
    match user.starts_with(SERVICE_ACCOUNT) {
        true => format!("the program {user} (a service account)"),
        false if is_program(&user) => format!("the program {user}"),
        false => user,
    }
}
