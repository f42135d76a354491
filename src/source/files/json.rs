//! Finds where JSON values start and end, so that a list is decoded one item at a time. Validating
//! what is inside a value is left to whoever decodes it.

use anyhow::{Result, anyhow};

use super::list::List;
use super::window::Window;

/// The length of the value that `bytes` starts with, or `None` if it does not end there.
fn value_length(bytes: &[u8]) -> Option<usize> {
    match bytes.first()? {
        b'"' => string_end(bytes, 1),
        b'{' | b'[' => {
            let (mut at, mut depth) = (0, 0_usize);
            loop {
                let byte = *bytes.get(at)?;
                at += 1;
                match byte {
                    b'"' => at = string_end(bytes, at)?,
                    b'{' | b'[' => depth += 1,
                    b'}' | b']' if depth == 1 => return Some(at),
                    b'}' | b']' => depth -= 1,
                    _ => {}
                }
            }
        }
        _ => bytes.iter().position(|byte| matches!(byte, b',' | b'}' | b']') || byte.is_ascii_whitespace()),
    }
}

fn string_end(bytes: &[u8], mut at: usize) -> Option<usize> {
    loop {
        match bytes.get(at)? {
            b'"' => return Some(at + 1),
            b'\\' => at += 2,
            _ => at += 1,
        }
    }
}

/// The value of an object's top-level `key`, as written. It reads no further than it must.
pub fn member<'a>(object: &'a [u8], key: &str) -> Option<&'a [u8]> {
    let mut rest = object.strip_prefix(b"{")?;
    let mut next = |after: &[u8]| {
        let start = rest.trim_ascii_start();
        let (value, tail) = start.split_at_checked(value_length(start)?)?;
        rest = tail.trim_ascii_start().strip_prefix(after).unwrap_or_default();
        Some(value)
    };
    loop {
        let (name, value) = (next(b":")?, next(b",")?);
        if name.strip_prefix(b"\"")?.strip_suffix(b"\"")? == key.as_bytes() {
            return Some(value);
        }
    }
}

/// Reads one object, list object or bare array. Its items go to `list`; its other members are returned.
pub fn read_document(window: &mut Window, list: &mut List) -> Result<Vec<u8>> {
    let mut rest = b"{".to_vec();
    if window.skip_space()? == Some(b'[') {
        read_items(window, list)?;
    } else {
        each_until(window, b'}', |window| {
            let key = take_value(window)?.to_vec();
            expect(window, b":")?;
            if key == b"\"items\"" && window.skip_space()? == Some(b'[') {
                list.describe(&rest);
                return read_items(window, list);
            }
            let comma: &[u8] = if rest.len() > 1 { b"," } else { b"" };
            [comma, &key, b":", take_value(window)?].into_iter().for_each(|part| rest.extend_from_slice(part));
            Ok(())
        })?;
    }
    rest.push(b'}');
    Ok(rest)
}

fn read_items(window: &mut Window, list: &mut List) -> Result<()> {
    each_until(window, b']', |window| {
        let line = window.line();
        window.settle();
        list.add(take_value(window)?, line)
    })
}

/// From an opening bracket to past its `close`, calls `read` at the start of each element.
fn each_until(window: &mut Window, close: u8, mut read: impl FnMut(&mut Window) -> Result<()>) -> Result<()> {
    window.take(1);
    if window.skip_space()? == Some(close) {
        window.take(1);
        return Ok(());
    }
    loop {
        window.skip_space()?;
        read(window)?;
        if expect(window, &[b',', close])? == close {
            return Ok(());
        }
    }
}

fn take_value<'a>(window: &'a mut Window) -> Result<&'a [u8]> {
    window.skip_space()?;
    match window.find(value_length)? {
        Some(0) => Err(anyhow!("line {}: this is not valid JSON: a value is missing", window.line())),
        Some(length) => Ok(window.take(length)),
        None => Err(cut_short(window)),
    }
}

fn expect(window: &mut Window, allowed: &[u8]) -> Result<u8> {
    let byte = window.skip_space()?.ok_or_else(|| cut_short(window))?;
    if !allowed.contains(&byte) {
        let allowed: Vec<_> = allowed.iter().map(|&byte| format!("`{}`", char::from(byte))).collect();
        return Err(anyhow!("line {}: this is not valid JSON: expected {}", window.line(), allowed.join(" or ")));
    }
    window.take(1);
    Ok(byte)
}

fn cut_short(window: &Window) -> anyhow::Error {
    anyhow!("line {}: the JSON that starts here never ends; the file may have been cut short", window.line())
}
