//! A session that any replica can read: the token, encrypted, in the browser's cookie and nowhere else.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use jiff::Timestamp;
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use ring::hmac;
use ring::rand::{SecureRandom, SystemRandom};

pub struct CookieCipher(LessSafeKey);

impl CookieCipher {
    /// A process with another `home` cluster cannot read these cookies, and so never shows their tokens to it.
    pub fn new(secret: &[u8], home: &[u8]) -> Option<Self> {
        let key = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, secret), home);
        UnboundKey::new(&CHACHA20_POLY1305, key.as_ref()).ok().map(LessSafeKey::new).map(Self)
    }

    pub fn encrypt(&self, token: &str, until: Timestamp) -> Option<String> {
        let (mut nonce, mut text) = ([0; NONCE_LEN], format!("{} {token}", until.as_second()).into_bytes());
        SystemRandom::new().fill(&mut nonce).ok()?;
        self.0.seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::empty(), &mut text).ok()?;
        Some(BASE64_URL_SAFE_NO_PAD.encode([&nonce[..], &text].concat()))
    }

    pub fn decrypt(&self, cookie: &str, now: Timestamp) -> Option<String> {
        let mut bytes = BASE64_URL_SAFE_NO_PAD.decode(cookie).ok()?;
        let (nonce, text) = bytes.split_first_chunk_mut()?;
        let text = self.0.open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::empty(), text).ok()?;
        let (until, token) = str::from_utf8(text).ok()?.split_once(' ')?;
        (now.as_second() < until.parse().ok()?).then(|| token.to_owned())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cookie_opens_only_whole_in_time_and_for_its_own_home() {
        let (cipher, time) =
            (CookieCipher::new(b"secret", b"home").unwrap(), |second| Timestamp::from_second(second).unwrap());
        let cookie = cipher.encrypt("a token", time(100)).unwrap();
        assert_eq!(cipher.decrypt(&cookie, time(99)).as_deref(), Some("a token"));
        assert_eq!(cipher.decrypt(&cookie, time(100)), None);
        assert_eq!([&cookie[4..], "", "é"].map(|cookie| cipher.decrypt(cookie, time(0))), [None, None, None]);
        assert_eq!(CookieCipher::new(b"secret", b"elsewhere").unwrap().decrypt(&cookie, time(0)), None);
    }
}
