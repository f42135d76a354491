//! What an unquoted word means to kubectl, whose parser follows YAML 1.1 with Go's number syntax.

use serde_json::{Number, Value as Json};

/// The null, boolean or number that `text` stands for, or `None` if it is a string.
pub fn resolve(text: &str) -> Option<Json> {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Some(Json::Null),
        "y" | "Y" | "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => Some(Json::Bool(true)),
        "n" | "N" | "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => Some(Json::Bool(false)),
        _ if text.starts_with('.') => float(text).map(Json::Number),
        _ if text.starts_with(|c: char| c.is_ascii_digit() || c == '+' || c == '-') => {
            let plain = text.replace('_', "");
            integer(&plain).or_else(|| float(&plain)).map(Json::Number)
        }
        _ => None,
    }
}

/// Infinity and not-a-number are numbers to YAML, but JSON has no way to send them.
pub fn is_not_finite(text: &str) -> bool {
    matches!(text, ".nan" | ".NaN" | ".NAN")
        || matches!(text.strip_prefix(['+', '-']).unwrap_or(text), ".inf" | ".Inf" | ".INF")
}

fn integer(text: &str) -> Option<Number> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = match unsigned.split_at_checked(2) {
        Some(("0x" | "0X", digits)) => (16, digits),
        Some(("0o" | "0O", digits)) => (8, digits),
        Some(("0b" | "0B", digits)) => (2, digits),
        _ if unsigned.starts_with('0') => (8, unsigned),
        _ => (10, unsigned),
    };
    if digits.starts_with('+') {
        return None;
    }
    let magnitude = i128::from(u64::from_str_radix(digits, radix).ok()?);
    Number::from_i128(if text.starts_with('-') { -magnitude } else { magnitude })
}

fn float(text: &str) -> Option<Number> {
    let value = text.parse::<f64>().ok()?;
    // kubectl goes through JSON text, in which 1e3 and 1.0 have become integers.
    if value.fract() == 0.0 && value.abs() < 1e18 { Some(Number::from(value as i64)) } else { Number::from_f64(value) }
}
