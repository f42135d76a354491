//! The lasting constraints that a pod spec puts on nodes, in Kubernetes' own JSON form.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::engine::model::{Labels, Text, interned, kubernetes_form, label, provider, words};

interned!(Labels, Constraints);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
    Gt,
    Lt,
    /// Karpenter only.
    Gte,
    /// Karpenter only.
    Lte,
    #[default]
    #[serde(other)]
    Unknown,
}

kubernetes_form! {
    #[derive(Eq, PartialOrd, Ord, Hash)]
    pub struct Requirement { key: Text, operator: Operator, values: Vec<Text> }

    /// A node selector term. An empty one matches nothing.
    #[derive(Eq, Hash)]
    pub struct Term { match_expressions: Vec<Requirement>, match_fields: Vec<Requirement> }

    /// A LabelSelector. An empty one matches everything.
    #[derive(Eq, Hash)]
    pub struct Selector { match_labels: Labels, match_expressions: Vec<Requirement> }

    #[derive(Eq, PartialOrd, Ord, Hash)]
    pub struct Taint {
        key: Text,
        value: Text,
        effect: Text;
        /// Its node's pool lists it as a startup taint, and the node has not finished joining.
        listed_for_startup: bool
    }

    #[derive(Eq, Hash)]
    pub struct Toleration { key: Text, operator: Text, value: Text, effect: Text, toleration_seconds: Option<i64> }

    #[derive(Eq, Hash)]
    pub struct Constraints {
        node_name: Option<Text>,
        node_selector: Labels,
        /// Required node affinity. `None` matches every node; no terms match none.
        affinity: Option<Vec<Term>>,
        tolerations: Vec<Toleration>,
        runtime_class: Option<Text>,
        /// `spec.os.name`: the scheduler ignores it, the kubelet does not.
        os: Option<Text>,
        host_network: bool,
    }
}

impl Requirement {
    pub fn each_of(selector: &Labels) -> impl Iterator<Item = Self> {
        selector.iter().map(|(key, value)| Self::equals(key, value))
    }

    /// `a="1" and b="2"`.
    pub fn describe_all(selector: &Labels) -> String {
        words::all(Self::each_of(selector))
    }

    pub fn equals(key: &Text, value: &Text) -> Self {
        Self { key: key.clone(), operator: Operator::In, values: vec![value.clone()] }
    }

    pub fn exists(key: &Text) -> Self {
        Self { key: key.clone(), operator: Operator::Exists, values: Vec::new() }
    }

    /// Whether a label with this value, or its absence, satisfies the requirement.
    pub fn accepts(&self, value: Option<&Text>) -> bool {
        let order = || match (value, &self.values[..]) {
            (Some(value), [bound]) => Some(value.parse::<i64>().ok()?.cmp(&bound.parse().ok()?)),
            _ => None,
        };
        match self.operator {
            Operator::In => value.is_some_and(|value| self.values.contains(value)),
            Operator::NotIn => !self.values.is_empty() && !value.is_some_and(|value| self.values.contains(value)),
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
            Operator::Gt => order().is_some_and(|order| order.is_gt()),
            Operator::Lt => order().is_some_and(|order| order.is_lt()),
            Operator::Gte => order().is_some_and(|order| order.is_ge()),
            Operator::Lte => order().is_some_and(|order| order.is_le()),
            Operator::Unknown => false,
        }
    }

    pub fn matches(&self, labels: &Labels) -> bool {
        self.accepts(labels.get(&self.key))
    }
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { key, operator, values } = self;
        let list = || values.iter().map(|value| format!("{value:?}")).collect::<Vec<_>>().join(", ");
        match (operator, &values[..]) {
            (Operator::In, [value]) => write!(f, "{key}={value:?}"),
            (Operator::NotIn, [value]) => write!(f, "{key}!={value:?}"),
            (Operator::In, _) => write!(f, "{key} in ({})", list()),
            (Operator::NotIn, _) => write!(f, "{key} not in ({})", list()),
            (Operator::Exists, _) => write!(f, "{key} (any value)"),
            (Operator::DoesNotExist, _) => write!(f, "{key} (absent)"),
            _ => write!(f, "{key} {operator:?} {}", list()),
        }
    }
}

impl Term {
    pub fn describe_any(terms: &[Self]) -> String {
        terms.iter().map(Self::to_string).collect::<Vec<_>>().join(", or ")
    }

    pub fn of(match_expressions: Vec<Requirement>) -> Self {
        Self { match_expressions, match_fields: Vec::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.match_expressions.is_empty() && self.match_fields.is_empty()
    }

    pub fn matches(&self, name: &Text, labels: &Labels) -> bool {
        !self.is_empty()
            && self.match_expressions.iter().all(|wanted| wanted.matches(labels))
            && self.match_fields.iter().all(|wanted| wanted.accepts(Some(name)))
    }
}

impl fmt::Display for Term {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts: Vec<String> =
            self.match_expressions.iter().chain(&self.match_fields).map(|r| r.to_string()).collect();
        f.write_str(&if parts.is_empty() { "an empty term".to_owned() } else { parts.join(" and ") })
    }
}

impl Selector {
    pub fn is_empty(&self) -> bool {
        self.match_labels.is_empty() && self.match_expressions.is_empty()
    }

    pub fn matches(&self, labels: &Labels) -> bool {
        label::contains_all(labels, &self.match_labels) && self.match_expressions.iter().all(|r| r.matches(labels))
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let all = Requirement::each_of(&self.match_labels).chain(self.match_expressions.iter().cloned()).collect();
        if self.is_empty() { f.write_str("any labels") } else { Term::of(all).fmt(f) }
    }
}

impl Taint {
    pub fn new(key: &str, value: &str, effect: &str) -> Self {
        Self { key: key.into(), value: value.into(), effect: effect.into(), listed_for_startup: false }
    }

    /// The taint that a cordon stands for.
    pub fn cordon() -> Self {
        Self::new(label::UNSCHEDULABLE, "", "NoSchedule")
    }

    pub fn blocks(&self) -> bool {
        self.effect == "NoSchedule" || self.evicts()
    }

    pub fn evicts(&self) -> bool {
        self.effect == "NoExecute"
    }

    /// Set while a node is NotReady, joining or being removed: never something to tolerate on purpose.
    pub fn is_transient(&self) -> bool {
        self.is_for_startup() || provider::PASSING_TAINTS.iter().any(|prefix| self.key.starts_with(prefix))
    }

    /// Set on a new node, until some agent has made it ready for pods.
    pub fn is_for_startup(&self) -> bool {
        self.listed_for_startup
            || self.key.ends_with("agent-not-ready")
            // With the value "true", it mirrors kata-deploy's label and reserves the node for Kata pods.
            || self.key == provider::KATA_RUNTIME && self.value != "true"
            || provider::STARTUP_TAINTS.iter().any(|prefix| self.key.starts_with(prefix))
    }

    pub fn is_tolerated_by<'a>(&self, tolerations: impl IntoIterator<Item = &'a Toleration>) -> bool {
        tolerations.into_iter().any(|toleration| toleration.tolerates(self))
    }
}

impl fmt::Display for Taint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let equals = if self.value.is_empty() { "" } else { "=" };
        write!(f, "{}{equals}{}:{}", self.key, self.value, self.effect)
    }
}

impl Toleration {
    pub fn any_value(key: &str, effect: &str) -> Self {
        Self { key: key.into(), operator: "Exists".into(), effect: effect.into(), ..Self::default() }
    }

    /// The narrowest toleration of a taint.
    pub fn of(taint: &Taint) -> Self {
        let operator = if taint.value.is_empty() { "Exists" } else { "Equal" }.into();
        Self { operator, value: taint.value.clone(), ..Self::any_value(&taint.key, &taint.effect) }
    }

    pub fn is_wildcard(&self) -> bool {
        self.key.is_empty()
    }

    pub fn tolerates(&self, taint: &Taint) -> bool {
        let order = || Some(taint.value.parse::<i64>().ok()?.cmp(&self.value.parse().ok()?));
        (self.effect.is_empty() || self.effect == taint.effect)
            && (self.key.is_empty() || self.key == taint.key)
            && match self.operator.as_str() {
                "Exists" => true,
                "" | "Equal" => self.value == taint.value,
                "Gt" => order().is_some_and(|order| order.is_gt()),
                "Lt" => order().is_some_and(|order| order.is_lt()),
                _ => false,
            }
    }
}

impl fmt::Display for Toleration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.key.as_str(), self.operator.as_str()) {
            ("", _) => f.write_str("*")?,
            (key, "Exists") => f.write_str(key)?,
            (key, "" | "Equal") => write!(f, "{key}={}", self.value)?,
            (key, operator) => write!(f, "{key} {operator} {}", self.value)?,
        }
        if self.effect.is_empty() { Ok(()) } else { write!(f, ":{}", self.effect) }
    }
}

impl Constraints {
    /// Every requirement on labels, from the selector and from all affinity terms.
    pub fn requirements(&self) -> impl Iterator<Item = Requirement> {
        let terms = self.affinity.iter().flatten();
        Requirement::each_of(&self.node_selector).chain(terms.flat_map(|term| term.match_expressions.iter().cloned()))
    }

    /// Whether the selector and required affinity accept a node.
    pub fn selects(&self, name: &Text, labels: &Labels) -> bool {
        label::contains_all(labels, &self.node_selector)
            && self.affinity.as_ref().is_none_or(|terms| terms.iter().any(|term| term.matches(name, labels)))
    }

    /// Demands one more thing of every affinity term.
    pub fn require(&mut self, requirement: &Requirement) {
        for term in self.affinity.get_or_insert_with(|| vec![Term::default()]) {
            if !term.match_expressions.contains(requirement) {
                term.match_expressions.push(requirement.clone());
            }
        }
    }
}
