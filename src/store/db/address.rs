//! A PostgreSQL URL, read as libpq reads it. No error here quotes it, since it may hold a password.

use std::fmt;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail, ensure};
use secrecy::{ExposeSecret, SecretString};
use sqlx::postgres::{PgConnectOptions, PgSslMode};
use sqlx::{ConnectOptions, Executor, PgConnection};

use super::tls::{PinnedTls, TlsFiles};

/// The parameters that sqlx reads from a URL.
const DRIVER_PARAMETERS: &str =
    "host hostaddr port dbname user password sslmode sslrootcert sslcert sslkey application_name options";
const OWN_PARAMETERS: &str = "channel_binding target_session_attrs";
/// Bayplan has timeouts of its own.
const IGNORED_PARAMETERS: &str = "connect_timeout keepalives keepalives_idle keepalives_interval keepalives_count";
/// Each value of `target_session_attrs`, and what it requires of a server.
const SESSION_ATTRIBUTES: [(&str, &str); 6] = [
    ("any", "true"),
    ("prefer-standby", "true"),
    ("read-write", "current_setting('transaction_read_only') = 'off'"),
    ("read-only", "current_setting('transaction_read_only') = 'on'"),
    ("primary", "NOT pg_is_in_recovery()"),
    ("standby", "pg_is_in_recovery()"),
];

/// Displays without the password and the parameters.
pub struct Address {
    url: SecretString,
    shown: String,
}

impl Address {
    pub fn parse(url: &str) -> Result<Self> {
        let Target { options, .. } = Target::parse(url).context("the PostgreSQL URL is not valid")?;
        let host = options.get_socket().map_or_else(|| options.get_host().to_owned(), |it| it.display().to_string());
        let (user, port) = (options.get_username(), options.get_port());
        let shown = format!("postgres://{user}@{host}:{port}/{}", options.get_database().unwrap_or(user));
        Ok(Self { url: url.into(), shown })
    }

    /// Reads the URL again each time, so that certificates and `.pgpass` may change.
    pub(super) async fn connect(&self) -> Result<PgConnection> {
        let Target { options, tls, session_attributes: (wanted, condition), requires_binding } =
            Target::parse(self.url.expose_secret())?;
        let connected = match tls {
            Some(tls) => tls.connect(options).await,
            None => options.connect().await,
        };
        let mut connection = connected.map_err(|error| match error {
            error if requires_binding && is_tls_failure(&error) => {
                let advice = "Bayplan meets channel_binding=require with sslmode=verify-full, so give sslrootcert or \
                    remove channel_binding";
                sqlx::Error::Tls(format!("{error}; {advice}").into())
            }
            error => error,
        })?;
        let matching = connection.execute(sqlx::AssertSqlSafe(format!("SELECT WHERE {condition}"))).await?;
        ensure!(matching.rows_affected() == 1, "the server does not meet target_session_attrs={wanted}");
        Ok(connection)
    }
}

pub(super) fn is_tls_failure(error: &sqlx::Error) -> bool {
    match error {
        // As rustls reports a certificate.
        sqlx::Error::Io(cause) => cause.kind() == std::io::ErrorKind::InvalidData,
        error => matches!(error, sqlx::Error::Tls(_)),
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.shown)
    }
}

/// Where and how to connect.
struct Target {
    options: PgConnectOptions,
    /// With a root certificate of the user's own.
    tls: Option<PinnedTls>,
    session_attributes: (&'static str, &'static str),
    requires_binding: bool,
}

fn is_among(names: &str, name: &str) -> bool {
    names.split(' ').any(|known| known == name)
}

impl Target {
    fn parse(url: &str) -> Result<Self> {
        let rest = url.split_once("://").map_or(url, |(_, rest)| rest);
        let (authority, rest) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
        let (path, query) = rest.split_once('?').unwrap_or((rest, ""));
        // Or a part of the password would be taken for the host or the database, and be shown.
        if rest.contains('#') || path.contains('@') || query.contains('@') && path.is_empty() {
            bail!("percent-encode each /, ?, # and @ in its user and password, or put the password in PGPASSWORD");
        }
        let given: Vec<_> = form_urlencoded::parse(query.as_bytes()).collect();
        let known = format!("{DRIVER_PARAMETERS} {OWN_PARAMETERS}");
        if let Some((name, _)) = given.iter().find(|(it, _)| !is_among(&known, it) && !is_among(IGNORED_PARAMETERS, it))
        {
            let may_be_secret = query.contains("password=") || query.contains('@');
            let which = if may_be_secret { "a parameter".to_owned() } else { format!("the parameter {name:?}") };
            bail!("it has {which} that Bayplan does not know; the known ones are {}", known.replace(' ', ", "));
        }
        let setting = |name: &str, variable: &str| {
            let in_url = given.iter().rfind(|(key, _)| key == name).map(|(_, value)| value.to_string());
            in_url.or_else(|| std::env::var(variable).ok()).filter(|value| !value.is_empty())
        };
        let wanted = setting("target_session_attrs", "PGTARGETSESSIONATTRS").unwrap_or_else(|| "any".to_owned());
        let session_attributes =
            SESSION_ATTRIBUTES.into_iter().find(|(name, _)| *name == wanted).with_context(|| {
                format!("target_session_attrs must be one of {}", SESSION_ATTRIBUTES.map(|(name, _)| name).join(", "))
            })?;
        let requires_binding = match setting("channel_binding", "PGCHANNELBINDING").as_deref() {
            None | Some("disable" | "prefer") => false,
            Some("require") => true,
            Some(_) => bail!("channel_binding must be disable, prefer or require"),
        };
        let mode = setting("sslmode", "PGSSLMODE").map_or(Ok(PgSslMode::Prefer), |mode| mode.parse());
        let mode = match mode {
            Err(_) => bail!("sslmode must be disable, allow, prefer, require, verify-ca or verify-full"),
            Ok(PgSslMode::Disable) if requires_binding => {
                bail!("channel_binding=require needs TLS, not sslmode=disable")
            }
            // sqlx has no channel binding. Checking the server's name keeps a man in the middle out instead.
            Ok(_) if requires_binding => PgSslMode::VerifyFull,
            Ok(PgSslMode::Allow) => PgSslMode::Prefer,
            Ok(mode) => mode,
        };

        let host = if authority.ends_with('@') { "localhost" } else { "" };
        let for_driver = given.iter().filter(|(name, _)| is_among(DRIVER_PARAMETERS, name));
        let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(for_driver).finish();
        let options: PgConnectOptions =
            format!("postgres://{authority}{host}{path}?{query}").parse().map_err(|error| match error {
                sqlx::Error::Configuration(cause) => anyhow!("{cause}"),
                other => other.into(),
            })?;
        let name = options.get_application_name().unwrap_or("bayplan").to_owned();
        // PgBouncer refuses a start-up packet that has extra_float_digits.
        let options = options.application_name(&name).extra_float_digits(None).ssl_mode(mode);
        let mut target =
            Self { options: options.disable_statement_logging(), tls: None, session_attributes, requires_binding };

        let is_socket = target.options.get_socket().is_some() || target.options.get_host().starts_with('/');
        let file = |name, variable| setting(name, variable).map(PathBuf::from);
        let usual = dirs::home_dir().map(|home| home.join(".postgresql/root.crt")).filter(|file| file.is_file());
        match (file("sslrootcert", "PGSSLROOTCERT").or(usual), mode) {
            (Some(root), _) if root.as_os_str() == "system" => {
                target.options = target.options.ssl_root_cert_from_pem(Vec::new()).ssl_mode(PgSslMode::VerifyFull);
            }
            (Some(root), PgSslMode::Require | PgSslMode::VerifyCa | PgSslMode::VerifyFull) if !is_socket => {
                let files =
                    TlsFiles { root, certificate: file("sslcert", "PGSSLCERT"), key: file("sslkey", "PGSSLKEY") };
                let hostaddr = setting("hostaddr", "PGHOSTADDR").and_then(|address| address.parse().ok());
                target.tls = Some(PinnedTls::new(files, matches!(mode, PgSslMode::VerifyFull), hostaddr)?);
            }
            (None, PgSslMode::VerifyCa) => bail!("sslmode=verify-ca needs sslrootcert"),
            _ => {}
        }
        Ok(target)
    }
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
            ("postgres://db/fleet?password=a&hunter2", "a parameter that Bayplan does not know"),
            ("postgres://ann:hunter2@db/fleet?gssencmode=prefer", "\"gssencmode\""),
            ("postgres://ann:hunter2@db/fleet?channel_binding=yes", "channel_binding must be"),
            ("postgres://ann:hunter2@db/fleet?target_session_attrs=rw", "read-write"),
            ("postgres://ann:hunter2@db/fleet?sslmode=on", "verify-full"),
        ] {
            let told = format!("{:#}", Address::parse(url).err().unwrap());
            assert!(told.contains(fault) && !told.contains("hunter2"), "{url}: {told}");
        }
    }
}
