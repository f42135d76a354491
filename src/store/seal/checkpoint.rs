//! A checkpoint as C2SP defines it: the log's name, size and root, in a signed note.

use std::fmt;
use std::str::FromStr;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::key::{SigningKey, VerifyingKey};
use super::tree::{Hash, Tree};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Checkpoint {
    /// Also the name of its key.
    pub origin: String,
    pub size: i64,
    pub root: Hash,
    /// The key's id, and then the signature.
    pub(super) signature: Vec<u8>,
}

impl Checkpoint {
    pub(super) fn sign(origin: &str, tree: &Tree, key: &SigningKey) -> Self {
        let unsigned = Self::of(origin, tree, Vec::new());
        Self { signature: [&key.public.id(origin), &key.sign(&unsigned.body())[..]].concat(), ..unsigned }
    }

    pub(super) fn of(origin: &str, tree: &Tree, signature: Vec<u8>) -> Self {
        Self { origin: origin.to_owned(), size: tree.size(), root: tree.root(), signature }
    }

    pub(super) fn body(&self) -> String {
        format!("{}\n{}\n{}\n", self.origin, self.size, BASE64_STANDARD.encode(self.root))
    }

    pub(super) fn is_signed_by(&self, key: &VerifyingKey) -> bool {
        let signature = self.signature.strip_prefix(&key.id(&self.origin));
        signature.is_some_and(|signature| key.has_signed(&self.body(), signature))
    }
}

impl fmt::Display for Checkpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}\n— {} {}", self.body(), self.origin, BASE64_STANDARD.encode(&self.signature))
    }
}

/// Also takes one whose line ends are written `\n`, as in the log. A witness's signature is passed over.
impl FromStr for Checkpoint {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim().trim_matches('"').replace("\\n", "\n");
        let lines: Vec<&str> = text.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
        let [origin, size, root, signatures @ ..] = &lines[..] else { return Err("it has fewer than three lines") };
        let size = size.parse().ok().filter(|size| *size >= 0).ok_or("its second line is not a number")?;
        let root = BASE64_STANDARD.decode(root).ok().and_then(|root| root.try_into().ok());
        let root = root.ok_or("its third line is not a SHA-256 hash in base64")?;
        if !signatures.iter().all(|line| line.starts_with("— ")) {
            return Err("more than signatures follow its third line; give each checkpoint a file of its own");
        }
        let own = signatures.iter().find_map(|line| line.strip_prefix(&format!("— {origin} ")));
        let signature = BASE64_STANDARD.decode(own.ok_or("it has no signature by its log")?);
        Ok(Self {
            origin: (*origin).to_owned(),
            size,
            root,
            signature: signature.or(Err("its signature is not base64"))?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::PublicKey;

    #[test]
    fn a_checkpoint_reads_back_as_served_or_as_logged() {
        let key = SigningKey::ephemeral().unwrap();
        let signed = Checkpoint::sign("bayplan/test", &Tree::default(), &key);
        let text = signed.to_string();
        assert!(text.starts_with("bayplan/test\n0\n47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU=\n\n— bayplan/test "));
        for form in [text.clone(), format!("{text:?}"), format!("{text}— witness AAAA")] {
            assert_eq!(form.parse(), Ok(signed.clone()));
        }
        assert!(text.repeat(2).parse::<Checkpoint>().is_err());
        assert!(signed.is_signed_by(&key.public.named("bayplan/test").parse::<PublicKey>().unwrap().key));
        assert!(!Checkpoint { size: 1, ..signed }.is_signed_by(&key.public));
    }

    #[test]
    fn a_key_has_the_id_that_gos_notes_give_it() {
        let named = "PeterNeumann+c74f20a3+ARpc2QcUPDhMQegwxbzhKqiBfsVkmqq/LDE4izWy10TW";
        assert_eq!(named.parse::<PublicKey>().unwrap().key.named("PeterNeumann"), named);
    }
}
