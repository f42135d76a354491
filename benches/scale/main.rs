//! Measures the release build beside a raw list and kube-scheduler. docs/performance.md says how to run it.

mod builder;
mod cluster;
mod devices;
mod disruption;
mod etcd;
mod evidence;
mod files;
mod fleet;
mod hub;
mod live;
mod load;
mod meter;
mod optimum;
mod shapes;
#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../../tests/product/support/mod.rs"]
mod support;

use clap::Parser;

#[derive(Parser)]
struct Args {
    /// The cluster has 30 pods for each node.
    #[arg(long, default_value_t = 500)]
    nodes: usize,
    /// How long to churn pods.
    #[arg(long, default_value_t = 600)]
    churn_seconds: u64,
    /// How many recorded clusters the hub serves.
    #[arg(long, default_value_t = 1000)]
    clusters: usize,
    /// Run only these parts.
    #[arg(
        long,
        value_delimiter = ',',
        default_value = "files,start,disruption,requests,idle,churn,pending,relist,history,evidence,fleet,hub,devices,optimum,shapes"
    )]
    parts: Vec<String>,
    /// Only write the files of the `shapes` part, into this folder.
    #[arg(long)]
    save_shapes: Option<std::path::PathBuf>,
    /// Cargo passes this.
    #[arg(long, hide = true)]
    bench: bool,
}

impl Args {
    fn wants(&self, part: &str) -> bool {
        self.parts.iter().any(|wanted| wanted == part)
    }
}

fn main() {
    let args = Args::parse();
    println!("{} nodes, {} pods", args.nodes, args.nodes * cluster::PODS_PER_NODE);
    if args.wants("evidence") {
        evidence::measure();
    }
    if args.wants("fleet") {
        fleet::measure();
    }
    if args.wants("hub") {
        hub::measure(args.clusters);
    }
    if args.wants("devices") {
        devices::measure();
    }
    if args.wants("optimum") {
        optimum::measure();
    }
    if args.wants("shapes") {
        shapes::measure(args.nodes, args.save_shapes.as_deref());
    }
    if args.wants("files") {
        files::measure(args.nodes);
    }
    if args
        .parts
        .iter()
        .any(|part| !["files", "evidence", "fleet", "hub", "devices", "optimum", "shapes"].contains(&part.as_str()))
    {
        live::measure(&args);
    }
}
