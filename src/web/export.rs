//! History as a streamed download: CSV that is safe in a spreadsheet, or JSON Lines.

use std::borrow::Cow;

use anyhow::Result;
use axum::body::Body;
use axum::response::{IntoResponse, Response};
use futures::{StreamExt, TryStreamExt, stream};
use http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use tokio::sync::Semaphore;

use crate::engine::history::{Entry, FieldChange};
use crate::store::Filter;
use crate::web::{App, Error};

const PAGE: usize = 500;
const HEADER: &str = "time,type,subject,summary,manager,dating,pools,before,after,id,actor,actingAs,match,auditID\r\n";

/// All downloads together use one of the database's readers, so that pages never queue behind them.
static PAGE_READS: Semaphore = Semaphore::const_new(1);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    Csv,
    JsonLines,
}

impl Format {
    /// `None` for JSON, which is no download.
    pub fn read(name: Option<&str>) -> Result<Option<Self>, Error> {
        match name {
            None | Some("json") => Ok(None),
            Some("csv") => Ok(Some(Self::Csv)),
            Some("jsonl") => Ok(Some(Self::JsonLines)),
            Some(other) => Err(Error::bad_request(format!("format: {other:?} is not one of json, csv, jsonl"))),
        }
    }
}

/// Every entry that the filter takes, newest first, and the gaps in its range. It is read a page at a time, so a slow
/// client holds no database connection. A failure breaks the download off, so that it cannot pass for complete.
pub fn download(app: &App, filter: Filter, format: Format) -> Response {
    let (media_type, extension, header) = match format {
        Format::Csv => ("text/csv; charset=utf-8", "csv", HEADER),
        Format::JsonLines => ("application/x-ndjson", "jsonl", ""),
    };
    let cluster = if app.fleet.is_named() { format!("-{}", in_file_name(&app.name)) } else { String::new() };
    let disposition = format!("attachment; filename=\"bayplan-history{cluster}.{extension}\"");
    let start = Some((app.service.record().clone(), Filter { with_gaps: true, ..filter }, None));
    let pages = stream::try_unfold(start, move |state| async move {
        let Some((record, filter, cursor)) = state else { return anyhow::Ok(None) };
        // In a task, since a body that its client has stopped reading is not polled, and would keep the permit.
        let read = tokio::spawn(async move {
            let _permit = PAGE_READS.acquire().await?;
            let page = record.history(&filter, cursor, PAGE).await?;
            Ok(Some((encode(&page.items, format)?, page.next.map(|next| (record, filter, Some(next))))))
        });
        read.await?
    });
    let pages = pages.inspect_err(|error| tracing::error!("cannot export history: {error:#}"));
    let body = Body::from_stream(stream::iter([Ok(header.as_bytes().to_vec())]).chain(pages));
    ([(CONTENT_TYPE, media_type), (CONTENT_DISPOSITION, &disposition)], body).into_response()
}

/// A cluster's name can be an ARN or a URL.
fn in_file_name(cluster: &str) -> String {
    cluster.replace(|c: char| !c.is_ascii_alphanumeric() && !['-', '_', '.'].contains(&c), "-")
}

fn encode(entries: &[Entry], format: Format) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    match format {
        Format::JsonLines => {
            for entry in entries {
                serde_json::to_writer(&mut bytes, entry)?;
                bytes.push(b'\n');
            }
        }
        Format::Csv => {
            let mut writer = csv::WriterBuilder::new().terminator(csv::Terminator::CRLF).from_writer(&mut bytes);
            for entry in entries {
                writer.write_record(cells(entry).iter().map(|cell| inert(cell).into_owned()))?;
            }
            writer.flush()?;
        }
    }
    Ok(bytes)
}

fn cells(entry: &Entry) -> [String; 14] {
    let actor = entry.actor.as_ref();
    let side = |pick: fn(&FieldChange) -> &Option<String>| {
        let changes = entry.detail.changes.iter();
        let present = changes.filter_map(|change| Some(format!("{}: {}", change.field, pick(change).as_ref()?)));
        present.collect::<Vec<_>>().join("; ")
    };
    [
        entry.time.to_string(),
        entry.kind.to_string(),
        entry.subject.as_ref().map(ToString::to_string).unwrap_or_default(),
        entry.summary.clone(),
        entry.manager.as_deref().unwrap_or_default().to_owned(),
        entry.dating.to_string(),
        entry.pools.join(" "),
        side(|change| &change.before),
        side(|change| &change.after),
        entry.id.to_string(),
        actor.map(|actor| actor.user.clone()).unwrap_or_default(),
        actor.and_then(|actor| actor.acting_as.clone()).unwrap_or_default(),
        actor.map(|actor| actor.matched.to_string()).unwrap_or_default(),
        actor.map(|actor| actor.audit_id.clone()).unwrap_or_default(),
    ]
}

/// Keeps a spreadsheet from reading text as a formula, also where its locale splits cells at semicolons.
fn inert(text: &str) -> Cow<'_, str> {
    const FORMULA: [char; 4] = ['=', '+', '-', '@'];
    if !text.contains(|c: char| FORMULA.contains(&c) || c.is_control()) {
        return text.into();
    }
    let text = text.replace(char::is_control, " ");
    let guard = |part: &str| match part.trim_start_matches(|c: char| c.is_whitespace() || c == '"').starts_with(FORMULA)
    {
        true => format!("'{part}"),
        false => part.to_owned(),
    };
    text.split(';').map(guard).collect::<Vec<_>>().join(";").into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_cell_can_start_a_formula() {
        for (text, safe) in [
            ("=1+1", "'=1+1"),
            ("@SUM(A1)", "'@SUM(A1)"),
            ("\t-2", "' -2"),
            ("a;+b", "a;'+b"),
            ("a\r\n=b", "a  =b"),
            ("kubectl-label", "kubectl-label"),
        ] {
            assert_eq!(inert(text), safe);
        }
    }
}
