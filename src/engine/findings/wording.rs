//! How facts are said to each audience. Only this file knows who may hear of nodes, and which figures are volatile.

use std::fmt::Display;
use std::sync::Arc;

use super::redact;
use crate::engine::model::{Pod, Text, words};
use crate::engine::placement::{NodeIndex, NodeSet};

/// More nodes than this are given by their pools.
const MAX_NAMED: usize = 4;
const MAX_QUOTED_CHARS: usize = 300;

/// Some nodes, as evidence holds them.
#[derive(Clone, Debug)]
pub struct Nodes {
    pub set: NodeSet,
    /// The nodes' names or, when they are many, their pools'.
    names: Vec<Text>,
}

impl Nodes {
    pub fn of(nodes: &NodeIndex, set: &NodeSet) -> Self {
        let names = match set.len() {
            ..=MAX_NAMED => nodes.names(set).cloned().collect(),
            _ => nodes.by_pool(set).map(|(pool, _)| pool.name.clone()).collect(),
        };
        Self { set: set.clone(), names }
    }

    pub fn len(&self) -> usize {
        self.set.len()
    }

    /// `w1, w2 and w3`, or `in pools a and b`.
    fn place(&self) -> String {
        match self.len() {
            ..=MAX_NAMED => words::all(&self.names),
            _ => format!("in {} {}", words::agree(self.names.len(), "pool", "pools"), words::some(&self.names)),
        }
    }
}

#[derive(Clone, Copy)]
pub enum Audience<'a> {
    /// Whoever reads the pages or the terminal.
    Reader,
    /// Whoever applies an object, and may not be allowed to list these nodes.
    AdmissionRequester(&'a NodeIndex),
    /// The record, which asks only whether something other than a volatile figure has changed.
    Record,
}

pub struct Wording<'a> {
    pub audience: Audience<'a>,
    /// Which of an operand's sets of constraints is meant; empty for the only one.
    pub part: &'a str,
}

impl Wording<'_> {
    pub const READER: Wording<'static> = Wording { audience: Audience::Reader, part: "" };

    pub fn names_nodes(&self) -> bool {
        !matches!(self.audience, Audience::AdmissionRequester(_))
    }

    /// ` (w1 and w2)`, to follow a mention of the nodes.
    pub fn which(&self, nodes: &Nodes) -> String {
        if self.names_nodes() { format!(" ({})", nodes.place()) } else { String::new() }
    }

    /// `2 nodes (w1 and w2)`.
    pub fn counted(&self, nodes: &Nodes) -> String {
        words::count(nodes.len(), "node") + &self.which(nodes)
    }

    /// `node w1`, or `6 nodes (in pool a)`.
    pub fn named(&self, nodes: &Nodes) -> String {
        match &nodes.names[..] {
            [name] if nodes.len() == 1 => format!("node {}", self.node(name)),
            _ => self.counted(nodes),
        }
    }

    pub fn node<'t>(&self, name: &'t str) -> &'t str {
        if self.names_nodes() { name } else { redact::HIDDEN }
    }

    /// `Pod web-1 is Pending`, or `3 pods, such as web-1, are Pending`.
    pub fn pods_are(&self, pods: &[Arc<Pod>], state: &str) -> String {
        let name = self.volatile(pods.first().map_or("", |pod| &pod.key.name));
        match self.volatile_count(pods.len()) {
            1 => format!("Pod {name} is {state}"),
            many => format!("{many} pods, such as {name}, are {state}"),
        }
    }

    /// A figure or a pod's name, which comes and goes while the fault stays the same.
    pub fn volatile(&self, figure: impl Display) -> String {
        if matches!(self.audience, Audience::Record) { String::new() } else { figure.to_string() }
    }

    /// A volatile number that a sentence has to agree with.
    pub fn volatile_count(&self, number: usize) -> usize {
        if matches!(self.audience, Audience::Record) { 1 } else { number }
    }

    /// Kubernetes' own words, with no full stop. They are full of volatile figures, and may name nodes.
    pub fn quote(&self, message: &str) -> String {
        let line = match self.audience {
            Audience::AdmissionRequester(nodes) => redact::hide_in_message(message, nodes),
            _ => self.volatile(message),
        };
        words::one_line(&line, MAX_QUOTED_CHARS).trim_end_matches('.').to_owned()
    }

    /// ` for <part>`, where an operand has several.
    pub fn part(&self) -> String {
        if self.part.is_empty() { String::new() } else { format!(" for {}", self.part) }
    }

    /// The last step for every sentence: a label's or a taint's value can be a host's name too.
    pub fn finish(&self, sentence: String) -> String {
        match self.audience {
            Audience::AdmissionRequester(nodes) => redact::hide_in_sentence(&sentence, nodes),
            _ => sentence,
        }
    }
}
