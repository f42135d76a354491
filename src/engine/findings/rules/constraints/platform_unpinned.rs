//! `platform-unpinned`: nothing keeps a Linux workload off the cluster's Windows nodes.

use crate::engine::findings::diagnosis::windows;
use crate::engine::findings::fixes::Draft;
use crate::engine::findings::{Evidence, Fault, Fix, Nodes, Row, RuleContext, Spec, SpecSource, Wording};
use crate::engine::model::{Code, Kind, label};
use crate::engine::placement::{NodeIndex, Profile};
use crate::engine::settings::Role;

#[derive(Debug)]
struct Unpinned {
    /// The Windows nodes that it may use.
    open: Nodes,
}

pub fn check(cx: &RuleContext) -> Vec<Fault> {
    let subject = cx.subject;
    // Overrides and default templates are not the whole spec, and an operator's own workloads speak for themselves.
    if subject.role().is_some_and(|role| role != Role::Operand) || !subject.children.is_empty() {
        return Vec::new();
    }
    let is_unpinned = |spec: &&Spec| {
        spec.written.name.is_empty()
            && (spec.source != SpecSource::BoundPod || !subject.key.is(Kind::Pod))
            && spec.profile.own.node_name.is_none()
            && cx.ask(&spec.profile, may_use_windows)
            && !windows::is_for_windows(cx, spec)
    };
    let fault = |spec: &Spec| {
        let open = Nodes::of(cx.nodes(), &cx.nodes().windows().clone().and(&spec.eligible));
        let fault = Fault::new(Code::PlatformUnpinned, "os not pinned", Unpinned { open });
        fault.of(spec).about([label::OS.into()]).at(spec.selector_path())
    };
    subject.specs.iter().find(is_unpinned).map(fault).into_iter().collect()
}

fn may_use_windows(profile: &Profile, nodes: &NodeIndex) -> bool {
    !nodes.windows().is_empty() && profile.eligible(nodes).intersects(nodes.windows())
}

impl Evidence for Unpinned {
    fn say(&self, wording: &Wording) -> String {
        let open = wording.counted(&self.open);
        format!("It does not select {}=\"linux\", so its pods may land on Windows: {open}.", label::OS)
    }

    fn rows(&self, wording: &Wording) -> Vec<Row> {
        vec![("Does not select", format!("{}=\"linux\"", label::OS)), ("Windows nodes", wording.counted(&self.open))]
    }

    fn fixes(&self, cx: &RuleContext, spec: &Spec) -> Vec<Option<Fix>> {
        vec![Draft::new(cx, spec).pin(label::OS, "linux").offer()]
    }
}
