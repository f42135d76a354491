//! What has been read of a cluster. Every lookup notes its topic and every change names the topics that it disturbs,
//! so whoever reads cannot forget to say so.

use std::cell::RefCell;
use std::hash::{BuildHasher, Hash};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::engine::model::{Key, Kind};

#[derive(Clone, Copy, Hash)]
pub enum Topic<'a> {
    Everything,
    /// Whether it exists, and what it holds.
    Object(&'a Key),
    /// The same for a node, by its name.
    Node(&'a str),
    Kind(&'a str),
    KindInNamespace(&'a str, &'a str),
    /// The objects that name this one as their owner or their subject.
    Dependants(&'a Key),
    PodsOn(&'a str),
    /// The pods of a namespace that have this label and value.
    PodsLabelled(&'a str, &'a str, &'a str),
    /// The pods of a namespace that have anti-affinity.
    RepellingPods(&'a str),
    /// Pods that hold a host port, repel those of other namespaces or are nominated for a node.
    NotablePods,
    /// Which pods the scheduler has found no node for, and their specs.
    UnschedulablePods,
    /// The node index, with the pools that could grow.
    Nodes,
    /// Which nodes the reader itself is eligible for.
    OwnNodes,
    /// Other workloads' constraints.
    Peers,
    /// Another workload's pods and findings.
    Workload(&'a Key),
}

/// A topic's hash. Two topics with one hash cost only needless work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TopicId(u64);

impl Topic<'_> {
    pub fn id(self) -> TopicId {
        let topic = match self {
            Self::Object(key) if key.is(Kind::Node) => Self::Node(&key.name),
            topic => topic,
        };
        TopicId(FxBuildHasher.hash_one(topic) >> 1 | u64::from(matches!(self, Self::Peers | Self::Workload(_))) << 63)
    }
}

impl TopicId {
    /// Whether it is `Peers` or a `Workload`. These sort last.
    pub fn is_of_workloads(self) -> bool {
        self.0 >> 63 == 1
    }
}

/// The default notes nothing.
#[derive(Clone, Debug, Default)]
pub struct ReadLog(Option<Arc<Mutex<Vec<TopicId>>>>);

impl ReadLog {
    pub fn open() -> Self {
        Self(Some(Arc::default()))
    }

    fn topics(&self) -> Option<MutexGuard<'_, Vec<TopicId>>> {
        Some(self.0.as_ref()?.lock().unwrap_or_else(PoisonError::into_inner))
    }

    pub fn note(&self, topic: Topic) {
        if let Some(mut topics) = self.topics() {
            let id = topic.id();
            if topics.last() != Some(&id) {
                topics.push(id);
            }
        }
    }

    pub fn note_all(&self, ids: &[TopicId]) {
        self.topics().iter_mut().for_each(|topics| topics.extend(ids));
    }

    /// The result, and the distinct topics that working it out read; those are not left in the log.
    pub fn apart<T>(&self, work: impl FnOnce() -> T) -> (T, Box<[TopicId]>) {
        let outer = self.topics().map(|mut topics| std::mem::take(&mut *topics));
        let result = work();
        let inner = self.topics().zip(outer).map(|(mut topics, outer)| std::mem::replace(&mut *topics, outer));
        let mut inner = inner.unwrap_or_default();
        inner.sort();
        inner.dedup();
        (result, inner.into())
    }
}

/// A cache that tells each user what the first one read.
pub struct Memo<K, V>(RefCell<FxHashMap<K, Remembered<V>>>);

type Remembered<V> = (V, Box<[TopicId]>);

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Self(RefCell::default())
    }
}

impl<K: Hash + Eq + Clone, V: Clone> Memo<K, V> {
    pub fn get(&self, log: &ReadLog, key: &K, work: impl FnOnce() -> V) -> V {
        if let Some((value, read)) = self.0.borrow().get(key) {
            log.note_all(read);
            return value.clone();
        }
        let (value, read) = log.apart(work);
        log.note_all(&read);
        self.0.borrow_mut().insert(key.clone(), (value.clone(), read));
        value
    }
}
