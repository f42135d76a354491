//! For each finding and each kind of workload, the first fix is run as printed. The real controllers then place every
//! pod, and no error or warning is left.

mod faults;
mod shapes;

use serde_json::{Value, json};

use self::faults::Fault;
use self::shapes::Shape;
use crate::support::objects::{self, merged};
use crate::support::{Api, Bayplan, ControlPlane, Kubelets, alarms, elements, eventually, eventually_eq, run, text};

const NONE: [&str; 0] = [];
const SHELLS_AT_ONCE: usize = 4;

/// One workload, with a namespace and nodes of its own.
struct Cell<'a> {
    name: String,
    fault: &'a Fault,
    shape: Shape,
    object: Value,
}

impl<'a> Cell<'a> {
    fn new(fault: &'a Fault, shape: Shape) -> Self {
        let name = format!("{}-{shape:?}", fault.code).to_lowercase();
        let pod_spec = merged(fault.pod_spec.clone(), json!({"nodeSelector": {"cell": name}}));
        Self { object: shape.object(&name, &pod_spec), name, fault, shape }
    }

    fn fill_in(&self, value: &Value) -> Value {
        serde_json::from_str(&value.to_string().replace("CELL", &self.name)).unwrap()
    }

    fn add_nodes(&self, api: &Api, stage: &str, nodes: &[Value]) {
        for (number, node) in nodes.iter().enumerate() {
            let plain = objects::node(&format!("{}-{stage}-{number}", self.name), json!({"cell": self.name}));
            api.create(&merged(plain, self.fill_in(node)));
        }
    }

    fn pods(&self, api: &Api) -> Vec<Value> {
        let listed = api.list(&format!("/api/v1/namespaces/{}/pods?fieldSelector=status.phase!=Succeeded", self.name));
        listed.into_iter().map(|pod| merged(pod, json!({"apiVersion": "v1", "kind": "Pod"}))).collect()
    }

    /// Whether the controllers and the scheduler have gone as far as the fault lets them.
    fn has_met_its_fault(&self, api: &Api) -> bool {
        let pods = self.pods(api);
        match self.fault.code {
            "no-matching-node" | "taint-not-tolerated" if self.shape == Shape::DaemonSet => true,
            "no-matching-node" | "taint-not-tolerated" | "unschedulable" | "wrong-platform" => {
                !pods.is_empty() && pods.iter().all(|pod| pod["status"]["conditions"][0]["type"] == "PodScheduled")
            }
            _ => self.shape.is_settled(api, &self.object, &pods),
        }
    }

    fn first_command<'f>(&self, findings: &'f [Value]) -> Option<&'f str> {
        let subject = format!("{}/{}/app", text(&self.object["kind"]), self.name);
        let finding = findings.iter().find(|it| it["subject"] == subject && it["code"] == self.fault.code)?;
        finding["fixes"][0]["command"].as_str()
    }
}

fn wait_for_each(what: &str, cells: &[Cell], holds: impl Fn(&Cell) -> bool) {
    let mut left: Vec<&Cell> = cells.iter().collect();
    eventually_eq(what, NONE, || {
        left.retain(|cell| !holds(cell));
        left.iter().map(|cell| cell.name.clone()).collect::<Vec<_>>()
    });
}

fn set_up(api: &Api, cells: &[Cell]) {
    api.create(&objects::crd("operators.coreos.com", "v1alpha1", "CatalogSource", "Namespaced"));
    for cell in cells {
        api.create(&objects::namespace(&cell.name));
        cell.add_nodes(api, "first", &cell.fault.first_nodes);
        cell.shape.create(api, &cell.object);
    }
    wait_for_each("the first pods", cells, |cell| cell.has_met_its_fault(api));
    for cell in cells {
        cell.add_nodes(api, "later", &cell.fault.later_nodes);
        if !cell.fault.relabel.is_null() {
            api.label_node(&format!("{}-first-0", cell.name), cell.fault.relabel.clone());
        }
        if !cell.fault.annotations.is_null() {
            api.patch(
                &cell.object,
                &json!({"spec": {"template": {"metadata": {"annotations": cell.fault.annotations}}}}),
            );
            eventually("the rollout", || cell.pods(api).into_iter().find(|pod| pod["spec"]["nodeName"].is_null()));
        }
        if cell.shape == Shape::PausedDeployment {
            api.patch(&cell.object, &json!({"spec": {"paused": true}}));
        }
    }
}

#[test]
#[ignore = "needs a control plane; run scripts/test"]
fn the_first_fix_works_for_every_finding_and_kind() {
    let plane = ControlPlane::start_full();
    let (api, _kubelets, faults) = (&plane.api, Kubelets::start(&plane.api), faults::all());
    let shapes = |fault| Shape::ALL.map(|shape| Cell::new(fault, shape));
    let cells: Vec<Cell> = faults.iter().flat_map(shapes).filter(|it| !it.fault.except.contains(&it.shape)).collect();
    set_up(api, &cells);

    let user = Bayplan::new();
    let policies: Vec<Value> =
        cells.iter().map(|cell| cell.fill_in(&cell.fault.policy)).filter(Value::is_object).collect();
    let settings = user.write("bayplan.yaml", json!({"gracePeriod": "0s", "policies": policies}).to_string());
    let flags = ["check", "--kubeconfig", plane.kubeconfig(), "--context", "test", "--config", &settings, "-o", "json"];
    let check = || elements(&user.run(&flags).json()["findings"]).to_vec();
    let mut findings = Vec::new();
    eventually_eq("a command for every cell", NONE, || {
        findings = check();
        cells
            .iter()
            .filter(|cell| cell.first_command(&findings).is_none())
            .map(|cell| cell.name.clone())
            .collect::<Vec<_>>()
    });

    let repair = |cell: &Cell| {
        let command = cell.first_command(&findings).unwrap();
        println!("{}: {command}", cell.name);
        assert_eq!(command.matches("kubectl ").count(), command.matches("kubectl --context test ").count());
        run(plane.command("sh").args(["-c", command])).success();
        cell.shape.follow(api, &cell.object, &cell.pods(api));
    };
    std::thread::scope(|scope| {
        for share in cells.chunks(cells.len().div_ceil(SHELLS_AT_ONCE)) {
            scope.spawn(|| share.iter().for_each(repair));
        }
    });

    wait_for_each("every pod to run", &cells, |cell| cell.shape.is_settled(api, &cell.object, &cell.pods(api)));
    eventually_eq("no alarm", NONE, || {
        findings = check();
        alarms(&findings)
    });
    let left: Vec<_> = cells.iter().filter(|cell| cell.first_command(&findings).is_some()).map(|it| &it.name).collect();
    assert_eq!(left, NONE, "these still have their finding");
}
