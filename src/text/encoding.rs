//! The one place where bytes become text: gzip, byte-order marks, UTF-16 and CRLF.

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::path::Path;

use anyhow::{Context, Result, bail};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

use super::yaml::MAX_BYTES;

/// Standard input for `-`, else the file.
pub fn open(path: &Path) -> io::Result<Box<dyn Read>> {
    if path == Path::new("-") { decode(io::stdin()) } else { decode(File::open(path)?) }
}

/// Streams `input` as UTF-8 with no byte-order mark. It goes by content alone, never by a file's name.
pub fn decode<'a>(input: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
    let (mut head, mut rest) = take_head(Box::new(input))?;
    if head.starts_with(&[0x1f, 0x8b]) {
        (head, rest) = take_head(Box::new(MultiGzDecoder::new(Cursor::new(head).chain(rest))))?;
    }
    // YAML and JSON start with an ASCII character, so a zero byte beside it gives UTF-16 away.
    let missing_mark: &[u8] = match head.as_slice() {
        [0xff, 0xfe, 0, 0] | [0, 0, 0xfe, 0xff] | [_, 0, 0, 0] | [0, 0, 0, _] => {
            return Err(io::Error::other("it is UTF-32 or binary data; save it as UTF-8"));
        }
        [b'P', b'K', 3, 4] => return Err(io::Error::other("it is a zip archive; unpack it first")),
        [_, 0, ..] => &[0xff, 0xfe],
        [0, _, ..] => &[0xfe, 0xff],
        _ => &[],
    };
    let marked = missing_mark.chain(Cursor::new(head)).chain(rest);
    Ok(Box::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(marked)))
}

fn take_head<'a>(mut input: Box<dyn Read + 'a>) -> io::Result<(Vec<u8>, Box<dyn Read + 'a>)> {
    let mut head = Vec::new();
    input.by_ref().take(4).read_to_end(&mut head)?;
    Ok((head, input))
}

/// The whole text of a file, or of standard input for `-`, with `\n` line ends.
pub fn read(path: &Path) -> Result<String> {
    open(path).map_err(Into::into).and_then(read_all).with_context(|| format!("cannot read {}", name(path)))
}

/// What messages call the input at `path`.
pub fn name(path: &Path) -> String {
    if path == Path::new("-") { "<stdin>".into() } else { path.display().to_string() }
}

/// The whole of a decoded input, with `\n` line ends.
pub fn read_all(input: impl Read) -> Result<String> {
    let mut bytes = Vec::new();
    input.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > MAX_BYTES {
        bail!("it is larger than the limit of {} MiB", MAX_BYTES >> 20);
    }
    if let Some(at) = memchr::memchr(0, &bytes) {
        bail!("it is not text (line {} has a zero byte); if it is an archive, unpack it first", line_at(&bytes, at));
    }
    let text = match String::from_utf8(bytes) {
        Ok(text) => text,
        Err(error) => {
            let line = line_at(error.as_bytes(), error.utf8_error().valid_up_to());
            bail!("line {line} is not valid UTF-8; save the file as UTF-8")
        }
    };
    // Joining files with `cat` leaves their byte-order marks at the starts of lines.
    Ok(text.replace("\r\n", "\n").replace('\r', "\n").replace("\n\u{feff}", "\n"))
}

fn line_at(bytes: &[u8], offset: usize) -> usize {
    1 + bytes.iter().take(offset).filter(|&&byte| byte == b'\n').count()
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    fn text_of(bytes: &[u8]) -> Result<String> {
        read_all(decode(bytes)?)
    }

    #[test]
    fn every_encoding_of_a_text_reads_the_same() {
        let alphabet = ['a', ':', ' ', '\n', 'é', '船', '🚢'];
        for seed in 0..300 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let text: String =
                ['k'].into_iter().chain((0..rng.usize(..50)).map(|_| alphabet[rng.usize(..7)])).collect();
            let mut saved = if rng.bool() { text.replace('\n', "\r\n") } else { text.clone() };
            if rng.bool() {
                saved.insert(0, '\u{feff}');
            }
            let mut bytes: Vec<u8> = match rng.u8(..3) {
                0 => saved.into_bytes(),
                1 => saved.encode_utf16().flat_map(u16::to_le_bytes).collect(),
                _ => saved.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            };
            if rng.bool() {
                let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
                gzip.write_all(&bytes).unwrap();
                bytes = gzip.finish().unwrap();
            }
            assert_eq!(text_of(&bytes).unwrap(), text, "seed {seed}");
        }
    }

    #[test]
    fn what_is_not_text_is_refused_with_the_cause() {
        for (bytes, cause) in [
            (&b"a: 1\nb: caf\xe9\n"[..], "line 2 is not valid UTF-8"),
            (b"PK\x03\x04", "zip"),
            (b"chart/\0\0\0", "archive"),
            (b"\xff\xfe\0\0a\0\0\0", "UTF-32"),
        ] {
            assert!(text_of(bytes).unwrap_err().to_string().contains(cause), "{cause}");
        }
        assert_eq!(text_of(b"").unwrap(), "");
    }
}
