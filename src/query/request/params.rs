//! A request's query string, with errors that name the parameter.

use std::fmt::Display;
use std::str::FromStr;

use axum::extract::Query;
use http::Uri;
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::Offset;
use serde::de::DeserializeOwned;

use super::{Error, Search};
use crate::engine::model::{Key, words};

#[derive(Clone, Debug, Default)]
pub struct Params(Vec<(String, String)>);

impl Params {
    pub fn read(query: &[u8]) -> Self {
        Self(form_urlencoded::parse(query).into_owned().collect())
    }

    pub fn of(uri: &Uri) -> Self {
        Self::read(uri.query().unwrap_or_default().as_bytes())
    }

    pub fn pairs(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (&**name, &**value))
    }

    /// A blank value counts as none, since forms send every field.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.pairs().filter(|(known, _)| *known == name).map(|(_, value)| value.trim()).find(|value| !value.is_empty())
    }

    pub fn parse<T: FromStr<Err: Display>>(&self, name: &str) -> Result<Option<T>, Error> {
        self.get(name).map(str::parse).transpose().map_err(|why| Error::bad_request(format!("{name}: {why}")))
    }

    /// The parameters that `T` has fields for.
    pub fn typed<T: DeserializeOwned>(&self) -> Result<T, Error> {
        let given = self.pairs().map(|(name, value)| (name, value.trim())).filter(|(_, value)| !value.is_empty());
        let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(given).finish();
        let uri = format!("/?{query}").parse().map_err(|_| Error::bad_request("The query is too long."))?;
        let Query(typed) = Query::try_from_uri(&uri).map_err(|rejection| {
            let cause = rejection.body_text().replace("Failed to deserialize query string: ", "");
            match cause.split_once("`, expected one of ") {
                Some((given, known)) => Error::bad_request(format!(
                    "{}\" is not one of {}",
                    given.replace("unknown variant `", "\""),
                    known.replace('`', "")
                )),
                None => Error::bad_request(cause),
            }
        })?;
        Ok(typed)
    }

    /// A misspelt filter must not pass for one that everything matches.
    pub fn refuse_unknown(&self, known: &[impl AsRef<str>]) -> Result<(), Error> {
        let known = || known.iter().map(AsRef::as_ref);
        let Some((name, _)) = self.pairs().find(|(name, _)| known().all(|known| known != *name)) else { return Ok(()) };
        let takes = if known().next().is_none() { "no parameters".to_owned() } else { words::all(known()) };
        Err(Error::bad_request(format!("{}: unknown parameter; this route takes {takes}", words::one_line(name, 80))))
    }

    pub fn searcher(&self) -> impl Fn(&dyn Display) -> bool + use<> {
        Search::new(self.get("q")).text_matcher()
    }

    pub fn object_searcher(&self) -> impl Fn(&Key) -> bool + use<> {
        Search::new(self.get("q")).object_matcher()
    }

    pub fn sought_names(&self) -> Vec<String> {
        Search::new(self.get("q")).names()
    }

    /// RFC 3339, or a date or a browser's `datetime-local` value, taken as UTC.
    pub fn time(&self, name: &str) -> Result<Option<Timestamp>, Error> {
        let read = |text| {
            let hint = format!("{name}: {text:?} is not a time: write it like 2026-03-01T14:30:00Z");
            read_time(text).ok_or_else(|| Error::bad_request(hint))
        };
        self.get(name).map(read).transpose()
    }
}

fn read_time(text: &str) -> Option<Timestamp> {
    // An offset's plus sign, left unescaped in a URL, arrives as a space.
    let with_plus = || text.rsplit_once(' ').and_then(|(time, offset)| format!("{time}+{offset}").parse().ok());
    let as_utc = || Offset::UTC.to_timestamp(text.parse::<DateTime>().ok()?).ok();
    text.parse().ok().or_else(with_plus).or_else(as_utc)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(value: &str) -> Result<Option<Timestamp>, Error> {
        Params::read(format!("at={value}").as_bytes()).time("at")
    }

    #[test]
    fn times_are_read_as_people_paste_them() {
        let midnight = "2026-03-01T00:00:00Z".parse().ok();
        for value in ["2026-03-01T02:00:00%2B02:00", "2026-03-01T02:00:00+02:00", "2026-03-01+00:00", "2026-03-01"] {
            assert_eq!(at(value).unwrap(), midnight, "{value}");
        }
        assert_eq!(at("").unwrap(), None);
        assert!(at("yesterday").unwrap_err().message.starts_with("at: \"yesterday\" is not a time"));
    }
}
