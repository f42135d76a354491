//! What Kubernetes adds to CEL for device selectors: the `device` variable, quantities and semantic versions.

use std::any::Any;
use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, LazyLock};

use cel::common::traits::{Container, Indexer, Iterable, Sizer};
use cel::common::types::{self, CelBool, CelDouble, CelInt, CelMap, CelMapKey, CelString, Kind, Type};
use cel::common::value::{CowVal, StaticVal, Val};
use cel::{DeclarationError, Env, ExecutionError, RuntimeOptions, add_member_overload, add_overload, extensions};

use crate::engine::model::{Attribute, Device, Text, quantity};

/// Stands in for `==`, which Kubernetes fails when a version or quantity is compared with another type.
pub const EQUALS: &str = "@equals";

const MAX_ITERATIONS: u64 = 10_000;

pub fn environment() -> &'static Arc<Env> {
    static ENVIRONMENT: LazyLock<Arc<Env>> = LazyLock::new(|| declare().expect("the declarations are distinct").into());
    &ENVIRONMENT
}

/// Declares a CEL type that only functions can look into, with its comparisons.
macro_rules! opaque {
    ($name:ident, $cel_name:literal, $declare:ident) => {
        impl Val for $name {
            fn get_type(&self) -> &Type {
                Self::cel_type()
            }

            fn cel_type() -> &'static Type {
                static TYPE: Type = Type::simple_type(Kind::Opaque, $cel_name);
                &TYPE
            }

            fn equals(&self, other: &dyn Val) -> bool {
                other.downcast_ref::<Self>() == Some(self)
            }

            fn clone_as_boxed<'v>(&self) -> Box<dyn Val + 'v> {
                Box::new(self.clone())
            }

            fn as_any(&self) -> Option<&dyn Any> {
                Some(self)
            }
        }

        impl StaticVal for $name {}

        fn $declare(env: &mut Env) -> Result<(), DeclarationError> {
            fn compare_to(a: &$name, b: &$name) -> CelInt {
                (a.cmp(b) as i64).into()
            }
            fn is_less_than(a: &$name, b: &$name) -> CelBool {
                (a < b).into()
            }
            fn is_greater_than(a: &$name, b: &$name) -> CelBool {
                (a > b).into()
            }
            add_member_overload!(env, fn compare_to: ($name, $name) -> CelInt)?;
            add_member_overload!(env, fn is_less_than: ($name, $name) -> CelBool)?;
            add_member_overload!(env, fn is_greater_than: ($name, $name) -> CelBool)
        }
    };
}

/// In thousandths.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Quantity(i64);

/// Without build metadata, which comparisons ignore.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Semver(semver::Version);

opaque!(Quantity, "kubernetes.Quantity", declare_quantity_comparisons);
opaque!(Semver, "kubernetes.Semver", declare_semver_comparisons);

impl Quantity {
    fn parse(text: &str) -> Option<Self> {
        let (sign, digits) = text.strip_prefix('-').map_or((1, text), |digits| (-1, digits));
        Some(Self(sign * quantity::parse_milli(digits).filter(|_| text.trim() == text)?))
    }
}

impl Semver {
    fn parse(text: &str) -> Option<Self> {
        Some(Self(semver::Version { build: semver::BuildMetadata::EMPTY, ..text.parse().ok()? }))
    }
}

fn declare() -> Result<Env, DeclarationError> {
    let mut environment = Env::stdlib();
    let env = &mut environment;
    env.set_options(RuntimeOptions::default().with_max_iterations(MAX_ITERATIONS));
    for extension in [extensions::bindings, extensions::strings, extensions::sets, extensions::two_var_comprehensions] {
        env.add_extension(extension)?;
    }
    env.add_overload(EQUALS, EQUALS, vec![types::DYN_TYPE, types::DYN_TYPE], equals)?;
    declare_quantities(env)?;
    declare_versions(env)?;
    Ok(environment)
}

fn equals<'b, 'v>(sides: Vec<CowVal<'b, 'v>>) -> Result<CowVal<'b, 'v>, ExecutionError> {
    let (left, right) = (sides[0].as_ref(), sides[1].as_ref());
    let [left_type, right_type] = [left, right].map(|side| side.get_type().name());
    if left_type.starts_with("kubernetes.") && left_type != right_type && right.get_type().kind() != Kind::NullType {
        return Err(ExecutionError::no_such_overload("_==_", vec![left_type.to_owned(), right_type.to_owned()]));
    }
    Ok(CowVal::owned(CelBool::from(left.equals(right))))
}

fn declare_quantities(env: &mut Env) -> Result<(), DeclarationError> {
    fn quantity(text: &CelString) -> Result<Quantity, ExecutionError> {
        let invalid = || ExecutionError::function_error("quantity", format!("{:?} is not a quantity", text.inner()));
        Quantity::parse(text.inner()).ok_or_else(invalid)
    }
    fn is_quantity(text: &CelString) -> CelBool {
        Quantity::parse(text.inner()).is_some().into()
    }
    fn is_integer(amount: &Quantity) -> CelBool {
        (amount.0 % 1000 == 0).into()
    }
    fn as_integer(amount: &Quantity) -> Result<CelInt, ExecutionError> {
        let whole = (amount.0 % 1000 == 0).then(|| (amount.0 / 1000).into());
        whole.ok_or_else(|| ExecutionError::function_error("asInteger", "cannot convert value to integer"))
    }
    fn as_approximate_float(amount: &Quantity) -> CelDouble {
        (amount.0 as f64 / 1000.0).into()
    }
    fn sign(amount: &Quantity) -> CelInt {
        amount.0.signum().into()
    }
    fn add(a: &Quantity, b: &Quantity) -> Quantity {
        Quantity(a.0.saturating_add(b.0))
    }
    fn sub(a: &Quantity, b: &Quantity) -> Quantity {
        Quantity(a.0.saturating_sub(b.0))
    }
    fn add_int(a: &Quantity, b: &CelInt) -> Quantity {
        add(a, &Quantity(b.inner().saturating_mul(1000)))
    }
    fn sub_int(a: &Quantity, b: &CelInt) -> Quantity {
        sub(a, &Quantity(b.inner().saturating_mul(1000)))
    }
    add_overload!(env, fn quantity: (CelString) -> Result<Quantity>)?;
    add_overload!(env, fn is_quantity: (CelString) -> CelBool)?;
    add_overload!(env, fn sign: (Quantity) -> CelInt)?;
    add_member_overload!(env, fn sign: (Quantity) -> CelInt)?;
    add_member_overload!(env, fn is_integer: (Quantity) -> CelBool)?;
    add_member_overload!(env, fn as_integer: (Quantity) -> Result<CelInt>)?;
    add_member_overload!(env, fn as_approximate_float: (Quantity) -> CelDouble)?;
    add_member_overload!(env, fn add: (Quantity, Quantity) -> Quantity)?;
    add_member_overload!(env, fn sub: (Quantity, Quantity) -> Quantity)?;
    add_member_overload!(env, fn add_int: (Quantity, CelInt) -> Quantity, name = "add")?;
    add_member_overload!(env, fn sub_int: (Quantity, CelInt) -> Quantity, name = "sub")?;
    declare_quantity_comparisons(env)
}

fn declare_versions(env: &mut Env) -> Result<(), DeclarationError> {
    fn version(text: &CelString) -> Result<Semver, ExecutionError> {
        let invalid =
            || ExecutionError::function_error("semver", format!("{:?} is not major.minor.patch", text.inner()));
        Semver::parse(text.inner()).ok_or_else(invalid)
    }
    fn is_semver(text: &CelString) -> CelBool {
        Semver::parse(text.inner()).is_some().into()
    }
    fn major(version: &Semver) -> CelInt {
        (version.0.major as i64).into()
    }
    fn minor(version: &Semver) -> CelInt {
        (version.0.minor as i64).into()
    }
    fn patch(version: &Semver) -> CelInt {
        (version.0.patch as i64).into()
    }
    add_overload!(env, fn version: (CelString) -> Result<Semver>, name = "semver")?;
    add_overload!(env, fn is_semver: (CelString) -> CelBool)?;
    add_member_overload!(env, fn major: (Semver) -> CelInt)?;
    add_member_overload!(env, fn minor: (Semver) -> CelInt)?;
    add_member_overload!(env, fn patch: (Semver) -> CelInt)?;
    declare_semver_comparisons(env)
}

type Value = Box<dyn Val>;
type Entries = HashMap<CelMapKey<'static>, Value>;

/// The value of `device`. An attribute of a type that is not modelled is left out.
pub fn device_value(driver: &Text, device: &Device) -> Value {
    let attributes = device.attributes.iter().filter_map(|(name, attribute)| {
        let value: Value = match attribute {
            Attribute::Int(number) => Box::new(CelInt::from(*number)),
            Attribute::Bool(flag) => Box::new(CelBool::from(*flag)),
            Attribute::String(text) => Box::new(CelString::from(text.to_string())),
            Attribute::Version(text) => Box::new(Semver::parse(text)?),
            Attribute::Unsupported => return None,
        };
        Some((name, value))
    });
    let capacity = device.capacity.iter().map(|(name, capacity)| (name, Box::new(Quantity(capacity.value)) as Value));
    let fields: [(&str, Value); 4] = [
        ("driver", Box::new(CelString::from(driver.to_string()))),
        ("attributes", Box::new(ByDomain::of(attributes))),
        ("capacity", Box::new(ByDomain::of(capacity))),
        ("allowMultipleAllocations", Box::new(CelBool::from(device.allows_multiple_allocations))),
    ];
    Box::new(CelMap::from(fields.into_iter().map(|(name, value)| (name.into(), value)).collect::<Entries>()))
}

/// A map in which an unknown domain indexes to an empty map, although `in` is false for it.
#[derive(Clone, Debug)]
struct ByDomain(Arc<CelMap<'static>>);

impl ByDomain {
    fn of<'a>(values: impl Iterator<Item = (&'a Text, Value)>) -> Self {
        let mut domains: BTreeMap<&str, Entries> = BTreeMap::new();
        for (qualified, value) in values {
            let (domain, name) = qualified.split_once('/').unwrap_or_default();
            domains.entry(domain).or_default().insert(name.to_owned().into(), value);
        }
        let entry =
            |(domain, names): (&str, Entries)| (domain.to_owned().into(), Box::new(CelMap::from(names)) as Value);
        Self(Arc::new(CelMap::from(domains.into_iter().map(entry).collect::<Entries>())))
    }
}

impl Val for ByDomain {
    fn get_type(&self) -> &Type {
        Self::cel_type()
    }

    fn cel_type() -> &'static Type {
        CelMap::cel_type()
    }

    fn as_container(&self) -> Option<&dyn Container> {
        self.0.as_container()
    }

    fn as_indexer<'b, 'v>(&'b self) -> Option<&'b (dyn Indexer + 'v)>
    where
        Self: 'v,
    {
        Some(self)
    }

    fn as_iterable<'b, 'v>(&'b self) -> Option<&'b (dyn Iterable + 'v)>
    where
        Self: 'v,
    {
        self.0.as_iterable()
    }

    fn as_sizer(&self) -> Option<&dyn Sizer> {
        self.0.as_sizer()
    }

    fn clone_as_boxed<'v>(&self) -> Box<dyn Val + 'v> {
        Box::new(self.clone())
    }
}

impl Indexer for ByDomain {
    fn get<'b, 'v>(&'b self, domain: &dyn Val) -> Result<CowVal<'b, 'v>, ExecutionError>
    where
        Self: 'v,
    {
        Ok(Indexer::get(&*self.0, domain).unwrap_or_else(|_| CowVal::owned(CelMap::default())))
    }

    fn steal<'v>(self: Box<Self>, domain: &dyn Val) -> Result<Box<dyn Val + 'v>, ExecutionError>
    where
        Self: 'v,
    {
        Ok(self.get(domain)?.into_owned())
    }
}
