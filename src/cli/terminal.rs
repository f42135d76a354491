//! Writing to a terminal or a pipe: colour only where it is wanted, and outside text that stays text.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::sync::LazyLock;

use clap::builder::styling::{AnsiColor, Style};
use serde::Serialize;

#[derive(Clone, Copy)]
pub enum Tone {
    Error,
    Warning,
    Info,
    Strong,
    Faint,
}

/// Whether stdout should be coloured.
pub fn colour() -> bool {
    static WANTED: LazyLock<bool> = LazyLock::new(|| has_colour(&io::stdout()));
    *WANTED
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
