//! Building a statement, and taking its results.

use anyhow::{Context, Result};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, future};

use super::row::{FromValues, Row, Value};
use super::transaction::{Argument, Statement, Transaction};

/// Only values that are bound may come from outside.
pub struct Query(Statement);

pub fn query(sql: impl Into<String>) -> Query {
    Query(Statement { sql: sql.into(), arguments: Vec::new(), is_common: true })
}

impl Query {
    pub fn bind(mut self, argument: impl Into<Argument>) -> Self {
        self.0.arguments.push(argument.into());
        self
    }

    pub fn push(&mut self, sql: &str) -> &mut Self {
        self.0.sql += sql;
        self
    }

    pub fn push_bind(&mut self, argument: impl Into<Argument>) -> &mut Self {
        self.0.arguments.push(argument.into());
        self.push("?")
    }

    /// In brackets.
    pub fn push_list(&mut self, values: impl IntoIterator<Item = impl Into<Value>>) -> &mut Self {
        self.push("(");
        for (place, value) in values.into_iter().enumerate() {
            self.push(if place == 0 { "" } else { ", " });
            match value.into() {
                Value::Null | Value::Garbled => self.push("NULL"),
                Value::Number(number) => self.push_bind(number),
                Value::Text(text) => self.push_bind(text),
                Value::Bytes(bytes) => self.push_bind(bytes),
            };
        }
        self.0.is_common &= self.0.arguments.len() < 30;
        self.push(")")
    }

    /// As a VALUES clause.
    pub fn push_rows(&mut self, rows: impl IntoIterator<Item: IntoIterator<Item: Into<Value>>>) -> &mut Self {
        for (place, row) in rows.into_iter().enumerate() {
            self.push(if place == 0 { " VALUES " } else { ", " }).push_list(row);
        }
        self
    }

    /// Gives the number of rows that it changed.
    pub async fn execute(self, transaction: &mut Transaction) -> Result<u64> {
        let (mut results, mut changed) = (transaction.run(self.0), 0);
        while let Some(result) = results.try_next().await? {
            changed += result.left().unwrap_or_default();
        }
        Ok(changed)
    }

    pub fn stream(self, transaction: &mut Transaction) -> BoxStream<'_, Result<Row>> {
        transaction.run(self.0).try_filter_map(|result| future::ok(result.right())).boxed()
    }

    pub async fn rows(self, transaction: &mut Transaction) -> Result<Vec<Row>> {
        self.stream(transaction).try_collect().await
    }

    pub async fn all<T: FromValues>(self, transaction: &mut Transaction) -> Result<Vec<T>> {
        self.rows(transaction).await?.into_iter().map(Row::read).collect()
    }

    pub async fn optional<T: FromValues>(self, transaction: &mut Transaction) -> Result<Option<T>> {
        self.rows(transaction).await?.into_iter().next().map(Row::read).transpose()
    }

    pub async fn one<T: FromValues>(self, transaction: &mut Transaction) -> Result<T> {
        self.optional(transaction).await?.context("a row is missing")
    }
}

macro_rules! conversions {
    ($($from:ty => $to:ident: |$it:ident| $made:expr;)*) => {$(
        impl From<$from> for $to {
            fn from($it: $from) -> Self {
                $made
            }
        }
    )*};
}

conversions! {
    i64 => Argument: |number| Self::Number(Some(number));
    Option<i64> => Argument: |number| Self::Number(number);
    String => Argument: |text| Self::Text(Some(text));
    &str => Argument: |text| Self::Text(Some(text.to_owned()));
    &String => Argument: |text| Self::Text(Some(text.clone()));
    Option<&str> => Argument: |text| Self::Text(text.map(str::to_owned));
    Vec<u8> => Argument: |bytes| Self::Bytes(bytes);
    &[u8] => Argument: |bytes| Self::Bytes(bytes.to_vec());
    i64 => Value: |number| Self::Number(number);
    &str => Value: |text| Self::Text(text.to_owned());
}
