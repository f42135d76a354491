//! The admission plugins that evaluate a pod by its spec alone, in the API server's order.

use super::denial::{Denial, Plugin};
use super::new_pod::NewPod;
use super::quota;
use crate::engine::model::{
    Cluster, Key, Kind, LimitRange, Limits, PriorityClass, Resources, SecurityLevel, Text, quantity, words,
};

pub fn denials(cluster: &Cluster, pod: &NewPod) -> Vec<Denial> {
    let checks = [account, priority_class, limit_range, pod_security];
    checks.into_iter().filter_map(|check| check(cluster, pod)).chain(quota::unstated(cluster, pod)).collect()
}

/// Every namespace is given its `default` account, so only the API server's word shows that one is missing.
fn account(cluster: &Cluster, pod: &NewPod) -> Option<Denial> {
    let name = pod.demand.service_account.as_ref().filter(|name| name.as_str() != "default")?;
    let key = Key::of(Kind::ServiceAccount, &pod.namespace, name);
    cluster.lacks(&key).then(|| Denial::no_account(&pod.namespace, name))
}

fn priority_class(cluster: &Cluster, pod: &NewPod) -> Option<Denial> {
    let name = pod.needs.priority_class.as_ref().filter(|name| PriorityClass::built_in(name).is_none())?;
    cluster.lacks(&Key::of(Kind::PriorityClass, "", name)).then(|| Denial::no_priority_class(name))
}

fn pod_security(cluster: &Cluster, pod: &NewPod) -> Option<Denial> {
    let namespace = cluster.namespace(&pod.namespace)?;
    let level = namespace.enforced_level()?;
    // OpenShift fills in what the restricted level asks for.
    let evaluated = if namespace.is_openshift { level.min(SecurityLevel::Baseline) } else { level };
    let breaches =
        pod.demand.breaches.iter().filter(|it| it.level <= evaluated && it.since <= namespace.enforced_version());
    let mut what: Vec<&str> = breaches.map(|breach| breach.what).collect();
    what.sort_unstable();
    what.dedup();
    let (name, listed) = (&pod.namespace, words::all(&what));
    let clause = format!("namespace {name} enforces the Pod Security level {level}, which refuses it for {listed}");
    (!what.is_empty()).then(|| Denial::plain(Plugin::PodSecurity, clause))
}

fn limit_range(cluster: &Cluster, pod: &NewPod) -> Option<Denial> {
    let clause = cluster.all::<LimitRange>(Some(&pod.namespace)).find_map(|(key, range)| {
        let of_container = pod.demand.containers.iter().find_map(|it| {
            let who = format!("container {}", it.name);
            (default_too_low(&range.container, &it.requests, &it.limits, &who))
                .or_else(|| out_of_bounds(&range.container, &it.requests, &it.limits, &who))
        });
        let breach = of_container.or_else(|| out_of_bounds(&range.pod, &pod.requests, &pod.limits, "the whole pod"))?;
        Some(format!("LimitRange {} {breach}", key.name))
    })?;
    Some(Denial::plain(Plugin::LimitRange, clause))
}

fn default_too_low(range: &Limits, requests: &Resources, limits: &Resources, who: &str) -> Option<String> {
    range.default_limit.iter().find_map(|(name, limit)| {
        let request = requests.get(name).filter(|request| *request > limit && limits.get(name) == Some(limit))?;
        let [limit, request] = [limit, request].map(|amount| quantity::display(name, *amount));
        Some(format!("gives {who} a default {name} limit of {limit}, which is below its request of {request}"))
    })
}

fn out_of_bounds(range: &Limits, requests: &Resources, limits: &Resources, who: &str) -> Option<String> {
    let has = |name: &Text, noun: &str, amount: Option<&i64>| match amount {
        Some(amount) => format!("a {noun} of {}", quantity::display(name, *amount)),
        None => format!("no {noun}"),
    };
    let (request, limit) =
        (|name: &Text| has(name, "request", requests.get(name)), |name: &Text| has(name, "limit", limits.get(name)));
    let below = range.min.iter().find_map(|(name, min)| {
        let short = match (requests.get(name), limits.get(name)) {
            (asked, _) if asked.is_none_or(|asked| asked < min) => request(name),
            (_, Some(most)) if most < min => limit(name),
            _ => return None,
        };
        Some(format!("sets a minimum of {} {name}, and {who} has {short}", quantity::display(name, *min)))
    });
    let above = range.max.iter().find_map(|(name, max)| {
        let over = match (requests.get(name), limits.get(name)) {
            (_, most) if most.is_none_or(|most| most > max) => limit(name),
            (Some(asked), _) if asked > max => request(name),
            _ => return None,
        };
        Some(format!("sets a maximum of {} {name}, and {who} has {over}", quantity::display(name, *max)))
    });
    let apart = range.max_ratio.iter().find_map(|(name, ratio)| {
        let [asked, most] = [requests, limits].map(|all| i128::from(all.get(name).copied().unwrap_or(0)));
        (asked == 0 || most == 0 || most * 1000 > asked * i128::from(*ratio)).then(|| {
            let (ratio, limit, request) = (*ratio as f64 / 1000.0, limit(name), request(name));
            format!("sets a {name} limit to request ratio of at most {ratio}, and {who} has {limit} and {request}")
        })
    });
    below.or(above).or(apart)
}
