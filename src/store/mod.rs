//! Placement results and their history, in SQLite. All the SQL is here.

mod answers;

pub use answers::{Breach, Coverage, Filter, Page, Past, Span, Timeline, TrendPoint};

use anyhow::Result;
use jiff::Timestamp;

use crate::analysis::history::{Entry, Gap};
use crate::findings::Finding;
use crate::model::Key;

/// Reads the record.
#[derive(Clone, Default)]
pub struct Record;

impl Record {
    pub async fn at(&self, _time: Timestamp) -> Result<Past> {
        Ok(Past { view: Default::default(), coverage: Coverage::BeforeRecord(None) })
    }

    pub async fn history(&self, _filter: &Filter, _cursor: Option<i64>, _limit: usize) -> Result<Page> {
        Ok(Page::default())
    }

    pub async fn opening(&self, _finding: &Finding) -> Result<Option<Entry>> {
        Ok(None)
    }

    pub fn earliest(&self) -> Option<Timestamp> {
        None
    }

    pub async fn gaps(&self, _from: Timestamp, _to: Timestamp) -> Result<Vec<Gap>> {
        Ok(Vec::new())
    }

    pub async fn trend(&self, _from: Timestamp, _to: Timestamp, _steps: u32) -> Result<Vec<TrendPoint>> {
        Ok(Vec::new())
    }

    pub async fn timeline(&self, _subject: &Key, _to: Timestamp) -> Result<Timeline> {
        Ok(Timeline::default())
    }

    pub async fn breaches(&self, _policy: &str, _to: Timestamp, _limit: usize) -> Result<Vec<Breach>> {
        Ok(Vec::new())
    }
}
