//! Finding things: search, filters and order.

use serde_json::{Value, json};

use super::{assert_says, hrefs, pod_of, serve, texts};
use crate::support::objects::{deployment, node, workload};

#[test]
fn search_takes_what_an_alert_or_kubectl_gives() {
    let server = serve(
        &[
            node("w1", json!({})),
            deployment("shop", "web", json!({})),
            deployment("blog", "web", json!({})),
            deployment("shop", "a-web-cache", json!({})),
            workload("StatefulSet", "shop", "db", json!({})),
            pod_of("StatefulSet", "db", "db-0", json!({"nodeName": "w1"})),
        ],
        "",
    );
    let search = |query: &str| {
        server.html(&format!("/search?q={}", form_urlencoded::byte_serialize(query.as_bytes()).collect::<String>()))
    };
    for query in
        ["db-0", "shop/db-0", "po/db-0", "pod/db-0 -n shop", "Pod/shop/db-0", r#"{namespace="shop", pod="db-0"}"#]
    {
        let expected = ["/workloads/Pod/shop/db-0", "/workloads/StatefulSet/shop/db", "/nodes/w1"];
        assert_eq!(hrefs(&search(query), "#pods tbody a"), expected, "{query}");
    }
    for query in ["deploy/web -n shop", "deployments.apps/web --namespace=shop", "deploy web shop", "deploy/shop/web"] {
        let expected = ["/workloads/Deployment/shop/web", "/workloads/Deployment/shop/a-web-cache"];
        assert_eq!(hrefs(&search(query), "#workloads .subject"), expected, "{query}");
    }
    assert_says(&search("sts/web"), ".empty", "Nothing matches");
    assert_eq!(hrefs(&search("node/w1"), "#others td a"), ["/nodes/w1"]);
    assert_eq!(hrefs(&search("db-7"), "#owners .subject"), ["/workloads/StatefulSet/shop/db"]);
    assert_eq!(texts(&server.html("/workloads?q=sts/db"), "#workloads .subject b"), ["db"]);
}

#[test]
fn search_finds_resource_claims_and_devices() {
    let object = |kind: &str, namespace: &str, name: &str, spec| json!({"apiVersion": "resource.k8s.io/v1", "kind": kind, "metadata": {"namespace": namespace, "name": name}, "spec": spec});
    let slice =
        json!({"driver": "gpu.example.com", "nodeName": "w1", "pool": {"name": "w1"}, "devices": [{"name": "card-0"}]});
    let using = |field: &str, name: &str| json!({"resourceClaims": [{"name": "gpu", field: name}]});
    let server = serve(
        &[
            node("w1", json!({})),
            object("ResourceSlice", "", "w1", slice),
            object("ResourceClaim", "shop", "db-card", json!({})),
            object("ResourceClaimTemplate", "shop", "one-card", json!({})),
            pod_of("StatefulSet", "db", "db-0", using("resourceClaimName", "db-card")),
            deployment("shop", "web", using("resourceClaimTemplateName", "one-card")),
        ],
        "",
    );
    let found = |query: &str| hrefs(&server.html(&format!("/search?q={query}")), "#others td a");
    assert_eq!(found("card"), ["/workloads/Pod/shop/db-0", "/workloads/Deployment/shop/web", "/nodes/w1"]);
    assert_eq!(found("resourceclaim/db-card"), ["/workloads/Pod/shop/db-0"]);
    assert_eq!(found("gpu.example.com/w1/card-0"), ["/nodes/w1"]);
}

#[test]
fn the_link_for_nodes_without_a_label_opens_only_those() {
    let server = serve(&[node("fast", json!({"disk": "ssd"})), node("bare", json!({}))], "");
    let group = server.html(&hrefs(&server.html("/pools?by=disk"), "#pools h2 a").pop().unwrap());
    assert_eq!(texts(&group, ".tile b"), ["bare"]);
    let from_label = hrefs(&server.html("/labels/disk"), ".stats a").pop().unwrap();
    for link in [&from_label, "/nodes?label=disk!%3Dssd"] {
        assert_eq!(texts(&server.html(link), "#nodes td.main"), ["bare"], "{link}");
    }
    assert_eq!(server.json(&format!("/api/v1{from_label}"))["items"][0]["name"], "bare");
}

#[test]
fn a_filter_that_a_link_sets_is_shown_and_can_be_lifted() {
    let lost = |name, disk| deployment("shop", name, json!({"nodeSelector": {"disk": disk}}));
    let server = serve(&[node("a", json!({"disk": "hdd"})), lost("web", "ssd"), lost("api", "tape")], "");
    let cause = server.item("findings", "Deployment/shop/web")["cause"].as_str().unwrap().to_owned();
    for (query, phrase) in
        [(format!("cause={cause}"), r#"disk="ssd""#), ("subject=Deployment/shop/web".into(), "shop/web")]
    {
        let page = server.html(&format!("/findings?{query}&severity=error"));
        assert_eq!(texts(&page, "#open .subject b"), ["web"]);
        assert_says(&page, ".filter-chip", phrase);
        assert_eq!(hrefs(&page, ".filter-chip a"), ["/findings?severity=error"]);
    }
    assert_says(&server.html("/findings?cause=0123"), ".filter-chip", "is not open");
}

#[test]
fn numbers_in_names_sort_by_size_on_every_list() {
    let cluster = [10, 2].into_iter().flat_map(|n| {
        [
            node(&format!("worker-{n}"), json!({"rack": format!("rack-{n}")})),
            deployment("shop", &format!("app-{n}"), json!({"nodeSelector": {"disk": "ssd"}})),
            pod_of("StatefulSet", "db", &format!("db-{n}"), json!({"nodeName": format!("worker-{n}")})),
        ]
    });
    let cluster: Vec<Value> = cluster.collect();
    let (server, racked) = (serve(&cluster, ""), serve(&cluster, "pools: {labels: [rack]}"));
    for (server, path, selector) in [
        (&server, "/nodes", "#nodes td.main"),
        (&server, "/nodes?sort=name", "#nodes td.main"),
        (&server, "/pools", ".tile b"),
        (&server, "/pools?by=rack", "#pools .card:not(.apart) h2"),
        (&server, "/labels/rack", "#values .value"),
        (&server, "/workloads?kind=Deployment", "#workloads .subject b"),
        (&server, "/findings", "#open .subject b"),
        (&server, "/", "#causes .subject b"),
        (&server, "/workloads/StatefulSet/shop/db", "#placed td:first-child"),
        (&server, "/workloads/Deployment/shop/app-2", ".grid li a"),
        (&server, "/search?q=worker-", "#others td a[href^='/nodes']"),
        (&server, "/search?q=db-", "#pods td.main"),
        (&racked, "/pools", "#pools .card:not(.apart) h2"),
        (&racked, "/nodes", "[name=pool] option:not([value])"),
    ] {
        let names = texts(&server.html(path), selector);
        assert!(matches!(&names[..], [two, ten] if two.contains("-2") && ten.contains("-10")), "{path}: {names:?}");
    }
}

#[test]
fn a_topology_key_is_a_use_of_its_label() {
    let selector = json!({"matchLabels": {"app": "web"}});
    let spread =
        json!({"maxSkew": 1, "topologyKey": "rack", "whenUnsatisfiable": "DoNotSchedule", "labelSelector": selector});
    let apart =
        json!({"requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": "rack", "labelSelector": selector}]});
    let cluster = [
        node("a", json!({"rack": "1"})),
        deployment("shop", "web", json!({"topologySpreadConstraints": [spread]})),
        deployment("shop", "db", json!({"affinity": {"podAntiAffinity": apart}})),
        deployment("shop", "free", json!({})),
    ];
    let server = serve(&cluster, "");
    assert_eq!(texts(&server.html("/labels/rack"), "#workloads .subject b"), ["db", "web"]);
    assert_eq!(texts(&server.html("/labels?q=rack"), "[data-label='Used by']"), ["2"]);
}
