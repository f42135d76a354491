use std::collections::BTreeSet;
use std::fs::{self, OpenOptions};
use std::io::Write;
use std::path::Path;

use serde_json::{Value, json};

use super::*;
use crate::engine::history::{AuditEvent, Verb};
use crate::engine::settings::Settings;

const TIME: &str = "2023-03-01T02:00:00.123456Z";

fn kinds() -> Kinds {
    Kinds::new(&Settings::default())
}

fn event(id: &str) -> Value {
    json!({
        "kind": "Event", "auditID": id, "stage": "ResponseComplete", "verb": "patch", "stageTimestamp": TIME,
        "requestURI": "/apis/apps/v1/namespaces/shop/deployments/web?fieldManager=kubectl",
        "user": {"username": "alice"}, "impersonatedUser": {"username": "bob"}, "responseStatus": {"code": 200},
        "objectRef": {"apiGroup": "apps", "resource": "deployments", "namespace": "shop", "name": "web"},
        "responseObject": {"metadata": {"uid": "u1", "resourceVersion": "7"}, "spec": "}\"{\\".repeat(300)},
    })
}

fn of_gke(id: &str) -> Value {
    json!({"insertId": id, "timestamp": TIME, "protoPayload": {
        "methodName": "io.k8s.apps.v1.deployments.patch", "resourceName": "apps/v1/namespaces/shop/deployments/web",
        "authenticationInfo": {"principalEmail": "alice", "authoritySelector": "bob"}, "status": {},
        "response": event(id)["responseObject"],
    }})
}

fn with(mut event: Value, fields: Value) -> Value {
    event.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    event
}

fn writes(event: &Value) -> Vec<AuditEvent> {
    let mut batch = Batch::default();
    batch.add(event.to_string().as_bytes(), &kinds()).unwrap();
    batch.events
}

fn poll(follower: &mut Follower, positions: &mut Vec<Position>) -> Vec<AuditEvent> {
    let mut events = Vec::new();
    let mut take = |batch: Batch, position| {
        events.extend(batch.events);
        positions.extend(position);
        Ok(())
    };
    follower.poll(&kinds(), &mut take).unwrap();
    events
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(bytes).unwrap();
    gzip.finish().unwrap()
}

#[test]
fn every_providers_export_reads_as_the_native_log_does() {
    let expected = ["a", "b"].map(|id| AuditEvent {
        id: id.to_owned(),
        time: TIME.parse().unwrap(),
        user: "alice".to_owned(),
        acting_as: Some("bob".to_owned()),
        verb: Verb::Edit,
        object: "Deployment/shop/web".parse().unwrap(),
        uid: Some("u1".into()),
        version: Some("7".into()),
    });
    let each = |form: &dyn Fn(&str) -> Value| json!(["a", "b"].map(form));
    let lines = |form: &dyn Fn(&str) -> Value| format!("{}\n{}\n", form("a"), form("b"));
    let line = |id: &str| event(id).to_string();
    let of_azure = |id: &str| json!({"category": "kube-audit-admin", "time": TIME, "properties": {"log": line(id)}});
    let row = |id: &str| {
        let text = |field: &str| event(id)[field].to_string();
        json!({"AuditId": id, "Stage": "ResponseComplete", "Verb": "patch", "StageReceivedTime": TIME,
            "User": text("user"), "ImpersonatedUser": text("impersonatedUser"), "ObjectRef": event(id)["objectRef"],
            "ResponseStatus": text("responseStatus"), "RequestObject": "skipped-too-big-size-object",
            "ResponseObject": text("responseObject")})
    };
    let fields = |id: &str| json!([{"field": "@timestamp", "value": TIME}, {"field": "@message", "value": line(id)}]);
    let exports = [
        lines(&event),
        format!("{:#}", json!({"kind": "EventList", "items": each(&event)})),
        format!("{TIME} {}\n{TIME} {}", line("a"), line("b")),
        format!("{:#}", json!({"events": each(&|id| json!({"timestamp": 1, "message": line(id)}))})),
        lines(&|id| json!({"logEvents": [{"message": line(id)}]})).replace('\n', ""),
        format!("{:#}", json!({"results": each(&fields), "status": "Complete"})),
        lines(&of_gke),
        format!("{:#}", each(&of_gke)),
        lines(&of_azure),
        json!({"records": each(&of_azure)}).to_string(),
        format!("{:#}", each(&row)),
    ];
    for export in exports {
        let saved = format!("\u{feff}{}", export.replace('\n', "\r\n"));
        let wide = saved.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [export.clone().into_bytes(), gzip(export.as_bytes()), saved.into_bytes(), wide] {
            let folder = tempfile::tempdir().unwrap();
            fs::create_dir(folder.path().join("day")).unwrap();
            fs::write(folder.path().join("day/export"), bytes).unwrap();
            let mut follower = Follower::new(folder.path().to_owned(), Vec::new());
            assert_eq!(poll(&mut follower, &mut Vec::new()), expected, "{export:.200}");
            assert_eq!(follower.trouble(), None);
        }
    }
}

#[test]
fn what_changed_nothing_or_is_not_read_is_not_kept() {
    let on = |resource| json!({"resource": resource, "namespace": "shop", "name": "web"});
    let mut eviction = on("pods");
    eviction["subresource"] = json!("eviction");
    let mut unchanged = event("a")["objectRef"].clone();
    unchanged["resourceVersion"] = json!("7");
    for fields in [
        json!({"responseStatus": {"code": 403}}),
        json!({"stage": "RequestReceived"}),
        json!({"verb": "get"}),
        json!({"requestURI": "/apis/apps/v1/namespaces/shop/deployments/web?dryRun=All"}),
        json!({"verb": "delete", "requestObject": {"dryRun": ["All"]}}),
        json!({"verb": "create", "objectRef": eviction, "requestObject": {"deleteOptions": {"dryRun": ["All"]}}}),
        json!({"verb": "update", "objectRef": unchanged}),
        json!({"verb": "delete", "objectRef": on("pods"), "user": {"username": "system:node:w1"}}),
        json!({"objectRef": on("secrets")}),
        json!({"objectRef": on("configmaps")}),
        json!({"objectRef": on("pods"), "responseObject": {"metadata": {"ownerReferences": [{"kind": "Job"}]}}}),
    ] {
        assert_eq!(writes(&with(event("a"), fields.clone())), [], "{fields}");
    }
    assert_eq!(writes(&with(of_gke("a"), json!({"labels": {"command.gke.io/dryRun": "All"}}))), []);
    let mut refused = of_gke("a");
    refused["protoPayload"]["status"]["code"] = json!(7);
    assert_eq!(writes(&refused), []);
}

#[test]
fn a_deletion_names_each_object_that_it_took() {
    let told = |verb: &str, target: Value, answer: Value| -> Vec<String> {
        let all = writes(&with(event("a"), json!({"verb": verb, "objectRef": target, "responseObject": answer})));
        all.iter().map(|write| format!("{} {} {}", write.verb, write.object, write.uid.as_ref().unwrap())).collect()
    };
    let status = json!({"kind": "Status", "metadata": {}, "details": {"uid": "u1"}});
    assert_eq!(told("delete", json!({"resource": "nodes", "name": "w1"}), status), ["delete Node/w1 u1"]);
    let list = json!({"items": [{"metadata": {"name": "a", "uid": "u1"}}, {"metadata": {"name": "b", "uid": "u2"}}]});
    let pods = json!({"resource": "pods", "namespace": "shop"});
    assert_eq!(told("deletecollection", pods, list), ["delete Pod/shop/a u1", "delete Pod/shop/b u2"]);
}

#[test]
fn a_log_is_followed_through_half_lines_rotation_and_a_restart() {
    let folder = tempfile::tempdir().unwrap();
    let (log, mut positions) = (folder.path().join("audit.log"), Vec::new());
    let append = |path: &Path, text: &str| {
        OpenOptions::new().create(true).append(true).open(path).unwrap().write_all(text.as_bytes()).unwrap();
    };
    let line = |id: &str| format!("{}\n", event(id));
    let ids = |events: Vec<AuditEvent>| events.into_iter().map(|event| event.id).collect::<String>();
    let mut follower = Follower::new(log.clone(), Vec::new());
    assert!(follower.poll(&kinds(), &mut |_, _| Ok(())).is_err());

    append(&log, &(line("a") + &line("b")[..500]));
    assert_eq!(ids(poll(&mut follower, &mut positions)), "a");
    append(&log, &line("b")[500..]);
    assert!(follower.poll(&kinds(), &mut |_, _| anyhow::bail!("the disk is full")).is_err());
    assert_eq!(ids(poll(&mut follower, &mut positions)), "b");

    append(&log, &line("c"));
    fs::rename(&log, folder.path().join("audit-2023-03-01T02-00-00.000.log")).unwrap();
    append(&log, &line("d"));
    append(&folder.path().join("audit-policy.yaml"), &line("x"));
    assert_eq!(ids(poll(&mut follower, &mut positions)), "cd");

    append(&log, &format!("{}\n{}", &line("x")[..500], line("e")));
    let mut follower = Follower::new(log.clone(), positions.clone());
    assert_eq!(ids(poll(&mut follower, &mut positions)), "e");
    assert!(follower.trouble().unwrap().contains("cut short"));

    fs::write(&log, line("f")).unwrap();
    assert_eq!(ids(poll(&mut follower, &mut positions)), "f");
    assert_eq!((follower.forget_missing().len(), follower.trouble()), (1, None));
}

#[test]
fn the_shipped_policy_covers_every_kind_that_is_credited() {
    let policy: Value = serde_saphyr::from_str(include_str!("../../../deploy/audit-policy.yaml")).unwrap();
    let rules = policy["rules"].as_array().unwrap().iter().filter(|rule| rule["level"] == "RequestResponse");
    let mut listed = BTreeSet::new();
    for group in rules.flat_map(|rule| rule["resources"].as_array().unwrap()) {
        let names = group["resources"].as_array().unwrap().iter().map(|name| name.as_str().unwrap());
        listed.extend(names.filter(|name| !name.contains('/')).map(|name| format!("{}/{name}", group["group"])));
    }
    let feeds = kinds().0.into_iter();
    assert_eq!(listed, feeds.map(|feed| format!("{:?}/{}", &*feed.group, feed.plural.unwrap())).collect());
}
