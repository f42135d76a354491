//! Keeps a fix from sending pods where they would raise another finding.

use super::draft::Draft;
use crate::engine::findings::diagnosis::policy::{is_shut_out_by, node_policies};
use crate::engine::findings::diagnosis::windows;
use crate::engine::model::{Operator, Requirement, Taint, Toleration, label};
use crate::engine::placement::{NodeSet, Profile};

impl Draft<'_> {
    /// Adds what keeps the next pods off Windows, within their policies, and off nodes that are meant for others.
    pub(super) fn within_bounds(mut self) -> Option<Self> {
        let Self { cx, spec, .. } = self;
        let nodes = cx.nodes();
        if self.would_enter(nodes.windows())? && !windows::is_for_windows(cx, spec) {
            self = self.pin(label::OS, "linux");
        }
        if !spec.is_scheduled() {
            return Some(self);
        }
        for policy in node_policies(cx).filter(|_| !cx.is_default_template()) {
            let theirs = nodes.matching_labels(&policy.node_selector);
            if policy.covers(&cx.subject.key) && self.would_enter(&nodes.outside(&theirs))? {
                self = self.pin_all(&policy.node_selector);
            } else if is_shut_out_by(cx, policy) && self.would_enter(&theirs)? {
                self = self.avoid(Requirement::each_of(&policy.node_selector).next()?);
            }
        }
        // A cluster's own add-ons tolerate everything on purpose.
        let is_add_on = cx.subject.key.namespace == "kube-system" || self.own.host_network;
        if is_add_on { Some(self) } else { self.off_reserved_nodes() }
    }

    /// Whether the fix makes these nodes eligible, or restarts pods that are off them now and could land there.
    fn would_enter(&self, forbidden: &NodeSet) -> Option<bool> {
        if forbidden.is_empty() {
            return Some(false);
        }
        let open = self.profile()?.eligible(self.cx.nodes()).and(forbidden);
        let is_off_them_now =
            || self.cx.subject.live_pods().next().is_some() && !self.cx.occupied().intersects(forbidden);
        Some(!open.is_subset(&self.spec.eligible) || !open.is_empty() && is_off_them_now())
    }

    #[must_use]
    pub fn avoid(self, unwanted: Requirement) -> Self {
        self.require(&Requirement { operator: Operator::NotIn, ..unwanted })
    }

    /// A wildcard toleration would let the next pod onto the control plane, or a cordoned node, although others are open.
    pub fn off_reserved_nodes(self) -> Option<Self> {
        let (nodes, profile) = (self.cx.nodes(), self.profile()?);
        if !self.spec.is_scheduled() || !profile.tolerations().any(Toleration::is_wildcard) {
            return Some(self);
        }
        let mut strict = profile.clone();
        let lists = strict.added.iter_mut().map(|added| &mut added.tolerations).chain([&mut strict.own.tolerations]);
        lists.for_each(|tolerations| tolerations.retain(|toleration| !toleration.is_wildcard()));
        let (unreserved, all) = (strict.eligible(nodes), profile.eligible(nodes));
        if unreserved.is_empty() || unreserved == all {
            return Some(self);
        }
        if self.own.tolerations.iter().any(Toleration::is_wildcard) {
            return Some(self.without_wildcard());
        }
        // The wildcard is its operator's or a webhook's, so only a label can keep it away.
        Some(role_labels(&strict, &all, nodes.taints().iter()).iter().fold(self, |draft, role| {
            let wanted = Requirement { operator: Operator::DoesNotExist, ..Requirement::exists(&role.key) };
            let kept = draft.clone();
            Some(draft.require(&wanted)).filter(|draft| draft.edits().is_some()).unwrap_or(kept)
        }))
    }
}

/// The taints of node roles, such as the control plane's, that only a wildcard gets past: each is a label too.
fn role_labels<'a>(
    strict: &Profile,
    open: &NodeSet,
    taints: impl Iterator<Item = (&'a Taint, &'a NodeSet)>,
) -> Vec<&'a Taint> {
    let passed = taints.filter(|(taint, tainted)| tainted.intersects(open) && strict.is_blocked_by(taint));
    passed.map(|(taint, _)| taint).filter(|taint| taint.key.starts_with(label::ROLE_PREFIX)).collect()
}
