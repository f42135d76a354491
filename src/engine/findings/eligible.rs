//! A subject's eligible nodes, as its rules see them. Most ask only whether there are any, and a node that comes or
//! goes among thousands should not have them all evaluated again.

use std::ops::Deref;
use std::sync::Arc;

use crate::engine::model::{ReadLog, Topic};
use crate::engine::placement::NodeSet;

#[derive(Clone, Debug)]
pub struct Eligible {
    set: Arc<NodeSet>,
    log: ReadLog,
}

impl Eligible {
    pub fn new(set: Arc<NodeSet>, log: &ReadLog) -> Self {
        Self { set, log: log.clone() }
    }

    /// Whether `is_empty` and `is_at_most` answer the same of both, wherever they noted nothing.
    pub fn are_alike(a: &NodeSet, b: &NodeSet) -> bool {
        a.len().checked_ilog2() == b.len().checked_ilog2()
    }

    pub fn is_empty(&self) -> bool {
        self.set.is_empty()
    }

    pub fn is_at_most(&self, count: usize) -> bool {
        self.set.len() / 2 <= count && self.len() <= count
    }

    /// For the result, and not for a rule.
    pub fn unnoted(&self) -> &Arc<NodeSet> {
        &self.set
    }
}

impl Deref for Eligible {
    type Target = NodeSet;

    fn deref(&self) -> &NodeSet {
        self.log.note(Topic::OwnNodes);
        &self.set
    }
}
