//! Writing to a terminal or a pipe: colour only where it is wanted, and outside text that stays text.

use std::cell::Cell;
use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;
use std::sync::LazyLock;

use anyhow::Context;
use clap::builder::styling::{AnsiColor, Style};
use serde::Serialize;

use crate::query::command::Printed;

#[derive(Clone, Copy)]
pub enum Tone {
    Error,
    Warning,
    Info,
    Strong,
    Faint,
}

thread_local!(static CLIENT_COLOUR: Cell<Option<bool>> = const { Cell::new(None) });

/// Whether stdout should be coloured.
pub fn colour() -> bool {
    static WANTED: LazyLock<bool> = LazyLock::new(|| has_colour(&io::stdout()));
    CLIENT_COLOUR.get().unwrap_or(*WANTED)
}

/// Runs a command on the server for a client, whose terminal is the one that counts.
pub fn with_colour<T>(wanted: bool, command: impl FnOnce() -> T) -> T {
    CLIENT_COLOUR.set(Some(wanted));
    let result = command();
    CLIENT_COLOUR.set(None);
    result
}

pub fn has_colour(stream: &impl IsTerminal) -> bool {
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty());
    let forced = variable("CLICOLOR_FORCE").is_some_and(|value| value != "0");
    let capable = stream.is_terminal() && variable("TERM").is_none_or(|term| term != "dumb");
    variable("NO_COLOR").is_none() && (forced || capable)
}

/// [`safe`] text, coloured if stdout should be.
pub fn paint(tone: Tone, text: impl Display) -> String {
    let style = match tone {
        _ if !colour() => Style::new(),
        Tone::Error => AnsiColor::Red.on_default().bold(),
        Tone::Warning => AnsiColor::Yellow.on_default().bold(),
        Tone::Info => AnsiColor::Cyan.on_default(),
        Tone::Strong => Style::new().bold(),
        Tone::Faint => Style::new().dimmed(),
    };
    format!("{style}{}{style:#}", safe(text))
}

/// Escapes whatever could move the cursor, start a new line or reorder this one.
pub fn safe(text: impl Display) -> String {
    let mut shown = String::new();
    for character in text.to_string().chars() {
        if character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}

/// Writes to stdout. Unlike `print!`, it does not panic on a closed pipe.
pub fn print(text: &str) -> io::Result<()> {
    let mut out = io::stdout().lock();
    out.write_all(text.as_bytes())?;
    out.flush()
}

/// Prints a command's answer, and gives its exit status. A reader that has left, as `head` does, changes no status.
pub fn finish(Printed { stdout, exit_code }: Printed) -> anyhow::Result<ExitCode> {
    super::progress::clear();
    match print(&stdout) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error).context("cannot write the answer"),
        _ => Ok(exit_code.into()),
    }
}

pub fn json(value: &impl Serialize) -> serde_json::Result<String> {
    Ok(serde_json::to_string_pretty(value)? + "\n")
}

pub fn print_json(value: &impl Serialize) -> io::Result<()> {
    let mut out = io::BufWriter::new(io::stdout().lock());
    serde_json::to_writer_pretty(&mut out, value)?;
    writeln!(out)?;
    out.flush()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn outside_text_cannot_steer_the_terminal() {
        assert_eq!(safe("a\u{1b}[2J\nb\u{202e}é\"\\"), "a\\u{1b}[2J\\nb\\u{202e}é\"\\");
    }
}
