//! Reads a what-if from pairs of name and value, which are the same in a URL and on the command line.

use serde::Deserialize;

use crate::engine::model::{Constraints, Key};
use crate::engine::placement::Scenario;
use crate::engine::placement::scenario::{read_label, read_taint};

/// All but `constraints` may repeat or hold a comma-separated list. Empty values and unknown names are passed over, so
/// that a whole query string can be given.
pub fn read<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> Result<Scenario, String> {
    let mut scenario = Scenario::default();
    for (name, whole) in pairs.into_iter().filter(|(_, value)| !value.trim().is_empty()) {
        if name == "constraints" {
            let mut json = serde_json::Deserializer::from_str(whole);
            scenario.constraints =
                Some(Constraints::deserialize(&mut json).map_err(|error| format!("constraints: {error}"))?);
        }
        for value in whole.split(',').map(str::trim).filter(|value| !value.is_empty()) {
            add(&mut scenario, name, value).map_err(|why| format!("{name} {value:?}: {why}"))?;
        }
    }
    Ok(scenario)
}

fn add(scenario: &mut Scenario, name: &str, value: &str) -> Result<(), String> {
    let count = || value.parse::<u32>().map(|count| Some(count as usize)).map_err(|_| "write a number of nodes");
    match (name, value) {
        ("node", _) => scenario.nodes.push(value.into()),
        ("pool", _) => scenario.pools.push(value.into()),
        ("having", _) => scenario.having.extend([read_label(value)?]),
        ("label", _) => scenario.labels.push(value.parse()?),
        ("taint", _) => scenario.taints.push(value.parse()?),
        ("select", _) => scenario.select.push(value.parse()?),
        ("tolerate", _) => scenario.tolerate.push(read_taint(value)?),
        ("action", "cordon" | "uncordon") => scenario.cordon = Some(value == "cordon"),
        ("action", _) => {
            let action = value.parse().map_err(|_| "write drain, outage, remove, roll, cordon or uncordon")?;
            if let Some(other) = scenario.action.replace(action).filter(|other| *other != action) {
                return Err(format!("it cannot go with {other}"));
            }
        }
        ("surge", _) => scenario.surge = count()?,
        ("max-unavailable" | "maxUnavailable", _) => scenario.max_unavailable = count()?,
        // A bare name is looked for among all kinds.
        ("workload", _) => scenario.workload = Some(value.parse().unwrap_or_else(|_| Key::new("", "", value))),
        _ => {}
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read_query(query: &str) -> Result<Scenario, String> {
        let pairs: Vec<_> = form_urlencoded::parse(query.as_bytes()).collect();
        read(pairs.iter().map(|(name, value)| (&**name, &**value)))
    }

    #[test]
    fn lists_and_repeats_add_up() {
        let query = r#"node=a,b&node=c&having=k=&taint=t=v:NoExecute&taint=u:NoSchedule-,w-&action=cordon&at=now&constraints={"nodeSelector":{"a":"b","c":"d"}}"#;
        let scenario = read_query(query).unwrap();
        assert_eq!((scenario.nodes.len(), scenario.taints.len(), scenario.cordon), (3, 3, Some(true)));
        assert_eq!(scenario.constraints.unwrap().node_selector.len(), 2);
    }

    #[test]
    fn bad_edits_say_how_to_write_them() {
        for (query, hint) in [
            ("label=x", "key=value"),
            ("taint=a:Never", "NoSchedule"),
            ("action=reboot", "drain"),
            ("action=drain,roll", "cannot go with drain"),
            ("surge=-1", "a number of nodes"),
            ("label=a=b c", "not allowed"),
        ] {
            assert!(read_query(query).unwrap_err().contains(hint), "{query}");
        }
    }
}
