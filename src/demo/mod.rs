//! The sample cluster: Kubernetes objects that change over a week and go on changing. It holds no findings or
//! results; those come from the engine, as they would for a real cluster.

mod controllers;
mod install;
mod objects;
mod siblings;
mod story;
mod world;

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use crate::engine::model::Change;
use crate::engine::settings::Settings;
use world::World;

pub const NAME: &str = "sample-cluster";

/// The clusters of the sample fleet. The first is the one that is shown alone.
#[derive(Clone, Copy)]
pub enum Sample {
    Production,
    Staging,
    Edge,
}

pub const FLEET: [(&str, Sample); 3] =
    [("production", Sample::Production), ("staging", Sample::Staging), ("edge", Sample::Edge)];

/// What the watch delivers at one moment.
#[derive(Debug)]
pub struct Step {
    pub time: Timestamp,
    /// Empty when only time has passed.
    pub changes: Vec<Change>,
    /// The watch was lost from then until this step.
    pub gap_since: Option<Timestamp>,
}

/// Something that happens, at a number of seconds from the demo's start.
struct Scene {
    at: i64,
    gap_since: Option<i64>,
    act: Box<dyn FnOnce(&mut World) + Send>,
}

fn scene(at: i64, act: impl FnOnce(&mut World) + Send + 'static) -> Scene {
    Scene { at, gap_since: None, act: Box::new(act) }
}

pub fn settings() -> Arc<Settings> {
    Settings::parse(include_str!("settings.yaml")).expect("the demo's settings are valid").into()
}

impl Sample {
    /// Only production has policies.
    pub fn settings(self) -> Arc<Settings> {
        match self {
            Self::Production => settings(),
            _ => Settings { policies: Vec::new(), ..(*settings()).clone() }.into(),
        }
    }
}

/// Endless, and in order of time. The first step is the whole cluster, a week before `start`.
pub fn script(sample: Sample, start: Timestamp) -> impl Iterator<Item = Step> + Send {
    let mut world = World::new(settings());
    let time = move |seconds| start + SignedDuration::from_secs(seconds);
    let scenes: Box<dyn Iterator<Item = Scene> + Send> = match sample {
        Sample::Production => Box::new(story::week().into_iter().chain(install::scenes())),
        Sample::Staging => Box::new(siblings::staging()),
        Sample::Edge => Box::new(siblings::edge()),
    };
    scenes.map(move |scene| {
        world.now = time(scene.at);
        (scene.act)(&mut world);
        controllers::settle(&mut world);
        Step { time: world.now, changes: std::mem::take(&mut world.changes), gap_since: scene.gap_since.map(time) }
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::model::Cluster;

    #[test]
    fn every_object_decodes_time_moves_forward_and_no_node_is_overfull() {
        let (mut cluster, mut last) = (Cluster::default(), Timestamp::MIN);
        let start: Timestamp = "2026-06-01T12:00:00Z".parse().unwrap();
        for step in
            script(Sample::Production, start).take_while(|step| step.time < start + SignedDuration::from_mins(5))
        {
            assert!(step.time > last && step.gap_since.is_none_or(|since| since >= last));
            last = step.time;
            for change in step.changes {
                assert!(!matches!(change, Change::Unreadable(..)), "{change:?}");
                cluster.apply(change);
            }
            for node in cluster.nodes() {
                for (resource, allocatable) in &node.allocatable {
                    assert!(cluster.requested(&node.name, resource) <= *allocatable, "{resource} on {}", node.name);
                }
            }
        }
        let waiting: Vec<_> = cluster.pods(None).filter(|pod| pod.is_waiting()).map(|pod| &pod.key.name).collect();
        assert_eq!(waiting.len(), 3, "{waiting:?}");
        assert!(waiting.iter().all(|name| name.starts_with("csi-nfs-controller") || **name == "kafka-2"));
    }
}
