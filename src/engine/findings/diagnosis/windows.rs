//! Signs that a workload is meant for Windows. Without one, it is taken to be for Linux.

use crate::engine::findings::{RuleContext, Spec};
use crate::engine::model::{Taint, Text, label};
use crate::engine::placement::NodeSet;

impl Spec {
    fn declared_os(&self) -> Option<&Text> {
        self.profile.own.os.as_ref().or_else(|| self.template.as_ref()?.labels.get(label::OS))
    }

    /// Its spec says so in as many words.
    pub fn names_windows(&self) -> bool {
        let says_windows = |text: &str| text.to_lowercase().contains("windows") || text.contains("runhcs");
        self.declared_os().map_or_else(
            || {
                self.template.as_ref().is_some_and(|template| template.needs.looks_windows)
                    || self.profile.own.runtime_class.as_deref().is_some_and(says_windows)
                    || self
                        .profile
                        .requirements()
                        .any(|wanted| !wanted.accepts(None) && wanted.values.iter().any(|value| says_windows(value)))
            },
            |os| os == "windows",
        )
    }
}

/// Its spec says so, it asks for the Windows nodes, or it runs on one.
pub fn is_for_windows(cx: &RuleContext, spec: &Spec) -> bool {
    let has_windows = || cx.ask(&spec.profile, |_, nodes| !nodes.windows().is_empty());
    if spec.names_windows() || spec.declared_os().is_some() || !has_windows() {
        return spec.names_windows();
    }
    let windows = cx.nodes().windows();
    let selected = spec.profile.selected(cx.nodes());
    let is_tolerated_os = |(taint, tainted): (&Taint, &NodeSet)| {
        let is_about_os =
            taint.key == "os" || taint.key.ends_with("/os") || taint.to_string().to_lowercase().contains("win");
        let by_name = spec.profile.tolerations().filter(|toleration| !toleration.is_wildcard());
        is_about_os && tainted.is_subset(windows) && taint.is_tolerated_by(by_name)
    };
    let running_on =
        cx.subject.pods.iter().filter(|pod| pod.running && pod.trouble.is_none()).filter_map(|pod| pod.node.as_ref());
    !selected.is_empty() && selected.is_subset(windows)
        || cx.nodes().taints().iter().any(is_tolerated_os)
        || cx.nodes().named(running_on).intersects(windows)
}
