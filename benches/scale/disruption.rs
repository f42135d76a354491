//! What-ifs that take nodes away, and the resilience table that the server works out by itself.

use crate::cluster;
use crate::meter::{metric, percentile, report, until};
use crate::support::{Server, elements, text};

pub fn measure(server: &Server) {
    let page = || _ = server.get("/workloads").success();
    let is_done = || metric(server, "bayplan_resilience_seconds").is_some();
    let meanwhile = (!is_done()).then(|| percentile(95, 40, |_| page())).filter(|_| !is_done());
    until("the resilience table", is_done);
    let (seconds, rows) = (metric(server, "bayplan_resilience_seconds").unwrap(), server.items("/api/v1/resilience"));
    let safe = rows.iter().filter(|row| row["outcome"] == "safe").count();
    report("the resilience table", format!("{seconds:.1} s for {} rows, {safe} of them safe", rows.len()));
    let meanwhile = meanwhile.map_or_else(|| "it was done too soon".to_owned(), |p95| format!("{p95:.0} ms"));
    report(
        "/workloads, p95, while it is worked out and after",
        format!("{meanwhile}, {:.0} ms", percentile(95, 40, |_| page())),
    );

    let what_if = |what: &str, count: usize, query: &dyn Fn(usize) -> String| {
        let p95 = percentile(95, count, |number| _ = server.get(&format!("/what-if?{}", query(number))).success());
        let answer = server.json(&format!("/api/v1/what-if?{}", query(0)));
        let pods = answer["pods"].as_array().map_or(0, Vec::len);
        report(&format!("what-if: {what}, p95"), format!("{p95:.0} ms; {} with {pods} pods", text(&answer["outcome"])));
    };
    what_if("one node's drain", 40, &|number| format!("node={}&action=drain", cluster::node_name(number + 1)));
    what_if("a zone's outage", 6, &|number| format!("having={}%3Dzone-{}&action=outage", cluster::ZONE, number % 3));
    what_if("a pool's roll", 6, &|number| format!("pool=pool-{}&action=roll", number + 7));

    until("the capacity table", || metric(server, "bayplan_capacity_seconds").is_some());
    let (seconds, pools) = (metric(server, "bayplan_capacity_seconds").unwrap(), server.items("/api/v1/capacity"));
    let removable: usize = pools.iter().map(|pool| elements(&pool["removable"]).len()).sum();
    report("the capacity table", format!("{seconds:.1} s for {} pools, {removable} nodes removable", pools.len()));
    let workloads = server.json("/api/v1/workloads?kind=Deployment&limit=500");
    let subjects: Vec<&str> = elements(&workloads["items"]).iter().map(|it| text(&it["subject"])).collect();
    let explain = |number: usize| _ = server.get(&format!("/api/v1/workloads/{}", subjects[number])).success();
    report("explain, with the count of more replicas, p95", format!("{:.0} ms", percentile(95, 40, explain)));
    what_if("a move of a twentieth of the workloads", 3, &|number| {
        let patterns = (0..10).step_by(2).map(|tens| format!("workload=Deployment/*/service-*{tens}{number}&"));
        patterns.collect::<String>() + &format!("select={}%3Dpool-9", cluster::POOL)
    });
}
