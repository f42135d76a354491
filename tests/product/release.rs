//! `scripts/release`, run on the binary under test so that it needs no second build.

use std::process::Command;

use serde_json::Value;

use crate::support::{Bayplan, Output, run, tool};

const VERSION: &str = env!("CARGO_PKG_VERSION");

fn release(args: &[&str]) -> Output {
    run(Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/release")).args(args))
}

#[test]
fn a_tag_must_name_the_version() {
    assert_eq!(release(&["version", &format!("v{VERSION}")]).success().stdout.trim(), VERSION);
    assert!(release(&["version", "v0.0.0"]).expect_code(1).stderr.contains("the tag is v0.0.0"));
}

#[test]
#[ignore = "needs helm"]
fn the_archive_that_the_krew_manifest_names_installs_and_runs() {
    let user = Bayplan::new();
    let dist = user.path("dist");
    release(&["archive", &dist, env!("CARGO_BIN_EXE_bayplan")]).success();
    release(&["assemble", &dist, "Example/bayplan"]).success();
    let in_dist = |mut command: Command, args: &[&str]| run(command.args(args).current_dir(&dist)).success().stdout;
    let read = |name: &str| std::fs::read_to_string(format!("{dist}/{name}")).unwrap();
    in_dist(Command::new("shasum"), &["-a", "256", "--check", "SHA256SUMS"]);

    let manifest: Value = serde_saphyr::from_str(&read("bayplan.yaml")).unwrap();
    let platform = &manifest["spec"]["platforms"][0];
    let [os, arch] = ["os", "arch"].map(|name| platform["selector"]["matchLabels"][name].as_str().unwrap());
    assert!(["linux", "darwin"].contains(&os) && ["amd64", "arm64"].contains(&arch), "{platform}");
    let archive = format!("bayplan-{VERSION}-{os}-{arch}.tar.gz");
    assert_eq!(platform["uri"], format!("https://github.com/Example/bayplan/releases/download/v{VERSION}/{archive}"));
    assert!(read("SHA256SUMS").contains(&format!("{}  {archive}\n", platform["sha256"].as_str().unwrap())));

    in_dist(Command::new("tar"), &["-xzf", &archive]);
    let installed = Command::new(format!("{dist}/{}", platform["bin"].as_str().unwrap()));
    assert_eq!(in_dist(installed, &["--version"]), format!("bayplan {VERSION}\n"));
    let rendered = in_dist(Command::new(tool("helm")), &["template", &format!("bayplan-{VERSION}.tgz")]);
    assert!(rendered.contains(&format!("image: \"ghcr.io/example/bayplan:{VERSION}\"")));
}
