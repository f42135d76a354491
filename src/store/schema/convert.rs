//! How an engine's value becomes its stored form and back, and the macros that declare a form.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use jiff::civil::Date;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::engine::findings::Verdict;
use crate::engine::history::Match;
use crate::engine::model::{Code, FieldPath, Key, Labels, Phase, Resources, Severity, Stage, Text};
use crate::engine::settings::{Adapter, Receiver};

pub trait Stored {
    type Form: Serialize + DeserializeOwned;

    fn to_form(&self) -> Self::Form;
    fn from_form(form: Self::Form) -> Self;
}

pub fn to_json(value: &impl Stored) -> serde_json::Result<String> {
    serde_json::to_string(&value.to_form())
}

pub fn from_json<T: Stored>(json: &str) -> serde_json::Result<T> {
    serde_json::from_str(json).map(T::from_form)
}

macro_rules! stored_as_it_is {
    ($($ty:ty),*) => {$(
        impl Stored for $ty {
            type Form = Self;

            fn to_form(&self) -> Self {
                self.to_owned()
            }

            fn from_form(form: Self) -> Self {
                form
            }
        }
    )*};
}

stored_as_it_is!(bool, u32, u64, usize, i64, String, Text, Timestamp, Date, (Text, Text), (Text, Option<bool>));
stored_as_it_is!(Labels, Resources, BTreeMap<Text, Verdict>, (Key, Phase));
// Users write and read these, so their text is fixed already.
stored_as_it_is!(Key, FieldPath, Code, Severity, Phase, Stage, Verdict, Match, Arc<Adapter>, Receiver);

impl<T: Stored> Stored for Option<T> {
    type Form = Option<T::Form>;

    fn to_form(&self) -> Self::Form {
        self.as_ref().map(T::to_form)
    }

    fn from_form(form: Self::Form) -> Self {
        form.map(T::from_form)
    }
}

impl<T: Stored> Stored for Vec<T> {
    type Form = Vec<T::Form>;

    fn to_form(&self) -> Self::Form {
        self.iter().map(T::to_form).collect()
    }

    fn from_form(form: Self::Form) -> Self {
        form.into_iter().map(T::from_form).collect()
    }
}

/// Declares the form of each of the engine's structs. What follows `..` gives the fields that are not stored.
macro_rules! forms {
    ($(
        $(#[$outer:meta])* struct $name:ident for $engine:ty {
            $($(#[$inner:meta])* $field:ident: $ty:ty,)* $(..$rest:expr)?
        }
    )*) => {$(
        #[derive(serde::Serialize, serde::Deserialize)]
        #[serde(rename_all = "camelCase")]
        $(#[$outer])*
        pub struct $name { $($(#[$inner])* $field: $ty),* }

        impl $crate::store::schema::convert::Stored for $engine {
            type Form = $name;

            fn to_form(&self) -> $name {
                $name { $($field: $crate::store::schema::convert::Stored::to_form(&self.$field)),* }
            }

            #[allow(clippy::needless_update, reason = "the engine's type may gain a field that is not stored")]
            fn from_form(form: $name) -> Self {
                Self { $($field: $crate::store::schema::convert::Stored::from_form(form.$field),)* $(..$rest)? }
            }
        }
    )*};
}
pub(super) use forms;

/// As `forms`, for structs that leave out each field that has its zero value.
macro_rules! sparse_forms {
    ($(struct $name:ident for $engine:ty { $($(#[$inner:meta])* $field:ident: $ty:ty),* $(,)? })*) => {
        $crate::store::schema::convert::forms! {$(
            #[derive(Default, PartialEq)]
            #[serde(default)]
            struct $name for $engine {
                $($(#[$inner])* #[serde(skip_serializing_if = "crate::engine::model::is_default")] $field: $ty,)*
                ..Default::default()
            }
        )*}
    };
}
pub(super) use sparse_forms;

/// Declares the form of each of the engine's enums. A variant that is missing here does not compile.
macro_rules! enum_forms {
    ($(
        $(#[$outer:meta])* enum $name:ident for $engine:ty {$(
            $(#[$inner:meta])* $variant:ident $(($value:ident: $ty:ty))? $({ $($field:ident: $field_ty:ty),* })?
                = $word:literal,
        )*}
    )*) => {$(
        #[derive(PartialEq, serde::Serialize, serde::Deserialize)]
        $(#[$outer])*
        pub enum $name {$(
            $(#[$inner])* #[serde(rename = $word)] $variant $(($ty))? $({ $($field: $field_ty),* })?,
        )*}

        #[cfg(test)]
        impl $name {
            pub const WORDS: &[&str] = &[$($word),*];
        }

        impl Stored for $engine {
            type Form = $name;

            fn to_form(&self) -> $name {
                match self {$(
                    Self::$variant $(($value))? $({ $($field),* })? =>
                        $name::$variant $(($value.to_form()))? $({ $($field: $field.to_form()),* })?,
                )*}
            }

            fn from_form(form: $name) -> Self {
                match form {$(
                    $name::$variant $(($value))? $({ $($field),* })? =>
                        Self::$variant $((Stored::from_form($value)))? $({ $($field: Stored::from_form($field)),* })?,
                )*}
            }
        }
    )*};
}
pub(super) use enum_forms;
