//! Why a database failed, in few words.

use std::fmt;

/// PostgreSQL answered, and will give the same answer until someone changes a setting.
#[derive(Debug)]
pub struct Refused(pub String);

impl fmt::Display for Refused {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Refused {}

/// PostgreSQL cannot be read for now. The cause is fit to be shown.
#[derive(Debug)]
pub struct Unavailable(pub String);

impl fmt::Display for Unavailable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Unavailable {}

/// The database's own words, without the layers around them.
pub fn plain_cause(error: &anyhow::Error) -> String {
    match error.chain().find_map(|cause| cause.downcast_ref()) {
        Some(sqlx::Error::Database(cause)) => cause.message().to_owned(),
        Some(sqlx::Error::Io(cause)) if cause.kind() == std::io::ErrorKind::UnexpectedEof => {
            "the connection was closed".to_owned()
        }
        Some(sqlx::Error::Io(cause)) => cause.to_string(),
        Some(cause) => cause.to_string(),
        None => format!("{error:#}"),
    }
}

/// PostgreSQL's SQLSTATE, or SQLite's extended result code.
pub fn error_code(error: &anyhow::Error) -> Option<String> {
    error.chain().find_map(|cause| Some(cause.downcast_ref::<sqlx::Error>()?.as_database_error()?.code()?.into()))
}
