//! The week before the demo starts: everyday changes, incidents that were fixed, and incidents that are still open.

use serde_json::json;

use super::objects::{self, PLATFORM, POOL, app, node, object, on_pool};
use super::world::{World, merged};
use super::{Scene, install, scene};
use crate::engine::model::label;

const MINUTE: i64 = 60;
pub const HOUR: i64 = 60 * MINUTE;
pub const DAY: i64 = 24 * HOUR;

pub fn week() -> Vec<Scene> {
    let mut scenes = vec![scene(-7 * DAY, objects::populate)];
    scenes.extend([everyday(), platform_move(), fixed(), still_open()].into_iter().flatten());
    scenes.sort_by_key(|scene| scene.at);
    scenes
}

fn scale(world: &mut World, subject: &str, manager: &str, replicas: u32) {
    world.patch(subject, manager, json!({"spec": {"replicas": replicas}}));
}

fn cordon(world: &mut World, node: &str, cordoned: bool) {
    world.patch(&format!("Node/{node}"), "kubectl", json!({"spec": {"unschedulable": cordoned}}));
}

/// Lets a waiting pod's grace period run out.
pub fn pause(at: i64) -> Scene {
    scene(at, |_| {})
}

fn everyday() -> Vec<Scene> {
    let traffic = |at, replicas| {
        scene(at, move |world| scale(world, "Deployment/shop/storefront", "kube-controller-manager", replicas))
    };
    let mut scenes: Vec<Scene> =
        (1..7).flat_map(|day| [traffic(-day * DAY + 427, 9), traffic(-day * DAY + 9 * HOUR + 83, 6)]).collect();
    scenes.extend([
        scene(-110 * HOUR, |world| {
            cordon(world, "general-4", true);
            world.drain("general-4");
        }),
        scene(-110 * HOUR + 26 * MINUTE, |world| cordon(world, "general-4", false)),
        scene(-31 * HOUR, |world| world.create(app("Deployment/shop/gift-cards", 2, on_pool("general")))),
        // Bayplan was not watching when this label was set.
        Scene {
            gap_since: Some(-84 * HOUR),
            ..scene(-80 * HOUR, |world| world.label("general-6", "kubectl-label", json!({"example.com/canary": ""})))
        },
    ]);
    scenes
}

fn platform_move() -> Vec<Scene> {
    let releases = PLATFORM.iter().zip(0..).map(|((namespace, apps), turn)| {
        scene(-150 * HOUR + turn * 5 * HOUR + 1260, move |world| {
            for (name, _) in *apps {
                // One chart's selector replaces its default, and so loses the OS.
                let os = (*name != "keycloak").then_some("linux");
                let selector = json!({"nodeSelector": {POOL: "platform", label::OS: os}});
                world.patch_template(&format!("Deployment/{namespace}/{name}"), "helm", selector);
            }
        })
    });
    let pin = |at, subject, manager| {
        scene(at, move |world| world.patch_template(subject, manager, json!({"nodeSelector": {POOL: "platform"}})))
    };
    let tekton = json!({"data": {"default-pod-template": format!("nodeSelector:\n  {POOL}: platform\n")}});
    let side_effects = [
        pin(-123 * HOUR, "DaemonSet/monitoring/node-exporter", "helm"),
        scene(-118 * HOUR, |world| world.create(object("ConfigMap/tekton-pipelines/config-defaults", tekton))),
        pin(-52 * HOUR, "Deployment/shop/image-builder", "argocd-controller"),
    ];
    releases.chain(side_effects).collect()
}

fn fixed() -> Vec<Scene> {
    let select = |at, subject, pool: &'static str| {
        scene(at, move |world| world.patch_template(subject, "argocd-controller", on_pool(pool)))
    };
    vec![
        select(-101 * HOUR, "Deployment/logistics/tracking", "genral"),
        select(-101 * HOUR + 47 * MINUTE, "Deployment/logistics/tracking", "general"),
        select(-67 * HOUR, "Deployment/ml/notebooks", "general"),
        select(-58 * HOUR, "Deployment/ml/notebooks", "gpu"),
        // A job too large for what is left of any node, until two more arrive.
        scene(-45 * HOUR, |world| {
            let large = merged(on_pool("general"), json!({"containers": objects::containers("7500m")}));
            world.create(app("Deployment/analytics/backfill", 1, large));
        }),
        pause(-45 * HOUR + 2 * MINUTE + 1),
        scene(-43 * HOUR, |world| (9..=10).for_each(|number| world.create(node("general", number)))),
        scene(-36 * HOUR, |world| scale(world, "Deployment/analytics/backfill", "kubectl", 0)),
    ]
}

pub fn nfs_controller(world: &mut World) {
    let spec = json!({
        "nodeSelector": {label::CONTROL_PLANE: ""},
        "tolerations": [{"key": label::CONTROL_PLANE, "operator": "Exists", "effect": "NoSchedule"}],
    });
    world.create(app("Deployment/kube-system/csi-nfs-controller", 2, spec));
}

fn still_open() -> Vec<Scene> {
    vec![
        scene(-19 * HOUR, nfs_controller),
        scene(-8 * HOUR, |world| cordon(world, "windows-2", true)),
        scene(-6 * HOUR, |world| objects::catalog(world, "windows-2")),
        pause(-6 * HOUR + 2 * MINUTE + 1),
        // The data pool's only node in its zone.
        scene(-3 * HOUR, |world| world.remove_node("data-3")),
        pause(-3 * HOUR + 2 * MINUTE + 1),
        scene(-94 * MINUTE, install::enclave),
        scene(-23 * MINUTE, |world| {
            for number in [1, 2, 4, 5] {
                world.label(&format!("data-{number}"), "kubectl-label", json!({"disk": "nvme"}));
            }
        }),
    ]
}
