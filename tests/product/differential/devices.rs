//! Random ResourceSlices, and random claims to allocate from them.

use serde_json::{Value, json};

use super::dice::Dice;
use super::workloads::Workload;
use crate::support::objects::{self, merged};

pub const ALPHA_GATES: &str = "--feature-gates=DRAPartitionableDevices=true,DRADeviceTaints=true,DRAConsumableCapacity=true,DRAExtendedResource=true";

const NODES: usize = 10;
const NAMESPACE: &str = "ml";
const GPU: &str = "gpu.example.com";
const NIC: &str = "nic.example.com";
const NUMA: &str = "topology.example.com/numa";
const EXTENDED: &str = "example.com/gpu";

/// These have an answer for a device of either driver.
const TOTAL_SELECTORS: &[&str] = &[
    "has(GPU.model) && GPU.model == 'h100'",
    "GPU.?model.orValue('') in ['a100', 'l4']",
    "has(GPU.model) && GPU.model.upperAscii() == 'H100'",
    "GPU.?model.orValue('') == 'H100'",
    "'gpu.example.com' in device.attributes",
    "device.attributes['topology.example.com'].?numa.orValue(-1) == 1",
    "has(GPU.index) && GPU.index % 2 == 0",
    "'memory' in device.capacity[device.driver] && MEMORY.compareTo(quantity('40Gi')) >= 0",
    "has(GPU.firmware) && GPU.firmware.isGreaterThan(semver('1.9.0'))",
    "device.attributes.exists(domain, 'fast' in device.attributes[domain])",
    "device.driver.startsWith('nic') || has(GPU.ecc)",
];

/// These fail on some GPUs.
const GPU_SELECTORS: &[&str] = &[
    "GPU.model.matches('^[ah]100$')",
    "GPU.index > 1",
    "GPU.index == '1'",
    "GPU.ecc",
    "GPU.ecc || GPU.model == 'l4'",
    "cel.bind(gpu, GPU, gpu.model != 'l4' && gpu.index < 3)",
    "MEMORY.isLessThan(quantity('80G'))",
    "MEMORY == quantity('81920Mi')",
    "MEMORY.sub(quantity('24Gi')).isGreaterThan(quantity('0'))",
    "GPU.firmware.major() == 2",
    "GPU.firmware.compareTo(semver('2.0.0')) < 0",
    "GPU.firmware == '1.10.0'",
    "GPU.firmware != '1.10.0'",
    "GPU.modle == 'h100'",
];

pub struct Generator<'a> {
    pub dice: &'a mut Dice,
    /// Counters, taints, shared capacity and extended resources, which are alpha in Kubernetes 1.34.
    pub alpha: bool,
}

fn resource(kind: &str, name: &str, spec: Value) -> Value {
    let mut object =
        json!({"apiVersion": "resource.k8s.io/v1", "kind": kind, "metadata": {"name": name}, "spec": spec});
    if kind.starts_with("ResourceClaim") {
        object["metadata"]["namespace"] = json!(NAMESPACE);
    }
    object
}

fn slice(name: &str, driver: &str, pool: Value, rest: Value) -> Value {
    let pool = merged(json!({"generation": 2, "resourceSliceCount": 1}), pool);
    resource("ResourceSlice", name, merged(json!({"driver": driver, "pool": pool}), rest))
}

fn selectors(expressions: &[&str]) -> Value {
    let expand = |expression: &&str| {
        let expression = expression.replace("GPU", "device.attributes['gpu.example.com']");
        json!({"cel": {"expression": expression.replace("MEMORY", "device.capacity['gpu.example.com'].memory")}})
    };
    expressions.iter().map(expand).collect()
}

impl Generator<'_> {
    /// In the order in which they can be created.
    pub fn cluster(&mut self) -> Vec<Value> {
        let labels = json!({"metadata": {"labels": {"resource.kubernetes.io/admin-access": "true"}}});
        let mut gpu_class = json!({"selectors": selectors(&["device.driver == 'gpu.example.com'"])});
        if self.alpha {
            gpu_class["extendedResourceName"] = json!(EXTENDED);
        }
        let mut all = vec![
            merged(objects::namespace(NAMESPACE), labels),
            resource("DeviceClass", "gpu", gpu_class),
            resource("DeviceClass", "nic", json!({"selectors": selectors(&["device.driver == 'nic.example.com'"])})),
            resource("DeviceClass", "any", json!({})),
        ];
        (0..NODES).for_each(|number| all.extend(self.node(number)));
        let rack =
            json!({"nodeSelectorTerms": [{"matchExpressions": [{"key": "rack", "operator": "In", "values": ["r1"]}]}]});
        let devices = json!([self.nic("nic-0"), self.nic("nic-1")]);
        all.push(slice("rack", NIC, json!({"name": "rack"}), json!({"nodeSelector": rack, "devices": devices})));
        all.push(slice(
            "everywhere",
            NIC,
            json!({"name": "all"}),
            json!({"allNodes": true, "devices": [self.nic("nic-0")]}),
        ));
        let slices: Vec<Value> = all.iter().filter(|it| it["spec"]["pool"]["generation"] == 2).cloned().collect();
        slices.iter().for_each(|slice| all.extend(self.holder(slice)));
        all
    }

    /// A node has at most one current slice of GPUs, since the scheduler of 1.34 tries slices in no fixed order.
    fn node(&mut self, number: usize) -> Vec<Value> {
        let name = format!("n{number}");
        let mut node = objects::node(&name, json!({"rack": format!("r{}", number % 3)}));
        let mut pool = json!({"name": name});
        if number == 0 {
            node["spec"]["taints"] = json!([{"key": "updating", "effect": "NoSchedule"}]);
            pool["resourceSliceCount"] = json!(2);
        }
        if self.alpha && number == 1 {
            node["status"]["allocatable"][EXTENDED] = json!("2");
        }
        let mut made = vec![node];
        if number < NODES - 2 {
            let (model, is_partitioned) =
                (self.dice.pick(&["h100", "a100", "l4"]), self.alpha && self.dice.percent(40));
            let devices: Vec<Value> =
                (0..self.dice.roll(1..=6)).map(|at| self.gpu(at, model, is_partitioned)).collect();
            let mut spec = json!({"nodeName": name, "devices": devices});
            if is_partitioned {
                spec["sharedCounters"] = json!([{"name": "board", "counters": {"slots": {"value": "4"}}}]);
            }
            made.push(slice(&format!("{name}-gpus"), GPU, pool, spec));
        }
        if (1..4).contains(&number) {
            let stale = json!({"nodeName": name, "devices": [self.gpu(7, "h100", false)]});
            made.push(slice(&format!("{name}-stale"), GPU, json!({"name": name, "generation": 1}), stale));
        }
        if self.dice.percent(50) {
            let spec = json!({"nodeName": name, "devices": [self.nic("nic-0")]});
            made.push(slice(&format!("{name}-nics"), NIC, json!({"name": name}), spec));
        }
        made
    }

    fn gpu(&mut self, index: usize, usual_model: &str, is_partition: bool) -> Value {
        let dice = &mut *self.dice;
        let mut device = json!({
            "name": format!("gpu-{index}"),
            "attributes": {
                "model": {"string": if dice.percent(80) { usual_model } else { "h100" }},
                "gpu.example.com/index": {"int": index},
                "firmware": {"version": dice.pick(&["1.9.0", "1.10.0", "2.0.0-rc.1", "2.1.0"])},
            },
            "capacity": {"memory": {"value": dice.pick(&["24Gi", "40Gi", "80Gi"])}},
        });
        if dice.percent(90) {
            device["attributes"][NUMA] = json!({"int": dice.roll(0..=1)});
        } else if is_partition {
            // The scheduler keeps counting a partition that fails a constraint, and tries pools in random order. So for a
            // partition without the attribute, its own answer differs from one attempt to the next.
            device["attributes"][NUMA] = json!({"int": 0});
        }
        if dice.percent(85) {
            device["attributes"]["ecc"] = json!({"bool": dice.percent(70)});
        }
        if is_partition {
            let slots = dice.pick(&["1", "2", "4"]);
            device["consumesCounters"] = json!([{"counterSet": "board", "counters": {"slots": {"value": slots}}}]);
        }
        if self.alpha && dice.percent(15) {
            device["taints"] = json!([{"key": "unhealthy", "effect": dice.pick(&["NoSchedule", "NoExecute"])}]);
        }
        device
    }

    fn nic(&mut self, name: &str) -> Value {
        let mut device = json!({"name": name, "attributes": {NUMA: {"int": self.dice.roll(0..=1)}}});
        if self.dice.percent(50) {
            device["attributes"]["fast"] = json!({"bool": true});
        }
        if self.alpha && self.dice.percent(70) {
            let policy = self.dice.pick(&[
                Value::Null,
                json!({"default": "2", "validRange": {"min": "2", "max": "8", "step": "2"}}),
                json!({"default": "1", "validValues": ["1", "5"]}),
            ]);
            device["allowMultipleAllocations"] = json!(true);
            device["capacity"] = json!({"lanes": {"value": "10", "requestPolicy": policy}});
        }
        device
    }

    /// An allocated claim that holds some of a slice's devices.
    fn holder(&mut self, slice: &Value) -> Option<Value> {
        let spec = &slice["spec"];
        let held = spec["devices"].as_array()?.iter().filter(|_| self.dice.percent(30));
        let result = |device: &Value| {
            let mut result = json!({"request": "held", "driver": spec["driver"], "pool": spec["pool"]["name"], "device": device["name"]});
            if device["allowMultipleAllocations"] == true {
                result["shareID"] = json!("a0a0a0a0-0000-4000-8000-000000000000");
                result["consumedCapacity"] = json!({"lanes": "5"});
            }
            result
        };
        let results: Vec<Value> = held.map(result).collect();
        results.first()?;
        let request = json!({"name": "held", "exactly": {"deviceClassName": "any", "count": results.len()}});
        let name = format!("holds-{}", slice["metadata"]["name"].as_str()?);
        let claim = resource("ResourceClaim", &name, json!({"devices": {"requests": [request]}}));
        Some(merged(claim, json!({"status": {"allocation": {"devices": {"results": results}}}})))
    }

    /// A Deployment with claim templates, and a probe with the claims that they would make. The objects that the two
    /// refer to are added to `cluster`.
    pub fn workload(&mut self, number: usize, cluster: &mut Vec<Value>) -> Workload {
        let (name, only_gpus) = (format!("w{number}"), self.dice.percent(55));
        let specs: Vec<Value> = (0..self.dice.pick(&[1, 1, 1, 2])).map(|_| self.claim_spec(only_gpus)).collect();
        let (mut from_templates, mut from_claims) = (Vec::new(), Vec::new());
        for (at, spec) in specs.iter().enumerate() {
            let claim = format!("{name}-{at}");
            cluster.push(resource("ResourceClaimTemplate", &claim, json!({"spec": spec})));
            cluster.push(resource("ResourceClaim", &claim, spec.clone()));
            from_templates.push(json!({"name": format!("c{at}"), "resourceClaimTemplateName": claim}));
            from_claims.push(json!({"name": format!("c{at}"), "resourceClaimName": claim}));
        }
        let mut common = json!({});
        if self.dice.percent(30) {
            common["tolerations"] = json!([{"key": "updating", "operator": "Exists"}]);
        }
        if self.dice.percent(25) {
            common["nodeSelector"] = json!({"rack": self.dice.pick(&["r0", "r1", "r2"])});
        }
        if self.alpha && self.dice.percent(15) {
            let resources = json!({"limits": {EXTENDED: self.dice.roll(1..=3).to_string()}});
            common["containers"] = json!([{"name": "main", "image": "registry.example/app:1", "resources": resources}]);
        }
        let with = |claims: Vec<Value>| merged(common.clone(), json!({"resourceClaims": claims}));
        let object = objects::deployment(NAMESPACE, &name, with(from_templates));
        cluster.push(object.clone());
        let probe = Some(objects::pod(NAMESPACE, &name, with(from_claims)));
        Workload { object, probe, claim: None, template: json!([common, specs]), features: Default::default() }
    }

    /// Whether the scheduler meets an error depends on the order of devices, which is fixed only among GPUs.
    fn claim_spec(&mut self, only_gpus: bool) -> Value {
        let count = self.dice.pick(&[1, 1, 1, 2, 2, 3]);
        let request = |at: usize| {
            let name = format!("r{at}");
            if self.dice.percent(20) {
                let alternative = |name| merged(self.request(only_gpus), json!({"name": name}));
                return json!({"name": name, "firstAvailable": (["a", "b"].map(alternative))});
            }
            let mut exactly = self.request(only_gpus);
            if only_gpus && !self.alpha && self.dice.percent(10) {
                exactly["adminAccess"] = json!(true);
            }
            json!({"name": name, "exactly": exactly})
        };
        let requests: Vec<Value> = (0..count).map(request).collect();
        let mut constraints = Vec::new();
        if self.dice.percent(35) {
            let attribute = if only_gpus && self.dice.percent(50) { "gpu.example.com/model" } else { NUMA };
            let named = if self.dice.percent(30) { json!(["r0"]) } else { json!([]) };
            constraints.push(json!({"matchAttribute": attribute, "requests": named}));
        } else if self.alpha && requests.iter().all(|it| it["exactly"]["count"] == 1) && self.dice.percent(40) {
            constraints.push(json!({"distinctAttribute": NUMA}));
        }
        json!({"devices": {"requests": requests, "constraints": constraints}})
    }

    fn request(&mut self, only_gpus: bool) -> Value {
        let dice = &mut *self.dice;
        let class = if only_gpus { "gpu" } else { dice.pick(&["gpu", "nic", "any"]) };
        let choices = if only_gpus && dice.percent(60) { GPU_SELECTORS } else { TOTAL_SELECTORS };
        let number = dice.pick(&[0, 0, 1, 1, 1, 2]);
        let mut request =
            json!({"deviceClassName": class, "selectors": selectors(&dice.pick_several(choices, number..=number))});
        if only_gpus && dice.percent(12) {
            request["allocationMode"] = json!("All");
        } else {
            request["count"] = json!(if self.alpha && class != "gpu" { 1 } else { dice.pick(&[1, 1, 1, 2, 2, 3]) });
        }
        if self.alpha && dice.percent(25) {
            request["tolerations"] = json!([{"key": "unhealthy", "operator": "Exists", "effect": "NoSchedule"}]);
        }
        if self.alpha && class == "nic" && dice.percent(70) {
            request["capacity"] = json!({"requests": {"lanes": dice.roll(1..=9).to_string()}});
        }
        request
    }
}
