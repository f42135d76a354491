//! The Ed25519 key that signs checkpoints.

use std::fs;
use std::io::Write;
use std::path::Path;
use std::str::FromStr;

use anyhow::{Context, Result, anyhow};
use base64::prelude::{BASE64_STANDARD, Engine};
use ring::rand::{SecureRandom, SystemRandom};
use ring::signature::{ED25519, Ed25519KeyPair, KeyPair, UnparsedPublicKey};
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::pki_types::pem::PemObject;
use serde::{Deserialize, Serialize};

use super::tree::{Hash, sha256};
use crate::store::db::file::{private, with_suffix};
use crate::text;

/// The number of Ed25519 in a signed note.
const ALGORITHM: u8 = 1;
/// What stands before the seed in PKCS #8, as OpenSSL writes it.
const PKCS8_HEAD: &[u8] = b"\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20";

pub struct SigningKey {
    pair: Ed25519KeyPair,
    /// Derived from the private key.
    secret: Hash,
    pub public: VerifyingKey,
}

/// The algorithm and the key, in base64.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct VerifyingKey(String);

/// A key as a user gives it to `verify`.
#[derive(Clone, Debug)]
pub struct PublicKey {
    /// The name of the log that the key was published for.
    pub(super) origin: Option<String>,
    pub(super) key: VerifyingKey,
}

fn new_pkcs8() -> Result<Vec<u8>> {
    let mut seed = [0; 32];
    SystemRandom::new().fill(&mut seed).map_err(|_| anyhow!("the system gives no random numbers"))?;
    Ok([PKCS8_HEAD, &seed].concat())
}

impl SigningKey {
    pub fn ephemeral() -> Result<Self> {
        Self::from_pkcs8(&new_pkcs8()?)
    }

    /// Makes the file if there is none.
    pub fn open(path: &Path) -> Result<Self> {
        let name = path.display();
        if path.symlink_metadata().is_err() {
            create(path)
                .with_context(|| format!("cannot make the signing key {name}; name another with --signing-key"))?;
            tracing::info!("made the signing key {name}; keep it apart from backups");
        }
        let pem = PrivatePkcs8KeyDer::from_pem_slice(text::read(path)?.as_bytes()).ok();
        let key = pem.and_then(|der| Self::from_pkcs8(der.secret_pkcs8_der()).ok());
        key.with_context(|| format!("the signing key {name} is not an Ed25519 private key in PEM"))
    }

    fn from_pkcs8(der: &[u8]) -> Result<Self> {
        let pair = Ed25519KeyPair::from_pkcs8_maybe_unchecked(der).map_err(|error| anyhow!("{error}"))?;
        let public = VerifyingKey(BASE64_STANDARD.encode([&[ALGORITHM], pair.public_key().as_ref()].concat()));
        Ok(Self { secret: sha256(&[pair.sign(b"fingerprint").as_ref()]), pair, public })
    }

    /// Needs no HMAC, as every message has the same length.
    pub fn keyed_hash(&self, message: &[u8; 16]) -> Hash {
        sha256(&[&self.secret, message])
    }

    pub fn sign(&self, message: &str) -> Vec<u8> {
        self.pair.sign(message.as_bytes()).as_ref().to_vec()
    }
}

/// The file appears under its name only once it is whole. Of several that make it at once, the first wins.
fn create(path: &Path) -> Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    let partial = with_suffix(path, &format!(".{:08x}.partial", fastrand::u32(..)));
    let mut file = private().truncate(true).open(&partial)?;
    let body = BASE64_STANDARD.encode(new_pkcs8()?);
    write!(file, "-----BEGIN PRIVATE KEY-----\n{body}\n-----END PRIVATE KEY-----\n")?;
    file.sync_all()?;
    // Not every file system has links.
    let is_there = fs::hard_link(&partial, path).is_ok() || path.exists();
    Ok(if is_there { fs::remove_file(partial) } else { fs::rename(partial, path) }?)
}

impl VerifyingKey {
    fn bytes(&self) -> Vec<u8> {
        BASE64_STANDARD.decode(&self.0).unwrap_or_default()
    }

    pub fn has_signed(&self, message: &str, signature: &[u8]) -> bool {
        let verify = |key| UnparsedPublicKey::new(&ED25519, key).verify(message.as_bytes(), signature).is_ok();
        self.bytes().strip_prefix(&[ALGORITHM]).is_some_and(verify)
    }

    /// What tells this key from others of the same name in a signed note.
    pub fn id(&self, name: &str) -> [u8; 4] {
        let [a, b, c, d, ..] = sha256(&[name.as_bytes(), b"\n", &self.bytes()]);
        [a, b, c, d]
    }

    /// As the tools for signed notes take it.
    pub fn named(&self, name: &str) -> String {
        format!("{name}+{:08x}+{}", u32::from_be_bytes(self.id(name)), self.0)
    }
}

/// Takes what `named` gives, or only its last part.
impl FromStr for PublicKey {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        let named = text.split_once('+').zip(text.splitn(3, '+').nth(2)).map(|((origin, _), key)| (Some(origin), key));
        let parse = |(origin, key): (Option<&str>, &str)| Self {
            origin: origin.map(str::to_owned),
            key: VerifyingKey(key.to_owned()),
        };
        let is_valid = |parsed: &Self| matches!(&parsed.key.bytes()[..], [ALGORITHM, key @ ..] if key.len() == 32);
        let key = named.into_iter().chain([(None, text)]).map(parse).find(is_valid);
        key.ok_or("it is not a public key; `serve` logs one as it starts, and /api/v1/status has it")
    }
}
