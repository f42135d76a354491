//! A row from either database, and the types that its values are read as.

use std::borrow::Cow;

use anyhow::{Context, Result};
use sqlx::postgres::PgRow;
use sqlx::sqlite::SqliteRow;
use sqlx::{Row as _, TypeInfo, ValueRef};

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Null,
    Number(i64),
    Text(String),
    Bytes(Vec<u8>),
    /// Of a type that Bayplan never stores, or text that is not UTF-8.
    Garbled,
}

pub struct Row(pub Vec<Value>);

/// PostgreSQL's text cannot hold NUL. The migration's function `nul` knows this too.
pub fn escape_nul(text: &str) -> Cow<'_, str> {
    match text.contains('\0') || text.contains('\u{ffff}') {
        true => text.replace('\u{ffff}', "\u{ffff}1").replace('\0', "\u{ffff}0").into(),
        false => text.into(),
    }
}

fn restore_nul(text: String) -> String {
    if text.contains('\u{ffff}') { text.replace("\u{ffff}0", "\0").replace("\u{ffff}1", "\u{ffff}") } else { text }
}

impl Row {
    pub(super) fn of_sqlite(row: &SqliteRow) -> Self {
        let value = |place| {
            let raw = row.try_get_raw(place)?;
            match raw.type_info().name() {
                _ if raw.is_null() => Ok(Value::Null),
                "INTEGER" => row.try_get_unchecked(place).map(Value::Number),
                "TEXT" => row.try_get_unchecked(place).map(Value::Text),
                "BLOB" => row.try_get_unchecked(place).map(Value::Bytes),
                _ => Ok(Value::Garbled),
            }
        };
        Self((0..row.len()).map(|place| value(place).unwrap_or(Value::Garbled)).collect())
    }

    pub(super) fn of_postgres(row: &PgRow) -> Self {
        let value = |place| {
            let raw = row.try_get_raw(place)?;
            match raw.type_info().name() {
                _ if raw.is_null() => Ok(Value::Null),
                "INT8" | "INT4" => row.try_get_unchecked(place).map(Value::Number),
                "BOOL" => row.try_get_unchecked(place).map(|is: bool| Value::Number(is.into())),
                "TEXT" => row.try_get_unchecked(place).map(|text| Value::Text(restore_nul(text))),
                "BYTEA" => row.try_get_unchecked(place).map(Value::Bytes),
                _ => Ok(Value::Garbled),
            }
        };
        Self((0..row.len()).map(|place| value(place).unwrap_or(Value::Garbled)).collect())
    }

    pub fn read<T: FromValues>(self) -> Result<T> {
        T::take(&mut self.0.into_iter()).context("a row has a value of the wrong type")
    }
}

/// One value, or a tuple of them.
pub trait FromValues: Sized {
    fn take(values: &mut std::vec::IntoIter<Value>) -> Option<Self>;
}

macro_rules! from_one_value {
    ($($ty:ty: $variant:ident($value:ident) => $read:expr;)*) => {$(
        impl FromValues for $ty {
            fn take(values: &mut std::vec::IntoIter<Value>) -> Option<Self> {
                if let Value::$variant($value) = values.next()? { $read } else { None }
            }
        }
    )*};
}

from_one_value! {
    i64: Number(number) => Some(number);
    u64: Number(number) => number.try_into().ok();
    u32: Number(number) => number.try_into().ok();
    bool: Number(number) => Some(number != 0);
    String: Text(text) => Some(text);
    Vec<u8>: Bytes(bytes) => Some(bytes);
}

impl<T: FromValues> FromValues for Option<T> {
    fn take(values: &mut std::vec::IntoIter<Value>) -> Option<Self> {
        match values.as_slice().first()? {
            Value::Null => values.next().map(|_| None),
            _ => T::take(values).map(Some),
        }
    }
}

macro_rules! from_tuples {
    ($first:ident) => {};
    ($first:ident $($rest:ident)+) => {
        impl<$first: FromValues, $($rest: FromValues),+> FromValues for ($first, $($rest),+) {
            fn take(values: &mut std::vec::IntoIter<Value>) -> Option<Self> {
                Some(($first::take(values)?, $($rest::take(values)?),+))
            }
        }
        from_tuples!($($rest)+);
    };
}

from_tuples!(A B C D E F G H I J K L);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_text_is_taken_for_another() {
        for text in ["a\0b", "\u{ffff}0", "\u{ffff}1", "\u{ffff}\0", "\u{0}1", "\u{ffff}10"] {
            assert!(!escape_nul(text).contains('\0'));
            assert_eq!(restore_nul(escape_nul(text).into_owned()), text);
        }
    }
}
