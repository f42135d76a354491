//! `check` beside the real API server.

use fastrand::Rng;
use serde_json::{Value, json};

use super::{findings, rendered};
use crate::support::objects::{deployment, node};
use crate::support::{Api, Bayplan, ControlPlane, elements};

fn placement_fields() -> Value {
    let expression = json!({"key": "disk", "operator": "In", "values": ["ssd"]});
    let by_name = json!({"key": "metadata.name", "operator": "In", "values": ["a"]});
    let pods = json!({"matchLabels": {"app": "db"}, "matchExpressions": [expression]});
    let pod_term = json!({"topologyKey": "zone", "labelSelector": pods});
    json!({
        "nodeSelector": {"disk": "ssd"},
        "tolerations": [
            {"key": "a", "operator": "Equal", "value": "b", "effect": "NoExecute", "tolerationSeconds": 5},
            {"operator": "Exists"},
        ],
        "affinity": {
            "nodeAffinity": {
                "requiredDuringSchedulingIgnoredDuringExecution":
                    {"nodeSelectorTerms": [{"matchExpressions": [expression], "matchFields": [by_name]}]},
                "preferredDuringSchedulingIgnoredDuringExecution":
                    [{"weight": 1, "preference": {"matchExpressions": [expression]}}],
            },
            "podAntiAffinity": {
                "requiredDuringSchedulingIgnoredDuringExecution": [pod_term],
                "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "podAffinityTerm": pod_term}],
            },
        },
        "topologySpreadConstraints": [{
            "maxSkew": 1, "minDomains": 2, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule",
            "labelSelector": pods,
        }],
    })
}

fn pointers(value: &Value, at: String, found: &mut Vec<String>) {
    let fields = value.as_object().into_iter().flatten().map(|(key, child)| (key.clone(), child));
    for (step, child) in fields.chain(elements(value).iter().enumerate().map(|(index, item)| (index.to_string(), item)))
    {
        found.push(format!("{at}/{step}"));
        pointers(child, format!("{at}/{step}"), found);
    }
}

/// Where the API server accepts a blank, it stores an empty string that nobody meant; those are left out here.
/// `CHECK_CHANGES` sets how many of the possible changes are tried.
#[test]
#[ignore = "needs a control plane; run scripts/test"]
fn a_manifest_is_invalid_exactly_when_the_api_server_refuses_it() {
    let replacements = json!([
        null, true, 0, 1, 101, 1.5, "", "a", "a b", "-a", "A/b", "a/b", "Exists", "NotIn", "NoSchedule",
        "ScheduleAnyway", [], {}, ["a", "b"], [{}], {"a": "b"},
    ]);
    let mut places = Vec::new();
    pointers(&placement_fields(), String::new(), &mut places);
    let mut changes: Vec<_> =
        places.iter().flat_map(|at| elements(&replacements).iter().map(move |new| (at, new))).collect();
    let holds_text = |at: &str| ["/disk", "/app", "/values/0"].iter().any(|end| at.ends_with(end));
    changes.retain(|(at, new)| !(new.is_null() && (holds_text(at) || at.ends_with("/0"))));
    Rng::with_seed(5).shuffle(&mut changes);
    changes.truncate(std::env::var("CHECK_CHANGES").map_or(400, |count| count.parse().unwrap()));
    let objects = changes.iter().map(|(at, new)| {
        let mut fields = placement_fields();
        *fields.pointer_mut(at).unwrap() = (*new).clone();
        deployment("default", "web", fields)
    });
    let objects: Vec<_> = objects.collect();

    let lines: String = objects.iter().map(|object| format!("{object}\n")).collect();
    let report = Bayplan::new().run_with_input(&["check", "-", "--offline", "-o", "json"], lines).json();
    let plane = ControlPlane::start();
    let mut disagreements = Vec::new();
    for ((object, (at, new)), line) in objects.iter().zip(changes).zip(1..) {
        let path = format!("{}?dryRun=All&fieldValidation=Strict", Api::collection_of(object));
        let answer = plane.api.send("POST", &path, Some(object));
        let ours = elements(&report["findings"])
            .iter()
            .find(|it| it["code"] == "invalid-manifest" && it["location"]["line"] == line);
        if ours.is_some() != (answer.status != 201) {
            disagreements.push(format!(
                "{at} = {new}: {} against {}",
                answer.json()["message"],
                json!(ours)["summary"]
            ));
        }
    }
    assert!(disagreements.is_empty(), "{}", disagreements.join("\n"));
}

#[test]
#[ignore = "needs a control plane; run scripts/test"]
fn manifests_are_judged_against_the_live_cluster_in_the_contexts_namespace() {
    let plane = ControlPlane::start();
    plane.api.create(&node("a", json!({"tier": "web"})));
    plane.kubectl(&["config", "set-context", "--current", "--namespace", "shop"]).success();
    let manifests = rendered("lost", "tier: wbe") + &rendered("web", "tier: web");
    let output =
        Bayplan::new().run_with_input(&["check", "-", "--kubeconfig", plane.kubeconfig(), "-o", "json"], manifests);
    assert_eq!(findings(&output), ["no-matching-node Deployment/shop/lost 13"]);
    assert_eq!(output.json()["notChecked"], json!([]));
}
