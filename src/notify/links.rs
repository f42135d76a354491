//! Where notifications link to.

use std::net::SocketAddr;
use std::str::FromStr;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::engine::alerts::{Notice, NoticeType};
use crate::engine::model::Text;
use crate::engine::settings::Url;

const ESCAPED_IN_NAME: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b':');

#[derive(Clone, Debug)]
pub struct Links {
    /// The address of the cluster's pages as people reach them, with no slash at the end.
    pub root: String,
    /// Set where there may be other clusters.
    pub(super) cluster: Option<Text>,
}

/// What the paths of one cluster of a fleet begin with.
pub fn cluster_path(name: &str) -> String {
    format!("/clusters/{}", utf8_percent_encode(name, ESCAPED_IN_NAME))
}

impl FromStr for Links {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let url: Url = text.parse()?;
        let whole = url.expose("");
        if url.credentials().is_some() || whole.contains('?') {
            return Err("give the dashboard's address with no password and no query");
        }
        Ok(Self { root: whole.trim_end_matches('/').to_owned(), cluster: None })
    }
}

impl Links {
    /// For a dashboard that is reached where it listens, or by a port-forward.
    pub fn to_listener(address: SocketAddr) -> Self {
        let host =
            if address.ip().is_unspecified() { format!("localhost:{}", address.port()) } else { address.to_string() };
        Self { root: format!("http://{host}"), cluster: None }
    }

    pub fn for_cluster(&self, name: &Text) -> Self {
        Self { root: self.root.clone() + &cluster_path(name), cluster: Some(name.clone()) }
    }

    pub(super) fn about(&self, notices: &[Notice]) -> String {
        let root = &self.root;
        match notices {
            [one] if one.kind == NoticeType::Opened => format!("{root}/findings?cause={}", one.cause),
            [one] if one.kind == NoticeType::Resolved && one.remains.is_some() => {
                format!("{root}/findings?cause={}", one.cause)
            }
            [first, ..] if first.kind == NoticeType::Resolved => format!("{root}/history?type=finding-resolved"),
            _ => format!("{root}/"),
        }
    }
}
