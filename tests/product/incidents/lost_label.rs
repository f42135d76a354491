//! A label is taken off three nodes, one after another, under the workloads that select it.

use serde_json::json;

use crate::support::objects::{deployment, node};
use crate::support::{Bayplan, ControlPlane, Kubelets, eventually, eventually_eq, run, text};

const NODES: [&str; 3] = ["w1", "w2", "w3"];
const WORKLOADS: [&str; 2] = ["api", "web"];

#[test]
#[ignore = "needs a control plane; run scripts/test"]
fn every_node_is_named_and_fixed_and_no_repair_is_blamed() {
    let plane = ControlPlane::start_full();
    let (api, _kubelets) = (&plane.api, Kubelets::start(&plane.api));
    for name in NODES {
        api.create(&node(name, json!({"team": "shop"})));
    }
    // The third node has no pod to tell that it had the label.
    for name in WORKLOADS {
        let avoid =
            json!({"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "NotIn", "values": ["w3"]}]});
        let preferred = json!([{"weight": 100, "preference": avoid}]);
        let affinity = json!({"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": preferred}});
        api.create(&deployment("default", name, json!({"nodeSelector": {"team": "shop"}, "affinity": affinity})));
    }
    eventually("the pods", || (api.list("/api/v1/pods?fieldSelector=status.phase=Running").len() == 2).then_some(()));
    let server = Bayplan::new().start(&["serve", "--kubeconfig", plane.kubeconfig(), "--context", "test"]);

    for (number, name) in NODES.into_iter().enumerate() {
        api.label_node(name, json!({"team": null}));
        eventually("the change", || (server.history("node-changed").len() > number).then_some(()));
    }
    let finding = eventually("the finding", || {
        Some(server.item("findings", "Deployment/default/web")).filter(|it| it["code"] == "no-matching-node")
    });
    assert!(text(&finding["summary"]).contains("3 nodes had it (w1, w2 and w3)"), "{finding}");
    let command = text(&finding["fixes"][0]["command"]);
    assert_eq!(command, "kubectl --context test label nodes w1 w2 w3 team=shop --overwrite");

    // Half a repair uncovers the drift, and is not its cause.
    plane.kubectl(&["label", "node", "w3", "team=shop"]).success();
    let drifted = WORKLOADS.map(|name| format!("placement-drift Deployment/default/{name}"));
    eventually_eq("the drift", drifted, || server.alarms());
    run(plane.command("sh").args(["-c", command])).success();
    eventually_eq("no alarm", [] as [&str; 0], || server.alarms());
    eventually("history to catch up", || {
        (server.history("finding-resolved").len() == server.history("finding-opened").len()).then_some(())
    });
    let mut blamed = server.history("finding-opened");
    blamed.retain(|entry| entry["manager"] == "kubectl-label");
    assert!(blamed.is_empty(), "{blamed:#?}");
}
