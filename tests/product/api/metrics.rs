//! `/metrics`.

use std::process::Command;

use serde_json::json;

use super::{serve, small_cluster};
use crate::support::objects::{deployment, node};
use crate::support::{run_with_input, tool};

#[test]
fn metrics_tell_findings_operands_policies_and_pools() {
    let server = small_cluster();
    server.get("/api/v1/workloads/Deployment/shop/web").success();
    server.get("/made-up");
    let metrics = server.get("/metrics").success().body;
    for line in [
        r#"bayplan_findings{code="no-matching-node",severity="error",namespace="shop"} 1"#,
        r#"bayplan_operand_phase{phase="stalled",subject="CcRuntime/kata"} 1"#,
        r#"bayplan_policy_workloads{policy="fast",verdict="outside"} 1"#,
        r#"bayplan_pool_nodes{pool="slow"} 2"#,
        r#"bayplan_pool_pods{pool="slow"} 1"#,
        r#"bayplan_request_duration_seconds_count{route="/api/v1/workloads/{*subject}",status="2xx"} 1"#,
        "bayplan_ignored_findings 1",
        "bayplan_connected 1",
        "bayplan_database_write_failures_total 0",
    ] {
        assert!(metrics.lines().any(|known| known == line), "no {line} in\n{metrics}");
    }
    assert!(!metrics.contains("made-up"));

    let names = metrics.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next());
    let names: Vec<&str> = names.collect();
    for name in &names {
        assert!(
            include_str!("../../../docs/reference/monitoring.md").contains(name),
            "docs/reference/monitoring.md lacks {name}"
        );
    }
    let words = include_str!("../../../deploy/chart/alerts.yaml").split(|c: char| !c.is_alphanumeric() && c != '_');
    for used in words.filter(|word| word.starts_with("bayplan_")) {
        assert!(names.contains(&used), "an alert uses {used}, which is not served");
    }
}

#[test]
fn series_stay_bounded_and_sums_stay_true() {
    let nodes = (0..1100).map(|number| node(&format!("n{number}"), json!({"pool": format!("p{number}")})));
    let lost = (0..300).map(|number| deployment(&format!("ns{number}"), "lost", json!({"nodeSelector": {"x": "y"}})));
    let server = serve(&nodes.chain(lost).collect::<Vec<_>>());
    let metrics = server.get("/metrics").success().body;
    for (metric, sum) in [("bayplan_findings{", 300), ("bayplan_pool_nodes{", 1100)] {
        let series = metrics.lines().filter(|line| line.starts_with(metric));
        let values: Vec<u32> = series.map(|line| line.rsplit(' ').next().unwrap().parse().unwrap()).collect();
        assert_eq!((values.len(), values.iter().sum()), (201, sum), "{metric}");
    }
    assert_eq!(server.json("/api/v1/nodes?limit=5000")["items"].as_array().unwrap().len(), 1000);
}

#[test]
#[ignore = "needs promtool; run scripts/test"]
fn promtool_finds_no_fault_with_them() {
    let metrics = small_cluster().get("/metrics").success().body;
    run_with_input(Command::new(tool("promtool")).args(["check", "metrics"]), metrics.as_bytes()).success();
}
