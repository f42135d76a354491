//! Databases that earlier releases wrote. Most stored fields have defaults, so a renamed one would be lost without an
//! error: here each value must come through being read and written again.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::copy;
use std::path::PathBuf;

use flate2::Compression;
use flate2::read::{GzDecoder, GzEncoder};
use serde_json::Value;

use super::*;

fn fixture(format: i64) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/fixtures/databases/format-{format}.db.gz"))
}

/// The rows that held at a time, by subject, part and item.
async fn rows(writer: &mut Writer, time: i64) -> BTreeMap<String, Value> {
    let query =
        "SELECT json_array(subject, part, item), coalesce((SELECT value FROM profiles WHERE id = row.value), value)
        FROM (
            SELECT subject, part, item, since, value FROM present
            UNION ALL SELECT subject, part, item, since, value FROM past WHERE until > ?1
        ) AS row WHERE since <= ?1";
    let rows: Vec<(String, String)> = sqlx::query_as(query).bind(time).fetch_all(&mut writer.connection).await.unwrap();
    rows.into_iter().map(|(key, value)| (key, serde_json::from_str(&value).unwrap())).collect()
}

/// Whether `new` is `old`, perhaps with more fields.
fn keeps(new: &Value, old: &Value) -> bool {
    match (new, old) {
        (Value::Object(new), Value::Object(old)) => {
            old.iter().all(|(key, old)| new.get(key).is_some_and(|new| keeps(new, old)))
        }
        (Value::Array(new), Value::Array(old)) => {
            new.len() == old.len() && new.iter().zip(old).all(|(new, old)| keeps(new, old))
        }
        _ => new == old,
    }
}

#[tokio::test]
async fn every_format_is_read_without_loss() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("new.db");
    let mut writer = Writer::open(Some(&path)).await.unwrap();
    let latest: i64 = sqlx::query_scalar("PRAGMA user_version").fetch_one(&mut writer.connection).await.unwrap();
    if !fixture(latest).exists() {
        write_demo(&mut writer).await;
        writer.close().await.unwrap();
        let mut packed = GzEncoder::new(File::open(&path).unwrap(), Compression::best());
        copy(&mut packed, &mut File::create(fixture(latest)).unwrap()).unwrap();
        panic!("format {latest} had no fixture; commit the one that was just written");
    }

    for format in 1..=latest {
        let path = folder.path().join(format!("{format}.db"));
        copy(&mut GzDecoder::new(File::open(fixture(format)).unwrap()), &mut File::create(&path).unwrap()).unwrap();
        let (mut old, mut new) = (Writer::open(Some(&path)).await.unwrap(), Writer::open(None).await.unwrap());
        let entries = all(old.record(), &Filter::default(), 1000).await;
        let details = sqlx::query_scalar::<_, String>("SELECT detail FROM history ORDER BY id DESC");
        for (entry, stored) in entries.iter().zip(details.fetch_all(&mut old.connection).await.unwrap()) {
            assert!(keeps(&serde_json::json!(entry.detail), &serde_json::from_str(&stored).unwrap()), "{stored}");
        }

        let mut times: Vec<Timestamp> = entries.iter().rev().map(|entry| entry.time).collect();
        times.dedup();
        assert!(times.len() > 20);
        for time in times {
            new.write(old.record().at(time).await.unwrap().view, time, time).await.unwrap();
            let again = rows(&mut new, time.as_millisecond()).await;
            for (key, value) in rows(&mut old, time.as_millisecond()).await {
                assert!(again.get(&key).is_some_and(|again| keeps(again, &value)), "format {format}: {key} {value}");
            }
        }
    }
}
