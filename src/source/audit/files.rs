//! Follows an audit log, or a folder of exports. A file is known by how it begins and not by its name, so it is read on
//! from the same place after a rotation or a restart. To read something twice does no harm.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, bail};
use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use ring::digest::{SHA256, digest};

use super::batch::Batch;
use super::kinds::Kinds;
use super::split::{LARGEST_OBJECT, Piece, Splitter};
use crate::text;

/// How many bytes tell a file, and a place in it, from another.
const SAMPLE: u64 = 1024;
const EVENTS_AT_A_TIME: usize = 1000;
/// Azure puts an export 13 folders down.
const DEEPEST_FOLDER: u8 = 20;

/// How far a file has been read.
#[derive(Clone, Debug, PartialEq)]
pub struct Position {
    /// A hash of its first bytes.
    pub file: String,
    pub offset: u64,
    /// A hash of the bytes just before `offset`.
    pub sample: String,
}

/// Records a batch, and with it how far its file has been read.
type Take<'a> = &'a mut dyn FnMut(Batch, Option<Position>) -> Result<()>;

pub struct Follower {
    path: PathBuf,
    positions: BTreeMap<String, Position>,
    seen: BTreeMap<PathBuf, Seen>,
}

struct Seen {
    stamp: (u64, Option<SystemTime>),
    /// As in `Position`.
    file: Option<String>,
    trouble: Option<String>,
}

impl Follower {
    pub fn new(path: PathBuf, positions: Vec<Position>) -> Self {
        let positions = positions.into_iter().map(|position| (position.file.clone(), position)).collect();
        Self { path, positions, seen: BTreeMap::new() }
    }

    /// Reads what is new. It fails if the path cannot be listed, or `take` fails.
    pub fn poll(&mut self, kinds: &Kinds, take: Take) -> Result<()> {
        let files = list(&self.path).with_context(|| format!("cannot read {}", self.path.display()))?;
        self.seen.retain(|path, _| files.binary_search(path).is_ok());
        for path in files {
            let Ok(stamp) = fs::metadata(&path).map(|about| (about.len(), about.modified().ok())) else { continue };
            if self.seen.get(&path).is_some_and(|seen| seen.stamp == stamp && seen.file.is_some()) {
                continue;
            }
            let mut seen = Seen { stamp, file: None, trouble: None };
            match self.read(&path, &mut seen, kinds, take) {
                Ok(()) => {}
                Err(error) if error.is::<io::Error>() => seen.trouble = Some(error.to_string()),
                Err(error) => return Err(error),
            }
            self.seen.insert(path, seen);
        }
        Ok(())
    }

    /// What is wrong with the first file that could not be read in full.
    pub fn trouble(&self) -> Option<String> {
        self.seen.iter().find_map(|(path, seen)| Some(format!("{}: {}", path.display(), seen.trouble.as_ref()?)))
    }

    /// Forgets the files that are gone, and names them as `Position` does.
    pub fn forget_missing(&mut self) -> Vec<String> {
        let present: std::collections::BTreeSet<_> = self.seen.values().filter_map(|seen| seen.file.as_ref()).collect();
        self.positions.extract_if(.., |file, _| !present.contains(file)).map(|(file, _)| file).collect()
    }

    fn read(&mut self, path: &Path, seen: &mut Seen, kinds: &Kinds, take: Take) -> Result<()> {
        let mut handle = File::open(path)?;
        let length = handle.metadata()?.len();
        let head = bytes_before(&mut handle, length.min(SAMPLE))?;
        let file = seen.file.insert(hash(&head)).clone();
        let start = match self.positions.get(&file) {
            Some(known) if known.sample == hash(&bytes_before(&mut handle, known.offset)?) => known.offset,
            _ => 0,
        };
        if start == length {
            return Ok(());
        }
        // Only in plain UTF-8 does a place in the text tell a place in the file.
        let is_plain = head.iter().take(4).all(|byte| byte.is_ascii_graphic() || byte.is_ascii_whitespace());
        handle.seek(SeekFrom::Start(if is_plain { start } else { 0 }))?;
        let input = match is_plain {
            true => Box::new(Read::take(&handle, length.saturating_sub(start))),
            false => text::decode(Read::take(&handle, length))?,
        };
        let (mut pieces, mut batch) = (Splitter::new(BufReader::with_capacity(64 << 10, input)), Batch::default());
        let (mut read, mut cause) = (0, None);
        let outcome = loop {
            match pieces.next() {
                Ok(Some(piece)) => cause = add(&mut batch, piece, kinds).err().or(cause),
                ended => break ended.map(drop),
            }
            if batch.events.len() >= EVENTS_AT_A_TIME {
                read += batch.read;
                take(std::mem::take(&mut batch), None)?;
            }
        };
        let offset = if is_plain { start + pieces.settled } else { length };
        let position = Position { file, offset, sample: hash(&bytes_before(&mut &handle, offset)?) };
        seen.trouble = match cause {
            Some(cause) => Some(format!("a part of it was skipped, as {cause}")),
            None if read + batch.read == 0 && start == 0 && offset == length && length >= SAMPLE => {
                Some("it holds no audit events; export them as JSON".to_owned())
            }
            None => None,
        };
        take(batch, outcome.is_ok().then(|| position.clone()))?;
        outcome?;
        self.positions.insert(position.file.clone(), position);
        Ok(())
    }
}

fn add(batch: &mut Batch, piece: Piece, kinds: &Kinds) -> Result<(), String> {
    let cause = match piece {
        Piece::Object(json) => return batch.add(json, kinds).map_err(str::to_owned),
        Piece::CutShort => "it is cut short".to_owned(),
        Piece::TooLarge => format!("it is one object of more than {} MiB", LARGEST_OBJECT >> 20),
    };
    batch.unreadable += 1;
    Err(cause)
}

fn bytes_before(file: &mut (impl Read + Seek), end: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.seek(SeekFrom::Start(end.saturating_sub(SAMPLE)))?;
    file.take(end.min(SAMPLE)).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn hash(bytes: &[u8]) -> String {
    BASE64_STANDARD_NO_PAD.encode(&digest(&SHA256, bytes).as_ref()[..15])
}

/// In order. With a file come its rotated forms: `audit-2027-03-01T02-00-00.000.log.gz`, `audit.log.1`.
fn list(path: &Path) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    if path.is_dir() {
        walk(path, DEEPEST_FOLDER, &mut files)?;
    } else {
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        // The folder may be closed to us, and the file open.
        walk(folder, 0, &mut files).ok();
        files.retain(|other| is_rotated(path, other));
        files.extend(path.is_file().then(|| path.to_owned()));
        if files.is_empty() {
            bail!("there is no such file or folder");
        }
    }
    files.sort();
    Ok(files)
}

fn is_rotated(log: &Path, other: &Path) -> bool {
    let other = other.file_name().unwrap_or_default().to_string_lossy();
    let rests = [log.file_name(), log.file_stem()].into_iter().filter_map(|start| other.strip_prefix(start?.to_str()?));
    rests.filter_map(|rest| rest.strip_prefix(['-', '.'])).any(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
}

fn walk(folder: &Path, depth: u8, files: &mut Vec<PathBuf>) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        // Such as a download that is not finished.
        if entry.file_name().as_encoded_bytes().starts_with(b".") {
            continue;
        }
        if entry.file_type()?.is_dir() && depth > 0 {
            walk(&entry.path(), depth - 1, files)?;
        } else if entry.path().is_file() {
            files.push(entry.path());
        }
    }
    Ok(())
}
