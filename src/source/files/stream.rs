//! Walks one stream in which JSON values, YAML documents and the logs of `kubectl cluster-info dump`
//! may follow one another.

use std::cell::RefCell;
use std::io::Read;

use anyhow::{Result, anyhow};

use super::list::{List, Sink};
use super::window::Window;
use crate::text::yaml::{self, Allowance};

const LOGS_START: &[u8] = b"==== START logs";
const LOGS_END: &[u8] = b"==== END logs";
const DUMP_FOOTER: &[u8] = b"Cluster info dumped to";
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

pub fn read(input: &mut dyn Read, sink: &mut Sink) -> Result<()> {
    let (window, mut allowance) = (&mut Window::new(input), Allowance::for_file());
    while let Some(first) = window.find(|bytes| bytes.iter().copied().find(|byte| !matches!(byte, b' ' | b'\t')))? {
        if window.starts_with(LOGS_START)? {
            let line = window.line();
            // A log that lacks its last line end has the closing marker in the middle of a line.
            if !window.skip_to(LOGS_END)? {
                return Err(anyhow!("line {line}: these logs never end; the dump may have been cut short"));
            }
            window.take_line()?;
        } else if window.starts_with(BYTE_ORDER_MARK)? {
            window.take(BYTE_ORDER_MARK.len());
        } else if matches!(first, b'\n' | b'\r' | b'#' | b'%') || at_document_end(window)? {
            window.take_line()?;
        } else {
            let (line, mut list) = (window.line(), List::new(sink));
            let is_json = window.find(looks_like_json)?.unwrap_or(false);
            let members = if is_json { list.read_json(window) } else { read_yaml(window, &mut list, &mut allowance) }?;
            list.finish(&members, line)?;
            window.settle();
        }
    }
    Ok(())
}

/// YAML's flow style opens with the same brackets, but leaves its keys unquoted.
fn looks_like_json(bytes: &[u8]) -> Option<bool> {
    let mut marks = bytes.iter().filter(|byte| !byte.is_ascii_whitespace());
    let first = marks.next()?;
    let opener = if *first == b'[' { marks.next()? } else { first };
    Some(*opener == b'{' && matches!(marks.next()?, b'"' | b'}'))
}

fn at_document_end(window: &mut Window) -> Result<bool> {
    Ok(window.starts_with(LOGS_START)? || window.starts_with(DUMP_FOOTER)? || yaml::is_separator(window.bytes()))
}

fn read_yaml(window: &mut Window, list: &mut List, allowance: &mut Allowance) -> Result<Vec<u8>> {
    let (first_line, window) = (window.line(), RefCell::new(window));
    let (mut read_outcome, mut item_outcome) = (Ok(()), Ok(()));
    let (mut line, mut offset) = (String::new(), 0);
    let characters = std::iter::from_fn(|| {
        if offset == line.len() {
            offset = 0;
            read_outcome = next_yaml_line(&mut window.borrow_mut(), &mut line);
        }
        line.get(offset..)?.chars().next().inspect(|character| offset += character.len_utf8())
    });
    let rest = yaml::parse_list(characters.fuse(), first_line, allowance, &mut |item| {
        window.borrow_mut().settle();
        if item_outcome.is_ok() {
            item_outcome = list.add(item.to_json().to_string().as_bytes(), item.span.start.line);
        }
    });
    read_outcome.and(item_outcome)?;
    Ok(rest?.to_json().to_string().into_bytes())
}

/// Leaves `line` empty at the end of the document.
fn next_yaml_line(window: &mut Window, line: &mut String) -> Result<()> {
    line.clear();
    if !at_document_end(window)? {
        let number = window.line();
        let text = str::from_utf8(window.take_line()?);
        line.push_str(text.map_err(|_| anyhow!("line {number} is not valid UTF-8; save the file as UTF-8"))?);
    }
    Ok(())
}
