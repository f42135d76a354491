//! What replicas share about browsers' sessions: a key that is never in the database, and the sign-outs, which are.

use std::path::Path;

use anyhow::{Context, Result};

use super::clusters::begin;
use super::handle::Postgres;
use crate::store::db::{error_code, file, query};
use crate::store::seal::SigningKey;

impl Postgres {
    /// The same in every process that has this key file, since Ed25519 signatures are deterministic.
    pub fn session_secret(key_file: Option<&Path>) -> Result<Vec<u8>> {
        let default = file::data_folder().map(|folder| folder.join("session.key"));
        let path =
            key_file.or(default.as_deref()).context("there is no home folder for a key; pass --signing-key FILE")?;
        Ok(SigningKey::open(path)?.sign("Bayplan's session cookies"))
    }

    pub async fn sign_out(&self, cookie_hash: &str) -> Result<()> {
        query("CALL sign_out(?)").bind(cookie_hash).execute(&mut self.control.begin().await?).await.map(drop)
    }

    /// The hashes of the cookies that were signed out.
    pub async fn signed_out(&self) -> Result<Vec<String>> {
        let Some(mut connection) = begin(&self.control).await? else { return Ok(Vec::new()) };
        match query("SELECT cookie_hash FROM signed_out WHERE expires > now()").all(&mut connection).await {
            // undefined_table: no collector has migrated the database from format 1 yet.
            Err(error) if error_code(&error).is_some_and(|code| code == "42P01") => Ok(Vec::new()),
            outcome => outcome,
        }
    }
}
