//! Pools, their nodes, and the policies that name them.

use serde_json::{Value, json};

use super::{assert_says, hrefs, pod_of, serve, texts};
use crate::support::objects::{deployment, merged, namespace, node, pod, workload};

const POOLS: &str = "pools: {labels: [pool]}";

#[test]
fn a_regrouped_card_says_how_many_rows_it_leaves_out_and_leads_to_them() {
    let mut cluster = vec![node("a", json!({"disk": "ssd"})), node("b", json!({}))];
    cluster.extend((0..25).map(|n| pod("shop", &format!("job-{n}"), json!({"nodeName": "a"}))));
    cluster.push(pod("shop", "elsewhere", json!({"nodeName": "b"})));
    let server = serve(&cluster, "");
    let page = server.html("/pools?by=disk");
    assert_eq!(texts(&page, ".rest"), ["And 5 more"]);
    let all = server.html(&hrefs(&page, ".rest a")[0]);
    assert_eq!(texts(&all, "#running .subject").len(), 25);
    assert_says(&all, "#running th", "Why here");
    assert_says(&all, "h1", "disk=ssd");
}

#[test]
fn a_node_is_unlike_its_pool_by_any_label_that_is_not_meant_to_vary() {
    let zone = "topology.kubernetes.io/zone";
    let pools = [
        ("pair", vec![json!({"disk": "ssd"}), json!({})]),
        ("split", vec![json!({"disk": "ssd"}), json!({"disk": "nvme"})]),
        ("mixed", vec![json!({"disk": "ssd"}), json!({"disk": "ssd"}), json!({"disk": "hdd"}), json!({"disk": ""})]),
        ("zoned", vec![json!({zone: "a"}), json!({zone: "b"}), json!({})]),
        ("alike", vec![json!({zone: "a"}), json!({zone: "b"})]),
        ("racked", (0..8).map(|n| json!({"rack": format!("r{}", n / 2)})).collect()),
    ];
    let nodes = pools.into_iter().flat_map(|(pool, all)| {
        (0..).zip(all).map(move |(n, labels)| node(&format!("{pool}-{n}"), merged(labels, json!({"pool": pool}))))
    });
    let server = serve(&nodes.collect::<Vec<Value>>(), POOLS);
    assert_eq!(
        texts(&server.html("/nodes?state=unlike-its-pool"), "#nodes td.main"),
        ["mixed-2", "mixed-3", "pair-0", "pair-1", "split-0", "split-1", "zoned-2"]
    );
    assert_eq!(texts(&server.html("/nodes/split-0"), "#differences li"), [r#"disk "ssd"others have "nvme""#]);
    assert_says(&server.html("/nodes/zoned-2"), "#differences li", &format!("{zone} absent"));
}

#[test]
fn a_policy_with_a_name_that_matches_nothing_is_not_kept() {
    let pinned = json!({"nodeSelector": {"pool": "core"}});
    let cluster = [
        node("a", json!({"pool": "core"})),
        namespace("empty"),
        deployment("shop", "web", pinned),
        deployment("billing", "api", json!({})),
    ];
    let policy = |name, covers| format!("{{name: {name}, {covers}, nodeSelector: {{pool: core}}}}");
    let policies = [
        policy("right", "namespaces: [shop, empty]"),
        policy("namespace", "namespaces: [shop, biling]"),
        policy("workload", "namespaces: [shop], workloads: [Deployment/billing/apu]"),
    ];
    let page = serve(&cluster, &format!("policies: [{}]", policies.join(", "))).html("/policies");
    assert_eq!(texts(&page, "main header .badge"), ["kept", "check the policy", "check the policy"]);
    assert_says(&page, ".note", "names biling, which matches no namespace; there is billing.");
    assert_says(&page, ".note", "matches no workload; there is Deployment/billing/api.");
}

#[test]
fn a_replica_that_its_volume_pins_is_shown_as_pinned() {
    let affinity = json!({"matchExpressions": [{"key": "disk", "operator": "In", "values": ["local"]}]});
    let cluster = [
        node("a", json!({"pool": "data", "disk": "local"})),
        node("b", json!({"pool": "general"})),
        json!({
            "apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "disk-0"},
            "spec": {"nodeAffinity": {"required": {"nodeSelectorTerms": [affinity]}}},
        }),
        json!({
            "apiVersion": "v1", "kind": "PersistentVolumeClaim", "spec": {"volumeName": "disk-0"}, "status": {"phase": "Bound"},
            "metadata": {"namespace": "shop", "name": "data-db-0", "annotations": {"pv.kubernetes.io/bind-completed": "yes"}},
        }),
        workload("StatefulSet", "shop", "db", json!({})),
        pod_of(
            "StatefulSet",
            "db",
            "db-0",
            json!({"nodeName": "a", "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data-db-0"}}]}),
        ),
        workload("StatefulSet", "shop", "free", json!({})),
        pod_of("StatefulSet", "free", "free-0", json!({"nodeName": "a"})),
        deployment("shop", "lost", json!({"nodeSelector": {"disk": "tape"}})),
    ];
    let server = serve(
        &cluster,
        &format!("{POOLS}\npolicies: [{{name: data, namespaces: [shop], nodeSelector: {{pool: data}}}}]"),
    );
    assert_says(&server.html("/pools/data"), "#running tr", "shop/dbpinned by its volumes");
    assert_says(&server.html("/pools/data"), "#running tr", "shop/freenot pinned");
    assert_eq!(
        texts(&server.html("/policies/data"), "#workloads .badge"),
        ["no node", "not pinned", "pinned by its volumes"]
    );
}

#[test]
fn a_pool_shows_what_its_next_node_would_offer_and_how_near_its_limit_it_is() {
    let template = json!({"spec": {
        "nodeClassRef": {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"},
        "requirements": [{"key": "kubernetes.io/arch", "operator": "In", "values": ["arm64"]}],
    }});
    let node_pool = json!({
        "apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": "arm"},
        "spec": {"template": template, "limits": {"cpu": "100", "memory": "64Gi"}},
        "status": {"resources": {"cpu": "96", "memory": "64Gi"}, "conditions": [{"type": "Ready", "status": "True"}]},
    });
    let declared =
        "pools: {declared: [{name: gpu, labels: {accelerator: a100}, taints: [{key: gpu, effect: NoSchedule}]}]}";
    let trainer =
        json!({"nodeSelector": {"accelerator": "a100"}, "tolerations": [{"key": "gpu", "operator": "Exists"}]});
    let cluster =
        [node("a", json!({})), node_pool, deployment("ml", "trainer", trainer), deployment("shop", "web", json!({}))];
    let server = serve(&cluster, declared);
    let empty = server.html("/pools/gpu");
    assert_says(&empty, ".growth", r#"accelerator "a100""#);
    assert_eq!(texts(&empty, ".growth .chip"), ["gpu:NoSchedule"]);
    assert_eq!(texts(&empty, "#may-enter .subject b"), ["trainer"]);
    let limited = server.html("/pools/arm");
    assert_eq!(texts(&limited, ".growth .limit"), ["96 of 100", "64Gi of 64Gi"]);
    assert_says(&limited, ".growth .note", "at its limit of memory");
}

#[test]
fn a_small_node_is_unlike_its_pool() {
    let sized = |name, cpu| merged(node(name, json!({"pool": "p"})), json!({"status": {"allocatable": {"cpu": cpu}}}));
    let server = serve(&[sized("a", "4"), sized("b", "3920m"), sized("c", "1")], POOLS);
    assert_eq!(texts(&server.html("/nodes?state=unlike-its-pool"), "#nodes td.main"), ["c"]);
    assert_says(&server.html("/nodes/c"), "#differences li", "allocatable cpu");
}

#[test]
fn nodes_are_chosen_by_kubectls_selector_syntax() {
    let labelled = |name, disk, rack| node(name, json!({"disk": disk, "rack": rack}));
    let server = serve(&[labelled("a", "ssd", "1"), labelled("b", "ssd", "2"), labelled("c", "hdd", "1")], "");
    for (selector, expected) in [
        ("disk=ssd,rack=1", vec!["a"]),
        ("disk==ssd", vec!["a", "b"]),
        ("disk=%22ssd%22", vec!["a", "b"]),
        ("disk+in+(ssd,hdd),rack!=2", vec!["a", "c"]),
    ] {
        assert_eq!(texts(&server.html(&format!("/nodes?label={selector}")), "#nodes td.main"), expected, "{selector}");
        let answer = server.json(&format!("/api/v1/what-if?having={selector}&action=cordon"));
        assert_eq!(answer["editedNodes"], json!(expected), "{selector}");
    }
    assert_eq!(server.get("/api/v1/nodes?label=disk+in+ssd").status, 400);
}

#[test]
fn a_label_is_read_by_preferred_affinities() {
    let preference = json!({"matchExpressions": [{"key": "disk", "operator": "Exists"}]});
    let preferred =
        json!({"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1, "preference": preference}]});
    let web = deployment("shop", "web", json!({"affinity": {"nodeAffinity": preferred}}));
    let server = serve(&[node("a", json!({"disk": "ssd"})), web], "");
    assert_says(&server.html("/labels/disk"), "#workloads tr", "as a preference");
}

#[test]
fn a_cron_job_between_runs_does_not_run_nowhere() {
    let cron_job = |name, selector| {
        let template = json!({"spec": {"nodeSelector": selector, "containers": [{"name": "main"}]}});
        json!({
            "apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"namespace": "shop", "name": name},
            "spec": {"schedule": "0 0 * * *", "jobTemplate": {"spec": {"template": template}}},
        })
    };
    let server = serve(&[node("a", json!({})), cron_job("fine", json!({})), cron_job("lost", json!({"x": "y"}))], "");
    let nowhere = texts(&server.html("/pools"), "#nowhere .subject");
    assert!(nowhere.len() == 1 && nowhere[0].contains("lost"), "{nowhere:?}");
}
