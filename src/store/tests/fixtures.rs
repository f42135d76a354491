//! Databases that earlier releases wrote. Most stored fields have defaults, so a renamed one would be lost without an
//! error: here each value must come through being read and written again, byte for byte.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::copy;
use std::path::{Path, PathBuf};

use flate2::Compression;
use flate2::read::{GzDecoder, GzEncoder};

use super::*;

pub fn folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/databases")
}

fn fixture(format: i64) -> PathBuf {
    folder().join(format!("format-{format}.db.gz"))
}

pub fn unpack(name: &str, to: &Path) {
    let packed = File::open(folder().join(format!("{name}.gz"))).unwrap();
    copy(&mut GzDecoder::new(packed), &mut File::create(to).unwrap()).unwrap();
}

/// The rows that held at a time, by subject, part and item.
async fn rows(writer: &mut Writer, time: i64) -> BTreeMap<String, String> {
    let select =
        "SELECT json_array(subject, part, item), coalesce((SELECT value FROM profiles WHERE id = row.value), value)
        FROM (
            SELECT subject, part, item, since, value FROM present
            UNION ALL SELECT subject, part, item, since, value FROM past WHERE until > ?1
        ) AS row WHERE since <= ?1";
    ask::<(String, String)>(writer, query(select).bind(time)).await.into_iter().collect()
}

#[tokio::test]
async fn every_format_is_read_without_loss() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("new.db");
    let mut writer = Writer::open(Some(&path)).await.unwrap();
    let latest: i64 = ask(&writer, query("PRAGMA user_version")).await[0];
    if !fixture(latest).exists() {
        write_demo(&mut writer).await;
        writer.close().await.unwrap();
        let mut packed = GzEncoder::new(File::open(&path).unwrap(), Compression::best());
        copy(&mut packed, &mut File::create(fixture(latest)).unwrap()).unwrap();
        panic!("format {latest} had no fixture; commit the one that was just written");
    }

    for format in 1..=latest {
        let path = folder.path().join(format!("{format}.db"));
        unpack(&format!("format-{format}.db"), &path);
        let edited = "if a migration that is not released was edited, delete its fixture and run this again";
        let (mut old, mut new) = (Writer::open(Some(&path)).await.expect(edited), Writer::open(None).await.unwrap());
        let entries = all(old.record(), &Filter::default(), 1000).await;
        let details = ask::<String>(&old, query("SELECT detail FROM history ORDER BY id DESC")).await;
        for (entry, stored) in entries.iter().zip(details) {
            assert_eq!(schema::to_json(&entry.detail).unwrap(), stored);
        }

        let mut times: Vec<Timestamp> = entries.iter().rev().map(|entry| entry.time).collect();
        times.dedup();
        assert!(times.len() > 20);
        for time in times {
            new.write(old.record().at(time).await.unwrap().view, When::at(time)).await.unwrap();
            let again = rows(&mut new, time.as_millisecond()).await;
            for (key, value) in rows(&mut old, time.as_millisecond()).await {
                assert_eq!(again.get(&key), Some(&value), "format {format}: {key}");
            }
        }
    }
}
