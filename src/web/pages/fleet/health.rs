//! A cluster's state in one word, and the order of the fleet that follows from it.

use std::cmp::Reverse;

use crate::engine::alerts::Digest;
use crate::engine::model::words::count;
use crate::service::Member;
use crate::web::pages::parts::{Badge, natural};

/// Worst first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Health {
    Errors,
    Unknown,
    Warnings,
    Short,
    Failing,
    PartlyChecked,
    Healthy,
}

impl Health {
    pub fn of(member: &Member) -> Self {
        match member.digest.as_deref().filter(|_| member.connected) {
            None => Self::Unknown,
            Some(digest) if digest.errors > 0 => Self::Errors,
            Some(digest) if digest.warnings > 0 => Self::Warnings,
            Some(digest) if digest.short > 0 => Self::Short,
            Some(digest) if digest.failing > 0 => Self::Failing,
            Some(digest) if !digest.not_checked.is_empty() => Self::PartlyChecked,
            Some(_) => Self::Healthy,
        }
    }
}

pub fn badge(member: &Member) -> Badge {
    let number = |of: fn(&Digest) -> usize| member.digest.as_deref().map_or(0, of);
    match Health::of(member) {
        Health::Errors => Badge::new("error", count(number(|it| it.errors), "error")),
        Health::Unknown => Badge::new("warning", "unknown"),
        Health::Warnings => Badge::new("warning", count(number(|it| it.warnings), "warning")),
        Health::Short => Badge::new("busy", format!("{} not Running", count(number(|it| it.short), "pod"))),
        Health::Failing => Badge::new("info", format!("{} failing", count(number(|it| it.failing), "pod"))),
        Health::PartlyChecked => Badge::new("idle", "partly checked"),
        Health::Healthy => Badge::new("ok", "healthy"),
    }
}

pub fn worst_first(mut members: Vec<Member>) -> Vec<Member> {
    members.sort_by_cached_key(|member| {
        let counts = member.digest.as_ref().map(|digest| (digest.errors, digest.warnings));
        (Health::of(member), Reverse(counts), natural(&member.name))
    });
    members
}
