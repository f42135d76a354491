//! Reads a what-if from pairs of name and value, which are the same in a URL and on the command line.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde::Deserialize;

use super::{Error, Moment};
use crate::engine::model::{Amount, Constraints, Key, Operator, Selector, quantity};
use crate::engine::placement::Proposal;
use crate::engine::placement::proposal::read_taint;
use crate::engine::plan::what_if::{WhatIf, is_pattern};

/// All but `constraints` may repeat or hold a comma-separated list. Empty values and unknown names are passed over, so
/// that a whole query string can be given.
pub fn read<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> Result<Proposal, String> {
    let mut proposal = Proposal::default();
    for (name, whole) in pairs.into_iter().filter(|(_, value)| !value.trim().is_empty()) {
        if name == "constraints" {
            let mut json = serde_json::Deserializer::from_str(whole);
            proposal.constraints =
                Some(Constraints::deserialize(&mut json).map_err(|error| format!("constraints: {error}"))?);
        }
        if name == "having" {
            let selector: Selector = whole.parse().map_err(|why| format!("having {whole:?}: {why}"))?;
            for wanted in selector.match_expressions {
                match wanted.operator {
                    Operator::In => {
                        proposal.having.extend(wanted.values.into_iter().map(|it| (wanted.key.clone(), it)))
                    }
                    _ => proposal.matching.push(wanted),
                }
            }
        }
        for value in whole.split(',').map(str::trim).filter(|value| !value.is_empty()) {
            add(&mut proposal, name, value).map_err(|why| format!("{name} {value:?}: {why}"))?;
        }
    }
    Ok(proposal)
}

fn add(proposal: &mut Proposal, name: &str, value: &str) -> Result<(), String> {
    let count = || {
        let amount = match value.strip_suffix('%') {
            Some(share) => share.trim().parse().ok().filter(|share| *share <= 100).map(Amount::Percent),
            None => value.parse().ok().map(Amount::Count),
        };
        amount.map(Some).ok_or("write a number of nodes, or a percentage up to 100%")
    };
    match (name, value) {
        ("node", _) => proposal.nodes.push(value.into()),
        ("pool", _) => proposal.pools.push(value.into()),
        ("label", _) => proposal.labels.push(value.parse()?),
        ("taint", _) => proposal.taints.push(value.parse()?),
        ("select", _) => proposal.select.push(value.parse()?),
        ("tolerate", _) => proposal.tolerate.push(read_taint(value)?),
        ("action", "cordon" | "uncordon") => proposal.cordon = Some(value == "cordon"),
        ("action", _) => {
            let action = value.parse().map_err(|_| "write drain, outage, remove, roll, cordon or uncordon")?;
            if let Some(other) = proposal.action.replace(action).filter(|other| *other != action) {
                return Err(format!("it cannot go with {other}"));
            }
        }
        ("surge", _) => proposal.surge = count()?,
        ("max-unavailable", _) => proposal.max_unavailable = count()?,
        ("workload", _) => proposal.workloads.push(read_workload(value)),
        ("policy", _) => proposal.policy = Some(value.into()),
        ("replicas", _) => proposal.replicas = Some(value.parse().map_err(|_| "write a number of replicas")?),
        ("add", _) => proposal.add = Some(value.parse().map_err(|_| "write a number of nodes")?),
        ("like", _) => proposal.like = Some(value.into()),
        ("size", _) => {
            let read =
                |(name, amount): (&str, &str)| Some((name.trim().into(), quantity::parse(name.trim(), amount.trim())?));
            let size = value.split_once('=').and_then(read).filter(|(_, amount)| *amount >= 0);
            proposal.size.extend([size.ok_or("write cpu=8,memory=32Gi")?]);
        }
        _ => {}
    }
    Ok(())
}

/// Takes kubectl's `deploy/web -n shop` too. A bare name is looked for among all kinds.
pub fn read_workload(written: &str) -> Key {
    let words: Vec<&str> = written.split([' ', '=']).filter(|word| !word.is_empty()).collect();
    let flag = words.iter().position(|word| ["-n", "--namespace"].contains(word));
    let namespace = flag.and_then(|at| words.get(at + 1));
    let rest = words.iter().enumerate().filter(|(at, _)| flag.is_none_or(|flag| !(flag..flag + 2).contains(at)));
    let subject = rest.map(|(_, word)| *word).collect::<Vec<_>>().join("/");
    let key = subject.parse().unwrap_or_else(|_| Key::new("", "", &subject));
    Key { namespace: namespace.map_or(key.namespace.clone(), |name| (*name).into()), ..key }
}

/// Answers a what-if for the viewer of `moment`, and gives what `write` makes of the answer.
pub fn answer(
    moment: &Moment,
    proposal: &Proposal,
    cancelled: &AtomicBool,
    write: impl FnOnce(&WhatIf) -> Result<String, serde_json::Error>,
) -> Result<String, Error> {
    let proposal = if moment.namespaces().is_some() { for_team(moment, proposal)? } else { proposal.clone() };
    moment.redacted([&*format!("{proposal:?}")], |view| {
        let answer = view.what_if(&proposal, cancelled).map_err(Error::bad_request)?;
        Ok(write(&answer).map_err(anyhow::Error::from)?)
    })
}

/// A team may edit its own workloads. A part of a proposal that is not listed here is refused.
fn for_team(moment: &Moment, asked: &Proposal) -> Result<Proposal, Error> {
    let Proposal { workloads, replicas, select, tolerate, constraints, .. } = asked.clone();
    let mut own = Proposal { workloads, replicas, select, tolerate, constraints, ..Proposal::default() };
    if own != *asked {
        return Err(Error::forbidden(
            "You see only your own namespaces, so you can try changes only to your own workloads, \
             and cannot add, edit or remove nodes, or move a policy.",
        ));
    }
    for written in &mut own.workloads {
        if is_pattern(written) && !written.namespace.is_empty() && moment.may_see(written) {
            continue;
        }
        let found = moment.view.find_subject(written.to_string().trim_start_matches('/'), None, None);
        *written = found.map_err(Error::bad_request)?;
    }
    Ok(own)
}

/// Held by a request, so that its simulations stop when the caller goes away.
#[derive(Default)]
pub struct CancelOnDrop(Arc<AtomicBool>);

impl CancelOnDrop {
    pub fn flag(&self) -> Arc<AtomicBool> {
        self.0.clone()
    }
}

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read_query(query: &str) -> Result<Proposal, String> {
        let pairs: Vec<_> = form_urlencoded::parse(query.as_bytes()).collect();
        read(pairs.iter().map(|(name, value)| (&**name, &**value)))
    }

    #[test]
    fn lists_and_repeats_add_up() {
        let query = r#"node=a,b&node=c&having=k=&taint=t=v:NoExecute&taint=u:NoSchedule-,w-&action=cordon&at=now&constraints={"nodeSelector":{"a":"b","c":"d"}}"#;
        let proposal = read_query(query).unwrap();
        assert_eq!((proposal.nodes.len(), proposal.taints.len(), proposal.cordon), (3, 3, Some(true)));
        assert_eq!(proposal.constraints.unwrap().node_selector.len(), 2);
    }

    #[test]
    fn a_workload_is_read_as_kubectl_takes_it() {
        for written in ["deploy/web -n shop", "-n shop deploy web", "deploy/web --namespace=shop", "deploy/shop/web"] {
            assert_eq!(read_workload(written), Key::new("deploy", "shop", "web"), "{written}");
        }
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
