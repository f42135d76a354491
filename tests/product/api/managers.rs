//! Filtering by the Helm release, Argo CD application or Flux Kustomization that manages a workload.

use serde_json::{Value, json};

use crate::support::objects::{self, deployment, node};
use crate::support::{Bayplan, Server};

/// Three workloads that match no node, of which two are managed.
fn server() -> Server {
    let lost = |name: &str, field: &str, entries: Value| {
        let mut workload = deployment("shop", name, json!({"nodeSelector": {"disk": "SSD"}}));
        workload["metadata"][field] = entries;
        workload
    };
    let cluster = [
        node("w1", json!({"disk": "ssd"})),
        lost("from-helm", "annotations", json!({"meta.helm.sh/release-name": "store"})),
        lost("from-flux", "labels", json!({"kustomize.toolkit.fluxcd.io/name": "store"})),
        lost("by-hand", "labels", json!({})),
    ];
    let bayplan = Bayplan::new();
    bayplan.write("cluster.json", objects::list(&cluster));
    bayplan.start(&["serve", "--from", "cluster.json"])
}

#[test]
fn lists_and_pages_filter_by_manager() {
    let server = server();
    for list in ["workloads", "findings"] {
        for filter in ["helm", "helm/store", "Helm+release+store"] {
            let items = &server.json(&format!("/api/v1/{list}?managedBy={filter}"))["items"];
            let subjects: Vec<_> = items.as_array().unwrap().iter().map(|item| &item["subject"]).collect();
            assert_eq!(subjects, ["Deployment/shop/from-helm"], "{list} {filter}");
            let page = server.get(&format!("/{list}?managedBy={filter}")).success().body;
            assert!(page.contains("from-helm") && !page.contains("from-flux") && !page.contains("by-hand"));
        }
        assert_eq!(server.json(&format!("/api/v1/{list}?managedBy=helm/other"))["items"], json!([]));
    }
    let workload = &server.json("/api/v1/workloads?managedBy=flux")["items"][0];
    assert_eq!(workload["managedBy"], "Flux Kustomization store");
    assert_eq!(workload["manager"], json!({"tool": "flux", "name": "store"}));
}
