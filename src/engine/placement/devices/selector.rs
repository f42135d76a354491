//! A device selector: one CEL expression, compiled once and bounded in cost.

use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};
use std::thread;

use cel::common::ast::{EntryExpr, Expr, IdedExpr, LiteralValue, operators};
use cel::{Context, ExecutionError, Value};
use rustc_hash::FxHashMap;

use super::cel_library::{EQUALS, device_value, environment};
use crate::engine::model::{Attribute, Device, SelectorResult, Text, words};

/// The API server's own limit.
const MAX_LENGTH: usize = 10 * 1024;
const MAX_DEPTH: u16 = 32;
/// The parser can take 200 KiB of stack for each level of nesting, which is more than an ordinary thread has.
const PARSER_STACK: usize = 32 << 20;
/// In the units of `Outline::visit`: about one for each operation, and for each 16 bytes of text.
const MAX_COST: u64 = 100_000;
const MAX_COMPILED: usize = 1024;

/// The functions that have every overload that they have in Kubernetes.
const COMPLETE_FUNCTIONS: &str = "size contains startsWith endsWith matches type dyn charAt lowerAscii upperAscii trim \
    replace split join substring of none ofNonZeroValue hasValue value or orValue equivalent intersects quantity \
    isQuantity sign isInteger asInteger asApproximateFloat add sub compareTo isLessThan isGreaterThan major minor patch";
/// With other argument types these may work in Kubernetes.
const PARTIAL_FUNCTIONS: &str = "int uint double bool string bytes indexOf lastIndexOf semver isSemver";

fn is_among(functions: &str, name: &str) -> bool {
    functions.split(' ').any(|function| function == name)
}

/// Why a selector has no answer for a device.
#[derive(Clone, Debug)]
pub struct SelectorFailure {
    /// The scheduler would get an error too. Otherwise its answer is not known.
    pub is_error: bool,
    pub message: String,
}

impl SelectorFailure {
    fn error(message: impl Into<String>) -> Self {
        Self { is_error: true, message: message.into() }
    }

    fn not_modelled(message: impl Into<String>) -> Self {
        Self { is_error: false, message: message.into() }
    }
}

#[derive(Debug)]
pub struct DeviceSelector {
    program: Result<IdedExpr, SelectorFailure>,
    /// Its field names and string literals, among which are the attributes that it reads and the values that it wants.
    pub words: BTreeSet<String>,
    /// The domains that it looks up in `device.attributes` and `device.capacity`.
    pub domains: BTreeSet<String>,
}

impl DeviceSelector {
    pub fn compiled(expression: &Text) -> Arc<Self> {
        static COMPILED: LazyLock<Mutex<FxHashMap<Text, Arc<DeviceSelector>>>> = LazyLock::new(Mutex::default);
        let mut compiled = COMPILED.lock().unwrap_or_else(PoisonError::into_inner);
        if compiled.len() >= MAX_COMPILED {
            compiled.clear();
        }
        compiled.entry(expression.clone()).or_insert_with(|| Self::compile(expression).into()).clone()
    }

    fn compile(expression: &str) -> Self {
        let mut outline = Outline::default();
        let program = parse(expression).and_then(|mut program| {
            let cost = outline.visit(&mut program);
            match outline.unknown_function.take() {
                Some(name) => Err(SelectorFailure::not_modelled(format!("it calls {name}()"))),
                None if cost > MAX_COST => Err(SelectorFailure::not_modelled("it is too costly to evaluate")),
                None => Ok(program),
            }
        });
        Self { program, words: outline.words, domains: outline.domains }
    }

    pub fn evaluate(&self, driver: &Text, device: &Device) -> Result<bool, SelectorFailure> {
        let program = self.program.as_ref().map_err(Clone::clone)?;
        let is_read_list = |(name, value): &&(Text, Attribute)| *value == Attribute::Unsupported && self.reads(name);
        if let Some((name, _)) = device.attributes.iter().find(is_read_list) {
            return Err(SelectorFailure::not_modelled(format!("attribute {name} is a list")));
        }
        let mut context = Context::with_env(environment().clone());
        context.add_variable_as_val("device", device_value(driver, device));
        match context.resolve(program) {
            Ok(Value::Bool(matches)) => Ok(matches),
            Ok(_) => Err(SelectorFailure::error("its result is not true or false")),
            Err(error) => Err(failure(error)),
        }
    }

    pub fn result(&self, driver: &Text, device: &Device) -> SelectorResult {
        match self.evaluate(driver, device) {
            Ok(true) => SelectorResult::Match,
            Ok(false) => SelectorResult::NoMatch,
            Err(failure) if failure.is_error => SelectorResult::Error,
            Err(_) => SelectorResult::NotModelled,
        }
    }

    /// Whether it names this attribute or capacity.
    pub fn reads(&self, qualified_name: &str) -> bool {
        qualified_name.split_once('/').is_some_and(|(_, name)| self.words.contains(name))
    }
}

fn parse(expression: &str) -> Result<IdedExpr, SelectorFailure> {
    if expression.len() > MAX_LENGTH {
        return Err(SelectorFailure::error("it is longer than the limit of 10 KiB"));
    }
    let run_parser = || {
        environment().parser().max_recursion_depth(MAX_DEPTH).parse(expression).map_err(|errors| {
            if errors.errors.iter().any(|error| error.msg.contains("Recursion")) {
                return SelectorFailure::not_modelled("it is nested too deeply");
            }
            let first = errors.errors.first().map(|error| words::one_line(&error.msg, 100)).unwrap_or_default();
            SelectorFailure::error(format!("it is not valid CEL: {first}"))
        })
    };
    let parsed = thread::scope(|scope| {
        thread::Builder::new().stack_size(PARSER_STACK).spawn_scoped(scope, run_parser).ok()?.join().ok()
    });
    parsed.unwrap_or_else(|| Err(SelectorFailure::not_modelled("the CEL parser failed on it")))
}

fn failure(error: ExecutionError) -> SelectorFailure {
    use ExecutionError::*;
    match &error {
        NoSuchKey(key) => SelectorFailure::error(format!("no such key: {key}")),
        NoSuchOverload(overload) if !is_among(PARTIAL_FUNCTIONS, overload.function()) => {
            SelectorFailure::error(overload.to_string())
        }
        FunctionError { function, message } if ["quantity", "semver", "asInteger"].contains(&function.as_str()) => {
            SelectorFailure::error(message)
        }
        ValuesNotComparable(..) | UnsupportedBinaryOperator(..) => {
            SelectorFailure::error("no such overload: an operator is applied to a value of the wrong type")
        }
        DivisionByZero(_) | RemainderByZero(_) | Overflow(..) | IndexOutOfBounds(_) => {
            SelectorFailure::error(error.to_string())
        }
        _ => SelectorFailure::not_modelled(words::one_line(&error.to_string(), 100)),
    }
}

/// The domain in `device.attributes["domain"]` or `"domain" in device.attributes`, given the operator's arguments.
fn domain_among(arguments: &[IdedExpr]) -> Option<String> {
    let [first, second] = arguments else { return None };
    match (&first.expr, &second.expr) {
        (Expr::Select(map), Expr::Literal(LiteralValue::String(key)))
        | (Expr::Literal(LiteralValue::String(key)), Expr::Select(map)) => {
            let is_of_device = matches!(&map.operand.expr, Expr::Ident(name) if name == "device");
            (is_of_device && ["attributes", "capacity"].contains(&map.field.as_str())).then(|| key.inner().to_owned())
        }
        _ => None,
    }
}

/// What one pass over an expression finds.
#[derive(Default)]
struct Outline {
    words: BTreeSet<String>,
    domains: BTreeSet<String>,
    unknown_function: Option<String>,
    /// The variables in scope, each with the cost of its value.
    variables: Vec<(String, u64)>,
}

impl Outline {
    /// A device has at most this many attributes and capacities.
    const DEVICE_SIZE: u64 = 32;

    /// Returns a bound on both the work and the size of the result, and gives `==` Kubernetes' meaning.
    fn visit(&mut self, expression: &mut IdedExpr) -> u64 {
        match &mut expression.expr {
            Expr::Literal(LiteralValue::String(text)) => {
                self.words.insert(text.inner().to_owned());
                1 + text.inner().len() as u64 / 16
            }
            Expr::Literal(LiteralValue::Bytes(bytes)) => 1 + bytes.inner().len() as u64 / 16,
            Expr::Literal(_) | Expr::Unspecified => 1,
            Expr::Ident(name) => {
                self.variables.iter().rfind(|(known, _)| known == name).map_or(Self::DEVICE_SIZE, |(_, cost)| *cost)
            }
            Expr::Select(select) => {
                self.words.insert(select.field.clone());
                self.visit(&mut select.operand)
            }
            Expr::List(list) => self.visit_all(&mut list.elements),
            Expr::Map(map) => self.visit_all(map.entries.iter_mut().flat_map(|entry| match &mut entry.expr {
                EntryExpr::MapEntry(entry) => vec![&mut entry.key, &mut entry.value],
                EntryExpr::StructField(field) => vec![&mut field.value],
            })),
            Expr::Struct(_) => u64::MAX,
            Expr::Call(call) => {
                let name = call.func_name.as_str();
                let is_operator = !name.starts_with(|c: char| c.is_ascii_alphabetic()) || name.contains('@');
                if !is_operator && !is_among(COMPLETE_FUNCTIONS, name) && !is_among(PARTIAL_FUNCTIONS, name) {
                    self.unknown_function = Some(name.to_owned());
                }
                self.domains.extend(domain_among(&call.args));
                let (target, arguments) = (self.visit_all(call.target.as_deref_mut()), self.visit_all(&mut call.args));
                match name {
                    "replace" | "join" => return target.saturating_mul(arguments).saturating_mul(4),
                    operators::EQUALS => EQUALS.clone_into(&mut call.func_name),
                    _ => {}
                }
                target.saturating_add(arguments)
            }
            Expr::Comprehension(each) => {
                let (range, initial) = (self.visit(&mut each.iter_range), self.visit(&mut each.accu_init));
                let (rounds, item) = match &each.iter_range.expr {
                    Expr::List(list) => (list.elements.len() as u64, range),
                    _ => (range.max(Self::DEVICE_SIZE), range),
                };
                let outer = self.variables.len();
                self.variables.push((each.accu_var.clone(), initial));
                let result = self.visit(&mut each.result);
                self.variables.extend(each.iter_var2.iter().chain([&each.iter_var]).map(|name| (name.clone(), item)));
                let round = self.visit_all([&mut each.loop_cond, &mut each.loop_step]);
                self.variables.truncate(outer);
                [range, initial, result].into_iter().fold(rounds.saturating_mul(round), u64::saturating_add)
            }
        }
    }

    fn visit_all<'a>(&mut self, expressions: impl IntoIterator<Item = &'a mut IdedExpr>) -> u64 {
        expressions.into_iter().fold(1, |cost: u64, expression| cost.saturating_add(self.visit(expression)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::model::Capacity;
    use SelectorResult::{Error, Match, NoMatch, NotModelled};

    fn result(expression: &str) -> SelectorResult {
        let attributes = [
            ("gpu.example.com/model", Attribute::String("h100".into())),
            ("gpu.example.com/index", Attribute::Int(3)),
            ("gpu.example.com/firmware", Attribute::Version("1.10.0+build".into())),
            ("gpu.example.com/links", Attribute::Unsupported),
            ("other.example.com/fast", Attribute::Bool(true)),
        ];
        let device = Device {
            attributes: attributes.into_iter().map(|(name, value)| (name.into(), value)).collect(),
            capacity: [("gpu.example.com/memory".into(), Capacity { value: (80 << 30) * 1000, policy: None })].into(),
            ..Device::default()
        };
        let expression = (expression.replace("GPU", "device.attributes['gpu.example.com']"))
            .replace("MEMORY", "device.capacity['gpu.example.com'].memory");
        DeviceSelector::compiled(&expression.into()).result(&"gpu.example.com".into(), &device)
    }

    #[test]
    fn expressions_mean_what_they_mean_in_kubernetes() {
        for (expression, expected) in [
            ("device.driver == 'gpu.example.com' && GPU.index > 2", Match),
            ("GPU.model == 'H100'", NoMatch),
            ("GPU.model.upperAscii().matches('^H[0-9]+$')", Match),
            ("GPU.index == '3'", NoMatch),
            ("GPU.index > '3'", Error),
            ("GPU.modle == 'h100'", Error),
            ("GPU.modle == 'h100' || GPU.index in [1, 3]", Match),
            ("GPU.?modle.orValue('') == ''", Match),
            ("has(device.attributes['unknown.example.com'].model)", NoMatch),
            ("'unknown.example.com' in device.attributes", NoMatch),
            ("device.attributes['unknown.example.com'].model == 'h100'", Error),
            ("device.attributes.exists(domain, 'fast' in device.attributes[domain])", Match),
            ("cel.bind(gpu, GPU, gpu.index == 3 && gpu.model != 'a100')", Match),
            ("MEMORY.compareTo(quantity('80Gi')) >= 0 && MEMORY == quantity('81920Mi')", Match),
            ("MEMORY.isGreaterThan(quantity('86G'))", NoMatch),
            ("MEMORY.sub(quantity('79Gi')).add(1).asInteger() == 1073741825", Match),
            ("MEMORY.isLessThan(quantity('80GB'))", Error),
            ("GPU.firmware.isGreaterThan(semver('1.9.0')) && GPU.firmware == semver('1.10.0')", Match),
            ("GPU.firmware == '1.10.0'", Error),
            ("GPU.firmware.isLessThan(semver('2.0'))", Error),
            ("GPU.model", Error),
            ("GPU.model = 'h100'", Error),
            ("GPU.model.find('[0-9]+') == '100'", NotModelled),
            ("GPU.firmware == semver('v1.10', true)", NotModelled),
            ("'a' in GPU.links", NotModelled),
        ] {
            assert_eq!(result(expression), expected, "{expression}");
        }
    }

    #[test]
    fn costly_expressions_are_not_evaluated() {
        let doubling =
            (0..8).fold("a.size() > 0".to_owned(), |inner, _| format!("cel.bind(a, a+a+a+a+a+a+a+a, {inner})"));
        let nested = (0..8).fold("true".to_owned(), |inner, _| format!("[0,1,2,3,4,5,6,7,8,9].all(x, {inner})"));
        let deep = format!("{}true{}", "(".repeat(4000), ")".repeat(4000));
        for expression in [format!("cel.bind(a, 'text', {doubling})"), nested, deep] {
            assert_eq!(result(&expression), NotModelled, "{expression}");
        }
        assert_eq!(result(&"true || ".repeat(2000)), Error);
    }
}
