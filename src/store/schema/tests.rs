//! An older release must refuse a file with a word that it cannot read, and this one must read every word stored before.

use std::collections::BTreeSet;

use super::constraints::{Mode, Operator, Origin, Refusal};
use super::notices::NoticeType;
use super::workload::{Activity, ManagedBy};
use crate::engine::findings::Verdict;
use crate::engine::history::{Dating, EntryType, Match, Verb};
use crate::engine::model::{Code, Phase, PoolSource, Severity, Stage};
use crate::store::db::file::Database;
use crate::store::db::query;
use crate::store::schema::rows::Part;

fn words(kind: &str, all: &[impl ToString]) -> Vec<String> {
    all.iter().map(|word| format!("{kind} {}", word.to_string())).collect()
}

#[tokio::test]
async fn every_stored_word_has_its_migration() {
    let in_code = [
        words("part", Part::ALL),
        words("entry type", EntryType::ALL),
        words("dating", Dating::ALL),
        words("verb", Verb::ALL),
        words("match", Match::ALL),
        words("code", Code::ALL),
        words("severity", Severity::ALL),
        words("phase", Phase::ALL),
        words("stage", Stage::ALL),
        words("verdict", Verdict::ALL),
        words("pool source", PoolSource::ALL),
        words("activity", Activity::WORDS),
        words("managed by", ManagedBy::WORDS),
        words("mode", Mode::WORDS),
        words("operator", Operator::WORDS),
        words("origin", Origin::WORDS),
        words("notice type", NoticeType::WORDS),
        words("refusal", Refusal::WORDS),
    ];
    let in_code: BTreeSet<String> = in_code.into_iter().flatten().collect();
    let database = Database::in_memory().await.unwrap();
    let mut snapshot = database.readers.begin().await.unwrap();
    let migrated: Vec<(String, i64)> =
        query("SELECT kind || ' ' || word, format FROM vocabulary").all(&mut snapshot).await.unwrap();

    let new: Vec<_> = in_code.iter().filter(|word| !migrated.iter().any(|(known, _)| known == *word)).collect();
    assert!(new.is_empty(), "add {new:?} to the table `vocabulary`, in a migration that has not been released");
    let lost: Vec<_> = migrated.iter().filter(|(word, format)| *format == 1 && !in_code.contains(word)).collect();
    assert!(lost.is_empty(), "databases hold {lost:?}, which could no longer be read");
}

#[test]
fn a_karpenter_pool_of_the_first_format_stays_one() {
    let json = r#"{"name":"spot","karpenter":true,"unusable":true}"#;
    let pool: crate::engine::model::ScalablePool = super::from_json(json).unwrap();
    assert_eq!((pool.source, super::to_json(&pool).unwrap().as_str()), (PoolSource::Karpenter, json));
}
