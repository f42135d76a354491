//! `/fleet`: every cluster, the worst first, with the causes and operands that they share.

use askama::Template;
use jiff::Timestamp;
use rustc_hash::FxHashMap;

use super::causes::{self, CauseRow, OperandRow};
use super::health::{Health, badge};
use super::shell::Shell;
use crate::engine::model::Text;
use crate::engine::model::words::{self, agree, count};
use crate::notify::cluster_path;
use crate::service::Member;
use crate::web::pages::Answer;
use crate::web::pages::parts::{Badge, Link, Pager, Stat, Stats, Time, clip, id};

#[derive(Template)]
#[template(path = "fleet/overview.html")]
struct Overview<'a> {
    shell: &'a Shell,
    tone: &'static str,
    headline: String,
    detail: String,
    stats: Stats,
    clusters: (Vec<ClusterRow>, Pager),
    causes: (Vec<CauseRow>, Pager),
    operands: (Vec<OperandRow>, Pager),
}

struct ClusterRow {
    id: String,
    badge: Badge,
    name: Link,
    remarks: Vec<String>,
    /// Errors, warnings, nodes and pods, as last seen.
    counts: Option<[usize; 4]>,
    /// Only when it is disconnected.
    last_contact: Option<Time>,
}

pub async fn show(shell: Shell) -> Answer {
    shell
        .render(|shell| {
            let originals = originals(&shell.members);
            let duplicate_of = |it: &Member| originals.get(it.uid.as_ref()?).copied().filter(|name| **name != it.name);
            let distinct: Vec<&Member> = shell.members.iter().filter(|member| duplicate_of(member).is_none()).collect();
            let live = shell.fleet.watched().filter(|(_, service)| service.status().is_current());
            let live: Vec<_> = live.map(|(name, service)| (name.clone(), service.view())).collect();
            let (clusters, clusters_pager) = shell.paged("page", shell.members.iter().collect(), 25);
            let (causes, causes_pager) = shell.paged("causes-page", causes::shared(&distinct), 15);
            let (operands, operands_pager) = shell.paged("operands-page", causes::operands(&distinct), 15);
            let (tone, headline, detail) = headline(&distinct, shell.fleet.trouble().is_none());
            Overview {
                shell,
                tone,
                headline,
                detail,
                stats: stats(&distinct),
                clusters: (
                    clusters.into_iter().map(|it| ClusterRow::new(it, duplicate_of(it))).collect(),
                    clusters_pager,
                ),
                causes: (causes.iter().filter_map(|shared| CauseRow::new(shared, &live)).collect(), causes_pager),
                operands: (operands.into_iter().map(OperandRow::new).collect(), operands_pager),
            }
            .render()
        })
        .await
}

/// By uid, the name under which a cluster is counted: the one that sees the most of it.
fn originals(members: &[Member]) -> FxHashMap<&Text, &Text> {
    let mut ranked: Vec<&Member> = members.iter().collect();
    ranked.sort_by_key(|it| (!it.connected, it.digest.as_ref().map(|digest| digest.not_checked.len()), &it.name));
    ranked.into_iter().rev().filter_map(|member| Some((member.uid.as_ref()?, &member.name))).collect()
}

/// Never green unless every cluster is connected and healthy.
fn headline(members: &[&Member], is_complete: bool) -> (&'static str, String, String) {
    let number = |health| members.iter().filter(|member| Health::of(member) == health).count();
    let told = [
        (Health::Errors, "error", "needs attention", "need attention"),
        (Health::Unknown, "warning", "is disconnected", "are disconnected"),
        (Health::Warnings, "warning", "has warnings", "have warnings"),
        (
            Health::Short,
            "busy",
            "has pods that are Pending or not created",
            "have pods that are Pending or not created",
        ),
        (Health::Failing, "info", "has failing pods", "have failing pods"),
        (Health::PartlyChecked, "idle", "was checked only in part", "were checked only in part"),
        (Health::Healthy, "ok", "is healthy", "are healthy"),
    ];
    let told = told.map(|(health, tone, one, many)| (number(health), tone, agree(number(health), one, many)));
    let mut told = told.into_iter().filter(|(number, ..)| *number > 0);
    let all = count(members.len(), "cluster");
    match told.next() {
        None | Some((_, "ok", _)) if !is_complete => {
            ("warning", "The fleet’s state is unknown".to_owned(), "Its database cannot be read.".to_owned())
        }
        None => ("idle", "No cluster is known".to_owned(), "A cluster appears here once it is recorded.".to_owned()),
        Some((_, "ok", _)) => ("ok", "All is well".to_owned(), format!("No placement errors or warnings in {all}.")),
        Some((number, tone, state)) => {
            let rest = words::all(told.map(|(number, _, state)| format!("{number} {state}")));
            let detail = if rest.is_empty() { format!("Of {all}.") } else { format!("Of {all}, {rest}.") };
            (tone, format!("{} {state}", count(number, "cluster")), detail)
        }
    }
}

fn counts(member: &Member) -> Option<[usize; 4]> {
    member.digest.as_ref().map(|digest| [digest.errors, digest.warnings, digest.nodes, digest.pods])
}

fn stats(members: &[&Member]) -> Stats {
    let [errors, warnings, nodes, pods] =
        [0, 1, 2, 3].map(|column| members.iter().filter_map(|member| Some(counts(member)?[column])).sum::<usize>());
    let unknown = members.iter().filter(|member| Health::of(member) == Health::Unknown).count();
    Stats(vec![
        Stat::new("Clusters", members.len()),
        Stat::new("Disconnected", unknown).toned_if(unknown > 0, "warning"),
        Stat::new("Errors", errors).toned_if(errors > 0, "error"),
        Stat::new("Warnings", warnings).toned_if(warnings > 0, "warning"),
        Stat::new("Nodes", nodes),
        Stat::new("Pods", pods),
    ])
}

impl ClusterRow {
    fn new(member: &Member, duplicate_of: Option<&Text>) -> Self {
        let trouble = member.trouble.as_deref().unwrap_or("Bayplan is still reading it");
        let unread = member.digest.iter().flat_map(|digest| &digest.not_checked);
        let remarks = [
            (!member.connected).then(|| clip(trouble, 300)),
            duplicate_of.map(|name| format!("The same cluster as {name}, and counted there")),
            Some(words::some(unread)).filter(|kinds| !kinds.is_empty()).map(|kinds| format!("Not checked: {kinds}")),
        ];
        Self {
            id: id(&member.name),
            badge: badge(member),
            name: Link::new(cluster_path(&member.name) + "/", clip(&member.name, 200)),
            remarks: remarks.into_iter().flatten().collect(),
            counts: counts(member),
            last_contact: member
                .last_contact
                .filter(|_| !member.connected)
                .map(|it| Time::new(it, Timestamp::now(), None)),
        }
    }
}
