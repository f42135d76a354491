//! Every command, page and route on clusters that are having a bad day, at two sizes: how does the processor time grow?

mod clusters;

use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, Instant};

use self::clusters::SHAPES;
use crate::builder::Builder;
use crate::meter::{children_cpu_seconds, percentile, report, until};
use crate::support::{Bayplan, objects};

const TIME_LIMIT: Duration = Duration::from_secs(30);
const COMMANDS: [(&str, &str); 10] = [
    ("check", "check"),
    ("check of manifests", "check MANIFESTS"),
    ("explain --all", "explain --all"),
    ("a drain", "what-if --node node-1 --drain"),
    ("a pool's roll", "what-if --pool pool-1 --roll"),
    ("a zone's outage", "what-if --having topology.kubernetes.io/zone=zone-0 --outage"),
    ("a relabel", "what-if --node node-1 --label disk=ssd"),
    ("a move", "what-if --workload Deployment/shop/app-*0 --select eks.amazonaws.com/nodegroup=pool-2"),
    ("resilience", "resilience"),
    ("capacity", "capacity"),
];

const ROUTES: &str = "/ /resilience /pools /pools/pool-1 /nodes /nodes/node-1 /workloads /workloads/Deployment/shop/app-0 \
    /findings /policies /labels /search?q=app-1 /api/v1/workloads /api/v1/findings /api/v1/pools /api/v1/nodes /metrics";

/// With `folder`, the files are only written there, for a profiler.
pub fn measure(nodes: usize, folder: Option<&Path>) {
    let bayplan = Bayplan::new();
    for (name, shape) in SHAPES {
        let files = [nodes / 10, nodes].map(|nodes| {
            let mut builder = Builder::new(nodes);
            shape(&mut builder);

            [("cluster", &builder.objects), ("manifests", &builder.manifests())].map(|(what, objects)| {
                let path = folder.unwrap_or(bayplan.home()).join(format!("{name}-{nodes}-{what}.json"));
                std::fs::write(&path, objects::list(objects)).unwrap();
                path.display().to_string()
            })
        });
        for (what, line) in COMMANDS.into_iter().filter(|_| folder.is_none()) {
            let figure = match files.each_ref().map(|files| cpu_seconds(&bayplan, line, files)) {
                [Some(small), Some(large)] => {
                    format!("{small:.2} s, {large:.2} s: {:.0} times", large / small.max(0.01))
                }
                _ => format!("over {} s", TIME_LIMIT.as_secs()),
            };
            report(&format!("{name}: {what}"), figure);
        }
        if folder.is_none() {
            let [(small, _), (large, route)] = files.map(|[cluster, _]| slowest_route(&cluster));
            report(&format!("{name}: the slowest route"), format!("{small:.0} ms, {large:.0} ms: {route}"));
        }
    }
}

/// Its median time in milliseconds.
fn slowest_route(cluster: &str) -> (f64, &'static str) {
    let bayplan = Bayplan::new();
    let server = bayplan.spawn(bayplan.command(&["serve", "--from", cluster, "--assume-complete"]));
    until("the resilience table", || server.get("/metrics").body.contains("\nbayplan_resilience_seconds "));
    let times = ROUTES.split_whitespace().map(|route| (percentile(50, 5, |_| _ = server.get(route).success()), route));
    times.max_by(|a, b| a.0.total_cmp(&b.0)).unwrap()
}

/// `None` if it is stopped at the time limit.
fn cpu_seconds(bayplan: &Bayplan, line: &str, [cluster, manifests]: &[String; 2]) -> Option<f64> {
    let words = line.split(' ').map(|word| if word == "MANIFESTS" { manifests } else { word });
    let args: Vec<&str> = words.chain(["--from", cluster, "--assume-complete"]).collect();
    let (before, start) = (children_cpu_seconds(), Instant::now());
    let mut child = bayplan.command(&args).stdout(Stdio::null()).spawn().unwrap();
    while child.try_wait().unwrap().is_none() && start.elapsed() < TIME_LIMIT {
        std::thread::sleep(Duration::from_millis(10));
    }
    child.kill().unwrap();
    let code = child.wait().unwrap().code()?;
    assert!(code <= 1, "{line} exited with {code}");
    Some(children_cpu_seconds() - before)
}
