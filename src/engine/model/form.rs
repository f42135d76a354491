//! Macros that declare types with their JSON form. serde's own derive would write some 300 lines for each of these
//! structs, which for all of them is more than the rest of Bayplan, and doubles what the compiler needs.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;

use serde::de::{self, IgnoredAny, MapAccess, Visitor};
use serde::ser::SerializeStruct;
use serde::{Deserialize, Deserializer, Serialize};

/// Declares structs in Kubernetes' JSON form: camelCase, with null and absent both meaning the zero value. `as` gives a
/// field another name, and a field after `;` is not in the JSON.
#[macro_export]
macro_rules! kubernetes_form {
    ($($(#[$outer:meta])* $vis:vis struct $name:ident {
        $($(#[$inner:meta])* $field:ident $(as $written:literal)?: $ty:ty),* $(,)?
        $(; $(#[$own_inner:meta])* $own:ident: $own_ty:ty)*
    })*) => {$(
        $(#[$outer])*
        #[derive(Clone, Debug, Default, PartialEq)]
        $vis struct $name { $($(#[$inner])* pub $field: $ty,)* $($(#[$own_inner])* pub $own: $own_ty,)* }

        #[allow(unused_variables, unused_mut, reason = "a struct may have no fields")]
        const _: () = {
            use $crate::engine::model::form;

            impl form::Form for $name {
                fn read_field<'de, A: serde::de::MapAccess<'de>>(&mut self, name: &str, map: &mut A) -> Result<(), A::Error> {
                    $(if name == form::field_name!($field $($written)?) {
                        return form::read(map, &mut self.$field);
                    })*
                    form::skip(map)
                }
            }

            impl<'de> serde::Deserialize<'de> for $name {
                fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                    form::deserialize(deserializer)
                }
            }

            impl serde::Serialize for $name {
                fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                    let set: &[bool] = &[$(!form::is_default(&self.$field)),*];
                    let mut fields = serializer.serialize_struct(stringify!($name), form::count(set))?;
                    $(form::write(&mut fields, form::field_name!($field $($written)?), &self.$field)?;)*
                    serde::ser::SerializeStruct::end(fields)
                }
            }
        };
    )*};
}
pub use kubernetes_form;

#[macro_export]
macro_rules! field_name {
    ($field:ident $written:literal) => { $written };
    (r#type) => { "type" };
    ($field:ident) => { pastey::paste!(stringify!([<$field:lower_camel>])) };
}
pub use field_name;

/// Declares an enum whose variants have fixed public names.
#[macro_export]
macro_rules! named_enum {
    ($(#[$outer:meta])* $vis:vis enum $name:ident { $($(#[$inner:meta])* $variant:ident = $text:literal),* $(,)? }) => {
        $(#[$outer])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        $vis enum $name { $($(#[$inner])* $variant),* }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant),*];
            const NAMES: &[&str] = &[$($text),*];

            pub fn as_str(self) -> &'static str {
                Self::NAMES[self as usize]
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }

        impl std::str::FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                let found = Self::NAMES.iter().position(|known| *known == text).map(|at| Self::ALL[at]);
                found.ok_or_else(|| format!("{text:?} is not one of {}", Self::NAMES.join(", ")))
            }
        }

        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.serialize_str(self.as_str())
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                $crate::engine::model::form::variant(deserializer, Self::NAMES).map(|at| Self::ALL[at])
            }
        }
    };
}
pub use named_enum;

pub trait Form: Default {
    fn read_field<'de, A: MapAccess<'de>>(&mut self, name: &str, map: &mut A) -> Result<(), A::Error>;
}

#[derive(Deserialize)]
#[serde(transparent)]
pub struct FieldName<'a>(#[serde(borrow)] pub Cow<'a, str>);

pub fn deserialize<'de, D: Deserializer<'de>, T: Form>(deserializer: D) -> Result<T, D::Error> {
    struct Fields<T>(PhantomData<T>);
    impl<'de, T: Form> Visitor<'de> for Fields<T> {
        type Value = T;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a map")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<T, A::Error> {
            let mut form = T::default();
            while let Some(FieldName(name)) = map.next_key()? {
                form.read_field(&name, &mut map)?;
            }
            Ok(form)
        }
    }
    deserializer.deserialize_map(Fields(PhantomData))
}

pub fn read<'de, A: MapAccess<'de>, T: Deserialize<'de> + Default>(map: &mut A, field: &mut T) -> Result<(), A::Error> {
    *field = map.next_value::<Option<T>>()?.unwrap_or_default();
    Ok(())
}

pub fn skip<'de, A: MapAccess<'de>>(map: &mut A) -> Result<(), A::Error> {
    map.next_value::<IgnoredAny>().map(drop)
}

pub fn count(flags: &[bool]) -> usize {
    flags.iter().filter(|flag| **flag).count()
}

pub fn write<S: SerializeStruct, T: Serialize + Default + PartialEq>(
    fields: &mut S,
    name: &'static str,
    value: &T,
) -> Result<(), S::Error> {
    if is_default(value) { Ok(()) } else { fields.serialize_field(name, value) }
}

/// The position of a name.
pub fn variant<'de, D: Deserializer<'de>>(deserializer: D, names: &'static [&'static str]) -> Result<usize, D::Error> {
    struct Name(&'static [&'static str]);
    impl Visitor<'_> for Name {
        type Value = usize;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            write!(f, "one of {}", self.0.join(", "))
        }

        fn visit_str<E: de::Error>(self, name: &str) -> Result<usize, E> {
            self.0.iter().position(|known| *known == name).ok_or_else(|| E::unknown_variant(name, self.0))
        }
    }
    deserializer.deserialize_str(Name(names))
}

pub fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(deserializer: D) -> Result<T, D::Error> {
    Ok(Option::<T>::deserialize(deserializer)?.unwrap_or_default())
}

pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
