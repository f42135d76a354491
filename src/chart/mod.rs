//! Finds the Helm values that set each workload's selector, tolerations and affinity, by rendering the chart with
//! markers in them. Needs `helm`, and no cluster.

mod candidate;
mod discovery;
mod field;
mod helm;
mod package;
mod probe;
mod render;
mod report;
mod template;
mod values_file;
mod workload;

use std::sync::Arc;

use anyhow::{Context, Result};
use jiff::Timestamp;

pub use self::field::Field;
use self::helm::Helm;
pub use self::helm::Release;
use self::package::Package;
use self::probe::ProbeResults;
use self::render::Renderer;
use self::report::Reporter;
pub use self::report::{Located, Report, Workload};
pub use self::values_file::Goal;
use self::values_file::ValuesFile;
use crate::engine::settings::Settings;

/// `on_render` is told the number of each render as it starts.
pub fn inspect(release: &Release, goal: &Goal, settings: Arc<Settings>, on_render: &dyn Fn(usize)) -> Result<Report> {
    let helm = Helm::new(release, on_render)?;
    let package =
        Package::read(&helm.chart).with_context(|| format!("cannot read the chart {}", release.chart.display()))?;
    let mut values = package.all_defaults();
    package::merge(&mut values, &helm.user_values()?);
    let mut renderer = Renderer::new(helm, settings, &release.namespace)?;
    let candidates = match &renderer.baseline.objects[..] {
        [] => Vec::new(),
        objects => discovery::candidates(&package, &values, objects),
    };
    let results = ProbeResults::run(&mut renderer, candidates, &values)?;
    let file = (!goal.is_empty()).then(|| ValuesFile::build(goal, &results, &values, &mut renderer)).transpose()?;
    let (now, report) = (Timestamp::now(), Report::default());
    let reporter = Reporter { package: &package, values: &values, renderer: &renderer, results: &results, now, report };
    Ok(reporter.finish(goal, file))
}
