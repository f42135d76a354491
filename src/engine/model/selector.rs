//! Reads a label selector as kubectl takes it, and as Bayplan prints it.

use std::str::FromStr;

use super::{Operator, Requirement, Selector, Text, label};

const FORMS: &str = "write key=value, key!=value, key in (a,b), key notin (a,b), key or !key";

impl FromStr for Selector {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut is_in_set = false;
        let parts = text.split(|letter| {
            is_in_set = letter == '(' || is_in_set && letter != ')';
            letter == ',' && !is_in_set
        });
        let parts = parts.flat_map(|part| part.split(" and ")).map(str::trim).filter(|part| !part.is_empty());
        Ok(Self { match_expressions: parts.map(requirement).collect::<Result<_, _>>()?, ..Self::default() })
    }
}

fn requirement(text: &str) -> Result<Requirement, String> {
    let is_absent = text.starts_with('!');
    let rest = text.trim_start_matches('!').trim_start();
    let (key, rest) = rest.split_at(rest.find([' ', '=', '!', '<', '>']).unwrap_or(rest.len()));
    label::check_key(key)?;
    let rest = rest.trim();
    let (word, values) =
        rest.split_at(rest.find('(').unwrap_or(rest.find(|it| !"=!<>".contains(it)).unwrap_or(rest.len())));
    let set = values.strip_prefix('(').and_then(|set| set.strip_suffix(')'));
    let (operator, values): (_, Vec<&str>) = match (is_absent, word.trim(), set) {
        (true, "", None) if values.is_empty() => (Operator::DoesNotExist, vec![]),
        (false, "", None) if values.is_empty() => (Operator::Exists, vec![]),
        (false, "", Some("absent")) => (Operator::DoesNotExist, vec![]),
        (false, "", Some("any value")) => (Operator::Exists, vec![]),
        (false, "=" | "==", None) => (Operator::In, vec![values]),
        (false, "!=", None) => (Operator::NotIn, vec![values]),
        (false, ">", None) => (Operator::Gt, vec![values]),
        (false, "<", None) => (Operator::Lt, vec![values]),
        (false, "in", Some(set)) => (Operator::In, set.split(',').collect()),
        (false, "notin" | "not in", Some(set)) => (Operator::NotIn, set.split(',').collect()),
        _ => return Err(FORMS.to_owned()),
    };
    let value = |value: &str| {
        let value = value.trim().trim_matches(['"', '\'', '“', '”']);
        label::check_value(value).map(|()| Text::from(value))
    };
    Ok(Requirement { key: key.into(), operator, values: values.into_iter().map(value).collect::<Result<_, _>>()? })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<String, String> {
        let selector: Selector = text.parse()?;
        Ok(selector.match_expressions.iter().map(ToString::to_string).collect::<Vec<_>>().join(", "))
    }

    #[test]
    fn every_form_is_read_and_what_is_printed_reads_back() {
        for (written, printed) in [
            ("a=b,c=d", r#"a="b", c="d""#),
            ("disk==ssd", r#"disk="ssd""#),
            (" disk = 'ssd' ", r#"disk="ssd""#),
            ("node-role.kubernetes.io/worker=", r#"node-role.kubernetes.io/worker="""#),
            ("a!=b,!c,d", r#"a!="b", c (absent), d (any value)"#),
            ("a in (x, y),b notin (z,w)", r#"a in ("x", "y"), b not in ("z", "w")"#),
        ] {
            assert_eq!(read(written).as_deref(), Ok(printed));
            assert_eq!(read(printed).as_deref(), Ok(printed));
        }
    }

    #[test]
    fn anything_else_is_refused() {
        for written in ["=x", "a=b c", "a in x", "!a=b", "a in (x", "a=>b", "a b"] {
            assert!(read(written).is_err(), "{written}");
        }
    }
}
