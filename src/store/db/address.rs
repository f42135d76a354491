//! A PostgreSQL URL, read as libpq reads it. No error here quotes it, since it may hold a password.

use std::fmt;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail};
use secrecy::{ExposeSecret, SecretString};
use sqlx::ConnectOptions;
use sqlx::postgres::{PgConnectOptions, PgSslMode};

const PARAMETERS: &str =
    "host hostaddr port dbname user password sslmode sslrootcert sslcert sslkey application_name options";
/// Bayplan has deadlines of its own.
const IGNORED: &str = "connect_timeout keepalives keepalives_idle keepalives_interval keepalives_count";

/// It prints with no password and no parameters.
pub struct Address {
    url: SecretString,
    shown: String,
}

impl Address {
    pub fn parse(url: &str) -> Result<Self> {
        let options = options(url).context("the PostgreSQL URL is not valid")?;
        let host = options.get_socket().map_or_else(|| options.get_host().to_owned(), |it| it.display().to_string());
        let (user, port) = (options.get_username(), options.get_port());
        let shown = format!("postgres://{user}@{host}:{port}/{}", options.get_database().unwrap_or(user));
        Ok(Self { url: url.into(), shown })
    }

    /// Made anew for each connection, so that certificates and `.pgpass` may change.
    pub(super) fn options(&self) -> Result<PgConnectOptions> {
        options(self.url.expose_secret())
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.shown)
    }
}

fn options(url: &str) -> Result<PgConnectOptions> {
    let rest = url.split_once("://").map_or(url, |(_, rest)| rest);
    let (authority, rest) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
    let (path, query) = rest.split_once('?').unwrap_or((rest, ""));
    // Or a part of the password would be taken for the host or the database, and be shown.
    if rest.contains('#') || path.contains('@') || query.contains('@') && path.is_empty() {
        bail!("percent-encode each /, ?, # and @ in its user and password, or put the password in PGPASSWORD");
    }
    let given: Vec<_> = form_urlencoded::parse(query.as_bytes()).collect();
    if !given.iter().all(|(name, _)| PARAMETERS.split(' ').chain(IGNORED.split(' ')).any(|known| known == name)) {
        bail!("it has a parameter other than {}", PARAMETERS.replace(' ', ", "));
    }
    let setting = |name: &str, variable: &str| {
        let in_url = given.iter().rfind(|(key, _)| key == name).map(|(_, value)| value.to_string());
        in_url.or_else(|| std::env::var(variable).ok()).filter(|value| !value.is_empty())
    };
    let mode = setting("sslmode", "PGSSLMODE").map(|mode| mode.parse()).transpose();
    let mode =
        mode.map_err(|_| anyhow!("sslmode must be disable, allow, prefer, require, verify-ca or verify-full"))?;

    let host = if authority.ends_with('@') { "localhost" } else { "" };
    let options: PgConnectOptions =
        format!("postgres://{authority}{host}{rest}").parse().map_err(|error| match error {
            sqlx::Error::Configuration(cause) => anyhow!("{cause}"),
            other => other.into(),
        })?;
    let name = options.get_application_name().unwrap_or("bayplan").to_owned();
    let options = options.application_name(&name).disable_statement_logging();
    let usual = dirs::home_dir().map(|home| home.join(".postgresql/root.crt")).filter(|file| file.is_file());
    Ok(match (setting("sslrootcert", "PGSSLROOTCERT").map(PathBuf::from).or(usual), mode) {
        (Some(root), _) if root.as_os_str() == "system" => {
            options.ssl_root_cert_from_pem(Vec::new()).ssl_mode(PgSslMode::VerifyFull)
        }
        (Some(root), Some(mode @ (PgSslMode::Require | PgSslMode::VerifyCa | PgSslMode::VerifyFull))) => {
            std::fs::File::open(&root).with_context(|| format!("cannot read sslrootcert {}", root.display()))?;
            let is_full = matches!(mode, PgSslMode::VerifyFull);
            options.ssl_root_cert(root).ssl_mode(if is_full { mode } else { PgSslMode::VerifyCa })
        }
        (None, Some(PgSslMode::VerifyCa)) => bail!("sslmode=verify-ca needs sslrootcert"),
        (_, Some(PgSslMode::Allow)) => options.ssl_mode(PgSslMode::Prefer),
        _ => options,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neither_a_url_nor_its_fault_shows_the_password() {
        for url in ["postgresql://ann:hunter2@db:1/fleet", "postgres://db:1/fleet?user=ann&password=hunter2"] {
            assert_eq!(Address::parse(url).unwrap().to_string(), "postgres://ann@db:1/fleet");
        }
        for (url, fault) in [
            ("postgres://ann:1/hunter2@db/fleet", "percent-encode"),
            ("postgres://ann:1?hunter2@db/fleet", "percent-encode"),
            ("postgres://ann:a#hunter2@db/fleet", "percent-encode"),
            ("postgres://ann:hunter2@db:port/fleet", "port"),
            ("postgres://db/fleet?password=a&hunter2", "parameter other than"),
            ("postgres://ann:hunter2@db/fleet?sslmode=on", "verify-full"),
        ] {
            let told = format!("{:#}", Address::parse(url).err().unwrap());
            assert!(told.contains(fault) && !told.contains("hunter2"), "{url}: {told}");
        }
    }
}
