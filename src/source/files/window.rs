//! A sliding window over a stream, which counts lines and holds no more than the object being read.

use std::io::Read;

use anyhow::{Result, bail};

use crate::text::yaml::MAX_BYTES;

const CHUNK_BYTES: usize = if cfg!(test) { 7 } else { 256 << 10 };

pub struct Window<'a> {
    input: &'a mut dyn Read,
    buffer: Vec<u8>,
    start: usize,
    line: usize,
    /// What has been taken since the last whole object.
    pending: usize,
}

impl<'a> Window<'a> {
    pub fn new(input: &'a mut dyn Read) -> Self {
        Self { input, buffer: Vec::new(), start: 0, line: 1, pending: 0 }
    }

    /// The line on which the unread bytes start.
    pub fn line(&self) -> usize {
        self.line
    }

    pub fn bytes(&self) -> &[u8] {
        self.buffer.get(self.start..).unwrap_or_default()
    }

    /// Moves past `length` bytes and returns them.
    pub fn take(&mut self, length: usize) -> &[u8] {
        let taken = self.buffer.get(self.start..self.start + length).unwrap_or_default();
        self.start += taken.len();
        self.pending += taken.len();
        self.line += memchr::memchr_iter(b'\n', taken).count();
        taken
    }

    /// Says that what has been taken is done with, and no longer counts toward the limit on one object.
    pub fn settle(&mut self) {
        self.pending = 0;
    }

    /// Widens the window until `look` finds something in it. `None` means that the stream ended first.
    pub fn find<T>(&mut self, mut look: impl FnMut(&[u8]) -> Option<T>) -> Result<Option<T>> {
        loop {
            if let Some(found) = look(self.bytes()) {
                return Ok(Some(found));
            }
            self.buffer.drain(..self.start);
            self.start = 0;
            let free = MAX_BYTES.saturating_sub(self.pending + self.buffer.len());
            if free == 0 {
                bail!("line {}: no object ends within the limit of {} MiB", self.line, MAX_BYTES >> 20);
            }
            // Doubling keeps the repeated looking linear.
            let wanted = self.buffer.len().max(CHUNK_BYTES).min(free);
            if (&mut self.input).take(wanted as u64).read_to_end(&mut self.buffer)? == 0 {
                return Ok(None);
            }
        }
    }

    pub fn starts_with(&mut self, prefix: &[u8]) -> Result<bool> {
        Ok(self.find(|bytes| Some(bytes.get(..prefix.len())? == prefix))?.unwrap_or(false))
    }

    /// The next line with its line end, or nothing at the end of the stream. CRLF comes in two parts.
    pub fn take_line(&mut self) -> Result<&[u8]> {
        let length = self.find(|bytes| memchr::memchr2(b'\n', b'\r', bytes))?.map_or(self.bytes().len(), |end| end + 1);
        Ok(self.take(length))
    }

    /// Moves to `marker`, however far it is, or to the end of the stream; says which.
    pub fn skip_to(&mut self, marker: &[u8]) -> Result<bool> {
        loop {
            if let Some(offset) = memchr::memmem::find(self.bytes(), marker) {
                self.take(offset);
                return Ok(true);
            }
            self.take(self.bytes().len().saturating_sub(marker.len()));
            self.settle();
            let kept = self.bytes().len();
            if self.find(|bytes| (bytes.len() > kept).then_some(()))?.is_none() {
                return Ok(false);
            }
        }
    }
}
