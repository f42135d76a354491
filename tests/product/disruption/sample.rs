//! A small random cluster, with its own nodes and namespace. The seed also decides where each pod starts.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::support::objects::{self, merged};

const ZONE: &str = "topology.kubernetes.io/zone";
const HOSTNAME: &str = "kubernetes.io/hostname";
const DRIVER: &str = "disk.example.com";
const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

/// The classes that the samples use, with their values; the last never preempts.
pub const PRIORITIES: [(&str, i32); 3] = [("low", -5), ("high", 100), ("polite", 100)];

pub struct Sample {
    pub namespace: String,
    pub nodes: Vec<String>,
    /// The nodes to take away.
    pub targets: Vec<String>,
    pub objects: Vec<Value>,
    /// Applied once every pod runs, since they would refuse some.
    pub later: Vec<Value>,
    /// By `app` label, the node of each replica. DaemonSets are left to the scheduler.
    pub hosts: BTreeMap<String, Vec<String>>,
}

struct Host {
    name: String,
    zone: String,
    free: u32,
    is_fast: bool,
    is_tainted: bool,
    has_port: bool,
    disks: u32,
}

impl Sample {
    /// A Job pauses ever longer before it replaces a pod, which is too slow for several drains in a row.
    pub fn new(seed: u64, has_jobs: bool) -> Self {
        let (mut random, namespace) = (Rng::with_seed(seed), format!("s{seed}"));
        let zones = random.usize(2..=3);
        let mut hosts: Vec<Host> = (0..random.usize(3..=5))
            .map(|number| Host {
                name: format!("{namespace}-n{number}"),
                zone: format!("{namespace}-z{}", number % zones),
                free: [2000, 4000, 4000, 6000][random.usize(..4)],
                is_fast: random.u8(..3) > 0,
                is_tainted: number > 2 && random.u8(..4) == 0,
                has_port: false,
                disks: 0,
            })
            .collect();
        let nodes: Vec<String> = hosts.iter().map(|host| host.name.clone()).collect();
        let objects = [objects::namespace(&namespace)].into_iter().chain(hosts.iter().map(|it| it.node(&namespace)));
        let mut sample = Self {
            objects: objects.collect(),
            later: Vec::new(),
            namespace,
            nodes,
            targets: Vec::new(),
            hosts: BTreeMap::new(),
        };
        if random.u8(..3) == 0 {
            let everywhere = merged(sample.spec(100), json!({"tolerations": [{"operator": "Exists"}]}));
            sample.objects.push(objects::workload("DaemonSet", &sample.namespace, "agent", everywhere));
            hosts.iter_mut().for_each(|host| host.free -= 100);
        }
        for number in 0..random.usize(3..=6) {
            sample.add_workload(&mut random, &format!("app{number}"), &mut hosts, has_jobs);
        }
        sample.add_drivers(&mut random, &hosts);
        sample.add_admission(&mut random);
        let busy: Vec<&String> = sample.hosts.values().flatten().collect();
        let mut targets: Vec<String> =
            (0..1 + usize::from(random.u8(..8) == 0)).map(|_| busy[random.usize(..busy.len())].clone()).collect();
        targets.dedup();
        Self { targets, ..sample }
    }

    fn spec(&self, millicores: u32) -> Value {
        let resources = json!({"requests": {"cpu": format!("{millicores}m")}});
        json!({
            "nodeSelector": {"sample": self.namespace},
            "containers": [{"name": "main", "image": "example.com/app:1", "resources": resources}],
        })
    }

    fn add_workload(&mut self, random: &mut Rng, app: &str, hosts: &mut [Host], has_jobs: bool) {
        let (cpu, kind) = ([250, 500, 500, 1000, 1000, 1500, 2000][random.usize(..7)], random.u8(..30));
        let (mut spec, own) = (self.spec(cpu), json!({"matchLabels": {"app": app}}));
        let spread = |key, policy| {
            let unmet = "DoNotSchedule";
            json!([{"maxSkew": 1, "topologyKey": key, "whenUnsatisfiable": unmet, "labelSelector": own, "nodeTaintsPolicy": policy}])
        };
        let term = |key, selector: &Value| json!({REQUIRED: [{"topologyKey": key, "labelSelector": selector}]});
        let rule = random.u8(..24);
        match rule {
            0..3 => spec["affinity"]["podAntiAffinity"] = term(HOSTNAME, &own),
            3 => spec["affinity"]["podAntiAffinity"] = term(ZONE, &own),
            4..6 => spec["topologySpreadConstraints"] = spread(ZONE, "Ignore"),
            6 => spec["topologySpreadConstraints"] = spread(ZONE, "Honor"),
            7 => spec["topologySpreadConstraints"] = spread(HOSTNAME, if random.bool() { "Honor" } else { "Ignore" }),
            8 => spec["containers"][0]["ports"] = json!([{"containerPort": 80, "hostPort": 80}]),
            9 => spec["affinity"]["podAffinity"] = term(ZONE, &json!({"matchLabels": {"app": "app0"}})),
            10..12 => spec["nodeSelector"]["disk"] = json!("fast"),
            12 => spec["tolerations"] = json!([{"key": "dedicated", "operator": "Exists"}]),
            13 => spec["volumes"] = json!([{"name": "scratch", "emptyDir": {}}]),
            _ => {}
        }
        if let Some((class, _)) = PRIORITIES.get(random.usize(..10)) {
            spec["priorityClassName"] = json!(class);
        }
        let (is_job, has_disk) = (has_jobs && (7..10).contains(&kind), (10..15).contains(&kind));
        if has_disk {
            spec["volumes"] = json!([{"name": "disk", "persistentVolumeClaim": {"claimName": app}}]);
        }
        let mut chosen: Vec<(String, String)> = Vec::new();
        for _ in 0..if kind == 0 || has_disk {
            1
        } else if is_job {
            random.usize(1..=2)
        } else {
            random.usize(1..=3)
        } {
            let suits = |host: &&mut Host| {
                host.free >= cpu
                    && (!host.is_tainted || rule == 12)
                    && match rule {
                        0..3 | 7 => chosen.iter().all(|(name, _)| *name != host.name),
                        3..7 => chosen.iter().all(|(_, zone)| *zone != host.zone),
                        8 => !host.has_port,
                        10..12 => host.is_fast,
                        _ => true,
                    }
            };
            let Some(host) = random.choice(hosts.iter_mut().filter(suits).collect::<Vec<_>>()) else { break };
            (host.free, host.has_port) = (host.free - cpu, host.has_port || rule == 8);
            host.disks += u32::from(has_disk);
            chosen.push((host.name.clone(), host.zone.clone()));
        }
        if chosen.is_empty() {
            return;
        }
        let (namespace, replicas) = (self.namespace.clone(), json!({"spec": {"replicas": chosen.len()}}));
        let workload = match kind {
            0 => merged(objects::pod(&namespace, app, spec), json!({"metadata": {"labels": {"app": app}}})),
            1..7 => {
                let set = merged(objects::workload("StatefulSet", &namespace, app, spec), replicas);
                merged(set, self.storage(random, app, &chosen))
            }
            _ if is_job => job(random, objects::workload("Job", &namespace, app, spec), chosen.len()),
            _ => merged(objects::deployment(&namespace, app, spec), replicas),
        };
        if has_disk {
            self.add_disk(app);
        }
        self.objects.push(workload);
        self.add_budgets(random, app, chosen.len());
        self.hosts.insert(app.to_owned(), chosen.into_iter().map(|(name, _)| name).collect());
    }

    /// Gives each replica a volume in its zone, or now and then on its node, and returns the StatefulSet's part.
    fn storage(&mut self, random: &mut Rng, app: &str, hosts: &[(String, String)]) -> Value {
        let policy = if random.bool() { "Parallel" } else { "OrderedReady" };
        let (sort, modes) = (random.u8(..6), json!(["ReadWriteOnce"]));
        let claim =
            json!({"accessModes": modes, "storageClassName": "", "resources": {"requests": {"storage": "1Gi"}}});
        for (ordinal, (node, zone)) in hosts.iter().enumerate().filter(|_| sort < 4) {
            let (name, namespace) = (format!("data-{app}-{ordinal}"), &self.namespace);
            let (key, value) = if sort == 0 { (HOSTNAME, node) } else { (ZONE, zone) };
            let term = json!({"matchExpressions": [{"key": key, "operator": "In", "values": [value]}]});
            self.objects.push(json!({
                "apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": format!("{namespace}-{name}")},
                "spec": {
                    "accessModes": modes, "capacity": {"storage": "1Gi"}, "local": {"path": "/data"},
                    "claimRef": {"namespace": namespace, "name": name},
                    "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
                },
            }));
            self.objects.push(json!({
                "apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"namespace": namespace, "name": name},
                "spec": merged(claim.clone(), json!({"volumeName": format!("{namespace}-{name}")})),
            }));
        }
        let templates = (sort < 4).then(|| json!([{"metadata": {"name": "data"}, "spec": claim}]));
        json!({"spec": {"podManagementPolicy": policy, "volumeClaimTemplates": templates}})
    }

    /// A ReadWriteOnce volume of the CSI driver, with its PVC.
    fn add_disk(&mut self, app: &str) {
        let (namespace, modes, size) = (&self.namespace, json!(["ReadWriteOnce"]), json!({"storage": "1Gi"}));
        let volume = format!("{namespace}-{app}");
        self.objects.push(json!({
            "apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": volume},
            "spec": {
                "accessModes": modes, "capacity": size, "csi": {"driver": DRIVER, "volumeHandle": volume},
                "claimRef": {"namespace": namespace, "name": app},
            },
        }));
        self.objects.push(json!({
            "apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"namespace": namespace, "name": app},
            "spec": {"accessModes": modes, "storageClassName": "", "volumeName": volume, "resources": {"requests": size}},
        }));
    }

    /// The driver reports no attach limit, or one that leaves each node at most one more volume.
    fn add_drivers(&mut self, random: &mut Rng, hosts: &[Host]) {
        let has_limits = random.bool();
        self.objects.extend(hosts.iter().map(|host| {
            let limit = has_limits.then(|| json!({"count": (host.disks + random.u32(..2)).max(1)}));
            json!({
                "apiVersion": "storage.k8s.io/v1", "kind": "CSINode", "metadata": {"name": host.name},
                "spec": {"drivers": [{"name": DRIVER, "nodeID": host.name, "allocatable": limit}]},
            })
        }));
    }

    /// Now and then a quota that is just used up or overdrawn, or a webhook whose Service has no pod.
    fn add_admission(&mut self, random: &mut Rng) {
        let daemon_pods = if self.objects.iter().any(|it| it["kind"] == "DaemonSet") { self.nodes.len() } else { 0 };
        let (namespace, pods) = (&self.namespace, daemon_pods + self.hosts.values().map(Vec::len).sum::<usize>());
        let quota = |pods: usize| {
            json!({
                "apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"namespace": namespace, "name": "pods"},
                "spec": {"hard": {"pods": pods}},
            })
        };
        let webhook = |policy: &str| {
            let service = json!({
                "apiVersion": "v1", "kind": "Service", "metadata": {"namespace": namespace, "name": "guard"},
                "spec": {"selector": {"app": "guard"}, "ports": [{"port": 443}]},
            });
            let configuration = json!({
                "apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration",
                "metadata": {"name": namespace},
                "webhooks": [{
                    "name": "guard.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None",
                    "failurePolicy": policy, "clientConfig": {"service": {"namespace": namespace, "name": "guard"}},
                    "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
                    "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}],
                }],
            });
            vec![service, configuration]
        };
        self.later = match random.u8(..20) {
            0..3 => vec![quota(pods)],
            3 => vec![quota(pods - 1)],
            4 => webhook("Fail"),
            5..7 => webhook("Ignore"),
            _ => Vec::new(),
        };
    }

    fn add_budgets(&mut self, random: &mut Rng, app: &str, replicas: usize) {
        let specs = match random.u8(..30) {
            0..5 => vec![json!({"maxUnavailable": 1})],
            5..7 => vec![json!({"minAvailable": 1})],
            7 => vec![json!({"minAvailable": "50%"})],
            8 => vec![json!({"maxUnavailable": "34%"})],
            9 => vec![json!({"minAvailable": replicas})],
            10 if random.bool() => vec![json!({"maxUnavailable": 1}); 2],
            _ => Vec::new(),
        };
        self.objects.extend(specs.into_iter().enumerate().map(|(number, spec)| {
            json!({
                "apiVersion": "policy/v1", "kind": "PodDisruptionBudget",
                "metadata": {"namespace": self.namespace, "name": format!("{app}-{number}")},
                "spec": merged(spec, json!({"selector": {"matchLabels": {"app": app}}})),
            })
        }));
    }
}

fn job(random: &mut Rng, workload: Value, pods: usize) -> Value {
    let spec =
        json!({"parallelism": pods, "backoffLimit": random.u32(..3), "template": {"spec": {"restartPolicy": "Never"}}});
    let mut job = merged(workload, json!({"apiVersion": "batch/v1", "spec": spec}));
    job["spec"].as_object_mut().unwrap().remove("selector");
    job
}

impl Host {
    fn node(&self, sample: &str) -> Value {
        let labels = json!({"sample": sample, ZONE: self.zone, "disk": if self.is_fast { "fast" } else { "slow" }});
        let room = json!({"cpu": format!("{}m", self.free)});
        let taints = self.is_tainted.then(|| json!([{"key": "dedicated", "effect": "NoSchedule"}]));
        let own = json!({"spec": {"taints": taints}, "status": {"capacity": room, "allocatable": room}});
        merged(objects::node(&self.name, labels), own)
    }
}
