//! Reads the API server's refusal, as a controller passed it on, and asks whether it still holds.

use crate::engine::model::{Cluster, Key, Kind, LimitRange, Quota, Resources, SecurityLevel, Text, quantity};
use crate::engine::placement::admission::denial::{Denial, NEXT_JOB_NEEDS, NEXT_POD_NEEDS, Plugin, Why};
use crate::engine::placement::admission::quota::{exceeded, excesses};

/// The words that each plugin is known by. The function is given the name that follows them.
type Sign = (&'static str, fn(Text) -> Plugin);

const SIGNS: &[Sign] = &[
    ("admission webhook \"", Plugin::Webhook),
    ("failed calling webhook \"", Plugin::Webhook),
    ("ValidatingAdmissionPolicy '", Plugin::Policy),
    ("exceeded quota: ", Plugin::Quota),
    ("failed quota: ", Plugin::Quota),
    ("status unknown for quota: ", Plugin::Quota),
    ("no PriorityClass with name ", Plugin::Priority),
    ("error looking up service account ", |path| Plugin::Account(path.rsplit('/').next().unwrap_or_default().into())),
    ("violates PodSecurity ", |_| Plugin::PodSecurity),
    (" usage per ", |_| Plugin::LimitRange),
    (" max limit to request ratio per ", |_| Plugin::LimitRange),
    ("insufficient quota to ", |_| Plugin::Namespace("quota scope")),
    ("unable to validate against any security context constraint", |_| {
        Plugin::Namespace("security context constraint")
    }),
    ("RuntimeClass", |_| Plugin::Selector),
    ("node label selector", |_| Plugin::Selector),
];

/// How validation refuses a request that is above its limit, which a LimitRange's default may have set.
const ABOVE_LIMIT: &str = "must be less than or equal to";

pub struct Message {
    pub plugin: Plugin,
    text: Text,
}

/// What follows `sign`, up to the end of the word.
fn word_after<'a>(text: &'a str, sign: &str) -> Option<&'a str> {
    Some(text.split_once(sign)?.1.split([' ', ',', ':', '"', '\'', ']']).next()?.trim_end_matches('.'))
}

impl Message {
    pub fn read(said: &str) -> Self {
        // A webhook's own text may hold any of the signs, so the first one decides.
        let found =
            SIGNS.iter().filter_map(|(sign, plugin)| Some((said.find(sign)?, sign, plugin))).min_by_key(|it| it.0);
        let plugin = match found {
            Some((_, sign, plugin)) => plugin(word_after(said, sign).unwrap_or_default().into()),
            None if said.contains(ABOVE_LIMIT) && said.contains(".resources.requests") => Plugin::LimitRange,
            None => Plugin::Unknown,
        };
        // The lead-in names one pod, differently each time.
        let lead = &said[..found.map_or(said.len(), |it| it.0)];
        let ends = ["is forbidden: ", "is invalid: ", "failed error: ", "Error creating: ", "Error creating job: "];
        let start = ends.iter().filter_map(|end| Some(lead.find(end)? + end.len())).max();
        Self { plugin, text: said[start.unwrap_or(0)..].into() }
    }

    /// `None` once the cluster shows that its cause has gone. A webhook may have added to the pod that was refused, so
    /// this goes by the message's own figures and not by the template's.
    pub fn current_denial(&self, cluster: &Cluster, namespace: &Text) -> Option<Denial> {
        let quoted = Denial { plugin: self.plugin.clone(), why: Why::Quoted(self.text.clone()) };
        let is_absent = |kind, namespace: &str, name: &Text| cluster.get(&Key::of(kind, namespace, name)).is_none();
        match &self.plugin {
            Plugin::Account(name) => {
                is_absent(Kind::ServiceAccount, namespace, name).then(|| Denial::no_account(namespace, name))
            }
            Plugin::Priority(name) => is_absent(Kind::PriorityClass, "", name).then(|| Denial::no_priority_class(name)),
            Plugin::Quota(name) => match (cluster.find::<Quota>(namespace, name), self.requested()) {
                (None, _) => (!cluster.lacks(&Key::of(Kind::ResourceQuota, namespace, name))).then_some(quoted),
                (Some(quota), _) if quota.used.is_empty() => Some(quoted),
                (Some(quota), Some(asked)) => exceeded(name, self.asker(), excesses(quota, &asked, |_| 0)),
                (Some(quota), None) => self.is_still_unstated(cluster, namespace, quota).then_some(quoted),
            },
            Plugin::LimitRange => self.is_still_bound(cluster, namespace).then_some(quoted),
            Plugin::PodSecurity => {
                let then = word_after(&self.text, "PodSecurity \"").and_then(|it| it.parse::<SecurityLevel>().ok());
                let now = cluster.namespace(namespace).and_then(|namespace| namespace.enforced_level());
                // With no label, the cluster's default level holds, which no object shows.
                now.zip(then).is_none_or(|(now, then)| now >= then).then_some(quoted)
            }
            _ => Some(quoted),
        }
    }

    fn asker(&self) -> &'static str {
        if self.text.contains("requested: count/jobs.batch=") { NEXT_JOB_NEEDS } else { NEXT_POD_NEEDS }
    }

    fn requested(&self) -> Option<Resources> {
        let list = self.text.split_once("requested: ")?.1.split(' ').next()?;
        let amount = |item: &str| {
            let (name, amount) = item.split_once('=')?;
            Some((Text::from(name), quantity::parse(name, amount)?))
        };
        list.split(',').filter(|item| !item.is_empty()).map(amount).collect()
    }

    fn is_still_unstated(&self, cluster: &Cluster, namespace: &Text, quota: &Quota) -> bool {
        let Some((_, list)) = self.text.split_once("must specify ") else {
            return quota.hard.keys().any(|name| !quota.used.contains_key(name));
        };
        let has_default = |name: &str| {
            cluster.all::<LimitRange>(Some(namespace)).any(|(_, range)| match name.strip_prefix("limits.") {
                Some(resource) => range.container.default_limit.contains_key(resource),
                None => range.container.default_request.contains_key(name.trim_start_matches("requests.")),
            })
        };
        list.split([' ', ',', ';']).any(|name| quota.hard.contains_key(name) && !has_default(name))
    }

    /// Whether some LimitRange still has the bound that it quotes: `maximum cpu usage per Container is 1`.
    fn is_still_bound(&self, cluster: &Cluster, namespace: &Text) -> bool {
        let words: Vec<&str> = self.text.split([' ', ',', '[']).filter(|word| !word.is_empty()).collect();
        let has_it = |range: &LimitRange| {
            let [side, name, "usage", "per", of @ ("Container" | "Pod"), "is", bound, ..] = words[..] else {
                return true;
            };
            let limits = if of == "Pod" { &range.pod } else { &range.container };
            let (bounds, quoted) =
                (if side == "minimum" { &limits.min } else { &limits.max }, bound.trim_end_matches('.'));
            bounds.get(name).zip(quantity::parse(name, quoted)).is_some_and(|(now, then)| match side {
                "minimum" => *now >= then,
                _ => *now <= then,
            })
        };
        !cluster.is_listed(Kind::LimitRange) || cluster.all::<LimitRange>(Some(namespace)).any(|(_, it)| has_it(it))
    }
}
